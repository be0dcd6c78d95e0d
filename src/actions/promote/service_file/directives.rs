//! Directives for the service that is written for a running daemon: those that supervise it, and
//! those that give it the user, limits and runtime directories that the process has now.
//!
//! In a `ServiceDraft`, `exec_context` describes the process, and `uid` is the user of the service.

use std::collections::BTreeSet;

use super::draft::{ServiceDraft, Startup};
use crate::actions::common::quoting::{comment, is_expressible_path, is_plain};
use crate::host::{Behaviour, Manager, Signal};
use crate::query::Inquiry;
use crate::query::rights::restrictions_to_keep;
use crate::text::Text;

/// The umask that systemd gives a service by default.
const DEFAULT_UMASK: u32 = 0o022;
/// The directories under /run that belong to the host, and that no service may claim.
const SHARED_RUNTIME_DIRECTORIES: [&str; 11] = [
    "lock",
    "user",
    "systemd",
    "dbus",
    "udev",
    "log",
    "shm",
    "screen",
    "mount",
    "sudo",
    "unitscope",
];

/// Returns whether this host's systemd has a feature. `Behaviour` holds what differs between
/// versions. An unknown version is taken to be new, and is not reported as a missing fact.
pub fn systemd_supports(inquiry: &Inquiry, feature: fn(Behaviour) -> bool) -> bool {
    inquiry.ignoring_gaps(|| inquiry.behaviour(Manager::System)).is_none_or(feature)
}

/// Returns a directive whose value is a path, with `%` doubled so that it starts no specifier.
/// `key` includes the `=`, and the path must have passed `is_expressible_path`.
pub fn path_directive(key: &str, path: &Text) -> String {
    format!("{key}{}", path.to_string().replace('%', "%%"))
}

/// Returns the service's Type=, and the directives that restart it after a crash.
pub fn supervision(inquiry: &Inquiry, draft: &ServiceDraft, startup: Startup) -> Vec<String> {
    let pid_file =
        draft.exec_context.pid_file.as_ref().filter(|path| is_expressible_path(path.bytes()));
    let mut lines: Vec<String> = match (startup, pid_file) {
        (Startup::Foreground, _) => vec!["Type=simple".into()],
        (Startup::Forks, Some(path)) => {
            vec!["Type=forking".into(), path_directive("PIDFile=", path)]
        }
        (Startup::Forks, None) => vec![
            comment("It puts itself in the background. Add PIDFile= if it writes one"),
            "Type=forking".into(),
        ],
        (Startup::Unknown, _) => {
            let stay_active = if systemd_supports(inquiry, Behaviour::has_exit_type) {
                "ExitType=cgroup"
            } else {
                "RemainAfterExit=yes"
            };
            vec![
                comment("This works whether or not it puts itself in the background"),
                "Type=simple".into(),
                stay_active.into(),
            ]
        }
    };

    // A daemon that forks once leads its own session. After fork, setsid and fork it does not.
    let has_forked_twice =
        draft.exec_context.is_fork_without_exec && draft.stat.session != draft.pid;
    if startup == Startup::Forks && pid_file.is_none() && has_forked_twice {
        // After two forks systemd can take the process in the middle for the daemon, and end the
        // real daemon when that process exits.
        lines.push("GuessMainPID=no".into());
        // Without a main process, a crash looks like a clean exit.
        lines.push("Restart=always".into());
    } else {
        lines.push("Restart=on-failure".into());
    }
    lines.push("RestartSec=2".into());
    // Java and shells answer SIGTERM with status 143.
    if draft.stat.masks.caught.has(Signal::TERM) {
        lines.push("SuccessExitStatus=143".into());
    }
    lines
}

