//! Whether the unit's own start launched a process that descends from no main process. Only the time tells.

use super::inquiry::Inquiry;
use super::roles::{Basis, Member, Role};
use super::strays::How;
use crate::host::{Pid, Run, ServiceType, Stat, UnitId};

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
        let Some(settings) = (!run.starts_only_main)
            .then(|| self.stop_settings(unit))
            .flatten()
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
                || started_at <= active_at && (forks || self.how_started(pid).0 != How::Nohup)
        })
    }

    /// Without a main process, an orphan is a tree that began after the start and runs a program that the start did not.
    pub(super) fn find_latecomers(&self, unit: &UnitId, run: &Run, roots: &mut [Member]) {
        let began_after = |pid: Pid, at: u64| {
            let stat = self.host.stat(pid);
            stat.is_some_and(|stat| self.host.started_at(stat) >= at.saturating_add(SETTLING))
        };
        let is_candidate =
            |root: &Member, at| root.basis == Basis::NoMainProcess && began_after(root.pid, at);
        if !roots.iter().any(|root| is_candidate(root, run.started_at)) {
            return;
        }
        let Some(active_at) = self.became_active_at(unit, run) else {
            return;
        };
        let mut launched = self.host.members(unit).to_vec();
        launched.retain(|pid| !began_after(*pid, active_at));
        for root in roots
            .iter_mut()
            .filter(|root| is_candidate(root, active_at))
        {
            // Alone in the unit, it is the daemon itself unless something says otherwise.
            if self.runs_another_program(unit, root.pid, &launched)
                && (!launched.is_empty() || self.how_started(root.pid).0 == How::Nohup)
            {
                (root.role, root.basis) = (Role::Orphan, Basis::StartedAfterStart);
            }
        }
    }

    fn runs_another_program(&self, unit: &UnitId, pid: Pid, others: &[Pid]) -> bool {
        let program = self.program(pid);
        others.iter().all(|other| self.program(*other) != program)
            && self.if_permitted(|| {
                let identity = self.identity(pid);
                let mut commands = self
                    .start(unit)
                    .into_iter()
                    .flat_map(|start| &start.exec_start);
                others
                    .iter()
                    .all(|other| identity.is_none() || self.identity(*other) != identity)
                    && !commands.any(|exec| self.runs_binary(pid, exec))
            })
    }
}
