//! The files that unitscope keeps for itself. They outlive a command and an upgrade of unitscope.

pub mod command_lines;
pub mod journal;
pub mod journal_record;
pub mod rescues;
pub mod snapshot;
pub mod undo_record;
