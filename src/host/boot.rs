//! The unit files and links that the next boot will find on disk.
//!
//! The running systemd cannot tell this. Its memory also holds what is under `/run`, and links that
//! have been removed since the last daemon-reload.

use super::{Edge, UnitId};
use crate::text::Text;

/// What one manager will find in the directories of its unit path at the next boot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Boot {
    /// The target that `default.target` links to.
    pub target: Option<UnitId>,
    /// The names that will have a unit file, templates included, sorted.
    pub unit_files: Vec<UnitId>,
    /// The names that will be masked, sorted.
    pub masked: Vec<UnitId>,
    /// The dependencies that are made by symbolic links, as `systemctl enable` makes them.
    pub links: Vec<Link>,
    /// The paths under `/run` that tmpfiles.d creates. They are read only for the system manager.
    pub runtime_paths: Vec<Text>,
    /// The release of a kernel in `/boot` that was installed after this boot began.
    pub new_kernel: Option<Text>,
}

/// A symbolic link in a `.wants`, `.requires` or `.upholds` directory. Its two names are as they
/// appear on disk, so either may be an alias or a template.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// The unit that the directory is named after.
    pub from: UnitId,
    /// The dependency that the directory's suffix stands for.
    pub edge: Edge,
    /// The unit that the link is named after.
    pub to: UnitId,
    /// Whether the link will be there after a reboot. A link under `/run` will not, unless a
    /// generator makes it.
    pub is_persistent: bool,
}

impl Boot {
    /// Returns whether the unit, or its template, will have a unit file.
    pub fn has_unit_file(&self, unit: &UnitId) -> bool {
        contains_unit_or_template(&self.unit_files, unit)
    }

    /// Returns whether the unit will be masked. An instance that has a file of its own escapes the
    /// mask of its template.
    pub fn is_masked(&self, unit: &UnitId) -> bool {
        if self.unit_files.binary_search(unit).is_ok() {
            self.masked.binary_search(unit).is_ok()
        } else {
            contains_unit_or_template(&self.masked, unit)
        }
    }
}

fn contains_unit_or_template(sorted: &[UnitId], unit: &UnitId) -> bool {
    sorted.binary_search(unit).is_ok()
        || unit.template().is_some_and(|template| sorted.binary_search(&template).is_ok())
}
