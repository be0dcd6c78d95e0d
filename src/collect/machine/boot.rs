//! Reads what the next boot will find on disk: the unit files, the masks, the links that enable
//! units, the paths that tmpfiles.d creates, and perhaps a new kernel.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::tmpfiles;
use crate::collect::blocking::{into_fact, read_one};
use crate::collect::files::host_paths::{
    changed_at, if_present, names_in, on_host, with_rights_of,
};
use crate::host::{Boot, Edge, Fact, Host, Link, Manager, UnitId, outlasts_reboot};
use crate::text::Text;

/// The suffixes of the directories of links, each with the dependency that its links make.
const LINK_DIRECTORIES: [(&str, Edge); 3] =
    [(".wants", Edge::Wants), (".requires", Edge::Requires), (".upholds", Edge::Upholds)];

/// Reads what a manager will find in its search path after a reboot.
pub fn read_boot(host: &Host, manager: Manager) -> Fact<Boot> {
    let Some(info) = host.manager(manager) else {
        return Fact::failed("its manager has not answered");
    };
    let unit_path = info.unit_path.clone();
    let running_kernel = host.machine.kernel.clone();
    let boots_kernel = manager == Manager::System && !info.is_in_container();
    let booted_at = host.clock.real.saturating_sub(host.clock.boot);
    into_fact(read_one("boot", manager, move |manager| {
        let mut boot = with_rights_of(manager.uid(), || read_search_path(*manager, &unit_path))?;
        if *manager == Manager::System {
            boot.runtime_paths = tmpfiles::read_runtime_paths();
        }
        if boots_kernel {
            boot.new_kernel = newly_installed_kernel(&running_kernel, booted_at);
        }
        io::Result::Ok(boot)
    }))
}

fn read_search_path(manager: Manager, unit_path: &[Text]) -> io::Result<Boot> {
    let mut boot = Boot::default();
    // For each unit, the first persistent directory that has its name decides whether it is masked.
    let mut is_masked: BTreeMap<UnitId, bool> = BTreeMap::new();
    for directory in unit_path {
        // A directory such as /run/systemd/system is emptied by a reboot.
        let is_persistent = outlasts_reboot(directory);
        let mut names = Vec::from_iter(names_in(directory.path())?);
        names.sort_unstable();
        for name in names {
            let path = directory.path().join(&name);
            let Some(unit) = UnitId::new(manager, &name) else {
                if let Some((from, edge)) = parse_link_directory(manager, &name) {
                    for to in linked_units(manager, &path)? {
                        boot.links.push(Link { from: from.clone(), edge, to, is_persistent });
                    }
                }
                continue;
            };
            if !is_persistent || is_masked.contains_key(&unit) {
                continue;
            }
            if name == "default.target" {
                boot.target = resolve_alias(manager, &path)?;
            }
            // A link that leads nowhere is passed over. A link to /dev/null or an empty file masks.
            if let Some(file) = if_present(std::fs::metadata(on_host(&path)))? {
                is_masked.insert(unit, file.file_type().is_char_device() || file.len() == 0);
            }
        }
    }

    for (unit, is_masked) in is_masked {
        if is_masked {
            boot.masked.push(unit);
        } else {
            boot.unit_files.push(unit);
        }
    }
    Ok(boot)
}

/// Returns the unit whose file a link such as default.target finally leads to.
fn resolve_alias(manager: Manager, link: &Path) -> io::Result<Option<UnitId>> {
    let target = if_present(std::fs::canonicalize(on_host(link)))?;
    Ok(target.and_then(|target| UnitId::new(manager, target.file_name()?.to_str()?)))
}

/// Splits a name such as `multi-user.target.wants` into the unit and the kind of dependency.
fn parse_link_directory(manager: Manager, name: &str) -> Option<(UnitId, Edge)> {
    LINK_DIRECTORIES
        .iter()
        .find_map(|(suffix, edge)| Some((UnitId::new(manager, name.strip_suffix(suffix)?)?, *edge)))
}

/// Returns the units that have a link in a directory such as `multi-user.target.wants`, sorted.
fn linked_units(manager: Manager, directory: &Path) -> io::Result<Vec<UnitId>> {
    let mut units = Vec::new();
    for name in names_in(directory)? {
        // systemd ignores a plain file here, and treats a link to /dev/null as no link.
        let target = std::fs::read_link(on_host(&directory.join(&name)));
        if target.is_ok_and(|target| target != Path::new("/dev/null")) {
            units.extend(UnitId::new(manager, &name));
        }
    }
    units.sort_unstable();
    Ok(units)
}

/// Returns the release of the kernel that was put in /boot last, if that happened since the boot. A
/// distribution's rescue image does not count. The answer is only a hint, so a /boot that cannot be
/// read gives `None`.
fn newly_installed_kernel(running_release: &Text, booted_at: u64) -> Option<Text> {
    let kernels = names_in(Path::new("/boot")).ok()?.into_iter().filter_map(|name| {
        let file = std::fs::metadata(on_host(&Path::new("/boot").join(&name))).ok()?;
        Some((changed_at(&file)?, name.strip_prefix("vmlinuz-")?.to_owned()))
    });
    let new_kernels = kernels.filter(|(installed_at, release)| {
        *installed_at > booted_at
            && release != running_release.as_str()
            && !release.contains("rescue")
    });
    new_kernels.max().map(|(_, release)| release.into())
}
