//! The state of `unitscope watch`, which writes a journal entry whenever a unit's run ends.
//!
//! A *run* is one start of a unit, until its stop. A *signal* here is a D-Bus signal from a service
//! manager. It tells of a new job or of a main process's exit, and is noted for its unit. When the
//! next listing of the units shows that the run is over, those notes and the run's processes become
//! a pending report. The report is written a moment later, with the processes that are gone by
//! then. Times are microseconds on the monotonic clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::known_process::KnownProcess;
use super::known_runs::KnownRuns;
use super::losses::{self, UnsavedLosses};
use super::rate_limit::{EntrySummary, RateLimit};
use super::report::{CRASH_LEAD, MainExit, RunReport, RunSignals};
use super::sightings::Sightings;
use super::taken_along::{self, AFTERMATH};
use super::{clients, entry};
use crate::collect::{Collector, read_clock};
use crate::host::{ActiveState, Manager, ProcessId, UnitId, UnitKind};
use crate::query::daemons::DaemonKind;
use crate::query::requests::Verb;
use crate::systemd::ManagerSignal;
use crate::why::SECOND;

/// Every process is scanned once in this many polls. The other polls see only forks and exits, and
/// miss a process that has moved to another cgroup.
const POLLS_PER_FULL_SCAN: u32 = 40;
/// The longest time for which a report waits for another unit's stop, which may turn out to have
/// caused it.
const LONGEST_WAIT: u64 = 120 * SECOND;
/// For how long after a service's end the recorder looks out for whoever starts it again.
const LONGEST_DOWN_TIME: u64 = 7 * 86_400 * SECOND;

/// A service whose last run has been reported.
struct StoppedService {
    /// When the run began to end.
    began_at: u64,
    /// The jobs that ended the run, and so are no request for the next start.
    job_ids: Vec<u32>,
}

/// Everything that `watch` knows between two turns of its main loop.
pub struct Recorder<'p> {
    collector: Collector,
    known_runs: KnownRuns,
    signals_by_unit: BTreeMap<UnitId, RunSignals>,
    sightings: Sightings,
    /// The reports that have yet to be written, oldest first.
    pending: Vec<RunReport>,
    /// The daemons that a report has claimed for no better reason than the time of their exit, each
    /// with its unit and that time. Any other job that was under way is as likely a cause.
    claimed_by_time: Vec<(UnitId, KnownProcess, u64)>,
    stopped: BTreeMap<UnitId, StoppedService>,
    unsaved_losses: UnsavedLosses,
    rate_limit: RateLimit,
    last_poll_at: u64,
    print: &'p dyn Fn(&str),
}

impl<'p> Recorder<'p> {
    /// Returns a recorder that knows no run until the first call of [`Self::update_units`]. `print`
    /// gets each line for the operator.
    pub fn new(collector: Collector, print: &'p dyn Fn(&str)) -> Self {
        Self {
            sightings: Sightings::start(&collector.hierarchy),
            last_poll_at: collector.host.clock.monotonic,
            collector,
            known_runs: KnownRuns::default(),
            signals_by_unit: BTreeMap::new(),
            pending: Vec::new(),
            claimed_by_time: Vec::new(),
            stopped: BTreeMap::new(),
            unsaved_losses: UnsavedLosses::default(),
            rate_limit: RateLimit::default(),
            print,
        }
    }

    /// Waits up to `timeout` for the managers' signals, and notes the new jobs and the exits of the
    /// known runs. Returns whether there was any signal.
    pub fn receive_signals(&mut self, timeout: Duration) -> bool {
        let signals = self.collector.wait_for_signals(timeout);
        self.sightings.note_user_signals(&signals);
        for (manager, signal) in &signals {
            self.note_signal(*manager, signal);
        }
        self.known_runs.note_exits();
        !signals.is_empty()
    }

    fn note_signal(&mut self, manager: Manager, signal: &ManagerSignal) -> Option<()> {
        let new_notes = || RunSignals {
            first_at: read_clock().monotonic,
            job_ids: Vec::new(),
            main_exits: BTreeMap::new(),
        };
        match *signal {
            ManagerSignal::JobQueued { id, ref unit } => {
                let unit =
                    UnitId::new(manager, unit).filter(|it| self.known_runs.is_running(it))?;
                let notes = self.signals_by_unit.entry(unit).or_insert_with(new_notes);
                // A job that is queued after the main process's exit comes from `Restart=`.
                if notes.main_exits.is_empty() {
                    notes.job_ids.push(id);
                }
            }
            ManagerSignal::MainExited { ref unit, pid, was_killed, status, at } => {
                let unit = UnitId::new(manager, unit)?;
                if self.known_runs.is_main_process(&unit, pid) {
                    let notes = self.signals_by_unit.entry(unit).or_insert_with(new_notes);
                    notes.main_exits.insert(pid, MainExit { was_killed, status, exited_at: at });
                }
            }
            ManagerSignal::Other => {}
        }
        Some(())
    }

