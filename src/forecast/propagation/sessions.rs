//! What logind does when a session's leader ends, and when a user's last session has gone.

use super::queue::Propagation;
use crate::forecast::affected::{JobReason, UnitAtRisk};
use crate::forecast::direct_effects::DirectEffect;
use crate::forecast::transaction::JobKind;
use crate::host::{LoginSession, Manager, Pid, UnitId};

/// A user whose sessions all go.
struct Departure<'h> {
    last: &'h LoginSession,
    /// Not if a service that is started again opens a new session, or a process may keep an old one.
    is_certain: bool,
}

impl<'h> Propagation<'_, 'h> {
    /// Read only if the events touch one.
    fn sessions(&self) -> &'h [LoginSession] {
        let (inquiry, affected) = (self.inquiry, &self.affected);
        let homes = affected.dead.iter().filter_map(|pid| Some(&inquiry.host.process(*pid)?.unit));
        let mut touched = homes.chain(affected.stopping(self.scenario).map(|one| &one.unit));
        let logins = touched.any(UnitId::is_login_session).then(|| inquiry.logins());
        logins.flatten().map_or(&[], |logins| &logins.sessions)
    }

    pub(super) fn stop_closed_sessions(&mut self) -> bool {
        let mut stops = Vec::new();
        for session in self.sessions() {
            if let Some(leader) =
                session.leader.filter(|leader| self.affected.dead.contains(leader))
                && self.affected.get(&session.scope).is_none()
                && self.inquiry.logout_policy().is_some_and(|policy| policy.kills(&session.user))
            {
                stops.push((session.scope.clone(), JobReason::SessionCloses(leader)));
            }
        }
        self.follow_all(JobKind::Stop, stops)
    }

    /// Mirrors `user_may_gc`.
    fn departures(&self) -> Vec<Departure<'h>> {
        let (inquiry, sessions, affected) = (self.inquiry, self.sessions(), &self.affected);
        let is_dead = |pid: Pid| affected.dead.contains(&pid);
        let may_die = |pid: Pid| {
            is_dead(pid)
                || matches!(affected.direct_effects.get(&pid), Some(DirectEffect::MayKill(_)))
        };
        let goes = |session: &LoginSession, ends: &dyn Fn(Pid) -> bool| {
            self.has_stopped(&session.scope) || self.is_left_empty(session, ends)
        };
        let comes_back = |session: &LoginSession| {
            let led = session.leader.and_then(|leader| inquiry.led_by(leader));
            led.is_some_and(|(service, _)| affected.is_up_afterwards(inquiry, service))
        };
        let departure = |last: &'h LoginSession| {
            let own = || sessions.iter().filter(|other| other.uid == last.uid);
            let is_left = own().next_back() == Some(last)
                && own().all(|session| goes(session, &may_die))
                && !inquiry.logins()?.lingering.contains(&last.user);
            let delay = is_left.then(|| inquiry.logout_policy()?.user_stop_delay)??;
            let is_temporary = own().any(comes_back);
            let is_certain = !is_temporary && own().all(|session| goes(session, &is_dead));
            (!is_temporary || delay.is_zero()).then_some(Departure { last, is_certain })
        };
        sessions.iter().filter_map(departure).collect()
    }

    /// With PAMName=, `(sd-pam)` closes the session and exits once the main process has.
    fn is_left_empty(&self, session: &LoginSession, ends: &dyn Fn(Pid) -> bool) -> bool {
        let inquiry = self.inquiry;
        let is_keeper = |pid| {
            inquiry
                .stat(pid)
                .is_some_and(|stat| stat.name.keyword() == "(sd-pam)" && ends(stat.ppid))
        };
        let mut members = inquiry.host.members(&session.scope).iter();
        session.leader.is_none_or(ends) && members.all(|pid| ends(*pid) || is_keeper(*pid))
    }

    pub(super) fn departed_users(&self) -> Vec<u32> {
        let certain = self.departures().into_iter().filter(|departure| departure.is_certain);
        certain.map(|departure| departure.last.uid).collect()
    }

    /// The user's manager, if it runs and has no job yet, and why it gets one.
    fn manager_left_by(&self, Departure { last, .. }: &Departure) -> Option<(UnitId, JobReason)> {
        let manager = Manager::User(last.uid).service()?;
        (!self.inquiry.cgroup_members(&manager).is_empty() && self.affected.get(&manager).is_none())
            .then(|| (manager, JobReason::LastSessionEnds(last.scope.clone())))
    }

    pub(super) fn stop_managers_without_a_session(&mut self) -> bool {
        let certain = self.departures().into_iter().filter(|departure| departure.is_certain);
        let stops = certain.filter_map(|departure| self.manager_left_by(&departure)).collect();
        self.follow_all(JobKind::Stop, stops)
    }

    /// Without a delay, logind may also stop the manager between two sessions.
    pub(super) fn threats_of_logouts(&self) -> Vec<UnitAtRisk> {
        let threat = |(unit, because)| UnitAtRisk {
            pids: self.inquiry.cgroup_members(&unit),
            unit,
            because,
        };
        self.departures()
            .iter()
            .filter_map(|departure| self.manager_left_by(departure))
            .map(threat)
            .collect()
    }
}
