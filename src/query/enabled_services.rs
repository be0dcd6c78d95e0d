//! Finds the enabled service that runs the same program as a daemon which was started by hand.
//!
//! Such a service is usually the one that came with the daemon's package. A second service for the
//! daemon would compete with it for the ports and the data at every boot.

use super::inquiry::Inquiry;
use super::instances::has_same_arguments;
use super::roles::Role;
use super::{orphan_rules, programs};
use crate::host::known_programs::GENERAL_TOOLS;
use crate::host::program::is_interpreter_binary;
use crate::host::{Edge, Exec, Manager, Pid, State, UnitFiles, UnitId, UnitKind, is_packaged_file};
use crate::text::file_name;

/// A shorter name is the beginning of too many others to show that two belong together.
const MIN_NAME_LENGTH: usize = 3;
/// The directories in which packages, and not administrators, install daemons.
const PACKAGE_DIRECTORIES: [&str; 3] = ["/usr/bin", "/usr/sbin", "/usr/libexec"];

/// Returns an enabled service that would start the process's daemon at boot.
pub fn find<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h UnitId> {
    find_among(inquiry, pid, |_| true)
}

/// Works like [`find`], but looks only at the services that are named like the program. That is
/// cheap enough for the advice in a finding, which is no worse for a fact that cannot be read.
pub fn find_by_name<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h UnitId> {
    let program = inquiry.program(pid);
    inquiry.ignoring_gaps(|| find_among(inquiry, pid, |unit| is_named_like(unit, program.as_str())))
}

/// Returns whether the process's present unit launched it as a part of its own start, as an init
/// script does, and so would launch it again.
pub fn is_launched_by_its_unit(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(unit) = inquiry.host.process(pid).map(|process| &process.unit) else {
        return false;
    };
    match inquiry.role(pid) {
        Role::Helper => true,
        // A `Member` is in a unit without a main process.
        Role::Member => {
            unit.kind() == UnitKind::Service && orphan_rules::began_with_start(inquiry, unit, pid)
        }
        _ => false,
    }
}

fn find_among<'h>(
    inquiry: &Inquiry<'h>,
    pid: Pid,
    is_candidate: impl Fn(&UnitId) -> bool,
) -> Option<&'h UnitId> {
    // systemd keeps each enabled unit loaded, because a target wants it.
    let services = inquiry.host.units.values().filter(|unit| {
        unit.id.manager == Manager::System
            && unit.id.kind() == UnitKind::Service
            && unit.state.get().is_some_and(State::is_loaded)
            && is_candidate(&unit.id)
    });
    // Every service is asked about before one is chosen, so that one round of reading serves all.
    let mut matches: Vec<&UnitId> =
        services.map(|unit| &unit.id).filter(|unit| runs_program_of(inquiry, unit, pid)).collect();
    matches.sort_unstable();
    matches.into_iter().find(|unit| {
        // A snapshot does not say whether a running service is enabled.
        inquiry.ignoring_gaps(|| inquiry.enabled(unit)) == Some(&true)
            && is_pulled_in(inquiry, unit)
            && inquiry.stop_settings(unit).is_some_and(|it| it.is_daemon() || it.remain_after_exit)
            && !runs_another_instance(inquiry, unit, pid)
    })
}

/// Returns whether another unit starts this one. An alias alone makes a unit count as enabled too.
fn is_pulled_in(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let edges = [Edge::WantedBy, Edge::RequiredBy, Edge::UpheldBy];
    inquiry.dependencies(unit).is_some_and(|it| it.of_kinds(&edges).next().is_some())
}

/// Returns whether the service's ExecStart= starts the program that the process runs.
fn runs_program_of(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let Some(exec) = inquiry.start_settings(unit).and_then(|start| start.exec_start.first()) else {
        return false;
    };
    let exec = &exec.behind_wrappers();
    // Only the arguments tell apart the uses of a tool such as `ssh` or `socat`.
    if GENERAL_TOOLS.contains(file_name(exec.path.bytes())) {
        return programs::runs_command(inquiry, pid, exec)
            && inquiry.command(pid).is_some_and(|command| has_same_arguments(command, exec));
    }
    programs::runs_command(inquiry, pid, exec)
        || is_link_to_executable(inquiry, exec, pid)
        || is_start_script_of(inquiry, unit, exec, pid)
}

/// Returns whether the command is a symbolic link to the process's binary, as `redis-server` is.
fn is_link_to_executable(inquiry: &Inquiry, exec: &Exec, pid: Pid) -> bool {
    let file = inquiry.file_if_known(&exec.path);
    let Some(real_path) = file.and_then(|file| file.real_path.as_ref()) else {
        return false;
    };
    !is_interpreter_binary(real_path.bytes())
        && inquiry.executable(pid).is_some_and(|executable| executable.path == *real_path)
}

/// Returns whether the command is a script that is there to start the process's program, as
/// `apachectl` is for apache2. No script is read, so the service must be named like the program,
/// and either be an init script or come from a package as the program does.
fn is_start_script_of(inquiry: &Inquiry, unit: &UnitId, exec: &Exec, pid: Pid) -> bool {
    if !is_named_like(unit, inquiry.program(pid).as_str()) {
        return false;
    }
    if exec.path.path().parent().is_some_and(|directory| directory.ends_with("init.d")) {
        return true;
    }
    let file = inquiry.file_if_known(&exec.path);
    let is_packaged_program = inquiry.executable(pid).is_some_and(|executable| {
        let path = executable.script.as_ref().map_or(&executable.path, |script| &script.path);
        is_packaged_file(path) || PACKAGE_DIRECTORIES.iter().any(|it| path.path().starts_with(it))
    });
    file.is_some_and(|file| file.interpreter.is_some())
        && is_packaged_program
        && inquiry.files(unit).is_some_and(UnitFiles::is_packaged)
}

/// Returns whether one name begins with the other, as with `ssh` and `sshd`, or with
/// `postgresql@15-main` and `postgres`.
fn is_named_like(unit: &UnitId, program: &str) -> bool {
    let stem = unit.stem().split('@').next().unwrap_or_default();
    stem.len().min(program.len()) >= MIN_NAME_LENGTH
        && (stem.starts_with(program) || program.starts_with(stem))
}

/// Returns whether the service is running the program right now, beside the process and with other
/// arguments. The two are then separate instances, which have shown that they do not compete.
fn runs_another_instance(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> bool {
    let tree = inquiry.tree(unit);
    let identity = programs::identity(inquiry, pid);
    let mut members = tree.members.iter();
    members
        .find(|member| member.pid != pid && programs::identity(inquiry, member.pid) == identity)
        .is_some_and(|copy| {
            !inquiry.host.ancestors(copy.pid).any(|ancestor| ancestor == pid)
                && inquiry.command(copy.pid) != inquiry.command(pid)
        })
}
