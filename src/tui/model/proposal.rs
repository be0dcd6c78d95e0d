//! A plan as the screen puts it to the operator.

use crate::actions::plan::Plan;
use crate::output::doc::Doc;

/// A plan that awaits the operator's answer.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Plan,
    /// The plan in words, with a list of what could not be read for it.
    pub text: Doc,
    /// Whether the plan replaces a confirmed plan that no longer held when its action was to begin.
    pub is_revised: bool,
}
