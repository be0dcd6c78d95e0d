//! The only code that speaks D-Bus.

mod bus;
mod get;
mod jobs;
mod limits;
mod logind;
mod manager;
mod object_paths;
mod properties;
mod readings;
mod reload;
mod sandbox;
mod setup;
mod stand_in;
mod teardown;
mod tidings;
mod triggers;
mod units;

pub use bus::{BusError, Notice};
pub use jobs::{Job, JobResult, JobState, Placement, ScopeRequest};
pub use logind::logout_policy;
pub use manager::{ANSWER_DEADLINE, Systemd};
pub use readings::{FileList, NamedStart};
pub use setup::Declared;
pub use stand_in::StandIn;
pub use tidings::Tiding;
pub use units::Reading;
