//! What `unitscope watch` has learnt about the end of one run, before it is written down.
//!
//! A *run* is one start of a unit, until its stop. Unless a comment says otherwise, times are
//! microseconds on the monotonic clock.

use std::collections::BTreeMap;

use super::known_process::KnownProcess;
use super::known_runs::{EndedRun, KnownRun};
use crate::collect::liveness::is_alive;
use crate::host::{Clock, Pid, UnitId};
use crate::query::daemons::DaemonKind;
use crate::store::journal_record::Requester;
use crate::why::SECOND;

/// How long before the end of a run without a job its processes may go, and still count as ended
/// with it. `systemctl kill` signals them all at once, and the main process can be the slowest.
pub const CRASH_LEAD: u64 = 2 * SECOND;

/// The exit of a main process, as systemd announced it.
#[derive(Clone, Copy)]
pub struct MainExit {
    pub was_killed: bool,
    /// The number of the fatal Unix signal if the process was killed, and else its exit status.
    pub status: i32,
    /// The time of the exit, in microseconds since the epoch.
    pub exited_at: u64,
}

/// What a manager's D-Bus signals have said about a unit's current run.
pub struct RunSignals {
    /// When the first of the signals arrived.
    pub first_at: u64,
    /// The IDs of the jobs that were queued for the unit while its main process was still running.
    pub job_ids: Vec<u32>,
    pub main_exits: BTreeMap<Pid, MainExit>,
}

/// The end of one run.
pub struct RunReport {
    pub unit: UnitId,
    /// The run. Once the report is complete, its processes are those that have ended.
    pub run: KnownRun,
    /// The daemons of other units that ended with the run.
    pub foreign: Vec<KnownProcess>,
    /// When the run began to end.
    pub began_at: u64,
    /// When the end was noticed.
    pub noticed: Clock,
    pub main_exit: Option<MainExit>,
    /// The jobs that may have ended the run. The list is empty if the run ended by itself.
    pub job_ids: Vec<u32>,
    /// The user and the command that asked for the job or the signal, if the command was seen.
    pub requester: Option<Requester>,
    pub is_restarted: bool,
    pub is_shutdown: bool,
}

impl RunReport {
    /// Joins an ended run with what the signals said about it.
    pub fn new(
        ended: EndedRun,
        signals: Option<RunSignals>,
        now: Clock,
        is_shutdown: bool,
    ) -> Self {
        let EndedRun { unit, mut run, left_active_at, is_restarted, was_auto_restarted } = ended;
        let main_exit =
            run.main_pid.and_then(|pid| signals.as_ref()?.main_exits.get(&pid).copied());
        let first_signal_at = signals.as_ref().map(|signals| signals.first_at);
        let began_at = left_active_at.or(first_signal_at).unwrap_or(now.monotonic);
        // Where the exit was missed, as in a crash loop, the job of `Restart=` looks like a
        // request.
        let signals = signals.filter(|_| main_exit.is_some() || !was_auto_restarted);
        let job_ids = signals.map(|signals| signals.job_ids).unwrap_or_default();

        let earliest =
            if job_ids.is_empty() { began_at.saturating_sub(CRASH_LEAD) } else { began_at };
        run.processes.retain(|process| process.gone_at.is_none_or(|at| at >= earliest));
        Self {
            unit,
            run,
            foreign: Vec::new(),
            began_at,
            noticed: now,
            main_exit,
            job_ids,
            requester: None,
            is_restarted,
            is_shutdown,
        }
    }

    /// Returns whether a job ended the run.
    pub fn had_job(&self) -> bool {
        !self.job_ids.is_empty()
    }

    /// Returns whether the run was that of a daemon, and not of a task, a login or a connection.
    pub fn has_main_daemon(&self) -> bool {
        self.run.processes.iter().any(|process| process.daemon == Some(DaemonKind::Main))
    }

    /// Returns when the main process exited, or else when the end was noticed, in microseconds
    /// since the epoch. In a shutdown PID 1 may answer long after a run's end, so the start of the
    /// stop counts there.
    pub fn ended_at(&self) -> u64 {
        match self.main_exit {
            Some(exit) => exit.exited_at,
            None if self.is_shutdown => self.noticed.to_real(self.began_at),
            None => self.noticed.real,
        }
    }

    /// Drops the processes that have outlived the run. Those with a command to start them again are
    /// put first. A stray that a stop in a shutdown has spared counts as ended, since the host's
    /// end comes after the recorder's.
    pub fn keep_ended_processes(&mut self) {
        self.run.processes.retain(|KnownProcess { record, .. }| {
            !is_alive(record.id()) || (self.is_shutdown && record.is_orphan_or_leftover)
        });
        self.run.processes.sort_by_key(|process| process.record.start_again_argv.is_none());
        self.run.left_out.retain(|id| !is_alive(*id));
    }
}
