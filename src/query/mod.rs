//! Questions about a `Host` that more than one feature asks. Nothing here does any I/O.
//!
//! A question is a function that takes an [`Inquiry`], through which it asks for facts.
//!
//! # Facts and gaps
//!
//! A *fact* is a value of the host that is read on demand. A fact that has not been read yet is
//! noted as a *need*, and the question gets `None`. The loop in `source.rs` reads what was needed
//! and runs the whole analysis again, until nothing is missing. So a command reads only what its
//! answer depends on.
//!
//! A fact whose read failed, or that a snapshot lacks, is a [`Gap`]. The question gets `None` here
//! too, and the answer is reported as incomplete. [`Inquiry::run_rule`] sees every gap that a rule
//! runs into, even through a cache, so no rule can forget a gap and report good news.
//!
//! A gap is *deciding* unless it concerns another user's process or the journal, which are always
//! closed to an ordinary user. A deciding gap gives an action the warning `forecast-incomplete`.
//!
//! The journal is read by topic. Each topic is one bounded run of `journalctl`, and is kept until
//! some unit changes. A snapshot has a single excerpt that stands in for all topics, so an analysis
//! must filter the entries that it is given.
//!
//! # Where things are
//!
//! | Files | Answer |
//! |---|---|
//! | `inquiry`, `facts`, `gap`, `gap_log` | What is known, and what is missing |
//! | `roles`, `role_assignment`, `main_and_control`, `orphan_rules` | The role of each process |
//! | `orphans`, `detachment`, `duplicates` | Which processes a unit has lost track of, and how |
//! | `daemons` | Which processes an operator would miss |
//! | `rescues`, `protection` | Which processes unitscope has moved out of a unit, or will move |
//! | `processes`, `programs`, `program_behaviour`, `package_managers` | What a process runs |
//! | `holders`, `open_files`, `rights` | What a process has open, and what it may do |
//! | `units`, `progress`, `instances` | A unit's state |
//! | `job_queue`, `job_graph` | Which jobs wait for which |
//! | `enabled_services`, `service_names`, `promotions` | Which service a daemon has, or what its new one is called |
//! | `requests` | What a command line asks of systemd |
//! | `logins` | What belongs to a login |
//! | `names`, `refusal` | Which unit a typed name means, and the error if none does |

pub mod config_tests;
pub mod containers;
pub mod daemons;
pub mod detachment;
pub mod duplicates;
pub mod enabled_services;
mod facts;
mod gap;
mod gap_log;
mod holders;
mod inquiry;
pub mod instances;
mod job_graph;
pub mod job_queue;
pub mod logins;
pub mod losses;
mod main_and_control;
pub mod names;
mod open_files;
mod orphan_rules;
pub mod orphans;
pub mod package_managers;
mod processes;
pub mod program_behaviour;
pub mod programs;
pub mod progress;
pub mod promotions;
pub mod protection;
mod refusal;
pub mod requests;
pub mod rescues;
pub mod rights;
mod role_assignment;
pub mod roles;
pub mod service_names;
pub mod start_commands;
pub mod targets;
pub mod units;

pub use gap::{Gap, GapReason, GapSubject, Unread};
pub use gap_log::FirstGaps;
pub use holders::Holders;
pub use inquiry::{CachedAnswer, Inquiry, RuleResult};
pub use refusal::{ErrorCode, Refusal};
