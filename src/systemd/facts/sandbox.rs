//! The properties that shape a service's mount namespace: what is bound in, what is hidden, and
//! which paths must exist for the namespace to be set up.

use super::directories::{MANAGED_DIRECTORIES, paths_below};
use super::from_properties::PropertyRequest;
use crate::host::{PathSetting, Sandbox};
use crate::systemd::properties::Properties;
use crate::text::Text;

/// The directives that give existing paths an access mode.
const ACCESS_KEYS: [&str; 5] =
    ["ReadWritePaths", "ReadOnlyPaths", "InaccessiblePaths", "ExecPaths", "NoExecPaths"];
/// The names that the access directives had before systemd 231.
const LEGACY_ACCESS_KEYS: [&str; 3] =
    ["ReadWriteDirectories", "ReadOnlyDirectories", "InaccessibleDirectories"];
/// The directories that ProtectHome= covers.
const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];

/// Adds the properties that [`parse`] needs to a request.
pub fn request(request: &mut PropertyRequest) {
    let directory_keys = MANAGED_DIRECTORIES.map(|(key, _)| key);
    request
        .add_type_specific(ACCESS_KEYS.into_iter().chain(LEGACY_ACCESS_KEYS).chain(directory_keys));
    request.add_type_specific(
        "RootDirectory RootImage MountImages ExtensionImages ExtensionDirectories BindPaths
         BindReadOnlyPaths TemporaryFileSystem ProtectHome ProtectSystem PrivateTmp"
            .split_whitespace(),
    );
}

/// Returns how the service's view of the file system differs from the host's.
pub fn parse(values: &Properties) -> Sandbox {
    let mut sandbox = Sandbox {
        root_directory: values.text("RootDirectory"),
        has_images: values.text("RootImage").is_some()
            || ["MountImages", "ExtensionImages", "ExtensionDirectories"]
                .iter()
                .any(|key| !values.array(key).is_empty()),
        exec_paths: values.texts("ExecPaths").iter().map(without_prefixes).collect(),
        no_exec_paths: values.texts("NoExecPaths").iter().map(without_prefixes).collect(),
        ..Sandbox::default()
    };
    for key in ["RootDirectory", "RootImage"] {
        sandbox.mount_sources.extend(values.text(key).map(|path| PathSetting::new(key, path)));
    }
    add_access_paths(values, &mut sandbox);
    add_bind_mounts(values, &mut sandbox);
    add_covered_directories(values, &mut sandbox.hidden);

    let mounts = all_mounts(values, &sandbox);
    sandbox.required_paths.retain(|setting| !is_redundant(setting, &mounts));
    sandbox
}

/// Strips the `-` that marks an optional path, and the `+` of a path below the root directory.
fn without_prefixes(path: &Text) -> Text {
    path.as_str().trim_start_matches(['-', '+']).into()
}

fn settings<'a>(key: &'a str, paths: &'a [&str]) -> impl Iterator<Item = PathSetting> {
    paths.iter().map(move |path| PathSetting::new(key, *path))
}

/// Adds the paths of ReadOnlyPaths= and the like. Such a path must exist unless it has the prefix
/// `-`.
fn add_access_paths(values: &Properties, sandbox: &mut Sandbox) {
    // Later versions answer to both sets of names.
    let has_current_names = values.get("ReadWritePaths").is_some();
    let keys: &[&str] = if has_current_names { &ACCESS_KEYS } else { &LEGACY_ACCESS_KEYS };
    for key in keys {
        for path in values.texts(key) {
            let setting = PathSetting::new(key, without_prefixes(&path));
            if key.starts_with("Inaccessible") {
                sandbox.hidden.push(setting.clone());
            }
            if !path.bytes().starts_with(b"-") {
                sandbox.required_paths.push(setting);
            }
        }
    }
}

/// Adds the bind mounts. Each row has the source, the destination, and whether the source may be
/// missing.
fn add_bind_mounts(values: &Properties, sandbox: &mut Sandbox) {
    for key in ["BindPaths", "BindReadOnlyPaths"] {
        for row in values.array(key) {
            let Some((source, destination)) = row.field(0).text().zip(row.field(1).text()) else {
                continue;
            };
            let is_optional = row.field(2).is_true();
            if !is_optional {
                sandbox.mount_sources.push(PathSetting::new(key, source.clone()));
            }
            sandbox.binds.push((destination, source));
        }
    }
}

/// Adds the directories over which systemd mounts an empty or a closed directory.
fn add_covered_directories(values: &Properties, hidden: &mut Vec<PathSetting>) {
    for row in values.array("TemporaryFileSystem") {
        hidden
            .extend(row.field(0).text().map(|path| PathSetting::new("TemporaryFileSystem", path)));
    }
    if values.has_value("ProtectHome", "yes") || values.has_value("ProtectHome", "tmpfs") {
        hidden.extend(settings("ProtectHome", &HOMES));
    }
    if values.flag("PrivateTmp") {
        hidden.extend(settings("PrivateTmp", &["/tmp", "/var/tmp"]));
    }
}

/// Returns every entry in systemd's list of mounts for the namespace. An entry's key stands for its
/// mode, so all that is read-only has the key ReadOnlyPaths, whichever directive asked for it.
fn all_mounts(values: &Properties, sandbox: &Sandbox) -> Vec<PathSetting> {
    let mut mounts = sandbox.hidden.clone();
    match values.text("ProtectSystem").unwrap_or_default().as_str() {
        "yes" => mounts.extend(settings("ReadOnlyPaths", &["/usr", "/boot", "/efi"])),
        "full" => mounts.extend(settings("ReadOnlyPaths", &["/usr", "/boot", "/efi", "/etc"])),
        "strict" => {
            mounts.extend(settings("ReadOnlyPaths", &["/"]));
            mounts.extend(settings("ProtectSystem", &["/proc", "/sys", "/dev"]));
            if values.has_value("ProtectHome", "no") {
                mounts.extend(settings("ProtectSystem", &HOMES));
            }
        }
        _ => {}
    }
    if values.has_value("ProtectHome", "read-only") {
        mounts.extend(settings("ReadOnlyPaths", &HOMES));
    }

    for key in ACCESS_KEYS {
        for path in values.texts(key) {
            mounts.push(PathSetting::new(key, without_prefixes(&path)));
        }
    }
    for (key, base) in MANAGED_DIRECTORIES {
        for path in paths_below(base, &values.texts(key)) {
            mounts.push(PathSetting::new(key, path));
        }
    }
    for (destination, _) in &sandbox.binds {
        mounts.push(PathSetting::new("BindPaths", destination.clone()));
    }
    mounts
}

/// Returns whether the nearest mount above a read-only or writable path has the same mode. systemd
/// drops such an entry in its function `drop_nop`, and so never notices if the path is missing.
fn is_redundant(setting: &PathSetting, mounts: &[PathSetting]) -> bool {
    let path = setting.path.path();
    // Of two mounts on the same path, one with another mode wins, so that the path is still
    // checked.
    let nearest_above = mounts
        .iter()
        .filter(|mount| mount.path.path() != path && path.starts_with(mount.path.path()))
        .max_by_key(|mount| (mount.path.bytes().len(), mount.key != setting.key));
    ["ReadOnlyPaths", "ReadWritePaths"].contains(&setting.key.as_str())
        && nearest_above.is_some_and(|mount| mount.key == setting.key)
}
