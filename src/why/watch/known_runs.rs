//! Keeps, for `unitscope watch`, the current run of each unit with its daemons.
//!
//! A *run* is one start of a unit, until its stop. Whenever a unit changes, a new sample of the
//! unit replaces the known run. If the sample shows another run or none, the known run has ended
//! and is handed back with its processes. Times are microseconds on the monotonic clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::known_process::{self, KnownProcess};
use crate::collect::liveness::is_pid_taken;
use crate::collect::{Collector, read_clock};
use crate::host::{
    ActiveState, Change, Host, KillMode, Pid, ProcessId, StopSettings, SubState, UnitId, UnitKind,
};
use crate::query::{Inquiry, containers};
use crate::text::Text;

/// A process that is younger than this is due to be read again at every poll, because a daemon
/// changes its directory and opens its ports early on.
const STARTUP_PERIOD: Duration = Duration::from_secs(120);
/// An older process is due to be read again once in this many polls.
const POLLS_PER_REREAD: u32 = 20;

/// A run that is over.
pub struct EndedRun {
    pub unit: UnitId,
    pub run: KnownRun,
    /// When the unit left the state `active`, if that is known.
    pub left_active_at: Option<u64>,
    /// Whether the unit is starting or running again.
    pub is_restarted: bool,
    /// Whether `Restart=` made the unit's latest start.
    pub was_auto_restarted: bool,
}

/// What tells one run of a unit from the next.
#[derive(PartialEq)]
struct RunId {
    /// When the run started, on the monotonic clock.
    started_at: u64,
    invocation: Option<Text>,
}

/// A run that was in progress when its unit was last sampled.
pub struct KnownRun {
    id: RunId,
    pub main_pid: Option<Pid>,
    /// Whether the unit is a service of any type but oneshot.
    pub is_long_running_service: bool,
    /// Whether the unit's KillMode ends every process in its cgroup.
    pub kills_whole_cgroup: bool,
    /// Whether the main process or a stop command is a program such as `docker` or `podman`.
    pub runs_container_client: bool,
    /// The processes, with those that have gone lately.
    pub processes: Vec<KnownProcess>,
    /// The further strays, of which there were too many to describe.
    pub left_out: Vec<ProcessId>,
}

/// A unit as it is now. The default describes a unit that is gone.
#[derive(Default)]
struct UnitSample {
    /// The current run, or `None` if the unit is down.
    run: Option<KnownRun>,
    is_stopping: bool,
    /// When the unit's last stop began, on the monotonic clock. Only read if a known run has ended.
    left_active_at: Option<u64>,
    /// Whether systemd counts an automatic restart. Only read if a known run has ended.
    has_restarts: bool,
    /// Whether a daemon's main process has exited while RemainAfterExit keeps the unit active. The
    /// run then counts as ended, although its ID stays the same.
    has_lost_main: bool,
}

/// Some units as they are now. A unit whose manager has not answered has no sample.
pub struct Samples(BTreeMap<UnitId, Option<UnitSample>>);

/// The current run of each unit that can have processes.
#[derive(Default)]
pub struct KnownRuns {
    runs: BTreeMap<UnitId, KnownRun>,
}

