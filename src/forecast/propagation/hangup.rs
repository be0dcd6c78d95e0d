//! A login's connection drops. The kernel sends SIGHUP to the leader of each terminal that loses its master, and, once
//! that has exited, to the terminal's foreground group. A shell passes it on to its jobs.

use super::queue::Propagation;
use crate::forecast::blows::{Blow, Brush, Impact, Jolt};
use crate::forecast::stop::{Reaction, reaction};
use crate::forecast::transaction::NoJobs;
use crate::host::{Descriptors, Pid, Signal, UnitId};

impl Propagation<'_, '_> {
    pub(super) fn log_out(&mut self, scope: &UnitId) -> Result<(), NoJobs> {
        let q = self.q;
        q.logins().ok_or(NoJobs::Unknown)?;
        let Some(leader) = q.session_of(scope).and_then(|session| session.leader) else {
            return Ok(());
        };
        q.require_every_stat();
        let mut login = q.subtree(leader, |pid| q.is_a_connection(pid));
        if q.is_a_login_wrapper(leader) {
            login.extend(q.host.children(leader));
        }
        let mut terminals: Vec<Pid> =
            login.iter().flat_map(|pid| q.host.children(*pid)).chain(&login).copied().collect();
        for pid in login.iter().copied() {
            self.affected.strike(pid, Impact::Blow(Blow::LoginEnds));
        }
        let mut wrappers = Vec::new();
        while let Some(head) = terminals.pop() {
            if q.stat(head).is_none_or(|stat| stat.session != head || stat.terminal == 0)
                || !self.affected.hung_up.insert(head)
            {
                continue;
            }
            let attached = self.hang_up(head);
            // sudo and script run their command on a terminal of their own.
            for wrapper in attached.into_iter().filter(|pid| q.is_a_login_wrapper(*pid)) {
                terminals.extend(q.host.children(wrapper));
                wrappers.push(wrapper);
            }
        }
        self.end_wrappers(wrappers);
        Ok(())
    }

    /// Returns the processes that have this terminal.
    fn hang_up(&mut self, leader: Pid) -> Vec<Pid> {
        let q = self.q;
        let mut attached = q.host.named(|_| true);
        attached.retain(|pid| q.host.stat(*pid).is_some_and(|stat| stat.session == leader));
        let shells = attached.iter().copied().filter(|pid| q.is_an_interactive_shell(*pid));
        for pid in shells.chain([leader]) {
            self.affected.strike(pid, self.on_sighup(pid));
        }
        for pid in attached.iter().copied() {
            let loses_its_output =
                q.descriptors(pid).is_some_and(Descriptors::writes_to_a_terminal);
            let impacts = [
                self.passed_on_to(pid, leader),
                loses_its_output.then_some(Impact::Jolt(Jolt::LosesItsTerminal)),
            ];
            for impact in impacts.into_iter().flatten() {
                self.affected.strike(pid, impact);
            }
        }
        attached
    }

    fn on_sighup(&self, pid: Pid) -> Impact {
        match reaction(self.q, pid, Signal::HUP, true) {
            Reaction::Fatal => Impact::Blow(Blow::Hangup),
            Reaction::Ignored => Impact::Brush(Brush::Ignores(Signal::HUP)),
            Reaction::Handled if self.q.is_an_interactive_shell(pid) => {
                Impact::Blow(Blow::ExitsOnHangup)
            }
            Reaction::Handled => Impact::Jolt(Jolt::HandlesHangup),
        }
    }

    fn passed_on_to(&self, pid: Pid, leader: Pid) -> Option<Impact> {
        let (q, impact) = (self.q, self.on_sighup(pid));
        let stat = q.stat(pid)?;
        // The kernel also hangs up a stopped job that has lost its shell.
        let is_stopped = || {
            q.signal_state(pid)
                .and_then(|state| state.run_state.as_ref())
                .is_some_and(|state| state.keyword() == "stopped")
        };
        let is_exposed = q.stat(leader)?.foreground == stat.group || is_stopped();
        let doubt = match self.affected.impacts.get(&leader) {
            _ if matches!(impact, Impact::Brush(_)) => return Some(impact),
            // A wrapper exits with its child, and closes the terminal that it has made.
            _ if is_exposed && q.is_a_login_wrapper(leader) => return Some(impact),
            Some(Impact::Blow(_)) if is_exposed => return Some(impact),
            Some(Impact::Jolt(Jolt::HandlesHangup)) if is_exposed => Jolt::LeaderMayExit(leader),
            _ => {
                let mut group = std::iter::once(pid).chain(q.host.ancestors(pid));
                let parent = group
                    .find(|above| q.host.stat(*above).is_some_and(|own| own.group != stat.group))?;
                (q.hangs_up_its_jobs(parent) && self.affected.dead.contains(&parent))
                    .then_some(Jolt::JobOf(parent))?
            }
        };
        Some(Impact::Jolt(doubt))
    }

    fn end_wrappers(&mut self, mut wrappers: Vec<Pid>) {
        let host = self.q.host;
        // Innermost first.
        wrappers.sort_by_cached_key(|pid| std::cmp::Reverse(host.ancestors(*pid).count()));
        for wrapper in wrappers {
            if host.children(wrapper).iter().all(|child| self.affected.dead.contains(child)) {
                self.affected.strike(wrapper, Impact::Blow(Blow::ExitsOnHangup));
            }
        }
    }
}
