//! An event on a unit, or the same on several at once: the simulation's effects, weighed.

use super::findings::protection::{self, ProtectedEffects};
use super::findings::{hazards, inside, jobs, logouts, reloads, starts, victims, waiting};
use super::wording::job::occasion;
use crate::forecast::effects::{Effects, NamedUnit};
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::forecast::stop::UnitStop;
use crate::host::{KillMode, Pid, UnitId};
use crate::output::finding::{self, Code, Finding};
use crate::query::logins;
use crate::query::progress;
use crate::query::progress::JobProgress;
use crate::query::{Gap, Inquiry, Refusal};

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    /// Of the first event.
    pub named: NamedUnit,
    pub effects: Effects,
    /// The roots of the orphan and leftover trees that it ends and that are worth saving.
    pub victims: Vec<Pid>,
    /// The roots of those that a companion unit rescues first.
    pub protected: Vec<Pid>,
    pub findings: Vec<Finding>,
    /// The job that the named unit has already.
    pub in_progress: Option<JobProgress>,
}

impl Forecast {
    pub fn of(inquiry: &Inquiry, event: Event, what_if: &WhatIf) -> Self {
        Self::of_all(inquiry, &[event], what_if)
    }

    /// There is at least one event, and each names a unit.
    pub fn of_all(inquiry: &Inquiry, events: &[Event], what_if: &WhatIf) -> Self {
        let ProtectedEffects { effects, what_if, roots: protected } =
            protection::simulate_covered(inquiry, events, what_if);
        let victims = match effects.named[0].action {
            Action::Logout => logouts::victims(inquiry, &effects.processes),
            _ => victims::of(inquiry, &effects.processes),
        };
        let in_progress = progress::progress(inquiry, &effects.named[0].unit);
        for pid in in_progress.iter().flat_map(|progress| &progress.held_by).take(4) {
            inquiry.optional(|| (inquiry.signal_state(*pid), inquiry.command(*pid)));
        }
        let mut forecast = Self {
            in_progress,
            named: effects.named[0].clone(),
            effects,
            victims,
            protected,
            findings: Vec::new(),
        };
        forecast.findings = forecast.weigh(inquiry, &what_if);
        finding::sort(&mut forecast.findings);
        forecast
    }

    /// On the host as it is.
    pub fn of_job(inquiry: &Inquiry, unit: &UnitId, action: Action) -> Self {
        Self::of(inquiry, Event::On(unit.clone(), action), &WhatIf::default())
    }

    /// `who` is a user or a session. By default it is the caller's.
    pub fn of_logout(inquiry: &Inquiry, who: Option<&str>) -> Result<Self, Refusal> {
        let events: Vec<Event> = logins::sessions_named(inquiry, who)?
            .into_iter()
            .map(|scope| Event::On(scope, Action::Logout))
            .collect();
        Ok(Self::of_all(inquiry, &events, &WhatIf::default()))
    }

    /// As one of several. A named unit is no other unit.
    pub fn among(mut self, inquiry: &Inquiry, named: &[UnitId]) -> Self {
        // One that this leaves down is not getting what it was named for.
        let NamedUnit { unit: own, action, .. } = &self.named;
        let reached = self
            .effects
            .affected
            .units()
            .iter()
            .filter(|one| *action != Action::Restart || !one.ends_down());
        let threatened = self.effects.affected.threats.iter().map(|threat| &threat.unit);
        let companions = reached
            .map(|one| &one.unit)
            .chain(threatened)
            .filter(|unit| *unit != own && named.contains(unit));
        self.effects.also_named = companions.cloned().collect();
        self.findings.retain(|finding| finding.code != Code::OtherUnitsAffected);
        self.findings.extend(jobs::other_units(inquiry, &self.effects));
        finding::sort(&mut self.findings);
        self
    }

    pub fn under_kill_mode(
        inquiry: &Inquiry,
        unit: &UnitId,
        action: Action,
        mode: Option<KillMode>,
    ) -> Self {
        let what_if =
            WhatIf { kill_mode: mode.map(|mode| (unit.clone(), mode)), ..WhatIf::default() };
        Self::of(inquiry, Event::On(unit.clone(), action), &what_if)
    }

    pub fn has(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    pub fn into_findings(self, codes: &[Code]) -> impl Iterator<Item = Finding> {
        self.findings.into_iter().filter(|finding| codes.contains(&finding.code))
    }

    /// The named unit's own.
    pub fn stop(&self) -> Option<&UnitStop> {
        self.effects.affected.get(&self.named.unit)?.stop.as_ref()
    }

    fn weigh(&self, inquiry: &Inquiry, what_if: &WhatIf) -> Vec<Finding> {
        // Every effect is named, so that a new one has to be weighed. The stop's length counts through each unit's stop.
        let Effects {
            affected,
            processes,
            lose_ipc,
            host_actions,
            named: all_named,
            also_named: _,
            stop_time: _,
        } = &self.effects;
        let (named, occasion) = (&self.named, occasion(all_named));
        let mut findings: Vec<Finding> =
            all_named.iter().filter_map(|named| jobs::refused(inquiry.host, named)).collect();
        findings.extend(inside::package_managers(inquiry, processes, named, &occasion));
        findings.extend(host_actions.iter().map(jobs::host_action));
        if named.action == Action::Logout {
            // Whoever logs out expects their own processes to end.
            findings.extend(logouts::in_forecast(inquiry, &self.effects, &named.unit, what_if));
            return findings;
        }
        if named.action == Action::Reload {
            findings.extend(reloads::in_forecast(inquiry, affected));
        }
        if named.action == Action::Crash {
            // For the report, which says what an OOM kill does.
            inquiry.teardown(&named.unit);
        }
        // A rescue that takes every holder out ends the wait.
        let is_resolved = |finding: &Finding| {
            !finding.pids.is_empty() && finding.pids.iter().all(|pid| what_if.moved.contains(pid))
        };
        findings.extend(
            waiting::of(inquiry, &named.unit, true)
                .into_iter()
                .filter(|finding| !is_resolved(finding)),
        );
        findings.extend(victims::findings(inquiry, &self.victims, &occasion));
        findings.extend(inside::caller(inquiry, &self.effects, named, &occasion));
        findings.extend(jobs::other_units(inquiry, &self.effects));
        for one in affected
            .units()
            .iter()
            .filter(|one| one.unit.manager == named.unit.manager && !one.unit.is_a_companion())
        {
            findings.extend(
                protection::broken(inquiry, &one.unit).filter(|_| one.stops() && !one.has_failed),
            );
            findings.extend(jobs::slow_stop(inquiry, one));
            findings.extend(jobs::run_in_progress(inquiry, one, &occasion));
            findings.extend(
                one.start.iter().flat_map(|outlook| starts::of(inquiry, &one.unit, outlook)),
            );
        }
        findings.extend(hazards::of_ties(inquiry, processes.all(), &what_if.moved, &named.unit));
        findings.extend(hazards::removed_ipc(inquiry, lose_ipc.iter()));
        findings
    }
}

/// For an action: a missing fact may be the one that would have stopped it.
pub fn incomplete(unit: Option<&UnitId>, gap: &Gap) -> Finding {
    let message = format!(
        "What this would end or break is not fully known, as this could not be read: {}: {}.",
        gap.what(),
        gap.why
    );
    let advice = if gap.is_forbidden() {
        "Run unitscope with sudo."
    } else {
        "Try again. If it stays unread, check by hand what would be lost."
    };
    Finding {
        unit: unit.cloned(),
        ..Finding::about_host(Code::ForecastIncomplete, message).advice(advice)
    }
}
