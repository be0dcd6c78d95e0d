//! Who asked for a job. Only evidence that names the request counts: being close in time is not enough.

use std::collections::BTreeSet;

use super::SECOND;
use super::dependency_chain::DependencyLink;
use super::notice::ManagerMessage;
use super::runs::{self, EndKind, RunEnding};
use crate::host::{Edge, Exec, JournalEntry, Manager, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::programs::PACKAGE_MANAGERS;
use crate::query::requests::{JobRequest, Verb, commands_in};
use crate::store::journal_record::{self, JournalRecord, Requester};

/// From a command's line in the journal to the job that it asks for.
const PROMPTLY: u64 = 10 * SECOND;

/// A command that sudo or cron ran as root.
struct Logged<'e> {
    entry: &'e JournalEntry,
    user: String,
    line: &'e str,
}

fn is_sudo(entry: &JournalEntry) -> bool {
    entry.field("SYSLOG_IDENTIFIER") == Some("sudo")
}

/// sudo writes as the user who runs it, so a line can speak of that user alone. The executable shows that it really is
/// sudo; where journald was too late for that, root's group on another line of that PID does.
fn logged<'e>(
    inquiry: &Inquiry,
    entry: &'e JournalEntry,
    period: &[JournalEntry],
) -> Option<Logged<'e>> {
    let uid = entry.uid?;
    if !is_sudo(entry) {
        let is_cron =
            uid == 0 && matches!(entry.field("SYSLOG_IDENTIFIER"), Some("CRON" | "CROND"));
        let line = entry.text().strip_prefix("(root) CMD (")?.strip_suffix(')')?;
        return is_cron.then(|| Logged { entry, user: "root".into(), line });
    }
    let (user, rest) = entry.text().trim_start().split_once(" : ")?;
    let (circumstances, line) = rest.split_once(" ; COMMAND=")?;
    // A refusal gives its reason first.
    let was_run = circumstances.split(" ; ").all(|part| part.contains('='))
        && circumstances.split(" ; ").any(|part| part == "USER=root");
    let machine = &inquiry.host.machine;
    let is_own_name =
        machine.uid_of(user).map_or(!machine.users.contains_key(&uid), |named| named == uid);
    let is_real = entry.executable.as_ref().is_some_and(|path| {
        matches!(path.keyword(), "/usr/bin/sudo" | "/bin/sudo" | "/usr/bin/sudo.ws")
    }) || period.iter().any(|other| {
        other.pid == entry.pid
            && other.gid == Some(0)
            && is_sudo(other)
            && other.at.abs_diff(entry.at) < SECOND
    });
    (was_run && (uid == 0 || is_own_name && is_real)).then(|| Logged {
        entry,
        user: user.into(),
        line,
    })
}

/// Whether a snapshot needs this entry's words in order to find an asker.
pub fn is_evidence(entry: &JournalEntry) -> bool {
    let line = entry.text().split_once("COMMAND=").or_else(|| entry.text().split_once("CMD ("));
    let is_a_request = |(_, line): (&str, &str)| {
        !JobRequest::all_in(line).is_empty() || package_run(line).is_some()
    };
    journal_record::is_ours(entry)
        || matches!(entry.field("SYSLOG_IDENTIFIER"), Some("sudo" | "CRON" | "CROND"))
            && (line.is_some_and(is_a_request) || ends_a_session(entry))
}

fn ends_a_session(entry: &JournalEntry) -> bool {
    entry.text().contains("(sudo:session): session closed")
}

/// The arguments of a package manager.
fn package_run(line: &str) -> Option<Vec<&str>> {
    let is_one = |words: &Vec<&str>| {
        words.first().is_some_and(|first| {
            PACKAGE_MANAGERS.contains(&first.rsplit('/').next().unwrap_or(first))
        })
    };
    commands_in(line).into_iter().find(is_one)
}

/// The request that a job must have come from: the unit at the far end of the chain, and what was asked of it.
struct OriginalRequest<'o> {
    unit: &'o UnitId,
    verbs: &'static [Verb],
    /// When the first of the chain's jobs began.
    at: u64,
}

impl<'o> OriginalRequest<'o> {
    fn of(unit: &'o UnitId, end: &RunEnding, chain: &'o [DependencyLink]) -> Self {
        let ends = chain.iter().filter_map(|carrier| carrier.end.as_ref());
        let began = |end: &RunEnding| {
            if end.failed_start.is_some() {
                end.run_began_at.unwrap_or(end.began_at)
            } else {
                end.began_at
            }
        };
        let at = ends.chain([end]).map(began).min().unwrap_or(end.began_at);
        let (named, kind) = match chain.last() {
            // A requirement that fails has been pulled in by this unit's start, and not the other way round.
            _ if end.failed_start.is_some() => (unit, Some(EndKind::StartFailed)),
            Some(carrier) => (
                &carrier.unit,
                carrier
                    .end
                    .as_ref()
                    .map(RunEnding::kind)
                    .or((carrier.edge != Edge::Conflicts).then(|| end.kind())),
            ),
            None => (unit, Some(end.kind())),
        };
        let verbs: &[Verb] = match kind {
            Some(EndKind::Stop) => &[Verb::Stop],
            Some(EndKind::Restart) => &[Verb::Restart],
            Some(EndKind::Killed) => &[Verb::Kill],
            Some(EndKind::StartFailed | EndKind::Skipped) | None => &[Verb::Start, Verb::Restart],
            Some(EndKind::Exit | EndKind::Oom | EndKind::Timeout | EndKind::Watchdog) => &[],
        };
        Self { unit: named, verbs, at }
    }

