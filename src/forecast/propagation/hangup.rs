//! A login's connection drops. The kernel sends SIGHUP to the leader of each terminal that loses its master, and, once
//! that has exited, to the terminal's foreground group. A shell passes it on to its jobs.

use super::queue::Propagation;
use crate::forecast::direct_effects::{
    DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect,
};
use crate::forecast::stop::{Reaction, reaction};
use crate::forecast::transaction::NoJobs;
use crate::host::{Descriptors, Pid, Signal, UnitId};
use crate::query::logins;

impl Propagation<'_, '_> {
    pub(super) fn log_out(&mut self, scope: &UnitId) -> Result<(), NoJobs> {
        let inquiry = self.inquiry;
        inquiry.logins().ok_or(NoJobs::Unknown)?;
        let Some(leader) = logins::session_of(inquiry, scope).and_then(|session| session.leader)
        else {
            return Ok(());
        };
        inquiry.require_every_stat();
        let mut login = inquiry.subtree(leader, |pid| logins::is_a_connection(inquiry, pid));
        if logins::is_a_login_wrapper(inquiry, leader) {
            login.extend(inquiry.host.children(leader));
        }
        let mut terminals: Vec<Pid> = login
            .iter()
            .flat_map(|pid| inquiry.host.children(*pid))
            .chain(&login)
            .copied()
            .collect();
        for pid in login.iter().copied() {
            self.affected.strike(pid, DirectEffect::Kills(FatalEffect::LoginEnds));
        }
        let mut wrappers = Vec::new();
        while let Some(head) = terminals.pop() {
            if inquiry.stat(head).is_none_or(|stat| stat.session != head || stat.terminal == 0)
                || !self.affected.hung_up.insert(head)
            {
                continue;
            }
            let attached = self.hang_up(head);
            // sudo and script run their command on a terminal of their own.
            for wrapper in
                attached.into_iter().filter(|pid| logins::is_a_login_wrapper(inquiry, *pid))
            {
                terminals.extend(inquiry.host.children(wrapper));
                wrappers.push(wrapper);
            }
        }
        self.end_wrappers(wrappers);
        Ok(())
    }

    /// Returns the processes that have this terminal.
    fn hang_up(&mut self, leader: Pid) -> Vec<Pid> {
        let inquiry = self.inquiry;
        let mut attached = inquiry.host.named(|_| true);
        attached.retain(|pid| inquiry.host.stat(*pid).is_some_and(|stat| stat.session == leader));
        let shells =
            attached.iter().copied().filter(|pid| logins::is_an_interactive_shell(inquiry, *pid));
        for pid in shells.chain([leader]) {
            self.affected.strike(pid, self.on_sighup(pid));
        }
        for pid in attached.iter().copied() {
            let loses_its_output =
                inquiry.descriptors(pid).is_some_and(Descriptors::writes_to_a_terminal);
            let impacts = [
                self.passed_on_to(pid, leader),
                loses_its_output
                    .then_some(DirectEffect::MayKill(PossiblyFatalEffect::LosesItsTerminal)),
            ];
            for impact in impacts.into_iter().flatten() {
                self.affected.strike(pid, impact);
            }
        }
        attached
    }

    fn on_sighup(&self, pid: Pid) -> DirectEffect {
        match reaction(self.inquiry, pid, Signal::HUP, true) {
            Reaction::Fatal => DirectEffect::Kills(FatalEffect::Hangup),
            Reaction::Ignored => DirectEffect::Harmless(HarmlessEffect::Ignores(Signal::HUP)),
            Reaction::Handled if logins::is_an_interactive_shell(self.inquiry, pid) => {
                DirectEffect::Kills(FatalEffect::ExitsOnHangup)
            }
            Reaction::Handled => DirectEffect::MayKill(PossiblyFatalEffect::HandlesHangup),
        }
    }

    fn passed_on_to(&self, pid: Pid, leader: Pid) -> Option<DirectEffect> {
        let (inquiry, impact) = (self.inquiry, self.on_sighup(pid));
        let stat = inquiry.stat(pid)?;
        // The kernel also hangs up a stopped job that has lost its shell.
        let is_stopped = || {
            inquiry
                .signal_state(pid)
                .and_then(|state| state.run_state.as_ref())
                .is_some_and(|state| state.keyword() == "stopped")
        };
        let is_exposed = inquiry.stat(leader)?.foreground == stat.group || is_stopped();
        let doubt = match self.affected.direct_effects.get(&leader) {
            _ if matches!(impact, DirectEffect::Harmless(_)) => return Some(impact),
            // A wrapper exits with its child, and closes the terminal that it has made.
            _ if is_exposed && logins::is_a_login_wrapper(inquiry, leader) => return Some(impact),
            Some(DirectEffect::Kills(_)) if is_exposed => return Some(impact),
            Some(DirectEffect::MayKill(PossiblyFatalEffect::HandlesHangup)) if is_exposed => {
                PossiblyFatalEffect::LeaderMayExit(leader)
            }
            _ => {
                let mut group = std::iter::once(pid).chain(inquiry.host.ancestors(pid));
                let parent = group.find(|above| {
                    inquiry.host.stat(*above).is_some_and(|own| own.group != stat.group)
                })?;
                (logins::hangs_up_its_jobs(inquiry, parent) && self.affected.dead.contains(&parent))
                    .then_some(PossiblyFatalEffect::JobOf(parent))?
            }
        };
        Some(DirectEffect::MayKill(doubt))
    }

    fn end_wrappers(&mut self, mut wrappers: Vec<Pid>) {
        let host = self.inquiry.host;
        // Innermost first.
        wrappers.sort_by_cached_key(|pid| std::cmp::Reverse(host.ancestors(*pid).count()));
        for wrapper in wrappers {
            if host.children(wrapper).iter().all(|child| self.affected.dead.contains(child)) {
                self.affected.strike(wrapper, DirectEffect::Kills(FatalEffect::ExitsOnHangup));
            }
        }
    }
}
