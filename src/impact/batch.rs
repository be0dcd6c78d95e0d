//! The same event for several units: a forecast for each, their order, and one for all together.

use super::job::Forecast;
use super::stale::SelectedUnits;
use crate::forecast::order::{self, OrderedJob};
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::{Manager, UnitId};
use crate::output::finding::{self, Code, Finding};
use crate::query::Inquiry;

#[derive(Clone, Debug, PartialEq)]
pub enum UnitSelection {
    Named(Vec<UnitId>),
    /// Every service of this manager that runs replaced code.
    Stale(Manager),
}

impl UnitSelection {
    pub fn first_named(&self) -> Option<&UnitId> {
        match self {
            Self::Named(units) => units.first(),
            Self::Stale(_) => None,
        }
    }

    pub fn survey(&self, inquiry: &Inquiry) -> SelectedUnits {
        match self {
            Self::Named(units) => SelectedUnits::of_named(units),
            Self::Stale(manager) => SelectedUnits::of_stale(inquiry, *manager),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SkippedUnit {
    pub unit: UnitId,
    pub because: String,
}

impl SkippedUnit {
    pub fn new(unit: &UnitId, because: impl Into<String>) -> Self {
        Self { unit: unit.clone(), because: because.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BatchForecast {
    pub action: Action,
    /// In the order in which they are done.
    pub each: Vec<(OrderedJob, Forecast)>,
    /// `None` if there is no unit.
    pub joint: Option<Forecast>,
    pub skipped: Vec<SkippedUnit>,
    pub findings: Vec<Finding>,
}

impl BatchForecast {
    /// On the host as it is.
    pub fn foresee(inquiry: &Inquiry, choice: &UnitSelection, action: Action) -> Self {
        let mut survey = choice.survey(inquiry);
        let mut each: Vec<Forecast> =
            survey.units.iter().map(|unit| Forecast::of_job(inquiry, unit, action)).collect();
        each.retain(|forecast| survey.keeps(inquiry.host, forecast));
        Self::of(inquiry, action, each, survey, &WhatIf::default())
    }

    pub fn of(
        inquiry: &Inquiry,
        action: Action,
        mut forecasts: Vec<Forecast>,
        survey: SelectedUnits,
        what_if: &WhatIf,
    ) -> Self {
        let reached: Vec<_> = forecasts
            .iter()
            .map(|forecast| (&forecast.named.unit, &forecast.effects.affected))
            .collect();
        let turns = order::of(inquiry, action, &reached);
        let units: Vec<UnitId> = turns.iter().map(|turn| turn.unit.clone()).collect();
        let take = |turn: OrderedJob| {
            let at = forecasts.iter().position(|forecast| forecast.named.unit == turn.unit)?;
            Some((turn, forecasts.swap_remove(at).among(inquiry, &units)))
        };
        let mut each: Vec<(OrderedJob, Forecast)> = turns.into_iter().filter_map(take).collect();
        let events: Vec<Event> = units.iter().map(|unit| Event::On(unit.clone(), action)).collect();
        let joint = (!events.is_empty()).then(|| Forecast::of_all(inquiry, &events, what_if));
        // A later job can undo an earlier one.
        for ((_, forecast), together) in
            each.iter_mut().zip(joint.iter().flat_map(|joint| &joint.effects.named))
        {
            if action == Action::Stop
                || together.comes_back.rank() > forecast.named.comes_back.rank()
            {
                forecast.named.comes_back = together.comes_back.clone();
            }
        }
        let mut findings: Vec<Finding> = Vec::new();
        // A unit's own forecast words a finding best, so that comes before its carrier's.
        let (own, others): (Vec<_>, Vec<_>) = each
            .iter()
            .flat_map(|(turn, forecast)| {
                forecast.findings.iter().map(move |finding| (turn, finding))
            })
            .partition(|(turn, finding)| finding.unit.as_ref() == Some(&turn.unit));
        for (_, finding) in own.into_iter().chain(others) {
            let is_said = |known: &Finding| {
                (known.code, &known.unit, &known.pids)
                    == (finding.code, &finding.unit, &finding.pids)
            };
            findings.extend((!findings.iter().any(is_said)).then(|| finding.clone()));
        }
        // What only their stops together do.
        for finding in joint.iter().flat_map(|joint| &joint.findings) {
            let alike = || findings.iter().filter(|known| known.code == finding.code);
            let is_said = alike().next().is_some()
                && (finding.code == Code::OtherUnitsAffected
                    || finding
                        .pids
                        .iter()
                        .all(|pid| alike().any(|known| known.pids.contains(pid))));
            findings.extend((!is_said).then(|| finding.clone()));
        }
        findings.extend(survey.findings);
        finding::sort(&mut findings);
        Self { action, each, joint, skipped: survey.skipped, findings }
    }

    pub fn units(&self) -> impl Iterator<Item = &UnitId> {
        self.each.iter().map(|(turn, _)| &turn.unit)
    }
}
