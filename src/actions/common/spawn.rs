//! Starting a helper process, which is a copy of unitscope that runs `unitscope helper NAME`.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};

use crate::collect::read_stat;
use crate::host::ProcessId;
use crate::text::escape_invalid_utf8;

/// What unitscope prints before an error. A helper's error is passed on without the prefix.
const ERROR_PREFIX: &str = "unitscope: ";

/// A helper that has detached and is ready.
pub struct DetachedHelper {
    pub id: ProcessId,
    /// The helper's standard input, if the helper was started with `Stdio::piped`.
    pub stdin: Option<ChildStdin>,
}

/// Starts a helper that detaches, and returns once the helper is ready. The first argument is the
/// helper's name.
pub fn start_helper(arguments: &[String], stdin: Stdio) -> io::Result<DetachedHelper> {
    let (reader, writer) = io::pipe()?;
    let mut command = helper_command(arguments);
    let mut child = command.stdin(stdin).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the writing end of the pipe, and the read below ends only once that is
    // closed.
    drop(command);

    let stdin = child.stdin.take();
    let output = io::read_to_string(reader)?;
    let status = child.wait()?;
    // A helper that is ready prints its PID. Any other output is its error or its panic.
    let pid = output.trim().parse().map_err(|_| start_error(&output, status))?;
    Ok(DetachedHelper { id: ProcessId { pid, start_time: read_stat(pid)?.start_time }, stdin })
}

fn start_error(output: &str, status: ExitStatus) -> io::Error {
    let words: Vec<&str> = output.trim_start_matches(ERROR_PREFIX).split_whitespace().collect();
    let cause = if words.is_empty() {
        format!("it ended without a word ({status})")
    } else {
        words.join(" ")
    };
    io::Error::other(format!("the helper did not start: {cause}"))
}

/// Runs a helper that does not detach, gives it `input`, and waits for its end.
pub fn run_helper(name: &str, input: &[u8]) -> io::Result<()> {
    let mut child =
        helper_command(&[name.into()]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(input)?;
    let output = child.wait_with_output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(
        escape_invalid_utf8(&output.stderr).trim().trim_start_matches(ERROR_PREFIX),
    ))
}

fn helper_command(arguments: &[String]) -> Command {
    // /proc/self/exe works even if the binary has been replaced since this process started.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("unitscope").arg("helper").args(arguments).env_clear();
    command
}