/// Returns the directives for the service's user and groups, the restrictions that a unit file can
/// repeat, and the umask, nice level and OOM score.
pub fn identity(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    let machine = &inquiry.host.machine;
    let exec_context = draft.exec_context;
    let mut lines = vec![format!("User={}", name_or_id(machine.user_name(draft.uid), draft.uid))];
    // The process's groups are not given to another user whom the operator has chosen.
    if draft.uid == exec_context.uid {
        lines.push(format!(
            "Group={}",
            name_or_id(machine.group_name(exec_context.gid), exec_context.gid)
        ));
        let other_gids = exec_context.groups.iter().copied().filter(|gid| *gid != exec_context.gid);
        let groups: Vec<String> =
            other_gids.map(|gid| name_or_id(machine.group_name(gid), gid)).collect();
        if !groups.is_empty() {
            lines.push(format!("SupplementaryGroups={}", groups.join(" ")));
        }
    }
    lines.extend(restrictions_to_keep(exec_context, draft.uid));

    if let Some(umask) = exec_context.umask {
        // A daemon that forks clears its umask for its own files, and that is no setting to keep.
        let is_cleared_by_daemon = umask == 0 && exec_context.is_fork_without_exec;
        if umask != DEFAULT_UMASK && !is_cleared_by_daemon {
            lines.push(format!("UMask={umask:04o}"));
        }
    }
    if exec_context.nice != 0 {
        lines.push(format!("Nice={}", exec_context.nice));
    }
    if exec_context.oom_score_adjust != 0 {
        lines.push(format!("OOMScoreAdjust={}", exec_context.oom_score_adjust));
    }
    lines
}

/// Returns the name of a user or a group if the name is safe in a unit file, and otherwise the
/// numeric ID.
fn name_or_id(name: String, id: u32) -> String {
    let is_safe = !name.starts_with('-')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_safe { name } else { id.to_string() }
}

/// Returns a directive for each resource limit of the process that differs from systemd's default.
/// A version that takes only one value gets the soft limit.
pub fn resource_limits(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    // If the defaults cannot be read, every limit is written out.
    let defaults = inquiry.ignoring_gaps(|| inquiry.default_limits());
    let mut lines = Vec::new();
    for limit in &draft.exec_context.limits {
        if defaults.is_some_and(|defaults| defaults.contains(limit)) {
            continue;
        }
        let (key, value) = limit;
        lines.push(match value.as_str().split_once(':') {
            Some((soft, _))
                if !systemd_supports(inquiry, Behaviour::takes_soft_and_hard_limits) =>
            {
                format!("{key}={soft}")
            }
            _ => format!("{key}={value}"),
        });
    }
    lines
}

/// Returns the directives that create the directories under /run in which the daemon has its
/// sockets and its PID file, since /run is empty after a reboot.
///
/// systemd gives such a directory to the service's user, so only a directory that the user owns
/// already is listed.
pub fn runtime_directories(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    let sockets = draft.descriptors.listeners.iter().map(|listener| &listener.address);
    let candidates: BTreeSet<&str> =
        sockets.chain(&draft.exec_context.pid_file).filter_map(runtime_directory_name).collect();
    let (names, modes): (Vec<&str>, Vec<u32>) = candidates
        .into_iter()
        .filter_map(|name| Some((name, mode_if_owned(inquiry, name, draft.uid)?)))
        .unzip();
    // One mode serves all the directories, so it grants only what each of them grants.
    let Some(mode) = modes.into_iter().reduce(|common, mode| common & mode) else {
        return Vec::new();
    };
    if !systemd_supports(inquiry, Behaviour::preserves_runtime_directories) {
        let note = format!("After a reboot, something has to make /run/{} again", names[0]);
        return vec![comment(&note)];
    }
    vec![
        format!("RuntimeDirectory={}", names.join(" ")),
        format!("RuntimeDirectoryMode={mode:04o}"),
        "RuntimeDirectoryPreserve=yes".into(),
    ]
}

/// Returns NAME for a path under /run/NAME/ or /var/run/NAME/, if a service may claim that
/// directory.
fn runtime_directory_name(path: &Text) -> Option<&str> {
    let path = path.as_str();
    let (name, _) =
        path.strip_prefix("/var").unwrap_or(path).strip_prefix("/run/")?.split_once('/')?;
    let is_claimable = is_plain(name.as_bytes())
        && !name.starts_with('.')
        && !SHARED_RUNTIME_DIRECTORIES.contains(&name);
    if is_claimable { Some(name) } else { None }
}

/// Returns the mode of /run/NAME, or `None` unless the directory is known to belong to the user.
fn mode_if_owned(inquiry: &Inquiry, name: &str, uid: u32) -> Option<u32> {
    let file = inquiry.ignoring_gaps(|| inquiry.file(&format!("/run/{name}").into()))?.as_ref()?;
    let permissions = file.permissions.as_ref()?;
    if permissions.owner == uid { Some(permissions.mode) } else { None }
}
