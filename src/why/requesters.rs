//! Finds the *requester*: the user and the command that asked for the job that ended a unit's run.
//! systemd does not log that.
//!
//! Only evidence that names the request counts, and being close in time is not enough. From the
//! strongest to the weakest, the evidence is:
//!
//! 1. a record that the service `unitscope watch` wrote when it saw the command;
//! 2. the entry that an action, such as `unitscope restart`, wrote when it asked;
//! 3. a command that sudo or cron logged;
//! 4. the command line of a service that was starting.
//!
//! Throughout, `period` holds the journal's entries from around the ending, oldest first, and times
//! are microseconds since the epoch. Other units' settings only add detail, so they are read with
//! `ignoring_gaps`: a failure to read them does not make the answer incomplete.

use std::collections::BTreeSet;

use super::SECOND;
use super::dependency_chain::DependencyLink;
use super::logged_commands::{self, LoggedCommand};
use super::manager_message::ManagerMessage;
use super::records::{self, REQUEST_ENTRY_LAG};
use super::runs::{self, EndKind, RunEnding};
use crate::host::{Edge, Exec, JournalEntry, Manager, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::requests::{JobRequest, Verb};
use crate::store::journal_record::Requester;
use crate::store::own_entry::{self, OwnEntryKind};

/// The longest time from a command's line in the journal to the job that the command asks for,
/// unless the command is known to have waited.
pub const REQUEST_WINDOW: u64 = 10 * SECOND;

/// The most services that are looked at as possible requesters.
const STARTING_SERVICE_LIMIT: usize = 20;

/// Returns who asked for the job behind an ending. `chain` holds the units through which the job
/// arrived, nearest first. Only their records of `watch` are tried here, because the caller has
/// already tried the record for `unit` itself.
pub fn find(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    chain: &[DependencyLink],
    period: &[JournalEntry],
) -> Option<Requester> {
    if ending.job.is_some()
        && let Some(requester) = find_in_watch_records(chain, period)
    {
        return Some(requester);
    }
    let request = OriginalRequest::infer(unit, ending, chain);
    find_in_action_entries(&request, period)
        .or_else(|| find_in_logged_commands(inquiry, &request, period))
        .or_else(|| find_in_starting_services(inquiry, &request, period))
}

/// Fills in the timer that starts the service in which the requester ran, if there is such a timer.
pub fn with_timer(inquiry: &Inquiry, requester: Requester) -> Requester {
    let unit = requester.unit.as_ref().and_then(|name| UnitId::new(Manager::System, name));
    let timer = unit
        .filter(|unit| unit.kind() == UnitKind::Service)
        .and_then(|service| triggering_timer(inquiry, &service));
    Requester { timer: timer.map(|timer| timer.name().into()), ..requester }
}

/// Returns, in words, the package managers and the oneshot services that were running when an
/// ending began. Any of them may have asked for the job, but none names the request.
pub fn concurrent_activity(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    period: &[JournalEntry],
) -> Vec<String> {
    let mut activity = Vec::new();
    for command in logged_commands::running_at(&inquiry.host.machine, ending.began_at, period) {
        if command.runs_package_manager() {
            activity.push(format!("{}'s `sudo {}`", command.user, command.line));
        }
    }
    for service in services_starting_at(ending.began_at, period) {
        if service == *unit || service.manager != Manager::System {
            continue;
        }
        let settings = inquiry.ignoring_gaps(|| inquiry.stop_settings(&service));
        if settings.is_some_and(|settings| !settings.is_daemon()) {
            activity.push(match triggering_timer(inquiry, &service) {
                Some(timer) => format!("{service} (the job of {})", timer.name()),
                None => service.to_string(),
            });
        }
    }
    activity
}

/// The request from which an ending must have come.
struct OriginalRequest<'a> {
    /// The unit that the request named, which is at the far end of the chain of dependencies.
    unit: &'a UnitId,
    /// What may have been asked of that unit. The list is empty if no request explains the ending.
    verbs: &'static [Verb],
    /// When the first job in the chain began.
    job_began_at: u64,
}

