//! The only readers of the live host. They fill in a `Host`, which is plain data.
//!
//! A [`Collector`] reads in two steps. A refresh (`collector`) gives an overview: every process,
//! every unit's members, and every manager's list of units. Everything else is read only when an
//! analysis has found it missing (`needs`). A command or a plan always reads the host afresh. Only
//! the screen (`screen_refresh`) and `unitscope watch` (`watch_scan`) take short cuts.
//!
//! The folders are named after what they read:
//!
//! | Folder | Reads |
//! |---|---|
//! | `cgroups` | cgroupfs, which tells the unit of each process |
//! | `process` | /proc/PID |
//! | `sockets` | The kernel's socket tables |
//! | `managers` | Each service manager's list of units and its signals |
//! | `unit` | A unit's properties, its files, and what its start depends on |
//! | `journal` | The journal, through journalctl |
//! | `machine` | What belongs to the whole host, such as accounts, logins and the next boot |
//! | `files` | Any file, safely. The other folders build on this one |
//!
//! Two rules hold throughout. A read that can block goes through `blocking`, and text that may hold
//! a secret goes through `secrets`.

mod blocking;
mod cancelled;
pub mod cgroups;
mod collector;
mod files;
mod journal;
mod machine;
mod managers;
mod needs;
mod process;
mod screen_refresh;
mod secrets;
mod sockets;
mod unit;
mod watch_scan;

pub use cancelled::Cancelled;
pub use collector::{Collector, ScanPurpose};
pub use machine::clock::read_clock;
pub use machine::identity::host_name;
pub use process::environ::read_environment_values;
pub use process::launch::read_launch;
pub use process::stat::read_stat;
pub use process::{liveness, pipes};
pub use watch_scan::ProcessSample;
