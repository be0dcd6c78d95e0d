//! Reads /proc/PID/cmdline. The kernel copies this file out of the process's memory, so the read
//! blocks if the process is stuck.

use std::io;

use crate::collect::files::proc::{read_link, read_once, read_up_to};
use crate::host::CommandLine;
use crate::host::program::is_named_by_working_directory;

/// How much of a command line is normally read. There is room for a Java class path, after which
/// comes the class that names the program.
pub const COMMAND_LIMIT: usize = 32 << 10;
/// The kernel's own limit on a process's arguments and environment together.
pub const ARG_MAX: usize = 6 << 20;

/// Reads a command line up to [`COMMAND_LIMIT`]. `buffer` is scratch space that serves many calls.
pub fn read_command_line(buffer: &mut Vec<u8>, proc_dir: &str) -> io::Result<CommandLine> {
    buffer.resize(COMMAND_LIMIT, 0);
    let raw = read_once(&format!("{proc_dir}/cmdline"), buffer)?;
    let mut command = CommandLine {
        raw: raw.into(),
        is_truncated: raw.len() == COMMAND_LIMIT,
        working_directory: None,
    };
    // A script with a generic name, such as `start.jar`, is shown under its directory's name.
    if is_named_by_working_directory(&command.words()) {
        command.working_directory = read_link(&format!("{proc_dir}/cwd")).ok();
    }
    Ok(command)
}

/// Reads a command line however long it is, for starting the program again.
pub fn read_whole_command_line(proc_dir: &str) -> io::Result<CommandLine> {
    let raw = read_up_to(&format!("{proc_dir}/cmdline"), ARG_MAX)?;
    Ok(CommandLine { raw: raw.as_slice().into(), ..CommandLine::default() })
}