impl KnownRuns {
    /// Returns each unit with its run.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&UnitId, &mut KnownRun)> {
        self.runs.iter_mut()
    }

    /// Returns when the unit's known run started.
    pub fn started_at(&self, unit: &UnitId) -> Option<u64> {
        self.runs.get(unit).map(KnownRun::started_at)
    }

    /// Returns whether a process is known whose exit systemd would not announce.
    pub fn has_unannounced_exits(&self) -> bool {
        self.runs.values().any(|run| run.processes.len() > usize::from(run.main_pid.is_some()))
    }

    /// Notes the time at which each process is first found to be gone.
    pub fn note_exits(&mut self) {
        let now = read_clock().monotonic;
        for run in self.runs.values_mut() {
            for process in &mut run.processes {
                let is_main = Some(process.record.pid) == run.main_pid;
                if process.gone_at.is_none() && !is_main && !is_pid_taken(process.record.id()) {
                    process.gone_at = Some(now);
                }
            }
        }
    }

    /// Drops the processes that had gone before `time`.
    pub fn forget_exits_before(&mut self, time: u64) {
        for run in self.runs.values_mut() {
            run.processes.retain(|process| process.gone_at.is_none_or(|at| at >= time));
        }
    }

    /// Returns whether the unit was running when it was last sampled.
    pub fn is_running(&self, unit: &UnitId) -> bool {
        self.runs.contains_key(unit)
    }

    /// Returns whether this PID is the main process of the unit's known run.
    pub fn is_main_process(&self, unit: &UnitId, pid: Pid) -> bool {
        self.runs.get(unit).is_some_and(|run| run.main_pid == Some(pid))
    }

    /// Has the collector read the known processes again that are due at this poll. The collector
    /// skips a process that has used no CPU time, since such a process cannot have changed itself.
    pub fn reread_due_processes(&self, collector: &mut Collector, poll_count: u32) {
        let host = &collector.host;
        let are_all_due = poll_count.is_multiple_of(POLLS_PER_REREAD);
        let mut due_pids = Vec::new();
        for (unit, run) in &self.runs {
            due_pids.extend(run.processes.iter().map(|process| process.record.pid));
            // A member of a scope becomes a daemon when it begins to listen.
            if unit.kind() == UnitKind::Scope
                && run.processes.is_empty()
                && !unit.is_login_session()
            {
                due_pids.extend(host.members(unit));
            }
        }
        due_pids.retain(|&pid| {
            host.stat(pid).is_some_and(|stat| are_all_due || host.age(stat) < STARTUP_PERIOD)
        });
        collector.reread_if_active(&due_pids);
    }

    /// Returns whether a scope has started since `time` that has no known member. Its processes
    /// have then been moved into it, which only a full scan shows.
    pub fn has_new_empty_scope(&self, host: &Host, time: u64) -> bool {
        self.runs.iter().any(|(unit, run)| {
            run.started_at() >= time
                && unit.kind() == UnitKind::Scope
                && !unit.is_login_session()
                && host.members(unit).is_empty()
        })
    }

    /// Samples the units that have changed.
    ///
    /// A unit can stop between the listing and its sample. It then looks like a running service
    /// without a main process, whose orphans pass for its own daemons. So such a unit is listed and
    /// sampled once more.
    pub fn sample(&self, collector: &mut Collector) -> Samples {
        collector.ask(connect_to_user_managers);
        let mut samples = BTreeMap::new();
        let mut listed_again = BTreeSet::new();
        loop {
            let mut doubtful = Vec::new();
            for (unit, sample) in self.sample_changed_units(collector) {
                if sample.as_ref().is_some_and(|it| self.may_have_stopped_since_listing(&unit, it))
                    && listed_again.insert(unit.clone())
                {
                    doubtful.push(unit.clone());
                }
                samples.insert(unit, sample);
            }
            if doubtful.is_empty() {
                return Samples(samples);
            }
            collector.refresh_units(&[]);
            collector.changed_units.extend(doubtful);
        }
    }

    /// Returns a sample of each unit that has changed, by the last listing.
    fn sample_changed_units(&self, collector: &mut Collector) -> Vec<(UnitId, Option<UnitSample>)> {
        let units = self.take_changed_units(collector);
        for unit in &units {
            // Drop the cached properties, so that the sample reads them from systemd again.
            collector.host.forget_unit_facts(unit, Change::Refresh);
        }
        let samples: Vec<Option<UnitSample>> = collector
            .ask(|inquiry| {
                units.iter().map(|unit| sample_unit(inquiry, unit, self.runs.get(unit))).collect()
            })
            .value;
        units.into_iter().zip(samples).collect()
    }

    /// Returns whether the unit is listed as running, although its known run has lost its main
    /// process or its ID.
    fn may_have_stopped_since_listing(&self, unit: &UnitId, sample: &UnitSample) -> bool {
        self.runs.get(unit).zip(sample.run.as_ref()).is_some_and(|(known, run)| {
            !sample.is_stopping
                && run.main_pid.is_none()
                && (known.main_pid.is_some() || known.id != run.id)
        })
    }

    /// Replaces the known runs with the samples, and returns the runs that have ended.
    pub fn update(&mut self, collector: &mut Collector, samples: Samples) -> Vec<EndedRun> {
        let mut ended_runs = Vec::new();
        for (unit, sample) in samples.0 {
            let sample = match sample {
                Some(sample) => sample,
                // A user's manager that has exited will never answer, and its units are gone.
                None if has_manager_exited(&collector.host, &unit) => UnitSample::default(),
                None => {
                    // The manager has not answered, so the next update tries again.
                    collector.changed_units.push(unit);
                    continue;
                }
            };
            ended_runs.extend(self.apply_sample(&collector.host, unit, sample));
        }
        ended_runs
    }

    /// Returns the services, scopes and slices that have changed or vanished since the last call.
    fn take_changed_units(&self, collector: &mut Collector) -> Vec<UnitId> {
        let mut units = std::mem::take(&mut collector.changed_units);
        units.extend(self.runs.keys().filter(|unit| collector.host.unit(unit).is_none()).cloned());
        // With Docker's cgroupfs driver, a container is in no unit but the root slice.
        units.retain(|unit| {
            (matches!(unit.kind(), UnitKind::Service | UnitKind::Scope) && !unit.is_companion())
                || *unit == UnitId::root_slice()
        });
        units.sort_unstable();
        units.dedup();
        units
    }

    /// Replaces the unit's known run with the sampled run. Returns the known run if it has ended.
    fn apply_sample(&mut self, host: &Host, unit: UnitId, sample: UnitSample) -> Option<EndedRun> {
        let UnitSample {
            run: mut current_run,
            is_stopping,
            left_active_at,
            has_restarts,
            has_lost_main,
        } = sample;
        let mut ended_run = self.runs.remove(&unit);
        if let Some(current_run) = &mut current_run
            && let Some(same_run) =
                ended_run.take_if(|it| it.id == current_run.id && !has_lost_main)
        {
            current_run.carry_over(host, same_run, is_stopping);
        }
        let is_restarted = current_run.is_some() && !has_lost_main;
        self.runs.extend(current_run.map(|run| (unit.clone(), run)));

        let run = ended_run?;
        // A time before this run's start belongs to an earlier stop.
        let left_active_at = left_active_at.filter(|at| *at >= run.started_at());
        Some(EndedRun {
            unit,
            run,
            left_active_at,
            is_restarted,
            was_auto_restarted: is_restarted && has_restarts,
        })
    }
}

