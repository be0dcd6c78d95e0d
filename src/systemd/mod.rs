//! The only code that speaks D-Bus.

mod bus;
mod get;
mod jobs;
mod limits;
mod logind;
mod manager;
pub mod manager_signals;
mod object_paths;
mod properties;
mod readings;
mod reload;
mod sandbox;
mod setup;
mod teardown;
pub mod test_unit;
mod triggers;
mod units;

pub use bus::{BusError, JobOrUnitSignal};
pub use jobs::{JobResult, JobState, Placement, RequestedJob, ScopeRequest};
pub use logind::logout_policy;
pub use manager::{ANSWER_DEADLINE, Systemd};
pub use manager_signals::ManagerSignal;
pub use readings::{FileList, NamedStart};
pub use setup::DeclaredSetup;
pub use test_unit::TestUnit;
pub use units::FromProperties;
