//! The readers of cgroupfs.
//!
//! `hierarchy` finds systemd's cgroup tree and tells which unit a cgroup belongs to. `walk` visits
//! that tree and lists each cgroup's processes. `counters` reads each unit's CPU time and memory,
//! and tells the walk which units it can skip.

pub(super) mod counters;
mod hierarchy;
pub(super) mod walk;

pub use hierarchy::{CgroupLocation, Hierarchy, memberships, read_memberships};
