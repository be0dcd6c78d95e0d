//! The mover: the one resident service of `unitscope protect`. It moves each orphan of a protected
//! service into a scope of its own once the orphan has lived some seconds, so that no end of the
//! service can take it along.
//!
//! With `--all` every service is protected, and the mover also keeps a transient *companion* beside
//! each running service. That unit moves the younger orphans at a stop.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::SIGTERM;

use super::{coverage, orphans, unit_texts};
use crate::collect::Collector;
use crate::host::protection::rescue_script;
use crate::host::{Change, Manager, Pid, UnitId};
use crate::systemd::notify;
use crate::text::Text;

/// The time between two polls of /proc. An orphan must have been moved by the time it is 10 s old.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Every process is scanned once in this many polls. The other polls see only forks and exits.
const POLLS_PER_FULL_SCAN: u32 = 60;
/// How long after a D-Bus signal the units are listed. One listing serves a burst of signals.
const LISTING_DELAY: Duration = Duration::from_millis(50);
/// A unit is looked at in every poll while it has a member that is younger than this. Such a
/// process may yet detach itself, which neither a fork nor an exit would show.
const YOUNG_AGE: Duration = Duration::from_secs(12);
/// How long a service is left alone after a failure, so that the journal is not flooded.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

struct Mover {
    collector: Collector,
    /// The path of this unitscope, for the companions to run.
    program: Text,
    covers_all: bool,
    /// The services that have changed, or have young members, and are looked at in the next poll.
    due: BTreeSet<UnitId>,
    /// When each recent failure happened, by the service or by the companion that it concerns.
    failed_at: BTreeMap<UnitId, Instant>,
}

/// Runs until SIGTERM. A move that is under way then is finished first.
pub fn run(covers_all: bool) -> io::Result<()> {
    let is_told_to_stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, Arc::clone(&is_told_to_stop))?;
    let mut mover = Mover {
        collector: Collector::default(),
        program: std::env::current_exe()?.as_path().into(),
        covers_all,
        due: BTreeSet::new(),
        failed_at: BTreeMap::new(),
    };
    mover.collector.refresh();
    mover.keep_companions();
    notify("READY=1");

    let mut next_poll = Instant::now() + POLL_INTERVAL;
    let mut poll_count: u32 = 0;
    while !is_told_to_stop.load(Ordering::Relaxed) {
        let timeout = next_poll.saturating_duration_since(Instant::now());
        if !mover.collector.wait_for_signals(timeout).is_empty() || !mover.collector.is_connected()
        {
            std::thread::sleep(LISTING_DELAY);
            mover.collector.wait_for_signals(Duration::ZERO);
            mover.collector.refresh_units(&[]);
            mover.keep_companions();
        }
        if Instant::now() >= next_poll {
            next_poll = Instant::now() + POLL_INTERVAL;
            poll_count = poll_count.wrapping_add(1);
            mover.poll(poll_count.is_multiple_of(POLLS_PER_FULL_SCAN));
        }
    }
    Ok(())
}

impl Mover {
    /// Looks for new orphans, and moves those that are old enough.
    fn poll(&mut self, is_full_scan: bool) {
        let failure_count = self.failed_at.len();
        self.failed_at.retain(|_, at| at.elapsed() < RETRY_PAUSE);
        self.collector.notice_forks_and_exits(is_full_scan);
        let young: Vec<Pid> = self.due.iter().flat_map(|unit| self.young_members(unit)).collect();
        self.collector.reread_if_active(&young);
        let mut due = std::mem::take(&mut self.due);
        due.extend(self.collector.changed_units.drain(..));
        if is_full_scan {
            due.extend(self.collector.host.units.keys().cloned());
        }
        // A service's only process is never moved.
        due.retain(|unit| self.collector.host.members(unit).len() > 1 && self.is_protected(unit));
        if self.failed_at.len() < failure_count {
            self.keep_companions();
        }

        for unit in due {
            let is_failing = self.failed_at.contains_key(&unit);
            if is_failing || !self.young_members(&unit).is_empty() {
                self.due.insert(unit.clone());
            }
            if !is_failing {
                self.move_old_orphans(&unit);
            }
        }
    }

    fn young_members(&self, unit: &UnitId) -> Vec<Pid> {
        let host = &self.collector.host;
        let is_young = |pid: &Pid| host.stat(*pid).is_some_and(|stat| host.age(stat) < YOUNG_AGE);
        host.members(unit).iter().copied().filter(is_young).collect()
    }

    fn is_protected(&self, unit: &UnitId) -> bool {
        let Some(companion) = unit.companion() else { return false };
        let state = self.collector.host.unit(&companion).and_then(|it| it.state.get());
        (self.covers_all && coverage::is_covered_by_all(unit))
            || state.is_some_and(|state| state.active.is_up())
    }

    fn move_old_orphans(&mut self, unit: &UnitId) {
        // The unit's limits and its history are read anew.
        self.collector.host.forget_unit_facts(unit, Change::Refresh);
        if self.collector.ask(|inquiry| coverage::old_orphans(inquiry, unit)).value.is_empty() {
            return;
        }
        let has_succeeded = orphans::as_protection_of(&mut self.collector, unit, |actor| {
            orphans::rescue(actor, unit, |inquiry| coverage::plan_move_beforehand(inquiry, unit))
        });
        if !has_succeeded {
            self.failed_at.insert(unit.clone(), Instant::now());
            self.due.insert(unit.clone());
        }
        // The move's own calls have read the signals that would have led here.
        self.keep_companions();
    }

    /// With `--all`, starts a companion for each service that lacks one, and stops those whose
    /// services have ended.
    fn keep_companions(&mut self) {
        if !self.covers_all {
            return;
        }
        let (lacking, spare) = self
            .collector
            .ask(|inquiry| {
                (coverage::services_lacking_companion(inquiry), coverage::spare_companions(inquiry))
            })
            .value;
        for (service, companion) in lacking {
            if self.failed_at.contains_key(&companion) {
                continue;
            }
            let description = unit_texts::companion_description(&service);
            let script = rescue_script(&self.program, &service);
            let outcome = self.collector.call(Manager::System, |systemd| {
                systemd.start_companion(&companion, &service, &description, &script)
            });
            match outcome {
                Err(error) if !error.has_name_suffix(".UnitExists") => {
                    eprintln!("A stop of {service} will not rescue its youngest orphans: {error}");
                    self.failed_at.insert(companion, Instant::now());
                }
                _ => {}
            }
        }
        for companion in spare {
            // The next listing shows whether the stop has to be asked for again.
            let _ = self.collector.call(Manager::System, |it| it.enqueue("StopUnit", &companion));
        }
    }
}
