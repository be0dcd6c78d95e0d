//! What every action's planner returns.

use std::collections::BTreeSet;

use crate::host::UnitId;
use crate::impact::findings::forecast_incomplete::finding_for_gap;
use crate::output::finding::{self, Code, Finding, Severity};
use crate::query::{Gap, Refusal};

/// The directory in which the actions install unit files.
pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";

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

    /// Adds the finding that the plan for `unit` is incomplete, if the planner met a gap.
    pub fn with_gap(mut self, unit: Option<&UnitId>, gap: Option<Gap>) -> Self {
        if let Some(gap) = gap {
            self.findings.push(finding_for_gap(unit, &gap));
            finding::sort(&mut self.findings);
        }
        self
    }
}

/// A warning or a critical finding, as far as the operator's consent depends on it. The finding's
/// PIDs and wording may change without a new question.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoudFinding {
    severity: Severity,
    code: Code,
    unit: Option<UnitId>,
}

/// Returns the warnings and the critical findings, in a form that two plans can compare.
pub fn loud_findings(findings: &[Finding]) -> BTreeSet<LoudFinding> {
    findings
        .iter()
        .filter(|finding| finding.is_warning_or_worse())
        .map(|finding| LoudFinding {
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
