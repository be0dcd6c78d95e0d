//! An action as a value: planned here, then shown, confirmed, planned again and only then carried out.

use std::collections::BTreeSet;

use super::common::targets::{Target, check, check_all};
use super::job::batch;
use super::job::batch::plan::BatchRequest;
use super::job::preparation::Preparation;
use super::policy::blocker;
use super::promote::plan::{PromoteOptions, Promotion};
use super::protect::plan::ProtectionChange;
use super::reap::plan::Reap;
use super::rescue::plan::{MoveOptions, MovePlan};
use super::rescue::undo::plan::Undo;
use super::rescue::{self, drain, hazards, undo};
use super::{promote, protect, reap};
use crate::forecast::effects::NamedUnit;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::{Action, Event, WhatIf};
use crate::host::{ProcessId, Signal, UnitId};
use crate::impact::batch::BatchForecast;
use crate::impact::job::{Forecast, incomplete};
use crate::output::finding::{self, Code, Finding, Severity};
use crate::query::{Inquiry, Refusal};

pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Move { targets: Vec<Target>, options: MoveOptions },
    Undo { scope: UnitId },
    Job { unit: UnitId, action: Action, rescue: bool, drain: bool },
    Batch(BatchRequest),
    Reap { unit: UnitId, targets: Vec<Target>, all: bool },
    Signal { targets: Vec<Target>, signal: Signal, whole_tree: bool },
    Promote { target: Target, options: PromoteOptions },
    Protect { unit: UnitId },
    Unprotect { unit: UnitId },
}

impl Request {
    /// The same restart or stop, without the rescue of the orphans.
    pub fn without_rescue(&self) -> Self {
        let mut request = self.clone();
        if let Self::Job { rescue, .. } | Self::Batch(BatchRequest { rescue, .. }) = &mut request {
            *rescue = false;
        }
        request
    }

