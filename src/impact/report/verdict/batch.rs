//! The *verdict* (a short summary) on the forecast for a batch of units, and each unit's grade.
//!
//! A *forecast* is the simulation of an event such as a restart, and a *finding* is a warning in
//! it. `--stale` selects the services that run replaced code, and *skips* those that cannot simply
//! be restarted.

use strum::Display;

use super::forecast::has_uncertain_outcomes;
use crate::forecast::comes_back::ComesBack;
use crate::impact::batch::BatchForecast;
use crate::impact::job::Forecast;
use crate::impact::wording::job::action_title;
use crate::output::finding::{Finding, Severity};
use crate::text::words;

/// One unit's forecast in a word. The worst grade sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Grade {
    /// The forecast has a critical finding.
    #[strum(serialize = "critical")]
    Critical,
    /// The forecast has a warning.
    #[strum(serialize = "warning")]
    Warning,
    /// The unit should run afterwards, and will not.
    #[strum(serialize = "down")]
    Down,
    /// The unit's return, the units that it reaches or the fate of a process is in doubt.
    #[strum(serialize = "unknown")]
    Unknown,
    #[strum(serialize = "ok")]
    Ok,
}

impl Grade {
    /// Returns the worst grade that applies to a forecast.
    pub fn new(forecast: &Forecast) -> Self {
        // The worst severity sorts first.
        let worst_severity = forecast.findings.iter().map(|finding| finding.severity).min();
        let should_run = forecast.named.action.expects_unit_up();
        match (worst_severity, &forecast.named.comes_back) {
            (Some(Severity::Critical), _) => Self::Critical,
            (Some(Severity::Warning), _) => Self::Warning,
            (_, ComesBack::No(_)) if should_run => Self::Down,
            (_, ComesBack::Unknown(_)) if should_run => Self::Unknown,
            _ if has_uncertain_outcomes(&forecast.effects) => Self::Unknown,
            _ => Self::Ok,
        }
    }
}

/// Returns the verdict on a batch, such as "Restart of 3 units: look at web first."
///
/// `is_complete` says whether everything was read, and matters only if the batch is empty.
pub fn batch_verdict(batch: &BatchForecast, is_complete: bool) -> String {
    // The sentences for an empty batch are about `--stale`, which may find no unit.
    let verdict = if !batch.jobs.is_empty() {
        describe_grades(batch)
    } else if !is_complete {
        "Which services run replaced code is not fully known.".into()
    } else if batch.skipped.is_empty() {
        "No service runs replaced code.".into()
    } else {
        "There is no service to restart.".into()
    };
    if batch.skipped.is_empty() {
        return verdict;
    }
    format!("{verdict} {} left out.", words::count(batch.skipped.len(), "unit is", "units are"))
}

/// Says how many units the batch has, and names those that are graded worse than "ok".
fn describe_grades(batch: &BatchForecast) -> String {
    let forecasts = batch.jobs.iter().map(|(_, forecast)| forecast);
    let troubled: Vec<&str> = forecasts
        .filter(|forecast| Grade::new(forecast) != Grade::Ok)
        .map(|forecast| forecast.named.unit.short_name())
        .collect();
    let outcome = if !troubled.is_empty() {
        format!("look at {} first", words::list(&troubled))
    } else if batch.findings.iter().any(Finding::is_warning_or_worse) {
        "read the findings first".into()
    } else {
        "nothing to warn of".into()
    };
    let units = words::count(batch.jobs.len(), "unit", "units");
    format!("{} of {units}: {outcome}.", action_title(batch.action))
}
