//! Finds the commands that are asking systemd for a job, for `unitscope watch`. The scan has to be
//! quick, because a `systemctl` that has queued a job may exit at any moment.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::blocking::read_each;
use super::cgroups::Hierarchy;
use super::files::parse::{field_value, parse_number};
use super::files::proc::{numbered_entries, read_once, read_up_to};
use super::process::cmdline::read_command_line;
use super::process::stat::read_stat;
use crate::host::known_programs::SYSTEMD_CLIENTS;
use crate::host::{CommandLine, Pid, Stat, UnitId};

/// How many of the most recently assigned PIDs are tried before all of /proc is listed.
const RECENT_PIDS: Pid = 48;
/// The most processes in a chain of a process and its ancestors.
const CHAIN_LIMIT: usize = 16;
/// The value of /proc/PID/loginuid for a process that belongs to no login.
const NO_LOGIN_UID: u32 = u32::MAX;

/// All that is recorded of a short-lived process, read in one go.
pub struct ProcessSample {
    pub pid: Pid,
    pub stat: Stat,
    pub command: CommandLine,
    pub unit: UnitId,
    pub real_uid: u32,
    /// The user who logged in, whatever su or sudo has done since.
    pub login_uid: Option<u32>,
    /// Whether the executable belongs to root, and its file name begins with the process's name.
    /// Any process can give itself a name such as "systemctl", so the name alone proves nothing.
    pub has_trusted_executable: bool,
    /// Whether the process is in a PID namespace of its own, where it speaks to another systemd.
    pub is_in_container: bool,
}

/// A scanner, which remembers the processes that are known to be no clients.
#[derive(Clone)]
pub struct ClientScanner {
    hierarchy: Hierarchy,
    other_pids: FxHashSet<Pid>,
}

impl ClientScanner {
    /// Returns a scanner that knows the present processes, so that its next scan is quick.
    pub fn new(hierarchy: Hierarchy) -> Self {
        let mut scanner = Self { hierarchy, other_pids: FxHashSet::default() };
        scanner.scan();
        scanner
    }

    /// Returns a chain for each client other than ourselves. A chain holds the process and then its
    /// ancestors, without PID 1. The newest PIDs are read first.
    pub fn scan(&mut self) -> Vec<Vec<ProcessSample>> {
        let last_pid = last_assigned_pid().unwrap_or(0);
        let recent = last_pid.saturating_sub(RECENT_PIDS)..=last_pid;
        let recent_clients = recent.clone().rev().filter(|pid| is_client(*pid));
        let mut chains = sample_chains(&self.hierarchy, recent_clients.collect());

        // A recent process may yet execute a client, so it is not remembered.
        let older = numbered_entries("/proc").unwrap_or_default().into_iter();
        let (others, clients): (Vec<Pid>, Vec<Pid>) = older
            .filter(|pid| !recent.contains(pid))
            .partition(|pid| self.other_pids.contains(pid) || !is_client(*pid));
        self.other_pids = others.into_iter().collect();
        chains.extend(sample_chains(&self.hierarchy, clients));
        chains
    }
}

/// Returns the PID that the kernel assigned last, which is the last field of /proc/loadavg.
fn last_assigned_pid() -> Option<Pid> {
    let mut buffer = [0; 128];
    let line = read_once("/proc/loadavg", &mut buffer).ok()?;
    parse_number(line.trim_ascii().rsplit(|byte| *byte == b' ').next()?)
}

fn is_client(pid: Pid) -> bool {
    // Our own threads have IDs under /proc too.
    read_once(&format!("/proc/{pid}/comm"), &mut [0; 32])
        .is_ok_and(|name| SYSTEMD_CLIENTS.contains(name.trim_ascii_end()))
        && !Path::new(&format!("/proc/self/task/{pid}")).exists()
}

/// Samples each process with its ancestors. A chain whose read blocks is left out.
fn sample_chains(hierarchy: &Hierarchy, pids: Vec<Pid>) -> Vec<Vec<ProcessSample>> {
    let hierarchy = hierarchy.clone();
    let chains = read_each("caller", pids, move |pid| {
        let chain =
            std::iter::successors(sample(&hierarchy, *pid), |child| match child.stat.ppid {
                0 | 1 => None,
                parent => sample(&hierarchy, parent),
            });
        chain.take(CHAIN_LIMIT).collect()
    });
    chains.into_iter().filter_map(|(_, chain)| chain).collect()
}

/// Reads one process, or returns `None` if it has ended or cannot be read.
fn sample(hierarchy: &Hierarchy, pid: Pid) -> Option<ProcessSample> {
    let proc_dir = format!("/proc/{pid}");
    let stat = read_stat(pid).ok()?;
    let command = read_command_line(&mut Vec::new(), &proc_dir).ok()?;
    let exe_link = format!("{proc_dir}/exe");
    let is_trusted = std::fs::metadata(&exe_link).is_ok_and(|file| file.uid() == 0)
        && std::fs::read_link(&exe_link).is_ok_and(|path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(stat.name.bytes()))
        });
    let status = read_up_to(&format!("{proc_dir}/status"), 4096).ok()?;
    let login_uid = read_up_to(&format!("{proc_dir}/loginuid"), 16).unwrap_or_default();
    Some(ProcessSample {
        pid,
        stat,
        command,
        unit: hierarchy.locate_process(pid).ok()?.unit,
        real_uid: field_value(&status, "Uid")?.split_whitespace().next()?.parse().ok()?,
        login_uid: parse_number(&login_uid).filter(|uid| *uid != NO_LOGIN_UID),
        has_trusted_executable: is_trusted,
        is_in_container: field_value(&status, "NSpid")
            .is_some_and(|pids| pids.split_whitespace().count() > 1),
    })
}
