//! Finds the restrictions that a process has and PID 1 has not: filters, capabilities, namespaces
//! and security labels. A new service for the same program would not have these by itself.

use super::mounts::MountTable;
use super::status::StatusFile;
use crate::collect::files::proc::{is_outside_host_namespace, read_link, read_up_to};
use crate::host::ExecContext;
use crate::text::{Text, escape_invalid_utf8, file_name};

/// The kinds of namespace besides "mnt", each with the words for a process that has its own.
const NAMESPACES: [(&str, &str); 6] = [
    ("net", "its own network namespace"),
    ("ipc", "its own IPC namespace"),
    ("uts", "its own host name"),
    ("cgroup", "its own cgroup namespace"),
    ("pid", ExecContext::PID_NAMESPACE),
    ("user", ExecContext::USER_NAMESPACE),
];

/// Returns each restriction in words. `status` is the process's, and `init_status` is PID 1's.
pub fn read_confinement(
    proc_dir: &str,
    status: &StatusFile,
    init_status: &StatusFile,
) -> Vec<Text> {
    let differs = |key| status.differs_from(init_status, key);
    // An exec gives root every capability of its bounding set, unless SECBIT_NOROOT leaves it only
    // the ambient ones or NoNewPrivs forbids that. Any other loss is the program's own doing.
    let is_reduced_root = status.effective_id("Uid") == Some(0)
        && status.field("CapPrm") != status.field("CapBnd")
        && (status.bits("CapPrm") == status.bits("CapAmb").or(Some(0)) || differs("NoNewPrivs"));
    let from_status = [
        (differs("NoNewPrivs"), ExecContext::NO_NEW_PRIVILEGES),
        (differs("Seccomp") || differs("Seccomp_filters"), "a system call filter"),
        (differs("CapBnd"), ExecContext::REDUCED_CAPABILITIES),
        (differs("CapAmb"), ExecContext::AMBIENT_CAPABILITIES),
        (is_reduced_root, "fewer capabilities than root has"),
    ];
    let applying = from_status.into_iter().filter(|(applies, _)| *applies);
    let mut restrictions: Vec<Text> = applying.map(|(_, words)| words.into()).collect();

    if is_outside_host_namespace(proc_dir, "mnt") {
        let is_only_tmp = has_only_private_tmp(proc_dir);
        restrictions.push(
            if is_only_tmp { ExecContext::PRIVATE_TMP } else { ExecContext::MOUNT_NAMESPACE }
                .into(),
        );
    }
    for (kind, words) in NAMESPACES {
        if is_outside_host_namespace(proc_dir, kind) {
            restrictions.push(words.into());
        }
    }
    if let Some(label) = confining_label(proc_dir) {
        restrictions.push(format!("the security label {label}").into());
    }
    restrictions
}

fn has_only_private_tmp(proc_dir: &str) -> bool {
    match (MountTable::read(proc_dir), MountTable::read("/proc/1")) {
        (Ok(mounts), Ok(host_mounts)) => mounts.differs_only_by_private_tmp(&host_mounts),
        _ => false,
    }
}

/// Returns the SELinux or AppArmor label that confines the process, unless its program would get
/// that label again when it is started anew.
fn confining_label(proc_dir: &str) -> Option<String> {
    let label = read_label(proc_dir)?;
    let program = read_link(&format!("{proc_dir}/exe")).ok()?;
    // AppArmor attaches a profile by the path of the program, and adds the mode in brackets.
    let profile = label.split(" (").next()?;
    let comes_with_program = file_name(profile.as_bytes()) == file_name(program.bytes());
    // initrc_t is the SELinux domain of init scripts, and does not count as confinement.
    let confines = !label.contains("unconfined")
        && !label.contains(":initrc_t:")
        && Some(&label) != read_label("/proc/1").as_ref();
    if confines && !comes_with_program { Some(label) } else { None }
}

fn read_label(proc_dir: &str) -> Option<String> {
    let label = read_up_to(&format!("{proc_dir}/attr/current"), 4096).ok()?;
    Some(escape_invalid_utf8(&label).trim_end_matches(['\0', '\n']).to_owned())
}
