//! Records under /run, which outlive a command and an upgrade of unitscope.

mod record;
pub mod rescues;
