//! Reads how a process was started, as far as /proc still shows it. The result is what it would
//! take to start the process again, for example as a service of its own.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::str::FromStr;

use procfs::process::StatFlags;
use rustix::fs::Mode;
use rustix::thread::CapabilitySet;

use super::cmdline::{COMMAND_LIMIT, read_whole_command_line};
use super::confinement::read_confinement;
use super::environ::{code_search_paths, read_environ, variables};
use super::limits::read_resource_limits;
use super::start_paths::StartClues;
use super::stat::{malformed, read_whole_stat};
use super::status::StatusFile;
use crate::collect::files::host_paths::{file_key, file_key_at};
use crate::collect::files::parse::parse_number;
use crate::collect::files::proc::{read_link, read_up_to};
use crate::collect::machine::accounts::{find_user, supplementary_groups};
use crate::host::{ExecContext, StreamFile};

/// Reads how the process with the directory `proc_dir`, such as "/proc/42", was started.
pub fn read_exec_context(proc_dir: &str) -> io::Result<ExecContext> {
    let status = StatusFile::read(proc_dir)?;
    let command = read_whole_command_line(proc_dir)?;
    let stat = read_whole_stat(proc_dir)?;
    let environ = read_environ(proc_dir)?;
    // PID 1 is the baseline: a restriction that it has too would apply to any service.
    let init_status = StatusFile::read("/proc/1").unwrap_or_default();
    let root_directory = read_link(&format!("{proc_dir}/root")).ok();
    let exe_link = format!("{proc_dir}/exe");

    let uid = status.effective_id("Uid").ok_or_else(|| malformed("status"))?;
    let ambient_set = status.bits("CapAmb").unwrap_or(0);
    let is_bounded = status.differs_from(&init_status, "CapBnd");
    let has_file_capabilities =
        rustix::fs::getxattr(&exe_link, "security.capability", &mut [0; 64]).is_ok();
    let binds_any_port = uid == 0
        || has_file_capabilities
        || ambient_set & CapabilitySet::NET_BIND_SERVICE.bits() != 0;

    let clues = StartClues::read(proc_dir, &command, &environ)?;
    let script = clues.find_script();
    let forked_itself = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
    // A fork whose parent runs the same program is only a worker. Any other fork has put itself in
    // the background.
    let has_daemonised =
        forked_itself && file_key_at(format!("/proc/{}/exe", stat.ppid)) != file_key_at(&exe_link);
    let pid_file = match status.numbers("Tgid").next() {
        Some(pid) if has_daemonised => clues.find_pid_file(pid),
        _ => None,
    };

    Ok(ExecContext {
        interpreter_word_count: script.as_ref().map_or(0, |script| script.interpreter_word_count),
        start_path: script.map(|script| script.path).or_else(|| clues.find_executable()),
        pid_file,
        start_directory: clues.started_in,
        outputs: [1, 2].into_iter().filter_map(|fd| read_stream_file(proc_dir, fd, uid)).collect(),
        // A shorter command line is already stored in full with the process.
        whole_command: Some(command).filter(|command| command.raw.bytes().len() >= COMMAND_LIMIT),
        uid,
        gid: status.effective_id("Gid").ok_or_else(|| malformed("status"))?,
        is_setid: ["Uid", "Gid"].iter().any(|key| status.real_id(key) != status.effective_id(key)),
        // The files in /proc/PID pass to root when a process changes its IDs. File capabilities
        // have the same effect without any such change.
        is_undumpable: !has_file_capabilities
            && fs::metadata(format!("{proc_dir}/environ"))?.uid() != uid,
        groups: status.numbers("Groups").collect(),
        account_groups: find_user(&uid.to_string().into())
            .map(|user| supplementary_groups(&user.name))
            .unwrap_or_default(),
        lowest_bindable_port: if binds_any_port { 0 } else { lowest_unprivileged_port() },
        bounding_set: if is_bounded { status.bits("CapBnd") } else { None },
        ambient_set,
        no_new_privileges: status.differs_from(&init_status, "NoNewPrivs"),
        umask: status.field("Umask").and_then(|octal| u32::from_str_radix(octal, 8).ok()),
        nice: i32::try_from(stat.nice).unwrap_or(0),
        oom_score_adjust: read_number(&format!("{proc_dir}/oom_score_adj")).unwrap_or(0),
        is_fork_without_exec: forked_itself,
        limits: read_resource_limits(proc_dir)?,
        environment_names: variables(&environ).map(|(name, _)| name.into()).collect(),
        root_directory: root_directory.filter(|root| root.as_str() != "/"),
        confinement: read_confinement(proc_dir, &status, &init_status),
        ids_at_exec: read_ids_at_exec(proc_dir),
        search_paths: code_search_paths(&environ),
    })
}

fn read_number<T: FromStr>(path: &str) -> Option<T> {
    parse_number(read_up_to(path, 32).ok()?.trim_ascii())
}

fn lowest_unprivileged_port() -> u16 {
    read_number("/proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap_or(1024)
}

/// Returns the real user and group that the process had when its program started, from the
/// auxiliary vector. Returns `None` for a 32-bit process, whose vector has another layout.
fn read_ids_at_exec(proc_dir: &str) -> Option<(u32, u32)> {
    const AT_UID: usize = 11;
    const AT_EUID: usize = 12;
    const AT_GID: usize = 13;
    let auxv = read_up_to(&format!("{proc_dir}/auxv"), 4096).ok()?;
    let words: Vec<usize> =
        auxv.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect();
    let [uid, effective_uid, gid] = [AT_UID, AT_EUID, AT_GID]
        .map(|key| u32::try_from(words.chunks_exact(2).find(|pair| pair[0] == key)?[1]).ok());
    // The effective user is looked for only as a further check on the layout.
    effective_uid?;
    uid.zip(gid)
}

/// Describes one of the three standard descriptors, if it is for a regular file whose path still
/// leads to that file. `uid` is the process's effective user.
pub(super) fn read_stream_file(proc_dir: &str, fd: u32, uid: u32) -> Option<StreamFile> {
    let link = format!("{proc_dir}/fd/{fd}");
    let path = read_link(&link).ok()?;
    let file = fs::metadata(&link).ok().filter(Metadata::is_file)?;
    // The link's own mode tells how the file was opened.
    let access = Mode::from_raw_mode(fs::symlink_metadata(&link).ok()?.mode());
    let needed = if fd == 0 { Mode::RUSR } else { Mode::WUSR };
    if !access.contains(needed) || file_key_at(path.path()) != Some(file_key(&file)) {
        return None;
    }
    Some(StreamFile {
        fd,
        has_root_only_path: path.path().ancestors().skip(1).all(is_writable_only_by_root),
        is_owned_by_user: file.uid() == uid,
        path,
    })
}

fn is_writable_only_by_root(directory: &Path) -> bool {
    fs::symlink_metadata(directory).is_ok_and(|file| file.uid() == 0 && file.mode() & 0o022 == 0)
}
