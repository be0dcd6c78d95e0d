//! The properties that shape a service's mount namespace.

use super::properties::Properties;
use super::readings::{MADE_DIRECTORIES, below};
use super::units::PropertyPlan;
use crate::host::{PathSetting, Sandbox};
use crate::text::Text;

/// The names that end in `Directories` are those before 231.
const MARKING: [&str; 8] = [
    "ReadWritePaths",
    "ReadOnlyPaths",
    "InaccessiblePaths",
    "ExecPaths",
    "NoExecPaths",
    "ReadWriteDirectories",
    "ReadOnlyDirectories",
    "InaccessibleDirectories",
];
const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];

pub(super) fn ask(query: &mut PropertyPlan) {
    for name in MARKING.into_iter().chain(MADE_DIRECTORIES.map(|(key, _)| key)) {
        query.kind(name);
    }
    query.kind(
        "RootDirectory RootImage MountImages ExtensionImages ExtensionDirectories BindPaths BindReadOnlyPaths
         TemporaryFileSystem ProtectHome ProtectSystem PrivateTmp",
    );
}

/// Without the `-` of an optional path and the `+` of one below the root directory.
fn bare(path: &Text) -> Text {
    path.keyword().trim_start_matches(['-', '+']).into()
}

pub(super) fn parse(found: &Properties) -> Sandbox {
    let bare_paths = |key| found.texts(key).iter().map(bare).collect();
    let mut sandbox = Sandbox {
        root_directory: found.text("RootDirectory"),
        has_images: found.text("RootImage").is_some()
            || ["MountImages", "ExtensionImages", "ExtensionDirectories"]
                .iter()
                .any(|key| !found.rows(key).is_empty()),
        exec_paths: bare_paths("ExecPaths"),
        no_exec_paths: bare_paths("NoExecPaths"),
        ..Sandbox::default()
    };
    for key in ["RootDirectory", "RootImage"] {
        sandbox.sources.extend(found.text(key).map(|path| PathSetting::new(key, path)));
    }
    // Later versions answer to both names.
    let has_new_names = found.get("ReadWritePaths").is_some();
    for key in MARKING.into_iter().filter(|key| key.ends_with("Paths") == has_new_names) {
        for path in found.texts(key) {
            let setting = PathSetting::new(key, bare(&path));
            sandbox.hidden.extend(key.starts_with("Inaccessible").then(|| setting.clone()));
            sandbox.marked.extend((!path.bytes().starts_with(b"-")).then_some(setting));
        }
    }
    for key in ["BindPaths", "BindReadOnlyPaths"] {
        for row in found.rows(key) {
            if let Some((source, place)) = row.field(0).text().zip(row.field(1).text()) {
                sandbox.sources.extend(
                    (!row.field(2).is_true()).then(|| PathSetting::new(key, source.clone())),
                );
                sandbox.binds.push((place, source));
            }
        }
    }
    let temporary = found.rows("TemporaryFileSystem").iter().filter_map(|row| row.field(0).text());
    sandbox.hidden.extend(temporary.map(|path| PathSetting::new("TemporaryFileSystem", path)));
    if found.is("ProtectHome", "yes") || found.is("ProtectHome", "tmpfs") {
        sandbox.hidden.extend(HOMES.map(|path| PathSetting::new("ProtectHome", path)));
    }
    if found.flag("PrivateTmp") {
        sandbox
            .hidden
            .extend(["/tmp", "/var/tmp"].map(|path| PathSetting::new("PrivateTmp", path)));
    }
    let mounts = mounts(found, &sandbox);
    sandbox.marked.retain(|mark| !is_redundant(mark, &mounts));
    sandbox
}

/// The namespace's entries, each with the directive that would make one of its mode.
fn mounts(found: &Properties, sandbox: &Sandbox) -> Vec<PathSetting> {
    let mut mounts = sandbox.hidden.clone();
    let mut add = |key: &str, paths: &[&str]| {
        mounts.extend(paths.iter().map(|path| PathSetting::new(key, *path)));
    };
    match found.text("ProtectSystem").unwrap_or_default().keyword() {
        "yes" => add("ReadOnlyPaths", &["/usr", "/boot", "/efi"]),
        "full" => add("ReadOnlyPaths", &["/usr", "/boot", "/efi", "/etc"]),
        "strict" => {
            add("ReadOnlyPaths", &["/"]);
            add("ProtectSystem", &["/proc", "/sys", "/dev"]);
            if found.is("ProtectHome", "no") {
                add("ProtectSystem", &HOMES);
            }
        }
        _ => {}
    }
    if found.is("ProtectHome", "read-only") {
        add("ReadOnlyPaths", &HOMES);
    }
    for key in MARKING.into_iter().filter(|key| key.ends_with("Paths")) {
        mounts.extend(found.texts(key).iter().map(|path| PathSetting::new(key, bare(path))));
    }
    for (key, base) in MADE_DIRECTORIES {
        mounts.extend(
            below(base, &found.texts(key)).into_iter().map(|path| PathSetting::new(key, path)),
        );
    }
    mounts.extend(
        sandbox.binds.iter().map(|(place, _)| PathSetting::new("BindPaths", place.clone())),
    );
    mounts
}

/// Mirrors `drop_nop`: systemd never looks for a path whose nearest entry above has the same mode.
fn is_redundant(mark: &PathSetting, mounts: &[PathSetting]) -> bool {
    let path = mark.path.path();
    let above = mounts
        .iter()
        .filter(|mount| mount.path.path() != path && path.starts_with(mount.path.path()));
    let nearest = above.max_by_key(|mount| (mount.path.bytes().len(), mount.key != mark.key));
    ["ReadOnlyPaths", "ReadWritePaths"].contains(&mark.key.keyword())
        && nearest.is_some_and(|mount| mount.key == mark.key)
}
