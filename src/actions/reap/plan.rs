//! Plans `unitscope reap`, and the sending of a chosen signal. Neither plan ever includes unitscope
//! itself.
//!
//! A reap ends leftovers, which are processes that remain in a unit from an earlier run of it. A
//! leftover is a duplicate instance if it runs the same program as the current run. A plan also has
//! findings (warnings), among them one for a gap: a fact that could not be read.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::check;
use crate::forecast::scenario::Action;
use crate::host::{Behaviour, Host, ManagerInfo, Pid, ProcessId, Signal, UnitId};
use crate::impact::findings::caller_inside::CALLER_INSIDE;
use crate::impact::findings::hazards::UNIT_STOPS;
use crate::impact::findings::host_action::HOST_ACTION;
use crate::impact::findings::package_manager_inside::finding_for_package_managers;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::job::Forecast;
use crate::output::finding::Finding;
use crate::query::roles::{ProcessTree, Role};
use crate::query::targets::{self, Target};
use crate::query::{ErrorCode, Inquiry, Refusal, duplicates, package_managers};

/// systemd's default stop timeout, for a unit that has none or would wait for ever.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);

/// The plan to end process trees of one unit with SIGTERM, and then with SIGKILL.
#[derive(Clone, Debug, PartialEq)]
pub struct Reap {
    pub unit: UnitId,
    /// The tops of the trees.
    pub roots: Vec<ProcessId>,
    /// The roots and their descendants, parents first.
    pub to_end: Vec<ProcessId>,
    /// The unit's other leftovers, which keep running.
    pub spared: Vec<Pid>,
    /// The time between SIGTERM and SIGKILL.
    pub timeout: Duration,
}

/// The plan to send one signal.
#[derive(Clone, Debug, PartialEq)]
pub struct SignalPlan {
    pub signal: Signal,
    pub recipients: Vec<ProcessId>,
}

impl SignalPlan {
    /// Returns the recipients whose parent is not a recipient.
    pub fn roots(&self, host: &Host) -> BTreeSet<ProcessId> {
        let recipients = self.recipients.iter().copied();
        recipients
            .filter(|id| {
                host.stat(id.pid)
                    .is_none_or(|stat| self.recipients.iter().all(|parent| parent.pid != stat.ppid))
            })
            .collect()
    }
}

/// Plans `unitscope reap`. Without targets, the plan ends the leftovers that are duplicate
/// instances, or with `all` every leftover.
pub fn reap(
    inquiry: &Inquiry,
    unit: &UnitId,
    targets: &[Target],
    all: bool,
) -> Result<Planned<Reap>, Refusal> {
    let named = targets::resolve_all(inquiry, targets)?;
    let (planned, gaps) = inquiry.track_gaps(|| plan_reap(inquiry, unit, &named, all));
    Ok(planned?.with_gap(Some(unit), gaps.deciding))
}

fn plan_reap(
    inquiry: &Inquiry,
    unit: &UnitId,
    named: &[ProcessId],
    all: bool,
) -> Result<Planned<Reap>, Refusal> {
    let tree = inquiry.tree(unit);
    let manager = require_known_roles(inquiry, unit, &tree)?;
    if let Some(id) = named.iter().find(|id| !is_leftover(&tree, id.pid)) {
        return Err(not_a_leftover(inquiry, unit, id.pid));
    }

    let leftovers = tree.members.iter().filter(|member| member.role == Role::Leftover);
    let roots = if !named.is_empty() {
        named.to_vec()
    } else if all {
        let tops = leftovers.clone().filter(|member| member.is_orphan_or_leftover_root());
        identify(inquiry, tops.map(|member| member.pid))
    } else {
        identify(
            inquiry,
            duplicates::duplicate_leftovers(inquiry, unit).into_iter().map(|(old, _)| old),
        )
    };
    let trees =
        roots.iter().flat_map(|root| inquiry.subtree(root.pid, |pid| is_leftover(&tree, pid)));
    let to_end = identify(inquiry, trees);
    let ending: FxHashSet<Pid> = to_end.iter().map(|id| id.pid).collect();
    let others = leftovers.map(|member| member.pid).filter(|pid| !ending.contains(pid));
    let spared = identify(inquiry, others).iter().map(|id| id.pid).collect();
    let timeout = stop_timeout(inquiry, unit, manager).unwrap_or(DEFAULT_TIMEOUT);

    // The plan warns of the leftovers that will still be there afterwards.
    let mut findings = check::about_leftovers(inquiry, unit, &|pid| !ending.contains(&pid));
    findings.extend(package_manager_among(inquiry, &to_end));
    findings.extend(caller_inside(inquiry, unit, &ending));
    let blocker = blocker_unless_owner(inquiry.host, &to_end, "ending another user's process");
    Ok(Planned::new(Reap { unit: unit.clone(), roots, to_end, spared, timeout }, findings, blocker))
}

/// Plans a signal to the targets, and with `whole_tree` to their descendants too.
pub fn signal(
    inquiry: &Inquiry,
    targets: &[Target],
    signal: Signal,
    whole_tree: bool,
) -> Result<Planned<SignalPlan>, Refusal> {
    let named = targets::resolve_all(inquiry, targets)?;
    let ((recipients, findings), gaps) = inquiry.track_gaps(|| {
        let trees = named.iter().flat_map(|id| inquiry.subtree(id.pid, |_| whole_tree));
        let recipients = identify(inquiry, trees);
        let findings = signal_findings(inquiry, &recipients);
        (recipients, findings)
    });
    let blocker =
        blocker_unless_owner(inquiry.host, &recipients, "signalling another user's process");
    let planned = Planned::new(SignalPlan { signal, recipients }, findings, blocker);
    Ok(planned.with_gap(None, gaps.deciding))
}

