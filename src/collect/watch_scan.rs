//! Readers for `watch`, which has to cost next to nothing while nothing happens, and to be quick when something does.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::details::read_command;
use super::guard::read_each;
use super::proc_files::{cpu_time, field, number, numbered_entries, read_once, read_up_to};
use super::{Collector, cgroups, read_clock, read_stat};
use crate::host::{CommandLine, Manager, Pid, Stat, UnitId};
use crate::systemd::ManagerSignal;

/// How many of the latest PIDs to try before listing all.
const LATEST: Pid = 48;
const ANCESTOR_LIMIT: usize = 16;

/// A process, read in one go.
pub struct ProcessSample {
    pub pid: Pid,
    pub stat: Stat,
    pub command: CommandLine,
    pub unit: UnitId,
    pub real_uid: u32,
    pub login_uid: Option<u32>,
    /// Its executable belongs to root and bears the process's name.
    pub is_roots_program: bool,
}

fn latest_pid() -> Option<Pid> {
    let mut buffer = [0; 128];
    number(
        read_once("/proc/loadavg", &mut buffer)
            .ok()?
            .trim_ascii()
            .rsplit(|byte| *byte == b' ')
            .next()?,
    )
}

fn is_named(pid: Pid, is_wanted: fn(&[u8]) -> bool) -> bool {
    read_once(&format!("/proc/{pid}/comm"), &mut [0; 32])
        .is_ok_and(|name| is_wanted(name.trim_ascii_end()))
}

fn sight(hierarchy: &cgroups::Hierarchy, pid: Pid) -> Option<ProcessSample> {
    let directory = format!("/proc/{pid}");
    let (stat, command) = (read_stat(pid).ok()?, read_command(&mut Vec::new(), &directory).ok()?);
    let executable = format!("{directory}/exe");
    let is_roots_program = std::fs::metadata(&executable).is_ok_and(|file| file.uid() == 0)
        && std::fs::read_link(&executable).is_ok_and(|path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(stat.name.bytes()))
        });
    let status = read_up_to(&format!("{directory}/status"), 4096).ok()?;
    let login_uid =
        read_up_to(&format!("{directory}/loginuid"), 16).ok().and_then(|text| number(&text));
    Some(ProcessSample {
        pid,
        unit: hierarchy.place_of(pid).ok()?.unit,
        real_uid: field(&status, "Uid")?.split_whitespace().next()?.parse().ok()?,
        login_uid: login_uid.filter(|uid| *uid != u32::MAX),
        is_roots_program,
        stat,
        command,
    })
}

impl Collector {
    /// Each process whose name `is_wanted`, followed by its ancestors.
    pub fn sight(&self, is_wanted: fn(&[u8]) -> bool) -> Vec<Vec<ProcessSample>> {
        let lines_of = |pids: Vec<Pid>| {
            let hierarchy = self.hierarchy.clone();
            let read = move |(): &mut (), pid: &Pid| {
                let parent = |child: &ProcessSample| {
                    sight(&hierarchy, Some(child.stat.ppid).filter(|ppid| *ppid > 1)?)
                };
                std::iter::successors(sight(&hierarchy, *pid), parent)
                    .take(ANCESTOR_LIMIT)
                    .collect::<Vec<_>>()
            };
            read_each("caller", pids, read).into_iter().filter_map(|(_, line)| line)
        };
        let is_another =
            |pid: &Pid| Some(*pid) != self.host.machine.caller && is_named(*pid, is_wanted);
        let latest = latest_pid().map_or(0..=0, |last| last.saturating_sub(LATEST)..=last);
        let mut lines: Vec<_> =
            lines_of(latest.clone().rev().filter(is_another).collect()).collect();
        let mut others = numbered_entries("/proc").unwrap_or_default();
        others.retain(|pid| {
            !latest.contains(pid)
                && self.host.stat(*pid).is_none_or(|stat| is_wanted(stat.name.bytes()))
                && is_another(pid)
        });
        lines.extend(lines_of(others));
        lines
    }

    /// Reads only the processes that have come or gone, unless `is_thorough`.
    pub fn notice_forks_and_exits(&mut self, is_thorough: bool) {
        self.host.clock = read_clock();
        self.host.files.clear();
        self.host.aliases.clear();
        self.detailed.retain(|pid| self.host.processes.contains_key(pid));
        let Some(listed) = numbered_entries("/proc").ok().filter(|_| !is_thorough) else {
            return self.scan(true);
        };
        let mut pids: Vec<Pid> =
            listed.iter().copied().filter(|pid| self.host.process(*pid).is_none()).collect();
        if listed.len() - pids.len() < self.host.processes.len() {
            let listed: FxHashSet<Pid> = listed.into_iter().collect();
            pids.extend(self.host.processes.keys().filter(|pid| !listed.contains(pid)));
        }
        if !pids.is_empty() {
            self.reread(pids);
        }
    }

    pub fn reread_those_that_ran(&mut self, pids: &[Pid]) {
        let has_run = |pid: &Pid| {
            self.host
                .process(*pid)
                .filter(|process| process.cpu_time != cpu_time(*pid))
                .map(|process| (*pid, process.unit.clone()))
        };
        let (pids, units): (Vec<Pid>, Vec<UnitId>) = pids.iter().filter_map(has_run).unzip();
        if !pids.is_empty() {
            self.changed.extend(units);
            self.reread(pids);
        }
    }

    /// Waits until a manager signals, for up to `patience`.
    pub fn overhear(&mut self, patience: Duration) -> Vec<(Manager, ManagerSignal)> {
        self.connections.overhear(patience)
    }

    pub fn is_connected(&mut self) -> bool {
        self.connections.get(Manager::System).is_ok()
    }
}
