//! The readers of the journal.
//!
//! An analysis asks for a `JournalTopic`, such as a unit's last lines, and gets an excerpt.
//! `queries` turns the topic into matches, `journalctl` runs the program of that name, and
//! `excerpts` stores the entries in the `Host`. `cache` decides how long an excerpt is kept.
//! `rejected_lines` checks systemd's complaints about unit files against the files, and
//! `recent_starts` counts the starts that a start limit applies to.

pub mod cache;
mod excerpts;
mod journalctl;
mod queries;
mod recent_starts;
mod rejected_lines;
