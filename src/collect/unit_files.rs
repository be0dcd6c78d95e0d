//! A unit's files on disk.

use std::io;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::guard::{read_each, read_one};
use super::paths::{changed_at, if_present, on_host, read_regular, with_rights_of};
use super::unit_syntax::read_unit_file;
use crate::host::{Behaviour, Fact, Manager, ReadError, UnitFile, UnitFiles, UnitId, is_transient};
use crate::systemd::{BusError, FileList, Systemd};
use crate::text::{Text, explain};

const SIZE_LIMIT: u64 = 1 << 20;

pub fn read(
    systemd: &mut Systemd,
    units: &[UnitId],
    lists: &[Fact<FileList>],
    behaviour: Behaviour,
) -> Result<Vec<Fact<UnitFiles>>, BusError> {
    let paths_of = |list: &Fact<FileList>| list.get().map_or(0, |list| list.paths.len());
    let keys = units.iter().zip(lists).flat_map(|(unit, list)| {
        list.get()
            .into_iter()
            .flat_map(|list| list.paths.iter().map(|path| (unit.clone(), path.clone())))
    });
    let mut files =
        read_each("unit file", keys.collect(), |(): &mut (), (unit, path)| read_file(unit, path))
            .into_iter()
            .map(|((_, path), file)| {
                file.unwrap_or_else(|| UnitFile {
                    path,
                    unreadable: Some(ReadError::Blocked.to_string().into()),
                    ..UnitFile::default()
                })
            });
    let any_flagged = lists.iter().any(|list| list.get().is_some_and(|list| list.needs_reload));
    let loaded_at = if any_flagged { systemd.blanket_reload_flag()? } else { None };
    let search_path = match list_directories(systemd.manager, systemd.info.unit_path.clone()) {
        Ok(listings) => listings,
        Err(why) => return Ok(vec![Fact::failed(why); units.len()]),
    };
    let mut facts = Vec::new();
    for (unit, list) in units.iter().zip(lists) {
        let files: Vec<UnitFile> = files.by_ref().take(paths_of(list)).collect();
        let Some(known) = list.get() else {
            facts.push(list.failure().cloned().map_or(Fact::NOT_READ, Fact::failed));
            continue;
        };
        let mut in_force: Vec<(Text, Text)> = Vec::new();
        for key in files.iter().flat_map(|file| &file.ignored).map(|ignored| &ignored.key) {
            let may_be_secret = ["Environment", "Credential", "InputText", "InputData"]
                .iter()
                .any(|part| key.keyword().contains(part));
            if !key.is_empty() && !may_be_secret && in_force.iter().all(|(asked, _)| asked != key) {
                in_force.extend(
                    systemd
                        .value_in_force(unit, key.keyword())?
                        .map(|value| (key.clone(), value.into())),
                );
            }
        }
        let unloaded = match unloaded_files(unit, known, &search_path, behaviour) {
            Ok(unloaded) => unloaded,
            Err(why) => {
                facts.push(Fact::failed(why));
                continue;
            }
        };
        let changed_since_load = match loaded_at {
            _ if !unloaded.is_empty() => Some(true),
            Some(loaded_at) if known.needs_reload => changed_since(loaded_at, &known.paths),
            _ => Some(known.needs_reload),
        };
        let needs_reload = known.needs_reload || !unloaded.is_empty();
        facts.push(Fact::known(UnitFiles {
            files,
            unloaded,
            needs_reload,
            changed_since_load,
            in_force,
        }));
    }
    Ok(facts)
}

fn read_file(unit: &UnitId, path: &Text) -> UnitFile {
    let mut file = UnitFile {
        path: path.clone(),
        has_setup: Some(false),
        has_reload: Some(false),
        ..UnitFile::default()
    };
    let location = on_host(path.path());
    let is_masked =
        || std::fs::canonicalize(path.path()).is_ok_and(|target| target == Path::new("/dev/null"));
    match with_rights_of(unit.manager.uid(), || read_regular(&location, SIZE_LIMIT)) {
        Ok((_, size)) if size > SIZE_LIMIT => {
            file.unreadable = Some(format!("it has {size} bytes, over the limit of 1 MiB").into());
        }
        Ok((text, _)) => read_unit_file(&text, unit.kind(), &mut file),
        // A deleted file shows as needs-reload.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound || is_masked() => {}
        Err(error) => file.unreadable = Some(explain(&error).into()),
    }
    file
}

