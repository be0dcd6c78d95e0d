//! Gives each of a unit's processes its role, by cgroup, ancestry and start time.
//!
//! A *run* lasts from one start of a unit until its stop. A *leftover* remains from an earlier run.
//! An *orphan* was started from within the current run and then left to itself. A parent PID of 1
//! shows neither, since every main process has that too. Instead:
//!
//! 1. The *roots* are found: the processes that have no ancestor in the unit.
//! 2. Each root gets a role. systemd names the main and control processes, and INVOCATION_ID or the
//!    start time tells a leftover from an orphan.
//! 3. Each descendant inherits its parent's role, unless systemd names it or it has detached
//!    itself.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::detachment::{self, Detachment};
use super::inquiry::Inquiry;
use super::roles::{Member, ProcessTree, Role, RoleEvidence};
use super::{orphan_rules, programs, promotions};
use crate::host::{Pid, ProcessKind, Run, Stat, State, UnitId, UnitKind};
use crate::text::Text;

/// How many leftovers an apparent orphan is compared with. This bounds the work in a crowded unit.
const MAX_LEFTOVERS_COMPARED: usize = 64;

impl Inquiry<'_> {
    /// Returns the unit's processes with their roles. The unit's main and control processes are
    /// included even if they live in another cgroup.
    pub fn tree(&self, unit: &UnitId) -> Rc<ProcessTree> {
        self.cached(&self.caches.trees, unit, || build_tree(self, unit))
    }

    /// Returns the process's entry in the tree of the unit whose cgroup holds it.
    pub fn member(&self, pid: Pid) -> Option<Member> {
        self.tree(&self.host.process(pid)?.unit).get(pid).copied()
    }

    /// Returns the process's role in the unit whose cgroup holds it.
    pub fn role(&self, pid: Pid) -> Role {
        self.member(pid).map_or(Role::Unknown, |member| member.role)
    }
}

fn build_tree(inquiry: &Inquiry, unit: &UnitId) -> ProcessTree {
    let mut pids = inquiry.host.members(unit).to_vec();
    let state = inquiry.state(unit);
    let may_have_main_elsewhere =
        unit.kind() == UnitKind::Service && state.is_some_and(|state| !state.active.is_down());
    if pids.is_empty() && !may_have_main_elsewhere {
        return ProcessTree::default();
    }

    let run = inquiry.run(unit);
    let main_and_control: Vec<_> =
        run.into_iter().flat_map(|run| inquiry.live_main_and_control(unit, run)).collect();
    pids.extend(main_and_control.iter().map(|(pid, _)| *pid));
    pids.sort_unstable();
    pids.dedup();
    let is_login = unit.is_login_session();
    let rules = RoleRules { inquiry, unit, state, run, main_and_control, is_login };

    let mut roots = Vec::new();
    let mut children: FxHashMap<Pid, Vec<Pid>> = FxHashMap::default();
    for pid in pids.iter().copied() {
        // An ancestor further up counts too, since the processes in between may have been moved.
        match inquiry.host.ancestors(pid).find(|ancestor| pids.binary_search(ancestor).is_ok()) {
            Some(parent) => children.entry(parent).or_default().push(pid),
            None => roots.push(rules.root(pid)),
        }
    }
    // Every listing of a container's processes shows the container's name, so that is read too.
    let host = inquiry.host;
    let parents = roots.iter().filter_map(|root| Some(host.stat(root.pid)?.ppid));
    if parents.chain(roots.iter().map(|root| root.pid)).any(|pid| host.is_oci_monitor(pid)) {
        inquiry.ignoring_gaps(|| inquiry.containers());
    }
    mark_offspring_of_leftovers(inquiry, &mut roots);
    if unit.kind() == UnitKind::Service
        && let Some(run) = run
    {
        orphan_rules::mark_late_orphans(inquiry, unit, run, &mut roots);
    }
    roots.sort_by_key(|root| (root.role, root.pid));

    // The walk is depth-first. Roots and children go onto the stack in reverse, to come off in
    // order.
    let mut members = Vec::with_capacity(pids.len());
    let mut stack = roots;
    stack.reverse();
    while let Some(parent) = stack.pop() {
        for pid in children.remove(&parent.pid).into_iter().flatten().rev() {
            stack.push(rules.child(&parent, pid));
        }
        members.push(parent);
    }
    ProcessTree::new(members)
}

/// What the rules for the roles need to know about one unit.
struct RoleRules<'a, 'h> {
    inquiry: &'a Inquiry<'h>,
    unit: &'a UnitId,
    state: Option<&'h State>,
    run: Option<&'h Run>,
    /// The unit's own main and control processes.
    main_and_control: Vec<(Pid, Role)>,
    /// Whether the unit is the scope of a login session.
    is_login: bool,
}

