//! `unitscope check`: what is wrong with a host or a unit as it is now. The answer is a list of
//! *findings*, which are warnings with a code, such as `crash-loop`, and a fix.
//!
//! Each rule is a file in `rules/`, and the table in `rules/mod.rs` says which rules run for which
//! units. This file runs that table. `rule` has the type of a row, `checked_unit` is what a rule is
//! given, `catalog` lists every code, and `monitoring` words the answer for Nagios and Prometheus.
//! The other files hold what several rules share.

pub mod catalog;
mod checked_unit;
mod dropped_start;
mod enclosing_daemons;
mod evidence;
mod failures;
mod journal;
mod leftover_trees;
mod loaded_service;
pub mod monitoring;
mod rejected_lines;
mod rule;
pub mod rules;

use std::borrow::Borrow;

use rustc_hash::FxHashSet;

use self::checked_unit::CheckedUnit;
use self::rule::{Partner, Rule, RuleCheck};
use self::rules::{RULES, duplicate_instance, leftover};
use crate::host::{Edge, Host, Manager, Pid, State, Unit, UnitId, UnitKind};
use crate::output::finding::{self, Finding};
use crate::query::Inquiry;

/// Returns the sorted findings for the unit that the operator named, or for the whole host.
pub fn check(inquiry: &Inquiry, named: Option<&UnitId>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(unit) = named {
        findings.extend(about_unit(inquiry, unit, true));
        for rule in RULES {
            if let RuleCheck::Host(check) = rule.check {
                findings.extend(check(inquiry));
            }
        }
    } else {
        let mut units: Vec<&UnitId> = units_to_check(inquiry).collect();
        units.sort_unstable();
        for unit in units {
            findings.extend(about_unit(inquiry, unit, false));
        }
        findings.extend(about_host(inquiry));
    }
    merge(inquiry.host, findings, named.is_none())
}

/// Returns the units that a check of the whole host looks at, in no particular order.
pub fn units_to_check<'h>(inquiry: &Inquiry<'h>) -> impl Iterator<Item = &'h UnitId> + use<'h> {
    // The results are unused. Asking for a manager has its units listed, or marks the answer as
    // incomplete if they cannot be.
    inquiry.manager(Manager::System);
    inquiry.prefetch_user_managers();
    inquiry.host.units.values().filter(|unit| is_worth_checking(unit)).map(|unit| &unit.id)
}

/// Returns the unsorted findings for one unit. More rules apply to a unit that the operator has
/// named, since the operator may be about to restart it.
pub fn about_unit(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Finding> {
    // A companion is the unit that `unitscope protect` installs beside a service. Its faults are
    // reported for that service.
    if unit.is_companion() || inquiry.state(unit).is_none() {
        return Vec::new();
    }
    let checked = CheckedUnit::new(inquiry, unit, is_named);
    let mut findings = run_rules(&checked, |rule| rule.applies_to(&checked));
    if is_named {
        findings.extend(about_partners(inquiry, unit));
    }
    findings
}

/// Returns the unsorted findings of the rules that look at the host and not at one unit.
pub fn about_host(inquiry: &Inquiry) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in RULES {
        match rule.check {
            RuleCheck::Host(check) => findings.extend(check(inquiry)),
            RuleCheck::HostIfNoneNamed(check) => findings.extend(check(inquiry)),
            RuleCheck::One(_) | RuleCheck::Many(_) => {}
        }
    }
    findings
}

/// Returns the findings about the unit's leftovers, which are the processes from its earlier runs.
/// `unitscope reap` ends some leftovers and uses this to report the others, so only the trees for
/// whose root `remains` is true count.
pub fn about_leftovers(
    inquiry: &Inquiry,
    unit: &UnitId,
    remains: &dyn Fn(Pid) -> bool,
) -> Vec<Finding> {
    let mut findings = leftover::check_leftovers(inquiry, unit, remains);
    findings.extend(duplicate_instance::check_leftovers(inquiry, unit, remains));
    findings
}

/// Sorts the findings of several units. Where a rule's row asks for it, repeated messages are
/// removed, and the findings of severity info are replaced by one summary.
pub fn merge<F>(host: &Host, mut findings: Vec<F>, is_whole_host: bool) -> Vec<F>
where
    F: Borrow<Finding> + From<Finding>,
{
    finding::sort(&mut findings);
    for rule in RULES {
        if rule.has_unique_messages {
            let mut seen = FxHashSet::default();
            findings.retain(|it| {
                it.borrow().code != rule.code || seen.insert(it.borrow().message.clone())
            });
        }
        if is_whole_host && let Some(summary) = rule.summary_of_notes {
            let count_before = findings.len();
            findings
                .retain(|it| it.borrow().code != rule.code || it.borrow().is_warning_or_worse());
            if findings.len() < count_before {
                findings.push(summary(host).into());
            }
        }
    }
    findings
}

/// Returns whether the unit has processes, or is an empty unit that the rules may have something to
/// say about. An empty device or scope is not.
fn is_worth_checking(unit: &Unit) -> bool {
    // A unit whose state could not be read may exist.
    let may_exist = unit.state.failure().is_some() || unit.state.get().is_some_and(State::exists);
    !unit.members.is_empty()
        || (may_exist && !matches!(unit.id.kind(), UnitKind::Device | UnitKind::Scope))
}

/// Runs the rules for which `is_selected` is true on one unit, in the order of the table.
fn run_rules(checked: &CheckedUnit, is_selected: impl Fn(&Rule) -> bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in RULES.iter().filter(|rule| is_selected(rule)) {
        rule.run(checked, &mut findings);
    }
    findings
}

/// Returns the findings for the units that a named unit triggers or is triggered by. To an
/// operator, a timer or a socket and its service are one thing.
fn about_partners(inquiry: &Inquiry, unit: &UnitId) -> Vec<Finding> {
    let (role, partners): (Partner, Vec<&UnitId>) = if unit.kind().is_trigger() {
        let triggered = inquiry.trigger(unit).into_iter().flat_map(|trigger| &trigger.starts);
        (Partner::StartedByNamedUnit, triggered.collect())
    } else {
        let dependencies = inquiry.dependencies(unit).into_iter();
        (
            Partner::StartsNamedUnit,
            dependencies.flat_map(|edges| edges.units(Edge::TriggeredBy)).collect(),
        )
    };
    partners
        .into_iter()
        .map(|partner| CheckedUnit::new(inquiry, partner, false))
        .flat_map(|checked| run_rules(&checked, |rule| rule.partner == Some(role)))
        .collect()
}
