//! The directives of the service that `unitscope promote` writes for a running daemon: those that
//! supervise the daemon, and those that give it the user and the limits that it has now.

use std::path::Path;

use super::draft::{ServiceDraft, Startup};
use super::quoting::{comment, is_expressible_path};
use crate::host::known_programs::SHELLS;
use crate::host::{Behaviour, Manager, Permissions, Pid, Signal, UnitKind};
use crate::query::Inquiry;
use crate::query::rights::restrictions_to_keep;
use crate::text::{Text, file_name};

/// The umask that systemd gives a service by default.
const DEFAULT_UMASK: u32 = 0o022;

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

/// Returns whether a command that may or may not fork is run through `setsid`, which always forks
/// under systemd, so that Type=forking fits. The other way is ExitType=cgroup, which old versions
/// lack, and under which a daemon's workers would keep the service active after its crash.
pub fn is_always_forked(inquiry: &Inquiry, draft: &ServiceDraft, startup: Startup) -> bool {
    startup == Startup::Unknown
        && (has_workers(inquiry, draft) || !systemd_supports(inquiry, Behaviour::has_exit_type))
}

/// Returns whether the daemon handles SIGTERM, and has only forks of itself as children. Such a
/// daemon ends its workers in its own order. A shell does not.
fn ends_own_workers(inquiry: &Inquiry, draft: &ServiceDraft) -> bool {
    let is_worker = |child: &Pid| {
        let executable = inquiry.ignoring_gaps(|| inquiry.executable(*child));
        executable.is_some_and(|executable| executable.path == draft.executable.path)
    };
    has_workers(inquiry, draft)
        && draft.stat.masks.caught.has(Signal::TERM)
        && !SHELLS.contains(file_name(draft.executable.path.bytes()))
        && inquiry.host.children(draft.pid).iter().all(is_worker)
}

/// Returns whether only root can make the file's directory lead elsewhere. systemd removes a PID
/// file as root after each stop, and would follow a link that another user has put in the way.
fn has_fixed_directory(inquiry: &Inquiry, file: &Text) -> bool {
    let Some(directory) = file.path().parent() else { return false };
    let mut holders: Vec<&Path> = directory.parent().into_iter().collect();
    if let Some(info) = inquiry.file_if_known(&directory.into()) {
        holders.extend(info.real_path.iter().filter_map(|path| path.path().parent()));
        holders.extend(info.link_directories.iter().map(Text::path));
    }
    // What cannot be read is given the benefit of the doubt, since root can read it all.
    let above = holders.into_iter().flat_map(Path::ancestors);
    above
        .filter_map(|path| inquiry.file_if_known(&path.into())?.permissions.as_ref())
        .all(Permissions::is_writable_only_by_root)
}

fn has_workers(inquiry: &Inquiry, draft: &ServiceDraft) -> bool {
    !inquiry.host.children(draft.pid).is_empty()
}

/// Returns the service's Type=, and the directives that restart it after a crash.
pub fn supervision(inquiry: &Inquiry, draft: &ServiceDraft, startup: Startup) -> Vec<String> {
    let is_always_forked = is_always_forked(inquiry, draft, startup);
    // A daemon without workers, such as redis, may write its PID file only when it forks.
    let pid_file = draft.exec_context.pid_file.as_ref().filter(|path| {
        is_expressible_path(path.bytes())
            && has_fixed_directory(inquiry, path)
            && (startup == Startup::Forks || has_workers(inquiry, draft))
    });
    let either_way = comment("This works whether or not it puts itself in the background");
    let mut lines: Vec<String> = match (startup, pid_file) {
        (Startup::Foreground, _) => vec!["Type=simple".into()],
        (Startup::Forks, Some(path)) => {
            vec!["Type=forking".into(), path_directive("PIDFile=", path)]
        }
        (Startup::Forks, None) => vec![
            comment("It puts itself in the background. Add PIDFile= if it writes one"),
            "Type=forking".into(),
        ],
        (Startup::Unknown, _) if !is_always_forked => {
            vec![either_way, "Type=simple".into(), "ExitType=cgroup".into()]
        }
        (Startup::Unknown, Some(path)) => {
            vec![either_way, "Type=forking".into(), path_directive("PIDFile=", path)]
        }
        (Startup::Unknown, None) => vec![either_way, "Type=forking".into()],
    };

    // A daemon that forks once leads its own session. After fork, setsid and fork it does not, and
    // systemd can then take the process in the middle for the daemon, and end the real daemon when
    // that process exits.
    let has_forked_twice =
        draft.exec_context.is_fork_without_exec && draft.stat.session != draft.pid;
    let has_no_main =
        pid_file.is_none() && (is_always_forked || (startup == Startup::Forks && has_forked_twice));
    if has_no_main {
        lines.push("GuessMainPID=no".into());
    }
    // A crash looks like a clean exit unless systemd knows the daemon as the main process, and is
    // its parent.
    let knows_main = !has_no_main && (startup != Startup::Unknown || is_always_forked);
    let sees_crash = knows_main && (!draft.is_adopted || draft.stat.ppid == 1);
    lines.push(if sees_crash { "Restart=on-failure" } else { "Restart=always" }.into());
    lines.push("RestartSec=2".into());
    if knows_main && ends_own_workers(inquiry, draft) {
        // After a crash, Apache's workers ignore SIGTERM, and would hold up the next start.
        lines.push("KillMode=mixed".into());
    }
    // A program that catches SIGTERM may answer it with status 143, as Java and shells do.
    if draft.stat.masks.caught.has(Signal::TERM) {
        lines.push("SuccessExitStatus=143".into());
    }
    lines
}

/// Returns the directives for the service's user and groups, the restrictions that a unit file can
/// repeat, and the umask, scheduling and OOM score.
pub fn identity_and_scheduling(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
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
    lines.extend_from_slice(&draft.details.scheduling);
    if exec_context.nice != 0 && !draft.command_adds_nice() {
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
/// A version of systemd that takes only one value gets the soft limit.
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

/// Returns the directives that keep the service's cgroup from being stricter than the daemon's
/// present one. A service has a TasksMax= by default, and is stopped when one process runs out of
/// memory.
pub fn cgroup_settings(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<String> {
    let mut lines = Vec::new();
    let defaults = inquiry.ignoring_gaps(|| inquiry.default_limits());
    let limits = inquiry.ignoring_gaps(|| inquiry.limits(draft.unit));
    if let Some(tasks) = limits.and_then(|limits| limits.tasks_max.clone())
        && !defaults.is_some_and(|it| it.contains(&("TasksMax".into(), tasks.clone())))
    {
        lines.push(format!("TasksMax={tasks}"));
    }
    let stops_on_oom = draft.unit.kind() == UnitKind::Service
        && inquiry.ignoring_gaps(|| inquiry.teardown(draft.unit)).is_some_and(|it| it.stops_on_oom);
    if !stops_on_oom && systemd_supports(inquiry, Behaviour::has_oom_policy) {
        lines.push("OOMPolicy=continue".into());
    }
    lines
}
