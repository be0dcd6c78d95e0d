//! Runs the tests behind Condition and Assert lines now. systemd keeps only their results from the last start.

use std::cmp::Ordering;
use std::io;
use std::path::Path;

use procfs::Current;

use super::accounts::Database;
use super::paths::{if_present, is_executable, on_host};
use super::proc_files::{field, read_up_to};
use crate::host::{Behaviour, Manager, ManagerInfo, ReadError};
use crate::text::Text;

/// What a test may be compared with.
pub struct ConditionContext {
    pub manager: Manager,
    pub info: ManagerInfo,
    pub behaviour: Behaviour,
    pub environment: Vec<Text>,
}

const CAPABILITIES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable
    net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace
    sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control
    setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore";

/// `kind` is the key without Condition or Assert. An error says why the result cannot be known.
pub fn test(kind: &str, parameter: &Text, around: &ConditionContext) -> Result<bool, ReadError> {
    let outcome = match path_test(kind, parameter) {
        Ok(None) => host_test(kind, parameter.keyword(), around),
        other => other,
    };
    outcome?.ok_or(ReadError::Unsupported)
}

fn path_test(kind: &str, parameter: &Text) -> io::Result<Option<bool>> {
    let path = on_host(parameter.path());
    let metadata = || if_present(std::fs::metadata(&path));
    Ok(Some(match kind {
        "PathExists" => metadata()?.is_some(),
        "PathIsDirectory" => metadata()?.is_some_and(|found| found.is_dir()),
        "PathIsSymbolicLink" => {
            if_present(std::fs::symlink_metadata(&path))?.is_some_and(|found| found.is_symlink())
        }
        "FileNotEmpty" => metadata()?.is_some_and(|found| found.is_file() && found.len() > 0),
        "FileIsExecutable" => metadata()?.is_some_and(|found| is_executable(&found)),
        "DirectoryNotEmpty" => {
            let is_backup = |name: &str| {
                name.ends_with('~')
                    || [".rpmnew", ".rpmsave", ".dpkg-old", ".dpkg-dist", ".swp", ".bak"]
                        .iter()
                        .any(|end| name.ends_with(end))
            };
            let is_plain =
                |name: &str| !(name.starts_with('.') || name == "lost+found" || is_backup(name));
            let mut entries =
                if_present(std::fs::read_dir(&path))?.into_iter().flatten().flatten().peekable();
            let is_empty = entries.peek().is_none();
            // Whether hidden and backup files count has changed between versions.
            return Ok((is_empty
                || entries.any(|entry| is_plain(&entry.file_name().to_string_lossy())))
            .then_some(!is_empty));
        }
        "PathExistsGlob" => return Ok(glob_exists(&path)),
        "PathIsReadWrite" => if_present(rustix::fs::statvfs(&path).map_err(io::Error::from))?
            .is_some_and(|fs| !fs.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY)),
        "PathIsMountPoint" => {
            let Some(real) = if_present(std::fs::canonicalize(parameter.path()))? else {
                return Ok(Some(false));
            };
            let mounts = procfs::process::Process::new(1)
                .and_then(|init| init.mountinfo())
                .map_err(io::Error::other)?;
            mounts.iter().any(|mount| {
                mount.mount_point.to_string_lossy().replace("\\040", " ") == real.to_string_lossy()
            })
        }
        _ => return Ok(None),
    }))
}

fn glob_exists(pattern: &Path) -> Option<bool> {
    // glob(3) expands braces and has no "**"; the crate is the other way round.
    let pattern =
        pattern.to_str().filter(|pattern| !pattern.contains('{') && !pattern.contains("**"))?;
    let mut is_blind = false;
    for found in glob::glob(pattern).ok()? {
        let is_hidden =
            |path: &Path| !pattern.contains("/.") && path.to_string_lossy().contains("/.");
        match found {
            Ok(path) if !is_hidden(&path) => return Some(true),
            Ok(_) => {}
            Err(_) => is_blind = true,
        }
    }
    (!is_blind).then_some(false)
}

