//! The readers for `unitscope watch`, which records who stops units and which processes end. It has
//! to cost next to nothing while nothing happens. It must also be quick when something does,
//! because a `systemctl` that has queued a job may exit at any moment.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::blocking::read_each;
use super::cgroups::Hierarchy;
use super::collector::Collector;
use super::files::parse::{field_value, parse_number};
use super::files::proc::{numbered_entries, read_once, read_up_to};
use super::machine::clock::read_clock;
use super::process::cmdline::read_command_line;
use super::process::scan::ScanDepth;
use super::process::stat::{cpu_time, read_stat};
use crate::host::{CommandLine, Manager, Pid, Stat, UnitId};
use crate::systemd::ManagerSignal;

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
}

impl Collector {
    /// Returns a chain for each process, other than ourselves, whose name `is_wanted`. A chain
    /// holds the process and then its ancestors, without PID 1. The newest PIDs are read first.
    pub fn sample_with_ancestors(&self, is_wanted: fn(&[u8]) -> bool) -> Vec<Vec<ProcessSample>> {
        let is_match = |pid| Some(pid) != self.host.machine.own_pid && has_name(pid, is_wanted);
        let last_pid = last_assigned_pid().unwrap_or(0);
        let recent = last_pid.saturating_sub(RECENT_PIDS)..=last_pid;
        let recent_matches = recent.clone().rev().filter(|pid| is_match(*pid));
        let mut chains = sample_chains(&self.hierarchy, recent_matches.collect());

        // Among the other PIDs, a process that is already known under another name is not read.
        let mut older = numbered_entries("/proc").unwrap_or_default();
        older.retain(|pid| {
            !recent.contains(pid)
                && self.host.stat(*pid).is_none_or(|stat| is_wanted(stat.name.bytes()))
                && is_match(*pid)
        });
        chains.extend(sample_chains(&self.hierarchy, older));
        chains
    }

    /// Reads only the processes that have come or gone. With `is_thorough` this is a full scan,
    /// which also notices the processes that have moved or changed.
    pub fn notice_forks_and_exits(&mut self, is_thorough: bool) {
        self.host.clock = read_clock();
        // A watch runs for a long time, so the details that were read on demand are not left to
        // pile up.
        self.host.files.clear();
        self.host.aliases.clear();
        self.pids_with_facts.retain(|pid| self.host.processes.contains_key(pid));
        let listed = match numbered_entries("/proc") {
            Ok(listed) if !is_thorough => listed,
            _ => return self.scan(ScanDepth::CgroupsAndProc),
        };

        let mut new_or_gone: Vec<Pid> =
            listed.iter().copied().filter(|pid| self.host.process(*pid).is_none()).collect();
        // If as many known processes are listed as the host has, none has ended.
        let still_there = listed.len() - new_or_gone.len();
        if still_there < self.host.processes.len() {
            let listed: FxHashSet<Pid> = listed.into_iter().collect();
            new_or_gone.extend(self.host.processes.keys().filter(|pid| !listed.contains(pid)));
        }
        if !new_or_gone.is_empty() {
            self.reread(new_or_gone);
        }
    }

    /// Reads again those of the processes whose CPU clock has moved, and notes their units as
    /// changed.
    pub fn reread_if_active(&mut self, pids: &[Pid]) {
        let mut active = Vec::new();
        for process in pids.iter().filter_map(|pid| self.host.process(*pid)) {
            if process.cpu_time != cpu_time(process.pid) {
                active.push(process.pid);
                self.changed_units.push(process.unit.clone());
            }
        }
        if !active.is_empty() {
            self.reread(active);
        }
    }

    /// Returns what the managers have signalled, after waiting up to `timeout` for the first
    /// signal.
    pub fn wait_for_signals(&mut self, timeout: Duration) -> Vec<(Manager, ManagerSignal)> {
        self.connections.wait_for_signals(timeout)
    }

    /// Returns whether the connection to PID 1 is up.
    pub fn is_connected(&mut self) -> bool {
        self.connections.is_up(Manager::System)
    }
}

/// Returns the PID that the kernel assigned last, which is the last field of /proc/loadavg.
fn last_assigned_pid() -> Option<Pid> {
    let mut buffer = [0; 128];
    let line = read_once("/proc/loadavg", &mut buffer).ok()?;
    parse_number(line.trim_ascii().rsplit(|byte| *byte == b' ').next()?)
}

fn has_name(pid: Pid, is_wanted: fn(&[u8]) -> bool) -> bool {
    read_once(&format!("/proc/{pid}/comm"), &mut [0; 32])
        .is_ok_and(|name| is_wanted(name.trim_ascii_end()))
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
    })
}
