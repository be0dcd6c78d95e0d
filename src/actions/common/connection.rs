//! Staying in touch with a manager that stalls or re-executes itself in the middle of an action.

use std::time::{Duration, Instant};

use crate::actions::Actor;
use crate::host::Manager;
use crate::query::{ErrorCode, Refusal};
use crate::systemd::{BusError, Systemd};

/// Long enough for a daemon-reexec or a restart of the bus.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const POLL: Duration = Duration::from_millis(100);

impl Actor<'_> {
    /// For calls that do no harm if they arrive twice. An error is systemd's own answer, or else patience has run out.
    pub fn patiently<T>(
        &mut self,
        manager: Manager,
        mut calls: impl FnMut(&mut Systemd) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        let began = Instant::now();
        let mut has_said_so = false;
        loop {
            match self.collector.call(manager, &mut calls) {
                Err(why)
                    if !why.is_an_answer()
                        && began.elapsed() < PATIENCE
                        && !self.is_interrupted() =>
                {
                    if !std::mem::replace(&mut has_said_so, true) {
                        (self.progress)(&format!("Waiting for {manager}: {why}"));
                    }
                    std::thread::sleep(POLL);
                }
                outcome => return outcome,
            }
        }
    }

    pub fn await_contact(&mut self, manager: Manager) -> Result<(), Refusal> {
        let outcome = self.patiently(manager, Systemd::list_units);
        self.check_interrupt(|| format!("{manager} was being waited for"))?;
        outcome.map(drop).map_err(|why| silent(manager, &why))
    }
}

pub fn silent(manager: Manager, why: &BusError) -> Refusal {
    Refusal::new(ErrorCode::NoSystemd, format!("{manager} does not answer: {why}"))
}
