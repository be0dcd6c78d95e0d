//! The lines that end an incomplete answer, which is an answer for which some facts about the host
//! could not be read.

use super::doc::{Doc, Tone, line};
use crate::query::Unread;

/// Returns a line for each entry, such as "incomplete: descriptors of PID 7: permission denied".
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
