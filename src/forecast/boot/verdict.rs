//! Whether a unit or a process runs after a reboot, and why.
//!
//! Only `judge` can answer yes, and it does so only if there was no gap (a fact that could not be
//! read).

use strum::{Display, IntoStaticStr};

use crate::forecast::start::{StartDoubt, StartObstacle};
use crate::host::UnitId;
use crate::query::{Gap, Inquiry};
use crate::text::Text;

/// Whether a unit or a process runs again after a reboot.
#[derive(Clone, Debug, PartialEq, Display, IntoStaticStr)]
pub enum ReturnsAtBoot {
    /// The boot starts the unit, and nothing visible prevents the start.
    #[strum(serialize = "yes")]
    Yes(BootProof),
    /// The unit is started when it is first needed.
    #[strum(serialize = "on-demand")]
    OnDemand(BootActivator),
    /// Nothing starts the unit or process, or its start fails.
    #[strum(serialize = "no")]
    No(WhyLost),
    /// The unit or process may or may not run.
    #[strum(serialize = "unknown")]
    Unknown(BootUncertainty),
}

/// Proof that the boot pulls a unit in, and that every check of its start was clear. The field is
/// private, so that only `judge` can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct BootProof(());

/// What starts a unit on demand after a boot.
#[derive(Clone, Debug, PartialEq)]
pub enum BootActivator {
    /// This socket, timer or path unit starts the unit, or this on-demand service pulls it in.
    Unit(UnitId),
    /// D-Bus starts the service on the first call to its name.
    Bus,
    /// The next login starts the unit.
    Login,
}

/// Why a unit or a process does not run after a reboot.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyLost {
    /// The process is in a service's cgroup, but no longer descends from the main process (an
    /// orphan) or remains from an earlier run (a leftover). A start of the service does not bring
    /// it back.
    OrphanOrLeftover,
    /// The unit ran the process for somebody, as with a cron job or an SSH connection.
    RunOnRequest,
    /// The unit is a login session.
    Session,
    /// The unit is a scope into which unitscope has moved processes, to save them from a stop.
    Rescued,
    /// The unit is some other scope, and a boot starts no scope.
    Scope,
    /// The unit is transient, as those of systemd-run are.
    Transient,
    /// The unit is masked.
    Masked,
    /// The unit's file is gone, or is under /run.
    NoFile,
    /// The unit is not enabled, and no unit that starts pulls it in.
    NotPulledIn,
    /// The unit's user does not linger, so that user's manager does not start at boot.
    NotLingering,
    /// The boot starts the unit, and this obstacle makes the start fail.
    Fails(StartObstacle),
    /// The unit or container requires this unit, which will not start.
    Requires(UnitId),
    /// The process is in a container of Docker that has no restart policy, and that no unit runs.
    NoRestartPolicy,
    /// The process is in a container of podman that no unit runs, and podman-restart.service is not
    /// enabled.
    NoPodmanRestart,
}

/// Why it is not known whether a unit or a process runs after a reboot.
#[derive(Clone, Debug, PartialEq)]
pub enum BootUncertainty {
    /// A fact that the answer depends on could not be read.
    Unread(Gap),
    /// The boot starts the unit, and the start may fail.
    StartMayFail(StartDoubt),
    /// The unit's files on disk are not what systemd has loaded, so its settings at boot are not
    /// known.
    FilesChanged,
    /// The unit's start needs this path, which a reboot removes.
    VolatilePath(Text),
    /// The unit's start needs the mount at this path, which was made after the boot and by no unit
    /// that the boot pulls in.
    LateMount(Text),
    /// The unit conflicts with this unit, which also starts at boot.
    Conflicts(UnitId),
    /// The unit requires this unit, which may not start.
    Requires(UnitId),
    /// The unit or process belongs to a container or a virtual machine, whose runtime may start it
    /// again.
    RuntimeDecides,
    /// A script or a variable decides whether the start of this unit runs the container.
    MayBeRunBy(UnitId),
    /// The unit comes from a package and cannot be enabled, so some program is meant to start it.
    StartedByProgram,
}

/// Returns the verdict for a unit. `find_objection` gives any answer but yes, or `None` if it finds
/// nothing against a yes.
///
/// If `find_objection` runs into a gap, the verdict is `Unknown`, except for the losses that no
/// further fact could change.
pub(super) fn judge(
    inquiry: &Inquiry,
    find_objection: impl FnOnce() -> Option<ReturnsAtBoot>,
) -> ReturnsAtBoot {
    let (objection, gaps) = inquiry.track_gaps(find_objection);
    match (objection, gaps.any) {
        (
            Some(ReturnsAtBoot::No(
                why @ (WhyLost::Fails(_) | WhyLost::Masked | WhyLost::Transient),
            )),
            _,
        ) => ReturnsAtBoot::No(why),
        (_, Some(gap)) => ReturnsAtBoot::Unknown(BootUncertainty::Unread(gap)),
        (Some(objection), None) => objection,
        (None, None) => ReturnsAtBoot::Yes(BootProof(())),
    }
}