impl<'a> OriginalRequest<'a> {
    fn infer(unit: &'a UnitId, ending: &RunEnding, chain: &'a [DependencyLink]) -> Self {
        let chain_endings = chain.iter().filter_map(|link| link.ending.as_ref());
        let job_began_at = chain_endings.map(job_start_time).fold(job_start_time(ending), u64::min);

        let (unit, verbs) = if ending.failed_start.is_some() {
            // A requirement that fails was pulled in by this unit's start, so the request named
            // this unit and not the far end of the chain.
            (unit, verbs_causing(EndKind::StartFailed))
        } else if let Some(link) = chain.last() {
            let verbs = match &link.ending {
                Some(link_ending) => verbs_causing(link_ending.kind()),
                None if link.edge == Edge::Conflicts => &[Verb::Start, Verb::Restart],
                None => verbs_causing(ending.kind()),
            };
            (&link.unit, verbs)
        } else {
            (unit, verbs_causing(ending.kind()))
        };
        Self { unit, verbs, job_began_at }
    }

    /// Returns whether a line of shell makes this request.
    fn is_made_by(&self, inquiry: &Inquiry, line: &str) -> bool {
        JobRequest::parse_shell_line(line).iter().any(|request| {
            self.verbs.contains(&request.verb) && request.names_unit(inquiry, self.unit)
        })
    }

    /// Returns whether the command changes the package that bears the unit's name. A package's
    /// scripts stop or restart the service of that name.
    fn is_made_by_package_manager(&self, command: &LoggedCommand) -> bool {
        self.verbs.iter().any(|verb| matches!(verb, Verb::Stop | Verb::Restart))
            && command.changes_package(self.unit.stem())
    }

    /// Returns whether a request made at `asked_at` was still unanswered when the job began. One
    /// request explains only one job, so an ending in between would have used the request up.
    fn is_first_job_since(&self, asked_at: u64, period: &[JournalEntry]) -> bool {
        // A request for a start is used up by an ending without a stop or restart job, such as a
        // failed start. Any other request is used up by an ending with such a job.
        let is_start = self.verbs.contains(&Verb::Start);
        !runs::endings(self.unit, period).iter().any(|ending| {
            asked_at <= ending.began_at
                && ending.ended_at < self.job_began_at
                && ending.job.is_none() == is_start
        })
    }
}

/// Returns when the job behind an ending began. A start job that fails began with the run.
fn job_start_time(ending: &RunEnding) -> u64 {
    match ending.run_started_at {
        Some(started_at) if ending.failed_start.is_some() => started_at,
        _ => ending.began_at,
    }
}

/// Returns the requests that can lead to an ending of this kind.
fn verbs_causing(kind: EndKind) -> &'static [Verb] {
    match kind {
        EndKind::Stop => &[Verb::Stop],
        EndKind::Restart => &[Verb::Restart],
        EndKind::Killed => &[Verb::Kill],
        EndKind::StartFailed | EndKind::Skipped => &[Verb::Start, Verb::Restart],
        EndKind::Exit | EndKind::Oom | EndKind::Timeout | EndKind::Watchdog => &[],
    }
}

/// Returns the requester that `watch` recorded for a unit in the chain, trying the far end first.
fn find_in_watch_records(chain: &[DependencyLink], period: &[JournalEntry]) -> Option<Requester> {
    chain.iter().rev().find_map(|link| {
        records::watch_record(&link.unit, link.ending.as_ref()?, period)?.requester
    })
}

/// Returns the operator who made the request with `unitscope restart` or `unitscope stop`.
fn find_in_action_entries(request: &OriginalRequest, period: &[JournalEntry]) -> Option<Requester> {
    let entry = period.iter().rfind(|entry| {
        let verb = match own_entry::kind(entry) {
            Some(OwnEntryKind::RestartRequest) => Verb::Restart,
            Some(OwnEntryKind::StopRequest) => Verb::Stop,
            _ => return false,
        };
        entry.at <= request.job_began_at + REQUEST_ENTRY_LAG
            && request.job_began_at < entry.at + REQUEST_WINDOW
            && request.verbs.contains(&verb)
            && own_entry::is_about(entry, request.unit)
            && request.is_first_job_since(entry.at, period)
    })?;
    Some(Requester {
        user: own_entry::operator_name(entry)?.into(),
        pid: entry.pid,
        command: entry.command.as_ref().map_or_else(|| "unitscope".into(), ToString::to_string),
        unit: entry.unit.as_ref().map(|unit| unit.name().into()),
        is_certain: true,
        ..Requester::default()
    })
}

