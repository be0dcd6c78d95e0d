//! Reading files, for the rest of the collector.
//!
//! `host_paths` is for the paths that a unit or a process names, which cannot be trusted. `proc` is
//! for the kernel's own files under /proc. `parse` picks values out of either kind, and `file_info`
//! describes a path: its type, its interpreter and its permissions.

pub mod file_info;
pub mod host_paths;
pub mod libraries;
pub mod parse;
pub mod proc;
pub mod searches;
