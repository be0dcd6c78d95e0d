//! One unit's notices, folded into how each of its runs ended.

use strum::{Display, IntoStaticStr};

use super::SECOND;
use super::notice::{CommandExit, ExitCause, ManagerMessage, Timeout, job_id};
use crate::host::{ActiveState, Exec, JobType, JournalEntry, Pid, ServiceResult, UnitId};
use crate::query::Inquiry;
use crate::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum EndKind {
    #[strum(serialize = "stop")]
    Stop,
    #[strum(serialize = "restart")]
    Restart,
    #[strum(serialize = "exit")]
    Exit,
    #[strum(serialize = "killed")]
    Killed,
    #[strum(serialize = "oom")]
    Oom,
    #[strum(serialize = "timeout")]
    Timeout,
    #[strum(serialize = "watchdog")]
    Watchdog,
    #[strum(serialize = "start-failed")]
    StartFailed,
    #[strum(serialize = "skipped")]
    Skipped,
}

/// The end of one run, or a start that came to nothing. Times are microseconds since the epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunEnding {
    /// When the run began, if the entries reach back that far.
    pub run_began_at: Option<u64>,
    pub invocation: Option<Text>,
    pub began_at: u64,
    pub at: u64,
    pub is_in_this_boot: bool,
    /// The stop or restart that brought it about.
    pub job: Option<JobType>,
    pub job_id: Option<u32>,
    pub result: Option<ServiceResult>,
    /// The result of its start job, if that failed.
    pub failed_start: Option<Text>,
    pub exit: Option<CommandExit>,
    /// The command that `exit` is about, where systemd still knows it.
    pub exec: Option<Exec>,
    pub timeout: Option<Timeout>,
    pub was_starting: bool,
    pub was_out_of_memory: bool,
    pub hit_the_watchdog: bool,
    pub hit_the_start_limit: bool,
    /// Restart= then applied.
    pub was_restarted: bool,
    /// systemd names only those that it ends with SIGKILL or SIGABRT.
    pub killed: Vec<(Pid, Text)>,
}

impl RunEnding {
    pub fn kind(&self) -> EndKind {
        let is_signalled =
            matches!(self.exit, Some(CommandExit { command: None, status: ExitCause::Killed(_) }));
        match (&self.job, &self.result) {
            (Some(JobType::Restart), _) => EndKind::Restart,
            (Some(_), _) => EndKind::Stop,
            _ if self.hit_the_start_limit => EndKind::StartFailed,
            (_, Some(ServiceResult::OomKill)) => EndKind::Oom,
            // With OOMPolicy=continue the run may have ended of something else.
            _ if self.was_out_of_memory && (is_signalled || self.result.is_none()) => EndKind::Oom,
            (_, Some(ServiceResult::Watchdog)) => EndKind::Watchdog,
            _ if self.hit_the_watchdog => EndKind::Watchdog,
            _ if matches!(self.timeout, Some(Timeout::Start | Timeout::Runtime)) => {
                EndKind::Timeout
            }
            (_, Some(ServiceResult::Timeout)) if self.exit.is_none() => EndKind::Timeout,
            (_, Some(ServiceResult::ExecCondition)) => EndKind::Skipped,
            _ if is_signalled => EndKind::Killed,
            _ if self.failed_start.is_some() => EndKind::StartFailed,
            _ => EndKind::Exit,
        }
    }

    /// Whether a process of the unit wrote this during the run. Runs can follow each other within a millisecond, and
    /// journald can get a process's lines before systemd's "Started" and after its "Failed".
    pub fn covers(&self, entry: &JournalEntry) -> bool {
        let began_at = self.run_began_at.unwrap_or(0);
        match self.invocation.as_ref().zip(entry.invocation.as_ref()) {
            Some((own, theirs)) if own == theirs => entry.at <= self.at + SECOND,
            // A leftover keeps the mark of the run that started it.
            Some(_) => (began_at + SECOND..=self.began_at).contains(&entry.at),
            None => (began_at..=self.at + SECOND / 50).contains(&entry.at),
        }
    }

    /// A one-off job that did its work.
    pub fn went_well(&self) -> bool {
        self.was_starting
            && self.kind() == EndKind::Exit
            && self.result == Some(ServiceResult::Success)
    }