impl KnownRun {
    pub fn started_at(&self) -> u64 {
        self.id.started_at
    }

    /// Copies from an earlier sample of the same run the processes that have gone, since their exit
    /// may be the first sign of a stop. If the unit `is_stopping`, the earlier processes replace
    /// the new ones.
    fn carry_over(&mut self, host: &Host, mut earlier: Self, is_stopping: bool) {
        if is_stopping {
            // A stopping unit's workers are reparented, and would pass for orphans in a new sample.
            *self = earlier;
            return;
        }
        let sampled: FxHashSet<ProcessId> =
            self.processes.iter().map(|it| it.record.id()).collect();
        let gone_at: BTreeMap<ProcessId, u64> =
            earlier.processes.iter().filter_map(|it| Some((it.record.id(), it.gone_at?))).collect();
        // The host may still list a process that has gone since the last poll.
        for process in &mut self.processes {
            process.gone_at = gone_at.get(&process.record.id()).copied();
        }
        earlier.processes.retain(|process| {
            !sampled.contains(&process.record.id()) && !host.is_alive(process.record.id())
        });
        for mut process in earlier.processes {
            process.gone_at.get_or_insert(host.clock.monotonic);
            self.processes.push(process);
        }
    }
}

/// Asks for each user's manager only so that the collector connects to it and lists its units.
fn connect_to_user_managers(inquiry: &Inquiry) {
    inquiry.prefetch_user_managers();
}

/// Returns whether the unit belongs to a user's manager whose own service has no processes left.
fn has_manager_exited(host: &Host, unit: &UnitId) -> bool {
    unit.manager.service().is_some_and(|service| host.members(&service).is_empty())
}

/// Returns the unit as it is now, or `None` if its manager has not answered. `known` is the run
/// that the previous sample of the unit showed.
fn sample_unit(inquiry: &Inquiry, unit: &UnitId, known: Option<&KnownRun>) -> Option<UnitSample> {
    if inquiry.manager(unit.manager)?.stale_since.is_some() {
        return None;
    }
    let Some(listed_unit) = inquiry.host.unit(unit) else {
        return Some(UnitSample::default());
    };
    let state = inquiry.listed_state(listed_unit)?;
    let run = if state.has_stopped() { None } else { Some(inquiry.run(unit)?) };
    let id =
        run.map(|run| RunId { started_at: run.started_at, invocation: run.invocation.clone() });

    let mut sample = UnitSample::default();
    if known.is_some_and(|known| Some(&known.id) != id.as_ref()) {
        let history = inquiry.history(unit);
        sample.left_active_at = history.map(|history| history.left_active_at);
        sample.has_restarts = history.is_some_and(|history| history.restarts > Some(0));
    }
    let (Some(run), Some(id)) = (run, id) else {
        return Some(sample);
    };

    let earlier = known.map(|known| known.processes.as_slice()).unwrap_or_default();
    let (processes, left_out) = known_process::describe_members(inquiry, unit, earlier);
    sample.run = Some(KnownRun {
        id,
        main_pid: run.main,
        is_long_running_service: unit.kind() == UnitKind::Service
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon),
        kills_whole_cgroup: run.kill_mode.is_none_or(KillMode::kills_whole_cgroup),
        runs_container_client: runs_container_client(inquiry, unit),
        processes,
        left_out,
    });
    sample.is_stopping = state.active == ActiveState::Deactivating;
    sample.has_lost_main = state.sub == SubState::Exited
        && known.is_some_and(|known| known.is_long_running_service && known.main_pid.is_some());
    Some(sample)
}

fn runs_container_client(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let settings = inquiry.stop_settings(unit).filter(|_| unit.kind() == UnitKind::Service);
    containers::uses_client(inquiry, unit, settings.map_or(&[], |settings| &settings.exec_stop))
}
