//! What is wrong with a host, a unit or a plan. `finding` is the type, `fixes` the commands that it suggests, and each
//! family has a file. `forecast` weighs a simulation's effects, and `check` here gathers the rest.

pub mod rules;

use rustc_hash::FxHashSet;

use crate::host::{Edge, Host, Manager, State, UnitId, UnitKind};
use crate::impact::findings::{logouts, pipes, protection, reloads, waiting};
use crate::impact::{reboot, stale};
use crate::output::finding::{self, Code, Finding, Severity};
use crate::output::fixes::as_root;
use crate::query::Inquiry;

pub fn check(q: &Inquiry, only: Option<&UnitId>) -> Vec<Finding> {
    let findings = if let Some(unit) = only {
        let policy = rules::upgrades::policy(q).into_iter().collect();
        [about_unit(q, unit, true), policy].concat()
    } else {
        let mut units: Vec<&UnitId> = units_to_check(q).collect();
        units.sort_unstable();
        let of_units = units.iter().flat_map(|unit| about_unit(q, unit, false));
        of_units.chain(about_host(q)).collect()
    };
    merge(q.host, findings, only.is_none())
}

/// In no order.
pub fn units_to_check<'h>(q: &Inquiry<'h>) -> impl Iterator<Item = &'h UnitId> + use<'h> {
    q.manager(Manager::System);
    q.reach_user_managers();
    let is_worth_it = |unit: &&crate::host::Unit| {
        let is_there =
            unit.state.failure().is_some() || unit.state.get().is_some_and(State::exists);
        !unit.members.is_empty()
            || is_there && !matches!(unit.id.kind(), UnitKind::Device | UnitKind::Scope)
    };
    let units = q.host.units.values().map(AsRef::as_ref);
    units.filter(is_worth_it).map(|unit| &unit.id)
}

/// A unit that someone names is one they may be about to restart, so more applies to it.
pub fn about_unit(q: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Finding> {
    // What is wrong with a companion is told of the unit that it protects.
    if unit.is_a_companion() || q.state(unit).is_none() {
        return Vec::new();
    }
    let mut findings = rules::directives::of(q, unit);
    if unit.kind() == UnitKind::Service || is_named {
        let is_intended = |finding: &Finding| {
            finding.code == Code::PortHeld
                && finding.pids.iter().all(|pid| q.stands_in_for(*pid, unit))
        };
        findings.extend(
            rules::restart::of(q, unit, is_named)
                .into_iter()
                .filter(|finding| !is_intended(finding)),
        );
    }
    if unit.kind() == UnitKind::Service {
        findings.extend(protection::broken(q, unit));
        findings.extend(rules::generations::of(q, unit));
        findings.extend(stale::of(q, unit));
        findings.extend(reloads::of(q, unit));
        findings.extend(
            rules::stranded::daemon_in_a_session(q, unit)
                .or_else(|| rules::daemons::of(q, unit, is_named)),
        );
        findings.extend(rules::stranded::exit_kills_orphans(q, unit));
        findings.extend(rules::failures::stop_timed_out(q, unit));
        findings.extend(rules::timers::of(q, unit));
    }
    findings.extend(waiting::of(q, unit, is_named));
    findings.extend(rules::loading::bad_unit_file(q, unit, is_named));
    findings.extend(rules::stranded::package_lock_held(q, unit));
    findings.extend(pipes::without_a_reader(q, unit));
    findings.extend(logouts::of(q, unit));
    findings.extend(reboot::of(q, unit));
    let explains = |finding: &Finding| {
        use Code::{CrashLoop, LastRunFailed, LeftStopped, StartLimitHit, StopTimedOut};
        matches!(
            finding.code,
            CrashLoop | LastRunFailed | LeftStopped | StartLimitHit | StopTimedOut
        )
    };
    if !findings.iter().any(explains) {
        findings.extend(rules::failures::left_failed(q, unit, is_named));
    }
    if let Some(dropped) = rules::dropped::of(q, unit, is_named) {
        // That came later than whatever stopped it.
        findings.retain(|finding| finding.code != Code::LeftStopped);
        findings.push(dropped);
    }
    if is_named {
        findings.extend(about_partners(q, unit));
    }
    findings
}

/// A timer or a socket and its service are one thing to an operator.
fn about_partners(q: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    if unit.kind().is_trigger() {
        let started = q.trigger(unit).into_iter().flat_map(|trigger| &trigger.starts);
        return started.filter_map(|started| rules::timers::of(q, started)).collect();
    }
    let triggers = q.dependencies(unit).into_iter().flat_map(|found| found.by(Edge::TriggeredBy));
    triggers
        .filter_map(|trigger| {
            rules::dropped::of(q, trigger, false)
                .or_else(|| rules::failures::left_failed(q, trigger, false))
        })
        .collect()
}

pub fn about_host(q: &Inquiry) -> Vec<Finding> {
    rules::upgrades::policy(q)
        .into_iter()
        .chain(rules::upgrades::package_managers(q))
        .chain(rules::upgrades::caller(q))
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
