//! The `restart-kills-orphans` finding: a stop ends processes only because they are in the unit's
//! cgroup. They are *orphans*, which no longer descend from the main process, or *leftovers* from
//! an earlier run. A tree of them is represented by its root, the topmost process.
//!
//! The finding suggests three commands. `move` puts the processes into a scope of their own,
//! `promote` turns one into a service, and `protect` installs a *companion* unit that moves them
//! out before every stop.

use std::collections::BTreeMap;

use super::protection_broken::protect_command;
use crate::host::{Pid, UnitId, UnitKind};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{service_advice, unitscope};
use crate::query::{Inquiry, detachment, protection, service_names};
use crate::text::words;

/// The finding for a stop that ends orphans or leftovers which are worth saving.
pub const RESTART_KILLS_ORPHANS: Code = Code {
    rank: 10,
    name: "restart-kills-orphans",
    label: None,
    severity: Severity::Critical,
    documentation: "A stop or restart would end processes only because they are in the unit's \
        cgroup. They are orphans, such as a daemon that was started with nohup, or leftovers from \
        an earlier run. Save them first with `unitscope move`, or have every stop do so with \
        `unitscope protect`. Three kinds of process are not reported: an old copy of the unit's \
        own daemon, a key agent such as ssh-agent, and a wrapper that the main process descends \
        from.",
};

/// Returns one finding for each unit that holds some of the `victims`, which are the roots of the
/// trees that the event ends. `occasion` names the event, as in "restart of a.service".
pub fn check(inquiry: &Inquiry, victims: &[Pid], occasion: &str) -> Vec<Finding> {
    let mut by_unit: BTreeMap<&UnitId, Vec<Pid>> = BTreeMap::new();
    for process in victims.iter().filter_map(|pid| inquiry.host.process(*pid)) {
        by_unit.entry(&process.unit).or_default().push(process.pid);
    }
    let cause = format!("A {occasion}");
    by_unit.into_iter().map(|(unit, roots)| finding(inquiry, unit, &roots, &cause)).collect()
}

/// Returns the finding for the trees with these `roots`, which are all in the unit. `cause` is the
/// subject of the message, as in "A restart of a.service".
pub fn finding(inquiry: &Inquiry, unit: &UnitId, roots: &[Pid], cause: &str) -> Finding {
    let message = format!(
        "{cause} kills {}, which {} in the cgroup of {}.",
        inquiry.labels(roots),
        words::singular_or_plural(roots, "is", "are"),
        unit.short_name()
    );
    let ancestries =
        words::group_by_key(roots.iter().map(|pid| (describe_ancestry(inquiry, *pid), *pid)))
            .into_iter()
            .map(|(ancestry, pids)| format!("{}: {ancestry}.", inquiry.long_label_list(&pids)));

    let mut finding = Finding::new(RESTART_KILLS_ORPHANS, unit, message)
        .pids(roots.iter().copied())
        .details(ancestries)
        .fix_command(unitscope(inquiry.host, "move", roots));
    let for_good =
        roots.iter().find_map(|root| Some((*root, service_advice(inquiry, *root, &[])?)));
    if let Some((root, advice)) = for_good {
        let name = service_names::preferred_name(inquiry, root);
        finding = finding.advice(format!("For good, {advice}.")).advice(format!(
            "Or replace `nohup COMMAND &` with `systemd-run --unit={name} COMMAND`."
        ));
    }
    with_advice_on_unit(inquiry, unit, finding)
}

/// Returns the process's role, the way in which it was started, and its parent's PID.
fn describe_ancestry(inquiry: &Inquiry, pid: Pid) -> String {
    let parent = inquiry.host.stat(pid).map_or(0, |stat| stat.ppid);
    let role = inquiry.role(pid);
    let (detachment, _) = detachment::how_started(inquiry, pid);
    format!("{role}, {detachment}, PPID {parent}")
}

/// Adds the ways to change the unit, so that no later stop ends its orphans.
fn with_advice_on_unit(inquiry: &Inquiry, unit: &UnitId, finding: Finding) -> Finding {
    match protect_command(inquiry, unit) {
        // The unit is protected already, and `protection-broken` reports any flaw in that.
        Some(_) if protection::existing_companion(inquiry, unit).is_some() => finding,
        Some(protect) => finding.advice(format!(
            "`{}` moves every orphan out before a stop or a crash.",
            words::shell_line(&protect)
        )),
        None if unit.kind() == UnitKind::Service => finding.advice(
            "KillMode=process spares orphans, but leaves old workers behind at every restart.",
        ),
        None => finding,
    }
}
