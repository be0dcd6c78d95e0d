//! A snapshot: a `Host`, which is all that unitscope has read about a machine, saved as one JSON
//! document with a format version.
//!
//! This file reads and writes snapshots. `v1` lists the format's keys with the macro in `records`,
//! `words` lists the strings that stand for enum variants, and `convert` turns the types of `host`
//! into their stored forms and back. A file can hold anything, so after a load `repair` restores
//! the invariants of a live host.

pub(super) mod convert;
mod records;
mod repair;
pub(super) mod v1;
mod words;

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use crate::host::Host;
use crate::text::{self, escape_unprintable, io_error_text};
use convert::StoredForm;

/// The version that is written, and the newest that can be read.
const NEWEST_VERSION: u32 = v1::VERSION;
/// The number of bytes at the start of a file in which the format and the version must appear.
const HEADER_SIZE: u64 = 256;
/// The length to which a message of the JSON parser is cut, since it can quote the file.
const PARSE_ERROR_LIMIT: usize = 200;

/// The size in bytes of the largest snapshot that is read.
pub const SIZE_LIMIT: u64 = 2 << 30;
/// The snapshot that `--demo` shows.
pub const DEMO: &[u8] = include_bytes!("../../../assets/demo.snapshot");

/// Why a snapshot cannot be read or written. Each message is a clause about the file.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("{}", io_error_text(.0))]
    Io(#[from] io::Error),
    #[error("it is not a unitscope snapshot")]
    NotSnapshot,
    #[error(
        "it has format version {0}, and this unitscope reads up to {NEWEST_VERSION}; use a newer unitscope"
    )]
    NewerVersion(u32),
    #[error("it is larger than the limit of 2 GiB")]
    Oversized,
    #[error("it is cut short")]
    Truncated,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error(
        "it is not a regular file, and a snapshot never replaces a link, a device or a directory"
    )]
    NotRegularFile,
    #[error("it exists and is not a snapshot, so it was left as it is; choose another name")]
    WouldOverwrite,
}

/// Loads the snapshot at this path.
pub fn read_file(path: &Path) -> Result<Host, SnapshotError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(SnapshotError::Oversized);
    }
    read(file)
}

/// Loads a snapshot from a stream, of which at most [`SIZE_LIMIT`] bytes are read.
pub fn read(mut input: impl Read) -> Result<Host, SnapshotError> {
    let header = read_header(&mut input)?;
    // A stream cannot be rewound, so the header is put back in front of the rest.
    let mut limited_input = header.as_slice().chain(input).take(SIZE_LIMIT);
    let snapshot: v1::Snapshot = match serde_json::from_reader(BufReader::new(&mut limited_input)) {
        Ok(snapshot) => snapshot,
        // The size limit looks like the end of the input to the parser, so it is tested first.
        Err(_) if limited_input.limit() == 0 => return Err(SnapshotError::Oversized),
        Err(error) if error.is_eof() => return Err(SnapshotError::Truncated),
        Err(error) => {
            let message = text::words::truncate(
                &escape_unprintable(error.to_string().as_bytes()),
                PARSE_ERROR_LIMIT,
            );
            return Err(SnapshotError::Damaged(message));
        }
    };

    let mut host: Host =
        snapshot.load().map_err(|error| SnapshotError::Damaged(error.to_string()))?;
    repair::repair(&mut host);
    Ok(host)
}

/// Returns the first bytes of a snapshot. Fails unless those bytes name this format, or if they
/// name a version that is too new.
fn read_header(input: impl Read) -> Result<Vec<u8>, SnapshotError> {
    let mut header = Vec::new();
    input.take(HEADER_SIZE).read_to_end(&mut header)?;

    // The header is not a whole JSON document, so it is compared as text.
    let without_spaces: String = String::from_utf8_lossy(&header).split_whitespace().collect();
    let opening = format!("{{\"format\":\"{}\",\"version\":", v1::FORMAT);
    let Some(rest) = without_spaces.strip_prefix(&opening) else {
        // The file ends in the middle of a correct opening.
        if !without_spaces.is_empty() && opening.starts_with(&without_spaces) {
            return Err(SnapshotError::Truncated);
        }
        return Err(SnapshotError::NotSnapshot);
    };
    // A version that is no number is left for the JSON parser to report.
    match rest.split(',').next().and_then(|digits| digits.parse().ok()) {
        Some(version) if version > NEWEST_VERSION => Err(SnapshotError::NewerVersion(version)),
        _ => Ok(header),
    }
}

/// Writes a snapshot of the host to a stream.
pub fn write(host: &Host, output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    text::json::write(&mut output, &v1::Snapshot::store(host))?;
    output.flush()
}

/// Saves a snapshot of the host at this path. The data goes to an exclusively created file with
/// mode 600, which is then renamed, so that no reader ever sees half a snapshot.
pub fn write_file(host: &Host, path: &Path) -> Result<(), SnapshotError> {
    check_replaceable(path)?;
    // The parent of a bare file name is the empty path.
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().prefix(".unitscope-").tempfile_in(directory)?;
    write(host, file.as_file())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}

/// Fails if the path holds anything but an empty file or another snapshot.
fn check_replaceable(path: &Path) -> Result<(), SnapshotError> {
    // There is nothing to replace, or else the write will fail and report the reason.
    let Ok(existing) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    if !existing.is_file() {
        return Err(SnapshotError::NotRegularFile);
    }
    if existing.len() == 0 {
        return Ok(());
    }
    match read_header(File::open(path)?) {
        Ok(_) | Err(SnapshotError::NewerVersion(_)) => Ok(()),
        Err(SnapshotError::Io(error)) => Err(error.into()),
        Err(_) => Err(SnapshotError::WouldOverwrite),
    }
}
