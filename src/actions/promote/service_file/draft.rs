//! `ServiceDraft`: what is known of a running daemon, from which `unitscope promote` and
//! `unitscope unit-file` write a service for it.

use super::command::StartCommand;
use crate::host::{Descriptors, ExecContext, Executable, Host, Pid, Stat, UnitId};
use crate::output::finding::{Code, Finding};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::Text;

/// How a service's command behaves once it runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Startup {
    /// The process that is started is the daemon.
    Foreground,
    /// The process that is started forks the daemon, and exits.
    Forks,
    /// The command has not been seen to run and cannot be tried, so the unit file has to work
    /// either way.
    Unknown,
}

/// A process, and the command and the user that its service is to have.
pub struct ServiceDraft<'h> {
    pub pid: Pid,
    /// The unit that the process is in now.
    pub unit: &'h UnitId,
    pub stat: &'h Stat,
    /// How the process was started: its user, groups, limits, outputs and so on.
    pub exec_context: &'h ExecContext,
    pub executable: &'h Executable,
    pub descriptors: &'h Descriptors,
    /// The service's command, which is the process's own unless the operator has given another.
    pub command: StartCommand,
    /// The service's user, who is the process's own unless the operator has chosen another.
    pub uid: u32,
    /// The text that the process has overwritten its arguments with. `None` if the arguments are
    /// intact, or if the operator has given a command.
    pub rewritten_title: Option<Text>,
}

impl<'h> ServiceDraft<'h> {
    /// Returns the draft of a service with the process's own command and user. Refuses a process
    /// that cannot be read.
    pub fn new(inquiry: &Inquiry<'h>, pid: Pid) -> Result<Self, Refusal> {
        // An `Inquiry` returns `None` for a fact that is not read yet, reads it, and runs this code
        // again. Asking for every fact before testing any lets one round of reading serve them all.
        let facts = (
            inquiry.exec_context(pid),
            inquiry.executable(pid),
            inquiry.descriptors(pid),
            inquiry.command(pid),
            inquiry.host.process(pid),
            inquiry.host.stat(pid),
        );
        let (
            Some(exec_context),
            Some(executable),
            Some(descriptors),
            Some(command_line),
            Some(process),
            Some(stat),
        ) = facts
        else {
            return Err(unreadable(inquiry.host, pid));
        };

        // `whole_command` is present only if the usual copy of the command line was truncated.
        let command_line = exec_context.whole_command.as_ref().unwrap_or(command_line);
        let rewritten_title = if command_line.was_rewritten(&executable.path) {
            Some(command_line.words().join(&b' ').trim_ascii().into())
        } else {
            None
        };
        Ok(Self {
            pid,
            unit: &process.unit,
            stat,
            exec_context,
            executable,
            descriptors,
            command: StartCommand::observed(exec_context, executable, command_line, descriptors),
            uid: exec_context.uid,
            rewritten_title,
        })
    }

    /// Returns whether the process's own command puts itself in the background. It does if the
    /// process is a fork whose original parent has exited, so that the present parent is a service
    /// manager or runs another program.
    pub fn observed_startup(&self, inquiry: &Inquiry) -> Startup {
        if !self.exec_context.is_fork_without_exec {
            return Startup::Foreground;
        }
        let parent = self.stat.ppid;
        let is_adopted = inquiry.is_service_manager(parent)
            || inquiry
                .ignoring_gaps(|| inquiry.executable(parent))
                .is_some_and(|executable| executable.path != self.executable.path);
        if is_adopted { Startup::Forks } else { Startup::Foreground }
    }

    /// Returns a finding, which is a warning with a code and advice, about the process in its
    /// present unit.
    pub fn finding(&self, code: Code, message: String, advice: &str) -> Finding {
        Finding::new(code, self.unit, message).pids([self.pid]).advice(advice)
    }
}

fn unreadable(host: &Host, pid: Pid) -> Refusal {
    let failure = host.process(pid).and_then(|process| {
        process
            .exec_context
            .failure()
            .or(process.executable.failure())
            .or(process.descriptors.failure())
    });
    let why = failure.map_or_else(|| "it was not recorded".into(), ToString::to_string);
    let message = format!("PID {pid} cannot be read: {why}; another user's process needs root");
    Refusal::new(ErrorCode::Unreadable, message)
}
