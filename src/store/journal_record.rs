//! What unitscope writes to the journal when it sees a run end, and reads back. It is JSON in the field
//! `UNITSCOPE_RECORD`. Journals outlive releases: add optional keys, and change none.
//!
//! An argument can be a password, so the journal gets a record without any. `state::commands` keeps the whole record,
//! and the collector puts that in its place for a reader who may see it.

use serde::{Deserialize, Serialize};

use crate::host::program::name_by_place;
use crate::host::{COMMANDS_UNREAD, JournalEntry, Pid, ProcessId, UnitId};
use crate::query::Inquiry;
use crate::text::{Text, unicode, words};
use crate::why::start_again;

/// A longer command line is cut to this many bytes.
const COMMAND_LIMIT: usize = 32_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalRecord {
    /// When the end was first noticed, in microseconds since the epoch.
    #[serde(rename = "at")]
    pub at: Option<u64>,
    #[serde(rename = "asked_by")]
    pub asked_by: Option<Requester>,
    /// How the main process ended: whether by a signal, and that signal or its status.
    #[serde(rename = "main_exit")]
    pub main_exit: Option<(bool, i32)>,
    #[serde(rename = "ended")]
    pub ended: Vec<ProcessRecord>,
    /// Processes that did not fit.
    #[serde(rename = "left_out")]
    pub left_out: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requester {
    /// Who logged in, or else the user that the process ran as.
    #[serde(rename = "user")]
    pub user: String,
    #[serde(rename = "pid")]
    pub pid: Option<Pid>,
    #[serde(rename = "command")]
    pub command: String,
    #[serde(rename = "unit")]
    pub unit: Option<String>,
    /// The one that starts that unit.
    #[serde(rename = "timer")]
    pub timer: Option<String>,
    /// Nearest first, each as its name, PID and command.
    #[serde(rename = "ancestors")]
    pub ancestors: Vec<(String, Pid, String)>,
    /// The request was seen while it was made. Otherwise a line in the journal names it.
    #[serde(rename = "certain")]
    pub certain: bool,
}

/// What someone needs in order to start a process again. It never holds the environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessRecord {
    #[serde(rename = "pid")]
    pub pid: Pid,
    #[serde(rename = "start_time")]
    pub start_time: u64,
    #[serde(rename = "name")]
    pub name: Option<String>,
    #[serde(rename = "program")]
    pub program: Option<String>,
    /// The name that its arguments and its directory gave it, in a record that no longer has the arguments.
    #[serde(rename = "known_as")]
    pub known_as: Option<String>,
    #[serde(rename = "command")]
    pub command: Option<Vec<String>>,
    #[serde(rename = "uid")]
    pub uid: Option<u32>,
    #[serde(rename = "user")]
    pub user: Option<String>,
    #[serde(rename = "directory")]
    pub directory: Option<String>,
    #[serde(rename = "ports")]
    pub ports: Option<Vec<u16>>,
    #[serde(rename = "unit")]
    pub unit: Option<String>,
    #[serde(rename = "is_stray")]
    pub is_stray: bool,
    /// For the root of an orphan's tree.
    #[serde(rename = "start_again_argv")]
    pub start_again_argv: Option<Vec<String>>,
    /// Why there is no such line, or what it lacks.
    #[serde(rename = "caveat")]
    pub caveat: Option<String>,
}

impl JournalRecord {
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        // The journal's own escaping must find nothing to change.
        let _ = crate::text::json::write(&mut json, self);
        unicode(json.trim_ascii_end()).into_owned()
    }

    /// The record as the journal gets it.
    pub fn without_arguments(&self) -> Self {
        Self {
            asked_by: self.asked_by.as_ref().map(Requester::without_arguments),
            ended: self.ended.iter().map(ProcessRecord::without_arguments).collect(),
            ..*self
        }
    }

    /// Only root's entries count: an operator will paste what they hold.
    pub fn of(entry: &JournalEntry) -> Option<Self> {
        let mut record: Self =
            serde_json::from_str(entry.field("UNITSCOPE_RECORD").filter(|_| is_ours(entry))?)
                .ok()?;
        if let Some(why) = entry.field(COMMANDS_UNREAD) {
            for process in record.ended.iter_mut().filter(|process| process.is_stray) {
                process.caveat = Some(why.into());
            }
        }
        Some(record)
    }
}

