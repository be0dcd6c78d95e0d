//! A systemd job, and the reasons for which systemd rejects one.

use crate::host::{Edge, LoadState, UnitId, UnitKind};

/// The job types of systemd that a forecast needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobKind {
    /// The job only checks that the unit is active, as Requisite= demands.
    Verify,
    Start,
    Restart,
    Stop,
}

impl JobKind {
    /// Returns whether the job stops its unit, which a restart does too.
    pub fn stops(self) -> bool {
        matches!(self, Self::Restart | Self::Stop)
    }

    /// Ranks the job. When two jobs for one unit are merged, the higher stands for both.
    pub fn precedence(self) -> u8 {
        match self {
            Self::Verify => 0,
            Self::Start => 1,
            Self::Restart => 2,
            Self::Stop => 3,
        }
    }
}

/// One job of a transaction.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub unit: UnitId,
    pub kind: JobKind,
    /// The dependency that brought the job in, and the unit that has this dependency. `None` for
    /// the requested job, and for the stops of an isolate.
    pub via: Option<(Edge, UnitId)>,
}

/// Why systemd would not carry out a request.
#[derive(Clone, Debug, PartialEq)]
pub enum JobRejection {
    /// The unit has RefuseManualStop=yes.
    RefuseManualStop,
    /// The unit has RefuseManualStart=yes, which also forbids a restart.
    RefuseManualStart,
    /// This unit is inactive, and its file is missing or has an error.
    NotLoaded(UnitId),
    /// The unit is frozen. Only its own job fails, and the rest of the transaction still runs.
    Frozen,
    /// A unit that has to be started or reloaded does not load.
    Unloadable {
        unit: UnitId,
        /// `None` if systemd does not know the name at all.
        load: Option<LoadState>,
        /// The dependency that asks for the unit, and the unit that has this dependency.
        via: Option<(Edge, UnitId)>,
    },
    /// This unit can never be stopped, like the root mount.
    Perpetual(UnitId),
    /// Units of this kind cannot be restarted.
    NotRestartable(UnitKind),
    /// The job of this unit is caught in an After= cycle that systemd cannot break.
    OrderingCycle(UnitId),
    /// The transaction needs both to start and to stop this unit.
    StartsAndStops(UnitId),
    /// The unit does not support a reload.
    NoReload,
    /// The unit cannot be reloaded, because it is not running.
    NotActive,
    /// The unit has no main process, so there is no crash to simulate.
    NoMainProcess,
}

/// Why a request yields no jobs.
#[derive(Debug, PartialEq)]
pub enum NoJobs {
    /// systemd would reject the request.
    Rejected(JobRejection),
    /// The jobs cannot be worked out. The inquiry has recorded why.
    Unknown,
}

impl From<JobRejection> for NoJobs {
    fn from(rejection: JobRejection) -> Self {
        Self::Rejected(rejection)
    }
}
