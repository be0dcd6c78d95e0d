//! Questions about a `Host`: its facts and their gaps, roles, programs, names and activity.
//!
//! Everything goes through an `Inquiry`, which notes each fact that is missing.

pub mod activity;
mod check;
pub mod commands;
pub mod config_tests;
pub mod daemons;
mod gap;
mod holders;
mod inquiry;
pub mod instances;
pub mod known_programs;
pub mod launches;
pub mod logins;
pub mod names;
pub mod old_code;
pub mod ports;
pub mod programs;
pub mod progress;
pub mod protection;
mod refusal;
pub mod requests;
pub mod rescues;
pub mod rights;
pub mod roles;
pub mod strays;

pub use check::{CachedAnswer, Check, FirstGaps};
pub use gap::{Gap, GapReason, GapSubject, Unread};
pub use holders::Holders;
pub use inquiry::Inquiry;
pub use refusal::{ErrorCode, Refusal};