    /// Returns whether a process is known whose exit systemd would not announce.
    pub fn has_unannounced_exits(&self) -> bool {
        self.known_runs.has_unannounced_exits()
    }

    /// Looks in /proc for processes that have come, gone or changed. `poll_count` is the number of
    /// polls so far, including this poll.
    pub fn poll_processes(&mut self, poll_count: u32) {
        // A scope that started just before the last poll may have been listed only after it.
        let lately = self.last_poll_at.saturating_sub(SECOND);
        let is_full_scan = poll_count.is_multiple_of(POLLS_PER_FULL_SCAN)
            || self.known_runs.has_new_empty_scope(&self.collector.host, lately);
        self.collector.notice_forks_and_exits(is_full_scan);
        self.known_runs.reread_due_processes(&mut self.collector, poll_count);

        let now = self.collector.host.clock.monotonic;
        self.last_poll_at = now;
        let signalled = self.signals_by_unit.values().map(|signals| signals.first_at);
        let earliest =
            signalled.chain(self.pending.iter().map(|it| it.began_at)).fold(now, u64::min);
        self.known_runs.forget_exits_before(earliest.saturating_sub(2 * CRASH_LEAD));
        self.claimed_by_time.retain(|(.., gone_at)| *gone_at >= earliest);
        self.stopped.retain(|_, stopped| now < stopped.began_at + LONGEST_DOWN_TIME);
        self.sightings.receive(&mut self.collector.host);
        self.unsaved_losses.save(self.print);
        losses::note_returns(&mut self.collector);
    }

    /// Returns whether the units have to be listed even without a signal, because some unit has
    /// changed or systemd cannot be reached.
    pub fn are_units_stale(&mut self) -> bool {
        !self.collector.changed_units.is_empty() || !self.collector.is_connected()
    }

    /// Lists the units, and makes a pending report of each run that has ended. Returns whether
    /// signals arrived meanwhile, which call for another listing.
    pub fn update_units(&mut self) -> bool {
        self.collector.refresh_units(&[]);
        let samples = self.known_runs.sample(&mut self.collector);
        // The signals that explain an end in the samples have to be noted for the run that ended.
        let has_new_signals = self.receive_signals(Duration::ZERO);

        let ended_runs = self.known_runs.update(&mut self.collector, samples);
        let host = &self.collector.host;
        let state_of = |unit: &UnitId| host.unit(unit).and_then(|unit| unit.state.get());
        let is_shutdown = UnitId::new(Manager::System, "shutdown.target")
            .is_some_and(|target| state_of(&target).is_some_and(|state| state.has_job));
        for ended in ended_runs {
            let signals = self.signals_by_unit.remove(&ended.unit);
            self.pending.push(RunReport::new(ended, signals, read_clock(), is_shutdown));
        }

        // A job that has finished without ending the run, such as a reload, must not explain a
        // later ending. So a unit's signals are kept only while it has a job or is changing state.
        // A signal that came after the listing is kept until the next one.
        self.signals_by_unit.retain(|unit, signals| {
            let is_busy = state_of(unit).is_some_and(|state| {
                state.has_job || (!state.active.is_up() && !state.has_stopped())
            });
            is_busy || signals.first_at >= host.clock.monotonic
        });
        has_new_signals
    }

    /// Returns whether a report is pending, or a run other than the recorder's own is about to end.
    pub fn is_waiting_for_end(&self) -> bool {
        let is_stopping = |unit: &UnitId| {
            let state = self.collector.host.unit(unit).and_then(|unit| unit.state.get());
            state.is_some_and(|state| state.active == ActiveState::Deactivating)
                && !self.collector.host.members(unit).contains(&std::process::id())
        };
        !self.pending.is_empty() || self.signals_by_unit.keys().any(is_stopping)
    }

