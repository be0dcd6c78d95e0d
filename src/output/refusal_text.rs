//! Lays out what follows the message of an error that has several reasons.

use super::doc::{Doc, Tone, labelled, plain};
use crate::query::Refusal;

/// Returns a line for each reason, and then the corrected command line if there is one.
pub fn reasons_and_correction(refusal: &Refusal) -> Doc {
    let mut doc: Doc = refusal.reasons.iter().map(|reason| labelled("  - ", reason)).collect();
    if let Some(command) = &refusal.corrected_command {
        doc.extend([plain("Try:"), plain("  ").add(Tone::Accent, command).verbatim()]);
    }
    doc
}
