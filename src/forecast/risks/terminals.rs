//! A terminal hangs up when its session's leader ends, when its master is closed, or when systemd does it.

use rustc_hash::FxHashSet;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{FileInfo, Pid, Signal, UnitId, UnitKind};
use crate::query::CachedAnswer;
use crate::query::logins;
use crate::text::Text;

pub(super) struct Terminals {
    /// The session leaders that end and have a terminal.
    leaders: CachedAnswer<FxHashSet<Pid>>,
    ends_a_master: CachedAnswer<bool>,
}

impl Terminals {
    pub fn new(scene: &RiskContext) -> Self {
        let inquiry = scene.inquiry;
        let ending = scene.ending.iter().copied();
        Self {
            leaders: inquiry.remember(|| {
                ending
                    .filter(|pid| {
                        inquiry
                            .stat(*pid)
                            .is_some_and(|stat| stat.session == *pid && stat.terminal != 0)
                    })
                    .collect()
            }),
            ends_a_master: inquiry.remember(|| {
                scene.ending_descriptors().iter().any(|open| !open.terminal_masters.is_empty())
            }),
        }
    }

    fn tie(&self, scene: &RiskContext, pid: Pid) -> Option<Risk> {
        let (inquiry, stat) = (scene.inquiry, scene.inquiry.stat(pid)?);
        // A hang-up has had its say, and nohup has seen to a job in a login.
        let has_let_go = || {
            stat.masks.ignored.has(Signal::HUP)
                && inquiry.descriptors(pid).is_some_and(|open| !open.writes_to_a_terminal())
        };
        if scene.affected.hung_up.contains(&stat.session)
            || logins::is_in_a_login(inquiry, stat.session) && has_let_go()
        {
            return None;
        }
        if stat.terminal != 0
            && stat.session != pid
            && inquiry.recall(&self.leaders).contains(&stat.session)
        {
            return Some(Risk::SessionLeader(stat.session));
        }
        let number =
            stat.pseudo_terminal().or_else(|| inquiry.descriptors(pid)?.output_terminal())?;
        if !*inquiry.recall(&self.ends_a_master) {
            return None;
        }
        let holders = master_holders(scene, pid, number);
        let holder = *holders.first()?;
        holders
            .iter()
            .all(|holder| scene.ending.contains(holder))
            .then_some(Risk::TerminalMaster { number, holder })
    }
}

/// The others that keep this process's terminal open.
fn master_holders(scene: &RiskContext, pid: Pid, number: u32) -> Vec<Pid> {
    // One that cannot be read could only keep the terminal open for longer.
    let holders = scene.inquiry.optional(|| scene.inquiry.holders());
    let (numbered, unnumbered) =
        (holders.of_terminal_master(Some(number)), holders.of_terminal_master(None));
    if numbered.contains(&pid) {
        return Vec::new();
    }
    // Containers reuse the numbers, and old kernels give none, so an ancestor is the best guess.
    let ancestors: Vec<Pid> = scene.inquiry.host.ancestors(pid).collect();
    let above: Vec<Pid> = numbered
        .iter()
        .chain(unnumbered)
        .copied()
        .filter(|holder| ancestors.contains(holder))
        .collect();
    if !above.is_empty() {
        return above;
    }
    let likely = unnumbered
        .iter()
        .filter(|holder| scene.near.contains(&pid) && scene.ending.contains(holder));
    numbered.iter().chain(likely).copied().collect()
}

impl RiskRule for Terminals {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        let inquiry = scene.inquiry;
        let ends_a_master = *inquiry.recall(&self.ends_a_master);
        if inquiry.recall(&self.leaders).is_empty() && !ends_a_master {
            return Vec::new();
        }
        let members = inquiry.host.processes.values().filter(|process| process.is_member());
        let attached =
            members.filter(|process| process.stat.get().is_some_and(|stat| stat.terminal != 0));
        attached
            .map(|process| process.pid)
            .chain(inquiry.holders().terminal_writers.iter().copied())
            .collect()
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        Vec::from_iter(self.tie(scene, pid))
    }
}

/// The terminals that systemd hangs up for everybody, each with the unit that has TTYVHangup=.
pub(super) struct Hangups<'s>(CachedAnswer<Vec<(&'s Text, &'s FileInfo, &'s UnitId)>>);

impl<'s> Hangups<'s> {
    pub fn new(scene: &RiskContext<'s, '_>) -> Self {
        let inquiry = scene.inquiry;
        let hangup = |unit: &'s UnitId| {
            let path = inquiry.teardown(unit)?.hangs_up.as_ref()?;
            Some((path, inquiry.file(path)?.as_ref()?, unit))
        };
        let services = scene.affected.units().iter().map(|one| &one.unit);
        let services =
            services.filter(|unit| unit.kind() == UnitKind::Service && scene.scenario.heeds(unit));
        Self(inquiry.remember(|| services.filter_map(hangup).collect()))
    }
}

impl RiskRule for Hangups<'_> {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        if scene.inquiry.recall(&self.0).is_empty() {
            return Vec::new();
        }
        scene.inquiry.require_every_stat();
        let mut everybody = scene.inquiry.host.named(|_| true);
        everybody.retain(|pid| !self.ties(scene, *pid).is_empty());
        everybody
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = scene.inquiry;
        let is_on = |path: &Text, file: &FileInfo| {
            let path = Some(file.real_path.as_ref().unwrap_or(path));
            inquiry.stat(pid).is_some_and(|stat| Some(stat.terminal) == file.device)
                || inquiry.descriptors(pid).is_some_and(|open| {
                    [open.stdout.as_ref(), open.stderr.as_ref()].contains(&path)
                })
        };
        let hangups = inquiry.recall(&self.0);
        let hitting = hangups
            .iter()
            .filter(|(path, file, _)| !inquiry.is_service_manager(pid) && is_on(path, file));
        hitting
            .map(|(path, _, unit)| Risk::Hangup {
                terminal: (*path).clone(),
                unit: (*unit).clone(),
            })
            .collect()
    }
}
