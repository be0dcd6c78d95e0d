//! `unitscope watch`: records in the journal what `why` cannot learn otherwise.
//!
//! systemd logs neither who asked for a job nor which processes its SIGTERM ended. `watch` runs as
//! a service, notes both, and writes one entry when a *run* (one start of a unit, until its stop)
//! ends. It changes no unit and no process. An *orphan* is a process in a service's cgroup that no
//! longer descends from the main process, such as a daemon started with nohup.
//!
//! This file has the main loop, which drives the `recorder`. The recorder gets each unit's main
//! process and orphans from `known_processes`, and the command behind a job from `clients`. `entry`
//! writes the result, unless `rate_limit` holds the entry back.

mod clients;
mod entry;
mod known_processes;
mod rate_limit;
mod recorder;

use std::time::{Duration, Instant};

use crate::collect::Collector;
use crate::host::Manager;
use crate::query::{ErrorCode, Refusal};
use crate::store::command_lines;
use recorder::Recorder;

/// The time between two polls of /proc. An orphan that has lived for 5 s must be known, and a poll
/// can take a while.
const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// The command lines that `watch` stores on disk are pruned once in this many polls, which is once
/// an hour. They have to expire even while no new command lines are stored.
const POLLS_PER_PRUNE: u32 = 1200;
/// How long after a manager's D-Bus signal the units are listed. A restart causes a burst of
/// signals, and one listing serves the whole burst.
const LISTING_DELAY: Duration = Duration::from_millis(100);

/// Records until the running unitscope process is killed. Returns only if recording cannot begin,
/// with the error that says why. `print` gets each line for the operator.
pub fn run(print: &dyn Fn(&str)) -> Refusal {
    let mut recorder = match connect() {
        Ok(collector) => Recorder::new(collector),
        Err(refusal) => return refusal,
    };
    recorder.update_units();
    print("Watching. Entries go to the journal: see `unitscope why`.");

    let mut next_poll = Instant::now() + POLL_INTERVAL;
    let mut poll_count: u32 = 0;
    let mut next_listing: Option<Instant> = None;
    loop {
        let deadlines = [next_listing, recorder.next_entry_due()];
        let deadline = deadlines.into_iter().flatten().fold(next_poll, Instant::min);
        let signals = recorder.wait_for_signals(deadline.saturating_duration_since(Instant::now()));
        if !signals.is_empty() {
            next_listing.get_or_insert(Instant::now() + LISTING_DELAY);
            recorder.handle_signals(signals);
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
        if is_listing_due || (is_poll_due && recorder.are_units_stale()) {
            recorder.update_units();
        }
        recorder.write_due_entries(print);
    }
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
