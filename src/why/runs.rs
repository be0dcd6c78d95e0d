//! How each run of a unit ended.
//!
//! A *run* lasts from a unit's start until the unit is down again. systemd reports the end of a run
//! in several messages, such as "Stopping", "Main process exited" and "Failed with result".
//! [`endings`] folds those messages into one [`RunEnding`] for each run. Where the journal has lost
//! them, [`RunEnding::from_unit_history`] gives what systemd still knows about the last run.

use strum::{Display, IntoStaticStr};

use super::manager_message::{CommandExit, ExitCause, ManagerMessage, Timeout, job_id};
use super::{MILLISECOND, SECOND};
use crate::host::{
    ActiveState, Clock, Exec, History, JobType, JournalEntry, Pid, Run, ServiceResult, State,
    UnitId,
};
use crate::query::Inquiry;
use crate::text::Text;

/// The longest time between two messages that systemd writes in one step.
const SAME_STEP: u64 = 50 * MILLISECOND;
/// Where the journal has no job types, a start that follows a stop this soon is part of a restart.
const RESTART_GAP: u64 = 100 * MILLISECOND;
/// The longest time from an OOM kill to the next message about the end that the kill caused.
const OOM_STOP_TIMEOUT: u64 = 100 * SECOND;

/// The main reason why a run ended. The words are those of `kind` in the JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum EndKind {
    /// A stop job ended the run.
    #[strum(serialize = "stop")]
    Stop,
    /// A restart job ended the run.
    #[strum(serialize = "restart")]
    Restart,
    /// The main process exited. systemd does not log a clean exit, so this can hide a SIGTERM.
    #[strum(serialize = "exit")]
    Exit,
    /// A signal ended the main process.
    #[strum(serialize = "killed")]
    Killed,
    /// The OOM killer ended a process of the unit.
    #[strum(serialize = "oom")]
    Oom,
    /// The start took too long, or RuntimeMaxSec passed.
    #[strum(serialize = "timeout")]
    Timeout,
    /// The service missed its watchdog.
    #[strum(serialize = "watchdog")]
    Watchdog,
    /// A start command, a requirement, an assert or the start limit failed the start.
    #[strum(serialize = "start-failed")]
    StartFailed,
    /// A condition was false, so the unit did not start.
    #[strum(serialize = "skipped")]
    Skipped,
}

/// The end of one run, or a start that came to nothing. Times are microseconds since the epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunEnding {
    /// When the run started, if the journal's entries reach back that far.
    pub run_started_at: Option<u64>,
    /// The run's invocation ID, which journald also puts on the lines of the run's processes.
    pub invocation: Option<Text>,
    /// When the run began to end, which is the time of the first message about the ending.
    pub began_at: u64,
    /// When the run was over, which is the time of the last message about the ending.
    pub ended_at: u64,
    pub is_in_this_boot: bool,
    /// The stop or restart job that ended the run. `None` if the run ended without such a job.
    pub job: Option<JobType>,
    /// The number of `job`, or of the start job that failed or was skipped.
    pub job_id: Option<u32>,
    /// The unit's result, if systemd has given one.
    pub result: Option<ServiceResult>,
    /// The result of the start job, such as `dependency`, if that job failed.
    pub failed_start: Option<Text>,
    /// The first exit of a main or control process that systemd reported during the ending.
    pub exit: Option<CommandExit>,
    /// The command that `exit` is about, if systemd still knows that command.
    pub exec: Option<Exec>,
    pub timeout: Option<Timeout>,
    /// Whether the unit had not yet finished starting when the run began to end.
    pub was_starting: bool,
    pub was_out_of_memory: bool,
    pub missed_watchdog: bool,
    pub hit_start_limit: bool,
    /// Whether `Restart=` then scheduled a new run.
    pub was_auto_restarted: bool,
    /// The PID and name of each process that systemd logged as killed. systemd logs only the
    /// processes that it ends with SIGKILL or SIGABRT.
    pub killed_processes: Vec<(Pid, Text)>,
}

impl RunEnding {
    /// Returns the main reason for the ending. Where several apply, the first in this order wins.
    pub fn kind(&self) -> EndKind {
        let was_main_killed =
            matches!(self.exit, Some(CommandExit { setting: None, cause: ExitCause::Killed(_) }));
        let has_result = |result| self.result == Some(result);
        // With OOMPolicy=continue, the run may have outlived the kill and had another end.
        let was_ended_by_oom = self.was_out_of_memory && (was_main_killed || self.result.is_none());
        let has_timed_out = matches!(self.timeout, Some(Timeout::Start | Timeout::Runtime))
            || (has_result(ServiceResult::Timeout) && self.exit.is_none());

        if self.job == Some(JobType::Restart) {
            EndKind::Restart
        } else if self.job.is_some() {
            EndKind::Stop
        } else if self.hit_start_limit {
            EndKind::StartFailed
        } else if has_result(ServiceResult::OomKill) || was_ended_by_oom {
            EndKind::Oom
        } else if has_result(ServiceResult::Watchdog) || self.missed_watchdog {
            EndKind::Watchdog
        } else if has_timed_out {
            EndKind::Timeout
        } else if has_result(ServiceResult::ExecCondition) {
            EndKind::Skipped
        } else if was_main_killed {
            EndKind::Killed
        } else if self.failed_start.is_some() {
            EndKind::StartFailed
        } else {
            EndKind::Exit
        }
    }

