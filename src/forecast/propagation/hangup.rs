//! Simulates the direct effects of a logout: what the loss of a login's connection does to
//! processes, before any unit stops.
//!
//! The kernel sends SIGHUP to the session leader of each terminal that loses its master. Once the
//! leader has exited, the terminal's foreground process group gets SIGHUP too. A shell passes the
//! signal on to its shell jobs. A "wrapper" is a program such as su or sudo that runs a login's
//! command.

use std::cmp::Reverse;

use super::jobs::Propagation;
use crate::forecast::direct_effects::{
    DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect,
};
use crate::forecast::stop::{Reaction, reaction};
use crate::forecast::transaction::NoJobs;
use crate::host::{Descriptors, Pid, Signal, UnitId};
use crate::query::logins;

impl Propagation<'_, '_> {
    /// Ends the connection of the login session in `scope`, and hangs up its terminals.
    pub(super) fn log_out(&mut self, scope: &UnitId) -> Result<(), NoJobs> {
        let inquiry = self.inquiry;
        // Unreadable sessions make the result unknown, whereas a session without a leader has
        // nothing to hang up.
        inquiry.logins().ok_or(NoJobs::Unknown)?;
        let Some(leader) =
            logins::session_of_scope(inquiry, scope).and_then(|session| session.leader)
        else {
            return Ok(());
        };

        inquiry.require_every_stat();
        // The connection is logind's session leader and the sshd processes below it.
        let mut login = inquiry.subtree(leader, |pid| logins::is_ssh_server(inquiry, pid));
        if logins::is_login_wrapper(inquiry, leader) {
            login.extend(inquiry.host.children(leader));
        }
        for pid in &login {
            self.affected.add_direct_effect(*pid, DirectEffect::Kills(FatalEffect::LoginEnds));
        }

        // The terminals that hang up are led by these processes or by their children.
        let children = login.iter().flat_map(|pid| inquiry.host.children(*pid));
        let mut candidates: Vec<Pid> = children.chain(&login).copied().collect();
        let mut wrappers = Vec::new();
        while let Some(candidate) = candidates.pop() {
            let leads_terminal = inquiry
                .stat(candidate)
                .is_some_and(|stat| stat.session == candidate && stat.terminal != 0);
            if !leads_terminal || !self.affected.hung_up_leaders.insert(candidate) {
                continue;
            }
            for pid in self.hang_up(candidate) {
                // sudo and script run their command on a terminal of their own.
                if logins::is_login_wrapper(inquiry, pid) {
                    candidates.extend(inquiry.host.children(pid));
                    wrappers.push(pid);
                }
            }
        }
        self.end_wrappers(wrappers);
        Ok(())
    }

    /// Hangs up the terminal of this session leader, and returns the processes in its session.
    fn hang_up(&mut self, leader: Pid) -> Vec<Pid> {
        let inquiry = self.inquiry;
        let mut session = inquiry.host.pids_named(|_| true);
        session.retain(|pid| inquiry.host.stat(*pid).is_some_and(|stat| stat.session == leader));

        let shells =
            session.iter().copied().filter(|pid| logins::is_interactive_shell(inquiry, *pid));
        for pid in shells.chain([leader]) {
            self.affected.add_direct_effect(pid, self.effect_of_sighup(pid));
        }
        for &pid in &session {
            let writes_to_terminal =
                inquiry.descriptors(pid).is_some_and(Descriptors::writes_to_terminal);
            if let Some(effect) = self.effect_of_relayed_sighup(pid, leader) {
                self.affected.add_direct_effect(pid, effect);
            }
            if writes_to_terminal {
                let effect = DirectEffect::MayKill(PossiblyFatalEffect::LosesTerminal);
                self.affected.add_direct_effect(pid, effect);
            }
        }
        session
    }

    /// Returns what SIGHUP does to a process that is certain to get it.
    fn effect_of_sighup(&self, pid: Pid) -> DirectEffect {
        match reaction(self.inquiry, pid, Signal::HUP) {
            Reaction::Fatal => DirectEffect::Kills(FatalEffect::Hangup),
            Reaction::Ignored => DirectEffect::Harmless(HarmlessEffect::Ignores(Signal::HUP)),
            Reaction::Handled if logins::is_interactive_shell(self.inquiry, pid) => {
                DirectEffect::Kills(FatalEffect::ExitsOnHangup)
            }
            Reaction::Handled => DirectEffect::MayKill(PossiblyFatalEffect::HandlesHangup),
        }
    }

    /// Returns the effect on a process of the session, which gets SIGHUP only from the kernel after
    /// the leader's exit, or from its shell. `None` if neither sends the signal.
    fn effect_of_relayed_sighup(&self, pid: Pid, leader: Pid) -> Option<DirectEffect> {
        let inquiry = self.inquiry;
        let effect = self.effect_of_sighup(pid);
        let group = inquiry.stat(pid)?.process_group;
        // Besides the foreground group, the kernel hangs up a suspended shell job that has lost its
        // shell.
        let is_signalled_by_kernel =
            inquiry.stat(leader)?.foreground_group == group || self.is_suspended(pid);
        if matches!(effect, DirectEffect::Harmless(_)) {
            return Some(effect);
        }

        if is_signalled_by_kernel {
            // A wrapper exits with its child, and closes the terminal that it has made.
            if logins::is_login_wrapper(inquiry, leader) {
                return Some(effect);
            }
            match self.affected.direct_effects.get(&leader) {
                Some(DirectEffect::Kills(_)) => return Some(effect),
                Some(DirectEffect::MayKill(PossiblyFatalEffect::HandlesHangup)) => {
                    return Some(DirectEffect::MayKill(PossiblyFatalEffect::LeaderMayExit(leader)));
                }
                _ => {}
            }
        }

        // The shell job's shell is the nearest ancestor outside the process group.
        let shell = inquiry.host.ancestors(pid).find(|ancestor| {
            inquiry.host.stat(*ancestor).is_some_and(|stat| stat.process_group != group)
        })?;
        if logins::forwards_sighup_to_jobs(inquiry, shell) && self.affected.dead.contains(&shell) {
            return Some(DirectEffect::MayKill(PossiblyFatalEffect::ShellJob(shell)));
        }
        None
    }

    /// Returns whether the process has been suspended, as by Ctrl-Z.
    fn is_suspended(&self, pid: Pid) -> bool {
        let run_state = self.inquiry.signal_state(pid).and_then(|state| state.run_state.as_ref());
        run_state.is_some_and(|state| state.as_str() == "stopped")
    }

    /// Ends each wrapper whose children all die, the innermost first.
    fn end_wrappers(&mut self, mut wrappers: Vec<Pid>) {
        let host = self.inquiry.host;
        wrappers.sort_by_cached_key(|pid| Reverse(host.ancestors(*pid).count()));
        for wrapper in wrappers {
            if host.children(wrapper).iter().all(|child| self.affected.dead.contains(child)) {
                let effect = DirectEffect::Kills(FatalEffect::ExitsOnHangup);
                self.affected.add_direct_effect(wrapper, effect);
            }
        }
    }
}
