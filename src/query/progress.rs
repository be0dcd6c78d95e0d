//! The progress of a start or stop that is under way or queued: how far it has got, what holds it
//! up, and who is waiting for it.

use std::time::Duration;

use super::inquiry::Inquiry;
use super::job_queue::{awaited_jobs, jobs_behind, queued_job};
use super::requests;
use super::roles::Role;
use crate::host::{ActiveState, JobType, KillMode, Pid, SubState, UnitId, UnitKind};

/// The time beyond which a job is slow enough to be reported.
pub const LONG_WAIT: Duration = Duration::from_secs(5);

/// How far a stop may overrun its timeout before it counts as extended. systemd's timers are
/// coarse, and a busy systemd is later still.
const TIMER_SLACK: Duration = Duration::from_secs(3);

/// Which of systemd's stop states a unit is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopPhase {
    /// Whether the stop has reached ExecStopPost= or the `final-` states after it. This is always
    /// true of a scope, which has only one round of signals.
    pub has_reached_stop_post: bool,
    /// What systemd is waiting for in this state.
    pub wait: Wait,
}

impl StopPhase {
    fn from_sub_state(kind: UnitKind, sub_state: &SubState) -> Self {
        let name = sub_state.to_string();
        // The states are named like `stop`, `stop-sigterm`, `stop-post` and `final-sigkill`.
        let wait = match name.rsplit('-').next() {
            Some("sigterm") => Wait::AfterStopSignal,
            Some("watchdog" | "sigabrt") => Wait::AfterWatchdogSignal,
            Some("sigkill") => Wait::AfterKill,
            _ => Wait::ForCommand,
        };
        let is_final = name == "stop-post" || name.starts_with("final-") || kind == UnitKind::Scope;
        Self { has_reached_stop_post: is_final, wait }
    }
}

/// What systemd is waiting for in one state of a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// systemd waits for an ExecStop= or ExecStopPost= command to finish.
    ForCommand,
    /// systemd has sent KillSignal=, and waits for the processes to exit.
    AfterStopSignal,
    /// systemd has sent WatchdogSignal=, and waits for the processes to exit.
    AfterWatchdogSignal,
    /// systemd has sent FinalKillSignal=, and waits for the processes to exit.
    AfterKill,
}

/// How much longer systemd will wait in the current state of a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLeft {
    /// The timeout expires after this much more time.
    Remaining(Duration),
    /// The unit has no timeout.
    Unlimited,
    /// The timeout has passed without effect, so the service must have asked for more time.
    Extended,
}

/// A stop that has begun and has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopUnderWay {
    /// The state that the stop has reached.
    pub phase: StopPhase,
    /// The time until systemd moves on from that state.
    pub time_left: TimeLeft,
}

/// How far a unit has got with starting, stopping or reloading.
#[derive(Clone, Debug, PartialEq)]
pub struct JobProgress {
    /// The type of the unit's job, or `None` if the unit is stopping by itself, as after a crash.
    pub job: Option<JobType>,
    /// The unit's SubState, or `None` while its job waits for other jobs.
    pub sub_state: Option<SubState>,
    /// How far the stop has got, if the unit is stopping.
    pub stop: Option<StopUnderWay>,
    /// How long the unit has been starting or stopping. systemd does not publish when a job was
    /// queued, so for a job that waits, this is how long the slowest job ahead has taken.
    pub waited: Duration,
    /// The processes that systemd is waiting for.
    pub held_by: Vec<Pid>,
    /// The units whose jobs are directly ahead of this unit's job.
    pub waits_for: Vec<UnitId>,
    /// The unit ahead, directly or in turn, that has been starting or stopping for the longest.
    pub blocked_by: Option<UnitId>,
    /// Whether this unit is stopping, or some unit ahead of it is.
    pub is_held_by_stop: bool,
}

/// Returns the unit's progress, or `None` if the unit has no job and is not changing its state.
pub fn job_progress(inquiry: &Inquiry, unit: &UnitId) -> Option<JobProgress> {
    let state = inquiry.state(unit)?;
    let job = queued_job(inquiry, unit);
    let elapsed = time_in_transition(inquiry, unit);
    if job.is_none() && elapsed.is_none() {
        return None;
    }

    let (directly_ahead, all_ahead) = awaited_jobs(inquiry, unit);
    let stop = stop_under_way(inquiry, unit);
    let slowest_ahead = all_ahead
        .iter()
        .filter_map(|ahead| Some((time_in_transition(inquiry, ahead)?, *ahead)))
        .max();
    let (waited, held_by) = match elapsed {
        Some(elapsed) => (elapsed, awaited_processes(inquiry, unit, stop)),
        None => (slowest_ahead.map(|(time, _)| time).unwrap_or_default(), Vec::new()),
    };
    let has_begun = elapsed.is_some() || job.is_some_and(|job| job.is_running);
    Some(JobProgress {
        job: job.map(|job| job.kind.clone()),
        sub_state: if has_begun { Some(state.sub.clone()) } else { None },
        stop,
        waited,
        held_by,
        blocked_by: slowest_ahead.map(|(_, unit)| unit.clone()),
        is_held_by_stop: is_stopping(inquiry, unit)
            || all_ahead.iter().any(|ahead| is_stopping(inquiry, ahead)),
        waits_for: directly_ahead.into_iter().cloned().collect(),
    })
}

