//! systemd's states and settings, spelled as on the bus. A word that is not here makes its fact fail, except where
//! there is an `Other`: those words are only shown.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::text::Text;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ActiveState {
    #[strum(to_string = "active", serialize = "refreshing")]
    Active,
    Reloading,
    #[strum(to_string = "inactive", serialize = "maintenance")]
    Inactive,
    Failed,
    Activating,
    Deactivating,
}

impl ActiveState {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Active | Self::Reloading)
    }

    pub fn is_down(self) -> bool {
        matches!(self, Self::Inactive | Self::Failed)
    }
}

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
    #[strum(default)]
    Other(Text),
}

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
    /// Whether it applies when a signal ends the main process. Mirrors `service_shall_restart`.
    pub fn follows_a_signal(self, is_clean: bool) -> bool {
        match self {
            Self::Always => true,
            Self::OnSuccess => is_clean,
            Self::OnFailure | Self::OnAbnormal | Self::OnAbort => !is_clean,
            Self::No | Self::OnWatchdog => false,
        }
    }

    /// The same when the run's result is a timeout or an OOM kill.
    pub fn follows_a_timeout(self) -> bool {
        matches!(self, Self::Always | Self::OnFailure | Self::OnAbnormal)
    }
}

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
    /// `StartLimitHit` before systemd 230.
    StartLimit,
    #[strum(default)]
    Other(Text),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum KillMode {
    ControlGroup,
    Mixed,
    Process,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum TimeoutMode {
    Terminate,
    Abort,
    Kill,
}

/// RuntimeDirectoryPreserve=
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Preserve {
    No,
    Yes,
    Restart,
}

impl KillMode {
    /// Whether a stop ends more than the main and control processes.
    pub fn reaches_the_cgroup(self) -> bool {
        matches!(self, Self::ControlGroup | Self::Mixed)
    }
}
