//! The risk to a surviving process from a terminal that hangs up: when the session leader ends,
//! when the master of a pseudo-terminal is closed, or when systemd does it for TTYVHangup=.
//!
//! A `CachedAnswer` is computed once for all processes. If it lacks a fact, each process that uses
//! it gets an incomplete answer.

use rustc_hash::FxHashSet;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{FileInfo, Pid, Signal, Stat, UnitId, UnitKind};
use crate::query::{CachedAnswer, Inquiry, logins};
use crate::text::Text;

/// The rule for processes whose terminal loses its session leader or its master.
pub(super) struct Terminals {
    /// The session leaders that end and have a terminal.
    ending_leaders: CachedAnswer<FxHashSet<Pid>>,
    /// Whether any of the processes that end holds the master of a pseudo-terminal.
    any_master_closes: CachedAnswer<bool>,
}

impl Terminals {
    pub fn new(context: &RiskContext) -> Self {
        let inquiry = context.inquiry;
        let ending_leaders = inquiry.compute_cached(|| {
            let leaders = context.ending.iter().copied().filter(|pid| {
                inquiry.stat(*pid).is_some_and(|stat| stat.session == *pid && stat.terminal != 0)
            });
            leaders.collect()
        });
        let any_master_closes = inquiry.compute_cached(|| {
            context.ending_descriptors().iter().any(|open| !open.terminal_masters.is_empty())
        });
        Self { ending_leaders, any_master_closes }
    }

    /// Returns the risk that the process's terminal hangs up, if there is one.
    fn risk(&self, context: &RiskContext, pid: Pid) -> Option<Risk> {
        let inquiry = context.inquiry;
        let stat = inquiry.stat(pid)?;
        // A simulated logout has judged the sessions that it hangs up already. In a login session,
        // nohup is enough to survive a hang-up.
        if context.affected.hung_up_leaders.contains(&stat.session)
            || (logins::is_in_login_session(inquiry, stat.session)
                && is_under_nohup(inquiry, pid, stat))
        {
            return None;
        }
        if stat.terminal != 0
            && stat.session != pid
            && inquiry.use_cached(&self.ending_leaders).contains(&stat.session)
        {
            return Some(Risk::SessionLeader(stat.session));
        }

        let number =
            stat.pseudo_terminal().or_else(|| inquiry.descriptors(pid)?.output_terminal())?;
        if !*inquiry.use_cached(&self.any_master_closes) {
            return None;
        }
        let holders = master_holders(context, pid, number);
        // The terminal closes only if all the holders end, and the risk names one of them.
        let holder = *holders.first()?;
        if context.are_all_ending(&holders) {
            Some(Risk::TerminalMaster { number, holder })
        } else {
            None
        }
    }
}

impl RiskRule for Terminals {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        let inquiry = context.inquiry;
        let any_master_closes = *inquiry.use_cached(&self.any_master_closes);
        if inquiry.use_cached(&self.ending_leaders).is_empty() && !any_master_closes {
            return Vec::new();
        }
        let with_terminal = inquiry.host.processes.values().filter(|process| {
            process.is_member() && process.stat.get().is_some_and(|stat| stat.terminal != 0)
        });
        let mut pids: Vec<Pid> = with_terminal.map(|process| process.pid).collect();
        pids.extend(&inquiry.holders().terminal_writers);
        pids
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        Vec::from_iter(self.risk(context, pid))
    }
}

/// Returns whether the process is as nohup leaves it: it ignores SIGHUP, and writes to no terminal.
fn is_under_nohup(inquiry: &Inquiry, pid: Pid, stat: &Stat) -> bool {
    stat.masks.ignored.has(Signal::HUP)
        && inquiry.descriptors(pid).is_some_and(|open| !open.writes_to_terminal())
}

/// Returns the processes that probably hold the master of /dev/pts/`number`, the terminal of `pid`.
/// The list is empty if `pid` holds the master itself.
fn master_holders(context: &RiskContext, pid: Pid, number: u32) -> Vec<Pid> {
    let inquiry = context.inquiry;
    // A process that cannot be read could only keep the terminal open for longer.
    let holders = inquiry.ignoring_gaps(|| inquiry.holders());
    let numbered = holders.holding_terminal_master(Some(number));
    let unnumbered = holders.holding_terminal_master(None);
    if numbered.contains(&pid) {
        return Vec::new();
    }

    // Containers reuse the numbers and old kernels give none, so an ancestor is the best guess.
    let ancestors: Vec<Pid> = inquiry.host.ancestors(pid).collect();
    let holding_ancestors: Vec<Pid> =
        numbered.iter().chain(unnumbered).copied().filter(|pid| ancestors.contains(pid)).collect();
    if !holding_ancestors.is_empty() {
        return holding_ancestors;
    }
    // A master without a number is blamed only for a process that is related to a stopping unit.
    let mut likely = numbered.to_vec();
    if context.related.contains(&pid) {
        likely.extend(unnumbered.iter().filter(|holder| context.ending.contains(holder)));
    }
    likely
}

/// The rule for processes on a terminal that systemd hangs up for a service with TTYVHangup=yes.
pub(super) struct TtyVhangups<'s> {
    terminals: CachedAnswer<Vec<HungUpTerminal<'s>>>,
}

/// The terminal of an affected service that has TTYVHangup=yes.
struct HungUpTerminal<'s> {
    unit: &'s UnitId,
    path: &'s Text,
    file: &'s FileInfo,
}

impl HungUpTerminal<'_> {
    /// Returns whether this is the process's controlling terminal, or where its output goes.
    fn is_used_by(&self, inquiry: &Inquiry, pid: Pid) -> bool {
        let path = self.file.real_path.as_ref().unwrap_or(self.path);
        inquiry.stat(pid).is_some_and(|stat| Some(stat.terminal) == self.file.device)
            || inquiry.descriptors(pid).is_some_and(|open| {
                open.stdout.as_ref() == Some(path) || open.stderr.as_ref() == Some(path)
            })
    }
}

impl<'s> TtyVhangups<'s> {
    pub fn new(context: &RiskContext<'s, '_>) -> Self {
        let inquiry = context.inquiry;
        let terminals = inquiry.compute_cached(|| {
            let mut terminals = Vec::new();
            for unit in context.affected.units().iter().map(|entry| &entry.unit) {
                if unit.kind() == UnitKind::Service
                    && context.scenario.trusts_manager_of(unit)
                    && let Some(teardown) = inquiry.teardown(unit)
                    && let Some(path) = &teardown.vhangup_terminal
                    && let Some(Some(file)) = inquiry.file(path)
                {
                    terminals.push(HungUpTerminal { unit, path, file });
                }
            }
            terminals
        });
        Self { terminals }
    }
}

impl RiskRule for TtyVhangups<'_> {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        if context.inquiry.use_cached(&self.terminals).is_empty() {
            return Vec::new();
        }
        self.scan_all_processes(context)
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = context.inquiry;
        let mut risks = Vec::new();
        for terminal in inquiry.use_cached(&self.terminals).iter() {
            if !inquiry.is_service_manager(pid) && terminal.is_used_by(inquiry, pid) {
                let unit = terminal.unit.clone();
                risks.push(Risk::TtyVhangup { terminal: terminal.path.clone(), unit });
            }
        }
        risks
    }
}
