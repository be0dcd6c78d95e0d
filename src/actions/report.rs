//! Any action's plan, and what came of it, as text and as JSON. This file gives the frame that all
//! actions share, and dispatches to each action's own report for the rest.
//!
//! A plan's findings are its warnings, and its blocker is the reason why it cannot be carried out.
//! A surprise is a difference between the forecast and the host after the action.

use serde_json::{Value, json};

use super::common::result::ActionResult;
use super::job::{self, batch};
use super::plan::{Plan, Work};
use super::rescue::{self, undo};
use super::{promote, protect, reap, recorder};
use crate::host::Host;
use crate::impact::wording;
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::json::merged;
use crate::output::{finding_text, log_text, unread_text};
use crate::query::ErrorCode;
use crate::text::words;

/// Returns the name of the plan's action, as the title of a dialog.
pub fn title(plan: &Plan) -> &'static str {
    match &plan.work {
        Work::Move(_) => "Move",
        Work::Undo(_) => "Undo",
        Work::Job { forecast, .. } => wording::job::action_title(forecast.named.action),
        Work::Batch(batch) => wording::job::action_title(batch.forecast.action),
        Work::Reap(_) => "Reap",
        Work::Promote(_) => "Promote",
        Work::Protect(change) if change.program.is_some() => "Protect",
        Work::Protect(_) => "Unprotect",
        Work::Recorder(_) => "Recorder",
        Work::Signal(_) => "Signal",
    }
}

/// Returns the text that the operator reads before confirming a plan. `is_complete` says that
/// everything that the planner asked for could be read.
pub fn plan_text(host: &Host, plan: &Plan, is_complete: bool) -> Doc {
    let text = match &plan.work {
        Work::Move(moves) => rescue::report::text(host, moves, &plan.findings, is_complete),
        Work::Undo(undo) => undo::report::text(host, undo),
        Work::Job { forecast, rescues } => {
            job::report::text(host, forecast, rescues, &plan.preparation)
        }
        Work::Batch(batch) => batch::report::text(host, batch, is_complete),
        Work::Promote(promotion) => promote::report::text(host, promotion),
        Work::Protect(change) => protect::report::text(host, change),
        Work::Recorder(change) => recorder::report::text(change),
        Work::Reap(reap) => reap::report::reap_text(host, reap),
        Work::Signal(signal) => reap::report::signal_text(host, signal),
    };

    let mut doc = Doc::new();
    // A user who is not root may still read the plan, and is told first that it will not be run.
    if let Some(blocker) = &plan.blocker
        && blocker.code == ErrorCode::NeedsRoot
    {
        doc.push(line(Tone::Warn, format_args!("Only a plan: {blocker}.")));
    }
    doc.extend(text.before_findings);
    doc.extend(finding_text::list_findings(&plan.findings));
    doc.extend(text.after_findings);
    doc
}

/// Returns the few lines that tell the operator what came of an action. The whole record is in the
/// journal and in the JSON. The caller prints the error, if there is one.
pub fn result_text(result: &ActionResult) -> Doc {
    let mut doc = Doc::new();
    // A surprise is the verdict itself, and needs no headline.
    if result.error.is_none() && result.changed && result.surprises.is_empty() {
        doc.push(headline(result));
    }
    doc.extend(surprise_lines(result));
    doc.extend(result.summary.iter().map(plain));
    if result.is_batch {
        doc.extend(batch::report::tally(result));
    }
    doc.extend(rescue::report::moved_sentence(result).map(plain));
    doc.extend(result.caveats.iter().map(|caveat| line(Tone::Warn, caveat)));
    doc.extend(log_text::last_rows(&result.log).iter().map(|text| labelled("  Log: ", text)));
    doc.extend(unread_text::unread_lines(&result.unread));
    doc
}

/// Returns a sentence for each of the first few surprises, and a count of the rest.
fn surprise_lines(result: &ActionResult) -> Doc {
    const MAX_SHOWN: usize = 8;
    let shown = result.surprises.iter().take(MAX_SHOWN);
    let mut doc: Doc =
        shown.map(|it| line(Tone::Bad, format_args!("{}.", it.describe()))).collect();
    let rest: Vec<String> =
        result.surprises.iter().skip(MAX_SHOWN).map(|it| it.subject.clone()).collect();
    if !rest.is_empty() {
        let subjects = words::full_list(&rest);
        doc.push(line(Tone::Bad, format_args!("The plan was also wrong about {subjects}.")));
    }
    doc
}

/// Returns the verdict on an action that changed the host without a surprise. The verdict says
/// "verified" only if the comparison of the host was complete and no daemon is missing.
fn headline(result: &ActionResult) -> Line {
    if result.is_rolled_back {
        promote::report::rollback_headline()
    } else if result.fell_short {
        line(Tone::Bad, "This did not end as you asked.")
    } else if !result.foreseen_losses.is_empty() {
        let daemons = words::list(&result.foreseen_losses);
        line(Tone::Warn, format_args!("Done. As the plan warned, this killed {daemons}."))
    } else if !result.unread.is_empty() {
        line(Tone::Warn, "Done, but not verified: a part of the host could not be read.")
    } else {
        line(Tone::Good, "Done, and verified.")
    }
}

/// Returns the JSON for a plan and its result. Without a result this is a dry run, and the lists
/// say what would happen. `is_complete` says that everything that the planner asked for could be
/// read.
pub fn action_json(
    host: &Host,
    plan: &Plan,
    result: Option<&ActionResult>,
    is_complete: bool,
) -> Value {
    let findings = &plan.findings;
    let body = match &plan.work {
        Work::Move(moves) => rescue::report::json(moves, findings, result),
        Work::Undo(undo) => undo::report::json(undo, result),
        Work::Job { forecast, rescues } => {
            job::report::json(host, forecast, rescues, findings, result)
        }
        Work::Batch(batch) => batch::report::json(host, batch, result, is_complete),
        Work::Reap(reap) => reap::report::reap_json(reap, findings, result),
        Work::Promote(promotion) => promote::report::json(promotion, findings, result),
        Work::Protect(change) => protect::report::json(change, findings, result),
        Work::Recorder(change) => recorder::report::json(change, findings, result),
        Work::Signal(signal) => reap::report::signal_json(signal, result),
    };
    let frame = match result {
        Some(result) => json!({ "changed": result.changed, "record": result.record }),
        None => json!({ "changed": false, "record": [] }),
    };
    merged(body, frame)
}
