//! The files under /proc/PID, as bytes: a name cut at 15 bytes is often not UTF-8, and must not lose us the process.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

use nix::time::{ClockId, clock_gettime};
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::host::{Masks, Pid, ProcessKind, SignalSet, Stat};
use crate::text::Text;

const EXITING_FLAG: u64 = 0x4;
const KERNEL_THREAD_FLAG: u64 = 0x0020_0000;

pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
        || error.raw_os_error() == Some(rustix::io::Errno::SRCH.raw_os_error())
}

/// Starting each lookup at an open /proc saves a seventh of a scan.
fn located(path: &str) -> (BorrowedFd<'static>, &str) {
    static PROC: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc").ok());
    PROC.as_ref()
        .map(File::as_fd)
        .zip(path.strip_prefix("/proc/"))
        .unwrap_or((rustix::fs::CWD, path))
}

pub fn open(path: &str) -> io::Result<File> {
    let (base, rest) = located(path);
    Ok(rustix::fs::openat(base, rest, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
}

pub fn read_up_to(path: &str, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(4096));
    open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// For files that the kernel hands over in a single read, which halves the system calls.
pub fn read_once<'b>(path: &str, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
    let count = open(path)?.read(buffer)?;
    Ok(&buffer[..count])
}

pub fn read_link(path: &str) -> io::Result<Text> {
    let (base, rest) = located(path);
    Ok(rustix::fs::readlinkat(base, rest, Vec::new())?.as_bytes().into())
}

pub fn number<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

/// The number in a link such as `pipe:[123]`.
pub fn bracketed(link: &[u8], kind: &str) -> Option<u64> {
    number(link.strip_prefix(kind.as_bytes())?.strip_prefix(b":[")?.strip_suffix(b"]")?)
}

pub fn namespace(directory: &str, kind: &str) -> Option<u64> {
    bracketed(read_link(&format!("{directory}/ns/{kind}")).ok()?.bytes(), kind)
}

/// PID 1's directory and its namespace of this kind, or our own if those are closed to us.
pub fn as_on_host(kind: &str) -> (&'static str, Option<u64>) {
    match namespace("/proc/1", kind) {
        Some(inode) => ("/proc/1", Some(inode)),
        None => ("/proc/self", namespace("/proc/self", kind)),
    }
}

/// `None` only if this kernel has no such namespaces.
pub fn required_namespace(directory: &str, kind: &str) -> io::Result<Option<u64>> {
    match read_link(&format!("{directory}/ns/{kind}")) {
        Err(_) if namespace("/proc/self", kind).is_none() => Ok(None),
        link => Ok(bracketed(link?.bytes(), kind)),
    }
}

/// The kernel takes a process's files and memory before it is a zombie. That it then has none is no failure to read.
pub fn or_nothing_if_exiting<T: Default>(directory: &str, outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|error| if is_exiting(directory) { Ok(T::default()) } else { Err(error) })
}

fn is_exiting(directory: &str) -> bool {
    let stat = read_up_to(&format!("{directory}/stat"), 4096).unwrap_or_default();
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    let fields: Vec<&[u8]> = after_name.trim_ascii().splitn(8, |byte| *byte == b' ').collect();
    matches!(fields[..], [state, _, _, _, _, _, flags, _] if !matches!(state, b"Z" | b"X") && number::<u64>(flags).is_some_and(|flags| flags & EXITING_FLAG != 0))
}

/// The value of a `Key:\tvalue` line, as in status and fdinfo.
pub fn field<'b>(bytes: &'b [u8], key: &str) -> Option<&'b str> {
    let value = bytes
        .split(|byte| *byte == b'\n')
        .find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"))?;
    Some(str::from_utf8(value).ok()?.trim())
}

pub fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    numbers_in(&open(directory)?)
}

