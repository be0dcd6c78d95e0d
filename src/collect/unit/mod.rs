//! The readers of the facts about units, which are the details that are read only on demand.
//!
//! `facts` sends each kind of fact to its reader. Most facts are just D-Bus properties, but some
//! need more from the host:
//!
//! - `start` tests a unit's conditions (`conditions`, `comparisons`) and looks up its accounts.
//! - `setup` works out a service's user and PATH.
//! - `files` parses a unit's files (`syntax`, `lines`) and looks for new ones (`search_path`).
//! - `file_texts` reads the same files for showing.
//! - `companion` checks the binary that a unit from `unitscope protect` would run.

mod companion;
mod comparisons;
mod conditions;
mod facts;
mod file_texts;
mod files;
pub mod lines;
pub mod search_path;
mod setup;
mod start;
mod syntax;
