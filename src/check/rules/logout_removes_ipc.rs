//! The `logout-removes-ipc` rule: at some later logout, logind will delete a daemon's shared memory
//! and semaphores, because of `RemoveIPC=yes`. `unitscope impact --logout` reports the same, so the
//! logic is shared in `impact/findings/`.

use crate::check::checked_unit::CheckedUnit;
use crate::impact::findings::logout_removes_ipc;
use crate::output::finding::Finding;
use crate::query::logins;

/// Returns a finding if the unit's daemon runs as an ordinary user who owns IPC objects and does
/// not have lingering enabled.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if inquiry.host.members(unit).is_empty() || unit.is_login_session() {
        return None;
    }
    logout_removes_ipc::check_unit(inquiry, unit, |uid| !logins::is_lingering(inquiry, uid))
}
