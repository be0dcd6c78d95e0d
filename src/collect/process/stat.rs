//! Reads /proc/PID/stat and a process's CPU clock.
//!
//! The file has a parser of its own, because a scan may read it ten thousand times, and because the
//! name in it need not be UTF-8. A property test compares the parser with the `procfs` crate.

use std::io;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::collect::files::parse::parse_number;
use crate::collect::files::proc::{numbered_entries, owner, read_once, read_up_to};
use crate::host::{Host, Masks, Pid, ProcessKind, SignalSet, Stat};

// The numbers of the fields of /proc/PID/stat, as in proc(5).
const STATE: usize = 3;
const PPID: usize = 4;
const PGRP: usize = 5;
const SESSION: usize = 6;
const TTY_NR: usize = 7;
const TPGID: usize = 8;
const FLAGS: usize = 9;
const STARTTIME: usize = 22;
const RSS: usize = 24;
const BLOCKED: usize = 32;
const SIGIGNORE: usize = 33;
const SIGCATCH: usize = 34;

// The kernel's bits in the field FLAGS.
const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x0020_0000;

/// The directory in /proc from which a process's details are read.
#[derive(Clone, Copy, Hash)]
pub struct ProcDir {
    pub pid: Pid,
    /// A thread that is still running, if the main thread has exited. The main thread's own files
    /// are then empty.
    live_thread: Option<Pid>,
}

impl ProcDir {
    /// Returns the directory for a process, going by the stat that the last scan has read.
    pub fn new(host: &Host, pid: Pid) -> Self {
        Self { pid, live_thread: host.stat(pid).and_then(|stat| stat.live_thread) }
    }

    /// Returns the directory's path.
    pub fn path(self) -> String {
        match self.live_thread {
            Some(thread) => format!("/proc/{}/task/{thread}", self.pid),
            None => format!("/proc/{}", self.pid),
        }
    }
}

/// Returns the CPU time that a process has used, in nanoseconds, or `None` if there is no such
/// process. Asking costs a tenth of reading stat, and needs no permission.
pub fn cpu_time(pid: Pid) -> Option<u64> {
    const CPUCLOCK_SCHED: i32 = 2;
    // This is the kernel's encoding of the ID of a process's CPU clock.
    let clock = ClockId::from_raw((!i32::try_from(pid).ok()? << 3) | CPUCLOCK_SCHED);
    u64::try_from(Duration::from(clock_gettime(clock).ok()?).as_nanos()).ok()
}

/// Reads a process's stat. A process whose main thread has exited looks like a zombie, so it is
/// described by another of its threads if one is still running.
pub fn read_stat(pid: Pid) -> io::Result<Stat> {
    let proc_dir = format!("/proc/{pid}");
    // The directory keeps the effective user even when the files in it pass to root.
    let uid = owner(&proc_dir)?;
    let stat = read_stat_in(&proc_dir, uid)?;
    if stat.kind != ProcessKind::Zombie {
        return Ok(stat);
    }

    for thread in numbered_entries(&format!("{proc_dir}/task"))? {
        if thread != pid
            && let Ok(thread_stat) = read_stat_in(&format!("{proc_dir}/task/{thread}"), uid)
            && thread_stat.kind == ProcessKind::Alive
        {
            let Stat { name, start_time, .. } = stat;
            return Ok(Stat { name, start_time, live_thread: Some(thread), ..thread_stat });
        }
    }
    Ok(stat)
}

/// Reads the stat file in a directory. The file does not tell the user, so the caller gives `uid`.
pub fn read_stat_in(proc_dir: &str, uid: u32) -> io::Result<Stat> {
    parse_stat(read_once(&format!("{proc_dir}/stat"), &mut [0; 2048])?, uid)
        .ok_or_else(|| malformed("stat"))
}

/// Reads every field of the stat file in a directory, where [`read_stat_in`] reads only a few.
pub fn read_whole_stat(proc_dir: &str) -> io::Result<procfs::process::Stat> {
    let file = read_up_to(&format!("{proc_dir}/stat"), 4096)?;
    procfs::FromRead::from_read(&file[..]).map_err(|_| malformed("stat"))
}

/// Returns the error for a file in /proc/PID that cannot be parsed.
pub fn malformed(file_name: &str) -> io::Error {
    io::Error::other(format!("its {file_name} file is malformed"))
}

