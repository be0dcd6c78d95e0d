//! Finds a stopped service's daemon running outside the service, as when someone has started it by
//! hand. systemd then reports the service as down, and a start would run a second copy.
//!
//! The search covers the whole host. An ordinary user may not read other users' processes, so those
//! are skipped without making the answer incomplete.

use std::time::Duration;

use super::inquiry::Inquiry;
use super::program_behaviour;
use super::roles::Role;
use super::start_commands::{
    daemon_command, daemon_of_script, has_same_arguments, is_start_script_of, runs_program,
};
use crate::host::known_programs::GENERAL_TOOLS;
use crate::host::program::{COMM_LIMIT, ProgramSource, is_interpreter_binary, program_source};
use crate::host::{Exec, Pid, State, StopSettings, SubState, UnitId};
use crate::text::{Text, contains, file_name};

/// The age below which a process on a terminal is taken for a short command, such as
/// `nginx -s reload`.
const SHORT_COMMAND_AGE: Duration = Duration::from_secs(5);

/// Returns the processes outside a stopped service that run its daemon. A child of such a process
/// is left out. The list is empty for a oneshot, and for a service that has a run with processes.
pub fn running_elsewhere(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    // An init script stays active when its daemon has gone.
    let is_down = |state: &State| {
        state.has_stopped()
            || (state.sub == SubState::Exited && inquiry.host.members(unit).is_empty())
    };
    let is_stopped_daemon = inquiry.state(unit).is_some_and(|it| is_down(it) && it.is_loaded())
        && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon);
    let Some(exec) = &is_stopped_daemon.then(|| daemon_command(inquiry, unit)).flatten() else {
        return Vec::new();
    };
    let in_script = daemon_of_script(inquiry, exec);

    // The candidates and the unit's members are both sorted, which the binary searches rely on.
    let mut copies = candidates(inquiry, exec);
    copies.retain(|&pid| {
        inquiry.host.members(unit).binary_search(&pid).is_err()
            && inquiry.ignoring_permission_gaps(|| {
                (is_copy_of(inquiry, pid, unit, exec)
                    || is_started_by_script(inquiry, pid, unit, exec, in_script.as_ref()))
                    && is_stray_copy(inquiry, pid, unit, exec)
            })
    });
    let is_copy = |pid: Pid| copies.binary_search(&pid).is_ok();
    let pids = copies.iter().copied();
    pids.filter(|pid| inquiry.host.stat(*pid).is_some_and(|stat| !is_copy(stat.ppid))).collect()
}

/// Returns whether the process is the daemon that its own service's unit file starts. Two services
/// can have one command line, and differ in their directory, user or environment. A transient
/// service does not count, because that is how a daemon is started by hand.
pub fn has_service_of_its_own(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(process) = inquiry.host.process(pid) else {
        return false;
    };
    matches!(inquiry.role(pid), Role::Main | Role::Worker)
        && inquiry.files(&process.unit).is_some_and(|files| !files.is_transient())
        && daemon_command(inquiry, &process.unit).is_some_and(|exec| {
            runs_program(inquiry, pid, &exec) && has_same_arguments(inquiry, pid, &exec)
        })
}

/// Returns the processes whose `comm` is that of the command's program, its script or any
/// interpreter, and those that may be daemons under another name. They are sorted.
fn candidates(inquiry: &Inquiry, exec: &Exec) -> Vec<Pid> {
    let words: Vec<&[u8]> = exec.words().map(Text::bytes).collect();
    let program = file_name(exec.path.bytes());
    let script = if let ProgramSource::Script(path) = program_source(&words) {
        file_name(path)
    } else {
        program
    };
    let comms = [program, script].map(|name| &name[..name.len().min(COMM_LIMIT)]);

    // A process whose stat could not be read might have any name, so the answer is then incomplete.
    inquiry.ignoring_permission_gaps(|| inquiry.require_every_stat());
    let host = inquiry.host;
    let mut pids = host
        .pids_named(|comm| comms.contains(&comm.bytes()) || is_interpreter_binary(comm.bytes()));
    let detached = host.children(1).iter().copied();
    pids.extend(
        detached.filter(|pid| {
            inquiry.ignoring_gaps(|| inquiry.unit_with_main_or_control(*pid)).is_none()
        }),
    );
    pids.sort_unstable();
    pids.dedup();
    pids
}

/// Returns whether the process runs the daemon that the service's command `exec` would start.
fn is_copy_of(inquiry: &Inquiry, pid: Pid, unit: &UnitId, exec: &Exec) -> bool {
    let Some(command) = inquiry.command(pid) else {
        return false;
    };
    let program = file_name(exec.path.bytes());
    let is_detached = inquiry.host.stat(pid).is_some_and(|stat| stat.ppid == 1);
    let could_be_program = if is_interpreter_binary(program) {
        // An interpreter without arguments names no program to look for.
        exec.args.len() > 1
    } else {
        is_detached
            || contains(command.raw.bytes(), program)
            || inquiry.host.stat(pid).is_some_and(|stat| program.starts_with(stat.name.bytes()))
    };
    // Only the arguments tell apart the uses of a general tool, or the instances of a template.
    let needs_same_args = GENERAL_TOOLS.contains(program) || unit.is_instance();
    could_be_program
        && (!needs_same_args || has_same_arguments(inquiry, pid, exec))
        && runs_program(inquiry, pid, exec)
}

/// Returns whether the process has put itself in the background, and is what the script `exec`
/// would start. `in_script` is the daemon that the script names.
fn is_started_by_script(
    inquiry: &Inquiry,
    pid: Pid,
    unit: &UnitId,
    exec: &Exec,
    in_script: Option<&Exec>,
) -> bool {
    let is_daemon = inquiry
        .host
        .stat(pid)
        .is_some_and(|stat| stat.ppid == 1 && !GENERAL_TOOLS.contains(stat.name.bytes()));
    is_daemon
        && !unit.is_instance()
        && match in_script {
            Some(daemon) => runs_program(inquiry, pid, daemon),
            None => is_start_script_of(inquiry, unit, exec, pid),
        }
}

/// Returns whether a process with the service's program stands in the service's place, and is not
/// some other use of that program.
fn is_stray_copy(inquiry: &Inquiry, pid: Pid, unit: &UnitId, exec: &Exec) -> bool {
    let has_same_args = has_same_arguments(inquiry, pid, exec);
    // The process is a separate daemon, and no copy, if another service runs the program in its own
    // right: as an instance of a template, or with other arguments. The same goes for a process
    // outside the manager of a user's service.
    let is_run_by_service =
        matches!(inquiry.role(pid), Role::Main | Role::Control | Role::Worker | Role::Helper);
    let is_separate_daemon = inquiry.host.process(pid).is_some_and(|process| {
        let is_outside_user_manager =
            unit.manager.uid().is_some() && process.unit.manager != unit.manager;
        is_outside_user_manager
            || (is_run_by_service && (process.unit.is_instance() || !has_same_args))
    });
    // A program such as a tmux server is meant to run outside the unit that started it.
    if is_separate_daemon || program_behaviour::survives_by_design(inquiry, pid).is_some() {
        return false;
    }

    let is_short_command = !has_same_args
        && (inquiry.host.stat(pid))
            .is_some_and(|stat| stat.terminal != 0 && inquiry.host.age(stat) < SHORT_COMMAND_AGE);
    // A container may well run the same program as the host.
    let pid_namespace = |pid| inquiry.signal_state(pid).map(|state| state.pid_namespace);
    pid_namespace(pid) == pid_namespace(1) && !is_short_command
}
