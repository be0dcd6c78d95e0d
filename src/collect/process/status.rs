//! Reads /proc/PID/status, which has a process's IDs, capabilities and signal masks as
//! `Key: value` lines.

use std::io;

use crate::collect::files::parse::field_value;
use crate::collect::files::proc::read_up_to;

/// The file can be long, because it lists every supplementary group.
const SIZE_LIMIT: usize = 1 << 20;

/// The contents of a status file. The default value is an empty file, which has no fields.
#[derive(Default)]
pub struct StatusFile(Vec<u8>);

impl StatusFile {
    /// Reads the status file in a process's directory in /proc.
    pub fn read(proc_dir: &str) -> io::Result<Self> {
        read_up_to(&format!("{proc_dir}/status"), SIZE_LIMIT).map(Self)
    }

    /// Returns the value of a field, or `None` if this kernel does not have the field.
    pub fn field(&self, key: &str) -> Option<&str> {
        field_value(&self.0, key)
    }

    /// Returns a field that holds a set of signals or capabilities in hexadecimal.
    pub fn bits(&self, key: &str) -> Option<u64> {
        u64::from_str_radix(self.field(key)?, 16).ok()
    }

    /// Returns the numbers in a field such as Groups.
    pub fn numbers(&self, key: &str) -> impl Iterator<Item = u32> {
        self.field(key).unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok())
    }

    /// Returns the real ID from the field Uid or Gid.
    pub fn real_id(&self, key: &str) -> Option<u32> {
        self.numbers(key).next()
    }

    /// Returns the effective ID from the field Uid or Gid.
    pub fn effective_id(&self, key: &str) -> Option<u32> {
        self.numbers(key).nth(1)
    }

    /// Returns whether `reference` has this field, and this file does not have the same value.
    pub fn differs_from(&self, reference: &Self, key: &str) -> bool {
        reference.field(key).is_some_and(|value| self.field(key) != Some(value))
    }
}
