//! What would keep one unit from starting now. systemd finds out only after it has stopped the unit.
//!
//! `examine` runs every `StartCheck`. Each answers clear, found or unread, and the `Outlook` keeps the answers.

mod commands;
mod conditions;
mod earlier_runs;
mod examination;
mod files;
mod outlook;
mod refusals;
mod survivors;
mod view;

use rustc_hash::FxHashSet;
use strum::{EnumIter, IntoEnumIterator};

use super::scenario::WhatIf;
use crate::host::{UnitId, UnitKind};
use crate::query::{Check, Inquiry};
use examination::Examination;
use view::View;

pub use conditions::conditions_hold;
pub use examination::Aftermath;
pub use outlook::{
    BadPath, Defect, Doubt, Excuse, Failure, Held, Hindrance, Obstacle, Outlook, Prognosis,
    Purpose, StartLimit,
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

pub fn examine(q: &Inquiry, unit: &UnitId, after: &Aftermath) -> Outlook {
    run_checks(q, unit, after, |_| true)
}

/// Without the checks of what a reboot clears away.
pub fn examine_at_boot(q: &Inquiry, unit: &UnitId) -> Outlook {
    use StartCheck::{HeldPorts, JobsAhead, Leftovers};
    let after = Aftermath {
        stop: None,
        dead: &FxHashSet::default(),
        what_if: &WhatIf::default(),
        stops: &|_| true,
        is_restart: false,
        is_imminent: false,
    };
    run_checks(q, unit, &after, |check| !matches!(check, JobsAhead | Leftovers | HeldPorts))
}

fn run_checks(
    q: &Inquiry,
    unit: &UnitId,
    after: &Aftermath,
    applies: impl Fn(&StartCheck) -> bool,
) -> Outlook {
    let mut outlook = Outlook::default();
    let Some(start) = q.start(unit) else {
        outlook.add(Check::Found(vec![Doubt::Unexamined.into()]));
        return outlook;
    };
    let exam = Examination { q, unit, start, after };
    for check in StartCheck::iter().filter(applies) {
        outlook.add(q.check(|| check.run(&exam)));
    }
    outlook
}

impl StartCheck {
    fn run(self, exam: &Examination) -> Vec<Hindrance> {
        let Examination { unit, start, after, .. } = *exam;
        let found = match self {
            Self::Startable => (unit.kind() == UnitKind::Scope)
                .then_some(Hindrance::Obstacle(Failure::JobFails, Obstacle::NothingToStart)),
            Self::StopEnds => after
                .stop
                .filter(|stop| stop.hangs)
                .map(|_| Hindrance::Obstacle(Failure::JobFails, Obstacle::StopNeverEnds)),
            Self::Conditions => conditions::check(exam, false),
            Self::Asserts => conditions::check(exam, true),
            Self::LastRun => earlier_runs::last_run(exam).map(Hindrance::from),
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
            Self::WorkingDirectory | Self::Commands if View::of(exam, None).is_opaque() => {
                Some(Doubt::OwnRoot.into())
            }
            Self::WorkingDirectory => files::working_directory(exam),
            Self::Commands => return commands::check(exam),
            Self::Leftovers => survivors::leftovers(exam),
            Self::HeldPorts => survivors::held_ports(exam),
            Self::StartLimit if after.is_imminent => {
                earlier_runs::start_limit(exam).map(Hindrance::from)
            }
            Self::StartLimit => None,
        };
        Vec::from_iter(found)
    }
}

/// Has everything read that `examine` can need about this unit, whatever the stop before it did.
pub fn prefetch(q: &Inquiry, unit: &UnitId) {
    let after = Aftermath {
        stop: None,
        dead: &FxHashSet::default(),
        what_if: &WhatIf::default(),
        stops: &|_| false,
        is_restart: true,
        is_imminent: true,
    };
    q.optional(|| examine(q, unit, &after));
}
