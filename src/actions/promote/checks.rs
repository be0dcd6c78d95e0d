//! The reasons to refuse `unitscope promote`, which turns a daemon that runs inside some other unit
//! into a service of its own: the process is no independent daemon, its service could not start, or
//! the service's name or user is unusable.
//!
//! A `ServiceDraft` holds what is known of the process, and the command and user that its service
//! would have. `Inquiry::file` returns `Some(None)` for a path that is known not to exist.

use super::service_file::draft::ServiceDraft;
use super::service_file::paths::ServicePaths;
use crate::actions::common::plan::UNIT_DIRECTORY;
use crate::host::{Manager, Pid, State, UnitId, UnitKind};
use crate::query::roles::Role;
use crate::query::{ErrorCode, Inquiry, Refusal, orphans};
use crate::text::{Text, escape_unprintable, words};

/// The longest name of a service, without its suffix.
const MAX_NAME_LENGTH: usize = 200;
/// The length at which a rewritten command line is cut in a message.
const MAX_TITLE_LENGTH: usize = 200;

/// Refuses a process that is the main or control process of a unit already.
pub fn check_not_supervised(inquiry: &Inquiry, pid: Pid) -> Result<(), Refusal> {
    let Some((unit, role)) = inquiry.unit_with_main_or_control(pid) else {
        return Ok(());
    };
    let code = if role == Role::Main { ErrorCode::MainProcess } else { ErrorCode::ControlProcess };
    Err(Refusal::new(
        code,
        format!("{} is the {role} process of {unit} already", inquiry.label(pid)),
    ))
}

