//! What ended a unit's runs, from the journal. Any user can write there, so each rule first asks who did.
//!
//! `notice` types a manager's entries, and `runs` folds them into one `End` for each run. `carriers` finds the units that
//! carried the job along, `askers` who asked, and `victims` who else died. `record` is what unitscope itself writes, and
//! `why` puts it all together.

pub mod askers;
pub mod carriers;
pub mod log;
pub mod notice;
pub mod record;
pub mod runs;
mod start_again;
mod victims;
pub mod why;

/// In the microseconds that the journal counts.
const SECOND: u64 = 1_000_000;
