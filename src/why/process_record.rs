//! Makes, names and matches a `ProcessRecord`, which describes a process that may since be gone.
//!
//! `store::journal_record` has the record's fields and their stored form. A *stray* is an orphan,
//! which no longer descends from its service's main process, or a leftover, which remains from an
//! earlier run. Nothing starts a stray again after a stop has killed it.

use crate::host::program::{COMM_LIMIT, program_name};
use crate::host::{CommandLine, Host, JournalEntry, Pid, UnitKind};
use crate::query::Inquiry;
use crate::query::daemons::DaemonKind;
use crate::service_file::systemd_run::{self, COMMAND_LIMIT};
use crate::store::journal_record::ProcessRecord;
use crate::text::{Text, escape_invalid_utf8, words};

impl ProcessRecord {
    /// Describes a living process, or returns `None` if the host has no `stat` for that PID. Any
    /// other fact that cannot be read is left out of the record, and `ignoring_gaps` keeps that
    /// failure from making the caller's answer incomplete.
    pub fn capture(inquiry: &Inquiry, pid: Pid) -> Option<Self> {
        let host = inquiry.host;
        let process = host.process(pid)?;
        let stat = host.stat(pid)?;
        let command = inquiry.ignoring_gaps(|| inquiry.command(pid));
        let descriptors = inquiry.ignoring_gaps(|| inquiry.descriptors(pid));
        let member = inquiry.ignoring_gaps(|| inquiry.member(pid));

        let mut record = Self {
            pid,
            start_time: stat.start_time,
            name: Some(stat.name.to_unicode()),
            program: Some(inquiry.program(pid).to_unicode()),
            container: host.container_with_init(pid).map(|container| container.name.to_unicode()),
            command: command.map(words_within_limit),
            uid: Some(stat.uid),
            user: Some(host.machine.user_name(stat.uid)),
            unit: Some(process.unit.to_string()),
            // A container's first process is reported in place of its monitor.
            is_orphan_or_leftover: member.is_some_and(|member| member.role.is_orphan_or_leftover())
                && !host.is_oci_monitor(pid),
            ..Self::default()
        };
        if let Some(descriptors) = descriptors {
            record.directory = Some(descriptors.working_directory.to_unicode());
            record.ports = Some(host.listening_ports(pid));
        }
        Some(record)
    }

    /// Adds the command that starts the living process again, or the reason why there is none. This
    /// does nothing for a process that its unit or one of its ancestors would start. `daemon` says
    /// which kind of daemon the process is, if it is one.
    pub fn with_start_command(mut self, inquiry: &Inquiry, daemon: Option<DaemonKind>) -> Self {
        let pid = self.pid;
        let member = inquiry.ignoring_gaps(|| inquiry.member(pid));
        let is_in_scope =
            inquiry.host.process(pid).is_some_and(|process| process.unit.kind() == UnitKind::Scope);
        let has_no_starter = match daemon {
            _ if inquiry.host.is_oci_monitor(pid) => false,
            _ if member.is_some_and(|member| member.is_orphan_or_leftover_root()) => true,
            Some(DaemonKind::Rescued | DaemonKind::Orphan) => true,
            Some(DaemonKind::Listener) => is_in_scope && !self.is_orphan_or_leftover,
            Some(DaemonKind::Main | DaemonKind::Container | DaemonKind::Supervised) | None => false,
        };
        if let Some(container) =
            inquiry.host.container_with_init(pid).filter(|it| it.client.as_str() != "ctr")
        {
            let argv = [&container.client, &"start".into(), &container.name].map(Text::to_unicode);
            self.start_again_argv = Some(argv.into());
        } else if daemon == Some(DaemonKind::Container) {
            self.caveat = Some("it ran in a container, which its runtime has to start".into());
        } else if has_no_starter {
            match inquiry.ignoring_gaps(|| systemd_run::argv(inquiry, pid)) {
                Ok(argv) => self.start_again_argv = Some(argv),
                Err(reason) => self.caveat = Some(reason),
            }
        }
        self
    }

    /// Describes a process of which only the PID and the kernel's name are known.
    pub(super) fn from_name(pid: Pid, name: &Text) -> Self {
        let name = Some(name.to_unicode());
        Self { pid, program: name.clone(), name, ..Self::default() }
    }

