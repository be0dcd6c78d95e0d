//! Finds the victims of the kernel's OOM killer in the kernel's own messages.
//!
//! systemd names no victim, and on cgroup v1 it does not even learn of the kill. It then logs only
//! that a main process got SIGKILL, or nothing. Times are microseconds since the epoch.

use super::SECOND;
use super::event::EndEvent;
use super::manager_message::{CommandExit, ExitCause};
use super::runs::RunEnding;
use super::unit_endings::Candidate;
use crate::host::{JournalEntry, JournalTopic, Pid, Signal, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::store::journal_record::ProcessRecord;
use crate::text::Text;

/// The most kills that are looked at, newest first.
const KILL_LIMIT: usize = 200;
/// The messages that name the victims' cgroups are read in stretches of this length.
const STRETCH: u64 = 600 * SECOND;
/// The most stretches that are read.
const STRETCH_LIMIT: usize = 10;
/// How long a victim may take to exit, since the kernel has to free its memory first.
const EXIT_TIME: u64 = 5 * SECOND;
/// How late journald may date a kernel message on a host that is short of memory.
const JOURNAL_LAG: u64 = 10 * SECOND;

/// One process that the OOM killer ended.
pub struct OomKill {
    at: u64,
    is_in_this_boot: bool,
    pid: Pid,
    name: Text,
    /// The unit of the nearest cgroup with the memory controller. That is a slice where the kernel
    /// does not say more.
    pub unit: UnitId,
}

impl OomKill {
    /// Returns whether the victim goes by this name or PID.
    pub fn is_of(&self, subject: &str) -> bool {
        ProcessRecord::from_name(self.pid, &self.name).matches_name(subject)
    }

    /// Returns whether the kill is a part of this ending of the unit.
    pub fn belongs_to(&self, unit: &UnitId, ending: &RunEnding) -> bool {
        let killed = Some(CommandExit { setting: None, cause: ExitCause::Killed(Signal::KILL) });
        let has_unexplained_sigkill = ending.exit == killed && ending.client_signal.is_none();
        let looks_like_oom = has_unexplained_sigkill || ending.was_out_of_memory;
        let is_same_unit =
            self.unit == *unit || (self.unit.kind() == UnitKind::Slice && looks_like_oom);
        let may_be_late = looks_like_oom && self.unit == *unit && ending.oom_victims.is_empty();
        let lag = if may_be_late { JOURNAL_LAG } else { SECOND };
        let is_in_time = self.at <= ending.ended_at + lag && ending.began_at <= self.at + EXIT_TIME;
        is_in_time && is_same_unit && ending.job.is_none()
    }

    /// Adds the kill to each candidate that it belongs to. Returns whether there is one.
    pub fn add_to(&self, candidates: &mut [Candidate]) -> bool {
        let own = candidates.iter_mut().filter(|it| self.belongs_to(&it.unit, &it.ending));
        let Some(candidate) = own.min_by_key(|it| it.ending.began_at.abs_diff(self.at)) else {
            return false;
        };
        candidate.ending.was_out_of_memory = true;
        candidate.ending.oom_victims.push((self.pid, self.name.clone()));
        true
    }

    /// Returns the event for a kill that ended no run.
    pub fn into_event(self) -> EndEvent {
        let ended_processes = vec![ProcessRecord::from_name(self.pid, &self.name)];
        let ending = RunEnding {
            began_at: self.at,
            ended_at: self.at,
            is_in_this_boot: self.is_in_this_boot,
            was_out_of_memory: true,
            oom_victims: vec![(self.pid, self.name)],
            ..RunEnding::default()
        };
        EndEvent {
            has_unit_kept_running: true,
            ended_processes,
            ..EndEvent::new(self.unit, ending)
        }
    }
}

/// Returns the kills since a time, newest first.
pub fn since(inquiry: &Inquiry, since: u64) -> Vec<OomKill> {
    let errors = inquiry.journal_entries(JournalTopic::KernelErrors { since }).iter().rev();
    let mut kills: Vec<OomKill> =
        errors.filter(|entry| entry.at >= since).filter_map(parse_kill).take(KILL_LIMIT).collect();
    for same_stretch in
        kills.chunk_by_mut(|a, b| a.at / STRETCH == b.at / STRETCH).take(STRETCH_LIMIT)
    {
        let from = same_stretch[same_stretch.len() - 1].at.saturating_sub(2 * SECOND);
        let entries =
            inquiry.journal_entries(JournalTopic::Kernel { from, to: same_stretch[0].at });
        for kill in same_stretch {
            let earlier = entries.iter().rev().filter(|entry| entry.at <= kill.at);
            let cgroup = earlier.filter_map(parse_summary).find(|(pid, _)| *pid == kill.pid);
            if let Some((_, path)) = cgroup {
                kill.unit = unit_of_cgroup(path);
            }
        }
    }
    kills
}

/// Returns whether the entry is one of the two in which the kernel reports a kill.
pub fn is_about_kill(entry: &JournalEntry) -> bool {
    parse_kill(entry).is_some() || parse_summary(entry).is_some()
}

/// Parses `Out of memory: Killed process 283 (solr) total-vm:...`. Old kernels have no prefix.
fn parse_kill(entry: &JournalEntry) -> Option<OomKill> {
    let (prefix, rest) = entry.text().split_once("Killed process ")?;
    let is_genuine = prefix.is_empty() || prefix.to_lowercase().contains("out of memory");
    if !entry.is_from_kernel() || !is_genuine {
        return None;
    }
    let (pid, rest) = rest.split_once(" (")?;
    let (name, _) = rest.rsplit_once(" total-vm:")?.0.rsplit_once(')')?;
    Some(OomKill {
        at: entry.at,
        is_in_this_boot: entry.monotonic.is_some(),
        pid: pid.parse().ok()?,
        name: name.into(),
        unit: UnitId::root_slice(),
    })
}

/// Returns the PID and the cgroup in `oom-kill:...,task_memcg=/a.slice,task=solr,pid=283,uid=0`.
fn parse_summary(entry: &JournalEntry) -> Option<(Pid, &str)> {
    let text = entry.text().strip_prefix("oom-kill:").filter(|_| entry.is_from_kernel())?;
    let (rest, ids) = text.rsplit_once(",pid=")?;
    let (path, _) = rest.split_once(",task_memcg=")?.1.split_once(",task=")?;
    Some((ids.split(',').next()?.parse().ok()?, path))
}

/// Returns the innermost unit in the path of a cgroup.
fn unit_of_cgroup(path: &str) -> UnitId {
    let mut unit = UnitId::root_slice();
    for name in path.split('/').skip(1) {
        // Only a slice and a user's manager have other units below them.
        let manager = match unit.user_manager() {
            Some(manager) => manager,
            None if unit.kind() == UnitKind::Slice => unit.manager,
            None => break,
        };
        match UnitId::new(manager, name) {
            Some(inner) => unit = inner,
            None => break,
        }
    }
    unit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(transport: &str, message: &str) -> JournalEntry {
        let fields = vec![("_TRANSPORT".into(), transport.into())];
        JournalEntry { message: Some(message.into()), fields, ..JournalEntry::default() }
    }

    #[test]
    fn only_the_kernel_names_a_victim() {
        for message in [
            "Memory cgroup out of memory: Killed process 283 (solr) total-vm:1kB, UID:0",
            "Out of memory: Killed process 283 (solr) total-vm:1kB",
            "Killed process 283 (solr), UID 0, total-vm:1kB",
        ] {
            let kill = parse_kill(&entry("kernel", message)).unwrap();
            assert_eq!((kill.pid, kill.name.as_str()), (283, "solr"));
            assert!(parse_kill(&entry("syslog", message)).is_none());
        }
        let candidate = "Out of memory: Kill process 283 (solr) score 9 or sacrifice child";
        assert!(parse_kill(&entry("kernel", candidate)).is_none());
    }

    #[test]
    fn a_cgroup_leads_to_its_innermost_unit() {
        for (path, unit) in [
            ("/", "-.slice"),
            ("/docker/3f2a", "-.slice"),
            ("/system.slice/agent.service/sub.scope", "agent.service"),
            ("/user.slice/user-7.slice/user@7.service/app.slice/app.service", "7/app.service"),
        ] {
            assert_eq!(unit_of_cgroup(path).qualified(), unit);
        }
    }
}
