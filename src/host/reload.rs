//! The settings that decide what `systemctl reload` does to a unit.

use super::{Exec, Signal, UnitId};

/// How a unit reloads its configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reload {
    /// CanReload: whether systemd accepts a reload job for the unit.
    pub can_reload: bool,
    /// ExecReload=, followed by ExecReloadPost=.
    pub commands: Vec<Exec>,
    /// ReloadSignal=, which systemd itself sends to the main process. It is `None` unless the
    /// service has Type=notify-reload.
    pub signal: Option<Signal>,
    /// PropagatesReloadTo=.
    pub propagates_to: Vec<UnitId>,
}
