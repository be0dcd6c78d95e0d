//! The `slow-stop` finding: a stop, or the end of a shutdown, has to wait for a timeout. The
//! *holders* are the processes that systemd waits for.

use std::time::Duration;

use crate::forecast::affected::AffectedUnit;
use crate::forecast::stop::Ending;
use crate::host::Pid;
use crate::output::finding::{Code, Finding, Severity};
use crate::query::Inquiry;
use crate::text::words;

/// The finding for a stop that lasts until its timeout.
pub const SLOW_STOP: Code = Code {
    rank: 130,
    name: "slow-stop",
    label: None,
    severity: Severity::Warning,
    documentation: "A stop or a shutdown has to wait for a timeout, because a process ignores its \
        signal or is sent none. `promote --restart` reports this for the daemon that it has to \
        stop. Move or end that process first.",
};

/// Returns a finding if the unit's simulated stop waits for a timeout, or never ends.
pub fn check(inquiry: &Inquiry, affected: &AffectedUnit) -> Option<Finding> {
    let stop = affected.stop.as_ref()?;
    let holders = stop.held_up_by()?;

    // A holder ignores the first signal that it is sent, unless that signal is what kills it.
    let ignored_signal =
        stop.processes.iter().filter(|process| holders.contains(&process.pid)).find_map(
            |process| {
                process.signals.first().filter(|signal| process.ending != Ending::Killed(**signal))
            },
        );
    let cause = match ignored_signal {
        Some(signal) => {
            let verb = words::singular_or_plural(holders, "ignores", "ignore");
            format!("{} {verb} {signal}", inquiry.labels(holders))
        }
        None if holders.is_empty() => {
            "a socket unit does not notice that its processes have gone".into()
        }
        None => format!("systemd waits for {}, but sends no signal", inquiry.labels(holders)),
    };
    let length = if stop.hangs {
        "never ends".to_owned()
    } else {
        format!("takes {}", words::duration(stop.at_least))
    };

    let message = format!("The stop of {} {length}: {cause}.", affected.unit);
    let finding = Finding::new(SLOW_STOP, &affected.unit, message)
        .pids(holders.iter().copied())
        .advice(if holders.is_empty() {
            "Allow for that time.".to_owned()
        } else {
            format!("Move or end {} first.", inquiry.host.names(holders))
        });
    Some(finding)
}

/// Returns a finding if there are `holders`: processes that outlive all stops of a shutdown, and
/// then ignore systemd's last signals until `timeout` has passed.
pub fn check_final_sweep(inquiry: &Inquiry, holders: &[Pid], timeout: Duration) -> Option<Finding> {
    let unit = &inquiry.host.process(*holders.first()?)?.unit;
    let message = format!(
        "The end of the shutdown takes {}: no unit's stop ends {}, which {} SIGTERM and SIGHUP.",
        words::duration(timeout),
        inquiry.labels(holders),
        words::singular_or_plural(holders, "ignores", "ignore")
    );
    let finding = Finding::new(SLOW_STOP, unit, message)
        .pids(holders.iter().copied())
        .advice(format!("End {} first.", inquiry.host.names(holders)));
    Some(finding)
}
