//! The state of `unitscope watch`, which writes a journal entry whenever a unit's run ends.
//!
//! A *run* is one start of a unit, until its stop. A *signal* here is a D-Bus signal from a service
//! manager. It tells of a new job or of a main process's exit, and is noted for its unit. When the
//! next listing of the units shows that the run is over, those notes and the run's processes become
//! a pending entry. The entry is written a moment later, with the processes that are gone by then.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::clients;
use super::entry::{self, RunReport};
use super::known_processes::KnownProcesses;
use super::rate_limit::RateLimit;
use crate::collect::Collector;
use crate::host::{Manager, Pid, UnitId};
use crate::store::journal_record::Requester;
use crate::systemd::ManagerSignal;

/// Every process is scanned once in this many polls. The other polls see only forks and exits, and
/// miss a process that has moved to another cgroup.
const POLLS_PER_FULL_SCAN: u32 = 40;
/// How long an entry waits after the end of its run, so that the last SIGKILL can take effect.
const ENTRY_DELAY: Duration = Duration::from_millis(200);

/// The exit of a main process, as systemd announced it.
struct MainExit {
    was_killed: bool,
    /// The number of the fatal Unix signal if the process was killed, and else its exit status.
    status: i32,
    /// The time of the exit, in microseconds since the epoch.
    exited_at: u64,
}

/// What the signals have said about a unit's current run.
#[derive(Default)]
struct RunSignals {
    /// Whether a job was queued for the unit while its main process was still running.
    has_job: bool,
    /// Who asked for the job, if the command was seen.
    requester: Option<Requester>,
    main_exits: BTreeMap<Pid, MainExit>,
}

/// A run that is over, and whose entry has yet to be written.
struct PendingEntry {
    due_at: Instant,
    report: RunReport,
}

/// Everything that `watch` knows between two turns of its main loop.
pub struct Recorder {
    collector: Collector,
    known_processes: KnownProcesses,
    signals_by_unit: BTreeMap<UnitId, RunSignals>,
    pending_entries: Vec<PendingEntry>,
    rate_limit: RateLimit,
}

impl Recorder {
    /// Returns a recorder that knows no run until the first call of [`Self::update_units`].
    pub fn new(collector: Collector) -> Self {
        Self {
            collector,
            known_processes: KnownProcesses::default(),
            signals_by_unit: BTreeMap::new(),
            pending_entries: Vec::new(),
            rate_limit: RateLimit::default(),
        }
    }

    /// Waits until a manager sends signals, and returns them. The list is empty after a timeout.
    pub fn wait_for_signals(&mut self, timeout: Duration) -> Vec<(Manager, ManagerSignal)> {
        self.collector.wait_for_signals(timeout)
    }

    /// Notes the exits and the new jobs of the known runs, and who asked for each job.
    pub fn handle_signals(&mut self, signals: Vec<(Manager, ManagerSignal)>) {
        let mut units_with_new_job = BTreeSet::new();
        for (manager, signal) in signals {
            match signal {
                ManagerSignal::JobQueued { unit } => {
                    // A job that is queued after the main process's exit comes from `Restart=`.
                    if let Some(unit) = UnitId::new(manager, &unit)
                        && self.known_processes.is_running(&unit)
                        && !self.has_main_exited(&unit)
                    {
                        units_with_new_job.insert(unit);
                    }
                }
                ManagerSignal::MainExited { unit, pid, was_killed, status, at } => {
                    if let Some(unit) = UnitId::new(manager, &unit)
                        && self.known_processes.is_main_process(&unit, pid)
                    {
                        let exit = MainExit { was_killed, status, exited_at: at };
                        self.signals_by_unit.entry(unit).or_default().main_exits.insert(pid, exit);
                    }
                }
                ManagerSignal::Other => {}
            }
        }
        if !units_with_new_job.is_empty() {
            self.note_jobs(units_with_new_job);
        }
    }

    fn has_main_exited(&self, unit: &UnitId) -> bool {
        self.signals_by_unit.get(unit).is_some_and(|signals| !signals.main_exits.is_empty())
    }

    /// Notes that each of these units has a job. The first requester that is seen for a run stays.
    fn note_jobs(&mut self, units: BTreeSet<UnitId>) {
        // The `systemctl` that asked can be gone within milliseconds, so the scan of /proc comes
        // before any call to systemd.
        let clients = clients::scan(&self.collector);
        let requesters: Vec<Option<Requester>> = self
            .collector
            .ask(|inquiry| {
                units.iter().map(|unit| clients::find_requester(inquiry, unit, &clients)).collect()
            })
            .value;
        for (unit, requester) in units.into_iter().zip(requesters) {
            let signals = self.signals_by_unit.entry(unit).or_default();
            signals.has_job = true;
            if signals.requester.is_none() {
                signals.requester = requester;
            }
        }
    }

    /// Looks in /proc for processes that have come, gone or changed. `poll_count` is the number of
    /// polls so far, including this poll.
    pub fn poll_processes(&mut self, poll_count: u32) {
        let is_full_scan = poll_count.is_multiple_of(POLLS_PER_FULL_SCAN);
        self.collector.notice_forks_and_exits(is_full_scan);
        self.known_processes.reread_due_processes(&mut self.collector, poll_count);
    }

    /// Returns whether the units have to be listed even without a signal, because some unit has
    /// changed or systemd cannot be reached.
    pub fn are_units_stale(&mut self) -> bool {
        !self.collector.changed_units.is_empty() || !self.collector.is_connected()
    }

    /// Lists the units, and schedules an entry for each run that has ended.
    pub fn update_units(&mut self) {
        self.collector.refresh_units(&[]);
        // Signals that arrived during the listing are about the state that the listing shows.
        let signals = self.wait_for_signals(Duration::ZERO);
        self.handle_signals(signals);

        for run in self.known_processes.update(&mut self.collector) {
            let signals = self.signals_by_unit.remove(&run.unit).unwrap_or_default();
            let exit = run.main_pid.and_then(|pid| signals.main_exits.get(&pid));
            let report = RunReport {
                ended_at: exit.map_or(run.noticed_at, |exit| exit.exited_at),
                main_exit: exit.map(|exit| (exit.was_killed, exit.status)),
                had_job: signals.has_job,
                requester: signals.requester,
                run,
            };
            let due_at = Instant::now() + ENTRY_DELAY;
            self.pending_entries.push(PendingEntry { due_at, report });
        }

        // A job that has finished without ending the run, such as a reload, must not explain a
        // later ending. So a unit's signals are kept only while it has a job or is changing state.
        let host = &self.collector.host;
        self.signals_by_unit.retain(|unit, _| {
            let state = host.unit(unit).and_then(|unit| unit.state.get());
            state.is_some_and(|state| {
                let is_changing_state = !state.active.is_up() && !state.has_stopped();
                state.has_job || is_changing_state
            })
        });
    }

    /// Returns when the next entry has to be written, or `None` if no entry is pending.
    pub fn next_entry_due(&self) -> Option<Instant> {
        self.pending_entries.iter().map(|pending| pending.due_at).min()
    }

    /// Writes the pending entries whose time has come. `print` gets each line for the operator.
    pub fn write_due_entries(&mut self, print: &dyn Fn(&str)) {
        let now = Instant::now();
        for pending in self.pending_entries.extract_if(.., |pending| pending.due_at <= now) {
            entry::write(&self.collector.host, &pending.report, &mut self.rate_limit, now, print);
        }
    }
}
