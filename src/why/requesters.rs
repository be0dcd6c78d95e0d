//! Finds the *requester*: the user and the command that asked for the job that ended a unit's run.
//! systemd does not log that.
//!
//! Only evidence that names the request counts, and being close in time is not enough. From the
//! strongest to the weakest, the evidence is:
//!
//! 1. a record that the service `unitscope watch` wrote when it saw the command;
//! 2. the entry that an action, such as `unitscope restart`, wrote when it asked;
//! 3. a command that sudo, cron or Ansible logged;
//! 4. the command line of a service that was starting;
//! 5. the log of dpkg or dnf, if the unit's own package was being changed.
//!
//! Throughout, `period` holds the journal's entries from around the ending, oldest first, and times
//! are microseconds since the epoch. Other units' settings only add detail, so they are read with
//! `ignoring_gaps`: a failure to read them does not make the answer incomplete.

use std::collections::BTreeSet;

use super::SECOND;
use super::dependency_chain::DependencyLink;
use super::logged_commands::{self, LoggedCommand};
use super::logged_runs;
use super::manager_message::ManagerMessage;
use super::records::{self, REQUEST_ENTRY_LAG};
use super::runs::{EndKind, RunEnding};
use crate::host::known_programs::PACKAGE_MANAGERS;
use crate::host::{Edge, Exec, JournalEntry, Manager, PackageChange, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::requests::{JobRequest, Verb};
use crate::store::journal_record::Requester;
use crate::store::own_entry::{self, OwnEntryKind};
use crate::text::words;

/// The longest time from a command's line in the journal to the job that the command asks for,
/// unless the command is known to have waited.
pub const REQUEST_WINDOW: u64 = 10 * SECOND;

/// The most characters of a command that is named as concurrent activity.
const COMMAND_LIMIT: usize = 120;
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
    find_in_action_entries(&request, period).or_else(|| infer(inquiry, &request, period))
}

/// Returns who asked for the start of the unit that began at this time.
pub fn find_for_start(
    inquiry: &Inquiry,
    unit: &UnitId,
    began_at: u64,
    period: &[JournalEntry],
) -> Option<Requester> {
    let verbs = &[Verb::Start, Verb::Restart];
    infer(inquiry, &OriginalRequest { unit, verbs, job_began_at: began_at }, period)
}

fn infer(
    inquiry: &Inquiry,
    request: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    find_in_logged_commands(inquiry, request, period)
        .or_else(|| find_in_starting_services(inquiry, request, period))
        .or_else(|| find_in_package_logs(inquiry, request))
}

/// Fills in the timer that starts the service in which the requester ran, and the unit's package if
/// a package manager asked while it was changing that package.
pub fn with_timer_and_package(
    inquiry: &Inquiry,
    mut requester: Requester,
    unit: &UnitId,
    ending: &RunEnding,
) -> Requester {
    let home = requester.unit.as_ref().and_then(|name| UnitId::new(Manager::System, name));
    let timer = home
        .filter(|home| home.kind() == UnitKind::Service)
        .and_then(|service| triggering_timer(inquiry, &service));
    requester.timer = timer.map(|timer| timer.name().into());
    if requester.ancestors.iter().any(|(name, ..)| PACKAGE_MANAGERS.contains(name)) {
        let change = own_package_change(inquiry, unit, ending.began_at);
        requester.package = change.map(|change| change.package.to_string());
    }
    requester
}

