//! The `impact` command: what a restart, stop, reload, crash, logout or reboot would do.
//!
//! The simulation in `crate::forecast` gives typed effects, with no sentence and no judgement in
//! them. This folder turns those effects into an answer, and does no I/O.
//!
//! - `job`, `batch` and `reboot` each run the simulation for one kind of question, and return its
//!   effects with their findings. `stale` selects the units that run replaced code.
//! - `findings` decides which effects deserve a warning.
//! - `wording` puts a single effect into words, for findings and reports alike.
//! - `report` lays out a whole forecast, as text and as JSON.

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
