//! A unit's files on disk.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::guard::{BLOCKED, read_each, read_one};
use super::paths::{on_host, read_regular, with_rights_of};
use super::proc_files::explain;
use super::unit_syntax::read_unit_file;
use crate::host::{Fact, Manager, ManagerInfo, Text, UnitFile, UnitFiles, UnitId};
use crate::systemd::{BusError, FileList, Systemd};

const SIZE_LIMIT: u64 = 1 << 20;

pub fn read(systemd: &mut Systemd, units: &[UnitId], lists: &[Fact<FileList>]) -> Result<Vec<Fact<UnitFiles>>, BusError> {
    let paths_of = |list: &Fact<FileList>| list.get().map_or(0, |list| list.paths.len());
    let keys = units.iter().zip(lists).flat_map(|(unit, list)| {
        list.get().into_iter().flat_map(|list| list.paths.iter().map(|path| (unit.clone(), path.clone())))
    });
    let mut files = read_each("unit file", keys.collect(), |(): &mut (), (unit, path)| read_file(unit, path))
        .into_iter()
        .map(|((_, path), file)| file.unwrap_or_else(|| UnitFile { path, unreadable: Some(BLOCKED.into()), ..UnitFile::default() }));
    let any_flagged = lists.iter().any(|list| list.get().is_some_and(|list| list.needs_reload));
    let loaded_at = if any_flagged { systemd.blanket_reload_flag()? } else { None };
    let mut facts = Vec::new();
    for (unit, list) in units.iter().zip(lists) {
        let files: Vec<UnitFile> = files.by_ref().take(paths_of(list)).collect();
        let Some(known) = list.get() else {
            facts.push(Fact::failed(list.failure().unwrap_or_default()));
            continue;
        };
        let mut in_force: Vec<(Text, Text)> = Vec::new();
        for key in files.iter().flat_map(|file| &file.ignored).map(|ignored| &ignored.key) {
            let may_be_secret = ["Environment", "Credential", "InputText", "InputData"].iter().any(|part| key.keyword().contains(part));
            if !key.is_empty() && !may_be_secret && in_force.iter().all(|(asked, _)| asked != key) {
                in_force.extend(systemd.value_in_force(unit, key.keyword())?.map(|value| (key.clone(), value.into())));
            }
        }
        let changed_since_load = match loaded_at {
            Some(loaded_at) if known.needs_reload => changed_since(loaded_at, unit, &known.paths, &systemd.info),
            _ => Some(known.needs_reload),
        };
        facts.push(Fact::known(UnitFiles { files, needs_reload: known.needs_reload, changed_since_load, in_force }));
    }
    Ok(facts)
}

fn read_file(unit: &UnitId, path: &Text) -> UnitFile {
    let mut file = UnitFile { path: path.clone(), ..UnitFile::default() };
    let location = on_host(path.path());
    let is_masked = || std::fs::read_link(&location).is_ok_and(|target| target == Path::new("/dev/null"));
    match with_rights_of(unit.manager.uid(), || read_regular(&location, SIZE_LIMIT)) {
        Ok((_, size)) if size > SIZE_LIMIT => file.unreadable = Some(format!("it has {size} bytes, over the limit of 1 MiB").into()),
        Ok((text, _)) => read_unit_file(&text, unit.kind(), &mut file),
        // A deleted file shows as needs-reload.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound || is_masked() => {}
        Err(error) => file.unreadable = Some(explain(&error).into()),
    }
    file
}

fn changed_since(loaded_at: u64, unit: &UnitId, paths: &[Text], info: &ManagerInfo) -> Option<bool> {
    let suffix = unit.name().rsplit('.').next().unwrap_or_default();
    let prefixes = unit.stem().match_indices(['-', '@']).map(|(at, _)| format!("{}.{suffix}", &unit.stem()[..=at]));
    let names: Vec<String> = prefixes.chain([unit.name().to_owned(), suffix.to_owned()]).collect();
    let directories = info.unit_path.iter().flat_map(|base| names.iter().map(|name| base.path().join(format!("{name}.d"))));
    let key = (paths.to_vec(), directories.collect::<Vec<_>>());
    read_one("drop-in directories", key, move |(files, directories)| {
        let is_newer = |path: &Path| {
            let found = std::fs::metadata(on_host(path)).ok()?;
            Some(i128::from(found.ctime()) * 1_000_000 + i128::from(found.ctime_nsec() / 1000) > loaded_at.into())
        };
        files.iter().any(|file| is_newer(file.path()) != Some(false)) || directories.iter().any(|path| is_newer(path) == Some(true))
    })
}

/// The names of the unit files in a manager's search path.
pub fn catalog(manager: Manager, unit_path: Vec<Text>) -> Vec<UnitId> {
    let list = move |(): &mut (), directory: &Text| {
        let entries = with_rights_of(manager.uid(), || std::fs::read_dir(on_host(directory.path()))).into_iter().flatten();
        let names = entries.flatten().take(100_000).filter_map(|entry| UnitId::new(manager, entry.file_name().to_str()?));
        names.filter(|name| !name.is_template()).collect::<Vec<_>>()
    };
    let mut names: Vec<UnitId> = read_each("unit directory", unit_path, list).into_iter().filter_map(|(_, names)| names).flatten().collect();
    names.sort_unstable();
    names.dedup();
    names
}
