//! A job that takes long, and one that can never end because its own unit waits for it.

use std::time::Duration;

use crate::host::{Pid, StopSettings, UnitId, UnitKind};
use crate::impact::wording::progress::{holders, job, phase, standing};
use crate::output::finding::{Code, Finding};
use crate::output::fixes::{as_root, journal_of, unitscope, unitscope_on};
use crate::query::Inquiry;
use crate::query::progress;
use crate::query::progress::{JobProgress, LONG_WAIT, Wait};
use crate::query::strays;
use crate::text::words;

/// systemd's default timeout. Only a start that has been given longer can get here.
const LONG_START: Duration = Duration::from_secs(90);
/// A command that has only just asked is not stuck yet.
const MOMENT: Duration = Duration::from_secs(1);

pub fn of(inquiry: &Inquiry, unit: &UnitId, is_named: bool) -> Vec<Finding> {
    // A target's job waits whenever one of its units does.
    let Some(progress) = (is_named || unit.kind().has_kill_mode())
        .then(|| progress::progress(inquiry, unit))
        .flatten()
    else {
        return Vec::new();
    };
    if progress.waited < MOMENT {
        return Vec::new();
    }
    let waiters = progress::waiters(inquiry, unit);
    let inside: Vec<Pid> =
        waiters.iter().copied().filter(|pid| is_inside(inquiry, *pid, unit)).collect();
    let for_itself = (!inside.is_empty()
        && progress.phase.is_some()
        && is_held_by_own(inquiry, &progress, &inside))
    .then(|| waits_for_itself(inquiry, unit, &progress, &inside));
    for_itself.into_iter().chain(job_waiting(inquiry, unit, &progress, &waiters)).collect()
}

fn is_inside(inquiry: &Inquiry, pid: Pid, unit: &UnitId) -> bool {
    let mut line = std::iter::once(pid)
        .chain(inquiry.host.ancestors(pid).take_while(|pid| !inquiry.is_service_manager(*pid)));
    line.any(|pid| inquiry.host.members(unit).binary_search(&pid).is_ok())
}

/// The job waits for one of these, or for a process that they descend from.
fn is_held_by_own(inquiry: &Inquiry, progress: &JobProgress, waiters: &[Pid]) -> bool {
    let mut lines =
        waiters.iter().flat_map(|pid| std::iter::once(*pid).chain(inquiry.host.ancestors(*pid)));
    lines.any(|pid| progress.held_by.contains(&pid))
}

fn command_of(inquiry: &Inquiry, pid: Pid) -> String {
    let args: Vec<_> = inquiry
        .optional(|| inquiry.command(pid))
        .into_iter()
        .flat_map(|command| command.args().map(Into::into))
        .collect();
    format!("`{}` ({pid})", words::cut(&words::shell_line(&args), 120))
}

fn waits_for_itself(
    inquiry: &Inquiry,
    unit: &UnitId,
    progress: &JobProgress,
    inside: &[Pid],
) -> Finding {
    let message = format!(
        "{unit} waits for itself: {} runs inside it and waits for its {}, which waits for {}.",
        command_of(inquiry, inside[0]),
        job(progress),
        inquiry.labels(&progress.held_by)
    );
    let parents: Vec<Pid> = inquiry
        .host
        .ancestors(inside[0])
        .take_while(|pid| !inquiry.is_service_manager(*pid))
        .collect();
    let descent = (!parents.is_empty())
        .then(|| format!("That command was run by {}.", inquiry.labels(&parents)));
    Finding::new(Code::WaitsForItself, unit, message)
        .pids(inside.iter().copied())
        .evidence(descent.into_iter().chain([format!("The job stands at {}.", standing(progress))]))
        .run(as_root(inquiry.host, "kill", inside))
        .advice("That ends only the waiting: the job goes on, and whatever ran the command sees it fail.")
        .advice("Next time, use `systemctl --no-block`, or run the upgrade with systemd-run.")
}

fn job_waiting(
    inquiry: &Inquiry,
    unit: &UnitId,
    progress: &JobProgress,
    waiters: &[Pid],
) -> Option<Finding> {
    // A one-off job is starting for as long as it runs.
    let is_expected_to_take_long = !progress.is_held_by_a_stop
        && (unit.kind() != UnitKind::Service
            || !inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon));
    if progress.waited < LONG_WAIT || is_expected_to_take_long {
        return None;
    }
    for pid in progress.held_by.iter().take(4) {
        inquiry.optional(|| (inquiry.signal_state(*pid), inquiry.command(*pid)));
    }
    let held = (!progress.held_by.is_empty()).then(|| holders(inquiry.host, &progress.held_by));
    let message = match &held {
        Some(held) => format!(
            "The {} of {unit} is waiting for {held}: {}.",
            job(progress),
            standing(progress)
        ),
        None => format!("The {} of {unit} is waiting: {}.", job(progress), standing(progress)),
    };
    let behind: Vec<&str> =
        progress::jobs_behind(inquiry, unit).into_iter().map(UnitId::name).collect();
    let evidence = [
        progress.standing.map(|standing| format!("{}.", phase(standing.phase))),
        (!behind.is_empty()).then(|| format!("Queued behind it: {}.", words::list(&behind))),
        (!waiters.is_empty()).then(|| {
            format!(
                "Waiting for it: {}.",
                words::list_of(waiters.len(), waiters.iter().map(|pid| command_of(inquiry, *pid)))
            )
        }),
    ];
    let finding = Finding::new(Code::JobWaiting, unit, message)
        .pids(progress.held_by.iter().copied())
        .evidence(evidence.into_iter().flatten());
    let finding = next_step(inquiry, unit, progress, finding);
    Some(if progress.is_held_by_a_stop || progress.waited >= LONG_START {
        finding
    } else {
        finding.only_info()
    })
}

fn next_step(
    inquiry: &Inquiry,
    unit: &UnitId,
    progress: &JobProgress,
    finding: Finding,
) -> Finding {
    let (held_by, wait) =
        (&progress.held_by, progress.standing.map(|standing| standing.phase.wait));
    let roots = strays::stray_roots(inquiry, unit).into_iter().map(|root| root.pid);
    let strays: Vec<Pid> = roots.filter(|pid| held_by.contains(pid)).collect();
    let kill = as_root(inquiry.host, "kill -KILL", held_by);
    match (progress.waits_for.first(), wait) {
        (Some(ahead), _) => finding.run(unitscope_on(inquiry.host, "check", ahead)).advice("That shows what holds up the job ahead."),
        (None, None) => finding.run(journal_of(inquiry.host, unit)),
        (None, Some(_)) if held_by.is_empty() => finding.advice("No process is left to wait for, so it ends at its timeout."),
        (None, Some(Wait::AfterKill)) => finding.advice("No signal helps. Look for the mount or the device that it waits for, in /proc/PID/stack."),
        (None, Some(_)) if !strays.is_empty() => finding
            .run(unitscope(inquiry.host, "move", &strays))
            .advice(format!("That saves the orphans among them. To end it now instead: `{}`.", words::shell_line(&kill))),
        (None, Some(_)) => finding.advice(format!("Wait, if it may be saving its data. To end it now: `{}`, or K on the screen.", words::shell_line(&kill))),
    }
}
