//! `unitscope watch`: records in the journal what `why` cannot learn otherwise.
//!
//! systemd logs neither who asked for a job nor which processes its SIGTERM ended. `watch` runs as
//! a service, notes both, and writes one entry when a *run* (one start of a unit, until its stop)
//! ends. It changes no unit and no process. An *orphan* is a process in a service's cgroup that no
//! longer descends from the main process, such as a daemon started with nohup.
//!
//! This file has the main loop, which drives the `recorder`. The recorder gets each unit's daemons
//! from `known_runs` and `known_process`. `sightings` catches the command behind a job, and
//! `clients` matches it to a unit. Each run that ends becomes a `report`, to which `taken_along`
//! adds the daemons of other units. `entry` writes the report to the journal unless `rate_limit`
//! holds it back, and `losses` keeps the list that `check` and the forecast read.

mod clients;
mod entry;
mod known_process;
mod known_runs;
mod losses;
mod rate_limit;
mod recorder;
mod report;
mod sightings;
mod taken_along;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::collect::Collector;
use crate::host::Manager;
use crate::query::{ErrorCode, Refusal};
use crate::store::command_lines;
use crate::systemd::notify;
use recorder::Recorder;

/// The time between two polls of /proc. An orphan that has lived for 5 s must be known, and a poll
/// can take a while.
const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// The time between two tests of whether the daemons still run. systemd announces only the exit of
/// a main process, and the time of any other exit decides whether a job is blamed for it.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(250);
/// The command lines that `watch` stores on disk are pruned once in this many polls, which is once
/// an hour. They have to expire even while no new command lines are stored.
const POLLS_PER_PRUNE: u32 = 1200;
/// How long after a manager's D-Bus signal the units are listed. A restart causes a burst of
/// signals, and one listing serves the whole burst.
const LISTING_DELAY: Duration = Duration::from_millis(100);
/// How long the recorder, once it is told to stop, waits for the stops that are under way.
const STOP_GRACE: Duration = Duration::from_secs(3);

/// Records until SIGTERM or SIGINT, and then writes what it has seen. Fails only if recording
/// cannot begin. `print` gets each line for the operator.
pub fn run(print: &dyn Fn(&str)) -> Result<(), Refusal> {
    let is_told_to_stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        let _ = signal_hook::flag::register(signal, Arc::clone(&is_told_to_stop));
    }
    let mut recorder = Recorder::new(connect()?, print);
    let mut next_listing = recorder.update_units().then(Instant::now);
    print("Watching. Entries go to the journal: see `unitscope why`.");
    notify("READY=1");

    let mut next_poll = Instant::now() + POLL_INTERVAL;
    let mut poll_count: u32 = 0;
    while !is_told_to_stop.load(Ordering::Relaxed) {
        let next_test =
            recorder.has_unannounced_exits().then(|| Instant::now() + LIVENESS_INTERVAL);
        let deadlines = [next_listing, next_test, recorder.next_entry_due()];
        let deadline = deadlines.into_iter().flatten().fold(next_poll, Instant::min);
        if recorder.receive_signals(deadline.saturating_duration_since(Instant::now())) {
            next_listing.get_or_insert(Instant::now() + LISTING_DELAY);
        }

        let is_poll_due = Instant::now() >= next_poll;
        if is_poll_due {
            next_poll = Instant::now() + POLL_INTERVAL;
            poll_count = poll_count.wrapping_add(1);
            recorder.poll_processes(poll_count);
            // The remainder is 1 so that the very first poll prunes too. No room is needed for a
            // new file, hence the 0 bytes.
            if poll_count % POLLS_PER_PRUNE == 1 {
                command_lines::prune(0);
            }
        }

        let is_listing_due = next_listing.take_if(|due| Instant::now() >= *due).is_some();
        if (is_listing_due || (is_poll_due && recorder.are_units_stale()))
            && recorder.update_units()
        {
            next_listing.get_or_insert(Instant::now() + LISTING_DELAY);
        }
        recorder.write_due_entries();
    }

    let deadline = Instant::now() + STOP_GRACE;
    recorder.update_units();
    while recorder.is_waiting_for_end() && Instant::now() < deadline {
        std::thread::sleep(LISTING_DELAY);
        recorder.update_units();
        recorder.write_due_entries();
    }
    recorder.write_all();
    Ok(())
}

/// Returns a collector that has read the host and is listening to systemd.
fn connect() -> Result<Collector, Refusal> {
    let mut collector = Collector::default();
    if collector.host.machine.reader_uid != 0 {
        return Err(Refusal::new(
            ErrorCode::NeedsRoot,
            "watch needs root, to read every process and to write entries that `why` believes",
        ));
    }
    collector.refresh();
    let system_manager = collector.host.managers.get(&Manager::System);
    if let Some(error) = system_manager.and_then(|manager| manager.failure()) {
        return Err(Refusal::new(ErrorCode::NoSystemd, format!("systemd: {error}")));
    }
    // The collector queues D-Bus signals only from the first call on, so this call has no result
    // and only starts the queue.
    collector.wait_for_signals(Duration::ZERO);
    Ok(collector)
}
