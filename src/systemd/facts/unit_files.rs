//! The properties that say which files a unit was loaded from, and whether the unit is enabled.

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Unit, UnitId};
use crate::systemd::properties::Properties;
use crate::text::Text;

/// The files that a unit was loaded from.
pub struct LoadedFiles {
    /// The unit file, if there is one, and then the drop-ins.
    pub paths: Vec<Text>,
    /// The property NeedDaemonReload.
    pub needs_reload: bool,
}

impl FromProperties for LoadedFiles {
    fn request(_: &Unit, request: &mut PropertyRequest) {
        request.add_generic(["FragmentPath", "DropInPaths", "NeedDaemonReload"]);
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        let paths = values.text("FragmentPath").into_iter().chain(values.texts("DropInPaths"));
        let needs_reload = values.get("NeedDaemonReload")?.is_true();
        Some(Self { paths: paths.collect(), needs_reload })
    }
}

/// Reads whether a unit is enabled, which is the only fact of type `bool`. It is read apart from
/// the unit's files because the first read of UnitFileState after a reload costs PID 1
/// milliseconds.
impl FromProperties for bool {
    fn request(_: &Unit, request: &mut PropertyRequest) {
        request.add_generic(["UnitFileState", "WantedBy"]);
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        let state = values.get("UnitFileState")?.text()?;
        // The unit for a SysV script is "generated" whether or not the script is enabled.
        let is_enabled_script =
            state.as_str() == "generated" && !values.array("WantedBy").is_empty();
        Some(state.bytes().starts_with(b"enabled") || is_enabled_script)
    }
}
