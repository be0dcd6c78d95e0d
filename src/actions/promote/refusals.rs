//! The processes that `unitscope promote` never gives a service, whatever its options: those that
//! have a service already, and those that are no independent daemons.

use crate::host::Pid;
use crate::query::roles::Role;
use crate::query::{ErrorCode, Inquiry, Refusal, program_behaviour, rescues};
use crate::service_file::draft::ServiceDraft;

/// Refuses a process that systemd or a container runtime looks after already.
pub fn check_not_supervised(inquiry: &Inquiry, pid: Pid) -> Result<(), Refusal> {
    let label = inquiry.label(pid);
    if let Some((unit, role)) = inquiry.unit_with_main_or_control(pid) {
        let code =
            if role == Role::Main { ErrorCode::MainProcess } else { ErrorCode::ControlProcess };
        return Err(Refusal::new(code, format!("{label} is the {role} process of {unit} already")));
    }
    let unit = inquiry.host.process(pid).map(|process| &process.unit);
    if let Some(service) = unit.and_then(|unit| rescues::successor_at_boot(inquiry, unit)) {
        let message = format!("{label} has been promoted already: {service} starts it at boot");
        return Err(Refusal::new(ErrorCode::AlreadyPromoted, message));
    }
    if program_behaviour::is_kept_by_runtime(inquiry, pid) {
        let what = program_behaviour::survives_by_design(inquiry, pid).unwrap_or("no daemon");
        let message = format!(
            "{label} is {what}, which only its runtime can start; have the runtime start it at boot"
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    Ok(())
}

/// Refuses a process that a service could not start as a daemon of its own.
pub fn check_own_daemon(inquiry: &Inquiry, draft: &ServiceDraft) -> Result<(), Refusal> {
    let pid = draft.pid;
    let label = inquiry.label(pid);
    let duplicated_main = inquiry.run(draft.unit).and_then(|run| run.main).filter(|main| {
        !draft.is_command_given
            && has_same_executable(inquiry, pid, *main)
            && inquiry.command(*main) == inquiry.command(pid)
    });
    let is_isolated = is_isolated(inquiry, draft);

    if let Some(main) = duplicated_main {
        let message = format!(
            "{label} has the command of {}, the main process of {}, so its service would be a \
             second copy of that",
            inquiry.label(main),
            draft.unit
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    if is_isolated {
        let message = format!(
            "{label} runs in a container, in a chroot or as a DynamicUser, which a service would \
             not give it"
        );
        return Err(Refusal::new(ErrorCode::NotADaemon, message));
    }
    Ok(())
}

/// Returns the daemon whose worker the process is, or else the process itself. A worker is a fork
/// whose parent still runs the same executable.
pub fn daemon_behind_worker(inquiry: &Inquiry, pid: Pid) -> Pid {
    let mut daemon = pid;
    for parent in inquiry.host.ancestors(pid) {
        let is_worker = inquiry.exec_context(daemon).is_some_and(|it| it.is_fork_without_exec)
            && !inquiry.is_service_manager(parent)
            && has_same_executable(inquiry, daemon, parent);
        if !is_worker {
            break;
        }
        daemon = parent;
    }
    daemon
}

fn has_same_executable(inquiry: &Inquiry, first: Pid, second: Pid) -> bool {
    let executables = inquiry.executable(first).zip(inquiry.executable(second));
    executables.is_some_and(|(first, second)| first.path == second.path)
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
