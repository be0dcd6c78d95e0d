//! The *verdict* on a simulated logout, which answers "Can I log out?" with yes, no or unknown.
//!
//! A *victim* is the topmost process of a tree that the logout kills, and that was started to last.

use super::go_ahead::GoAhead;
use crate::forecast::affected::Reach;
use crate::forecast::fate::FateKind;
use crate::host::Host;
use crate::impact::findings::logout_kills::LOGOUT_KILLS;
use crate::impact::findings::logout_locks_out::LOGOUT_LOCKS_OUT;
use crate::impact::findings::logout_removes_ipc::LOGOUT_REMOVES_IPC;
use crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
use crate::impact::job::Forecast;
use crate::output::finding::Finding;
use crate::text::words;

/// Returns the answer, and the sentence that gives it.
pub fn logout_verdict(host: &Host, forecast: &Forecast) -> (GoAhead, String) {
    let mut harms = Vec::new();
    if !forecast.victims.is_empty() {
        harms.push(format!("kills {}", host.names(&forecast.victims)));
    }
    let warnings = forecast.findings.iter().filter(|finding| finding.is_warning_or_worse());
    harms.extend(warnings.filter_map(|finding| describe_harm(host, forecast, finding)));
    harms.dedup();

    let effects = &forecast.effects;
    let is_known = forecast.is_complete
        && effects.affected.reach == Reach::Complete
        && effects.processes.all().iter().all(|outcome| outcome.fate.kind() != FateKind::Unknown);
    let (answer, reason) = if !harms.is_empty() {
        (GoAhead::No, format!("a logout {}", words::join_clauses(&harms)))
    } else if is_known {
        (GoAhead::Yes, "a logout ends nothing that was started to last".into())
    } else {
        (GoAhead::Unknown, "not everything that a logout may end could be read".into())
    };
    (answer, format!("{answer}: {reason}."))
}

/// Returns the clause for a warning, or `None` if the warning is only about victims.
fn describe_harm(host: &Host, forecast: &Forecast, finding: &Finding) -> Option<String> {
    Some(match finding.code {
        LOGOUT_KILLS => {
            let mut at_risk = finding.pids.clone();
            at_risk.retain(|pid| !forecast.victims.contains(pid));
            if at_risk.is_empty() {
                return None;
            }
            format!("may kill {}", host.names(&at_risk))
        }
        LOGOUT_LOCKS_OUT => "locks you out".into(),
        LOGOUT_REMOVES_IPC => format!("removes the shared memory of {}", host.names(&finding.pids)),
        PACKAGE_MANAGER_INSIDE => format!("cuts off {}", host.names(&finding.pids)),
        code => format!("has the finding {code}"),
    })
}
