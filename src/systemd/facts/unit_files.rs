//! The properties that say which files a unit was loaded from, and whether the unit is enabled.

use super::from_properties::{FromProperties, PropertyRequest, PropertyValues};
use crate::host::{Unit, UnitId};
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
        request.on_unit("FragmentPath DropInPaths NeedDaemonReload");
    }

    fn parse(_: &UnitId, values: &PropertyValues) -> Option<Self> {
        let paths = values.text("FragmentPath").into_iter().chain(values.texts("DropInPaths"));
        let needs_reload = values.get("NeedDaemonReload")?.is_true();
        Some(Self { paths: paths.collect(), needs_reload })
    }
}

/// The one boolean fact is whether the unit is enabled. It is a fact of its own because the first
/// read of UnitFileState after a reload costs PID 1 milliseconds.
impl FromProperties for bool {
    fn request(_: &Unit, request: &mut PropertyRequest) {
        request.on_unit("UnitFileState WantedBy");
    }

    fn parse(_: &UnitId, values: &PropertyValues) -> Option<Self> {
        let state = values.get("UnitFileState")?.text()?;
        // The unit for a SysV script is "generated" whether or not the script is enabled.
        let is_enabled_script =
            state.as_str() == "generated" && !values.rows("WantedBy").is_empty();
        Some(state.bytes().starts_with(b"enabled") || is_enabled_script)
    }
}
