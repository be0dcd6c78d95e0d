//! The `stop-timed-out` rule: a service's last stop ran into its timeout, and ended in SIGKILL.

use crate::check::checked_unit::CheckedUnit;
use crate::check::journal;
use crate::host::{ActiveState, History, ServiceResult, Signal, State, UnitId};
use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::unitscope_for_unit;
use crate::query::Inquiry;
use crate::text::words;
use crate::why::logged_runs;
use crate::why::manager_message::{ManagerMessage, Timeout};

pub const STOP_TIMED_OUT: Code = Code {
    rank: 440,
    name: "stop-timed-out",
    label: Some("slow stop"),
    severity: Severity::Warning,
    documentation: "A service's last stop timed out and ended in SIGKILL, so any unsaved work was \
        lost. If the service needs longer, raise TimeoutStopSec. If it ignores the signal, set \
        KillSignal or ExecStop.",
};

/// The timeout after which systemd sends SIGKILL.
const FATAL_TIMEOUT: Timeout = Timeout::Stop { sends_sigkill: true };

/// Returns a finding if the service's last stop ended in SIGKILL, even if it has been started
/// again.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let state = inquiry.state(unit).filter(|state| state.active != ActiveState::Deactivating)?;
    // Only the journal or a failed state can show a timeout, so most units need no further facts.
    let mut complaints = journal::complaints(inquiry, unit, 0);
    if state.active != ActiveState::Failed && complaints.next().is_none() {
        return None;
    }
    // systemd gives 0 for a time that has never come.
    let history = inquiry.history(unit).filter(|history| history.left_active_at != 0)?;
    let timed_out_at = timeout_time(inquiry, unit, state, history)?;

    // The unit's last journal entries name the processes that got SIGKILL.
    let ending = logged_runs::endings(unit, journal::tail(inquiry, unit))
        .into_iter()
        .rfind(|ending| ending.timeout == Some(FATAL_TIMEOUT));
    // On cgroup v1 systemd can time out on a cgroup that is empty, and then nothing was killed.
    if ending.as_ref().is_some_and(|ending| ending.killed_processes.is_empty())
        && inquiry.behaviour(unit.manager)?.may_miss_empty_cgroup()
    {
        return None;
    }

    let killed: Vec<String> = ending
        .iter()
        .flat_map(|ending| &ending.killed_processes)
        .map(|(pid, name)| format!("{name} ({pid})"))
        .collect();
    let for_whom =
        if killed.is_empty() { String::new() } else { format!(" for {}", words::list(&killed)) };
    let ago = inquiry.host.clock.ago(timed_out_at);
    let message =
        format!("The last stop of {unit} timed out {ago} ago, and ended in SIGKILL{for_whom}.");
    let finding = Finding::new(STOP_TIMED_OUT, unit, message)
        .details(["Whatever the service had not saved by then is lost."])
        .fix_command(unitscope_for_unit(inquiry.host, "why", unit))
        .advice("For good, raise TimeoutStopSec, or set a KillSignal that the program obeys.");
    Some(finding)
}

/// Returns when the last stop timed out, on the monotonic clock, or `None` if it did not. A new
/// start clears the unit's result, so afterwards only the journal knows.
fn timeout_time(inquiry: &Inquiry, unit: &UnitId, state: &State, history: &History) -> Option<u64> {
    let logged = journal::complaints(inquiry, unit, history.left_active_at)
        .rfind(|(_, message)| *message == ManagerMessage::TimedOut(FATAL_TIMEOUT));
    if let Some((entry, _)) = logged {
        return entry.monotonic;
    }
    // A start that timed out has the same result, so the run must have ended through a stop job.
    let properties_show_timeout = state.active == ActiveState::Failed
        && history.result == Some(ServiceResult::Timeout)
        && history.main_killed
        && Signal(history.main_status) == Signal::KILL
        && inquiry.run(unit).is_some_and(|run| history.was_told_to_stop(run));
    if properties_show_timeout { Some(history.became_inactive_at) } else { None }
}
