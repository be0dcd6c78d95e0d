//! Finds a stopped service's daemon running outside the service, as when someone has started it by
//! hand. systemd then reports the service as down, and a start would run a second copy.
//!
//! The search covers the whole host. An ordinary user may not read other users' processes, so those
//! are skipped without making the answer incomplete.

use std::time::Duration;

use super::inquiry::Inquiry;
use super::roles::Role;
use super::{program_behaviour, programs};
use crate::host::known_programs::GENERAL_TOOLS;
use crate::host::program::{COMM_LIMIT, ProgramSource, is_interpreter_binary, program_source};
use crate::host::{CommandLine, Exec, Pid, StopSettings, UnitId};
use crate::text::{Text, contains, file_name};

/// The age below which a process on a terminal is taken for a short command, such as
/// `nginx -s reload`.
const SHORT_COMMAND_AGE: Duration = Duration::from_secs(5);

/// Returns the processes outside a stopped service that run its ExecStart= command. A child of such
/// a process is left out. The list is empty unless the service has stopped and is not a oneshot.
pub fn running_elsewhere(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let is_stopped_daemon =
        inquiry.state(unit).is_some_and(|state| state.has_stopped() && state.is_loaded())
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon);
    if !is_stopped_daemon {
        return Vec::new();
    }
    let Some(exec) = inquiry.start_settings(unit).and_then(|start| start.exec_start.first()) else {
        return Vec::new();
    };
    let exec = &exec.behind_wrappers();

    // The candidates and the unit's members are both sorted, which the binary searches rely on.
    let mut copies = candidates(inquiry, exec);
    copies.retain(|pid| {
        inquiry.host.members(unit).binary_search(pid).is_err()
            && inquiry.ignoring_permission_gaps(|| is_copy_of_service(inquiry, *pid, unit, exec))
    });
    let is_copy = |pid: Pid| copies.binary_search(&pid).is_ok();
    let pids = copies.iter().copied();
    pids.filter(|pid| inquiry.host.stat(*pid).is_some_and(|stat| !is_copy(stat.ppid))).collect()
}

/// Returns the processes whose `comm` is that of the command's program, its script or any
/// interpreter, sorted.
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
    inquiry
        .host
        .pids_named(|comm| comms.contains(&comm.bytes()) || is_interpreter_binary(comm.bytes()))
}

/// Returns whether the process is the daemon that the service's command `exec` would start.
fn is_copy_of_service(inquiry: &Inquiry, pid: Pid, unit: &UnitId, exec: &Exec) -> bool {
    let Some(command) = inquiry.command(pid) else {
        return false;
    };
    let program = file_name(exec.path.bytes());
    let could_be_program = if is_interpreter_binary(program) {
        // An interpreter without arguments names no program to look for.
        exec.args.len() > 1
    } else {
        contains(command.raw.bytes(), program)
            || inquiry.host.stat(pid).is_some_and(|stat| program.starts_with(stat.name.bytes()))
    };
    let has_same_args = has_same_arguments(command, exec);
    // Only the arguments tell apart the uses of a general tool, or the instances of a template.
    let needs_same_args = GENERAL_TOOLS.contains(program) || unit.is_instance();
    if !could_be_program || (needs_same_args && !has_same_args) {
        return false;
    }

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
    if is_separate_daemon
        || !programs::runs_command(inquiry, pid, exec)
        || program_behaviour::survives_by_design(inquiry, pid).is_some()
    {
        return false;
    }

    let is_short_command = !has_same_args
        && (inquiry.host.stat(pid))
            .is_some_and(|stat| stat.terminal != 0 && inquiry.host.age(stat) < SHORT_COMMAND_AGE);
    // A container may well run the same program as the host.
    let pid_namespace = |pid| inquiry.signal_state(pid).map(|state| state.pid_namespace);
    pid_namespace(pid) == pid_namespace(1) && !is_short_command
}

/// Returns whether the command line has the arguments of `exec` after the program, or after an
/// interpreter and its script.
pub(super) fn has_same_arguments(command: &CommandLine, exec: &Exec) -> bool {
    let args: Vec<&[u8]> = command.args().collect();
    let wanted: Vec<&[u8]> = exec.args.iter().skip(1).map(Text::bytes).collect();
    match args.strip_suffix(wanted.as_slice()) {
        Some([_program]) => true,
        Some([interpreter, _script]) => is_interpreter_binary(interpreter),
        _ => false,
    }
}
