//! Several restarts or stops. Each is planned as if it were the only one, and again when its turn comes.

use std::collections::BTreeSet;

use crate::actions::job::preparation::Preparation;
use crate::actions::plan::{self, Plan, Request, Work};
use crate::actions::rescue::plan::MovePlan;
use crate::forecast::scenario::Action;
use crate::host::UnitId;
use crate::impact::batch::{BatchForecast, UnitSelection};
use crate::impact::job::{Forecast, incomplete};
use crate::output::finding::Code;
use crate::query::{Inquiry, Refusal};

#[derive(Clone, Debug, PartialEq)]
pub struct BatchRequest {
    pub choice: UnitSelection,
    pub action: Action,
    pub rescue: bool,
    pub drain: bool,
    /// The critical findings that are no reason for `--stale` to leave a unit out.
    pub allowed: Vec<Code>,
}

impl BatchRequest {
    pub fn for_one(&self, unit: &UnitId) -> Request {
        Request::Job {
            unit: unit.clone(),
            action: self.action,
            rescue: self.rescue,
            drain: self.drain,
        }
    }

    fn why_not(&self, step: &Plan) -> Option<String> {
        let first = step.critical().find(|finding| !self.allowed.contains(&finding.code))?;
        let hint = if first.code == Code::RestartKillsOrphans && !self.rescue {
            " --rescue would move them out first"
        } else {
            ""
        };
        Some(
            format!("{} ({}).{hint}", first.message.trim_end_matches('.'), first.code)
                .trim_end_matches('.')
                .to_owned(),
        )
    }
}

pub fn plan(inquiry: &Inquiry, request: &BatchRequest) -> Result<Plan, Refusal> {
    let (mut survey, missing) = inquiry.watch(|| request.choice.survey(inquiry));
    let (mut each, mut blocker, mut essence) = (Vec::new(), None, BTreeSet::new());
    let (mut rescues, mut preparation) = (MovePlan::default(), Preparation::default());
    for unit in survey.units.clone() {
        let step = match plan::plan(inquiry, &request.for_one(&unit)) {
            Err(refusal) if survey.leave_out(inquiry.host, &unit, refusal.to_string()) => continue,
            planned => planned?,
        };
        let objection = request.why_not(&step);
        let Work::Job { forecast, rescues: own } = step.work else {
            unreachable!("a request for a job is planned as one")
        };
        if !survey.keeps(inquiry.host, &forecast)
            || objection.is_some_and(|because| survey.leave_out(inquiry.host, &unit, because))
        {
            continue;
        }
        blocker = blocker.or(step.blocker);
        essence.extend(step.essence.into_iter().map(|line| format!("{unit} {line}")));
        rescues.absorb(own);
        preparation.absorb(step.preparation);
        each.push(Forecast { findings: step.findings, ..*forecast });
    }
    let what_if = preparation.afterwards(&rescues);
    let mut batch = BatchForecast::of(inquiry, request.action, each, survey, &what_if);
    // Without the list of units, "nothing to restart" would be a guess.
    let blind = missing.deciding.filter(|_| batch.each.is_empty());
    batch.findings.splice(..0, blind.map(|gap| incomplete(None, &gap)));
    Ok(Plan {
        request: Request::Batch(request.clone()),
        findings: batch.findings.clone(),
        work: Work::Batch { batch: Box::new(batch), rescues },
        preparation,
        blocker,
        essence,
    })
}
