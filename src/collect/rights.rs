//! What restricts a process, who started its program, and where its environment tells it to find code.

use super::details::variables;
use super::mounts::Mounts;
use super::proc_files::{field, namespace, read_link, read_up_to};
use crate::host::Launch;
use crate::text::{Text, file_name, unicode};

/// The variables that name files or directories from which a program loads code.
const SEARCH_VARIABLES: &str = "PATH LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT GCONV_PATH BASH_ENV ENV PYTHONPATH PYTHONHOME PYTHONUSERBASE
    PERL5LIB PERLLIB RUBYLIB GEM_HOME GEM_PATH BUNDLE_GEMFILE NODE_PATH CLASSPATH JAVA_HOME PHPRC HOME";

/// The restrictions that the process has and PID 1 has not, in words. The last two are the `status` files of both.
pub fn confinement(directory: &str, status: &[u8], init_status: &[u8]) -> Vec<Text> {
    let differs =
        |key| field(init_status, key).is_some_and(|init| field(status, key) != Some(init));
    let has_own = |kind| {
        namespace("/proc/1", kind).is_some_and(|init| namespace(directory, kind) != Some(init))
    };
    let is_root = field(status, "Uid").and_then(|ids| ids.split_whitespace().nth(1)) == Some("0");
    let has_only_a_private_tmp = || {
        let (own, host) = (Mounts::read(directory), Mounts::read("/proc/1"));
        own.is_ok_and(|own| host.is_ok_and(|host| own.differ_only_by_a_private_tmp(&host)))
    };
    let mounts = if has_own("mnt") && has_only_a_private_tmp() {
        Launch::PRIVATE_TMP
    } else {
        Launch::OWN_MOUNTS
    };
    let kinds = [
        (differs("NoNewPrivs"), Launch::NO_NEW_PRIVILEGES),
        (differs("Seccomp") || differs("Seccomp_filters"), "a system call filter"),
        (differs("CapBnd"), Launch::BOUNDED),
        (differs("CapAmb"), Launch::AMBIENT),
        (
            is_root && field(status, "CapPrm") != field(status, "CapBnd"),
            "fewer capabilities than root has",
        ),
        (has_own("mnt"), mounts),
        (has_own("net"), "its own network namespace"),
        (has_own("ipc"), "its own IPC namespace"),
        (has_own("uts"), "its own host name"),
        (has_own("cgroup"), "its own cgroup namespace"),
        (has_own("pid"), Launch::OWN_PIDS),
        (has_own("user"), Launch::OWN_USERS),
    ];
    let found = kinds.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words.into());
    found.chain(security_label(directory)).collect()
}

/// The SELinux or AppArmor label that confines the process, unless its program would get that label again.
fn security_label(directory: &str) -> Option<Text> {
    let label_of = |directory: &str| {
        let label = read_up_to(&format!("{directory}/attr/current"), 4096).ok()?;
        Some(unicode(&label).trim_end_matches(['\0', '\n']).to_owned())
    };
    let (label, program) = (label_of(directory)?, read_link(&format!("{directory}/exe")).ok()?);
    // AppArmor attaches a profile by the path of the program, and adds the profile's mode in brackets.
    let profile = label.split(" (").next()?;
    let is_the_programs = file_name(profile.as_bytes()) == file_name(program.bytes());
    let confines = !label.contains("unconfined")
        && !label.contains(":initrc_t:")
        && Some(&label) != label_of("/proc/1").as_ref();
    (confines && !is_the_programs).then(|| format!("the security label {label}").into())
}

/// `None` for a 32-bit process, whose auxiliary vector has another layout.
pub fn first_ids(directory: &str) -> Option<(u32, u32)> {
    const AT_UID: usize = 11;
    const AT_EUID: usize = 12;
    const AT_GID: usize = 13;
    let vector = read_up_to(&format!("{directory}/auxv"), 4096).ok()?;
    let words: Vec<usize> =
        vector.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect();
    let value = |key| u32::try_from(words.chunks_exact(2).find(|pair| pair[0] == key)?[1]).ok();
    value(AT_EUID).and(value(AT_UID).zip(value(AT_GID)))
}

pub fn search_paths(environment: &[u8]) -> Vec<(Text, Text)> {
    let is_searched =
        |name: &[u8]| SEARCH_VARIABLES.split_whitespace().any(|known| known.as_bytes() == name);
    let mut places = Vec::new();
    for (name, value) in
        variables(environment).filter(|(name, value)| is_searched(name) && !value.is_empty())
    {
        let is_a_separator = |byte: &u8| *byte == b':' || *byte == b' ' && name == b"LD_PRELOAD";
        places
            .extend(value.split(is_a_separator).take(100).map(|place| (name.into(), place.into())));
    }
    places
}
