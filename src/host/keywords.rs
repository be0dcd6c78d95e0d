//! systemd's keywords for states and settings, which parse and display as they are spelled on the
//! bus. systemd's manual describes the variants.
//!
//! A keyword that is missing here makes the read of its property fail, so that no analysis guesses
//! at its meaning. The exceptions are the enums with an `Other` variant, where no conclusion rests
//! on knowing every word.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::text::Text;

/// The LoadState property: whether systemd could load a unit's configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum LoadState {
    Stub,
    Loaded,
    NotFound,
    BadSetting,
    Error,
    Merged,
    Masked,
}

/// The ActiveState property: the state of a unit, in the terms that all kinds of unit share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ActiveState {
    /// `active`, or `refreshing`, in which the unit runs on while a mount is added to it.
    #[strum(to_string = "active", serialize = "refreshing")]
    Active,
    Reloading,
    /// `inactive`, or `maintenance`, in which `systemctl clean` works on a stopped unit.
    #[strum(to_string = "inactive", serialize = "maintenance")]
    Inactive,
    Failed,
    Activating,
    Deactivating,
}

impl ActiveState {
    /// Returns whether the unit has finished starting and has not begun to stop.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Active | Self::Reloading)
    }

    /// Returns whether the unit is fully stopped. A unit that is starting or stopping is neither up
    /// nor down.
    pub fn is_down(self) -> bool {
        matches!(self, Self::Inactive | Self::Failed)
    }
}

/// The SubState property: the detailed state, whose words depend on the kind of unit.
#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SubState {
    Dead,
    Running,
    Exited,
    Failed,
    AutoRestart,
    AutoRestartQueued,
    Elapsed,
    /// Any other state, such as `stop-sigterm`, in systemd's own word.
    #[strum(default)]
    Other(Text),
}

/// A service's Type=, which says when its start counts as finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ServiceType {
    Simple,
    Exec,
    Forking,
    Oneshot,
    Dbus,
    Notify,
    NotifyReload,
    Idle,
}

/// A service's Restart=, which says after which endings systemd starts it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Restart {
    No,
    OnSuccess,
    OnFailure,
    OnAbnormal,
    OnWatchdog,
    OnAbort,
    Always,
}

impl Restart {
    /// Returns whether the service restarts after a signal has ended its main process. `is_clean`
    /// says whether that signal counts as a success. This mirrors systemd's
    /// `service_shall_restart`.
    pub fn restarts_after_signal(self, is_clean: bool) -> bool {
        match self {
            Self::Always => true,
            Self::OnSuccess => is_clean,
            Self::OnFailure | Self::OnAbnormal | Self::OnAbort => !is_clean,
            Self::No | Self::OnWatchdog => false,
        }
    }

    /// Returns whether the service restarts after a run whose result is a timeout or an OOM kill.
    pub fn restarts_after_timeout(self) -> bool {
        matches!(self, Self::Always | Self::OnFailure | Self::OnAbnormal)
    }
}

/// The Result property: how a unit's last run ended.
#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ServiceResult {
    Success,
    Resources,
    Protocol,
    Timeout,
    ExitCode,
    Signal,
    CoreDump,
    Watchdog,
    OomKill,
    ExecCondition,
    StartLimitHit,
    /// The word for `StartLimitHit` before systemd 230.
    StartLimit,
    /// Any other result, in systemd's own word.
    #[strum(default)]
    Other(Text),
}

/// KillMode=, which says which of a unit's processes a stop signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum KillMode {
    /// Every process in the cgroup gets the stop signal, and later the final signal.
    ControlGroup,
    /// The main and control processes get the stop signal, and all processes the final signal.
    Mixed,
    /// Only the main and control processes are signalled.
    Process,
    /// No process is signalled.
    None,
}

impl KillMode {
    /// Returns whether a stop ends more than the main and control processes.
    pub fn kills_whole_cgroup(self) -> bool {
        matches!(self, Self::ControlGroup | Self::Mixed)
    }
}

/// TimeoutStopFailureMode=, which says which signal follows when a stop times out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TimeoutMode {
    Terminate,
    Abort,
    Kill,
}

/// RuntimeDirectoryPreserve=, which says when a service's directories under `/run` are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Preserve {
    No,
    Yes,
    /// The directories are kept in a restart, but removed by a stop.
    Restart,
}
