//! Runs the tests behind Condition…= and Assert…= lines now. systemd itself keeps only the results
//! from a unit's last start.
//!
//! A test returns `None` if it cannot be sure of systemd's answer: the kind of test is not
//! supported here, or versions of systemd would disagree.

use std::path::Path;
use std::{fs, io};

use procfs::Current;
use rustix::fs::StatVfsMountFlags;

use super::comparisons::{
    matches_count, matches_glob, matches_os_release, matches_size, matches_version,
};
use crate::collect::files::host_paths::{if_present, is_executable, on_host};
use crate::collect::files::parse::parse_boolean;
use crate::collect::files::proc::read_up_to;
use crate::collect::machine::accounts::AccountFile;
use crate::collect::process::status::StatusFile;
use crate::host::{Behaviour, FIRST_REGULAR_UID, Manager, ManagerInfo, ReadError};
use crate::text::Text;

/// The names of the capabilities without "cap_", in the order of their bits.
const CAPABILITIES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid
    setpcap linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner
    sys_module sys_rawio sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource
    sys_time sys_tty_config mknod lease audit_write audit_control setfcap mac_override mac_admin
    syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore";
const BACKUP_SUFFIXES: [&str; 7] =
    ["~", ".rpmnew", ".rpmsave", ".dpkg-old", ".dpkg-dist", ".swp", ".bak"];
/// The number of hexadecimal digits in a machine ID.
const ID_DIGITS: usize = 32;

/// The manager on whose behalf a condition is tested.
pub struct ConditionContext {
    pub manager: Manager,
    pub info: ManagerInfo,
    /// What differs between versions of systemd, for this manager's version.
    pub behaviour: Behaviour,
    /// The manager's environment as `NAME=value` lines, if any condition needs it.
    pub environment: Vec<Text>,
}

/// Returns whether a test holds, before any negation. `kind` is the key without "Condition" or
/// "Assert", such as "PathExists". An error says why the result cannot be known.
pub fn test_condition(
    kind: &str,
    parameter: &Text,
    context: &ConditionContext,
) -> Result<bool, ReadError> {
    let result = match test_path(kind, parameter.path())? {
        Some(holds) => Some(holds),
        None => test_host(kind, parameter.as_str(), context)?,
    };
    result.ok_or(ReadError::Unsupported)
}

/// Runs the kinds of test whose parameter is a path.
fn test_path(kind: &str, parameter: &Path) -> io::Result<Option<bool>> {
    let path = on_host(parameter);
    let file = || if_present(fs::metadata(&path));
    Ok(Some(match kind {
        "PathExists" => file()?.is_some(),
        "PathIsDirectory" => file()?.is_some_and(|file| file.is_dir()),
        "FileNotEmpty" => file()?.is_some_and(|file| file.is_file() && file.len() > 0),
        "FileIsExecutable" => file()?.is_some_and(|file| is_executable(&file)),
        "PathIsSymbolicLink" => {
            if_present(fs::symlink_metadata(&path))?.is_some_and(|file| file.is_symlink())
        }
        "PathIsReadWrite" => if_present(rustix::fs::statvfs(&path).map_err(io::Error::from))?
            .is_some_and(|fs| !fs.f_flag.contains(StatVfsMountFlags::RDONLY)),
        "PathIsMountPoint" => is_mount_point(parameter)?,
        "DirectoryNotEmpty" => return test_directory_not_empty(&path),
        "PathExistsGlob" => return Ok(test_glob(&path)),
        _ => return Ok(None),
    }))
}

fn is_mount_point(path: &Path) -> io::Result<bool> {
    let Some(path) = if_present(fs::canonicalize(path))? else {
        return Ok(false);
    };
    let init = procfs::process::Process::new(1);
    let mounts = init.and_then(|init| init.mountinfo()).map_err(io::Error::other)?;
    Ok(mounts.iter().any(|mount| {
        // mountinfo writes a space as `\040`.
        mount.mount_point.to_string_lossy().replace("\\040", " ") == path.to_string_lossy()
    }))
}

/// Tests whether a directory has entries. Whether hidden and backup files count has changed between
/// versions of systemd, so a directory with only such files gives `None`.
fn test_directory_not_empty(path: &Path) -> io::Result<Option<bool>> {
    let mut result = Some(false);
    for entry in if_present(fs::read_dir(path))?.into_iter().flatten().flatten() {
        if !is_hidden_or_backup(&entry.file_name().to_string_lossy()) {
            return Ok(Some(true));
        }
        result = None;
    }
    Ok(result)
}

