//! What logind does when a session's leader ends, and when a user's last session has gone.

use super::queue::Propagation;
use crate::forecast::affected::{Because, Threat};
use crate::forecast::transaction::JobKind;
use crate::host::{Manager, Session, UnitId};

/// A user whose sessions all go.
struct Departure<'h> {
    manager: UnitId,
    last: &'h Session,
    /// A service that is started again opens a new session.
    is_temporary: bool,
}

impl<'h> Propagation<'_, 'h> {
    /// Read only if the events touch one.
    fn sessions(&self) -> &'h [Session] {
        let (q, affected) = (self.q, &self.affected);
        let homes = affected
            .dead
            .iter()
            .filter_map(|pid| Some(&q.host.process(*pid)?.unit));
        let mut touched = homes.chain(affected.stopping(self.scenario).map(|one| &one.unit));
        let logins = touched
            .any(UnitId::is_login_session)
            .then(|| q.if_recorded(|| q.logins()));
        logins.flatten().map_or(&[], |logins| &logins.sessions)
    }

    pub(super) fn stop_closed_sessions(&mut self) -> bool {
        let mut stops = Vec::new();
        for session in self.sessions() {
            if let Some(leader) = session
                .leader
                .filter(|leader| self.affected.dead.contains(leader))
                && self.affected.get(&session.scope).is_none()
                && self
                    .q
                    .logout_policy()
                    .is_some_and(|policy| policy.kills(&session.user))
            {
                stops.push((session.scope.clone(), Because::SessionCloses(leader)));
            }
        }
        self.follow_all(JobKind::Stop, stops)
    }

    /// Mirrors `user_may_gc`.
    fn departures(&self) -> Vec<Departure<'h>> {
        let (q, sessions) = (self.q, self.sessions());
        let goes = |session: &Session| {
            self.has_stopped(&session.scope) || self.is_left_to_its_keeper(session)
        };
        let comes_back = |session: &Session| {
            let led = session.leader.and_then(|leader| q.led_by(leader));
            led.is_some_and(|(service, _)| self.affected.is_up_afterwards(q, service))
        };
        let departure = |last: &'h Session| {
            let own = || sessions.iter().filter(|other| other.uid == last.uid);
            let manager = Manager::User(last.uid).service()?;
            let is_left = own().next_back() == Some(last)
                && own().all(goes)
                && !q.logins()?.lingering.contains(&last.user)
                && !q.host.members(&manager).is_empty()
                && self.affected.get(&manager).is_none();
            let delay = is_left.then(|| q.logout_policy()?.user_stop_delay)??;
            let is_temporary = own().any(comes_back);
            (!is_temporary || delay.is_zero()).then_some(Departure {
                manager,
                last,
                is_temporary,
            })
        };
        sessions.iter().filter_map(departure).collect()
    }

    /// With PAMName=, `(sd-pam)` closes the session and exits once the main process has.
    fn is_left_to_its_keeper(&self, session: &Session) -> bool {
        let q = self.q;
        let is_keeper = |pid| {
            q.stat(pid).is_some_and(|stat| {
                stat.name.keyword() == "(sd-pam)" && self.affected.dead.contains(&stat.ppid)
            })
        };
        let mut members = q.host.members(&session.scope).iter();
        session
            .leader
            .is_some_and(|leader| self.affected.dead.contains(&leader))
            && members.all(|pid| self.affected.dead.contains(pid) || is_keeper(*pid))
    }

    pub(super) fn stop_managers_without_a_session(&mut self) -> bool {
        let lasting = self
            .departures()
            .into_iter()
            .filter(|departure| !departure.is_temporary);
        let stops = lasting.map(|Departure { manager, last, .. }| {
            (manager, Because::LastSessionEnds(last.scope.clone()))
        });
        self.follow_all(JobKind::Stop, stops.collect())
    }

    /// Without a delay, logind may stop the manager between two sessions.
    pub(super) fn threats_of_logouts(&self) -> Vec<Threat> {
        let threat = |Departure { manager, last, .. }| Threat {
            pids: self.q.cgroup_members(&manager),
            unit: manager,
            because: Because::LastSessionEnds(last.scope.clone()),
        };
        self.departures().into_iter().map(threat).collect()
    }
}
