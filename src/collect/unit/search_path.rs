//! Lists a manager's search path, to find the unit files that exist and those that the manager has
//! not loaded yet.

use std::path::Path;

use rustc_hash::FxHashSet;

use crate::collect::blocking::read_each;
use crate::collect::files::host_paths::{names_in, on_host, with_rights_of};
use crate::host::{Behaviour, Manager, ReadError, UnitId};
use crate::text::Text;

/// A directory, with the names in it.
pub struct DirectoryListing {
    directory: Text,
    names: FxHashSet<String>,
}

impl DirectoryListing {
    fn path_to(&self, name: &str) -> Text {
        self.directory.path().join(name).as_path().into()
    }
}

/// Lists each directory with the rights of the manager's user. A missing directory counts as empty,
/// and a directory that cannot be read fails the whole result.
pub fn list_directories(
    manager: Manager,
    directories: Vec<Text>,
) -> Result<Vec<DirectoryListing>, ReadError> {
    let outcomes = read_each("unit directory", directories, move |directory| {
        with_rights_of(manager.uid(), || names_in(directory.path())).map_err(ReadError::from)
    });
    let mut listings = Vec::new();
    for (directory, outcome) in outcomes {
        match outcome.unwrap_or(Err(ReadError::Blocked)) {
            Ok(names) => listings.push(DirectoryListing { directory, names }),
            Err(why) => return Err(ReadError::Other(format!("{directory}: {why}").into())),
        }
    }
    Ok(listings)
}

/// Returns the names of the unit files in a manager's search path, sorted and without templates.
pub fn read_catalog(manager: Manager, unit_path: Vec<Text>) -> Result<Vec<UnitId>, ReadError> {
    let mut units: Vec<UnitId> = list_directories(manager, unit_path)?
        .into_iter()
        .flat_map(|listing| listing.names)
        .filter_map(|name| UnitId::new(manager, &name))
        .filter(|unit| !unit.is_template())
        .collect();
    units.sort_unstable();
    units.dedup();
    Ok(units)
}

/// Returns the new files that the next daemon-reload would pick up for a unit, sorted. `loaded` has
/// the unit's file and then its drop-ins.
///
/// NeedDaemonReload cannot be relied on for these files. It misses a new file that overrides the
/// loaded one, and up to systemd 252 it also misses a new drop-in directory.
pub fn find_unloaded_files(
    unit: &UnitId,
    loaded: &[Text],
    search_path: &[DirectoryListing],
    behaviour: Behaviour,
) -> Result<Vec<Text>, ReadError> {
    // Nothing is searched for a unit that was not loaded from a directory of the search path.
    let loaded_from = loaded.first().and_then(|unit_file| unit_file.path().parent());
    let Some(rank) =
        search_path.iter().position(|listing| Some(listing.directory.path()) == loaded_from)
    else {
        return Ok(Vec::new());
    };

    // A file of the same name in an earlier directory overrides the loaded file.
    let mut candidates = existing_paths(&search_path[..rank], &[unit.name().to_owned()]);
    let drop_in_directories =
        existing_paths(search_path, &drop_in_directory_names(unit, behaviour));
    for listing in list_directories(unit.manager, drop_in_directories)? {
        for name in &listing.names {
            let is_drop_in = !name.starts_with('.')
                && Path::new(name).extension().is_some_and(|extension| extension == "conf");
            // A drop-in with the name of a loaded one is not counted as new.
            if is_drop_in && !loaded.iter().any(|path| path.path().ends_with(name)) {
                candidates.push(listing.path_to(name));
            }
        }
    }

    let mut unloaded: Vec<Text> = read_each("new unit file", candidates, is_nonempty_regular_file)
        .into_iter()
        .filter(|(_, is_regular)| *is_regular == Some(true))
        .map(|(path, _)| path)
        .collect();
    unloaded.sort_unstable();
    Ok(unloaded)
}

/// Returns the names of the directories that can hold a unit's drop-ins. For `a-b@c.service` they
/// are `a-.service.d`, `a-b@.service.d`, `service.d` and `a-b@c.service.d`. Older versions of
/// systemd read only the template's directory and the unit's own.
fn drop_in_directory_names(unit: &UnitId, behaviour: Behaviour) -> Vec<String> {
    let suffix = unit.name().rsplit('.').next().unwrap_or_default();
    let separators: &[char] = if behaviour.reads_shared_drop_ins() { &['-', '@'] } else { &['@'] };
    let mut names = Vec::new();
    for (index, _) in unit.stem().match_indices(separators) {
        names.push(format!("{}.{suffix}.d", &unit.stem()[..=index]));
    }
    if behaviour.reads_shared_drop_ins() {
        names.push(format!("{suffix}.d"));
    }
    names.push(format!("{}.d", unit.name()));
    names
}

/// Returns the path of each of the names in each directory that has it.
fn existing_paths(listings: &[DirectoryListing], names: &[String]) -> Vec<Text> {
    let mut paths = Vec::new();
    for listing in listings {
        let existing = names.iter().filter(|name| listing.names.contains(*name));
        paths.extend(existing.map(|name| listing.path_to(name)));
    }
    paths
}

/// Returns `false` for a link or an empty file. Such an entry is an alias or a mask, which systemd
/// reports in other ways.
fn is_nonempty_regular_file(path: &Text) -> bool {
    std::fs::symlink_metadata(on_host(path.path()))
        .is_ok_and(|file| file.is_file() && file.len() > 0)
}
