//! A reboot, weighed: what does not return, and what holds the shutdown up.

use rustc_hash::FxHashSet;

use super::findings::inside::package_manager_inside;
use super::findings::{jobs, logouts, victims};
use super::wording::boot::because;
use crate::forecast::boot::{self, BootForecast, BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::forecast::effects::Effects;
use crate::forecast::fate::{CauseOfDeath, Fate};
use crate::forecast::scenario::{Event, WhatIf};
use crate::forecast::simulate;
use crate::forecast::start::Obstacle;
use crate::host::{Edge, Manager, Pid, Signal, StopSettings, UnitFiles, UnitId, UnitKind};
use crate::output::finding::{self, Code, Finding};
use crate::output::fixes::{argv, enable_linger, promote, systemctl, systemctl_on};
use crate::query::Inquiry;
use crate::query::logins;
use crate::query::programs;
use crate::query::rescues;
use crate::query::roles::Role;
use crate::text::words;

#[derive(Clone, Debug, PartialEq)]
pub struct RebootForecast {
    pub effects: Effects,
    pub boot: BootForecast,
    /// The caller's own processes, which do not count.
    pub own: FxHashSet<Pid>,
    /// The units that run now and will not afterwards.
    pub lost_units: Vec<UnitId>,
    /// The roots of the other trees that are lost.
    pub lost_roots: Vec<Pid>,
    /// The units with a process whose return is not known, each with one such process.
    pub unknown: Vec<(UnitId, Pid)>,
    pub findings: Vec<Finding>,
}

impl RebootForecast {
    pub fn of(inquiry: &Inquiry) -> Self {
        let comeback = boot::foresee(inquiry);
        // Following the boot takes many rounds of reading, and the shutdown need not be played in each.
        let events: &[Event] = if inquiry.is_settled() { &[Event::Shutdown] } else { &[] };
        let mut own = logins::callers_own(inquiry);
        own.retain(|pid| {
            inquiry.role(*pid) != Role::Main
                || inquiry
                    .led_by(*pid)
                    .and_then(|(unit, _)| inquiry.files(unit))
                    .is_some_and(UnitFiles::is_transient)
        });
        let mut reboot = Self {
            effects: simulate(inquiry, events, &WhatIf::default()),
            boot: comeback,
            own,
            lost_units: Vec::new(),
            lost_roots: Vec::new(),
            unknown: Vec::new(),
            findings: Vec::new(),
        };
        if !events.is_empty() {
            reboot.find_losses(inquiry);
            reboot.find_delays(inquiry);
            finding::sort(&mut reboot.findings);
        }
        reboot
    }

    fn find_losses(&mut self, inquiry: &Inquiry) {
        for (unit, returns) in &self.boot.units {
            let mut others =
                inquiry.host.members(unit).iter().filter(|pid| !self.own.contains(pid));
            let is_populated = others.clone().next().is_some();
            let is_unknown = |pid: &&Pid| {
                matches!(self.boot.of_process(**pid, unit), Some(ReturnsAtBoot::Unknown(_)))
            };
            self.unknown.extend(others.find(is_unknown).map(|pid| (unit.clone(), *pid)));
            if is_missed(inquiry, unit, returns, is_populated) {
                self.findings.push(lost_unit(inquiry, unit, returns));
                self.lost_units
                    .extend(matches!(returns, ReturnsAtBoot::No(_)).then(|| unit.clone()));
            }
            let mut roots =
                if is_populated { self.lasting_roots(inquiry, unit) } else { Vec::new() };
            let fate_of = |root: &Pid| {
                self.boot
                    .of_process(*root, unit)
                    .filter(|found| matches!(found, ReturnsAtBoot::No(_)))
            };
            roots.retain(|root| fate_of(root).is_some());
            self.findings.extend(
                roots
                    .first()
                    .and_then(fate_of)
                    .map(|found| lost_processes(inquiry, unit, &roots, found)),
            );
            self.lost_roots.extend(roots);
        }
        let mut upgrades = programs::package_managers(inquiry);
        upgrades.retain(|pid| !self.own.contains(pid));
        let home = upgrades.first().and_then(|pid| inquiry.host.process(*pid));
        self.findings.extend(home.and_then(|process| {
            package_manager_inside(inquiry, &process.unit, &upgrades, "A reboot")
        }));
    }

    /// What was started to last in this unit, and is no part of a service.
    fn lasting_roots(&self, inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
        let serves = |pid: &Pid| {
            inquiry.role(*pid) == Role::Member
                && !logins::is_a_connection(inquiry, *pid)
                && inquiry.if_permitted(|| inquiry.descriptors(*pid)).is_some_and(|open| {
                    open.listeners.iter().any(|listener| listener.port.is_some())
                })
        };
        let roots = match unit.kind() {
            _ if unit.is_login_session() => [
                logouts::jobs_in(inquiry, unit),
                inquiry.host.members(unit).iter().copied().filter(serves).collect(),
            ]
            .concat(),
            UnitKind::Service => victims::within(inquiry, unit, |_| true),
            _ if unit.name().starts_with("unitscope-")
                || unit.manager != Manager::System && !logins::is_a_users_daemon(inquiry, unit) =>
            {
                Vec::new()
            }
            _ => logouts::roots_of(inquiry, unit),
        };
        // The caller's tmux does not count, and what runs in its other windows does.
        let is_a_frame = |pid: Pid| {
            self.own.contains(&pid)
                || logins::is_a_connection(inquiry, pid)
                || logins::is_an_interactive_shell(inquiry, pid)
                || logins::is_a_login_wrapper(inquiry, pid)
        };
        let is_inside = |pid: &Pid| inquiry.host.members(unit).binary_search(pid).is_ok();
        let (mut pending, mut found) = (roots, Vec::new());
        while let Some(pid) = pending.pop() {
            if is_a_frame(pid) {
                pending.extend(inquiry.host.children(pid).iter().copied().filter(is_inside));
            } else {
                found.push(pid);
            }
        }
        found.sort_unstable();
        found.dedup();
        let all = found.clone();
        found.retain(|pid| {
            !inquiry.host.ancestors(*pid).any(|above| all.binary_search(&above).is_ok())
        });
        found
    }

    fn find_delays(&mut self, inquiry: &Inquiry) {
        let is_ours = |finding: &Finding| {
            !finding.pids.is_empty() && finding.pids.iter().all(|pid| self.own.contains(pid))
        };
        let Effects { affected, processes, stop_time, .. } = &mut self.effects;
        for one in affected.units() {
            let found = jobs::slow_stop(inquiry, one)
                .into_iter()
                .chain(inquiry.optional(|| jobs::run_in_progress(inquiry, one, "reboot")));
            self.findings.extend(found.filter(|finding| !is_ours(finding)));
            // A user's manager waits for its own units.
            stop_time.at_least = stop_time
                .at_least
                .max(one.stop.as_ref().map(|stop| stop.at_least).unwrap_or_default());
        }
        let is_deaf = |pid: &Pid| {
            inquiry.host.stat(*pid).is_some_and(|stat| {
                [Signal::TERM, Signal::HUP].iter().all(|signal| stat.masks.ignored.has(*signal))
            })
        };
        let swept = processes
            .all()
            .iter()
            .filter(|outcome| outcome.fate == Fate::Dies(CauseOfDeath::FinalSweep));
        let deaf: Vec<Pid> = swept
            .map(|outcome| outcome.pid)
            .filter(|pid| !self.own.contains(pid))
            .filter(is_deaf)
            .collect();
        let Some(wait) = inquiry.behaviour(Manager::System).map(crate::host::Behaviour::final_wait)
        else {
            return;
        };
        stop_time.at_most = stop_time.at_most.map(|most| most.saturating_add(wait));
        if let Some(first) = deaf.first().and_then(|pid| inquiry.host.process(*pid)) {
            stop_time.at_least = stop_time.at_least.saturating_add(wait);
            let message = format!(
                "The end of the shutdown takes {}: no unit's stop ends {}, which {} SIGTERM and SIGHUP.",
                words::span(wait),
                inquiry.labels(&deaf),
                words::agree(&deaf, "ignores", "ignore")
            );
            self.findings.push(
                Finding::new(Code::SlowStop, &first.unit, message)
                    .pids(deaf)
                    .advice("End what holds it up first."),
            );
        }
    }
}

/// Whether somebody would miss the unit itself. Much of a boot runs once, on purpose, and so does a one-off job.
fn is_missed(
    inquiry: &Inquiry,
    unit: &UnitId,
    returns: &ReturnsAtBoot,
    is_populated: bool,
) -> bool {
    if !unit.kind().is_expected_to_run()
        || unit.is_a_companion()
        || !matches!(
            returns,
            ReturnsAtBoot::No(_) | ReturnsAtBoot::Unknown(BootUncertainty::Volatile(_))
        )
    {
        return false;
    }
    let Some(files) = inquiry.files(unit) else {
        return false;
    };
    if unit.manager != Manager::System && files.is_packaged() {
        return logins::is_a_users_daemon(inquiry, unit);
    }
    let settings =
        (unit.kind() == UnitKind::Service).then(|| inquiry.stop_settings(unit)).flatten();
    match returns {
        _ if is_populated => {
            settings.is_none_or(|settings| settings.is_daemon() || settings.remain_after_exit)
        }
        _ if !inquiry.host.members(unit).is_empty() => false,
        ReturnsAtBoot::No(WhyLost::Transient) => unit.kind().is_trigger(),
        ReturnsAtBoot::No(WhyLost::NotPulledIn) => {
            files.is_installable() || unit.kind().is_trigger()
        }
        ReturnsAtBoot::No(WhyLost::Fails(Obstacle::ConditionsFalse(_))) => false,
        _ => !files.is_packaged(),
    }
}

fn lost_unit(inquiry: &Inquiry, unit: &UnitId, returns: &ReturnsAtBoot) -> Finding {
    let will = if matches!(returns, ReturnsAtBoot::No(_)) { "will" } else { "may" };
    let message =
        format!("{unit} {will} not return after a reboot: {}.", because(inquiry.host, returns));
    let main = inquiry.run(unit).and_then(|run| run.main);
    let finding = Finding::new(Code::LostAtReboot, unit, message).pids(main);
    let wanters = inquiry
        .dependencies(unit)
        .into_iter()
        .flat_map(|found| found.any_of(&[Edge::WantedBy, Edge::RequiredBy]));
    let starter = wanters
        .map(|(_, other)| other)
        .find(|other| other.kind() == UnitKind::Service && inquiry.is_running(other));
    let is_an_init_script = |files: &UnitFiles| {
        files
            .files
            .first()
            .is_some_and(|file| file.path.path().starts_with("/run/systemd/generator.late"))
    };
    let can_be_enabled =
        inquiry.files(unit).is_some_and(|files| files.is_installable() || is_an_init_script(files));
    match (returns, unit.manager.uid()) {
        (ReturnsAtBoot::No(WhyLost::NotPulledIn), _) if starter.is_some() => {
            finding.advice(format!("It returns once {} does.", words::list(starter.as_slice())))
        }
        (ReturnsAtBoot::No(WhyLost::NotPulledIn), _) if can_be_enabled => {
            finding.run(systemctl_on(inquiry.host, "enable", unit))
        }
        (ReturnsAtBoot::No(WhyLost::NotPulledIn), _) => finding.run(
            [
                systemctl(inquiry.host, "add-wants", unit.manager),
                argv("default.target", [unit.name()]),
            ]
            .concat(),
        ),
        (ReturnsAtBoot::No(WhyLost::Masked), _) => {
            finding.run(systemctl_on(inquiry.host, "unmask", unit))
        }
        (ReturnsAtBoot::No(WhyLost::NotLingering), Some(uid)) => {
            finding.run(enable_linger(inquiry.host, uid))
        }
        (ReturnsAtBoot::No(WhyLost::Transient | WhyLost::NoFile), _) => {
            finding.advice("Give it a unit file under /etc, and enable that.")
        }
        _ => finding.advice("Put that right before the reboot."),
    }
}

fn lost_processes(
    inquiry: &Inquiry,
    unit: &UnitId,
    roots: &[Pid],
    returns: &ReturnsAtBoot,
) -> Finding {
    let message = format!(
        "{} will not return after a reboot: {}.",
        inquiry.labels(roots),
        because(inquiry.host, returns)
    );
    Finding::new(Code::LostAtReboot, unit, message).pids(roots.iter().copied()).advice(format!(
        "If it should, give it a service: `{} --at-boot`.",
        promote(inquiry, roots[0])
    ))
}

/// For some later reboot, and only where that costs little. People also start things by hand on purpose.
pub fn of(inquiry: &Inquiry, unit: &UnitId) -> Option<Finding> {
    const PULLED_IN: [Edge; 5] =
        [Edge::WantedBy, Edge::RequiredBy, Edge::BoundBy, Edge::UpheldBy, Edge::TriggeredBy];
    inquiry.host.members(unit).first()?;
    if rescues::is_a_rescue(inquiry, unit) && rescues::heir_of(inquiry, unit).is_none() {
        let roots = Some(logouts::roots_of(inquiry, unit)).filter(|roots| !roots.is_empty())?;
        return Some(
            lost_processes(inquiry, unit, &roots, &ReturnsAtBoot::No(WhyLost::Rescued)).only_info(),
        );
    }
    let is_by_hand = unit.kind() == UnitKind::Service
        && inquiry.is_running(unit)
        && inquiry.files(unit)?.is_installable()
        && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon)
        && inquiry.dependencies(unit)?.any_of(&PULLED_IN).next().is_none()
        && !inquiry.start(unit)?.bus_activated
        && !unit.name().starts_with("getty@")
        // Its target may only not be loaded.
        && !*inquiry.enabled(unit)?;
    let message = format!("{unit} runs, but is not enabled, and nothing pulls it in at boot.");
    is_by_hand.then(|| {
        Finding::new(Code::NotEnabled, unit, message)
            .run(systemctl_on(inquiry.host, "enable", unit))
            .only_info()
    })
}
