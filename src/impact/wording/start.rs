//! Why a unit does or does not run again.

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

/// Why it is reached, and whether it starts again.
pub fn other_unit(host: &Host, one: &AffectedUnit) -> String {
    let reached = job::because(host, &one.unit, &one.because);
    match (one.start.as_ref().map(StartChecks::prognosis), &one.revived_by) {
        (Some(StartVerdict::Fails(_, found)), _) => {
            format!("{reached}; it stays down, as {}", obstacle(host, found))
        }
        (Some(StartVerdict::Open(found)), _) => {
            format!("{reached}; it may stay down, as {}", doubt(host, found))
        }
        (Some(StartVerdict::Unread(gap)), _) => {
            format!("{reached}; it may stay down, as {}", unread(gap))
        }
        (Some(StartVerdict::Runs) | None, Some(cause)) => {
            format!("{reached}; it starts again, as {}", job::because(host, &one.unit, cause))
        }
        (Some(StartVerdict::Runs) | None, None) => reached,
    }
}

/// `None` if it does just what was asked.
pub fn comes_back_because(host: &Host, named: &NamedUnit) -> Option<String> {
    Some(match &named.comes_back {
        ComesBack::Yes(assurance) => match assurance.how() {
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

        ComesBack::No(WhyItStaysDown::Fails(found)) => obstacle(host, found),
        ComesBack::Unknown(Uncertainty::JobsUnknown) => "what decides it could not be read".into(),
        ComesBack::Unknown(Uncertainty::Unread(gap)) => unread(gap),
        ComesBack::Unknown(Uncertainty::Open(found)) => doubt(host, found),
    })
}

pub fn unread(gap: &Gap) -> String {
    format!("this could not be read: {}", gap.what())
}

pub fn obstacle(host: &Host, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::NothingToStart => "a scope has nothing to start".into(),
        Obstacle::StopNeverEnds => "the stop never ends".into(),
        Obstacle::ConditionsFalse(lines) | Obstacle::AssertsFalse(lines) => {
            format!("{} {} false now", words::list(lines), words::agree(lines, "is", "are"))
        }

        Obstacle::NoAccount(account) => format!("{account} does not exist"),
        Obstacle::Path(found) => bad_path(found),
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
        Obstacle::Leftovers(pids) => leftovers(host, pids),
        Obstacle::Held { what, by } => held(host, what, by),
        Obstacle::Requirement { edge, unit, .. } => requirement(*edge, unit, true),
    }
}

pub fn doubt(host: &Host, doubt: &Doubt) -> String {
    match doubt {
        Doubt::Unexamined => "its start settings could not be read".into(),
        Doubt::Conditions(lines) => {
            let why = lines.iter().find_map(|line| line.test.failure());
            let why =
                why.map_or_else(|| "a stop command may change it".into(), ToString::to_string);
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
        Doubt::Path(found, why) => format!("{}, though {}", bad_path(found), excuse(why)),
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
        Doubt::LeftoversMayExit(pids) => leftovers(host, pids),
        Doubt::MayBeHeld { what, by } => format!(
            "{}, unless the stop ends {}",
            held(host, what, by),
            words::agree(by, "it", "them")
        ),
        Doubt::StartLimitSpent(limit) => limit_may_be_spent(*limit),
        Doubt::StartsUncounted(limit) => {
            format!("it was restarted just now, and {}", limit_may_be_spent(*limit))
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
        Doubt::Requirement { edge, unit, is_down } => requirement(*edge, unit, *is_down),
    }
}

fn bad_path(BadPath { path, purpose, defect }: &BadPath) -> String {
    let what = match purpose {
        PathPurpose::Executable => format!("its executable {path}"),
        PathPurpose::InterpreterOf(script) => format!("the interpreter {path} of {script}"),
        PathPurpose::Script => format!("its script {path}"),
        PathPurpose::Setting(key) => format!("its {key} {path}"),
        PathPurpose::MadeDirectory => format!("{path}, which systemd makes for it,"),
    };
    match defect {
        PathDefect::Gone => format!("{what} is gone"),
        PathDefect::HiddenBy(key) => format!("{what} is hidden by {key}="),
        PathDefect::Closed { user, at } if at == path => format!("{what} is closed to {user}"),
        PathDefect::Closed { user, at } => format!("{what} is in {at}, which is closed to {user}"),
        PathDefect::NotExecutable => format!("{what} is not executable"),
        PathDefect::NoExec => format!("{what} is where nothing may be executed (noexec)"),
        PathDefect::PlainText => format!("{what} is empty, or a script without a #! line"),
        PathDefect::NotADirectory => format!("{what} is not a directory"),
        PathDefect::IsADirectory => format!("{what} is a directory"),
        PathDefect::ReadOnly => format!("{what} is on a read-only file system"),
        PathDefect::DirectoryGone => format!("the directory of {what} is gone"),
        PathDefect::GoesWithTheStop => format!("{what} goes with the stop"),
    }
}

fn excuse(excuse: &WhyPathMayWork) -> String {
    match excuse {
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

fn leftovers(host: &Host, pids: &[Pid]) -> String {
    format!(
        "with SendSIGKILL=no, systemd refuses to start it while {} {}",
        host.labels(pids),
        words::agree(pids, "remains", "remain")
    )
}

fn held(host: &Host, what: &HeldResource, by: &[Pid]) -> String {
    match what {
        HeldResource::Address(address) => format!("{} would still hold {address}", host.labels(by)),
        HeldResource::Lock(path) => {
            format!("{} would still hold the lock on {path}", host.labels(by))
        }
    }
}

fn requirement(edge: Edge, unit: &UnitId, is_down: bool) -> String {
    let state = if is_down { "will not be running" } else { "may not start" };
    format!("it has {edge}={}, and that {state}", unit.name())
}

fn limit_may_be_spent(limit: StartLimit) -> String {
    format!(
        "its limit of {} in {} may be spent",
        words::count(limit.burst as usize, "start", "starts"),
        words::span(limit.interval)
    )
}
