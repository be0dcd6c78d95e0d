//! How each run of a unit ended.
//!
//! A *run* lasts from a unit's start until the unit is down again. `logged_runs` makes a
//! [`RunEnding`] from systemd's messages. Where the journal has lost them,
//! [`RunEnding::from_unit_history`] gives what systemd still knows about the last run.

use strum::{Display, IntoStaticStr};

use super::manager_message::{CommandExit, ExitCause, Timeout};
use super::{MILLISECOND, SECOND};
use crate::host::{
    ActiveState, Exec, History, JobType, JournalEntry, Pid, Run, ServiceResult, Signal, State,
    UnitId,
};
use crate::query::Inquiry;
use crate::text::Text;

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
    /// The run has ended, and the journal lacks the messages that would say how.
    #[strum(serialize = "unknown")]
    Unknown,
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
    /// The stop job that came after the run had ended, and so kept `Restart=` from starting it.
    pub cancelling_stop: Option<Box<RunEnding>>,
    /// Why `Restart=` could not queue its job, in systemd's words.
    pub restart_refusal: Option<Text>,
    /// Whether only the message of `Restart=` shows the ending, so that the times are too late.
    pub is_implied_by_restart: bool,
    /// Whether the journal lacks messages about the unit that would tell a stop from a crash.
    pub is_cause_unknown: bool,
    /// Whether the run began in an earlier boot, whose journal shows no end of it.
    pub was_cut_off_by_boot: bool,
    /// Whether the run began to end during a reload, or just after one.
    pub was_reloading: bool,
    /// The signal of the `systemctl kill` that ended the run.
    pub client_signal: Option<Signal>,
    /// The PID and name of each process that systemd logged as killed. In a stop, systemd logs only
    /// the processes that it ends with SIGKILL or SIGABRT.
    pub killed_processes: Vec<(Pid, Text)>,
    /// The PID and name of each process that the kernel logged as a victim of the OOM killer.
    pub oom_victims: Vec<(Pid, Text)>,
    /// The processes that systemd logged as still running after the stop.
    pub survivors: Vec<Pid>,
    /// When the next start began, if that is logged.
    pub next_start_at: Option<u64>,
    /// When a start next succeeded.
    pub up_again_at: Option<u64>,
}

impl RunEnding {
    /// Returns the main reason for the ending. Where several apply, the first in this order wins.
    pub fn kind(&self) -> EndKind {
        let was_main_killed =
            matches!(self.exit, Some(CommandExit { setting: None, cause: ExitCause::Killed(_) }));
        let has_result = |result| self.result == Some(result);
        // With OOMPolicy=continue, the run may have outlived the kill and had another end.
        let was_ended_by_oom = self.was_out_of_memory
            && (was_main_killed || self.result.is_none() || self.ended_at < self.began_at + SECOND);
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
        } else if self.client_signal.is_some() {
            EndKind::Killed
        } else if self.is_cause_unknown {
            EndKind::Unknown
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

    /// Returns whether the run went on after an OOM kill, as it does with OOMPolicy=continue.
    pub fn has_outlived_oom_kill(&self) -> bool {
        self.was_out_of_memory && self.result.is_none() && self.exit.is_none() && self.job.is_none()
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
        let ended_at = clock.to_real(history.became_inactive_at);
        let mut ending = Self {
            run_started_at: Some(clock.to_real(run.started_at)),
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
