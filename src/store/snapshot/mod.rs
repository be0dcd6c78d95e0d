//! A host saved to a file: one JSON document with a format version.

pub mod convert;

pub mod v1;
pub mod words;

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::{Fact, FileKey, Host, Pid};
use crate::text::{escape, explain};
use convert::Stores;

const FORMAT: &str = "unitscope-snapshot";
const NEWEST_VERSION: u32 = 1;
pub const SIZE_LIMIT: u64 = 2 << 30;
pub const DEMO: &[u8] = include_bytes!("../../../assets/demo.snapshot");

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("{}", explain(.0))]
    Io(#[from] io::Error),
    #[error("it is not a unitscope snapshot")]
    Foreign,
    #[error(
        "it has format version {0}, and this unitscope reads up to {NEWEST_VERSION}; use a newer unitscope"
    )]
    Newer(u32),
    #[error("it is larger than the limit of 2 GiB")]
    Oversized,
    #[error("it is cut short")]
    Truncated,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error(
        "it is not a regular file, and a snapshot never replaces a link, a device or a directory"
    )]
    NotReplaceable,
    #[error("it exists and is not a snapshot, so it was left as it is; choose another name")]
    Occupied,
}

pub fn read_file(path: &Path) -> Result<Host, SnapshotError> {
    let file = std::fs::File::open(path)?;
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(SnapshotError::Oversized);
    }
    read(file)
}

/// Reads the first bytes of a snapshot, and fails unless they name this format and a version that can be read.
fn read_head(input: impl Read) -> Result<Vec<u8>, SnapshotError> {
    let mut head = Vec::new();
    input.take(256).read_to_end(&mut head)?;
    let compact: String = String::from_utf8_lossy(&head).split_whitespace().collect();
    let opening = format!("{{\"format\":\"{FORMAT}\",\"version\":");
    let Some(rest) = compact.strip_prefix(&opening) else {
        return Err(if !compact.is_empty() && opening.starts_with(&compact) {
            SnapshotError::Truncated
        } else {
            SnapshotError::Foreign
        });
    };
    let version = rest.split(',').next().and_then(|text| text.parse().ok());
    match version {
        Some(version) if version > NEWEST_VERSION => Err(SnapshotError::Newer(version)),
        _ => Ok(head),
    }
}

pub fn read(mut input: impl Read) -> Result<Host, SnapshotError> {
    let head = read_head(&mut input)?;
    let mut limited = head.as_slice().chain(input).take(SIZE_LIMIT);
    let snapshot: v1::Snapshot =
        serde_json::from_reader(BufReader::new(&mut limited)).map_err(|error| match () {
            () if limited.limit() == 0 => SnapshotError::Oversized,
            () if error.is_eof() => SnapshotError::Truncated,
            () => SnapshotError::Damaged(crate::text::words::cut(
                &escape(error.to_string().as_bytes()),
                200,
            )),
        })?;
    let mut host: Host =
        snapshot.load().map_err(|error| SnapshotError::Damaged(error.to_string()))?;
    restore_invariants(&mut host);
    derive_broken_outputs(&mut host);
    Ok(host)
}

/// What the kernel and the collector guarantee on a live host, a file may not.
fn restore_invariants(host: &mut Host) {
    let mut pids: Vec<Pid> = host.processes.keys().copied().collect();
    pids.sort_unstable();
    let mut reached_from: FxHashMap<Pid, Pid> = FxHashMap::default();
    for first in pids {
        let mut pid = first;
        while !reached_from.contains_key(&pid) {
            reached_from.insert(pid, first);
            let Some(parent) = host.stat(pid).map(|stat| stat.ppid) else {
                break;
            };
            if reached_from.get(&parent) == Some(&first)
                && let Some(process) = host.processes.get_mut(&pid)
            {
                Arc::make_mut(process).stat =
                    Fact::failed("the snapshot makes it its own ancestor");
            }
            pid = parent;
        }
    }
    for unit in host.units.values_mut() {
        if let Some(dependencies) = Arc::make_mut(unit).dependencies.get_mut() {
            dependencies.edges.sort_unstable();
        }
    }
    for boot in host.boots.values_mut().filter_map(Fact::get_mut) {
        boot.unit_files.sort_unstable();
        boot.masked.sort_unstable();
    }
    host.index_members();
}

/// A snapshot without `Process::broken_outputs` still proves that an output is not broken, if it shows a reader.
fn derive_broken_outputs(host: &mut Host) {
    let descriptors = host.processes.values().filter_map(|process| process.descriptors.get());
    let ends = descriptors.flat_map(|open| &open.pipes);
    let with_a_reader: FxHashSet<FileKey> =
        ends.filter(|end| end.reads).map(|end| end.key).collect();
    for process in host.processes.values_mut() {
        let Some(open) = process.descriptors.get() else {
            continue;
        };
        if !process.broken_outputs.is_read()
            && open.output_pipes().all(|end| with_a_reader.contains(&end.key))
        {
            Arc::make_mut(process).broken_outputs = Fact::known(Vec::new());
        }
    }
}

pub fn write(host: &Host, output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    crate::text::json::write(&mut output, &v1::Snapshot::store(host))?;
    output.flush()
}

/// A snapshot may take the place of an empty file or of another snapshot, and of nothing else.
fn check_replaceable(path: &Path) -> Result<(), SnapshotError> {
    let Ok(existing) = std::fs::symlink_metadata(path) else {
        return Ok(());
    };
    if !existing.is_file() {
        return Err(SnapshotError::NotReplaceable);
    }
    if existing.len() == 0 {
        return Ok(());
    }
    match read_head(std::fs::File::open(path)?) {
        Ok(_) | Err(SnapshotError::Newer(_)) => Ok(()),
        Err(SnapshotError::Io(error)) => Err(error.into()),
        Err(_) => Err(SnapshotError::Occupied),
    }
}

/// Through an exclusively created file with mode 600, so that no reader ever sees half a snapshot.
pub fn write_file(host: &Host, path: &Path) -> Result<(), SnapshotError> {
    check_replaceable(path)?;
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().prefix(".unitscope-").tempfile_in(directory)?;
    write(host, file.as_file())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}
