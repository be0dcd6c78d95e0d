//! What the next boot will find on disk. systemd's memory cannot tell: it holds what is under /run too, and links that
//! have been removed since the last reload.

use super::{Edge, UnitId};
use crate::text::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Boot {
    /// What default.target leads to.
    pub target: Option<UnitId>,
    /// The names that will have a unit file, templates included. Sorted.
    pub unit_files: Vec<UnitId>,
    /// Sorted.
    pub masked: Vec<UnitId>,
    pub links: Vec<Link>,
    /// A kernel that was installed after this boot began.
    pub new_kernel: Option<Text>,
}

/// An entry of a `.wants`, `.requires` or `.upholds` directory, by the names that it has there.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub from: UnitId,
    pub edge: Edge,
    pub to: UnitId,
    pub is_lasting: bool,
}

impl Boot {
    pub fn has_a_file_for(&self, unit: &UnitId) -> bool {
        has_it_or_its_template(&self.unit_files, unit)
    }

    pub fn masks(&self, unit: &UnitId) -> bool {
        self.masked.binary_search(unit).is_ok()
            || self.unit_files.binary_search(unit).is_err()
                && has_it_or_its_template(&self.masked, unit)
    }
}

fn has_it_or_its_template(sorted: &[UnitId], unit: &UnitId) -> bool {
    let has = |name: &UnitId| sorted.binary_search(name).is_ok();
    has(unit) || unit.template().as_ref().is_some_and(has)
}