    /// What systemd remembers of a unit that is down. It outlasts the journal's entries, and says less.
    pub fn remembered(inquiry: &Inquiry, unit: &UnitId) -> Option<Self> {
        let state = inquiry.state(unit).filter(|state| state.has_stopped())?;
        let (history, run, clock) =
            (inquiry.history(unit)?, inquiry.run(unit)?, inquiry.host.clock);
        let ended_at = Some(history.became_inactive_at).filter(|at| *at != 0)?;
        let real = |monotonic| clock.real.saturating_sub(clock.monotonic.saturating_sub(monotonic));
        // After a failed ExecStartPre the main process's status is that of the run before, or none.
        let has_main_exited = history.main_exited_at != 0
            && (history.main_exited_at >= run.started_at || state.awaits_auto_restart());
        let is_its_own_doing =
            !matches!(history.result, Some(ServiceResult::Timeout | ServiceResult::Watchdog));
        let exit = match &history.failed_command {
            Some(failed) if failed.key.keyword() != "ExecStart" || !has_main_exited => {
                Some(CommandExit {
                    command: Some(failed.key.clone()),
                    status: ExitCause::of(failed.was_killed, failed.status),
                })
            }
            _ => has_main_exited.then(|| CommandExit {
                command: None,
                status: ExitCause::of(history.main_killed, history.main_status),
            }),
        };
        let is_blameless = |exit: &CommandExit| {
            exit.status == ExitCause::Exited(0) && history.result != Some(ServiceResult::Success)
        };
        let was_told_to_stop = history.was_told_to_stop(run)
            && history.result != Some(ServiceResult::Watchdog)
            && history.result != Some(ServiceResult::OomKill);
        Some(Self {
            run_began_at: Some(real(run.started_at)),
            invocation: run.invocation.clone(),
            began_at: real(ended_at),
            at: real(ended_at),
            is_in_this_boot: true,
            job: was_told_to_stop.then_some(JobType::Stop),
            result: history.result.clone(),
            failed_start: (state.active == ActiveState::Failed
                && history.became_active_at < run.started_at)
                .then(|| "failed".into()),
            exit: exit.filter(|exit| is_its_own_doing && !is_blameless(exit)),
            exec: history.failed_command.as_ref().map(|failed| failed.exec.clone()),
            was_starting: history.became_active_at < run.started_at,
            ..Self::default()
        })
    }
}

#[derive(Default)]
struct Fold {
    ends: Vec<RunEnding>,
    open: Option<RunEnding>,
    run_began_at: Option<u64>,
    is_starting: bool,
    /// The next "Stopped" is that of Restart=, and ends nothing.
    restarts_itself: bool,
}

/// Oldest first.
pub fn ends(unit: &UnitId, entries: &[JournalEntry]) -> Vec<RunEnding> {
    let mut fold = Fold::default();
    for entry in entries.iter().filter(|entry| entry.is_about(unit)) {
        if let Some(notice) = ManagerMessage::of(entry) {
            fold.close_what_is_over(&notice, entry);
            fold.take(notice, entry);
        }
    }
    fold.ends.extend(
        fold.open.filter(|end| end.result.is_some() || end.exit.is_some() || end.was_out_of_memory),
    );
    fold.ends
}

impl Fold {
    fn close_what_is_over(&mut self, notice: &ManagerMessage, entry: &JournalEntry) {
        let Some(open) = &self.open else {
            return;
        };
        let is_prompt = entry.at.saturating_sub(open.at) < SECOND;
        let belongs = match notice {
            ManagerMessage::Starting
            | ManagerMessage::Started
            | ManagerMessage::Skipped
            | ManagerMessage::RestartScheduled => false,
            ManagerMessage::NotStarted(result) => {
                is_prompt
                    && open.job.is_none()
                    && !matches!(result.keyword(), "dependency" | "assert")
            }
            // A stop that is over at once is not announced.
            ManagerMessage::Stopped(_) => {
                open.job.is_some()
                    || open.result.is_none()
                    || entry.at.saturating_sub(open.at) < SECOND / 20
            }
            // With OOMPolicy=continue the run goes on.
            _ if open.was_out_of_memory && open.exit.is_none() && open.job.is_none() => {
                open.result.is_none()
                    && entry.at.saturating_sub(open.at) < 100 * SECOND
                    && *notice != ManagerMessage::Stopping
            }
            _ => open.result.is_none(),
        };
        if !belongs {
            let has_ended = |end: &RunEnding| {
                end.result.is_some()
                    || end.was_out_of_memory
                    || end.exit.is_some() && *notice != ManagerMessage::Started
            };
            self.ends.extend(self.open.take().filter(has_ended));
        }
    }

