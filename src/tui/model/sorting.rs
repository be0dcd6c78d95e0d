//! The orders in which units and processes can be listed.

use std::cmp::Ordering;

use super::load::Load;

/// What a list is sorted by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sorting {
    /// The order that a list starts in: the units that need attention first, and processes as a
    /// tree.
    #[default]
    Natural,
    Cpu,
    Memory,
    Name,
}

impl Sorting {
    /// Returns the order that follows this one when the operator presses `>`.
    pub fn next(self) -> Self {
        match self {
            Self::Natural => Self::Cpu,
            Self::Cpu => Self::Memory,
            Self::Memory => Self::Name,
            Self::Name => Self::Natural,
        }
    }

    /// Compares two rows, each given by its load (CPU and memory) and its name. The greater load
    /// comes first. In the natural order all rows are equal, so a stable sort leaves them in place.
    pub fn compare(
        self,
        (left_load, left_name): (Load, &str),
        (right_load, right_name): (Load, &str),
    ) -> Ordering {
        match self {
            Self::Natural => Ordering::Equal,
            // CPU counts in whole percents, as it is shown, so that idle rows keep their places.
            Self::Cpu => right_load.cpu_percent.round().total_cmp(&left_load.cpu_percent.round()),
            Self::Memory => right_load.memory_bytes.cmp(&left_load.memory_bytes),
            Self::Name => left_name.cmp(right_name),
        }
    }

    /// Returns the words for a pane's title. The natural order needs none.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::Natural => None,
            Self::Cpu => Some("by CPU"),
            Self::Memory => Some("by memory"),
            Self::Name => Some("by name"),
        }
    }
}