impl Requester {
    fn without_arguments(&self) -> Self {
        let program = self.command.split(' ').next().unwrap_or_default();
        let ancestors =
            self.ancestors.iter().map(|(name, pid, _)| (name.clone(), *pid, name.clone()));
        Self { command: program.into(), ancestors: ancestors.collect(), ..self.clone() }
    }
}

pub fn is_ours(entry: &JournalEntry) -> bool {
    entry.uid == Some(0) && entry.field("SYSLOG_IDENTIFIER") == Some("unitscope")
}

/// The unit that one of unitscope's entries is about.
pub fn subject(entry: &JournalEntry) -> Option<UnitId> {
    UnitId::from_display(entry.field("UNITSCOPE_UNIT").filter(|_| is_ours(entry))?)
}

impl ProcessRecord {
    pub fn of(inquiry: &Inquiry, pid: Pid) -> Option<Self> {
        let (process, stat) = inquiry.host.process(pid).zip(inquiry.host.stat(pid))?;
        let (command, open, member) = inquiry
            .optional(|| (inquiry.command(pid), inquiry.descriptors(pid), inquiry.member(pid)));
        let mut room = COMMAND_LIMIT;
        let fits = |arg: &&[u8]| room.checked_sub(arg.len() + 1).map(|left| room = left).is_some();
        let mut found = Self {
            pid,
            start_time: stat.start_time,
            name: Some(stat.name.to_unicode()),
            program: Some(inquiry.program(pid).to_unicode()),
            command: command.map(|command| {
                command.args().take_while(fits).map(|arg| unicode(arg).into_owned()).collect()
            }),
            uid: Some(stat.uid),
            user: Some(inquiry.host.machine.user_name(stat.uid)),
            directory: open.map(|open| open.working_directory.to_unicode()),
            ports: open.map(|_| inquiry.host.listening_ports(pid)),
            unit: Some(process.unit.to_string()),
            is_stray: member.is_some_and(|member| member.role.is_stray()),
            ..Self::default()
        };
        if member.is_some_and(|member| member.is_stray_root()) {
            match inquiry.optional(|| start_again::line_for(inquiry, &found)) {
                Ok(argv) => found.start_again_argv = Some(argv),
                Err(why) => found.caveat = Some(why),
            }
        }
        Some(found)
    }

    pub fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, start_time: self.start_time }
    }

    pub fn without_arguments(&self) -> Self {
        Self {
            known_as: self.name_by_place(),
            command: None,
            start_again_argv: None,
            ..self.clone()
        }
    }

    fn name_by_place(&self) -> Option<String> {
        let words: Vec<&[u8]> = self.command.iter().flatten().map(String::as_bytes).collect();
        name_by_place(&words, self.directory.as_deref().map(str::as_bytes))
            .or_else(|| self.known_as.clone())
    }

    /// "solr (2231)"
    pub fn label(&self) -> String {
        let name =
            self.name_by_place().or_else(|| self.program.clone()).or_else(|| self.name.clone());
        format!("{} ({})", words::short_program(&name.as_deref().unwrap_or("?").into()), self.pid)
    }

    pub fn command_line(&self) -> Option<String> {
        let args: Vec<Text> =
            self.command.as_ref()?.iter().map(|arg| arg.as_str().into()).collect();
        (!args.is_empty()).then(|| words::shell_line(&args))
    }

    /// Whether an operator would call it so: by its PID, its name, its program, or the directory that it lives in.
    pub fn answers_to(&self, typed: &str) -> bool {
        let is_it = |name: &str| {
            let stem = name.split(['.', '-']).next().unwrap_or(name);
            [name, stem, name.rsplit('.').next().unwrap_or(name)]
                .iter()
                .any(|form| form.eq_ignore_ascii_case(typed))
        };
        let is_interpreted = self.name != self.program;
        let mut folders = self
            .directory
            .iter()
            .filter(|_| is_interpreted && self.is_stray)
            .flat_map(|path| path.split('/').skip(2));
        typed.parse() == Ok(self.pid)
            || [&self.name, &self.program, &self.name_by_place()]
                .into_iter()
                .flatten()
                .any(|name| is_it(name))
            || folders.any(is_it)
    }
}
