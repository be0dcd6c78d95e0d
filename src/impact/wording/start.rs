//! Words for why a unit does or does not run again after an event.
//!
//! An obstacle is a start problem that is certain to fail the start, and a doubt is a start problem
//! that may. Every clause calls the unit "it", and has no capital and no full stop.

use super::job;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::comes_back::{
    Activator, ComesBack, HowItReturns, Uncertainty, WhyItStaysDown,
};
use crate::forecast::effects::NamedUnit;
use crate::forecast::scenario::Action;
use crate::forecast::start::{
    BadPath, Doubt, HeldResource, Obstacle, PathDefect, PathPurpose, StartChecks, StartLimit,
    StartVerdict, WhyPathMayWork,
};
use crate::host::{Edge, Exec, Host, Pid, Restart, UnitId, UnitKind};
use crate::query::Gap;
use crate::text::words;

/// Says why an event reaches a unit that was not named, and whether that unit starts again.
// RENAME describe_affected_unit
pub fn other_unit(host: &Host, affected: &AffectedUnit) -> String {
    let why_reached = job::because(host, &affected.unit, &affected.because);
    match (affected.start.as_ref().map(StartChecks::prognosis), &affected.revived_by) {
        (Some(StartVerdict::Fails(_, problem)), _) => {
            format!("{why_reached}; it stays down, as {}", obstacle(host, problem))
        }
        (Some(StartVerdict::Open(problem)), _) => {
            format!("{why_reached}; it may stay down, as {}", doubt(host, problem))
        }
        (Some(StartVerdict::Unread(gap)), _) => {
            format!("{why_reached}; it may stay down, as {}", describe_gap(gap))
        }
        (Some(StartVerdict::Runs) | None, Some(cause)) => {
            let why_started = job::because(host, &affected.unit, cause);
            format!("{why_reached}; it starts again, as {why_started}")
        }
        (Some(StartVerdict::Runs) | None, None) => why_reached,
    }
}

/// Says why a named unit does or does not come back.
///
/// Returns `None` if the unit does just what was asked: a restart starts it, or a stop stops it.
pub fn describe_comes_back(host: &Host, named: &NamedUnit) -> Option<String> {
    Some(match &named.comes_back {
        ComesBack::Yes(proof) => match proof.how() {
            HowItReturns::Started => return None,
            HowItReturns::StaysUp => "it stays up".into(),
            HowItReturns::Revived(cause) => job::because(host, &named.unit, cause),
        },
        ComesBack::OnDemand(Activator::Bus) => "D-Bus starts it on the next call".into(),
        ComesBack::OnDemand(Activator::Trigger(trigger)) => {
            let when = match trigger.kind() {
                UnitKind::Timer => "when it next elapses",
                UnitKind::Socket => "on the next connection",
                _ => "when its path is next touched",
            };
            format!("{} starts it {when}", trigger.name())
        }
        ComesBack::No(WhyItStaysDown::StaysDown) => "it stays down".into(),
        ComesBack::No(WhyItStaysDown::Stopped(_)) if named.action == Action::Stop => return None,
        ComesBack::No(WhyItStaysDown::Stopped(cause))
        | ComesBack::Unknown(Uncertainty::MayStop(cause)) => job::because(host, &named.unit, cause),
        ComesBack::No(WhyItStaysDown::NotRestarted(Restart::No)) => "it has Restart=no".into(),
        ComesBack::No(WhyItStaysDown::NotRestarted(policy)) => {
            format!("Restart={policy} does not restart it after such an end")
        }
        ComesBack::No(WhyItStaysDown::ActiveWithoutMain) => {
            "the unit stays active without its daemon, so nothing starts that again".into()
        }
        ComesBack::No(WhyItStaysDown::Fails(problem)) => obstacle(host, problem),
        ComesBack::Unknown(Uncertainty::JobsUnknown) => "what decides it could not be read".into(),
        ComesBack::Unknown(Uncertainty::Unread(gap)) => describe_gap(gap),
        ComesBack::Unknown(Uncertainty::Open(problem)) => doubt(host, problem),
    })
}

/// Names the fact that could not be read.
pub(super) fn describe_gap(gap: &Gap) -> String {
    format!("this could not be read: {}", gap.what())
}

