//! `ServiceDraft`: what is known of a running daemon, from which `unitscope promote` and
//! `unitscope unit-file` write a service for it.

use std::sync::LazyLock;

use super::command::StartCommand;
use super::environment::{argument_variable, has_unusual_name, is_passed_on};
use crate::host::{
    Descriptors, ExecContext, Executable, Host, Pid, StartDetails, Stat, UnitId, outlasts_reboot,
};
use crate::output::finding::{Code, Finding};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::text::{Text, file_name};

/// The options with which a daemon may fork and then execute itself again, after which /proc no
/// longer shows that it has forked.
const BACKGROUND_OPTIONS: [&str; 6] =
    ["-d", "-D", "--background", "--daemon", "--daemonize", "--fork"];

static NO_DETAILS: LazyLock<StartDetails> = LazyLock::new(StartDetails::default);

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

/// How well the service's working directory is known to be the one that the daemon was started in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartDirectory {
    /// The operator has given the directory, or nothing suggests that the daemon has left it.
    Known,
    /// The daemon may have changed its directory by itself, so it may never have been started in
    /// this one. The service therefore also starts if the directory is missing.
    Likely,
    /// The daemon has put itself in the background and is in `/`, and nothing says where it began.
    Guessed,
}

/// A process, and the command and the user that its service is to have.
pub struct ServiceDraft<'h> {
    pub pid: Pid,
    /// The unit that the process is in now.
    pub unit: &'h UnitId,
    pub stat: &'h Stat,
    /// How the process was started: its user, groups, limits, outputs and so on.
    pub exec_context: &'h ExecContext,
    pub details: &'h StartDetails,
    pub executable: &'h Executable,
    pub descriptors: &'h Descriptors,
    /// The service's command, which is the process's own unless the operator has given another.
    pub command: StartCommand,
    /// The service's user, who is the process's own unless the operator has chosen another.
    pub uid: u32,
    /// The words of the process's command line, which every user can read.
    pub shown_words: Vec<Text>,
    /// Whether the process has overwritten or split its arguments.
    pub has_lost_arguments: bool,
    /// Whether `command` is the operator's.
    pub is_command_given: bool,
    pub start_directory: StartDirectory,
    /// Whether the process itself is to become the service's main process.
    pub is_adopted: bool,
}

impl<'h> ServiceDraft<'h> {
    /// Returns the draft of a service with the process's own command and user. Refuses a process
    /// that cannot be read.
    pub fn new(inquiry: &Inquiry<'h>, pid: Pid) -> Result<Self, Refusal> {
        // An `Inquiry` returns `None` for a fact that is not read yet, reads it, and runs this code
        // again. Asking for every fact before testing any lets one round of reading serve them all.
        // A snapshot lacks the details, and its plan is only for reading.
        let details = inquiry.ignoring_gaps(|| inquiry.start_details(pid)).unwrap_or(&NO_DETAILS);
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
        let has_lost_arguments =
            command_line.was_rewritten(&executable.path) || details.has_split_arguments;
        let intact = if has_lost_arguments { None } else { Some(command_line) };
        let mut draft = Self {
            pid,
            unit: &process.unit,
            stat,
            exec_context,
            details,
            executable,
            descriptors,
            command: StartCommand::observed(exec_context, executable, intact, descriptors),
            uid: exec_context.uid,
            shown_words: command_line.words().into_iter().map(Text::from).collect(),
            has_lost_arguments,
            is_command_given: false,
            start_directory: StartDirectory::Known,
            is_adopted: false,
        };
        draft.trace_start_directory(inquiry);
        Ok(draft)
    }

    /// Looks for the directory that a daemon was started in, if it may have left that directory
    /// when it put itself in the background. Most such daemons change to `/`.
    fn trace_start_directory(&mut self, inquiry: &Inquiry) {
        let shell_directory = self.details.shell_directory.as_ref();
        if !self.exec_context.is_fork_without_exec
            || shell_directory == Some(&self.command.directory)
        {
            return;
        }
        if self.command.directory.as_str() != "/" {
            if shell_directory.is_some() {
                self.start_directory = StartDirectory::Likely;
            }
            return;
        }

        self.start_directory = StartDirectory::Guessed;
        let Some(directory) = shell_directory.filter(|path| outlasts_reboot(path)) else { return };
        // The daemon may never have been in that directory, so no other user may plant files there.
        let file = inquiry.file_if_known(directory);
        let permissions = file.and_then(|file| file.permissions.as_ref());
        if permissions.is_some_and(|it| it.is_writable_only_by_root() || it.owner == self.uid) {
            self.command.directory = directory.clone();
            self.start_directory = StartDirectory::Likely;
        }
    }

