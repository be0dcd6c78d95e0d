//! The store of whole command lines, which only root can read. A journal entry refers to its record as `FILE:INDEX`.
//!
//! A file is JSON: `{"version": 1, "records": [RECORD, ...]}`. Released files must keep opening.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

const DIRECTORY: &str = "/var/lib/unitscope/commands";
const VERSION: u32 = 1;
const LONGEST_LIFE: Duration = Duration::from_secs(30 * 86_400);
/// The store takes at most this much of the disk, and one file at most an eighth of it.
const SIZE_LIMIT: u64 = 32 << 20;
const BLOCK: u64 = 4096;
/// The beginning of the name of a file that can start a lost daemon again. Such files are the last to make room.
const LOST: &str = "lost-";
/// The reference of a record that could not be stored.
pub const NOT_STORED: &str = "none";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("only root can read its command line")]
    Denied,
    #[error("its command line could not be stored")]
    NotStored,
    #[error("its command line is no longer kept")]
    Expired,
    #[error("its command line is stored in format version {0}, which needs a newer unitscope")]
    Newer(u64),
    #[error("its command line cannot be read from {DIRECTORY}: {0}")]
    Damaged(String),
}

/// Stores records, each of them JSON, and returns a reference for each. Those that do not fit get `NOT_STORED`.
pub fn store(records: &[String], has_lost_a_daemon: bool) -> io::Result<Vec<String>> {
    DirBuilder::new().recursive(true).mode(0o700).create(DIRECTORY)?;
    let found = std::fs::symlink_metadata(DIRECTORY)?;
    if !found.is_dir() || found.uid() != 0 {
        return Err(io::Error::other(format!("{DIRECTORY} is not a directory of root's")));
    }
    std::fs::set_permissions(DIRECTORY, Permissions::from_mode(0o700))?;
    let mut size = 0;
    let fits = |record: &&String| {
        size += record.len() as u64;
        size <= SIZE_LIMIT / 8
    };
    let kept = &records[..records.iter().take_while(fits).count()];
    let text = format!("{{\"version\":{VERSION},\"records\":[{}]}}\n", kept.join(","));
    prune(text.len() as u64);
    let prefix = if has_lost_a_daemon { LOST } else { "ended-" };
    let mut file = tempfile::Builder::new().prefix(prefix).rand_bytes(12).tempfile_in(DIRECTORY)?;
    file.write_all(text.as_bytes())?;
    let (_, path) = file.keep()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let reference = |index| {
        if index < kept.len() { format!("{name}:{index}") } else { NOT_STORED.into() }
    };
    Ok((0..records.len()).map(reference).collect())
}

/// Removes the files that are too old, and then as many more as it takes to have `room` bytes free.
pub fn prune(room: u64) {
    let entries = std::fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    let describe = |entry: std::fs::DirEntry| {
        let found = entry.metadata().ok()?;
        let age = SystemTime::now().duration_since(found.modified().ok()?).unwrap_or_default();
        let is_dispensable = !entry.file_name().as_encoded_bytes().starts_with(LOST.as_bytes());
        Some((is_dispensable, age, found.len().next_multiple_of(BLOCK), entry.path()))
    };
    let mut files: Vec<_> = entries.filter_map(describe).collect();
    files.sort_unstable();
    let mut used = room;
    for (_, age, size, path) in files {
        if age > LONGEST_LIFE || used + size > SIZE_LIMIT {
            // The next call tries again.
            let _ = std::fs::remove_file(path);
        } else {
            used += size;
        }
    }
}

/// Reads each file once.
#[derive(Default)]
pub struct CommandLineReader(BTreeMap<String, Result<Vec<serde_json::Value>, Unavailable>>);

impl CommandLineReader {
    /// The record as JSON.
    pub fn record(&mut self, reference: &str) -> Result<String, Unavailable> {
        let (name, index) = reference
            .split_once(':')
            .filter(|(name, _)| !name.contains('/'))
            .ok_or(Unavailable::NotStored)?;
        let records = self
            .0
            .entry(name.into())
            .or_insert_with(|| read(name))
            .as_ref()
            .map_err(Clone::clone)?;
        let record = index.parse().ok().and_then(|index: usize| records.get(index));
        record.map(ToString::to_string).ok_or(Unavailable::NotStored)
    }
}

fn read(name: &str) -> Result<Vec<serde_json::Value>, Unavailable> {
    let bytes =
        std::fs::read(Path::new(DIRECTORY).join(name)).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Unavailable::Denied,
            io::ErrorKind::NotFound => Unavailable::Expired,
            _ => Unavailable::Damaged(crate::text::explain(&error)),
        })?;
    let damaged = |error: serde_json::Error| Unavailable::Damaged(error.to_string());
    let file: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
    match file["version"].as_u64() {
        Some(version) if version > u64::from(VERSION) => Err(Unavailable::Newer(version)),
        _ => Vec::deserialize(&file["records"]).map_err(damaged),
    }
}