    /// Returns whether a line that one of the unit's processes wrote belongs to this run.
    ///
    /// The invocation ID decides where there is one, because times are unreliable: runs can follow
    /// each other within a millisecond, and journald can get a process's lines before systemd's
    /// "Started" and after its "Failed".
    pub fn covers(&self, entry: &JournalEntry) -> bool {
        let started_at = self.run_started_at.unwrap_or(0);
        match (&self.invocation, &entry.invocation) {
            (Some(run_id), Some(entry_id)) if run_id == entry_id => {
                entry.at <= self.ended_at + SECOND
            }
            // A process that is left over from an earlier run keeps that run's ID. Its line counts
            // if it was written well within this run.
            (Some(_), Some(_)) => (started_at + SECOND..=self.began_at).contains(&entry.at),
            _ => (started_at..=self.ended_at + 20 * MILLISECOND).contains(&entry.at),
        }
    }

    /// Returns whether the run did its work and exited during its start, as Type=oneshot does.
    pub fn is_successful_oneshot(&self) -> bool {
        self.was_starting
            && self.kind() == EndKind::Exit
            && self.result == Some(ServiceResult::Success)
    }

    /// Returns the end of the unit's last run according to the unit's properties, or `None` if the
    /// unit is up or has never stopped. The properties outlast the journal's entries, but say less.
    pub fn from_unit_history(inquiry: &Inquiry, unit: &UnitId) -> Option<Self> {
        let state = inquiry.state(unit).filter(|state| state.has_stopped())?;
        let history = inquiry.history(unit)?;
        let run = inquiry.run(unit)?;
        if history.became_inactive_at == 0 {
            return None;
        }

        let clock = inquiry.host.clock;
        let ended_at = to_real_time(clock, history.became_inactive_at);
        let mut ending = Self {
            run_started_at: Some(to_real_time(clock, run.started_at)),
            invocation: run.invocation.clone(),
            began_at: ended_at,
            ended_at,
            is_in_this_boot: true,
            result: history.result.clone(),
            exit: exit_from_history(state, history, run),
            exec: history.failed_command.as_ref().map(|failed| failed.exec.clone()),
            was_starting: history.became_active_at < run.started_at,
            ..Self::default()
        };
        // The order of the timestamps suggests a stop job. But systemd also stops a unit by itself
        // after a missed watchdog or an OOM kill, and the result tells those cases apart.
        if history.was_told_to_stop(run)
            && !matches!(history.result, Some(ServiceResult::Watchdog | ServiceResult::OomKill))
        {
            ending.job = Some(JobType::Stop);
        }
        if state.active == ActiveState::Failed && ending.was_starting {
            ending.failed_start = Some("failed".into());
        }
        Some(ending)
    }
}

/// Converts a past time on the monotonic clock to microseconds since the epoch.
fn to_real_time(clock: Clock, monotonic: u64) -> u64 {
    clock.real.saturating_sub(clock.monotonic.saturating_sub(monotonic))
}

/// Returns the exit that explains the end of a unit's last run, if the unit's properties show one.
fn exit_from_history(state: &State, history: &History, run: &Run) -> Option<CommandExit> {
    // After a timeout or a missed watchdog, the process died of systemd's own signal.
    if matches!(history.result, Some(ServiceResult::Timeout | ServiceResult::Watchdog)) {
        return None;
    }

    // After a failed ExecStartPre, the main process's status is that of the run before, if any.
    let has_main_exited = history.main_exited_at != 0
        && (history.main_exited_at >= run.started_at || state.awaits_auto_restart());
    // A failed ExecStart is reported as the main process's exit, if that exit is known.
    let exit = match &history.failed_command {
        Some(failed) if failed.key.as_str() != "ExecStart" || !has_main_exited => CommandExit {
            setting: Some(failed.key.clone()),
            cause: ExitCause::new(failed.was_killed, failed.status),
        },
        _ if has_main_exited => CommandExit::main_process(history.main_killed, history.main_status),
        _ => return None,
    };

    // An exit with status 0 does not explain a failure.
    if exit.cause == ExitCause::Exited(0) && history.result != Some(ServiceResult::Success) {
        return None;
    }
    Some(exit)
}

