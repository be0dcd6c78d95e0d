//! The only readers of the live host. They fill in a `Host`, which is plain data.
//!
//! A [`Collector`] reads in two steps. A refresh (`collector`) gives an overview: every process,
//! the processes in each unit's cgroup, and every manager's list of units. Every other value is a
//! "fact", which is read only when an analysis has found it missing (`needs`).
//!
//! Three kinds of refresh take short cuts: `refresh_quickly` for a listing, `screen_refresh` for
//! the interactive screen, and `watch_scan` for `unitscope watch`. An action is never planned from
//! those.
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
//! `blocking` puts a timeout on the reads that can hang. `secrets` hides the secret values in unit
//! settings and in systemd's complaints about them. Command lines and other journal messages are
//! kept as they are.

mod blocking;
mod cancelled;
pub mod cgroups;
mod client_scan;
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
pub use client_scan::{ClientScanner, ProcessSample};
pub use collector::{Collector, ScanPurpose};
pub use machine::accounts::{learn_uids, learn_user_name};
pub use machine::clock::read_clock;
pub use machine::identity::host_name;
pub use process::environ::read_environment_values;
pub use process::exec_context::read_exec_context;
pub use process::stat::read_stat;
pub use process::{liveness, pipes};
