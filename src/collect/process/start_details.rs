//! Reads the details of a process's start that a service for the process has to repeat, and that
//! cost too much to read for every process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use procfs::process::Stat;

use super::cmdline::read_whole_command_line;
use super::environ::{read_environ, variable, variables};
use super::exec_context::read_stream_file;
use super::stat::{malformed, read_whole_stat};
use super::status::StatusFile;
use crate::collect::files::host_paths::read_regular;
use crate::collect::files::proc::read_link;
use crate::host::program::{ProgramSource, is_interpreter_binary, program_source};
use crate::host::{CommandLine, StandardInput, StartDetails, below_run};
use crate::text::{Text, contains, file_name};

/// How much of a program is searched for the name of a function. A binary's imports come early.
const PROGRAM_SEARCH_BYTES: u64 = 4 << 20;

/// Reads the details of the process with the directory `proc_dir`, such as "/proc/42".
pub fn read_start_details(proc_dir: &str) -> io::Result<StartDetails> {
    let status = StatusFile::read(proc_dir)?;
    let stat = read_whole_stat(proc_dir)?;
    let command = read_whole_command_line(proc_dir)?;
    let environ = read_environ(proc_dir)?;
    // A shell sets `_` to the program that it executes.
    let is_started_by_nice = variable(&environ, "_").is_some_and(|path| file_name(path) == b"nice");
    let uid = status.effective_id("Uid").ok_or_else(|| malformed("status"))?;

    Ok(StartDetails {
        has_split_arguments: original_argument_count(proc_dir, &stat)
            .is_some_and(|count| count != command.args().count()),
        shell_directory: variable(&environ, "PWD")
            .map(Text::from)
            .filter(|path| path.path().is_absolute()),
        scheduling: [cpu_affinity(&status), cpu_scheduling(&stat), io_scheduling(&stat)].concat(),
        adds_nice_itself: stat.nice != 0
            && !is_started_by_nice
            && calls(proc_dir, &command, "nice"),
        looks_at_parent: calls(proc_dir, &command, "getppid"),
        input: read_standard_input(proc_dir, uid),
        runtime_paths: runtime_paths(&environ),
    })
}

/// Returns the `argc` with which the process was started. The kernel put it at the start of the
/// stack, where it stays whatever the program does to the arguments themselves.
fn original_argument_count(proc_dir: &str, stat: &Stat) -> Option<usize> {
    // On a little-endian machine, these four bytes serve for a 32-bit and for a 64-bit process.
    let mut bytes = [0; 4];
    File::open(format!("{proc_dir}/mem")).ok()?.read_exact_at(&mut bytes, stat.startstack).ok()?;
    usize::try_from(u32::from_ne_bytes(bytes)).ok().filter(|count| *count > 0)
}

fn cpu_affinity(status: &StatusFile) -> Vec<String> {
    const KEY: &str = "Cpus_allowed_list";
    let init_status = StatusFile::read("/proc/1").unwrap_or_default();
    match status.field(KEY) {
        Some(cpus) if status.differs_from(&init_status, KEY) => {
            vec![format!("CPUAffinity={}", cpus.replace(',', " "))]
        }
        _ => Vec::new(),
    }
}

fn cpu_scheduling(stat: &Stat) -> Vec<String> {
    // The numbers are SCHED_FIFO and the others in sched(7).
    let policy = match stat.policy {
        Some(1) => "fifo",
        Some(2) => "rr",
        Some(3) => "batch",
        Some(5) => "idle",
        _ => return Vec::new(),
    };
    let mut lines = vec![format!("CPUSchedulingPolicy={policy}")];
    let priority = stat.rt_priority.filter(|priority| *priority > 0);
    lines.extend(priority.map(|priority| format!("CPUSchedulingPriority={priority}")));
    lines
}

/// /proc does not show the I/O class, so `ionice` is asked. It prints one line for each PID, such
/// as "idle" or "best-effort: prio 7".
fn io_scheduling(stat: &Stat) -> Vec<String> {
    let arguments = ["-p", &stat.pid.to_string(), "1"];
    let output = Command::new("/usr/bin/ionice").args(arguments).env_clear().output();
    let text = output.map(|output| Text::from(&output.stdout[..])).unwrap_or_default();
    let [of_process, of_init] = text.as_str().lines().collect::<Vec<_>>()[..] else {
        return Vec::new();
    };
    match of_process.split_once(": prio ") {
        _ if of_process == of_init => Vec::new(),
        Some((class @ ("realtime" | "best-effort"), priority)) => {
            vec![format!("IOSchedulingClass={class}"), format!("IOSchedulingPriority={priority}")]
        }
        None if of_process == "idle" => vec!["IOSchedulingClass=idle".into()],
        _ => Vec::new(),
    }
}

/// Returns whether the process's script mentions a call of the function, or its binary imports that
/// function. An interpreter's binary proves nothing, since it imports whatever a script may call.
fn calls(proc_dir: &str, command: &CommandLine, function: &str) -> bool {
    let words = command.words();
    let (path, mention) = match program_source(&words) {
        ProgramSource::Script(script) => {
            let path = Path::new(proc_dir).join("cwd").join(Text::from(script).path());
            (path, format!("{function}("))
        }
        _ if words.first().is_some_and(|program| is_interpreter_binary(program)) => return false,
        _ => (Path::new(proc_dir).join("exe"), format!("\0{function}\0")),
    };
    let program = read_regular(&path, PROGRAM_SEARCH_BYTES);
    program.is_ok_and(|file| contains(&file.bytes, mention.as_bytes()))
}

fn read_standard_input(proc_dir: &str, uid: u32) -> StandardInput {
    if let Some(file) = read_stream_file(proc_dir, 0, uid) {
        return StandardInput::File(file);
    }
    match read_link(&format!("{proc_dir}/fd/0")) {
        Ok(target) if target.as_str() != "/dev/null" => StandardInput::Other(target),
        _ => StandardInput::Nothing,
    }
}

/// Returns the variables that name something under /run. A value that exists as a file's name is no
/// secret.
fn runtime_paths(environ: &[u8]) -> Vec<(Text, Text)> {
    let variables = variables(environ).map(|(name, value)| (Text::from(name), Text::from(value)));
    variables
        .filter(|(_, value)| below_run(value).is_some())
        .filter(|(_, value)| value.path().exists())
        .collect()
}
