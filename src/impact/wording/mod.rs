//! The simulation's typed effects in words, shared by the findings and the reports.
//!
//! Every match here is exhaustive, so that a new kind of effect cannot go unsaid.

pub mod boot;
pub mod direct_effect;
pub mod fate;
pub mod job;
pub mod progress;
pub mod role;
pub mod start;
pub mod stop;