    /// Returns when the pending reports have to be looked at next, or `None` if there is none.
    pub fn next_entry_due(&self) -> Option<Instant> {
        let now = read_clock().monotonic;
        let waits = self.pending.iter().map(|report| {
            // A report that is overdue is waiting for another unit's stop.
            (report.noticed.monotonic + AFTERMATH).checked_sub(now).unwrap_or(AFTERMATH)
        });
        Some(Instant::now() + Duration::from_micros(waits.min()?))
    }

    /// Writes the pending reports whose time has come, and whatever else is due.
    pub fn write_due_entries(&mut self) {
        while let Some(index) = self.next_due_report(read_clock().monotonic) {
            self.write_report(index);
        }
        self.write_starts();
        if self.rate_limit.is_period_over(Instant::now()) {
            self.write_held_back();
        }
    }

    /// Writes everything that is pending, because the recorder is about to end.
    pub fn write_all(&mut self) {
        while !self.pending.is_empty() {
            self.write_report(self.pending.iter().position(RunReport::had_job).unwrap_or(0));
        }
        self.write_held_back();
    }

    /// Returns the index of a report that can be written now. A run that ended without a job waits
    /// for each stop that was under way, since that stop may have taken its processes along.
    fn next_due_report(&self, now: u64) -> Option<usize> {
        let signalled = self.signals_by_unit.iter().filter(|(unit, signals)| {
            !signals.job_ids.is_empty() && unit.kind() == UnitKind::Service
        });
        let first_open_job = signalled.map(|(_, signals)| signals.first_at).min();
        self.pending.iter().position(|report| {
            let noticed_at = report.noticed.monotonic;
            let is_open = |process| taken_along::is_unexplained_by_own_unit(report, process);
            let has_suspect = first_open_job.is_some_and(|at| at <= noticed_at)
                || self.pending.iter().any(|other| {
                    taken_along::can_be_blamed(other)
                        && other.began_at <= noticed_at
                        && (other.had_job() || report.unit.kind() == UnitKind::Scope)
                });
            let must_wait = has_suspect && report.run.processes.iter().any(is_open);
            now >= noticed_at + if must_wait { LONGEST_WAIT } else { AFTERMATH }
        })
    }

    /// Completes the pending report with this index, and writes it unless the end is routine.
    fn write_report(&mut self, index: usize) {
        let mut report = self.pending.remove(index);
        self.add_requester(&mut report);
        if taken_along::can_be_blamed(&report) {
            self.add_foreign_daemons(&mut report);
        }
        let had_main_daemon = report.has_main_daemon();
        report.keep_ended_processes();
        let has_lost_daemon = self.unsaved_losses.add(&mut self.collector, &report);
        self.unsaved_losses.save(self.print);

        // Oneshot services and login sessions end all the time, and that alone is not worth an
        // entry.
        let is_notable = |it: &KnownProcess| it.daemon.is_some() || it.record.is_orphan_or_leftover;
        let is_worth_entry = report.run.is_long_running_service
            || report.requester.is_some()
            || has_lost_daemon
            || report.run.processes.iter().any(is_notable);
        let summary = EntrySummary { had_job: report.had_job(), has_lost_daemon };
        if is_worth_entry && self.rate_limit.admit(&report.unit, summary, Instant::now()) {
            entry::write_end(&report, has_lost_daemon, self.print);
            if had_main_daemon {
                let RunReport { unit, began_at, job_ids, .. } = report;
                self.stopped.insert(unit, StoppedService { began_at, job_ids });
            }
        }
    }

    /// Adds who asked for the job, the reload or the signal that ended the run.
    fn add_requester(&mut self, report: &mut RunReport) {
        self.sightings.receive(&mut self.collector.host);
        let unit = &report.unit;
        let at_jobs =
            self.sightings.about(unit, |job| job.is_some_and(|id| report.job_ids.contains(&id)));
        let mut at_exit = self.sightings.about(unit, |job| job.is_none() && !report.had_job());
        at_exit.retain(|sighting| sighting.at.real.abs_diff(report.ended_at()) < SECOND);
        let answer = self.collector.ask(|inquiry| {
            let for_stop =
                at_jobs.iter().find_map(|it| clients::find_for_stop(inquiry, unit, &it.clients));
            let otherwise = at_jobs.iter().chain(&at_exit).find_map(|sighting| {
                clients::find_naming(inquiry, &[Verb::Reload, Verb::Kill], unit, &sighting.clients)
            });
            (for_stop, otherwise)
        });
        report.requester = match answer.value {
            (None, Some(requester)) if requester.is_certain || !report.had_job() => {
                // The job was a reload, and the run has crashed on it.
                report.job_ids.clear();
                Some(requester)
            }
            (for_stop, _) => for_stop,
        };
    }