    /// Describes the process that wrote a journal entry, from the fields that journald added.
    /// Returns `None` if the entry has no PID.
    pub(super) fn from_log_line(host: &Host, entry: &JournalEntry) -> Option<Self> {
        // journald has joined the arguments with spaces.
        let words: Option<Vec<&[u8]>> =
            entry.command.as_ref().map(|line| line.bytes().split(|byte| *byte == b' ').collect());
        let name = entry.name.as_ref().map(Text::bytes);
        let program = name.map(|name| program_name(name, words.as_deref().unwrap_or_default()));
        Some(Self {
            pid: entry.pid?,
            name: name.map(|name| escape_invalid_utf8(name).into()),
            program: program.map(|program| escape_invalid_utf8(program).into()),
            command: words
                .as_ref()
                .map(|words| words.iter().map(|word| escape_invalid_utf8(word).into()).collect()),
            uid: entry.uid,
            user: entry.uid.map(|uid| host.machine.user_name(uid)),
            unit: entry.unit.as_ref().map(ToString::to_string),
            ..Self::default()
        })
    }

    /// Returns the process's most telling name, such as "solr".
    pub fn short_name(&self) -> String {
        let name = self
            .container
            .clone()
            .or_else(|| self.application_name())
            .or_else(|| self.program.clone())
            .or_else(|| self.name.clone());
        words::short_program(&name.as_deref().unwrap_or("?").into())
    }

    /// Returns the process's most telling name and its PID, such as "solr (2231)".
    pub fn label(&self) -> String {
        format!("{} ({})", self.short_name(), self.pid)
    }

    /// Returns the command line as it would be typed in a shell, or `None` if the record has none.
    pub(super) fn command_line(&self) -> Option<String> {
        let command = self.command.as_ref().filter(|command| !command.is_empty())?;
        let args: Vec<Text> = command.iter().map(|arg| arg.as_str().into()).collect();
        Some(words::shell_line(&args))
    }

    /// Returns whether an operator could mean this process by `subject`: as its PID, its `:PORT`,
    /// its name, its program, or a directory that it runs from.
    pub(super) fn matches_name(&self, subject: &str) -> bool {
        if let Some(port) = subject.strip_prefix(':').and_then(|port| port.parse().ok()) {
            return self.ports.as_ref().is_some_and(|ports| ports.contains(&port));
        }
        let names = [&self.name, &self.program, &self.container, &self.application_name()];
        if subject.parse() == Ok(self.pid)
            || names.into_iter().flatten().any(|name| is_form_of(name, subject))
        {
            return true;
        }

        // An interpreted program is a script, a class or a jar, and so differs from its kernel
        // name. It also goes by each directory in its working directory and its arguments, as
        // Tomcat does by `-Dcatalina.home=/opt/tomcat`. `skip(2)` leaves out the part before the
        // first slash, and the top directory, such as /opt.
        let paths = self.directory.iter().chain(self.command.iter().flatten().skip(1));
        let mut directories = paths.flat_map(|path| path.split('/').skip(2));
        self.name != self.program && directories.any(|directory| is_form_of(directory, subject))
    }
}

/// Returns as many of a command line's first words as fit in [`COMMAND_LIMIT`].
fn words_within_limit(command: &CommandLine) -> Vec<String> {
    let mut words = Vec::new();
    let mut size = 0;
    for word in command.args() {
        size += word.len() + 1;
        if size > COMMAND_LIMIT {
            break;
        }
        words.push(escape_invalid_utf8(word).into_owned());
    }
    words
}

/// Returns whether `subject`, in any case, is the whole name, its start ("solr" for "solr-9.4.jar")
/// or its last dotted part ("Main" for "org.example.Main").
pub(super) fn is_form_of(name: &str, subject: &str) -> bool {
    let stem = name.split(['.', '-', ':']).next().unwrap_or(name);
    let unversioned = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    let last_part = name.rsplit('.').next().unwrap_or(name);
    // The kernel cuts a process's name short.
    let is_cut = name.len() == COMM_LIMIT && subject.starts_with(name);
    let forms = [name, stem, unversioned, last_part];
    is_cut || forms.iter().any(|form| !form.is_empty() && form.eq_ignore_ascii_case(subject))
}