fn is_stopping(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.state(unit).is_some_and(|state| state.active == ActiveState::Deactivating)
}

/// Returns how far the unit's stop has got, or `None` if the unit is not stopping or that is
/// unknown.
pub fn stop_under_way(inquiry: &Inquiry, unit: &UnitId) -> Option<StopUnderWay> {
    let state = inquiry.state(unit)?;
    if state.active != ActiveState::Deactivating || !unit.kind().has_kill_mode() {
        return None;
    }
    let phase = StopPhase::from_sub_state(unit.kind(), &state.sub);

    // All three facts are asked for before any is required, so that one round of reading gets them.
    let history = inquiry.history(unit);
    let run = inquiry.run(unit);
    let settings = inquiry.stop_settings(unit)?;
    let (history, run) = history.zip(run)?;

    let mut elapsed = inquiry.host.clock.since(history.changed_at.max(history.left_active_at));
    // Each command has a timer of its own, which starts with the command's process.
    if phase.wait == Wait::ForCommand
        && let Some(command) = run.control.and_then(|pid| inquiry.host.stat(pid))
    {
        elapsed = elapsed.min(inquiry.host.age(command));
    }

    let timeout = match settings.timeout_abort {
        Some(timeout_abort) if phase.wait == Wait::AfterWatchdogSignal => timeout_abort,
        _ => settings.timeout_stop,
    };
    let time_left = match inquiry.behaviour(unit.manager)?.timeout(timeout) {
        None => TimeLeft::Unlimited,
        Some(timeout) if elapsed > timeout.saturating_add(TIMER_SLACK) => TimeLeft::Extended,
        Some(timeout) => TimeLeft::Remaining(timeout.saturating_sub(elapsed)),
    };
    Some(StopUnderWay { phase, time_left })
}

/// Returns for how long the unit has been starting, stopping or reloading, if it is doing so.
pub fn time_in_transition(inquiry: &Inquiry, unit: &UnitId) -> Option<Duration> {
    let state = inquiry.state(unit)?;
    // Only units with processes count. A device is `activating` for as long as it is tentative.
    if !unit.kind().has_kill_mode() {
        return None;
    }
    let began_at = match state.active {
        ActiveState::Activating if !state.awaits_auto_restart() => inquiry.run(unit)?.started_at,
        ActiveState::Deactivating => {
            let (history, run) = inquiry.history(unit).zip(inquiry.run(unit))?;
            // A run whose start was cut off has never been active.
            let was_active = history.left_active_at >= run.started_at;
            if was_active { history.left_active_at } else { history.changed_at }
        }
        ActiveState::Reloading => inquiry.history(unit)?.changed_at,
        _ => return None,
    };
    Some(inquiry.host.clock.since(began_at))
}

/// Returns the processes that systemd is waiting for. While a command such as ExecStop= runs, that
/// is its process. Otherwise it is the main and control processes. Once those have gone, it is the
/// rest of the cgroup, provided that the stop has signalled the whole cgroup.
fn awaited_processes(inquiry: &Inquiry, unit: &UnitId, stop: Option<StopUnderWay>) -> Vec<Pid> {
    let Some(run) = inquiry.run(unit) else {
        return Vec::new();
    };
    let main_and_control: Vec<(Pid, Role)> = inquiry.live_main_and_control(unit, run).collect();
    let wait = stop.map_or(Wait::ForCommand, |stop| stop.phase.wait);
    if wait == Wait::ForCommand
        && let Some((control, _)) = main_and_control.iter().find(|(_, role)| *role == Role::Control)
    {
        return vec![*control];
    }

    let has_signalled_cgroup = match run.kill_mode {
        Some(KillMode::ControlGroup) => wait != Wait::ForCommand,
        Some(KillMode::Mixed) => wait == Wait::AfterKill,
        Some(KillMode::Process | KillMode::None) | None => false,
    };
    if main_and_control.is_empty() && has_signalled_cgroup {
        return inquiry.cgroup_members(unit);
    }
    main_and_control.into_iter().map(|(pid, _)| pid).collect()
}

/// Returns the processes, such as a `systemctl restart`, that are blocked on this unit's job or on
/// a job behind it.
pub fn waiting_clients(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let mut clients = inquiry.host.pids_named(|name| requests::is_systemd_client(name.bytes()));
    clients.retain(|pid| Some(*pid) != inquiry.host.machine.own_pid);
    if clients.is_empty() || queued_job(inquiry, unit).is_none() {
        return Vec::new();
    }

    let behind = jobs_behind(inquiry, unit);
    clients.retain(|pid| {
        // A client whose command line is unreadable is left out, and the answer still counts as
        // complete.
        inquiry.ignoring_gaps(|| requests::request_by(inquiry, *pid)).is_some_and(|request| {
            request.is_blocking
                && (request.names_unit(inquiry, unit)
                    || behind.iter().any(|waiting| request.names_unit(inquiry, waiting)))
        })
    });
    clients
}