    /// Moves the daemons that the ending took along from their own runs into the report.
    fn add_foreign_daemons(&mut self, report: &mut RunReport) {
        let mut gone: Vec<(UnitId, KnownProcess, u64)> = Vec::new();
        for (unit, run) in self.known_runs.iter_mut() {
            for process in run.processes.iter().filter(|it| it.is_unsupervised_daemon()) {
                let is_explained = self.signals_by_unit.contains_key(unit)
                    && process.daemon != Some(DaemonKind::Container);
                if let Some(gone_at) = process.gone_at.filter(|_| !is_explained) {
                    gone.push((unit.clone(), process.clone(), gone_at));
                }
            }
        }
        for other in &self.pending {
            for process in &other.run.processes {
                if taken_along::is_unexplained_by_own_unit(other, process) {
                    let gone_at = process.gone_at.unwrap_or(other.began_at);
                    gone.push((other.unit.clone(), process.clone(), gone_at));
                }
            }
        }
        gone.extend(self.claimed_by_time.iter().cloned());
        gone.retain(|(_, process, gone_at)| {
            let is_ending = |unit: &UnitId| {
                self.signals_by_unit.contains_key(unit)
                    || self.pending.iter().any(|it| it.unit == *unit)
            };
            let has_better_suspect = !process.tied_to.contains(&report.unit)
                && process
                    .tied_to
                    .iter()
                    .any(|unit| unit.kind() == UnitKind::Service && is_ending(unit));
            *gone_at >= report.began_at && !has_better_suspect
        });
        if gone.is_empty() {
            return;
        }

        // Whether a process has ended naturally depends on its ancestors and its successors.
        self.collector.notice_forks_and_exits(/* is_thorough */ false);
        let answer = self.collector.ask(|inquiry| {
            let taken = gone.iter().filter(|(home, process, gone_at)| {
                !inquiry.host.is_alive(process.record.id())
                    && taken_along::was_taken_along(inquiry, report, home, process, *gone_at)
            });
            taken.cloned().collect::<Vec<_>>()
        });
        for (home, process, gone_at) in answer.value {
            let id = process.record.id();
            self.claimed_by_time.retain(|(_, claimed, _)| claimed.record.id() != id);
            if process.is_unsupervised_daemon() && !process.tied_to.contains(&report.unit) {
                self.claimed_by_time.push((home, process.clone(), gone_at));
            }
            report.foreign.push(process);
        }
        let mut claimed: Vec<ProcessId> = Vec::new();
        for process in &mut report.foreign {
            process.record.is_foreign = true;
            claimed.push(process.record.id());
        }
        // A service's own entry keeps its main process, since systemd logs that end anyway.
        let pending_runs = self.pending.iter_mut().map(|other| &mut other.run);
        for run in self.known_runs.iter_mut().map(|(_, run)| run).chain(pending_runs) {
            run.processes
                .retain(|it| !it.is_unsupervised_daemon() || !claimed.contains(&it.record.id()));
        }
    }

    /// Writes who has started each stopped service that runs again, if the command was seen.
    fn write_starts(&mut self) {
        let running: BTreeMap<UnitId, StoppedService>;
        (running, self.stopped) = std::mem::take(&mut self.stopped)
            .into_iter()
            .partition(|(unit, _)| self.known_runs.is_running(unit));
        for (unit, stopped) in running {
            self.sightings.receive(&mut self.collector.host);
            let started_at = self.known_runs.started_at(&unit).unwrap_or(0);
            let mut sightings = self
                .sightings
                .about(&unit, |job| job.is_some_and(|id| !stopped.job_ids.contains(&id)));
            sightings.retain(|it| {
                it.at.monotonic > stopped.began_at && it.at.monotonic.abs_diff(started_at) < SECOND
            });
            let answer = self.collector.ask(|inquiry| {
                let verbs = [Verb::Start, Verb::Restart];
                sightings
                    .iter()
                    .find_map(|it| clients::find_naming(inquiry, &verbs, &unit, &it.clients))
            });
            if let Some(requester) = answer.value {
                entry::write_start(&unit, read_clock().to_real(started_at), requester, self.print);
            }
        }
    }

    fn write_held_back(&mut self) {
        for (unit_name, count) in self.rate_limit.end_period() {
            entry::write_held_back(&unit_name, count, self.print);
        }
    }
}
