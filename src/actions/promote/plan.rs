//! Turning a running daemon into a service: all that can be checked before the process is touched.

use std::time::Duration;

use super::service_file::command::StartCommand;
use super::service_file::{ServiceDraft, Startup, environment};
use crate::actions::plan::UNIT_DIRECTORY;
use crate::actions::rescue::plan::{MoveOptions, MovePlan};
use crate::actions::rescue::{self, drain, hazards};
use crate::host::{Manager, PROMOTED_PREFIX, Pid, ProcessId, Signal, State, UnitId, UnitKind};
use crate::output::finding::{Code, Finding};
use crate::query::ports::Ports;
use crate::query::rescues;
use crate::query::roles::Role;
use crate::query::strays;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{Text, escape, words};

/// systemd's own default.
const STOP_TIMEOUT: Duration = Duration::from_secs(90);
/// For a process that ignores SIGTERM, and so is not busy with a shutdown.
pub const DEAF_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PromoteOptions {
    pub name: Option<String>,
    pub user: Option<String>,
    pub at_boot: bool,
    pub command: Vec<Text>,
    /// How long the service may take to come up.
    pub wait: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Promotion {
    pub unit: UnitId,
    pub from: UnitId,
    /// The daemon first, then its descendants.
    pub family: Vec<ProcessId>,
    pub text: String,
    /// For a command that was given, if it turns out to put itself in the background.
    pub forking_text: Option<String>,
    pub ports: Ports,
    pub stop_timeout: Duration,
    pub wait: Option<Duration>,
    /// What puts it back if the service fails, and as whom if not as its own user.
    pub way_back: StartCommand,
    pub way_back_as: Option<u32>,
    /// The command that was given is the only way back too.
    pub has_lost_its_arguments: bool,
    /// Present if it is to keep running until the next boot.
    pub shelter: Option<MovePlan>,
}

/// The unit file, the environment file, and the link that enables the unit.
pub fn files_of(unit: &UnitId) -> [Text; 3] {
    [
        format!("{UNIT_DIRECTORY}/{}", unit.name()),
        format!("{}/{}.env", environment::DIRECTORY, unit.stem()),
        format!("{UNIT_DIRECTORY}/multi-user.target.wants/{}", unit.name()),
    ]
    .map(Text::from)
}

pub fn plan(
    inquiry: &Inquiry,
    root: ProcessId,
    options: &PromoteOptions,
) -> Result<(Promotion, Vec<Finding>), Refusal> {
    let pid = root.pid;
    if let Some((unit, role)) = inquiry.led_by(pid) {
        let code =
            if role == Role::Main { ErrorCode::MainProcess } else { ErrorCode::ControlProcess };
        return Err(Refusal::new(
            code,
            format!("{} is the {role} process of {unit} already", inquiry.label(pid)),
        ));
    }
    let scope = rescue::plan::of_trees(inquiry, &[root])?.scopes.remove(0);
    let family: Vec<Pid> = scope.pids().collect();
    let unit = free_name(inquiry, pid, options.name.as_deref())?;
    let mut draft = ServiceDraft::of(inquiry, pid)?;
    let (observed, has_lost_its_arguments) = (draft.command.clone(), draft.title.is_some());
    let is_given = !options.command.is_empty();
    if is_given {
        (draft.command, draft.title) = (observed.replaced_by(inquiry, &options.command)?, None);
    }
    let ports = own_ports(inquiry, &draft, &family);
    let signs = super::hazards::signs_of_dropped_root(&draft, &ports);
    check_daemon(inquiry, &draft, &family, options)?;
    draft.uid = user(inquiry, &draft, options.user.as_deref(), &signs)?;
    let mut findings =
        super::hazards::of(inquiry, &draft, &family, &ports, !signs.is_empty(), options.at_boot);
    let startup = match (is_given, options.at_boot) {
        (false, _) => draft.observed_startup(inquiry),
        (true, false) => Startup::Stays,
        (true, true) => Startup::Either,
    };
    let shelter = options.at_boot.then(|| shelter(inquiry, root, &unit)).transpose()?;
    let of_the_move =
        shelter.iter().flat_map(|relocation| hazards::of_later_stops(inquiry, relocation));
    // A rescue's scope is meant to end when it is left.
    findings.extend(of_the_move.filter(|hazard| {
        hazard.code != Code::UnitStops || !rescues::is_a_rescue(inquiry, draft.unit)
    }));
    let promotion = Promotion {
        unit,
        from: draft.unit.clone(),
        family: scope.members,
        text: draft.text(inquiry, startup, None),
        forking_text: (is_given && !options.at_boot)
            .then(|| draft.text(inquiry, Startup::Forks, None)),
        ports,
        stop_timeout: if draft.stat.masks.ignored.has(Signal::TERM) {
            DEAF_TIMEOUT
        } else {
            STOP_TIMEOUT
        },
        wait: options.wait,
        way_back_as: (!signs.is_empty() && draft.uid == 0).then_some(0),
        way_back: if has_lost_its_arguments { draft.command } else { observed },
        has_lost_its_arguments,
        shelter,
    };
    Ok((promotion, findings))
}

fn shelter(inquiry: &Inquiry, root: ProcessId, unit: &UnitId) -> Result<MovePlan, Refusal> {
    let options = MoveOptions {
        name: Some(format!("{PROMOTED_PREFIX}{}.scope", unit.stem())),
        ..MoveOptions::default()
    };
    let mut relocation = rescue::plan::relocation(inquiry, &[root], &options)?;
    drain::plan::for_a_move(inquiry, &mut relocation);
    Ok(relocation)
}

fn free_name(inquiry: &Inquiry, pid: Pid, chosen: Option<&str>) -> Result<UnitId, Refusal> {
    let stem = chosen.map_or_else(
        || strays::service_name_for(inquiry, pid),
        |name| name.strip_suffix(".service").unwrap_or(name).to_owned(),
    );
    let is_usable = |unit: &UnitId| {
        let has_another_suffix = UnitId::new(Manager::System, &stem)
            .is_some_and(|other| other.kind() != UnitKind::Service);
        stem.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !stem.contains(['@', '\\'])
            && stem.len() <= 200
            && !unit.is_a_companion()
            && !has_another_suffix
    };
    let unit = UnitId::new(Manager::System, &format!("{stem}.service"))
        .filter(is_usable)
        .ok_or_else(|| {
            Refusal::new(
                ErrorCode::BadName,
                format!(
                    "'{}' cannot name a service: give --name with letters, digits and -_.",
                    escape(stem.as_bytes())
                ),
            )
        })?;
    let is_listed =
        inquiry.host.unit(&unit).is_some_and(|found| found.state.get().is_some_and(State::exists));
    let drop_ins = Text::from(format!("{UNIT_DIRECTORY}/{}.d", unit.name()));
    let [file, variables, _] = files_of(&unit);
    // An ordinary user cannot see the environment files, and can only look at the plan.
    let in_the_way = [file, variables, drop_ins]
        .into_iter()
        .find(|path| inquiry.optional(|| inquiry.file(path)).is_some_and(Option::is_some));
    let taken = match in_the_way {
        _ if is_listed || inquiry.optional(|| inquiry.look_up(&unit)).flatten().is_some() => {
            unit.to_string()
        }
        Some(path) => path.to_string(),
        None => return Ok(unit),
    };
    Err(Refusal::new(
        ErrorCode::NameTaken,
        format!("{taken} exists already; choose another name with --name"),
    ))
}

fn check_daemon(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    family: &[Pid],
    options: &PromoteOptions,
) -> Result<(), Refusal> {
    let (pid, launch) = (draft.pid, draft.launch);
    let label = inquiry.label(pid);
    let refuse = |code, message: String| Err(Refusal::new(code, message));
    let runs_the_same = |other: &Pid| {
        inquiry.executable(*other).is_some_and(|theirs| theirs.path == draft.executable.path)
    };
    let has_the_same_line = |other: &Pid| inquiry.command(*other) == inquiry.command(pid);
    let parent = Some(draft.stat.ppid).filter(|parent| {
        launch.forked_itself && !inquiry.is_service_manager(*parent) && runs_the_same(parent)
    });
    let main = inquiry.run(draft.unit).and_then(|run| run.main).filter(|main| {
        options.command.is_empty() && runs_the_same(main) && has_the_same_line(main)
    });
    let is_chrooted = launch
        .root_directory
        .as_ref()
        .is_some_and(|root| draft.executable.path.path().starts_with(root.path()));
    let is_dynamic = draft.unit.kind().has_kill_mode()
        && inquiry.limits(draft.unit).is_some_and(|limits| {
            limits.sandbox.iter().any(|line| line.keyword().starts_with("DynamicUser="))
        });
    let is_missing =
        |path: &Text| inquiry.optional(|| inquiry.file(path)).is_some_and(Option::is_none);
    if let Some(parent) = parent {
        return refuse(
            ErrorCode::NotADaemon,
            format!(
                "{label} is a fork of {}, and has no command of its own; promote that instead",
                inquiry.label(parent)
            ),
        );
    }
    if let Some(main) = main {
        return refuse(
            ErrorCode::NotADaemon,
            format!(
                "{label} has the command of {}, the main process of {}, so its service would be a second copy of that",
                inquiry.label(main),
                draft.unit
            ),
        );
    }
    if let Some(title) = &draft.title {
        return refuse(
            ErrorCode::CommandLost,
            format!(
                "{label} has rewritten its command line to '{}', so its arguments are lost; give them: unitscope promote {pid} -- COMMAND...",
                words::cut(&title.to_string(), 200)
            ),
        );
    }
    if launch.is_in_a_container() || is_chrooted || is_dynamic {
        return refuse(
            ErrorCode::NotADaemon,
            format!(
                "{label} runs in a container, in a chroot or as a DynamicUser, which a service would not give it"
            ),
        );
    }
    if let Some(path) =
        [&draft.command.program, &draft.command.directory].into_iter().find(|path| is_missing(path))
    {
        return refuse(
            ErrorCode::CannotStart,
            format!("{path} is gone, so {label} could not be started again"),
        );
    }
    if !options.at_boot
        && inquiry.host.machine.caller.is_some_and(|caller| family.contains(&caller))
    {
        return refuse(
            ErrorCode::NotADaemon,
            format!(
                "this command descends from {label}, and would end with it; run it from elsewhere, or add --at-boot"
            ),
        );
    }
    Ok(())
}

fn user(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    chosen: Option<&str>,
    signs: &[String],
) -> Result<u32, Refusal> {
    let machine = &inquiry.host.machine;
    match chosen {
        Some(name) => name.parse().ok().or_else(|| machine.uid_of(name)).ok_or_else(|| {
            Refusal::new(
                ErrorCode::UnknownUser,
                format!(
                    "there is no user '{}' in /etc/passwd; a UID works for any user",
                    escape(name.as_bytes())
                ),
            )
        }),
        None if signs.is_empty() => Ok(draft.uid),
        None => {
            let own = machine.user_name(draft.uid);
            Err(Refusal::new(
                ErrorCode::DroppedRoot,
                format!(
                    "{} runs as {own}, but seems to have been started as root: {}. Say which it needs, with --as root or --as {own}",
                    inquiry.label(draft.pid),
                    words::every(signs)
                ),
            ))
        }
    }
}

/// Without the sockets that it merely inherited from an older process, such as its agent.
fn own_ports(inquiry: &Inquiry, draft: &ServiceDraft, family: &[Pid]) -> Ports {
    let is_older = |pid: &Pid| {
        !family.contains(pid)
            && inquiry
                .host
                .stat(*pid)
                .is_some_and(|stat| (stat.start_time, *pid) < (draft.stat.start_time, draft.pid))
    };
    let listeners =
        family.iter().filter_map(|pid| inquiry.descriptors(*pid)).flat_map(|open| &open.listeners);
    let own = listeners.filter(|listener| {
        listener.port.is_some()
            && !inquiry
                .if_permitted(|| inquiry.holders())
                .of_listener(listener.inode)
                .iter()
                .any(is_older)
    });
    let args: Vec<&[u8]> = draft.command.args.iter().map(Text::bytes).collect();
    Ports::of(own.filter_map(|listener| listener.port), &args)
}
