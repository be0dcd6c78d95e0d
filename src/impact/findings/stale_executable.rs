//! The `stale-executable` finding: processes still run code that has been replaced on disk.
//!
//! `unitscope check` and the `--stale` option, which selects the services to restart after an
//! upgrade, both build their findings from the functions here. A *stray* is a process that has
//! detached from its service or remains from an earlier run, so that a restart does not bring it
//! back. A *note* is a finding of severity info.

use std::iter;

use super::start_fix::fix_by_starting;
use crate::host::{ActiveState, Manager, Pid, UnitId, UnitKind};
use crate::impact::old_code::{EssentialService, OldCode, find_old_code};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{as_root, service_advice, systemctl, unitscope, unitscope_for_unit};
use crate::query::{Inquiry, duplicates, program_behaviour};
use crate::text::words;

/// The finding for a process that runs old code after an upgrade.
pub const STALE_EXECUTABLE: Code = Code {
    rank: 320,
    name: "stale-executable",
    label: Some("old code"),
    severity: Severity::Warning,
    documentation: "A process still runs old code: its executable or script changed after it \
        started, or the path that it was started by now leads to another file. Restart the unit to \
        load the new code. A script is judged by its ctime, so a `chmod` counts as a change. A \
        replaced library is only info. `--stale` examines the libraries of every process, and \
        `check` only those of the topmost process in each tree.",
};

/// The processes whose libraries are compared with the files on disk, which is the costly part of
/// looking for old code.
#[derive(Clone, Copy, PartialEq)]
pub enum LibraryScan {
    /// Only the topmost process of each tree in the unit.
    TreeRoots,
    EveryProcess,
}

/// A process that runs old code.
pub struct StaleProcess<'h> {
    pid: Pid,
    old_code: OldCode<'h>,
}

impl StaleProcess<'_> {
    /// Returns whether the process's program is current, and only a library is old.
    pub fn has_only_old_libraries(&self) -> bool {
        matches!(self.old_code, OldCode::Libraries(_))
    }
}

/// The processes of one unit that run old code.
#[derive(Default)]
pub struct StaleProcesses<'h> {
    /// The processes that are not meant to outlive a restart of the unit.
    pub replaceable: Vec<StaleProcess<'h>>,
    /// The processes that are meant to outlive a restart, as an SSH connection or a container is.
    pub surviving: Vec<StaleProcess<'h>>,
}

/// Returns the unit's processes that run old code.
pub fn find_processes<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    scan: LibraryScan,
) -> StaleProcesses<'h> {
    let tree = inquiry.tree(unit);
    let mut stale = StaleProcesses::default();
    for member in &tree.members {
        let pid = member.pid;
        let with_libraries = scan == LibraryScan::EveryProcess || member.depth == 0;
        let Some(old_code) = find_old_code(inquiry, pid, with_libraries) else {
            continue;
        };
        let ancestors =
            inquiry.host.ancestors(pid).take_while(|ancestor| tree.get(*ancestor).is_some());
        let survives = iter::once(pid)
            .chain(ancestors)
            .any(|pid| program_behaviour::survives_by_design(inquiry, pid).is_some());
        let group = if survives { &mut stale.surviving } else { &mut stale.replaceable };
        group.push(StaleProcess { pid, old_code });
    }
    stale
}

/// Returns the finding for these processes, without a fix, or `None` if there are none. Old
/// libraries alone make only a note.
pub fn finding(inquiry: &Inquiry, unit: &UnitId, processes: &[StaleProcess]) -> Option<Finding> {
    let (first, rest) = processes.split_first()?;
    let pids: Vec<Pid> = processes.iter().map(|process| process.pid).collect();
    let is_only_libraries = processes.iter().all(StaleProcess::has_only_old_libraries);

    let message = format!(
        "{} still {} {}: {}.",
        inquiry.labels(&pids),
        words::singular_or_plural(&pids, "runs", "run"),
        if is_only_libraries { "with an old library" } else { "old code" },
        describe(&first.old_code)
    );
    let evidence = rest
        .iter()
        .map(|process| format!("{}: {}.", inquiry.label(process.pid), describe(&process.old_code)));
    let finding = Finding::new(STALE_EXECUTABLE, unit, message).details(evidence).pids(pids);
    Some(if is_only_libraries { finding.only_info() } else { finding })
}

