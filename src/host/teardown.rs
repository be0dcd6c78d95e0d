//! The settings that decide what else happens when a unit stops or fails.
//!
//! A *handler* is a unit that OnFailure= or OnSuccess= names.

use strum::EnumString;

use super::Signal;
use crate::text::Text;

/// The values of OnFailureJobMode= and OnSuccessJobMode=, grouped by their effect on other units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString)]
pub enum JobMode {
    /// The handler is started in the usual way, with its dependencies.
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
    /// The units that the handler does not pull in are stopped.
    #[strum(serialize = "isolate")]
    Isolate,
    /// The jobs that are already queued are cancelled.
    #[strum(serialize = "flush")]
    Flush,
    /// The handler is started without the units that it requires.
    #[strum(serialize = "ignore-dependencies", serialize = "ignore-requirements")]
    IgnoreRequirements,
}

/// How systemd judges the way in which a unit ended, and what it does next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Teardown {
    /// OnFailureJobMode=.
    pub on_failure_mode: JobMode,
    /// OnSuccessJobMode=.
    pub on_success_mode: JobMode,
    /// AllowIsolate=.
    pub allow_isolate: bool,
    /// IgnoreOnIsolate=.
    pub ignore_on_isolate: bool,
    /// The signals in SuccessExitStatus=.
    pub success_signals: Vec<Signal>,
    /// The signals in RestartPreventExitStatus=.
    pub restart_prevent_signals: Vec<Signal>,
    /// The signals in RestartForceExitStatus=.
    pub restart_force_signals: Vec<Signal>,
    /// Whether the service has RestartMode=direct.
    pub restarts_directly: bool,
    /// Whether OOMPolicy= is `stop` or `kill`.
    pub stops_on_oom: bool,
    /// Whether systemd keeps descriptors in the service's file descriptor store, and closes them
    /// once the service has stopped.
    pub releases_descriptors: bool,
    /// The path of the terminal that systemd hangs up, if the service has TTYVHangup=.
    pub vhangup_terminal: Option<Text>,
}
