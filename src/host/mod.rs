//! Plain data about one host at one moment. Nothing here reads from the machine or judges it.
//!
//! A [`Host`] holds the units and processes. The collector in `collect/` fills it from `/proc`, the
//! cgroup file system and systemd, or it is loaded from a *snapshot*, a host that was saved to a
//! file. An analysis cannot tell which. Most of the contents are [`Fact`]s, which are read only
//! once an analysis has asked for them.
//!
//! | Files | Hold |
//! |---|---|
//! | `model`, `index`, `machine` | [`Host`] itself, its lookup tables, and the whole machine |
//! | `fact`, `fact_table` | [`Fact`], and the tables that define [`Unit`] and [`Process`] |
//! | `unit_id`, `unit`, `keywords`, `job`, `reload`, `setup`, `teardown` | systemd's properties |
//! | `unit_files`, `boot`, `file`, `file_search` | What is on disk |
//! | `process`, `exec_context`, `start_details`, `signal` | What is under `/proc/PID` |
//! | `logins`, `journal` | What logind and journald know |
//! | `container`, `container_command` | What the container engines know, and are asked to do |
//! | `shell` | The commands in a line of shell or a script |
//! | `behaviour` | The differences between versions of systemd |
//! | `known_programs`, `program` | What unitscope knows of particular programs, and their names |
//! | `rescue`, `protection` | The units that unitscope makes to keep processes alive |
//!
//! # Adding a fact
//!
//! 1. Add the fact's type, and its row in `fact_table.rs`. The row says how long the fact stays
//!    valid and when a snapshot includes it.
//! 2. The compiler then asks for a reader in `collect/` and a key in `store/snapshot/v1.rs`.
//! 3. Snapshots from earlier releases lack the fact, so on them an answer that needs it is reported
//!    as incomplete.

mod behaviour;
mod boot;
mod container;
mod container_command;
mod exec_context;
mod fact;
mod fact_table;
mod file;
mod file_search;
mod index;
mod job;
mod journal;
mod keywords;
pub mod known_programs;
mod logins;
mod loss;
mod machine;
mod model;
mod package_change;
mod process;
pub mod program;
mod promotion;
pub mod protection;
mod reload;
mod rescue;
mod setup;
pub mod shell;
mod signal;
mod start_details;
mod teardown;
mod unit;
mod unit_files;
mod unit_id;

pub use behaviour::Behaviour;
pub use boot::*;
pub use container::*;
pub use container_command::ContainerCommand;
pub use exec_context::*;
pub use fact::{Fact, ReadError};
pub use fact_table::{Change, Process, ProcessFact, Unit, UnitFact};
pub(crate) use fact_table::{process_facts, unit_facts};
pub use file::*;
pub use file_search::*;
pub use job::*;
pub use journal::*;
pub use keywords::*;
pub use logins::*;
pub use loss::*;
pub use machine::*;
pub use model::{Host, Need, ProcessIndex};
pub use package_change::*;
pub use process::*;
pub use promotion::*;
pub use reload::*;
pub use rescue::*;
pub use setup::*;
pub use signal::{Masks, Signal, SignalSet};
pub use start_details::*;
pub use teardown::*;
pub use unit::*;
pub use unit_files::*;
pub use unit_id::{Manager, SYSTEM_BUS, UnitId, UnitKind};
