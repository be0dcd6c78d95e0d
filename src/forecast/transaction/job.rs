//! A job, and why systemd would not take one.

use crate::host::{Edge, LoadState, UnitId, UnitKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobKind {
    Verify,
    Start,
    Restart,
    Stop,
}

impl JobKind {
    pub fn stops(self) -> bool {
        matches!(self, Self::Restart | Self::Stop)
    }

    /// Of two jobs for one unit, the stronger stands for both.
    pub fn strength(self) -> u8 {
        match self {
            Self::Verify => 0,
            Self::Start => 1,
            Self::Restart => 2,
            Self::Stop => 3,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub unit: UnitId,
    pub kind: JobKind,
    /// The edge that brought it in, and the unit that it was read on.
    pub via: Option<(Edge, UnitId)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobRejection {
    RefuseManualStop,
    RefuseManualStart,
    NotLoaded(UnitId),
    /// Only its own job fails. The rest of the transaction runs all the same.
    Frozen,
    /// A unit that has to start does not load. Without a state, systemd does not know the name at all.
    Unloadable {
        unit: UnitId,
        load: Option<LoadState>,
        via: Option<(Edge, UnitId)>,
    },
    Perpetual(UnitId),
    NotRestartable(UnitKind),
    OrderingCycle(UnitId),
    StartsAndStops(UnitId),
    NoReload,
    NotActive,
    /// So there is nothing to crash.
    NoMainProcess,
}

/// Why there are no jobs.
#[derive(Debug, PartialEq)]
pub enum NoJobs {
    Rejected(JobRejection),
    /// The inquiry has the gap.
    Unknown,
}

impl From<JobRejection> for NoJobs {
    fn from(rejection: JobRejection) -> Self {
        Self::Rejected(rejection)
    }
}
