//! What the simulated events do to login sessions and to users' service managers.
//!
//! logind may stop a session whose leader has ended, and stops a user's manager after the user's
//! last session. A user's manager that stops takes its own units down. An "affected" unit is one
//! that the simulation has given a job, and a unit "at risk" is one that only may stop.

use super::jobs::Propagation;
use crate::forecast::affected::{JobReason, UnitAtRisk};
use crate::forecast::direct_effects::DirectEffect;
use crate::forecast::transaction::JobKind;
use crate::host::known_programs::PAM_SESSION_KEEPERS;
use crate::host::{Behaviour, LoginSession, Manager, Pid, UnitId};

/// A user who does not linger, and whose sessions all end or may end.
struct UserLogout<'h> {
    last_session: &'h LoginSession,
    /// False if a restarted service opens a new session, or if a process may keep an old one open.
    is_certain: bool,
}

impl<'h> Propagation<'_, 'h> {
    /// For each user's manager that stops, stops those of its units that have processes. Returns
    /// whether there is a new affected unit.
    pub(super) fn stop_user_units(&mut self) -> bool {
        let inquiry = self.inquiry;
        let count_before = self.affected.units().len();
        let stopping = self.affected.units().iter().filter(|entry| entry.stops());
        let managers: Vec<(Manager, UnitId)> = stopping
            .filter_map(|entry| Some((entry.unit.user_manager()?, entry.unit.clone())))
            .collect();
        for (manager, service) in managers {
            if !inquiry.is_running(&service) {
                continue;
            }
            for unit in inquiry.host.sorted_units() {
                if unit.id.manager == manager && !unit.members.is_empty() {
                    self.add_consequent_stop(&unit.id, JobReason::ManagerEnds(service.clone()));
                }
            }
        }
        self.affected.units().len() > count_before
    }

    /// Stops each session whose leader dies, if KillUserProcesses= applies to its user. Returns
    /// whether any job is new.
    pub(super) fn stop_closed_sessions(&mut self) -> bool {
        let mut stops = Vec::new();
        for session in self.sessions() {
            if let Some(leader) = session.leader
                && self.affected.dead.contains(&leader)
                && self.affected.get(&session.scope).is_none()
                && self
                    .inquiry
                    .logout_policy()
                    .is_some_and(|policy| policy.kills_processes_of(&session.user))
            {
                stops.push((session.scope.clone(), JobReason::SessionCloses(leader)));
            }
        }
        self.queue_all(JobKind::Stop, stops)
    }

    /// Stops each closed session that a restarted logind forgets, if its user has no open one. The
    /// session's scope requires the user's runtime directory, which logind then stops. Returns
    /// whether any job is new.
    pub(super) fn stop_forgotten_sessions(&mut self) -> bool {
        let certain =
            self.forgotten_sessions().into_iter().filter(|(_, is_logged_in)| !is_logged_in);
        let stops =
            certain.map(|(scope, _)| (scope.clone(), JobReason::SessionForgotten)).collect();
        self.queue_all(JobKind::Stop, stops)
    }

    /// Returns the forgotten sessions that end only when their user next logs out.
    pub(super) fn units_at_risk_from_logind(&self) -> Vec<UnitAtRisk> {
        let later = self.forgotten_sessions().into_iter().filter(|(_, is_logged_in)| *is_logged_in);
        let at_risk = later.map(|(scope, _)| UnitAtRisk {
            unit: scope.clone(),
            reason: JobReason::SessionForgotten,
            pids: self.inquiry.cgroup_members(scope),
        });
        at_risk.collect()
    }

    /// Returns the scopes of the closed sessions that the next logind does not take over, each with
    /// whether its user is logged in. A user who lingers keeps such scopes.
    fn forgotten_sessions(&self) -> Vec<(&'h UnitId, bool)> {
        let inquiry = self.inquiry;
        let forgets = UnitId::new(Manager::System, "systemd-logind.service")
            .is_some_and(|logind| self.affected.stops(&logind))
            && inquiry
                .behaviour(Manager::System)
                .is_some_and(Behaviour::logind_forgets_closed_sessions)
            && inquiry.logout_policy().is_some_and(|policy| policy.user_stop_delay.is_some());
        let Some(logins) = forgets.then(|| inquiry.logins()).flatten() else {
            return Vec::new();
        };
        let is_logged_in = |uid| {
            logins.sessions.iter().any(|it| it.uid == uid && it.leader.is_some() && it.is_login())
        };
        let closed = logins.sessions.iter().filter(|session| {
            session.leader.is_none()
                && !logins.lingering.contains(&session.user)
                && !inquiry.host.members(&session.scope).is_empty()
                && self.affected.get(&session.scope).is_none()
        });
        closed.map(|session| (&session.scope, is_logged_in(session.uid))).collect()
    }

    /// Stops the manager of each user who is certain to be logged out. Returns whether any job is
    /// new.
    pub(super) fn stop_managers_without_session(&mut self) -> bool {
        let certain = self.user_logouts().into_iter().filter(|logout| logout.is_certain);
        let stops = certain.filter_map(|logout| self.manager_to_stop(&logout)).collect();
        self.queue_all(JobKind::Stop, stops)
    }

    /// Returns the managers that have no job yet, of the users who may be logged out.
    pub(super) fn units_at_risk_from_logouts(&self) -> Vec<UnitAtRisk> {
        self.user_logouts()
            .iter()
            .filter_map(|logout| self.manager_to_stop(logout))
            .map(|(unit, reason)| UnitAtRisk {
                pids: self.inquiry.cgroup_members(&unit),
                unit,
                reason,
            })
            .collect()
    }

    /// Returns the UIDs of the users who are certain to lose their last session.
    pub(super) fn logged_out_users(&self) -> Vec<u32> {
        let certain = self.user_logouts().into_iter().filter(|logout| logout.is_certain);
        certain.map(|logout| logout.last_session.uid).collect()
    }

    /// Returns all login sessions if the events touch any. Otherwise they are not even read.
    fn sessions(&self) -> &'h [LoginSession] {
        let host = self.inquiry.host;
        let homes = self.affected.dead.iter().filter_map(|pid| Some(&host.process(*pid)?.unit));
        let stopping = self.affected.stopping(self.scenario).map(|entry| &entry.unit);
        if homes.chain(stopping).any(UnitId::is_login_session)
            && let Some(logins) = self.inquiry.logins()
        {
            return &logins.sessions;
        }
        &[]
    }

    /// Returns an entry for each user whom the events log out, or may.
    fn user_logouts(&self) -> Vec<UserLogout<'h>> {
        let sessions = self.sessions();
        sessions.iter().filter_map(|session| self.user_logout(session, sessions)).collect()
    }

    /// Returns the logout of the session's user, if logind may find that user without a session.
    /// Only the user's last entry in `all` gets an answer, so that no user is listed twice. Mirrors
    /// `user_may_gc`.
    fn user_logout(
        &self,
        session: &'h LoginSession,
        all: &[LoginSession],
    ) -> Option<UserLogout<'h>> {
        let inquiry = self.inquiry;
        let mut of_user = all.iter().filter(|other| other.uid == session.uid);
        if of_user.clone().next_back() != Some(session)
            || !of_user.clone().all(|session| self.session_ends(session, &|pid| self.may_die(pid)))
            || inquiry.logins()?.lingering.contains(&session.user)
        {
            return None;
        }
        // Without a UserStopDelaySec= limit, logind never stops the manager.
        let stop_delay = inquiry.logout_policy()?.user_stop_delay?;

        let is_reopened = of_user.clone().any(|session| self.is_reopened(session));
        // A new session keeps the manager up, unless the delay is zero: logind may then stop the
        // manager between the two sessions.
        if is_reopened && !stop_delay.is_zero() {
            return None;
        }
        let is_certain = !is_reopened
            && of_user.all(|session| {
                self.session_ends(session, &|pid| self.affected.dead.contains(&pid))
            });
        Some(UserLogout { last_session: session, is_certain })
    }

    /// Returns whether the process dies, or the event itself may kill it.
    fn may_die(&self, pid: Pid) -> bool {
        self.affected.dead.contains(&pid)
            || matches!(self.affected.direct_effects.get(&pid), Some(DirectEffect::MayKill(_)))
    }

    /// Returns whether the session's scope is stopped, or would be left empty by the death of each
    /// process for which `dies` is true.
    fn session_ends(&self, session: &LoginSession, dies: &dyn Fn(Pid) -> bool) -> bool {
        if self.has_stopped(&session.scope) {
            return true;
        }
        // With PAMName=, `(sd-pam)` closes the session and exits once its parent has.
        session.leader.is_none_or(dies)
            && self.inquiry.host.members(&session.scope).iter().all(|&pid| {
                dies(pid)
                    || self.inquiry.stat(pid).is_some_and(|stat| {
                        PAM_SESSION_KEEPERS.contains(stat.name.bytes()) && dies(stat.ppid)
                    })
            })
    }

    /// Returns whether the session was opened by a service that is up afterwards, and so opens
    /// another.
    fn is_reopened(&self, session: &LoginSession) -> bool {
        let owner =
            session.leader.and_then(|leader| self.inquiry.unit_with_main_or_control(leader));
        owner.is_some_and(|(service, _)| self.affected.is_up_afterwards(self.inquiry, service))
    }

    /// Returns the service of the user's manager with the reason for its stop, if the service has
    /// processes and no job yet.
    fn manager_to_stop(&self, logout: &UserLogout) -> Option<(UnitId, JobReason)> {
        let service = Manager::User(logout.last_session.uid).service()?;
        if self.inquiry.cgroup_members(&service).is_empty() || self.affected.get(&service).is_some()
        {
            return None;
        }
        Some((service, JobReason::LastSessionEnds(logout.last_session.scope.clone())))
    }
}