fn text(path: &str) -> io::Result<String> {
    read_up_to(path, 1 << 16).map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// A pattern for the host's name, or one of its IDs.
fn host_name_test(parameter: &str, behaviour: Behaviour) -> io::Result<Option<bool>> {
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    if parameter.len() < 32 || !parameter.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return Ok(matches_glob(&parameter.to_lowercase(), &name));
    }
    let mut ids = vec![text("/etc/machine-id")?];
    if behaviour.condition_host_takes_any_id() {
        ids.push(text("/proc/sys/kernel/random/boot_id")?);
        ids.extend(if_present(text("/sys/class/dmi/id/product_uuid"))?);
        ids.push(name);
    }
    let wanted = parameter.replace('-', "");
    Ok(Some(ids.iter().any(|id| id.replace('-', "").eq_ignore_ascii_case(&wanted))))
}

fn host_test(kind: &str, parameter: &str, around: &ConditionContext) -> io::Result<Option<bool>> {
    let uid = around.manager.uid().unwrap_or(0);
    let uname = rustix::system::uname();
    Ok(match kind {
        "Null" => Some(true),
        "Architecture" => {
            Some(parameter == "native" || parameter == around.info.architecture.keyword())
        }
        "Virtualization" => virtualization(parameter, &around.info),
        "Host" => host_name_test(parameter, around.behaviour)?,
        "KernelCommandLine" => {
            let line = text(if around.info.is_in_container() {
                "/proc/1/cmdline"
            } else {
                "/proc/cmdline"
            })?;
            Some(line.split([' ', '\0']).any(|word| assigns(word, parameter)))
        }
        "Environment" => {
            Some(around.environment.iter().any(|entry| assigns(entry.keyword(), parameter)))
        }
        "KernelVersion" => version_test(&uname.release().to_string_lossy(), parameter),
        "Version" => {
            match parameter.split_at(parameter.find(|c| "<>=!$ ".contains(c)).unwrap_or(0)) {
                ("systemd", wanted) => version_test(&around.info.version.to_string(), wanted),
                ("glibc", _) => None,
                ("kernel", wanted) => version_test(&uname.release().to_string_lossy(), wanted),
                _ => version_test(&uname.release().to_string_lossy(), parameter),
            }
        }
        "OSRelease" => os_release_test(
            &text("/etc/os-release").or_else(|_| text("/usr/lib/os-release"))?,
            parameter,
        ),
        "FirstBoot" => {
            boolean(parameter).map(|wanted| wanted == Path::new("/run/systemd/first-boot").exists())
        }
        "Capability" => {
            let name = parameter.to_lowercase();
            let bit = CAPABILITIES
                .split_whitespace()
                .position(|known| name.strip_prefix("cap_") == Some(known));
            let status = read_up_to("/proc/1/status", 1 << 20)?;
            let bounding =
                field(&status, "CapBnd").and_then(|hex| u64::from_str_radix(hex, 16).ok());
            bit.zip(bounding).map(|(bit, bounding)| bounding >> bit & 1 == 1)
        }
        "User" if parameter == "@system" => Some(uid < 1000),
        "User" => {
            Some(Database::Users.id_of(&parameter.into()).map_err(io::Error::other)? == Some(uid))
        }
        "Group" if uid == 0 => {
            Some(Database::Groups.id_of(&parameter.into()).map_err(io::Error::other)? == Some(0))
        }
        "CPUs" => {
            let count =
                rustix::thread::sched_getaffinity(Some(rustix::process::Pid::INIT))?.count();
            let (accepts, wanted) = operator(parameter).unwrap_or((Ordering::is_ge, parameter));
            wanted.trim().parse().ok().map(|wanted| accepts(count.cmp(&wanted)))
        }
        "Memory"
            if parameter.ends_with(char::is_alphabetic)
                && !around.behaviour.surely_reads_memory_suffixes() =>
        {
            None
        }
        "Memory" => {
            let total = procfs::Meminfo::current().map_err(io::Error::other)?.mem_total;
            let (accepts, wanted) = operator(parameter).unwrap_or((Ordering::is_ge, parameter));
            size(wanted.trim()).map(|wanted| accepts(total.cmp(&wanted)))
        }
        _ => None,
    })
}

pub fn boolean(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Some(true),
        "0" | "no" | "n" | "false" | "f" | "off" => Some(false),
        _ => None,
    }
}

fn virtualization(wanted: &str, info: &ManagerInfo) -> Option<bool> {
    let found = &info.virtualization;
    Some(match (wanted, boolean(wanted)) {
        ("private-users", _) => return None,
        (_, Some(wanted)) => wanted != found.is_empty(),
        ("container", _) => info.is_in_container(),
        ("vm", _) => !found.is_empty() && !info.is_in_container(),
        _ => wanted == found.keyword(),
    })
}

