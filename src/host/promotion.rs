//! The mark of a service whose command has never run.
//!
//! `unitscope promote` makes a running daemon the main process of a new service, without running
//! the service's command. systemd cannot tell such a run from any other, so an empty file marks it.

use super::UnitId;
use crate::text::Text;

/// The directory of the marks. A reboot empties it, and then runs each command.
pub const UNTRIED_DIRECTORY: &str = "/run/unitscope/untried";

/// Returns the path of the mark for the service's run that began at `started_at`. The next start
/// has another time, so nothing has to remove the mark.
pub fn untried_mark(service: &UnitId, started_at: u64) -> Text {
    format!("{UNTRIED_DIRECTORY}/{}-{started_at}", service.name()).into()
}