/// Returns warnings about the recipients that are package managers or main processes.
fn signal_findings(inquiry: &Inquiry, recipients: &[ProcessId]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(package_manager_among(inquiry, recipients));
    for pid in recipients.iter().map(|id| id.pid) {
        let Some((unit, Role::Main)) = inquiry.unit_with_main_or_control(pid) else {
            continue;
        };
        let message = format!(
            "{} is the main process of {unit}. If it exits, systemd stops the whole unit.",
            inquiry.label(pid)
        );
        let finding = Finding::new(UNIT_STOPS, unit, message).pids([pid]);
        findings.push(finding.advice("Look at the unit's stop forecast first."));
        // The signal may stop the unit, so the plan repeats the worst that such a stop would do.
        let stop = Forecast::for_job(inquiry, unit, Action::Stop);
        findings.extend(stop.into_findings(&[RESTART_KILLS_ORPHANS, HOST_ACTION]));
    }
    findings
}

/// Returns the unit's manager. Refuses unless the manager answers and the role of every process in
/// the unit is known, since a process of the current run could otherwise be taken for a leftover.
fn require_known_roles<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    tree: &ProcessTree,
) -> Result<&'h ManagerInfo, Refusal> {
    if let Some(manager) = inquiry.manager(unit.manager)
        && manager.stale_since.is_none()
        && tree.members.iter().all(|member| member.role != Role::Unknown)
    {
        return Ok(manager);
    }
    let message = format!(
        "the leftovers of {unit} cannot be told from its current run: its manager could not be \
         asked"
    );
    Err(Refusal::new(ErrorCode::UnknownRole, message))
}

fn is_leftover(tree: &ProcessTree, pid: Pid) -> bool {
    tree.get(pid).is_some_and(|member| member.role == Role::Leftover)
}

fn not_a_leftover(inquiry: &Inquiry, unit: &UnitId, pid: Pid) -> Refusal {
    let actual_unit =
        inquiry.host.process(pid).map(|process| process.unit.to_string()).unwrap_or_default();
    let message = format!(
        "{} is not a leftover of {unit}: its role is {} in {actual_unit}",
        inquiry.label(pid),
        inquiry.role(pid)
    );
    Refusal::new(ErrorCode::NotALeftover, message)
}

/// Returns the PID and start time of each process once, without unitscope itself. Also has the
/// processes' names read, since the report cannot read facts.
fn identify(inquiry: &Inquiry, pids: impl IntoIterator<Item = Pid>) -> Vec<ProcessId> {
    let mut seen = FxHashSet::default();
    let ids: Vec<ProcessId> = pids
        .into_iter()
        .filter(|pid| seen.insert(*pid) && Some(*pid) != inquiry.host.machine.own_pid)
        .filter_map(|pid| inquiry.host.process(pid)?.id())
        .collect();
    inquiry.prefetch_names(ids.iter().map(|id| id.pid));
    ids
}

/// Returns the unit's own stop timeout, or `None` if the timeout is unknown or infinite.
fn stop_timeout(inquiry: &Inquiry, unit: &UnitId, manager: &ManagerInfo) -> Option<Duration> {
    if !unit.kind().has_kill_mode() {
        return None;
    }
    let settings = inquiry.stop_settings(unit)?;
    Behaviour::new(&inquiry.host.machine, manager).timeout(settings.timeout_stop)
}

/// Returns a finding if any of the processes is a package manager, such as dpkg.
fn package_manager_among(inquiry: &Inquiry, ids: &[ProcessId]) -> Option<Finding> {
    let pids: Vec<Pid> = ids
        .iter()
        .map(|id| id.pid)
        .filter(|pid| package_managers::is_package_manager(inquiry, *pid))
        .collect();
    let unit = &inquiry.host.process(*pids.first()?)?.unit;
    // "This" is the subject of the finding's sentence.
    finding_for_package_managers(inquiry, unit, &pids, "This")
}

/// Returns a finding if unitscope itself descends from a process that the reap ends.
fn caller_inside(inquiry: &Inquiry, unit: &UnitId, ending: &FxHashSet<Pid>) -> Option<Finding> {
    let caller = inquiry.host.machine.own_pid?;
    let ancestor = inquiry.host.ancestors(caller).find(|pid| ending.contains(pid))?;
    let message =
        format!("This command descends from {}, which would be ended.", inquiry.label(ancestor));
    let finding = Finding::new(CALLER_INSIDE, unit, message).pids([ancestor]);
    Some(finding.advice("The result is recorded in the journal: `journalctl -t unitscope`."))
}

/// Returns why this user may not signal the processes, or `None` if the user owns them all or is
/// root.
fn blocker_unless_owner(host: &Host, ids: &[ProcessId], activity: &str) -> Option<Refusal> {
    let uid = host.machine.reader_uid;
    if ids.iter().all(|id| host.stat(id.pid).is_some_and(|stat| stat.uid == uid)) {
        return None;
    }
    blocker_unless_root(host, activity)
}
