//! Reads the kernel's three clocks.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::host::Clock;

/// Returns the present time on the monotonic, boot-time and real-time clocks.
pub fn read_clock() -> Clock {
    // The boot-time clock leads the monotonic clock by the time spent in suspend. Reading it second
    // means that this lead is never understated.
    Clock {
        monotonic: microseconds(ClockId::Monotonic),
        boot: microseconds(ClockId::Boottime),
        real: microseconds(ClockId::Realtime),
    }
}

fn microseconds(clock: ClockId) -> u64 {
    let time = Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    u64::try_from(time.as_micros()).unwrap_or(0)
}
