//! Words for why a unit does or does not run again after a simulated event, such as a restart.
//!
//! A *named* unit is one that the operator's command names, and an *affected* unit is any that the
//! event reaches. An *obstacle* is a problem that is certain to fail a start, and a *doubt* is a
//! problem that may. A *gap* is a fact about the host that could not be read.
//!
//! Every clause calls the unit "it", and has no capital and no full stop.

use super::job;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::comes_back::{Activator, ComesBack, Uncertainty, WhyDown, WhyUp};
use crate::forecast::effects::NamedUnit;
use crate::forecast::scenario::Action;
use crate::forecast::start::{
    BadPath, HeldResource, PathDefect, PathPurpose, StartChecks, StartDoubt, StartLimit,
    StartObstacle, StartVerdict, WhyPathMayWork,
};
use crate::host::{Edge, Exec, Host, Pid, Restart, UnitId, UnitKind};
use crate::query::Gap;
use crate::text::words;

/// Says why an event reaches a unit that was not named, and whether that unit starts again.
pub fn describe_affected_unit(host: &Host, affected: &AffectedUnit) -> String {
    let why_reached = job::describe_job_reason(host, &affected.unit, &affected.reason);
    match (affected.start.as_ref().map(StartChecks::verdict), &affected.started_again_by) {
        (Some(StartVerdict::Fails(_, problem)), _) => {
            format!("{why_reached}; it stays down, as {}", describe_obstacle(host, problem))
        }
        (Some(StartVerdict::MayFail(problem)), _) => {
            format!("{why_reached}; it may stay down, as {}", describe_doubt(host, problem))
        }
        (Some(StartVerdict::Unread(gap)), _) => {
            format!("{why_reached}; it may stay down, as {}", describe_gap(gap))
        }
        (Some(StartVerdict::Runs) | None, Some(cause)) => {
            let why_started = job::describe_job_reason(host, &affected.unit, cause);
            format!("{why_reached}; it starts again, as {why_started}")
        }
        (Some(StartVerdict::Runs) | None, None) => why_reached,
    }
}

/// Says why a named unit does or does not run again after the event.
///
/// Returns `None` if the unit does just what was asked: a restart starts it, or a stop stops it.
pub fn describe_comes_back(host: &Host, named: &NamedUnit) -> Option<String> {
    Some(match &named.comes_back {
        ComesBack::Yes(proof) => match proof.why_up() {
            WhyUp::Started => return None,
            WhyUp::StaysUp => "it stays up".into(),
            WhyUp::StartedAgain(cause) => job::describe_job_reason(host, &named.unit, cause),
        },
        ComesBack::OnDemand(Activator::Bus) => "D-Bus starts it on the next call".into(),
        ComesBack::OnDemand(Activator::TimerJob(timer)) => {
            format!("{} runs a command that starts it", timer.name())
        }
        ComesBack::OnDemand(Activator::Trigger(trigger)) => {
            let when = match trigger.kind() {
                UnitKind::Timer => "when it next elapses",
                UnitKind::Socket => "on the next connection",
                // The remaining triggers, such as path units, wait for a path.
                _ => "when its path is next touched",
            };
            format!("{} starts it {when}", trigger.name())
        }
        ComesBack::No(WhyDown::AlreadyDown) => "it stays down".into(),
        ComesBack::No(WhyDown::Stopped(_)) if named.action == Action::Stop => return None,
        ComesBack::No(WhyDown::Stopped(cause))
        | ComesBack::Unknown(Uncertainty::MayStop(cause)) => {
            job::describe_job_reason(host, &named.unit, cause)
        }
        ComesBack::No(WhyDown::NotRestarted(Restart::No)) => "it has Restart=no".into(),
        ComesBack::No(WhyDown::NotRestarted(policy)) => {
            format!("Restart={policy} does not restart it after such an end")
        }
        ComesBack::No(WhyDown::ActiveWithoutMain) => {
            "the unit stays active without its daemon, so nothing starts that again".into()
        }
        ComesBack::No(WhyDown::Fails(problem)) => describe_obstacle(host, problem),
        ComesBack::Unknown(Uncertainty::JobsUnknown) => "what decides it could not be read".into(),
        ComesBack::Unknown(Uncertainty::Unread(gap)) => describe_gap(gap),
        ComesBack::Unknown(Uncertainty::StartMayFail(problem)) => describe_doubt(host, problem),
    })
}

/// Names the fact that could not be read.
pub(super) fn describe_gap(gap: &Gap) -> String {
    format!("this could not be read: {}", gap.describe_subject())
}