/// Returns the endings of the unit's runs that these entries show, oldest first.
pub fn endings(unit: &UnitId, entries: &[JournalEntry]) -> Vec<RunEnding> {
    let mut builder = EndingsBuilder::default();
    for entry in entries.iter().filter(|entry| entry.is_about(unit)) {
        if let Some(message) = ManagerMessage::parse(entry) {
            builder.close_if_unrelated(&message, entry);
            builder.add(message, entry);
        }
    }
    builder.finish()
}

/// Folds one unit's messages, oldest first, into endings.
#[derive(Default)]
struct EndingsBuilder {
    closed: Vec<RunEnding>,
    /// The ending to which further messages may belong.
    open: Option<RunEnding>,
    /// When the latest run started.
    run_started_at: Option<u64>,
    /// Whether the latest run has logged "Starting" and has neither started nor ended since.
    is_starting: bool,
    /// Whether `Restart=` has scheduled a restart, whose own "Stopped" message ends no run.
    is_auto_restarting: bool,
}

impl EndingsBuilder {
    /// Returns all endings. The open ending counts only if it is more than a stop in progress.
    fn finish(mut self) -> Vec<RunEnding> {
        if let Some(ending) = self.open
            && (ending.result.is_some() || ending.exit.is_some() || ending.was_out_of_memory)
        {
            self.closed.push(ending);
        }
        self.closed
    }

    /// Closes the open ending unless this message is part of it. An ending is dropped instead if
    /// nothing shows that it took place.
    fn close_if_unrelated(&mut self, message: &ManagerMessage, entry: &JournalEntry) {
        let Some(ending) = self.open.take_if(|ending| !is_part_of(ending, message, entry)) else {
            return;
        };
        // An exit before "Started" is that of a start command whose failure systemd ignored.
        let has_fatal_exit = ending.exit.is_some() && *message != ManagerMessage::Started;
        if ending.result.is_some() || ending.was_out_of_memory || has_fatal_exit {
            self.closed.push(ending);
        }
    }

    /// Returns the open ending, extended to this entry's time. Opens an ending if there is none.
    fn ending_at(&mut self, entry: &JournalEntry) -> &mut RunEnding {
        let ending = self.open.get_or_insert_with(|| RunEnding {
            run_started_at: self.run_started_at,
            invocation: entry
                .values("INVOCATION_ID")
                .chain(entry.values("USER_INVOCATION_ID"))
                .next()
                .cloned(),
            began_at: entry.at,
            is_in_this_boot: entry.monotonic.is_some(),
            was_starting: self.is_starting,
            ..RunEnding::default()
        });
        ending.ended_at = entry.at;
        ending
    }

    fn close(&mut self) {
        self.closed.extend(self.open.take());
        self.is_starting = false;
    }

    fn add(&mut self, message: ManagerMessage, entry: &JournalEntry) {
        match message {
            ManagerMessage::Starting | ManagerMessage::Started => self.add_start(&message, entry),
            ManagerMessage::StartJobFailed(result) => self.add_failed_start(result, entry),
            ManagerMessage::Skipped => self.add_skip(entry),
            ManagerMessage::Stopping => self.add_stopping(entry),
            ManagerMessage::Stopped(job) => self.add_stopped(job, entry),
            ManagerMessage::Exited(exit) => {
                let ending = self.ending_at(entry);
                // After a timeout or a missed watchdog, the process died of systemd's own signal.
                if ending.timeout.is_none() && !ending.missed_watchdog {
                    ending.exit.get_or_insert(exit);
                }
            }
            ManagerMessage::Result(result) => {
                self.ending_at(entry).result = Some(result);
                self.is_starting = false;
            }
            ManagerMessage::TimedOut(timeout) => {
                let ending = self.ending_at(entry);
                // The first timeout is the cause, but a stop's later stage may come to SIGKILL.
                if matches!(ending.timeout, None | Some(Timeout::Stop { sends_sigkill: false })) {
                    ending.timeout = Some(timeout);
                }
            }
            ManagerMessage::WatchdogFired => self.ending_at(entry).missed_watchdog = true,
            ManagerMessage::OutOfMemory => self.ending_at(entry).was_out_of_memory = true,
            ManagerMessage::StartLimitHit => self.ending_at(entry).hit_start_limit = true,
            ManagerMessage::KillingProcess(pid, name) => {
                let processes = &mut self.ending_at(entry).killed_processes;
                if processes.iter().all(|(known_pid, _)| *known_pid != pid) {
                    processes.push((pid, name));
                }
            }
            ManagerMessage::RestartScheduled => {
                self.is_auto_restarting = true;
                if let Some(last) = self.closed.last_mut() {
                    last.was_auto_restarted = true;
                }
            }
            // These two messages concern a unit that never began to start, so they end no run.
            ManagerMessage::StartJobDeleted(_) | ManagerMessage::LoadRefused(_) => {}
        }
    }