fn changed_since(loaded_at: u64, paths: &[Text]) -> Option<bool> {
    read_one("unit file times", paths.to_vec(), move |paths| {
        paths.iter().filter(|path| !is_transient(path)).any(|path| {
            !std::fs::metadata(on_host(path.path()))
                .is_ok_and(|found| changed_at(&found).is_some_and(|at| at <= loaded_at))
        })
    })
}

/// Directories, each with the names in it.
type Listings = Vec<(Text, FxHashSet<String>)>;

fn list_directories(manager: Manager, directories: Vec<Text>) -> Result<Listings, ReadError> {
    let list =
        move |(): &mut (), directory: &Text| with_rights_of(manager.uid(), || names_in(directory));
    let mut listings = Listings::new();
    for (directory, names) in read_each("unit directory", directories, list) {
        match names.ok_or(ReadError::Blocked).and_then(|names| Ok(names?)) {
            Ok(names) => listings.push((directory, names)),
            Err(why) => return Err(ReadError::Other(format!("{directory}: {why}").into())),
        }
    }
    Ok(listings)
}

pub(super) fn names_in(directory: &Text) -> io::Result<FxHashSet<String>> {
    let mut names = FxHashSet::default();
    for entry in if_present(std::fs::read_dir(on_host(directory.path())))?
        .into_iter()
        .flatten()
        .take(100_000)
    {
        names.extend(entry?.file_name().into_string().ok());
    }
    Ok(names)
}

/// What the next reload would pick up. NeedDaemonReload misses a new override, and up to 252 a new drop-in directory.
fn unloaded_files(
    unit: &UnitId,
    list: &FileList,
    search_path: &Listings,
    behaviour: Behaviour,
) -> Result<Vec<Text>, ReadError> {
    let loaded = &list.paths;
    let Some(fragment) = loaded.first() else {
        return Ok(Vec::new());
    };
    let Some(rank) = search_path
        .iter()
        .position(|(directory, _)| fragment.path().parent() == Some(directory.path()))
    else {
        return Ok(Vec::new());
    };
    let suffix = unit.name().rsplit('.').next().unwrap_or_default();
    let separators: &[char] = if behaviour.reads_shared_drop_ins() { &['-', '@'] } else { &['@'] };
    let prefixes = unit
        .stem()
        .match_indices(separators)
        .map(|(at, _)| format!("{}.{suffix}.d", &unit.stem()[..=at]));
    let for_all = behaviour.reads_shared_drop_ins().then(|| format!("{suffix}.d"));
    let names: Vec<String> =
        prefixes.chain(for_all).chain([format!("{}.d", unit.name())]).collect();
    let present = |listings: &[(Text, FxHashSet<String>)], names: &[String]| -> Vec<Text> {
        let paths = listings.iter().flat_map(|(directory, entries)| {
            names
                .iter()
                .filter(|name| entries.contains(*name))
                .map(|name| directory.path().join(name))
        });
        paths.map(|path| path.as_path().into()).collect()
    };
    let mut candidates = present(&search_path[..rank], &[unit.name().to_owned()]);
    for (directory, entries) in list_directories(unit.manager, present(search_path, &names))? {
        let is_new = |name: &&String| {
            Path::new(name).extension().is_some_and(|end| end == "conf")
                && !name.starts_with('.')
                && loaded.iter().all(|path| !path.path().ends_with(name))
        };
        candidates.extend(
            entries
                .iter()
                .filter(is_new)
                .map(|name| Text::from(directory.path().join(name).as_path())),
        );
    }
    // A link may be an alias or a mask, which systemd reports in other ways.
    let is_plain_file = |(): &mut (), path: &Text| {
        std::fs::symlink_metadata(on_host(path.path()))
            .is_ok_and(|found| found.is_file() && found.len() > 0)
    };
    let mut unloaded: Vec<Text> = read_each("new unit file", candidates, is_plain_file)
        .into_iter()
        .filter(|(_, is_plain)| *is_plain == Some(true))
        .map(|(path, _)| path)
        .collect();
    unloaded.sort_unstable();
    Ok(unloaded)
}

/// The names of the unit files in a manager's search path.
pub fn catalog(manager: Manager, unit_path: Vec<Text>) -> Result<Vec<UnitId>, ReadError> {
    let entries = list_directories(manager, unit_path)?.into_iter().flat_map(|(_, names)| names);
    let mut names: Vec<UnitId> = entries
        .filter_map(|name| UnitId::new(manager, &name))
        .filter(|name| !name.is_template())
        .collect();
    names.sort_unstable();
    names.dedup();
    Ok(names)
}