/// Adds the way to replace the finding's old code, which is not always a restart of the unit.
pub fn with_fix(inquiry: &Inquiry, unit: &UnitId, finding: Finding) -> Finding {
    if is_only_in_duplicates(inquiry, unit, &finding) {
        finding.fix_command(unitscope_for_unit(inquiry.host, "reap", unit))
    } else if is_only_in_strays(inquiry, &finding) || unit.kind() != UnitKind::Service {
        let renewal =
            finding.pids.first().and_then(|pid| service_advice(inquiry, *pid, &["--restart"]));
        finding.advice(match renewal {
            Some(advice) => format!("No unit's restart reaches that code, so {advice}."),
            None => "No unit's restart reaches that code, so restart the program by hand.".into(),
        })
    } else if is_in_mid_run(inquiry, unit) {
        finding.only_info().advice("Nothing to do: its next run uses the new code.")
    } else if let Some(manager) = unit.user_manager() {
        finding.fix_command(systemctl(inquiry.host, "daemon-reexec", manager))
    } else if let Some(service) = EssentialService::from_unit(unit) {
        finding.advice(format!("Leave it running: {}.", restart_harm(service)))
    } else {
        let restart = unitscope_for_unit(inquiry.host, "restart", unit);
        fix_by_starting(inquiry, finding, unit, restart)
    }
}

/// Returns whether the unit is a oneshot service that is running its commands.
pub fn is_in_mid_run(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.state(unit).is_some_and(|state| state.active == ActiveState::Activating)
        && inquiry.stop_settings(unit).is_some_and(|settings| !settings.is_daemon())
}

/// Returns a note if PID 1 runs old code.
pub fn check_systemd(inquiry: &Inquiry) -> Option<Finding> {
    let with_libraries = true;
    let change = describe(&find_old_code(inquiry, 1, with_libraries)?);
    let message =
        format!("systemd itself still runs old code, and only a re-exec replaces that: {change}.");
    let finding = Finding::about_host(STALE_EXECUTABLE, message).pids([1]).fix_command(as_root(
        inquiry.host,
        "systemctl",
        ["daemon-reexec"],
    ));
    Some(finding.only_info())
}

/// Returns a note if a newer kernel has been installed, or a package has asked for a reboot. This
/// is only a hint, so a fact that cannot be read does not make the answer incomplete.
pub fn check_pending_reboot(inquiry: &Inquiry) -> Option<Finding> {
    let boot = inquiry.ignoring_gaps(|| inquiry.boot(Manager::System));
    let cause = if let Some(installed) = boot.and_then(|boot| boot.new_kernel.as_ref()) {
        format!("Linux {installed} has been installed, and {} runs.", inquiry.host.machine.kernel)
    } else if inquiry.is_present(&"/run/reboot-required".into())? {
        "A package has left /run/reboot-required.".to_owned()
    } else {
        return None;
    };
    let finding = Finding::about_host(STALE_EXECUTABLE, format!("{cause} Only a reboot helps."))
        .fix_command(unitscope(inquiry.host, "impact", ["--reboot"]));
    Some(finding.only_info())
}

/// Returns whether all of the finding's processes are old copies of what the unit runs now.
fn is_only_in_duplicates(inquiry: &Inquiry, unit: &UnitId, finding: &Finding) -> bool {
    if !is_only_in_strays(inquiry, finding) {
        return false;
    }
    let duplicates = duplicates::duplicate_leftovers(inquiry, unit);
    finding.pids.iter().all(|pid| duplicates.iter().any(|(old, _)| old == pid))
}

/// Returns whether all of the finding's processes are strays.
pub fn is_only_in_strays(inquiry: &Inquiry, finding: &Finding) -> bool {
    finding.pids.iter().all(|pid| inquiry.role(*pid).is_orphan_or_leftover())
}

/// Returns a clause on what the service's restart breaks, and on how else to replace its code.
pub fn restart_harm(service: EssentialService) -> &'static str {
    match service {
        EssentialService::Bus => {
            "its restart cuts every client off the bus; only a reboot replaces it safely"
        }
        EssentialService::Logind => {
            "its restart can end sessions; only a reboot replaces it safely"
        }
        EssentialService::UserManager => {
            "its restart ends all of the user's units; a re-exec replaces the manager itself"
        }
        EssentialService::Getty => {
            "its restart ends the login on its terminal; a logout there or a reboot replaces it"
        }
        EssentialService::Network => {
            "its restart can cut the network, and your connection; restart it when you are ready"
        }
        EssentialService::Guests => {
            "its restart can stop containers or virtual machines; restart it when you are ready"
        }
        EssentialService::DisplayManager => {
            "its restart ends every graphical session; only a reboot replaces it safely"
        }
    }
}

/// Returns a clause that says which file of a process has changed.
fn describe(old_code: &OldCode) -> String {
    match old_code {
        OldCode::Executable(path) => format!("its executable {path} was replaced or removed"),
        OldCode::Superseded { running, path } => {
            format!("its executable is {running}, and {path} is now another file")
        }
        OldCode::Script(path, after) => {
            format!("its script {path} changed {} after it started", words::duration(*after))
        }
        OldCode::Libraries(paths) => {
            format!(
                "{} {} replaced",
                words::list(paths),
                words::singular_or_plural(paths, "was", "were")
            )
        }
    }
}
