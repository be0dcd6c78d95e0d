//! Finds what would keep one unit from starting. In a restart, systemd finds that out only after it
//! has stopped the unit.
//!
//! `examine` runs every `StartCheck` on a `StartContext`, and gathers the answers in the types of
//! `problems`. A problem is an "obstacle" if it is certain to keep the unit down, and a "doubt" if
//! it may. The checks are in these files:
//!
//! - `refusals`: systemd turns the job down or cancels it.
//! - `conditions`: a Condition or Assert line is false.
//! - `files`: an account, or a path that a setting names, is missing.
//! - `commands`: an Exec line cannot be run. Paths are looked up through `sandbox_view`.
//! - `changes`: the configuration or systemd itself has changed since the last start.
//! - `survivors`: processes that outlive the stop are in the way, or hold a socket's port.
//! - `earlier_runs`: the last run failed, the start limit is spent, or the command has never run.
//!
//! `inheritance` has the rule by which a failed start passes to the units that require it.

mod changes;
mod commands;
mod conditions;
mod context;
mod earlier_runs;
mod files;
mod inheritance;
mod problems;
mod refusals;
mod sandbox_view;
mod survivors;

use rustc_hash::FxHashSet;
use strum::{EnumIter, IntoEnumIterator};

use super::scenario::WhatIf;
use crate::host::{UnitId, UnitKind};
use crate::query::Inquiry;
use context::StartContext;
use sandbox_view::SandboxView;

pub use conditions::conditions_hold;
pub use context::StateAfterStop;
pub(super) use inheritance::{
    InheritedFailure, REQUIREMENT_DEPTH_LIMIT, REQUIREMENTS, inherited_failure,
};
pub use problems::{
    BadPath, FailureMode, HeldResource, PathDefect, PathPurpose, StartChecks, StartDoubt,
    StartLimit, StartObstacle, StartProblem, StartVerdict, WhyPathMayWork,
};

/// Returns the problems that the unit's start will have, once the stop has left the host as `after`
/// describes. The units that it requires are not checked.
pub fn examine(inquiry: &Inquiry, unit: &UnitId, after: &StateAfterStop) -> StartChecks {
    run_checks(inquiry, unit, after, StartCheck::iter())
}

/// Like `examine`, but without the checks for the jobs and processes that a reboot clears away.
pub fn examine_at_boot(inquiry: &Inquiry, unit: &UnitId) -> StartChecks {
    let after = StateAfterStop {
        stop: None,
        dead: &FxHashSet::default(),
        what_if: &WhatIf::default(),
        stops: &|_| true,
        is_restart: false,
        is_imminent: false,
    };
    let checks = StartCheck::iter().filter(|check| {
        !matches!(
            check,
            StartCheck::JobsAhead
                | StartCheck::Leftovers
                | StartCheck::HeldResources
                | StartCheck::CopyOutside
                | StartCheck::SocketPorts
        )
    });
    run_checks(inquiry, unit, &after, checks)
}

/// Asks for every fact that `examine` can need about the unit, only so that the facts get read. The
/// answer is discarded, and a fact that cannot be read does not make the inquiry incomplete.
pub fn prefetch(inquiry: &Inquiry, unit: &UnitId) {
    let after = StateAfterStop {
        stop: None,
        dead: &FxHashSet::default(),
        what_if: &WhatIf::default(),
        stops: &|_| false,
        is_restart: true,
        is_imminent: true,
    };
    inquiry.ignoring_gaps(|| examine(inquiry, unit, &after));
}

fn run_checks(
    inquiry: &Inquiry,
    unit: &UnitId,
    after: &StateAfterStop,
    checks: impl Iterator<Item = StartCheck>,
) -> StartChecks {
    let Some(start) = inquiry.start_settings(unit) else {
        return StartChecks { problems: vec![StartDoubt::SettingsUnread.into()], unread: None };
    };
    let context = StartContext { inquiry, unit, start, after };
    let mut answers = StartChecks::default();
    for check in checks {
        // `run_rule` keeps a check that could not read a fact from passing for one that is clear.
        answers.add(
            inquiry.run_rule(|| {
                if check.applies(&context) { check.run(&context) } else { Vec::new() }
            }),
        );
    }
    answers
}

