//! The results of a forecast in words, shared by the reports and by the warnings (*findings*).
//!
//! A *forecast* is the simulation of an event, such as a restart, a stop or a crash. Each file
//! words one family of its types. Most functions return a clause, with no capital and no full stop,
//! for the caller to build into a sentence. In such a clause "it" is the process or the unit that
//! the sentence is about.
//!
//! Every match on an effect is exhaustive, so that a new kind of effect cannot go unsaid.

pub mod boot;
mod direct_effect;
pub mod fate;
pub mod job;
pub mod progress;
pub mod role;
pub mod start;
pub mod stop;
