//! The lines at the foot of an incomplete answer.

use super::doc::{Doc, Tone, line};
use crate::query::Unread;

/// Returns a line for each thing that could not be read, with the reason.
pub fn unread_lines(entries: &[Unread]) -> Doc {
    entries
        .iter()
        .map(|entry| {
            line(Tone::Warn, "incomplete: ")
                .hanging()
                .add(Tone::Plain, format_args!("{}: {}", entry.what, entry.why))
        })
        .collect()
}
