//! A plan for a change to the host, in the form in which the screen asks the operator to confirm
//! it.

use crate::actions::plan::Plan;
use crate::output::doc::Doc;

/// A plan that awaits the operator's answer.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Plan,
    /// The plan in words, followed by the facts that could not be read while it was made.
    pub text: Doc,
    /// Whether the operator has confirmed an earlier plan, and the host changed before that plan
    /// was carried out, so that this plan replaces it.
    pub is_revised: bool,
}