    pub fn unit(&self) -> Option<&UnitId> {
        match self {
            Self::Job { unit, .. }
            | Self::Reap { unit, .. }
            | Self::Undo { scope: unit }
            | Self::Protect { unit }
            | Self::Unprotect { unit } => Some(unit),
            Self::Batch(request) => request.choice.first_named(),
            Self::Move { .. } | Self::Signal { .. } | Self::Promote { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Move(MovePlan),
    Undo(Undo),
    Job { forecast: Box<Forecast>, rescues: MovePlan },
    Batch { batch: Box<BatchForecast>, rescues: MovePlan },
    Reap(Reap),
    Signal(Signal, Vec<ProcessId>),
    Promote(Box<Promotion>),
    Protect(ProtectionChange),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub request: Request,
    pub work: Work,
    /// The steps before a restart or a reload. Any other plan has none.
    pub preparation: Preparation,
    /// What remains wrong once the plan has been carried out.
    pub findings: Vec<Finding>,
    /// Why it can be shown but not carried out.
    pub blocker: Option<Refusal>,
    /// What the operator agreed to. If this changes, they are asked again.
    pub essence: BTreeSet<String>,
}

impl Plan {
    pub fn critical(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Critical)
    }

    pub fn still_holds(&self, fresh: &Self) -> bool {
        self.essence == fresh.essence
    }

    /// Whether the plan moves orphans out before a restart or a stop.
    pub fn rescues_orphans(&self) -> bool {
        matches!(&self.work, Work::Job { rescues, .. } | Work::Batch { rescues, .. } if !rescues.scopes.is_empty())
    }

    pub fn has_nothing_to_do(&self) -> bool {
        match &self.work {
            Work::Reap(reap) => reap.ending.is_empty(),
            Work::Move(relocation) => relocation.is_empty(),
            Work::Batch { batch, .. } => batch.each.is_empty(),
            Work::Protect(guard) => guard.is_so_already,
            Work::Undo(_) | Work::Job { .. } | Work::Signal(..) | Work::Promote(_) => false,
        }
    }
}

pub fn plan(inquiry: &Inquiry, request: &Request) -> Result<Plan, Refusal> {
    let mut preparation = Preparation::default();
    let ((work, mut findings), gap) = match request {
        Request::Move { targets, options } => {
            let mut relocation =
                rescue::plan::relocation(inquiry, &check_all(inquiry, targets)?, options)?;
            if options.drain {
                drain::plan::for_a_move(inquiry, &mut relocation);
            }
            // A move ends nobody, so only what could make it critical has to be known.
            let (left_behind, missing) =
                inquiry.watch(|| hazards::of_leaving_cgroups(inquiry, &relocation.scopes));
            let found = [hazards::of_later_stops(inquiry, &relocation), left_behind].concat();
            ((Work::Move(relocation), found), missing.deciding)
        }
        Request::Batch(request) => return batch::plan::plan(inquiry, request),
        Request::Undo { scope } => (undo::plan::plan(inquiry, scope)?, None),
        Request::Job { unit, action, rescue, drain } => {
            let (planned, missing) =
                inquiry.watch(|| job(inquiry, &Event::On(unit.clone(), *action), *rescue, *drain));
            let (forecast, rescues, findings);
            (forecast, rescues, preparation, findings) = planned?;
            let has_unknown_fates =
                forecast.effects.processes.with_fate(FateKind::Unknown).next().is_some();
            let gap = missing.deciding.or(missing.any.filter(|_| has_unknown_fates));
            ((Work::Job { forecast: Box::new(forecast), rescues }, findings), gap)
        }
        Request::Reap { unit, targets, all } => {
            let named = check_all(inquiry, targets)?;
            let (planned, missing) =
                inquiry.watch(|| reap::plan::reap(inquiry, unit, &named, *all));
            (planned?, missing.deciding)
        }
        Request::Signal { targets, signal, whole_tree } => {
            let targets = check_all(inquiry, targets)?;
            let (planned, missing) =
                inquiry.watch(|| reap::plan::signal(inquiry, &targets, *signal, *whole_tree));
            (planned, missing.deciding)
        }
        Request::Promote { target, options } => {
            let root = check(inquiry, *target)?;
            let (planned, missing) = inquiry.watch(|| promote::plan::plan(inquiry, root, options));
            let (promotion, findings) = planned?;
            ((Work::Promote(Box::new(promotion)), findings), missing.deciding)
        }
        // Neither ends anybody, and each is verified afterwards.
        Request::Protect { unit } => {
            let (guard, findings) = protect::plan::protect(inquiry, unit)?;
            ((Work::Protect(guard), findings), None)
        }
        Request::Unprotect { unit } => {
            let (guard, findings) = protect::plan::unprotect(inquiry, unit)?;
            ((Work::Protect(guard), findings), None)
        }
    };
    findings.extend(gap.map(|gap| incomplete(request.unit(), &gap)));
    finding::sort(&mut findings);
    let essence = essence(inquiry, &work, &findings);
    Ok(Plan {
        request: request.clone(),
        blocker: blocker(inquiry, &work),
        work,
        preparation,
        findings,
        essence,
    })
}

/// The forecast is that of the host as the rescues and the preparation leave it.
fn job(
    inquiry: &Inquiry,
    event: &Event,
    rescue: bool,
    drain: bool,
) -> Result<(Forecast, MovePlan, Preparation, Vec<Finding>), Refusal> {
    let as_it_is = Forecast::of(inquiry, event.clone(), &WhatIf::default());
    let victims = as_it_is.victims.iter().chain(&as_it_is.protected).filter(|_| rescue);
    let victims: Vec<ProcessId> =
        victims.filter_map(|pid| inquiry.host.process(*pid)?.id()).collect();
    let mut rescues = if victims.is_empty() {
        MovePlan::default()
    } else {
        rescue::plan::of_trees(inquiry, &victims)?
    };
    if drain {
        drain::plan::for_a_job(inquiry, event, &mut rescues);
    }
    let preparation = Preparation::of(inquiry, &as_it_is.effects);
    let what_if = preparation.afterwards(&rescues);
    let forecast = if what_if == WhatIf::default() {
        as_it_is
    } else {
        Forecast::of(inquiry, event.clone(), &what_if)
    };
    // The forecast has the ties already, for this very action.
    let mut further = hazards::of_later_stops(inquiry, &rescues);
    further.retain(|hazard| {
        matches!(hazard.code, Code::ParentInUnit | Code::NamespaceEnds)
            && !forecast.has(hazard.code)
    });
    let mut findings =
        [forecast.findings.clone(), further, hazards::of_leaving_cgroups(inquiry, &rescues.scopes)]
            .concat();
    if event.action() != Action::Reload {
        hazards::mark_the_incurable(inquiry, &forecast.effects, &mut findings);
    }
    Ok((forecast, rescues, preparation, findings))
}

/// Leaves out what changes all the time and harms nobody, such as short-lived workers.
fn essence(inquiry: &Inquiry, work: &Work, findings: &[Finding]) -> BTreeSet<String> {
    let mut lines: BTreeSet<String> = findings
        .iter()
        .filter(|finding| finding.is_loud())
        .map(|finding| format!("{} {} {:?}", finding.severity, finding.code, finding.unit))
        .collect();
    let roots = |relocation: &MovePlan| {
        let scopes =
            relocation.scopes.iter().map(|scope| format!("{} {:?}", scope.unit, scope.roots));
        scopes
            .chain(relocation.drains.iter().map(|drain| format!("{:?}", drain.pipe.key)))
            .collect::<Vec<_>>()
    };
    match work {
        Work::Move(scopes) => lines.extend(roots(scopes)),
        Work::Undo(undo) => lines.extend(undo.origins.iter().map(|origin| format!("{origin:?}"))),
        Work::Job { forecast, rescues } => {
            let run = inquiry.run(&forecast.named.unit).map(|run| run.started_at).filter(|_| {
                inquiry
                    .history(&forecast.named.unit)
                    .is_none_or(|history| history.restarts.unwrap_or(0) == 0)
            });
            let NamedUnit { kill_mode, rejection, comes_back, .. } = &forecast.named;
            lines.insert(format!("{kill_mode:?} {rejection:?} {comes_back} {run:?}"));
            lines.extend(
                forecast
                    .effects
                    .other_units()
                    .map(|other| format!("{} {}", other.unit, other.effect())),
            );
            let strays = forecast.effects.processes.all().iter().filter(|outcome| {
                inquiry.member(outcome.pid).is_some_and(|member| member.is_stray_root())
            });
            lines.extend(strays.map(|outcome| format!("{} {}", outcome.pid, outcome.fate.kind())));
            lines.extend(roots(rescues));
        }
        // It is made of the plans for its units.
        Work::Batch { .. } => {}
        Work::Promote(promotion) => {
            lines.insert(format!(
                "{:?} {:?} {}",
                promotion.family[0], promotion.ports.fixed, promotion.text
            ));
            lines.extend(promotion.shelter.iter().flat_map(roots));
        }
        Work::Protect(guard) => {
            lines.insert(format!("{:?} {}", guard.contents, guard.is_so_already));
        }
        Work::Reap(reap) => lines.extend(reap.roots.iter().map(|root| format!("{root:?}"))),
        Work::Signal(_, ids) => lines.extend(
            ids.iter()
                .filter(|id| {
                    inquiry
                        .host
                        .stat(id.pid)
                        .is_none_or(|stat| ids.iter().all(|other| other.pid != stat.ppid))
                })
                .map(|id| format!("{id:?}")),
        ),
    }
    lines
}
