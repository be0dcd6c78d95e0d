//! Where each moved process came from. The records are root's, and go with /run at a reboot, as the scopes do.

use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::record;
use crate::host::{Rescue, UnitId};

const DIRECTORY: &str = "/run/unitscope";

fn path_of(scope: &UnitId) -> PathBuf {
    Path::new(DIRECTORY).join(scope.name())
}

fn is_roots_alone() -> bool {
    std::fs::symlink_metadata(DIRECTORY)
        .is_ok_and(|found| found.is_dir() && found.uid() == 0 && found.mode() & 0o022 == 0)
}

pub fn read_all() -> Vec<Rescue> {
    let entries = std::fs::read_dir(DIRECTORY)
        .into_iter()
        .filter(|_| is_roots_alone())
        .flatten()
        .flatten();
    let read = |entry: std::fs::DirEntry| {
        let rescue = record::parse(&std::fs::read(entry.path()).ok()?).ok()?;
        (path_of(&rescue.scope) == entry.path()).then_some(rescue)
    };
    let mut rescues: Vec<Rescue> = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .filter_map(read)
        .collect();
    rescues.sort_by(|a, b| a.scope.cmp(&b.scope));
    rescues
}

/// Readable by all, since anyone's forecast needs to know where a process came from.
pub fn write(rescue: &Rescue) -> io::Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(DIRECTORY)?;
    if !is_roots_alone() {
        return Err(io::Error::other(format!(
            "{DIRECTORY} is not a directory that only root can write to"
        )));
    }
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
