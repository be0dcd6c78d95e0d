//! Where each moved process came from. The records are root's, and go with /run at a reboot, as the scopes do.

use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::undo_record;
use crate::host::{Manager, Rescue, Rescues, UnitId};

const DIRECTORY: &str = "/run/unitscope";

fn path_of(scope: &UnitId) -> PathBuf {
    Path::new(DIRECTORY).join(scope.name())
}

fn check_directory() -> io::Result<()> {
    let found = std::fs::symlink_metadata(DIRECTORY)?;
    if found.is_dir() && found.uid() == 0 && found.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(io::Error::other(format!("{DIRECTORY} is not a directory that only root can write to")))
}

/// A record that does not parse fails alone, so that the others can still be undone.
pub fn read_all() -> io::Result<Rescues> {
    let mut rescues = Rescues::new();
    match check_directory() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(rescues),
        other => other?,
    }
    for entry in std::fs::read_dir(DIRECTORY)? {
        let entry = entry?;
        // Any other name is that of a record that is still being written.
        let Some(scope) =
            entry.file_name().to_str().and_then(|name| UnitId::new(Manager::System, name))
        else {
            continue;
        };
        match read(&entry, &scope) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => _ = rescues.insert(scope, outcome.into()),
        }
    }
    Ok(rescues)
}

fn read(entry: &std::fs::DirEntry, scope: &UnitId) -> io::Result<Rescue> {
    if !entry.file_type()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let rescue = undo_record::parse(&std::fs::read(entry.path())?).map_err(io::Error::other)?;
    if rescue.scope != *scope {
        return Err(io::Error::other(format!("it is the record of {}", rescue.scope)));
    }
    Ok(rescue)
}

/// Writes the record of a move that is about to begin, unless the name has one.
pub fn claim(rescue: &Rescue) -> io::Result<()> {
    stage(rescue)?.persist_noclobber(path_of(&rescue.scope))?;
    Ok(())
}

/// Only for a scope that is known to be ours.
pub fn write(rescue: &Rescue) -> io::Result<()> {
    stage(rescue)?.persist(path_of(&rescue.scope))?;
    Ok(())
}

/// Readable by all, since anyone's forecast needs to know where a process came from.
fn stage(rescue: &Rescue) -> io::Result<tempfile::NamedTempFile> {
    std::fs::DirBuilder::new().recursive(true).mode(0o755).create(DIRECTORY)?;
    check_directory()?;
    std::fs::set_permissions(DIRECTORY, PermissionsExt::from_mode(0o755))?;
    let file = tempfile::NamedTempFile::new_in(DIRECTORY)?;
    file.as_file().write_all(&undo_record::encode(rescue)?)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    Ok(file)
}

/// Whether someone has just claimed the name, and may still be starting its scope.
pub fn is_being_claimed(scope: &UnitId) -> bool {
    const LONGEST_MOVE: Duration = Duration::from_secs(60);
    let age = std::fs::metadata(path_of(scope))
        .and_then(|found| found.modified())
        .map(|at| at.elapsed().unwrap_or_default());
    age.is_ok_and(|age| age < LONGEST_MOVE)
        && stored(scope).is_some_and(|rescue| rescue.scope_started_at.is_none())
}

/// Takes back a claim, but not the record of someone who has won the name since.
pub fn withdraw(rescue: &Rescue) {
    if stored(&rescue.scope).as_ref() == Some(rescue) {
        remove(&rescue.scope);
    }
}

fn stored(scope: &UnitId) -> Option<Rescue> {
    undo_record::parse(&std::fs::read(path_of(scope)).ok()?).ok()
}

/// A record whose scope is gone is harmless, so a failure here is not worth reporting.
pub fn remove(scope: &UnitId) {
    let _ = std::fs::remove_file(path_of(scope));
}
