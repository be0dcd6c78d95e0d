//! The file that lists the *losses*: the daemons that the end of some other unit has taken along.
//!
//! The journal has the same events, but it can be slow to search, and may not outlast a reboot.
//! `unitscope check` and every forecast read this one small file instead. It holds command lines,
//! so only root can read it. Each loss has the keys that it has in a snapshot.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::command_lines;
use super::snapshot::convert::StoredForm;
use super::snapshot::v1;
use crate::host::Loss;

const DIRECTORY: &str = "/var/lib/unitscope";
const PATH: &str = "/var/lib/unitscope/losses.json";
const VERSION: u32 = 1;

/// The most losses that are kept of one user's daemons, so that no user can push out another's.
const LOSSES_PER_USER: usize = 300;

#[derive(Serialize, Deserialize)]
struct LossFile<T> {
    #[serde(rename = "version")]
    version: u32,
    #[serde(rename = "losses")]
    losses: T,
}

/// Returns the losses, newest first. A host without the file has none.
pub fn read() -> io::Result<Vec<Loss>> {
    let bytes = match fs::read(PATH) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        outcome => outcome?,
    };
    let damaged = |error: &dyn std::error::Error| {
        io::Error::new(ErrorKind::InvalidData, format!("{PATH} is damaged: {error}"))
    };
    let file: LossFile<serde_json::Value> =
        serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
    if file.version > VERSION {
        let why =
            format!("{PATH} has format version {}, which needs a newer unitscope", file.version);
        return Err(io::Error::other(why));
    }
    let stored = Vec::<v1::Loss>::deserialize(file.losses).map_err(|error| damaged(&error))?;
    stored.load().map_err(|error| damaged(&error))
}

/// Changes the list, and drops the losses that no longer matter at `now`, which is in microseconds
/// since the epoch. `change` is called twice, and nothing is written if the list stays the same.
pub fn update(now: u64, change: impl Fn(&mut Vec<Loss>)) -> io::Result<()> {
    if changed_list(now, &change)?.is_none() {
        return Ok(());
    }
    command_lines::create_directory()?;
    // The recorder and an action can write at the same time.
    let lock = File::open(DIRECTORY)?;
    lock.lock()?;
    let Some(losses) = changed_list(now, &change)? else {
        return Ok(());
    };
    let stored: Vec<v1::Loss> = StoredForm::store(&losses);
    let file = NamedTempFile::new_in(DIRECTORY)?;
    fs::write(file.path(), serde_json::to_vec(&LossFile { version: VERSION, losses: stored })?)?;
    file.as_file().sync_all()?;
    file.persist(PATH)?;
    Ok(())
}

/// Returns the list after the change, or `None` if the file holds that list already.
fn changed_list(now: u64, change: impl Fn(&mut Vec<Loss>)) -> io::Result<Option<Vec<Loss>>> {
    let before = match read() {
        // A damaged file is replaced, since it would otherwise keep every later loss out.
        Err(error) if error.kind() == ErrorKind::InvalidData => None,
        outcome => Some(outcome?),
    };
    let mut losses = before.clone().unwrap_or_default();
    change(&mut losses);
    losses.sort_by_key(|loss| std::cmp::Reverse(loss.at));
    let mut counts: BTreeMap<Option<u32>, usize> = BTreeMap::new();
    losses.retain(|loss| {
        let count = counts.entry(loss.uid).or_default();
        *count += 1;
        *count <= LOSSES_PER_USER && (loss.is_unexplained || loss.is_recent(now))
    });
    Ok(if before.as_ref() == Some(&losses) { None } else { Some(losses) })
}