/// From the directory's present position on.
pub fn numbers_in(directory: &File) -> io::Result<Vec<u32>> {
    let (mut numbers, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 16 << 10]);
    let mut entries = rustix::fs::RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) => numbers.extend(number::<u32>(entry.file_name().to_bytes())),
            // Its process has ended.
            Err(rustix::io::Errno::NOENT) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(numbers)
}

/// Costs a tenth of reading stat, and needs no permission.
pub fn cpu_time(pid: Pid) -> Option<u64> {
    const SCHEDULER_CLOCK: i32 = 2;
    let time = clock_gettime(ClockId::from_raw((!i32::try_from(pid).ok()? << 3) | SCHEDULER_CLOCK))
        .ok()?;
    u64::try_from(std::time::Duration::from(time).as_nanos()).ok()
}

pub fn read_stat(pid: Pid) -> io::Result<Stat> {
    let directory = format!("/proc/{pid}");
    // The directory keeps the effective user even when the files in it pass to root.
    let (base, rest) = located(&directory);
    let uid = rustix::fs::statat(base, rest, AtFlags::empty())?.st_uid;
    let mut stat = stat_in(&directory, uid)?;
    if stat.life == ProcessKind::Zombie {
        let others = numbered_entries(&format!("{directory}/task"))?
            .into_iter()
            .filter(|thread| *thread != pid);
        let read =
            |thread| Some((thread, stat_in(&format!("{directory}/task/{thread}"), uid).ok()?));
        if let Some((thread, live)) =
            others.filter_map(read).find(|(_, thread)| thread.life == ProcessKind::Alive)
        {
            stat = Stat {
                name: stat.name,
                start_time: stat.start_time,
                live_thread: Some(thread),
                ..live
            };
        }
    }
    Ok(stat)
}

pub fn stat_in(directory: &str, uid: u32) -> io::Result<Stat> {
    parse_stat(read_once(&format!("{directory}/stat"), &mut [0; 2048])?, uid)
        .ok_or_else(|| io::Error::other("its stat file is malformed"))
}

fn parse_stat(bytes: &[u8], uid: u32) -> Option<Stat> {
    let (open, close) = (
        bytes.iter().position(|byte| *byte == b'(')?,
        bytes.iter().rposition(|byte| *byte == b')')?,
    );
    let mut fields = [&bytes[..0]; 32];
    fields
        .iter_mut()
        .zip(bytes.get(close + 2..)?.split(|byte| *byte == b' '))
        .for_each(|(slot, field)| *slot = field);
    // By their numbers in proc(5).
    let at = |position: usize| number::<u64>(fields[position - 3]);
    let signed = |position: usize| number::<i32>(fields[position - 3]);
    let life = match fields[0] {
        b"Z" | b"X" => ProcessKind::Zombie,
        _ if at(9)? & KERNEL_THREAD_FLAG != 0 => ProcessKind::KernelThread,
        _ => ProcessKind::Alive,
    };
    Some(Stat {
        name: bytes.get(open + 1..close)?.into(),
        ppid: Pid::try_from(signed(4)?).unwrap_or(0),
        uid,
        start_time: at(22)?,
        life,
        session: Pid::try_from(signed(6)?).unwrap_or(0),
        terminal: signed(7)?.cast_unsigned(),
        group: Pid::try_from(signed(5)?).unwrap_or(0),
        foreground: Pid::try_from(signed(8)?).unwrap_or(0),
        masks: Masks {
            blocked: SignalSet(at(32)?),
            ignored: SignalSet(at(33)?),
            caught: SignalSet(at(34)?),
        },
        resident_bytes: at(24)?.saturating_mul(rustix::param::page_size() as u64),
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

        #[test]
        fn a_status_field_is_found_after_any_name(name in "[^\n]{0,15}", value in "[0-9a-f]{16}") {
            let status = format!("Name:\t{name}\nSigIgn:\t{value}\n");
            prop_assert_eq!(field(status.as_bytes(), "SigIgn"), Some(value.as_str()));
        }
    }
}
