//! Plans a restart, stop or reload of one unit: the rescue of its orphans, the preparation
//! (configuration tests and resets of start counters), and the forecast, which simulates the job on
//! the host as those two leave it.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. To rescue it is to move it into a scope of its own. The forecast
//! gives each process a fate, and the plan its findings (warnings).

use std::collections::BTreeMap;
use std::mem::Discriminant;

use super::preparation::Preparation;
use crate::actions::common::plan::Planned;
use crate::actions::common::policy::blocker_unless_root;
use crate::actions::rescue::move_plan::{MoveEssence, MovePlan};
use crate::actions::rescue::{self, drain, hazards};
use crate::forecast::comes_back::ComesBack;
use crate::forecast::effects::NamedUnit;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::forecast::transaction::JobRejection;
use crate::host::{Host, KillMode, Manager, Pid, ProcessId, UnitId};
use crate::impact::findings::action_codes::NAMESPACE_ENDS;
use crate::impact::findings::hazards::PARENT_IN_UNIT;
use crate::impact::job::Forecast;
use crate::impact::wording::job::refusal_sentence;
use crate::output::finding::Finding;
use crate::query::{ErrorCode, Inquiry, Refusal};

/// The request for a restart, stop or reload of one unit.
pub struct SingleJob {
    pub unit: UnitId,
    pub action: Action,
    /// Whether the orphans that the job would end are moved out first.
    pub rescue: bool,
    /// Whether the pipes that the job would break get a drain, a helper process that reads them.
    pub drain: bool,
}

/// The plan of one job.
pub struct JobPlan {
    /// The forecast for the host as the rescues and the preparation leave it.
    pub forecast: Forecast,
    pub rescues: MovePlan,
    pub preparation: Preparation,
    pub essence: JobEssence,
}

/// The part of a job's plan that the operator agrees to. Workers are left out, since they come and
/// go.
#[derive(Clone, Debug, PartialEq)]
pub struct JobEssence {
    kill_mode: Option<KillMode>,
    rejection: Option<JobRejection>,
    /// Whether the unit comes back, without the reason.
    comes_back: Discriminant<ComesBack>,
    /// When the unit's current run began. `None` if that is unknown, or if systemd has been
    /// restarting the unit by itself, so that a crash loop does not change the plan again and
    /// again.
    run_started_at: Option<u64>,
    /// The other units that the job stops or restarts.
    other_units: BTreeMap<UnitId, Action>,
    /// The fate of the root of each tree that is an orphan, or is left over from an earlier run.
    stray_fates: BTreeMap<Pid, FateKind>,
    rescues: MoveEssence,
}

/// Plans one job.
pub fn plan(inquiry: &Inquiry, request: &SingleJob) -> Result<Planned<JobPlan>, Refusal> {
    let (outcome, gaps) = inquiry.track_gaps(|| {
        let (forecast, rescues, preparation) = forecast_with_rescues(inquiry, request)?;
        let findings = all_findings(inquiry, &forecast, &rescues);
        Ok::<_, Refusal>((forecast, rescues, preparation, findings))
    });
    let (forecast, rescues, preparation, findings) = outcome?;
    // A gap is a fact that could not be read. Usually only a deciding gap, one that casts doubt on
    // the whole forecast, is reported. Once a process's fate is unknown, any gap may be the cause.
    let has_unknown_fates =
        forecast.effects.processes.with_fate(FateKind::Unknown).next().is_some();
    let gap = if has_unknown_fates { gaps.deciding.or(gaps.any) } else { gaps.deciding };

    let essence = essence(inquiry, &forecast, &rescues);
    let blocker = blocker(inquiry.host, &forecast, &rescues);
    let job = JobPlan { forecast, rescues, preparation, essence };
    Ok(Planned::new(job, findings, blocker).with_gap(Some(&request.unit), gap))
}

