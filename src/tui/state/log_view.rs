//! The state of the log dialog: whose journal it shows, whether it follows, and its search.

use crate::host::Pid;
use crate::output::doc::{Doc, Line, Tone, line};

/// An open log. It follows the end of the journal until the operator scrolls up.
#[derive(Default)]
pub struct LogView {
    /// The process whose entries are shown. `None` shows those of the whole selected unit.
    pub pid: Option<Pid>,
    /// The lines as they were when the log stopped following, so that they do not move while they
    /// are being read. `None` while the log follows.
    pub held_lines: Option<Doc>,
    /// Only the lines that contain this text are shown.
    pub search: String,
    /// Whether keys go into the search text.
    pub is_editing_search: bool,
}

impl LogView {
    /// Returns the lines that match the search, from the held lines or else from `latest_lines`.
    pub fn matching_lines(&self, latest_lines: &[Line]) -> Doc {
        let search = self.search.to_lowercase();
        let matching: Doc = self
            .held_lines
            .as_deref()
            .unwrap_or(latest_lines)
            .iter()
            .filter(|line| {
                line.spans().iter().any(|(_, text)| text.to_lowercase().contains(&search))
            })
            .cloned()
            .collect();
        if matching.is_empty() && !search.is_empty() {
            return vec![line(Tone::Dim, "No line matches.")];
        }
        matching
    }
}