    fn is_in(&self, inquiry: &Inquiry, line: &str) -> bool {
        let mut requests = JobRequest::all_in(line).into_iter();
        requests
            .any(|request| self.verbs.contains(&request.verb) && request.names(inquiry, self.unit))
    }

    /// A package's script restarts the service that bears its name.
    fn is_package_in(&self, line: &str) -> bool {
        let is_it = |word: &&str| {
            word.rsplit('/').next().and_then(|file| file.split(['_', '=']).next())
                == Some(self.unit.stem())
        };
        self.verbs.iter().any(|verb| matches!(verb, Verb::Stop | Verb::Restart))
            && package_run(line).is_some_and(|words| {
                let changes = |word: &&str| {
                    "install reinstall upgrade update remove purge erase -i --install -U -Uvh"
                        .split(' ')
                        .any(|verb| verb == *word)
                };
                words.iter().any(changes) && words[1..].iter().any(is_it)
            })
    }

    /// One request explains one job, so nothing must have happened to the unit in between.
    fn is_first_since(&self, at: u64, period: &[JournalEntry]) -> bool {
        let is_a_start = self.verbs.contains(&Verb::Start);
        let is_between = |end: &RunEnding| {
            at <= end.began_at && end.at < self.at && end.job.is_none() == is_a_start
        };
        !runs::ends(self.unit, period).iter().any(is_between)
    }
}

/// Adds the timer whose job the asker ran in.
pub fn with_timer(inquiry: &Inquiry, asker: Requester) -> Requester {
    let unit = asker.unit.as_ref().and_then(|name| UnitId::new(Manager::System, name));
    let timer = unit
        .filter(|unit| unit.kind() == UnitKind::Service)
        .and_then(|unit| timer_of(inquiry, &unit));
    Requester { timer: timer.map(|timer| timer.name().into()), ..asker }
}

pub fn of(
    inquiry: &Inquiry,
    unit: &UnitId,
    end: &RunEnding,
    chain: &[DependencyLink],
    period: &[JournalEntry],
) -> Option<Requester> {
    let origin = OriginalRequest::of(unit, end, chain);
    let seen = chain.iter().rev().find_map(|carrier| {
        let theirs = carrier.end.as_ref().filter(|_| end.job.is_some())?;
        record_of(&carrier.unit, theirs, period)?.asked_by
    });
    seen.or_else(|| by_an_action(&origin, period))
        .or_else(|| by_a_command(inquiry, &origin, period))
        .or_else(|| by_a_unit(inquiry, &origin, period))
}

/// What `watch` wrote about this end.
pub fn record_of(
    unit: &UnitId,
    end: &RunEnding,
    entries: &[JournalEntry],
) -> Option<JournalRecord> {
    let own = entries.iter().filter(|entry| {
        entry.at >= end.began_at
            && entry.field("UNITSCOPE_ACTION") == Some("watch")
            && journal_record::subject(entry).as_ref() == Some(unit)
    });
    let distance = |record: &JournalRecord| {
        record.at.map(|at| at.saturating_sub(end.at).max(end.began_at.saturating_sub(at)))
    };
    own.filter_map(JournalRecord::of)
        .filter(|record| distance(record).is_some_and(|apart| apart < SECOND))
        .min_by_key(distance)
}

fn by_an_action(origin: &OriginalRequest, period: &[JournalEntry]) -> Option<Requester> {
    let entry = period.iter().rev().find(|entry| {
        let verb = match entry.field("UNITSCOPE_ACTION") {
            Some("restart") => Verb::Restart,
            Some("stop") => Verb::Stop,
            _ => return false,
        };
        entry.at <= origin.at + SECOND / 10
            && origin.at < entry.at + PROMPTLY
            && origin.verbs.contains(&verb)
            && journal_record::subject(entry).as_ref() == Some(origin.unit)
            && entry.text().contains(" asked for a ")
            && origin.is_first_since(entry.at, period)
    })?;
    let user = entry.field("UNITSCOPE_USER")?;
    let user = user.split_once("(SUDO_USER=").map_or(user, |(_, name)| name.trim_end_matches(')'));
    Some(Requester {
        user: user.into(),
        pid: entry.pid,
        command: entry.command.as_ref().map_or_else(|| "unitscope".into(), ToString::to_string),
        unit: entry.unit.as_ref().map(|unit| unit.name().into()),
        certain: true,
        ..Requester::default()
    })
}

