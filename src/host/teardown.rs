//! What the end of a unit's run sets off, besides its own stop.

use strum::EnumString;

use super::Signal;
use crate::text::Text;

/// OnFailureJobMode= and OnSuccessJobMode=, by what each does to other units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString)]
pub enum JobMode {
    #[default]
    #[strum(
        serialize = "replace",
        serialize = "replace-irreversibly",
        serialize = "fail",
        serialize = "lenient",
        serialize = "triggering",
        serialize = "restart-dependencies"
    )]
    Replace,
    #[strum(serialize = "isolate")]
    Isolate,
    /// Cancels the jobs that are queued.
    #[strum(serialize = "flush")]
    Flush,
    #[strum(serialize = "ignore-dependencies", serialize = "ignore-requirements")]
    Alone,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Teardown {
    pub on_failure_mode: JobMode,
    pub on_success_mode: JobMode,
    pub allow_isolate: bool,
    pub ignore_on_isolate: bool,
    /// From SuccessExitStatus=.
    pub success_signals: Vec<Signal>,
    /// From RestartPreventExitStatus= and RestartForceExitStatus=.
    pub restart_prevent_signals: Vec<Signal>,
    pub restart_force_signals: Vec<Signal>,
    /// RestartMode=direct.
    pub restarts_directly: bool,
    /// OOMPolicy=stop or kill.
    pub stops_on_oom: bool,
    /// PID 1 keeps descriptors for it, and closes them once it has stopped.
    pub releases_descriptors: bool,
    /// With TTYVHangup=.
    pub hangs_up: Option<Text>,
}
