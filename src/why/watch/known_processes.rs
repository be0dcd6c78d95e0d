//! Keeps, for `unitscope watch`, a record of each running unit's main process and strays.
//!
//! A *run* is one start of a unit, until its stop. A *stray* is an orphan, which no longer descends
//! from its service's main process, or a leftover, which remains from an earlier run.
//!
//! A process cannot be read once a stop has ended it, so `watch` describes these processes while
//! they live. Whenever a unit changes, a new sample of the unit replaces the known run. If the
//! sample shows another run or none, the known run has ended and is handed back with its processes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::collect::Collector;
use crate::host::{ActiveState, Change, Host, Pid, StopSettings, SubState, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::store::journal_record::ProcessRecord;
use crate::text::Text;
use crate::why::SECOND;

/// A process that is younger than this is due to be read again at every poll, because a daemon
/// changes its directory and opens its ports early on.
const STARTUP_PERIOD: Duration = Duration::from_secs(120);
/// An older process is due to be read again once in this many polls.
const POLLS_PER_REREAD: u32 = 20;
/// The topmost stray of each process tree is always recorded. This is the most descendants of those
/// strays that are recorded for one unit.
const DESCENDANT_LIMIT: usize = 50;
/// How many microseconds a process stays in its run after it has gone missing. Its exit may be the
/// first sign of a stop that systemd has yet to announce.
const MISSING_GRACE: u64 = 2 * SECOND;

/// A run that is over.
pub struct EndedRun {
    pub unit: UnitId,
    /// When the end was noticed, in microseconds since the epoch.
    pub noticed_at: u64,
    pub main_pid: Option<Pid>,
    /// Whether the unit is a service of any type but oneshot.
    pub is_long_running_service: bool,
    /// The known processes, except those that had gone before the run began to end. Some may have
    /// survived. Those with a command to start them again come first.
    pub processes: Vec<ProcessRecord>,
}

/// What tells one run of a unit from the next.
#[derive(PartialEq)]
struct RunId {
    /// When the run started, on the monotonic clock.
    started_at: u64,
    invocation: Option<Text>,
}

/// A run that was in progress when its unit was last sampled.
struct KnownRun {
    id: RunId,
    main_pid: Option<Pid>,
    /// Whether the unit is a service of any type but oneshot.
    is_long_running_service: bool,
    processes: Vec<KnownProcess>,
}

/// The main process or a stray of a known run.
struct KnownProcess {
    record: ProcessRecord,
    /// When the process was first found to be gone, on the monotonic clock.
    missing_since: Option<u64>,
}

/// A unit as it is now. The default describes a unit that is gone.
#[derive(Default)]
struct UnitSample {
    /// The current run, or `None` if the unit is down.
    run: Option<KnownRun>,
    is_stopping: bool,
    /// When the unit's last stop began, on the monotonic clock. Only read if a known run has ended.
    left_active_at: Option<u64>,
    /// Whether a daemon's main process has exited while RemainAfterExit keeps the unit active. The
    /// run then counts as ended, although its ID stays the same.
    has_lost_main: bool,
}

/// The current run of each service and scope, with its processes.
#[derive(Default)]
pub struct KnownProcesses {
    runs: BTreeMap<UnitId, KnownRun>,
}

impl KnownProcesses {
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
        let due_pids: Vec<Pid> = self
            .runs
            .values()
            .flat_map(|run| &run.processes)
            .map(|process| process.record.pid)
            .filter(|&pid| {
                host.stat(pid).is_some_and(|stat| are_all_due || host.age(stat) < STARTUP_PERIOD)
            })
            .collect();
        collector.reread_if_active(&due_pids);
    }

    /// Samples the units that have changed, and returns the runs that have ended.
    pub fn update(&mut self, collector: &mut Collector) -> Vec<EndedRun> {
        collector.ask(connect_to_user_managers);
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

        let mut ended_runs = Vec::new();
        for (unit, sample) in units.into_iter().zip(samples) {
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

    /// Returns the services and scopes that have changed or vanished since the last call.
    fn take_changed_units(&self, collector: &mut Collector) -> Vec<UnitId> {
        let mut units = std::mem::take(&mut collector.changed_units);
        units.extend(self.runs.keys().filter(|unit| collector.host.unit(unit).is_none()).cloned());
        units.retain(|unit| matches!(unit.kind(), UnitKind::Service | UnitKind::Scope));
        units.sort_unstable();
        units.dedup();
        units
    }

    /// Replaces the unit's known run with the sampled run. Returns the known run if it has ended.
    fn apply_sample(&mut self, host: &Host, unit: UnitId, sample: UnitSample) -> Option<EndedRun> {
        let previous_run = self.runs.remove(&unit);
        let Some(mut current_run) = sample.run else {
            return Some(previous_run?.into_ended(host, unit, sample.left_active_at));
        };
        let ended_run = match previous_run {
            Some(previous_run) if previous_run.id == current_run.id && !sample.has_lost_main => {
                current_run.carry_over(host, previous_run, sample.is_stopping);
                None
            }
            Some(previous_run) => {
                Some(previous_run.into_ended(host, unit.clone(), sample.left_active_at))
            }
            None => None,
        };
        self.runs.insert(unit, current_run);
        ended_run
    }
}

impl KnownRun {
    /// Copies from an earlier sample of the same run the processes that a stop may have ended. If
    /// the unit `is_stopping`, the earlier processes replace the new ones. Otherwise only those
    /// that have just gone missing are added.
    fn carry_over(&mut self, host: &Host, earlier: Self, is_stopping: bool) {
        if is_stopping {
            // A stopping unit's workers are reparented, and would pass for orphans in a new sample.
            self.main_pid = earlier.main_pid;
            self.processes.clear();
        }
        let now = host.clock.monotonic;
        for mut process in earlier.processes {
            if process.missing_since.is_none() && !host.is_alive(process.record.id()) {
                process.missing_since = Some(now);
            }
            let has_just_gone = process.missing_since.is_some_and(|at| now < at + MISSING_GRACE);
            if is_stopping || has_just_gone {
                self.processes.push(process);
            }
        }
    }

    /// Closes the run. `left_active_at` is when the unit's last stop began, on the monotonic clock.
    fn into_ended(self, host: &Host, unit: UnitId, left_active_at: Option<u64>) -> EndedRun {
        // A time before this run's start belongs to an earlier stop. Without a usable time, the
        // stop is taken to have begun `MISSING_GRACE` ago.
        let stop_began_at = left_active_at
            .filter(|at| *at >= self.id.started_at)
            .unwrap_or(host.clock.monotonic.saturating_sub(MISSING_GRACE));
        let mut processes: Vec<ProcessRecord> = self
            .processes
            .into_iter()
            .filter(|process| process.missing_since.is_none_or(|at| at >= stop_began_at))
            .map(|process| process.record)
            .collect();
        processes.sort_by_key(|process| process.start_again_argv.is_none());
        EndedRun {
            unit,
            noticed_at: host.clock.real,
            main_pid: self.main_pid,
            is_long_running_service: self.is_long_running_service,
            processes,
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
        sample.left_active_at = inquiry.history(unit).map(|history| history.left_active_at);
    }
    let (Some(run), Some(id)) = (run, id) else {
        return Some(sample);
    };

    let pids = pids_to_record(inquiry, unit);
    let is_long_running_service = unit.kind() == UnitKind::Service
        && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon);
    let processes = pids
        .into_iter()
        .filter_map(|pid| ProcessRecord::capture(inquiry, pid))
        .map(|record| KnownProcess { record, missing_since: None })
        .collect();
    sample.run = Some(KnownRun { id, main_pid: run.main, is_long_running_service, processes });
    sample.is_stopping = state.active == ActiveState::Deactivating;
    sample.has_lost_main = state.sub == SubState::Exited
        && known.is_some_and(|known| known.is_long_running_service && known.main_pid.is_some());
    Some(sample)
}

/// Returns the unit's main process and the topmost stray of each process tree, followed by as many
/// descendants of those strays as the limit allows.
fn pids_to_record(inquiry: &Inquiry, unit: &UnitId) -> Vec<Pid> {
    let tree = inquiry.tree(unit);
    let roots = tree
        .members
        .iter()
        .filter(|member| member.is_orphan_or_leftover_root() || member.role == Role::Main);
    let descendants = tree.members.iter().filter(|member| {
        member.role.is_orphan_or_leftover() && !member.is_orphan_or_leftover_root()
    });
    roots.chain(descendants.take(DESCENDANT_LIMIT)).map(|member| member.pid).collect()
}
