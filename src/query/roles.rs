//! What each process is to its unit, by cgroup and ancestry. PPID 1 alone means nothing: every main process has it.

use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use strum::{Display, IntoStaticStr};

use super::Inquiry;
use super::inquiry::LedUnits;
use super::launches;
use super::logins;
use super::programs;
use super::strays;
use super::strays::Detachment;
use crate::host::{Host, Leaders, Manager, Pid, Run, Stat, UnitId, UnitKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum Role {
    #[strum(serialize = "main")]
    Main,
    #[strum(serialize = "control")]
    Control,
    #[strum(serialize = "worker")]
    Worker,
    #[strum(serialize = "helper")]
    Helper,
    #[strum(serialize = "member")]
    Member,
    #[strum(serialize = "orphan")]
    Orphan,
    #[strum(serialize = "leftover")]
    Leftover,
    #[strum(serialize = "unknown")]
    Unknown,
}

impl Role {
    /// In the unit, but no part of what the unit runs.
    pub fn is_stray(self) -> bool {
        matches!(self, Self::Orphan | Self::Leftover)
    }

    /// Known to be part of what the unit runs.
    pub fn is_own(self) -> bool {
        !self.is_stray() && self != Self::Unknown
    }
}

/// The evidence for a role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleEvidence {
    NamedBySystemd,
    DescendsFrom(Pid),
    UnitHasStopped,
    OtherInvocation,
    SameInvocation,
    StartedBeforeRun,
    StartedDuringRun,
    LaunchedByStart,
    /// In a unit without a main process.
    StartedAfterStart,
    SharesSessionWith(Pid),
    SharesJournalWith(Pid),
    Reparented,
    /// In a login session, and still below its shell.
    StartedByNohup,
    /// The process still has its parent, but runs another program in a session of its own.
    DetachedFromParent,
    NoMainProcess,
    /// The main process has exited in the stop that is under way.
    LikeExitedMain(Pid),
    ManagerSilent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    pub pid: Pid,
    pub role: Role,
    pub evidence: RoleEvidence,
    pub depth: u32,
}

impl Member {
    /// Whether it heads an orphan or leftover tree.
    pub fn is_stray_root(&self) -> bool {
        self.role.is_stray() && !matches!(self.evidence, RoleEvidence::DescendsFrom(_))
    }
}

/// A unit's processes, each after its parent, the main process's tree first.
#[derive(Debug, Default, PartialEq)]
pub struct ProcessTree {
    pub members: Vec<Member>,
    by_pid: Vec<(Pid, usize)>,
}

impl ProcessTree {
    pub fn get(&self, pid: Pid) -> Option<&Member> {
        let at = self.by_pid.binary_search_by_key(&pid, |(pid, _)| *pid).ok()?;
        self.members.get(self.by_pid[at].1)
    }
}

fn named_in(leaders: Leaders) -> impl Iterator<Item = (Pid, Role)> {
    let named = [(leaders.main, Role::Main), (leaders.control, Role::Control)];
    named.into_iter().filter_map(|(pid, role)| Some((pid?, role)))
}

/// A user's manager may name only that user's processes, since it can signal no others.
fn is_credible(host: &Host, owner: Manager, pid: Pid) -> bool {
    host.process(pid).is_some_and(|process| {
        process.is_member()
            && (owner == Manager::System
                || process.unit.manager == owner
                || process.stat.get().map(|stat| stat.uid) == owner.uid())
    })
}