/// Returns, in words, what was running when an ending began: package managers, cron jobs, oneshot
/// services, and the stop of a unit that the recorder saw take this one along. Any of them may have
/// ended the run, but none names a request.
pub fn concurrent_activity(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    period: &[JournalEntry],
) -> Vec<String> {
    let began_at = ending.began_at;
    let mut activity = Vec::new();
    for other in records::units_that_took_along(unit, ending, period) {
        activity.push(format!("the stop of {other}"));
    }
    for command in logged_commands::running_at(&inquiry.host.machine, began_at, period) {
        let line = words::truncate(&command.line, COMMAND_LIMIT);
        if command.runs_package_manager() {
            activity.push(format!("{}'s `sudo {line}`", command.user));
        } else if command.is_cron_job_at(began_at, period) {
            activity.push(format!("the cron job `{}`", line.trim()));
        }
    }
    for change in inquiry.package_changes(began_at, unit) {
        activity.push(format!("`{}` for the package {}", change.command, change.package));
    }
    for service in services_starting_at(began_at, period) {
        if service == *unit || service.manager != Manager::System || service.is_companion() {
            continue;
        }
        let settings = inquiry.ignoring_gaps(|| inquiry.stop_settings(&service));
        if let Some(timer) = triggering_timer(inquiry, &service) {
            activity.push(format!("{service} (the job of {})", timer.name()));
        } else if settings.is_some_and(|settings| !settings.is_daemon()) {
            activity.push(service.to_string());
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
        } else if ending.was_reloading && ending.job.is_none() {
            (unit, [Verb::Reload, Verb::Restart].as_slice())
        } else {
            (unit, verbs_causing(ending.kind()))
        };
        Self { unit, verbs, job_began_at }
    }

    /// Returns whether a line of shell makes this request.
    fn is_made_by(&self, inquiry: &Inquiry, line: &str) -> bool {
        JobRequest::parse_shell_line(line).iter().any(|request| {
            (self.verbs.contains(&request.verb) && request.names_unit(inquiry, self.unit))
                || request.unnamed_effect_on(self.unit).is_some_and(|it| self.verbs.contains(&it))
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
        !logged_runs::endings(self.unit, period).iter().any(|ending| {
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
        EndKind::Unknown => &[Verb::Stop, Verb::Restart],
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

/// Returns the user whose command, as sudo, cron or Ansible logged it, makes the request.
fn find_in_logged_commands(
    inquiry: &Inquiry,
    request: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    // These commands ran as root, and `systemctl --user` reaches only its own user's manager.
    if request.unit.manager.uid().is_some_and(|uid| uid != 0) {
        return None;
    }
    let job_began_at = request.job_began_at;
    let commands = logged_commands::running_at(&inquiry.host.machine, job_began_at, period);
    let command = commands.into_iter().find(|command| {
        // A unit's own start script may call `sudo service NAME start`.
        if command.entry.unit.as_ref() == Some(request.unit) && request.verbs.contains(&Verb::Start)
        {
            return false;
        }
        // A job can wait a long time for other jobs, and systemctl waits with the job.
        let is_in_time = job_began_at < command.entry.at + REQUEST_WINDOW
            || command.finish_times(period).any(|finished_at| finished_at >= job_began_at);
        let names_request = is_in_time
            && request.is_made_by(inquiry, &command.line)
            && request.is_first_job_since(command.entry.at, period);
        names_request || request.is_made_by_package_manager(command)
    })?;
    Some(Requester {
        user: command.user.into(),
        pid: command.entry.pid,
        command: command.describe(),
        unit: command.entry.unit.as_ref().map(|unit| unit.name().into()),
        ..Requester::default()
    })
}

/// Returns the package manager that was changing the unit's own package when the job began. A
/// package's scripts stop, start and restart its services.
fn find_in_package_logs(inquiry: &Inquiry, request: &OriginalRequest) -> Option<Requester> {
    if !request.verbs.iter().any(|verb| matches!(verb, Verb::Stop | Verb::Restart)) {
        return None;
    }
    let change = own_package_change(inquiry, request.unit, request.job_began_at)?;
    Some(Requester {
        user: change.user.as_ref().map_or_else(|| "root".into(), ToString::to_string),
        command: change.command.to_string(),
        package: Some(change.package.to_string()),
        ..Requester::default()
    })
}

fn own_package_change<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    at: u64,
) -> Option<&'h PackageChange> {
    let changes = inquiry.package_changes(at, unit).iter();
    changes.filter(|_| unit.manager == Manager::System).find(|change| change.owns_unit)
}

/// Returns the service, such as a timer's, whose ExecStartPre or ExecStart makes the request.
fn find_in_starting_services(
    inquiry: &Inquiry,
    request: &OriginalRequest,
    period: &[JournalEntry],
) -> Option<Requester> {
    services_starting_at(request.job_began_at, period).into_iter().find_map(|service| {
        let start = inquiry.ignoring_gaps(|| inquiry.start_settings(&service))?;
        // A SysV service's own ExecStart is `/etc/init.d/NAME start`.
        if service.manager != request.unit.manager || service == *request.unit {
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