impl RoleRules<'_, '_> {
    /// Returns the role of a process that is a main or control process of this or any other unit.
    fn main_or_control_role(&self, pid: Pid) -> Option<Role> {
        match self.main_and_control.iter().find(|(named, _)| *named == pid) {
            Some((_, role)) => Some(*role),
            None => self.inquiry.unit_with_main_or_control(pid).map(|(_, role)| role),
        }
    }

    /// Gives a role to a process that has no ancestor in the unit.
    fn root(&self, pid: Pid) -> Member {
        let main_or_control_role = self.main_or_control_role(pid);
        let stat = self.inquiry.stat(pid);
        let (role, evidence) = if let Some(role) = main_or_control_role {
            (role, RoleEvidence::NamedBySystemd)
        } else if self.state.is_some_and(State::has_stopped) {
            (Role::Leftover, RoleEvidence::UnitHasStopped)
        } else if let Some((run, stat)) = self.run.zip(stat) {
            if self.unit.kind() == UnitKind::Service {
                self.role_of_service_root(run, pid, stat)
            } else if self.is_login && self.is_reparented_in_login(run, pid, stat) {
                (Role::Orphan, RoleEvidence::Reparented)
            } else {
                (Role::Member, RoleEvidence::NoMainProcess)
            }
        } else {
            (Role::Unknown, RoleEvidence::ManagerSilent)
        };

        if role.is_orphan_or_leftover() {
            // The value is not used. The read also shows whether the process is still there, and a
            // process that has just ended must not be reported as an orphan.
            self.inquiry.ignoring_gaps(|| self.inquiry.invocation(pid));
        }
        Member { pid, role, evidence, depth: 0 }
    }

    /// Gives a role to a process whose nearest ancestor in the unit is `parent`.
    fn child(&self, parent: &Member, pid: Pid) -> Member {
        let inherited_role = match parent.role {
            Role::Main | Role::Control => Role::Worker,
            role => role,
        };
        let (role, evidence) = if let Some(role) = self.main_or_control_role(pid) {
            (role, RoleEvidence::NamedBySystemd)
        } else if self.is_login
            && inherited_role == Role::Member
            && detachment::was_started_by_nohup(self.inquiry, pid)
        {
            (Role::Orphan, RoleEvidence::StartedByNohup)
        } else if inherited_role.is_part_of_run()
            && orphan_rules::is_detached_orphan(self.inquiry, self.unit, pid)
        {
            (Role::Orphan, RoleEvidence::DetachedFromParent)
        } else if let RoleEvidence::DescendsFrom(_) = parent.evidence {
            // The evidence names the ancestor that decided the role, however far up that is.
            (inherited_role, parent.evidence)
        } else {
            (inherited_role, RoleEvidence::DescendsFrom(parent.pid))
        };
        Member { pid, role, evidence, depth: parent.depth + 1 }
    }

    /// Returns whether a root in a login session has lost its parent, and been adopted by a service
    /// manager. The process that opened the session may be a manager's child too, but that process
    /// existed before the scope did.
    fn is_reparented_in_login(&self, run: &Run, pid: Pid, stat: &Stat) -> bool {
        let host = self.inquiry.host;
        let scope_started_at = run.started_at.saturating_add(host.clock.time_suspended());
        let mut member_stats = host.members(self.unit).iter().filter_map(|pid| host.stat(*pid));
        let opened_session = stat.session == pid
            && host.started_at(stat) <= scope_started_at
            && member_stats.all(|member| member.start_time >= stat.start_time);
        self.inquiry.is_service_manager(stat.ppid) && !opened_session
    }

