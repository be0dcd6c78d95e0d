//! Everything that unitscope writes down and reads back, perhaps after an upgrade.
//!
//! - A *snapshot* is a whole host in a file that the user names. See [`snapshot`].
//! - An *undo record* in `/run/unitscope` says from which units a *rescue* moved processes into a
//!   new scope. `undo_record` has the format, and [`rescues`] keeps the files.
//! - A *journal entry* reports a change that unitscope made, or the end of a unit's run.
//!   [`own_entry`] has its fields, [`journal_record`] has the JSON in one of those fields, and
//!   [`journal`] sends the entry.
//! - The *command lines* that must not go to the journal are in `/var/lib/unitscope/commands`. See
//!   [`command_lines`].
//! - The *losses* in `/var/lib/unitscope/losses.json` are the daemons that the end of another unit
//!   has taken along. See [`losses`].
//!
//! # All of these formats are released
//!
//! What an older unitscope wrote must keep opening. Add optional keys and new words, but change no
//! key, word or path. Every key and word is spelled out as a string, so that renaming a field or a
//! variant cannot change a format. Each kind of file has a version, and a file with a newer version
//! than this unitscope knows is refused.
//!
//! One stored format lives elsewhere. `unitscope protect` installs a unit that runs unitscope
//! before each stop of a service. That unit outlasts an upgrade, so its command line in
//! `host/protection.rs` must not change either.

pub mod command_lines;
pub mod journal;
pub mod journal_record;
pub mod losses;
pub mod own_entry;
pub mod promotion_lock;
pub mod rescues;
pub mod snapshot;
mod undo_record;
