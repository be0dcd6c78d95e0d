//! The text of the cells in a table of processes, which the commands and the screen share.

use std::time::Duration;

use crate::host::program::{ProgramSource, program_source};
use crate::host::{Host, Pid, Stat};
use crate::text::{escape_unprintable, file_name, words};

/// A process that is deeper in its tree than this is indented no further.
const MAX_INDENT_DEPTH: u32 = 8;

/// The most characters of a user's name that a cell shows.
const USER_NAME_LIMIT: usize = 10;

/// The most bytes that one character takes in UTF-8.
const MAX_CHARACTER_BYTES: usize = 4;

/// How many characters beyond its limit [`short_command_line`] takes from a command line, so that
/// the line still fills its column once the executable's directory has been removed.
const DIRECTORY_ALLOWANCE: usize = 200;

/// Applies `format` to what /proc says about a process, or returns "?" if that has not been read.
pub fn format_from_stat(host: &Host, pid: Pid, format: impl FnOnce(&Stat) -> String) -> String {
    host.stat(pid).map_or_else(|| "?".into(), format)
}

/// Formats the PID of a process's parent.
pub fn format_parent(host: &Host, pid: Pid) -> String {
    format_from_stat(host, pid, |stat| stat.ppid.to_string())
}

/// Formats the name of a process's user, cut to the width of its column.
pub fn format_user(host: &Host, pid: Pid) -> String {
    format_from_stat(host, pid, |stat| {
        words::truncate(&host.machine.user_name(stat.uid), USER_NAME_LIMIT)
    })
}

/// Formats an age in minutes, hours or days. Seconds are not shown, since they would change the
/// screen at every refresh.
pub fn format_age(elapsed: Duration) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const TWO_DAYS: u64 = 2 * DAY;
    match elapsed.as_secs() {
        0..MINUTE => "<1m".into(),
        seconds @ MINUTE..HOUR => format!("{}m", seconds / MINUTE),
        seconds @ HOUR..TWO_DAYS => format!("{}h", seconds / HOUR),
        seconds => format!("{}d", seconds / DAY),
    }
}

/// Formats an amount of memory, as in "12M" or "1.5G". Below 1000G it takes at most four columns.
pub fn format_memory(bytes: u64) -> String {
    // These are in kibibytes. Each limit is about where its format would need a fifth column: at
    // "1000K", and once rounding gives "1000M" or "10.0G".
    const MIB: u64 = 1 << 10;
    const GIB: u64 = 1 << 20;
    const KIB_LIMIT: u64 = 1000;
    const MIB_LIMIT: u64 = 1000 * MIB - MIB / 2;
    const DECIMAL_GIB_LIMIT: u64 = 10_400_000;
    let kibibytes = bytes / 1024;
    match kibibytes {
        0..KIB_LIMIT => format!("{kibibytes}K"),
        KIB_LIMIT..MIB_LIMIT => format!("{}M", (kibibytes + MIB / 2) / MIB),
        MIB_LIMIT..DECIMAL_GIB_LIMIT => format!("{:.1}G", kibibytes as f64 / GIB as f64),
        _ => format!("{}G", (kibibytes + GIB / 2) / GIB),
    }
}

/// Formats a share of the CPU, or returns "-" until the two samples that a rate needs are taken.
pub fn format_cpu(host: &Host, cpu_percent: f32) -> String {
    if host.has_cpu_rates { format!("{cpu_percent:.0}%") } else { "-".into() }
}

/// Formats the ports that a process listens on: ":80", or ":80+2" if there are two more.
///
/// Returns "?" if the process's descriptors could not be read.
pub fn format_ports(host: &Host, pid: Pid) -> String {
    match host.listening_ports(pid)[..] {
        [] if host.process(pid).is_some_and(|process| process.descriptors.failure().is_some()) => {
            "?".into()
        }
        [] => String::new(),
        [only] => format!(":{only}"),
        [first, ref rest @ ..] => format!(":{first}+{}", rest.len()),
    }
}

/// Returns a process's command line, escaped and cut to `limit` characters.
///
/// If the command line is empty or unread, the program's name stands in brackets, as in `ps`.
pub fn command_line(host: &Host, pid: Pid, limit: usize) -> String {
    let Some(process) = host.process(pid) else {
        return "(ended)".into();
    };
    match process.command.outcome() {
        Some(Ok(command)) if !command.raw.is_empty() => {
            // One character beyond the limit is enough to tell that the line must be cut.
            let bytes = command.raw.bytes().iter().take((limit + 1) * MAX_CHARACTER_BYTES);
            // /proc separates the arguments with NUL bytes.
            let spaced: Vec<u8> = bytes.map(|byte| if *byte == 0 { b' ' } else { *byte }).collect();
            words::truncate(&escape_unprintable(spaced.trim_ascii_end()), limit)
        }
        Some(Err(why)) => format!("[{}] (unknown: {why})", host.program(pid)),
        _ => format!("[{}]", host.program(pid)),
    }
}

/// Returns a command line for a narrow column, where a long path or a class path would hide the
/// program.
///
/// A line of more than `limit` characters loses its executable's directory, or becomes
/// "script (interpreter)". The result can still be longer than `limit`.
pub fn short_command_line(host: &Host, pid: Pid, limit: usize) -> String {
    let full_line = command_line(host, pid, limit + DIRECTORY_ALLOWANCE);
    if full_line.chars().count() <= limit {
        return full_line;
    }

    let command = host.process(pid).and_then(|process| process.command.get());
    let arguments = command.map(|command| command.words()).unwrap_or_default();
    let executable = arguments.first().copied().unwrap_or_default();
    let executable_name = file_name(executable);
    if matches!(program_source(&arguments), ProgramSource::Script(_) | ProgramSource::Module(_)) {
        return format!("{} ({})", host.name(pid), escape_unprintable(executable_name));
    }
    let directory = escape_unprintable(&executable[..executable.len() - executable_name.len()]);
    full_line.strip_prefix(&*directory).unwrap_or(&full_line).to_owned()
}

/// Returns what stands before the command of a container's monitor, or of a container's first
/// process that has no scope of its own, as in "web: ". Any other process has no prefix.
pub fn container_prefix(host: &Host, pid: Pid) -> String {
    let has_own_scope =
        || host.process(pid).is_some_and(|it| host.container_in_scope(&it.unit).is_some());
    let mut containers = host.known_containers().iter();
    let container = containers.find(|it| it.monitor == pid || (it.init == pid && !has_own_scope()));
    container.map(|container| format!("{}: ", container.name)).unwrap_or_default()
}

/// Returns the indent and the "└" that show how deep a process is in its tree. A root has neither.
///
/// Beyond the deepest indent, the depth is given as a number.
pub fn branch_prefix(depth: u32) -> String {
    match depth {
        0 => String::new(),
        1..=MAX_INDENT_DEPTH => format!("{}└ ", "  ".repeat(depth as usize - 1)),
        _ => format!("{}└ ({depth}) ", "  ".repeat(MAX_INDENT_DEPTH as usize)),
    }
}