/// Plans the rescues and the preparation from a first forecast, and forecasts the job again for the
/// host as they leave it.
fn forecast_with_rescues(
    inquiry: &Inquiry,
    request: &SingleJob,
) -> Result<(Forecast, MovePlan, Preparation), Refusal> {
    let event = Event::On(request.unit.clone(), request.action);
    let mut forecast = Forecast::for_event(inquiry, event.clone(), &WhatIf::default());

    let mut rescues = MovePlan::default();
    if request.rescue {
        // Orphans that `unitscope protect` would rescue during the stop are rescued beforehand too.
        let victims = forecast.victims.iter().chain(&forecast.protected);
        let roots: Vec<ProcessId> =
            victims.filter_map(|pid| inquiry.host.process(*pid)?.id()).collect();
        if !roots.is_empty() {
            rescues = rescue::plan::plan_scope_per_tree(inquiry, &roots)?;
        }
    }
    if request.drain {
        drain::plan::add_for_job(inquiry, &event, &mut rescues);
    }

    let preparation = Preparation::new(inquiry, &forecast.effects);
    let what_if = preparation.what_if(&rescues);
    if what_if != WhatIf::default() {
        forecast = Forecast::for_event(inquiry, event, &what_if);
    }
    Ok((forecast, rescues, preparation))
}

/// Returns the forecast's findings, together with the findings of the rescues.
fn all_findings(inquiry: &Inquiry, forecast: &Forecast, rescues: &MovePlan) -> Vec<Finding> {
    let mut findings = forecast.findings.clone();
    // The forecast has the risks of this very job already, so only these two kinds can add
    // anything.
    findings.extend(hazards::at_later_stops(inquiry, rescues).into_iter().filter(|finding| {
        [PARENT_IN_UNIT, NAMESPACE_ENDS].contains(&finding.code)
            && !forecast.has_finding(finding.code)
    }));
    findings.extend(hazards::settings_left_behind(inquiry, rescues));
    if forecast.named.action != Action::Reload {
        hazards::escalate_unavoidable_harm(inquiry, &forecast.effects, &mut findings);
    }
    findings
}

fn essence(inquiry: &Inquiry, forecast: &Forecast, rescues: &MovePlan) -> JobEssence {
    let Forecast { named, effects, .. } = forecast;
    let run_started_at = match inquiry.run(&named.unit) {
        Some(run) if !has_been_auto_restarted(inquiry, &named.unit) => Some(run.started_at),
        _ => None,
    };
    let strays = effects.processes.all().iter().filter(|outcome| {
        inquiry.member(outcome.pid).is_some_and(|member| member.is_orphan_or_leftover_root())
    });
    JobEssence {
        kill_mode: named.kill_mode,
        rejection: named.rejection.clone(),
        comes_back: std::mem::discriminant(&named.comes_back),
        run_started_at,
        other_units: effects
            .other_units()
            .map(|affected| (affected.unit.clone(), affected.net_action()))
            .collect(),
        stray_fates: strays.map(|outcome| (outcome.pid, outcome.fate.kind())).collect(),
        rescues: rescues.essence(),
    }
}

fn has_been_auto_restarted(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.history(unit).is_some_and(|history| history.restarts.unwrap_or(0) > 0)
}

/// Returns why the job cannot be carried out, or `None` if it can.
fn blocker(host: &Host, forecast: &Forecast, rescues: &MovePlan) -> Option<Refusal> {
    let NamedUnit { unit, action, .. } = &forecast.named;
    if let Some(why) = refusal_sentence(&forecast.named, unit.short_name()) {
        return Some(Refusal::new(ErrorCode::Refused, why));
    }
    if forecast.effects.shuts_down() || (unit.is_shutdown_target() && *action == Action::Restart) {
        let why = "that would shut the host down, which unitscope never does; `unitscope impact \
                   --reboot` has the forecast";
        return Some(Refusal::new(ErrorCode::Refused, why));
    }
    if forecast.effects.has_unknown_jobs() {
        let why = "there is no forecast to act on, since systemd's state could not be read";
        return Some(Refusal::new(ErrorCode::NoForecast, why));
    }
    if !rescues.is_empty() {
        return rescue::plan::move_blocker(host);
    }
    // Users may control their own units without root.
    if unit.manager == Manager::User(host.machine.reader_uid) {
        return None;
    }
    blocker_unless_root(host, &format!("a {action} of {unit}"))
}
