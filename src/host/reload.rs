//! What `systemctl reload` does to a unit.

use super::{Exec, Signal, UnitId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reload {
    pub is_possible: bool,
    pub commands: Vec<Exec>,
    /// With Type=notify-reload, what systemd itself sends to the main process.
    pub signal: Option<Signal>,
    pub propagates_to: Vec<UnitId>,
}
