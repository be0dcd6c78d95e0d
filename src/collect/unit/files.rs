//! Reads a unit's files from disk and compares them with what systemd has loaded: which lines
//! systemd ignores, what it uses in their place, and whether a daemon-reload would change anything.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::search_path::{find_unloaded_files, list_directories};
use super::syntax::parse_unit_file;
use crate::collect::blocking::{read_each, read_one};
use crate::collect::files::host_paths::{changed_at, on_host, read_regular, with_rights_of};
use crate::collect::secrets::is_secret_directive;
use crate::host::{Behaviour, Fact, ReadError, UnitFile, UnitFiles, UnitId, is_transient_file};
use crate::systemd::{BusError, LoadedFiles, Systemd};
use crate::text::{Text, io_error_text};

const SIZE_LIMIT: u64 = 1 << 20;

/// Returns the files of each unit. `loaded_files` says, in the same order as `units`, which files
/// systemd has loaded.
pub fn read_unit_files(
    systemd: &mut Systemd,
    behaviour: Behaviour,
    units: &[UnitId],
    loaded_files: &[Fact<LoadedFiles>],
) -> Result<Vec<Fact<UnitFiles>>, BusError> {
    let mut parsed_files = parse_all(units, loaded_files).into_iter();
    // After an enable or a disable, newer versions set NeedDaemonReload on every unit. Only then is
    // the time of the last reload needed, to compare the times of the files with.
    let is_any_flagged = loaded_files.iter().filter_map(Fact::get).any(|files| files.needs_reload);
    let last_reload_at = if is_any_flagged && systemd.flags_all_units_for_reload()? {
        systemd.units_loaded_at()?
    } else {
        None
    };
    let search_path = match list_directories(systemd.manager, systemd.info.unit_path.clone()) {
        Ok(listings) => listings,
        Err(why) => return Ok(vec![Fact::failed(why); units.len()]),
    };

    let mut facts = Vec::new();
    for (unit, fact) in units.iter().zip(loaded_files) {
        let Some(loaded) = fact.get() else {
            // The properties were not read, so this unit's files fail for the same reason.
            facts.push(fact.failure().cloned().map_or(Fact::NOT_READ, Fact::failed));
            continue;
        };
        let files: Vec<UnitFile> = parsed_files.by_ref().take(loaded.paths.len()).collect();
        let values_in_force = read_values_in_force(systemd, unit, &files)?;
        // These are the new files that only a daemon-reload would load.
        let unloaded = find_unloaded_files(unit, &loaded.paths, &search_path, behaviour);
        // systemd flags a transient unit for the drop-ins that it writes itself, as at runc's
        // request. What they say is in force already.
        let is_flagged =
            loaded.needs_reload && !loaded.paths.first().is_some_and(is_transient_file);
        facts.push(Fact::from(unloaded.map(|mut unloaded| {
            unloaded.retain(|path| !is_transient_file(path));
            let changed_since_load = if !unloaded.is_empty() {
                Some(true)
            } else if is_flagged && let Some(loaded_at) = last_reload_at {
                any_changed_since(&loaded.paths, loaded_at)
            } else {
                Some(is_flagged)
            };
            let needs_reload = is_flagged || !unloaded.is_empty();
            UnitFiles { files, unloaded, needs_reload, changed_since_load, values_in_force }
        })));
    }
    Ok(facts)
}

/// Parses the loaded files of all the units in one batch. The result is one flat list, in the order
/// of the units and then of each unit's paths.
fn parse_all(units: &[UnitId], loaded_files: &[Fact<LoadedFiles>]) -> Vec<UnitFile> {
    let mut keys = Vec::new();
    for (unit, fact) in units.iter().zip(loaded_files) {
        let paths = fact.get().into_iter().flat_map(|loaded| &loaded.paths);
        keys.extend(paths.map(|path| (unit.clone(), path.clone())));
    }
    let outcomes = read_each("unit file", keys, |(unit, path)| read_unit_file(unit, path));
    let files = outcomes.into_iter().map(|((_, path), file)| {
        file.unwrap_or_else(|| UnitFile {
            path,
            unreadable: Some(ReadError::Blocked.to_string().into()),
            ..UnitFile::default()
        })
    });
    files.collect()
}

fn read_unit_file(unit: &UnitId, path: &Text) -> UnitFile {
    let mut file = UnitFile {
        path: path.clone(),
        // The parser sets these two flags when it meets such a setting.
        has_setup: Some(false),
        has_reload: Some(false),
        ..UnitFile::default()
    };
    let host_path = on_host(path.path());
    match with_rights_of(unit.manager.uid(), || read_regular(&host_path, SIZE_LIMIT)) {
        Ok(start) if start.size > SIZE_LIMIT => {
            let why = format!("it has {} bytes, over the limit of 1 MiB", start.size);
            file.unreadable = Some(why.into());
        }
        Ok(whole) => parse_unit_file(&whole.bytes, unit.kind(), &mut file),
        // A deleted file shows as a need to reload, and a mask has no lines.
        Err(error) if error.kind() == ErrorKind::NotFound || is_mask(path.path()) => {}
        Err(error) => file.unreadable = Some(io_error_text(&error).into()),
    }
    file
}

fn is_mask(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|target| target == Path::new("/dev/null"))
}

/// Returns the key of each ignored line with the value that systemd uses for that key. A value that
/// may be a secret is not asked for.
fn read_values_in_force(
    systemd: &mut Systemd,
    unit: &UnitId,
    files: &[UnitFile],
) -> Result<Vec<(Text, Text)>, BusError> {
    let mut values_in_force: Vec<(Text, Text)> = Vec::new();
    for key in files.iter().flat_map(|file| &file.ignored).map(|line| &line.key) {
        let is_known = values_in_force.iter().any(|(known, _)| known == key);
        if key.is_empty() || is_known || is_secret_directive(key.as_str()) {
            continue;
        }
        if let Some(value) = systemd.value_in_force(unit, key.as_str())? {
            values_in_force.push((key.clone(), value.into()));
        }
    }
    Ok(values_in_force)
}

/// Returns whether any file, other than a transient unit's, is missing or has changed after
/// `loaded_at`. Returns `None` if the check blocks.
fn any_changed_since(paths: &[Text], loaded_at: u64) -> Option<bool> {
    read_one("unit file times", paths.to_vec(), move |paths| {
        paths.iter().filter(|path| !is_transient_file(path)).any(|path| {
            let file = fs::metadata(on_host(path.path())).ok();
            file.as_ref().and_then(changed_at).is_none_or(|at| at > loaded_at)
        })
    })
}