    /// Has the service start in the directory that the operator has given.
    pub fn give_directory(&mut self, directory: Text) {
        self.command.directory = directory;
        self.start_directory = StartDirectory::Known;
    }

    /// Has the service run the command that the operator has given.
    pub fn give_command(&mut self, command: StartCommand) {
        self.command = command;
        self.is_command_given = true;
    }

    /// Returns the process's command line as `ps` shows it.
    pub fn title(&self) -> String {
        let words: Vec<String> = self.shown_words.iter().map(Text::to_string).collect();
        words.join(" ").trim().into()
    }

    /// Returns the command that a title such as `nginx: master process nginx -c FILE` repeats, or
    /// nothing. A remark in brackets after the command is left out.
    pub fn command_in_title(&self) -> &[Text] {
        let Some((first, rest)) = self.shown_words.split_first() else { return &[] };
        let Some(name) = first.bytes().strip_suffix(b":") else { return &[] };
        let start = rest.iter().position(|word| file_name(word.bytes()) == name);
        let words = &rest[start.unwrap_or(rest.len())..];
        words.split(|word| word.as_str().starts_with(['[', '('])).next().unwrap_or_default()
    }

    /// Returns whether the command's argument with this index must be kept from other users. A
    /// daemon hides its arguments because they can hold a password, so each that it does not show
    /// is.
    pub fn is_hidden_argument(&self, index: usize) -> bool {
        let argument = &self.command.args[index];
        self.is_command_given
            && index > 0
            && !argument.is_empty()
            && !self.shown_words.contains(argument)
    }

    /// Returns each hidden argument after the name of the variable that holds it for the service.
    pub fn hidden_arguments(&self) -> Vec<(String, String)> {
        let arguments = self.command.args.iter().enumerate();
        let hidden = arguments.filter(|(index, _)| self.is_hidden_argument(*index));
        hidden.map(|(index, argument)| (argument_variable(index), argument.to_unicode())).collect()
    }

    /// Returns the names of the service's variables that systemd cannot set.
    pub fn unusual_variables(&self) -> Vec<&'h Text> {
        let names = self.exec_context.environment_names.iter();
        names.filter(|name| has_unusual_name(name) && is_passed_on(name)).collect()
    }

    /// Returns whether the service's command adds the daemon's nice value by itself, so that Nice=
    /// would double it.
    pub fn command_adds_nice(&self) -> bool {
        let runs_nice = self.command.args.iter().any(|arg| file_name(arg.bytes()) == b"nice");
        self.details.adds_nice_itself || (self.is_command_given && runs_nice)
    }

    /// Returns whether the process has overwritten its environment to make room for its title.
    pub fn has_lost_environment(&self) -> bool {
        self.has_lost_arguments && self.exec_context.environment_names.is_empty()
    }

    /// Returns how the service's command behaves, as far as the process shows that.
    pub fn startup(&self, inquiry: &Inquiry) -> Startup {
        let in_title = self.command_in_title();
        let is_in_title = in_title.get(1..) == Some(&self.command.args[1..])
            && file_name(in_title[0].bytes()) == file_name(self.command.program.bytes());
        if self.is_command_given && !is_in_title {
            // `--restart` tries such a command in the foreground, and then as one that forks.
            return if self.is_adopted { Startup::Unknown } else { Startup::Foreground };
        }

        let parent = self.stat.ppid;
        let has_lost_parent = inquiry.is_service_manager(parent);
        if !self.exec_context.is_fork_without_exec {
            let may_have_forked =
                has_lost_parent && self.stat.session == self.pid && self.has_background_option();
            return if may_have_forked { Startup::Unknown } else { Startup::Foreground };
        }
        // The process is a fork. Its original parent has exited if the present parent is a service
        // manager or runs another program.
        let has_other_parent = inquiry
            .ignoring_gaps(|| inquiry.executable(parent))
            .is_some_and(|executable| executable.path != self.executable.path);
        if has_lost_parent || has_other_parent { Startup::Forks } else { Startup::Foreground }
    }

    /// Returns whether the command has an option such as `-D`, and not with a value as in
    /// `postgres -D DIRECTORY`.
    fn has_background_option(&self) -> bool {
        let args = &self.command.args;
        args.iter().enumerate().any(|(index, arg)| {
            let may_have_value =
                args.get(index + 1).is_some_and(|next| !next.as_str().starts_with('-'));
            BACKGROUND_OPTIONS.contains(&arg.as_str())
                && (arg.as_str().starts_with("--") || !may_have_value)
        })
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
