//! Copies of unitscope that outlive the command that starts them.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};

use crate::collect::read_stat;
use crate::host::ProcessId;

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Helper {
    /// Copies standard input to the journal once these readers, each PID:START_TIME, have ended
    Drain { readers: Vec<String> },
    /// Records a restart's result if the command that asked for it is killed
    Witness,
    /// Keeps a new scope alive until standard input closes
    Hold,
}

impl Helper {
    /// Detaches first: an agent that shuts down kills its descendants and its process group.
    pub fn run(&self) -> io::Result<()> {
        nix::unistd::daemon(false, true)?;
        rustix::thread::set_name(if matches!(self, Self::Drain { .. }) {
            c"unitscope-drain"
        } else {
            c"unitscope-watch"
        })?;
        let announce = || writeln!(io::stdout(), "{}", std::process::id());
        match self {
            Self::Drain { readers } => super::drain::run(readers, announce),
            Self::Hold => announce()
                .and_then(|()| io::copy(&mut io::stdin(), &mut io::sink()))
                .map(drop),
            Self::Witness => announce().and_then(|()| super::witness::run()),
        }
    }
}

/// Returns once the helper is ready. /proc/self/exe works even if the binary has been replaced since.
pub fn spawn(arguments: &[String], input: Stdio) -> io::Result<(ProcessId, Option<ChildStdin>)> {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("unitscope")
        .arg("helper")
        .args(arguments)
        .env_clear();
    let mut child = command
        .stdin(input)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let (mut line, input) = (String::new(), child.stdin.take());
    child
        .stdout
        .take()
        .map(|output| BufReader::new(output).read_line(&mut line))
        .transpose()?;
    child.wait()?;
    let pid = line
        .trim()
        .parse()
        .map_err(|_| io::Error::other("the helper did not start"))?;
    Ok((
        ProcessId {
            pid,
            start_time: read_stat(pid)?.start_time,
        },
        input,
    ))
}