/// Says why a start is certain to fail, as in "its executable /opt/app is gone".
pub fn describe_obstacle(host: &Host, obstacle: &StartObstacle) -> String {
    match obstacle {
        StartObstacle::NothingToStart => "a scope has nothing to start".into(),
        StartObstacle::StopNeverEnds => "the stop never ends".into(),
        StartObstacle::ConditionsFalse(lines) | StartObstacle::AssertsFalse(lines) => {
            format!(
                "{} {} false now",
                words::list(lines),
                words::singular_or_plural(lines, "is", "are")
            )
        }
        StartObstacle::NoAccount(account) => format!("{account} does not exist"),
        StartObstacle::Path(path) => describe_bad_path(path),
        StartObstacle::ServiceIsActive(service) => format!(
            "systemd refuses to open a socket while its service, {}, is active",
            service.name()
        ),
        StartObstacle::TriggeredUnitNotLoaded(unit) => {
            format!("{}, which it starts, is masked or does not load", unit.name())
        }
        StartObstacle::MountedByHand => {
            "it was mounted by hand, so nothing says what to mount".into()
        }
        StartObstacle::JobTimesOut(limit) => {
            format!(
                "its job times out after {}, before the stop has ended",
                words::duration(*limit)
            )
        }
        StartObstacle::SliceIsFull(slice) => {
            format!("{} is at its concurrency limit", slice.name())
        }
        StartObstacle::Leftovers(pids) => describe_blocking_leftovers(host, pids),
        StartObstacle::ResourceHeld { what, by } => describe_held_resource(host, what, by),
        StartObstacle::PortOfSocket(port, socket) => format!("{socket} listens on its port {port}"),
        StartObstacle::ExecutorLacks(library) => format!(
            "systemd can start nothing until it is re-executed, as an upgrade has removed {library}"
        ),
        StartObstacle::Requirement { edge, unit, .. } => describe_stopped_requirement(*edge, unit),
    }
}

/// Says why a start may fail, as in "its last run failed".
pub fn describe_doubt(host: &Host, doubt: &StartDoubt) -> String {
    match doubt {
        StartDoubt::SettingsUnread => "its start settings could not be read".into(),
        StartDoubt::Conditions(lines) => {
            // A condition is in doubt because its test failed to run, or else because a stop
            // command may change the result.
            let read_error = lines.iter().find_map(|line| line.test.failure());
            let why = read_error
                .map_or_else(|| "a stop command may change it".into(), ToString::to_string);
            format!("{} cannot be decided: {why}", words::list(lines))
        }
        StartDoubt::Account(account) => {
            let why = account
                .exists
                .failure()
                .map_or_else(|| "it was not recorded".into(), ToString::to_string);
            format!("{account} cannot be checked: {why}")
        }
        StartDoubt::ExecCondition(commands) => {
            format!("ExecCondition={} decides", Exec::summarize(commands))
        }
        StartDoubt::OwnRoot => {
            "it has a root of its own, whose files cannot be checked from here".into()
        }
        StartDoubt::Path(path, why) => {
            format!("{}, though {}", describe_bad_path(path), describe_why_path_may_work(why))
        }
        StartDoubt::Redirection(key) => {
            format!("the unit files do not tell which file its {key} is")
        }
        StartDoubt::SecurityLabel(label) => format!("{label} cannot be checked"),
        StartDoubt::MountIsBusy(users) => format!(
            "the unmount fails while {} {} it",
            host.labels(users),
            words::singular_or_plural(users, "uses", "use")
        ),
        StartDoubt::JobMayTimeOut(limit) => {
            format!("its job times out if the stop takes more than {}", words::duration(*limit))
        }
        // A handler is a unit that OnFailure= or OnSuccess= starts.
        StartDoubt::JobMayBeCancelled => "a handler's job mode may cancel its job".into(),
        StartDoubt::LeftoversMayExit(pids) => describe_blocking_leftovers(host, pids),
        StartDoubt::ResourceMayBeHeld { what, by } => format!(
            "{}, unless the stop ends {}",
            describe_held_resource(host, what, by),
            words::singular_or_plural(by, "it", "them")
        ),
        StartDoubt::CopyOutside(pids) => {
            format!("its daemon runs outside it, as {}", host.labels(pids))
        }
        StartDoubt::ConfigurationChanged(path) => {
            format!("{path} has changed since its start, and may not pass its test")
        }
        StartDoubt::StartLimitSpent(limit) => describe_start_limit(*limit),
        StartDoubt::StartsUncounted(limit) => {
            format!("it was restarted just now, and {}", describe_start_limit(*limit))
        }
        StartDoubt::LastRunFailed(None) => "its last run failed".into(),
        StartDoubt::LastRunFailed(Some(result)) => {
            format!("its last run failed (result: {result})")
        }
        StartDoubt::CommandUntried => {
            "its command has not been tried, because `promote` took over a running daemon".into()
        }
        StartDoubt::BehindJob(unit) => {
            format!("its start has to wait for the job of {unit}, which may not end")
        }
        StartDoubt::SocketClosed(socket) => format!("{socket} has lost a descriptor in a reload"),
        StartDoubt::RacesWithStop => {
            "its start may clash with a stop that systemd queues by itself".into()
        }
        StartDoubt::Requirement { edge, unit, is_down: true } => {
            describe_stopped_requirement(*edge, unit)
        }
        StartDoubt::Requirement { edge, unit, is_down: false } => {
            format!("it has {edge}={}, and that may not start", unit.name())
        }
    }
}

