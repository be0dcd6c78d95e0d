//! Ending leftovers, and sending a chosen signal.

use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::actions::plan::Work;
use crate::check::rules::generations;
use crate::forecast::scenario::Action;
use crate::host::{Behaviour, Pid, ProcessId, Signal, UnitId};
use crate::impact::findings::inside::package_manager_inside;
use crate::impact::job::Forecast;
use crate::output::finding::{Code, Finding};
use crate::query::programs;
use crate::query::roles::Role;
use crate::query::{ErrorCode, Inquiry, Refusal};

/// systemd's default, for a unit that would wait for ever.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Debug, PartialEq)]
pub struct Reap {
    pub unit: UnitId,
    pub roots: Vec<ProcessId>,
    pub ending: Vec<ProcessId>,
    pub spared: Vec<Pid>,
    pub timeout: Duration,
}

fn ids(inquiry: &Inquiry, pids: impl IntoIterator<Item = Pid>) -> Vec<ProcessId> {
    let mut seen = FxHashSet::default();
    let others = pids
        .into_iter()
        .filter(|pid| seen.insert(*pid) && Some(*pid) != inquiry.host.machine.caller);
    let ids: Vec<ProcessId> = others.filter_map(|pid| inquiry.host.process(pid)?.id()).collect();
    inquiry.prefetch_names(ids.iter().map(|id| id.pid));
    ids
}

fn package_manager_among(inquiry: &Inquiry, ids: &[ProcessId]) -> Option<Finding> {
    let pids: Vec<Pid> = ids
        .iter()
        .map(|id| id.pid)
        .filter(|pid| programs::is_package_manager(inquiry, *pid))
        .collect();
    package_manager_inside(inquiry, &inquiry.host.process(*pids.first()?)?.unit, &pids, "This")
}

pub fn reap(
    inquiry: &Inquiry,
    unit: &UnitId,
    named: &[ProcessId],
    all: bool,
) -> Result<(Work, Vec<Finding>), Refusal> {
    let tree = inquiry.tree(unit);
    let manager = inquiry.manager(unit.manager).filter(|info| {
        info.stale_since.is_none() && tree.members.iter().all(|member| member.role != Role::Unknown)
    });
    let Some(manager) = manager else {
        return Err(Refusal::new(
            ErrorCode::UnknownRole,
            format!(
                "the leftovers of {unit} cannot be told from its current run: its manager could not be asked"
            ),
        ));
    };
    let is_leftover = |pid: Pid| tree.get(pid).is_some_and(|member| member.role == Role::Leftover);
    if let Some(other) = named.iter().find(|id| !is_leftover(id.pid)) {
        let home = inquiry
            .host
            .process(other.pid)
            .map(|process| process.unit.to_string())
            .unwrap_or_default();
        return Err(Refusal::new(
            ErrorCode::NotALeftover,
            format!(
                "{} is not a leftover of {unit}: its role is {} in {home}",
                inquiry.label(other.pid),
                inquiry.role(other.pid)
            ),
        ));
    }
    let roots = match named {
        [] if all => ids(
            inquiry,
            tree.members
                .iter()
                .filter(|member| member.is_stray_root())
                .map(|member| member.pid)
                .filter(|pid| is_leftover(*pid)),
        ),
        [] => ids(inquiry, programs::duplicates(inquiry, unit).into_iter().map(|(old, _)| old)),
        _ => named.to_vec(),
    };
    let ending = ids(inquiry, roots.iter().flat_map(|root| inquiry.subtree(root.pid, is_leftover)));
    let doomed: FxHashSet<Pid> = ending.iter().map(|id| id.pid).collect();
    let spared = ids(
        inquiry,
        tree.members
            .iter()
            .map(|member| member.pid)
            .filter(|pid| is_leftover(*pid) && !doomed.contains(pid)),
    )
    .iter()
    .map(|id| id.pid)
    .collect();
    let settings = unit.kind().has_kill_mode().then(|| inquiry.stop_settings(unit)).flatten();
    let timeout = settings
        .and_then(|settings| {
            Behaviour::of(&inquiry.host.machine, manager).timeout(settings.timeout_stop)
        })
        .unwrap_or(DEFAULT_TIMEOUT);
    let mut remaining = generations::leftovers(inquiry, unit, &|pid| !doomed.contains(&pid));
    remaining.extend(package_manager_among(inquiry, &ending));
    if let Some(above) = inquiry
        .host
        .machine
        .caller
        .and_then(|caller| inquiry.host.ancestors(caller).find(|pid| doomed.contains(pid)))
    {
        let message = format!(
            "You are inside: this command descends from {}, which would be ended.",
            inquiry.label(above)
        );
        remaining.push(
            Finding::new(Code::CallerInside, unit, message)
                .pids([above])
                .advice("The result is recorded in the journal: `journalctl -t unitscope`."),
        );
    }
    Ok((Work::Reap(Reap { unit: unit.clone(), roots, ending, spared, timeout }), remaining))
}

pub fn signal(
    inquiry: &Inquiry,
    targets: &[ProcessId],
    signal: Signal,
    whole_tree: bool,
) -> (Work, Vec<Finding>) {
    let recipients =
        ids(inquiry, targets.iter().flat_map(|target| inquiry.subtree(target.pid, |_| whole_tree)));
    let mut warnings: Vec<Finding> =
        package_manager_among(inquiry, &recipients).into_iter().collect();
    for (pid, unit) in recipients.iter().filter_map(|id| {
        Some((id.pid, inquiry.led_by(id.pid).filter(|(_, role)| *role == Role::Main)?.0))
    }) {
        let message = format!(
            "{} is the main process of {unit}. If it exits, systemd stops the whole unit.",
            inquiry.label(pid)
        );
        warnings.push(
            Finding::new(Code::UnitStops, unit, message)
                .pids([pid])
                .advice("Look at the unit's stop forecast first."),
        );
        let stop = Forecast::of_job(inquiry, unit, Action::Stop);
        warnings.extend(stop.into_findings(&[Code::RestartKillsOrphans, Code::HostAction]));
    }
    (Work::Signal(signal, recipients), warnings)
}
