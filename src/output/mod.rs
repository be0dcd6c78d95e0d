//! The building blocks of every answer, as text and as JSON.
//!
//! A feature builds its text as a `Doc` (see `doc`). A command prints that document through
//! `terminal`, and the screen draws the same document in a pane. `json` has the keys and the
//! objects that several commands share. `finding` describes a problem of the host, and `fixes`
//! builds the commands that mend one. `finding_text` lays out such problems, `unread_text`
//! lists the facts that could not be read, and `refusal_text` lists the reasons for an error.

pub mod doc;
pub mod finding;
mod finding_groups;
pub mod finding_text;
pub mod fixes;
pub mod json;
pub mod log_text;
pub mod refusal_text;
pub mod terminal;
pub mod unread_text;