/// Says what a start needs a path for, and what is wrong with the path.
fn describe_bad_path(bad_path: &BadPath) -> String {
    let path = &bad_path.path;
    let subject = match &bad_path.purpose {
        PathPurpose::Executable => format!("its executable {path}"),
        PathPurpose::InterpreterOf(script) => format!("the interpreter {path} of {script}"),
        PathPurpose::LibraryOf(program) => format!("the library {path} of {program}"),
        PathPurpose::Script => format!("its script {path}"),
        PathPurpose::Setting(key) => format!("its {key} {path}"),
        PathPurpose::CreatedDirectory => format!("{path}, which systemd makes for it,"),
    };
    match &bad_path.defect {
        PathDefect::Missing => format!("{subject} is gone"),
        PathDefect::HiddenBy(key) => format!("{subject} is hidden by {key}="),
        PathDefect::AccessDenied { user, at } if at == path => {
            format!("{subject} is closed to {user}")
        }
        PathDefect::AccessDenied { user, at } => {
            format!("{subject} is in {at}, which is closed to {user}")
        }
        PathDefect::NotExecutable => format!("{subject} is not executable"),
        PathDefect::NoExec => format!("{subject} is where nothing may be executed (noexec)"),
        PathDefect::PlainText => format!("{subject} is empty, or a script without a #! line"),
        PathDefect::NotADirectory => format!("{subject} is not a directory"),
        PathDefect::IsADirectory => format!("{subject} is a directory"),
        PathDefect::ReadOnly => format!("{subject} is on a read-only file system"),
        PathDefect::DirectoryMissing => format!("the directory of {subject} is gone"),
        PathDefect::RemovedByStop => format!("{subject} goes with the stop"),
    }
}

/// Says why a path that looks wrong now may still work at the start.
fn describe_why_path_may_work(why: &WhyPathMayWork) -> String {
    match why {
        WhyPathMayWork::EarlierCommand => "an earlier command may see to that".into(),
        WhyPathMayWork::PulledIn(unit) => {
            format!("{}, which starts first, may provide it", unit.name())
        }
        WhyPathMayWork::UserManager => "a user's manager may run it without its sandbox".into(),
        WhyPathMayWork::UnknownGroups => {
            "that user may have groups that are not in /etc/group".into()
        }
        WhyPathMayWork::MayBePrivileged => {
            "this systemd does not tell whether the command runs as root".into()
        }
        WhyPathMayWork::PamSetsPath => "PAM may give it another PATH".into(),
    }
}

/// Says that processes which outlive the stop keep systemd from starting the unit.
fn describe_blocking_leftovers(host: &Host, pids: &[Pid]) -> String {
    format!(
        "with SendSIGKILL=no, systemd refuses to start it while {} {}",
        host.labels(pids),
        words::singular_or_plural(pids, "remains", "remain")
    )
}

/// Says that processes which outlive the stop hold an address or a lock that the new run needs.
fn describe_held_resource(host: &Host, resource: &HeldResource, holders: &[Pid]) -> String {
    let holders = host.labels(holders);
    match resource {
        HeldResource::Address(address) => format!("{holders} would still hold {address}"),
        HeldResource::Lock(path) => format!("{holders} would still hold the lock on {path}"),
    }
}

/// Says that the unit depends on `required`, which will not be running.
fn describe_stopped_requirement(edge: Edge, required: &UnitId) -> String {
    format!("it has {edge}={}, and that will not be running", required.name())
}

/// Says that the unit may have used up its StartLimitBurst.
fn describe_start_limit(limit: StartLimit) -> String {
    format!(
        "its limit of {} in {} may be spent",
        words::count(limit.burst as usize, "start", "starts"),
        words::duration(limit.interval)
    )
}
