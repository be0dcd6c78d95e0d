//! The steps that every command which changes the host goes through: plan, show the plan, ask the
//! operator, plan again, act, and report.
//!
//! The host can change while the question waits. A plan is therefore made afresh after the
//! operator has agreed, and is carried out only if it still holds.
//!
//! A finding is a warning or a note about the host, with a code and a fix. A gap (`Unread`) is a
//! fact that could not be read, which makes a plan incomplete. A plan's blocker is the reason why
//! the plan can be shown but not carried out.

use std::io;
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};

use super::arguments::ConsentOptions;
use super::exit_status::ExitStatus;
use super::invocation::Invocation;
use super::print::{print_error, print_to_stderr};
use super::prompt::{PromptReply, ask_to_go_ahead};
use crate::actions::plan::{self, Plan, Request};
use crate::actions::{self, Interrupts};
use crate::output::doc::{Doc, Tone, line, plain};
use crate::output::{json, terminal, unread_text};
use crate::query::{ErrorCode, Refusal, Unread};
use crate::source::Source;
use crate::text::json::write as write_json;

/// A plan, with the facts that could not be read while the plan was made.
struct PlanWithGaps {
    plan: Plan,
    unread: Vec<Unread>,
}

/// Plans a request and, with the operator's consent, carries the plan out. A `Refusal` is returned
/// only while the host is still unchanged.
pub fn execute(
    invocation: &mut Invocation,
    request: &Request,
    consent: &ConsentOptions,
) -> Result<ExitStatus, Refusal> {
    if consent.dry_run {
        let planned = make_plan(invocation, request)?;
        return print_dry_run(invocation, &planned, consent);
    }
    if let Some(why) = invocation.source.read_only_reason(invocation.global.read_only) {
        return Err(Refusal::new(ErrorCode::ReadOnly, format!("{why}; --dry-run shows the plan")));
    }
    let agreed = agree_on_plan(invocation, request, consent)?;
    Ok(carry_out(invocation, agreed, consent))
}

fn make_plan(invocation: &mut Invocation, request: &Request) -> Result<PlanWithGaps, Refusal> {
    let answer = invocation.source.ask(|inquiry| plan::plan(inquiry, request));
    Ok(PlanWithGaps { plan: answer.value?, unread: answer.unread })
}

/// Shows plans until one has the operator's consent and still holds, and returns that plan.
///
/// Fails if a plan is blocked, if `--yes` meets a critical finding that `--allow` does not name,
/// or if the operator declines.
fn agree_on_plan(
    invocation: &mut Invocation,
    request: &Request,
    consent: &ConsentOptions,
) -> Result<PlanWithGaps, Refusal> {
    let mut shown = make_plan(invocation, request)?;
    loop {
        if let Some(blocker) = &shown.plan.blocker {
            return Err(blocker.clone());
        }
        show_plan(invocation, &shown);
        if shown.plan.has_nothing_to_do() {
            return Ok(shown);
        }
        if consent.yes {
            plan::check_allowed(&shown.plan, &consent.allow)?;
            return Ok(shown);
        }

        // Replacing the source closes its D-Bus connections, on which systemd would queue signals
        // while the question waits. It also forgets every fact, so the next plan reads them afresh.
        invocation.source = Source::Live(Box::default());
        let reply = ask_to_go_ahead(&shown.plan)?;
        invocation.source.refresh();

        match reply {
            // The operator wants a plan that moves no process out of the unit before the job.
            PromptReply::WithoutRescue => {
                print_to_stderr(&[plain("")]);
                shown = make_plan(invocation, &shown.plan.request.without_rescue())?;
            }
            PromptReply::GoAhead => {
                let fresh = make_plan(invocation, &shown.plan.request)?;
                if shown.plan.still_holds(&fresh.plan) {
                    return Ok(fresh);
                }
                print_to_stderr(&[
                    plain(""),
                    line(Tone::Warn, "The host has changed since that plan. This is the new one."),
                ]);
                shown = fresh;
            }
        }
    }
}

fn plan_text(invocation: &Invocation, planned: &PlanWithGaps) -> Doc {
    actions::report::plan_text(invocation.source.host(), &planned.plan, planned.unread.is_empty())
}

