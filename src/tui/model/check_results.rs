//! The findings of the whole host, indexed by unit and by process for the rows of the screen.
//!
//! A finding is a problem that the rules of `unitscope check` have found. Its severity is critical,
//! warning or info.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host::{Pid, UnitId};
use crate::impact::findings::job_waiting::JOB_WAITING;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::findings::stale_executable::STALE_EXECUTABLE;
use crate::output::finding::{Code, Finding, Severity};

/// What the checks have found so far.
#[derive(Debug, Default)]
pub struct CheckResults {
    /// The findings, the most severe first.
    pub findings: Vec<Arc<Finding>>,
    /// Whether every unit has been checked, and everything that the checks needed was readable.
    pub is_complete: bool,
    pub by_unit: FxHashMap<UnitId, UnitFindings>,
    /// For each process that a warning or a critical finding names, the worst such severity.
    pub by_process: FxHashMap<Pid, Severity>,
}

/// What one unit's findings amount to.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnitFindings {
    /// How many processes a restart of the unit would kill although they are orphans (no longer
    /// descended from the main process) or leftovers (from an earlier run).
    pub victims: usize,
    /// The most severe finding, if the unit has a warning or a critical finding.
    pub worst: Option<(Severity, Code)>,
    /// Whether a job of the unit has long been waiting for one of the unit's processes.
    pub has_stuck_job: bool,
    /// Whether the unit runs code that an upgrade has replaced, and a command can fix that.
    pub runs_old_code: bool,
}

/// How far the checks have got. On a large host they are spread over many refreshes.
#[derive(Clone, Copy, Debug, Default)]
pub struct CheckCoverage {
    pub checked_units: usize,
    pub total_units: usize,
    /// The age of the oldest result.
    pub oldest_seconds: u64,
}

impl CheckResults {
    /// Indexes `findings`, which must be sorted with the most severe first.
    pub fn new(findings: Vec<Arc<Finding>>, is_complete: bool) -> Self {
        let mut by_unit: FxHashMap<UnitId, UnitFindings> = FxHashMap::default();
        let mut by_process = FxHashMap::default();

        for finding in &findings {
            if finding.code == STALE_EXECUTABLE
                && finding.fix_argv.is_some()
                && let Some(unit) = &finding.unit
            {
                by_unit.entry(unit.clone()).or_default().runs_old_code = true;
            }
        }

        // The most severe findings come first, so the first entry for a process or a unit is kept.
        for finding in findings.iter().filter(|finding| finding.is_warning_or_worse()) {
            for pid in &finding.pids {
                by_process.entry(*pid).or_insert(finding.severity);
            }
            if let Some(unit) = &finding.unit {
                let unit_findings = by_unit.entry(unit.clone()).or_default();
                unit_findings.worst.get_or_insert((finding.severity, finding.code));
                unit_findings.has_stuck_job |=
                    finding.code == JOB_WAITING && !finding.pids.is_empty();
                if finding.code == RESTART_KILLS_ORPHANS {
                    unit_findings.victims += finding.pids.len();
                }
            }
        }
        Self { findings, is_complete, by_unit, by_process }
    }
}
