//! Whether a process that has left the main process's tree or session is the unit's own. Mostly the time tells.

use super::inquiry::Inquiry;
use super::roles::{Member, Role, RoleEvidence};
use super::strays::Detachment;
use crate::host::{Pid, Run, ServiceType, Signal, Stat, UnitId, UnitKind};

/// A daemon may still be forking when its start script has returned.
const SETTLING: u64 = 1_000_000;

impl Inquiry<'_> {
    /// On the boot clock, if the current run has become active.
    fn became_active_at(&self, unit: &UnitId, run: &Run) -> Option<u64> {
        let at = self.history(unit)?.became_active_at;
        (at >= run.started_at).then(|| at.saturating_add(self.time_suspended()))
    }

    /// For the types that say when their start is over.
    pub(super) fn is_a_helper(&self, unit: &UnitId, run: &Run, pid: Pid, stat: &Stat) -> bool {
        // The settings take twenty questions, for every unit that has an orphan.
        let Some(settings) = (!run.starts_only_main).then(|| self.stop_settings(unit)).flatten()
        else {
            return false;
        };
        let forks = match settings.service_type {
            Some(ServiceType::Forking) => true,
            // A unit that was masked or lost its file has no type any more.
            Some(ServiceType::Notify | ServiceType::NotifyReload | ServiceType::Dbus) | None => {
                false
            }
            Some(
                ServiceType::Simple | ServiceType::Exec | ServiceType::Idle | ServiceType::Oneshot,
            ) => return false,
        };
        let started_at = self.host.started_at(stat);
        // Within the same clock tick, a daemon that has said that it is ready may already have begun a job.
        self.became_active_at(unit, run).is_some_and(|active_at| {
            started_at.saturating_add(self.host.tick()) <= active_at
                || started_at <= active_at
                    && (forks || self.how_started(pid).0 != Detachment::Nohup)
        })
    }

    /// Without a main process, an orphan is a tree that began after the start and runs a program that the start did not.
    pub(super) fn find_latecomers(&self, unit: &UnitId, run: &Run, roots: &mut [Member]) {
        let began_after = |pid: Pid, at: u64| {
            let stat = self.host.stat(pid);
            stat.is_some_and(|stat| self.host.started_at(stat) >= at.saturating_add(SETTLING))
        };
        let is_candidate = |root: &Member, at| {
            root.evidence == RoleEvidence::NoMainProcess && began_after(root.pid, at)
        };
        if !roots.iter().any(|root| is_candidate(root, run.started_at)) {
            return;
        }
        let Some(active_at) = self.became_active_at(unit, run) else {
            return;
        };
        let mut launched = self.host.members(unit).to_vec();
        launched.retain(|pid| !began_after(*pid, active_at));
        for root in roots.iter_mut().filter(|root| is_candidate(root, active_at)) {
            // Alone in the unit, it is the daemon itself unless something says otherwise.
            if self.runs_another_program(unit, root.pid, &launched)
                && (!launched.is_empty() || self.how_started(root.pid).0 == Detachment::Nohup)
            {
                (root.role, root.evidence) = (Role::Orphan, RoleEvidence::StartedAfterStart);
            }
        }
    }

    /// Whether the process began with the start of its unit, so that the next start will launch it again.
    pub(super) fn began_with_the_start(&self, unit: &UnitId, pid: Pid) -> bool {
        let Some((run, stat)) = self.run(unit).zip(self.host.stat(pid)) else {
            return false;
        };
        self.became_active_at(unit, run)
            .is_none_or(|active_at| self.host.started_at(stat) < active_at.saturating_add(SETTLING))
    }

    /// Whether a child in a service has left its parent's session to run another program, as a daemon does.
    pub(super) fn has_detached(&self, unit: &UnitId, pid: Pid) -> bool {
        let leads_a_session =
            self.host.stat(pid).is_some_and(|stat| stat.session == pid && stat.terminal == 0);
        // A manager's children are the main processes of its own units.
        if !leads_a_session
            || unit.kind() != UnitKind::Service
            || unit.is_capsule()
            || unit.runs_manager().is_some()
        {
            return false;
        }
        let members = self.host.members(unit);
        let above: Vec<Pid> =
            self.host.ancestors(pid).filter(|above| members.binary_search(above).is_ok()).collect();
        let is_in_a_subgroup =
            self.host.unit(unit).is_some_and(|unit| unit.subgroup_of(pid).is_some());
        !is_in_a_subgroup
            && !above.iter().any(|above| self.detaches_by_design(*above))
            && self.runs_another_program(unit, pid, &above)
            && self
                .if_permitted(|| self.launch(pid))
                .is_none_or(|launch| !launch.forked_itself && !launch.is_in_a_container())
    }

    /// A detached child that the start itself launched is the unit's own, unless nohup says that it is meant to last.
    pub(super) fn is_a_detached_orphan(&self, unit: &UnitId, pid: Pid) -> bool {
        let ignores_hangups =
            self.host.stat(pid).is_some_and(|stat| stat.masks.ignored.has(Signal::HUP));
        self.has_detached(unit, pid) && (ignores_hangups || !self.began_with_the_start(unit, pid))
    }

    fn runs_another_program(&self, unit: &UnitId, pid: Pid, others: &[Pid]) -> bool {
        let program = self.program(pid);
        others.iter().all(|other| self.program(*other) != program)
            && self.if_permitted(|| {
                let identity = self.identity(pid);
                let mut commands = self.start(unit).into_iter().flat_map(|start| &start.exec_start);
                others.iter().all(|other| identity.is_none() || self.identity(*other) != identity)
                    && !commands.any(|exec| self.runs_binary(pid, exec))
            })
    }
}
