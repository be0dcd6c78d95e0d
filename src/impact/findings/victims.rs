//! The orphans and leftovers that a stop ends, and that are no part of what the unit runs.

use std::collections::{BTreeMap, BTreeSet};

use super::protection;
use crate::forecast::effects::ProcessOutcomes;
use crate::host::{Pid, UnitId, UnitKind};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{promote, unitscope};
use crate::query::Inquiry;
use crate::query::known_programs;
use crate::query::programs;
use crate::query::roles::Role;
use crate::query::strays;
use crate::text::words;

/// The roots of the orphan and leftover trees in `unit` that are worth saving, if `is_hit` says that they end.
pub fn within(inquiry: &Inquiry, unit: &UnitId, is_hit: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let tree = inquiry.tree(unit);
    let roots = strays::stray_roots(inquiry, unit);
    if roots.is_empty() {
        return Vec::new();
    }
    let duplicates = programs::duplicates(inquiry, unit);
    let is_worth_saving = |root: Pid| {
        let family = inquiry.subtree(root, |pid| tree.get(pid).is_some());
        // A wrapper such as mysqld_safe descends from no main process because the main process descends from it.
        let wraps_main =
            family.iter().any(|pid| tree.get(*pid).is_some_and(|member| member.role == Role::Main));
        let is_shell = inquiry
            .host
            .stat(root)
            .is_some_and(|stat| matches!(stat.name.keyword(), "sh" | "bash" | "dash"));
        let is_duplicate = duplicates
            .iter()
            .any(|(duplicate, _)| *duplicate == root || is_shell && family.contains(duplicate));
        let is_dispensable = wraps_main
            || is_duplicate
            || family.len() == 1 && known_programs::holds_no_work(inquiry, root);
        !is_dispensable && family.into_iter().any(&is_hit)
    };
    roots.into_iter().map(|root| root.pid).filter(|root| is_worth_saving(*root)).collect()
}

pub fn of(inquiry: &Inquiry, processes: &ProcessOutcomes) -> Vec<Pid> {
    let hit =
        processes.all().iter().filter(|outcome| outcome.is_targeted && outcome.role.is_stray());
    let homes: BTreeSet<&UnitId> =
        hit.filter_map(|outcome| Some(&inquiry.host.process(outcome.pid)?.unit)).collect();
    homes
        .into_iter()
        .flat_map(|home| within(inquiry, home, |pid| processes.is_targeted(pid)))
        .collect()
}

/// One for each unit that they are in.
pub fn findings(inquiry: &Inquiry, victims: &[Pid], occasion: &str) -> Vec<Finding> {
    let mut by_unit: BTreeMap<&UnitId, Vec<Pid>> = BTreeMap::new();
    for process in victims.iter().filter_map(|pid| inquiry.host.process(*pid)) {
        by_unit.entry(&process.unit).or_default().push(process.pid);
    }
    let cause = format!("A {occasion}");
    by_unit.into_iter().map(|(home, roots)| kills_orphans(inquiry, home, &roots, &cause)).collect()
}

pub fn kills_orphans(inquiry: &Inquiry, unit: &UnitId, roots: &[Pid], cause: &str) -> Finding {
    let message = format!(
        "{cause} ends {}, because {} in the cgroup of {}.",
        inquiry.labels(roots),
        words::agree(roots, "it is", "they are"),
        unit.name()
    );
    let origin = |pid: &Pid| {
        let parent = inquiry.host.stat(*pid).map_or(0, |stat| stat.ppid);
        (
            format!(
                "{}, {}, PPID {parent}",
                inquiry.role(*pid),
                strays::how_started(inquiry, *pid).0
            ),
            *pid,
        )
    };
    let origins = words::grouped(roots.iter().map(origin)).into_iter();
    let first = roots.first().copied().unwrap_or_default();
    let name = Some(strays::service_name_for(inquiry, first)).filter(|name| !name.is_empty());
    let finding = Finding::new(Code::RestartKillsOrphans, unit, message)
        .pids(roots.iter().copied())
        .evidence(origins.map(|(origin, pids)| format!("{}: {origin}.", inquiry.all_labels(&pids))))
        .run(unitscope(inquiry.host, "move", roots))
        .advice(format!(
            "For good, give it a service (`{}`), or replace `nohup COMMAND &` with `systemd-run --unit={} COMMAND`.",
            promote(inquiry, first),
            name.as_deref().unwrap_or("NAME")
        ));
    match protection::command_for(inquiry, unit) {
        Some(_) if crate::query::protection::companion_of(inquiry, unit).is_some() => finding,
        Some(protect) => finding.advice(format!(
            "With `{}`, every stop moves the orphans out first. KillMode=process would also spare them, at a cost: every restart then leaves old workers behind.",
            words::shell_line(&protect)
        )),
        None if unit.kind() == UnitKind::Service => {
            finding.advice("KillMode=process would also spare it, at a cost: every restart then leaves old workers behind.")
        }
        None => finding,
    }
}
