//! What would keep one unit from starting now. systemd finds out only after it has stopped the unit.
//!
//! `examine` runs every `StartCheck`. Each answers clear, found or unread, and the `Outlook` keeps the answers.

mod commands;
mod conditions;
pub mod context;
mod earlier_runs;
mod files;
pub mod problems;
mod refusals;
pub mod sandbox_view;
mod survivors;

use rustc_hash::FxHashSet;
use strum::{EnumIter, IntoEnumIterator};

use super::scenario::WhatIf;
use crate::host::{UnitId, UnitKind};
use crate::query::{Check, Inquiry};
use context::StartContext;
use sandbox_view::SandboxView;

pub use conditions::conditions_hold;
pub use context::StateAfterStop;
pub use problems::{
    BadPath, Doubt, FailureMode, HeldResource, Obstacle, PathDefect, PathPurpose, StartChecks,
    StartLimit, StartProblem, StartVerdict, WhyPathMayWork,
};

/// Of two hindrances that weigh the same, the one whose check comes first here is named.
#[derive(Clone, Copy, EnumIter)]
enum StartCheck {
    Startable,
    StopEnds,
    JobTimeout,
    JobsAhead,
    Conditions,
    Asserts,
    Slices,
    TriggeredUnit,
    Mount,
    Sockets,
    EnvironmentFiles,
    Accounts,
    Streams,
    Opened,
    Sandbox,
    Labels,
    ExecCondition,
    WorkingDirectory,
    Commands,
    Leftovers,
    HeldPorts,
    StartLimit,
    LastRun,
}

pub fn examine(inquiry: &Inquiry, unit: &UnitId, after: &StateAfterStop) -> StartChecks {
    run_checks(inquiry, unit, after, |_| true)
}

/// Without the checks of what a reboot clears away.
pub fn examine_at_boot(inquiry: &Inquiry, unit: &UnitId) -> StartChecks {
    use StartCheck::{HeldPorts, JobsAhead, Leftovers};
    let after = StateAfterStop {
        stop: None,
        dead: &FxHashSet::default(),
        what_if: &WhatIf::default(),
        stops: &|_| true,
        is_restart: false,
        is_imminent: false,
    };
    run_checks(inquiry, unit, &after, |check| !matches!(check, JobsAhead | Leftovers | HeldPorts))
}

fn run_checks(
    inquiry: &Inquiry,
    unit: &UnitId,
    after: &StateAfterStop,
    applies: impl Fn(&StartCheck) -> bool,
) -> StartChecks {
    let mut outlook = StartChecks::default();
    let Some(start) = inquiry.start(unit) else {
        outlook.add(Check::Found(vec![Doubt::Unexamined.into()]));
        return outlook;
    };
    let exam = StartContext { inquiry, unit, start, after };
    for check in StartCheck::iter().filter(applies) {
        outlook.add(inquiry.check(|| check.run(&exam)));
    }
    outlook
}

impl StartCheck {
    fn run(self, exam: &StartContext) -> Vec<StartProblem> {
        let StartContext { unit, start, after, .. } = *exam;
        let found = match self {
            Self::Startable => (unit.kind() == UnitKind::Scope)
                .then_some(StartProblem::Obstacle(FailureMode::JobFails, Obstacle::NothingToStart)),
            Self::StopEnds => after
                .stop
                .filter(|stop| stop.hangs)
                .map(|_| StartProblem::Obstacle(FailureMode::JobFails, Obstacle::StopNeverEnds)),
            Self::Conditions => conditions::check(exam, false),
            Self::Asserts => conditions::check(exam, true),
            Self::LastRun => earlier_runs::last_run(exam).map(StartProblem::from),
            Self::JobTimeout => refusals::job_timeout(exam),
            Self::JobsAhead => refusals::jobs_ahead(exam),
            Self::Slices => refusals::slices(exam),
            Self::TriggeredUnit => refusals::triggered_unit(exam),
            Self::Mount => refusals::mount(exam),
            Self::Accounts => return files::accounts(exam),
            _ if unit.kind() != UnitKind::Service => None,
            Self::Sockets => refusals::closed_socket(exam),
            Self::EnvironmentFiles => return files::environment_files(exam),
            Self::Streams
            | Self::Opened
            | Self::Sandbox
            | Self::Labels
            | Self::WorkingDirectory
                if !exam.has_to_succeed() =>
            {
                None
            }
            Self::Streams => return files::streams(exam),
            Self::Opened => return files::opened(exam),
            Self::Sandbox => return files::sandbox(exam),
            Self::Labels => {
                exam.setup().labels.first().map(|label| Doubt::Label(label.clone()).into())
            }
            Self::ExecCondition => (!start.exec_condition.is_empty())
                .then(|| Doubt::ExecCondition(start.exec_condition.clone()).into()),
            Self::WorkingDirectory | Self::Commands if SandboxView::of(exam, None).is_opaque() => {
                Some(Doubt::OwnRoot.into())
            }
            Self::WorkingDirectory => files::working_directory(exam),
            Self::Commands => return commands::check(exam),
            Self::Leftovers => survivors::leftovers(exam),
            Self::HeldPorts => survivors::held_ports(exam),
            Self::StartLimit if after.is_imminent => {
                earlier_runs::start_limit(exam).map(StartProblem::from)
            }
            Self::StartLimit => None,
        };
        Vec::from_iter(found)
    }
}

/// Has everything read that `examine` can need about this unit, whatever the stop before it did.
pub fn prefetch(inquiry: &Inquiry, unit: &UnitId) {
    let after = StateAfterStop {
        stop: None,
        dead: &FxHashSet::default(),
        what_if: &WhatIf::default(),
        stops: &|_| false,
        is_restart: true,
        is_imminent: true,
    };
    inquiry.optional(|| examine(inquiry, unit, &after));
}
