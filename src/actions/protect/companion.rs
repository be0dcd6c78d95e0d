//! The ExecStop= command of a companion, the unit that `unitscope protect` puts beside a service.
//! It rescues the service's orphans while the service's own stop waits.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. To rescue it is to move it into a scope of its own.

use std::io;
use std::time::{Duration, Instant};

use super::coverage::plan_rescue_at_stop;
use super::orphans;
use crate::actions::common::actor::{Actor, no_answer};
use crate::collect::Collector;
use crate::host::{Manager, UnitId};
use crate::query::Refusal;
use crate::systemd::{Systemd, notify};

/// How often the command tells systemd that it is still at work.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// Rescues the orphans of the named system service. A failed rescue is recorded in the journal, and
/// is no error of the command.
pub fn run(unit_name: &str) -> io::Result<()> {
    let unit = UnitId::new(Manager::System, unit_name).ok_or(io::ErrorKind::InvalidInput)?;
    // Without the thread, the rescue has only the companion's own 10 s.
    let _ = std::thread::Builder::new().spawn(extend_stop_timeout);
    orphans::as_protection_of(&mut Collector::default(), &unit, |actor| {
        if is_stopping(actor, &unit)? {
            orphans::rescue(actor, &unit, |inquiry| plan_rescue_at_stop(inquiry, &unit))?;
        }
        Ok(())
    });
    Ok(())
}

/// Keeps systemd from ending the command while it waits for a busy PID 1. A command that hangs
/// before it gets here is still ended after 10 s.
fn extend_stop_timeout() {
    let began = Instant::now();
    while began.elapsed() < orphans::PATIENCE {
        std::thread::sleep(HEARTBEAT_INTERVAL);
        notify("EXTEND_TIMEOUT_USEC=10000000");
    }
}

/// Returns whether the service is about to stop, and a rescue could save its orphans.
fn is_stopping(actor: &mut Actor, unit: &UnitId) -> Result<bool, Refusal> {
    let jobs = actor
        .call_with_retries(Manager::System, Systemd::list_jobs)
        .map_err(|error| no_answer(Manager::System, &error))?;
    // At shutdown a new scope would be stopped at once.
    let is_shutdown = jobs.keys().any(|queued| queued.name() == "shutdown.target");
    // Somebody may have stopped only the companion.
    Ok(jobs.get(unit).is_some_and(|job| job.kind.stops_unit()) && !is_shutdown)
}
