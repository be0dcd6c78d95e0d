//! The question on the terminal with which the operator agrees to a plan.
//!
//! Before a restart or a stop, a plan may rescue the unit's orphans: it moves the daemons that no
//! longer descend from the main process into new scopes, where the job spares them. A critical
//! finding is the most severe kind of warning about a plan.

use std::io::{self, IsTerminal, Write};

use rustix::termios::{QueueSelector, tcflush};

use super::print::print_to_stderr;
use crate::actions::plan::Plan;
use crate::output::doc::{Tone, line, plain};
use crate::query::{ErrorCode, Refusal};
use crate::text::words;

/// An answer to the prompt, other than "no".
pub enum PromptReply {
    /// The operator agrees to the plan as it was shown.
    GoAhead,
    /// The operator wants to see a plan for the same job that leaves the orphans in the unit.
    WithoutRescue,
}

/// Asks whether to carry out a plan. Fails if the operator declines, or if there is no terminal.
pub fn ask_to_go_ahead(plan: &Plan) -> Result<PromptReply, Refusal> {
    if !io::stdin().is_terminal() {
        return Err(Refusal::new(
            ErrorCode::NotConfirmed,
            "there is no terminal to ask on, so nothing was changed; add --yes to go ahead",
        ));
    }
    print_to_stderr(&[plain("")]);
    if plan.rescues_orphans() {
        print_to_stderr(&[line(Tone::Dim, "Answer m for a plan that moves no orphan.")]);
    }
    match read_answer("Go ahead? [y/N] ").as_str() {
        "m" if plan.rescues_orphans() => Ok(PromptReply::WithoutRescue),
        "y" | "yes" if confirm_critical_findings(plan) => Ok(PromptReply::GoAhead),
        _ => Err(Refusal::new(ErrorCode::NotConfirmed, "not confirmed, so nothing was changed")),
    }
}

/// Asks a second time if the plan has critical findings, and then accepts only the whole word
/// "yes". Returns whether to go ahead.
fn confirm_critical_findings(plan: &Plan) -> bool {
    let codes: Vec<_> = plan.critical_findings().map(|finding| finding.code).collect();
    if codes.is_empty() {
        return true;
    }
    let codes = words::list(&codes);
    read_answer(&format!("This is critical: {codes}. Type yes to go ahead anyway: ")) == "yes"
}

/// Prints a question, and returns the answer trimmed and in lower case. An I/O error gives an empty
/// answer, which declines.
fn read_answer(question: &str) -> String {
    // Whatever was typed before the question appeared is not an answer to the question.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    let mut answer = String::new();
    let _ = write!(io::stderr(), "{question}").and_then(|()| io::stdin().read_line(&mut answer));
    answer.trim().to_lowercase()
}
