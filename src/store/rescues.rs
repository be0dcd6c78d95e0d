//! The directory of undo records, which say from which unit each rescued process came.
//!
//! A *rescue* moves processes into a new transient scope, so that the stop of their old unit spares
//! them. Each such scope has one file, named after the scope, in the format of `undo_record`. Only
//! root writes the files. They are in /run, so they vanish at a reboot, as the scopes do.
//!
//! A record also reserves its scope's name. A rescue first calls [`claim`], then starts the scope,
//! and then calls either [`write()`] to complete the record or [`withdraw`] to give the name up.

use std::fs::{self, DirBuilder, DirEntry, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::undo_record;
use crate::host::{Manager, Rescue, Rescues, UnitId};

pub(super) const DIRECTORY: &str = "/run/unitscope";

/// A claim that is this old and still has no scope counts as abandoned.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(60);

/// Reads every undo record. A record that does not parse fails alone, so that the other rescues
/// can still be undone.
pub fn read_all() -> io::Result<Rescues> {
    let mut rescues = Rescues::new();
    match check_directory() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(rescues),
        result => result?,
    }

    for entry in fs::read_dir(DIRECTORY)? {
        let entry = entry?;
        // Any other name is a promotion's file, or the temporary file of an unfinished write.
        let Some(scope) =
            entry.file_name().to_str().and_then(|name| UnitId::new(Manager::System, name))
        else {
            continue;
        };
        match read_entry(&entry, &scope) {
            // The record has been removed since the directory was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => {
                rescues.insert(scope, result.into());
            }
        }
    }
    Ok(rescues)
}

/// Writes the record of a rescue that is about to begin. Fails with `AlreadyExists` if the scope's
/// name has a record already.
pub fn claim(rescue: &Rescue) -> io::Result<()> {
    write_temporary(rescue)?.persist_noclobber(record_path(&rescue.scope))?;
    Ok(())
}

/// Writes a record in place of any earlier one. The caller must know that the scope is its own.
pub fn write(rescue: &Rescue) -> io::Result<()> {
    write_temporary(rescue)?.persist(record_path(&rescue.scope))?;
    Ok(())
}

/// Returns whether a rescue has just claimed this name, and may still be starting its scope.
pub fn is_being_claimed(scope: &UnitId) -> bool {
    let Ok(written_at) = fs::metadata(record_path(scope)).and_then(|file| file.modified()) else {
        return false;
    };
    written_at.elapsed().unwrap_or_default() < CLAIM_TIMEOUT
        && read_record(scope).is_some_and(|rescue| rescue.scope_started_at.is_none())
}

/// Takes back a claim. If another rescue has won the name since, its record stays.
pub fn withdraw(rescue: &Rescue) {
    if read_record(&rescue.scope).as_ref() == Some(rescue) {
        remove(&rescue.scope);
    }
}

/// Removes the scope's record. A record whose scope is gone is harmless, so a failure is ignored.
pub fn remove(scope: &UnitId) {
    let _ = fs::remove_file(record_path(scope));
}

fn record_path(scope: &UnitId) -> PathBuf {
    Path::new(DIRECTORY).join(scope.name())
}

/// Fails unless only root can have put files in the directory.
fn check_directory() -> io::Result<()> {
    let metadata = fs::symlink_metadata(DIRECTORY)?;
    // 0o022 holds the write permissions of the group and of others.
    if metadata.is_dir() && metadata.uid() == 0 && metadata.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(io::Error::other(format!("{DIRECTORY} is not a directory that only root can write to")))
}

/// Reads a listed file, and checks that it is the record of the scope whose name it bears.
fn read_entry(entry: &DirEntry, scope: &UnitId) -> io::Result<Rescue> {
    if !entry.file_type()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let rescue = undo_record::parse(&fs::read(entry.path())?).map_err(io::Error::other)?;
    if rescue.scope != *scope {
        return Err(io::Error::other(format!("it is the record of {}", rescue.scope)));
    }
    Ok(rescue)
}

/// Returns the scope's record, or `None` if the record is missing or unreadable.
fn read_record(scope: &UnitId) -> Option<Rescue> {
    undo_record::parse(&fs::read(record_path(scope)).ok()?).ok()
}

/// Creates the directory if it is missing. Fails unless only root can have put files in it.
pub(super) fn ensure_directory() -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(DIRECTORY)?;
    check_directory()?;
    // The umask may have narrowed the mode with which the directory was created.
    fs::set_permissions(DIRECTORY, Permissions::from_mode(0o755))
}

/// Writes a record to a temporary file, which the caller renames into place. Every user may read
/// the file, since unitscope needs to know where a process came from even when it is not root.
fn write_temporary(rescue: &Rescue) -> io::Result<NamedTempFile> {
    ensure_directory()?;
    let file = NamedTempFile::new_in(DIRECTORY)?;
    file.as_file().write_all(&undo_record::encode(rescue)?)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    Ok(file)
}
