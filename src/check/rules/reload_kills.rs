//! The `reload-kills` rule: some later reload of a service would end its main process.

use crate::check::checked_unit::CheckedUnit;
use crate::forecast::direct_effects::DirectEffect;
use crate::forecast::reload;
use crate::host::{ActiveState, ServiceType};
use crate::impact::findings::reload_kills;
use crate::output::finding::Finding;

/// Returns a finding if the active service's reload sends a signal that is fatal to its main
/// process, or likely to be. The likely case is only info if the unit comes from a package.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    if inquiry.state(unit)?.active != ActiveState::Active {
        return None;
    }
    let main = inquiry.run(unit)?.main?;

    // The unit's files have been read already, so they rule out most services without another
    // request to systemd. Files that may have changed since they were loaded rule out nothing.
    let files = inquiry.files(unit)?;
    let may_have_reload = files.changed_since_load != Some(false)
        || files.files.iter().any(|file| file.has_reload != Some(false))
        || inquiry.stop_settings(unit)?.service_type == Some(ServiceType::NotifyReload);
    if !may_have_reload {
        return None;
    }

    let settings = inquiry.reload_settings(unit)?;
    // An ordinary user may not read everything about other users' processes. That alone does not
    // make the check incomplete.
    let effects =
        inquiry.ignoring_permission_gaps(|| reload::direct_effects(inquiry, unit, settings));
    effects.iter().filter(|(pid, _)| *pid == main).find_map(|(_, effect)| {
        let finding = reload_kills::finding(inquiry, unit, main, effect)?;
        let is_only_likely = matches!(effect, DirectEffect::MayKill(_));
        Some(if is_only_likely && files.is_packaged() { finding.only_info() } else { finding })
    })
}