/// Returns the user whose command, as sudo or cron logged it, makes the request.
fn find_in_logged_commands(
    inquiry: &Inquiry,
    request: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    let job_began_at = request.job_began_at;
    let commands = logged_commands::running_at(&inquiry.host.machine, job_began_at, period);
    let LoggedCommand { entry, user, line } = commands.into_iter().find(|command| {
        // A job can wait a long time for other jobs, and systemctl waits with the job.
        let is_in_time = job_began_at < command.entry.at + REQUEST_WINDOW
            || command.finish_times(period).any(|finished_at| finished_at >= job_began_at);
        let names_request = is_in_time
            && request.is_made_by(inquiry, command.line)
            && request.is_first_job_since(command.entry.at, period);
        names_request || request.is_made_by_package_manager(command)
    })?;
    Some(Requester {
        user: user.into(),
        pid: entry.pid,
        command: line.into(),
        unit: entry.unit.as_ref().map(|unit| unit.name().into()),
        ..Requester::default()
    })
}

/// Returns the service, such as a timer's, whose ExecStartPre or ExecStart makes the request.
fn find_in_starting_services(
    inquiry: &Inquiry,
    request: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    services_starting_at(request.job_began_at, period).into_iter().find_map(|service| {
        let start = inquiry.ignoring_gaps(|| inquiry.start_settings(&service))?;
        if service.manager != request.unit.manager {
            return None;
        }
        let mut lines = start.exec_start_pre.iter().chain(&start.exec_start).map(unquoted_line);
        let command = lines.find(|line| request.is_made_by(inquiry, line))?;

        // A service without User= runs as its manager's user, which is root for the system.
        let user = match start.accounts.iter().find(|account| account.key.as_str() == "User") {
            Some(account) => account.name.to_string(),
            None => inquiry.host.machine.user_name(service.manager.uid().unwrap_or(0)),
        };
        Some(Requester { user, command, unit: Some(service.name().into()), ..Requester::default() })
    })
}

/// Returns a command's words joined by spaces, as a log would show them.
fn unquoted_line(exec: &Exec) -> String {
    exec.args.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Returns the services whose start was in progress at `time`, newest first. A service of
/// Type=simple starts in an instant, so it counts for one second after its start.
fn services_starting_at(time: u64, period: &[JournalEntry]) -> Vec<UnitId> {
    let mut starting: Vec<UnitId> = Vec::new();
    let mut logged_as_starting = BTreeSet::new();
    for entry in period.iter().filter(|entry| entry.at <= time) {
        for service in entry.subjects().filter(|unit| unit.kind() == UnitKind::Service) {
            let is_starting = match ManagerMessage::parse(entry) {
                Some(ManagerMessage::Starting) => {
                    logged_as_starting.insert(service.clone());
                    true
                }
                Some(ManagerMessage::Started) => {
                    let is_instant = !logged_as_starting.remove(&service);
                    is_instant && time <= entry.at + SECOND
                }
                Some(ManagerMessage::StartJobFailed(_) | ManagerMessage::Result(_)) => false,
                _ => continue,
            };
            starting.retain(|earlier| *earlier != service);
            if is_starting {
                starting.push(service);
            }
        }
    }
    starting.into_iter().rev().take(STARTING_SERVICE_LIMIT).collect()
}

fn triggering_timer<'h>(inquiry: &Inquiry<'h>, service: &UnitId) -> Option<&'h UnitId> {
    let mut triggers =
        inquiry.ignoring_gaps(|| inquiry.dependencies(service))?.units(Edge::TriggeredBy);
    triggers.find(|trigger| trigger.kind() == UnitKind::Timer)
}
