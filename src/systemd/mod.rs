//! The only code that speaks D-Bus: to PID 1, to users' managers and to logind.
//!
//! [`Systemd`] is a connection to one service manager, and its methods are spread over several
//! files. `connection` connects and reads properties by name. `manager` and `units` ask about the
//! manager and its units, and `facts` turns a unit's properties into the types of `host`. `jobs`,
//! `scopes` and `test_unit` hold the only calls that change something.
//!
//! Underneath, `bus` sends and receives messages, `route` addresses them, `get_call` builds the
//! most frequent call, and `signals` and `properties` decode what arrives.

mod bus;
mod companions;
mod connection;
mod error;
mod facts;
mod get_call;
mod jobs;
mod logind;
mod manager;
mod notify;
mod object_paths;
mod properties;
mod route;
mod scopes;
mod signals;
mod test_unit;
mod units;

pub use connection::{CALL_TIMEOUT, Systemd};
pub use error::BusError;
pub use facts::{DeclaredSetup, DeclaredStart, FromProperties, LoadedFiles};
pub use jobs::{JobResult, JobState, RequestedJob};
pub use logind::read_logout_policy;
pub use notify::notify;
pub use scopes::{ScopeRequest, ShutdownOrder};
pub use signals::{ChangeSignal, ManagerSignal};
pub use test_unit::TestUnit;