/// Says why a start is certain to fail, as in "its executable /opt/app is gone".
// RENAME describe_obstacle
pub fn obstacle(host: &Host, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::NothingToStart => "a scope has nothing to start".into(),
        Obstacle::StopNeverEnds => "the stop never ends".into(),
        Obstacle::ConditionsFalse(lines) | Obstacle::AssertsFalse(lines) => {
            format!("{} {} false now", words::list(lines), words::agree(lines, "is", "are"))
        }
        Obstacle::NoAccount(account) => format!("{account} does not exist"),
        Obstacle::Path(path) => describe_bad_path(path),
        Obstacle::ServiceIsActive(service) => format!(
            "systemd refuses to open a socket while its service, {}, is active",
            service.name()
        ),
        Obstacle::TriggeredUnitNotLoaded(unit) => {
            format!("{}, which it starts, is masked or does not load", unit.name())
        }
        Obstacle::MountedByHand => "it was mounted by hand, so nothing says what to mount".into(),
        Obstacle::JobTimesOut(limit) => {
            format!("its job times out after {}, before the stop has ended", words::span(*limit))
        }
        Obstacle::SliceIsFull(slice) => format!("{} is at its concurrency limit", slice.name()),
        Obstacle::Leftovers(pids) => describe_blocking_leftovers(host, pids),
        Obstacle::Held { what, by } => describe_held_resource(host, what, by),
        Obstacle::Requirement { edge, unit, .. } => describe_stopped_requirement(*edge, unit),
    }
}

/// Says why a start may fail, as in "its last run failed".
// RENAME describe_doubt
pub fn doubt(host: &Host, doubt: &Doubt) -> String {
    match doubt {
        Doubt::Unexamined => "its start settings could not be read".into(),
        Doubt::Conditions(lines) => {
            let read_error = lines.iter().find_map(|line| line.test.failure());
            let why = read_error
                .map_or_else(|| "a stop command may change it".into(), ToString::to_string);
            format!("{} cannot be decided: {why}", words::list(lines))
        }
        Doubt::Account(account) => {
            let why = account
                .exists
                .failure()
                .map_or_else(|| "it was not recorded".into(), ToString::to_string);
            format!("{account} cannot be checked: {why}")
        }
        Doubt::ExecCondition(commands) => {
            format!("ExecCondition={} decides", Exec::line_of(commands))
        }
        Doubt::OwnRoot => {
            "it has a root of its own, whose files cannot be checked from here".into()
        }
        Doubt::Path(path, why) => {
            format!("{}, though {}", describe_bad_path(path), describe_why_path_may_work(why))
        }
        Doubt::Redirection(key) => format!("the unit files do not tell which file its {key} is"),
        Doubt::Label(label) => format!("{label} cannot be checked"),
        Doubt::MountIsBusy(users) => format!(
            "the unmount fails while {} {} it",
            host.labels(users),
            words::agree(users, "uses", "use")
        ),
        Doubt::JobMayTimeOut(limit) => {
            format!("its job times out if the stop takes more than {}", words::span(*limit))
        }
        Doubt::JobMayBeFlushed => "a handler's job mode may cancel its job".into(),
        Doubt::LeftoversMayExit(pids) => describe_blocking_leftovers(host, pids),
        Doubt::MayBeHeld { what, by } => format!(
            "{}, unless the stop ends {}",
            describe_held_resource(host, what, by),
            words::agree(by, "it", "them")
        ),
        Doubt::StartLimitSpent(limit) => describe_start_limit(*limit),
        Doubt::StartsUncounted(limit) => {
            format!("it was restarted just now, and {}", describe_start_limit(*limit))
        }
        Doubt::LastRunFailed(None) => "its last run failed".into(),
        Doubt::LastRunFailed(Some(result)) => format!("its last run failed (result: {result})"),
        Doubt::BehindJob(unit) => {
            format!("its start has to wait for the job of {unit}, which may not end")
        }
        Doubt::SocketClosed(socket) => format!("{socket} has lost a descriptor in a reload"),
        Doubt::RacesWithAStop => {
            "its start may clash with a stop that systemd queues by itself".into()
        }
        Doubt::Requirement { edge, unit, is_down: true } => {
            describe_stopped_requirement(*edge, unit)
        }
        Doubt::Requirement { edge, unit, is_down: false } => {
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
        PathPurpose::Script => format!("its script {path}"),
        PathPurpose::Setting(key) => format!("its {key} {path}"),
        PathPurpose::MadeDirectory => format!("{path}, which systemd makes for it,"),
    };
    match &bad_path.defect {
        PathDefect::Gone => format!("{subject} is gone"),
        PathDefect::HiddenBy(key) => format!("{subject} is hidden by {key}="),
        PathDefect::Closed { user, at } if at == path => format!("{subject} is closed to {user}"),
        PathDefect::Closed { user, at } => {
            format!("{subject} is in {at}, which is closed to {user}")
        }
        PathDefect::NotExecutable => format!("{subject} is not executable"),
        PathDefect::NoExec => format!("{subject} is where nothing may be executed (noexec)"),
        PathDefect::PlainText => format!("{subject} is empty, or a script without a #! line"),
        PathDefect::NotADirectory => format!("{subject} is not a directory"),
        PathDefect::IsADirectory => format!("{subject} is a directory"),
        PathDefect::ReadOnly => format!("{subject} is on a read-only file system"),
        PathDefect::DirectoryGone => format!("the directory of {subject} is gone"),
        PathDefect::GoesWithTheStop => format!("{subject} goes with the stop"),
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
        words::agree(pids, "remains", "remain")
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
        words::span(limit.interval)
    )
}