    /// Gives a role to a root that systemd does not name, in a service that has not stopped.
    fn role_of_service_root(&self, run: &Run, pid: Pid, stat: &Stat) -> (Role, RoleEvidence) {
        let inquiry = self.inquiry;
        let main = (run.main.and_then(|main| inquiry.host.stat(main)))
            .filter(|main| main.kind == ProcessKind::Alive);
        let is_older = self.is_older_than_run(run, main, stat);

        // A promoted daemon is older than its service's run, and has its old unit's INVOCATION_ID.
        // So has each process that it brought along or has started since, and none is a leftover.
        if main.is_some_and(|main| self.is_older_than_run(run, None, main))
            && promotions::has_adopted_run(inquiry, self.unit)
        {
            return if is_older {
                (Role::Helper, RoleEvidence::PromotedWithMain)
            } else {
                (Role::Orphan, RoleEvidence::StartedDuringRun)
            };
        }

        // Without a main process, only INVOCATION_ID tells a young leftover from a process of this
        // run, so a failed read makes the answer incomplete. Otherwise the start time can stand in
        // for it.
        let invocation = if main.is_none() && !is_older {
            inquiry.ignoring_permission_gaps(|| inquiry.invocation(pid))
        } else {
            inquiry.ignoring_gaps(|| inquiry.invocation(pid))
        };
        let invocations = run.invocation.as_ref().zip(invocation.and_then(Option::as_ref));
        match invocations {
            Some((of_run, of_process)) if of_run != of_process => {
                return (Role::Leftover, RoleEvidence::OtherInvocation);
            }
            None if is_older => return (Role::Leftover, RoleEvidence::StartedBeforeRun),
            _ => {}
        }

        if main.is_none() {
            let Some(exited_main) = run.exited_main else {
                return (Role::Member, RoleEvidence::NoMainProcess);
            };
            if self.was_worker_of(exited_main, pid, stat) {
                return (Role::Worker, RoleEvidence::LikeExitedMain(exited_main));
            }
        }

        if orphan_rules::is_helper(inquiry, self.unit, run, pid, stat) {
            (Role::Helper, RoleEvidence::LaunchedByStart)
        } else if run.main.is_some_and(|main| orphan_rules::is_fork_of(inquiry, pid, main)) {
            (Role::Worker, RoleEvidence::ForkOfMain)
        } else if invocations.is_some() {
            (Role::Orphan, RoleEvidence::SameInvocation)
        } else {
            (Role::Orphan, RoleEvidence::StartedDuringRun)
        }
    }

    /// Returns whether the process with this `stat` is certain to have begun before the run did.
    fn is_older_than_run(&self, run: &Run, main: Option<&Stat>, stat: &Stat) -> bool {
        let host = self.inquiry.host;
        // A start time is rounded down to a clock tick.
        let latest_start = host.started_at(stat).saturating_add(host.micros_per_tick());
        if latest_start <= run.started_at {
            return true;
        }
        // The clock of processes' start times runs on during a suspend, while systemd's stands
        // still. Within that difference, only the start time of the main process is safe to compare
        // with.
        latest_start <= run.started_at.saturating_add(host.clock.time_suspended())
            && main.is_some_and(|main| stat.start_time < main.start_time)
    }

    /// Returns whether a root seems to have been a worker of the main process that has just exited
    /// in a stop. The exit reparents the workers, which then look like orphans but should keep
    /// their role.
    fn was_worker_of(&self, exited_main: Pid, pid: Pid, stat: &Stat) -> bool {
        let inquiry = self.inquiry;
        if stat.session == exited_main && detachment::kind(inquiry, pid) != Detachment::Nohup {
            return true;
        }
        inquiry.start_settings(self.unit).is_some_and(|start| {
            start.exec_start.iter().any(|exec| programs::runs_binary(inquiry, pid, exec))
        })
    }
}

/// Turns the orphans that a leftover has started into leftovers.
///
/// The detached child of an old daemon looks young by its start time. But systemd gives each run a
/// session and a journal stream of its own, and the child may still share one with its parent.
fn mark_offspring_of_leftovers(inquiry: &Inquiry, roots: &mut [Member]) {
    let leftovers: Vec<Pid> = roots
        .iter()
        .filter(|root| root.role == Role::Leftover)
        .map(|root| root.pid)
        .take(MAX_LEFTOVERS_COMPARED)
        .collect();
    if leftovers.is_empty() {
        return;
    }
    for root in roots {
        if root.evidence == RoleEvidence::StartedDuringRun
            && let Some(evidence) = link_to_leftover(inquiry, root.pid, &leftovers)
        {
            root.role = Role::Leftover;
            root.evidence = evidence;
        }
    }
}

/// Returns what the process shares with one of the leftovers, if anything.
fn link_to_leftover(inquiry: &Inquiry, pid: Pid, leftovers: &[Pid]) -> Option<RoleEvidence> {
    let session = |pid: Pid| inquiry.host.stat(pid).map(|stat| stat.session);
    if let Some(leftover) = leftovers.iter().find(|leftover| session(**leftover) == session(pid)) {
        return Some(RoleEvidence::SharesSessionWith(*leftover));
    }
    let stream = journal_stream(inquiry, pid)?;
    let leftover =
        leftovers.iter().find(|leftover| journal_stream(inquiry, **leftover) == Some(stream))?;
    Some(RoleEvidence::SharesJournalWith(*leftover))
}

/// Returns the `socket:[INODE]` that the process's standard output goes to.
fn journal_stream<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> Option<&'h Text> {
    let stdout = inquiry.ignoring_gaps(|| inquiry.descriptors(pid))?.stdout.as_ref();
    stdout.filter(|target| target.bytes().starts_with(b"socket:"))
}
