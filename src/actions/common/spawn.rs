//! Starts a helper, which is a second unitscope process that runs `unitscope helper NAME`.
//!
//! Most helpers do work that must go on after the running unitscope has exited or been killed, such
//! as reading a pipe for a daemon, or recording the result of a restart that kills unitscope. Such
//! a helper detaches: it forks, the parent exits, and the fork prints its PID once it is ready.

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
    // This child is only the helper's short-lived parent. The helper inherits its three streams.
    let mut parent = command.stdin(stdin).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The `Command` value holds the writing end of the pipe, and the read below ends only once
    // every copy of that end is closed.
    drop(command);

    // `wait` would close the standard input, which the helper still needs.
    let stdin = parent.stdin.take();
    let output = io::read_to_string(reader)?;
    let status = parent.wait()?;
    // A helper that is ready prints its PID. Any other output is its error or its panic.
    let pid = output.trim().parse().map_err(|_| start_error(&output, status))?;
    Ok(DetachedHelper { id: ProcessId { pid, start_time: read_stat(pid)?.start_time }, stdin })
}

/// Returns the output of a helper that failed to start, as an error on one line.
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
    // A helper takes its input from its arguments and its standard input. It can run for long after
    // the operator has gone, and keeps none of the operator's variables: neither secrets, nor the
    // marks by which a CI runner finds the processes to kill.
    command.arg0("unitscope").arg("helper").args(arguments).env_clear();
    command
}
