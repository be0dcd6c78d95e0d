//! The `port-held` finding: a process that survives the stop holds a socket or a lock that the next
//! run needs.

use crate::host::{Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{argv, unitscope_for_unit};
use crate::query::Inquiry;
use crate::query::roles::Role;

/// The finding for a start that would find its socket or lock taken.
pub const PORT_HELD: Code = Code {
    rank: 50,
    name: "port-held",
    label: Some("won't restart"),
    severity: Severity::Critical,
    documentation: "A process that survives the unit's stop, or a daemon's promotion to a service, \
        holds a listening socket or a lock that the new run needs. End that process. Moving it to \
        another unit does not help. This is also reported for a failed socket unit whose port is \
        taken.",
};

/// Returns the finding for the processes that hold the socket or lock. If all of them are
/// leftovers, which remain in the unit from an earlier run, the fix is to end them with `unitscope
/// reap`.
pub(super) fn finding(
    inquiry: &Inquiry,
    unit: &UnitId,
    message: String,
    holders: &[Pid],
) -> Finding {
    let finding = Finding::new(PORT_HELD, unit, message)
        .pids(holders.iter().copied())
        .details(["The new run cannot start, unless it uses SO_REUSEPORT or another address."]);
    let members = inquiry.host.members(unit);
    if holders.iter().all(|pid| inquiry.role(*pid) == Role::Leftover && members.contains(pid)) {
        finding.fix_command(
            [unitscope_for_unit(inquiry.host, "reap", unit), argv("", holders)].concat(),
        )
    } else {
        finding.advice(format!("End {} first. A move does not help.", inquiry.host.names(holders)))
    }
}
