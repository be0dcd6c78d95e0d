//! Recognises a service that `unitscope promote` has made around a running daemon.

use super::inquiry::Inquiry;
use crate::host::{Manager, UNTRIED_DIRECTORY, UnitId, untried_mark};

/// Returns whether the service's current or last run is a daemon that it took over, so that the
/// service's own command has never run.
pub fn has_adopted_run(inquiry: &Inquiry, service: &UnitId) -> bool {
    // Most hosts lack the directory, which saves a look for each service. A snapshot from a release
    // that left no such marks says nothing about the directory, and that is no gap.
    let has_marks = inquiry.is_present(&UNTRIED_DIRECTORY.into()) == Some(true);
    service.manager == Manager::System
        && has_marks
        && inquiry.run(service).is_some_and(|run| {
            inquiry.file(&untried_mark(service, run.started_at)).is_some_and(Option::is_some)
        })
}
