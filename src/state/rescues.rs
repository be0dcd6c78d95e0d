//! Where each moved process came from. The records are root's, and go with /run at a reboot, as the scopes do.

use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::record;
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
    Err(io::Error::other(format!(
        "{DIRECTORY} is not a directory that only root can write to"
    )))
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
        let Some(scope) = entry
            .file_name()
            .to_str()
            .and_then(|name| UnitId::new(Manager::System, name))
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
    let rescue = record::parse(&std::fs::read(entry.path())?).map_err(io::Error::other)?;
    if rescue.scope != *scope {
        return Err(io::Error::other(format!(
            "it is the record of {}",
            rescue.scope
        )));
    }
    Ok(rescue)
}

/// Readable by all, since anyone's forecast needs to know where a process came from.
pub fn write(rescue: &Rescue) -> io::Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(DIRECTORY)?;
    check_directory()?;
    std::fs::set_permissions(DIRECTORY, PermissionsExt::from_mode(0o755))?;
    let mut file = tempfile::NamedTempFile::new_in(DIRECTORY)?;
    file.write_all(&record::encode(rescue)?)?;
    file.as_file()
        .set_permissions(PermissionsExt::from_mode(0o644))?;
    file.persist(path_of(&rescue.scope))?;
    Ok(())
}

/// A record whose scope is gone is harmless, so a failure here is not worth reporting.
pub fn remove(scope: &UnitId) {
    let _ = std::fs::remove_file(path_of(scope));
}