    /// Notes a "Starting" or a "Started" message.
    fn add_start(&mut self, message: &ManagerMessage, entry: &JournalEntry) {
        // Before systemd 240, only the prompt start shows that a stop was part of a restart.
        if let Some(last) = self.closed.last_mut()
            && last.job == Some(JobType::Stop)
            && entry.at.saturating_sub(last.ended_at) < RESTART_GAP
            && entry.field("JOB_TYPE").is_none()
        {
            last.job = Some(JobType::Restart);
        }

        // A service of Type=simple logs no "Starting", so its run starts with "Started".
        let is_starting = *message == ManagerMessage::Starting;
        if is_starting || !self.is_starting {
            self.run_started_at = Some(entry.at);
        }
        self.is_starting = is_starting;
        self.is_auto_restarting = false;
    }

    fn add_failed_start(&mut self, result: Text, entry: &JournalEntry) {
        // Any process of the failed start has already opened an ending, with its exit or its
        // result. The start limit opens an ending without starting a process.
        let had_started_process = self.open.as_ref().is_some_and(|ending| !ending.hit_start_limit);
        let ending = self.ending_at(entry);
        ending.failed_start = Some(result);
        ending.job_id = job_id(entry);
        if !had_started_process {
            // No process was started, so no line of an earlier run may pass for this run's.
            ending.run_started_at = Some(ending.began_at);
            ending.invocation = None;
        }
        self.close();
    }

    fn add_skip(&mut self, entry: &JournalEntry) {
        // systemd reports a skip by ExecCondition twice: as the unit's result, and for the job.
        if let Some(last) = self.closed.last()
            && last.kind() == EndKind::Skipped
            && entry.at <= last.ended_at + SAME_STEP
        {
            return;
        }
        let ending = self.ending_at(entry);
        // A false Condition sets no result, so it borrows that of a false ExecCondition.
        ending.result = Some(ServiceResult::ExecCondition);
        ending.job_id = job_id(entry);
        ending.run_started_at = Some(entry.at);
        ending.invocation = None;
        self.close();
    }

    fn add_stopping(&mut self, entry: &JournalEntry) {
        let id = job_id(entry);
        // A job's "Stopping" can be logged after its "Stopped".
        let is_job_over = id.is_some() && self.closed.last().is_some_and(|last| last.job_id == id);
        if !is_job_over && self.open.is_none() {
            let ending = self.ending_at(entry);
            ending.job = Some(JobType::Stop);
            ending.job_id = id;
        }
    }

    fn add_stopped(&mut self, job: Option<JobType>, entry: &JournalEntry) {
        let was_auto_restarting = std::mem::take(&mut self.is_auto_restarting);
        // This "Stopped" belongs to the restart job of `Restart=`. The run had ended before.
        if was_auto_restarting && self.open.is_none() {
            return;
        }
        let ending = self.ending_at(entry);
        // A job that found a crash in progress only waited for the crash, and is not the cause.
        let had_crashed = ending.job.is_none() && ending.exit.is_some() && !ending.was_starting;
        if !had_crashed {
            ending.job = Some(job.unwrap_or(JobType::Stop));
            ending.job_id = job_id(entry);
        }
        self.close();
    }
}

/// Returns whether a message is part of the open ending, and not of a later event.
fn is_part_of(ending: &RunEnding, message: &ManagerMessage, entry: &JournalEntry) -> bool {
    let delay = entry.at.saturating_sub(ending.ended_at);
    match message {
        ManagerMessage::Starting
        | ManagerMessage::Started
        | ManagerMessage::Skipped
        | ManagerMessage::RestartScheduled => false,
        // A start that a dependency or an assert failed ran no process, so it is a separate event.
        ManagerMessage::StartJobFailed(result) => {
            delay < SECOND
                && ending.job.is_none()
                && !matches!(result.as_str(), "dependency" | "assert")
        }
        // A stop that is over at once logs no "Stopping", only the result and then "Stopped".
        ManagerMessage::Stopped(_) => {
            ending.job.is_some() || ending.result.is_none() || delay < SAME_STEP
        }
        // With OOMPolicy=continue the run outlives an OOM kill, so a later stop is another event.
        _ if ending.was_out_of_memory && ending.exit.is_none() && ending.job.is_none() => {
            ending.result.is_none()
                && delay < OOM_STOP_TIMEOUT
                && *message != ManagerMessage::Stopping
        }
        // Any other message belongs to the ending until systemd has logged the result.
        _ => ending.result.is_none(),
    }
}
