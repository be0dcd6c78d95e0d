//! The building blocks of every answer, as text and as JSON.
//!
//! A feature builds its text as a `Doc` (see `doc`). A command prints that document through
//! `terminal`, and the screen draws the same document in a pane. `json` has the envelope and the
//! objects that several commands share. `finding` and `fixes` describe what is wrong and how to
//! mend it, and `finding_text` and `unread_text` lay out the parts that end most answers.

pub mod doc;
pub mod finding;
pub mod finding_text;
pub mod fixes;
pub mod json;
pub mod terminal;
pub mod unread_text;
