//! The `host-action` finding: a setting such as `FailureAction=reboot` may turn a job into a
//! shutdown.

use crate::forecast::host_action::{ActionKey, HostAction};
use crate::output::finding::{Code, Finding, Severity};

/// The finding for a job that may take the host or a user's manager down.
pub const HOST_ACTION: Code = Code {
    rank: 60,
    name: "host-action",
    label: None,
    severity: Severity::Critical,
    documentation: "A unit's FailureAction, SuccessAction, StartLimitAction or JobTimeoutAction \
        may shut down or reboot the host during the job. Unless you want that, set the key to \
        `none` in a drop-in, and run `systemctl daemon-reload`.",
};

/// Returns the finding for one setting that the simulated job may set off.
pub fn finding(HostAction { unit, key, action }: &HostAction) -> Finding {
    let when = match key {
        ActionKey::Success => "when it becomes inactive, even in the middle of a restart",
        ActionKey::Failure => "if its stop times out or its start fails",
        ActionKey::StartLimit => "if its start limit is spent",
        ActionKey::JobTimeout => "if its job times out",
    };
    let target = if unit.manager.uid().is_some() { "the user's manager" } else { "the host" };
    let message = format!("{unit} has {key}={action}, which takes {target} down {when}.");
    Finding::new(HOST_ACTION, unit, message).advice(format!(
        "Set {key}=none in a drop-in and reload first, unless that is what you want."
    ))
}
