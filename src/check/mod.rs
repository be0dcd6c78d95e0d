//! What is wrong with a host, a unit or a plan. `finding` is the type, `fixes` the commands that it suggests, and each
//! family has a file. `forecast` weighs a simulation's effects, and `check` here gathers the rest.

pub mod catalog;
pub mod rules;

use rustc_hash::FxHashSet;

use crate::host::{Edge, Host, Manager, State, UnitId, UnitKind};
use crate::impact::findings::{logouts, pipes, protection, reloads, waiting};
use crate::impact::{reboot, stale};
use crate::output::finding::{self, Code, Finding, Severity};
use crate::output::fixes::as_root;
use crate::query::Inquiry;
use crate::query::rescues;

pub fn check(inquiry: &Inquiry, only: Option<&UnitId>) -> Vec<Finding> {
    let findings = if let Some(unit) = only {
        let policy = rules::upgrades::policy(inquiry).into_iter().collect();
        [about_unit(inquiry, unit, true), policy].concat()
    } else {
        let mut units: Vec<&UnitId> = units_to_check(inquiry).collect();
        units.sort_unstable();
        let of_units = units.iter().flat_map(|unit| about_unit(inquiry, unit, false));
        of_units.chain(about_host(inquiry)).collect()
    };
    merge(inquiry.host, findings, only.is_none())
}

/// In no order.
pub fn units_to_check<'h>(inquiry: &Inquiry<'h>) -> impl Iterator<Item = &'h UnitId> + use<'h> {
    inquiry.manager(Manager::System);
    inquiry.reach_user_managers();
    let is_worth_it = |unit: &&crate::host::Unit| {
        let is_there =
            unit.state.failure().is_some() || unit.state.get().is_some_and(State::exists);
        !unit.members.is_empty()
            || is_there && !matches!(unit.id.kind(), UnitKind::Device | UnitKind::Scope)
    };
    let units = inquiry.host.units.values().map(AsRef::as_ref);
    units.filter(is_worth_it).map(|unit| &unit.id)
}

/// A unit that someone names is one they may be about to restart, so more applies to it.
pub fn about_unit(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Finding> {
    // What is wrong with a companion is told of the unit that it protects.
    if unit.is_a_companion() || inquiry.state(unit).is_none() {
        return Vec::new();
    }
    let mut findings = rules::directives::of(inquiry, unit);
    if unit.kind() == UnitKind::Service || is_named {
        let is_intended = |finding: &Finding| {
            finding.code == Code::PortHeld
                && finding.pids.iter().all(|pid| rescues::stands_in_for(inquiry, *pid, unit))
        };
        findings.extend(
            rules::restart::of(inquiry, unit, is_named)
                .into_iter()
                .filter(|finding| !is_intended(finding)),
        );
    }
    if unit.kind() == UnitKind::Service {
        findings.extend(protection::broken(inquiry, unit));
        findings.extend(rules::generations::of(inquiry, unit));
        findings.extend(stale::of(inquiry, unit));
        findings.extend(reloads::of(inquiry, unit));
        findings.extend(
            rules::stranded::daemon_in_a_session(inquiry, unit)
                .or_else(|| rules::daemons::of(inquiry, unit, is_named)),
        );
        findings.extend(rules::stranded::exit_kills_orphans(inquiry, unit));
        findings.extend(rules::failures::stop_timed_out(inquiry, unit));
        findings.extend(rules::timers::of(inquiry, unit));
    }
    findings.extend(waiting::of(inquiry, unit, is_named));
    findings.extend(rules::loading::bad_unit_file(inquiry, unit, is_named));
    findings.extend(rules::stranded::package_lock_held(inquiry, unit));
    findings.extend(pipes::without_a_reader(inquiry, unit));
    findings.extend(logouts::of(inquiry, unit));
    findings.extend(reboot::of(inquiry, unit));
    let explains = |finding: &Finding| {
        use Code::{CrashLoop, LastRunFailed, LeftStopped, StartLimitHit, StopTimedOut};
        matches!(
            finding.code,
            CrashLoop | LastRunFailed | LeftStopped | StartLimitHit | StopTimedOut
        )
    };
    if !findings.iter().any(explains) {
        findings.extend(rules::failures::left_failed(inquiry, unit, is_named));
    }
    if let Some(dropped) = rules::dropped::of(inquiry, unit, is_named) {
        // That came later than whatever stopped it.
        findings.retain(|finding| finding.code != Code::LeftStopped);
        findings.push(dropped);
    }
    if is_named {
        findings.extend(about_partners(inquiry, unit));
    }
    findings
}

/// A timer or a socket and its service are one thing to an operator.
fn about_partners(inquiry: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    if unit.kind().is_trigger() {
        let started = inquiry.trigger(unit).into_iter().flat_map(|trigger| &trigger.starts);
        return started.filter_map(|started| rules::timers::of(inquiry, started)).collect();
    }
    let triggers =
        inquiry.dependencies(unit).into_iter().flat_map(|found| found.by(Edge::TriggeredBy));
    triggers
        .filter_map(|trigger| {
            rules::dropped::of(inquiry, trigger, false)
                .or_else(|| rules::failures::left_failed(inquiry, trigger, false))
        })
        .collect()
}

pub fn about_host(inquiry: &Inquiry) -> Vec<Finding> {
    rules::upgrades::policy(inquiry)
        .into_iter()
        .chain(rules::upgrades::package_managers(inquiry))
        .chain(rules::upgrades::caller(inquiry))
        .collect()
}

/// Sorts, and says only once what many units share.
pub fn merge(host: &Host, mut findings: Vec<Finding>, is_whole_host: bool) -> Vec<Finding> {
    finding::sort(&mut findings);
    let mut seen = FxHashSet::default();
    findings.retain(|finding| {
        finding.code != Code::IgnoredDirective || seen.insert(finding.message.clone())
    });
    let is_blanket =
        |finding: &Finding| finding.code == Code::NeedsReload && finding.severity == Severity::Info;
    if is_whole_host && findings.iter().any(is_blanket) {
        findings.retain(|finding| !is_blanket(finding));
        let message =
            "systemd says that every unit needs a reload, as it does after any enable or disable."
                .to_owned();
        findings.push(
            Finding::about_host(Code::NeedsReload, message)
                .run(as_root(host, "systemctl", ["daemon-reload"]))
                .only_info(),
        );
    }
    findings
}
