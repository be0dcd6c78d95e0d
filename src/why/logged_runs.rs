//! Folds a service manager's messages about a unit into one [`RunEnding`] for each run.
//!
//! A *run* lasts from a unit's start until the unit is down again. systemd reports the end of a run
//! in several messages, such as "Stopping", "Main process exited" and "Failed with result". Times
//! are microseconds since the epoch.

use super::manager_message::{ExitCause, ManagerMessage, Timeout, job_id};
use super::runs::{EndKind, RunEnding};
use super::{MILLISECOND, SECOND};
use crate::host::{JobType, JournalEntry, Pid, ServiceResult, Signal, UnitId};
use crate::text::Text;

/// The longest time between two messages that systemd writes in one step.
const SAME_STEP: u64 = 50 * MILLISECOND;
/// Where the journal has no job types, a start that follows a stop this soon is part of a restart.
const RESTART_GAP: u64 = 100 * MILLISECOND;
/// The longest time from an OOM kill to the next message about the end that the kill caused.
const OOM_STOP_TIMEOUT: u64 = 100 * SECOND;
/// How long a daemon may take to exit after a signal that asks it to.
const SHUTDOWN_TIME: u64 = 90 * SECOND;

/// Returns the endings of the unit's runs that these entries show, oldest first.
pub fn endings(unit: &UnitId, entries: &[JournalEntry]) -> Vec<RunEnding> {
    let mut builder = EndingsBuilder::default();
    for entry in entries.iter().filter(|entry| entry.is_about(unit)) {
        if let Some(message) = ManagerMessage::parse(entry)
            && !builder.add_remark(&message, entry)
        {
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
    /// Until when an exit of the latest run counts as part of a reload.
    reloading_until: u64,
    /// The last signal that `systemctl kill` has sent in the latest run.
    client_signal: Option<ClientSignal>,
}

/// A signal from `systemctl kill`.
struct ClientSignal {
    signal: Signal,
    at: u64,
    /// The PID and name of each process that got the signal.
    processes: Vec<(Pid, Text)>,
}

impl ClientSignal {
    /// Returns whether the signal explains an ending without a job. A signal such as SIGHUP usually
    /// does no harm, so it counts only if the end follows at once.
    fn explains(&self, ending: &RunEnding) -> bool {
        let asks_to_end =
            [Signal::KILL, Signal::TERM, Signal::INT, Signal::QUIT].contains(&self.signal);
        let is_other_signal = ending.exit.as_ref().is_some_and(
            |exit| matches!(exit.cause, ExitCause::Killed(signal) if signal != self.signal),
        );
        ending.job.is_none()
            && !is_other_signal
            && ending.began_at < self.at + if asks_to_end { SHUTDOWN_TIME } else { SECOND }
    }
}

impl EndingsBuilder {
    /// Returns all endings. The open ending counts only if it is more than a stop in progress.
    fn finish(mut self) -> Vec<RunEnding> {
        let open = self.open.as_ref();
        if open.is_some_and(|it| it.result.is_some() || it.exit.is_some() || it.was_out_of_memory) {
            self.close();
        }
        self.closed
    }

    /// Notes a message that neither begins nor ends a run. Returns `false` for any other message.
    fn add_remark(&mut self, message: &ManagerMessage, entry: &JournalEntry) -> bool {
        let latest = self.open.as_mut().or(self.closed.last_mut());
        match (message, latest) {
            (ManagerMessage::Reloading, _) => self.reloading_until = u64::MAX,
            // "Reloaded" is logged even if the reload's signal is about to kill the daemon.
            (ManagerMessage::Reloaded, _) => self.reloading_until = entry.at + SECOND,
            (ManagerMessage::SignalledOnRequest(signal, process), _) => {
                let earlier = self.client_signal.take();
                let same = earlier.filter(|it| it.signal == *signal && entry.at < it.at + SECOND);
                let mut processes = same.map(|it| it.processes).unwrap_or_default();
                processes.extend(process.clone());
                self.client_signal =
                    Some(ClientSignal { signal: *signal, at: entry.at, processes });
            }
            (ManagerMessage::Survivor(pid), Some(ending)) => ending.survivors.push(*pid),
            (ManagerMessage::RestartRefused(reason), Some(ending)) => {
                ending.restart_refusal = Some(reason.clone());
            }
            // systemd follows a refused restart with a second result for the same run.
            (ManagerMessage::Result(ServiceResult::Resources), Some(ending))
                if ending.restart_refusal.is_some() && ending.next_start_at.is_none() => {}
            (ManagerMessage::Survivor(_) | ManagerMessage::RestartRefused(_), None) => {}
            _ => return false,
        }
        true
    }

    /// Closes the open ending unless this message is part of it. An ending is dropped instead if
    /// nothing shows that it took place.
    fn close_if_unrelated(&mut self, message: &ManagerMessage, entry: &JournalEntry) {
        let Some(ending) = self.open.as_ref().filter(|it| !is_part_of(it, message, entry)) else {
            return;
        };
        // An exit before "Started" is that of a start command whose failure systemd ignored.
        let has_fatal_exit = ending.exit.is_some() && *message != ManagerMessage::Started;
        if ending.result.is_some() || ending.was_out_of_memory || has_fatal_exit {
            self.keep_open_ending();
        }
        self.open = None;
    }

    /// Moves the open ending to the closed ones, with the `systemctl kill` that explains it.
    fn keep_open_ending(&mut self) {
        let Some(mut ending) = self.open.take() else { return };
        if let Some(client_signal) = self.client_signal.take().filter(|it| it.explains(&ending)) {
            ending.client_signal = Some(client_signal.signal);
            ending.killed_processes.extend(client_signal.processes);
        }
        self.closed.push(ending);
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
            was_reloading: entry.at <= self.reloading_until,
            ..RunEnding::default()
        });
        ending.ended_at = entry.at;
        ending
    }

    fn close(&mut self) {
        self.keep_open_ending();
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
            ManagerMessage::RestartScheduled => self.add_scheduled_restart(entry),
            // The first two concern a unit that never began to start, and `add_remark` has taken
            // the others.
            ManagerMessage::StartJobDeleted(_)
            | ManagerMessage::LoadRefused(_)
            | ManagerMessage::SignalledOnRequest(..)
            | ManagerMessage::Survivor(_)
            | ManagerMessage::Reloading
            | ManagerMessage::Reloaded
            | ManagerMessage::RestartRefused(_) => {}
        }
    }

    /// Returns the last ending, unless a start has been logged since.
    fn ending_without_next_start(&mut self) -> Option<&mut RunEnding> {
        self.closed.last_mut().filter(|last| last.next_start_at.is_none())
    }

    fn add_scheduled_restart(&mut self, entry: &JournalEntry) {
        // A user's manager logs no clean exit, and neither does systemd 219. The restart proves it.
        if self.ending_without_next_start().is_none() {
            let has_seen_start = self.run_started_at.is_some();
            let ending = self.ending_at(entry);
            ending.is_implied_by_restart = true;
            ending.is_cause_unknown = !has_seen_start;
            self.close();
        }
        self.is_auto_restarting = true;
        if let Some(last) = self.closed.last_mut() {
            last.was_auto_restarted = true;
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
        // A oneshot's "Finished" comes after its result, and is no new start.
        let finished = self.ending_without_next_start().filter(|last| last.is_successful_oneshot());
        let finished_count = usize::from(!is_starting && finished.is_some());
        let earlier = self.closed.iter_mut().rev().skip(finished_count);
        for ending in earlier.take_while(|ending| ending.up_again_at.is_none()) {
            ending.next_start_at.get_or_insert(entry.at);
            ending.up_again_at = (!is_starting).then_some(entry.at);
        }
        self.reloading_until = 0;
        self.client_signal = None;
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
        let stop =
            (job == Some(JobType::Stop) || (job.is_none() && !was_auto_restarting)).then(|| {
                Box::new(RunEnding {
                    began_at: entry.at,
                    ended_at: entry.at,
                    is_in_this_boot: entry.monotonic.is_some(),
                    job: Some(JobType::Stop),
                    job_id: job_id(entry),
                    ..RunEnding::default()
                })
            });
        // The run had ended before, and the job found the unit waiting for `Restart=`.
        if self.open.is_none()
            && let Some(last) = self.ending_without_next_start()
            && last.job.is_none()
            && (was_auto_restarting || (last.result.is_some() && !last.is_successful_oneshot()))
        {
            last.cancelling_stop = stop;
            return;
        }
        let ending = self.ending_at(entry);
        // A job that found a crash in progress only waited for the crash, and is not the cause.
        if ending.job.is_none() && ending.exit.is_some() && !ending.was_starting {
            ending.cancelling_stop = stop;
        } else {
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
        // systemd can learn of an OOM kill after it has seen the victim exit.
        ManagerMessage::OutOfMemory if ending.result.is_some() => delay < SECOND,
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
