//! What every action's planner returns: the work, and its findings. A finding is a warning with a
//! severity, a code and a fix.

use std::collections::BTreeSet;

use crate::host::UnitId;
use crate::impact::findings::forecast_incomplete::finding_for_gap;
use crate::output::finding::{self, Code, Finding, Severity};
use crate::query::{Gap, Refusal};

/// The work of one action, with what speaks against doing it.
pub struct Planned<W> {
    pub work: W,
    /// What remains wrong once the work is done, worst first.
    pub findings: Vec<Finding>,
    /// Why the work can be shown but not carried out, or `None` if it can be carried out.
    pub blocker: Option<Refusal>,
}

impl<W> Planned<W> {
    /// Puts a plan together, and sorts its findings.
    pub fn new(work: W, mut findings: Vec<Finding>, blocker: Option<Refusal>) -> Self {
        finding::sort(&mut findings);
        Self { work, findings, blocker }
    }

    /// Adds the finding that the plan for `unit` is incomplete, if there is a `gap`: a fact about
    /// the host that the planner needed and could not read.
    pub fn with_gap(mut self, unit: Option<&UnitId>, gap: Option<Gap>) -> Self {
        if let Some(gap) = gap {
            self.findings.push(finding_for_gap(unit, &gap));
            finding::sort(&mut self.findings);
        }
        self
    }
}

/// The identity of a warning or a critical finding. The operator is asked again if a fresh plan has
/// other keys than the confirmed plan, but not if only a finding's PIDs or wording differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WarningKey {
    severity: Severity,
    code: Code,
    unit: Option<UnitId>,
}

/// Returns the keys of the warnings and the critical findings.
pub fn warning_keys(findings: &[Finding]) -> BTreeSet<WarningKey> {
    findings
        .iter()
        .filter(|finding| finding.is_warning_or_worse())
        .map(|finding| WarningKey {
            severity: finding.severity,
            code: finding.code,
            unit: finding.unit.clone(),
        })
        .collect()
}

/// Returns the critical findings, each of which the operator has to allow or confirm.
pub fn critical(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings.iter().filter(|finding| finding.severity == Severity::Critical)
}