impl<'h> Inquiry<'h> {
    /// The main and control processes of all of a manager's units, wherever they live.
    fn leaders_of(&self, manager: Manager) -> Rc<LedUnits<'h>> {
        self.cached(&self.leaders, &manager, || self.find_leaders(manager))
    }

    fn find_leaders(&self, manager: Manager) -> LedUnits<'h> {
        let mut leaders = LedUnits::with_capacity_and_hasher(self.host.units.len(), FxBuildHasher);
        let units = self.manager(manager).into_iter().flat_map(|_| &self.host.units);
        for (id, unit) in
            units.filter(|(id, _)| id.manager == manager && id.kind() == UnitKind::Service)
        {
            if self.listed_state(unit).is_some_and(|state| !state.active.is_down())
                && let Some(named) = self.listed_leaders(unit)
            {
                leaders.extend(named_in(named).map(|(pid, role)| (pid, (id, role))));
            }
        }
        leaders
    }

    fn leader(&self, manager: Manager, pid: Pid) -> Option<(&'h UnitId, Role)> {
        let named = self.leaders_of(manager).get(&pid).copied();
        named.filter(|_| is_credible(self.host, manager, pid))
    }

    /// The units that hold the main or control process of another.
    pub fn hosts_of_foreign_leaders(&self) -> Vec<&'h UnitId> {
        let mut hosts = Vec::new();
        for manager in self.host.managers.keys() {
            for (pid, (unit, _)) in self.leaders_of(*manager).iter() {
                let home = self.host.process(*pid).map(|process| &process.unit);
                hosts.extend(home.filter(|home| home != unit));
            }
        }
        hosts
    }

    /// The live ones.
    pub fn leaders_in(
        &self,
        unit: &UnitId,
        run: &Run,
    ) -> impl Iterator<Item = (Pid, Role)> + use<'h> {
        let (host, owner) = (self.host, unit.manager);
        named_in(run.leaders()).filter(move |(pid, _)| is_credible(host, owner, *pid))
    }

    /// The unit whose main or control process this is. A user's manager has no say about a process in a system unit.
    pub fn led_by(&self, pid: Pid) -> Option<(&'h UnitId, Role)> {
        let manager = self.host.process(pid)?.unit.manager;
        let in_own = || (manager != Manager::System).then(|| self.leader(manager, pid))?;
        self.leader(Manager::System, pid).or_else(in_own)
    }

    /// PID 1 and the users' managers adopt orphans, and never kill a process for being their child.
    pub fn is_service_manager(&self, pid: Pid) -> bool {
        pid == 1
            || self
                .leader(Manager::System, pid)
                .is_some_and(|(unit, _)| unit.runs_manager().is_some())
    }

    pub fn member(&self, pid: Pid) -> Option<Member> {
        self.tree(&self.host.process(pid)?.unit).get(pid).copied()
    }

    pub fn role(&self, pid: Pid) -> Role {
        self.member(pid).map_or(Role::Unknown, |member| member.role)
    }

    pub fn tree(&self, unit: &UnitId) -> Rc<ProcessTree> {
        self.cached(&self.trees, unit, || self.grow_tree(unit))
    }

    fn grow_tree(&self, unit: &UnitId) -> ProcessTree {
        let mut pids = self.host.members(unit).to_vec();
        let state = self.state(unit);
        if pids.is_empty()
            && (unit.kind() != UnitKind::Service
                || state.is_none_or(|state| state.active.is_down()))
        {
            return ProcessTree::default();
        }
        let run = self.run(unit);
        let own: Vec<(Pid, Role)> =
            run.into_iter().flat_map(|run| self.leaders_in(unit, run)).collect();
        pids.extend(own.iter().map(|(pid, _)| *pid));
        pids.sort_unstable();
        pids.dedup();
        let is_in = |pid: &Pid| pids.binary_search(pid).is_ok();
        let leading = |pid| {
            own.iter()
                .find(|(own, _)| *own == pid)
                .map(|(_, role)| *role)
                .or_else(|| Some(self.led_by(pid)?.1))
        };

        let mut children: FxHashMap<Pid, Vec<Pid>> = FxHashMap::default();
        let mut roots: Vec<Member> = Vec::new();
        for pid in pids.iter().copied() {
            // An ancestor further up counts too: the processes between them may have been moved.
            if let Some(parent) = self.host.ancestors(pid).find(is_in) {
                children.entry(parent).or_default().push(pid);
                continue;
            }
            let (role, basis) = match (leading(pid), state, run, self.stat(pid)) {
                (Some(role), ..) => (role, RoleEvidence::NamedBySystemd),
                (None, Some(state), ..) if state.has_stopped() => {
                    (Role::Leftover, RoleEvidence::UnitHasStopped)
                }
                (None, _, Some(run), Some(stat)) => self.role_of_root(unit, run, pid, stat),
                _ => (Role::Unknown, RoleEvidence::ManagerSilent),
            };
            if role.is_stray() {
                // Reading it also shows whether the process is still there: one that has just ended is no orphan.
                self.optional(|| self.invocation(pid));
            }
            roots.push(Member { pid, role, evidence: basis, depth: 0 });
        }
        self.link_to_leftovers(&mut roots);
        if let Some(run) = run.filter(|_| unit.kind() == UnitKind::Service) {
            launches::find_latecomers(self, unit, run, &mut roots);
        }
        roots.sort_by_key(|root| (root.role, root.pid));

        let (mut members, is_a_login) = (Vec::with_capacity(pids.len()), unit.is_login_session());
        roots.reverse();
        while let Some(member) = roots.pop() {
            let head = if let RoleEvidence::DescendsFrom(head) = member.evidence {
                head
            } else {
                member.pid
            };
            let inherited = if matches!(member.role, Role::Main | Role::Control) {
                Role::Worker
            } else {
                member.role
            };
            for pid in children.remove(&member.pid).into_iter().flatten().rev() {
                let (role, basis) = match leading(pid) {
                    Some(role) => (role, RoleEvidence::NamedBySystemd),
                    None if is_a_login
                        && inherited == Role::Member
                        && logins::heads_a_nohup_job(self, pid) =>
                    {
                        (Role::Orphan, RoleEvidence::StartedByNohup)
                    }
                    None if inherited.is_own()
                        && launches::is_a_detached_orphan(self, unit, pid) =>
                    {
                        (Role::Orphan, RoleEvidence::DetachedFromParent)
                    }
                    None => (inherited, RoleEvidence::DescendsFrom(head)),
                };
                roots.push(Member { pid, role, evidence: basis, depth: member.depth + 1 });
            }
            members.push(member);
        }
        let mut by_pid: Vec<(Pid, usize)> =
            members.iter().enumerate().map(|(index, member)| (member.pid, index)).collect();
        by_pid.sort_unstable();
        ProcessTree { members, by_pid }
    }

    fn role_of_root(
        &self,
        unit: &UnitId,
        run: &Run,
        pid: Pid,
        stat: &Stat,
    ) -> (Role, RoleEvidence) {
        let host = self.host;
        let latest_start = host.started_at(stat).saturating_add(host.tick());
        if unit.is_login_session() {
            // The process that opened the session existed before its scope did.
            let is_oldest = || {
                host.members(unit)
                    .iter()
                    .filter_map(|pid| host.stat(*pid))
                    .all(|other| other.start_time >= stat.start_time)
            };
            let opened_it = stat.session == pid
                && host.started_at(stat) <= run.started_at.saturating_add(self.time_suspended())
                && is_oldest();
            if self.is_service_manager(stat.ppid) && !opened_it {
                return (Role::Orphan, RoleEvidence::Reparented);
            }
        }
        if unit.kind() != UnitKind::Service {
            return (Role::Member, RoleEvidence::NoMainProcess);
        }
        let main = run
            .main
            .and_then(|main| host.stat(main))
            .filter(|main| main.life == crate::host::ProcessKind::Alive);
        // Time in suspend shifts one clock against the other, and then only the main process is a safe yardstick.
        let is_older = latest_start <= run.started_at
            || latest_start <= run.started_at.saturating_add(self.time_suspended())
                && main.is_some_and(|main| stat.start_time < main.start_time);
        // Without a main process, the marker alone tells a young leftover from a member.
        let own = if main.is_none() && !is_older {
            self.if_permitted(|| self.invocation(pid))
        } else {
            self.optional(|| self.invocation(pid))
        };
        let marker = run.invocation.as_ref().zip(own.and_then(Option::as_ref));
        match marker.map(|(current, own)| current == own) {
            Some(false) => (Role::Leftover, RoleEvidence::OtherInvocation),
            None if is_older => (Role::Leftover, RoleEvidence::StartedBeforeRun),
            _ if main.is_none() && run.exited_main.is_none() => {
                (Role::Member, RoleEvidence::NoMainProcess)
            }
            _ if main.is_none() && self.was_a_worker(unit, run, pid, stat) => {
                (Role::Worker, RoleEvidence::LikeExitedMain(run.exited_main.unwrap_or_default()))
            }
            _ if launches::is_a_helper(self, unit, run, pid, stat) => {
                (Role::Helper, RoleEvidence::LaunchedByStart)
            }
            Some(true) => (Role::Orphan, RoleEvidence::SameInvocation),
            None => (Role::Orphan, RoleEvidence::StartedDuringRun),
        }
    }

    /// A stop changes no role, but the exit of the main process reparents its workers, and they then look like orphans.
    fn was_a_worker(&self, unit: &UnitId, run: &Run, pid: Pid, stat: &Stat) -> bool {
        let stayed_in_its_session = run.exited_main == Some(stat.session)
            && strays::how_started(self, pid).0 != Detachment::Nohup;
        stayed_in_its_session
            || self.start(unit).is_some_and(|start| {
                start.exec_start.iter().any(|exec| programs::runs_binary(self, pid, exec))
            })
    }

    pub(super) fn time_suspended(&self) -> u64 {
        Some(self.host.clock.boot.saturating_sub(self.host.clock.monotonic))
            .filter(|gap| *gap > 1_000_000)
            .unwrap_or(0)
    }

    /// An old daemon's new, detached child looks young. systemd gives each run its own session and journal stream.
    fn link_to_leftovers(&self, roots: &mut [Member]) {
        let old: Vec<Pid> = roots
            .iter()
            .filter(|root| root.role == Role::Leftover)
            .map(|root| root.pid)
            .take(64)
            .collect();
        let session = |pid: Pid| self.host.stat(pid).map(|stat| stat.session);
        let stream = |pid: Pid| {
            self.optional(|| self.descriptors(pid))?
                .stdout
                .as_ref()
                .filter(|link| link.bytes().starts_with(b"socket:"))
        };
        for root in roots.iter_mut().filter(|root| root.evidence == RoleEvidence::StartedDuringRun)
        {
            let by_session = old
                .iter()
                .find(|old| session(**old) == session(root.pid))
                .map(|old| RoleEvidence::SharesSessionWith(*old));
            let by_stream = || {
                old.iter()
                    .find(|old| stream(root.pid).is_some() && stream(**old) == stream(root.pid))
            };
            if let Some(basis) =
                by_session.or_else(|| by_stream().map(|old| RoleEvidence::SharesJournalWith(*old)))
            {
                (root.role, root.evidence) = (Role::Leftover, basis);
            }
        }
    }
}
