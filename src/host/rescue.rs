//! Undo records, which say where the processes in a rescue's scope came from.
//!
//! A rescue moves processes out of a unit into a new scope, so that the unit's stop does not reach
//! them. The record lets unitscope recognise the scope later, and move the processes back.

use std::collections::BTreeMap;

use super::{Fact, ProcessId, UnitId};
use crate::text::Text;

/// The prefix of `promoted-NAME.scope`. In such a scope, unitscope 0.1 has left a daemon that runs
/// until the new `NAME.service` takes over at the next boot.
pub const PROMOTED_PREFIX: &str = "promoted-";

/// The undo records by their scopes. Each is a [`Fact`], which may hold an error in place of the
/// value, since one file can be unreadable by itself.
pub type Rescues = BTreeMap<UnitId, Fact<Rescue>>;

/// The undo record of one scope that unitscope made.
#[derive(Clone, Debug, PartialEq)]
pub struct Rescue {
    /// The scope that the processes were moved into.
    pub scope: UnitId,
    /// When the scope started, in microseconds on the monotonic clock. The time tells the scope
    /// from a later scope of the same name. It is `None` until the move has finished.
    pub scope_started_at: Option<u64>,
    /// One entry for each process tree that was moved.
    pub origins: Vec<RescueOrigin>,
}

/// Where one rescued process tree came from.
#[derive(Clone, Debug, PartialEq)]
pub struct RescueOrigin {
    /// The process at the top of the tree.
    pub root: ProcessId,
    /// The unit that the tree was moved out of.
    pub unit: UnitId,
    /// When that unit had last been started, in microseconds on the monotonic clock. The time tells
    /// whether the unit has been restarted since the move.
    pub unit_started_at: u64,
    /// The contents of the root's `/proc/PID/cgroup` before the move.
    pub cgroups: Text,
}
