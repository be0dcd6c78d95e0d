//! What ended a unit's runs, from the journal. Any user can write there, so each rule first asks who did.
//!
//! `notice` types a manager's entries, and `runs` folds them into one `End` for each run. `carriers` finds the units that
//! carried the job along, `askers` who asked, and `victims` who else died. `record` is what unitscope itself writes, and
//! `why` puts it all together.

pub mod dependency_chain;
pub mod events;
pub mod log;
pub mod notice;
pub mod report;
pub mod requesters;
pub mod runs;
pub mod start_again;
pub mod victims;
pub mod watch;
pub mod wording;

/// In the microseconds that the journal counts.
const SECOND: u64 = 1_000_000;
