//! The unit files, masks and links that the next boot will find.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::guard::{fact_of, read_one};
use super::paths::{changed_at, if_present, on_host, with_rights_of};
use super::unit_files::names_in;
use crate::host::{Boot, Edge, Fact, Host, Link, Manager, UnitId, outlasts_a_reboot};
use crate::text::Text;

const LINK_DIRECTORIES: [(&str, Edge); 3] =
    [(".wants", Edge::Wants), (".requires", Edge::Requires), (".upholds", Edge::Upholds)];

pub fn read(host: &Host, manager: Manager) -> Fact<Boot> {
    let Some(info) = host.manager(manager) else {
        return Fact::failed("its manager has not answered");
    };
    let (unit_path, kernel) = (info.unit_path.clone(), host.machine.kernel.clone());
    let has_a_kernel = manager == Manager::System && !info.is_in_container();
    let booted_at = host.clock.real.saturating_sub(host.clock.boot);
    fact_of(read_one("boot", manager, move |manager| {
        let mut boot = with_rights_of(manager.uid(), || read_units(*manager, &unit_path))?;
        boot.new_kernel = has_a_kernel.then(|| new_kernel(&kernel, booted_at)).flatten();
        io::Result::Ok(boot)
    }))
}

fn read_units(manager: Manager, unit_path: &[Text]) -> io::Result<Boot> {
    let mut boot = Boot::default();
    // Whether it is a mask. The first directory that has a name decides.
    let mut files: BTreeMap<UnitId, bool> = BTreeMap::new();
    for directory in unit_path {
        let is_lasting = outlasts_a_reboot(directory);
        let mut names = Vec::from_iter(names_in(directory)?);
        names.sort_unstable();
        for name in names {
            let path = directory.path().join(&name);
            if let Some(unit) = UnitId::new(manager, &name) {
                if is_lasting && !files.contains_key(&unit) {
                    if name == "default.target" {
                        boot.target = target_of(manager, &path)?;
                    }
                    files.extend(is_a_mask(&path)?.map(|is_a_mask| (unit, is_a_mask)));
                }
            } else {
                boot.links.extend(links_in(manager, &path, &name, is_lasting)?);
            }
        }
    }
    for (unit, is_a_mask) in files {
        if is_a_mask {
            boot.masked.push(unit);
        } else {
            boot.unit_files.push(unit);
        }
    }
    Ok(boot)
}

/// `None` for a link that leads nowhere.
fn is_a_mask(path: &Path) -> io::Result<Option<bool>> {
    let file = if_present(std::fs::metadata(on_host(path)))?;
    Ok(file.map(|file| file.file_type().is_char_device() || file.len() == 0))
}

fn target_of(manager: Manager, path: &Path) -> io::Result<Option<UnitId>> {
    let real = if_present(std::fs::canonicalize(on_host(path)))?;
    Ok(real.and_then(|real| UnitId::new(manager, real.file_name()?.to_str()?)))
}

fn links_in(manager: Manager, path: &Path, name: &str, is_lasting: bool) -> io::Result<Vec<Link>> {
    let Some((from, edge)) = LINK_DIRECTORIES.iter().find_map(|(suffix, edge)| {
        Some((UnitId::new(manager, name.strip_suffix(suffix)?)?, *edge))
    }) else {
        return Ok(Vec::new());
    };
    let mut links = Vec::new();
    for entry in names_in(&path.into())? {
        // systemd ignores a plain file here, and takes a link to /dev/null for none.
        let is_a_link = std::fs::read_link(on_host(&path.join(&entry)))
            .is_ok_and(|target| target != Path::new("/dev/null"));
        links.extend(UnitId::new(manager, &entry).filter(|_| is_a_link).map(|to| Link {
            from: from.clone(),
            edge,
            to,
            is_lasting,
        }));
    }
    links.sort_by(|a, b| a.to.cmp(&b.to));
    Ok(links)
}

/// Only a hint, so a /boot that cannot be read gives none.
fn new_kernel(running: &Text, booted_at: u64) -> Option<Text> {
    let installed = |name: String| {
        let file = std::fs::metadata(on_host(&Path::new("/boot").join(&name))).ok()?;
        let release = name.strip_prefix("vmlinuz-")?.to_owned();
        Some((changed_at(&file).filter(|at| *at > booted_at)?, release))
    };
    let names = names_in(&"/boot".into()).ok()?.into_iter();
    let others = names
        .filter_map(installed)
        .filter(|(_, release)| release != running.keyword() && !release.contains("rescue"));
    others.max().map(|(_, release)| release.into())
}