fn is_hidden_or_backup(name: &str) -> bool {
    name.starts_with('.')
        || name == "lost+found"
        || BACKUP_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

fn test_glob(pattern: &Path) -> Option<bool> {
    let pattern = pattern.to_str()?;
    // glob(3) expands braces and has no "**", and the `glob` crate is the other way round.
    if pattern.contains('{') || pattern.contains("**") {
        return None;
    }
    let mut result = Some(false);
    for entry in glob::glob(pattern).ok()? {
        match entry {
            // In glob(3), a wildcard does not match a hidden file.
            Ok(path) if !pattern.contains("/.") && path.to_string_lossy().contains("/.") => {}
            Ok(_) => return Some(true),
            // A directory that cannot be read may hold a match.
            Err(_) => result = None,
        }
    }
    result
}

/// Runs the kinds of test that look at the machine or the manager.
fn test_host(kind: &str, parameter: &str, context: &ConditionContext) -> io::Result<Option<bool>> {
    let info = &context.info;
    let uid = context.manager.uid().unwrap_or(0);
    Ok(match kind {
        "Null" => Some(true),
        "Architecture" => Some(parameter == "native" || parameter == info.architecture.as_str()),
        "Virtualization" => test_virtualization(parameter, info),
        "Host" => test_host_name(parameter, context.behaviour)?,
        "KernelCommandLine" => {
            // In a container, systemd takes its own arguments for the kernel's command line.
            let path = if info.is_in_container() { "/proc/1/cmdline" } else { "/proc/cmdline" };
            Some(
                read_text(path)?.split([' ', '\0']).any(|word| matches_assignment(word, parameter)),
            )
        }
        "Environment" => Some(
            context.environment.iter().any(|line| matches_assignment(line.as_str(), parameter)),
        ),
        "KernelVersion" => test_kernel_version(parameter),
        "Version" => test_version(parameter, info),
        "OSRelease" => {
            let file =
                read_text("/etc/os-release").or_else(|_| read_text("/usr/lib/os-release"))?;
            matches_os_release(&file, parameter)
        }
        "FirstBoot" => parse_boolean(parameter)
            .map(|wanted| wanted == Path::new("/run/systemd/first-boot").exists()),
        "Capability" => test_capability(parameter)?,
        "User" if parameter == "@system" => Some(uid < FIRST_REGULAR_UID),
        "User" => Some(find_id(AccountFile::Passwd, parameter)? == Some(uid)),
        // Only root's group is known here, so the test is not supported for another user's manager.
        "Group" if uid == 0 => Some(find_id(AccountFile::Group, parameter)? == Some(0)),
        "CPUs" => {
            let cpus = rustix::thread::sched_getaffinity(Some(rustix::process::Pid::INIT))?;
            matches_count(cpus.count(), parameter)
        }
        "Memory" => test_memory(parameter, context.behaviour)?,
        _ => None,
    })
}

fn read_text(path: &str) -> io::Result<String> {
    read_up_to(path, 64 << 10).map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
}

fn find_id(file: AccountFile, name: &str) -> io::Result<Option<u32>> {
    file.find_id(&name.into()).map_err(io::Error::other)
}

/// Returns whether `word` is `wanted`, or assigns any value to a `wanted` that is only a name.
fn matches_assignment(word: &str, wanted: &str) -> bool {
    word == wanted
        || (!wanted.contains('=') && word.split_once('=').is_some_and(|(name, _)| name == wanted))
}

fn test_virtualization(wanted: &str, info: &ManagerInfo) -> Option<bool> {
    let is_virtual = !info.virtualization.is_empty();
    Some(match (wanted, parse_boolean(wanted)) {
        ("private-users", _) => return None,
        (_, Some(wants_virtual)) => wants_virtual == is_virtual,
        ("container", _) => info.is_in_container(),
        ("vm", _) => is_virtual && !info.is_in_container(),
        _ => wanted == info.virtualization.as_str(),
    })
}

/// Tests a parameter that is either a pattern for the host's name, or one of the host's IDs.
fn test_host_name(parameter: &str, behaviour: Behaviour) -> io::Result<Option<bool>> {
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let is_id = parameter.len() >= ID_DIGITS
        && parameter.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if !is_id {
        return Ok(matches_glob(&name, &parameter.to_lowercase()));
    }
    let mut ids = vec![read_text("/etc/machine-id")?];
    if behaviour.condition_host_takes_any_id() {
        ids.push(read_text("/proc/sys/kernel/random/boot_id")?);
        ids.extend(if_present(read_text("/sys/class/dmi/id/product_uuid"))?);
        ids.push(name);
    }
    let wanted = parameter.replace('-', "");
    Ok(Some(ids.iter().any(|id| id.replace('-', "").eq_ignore_ascii_case(&wanted))))
}

fn test_kernel_version(expressions: &str) -> Option<bool> {
    matches_version(&rustix::system::uname().release().to_string_lossy(), expressions)
}

/// Tests a parameter that may begin with the name of a component, and is otherwise about the
/// kernel.
fn test_version(parameter: &str, info: &ManagerInfo) -> Option<bool> {
    match parameter.split_at(parameter.find(['<', '>', '=', '!', '$', ' ']).unwrap_or(0)) {
        ("systemd", expressions) => matches_version(&info.version.to_string(), expressions),
        ("glibc", _) => None,
        ("kernel", expressions) => test_kernel_version(expressions),
        _ => test_kernel_version(parameter),
    }
}

/// Tests whether a capability is in PID 1's bounding set.
fn test_capability(name: &str) -> io::Result<Option<bool>> {
    let name = name.to_lowercase();
    let bit =
        CAPABILITIES.split_whitespace().position(|known| name.strip_prefix("cap_") == Some(known));
    let bounding_set = StatusFile::read("/proc/1")?.bits("CapBnd");
    Ok(bit.zip(bounding_set).map(|(bit, set)| (set >> bit) & 1 == 1))
}

fn test_memory(expression: &str, behaviour: Behaviour) -> io::Result<Option<bool>> {
    if expression.ends_with(char::is_alphabetic) && !behaviour.takes_memory_suffixes() {
        return Ok(None);
    }
    let total = procfs::Meminfo::current().map_err(io::Error::other)?.mem_total;
    Ok(matches_size(total, expression))
}