/// Replaces an error by an empty value if the process is exiting. The kernel takes a process's
/// files and memory before the process becomes a zombie, and their absence is no failure to read.
pub fn or_default_if_exiting<T: Default>(proc_dir: &str, outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(_) if is_exiting(proc_dir) => Ok(T::default()),
        outcome => outcome,
    }
}

fn is_exiting(proc_dir: &str) -> bool {
    let file = read_up_to(&format!("{proc_dir}/stat"), 4096).unwrap_or_default();
    StatFields::split(&file).is_some_and(|fields| {
        !fields.is_zombie() && fields.unsigned(FLAGS).is_some_and(|flags| flags & PF_EXITING != 0)
    })
}

/// The unparsed fields of a stat file.
struct StatFields<'a> {
    name: &'a [u8],
    /// The fields from STATE to SIGCATCH. A field that the file lacks is empty.
    after_name: [&'a [u8]; SIGCATCH - STATE + 1],
}

impl<'a> StatFields<'a> {
    fn split(file: &'a [u8]) -> Option<Self> {
        // The name may itself contain brackets and spaces.
        let open = file.iter().position(|byte| *byte == b'(')?;
        let close = file.iter().rposition(|byte| *byte == b')')?;
        let mut fields = Self { name: file.get(open + 1..close)?, after_name: Default::default() };
        let words = file.get(close + 2..)?.split(|byte| *byte == b' ');
        for (field, word) in fields.after_name.iter_mut().zip(words) {
            *field = word;
        }
        Some(fields)
    }

    fn is_zombie(&self) -> bool {
        let [state, ..] = self.after_name;
        matches!(state, b"Z" | b"X")
    }

    fn unsigned(&self, field: usize) -> Option<u64> {
        parse_number(self.after_name[field - STATE])
    }

    fn signed(&self, field: usize) -> Option<i32> {
        parse_number(self.after_name[field - STATE])
    }

    /// Returns a field that holds a PID, with 0 in place of the kernel's -1 for "none".
    fn pid(&self, field: usize) -> Option<Pid> {
        Some(Pid::try_from(self.signed(field)?).unwrap_or(0))
    }
}

fn parse_stat(file: &[u8], uid: u32) -> Option<Stat> {
    let fields = StatFields::split(file)?;
    let kind = if fields.is_zombie() {
        ProcessKind::Zombie
    } else if fields.unsigned(FLAGS)? & PF_KTHREAD != 0 {
        ProcessKind::KernelThread
    } else {
        ProcessKind::Alive
    };
    Some(Stat {
        name: fields.name.into(),
        ppid: fields.pid(PPID)?,
        uid,
        start_time: fields.unsigned(STARTTIME)?,
        kind,
        session: fields.pid(SESSION)?,
        terminal: fields.signed(TTY_NR)?.cast_unsigned(),
        process_group: fields.pid(PGRP)?,
        foreground_group: fields.pid(TPGID)?,
        masks: Masks {
            blocked: SignalSet(fields.unsigned(BLOCKED)?),
            ignored: SignalSet(fields.unsigned(SIGIGNORE)?),
            caught: SignalSet(fields.unsigned(SIGCATCH)?),
        },
        resident_bytes: fields.unsigned(RSS)?.saturating_mul(rustix::param::page_size() as u64),
        live_thread: None,
    })
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn stat_agrees_with_procfs_whatever_the_name(name in prop::collection::vec(prop::sample::select(b"a() \nZ7\xff\xe6".to_vec()), 0..16)) {
            let real = std::fs::read("/proc/self/stat").unwrap();
            let tail = &real[real.iter().rposition(|byte| *byte == b')').unwrap()..];
            let line = [b"1 (", &name[..], tail].concat();
            let (ours, theirs) = (parse_stat(&line, 0).unwrap(), procfs::process::Stat::from_read(&real[..]).unwrap());
            prop_assert_eq!(ours.name.bytes(), &name[..]);
            prop_assert_eq!(
                (ours.ppid, ours.start_time, ours.masks.ignored.0, ours.masks.caught.0, ours.resident_bytes),
                (theirs.ppid.cast_unsigned(), theirs.starttime, theirs.sigignore, theirs.sigcatch, theirs.rss * procfs::page_size())
            );
        }

        #[test]
        fn a_stat_cut_before_its_masks_is_rejected(share in 0.0..0.3f64) {
            let real = std::fs::read("/proc/self/stat").unwrap();
            let kept = real.iter().enumerate().take_while(|(at, _)| (*at as f64) < share * real.len() as f64).count();
            prop_assert!(parse_stat(&real[..kept], 0).is_none());
        }

    }
}
