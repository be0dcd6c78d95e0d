//! Answers as text and as JSON. The screen shows the same documents that the commands print.

pub mod doc;
pub mod finding;
pub mod finding_text;
pub mod fixes;
pub mod json;
pub mod terminal;
