//! The store of whole command lines, which only root can read.
//!
//! unitscope writes a JSON *record* to the journal when it sees processes end. An argument can be a
//! password, so the journal gets each record without arguments, and the whole record is kept here.
//! A journal entry has a *reference* to its whole record, of the form `FILE:INDEX`.
//!
//! Each file is JSON: `{"version": 1, "records": [RECORD, ...]}`. Released files must keep opening.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, DirEntry, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use crate::text::io_error_text;

const DIRECTORY: &str = "/var/lib/unitscope/commands";
const VERSION: u32 = 1;

/// How long a file is kept.
const AGE_LIMIT: Duration = Duration::from_secs(30 * 86_400);
/// The most bytes that the whole store takes on the disk.
const STORE_SIZE_LIMIT: u64 = 32 << 20;
/// The most bytes of records that one file holds.
const FILE_SIZE_LIMIT: u64 = STORE_SIZE_LIMIT / 8;
/// A file's use of the disk is its size rounded up to a multiple of this many bytes.
const BLOCK_SIZE: u64 = 4096;

/// The name prefix of a file about a *lost daemon*: a process that the stop of a unit killed and
/// that no unit starts again. The operator needs its command line to start it by hand, so such a
/// file is among the last to be removed when the store is full.
const LOST_DAEMON_PREFIX: &str = "lost-";
/// The name prefix of any other file.
const ORDINARY_PREFIX: &str = "ended-";

/// The reference of a record that could not be stored.
pub const NOT_STORED: &str = "none";

/// Why a record cannot be read from the store. Each message is a clause about the process.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CommandLineError {
    #[error("only root can read its command line")]
    Denied,
    #[error("its command line could not be stored")]
    NotStored,
    #[error("its command line is no longer kept")]
    Expired,
    #[error("its command line is stored in format version {0}, which needs a newer unitscope")]
    NewerVersion(u64),
    #[error("its command line cannot be read from {DIRECTORY}: {0}")]
    Damaged(String),
}

/// Writes the records, each of which is JSON, to a new file, and returns a reference for each.
/// Records that do not fit in the file get [`NOT_STORED`]. If `has_lost_daemon`, the file is among
/// the last to be removed when the store is full.
pub fn save(records: &[String], has_lost_daemon: bool) -> io::Result<Vec<String>> {
    create_directory()?;

    let kept_count = count_fitting(records);
    let kept_records = records[..kept_count].join(",");
    let text = format!("{{\"version\":{VERSION},\"records\":[{kept_records}]}}\n");
    prune(text.len() as u64);

    let prefix = if has_lost_daemon { LOST_DAEMON_PREFIX } else { ORDINARY_PREFIX };
    let mut file = tempfile::Builder::new().prefix(prefix).rand_bytes(12).tempfile_in(DIRECTORY)?;
    file.write_all(text.as_bytes())?;
    let (_, path) = file.keep()?;

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut references: Vec<String> =
        (0..kept_count).map(|index| format!("{name}:{index}")).collect();
    references.resize(records.len(), NOT_STORED.into());
    Ok(references)
}

/// Creates the store's directory if need be, and makes sure that only root can enter it.
pub(super) fn create_directory() -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(DIRECTORY)?;
    let metadata = fs::symlink_metadata(DIRECTORY)?;
    if !metadata.is_dir() || metadata.uid() != 0 {
        return Err(io::Error::other(format!("{DIRECTORY} is not a directory of root's")));
    }
    // A directory that existed already may have a wider mode.
    fs::set_permissions(DIRECTORY, Permissions::from_mode(0o700))
}

/// Returns how many of the first records fit in one file.
fn count_fitting(records: &[String]) -> usize {
    let mut size = 0;
    for (index, record) in records.iter().enumerate() {
        size += record.len() as u64;
        if size > FILE_SIZE_LIMIT {
            return index;
        }
    }
    records.len()
}

/// A file in the store. The derived order puts the files that are most worth keeping first: those
/// of lost daemons, and then the youngest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StoreFile {
    /// Whether the file names no lost daemon.
    is_ordinary: bool,
    age: Duration,
    size_on_disk: u64,
    path: PathBuf,
}

impl StoreFile {
    fn from_entry(entry: &DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        let name = entry.file_name();
        Some(Self {
            is_ordinary: !name.as_encoded_bytes().starts_with(LOST_DAEMON_PREFIX.as_bytes()),
            age: SystemTime::now().duration_since(metadata.modified().ok()?).unwrap_or_default(),
            size_on_disk: metadata.len().next_multiple_of(BLOCK_SIZE),
            path: entry.path(),
        })
    }
}

/// Removes the files that are too old, and as many more as it takes to leave `needed_bytes` free.
pub fn prune(needed_bytes: u64) {
    let Ok(entries) = fs::read_dir(DIRECTORY) else {
        return;
    };
    let mut files: Vec<StoreFile> =
        entries.flatten().filter_map(|entry| StoreFile::from_entry(&entry)).collect();
    files.sort_unstable();

    let mut used_bytes = needed_bytes;
    for file in files {
        if file.age > AGE_LIMIT || used_bytes + file.size_on_disk > STORE_SIZE_LIMIT {
            // If the removal fails, the next call tries again.
            let _ = fs::remove_file(file.path);
        } else {
            used_bytes += file.size_on_disk;
        }
    }
}

/// Looks up records by their references, and reads each file only once.
#[derive(Default)]
pub struct CommandLineReader {
    records_by_file: BTreeMap<String, Result<Vec<Value>, CommandLineError>>,
}

impl CommandLineReader {
    /// Returns the record with this reference, as JSON.
    pub fn read_record(&mut self, reference: &str) -> Result<String, CommandLineError> {
        // A name with a slash could lead out of the store's directory.
        let (name, index) = reference
            .split_once(':')
            .filter(|(name, _)| !name.contains('/'))
            .ok_or(CommandLineError::NotStored)?;
        let file = self.records_by_file.entry(name.into()).or_insert_with(|| read_file(name));
        let records = file.as_ref().map_err(Clone::clone)?;
        let record = index.parse().ok().and_then(|index: usize| records.get(index));
        record.map(ToString::to_string).ok_or(CommandLineError::NotStored)
    }
}

fn read_file(name: &str) -> Result<Vec<Value>, CommandLineError> {
    let bytes = fs::read(Path::new(DIRECTORY).join(name)).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => CommandLineError::Denied,
        io::ErrorKind::NotFound => CommandLineError::Expired,
        _ => CommandLineError::Damaged(io_error_text(&error)),
    })?;
    let file: Value = serde_json::from_slice(&bytes)
        .map_err(|error| CommandLineError::Damaged(error.to_string()))?;
    if let Some(version) = file["version"].as_u64()
        && version > u64::from(VERSION)
    {
        return Err(CommandLineError::NewerVersion(version));
    }
    Vec::deserialize(&file["records"]).map_err(|error| CommandLineError::Damaged(error.to_string()))
}
