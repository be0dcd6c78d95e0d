//! Why a unit does or does not run again.

use super::job;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::comes_back::{Absence, Activator, ComesBack, Return, Uncertainty};
use crate::forecast::effects::Named;
use crate::forecast::scenario::Action;
use crate::forecast::start::{
    BadPath, Defect, Doubt, Excuse, Held, Obstacle, Outlook, Prognosis, Purpose, StartLimit,
};
use crate::host::{Edge, Exec, Host, Pid, Restart, UnitId, UnitKind};
use crate::query::Gap;
use crate::text::words;

/// Why it is reached, and whether it starts again.
pub fn other_unit(host: &Host, one: &AffectedUnit) -> String {
    let reached = job::because(host, &one.unit, &one.because);
    match (one.start.as_ref().map(Outlook::prognosis), &one.revived_by) {
        (Some(Prognosis::Fails(_, found)), _) => {
            format!("{reached}; it stays down, as {}", obstacle(host, found))
        }
        (Some(Prognosis::Open(found)), _) => {
            format!("{reached}; it may stay down, as {}", doubt(host, found))
        }
        (Some(Prognosis::Unread(gap)), _) => {
            format!("{reached}; it may stay down, as {}", unread(gap))
        }
        (Some(Prognosis::Runs) | None, Some(cause)) => {
            format!("{reached}; it starts again, as {}", job::because(host, &one.unit, cause))
        }
        (Some(Prognosis::Runs) | None, None) => reached,
    }
}

/// `None` if it does just what was asked.
pub fn comes_back_because(host: &Host, named: &Named) -> Option<String> {
    Some(match &named.comes_back {
        ComesBack::Yes(assurance) => match assurance.how() {
            Return::Started => return None,
            Return::StaysUp => "it stays up".into(),
            Return::Revived(cause) => job::because(host, &named.unit, cause),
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
        ComesBack::No(Absence::StaysDown) => "it stays down".into(),
        ComesBack::No(Absence::Stopped(_)) if named.action == Action::Stop => return None,
        ComesBack::No(Absence::Stopped(cause))
        | ComesBack::Unknown(Uncertainty::MayStop(cause)) => job::because(host, &named.unit, cause),
        ComesBack::No(Absence::NotRestarted(Restart::No)) => "it has Restart=no".into(),
        ComesBack::No(Absence::NotRestarted(policy)) => {
            format!("Restart={policy} does not restart it after such an end")
        }
        ComesBack::No(Absence::ActiveWithoutMain) => {
            "the unit stays active without its daemon, so nothing starts that again".into()
        }

        ComesBack::No(Absence::Fails(found)) => obstacle(host, found),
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
        Purpose::Executable => format!("its executable {path}"),
        Purpose::InterpreterOf(script) => format!("the interpreter {path} of {script}"),
        Purpose::Script => format!("its script {path}"),
        Purpose::Setting(key) => format!("its {key} {path}"),
        Purpose::MadeDirectory => format!("{path}, which systemd makes for it,"),
    };
    match defect {
        Defect::Gone => format!("{what} is gone"),
        Defect::HiddenBy(key) => format!("{what} is hidden by {key}="),
        Defect::Closed { user, at } if at == path => format!("{what} is closed to {user}"),
        Defect::Closed { user, at } => format!("{what} is in {at}, which is closed to {user}"),
        Defect::NotExecutable => format!("{what} is not executable"),
        Defect::NoExec => format!("{what} is where nothing may be executed (noexec)"),
        Defect::PlainText => format!("{what} is empty, or a script without a #! line"),
        Defect::NotADirectory => format!("{what} is not a directory"),
        Defect::IsADirectory => format!("{what} is a directory"),
        Defect::ReadOnly => format!("{what} is on a read-only file system"),
        Defect::DirectoryGone => format!("the directory of {what} is gone"),
        Defect::GoesWithTheStop => format!("{what} goes with the stop"),
    }
}

fn excuse(excuse: &Excuse) -> String {
    match excuse {
        Excuse::EarlierCommand => "an earlier command may see to that".into(),
        Excuse::PulledIn(unit) => format!("{}, which starts first, may provide it", unit.name()),
        Excuse::UserManager => "a user's manager may run it without its sandbox".into(),
        Excuse::UnknownGroups => "that user may have groups that are not in /etc/group".into(),
        Excuse::MayBePrivileged => {
            "this systemd does not tell whether the command runs as root".into()
        }
        Excuse::PamSetsPath => "PAM may give it another PATH".into(),
    }
}

fn leftovers(host: &Host, pids: &[Pid]) -> String {
    format!(
        "with SendSIGKILL=no, systemd refuses to start it while {} {}",
        host.labels(pids),
        words::agree(pids, "remains", "remain")
    )
}

fn held(host: &Host, what: &Held, by: &[Pid]) -> String {
    match what {
        Held::Address(address) => format!("{} would still hold {address}", host.labels(by)),
        Held::Lock(path) => format!("{} would still hold the lock on {path}", host.labels(by)),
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