/// The checks of a start, in the order in which they run. Of two problems that weigh the same, the
/// earlier one is reported. `StartCheck::run` leads to the function that documents each check.
#[derive(Clone, Copy, EnumIter)]
enum StartCheck {
    Scope,
    HangingStop,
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
    OpenedPaths,
    Sandbox,
    Labels,
    ExecCondition,
    WorkingDirectory,
    Commands,
    Executor,
    Leftovers,
    HeldResources,
    SocketPorts,
    CopyOutside,
    Configuration,
    StartLimit,
    LastRun,
    Untried,
}

impl StartCheck {
    /// Returns whether the check is relevant to this unit and this start.
    fn applies(self, context: &StartContext) -> bool {
        let is_service = context.unit.kind() == UnitKind::Service;
        match self {
            Self::Scope => context.unit.kind() == UnitKind::Scope,
            Self::HangingStop
            | Self::JobTimeout
            | Self::JobsAhead
            | Self::Conditions
            | Self::Asserts
            | Self::Slices
            | Self::TriggeredUnit
            | Self::Mount
            | Self::Accounts
            | Self::LastRun => true,
            Self::Sockets
            | Self::EnvironmentFiles
            | Self::Commands
            | Self::Leftovers
            | Self::HeldResources
            | Self::CopyOutside
            | Self::Untried => is_service,
            Self::SocketPorts => context.unit.kind() == UnitKind::Socket,
            Self::Configuration => is_service && context.is_thorough(),
            Self::Streams
            | Self::OpenedPaths
            | Self::Sandbox
            | Self::Labels
            | Self::WorkingDirectory => is_service && context.has_command_that_must_succeed(),
            Self::ExecCondition => is_service && !context.start.exec_condition.is_empty(),
            Self::StartLimit | Self::Executor => is_service && context.after.is_imminent,
        }
    }

    fn run(self, context: &StartContext) -> Vec<StartProblem> {
        match self {
            Self::Scope => vec![StartProblem::job_fails(StartObstacle::NothingToStart)],
            Self::HangingStop => Vec::from_iter(refusals::hanging_stop(context)),
            Self::JobTimeout => Vec::from_iter(refusals::job_timeout(context)),
            Self::JobsAhead => Vec::from_iter(refusals::stuck_job_ahead(context)),
            Self::Conditions => Vec::from_iter(conditions::check_conditions(context)),
            Self::Asserts => Vec::from_iter(conditions::check_asserts(context)),
            Self::Slices => Vec::from_iter(refusals::full_slice(context)),
            Self::TriggeredUnit => Vec::from_iter(refusals::triggered_unit(context)),
            Self::Mount => Vec::from_iter(refusals::mount(context)),
            Self::Sockets => Vec::from_iter(refusals::closed_socket(context)),
            Self::EnvironmentFiles => files::environment_files(context),
            Self::Accounts => files::accounts(context),
            Self::Streams => files::streams(context),
            Self::OpenedPaths => files::opened_paths(context),
            Self::Sandbox => files::sandbox(context),
            Self::Labels => Vec::from_iter(files::security_label(context)),
            Self::ExecCondition => {
                vec![StartDoubt::ExecCondition(context.start.exec_condition.clone()).into()]
            }
            // Paths inside a root directory or an image that cannot be seen cannot be checked.
            Self::WorkingDirectory | Self::Commands
                if SandboxView::new(context, None).is_opaque() =>
            {
                vec![StartDoubt::OwnRoot.into()]
            }
            Self::WorkingDirectory => Vec::from_iter(files::working_directory(context)),
            Self::Commands => commands::check(context),
            Self::Leftovers => Vec::from_iter(survivors::leftovers(context)),
            Self::HeldResources => Vec::from_iter(survivors::held_resources(context)),
            Self::SocketPorts => Vec::from_iter(survivors::port_of_failed_socket(context)),
            Self::CopyOutside => Vec::from_iter(survivors::copy_outside(context)),
            Self::Configuration => Vec::from_iter(changes::configuration(context)),
            Self::Executor => Vec::from_iter(changes::executor(context)),
            Self::StartLimit => Vec::from_iter(earlier_runs::start_limit(context)),
            Self::LastRun => Vec::from_iter(earlier_runs::failed_last_run(context)),
            Self::Untried => Vec::from_iter(earlier_runs::untried_command(context)),
        }
    }
}
