//! TODO

pub mod daemons;
pub mod directives;
pub mod dropped;
pub mod failures;
pub mod generations;
pub mod loading;
pub mod restart;
pub mod stranded;
pub mod timers;
pub mod upgrades;
