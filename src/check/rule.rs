//! A row in the table of rules of `unitscope check`: a function that looks for one problem, the
//! units that it runs for, and how its findings (its warnings) relate to those of other rules.
//!
//! A unit is *named* if the operator gave it on the command line. A *note* is a finding of severity
//! info.

use super::checked_unit::CheckedUnit;
use crate::host::{Host, UnitKind};
use crate::output::finding::{Code, Finding};
use crate::query::Inquiry;

/// The function that does a rule's work.
#[derive(Clone, Copy)]
pub(super) enum RuleCheck {
    /// A check of a unit that gives at most one finding.
    One(fn(&CheckedUnit) -> Option<Finding>),
    /// A check of a unit that can give several findings.
    Many(fn(&CheckedUnit) -> Vec<Finding>),
    /// A check of the host that matters to every unit, and so also runs when a unit is named.
    Host(fn(&Inquiry) -> Option<Finding>),
    /// A check of the host that runs only when no unit is named.
    HostIfNoneNamed(fn(&Inquiry) -> Vec<Finding>),
}

/// How a unit is related to the unit that the operator named.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Partner {
    /// The unit is a timer, a socket or a path that starts the named unit.
    StartsNamedUnit,
    /// The named unit is a timer, a socket or a path that starts this unit.
    StartedByNamedUnit,
}

/// The units that a rule runs for.
#[derive(Clone, Copy)]
enum RuleScope {
    EveryUnit,
    Services,
    ServicesAndNamedUnit,
    NamedUnit,
}

/// One rule of `unitscope check`.
pub(super) struct Rule {
    /// The code that the rule reports.
    pub code: Code,
    pub check: RuleCheck,
    scope: RuleScope,
    /// The partners of a named unit that the rule also runs for, whatever their kind.
    pub partner: Option<Partner>,
    /// The codes whose earlier findings make this rule unnecessary. See [`Self::unless`].
    explained_by: &'static [Code],
    /// The code whose earlier findings this rule's findings supersede.
    replaces: Option<Code>,
    /// Whether a message that several units give is shown only for the first of them.
    pub has_unique_messages: bool,
    /// The one finding that stands for all of the rule's notes in a check of the whole host.
    pub summary_of_notes: Option<fn(&Host) -> Finding>,
}

impl Rule {
    /// Creates a rule. A check of a unit runs for every unit, unless a `for_` method narrows that.
    pub const fn new(code: Code, check: RuleCheck) -> Self {
        Self {
            code,
            check,
            scope: RuleScope::EveryUnit,
            partner: None,
            explained_by: &[],
            replaces: None,
            has_unique_messages: false,
            summary_of_notes: None,
        }
    }

    /// Runs the rule only for services.
    pub const fn for_services(self) -> Self {
        Self { scope: RuleScope::Services, ..self }
    }

    /// Runs the rule for services, and for a unit of any kind that the operator names.
    pub const fn for_services_and_named_unit(self) -> Self {
        Self { scope: RuleScope::ServicesAndNamedUnit, ..self }
    }

    /// Runs the rule only for a unit that the operator names.
    pub const fn for_named_unit(self) -> Self {
        Self { scope: RuleScope::NamedUnit, ..self }
    }

    /// Also runs the rule for the units that have this relation to a named unit.
    pub const fn also_for(self, partner: Partner) -> Self {
        Self { partner: Some(partner), ..self }
    }

    /// Skips the rule for a unit if an earlier row has reported one of these codes for the unit. A
    /// skipped rule asks for no facts.
    pub const fn unless(self, explained_by: &'static [Code]) -> Self {
        Self { explained_by, ..self }
    }

    /// Removes the unit's earlier findings with this code if the rule finds anything.
    pub const fn replaces(self, code: Code) -> Self {
        Self { replaces: Some(code), ..self }
    }

    /// Shows each message once, however many units give it.
    pub const fn with_unique_messages(self) -> Self {
        Self { has_unique_messages: true, ..self }
    }

    /// Replaces all of the rule's notes with one finding in a check of the whole host.
    pub const fn with_summary_of_notes(self, summary: fn(&Host) -> Finding) -> Self {
        Self { summary_of_notes: Some(summary), ..self }
    }

    /// Returns whether the unit is among those that the rule runs for.
    pub fn applies_to(&self, checked: &CheckedUnit) -> bool {
        match self.scope {
            RuleScope::EveryUnit => true,
            RuleScope::Services => checked.kind == UnitKind::Service,
            RuleScope::ServicesAndNamedUnit => {
                checked.kind == UnitKind::Service || checked.is_named
            }
            RuleScope::NamedUnit => checked.is_named,
        }
    }

    /// Runs the rule on a unit, and updates `findings`, which holds what the earlier rows have
    /// found for that unit. A check of the host does nothing here.
    pub fn run(&self, checked: &CheckedUnit, findings: &mut Vec<Finding>) {
        if findings.iter().any(|finding| self.explained_by.contains(&finding.code)) {
            return;
        }
        let new_findings = match self.check {
            RuleCheck::One(check) => Vec::from_iter(check(checked)),
            RuleCheck::Many(check) => check(checked),
            RuleCheck::Host(_) | RuleCheck::HostIfNoneNamed(_) => return,
        };
        if !new_findings.is_empty() {
            findings.retain(|finding| Some(finding.code) != self.replaces);
            findings.extend(new_findings);
        }
    }
}
