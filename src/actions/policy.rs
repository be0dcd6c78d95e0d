//! Whether a plan may be carried out: by this user, and without a question.

use std::collections::BTreeSet;

use super::job::batch::plan::BatchRequest;
use super::plan::{Plan, Request, Work};
use crate::forecast::scenario::Action;
use crate::host::{Manager, ProcessId};
use crate::impact::wording::job::would_refuse;
use crate::output::finding::Code;
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::words;

pub fn blocker(inquiry: &Inquiry, work: &Work) -> Option<Refusal> {
    if let Work::Job { forecast, .. } = work
        && let Some(why) = would_refuse(&forecast.named, forecast.named.unit.short())
    {
        return Some(Refusal::new(ErrorCode::Refused, why));
    }
    if let Work::Job { forecast, .. } = work
        && (forecast.effects.shuts_down()
            || forecast.named.unit.is_a_way_down() && forecast.named.action == Action::Restart)
    {
        let why = "that would shut the host down, which unitscope never does; `unitscope impact --reboot` has the forecast";
        return Some(Refusal::new(ErrorCode::Refused, why));
    }
    let uid = inquiry.host.machine.reader_uid;
    let owns = |ids: &[ProcessId]| {
        ids.iter().all(|id| inquiry.host.stat(id.pid).is_some_and(|stat| stat.uid == uid))
    };
    let (is_allowed, what) = match work {
        Work::Job { forecast, .. } if forecast.effects.is_blind() => {
            return Some(Refusal::new(
                ErrorCode::NoForecast,
                "there is no forecast to act on, since systemd's state could not be read",
            ));
        }
        Work::Job { forecast, rescues } if rescues.is_empty() => (
            forecast.named.unit.manager == Manager::User(uid),
            format!("a {} of {}", forecast.named.action, forecast.named.unit),
        ),
        // Each of its jobs has been asked about.
        Work::Batch { .. } => return None,
        Work::Job { .. } | Work::Move(_) | Work::Undo(_) => (false, "moving a process".into()),
        Work::Promote(_) | Work::Protect(_) => (false, "changing unit files".into()),
        Work::Reap(reap) => (owns(&reap.ending), "ending another user's process".into()),
        Work::Signal(_, ids) => (owns(ids), "signalling another user's process".into()),
    };
    (uid != 0 && !is_allowed).then(|| {
        Refusal::new(ErrorCode::NeedsRoot, format!("{what} needs root; run unitscope with sudo"))
    })
}

/// With `--yes`, each critical finding must be allowed by its code.
pub fn check_allowed(plan: &Plan, allowed: &[Code]) -> Result<(), Refusal> {
    let codes: BTreeSet<Code> = plan
        .critical()
        .map(|finding| finding.code)
        .filter(|code| !allowed.contains(code))
        .collect();
    let Some(first) = plan.critical().find(|finding| codes.contains(&finding.code)) else {
        return Ok(());
    };
    let flags: Vec<String> = codes.iter().map(|code| format!("--allow {code}")).collect();
    let rescue = if first.code == Code::RestartKillsOrphans
        && matches!(
            plan.request,
            Request::Job { rescue: false, action: Action::Restart | Action::Stop, .. }
                | Request::Batch(BatchRequest { rescue: false, .. })
        ) {
        "--rescue, or "
    } else {
        ""
    };
    let codes: Vec<Code> = codes.into_iter().collect();
    Err(Refusal::new(
        ErrorCode::CriticalFinding,
        format!(
            "--yes does not override {}. {} To go ahead, add {rescue}{}",
            words::list(&codes),
            first.message,
            flags.join(" ")
        ),
    ))
}