    fn open(&mut self, entry: &JournalEntry) -> &mut RunEnding {
        let end = self.open.get_or_insert_with(|| RunEnding {
            run_began_at: self.run_began_at,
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
        end.at = entry.at;
        end
    }

    fn close(&mut self) {
        self.ends.extend(self.open.take());
        self.is_starting = false;
    }

    fn take(&mut self, notice: ManagerMessage, entry: &JournalEntry) {
        match notice {
            ManagerMessage::Starting | ManagerMessage::Started => {
                self.begin_run(notice == ManagerMessage::Starting, entry);
            }
            ManagerMessage::NotStarted(result) => {
                let has_not_run = self.open.as_ref().is_none_or(|end| end.hit_the_start_limit);
                let end = self.open(entry);
                (end.failed_start, end.job_id) = (Some(result), job_id(entry));
                if has_not_run {
                    (end.run_began_at, end.invocation) = (Some(end.began_at), None);
                }
                self.close();
            }
            ManagerMessage::Skipped => {
                // An ExecCondition's skip has just been noted.
                if self.ends.last().is_none_or(|last| {
                    last.kind() != EndKind::Skipped || entry.at > last.at + SECOND / 20
                }) {
                    let end = self.open(entry);
                    (end.result, end.job_id, end.run_began_at) =
                        (Some(ServiceResult::ExecCondition), job_id(entry), Some(entry.at));
                    end.invocation = None;
                    self.close();
                }
            }
            ManagerMessage::Stopping => {
                let is_late = job_id(entry).is_some()
                    && self.ends.last().is_some_and(|last| last.job_id == job_id(entry));
                if !is_late && self.open.is_none() {
                    let end = self.open(entry);
                    (end.job, end.job_id) = (Some(JobType::Stop), job_id(entry));
                }
            }
            ManagerMessage::Stopped(_)
                if std::mem::take(&mut self.restarts_itself) && self.open.is_none() => {}
            ManagerMessage::Stopped(kind) => {
                let end = self.open(entry);
                // The job found a crash under way, and only waited for it.
                if end.job.is_some() || end.exit.is_none() || end.was_starting {
                    (end.job, end.job_id) = (kind.or(Some(JobType::Stop)), job_id(entry));
                }
                self.close();
            }
            ManagerMessage::Exited(exit) => {
                let end = self.open(entry);
                // After a timeout or a watchdog, systemd's own signal is no cause.
                if end.timeout.is_none() && !end.hit_the_watchdog {
                    end.exit.get_or_insert(exit);
                }
            }
            ManagerMessage::Result(result) => {
                self.open(entry).result = Some(result);
                self.is_starting = false;
            }
            ManagerMessage::TimedOut(timeout) => {
                let end = self.open(entry);
                end.timeout = end
                    .timeout
                    .filter(|first| !matches!(first, Timeout::Stop { kills: false }))
                    .or(Some(timeout));
            }
            ManagerMessage::WatchdogFired => self.open(entry).hit_the_watchdog = true,
            ManagerMessage::OutOfMemory => self.open(entry).was_out_of_memory = true,
            ManagerMessage::StartLimitHit => self.open(entry).hit_the_start_limit = true,
            ManagerMessage::Kills(pid, name) => {
                let killed = &mut self.open(entry).killed;
                if killed.iter().all(|(known, _)| *known != pid) {
                    killed.push((pid, name));
                }
            }
            ManagerMessage::RestartScheduled => {
                self.restarts_itself = true;
                if let Some(last) = self.ends.last_mut() {
                    last.was_restarted = true;
                }
            }
            ManagerMessage::DropsStartOf(_) | ManagerMessage::Refusal(_) => {}
        }
    }

    /// Type=simple is never announced as starting.
    fn begin_run(&mut self, is_starting: bool, entry: &JournalEntry) {
        let last =
            self.ends.last_mut().filter(|last| entry.at.saturating_sub(last.at) < SECOND / 10);
        if let Some(last) =
            last.filter(|last| last.job == Some(JobType::Stop) && entry.field("JOB_TYPE").is_none())
        {
            last.job = Some(JobType::Restart);
        }
        if is_starting || !self.is_starting {
            self.run_began_at = Some(entry.at);
        }
        (self.is_starting, self.restarts_itself) = (is_starting, false);
    }
}
