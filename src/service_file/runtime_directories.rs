//! The directories under /run that a daemon uses. A reboot empties /run, so the daemon's service
//! has to make them again, unless tmpfiles.d does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::directives::systemd_supports;
use super::draft::ServiceDraft;
use super::environment::is_passed_on;
use super::quoting::is_plain;
use crate::host::{Behaviour, Manager, Permissions, below_run};
use crate::query::Inquiry;
use crate::text::Text;

/// The directories in /run that the host makes at every boot, and that hold other programs' files.
const HOST_DIRECTORIES: [&str; 10] = [
    "credentials",
    "dbus",
    "log",
    "media",
    "mount",
    "screen",
    "sudo",
    "systemd",
    "udev",
    "unitscope",
];
/// The directories in /run that the host makes at every boot, and in which no service may claim
/// one.
const SHARED_DIRECTORIES: [&str; 3] = ["lock", "shm", "user"];

/// A directory that the daemon uses now, and that no boot makes.
struct UsedDirectory<'h> {
    /// The path below /run, such as `php` or `app/sockets`.
    name: String,
    permissions: &'h Permissions,
    /// Whether the directory is the daemon's own: it has a file there, or its user owns it. A
    /// directory that it merely names may be one that another service makes.
    is_own: bool,
}

/// How the service makes a directory.
#[derive(PartialEq)]
enum Maker {
    /// RuntimeDirectory= gives the directory to the service's user and group, as it is owned now.
    Systemd,
    /// `install -d` runs as root before the start, for a directory with another owner. It gets the
    /// daemon's variables, such as LD_PRELOAD, so only a service of root's may use it.
    Install,
    Nobody,
}

/// Returns the directives that make the daemon's directories before each start.
pub fn lines(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    let directories = used_directories(inquiry, draft);
    let mut lines = Vec::new();
    let mut by_systemd = Vec::new();
    for directory in &directories {
        let Permissions { owner, group, mode, .. } = directory.permissions;
        match maker(inquiry, draft, directory, &directories) {
            Maker::Systemd => by_systemd.push(directory.name.as_str()),
            Maker::Install => lines.push(format!(
                "ExecStartPre=+/usr/bin/install -d -o {owner} -g {group} -m {mode:04o} /run/{}",
                directory.name
            )),
            Maker::Nobody => {}
        }
    }
    if let Some(mode) = runtime_directory_mode(draft, &directories)
        && !by_systemd.is_empty()
    {
        lines.push(format!("RuntimeDirectory={}", by_systemd.join(" ")));
        lines.push(format!("RuntimeDirectoryMode={mode:04o}"));
        // Otherwise each stop would remove the directory, with whatever else is in it.
        lines.push("RuntimeDirectoryPreserve=yes".into());
    }
    lines
}