fn assigns(word: &str, wanted: &str) -> bool {
    word == wanted
        || !wanted.contains('=') && word.split_once('=').is_some_and(|(name, _)| name == wanted)
}

fn matches_glob(pattern: &str, text: &str) -> Option<bool> {
    glob::Pattern::new(pattern).ok().map(|pattern| pattern.matches(text))
}

type Accepts = fn(Ordering) -> bool;

fn operator(expression: &str) -> Option<(Accepts, &str)> {
    let operators: [(&str, Accepts); 8] = [
        ("<=", Ordering::is_le),
        (">=", Ordering::is_ge),
        ("==", Ordering::is_eq),
        ("!=", Ordering::is_ne),
        ("<>", Ordering::is_ne),
        ("<", Ordering::is_lt),
        (">", Ordering::is_gt),
        ("=", Ordering::is_eq),
    ];
    operators
        .into_iter()
        .find_map(|(sign, accepts)| Some((accepts, expression.strip_prefix(sign)?)))
}

fn size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T", "P"].iter().position(|suffix| *suffix == &text[digits.len()..])?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

/// Decides only on leading numbers. Past those, systemd's ordering has changed between versions.
fn compare_versions(have: &str, want: &str) -> Option<Ordering> {
    let numbers = |version: &str| -> Vec<u64> {
        let numeric =
            version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        numeric.split('.').map_while(|part| part.parse().ok()).collect()
    };
    let (had, wanted) = (numbers(have), numbers(want));
    let difference =
        had.iter().zip(&wanted).map(|(had, wanted)| had.cmp(wanted)).find(|order| order.is_ne());
    difference.or_else(|| (have == want).then_some(Ordering::Equal)).or_else(|| {
        (had.len() > wanted.len() && have.starts_with(want)).then_some(Ordering::Greater)
    })
}

fn version_test(have: &str, expression: &str) -> Option<bool> {
    let mut words = expression.split_whitespace();
    let mut holds = true;
    while let Some(word) = words.next() {
        holds &= match operator(word) {
            Some((accepts, "")) => accepts(compare_versions(have, words.next()?)?),
            Some((accepts, want)) => accepts(compare_versions(have, want)?),
            None => matches_glob(word, have).filter(|_| !word.contains('$'))?,
        };
    }
    Some(holds)
}

fn os_release_test(file: &str, expressions: &str) -> Option<bool> {
    let mut holds = true;
    for expression in expressions.split_whitespace() {
        let (key, test) = expression.split_at(expression.find(['<', '>', '=', '!', '$'])?);
        let line = file.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let value = line.unwrap_or_default().trim_matches(['"', '\'']);
        holds &= match (
            test.strip_prefix("!="),
            test.strip_prefix('=').filter(|rest| !rest.starts_with('=')),
        ) {
            (Some(want), _) => value != want,
            (_, Some(want)) => value == want,
            _ => version_test(value, test)?,
        };
    }
    Some(holds)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn versions_are_compared_only_where_that_is_certain() {
        assert_eq!(version_test("6.1.0-13-amd64", ">= 5.10 <7"), Some(true));
        assert_eq!(version_test("3.10.0-1160.el7", ">=4.15"), Some(false));
        assert_eq!(version_test("6.1.0-13-amd64", "6.*"), Some(true));
        assert_eq!(version_test("6.1.0-13-amd64", ">6.1.0-9"), None);
        assert_eq!(
            os_release_test("ID=debian\nVERSION_ID=\"12\"\n", "ID=debian VERSION_ID>=11"),
            Some(true)
        );
        assert_eq!(os_release_test("ID=debian\n", "ID!=debian"), Some(false));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn opposite_operators_never_agree(have in "[0-9.a-]{0,8}", want in "[0-9.a-]{1,8}") {
            let (below, rest) = (version_test(&have, &format!("<{want}")), version_test(&have, &format!(">={want}")));
            prop_assert_eq!(below.map(|holds| !holds), rest);
        }

        #[test]
        fn sizes_scale_by_1024(count in 0..1000u64) {
            prop_assert_eq!(size(&format!("{count}G")), Some(count << 30));
            prop_assert_eq!(size(&format!("{count}é")), None);
        }
    }
}
