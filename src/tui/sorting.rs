//! What the units or the members are sorted by.

use std::cmp::Ordering;

use strum::{EnumIter, IntoEnumIterator};

use super::overview::Load;

#[derive(Clone, Copy, Debug, Default, PartialEq, EnumIter)]
pub enum Sorting {
    /// Units by who needs attention, and members as a tree.
    #[default]
    Usual,
    Cpu,
    Memory,
    Name,
}

impl Sorting {
    pub fn next(self) -> Self {
        Self::iter().skip_while(|order| *order != self).nth(1).unwrap_or_default()
    }

    /// CPU counts in whole percents, as it is shown, so that idle rows keep their places.
    pub fn compare(
        self,
        (load, name): (Load, &str),
        (other_load, other_name): (Load, &str),
    ) -> Ordering {
        match self {
            Self::Usual => Ordering::Equal,
            Self::Cpu => other_load.cpu_percent.round().total_cmp(&load.cpu_percent.round()),
            Self::Memory => other_load.memory.cmp(&load.memory),
            Self::Name => name.cmp(other_name),
        }
    }

    /// For a pane's title.
    pub fn words(self) -> Option<&'static str> {
        match self {
            Self::Usual => None,
            Self::Cpu => Some("by CPU"),
            Self::Memory => Some("by memory"),
            Self::Name => Some("by name"),
        }
    }
}