/// Returns a directory that the daemon uses, and that neither a boot nor the service would make.
pub fn not_made_at_boot(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Text> {
    let directories = used_directories(inquiry, draft);
    let unmade = directories
        .iter()
        .find(|it| it.is_own && maker(inquiry, draft, it, &directories) == Maker::Nobody)?;
    Some(format!("/run/{}", unmade.name).into())
}

fn maker(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    directory: &UsedDirectory,
    all: &[UsedDirectory],
) -> Maker {
    let UsedDirectory { name, permissions, .. } = directory;
    let top = name.split('/').next().unwrap_or_default();
    if !is_plain(name.as_bytes()) || name.contains(':') || SHARED_DIRECTORIES.contains(&top) {
        return Maker::Nobody;
    }
    // Below a directory that another user can write to, root would follow that user's links.
    let has_safe_parent = Path::new(name).ancestors().skip(1).all(|parent| {
        permissions_of(inquiry, parent).is_some_and(Permissions::is_writable_only_by_root)
    });
    if !has_safe_parent {
        Maker::Nobody
    } else if is_owned_like_service(draft, permissions)
        && runtime_directory_mode(draft, all) == Some(permissions.mode)
        && systemd_supports(inquiry, Behaviour::preserves_runtime_directories)
    {
        Maker::Systemd
    } else if draft.uid == 0
        && !is_start_inside(draft, name)
        && systemd_supports(inquiry, Behaviour::runs_commands_as_root)
    {
        Maker::Install
    } else {
        Maker::Nobody
    }
}

/// Returns the one mode that RuntimeDirectory= gives all its directories.
fn runtime_directory_mode(draft: &ServiceDraft, directories: &[UsedDirectory]) -> Option<u32> {
    let owned = directories.iter().find(|it| is_owned_like_service(draft, it.permissions))?;
    Some(owned.permissions.mode)
}

fn is_owned_like_service(draft: &ServiceDraft, permissions: &Permissions) -> bool {
    // A service has the process's group only if it has the process's user too.
    let gid = if draft.uid == draft.exec_context.uid { draft.exec_context.gid } else { draft.uid };
    // Another group makes no difference if it is root's, or may do only what everybody may.
    let group_matters =
        permissions.group != 0 && (permissions.mode >> 3) & 0o7 != permissions.mode & 0o7;
    permissions.owner == draft.uid && (permissions.group == gid || !group_matters)
}

/// Returns whether the service starts inside the directory. ExecStartPre= does so too, and would
/// fail before it could make the directory.
fn is_start_inside(draft: &ServiceDraft, name: &str) -> bool {
    below_run(&draft.command.directory).is_some_and(|start| start.starts_with(name))
}

/// Returns the directories that hold the daemon's sockets, its PID file and its open files, those
/// that its arguments and variables name, and the one that is named after it. Parents come first.
fn used_directories<'h>(inquiry: &Inquiry<'h>, draft: &ServiceDraft) -> Vec<UsedDirectory<'h>> {
    let command = &draft.command;
    let mut own_paths = vec![command.directory.clone()];
    own_paths.extend(draft.descriptors.listeners.iter().map(|listener| listener.address.clone()));
    own_paths.extend(
        draft.descriptors.runtime_files.iter().chain(&draft.exec_context.pid_file).cloned(),
    );
    let mut paths = own_paths.clone();
    paths.push(format!("/run/{}", draft.stat.name).into());
    paths.extend(command.option_values().map(|(_, value)| Text::from(value)));
    let variables = draft.details.runtime_paths.iter().filter(|(name, _)| is_passed_on(name));
    paths.extend(variables.map(|(_, path)| path.clone()));

    let names: BTreeSet<&Path> =
        paths.iter().filter_map(below_run).flat_map(Path::ancestors).collect();
    let mut directories = Vec::new();
    for name in names {
        if let Some(permissions) = permissions_of(inquiry, name)
            && !is_made_by_host(inquiry, name)
        {
            let is_own = (draft.uid != 0 && permissions.owner == draft.uid)
                || own_paths.iter().filter_map(below_run).any(|path| path.starts_with(name));
            directories.push(UsedDirectory {
                name: Text::from(name).to_string(),
                permissions,
                is_own,
            });
        }
    }
    directories
}

/// Returns whether every boot makes the directory, or the directory is the host's own business.
fn is_made_by_host(inquiry: &Inquiry, name: &Path) -> bool {
    if name.as_os_str().is_empty()
        || SHARED_DIRECTORIES.iter().any(|shared| name == Path::new(shared))
        || HOST_DIRECTORIES.iter().any(|own| name.starts_with(own))
    {
        return true;
    }
    let boot = inquiry.ignoring_gaps(|| inquiry.boot(Manager::System));
    let by_tmpfiles = boot.into_iter().flat_map(|boot| &boot.runtime_paths);
    by_tmpfiles.filter_map(below_run).any(|made| made.starts_with(name))
}

/// Returns the permissions of /run/NAME, if that is known to be a directory and no link.
fn permissions_of<'h>(inquiry: &Inquiry<'h>, name: &Path) -> Option<&'h Permissions> {
    let path: PathBuf = Path::new("/run").join(name).components().collect();
    let file = inquiry.file_if_known(&path.as_path().into())?;
    file.permissions.as_ref().filter(|_| file.is_directory && file.real_path.is_none())
}
