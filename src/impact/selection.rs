//! The units that a command acts on: those that the operator named, or those that `--stale` finds
//! to run code which has been replaced on disk.
//!
//! A named unit is always kept. A unit that `--stale` finds is skipped if a restart would not help
//! it or would do harm. A *finding* (a warning) then says that its old code stays.

use super::findings::stale_executable::{self, LibraryScan};
use super::job::Forecast;
use super::stale;
use crate::host::{Host, Manager, UnitId, UnitKind};
use crate::output::finding::{Finding, Severity};
use crate::output::fixes::unitscope_for_unit;
use crate::query::{Inquiry, rescues};
use crate::text::words;

/// The way in which a command chooses its units.
#[derive(Clone, Debug, PartialEq)]
pub enum UnitSelection {
    /// The units that the operator named.
    Named(Vec<UnitId>),
    /// Every service of this manager that runs code which has been replaced on disk.
    Stale {
        manager: Manager,
        /// The names and patterns of `--except`, whose units must keep running as they are.
        exceptions: Vec<String>,
    },
}

impl UnitSelection {
    /// Returns the first unit that the operator named, or `None` for `--stale`.
    pub fn first_named(&self) -> Option<&UnitId> {
        match self {
            Self::Named(units) => units.first(),
            Self::Stale { .. } => None,
        }
    }

    /// Returns the units that the selection stands for on this host.
    pub fn resolve(&self, inquiry: &Inquiry) -> SelectedUnits {
        match self {
            Self::Named(units) => {
                SelectedUnits { units: units.clone(), ..SelectedUnits::default() }
            }
            Self::Stale { manager, exceptions } => {
                SelectedUnits::find_stale(inquiry, *manager, exceptions)
            }
        }
    }
}

/// A unit that a command leaves out.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedUnit {
    pub unit: UnitId,
    /// Why the unit is left out, as a clause for the report.
    pub reason: String,
}

impl SkippedUnit {
    /// Records that the unit is left out for this reason.
    pub fn new(unit: &UnitId, reason: impl Into<String>) -> Self {
        Self { unit: unit.clone(), reason: reason.into() }
    }
}

/// The units that a command acts on, and those that it leaves out.
#[derive(Default)]
pub struct SelectedUnits {
    /// The units that were chosen at first. A unit that is skipped later stays in this list.
    pub units: Vec<UnitId>,
    pub skipped: Vec<SkippedUnit>,
    /// The findings about old code that the command will not replace.
    pub findings: Vec<Finding>,
    /// The `stale-executable` finding of each unit that `--stale` has chosen and not yet skipped.
    chosen_as_stale: Vec<Finding>,
    /// The names and patterns of `--except`.
    exceptions: Vec<String>,
}

impl SelectedUnits {
    /// Finds the manager's units that run old code, and chooses those that a restart would cure. It
    /// looks at services, and at the scopes into which unitscope has moved processes.
    fn find_stale(inquiry: &Inquiry, manager: Manager, exceptions: &[String]) -> Self {
        // The result is unused. Asking for the manager has its units listed, or marks the answer as
        // incomplete if they cannot be.
        inquiry.manager(manager);

        let mut selected = Self { exceptions: exceptions.to_vec(), ..Self::default() };
        for unit in inquiry.host.sorted_units() {
            if unit.id.manager == manager
                && !unit.members.is_empty()
                && (unit.id.kind() == UnitKind::Service
                    || rescues::is_rescue_scope(inquiry, &unit.id))
            {
                selected.add_if_stale(inquiry, &unit.id);
            }
        }
        if manager == Manager::System {
            selected.findings.extend(stale_executable::check_systemd(inquiry));
            selected.findings.extend(stale_executable::check_pending_reboot(inquiry));
        }
        selected
    }

    /// Chooses or skips the unit if it runs old code.
    fn add_if_stale(&mut self, inquiry: &Inquiry, unit: &UnitId) {
        let stale = stale_executable::find_processes(inquiry, unit, LibraryScan::EveryProcess);
        let Some(finding) = stale_executable::finding(inquiry, unit, &stale.replaceable) else {
            return;
        };
        // The operator knows that this unit keeps its old code, so that needs no warning.
        if stale::is_excepted(inquiry, unit, &self.exceptions) {
            self.skipped.push(SkippedUnit::new(unit, "named by --except"));
            return;
        }
        let Some(reason) = stale::reason_to_skip(inquiry, unit, &finding) else {
            self.units.push(unit.clone());
            self.chosen_as_stale.push(finding);
            return;
        };

        self.skipped.push(SkippedUnit::new(unit, reason));
        let finding = stale_executable::with_fix(inquiry, unit, finding);
        // A finding of severity info that suggests no command would only repeat the reason.
        if finding.is_warning_or_worse() || finding.fix_argv.is_some() {
            self.findings.push(finding);
        }
    }

    /// Skips the forecast's unit if `--stale` chose it, and the simulated restart would be refused
    /// or would take down an essential service or a unit of `--except`. Returns whether the unit is
    /// kept.
    pub fn keep_or_skip(&mut self, inquiry: &Inquiry, forecast: &Forecast) -> bool {
        match stale::objection_in_forecast(inquiry, forecast, &self.exceptions) {
            Some(reason) => !self.try_skip(inquiry.host, &forecast.named.unit, reason),
            None => true,
        }
    }

    /// Skips a unit that `--stale` chose, and warns that its old code stays. Returns `false` for a
    /// unit that the operator named, which is never skipped.
    pub fn try_skip(&mut self, host: &Host, unit: &UnitId, reason: String) -> bool {
        let Some(index) =
            self.chosen_as_stale.iter().position(|finding| finding.unit.as_ref() == Some(unit))
        else {
            return false;
        };
        let finding = Finding { severity: Severity::Warning, ..self.chosen_as_stale.remove(index) };
        let impact = words::shell_line(&unitscope_for_unit(host, "impact", unit));
        self.findings
            .push(finding.advice(format!("First see what a restart does, with `{impact}`.")));
        self.skipped.push(SkippedUnit::new(unit, reason));
        true
    }
}