/// The commands that had begun by then, and that sudo had not seen end. Newest first.
fn commands_at<'e>(inquiry: &Inquiry, at: u64, period: &'e [JournalEntry]) -> Vec<Logged<'e>> {
    let has_ended = |found: &Logged| {
        // With --no-block the job comes a moment after.
        let is_its_end = |entry: &JournalEntry| {
            entry.pid == found.entry.pid
                && ends_a_session(entry)
                && found.entry.at < entry.at
                && entry.at + SECOND < at
        };
        period.iter().any(is_its_end)
    };
    let before = period.iter().rev().filter(|entry| entry.at <= at);
    before
        .filter_map(|entry| logged(inquiry, entry, period))
        .filter(|found| !has_ended(found))
        .collect()
}

fn by_a_command(
    inquiry: &Inquiry,
    origin: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    let Logged { entry, user, line } =
        commands_at(inquiry, origin.at, period).into_iter().find(|found| {
            // A job can wait long for others, and systemctl waits with it.
            let has_waited = || {
                period.iter().any(|entry| {
                    entry.pid == found.entry.pid && ends_a_session(entry) && entry.at >= origin.at
                })
            };
            let is_request = (origin.at < found.entry.at + PROMPTLY || has_waited())
                && origin.is_in(inquiry, found.line)
                && origin.is_first_since(found.entry.at, period);
            is_request || is_sudo(found.entry) && origin.is_package_in(found.line)
        })?;
    Some(Requester {
        user,
        pid: entry.pid,
        command: line.into(),
        unit: entry.unit.as_ref().map(|unit| unit.name().into()),
        ..Requester::default()
    })
}

/// The services whose start had begun by then and had not ended, or that had only just started. Newest first.
fn starting_at(at: u64, period: &[JournalEntry]) -> Vec<UnitId> {
    let (mut starting, mut announced): (Vec<(UnitId, u64)>, BTreeSet<UnitId>) = Default::default();
    for entry in period.iter().filter(|entry| entry.at <= at) {
        for unit in entry.subjects().filter(|unit| unit.kind() == UnitKind::Service) {
            let until = match ManagerMessage::of(entry) {
                Some(ManagerMessage::Starting) => {
                    announced.insert(unit.clone());
                    u64::MAX
                }
                Some(ManagerMessage::Started) if !announced.remove(&unit) => entry.at + SECOND,
                Some(
                    ManagerMessage::Started
                    | ManagerMessage::NotStarted(_)
                    | ManagerMessage::Result(_),
                ) => 0,
                _ => continue,
            };
            starting.retain(|(known, _)| *known != unit);
            starting.extend((until >= at).then_some((unit, until)));
        }
    }
    starting.into_iter().rev().take(20).map(|(unit, _)| unit).collect()
}

/// A service, such as a timer's, whose own command line is the request.
fn by_a_unit(
    inquiry: &Inquiry,
    origin: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    starting_at(origin.at, period).into_iter().find_map(|unit| {
        let start = inquiry
            .optional(|| inquiry.start(&unit))
            .filter(|_| unit.manager == origin.unit.manager)?;
        let line_of =
            |exec: &Exec| exec.args.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let command = start
            .exec_start_pre
            .iter()
            .chain(&start.exec_start)
            .map(line_of)
            .find(|line| origin.is_in(inquiry, line))?;
        let account = start.accounts.iter().find(|account| account.key.keyword() == "User");
        let user = account.map_or_else(
            || inquiry.host.machine.user_name(unit.manager.uid().unwrap_or(0)),
            |account| account.name.to_string(),
        );
        Some(Requester { user, command, unit: Some(unit.name().into()), ..Requester::default() })
    })
}

/// What else was going on, which names no request: package runs and timers' jobs.
pub fn meanwhile(
    inquiry: &Inquiry,
    unit: &UnitId,
    end: &RunEnding,
    period: &[JournalEntry],
) -> Vec<String> {
    let commands = commands_at(inquiry, end.began_at, period).into_iter();
    let upgrades =
        commands.filter(|found| is_sudo(found.entry) && package_run(found.line).is_some());
    let is_a_job = |other: &UnitId| {
        other != unit
            && other.manager == Manager::System
            && inquiry
                .optional(|| inquiry.stop_settings(other))
                .is_some_and(|settings| !settings.is_daemon())
    };
    let jobs = starting_at(end.began_at, period).into_iter().filter(is_a_job);
    (upgrades.map(|found| format!("{}'s `sudo {}`", found.user, found.line)))
        .chain(jobs.map(|job| {
            timer_of(inquiry, &job).map_or_else(
                || job.to_string(),
                |timer| format!("{job} (the job of {})", timer.name()),
            )
        }))
        .collect()
}

fn timer_of<'h>(inquiry: &Inquiry<'h>, unit: &UnitId) -> Option<&'h UnitId> {
    let mut triggers = inquiry.optional(|| inquiry.dependencies(unit))?.by(Edge::TriggeredBy);
    triggers.find(|trigger| trigger.kind() == UnitKind::Timer)
}
