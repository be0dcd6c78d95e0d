//! Makes, names and matches a `ProcessRecord`, which describes a process that may since be gone.
//!
//! `store::journal_record` has the record's fields and their stored form. A *stray* is an orphan,
//! which no longer descends from its service's main process, or a leftover, which remains from an
//! earlier run. Nothing starts a stray again after a stop has killed it.

use super::start_again;
use crate::host::program::program_name;
use crate::host::{CommandLine, Host, JournalEntry, Pid};
use crate::query::Inquiry;
use crate::store::journal_record::ProcessRecord;
use crate::text::{Text, escape_invalid_utf8, words};

/// The most bytes of a command line that a record keeps.
const COMMAND_LIMIT: usize = 32_000;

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
            command: command.map(words_within_limit),
            uid: Some(stat.uid),
            user: Some(host.machine.user_name(stat.uid)),
            unit: Some(process.unit.to_string()),
            is_orphan_or_leftover: member.is_some_and(|member| member.role.is_orphan_or_leftover()),
            ..Self::default()
        };
        if let Some(descriptors) = descriptors {
            record.directory = Some(descriptors.working_directory.to_unicode());
            record.ports = Some(host.listening_ports(pid));
        }
        // Only the topmost stray of a process tree gets a command, since it starts its descendants.
        if member.is_some_and(|member| member.is_orphan_or_leftover_root()) {
            match inquiry.ignoring_gaps(|| start_again::systemd_run_argv(inquiry, &record)) {
                Ok(argv) => record.start_again_argv = Some(argv),
                Err(reason) => record.caveat = Some(reason),
            }
        }
        Some(record)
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

    /// Returns the process's most telling name and its PID, such as "solr (2231)".
    pub fn label(&self) -> String {
        let name =
            self.application_name().or_else(|| self.program.clone()).or_else(|| self.name.clone());
        format!("{} ({})", words::short_program(&name.as_deref().unwrap_or("?").into()), self.pid)
    }

    /// Returns the command line as it would be typed in a shell, or `None` if the record has none.
    pub(super) fn command_line(&self) -> Option<String> {
        let command = self.command.as_ref().filter(|command| !command.is_empty())?;
        let args: Vec<Text> = command.iter().map(|arg| arg.as_str().into()).collect();
        Some(words::shell_line(&args))
    }

    /// Returns whether an operator could mean this process by `subject`: as its PID, its name, its
    /// program, or its working directory.
    pub(super) fn matches_name(&self, subject: &str) -> bool {
        let names = [&self.name, &self.program, &self.application_name()];
        if subject.parse() == Ok(self.pid)
            || names.into_iter().flatten().any(|name| is_form_of(name, subject))
        {
            return true;
        }

        // An interpreted stray, whose program is a script or a jar and so differs from its kernel
        // name, also goes by each directory on the path to its working directory. `skip(2)` leaves
        // out the empty part before the first slash, and the top directory, such as /opt.
        let is_interpreted = self.name != self.program;
        match &self.directory {
            Some(path) if is_interpreted && self.is_orphan_or_leftover => {
                path.split('/').skip(2).any(|directory| is_form_of(directory, subject))
            }
            _ => false,
        }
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
fn is_form_of(name: &str, subject: &str) -> bool {
    let stem = name.split(['.', '-']).next().unwrap_or(name);
    let last_part = name.rsplit('.').next().unwrap_or(name);
    [name, stem, last_part].iter().any(|form| form.eq_ignore_ascii_case(subject))
}
