//! `port-held`: a process that survives the stop holds a socket or a lock that the next run needs.

use crate::host::{Pid, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::{argv, unitscope_on};
use crate::query::Inquiry;
use crate::query::roles::Role;

/// The code for a start that would find its socket or lock taken.
pub const PORT_HELD: Code = Code {
    rank: 50,
    name: "port-held",
    label: Some("won't restart"),
    severity: Severity::Critical,
    documentation: "A process that survives the stop or the promotion holds the unit's listening \
        socket or lock, so the new run cannot take it. End the holder, since a move does not \
        help.",
};

/// Returns the finding. Its fix is `reap` if all holders are leftovers in the unit itself.
pub(super) fn finding(
    inquiry: &Inquiry,
    unit: &UnitId,
    message: String,
    holders: &[Pid],
) -> Finding {
    let finding = Finding::new(PORT_HELD, unit, message)
        .pids(holders.iter().copied())
        .evidence(["The new run cannot take it, unless it uses SO_REUSEPORT or asks for another."
            .to_owned()]);
    let members = inquiry.host.members(unit);
    if holders.iter().all(|pid| inquiry.role(*pid) == Role::Leftover && members.contains(pid)) {
        finding.fix_command([unitscope_on(inquiry.host, "reap", unit), argv("", holders)].concat())
    } else {
        finding
            .advice("End the holder too, or restart it so that it lets go. A move does not help.")
    }
}
