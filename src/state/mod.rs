//! The files that unitscope keeps for itself. They outlive a command and an upgrade of unitscope.

pub mod commands;
mod record;
pub mod rescues;
