//! Where a moved process came from.

use std::collections::BTreeMap;

use super::fact::Fact;
use super::process::ProcessId;
use super::unit_id::UnitId;
use crate::text::Text;

/// Before NAME, for the scope of a daemon that NAME.service takes over at the next boot.
pub const PROMOTED_PREFIX: &str = "promoted-";

pub type Rescues = BTreeMap<UnitId, Fact<Rescue>>;

/// A scope that unitscope made.
#[derive(Clone, Debug, PartialEq)]
pub struct Rescue {
    pub scope: UnitId,
    /// Tells it from a later scope of the same name. `None` while the move is under way.
    pub scope_started_at: Option<u64>,
    pub origins: Vec<RescueOrigin>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RescueOrigin {
    pub root: ProcessId,
    pub unit: UnitId,
    /// Identifies the unit's run at the time of the move.
    pub unit_started_at: u64,
    /// The process's /proc/PID/cgroup before the move.
    pub cgroups: Text,
}