/// Refuses a process that a service could not start as a daemon of its own. `is_command_given` says
/// that the draft has the operator's command, and not the process's.
pub fn check_own_daemon(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    is_command_given: bool,
) -> Result<(), Refusal> {
    let pid = draft.pid;
    let label = inquiry.label(pid);
    let parent = draft.stat.ppid;
    // A fork of a parent that still runs the same executable is that parent's worker.
    let is_fork = draft.exec_context.is_fork_without_exec
        && !inquiry.is_service_manager(parent)
        && has_same_executable(inquiry, draft, parent);
    let duplicated_main = inquiry.run(draft.unit).and_then(|run| run.main).filter(|main| {
        !is_command_given
            && has_same_executable(inquiry, draft, *main)
            && inquiry.command(*main) == inquiry.command(pid)
    });
    let is_isolated = is_isolated(inquiry, draft);

    if is_fork {
        let message = format!(
            "{label} is a fork of {}, and has no command of its own; promote that instead",
            inquiry.label(parent)
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    if let Some(main) = duplicated_main {
        let message = format!(
            "{label} has the command of {}, the main process of {}, so its service would be a \
             second copy of that",
            inquiry.label(main),
            draft.unit
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    if let Some(title) = &draft.rewritten_title {
        let message = format!(
            "{label} has rewritten its command line to '{}', so its arguments are lost; give \
             them: unitscope promote {pid} -- COMMAND...",
            words::truncate(&title.to_string(), MAX_TITLE_LENGTH)
        );
        return Err(Refusal::new(ErrorCode::CommandLost, message));
    }
    if is_isolated {
        let message = format!(
            "{label} runs in a container, in a chroot or as a DynamicUser, which a service would \
             not give it"
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    for path in [&draft.command.program, &draft.command.directory] {
        // A path that cannot be read is given the benefit of the doubt.
        if inquiry.ignoring_gaps(|| inquiry.file(path)).is_some_and(Option::is_none) {
            let message = format!("{path} is gone, so {label} could not be started again");
            return Err(Refusal::new(ErrorCode::CannotStart, message));
        }
    }
    Ok(())
}

fn has_same_executable(inquiry: &Inquiry, draft: &ServiceDraft, pid: Pid) -> bool {
    inquiry.executable(pid).is_some_and(|executable| executable.path == draft.executable.path)
}

/// Returns whether the daemon runs in a container, from inside a chroot, or as a DynamicUser.
fn is_isolated(inquiry: &Inquiry, draft: &ServiceDraft) -> bool {
    let is_chrooted = draft
        .exec_context
        .root_directory
        .as_ref()
        .is_some_and(|root| draft.executable.path.path().starts_with(root.path()));
    let is_dynamic_user = draft.unit.kind().has_kill_mode()
        && inquiry.limits(draft.unit).is_some_and(|limits| {
            limits.sandbox.iter().any(|line| line.as_str().starts_with("DynamicUser="))
        });
    draft.exec_context.is_in_container() || is_chrooted || is_dynamic_user
}

/// Refuses to end the daemon if that would end the running unitscope too, because unitscope is
/// among `pids`, the daemon and its descendants.
pub fn check_caller_outside(inquiry: &Inquiry, daemon: Pid, pids: &[Pid]) -> Result<(), Refusal> {
    if inquiry.host.machine.own_pid.is_some_and(|caller| pids.contains(&caller)) {
        let message = format!(
            "this command descends from {}, and would end with it; run it from elsewhere, or add \
             --at-boot",
            inquiry.label(daemon)
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    Ok(())
}

/// Returns the new service, with the operator's name or else a name derived from the process.
/// Refuses a name that is invalid or taken.
pub fn choose_name(inquiry: &Inquiry, pid: Pid, chosen: Option<&str>) -> Result<UnitId, Refusal> {
    let stem = match chosen {
        Some(name) => name.strip_suffix(".service").unwrap_or(name).to_owned(),
        None => orphans::service_name_for(inquiry, pid),
    };
    let Some(unit) = service_named(&stem) else {
        let message = format!(
            "'{}' cannot name a service: give --name with letters, digits and -_.",
            escape_unprintable(stem.as_bytes())
        );
        return Err(Refusal::new(ErrorCode::BadName, message));
    };
    if let Some(taken) = name_conflict(inquiry, &unit) {
        let message = format!("{taken} exists already; choose another name with --name");
        return Err(Refusal::new(ErrorCode::NameTaken, message));
    }
    Ok(unit)
}

/// Returns the service STEM.service, or `None` if `stem` cannot name an ordinary service.
fn service_named(stem: &str) -> Option<UnitId> {
    let unit = UnitId::new(Manager::System, &format!("{stem}.service"))?;
    // A name such as `foo.socket` would give `foo.socket.service`.
    let has_other_suffix =
        UnitId::new(Manager::System, stem).is_some_and(|named| named.kind() != UnitKind::Service);
    let is_usable = stem.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !stem.contains(['@', '\\'])
        && stem.len() <= MAX_NAME_LENGTH
        // Such names are kept for the units of `unitscope protect`.
        && !unit.is_companion()
        && !has_other_suffix;
    if is_usable { Some(unit) } else { None }
}

/// Returns the name of the unit or the file that is in the new service's way, or `None` if there is
/// no such thing.
fn name_conflict(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let is_listed =
        inquiry.host.unit(unit).is_some_and(|listed| listed.state.get().is_some_and(State::exists));
    let paths = ServicePaths::new(unit);
    let drop_ins = Text::from(format!("{UNIT_DIRECTORY}/{}.d", unit.name()));
    // An ordinary user, who can only look at the plan, cannot see the environment files. So a path
    // that cannot be read does not make the plan incomplete.
    let existing_path = [paths.unit_file, paths.environment_file, drop_ins]
        .into_iter()
        .find(|path| inquiry.ignoring_gaps(|| inquiry.file(path)).is_some_and(Option::is_some));
    if is_listed || inquiry.ignoring_gaps(|| inquiry.look_up(unit)).flatten().is_some() {
        return Some(unit.to_string());
    }
    existing_path.map(|path| path.to_string())
}

/// Returns the UID of the service's user: the operator's choice, or else the daemon's own user. If
/// `root_signs` lists signs that the daemon was started as root, the operator has to choose.
pub fn choose_user(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    chosen: Option<&str>,
    root_signs: &[String],
) -> Result<u32, Refusal> {
    let machine = &inquiry.host.machine;
    if let Some(name) = chosen {
        return name.parse().ok().or_else(|| machine.uid_of(name)).ok_or_else(|| {
            let message = format!(
                "there is no user '{}' in /etc/passwd; a UID works for any user",
                escape_unprintable(name.as_bytes())
            );
            Refusal::new(ErrorCode::UnknownUser, message)
        });
    }
    if root_signs.is_empty() {
        return Ok(draft.uid);
    }
    let user = machine.user_name(draft.uid);
    let message = format!(
        "{} runs as {user}, but seems to have been started as root: {}. Say which it needs, with \
         --as root or --as {user}",
        inquiry.label(draft.pid),
        words::full_list(root_signs)
    );
    Err(Refusal::new(ErrorCode::DroppedRoot, message))
}
