//! Infers whether `nohup` started a process.
//!
//! nohup leaves no mark but an ignored SIGHUP, and that alone proves little: `redis --daemonize`
//! and many main processes ignore SIGHUP too. So a second sign has to agree.

use strum::{Display, IntoStaticStr};

use super::inquiry::Inquiry;
use crate::host::{Pid, Signal, Stat};

/// How a process seems to have been cut loose from whatever started it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum Detachment {
    /// `nohup` seems to have started the process.
    #[strum(serialize = "nohup")]
    Nohup,
    /// The process was detached in any other way, such as by `setsid` or a double fork.
    #[strum(serialize = "detached")]
    Detached,
}

/// Returns how the process seems to have been started, with the evidence as sentences for a report.
pub fn how_started(inquiry: &Inquiry, pid: Pid) -> (Detachment, Vec<&'static str>) {
    let Some(stat) = inquiry.host.stat(pid) else {
        return (Detachment::Detached, Vec::new());
    };
    if stat.masks.ignored.has(Signal::HUP) {
        let mut signs = further_signs_of_nohup(inquiry, pid, stat);
        if !signs.is_empty() {
            signs.insert(0, "It ignores SIGHUP, as nohup arranges.");
            return (Detachment::Nohup, signs);
        }
    }
    let sign = if stat.session == pid {
        "It leads a session of its own."
    } else {
        "Nothing points to nohup."
    };
    (Detachment::Detached, vec![sign])
}

/// Returns how the process seems to have been started, without the evidence.
pub(super) fn kind(inquiry: &Inquiry, pid: Pid) -> Detachment {
    how_started(inquiry, pid).0
}

/// Returns the signs of nohup other than an ignored SIGHUP, as sentences for a report.
fn further_signs_of_nohup(inquiry: &Inquiry, pid: Pid, stat: &Stat) -> Vec<&'static str> {
    let mut signs = Vec::new();
    // A daemon that detaches itself calls setsid(), which nohup does not.
    if stat.session != pid {
        signs.push("It is in a session that is not its own.");
    }
    if stat.masks.ignored.has(Signal::INT) && stat.masks.ignored.has(Signal::QUIT) {
        signs.push("It ignores SIGINT and SIGQUIT, as after a shell's &.");
    }
    // Descriptors are costly to read, so they are the last resort. If they are unreadable, the
    // inference does without them.
    if signs.is_empty()
        && let Some(descriptors) = inquiry.ignoring_gaps(|| inquiry.descriptors(pid))
        && descriptors.stdout.as_ref().is_some_and(|path| path.bytes().ends_with(b"/nohup.out"))
    {
        signs.push("Its output goes to nohup.out.");
    }
    signs
}

/// Returns whether nohup started this very process, and not one of its ancestors. The process then
/// ignores SIGHUP while its parent, usually the shell that the command was typed into, does not.
pub fn was_started_by_nohup(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(stat) = inquiry.host.stat(pid) else {
        return false;
    };
    stat.masks.ignored.has(Signal::HUP)
        && inquiry.host.stat(stat.ppid).is_some_and(|parent| !parent.masks.ignored.has(Signal::HUP))
        && kind(inquiry, pid) == Detachment::Nohup
}
