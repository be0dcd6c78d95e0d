//! The plans of `unitscope reap` and of a chosen signal, as text and as JSON.
//!
//! A reap ends leftovers, which are processes that remain from an earlier run of a unit. By default
//! it ends only duplicate instances: leftovers that run the same program as the current run.

use serde_json::{Value, json};

use super::plan::{Reap, SignalPlan};
use crate::actions::common::report::{PlanText, process_list};
use crate::actions::common::result::ActionResult;
use crate::host::{Host, Pid, ProcessId};
use crate::output::doc::{Line, Tone, line, plain};
use crate::output::finding::Finding;
use crate::output::json;
use crate::text::words;

/// Returns the plan of `unitscope reap`.
pub fn reap_text(host: &Host, reap: &Reap) -> PlanText {
    let mut doc = vec![reap_heading(reap)];
    doc.extend(process_list(host, reap.to_end.iter().map(|id| id.pid)));
    if !reap.spared.is_empty() {
        doc.push(line(Tone::Good, "Spare"));
        doc.extend(process_list(host, reap.spared.iter().copied()));
    }
    PlanText::all_before_findings(doc)
}

fn reap_heading(reap: &Reap) -> Line {
    let unit = &reap.unit;
    if reap.to_end.is_empty() {
        let why = if reap.spared.is_empty() { "" } else { ": no leftover is a duplicate instance" };
        return plain(format_args!("Nothing to reap in {unit}{why}."));
    }
    let count = words::count(reap.to_end.len(), "leftover", "leftovers");
    let timeout = words::duration(reap.timeout);
    line(Tone::Bad, format_args!("End {count}"))
        .add(Tone::Plain, format_args!(" of {unit}: SIGTERM, then SIGKILL after {timeout}"))
}

/// Returns the plan of a signal.
pub fn signal_text(host: &Host, plan: &SignalPlan) -> PlanText {
    let count = words::count(plan.recipients.len(), "process", "processes");
    let mut doc = vec![
        plain("Send ").add(Tone::Bad, plan.signal).add(Tone::Plain, format_args!(" to {count}")),
    ];
    doc.extend(process_list(host, plan.recipients.iter().map(|id| id.pid)));
    PlanText::all_before_findings(doc)
}

/// Returns the JSON of `unitscope reap`.
pub fn reap_json(reap: &Reap, findings: &[Finding], result: Option<&ActionResult>) -> Value {
    json!({
        "ended": ended_pids(&reap.to_end, result),
        "spared": reap.spared,
        "findings": json::findings(findings),
    })
}

/// Returns the JSON of a signal.
pub fn signal_json(plan: &SignalPlan, result: Option<&ActionResult>) -> Value {
    json!({ "ended": ended_pids(&plan.recipients, result) })
}

/// Returns the processes that have ended. A dry run has no result, and lists the planned processes.
fn ended_pids(planned: &[ProcessId], result: Option<&ActionResult>) -> Vec<Pid> {
    match result {
        Some(result) => result.ended.clone(),
        None => planned.iter().map(|id| id.pid).collect(),
    }
}