/// Prints a plan as text. With `--json` the text goes to standard error, which leaves standard
/// output to the JSON of the result.
fn show_plan(invocation: &Invocation, planned: &PlanWithGaps) {
    let doc = plan_text(invocation, planned);
    if invocation.global.json {
        print_to_stderr(&doc);
    } else {
        // As in `carry_out`, a failure to print does not stop the action.
        let _ = terminal::print(&doc, io::stdout());
    }
    print_to_stderr(&unread_text::unread_lines(&planned.unread));
}

/// Prints the answer of `--dry-run`. The plan is printed even if a real run would refuse it.
fn print_dry_run(
    invocation: &Invocation,
    planned: &PlanWithGaps,
    consent: &ConsentOptions,
) -> Result<ExitStatus, Refusal> {
    let PlanWithGaps { plan, unread } = planned;
    // `Refused` means that the job itself is unacceptable, as when systemd would reject it. Any
    // other blocker, such as the need for root, does not fail a run that changes nothing.
    let refusal = match &plan.blocker {
        Some(blocker) if blocker.code == ErrorCode::Refused => Some(blocker.clone()),
        _ if consent.yes => plan::check_allowed(plan, &consent.allow).err(),
        _ => None,
    };
    invocation.print_answer(
        unread,
        || {
            let host = invocation.source.host();
            let body = actions::report::action_json(host, plan, None, unread.is_empty());
            let error = refusal.as_ref().map(|error| json::error(error, /* changed */ false));
            json::merged(body, error.unwrap_or_default())
        },
        || plan_text(invocation, planned),
    )?;
    if let Some(error) = refusal {
        print_error(&error);
        return Ok(ExitStatus::Failed);
    }
    Ok(ExitStatus::from_findings(&plan.findings, &consent.ignore, unread))
}

/// Carries out a plan, and prints each step and then the result.
///
/// A failure to print is ignored, so that the exit status always tells what happened to the host.
fn carry_out(
    invocation: &mut Invocation,
    agreed: PlanWithGaps,
    consent: &ConsentOptions,
) -> ExitStatus {
    let PlanWithGaps { plan, mut unread } = agreed;
    // The JSON describes the plan's processes, which the action may end or move.
    let host_before = invocation.source.host().clone();
    // `execute` has already refused a snapshot as read-only, so the source is live.
    let Source::Live(collector) = &mut invocation.source else {
        return ExitStatus::Failed;
    };
    let interrupts = catch_signals();
    print_to_stderr(&[plain("")]);
    let result = actions::carry_out(collector, &plan, &consent.allow, &interrupts, &|step| {
        print_to_stderr(&[line(Tone::Dim, step)]);
    });

    let is_plan_complete = unread.is_empty();
    let new_gaps: Vec<Unread> =
        result.unread.iter().filter(|gap| !unread.contains(gap)).cloned().collect();
    unread.extend(new_gaps);

    if invocation.global.json {
        let body =
            actions::report::action_json(&host_before, &plan, Some(&result), is_plan_complete);
        let error = result.error.as_ref().map(|error| json::error(error, result.changed));
        let body = json::merged(body, error.unwrap_or_default());
        let _ = write_json(io::stdout(), &json::envelope(&host_before.machine.name, &unread, body));
    } else {
        let _ = terminal::print(&actions::report::result_text(&result), io::stdout());
    }

    if let Some(error) = &result.error {
        print_error(error);
        ExitStatus::Failed
    } else if result.fell_short || !result.surprises.is_empty() {
        // The action ran, but its outcome differs from the request or from the forecast.
        ExitStatus::Warned
    } else {
        ExitStatus::from_findings(&plan.findings, &consent.ignore, &unread)
    }
}

/// Catches the signals that would leave an action half done.
///
/// SIGINT and SIGTERM set flags that the action looks at between its steps. A lost terminal
/// (SIGHUP) and Ctrl-Z (SIGTSTP) have no effect at all.
fn catch_signals() -> Interrupts {
    let interrupts = Interrupts::default();
    let never_read = Arc::default();
    for (signal, flag) in [
        (SIGINT, &interrupts.by_operator),
        (SIGTERM, &interrupts.by_signal),
        (SIGHUP, &never_read),
        (SIGTSTP, &never_read),
    ] {
        let _ = signal_hook::flag::register(signal, Arc::clone(flag));
    }
    interrupts
}
