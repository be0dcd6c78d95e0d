//! Plans a batch: the restart or the stop of several units, which the operator names or `--stale`
//! selects because they run replaced code. Each job is planned as if it were the only one, and is
//! planned again when its turn comes.
//!
//! A finding is a warning about a job. A rescue moves a unit's orphans, the processes that no
//! longer descend from its main process, into scopes of their own before the job.

use std::collections::{BTreeMap, BTreeSet};

use crate::actions::common::plan::{Planned, WarningKey, warning_keys};
use crate::actions::common::policy::not_allowed;
use crate::actions::job;
use crate::actions::job::plan::{JobEssence, SingleJob};
use crate::actions::job::preparation::Preparation;
use crate::actions::rescue::move_plan::MovePlan;
use crate::forecast::scenario::Action;
use crate::host::UnitId;
use crate::impact::batch::BatchForecast;
use crate::impact::findings::forecast_incomplete::finding_for_gap;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::job::Forecast;
use crate::impact::selection::UnitSelection;
use crate::output::finding::{Code, Finding};
use crate::query::{Inquiry, Refusal};

/// A restart or a stop of several units.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchRequest {
    pub selection: UnitSelection,
    pub action: Action,
    /// Whether the orphans that a job would end are moved out first.
    pub rescue: bool,
    /// Whether the pipes that a job would break get a helper process as their new reader.
    pub drain: bool,
    /// The codes of the critical findings that are no reason for `--stale` to leave a unit out.
    pub allowed: Vec<Code>,
}

/// The plan of a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchPlan {
    pub request: BatchRequest,
    pub forecast: BatchForecast,
    /// The rescues of all the jobs. They are only shown, since each job plans its own rescue again.
    pub rescues: MovePlan,
    /// The configuration tests and the resets of start counters, for all the jobs.
    pub preparation: Preparation,
    pub essence: BatchEssence,
}

/// The part of a batch that the operator agrees to: each unit's warnings and critical findings, and
/// the outline of its job. If it differs in a fresh plan, the operator is asked again.
pub type BatchEssence = BTreeMap<UnitId, (BTreeSet<WarningKey>, JobEssence)>;

impl BatchRequest {
    /// Returns the request for the job of one unit.
    pub(super) fn job_for(&self, unit: &UnitId) -> SingleJob {
        SingleJob {
            unit: unit.clone(),
            action: self.action,
            rescue: self.rescue,
            drain: self.drain,
        }
    }

    /// Returns the reason to leave out a unit whose plan has these findings, or `None` if every
    /// critical finding is allowed.
    fn objection(&self, findings: &[Finding]) -> Option<String> {
        let first = not_allowed(findings, &self.allowed).next()?;
        let hint = if first.code == RESTART_KILLS_ORPHANS && !self.rescue {
            ". --rescue would move them out first"
        } else {
            ""
        };
        Some(format!("{} ({}){hint}", first.message.trim_end_matches('.'), first.code))
    }
}

/// Plans a batch. With `--stale`, a unit whose job is refused or has a critical finding is left
/// out, and does not hold up the other units.
pub fn plan(inquiry: &Inquiry, request: &BatchRequest) -> Result<Planned<BatchPlan>, Refusal> {
    let host = inquiry.host;
    let (mut selected, gaps) = inquiry.track_gaps(|| request.selection.resolve(inquiry));

    let mut forecasts = Vec::new();
    let mut rescues = MovePlan::default();
    let mut preparation = Preparation::default();
    let mut essence = BatchEssence::new();
    let mut first_blocker = None;
    // `try_skip` and `keep_or_skip` drop only a unit that `--stale` chose, never a named unit.
    for unit in selected.units.clone() {
        let Planned { work: job, findings, blocker } =
            match job::plan::plan(inquiry, &request.job_for(&unit)) {
                Err(refusal) if selected.try_skip(host, &unit, refusal.to_string()) => continue,
                planned => planned?,
            };
        if !selected.keep_or_skip(inquiry, &job.forecast) {
            continue;
        }
        if let Some(objection) = request.objection(&findings)
            && selected.try_skip(host, &unit, objection)
        {
            continue;
        }
        first_blocker = first_blocker.or(blocker);
        essence.insert(unit, (warning_keys(&findings), job.essence));
        rescues.merge(job.rescues);
        preparation.merge(job.preparation);
        forecasts.push(Forecast { findings, ..job.forecast });
    }

    let what_if = preparation.what_if(&rescues);
    let mut forecast =
        BatchForecast::combine(inquiry, request.action, forecasts, selected, &what_if);
    // A gap is a fact that could not be read. If the selection had one, "nothing to restart" would
    // be a guess.
    if let Some(gap) = gaps.deciding
        && forecast.jobs.is_empty()
    {
        forecast.findings.insert(0, finding_for_gap(None, &gap));
    }
    Ok(Planned {
        findings: forecast.findings.clone(),
        work: BatchPlan { request: request.clone(), forecast, rescues, preparation, essence },
        blocker: first_blocker,
    })
}
