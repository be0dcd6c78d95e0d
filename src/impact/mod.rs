//! The `impact` command: what a restart, stop, reload, crash, logout or reboot would do.
//!
//! The simulation in `crate::forecast` gives typed effects, with no sentence and no judgement in
//! them. This folder turns those effects into an answer, and does no I/O.
//!
//! - `job`, `batch` and `reboot` run the simulation for one unit, several units and a reboot.
//! - `selection` chooses the units of a batch. For `--stale`, `old_code` finds the processes that
//!   run replaced code, and `stale` has the reasons not to restart a unit all the same.
//! - `victims` and `long_lived` pick the processes that somebody would miss, and `logout` finds the
//!   sessions that a logout ends.
//! - `protection` works out what `unitscope protect` saves before a stop, and `drains` which pipes
//!   then need a new reader.
//! - `findings` decides which effects deserve a warning, `wording` puts a single effect into words,
//!   and `report` lays out a whole answer as text and as JSON.

pub mod batch;
pub mod drains;
pub mod findings;
pub mod job;
pub mod logout;
pub mod long_lived;
pub mod old_code;
pub mod protection;
pub mod reboot;
pub mod report;
pub mod selection;
pub mod stale;
pub mod victims;
pub mod wording;
