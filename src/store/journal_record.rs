//! The format of the JSON record that unitscope writes when it sees a run or a process end.
//!
//! A *run* is one start of a unit, until its stop. The writer is the service `unitscope watch`, or
//! an *action* such as `unitscope restart`. A journal outlives a release, so add optional keys and
//! change none.
//!
//! An argument can be a password, and a journal has many readers. So the journal gets the record
//! without any arguments, in the field `UNITSCOPE_RECORD`, and the whole record goes to the store
//! in `command_lines`. A reader who may see that store gets the whole record in place of the other.

use serde::{Deserialize, Serialize};

use crate::host::program::name_from_path;
use crate::host::{Pid, ProcessId};
use crate::text::{escape_invalid_utf8, json};

/// What unitscope saw of the end of a run. An action writes a record for each process that ended,
/// and fills in only `ended`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalRecord {
    /// When the main process exited, or else when `watch` noticed the end, in microseconds since
    /// the epoch. In the record of a start, this is when the start began.
    #[serde(rename = "at")]
    pub ended_at: Option<u64>,
    /// Who asked for the job, if `watch` saw the command.
    #[serde(rename = "asked_by")]
    pub requester: Option<Requester>,
    /// How the main process ended: `(true, signal)` if it was killed, and else `(false, status)`.
    #[serde(rename = "main_exit")]
    pub main_exit: Option<(bool, i32)>,
    /// Whether a stop or a restart job ended the run.
    #[serde(rename = "had_job")]
    pub had_job: bool,
    /// Whether the unit was starting or running again when `watch` noticed the end.
    #[serde(rename = "restarted")]
    pub was_restarted: bool,
    /// Whether the host was shutting down.
    #[serde(rename = "shutdown")]
    pub is_shutdown: bool,
    /// The topmost process of each tree that was moved out, in the record of a move.
    #[serde(rename = "rescued", skip_serializing_if = "Vec::is_empty")]
    pub rescued: Vec<RescuedProcess>,
    /// The processes that ended. `watch` spreads a long list over several records with one time.
    #[serde(rename = "ended")]
    pub ended: Vec<ProcessRecord>,
    /// How many more processes ended, for which the entry had no room.
    #[serde(rename = "left_out")]
    pub omitted_count: usize,
}

/// A process that unitscope moved out of its unit into a new scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RescuedProcess {
    #[serde(rename = "pid")]
    pub pid: Pid,
    /// The short name by which an operator knows the process.
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "scope")]
    pub scope: String,
}

/// The user and the command that asked systemd for a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requester {
    /// The user who called sudo or logged in, or else the user that the command ran as.
    #[serde(rename = "user")]
    pub user: String,
    #[serde(rename = "pid")]
    pub pid: Option<Pid>,
    /// The command line, or only its first word in a record without arguments.
    #[serde(rename = "command")]
    pub command: String,
    /// The name of the unit that the command ran in.
    #[serde(rename = "unit")]
    pub unit: Option<String>,
    /// The name of the timer that starts `unit`.
    #[serde(rename = "timer")]
    pub timer: Option<String>,
    /// The package whose scripts were running, if it owns the unit. No record holds this.
    #[serde(skip)]
    pub package: Option<String>,
    /// The name, PID and command line of each of the command's ancestors, with its parent first.
    #[serde(rename = "ancestors")]
    pub ancestors: Vec<(String, Pid, String)>,
    /// Whether the request was seen while it was made, and no other command can explain the job.
    /// Otherwise the requester is inferred from a command that names the job.
    #[serde(rename = "certain")]
    pub is_certain: bool,
}

/// What an operator needs in order to recognise a process that is gone, and to start it again.
/// The record never holds the environment, whose values are secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessRecord {
    #[serde(rename = "pid")]
    pub pid: Pid,
    /// When the process started, in clock ticks since the boot.
    #[serde(rename = "start_time")]
    pub start_time: u64,
    /// The kernel's name for the process (`comm`).
    #[serde(rename = "name")]
    pub name: Option<String>,
    /// The program that the process ran. For an interpreter, that is its script, class or jar.
    #[serde(rename = "program")]
    pub program: Option<String>,
    /// The result of [`Self::application_name`], kept in a record that has lost its arguments.
    #[serde(rename = "known_as")]
    pub known_as: Option<String>,
    /// The name of the container whose first process this was.
    #[serde(rename = "container", skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The words of the command line, if they could be read and the record still has them.
    #[serde(rename = "command")]
    pub command: Option<Vec<String>>,
    #[serde(rename = "uid")]
    pub uid: Option<u32>,
    #[serde(rename = "user")]
    pub user: Option<String>,
    /// The working directory.
    #[serde(rename = "directory")]
    pub directory: Option<String>,
    /// The ports that the process listened on, or `None` if they are unknown.
    #[serde(rename = "ports")]
    pub ports: Option<Vec<u16>>,
    /// The unit that the process lived in, as a `UnitId` is displayed.
    #[serde(rename = "unit")]
    pub unit: Option<String>,
    /// Whether the process was a *stray*: an orphan, which no longer descends from its service's
    /// main process, or a leftover, which remains from an earlier run.
    #[serde(rename = "is_stray")]
    pub is_orphan_or_leftover: bool,
    /// Whether the process was a daemon of some other unit than the one whose run ended.
    #[serde(rename = "is_foreign")]
    pub is_foreign: bool,
    /// The `systemd-run` command that starts the process again. Only the topmost process of a tree
    /// that no unit starts can have such a command.
    #[serde(rename = "start_again_argv")]
    pub start_again_argv: Option<Vec<String>>,
    /// Why there is no `start_again_argv`, or what that command lacks.
    #[serde(rename = "caveat")]
    pub caveat: Option<String>,
}

impl JournalRecord {
    /// Returns the record as one line of JSON. Unprintable characters are written as JSON escapes,
    /// so that the escaping of a journal field finds nothing to change.
    pub fn to_json(&self) -> String {
        let mut bytes = Vec::new();
        // Writing to a `Vec` cannot fail.
        let _ = json::write(&mut bytes, self);
        escape_invalid_utf8(bytes.trim_ascii_end()).into_owned()
    }

    /// Returns the record as the journal gets it, without the arguments of any command.
    pub fn without_arguments(&self) -> Self {
        Self {
            requester: self.requester.as_ref().map(Requester::without_arguments),
            ended: self.ended.iter().map(ProcessRecord::without_arguments).collect(),
            ..self.clone()
        }
    }
}

impl Requester {
    fn without_arguments(&self) -> Self {
        let program = self.command.split(' ').next().unwrap_or_default();
        // Each ancestor's name takes the place of its command line.
        let ancestors =
            self.ancestors.iter().map(|(name, pid, _)| (name.clone(), *pid, name.clone()));
        Self { command: program.into(), ancestors: ancestors.collect(), ..self.clone() }
    }
}

impl ProcessRecord {
    /// Returns the identity of the process, which a later process with the same PID does not share.
    pub fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, start_time: self.start_time }
    }

    /// Returns whether the process was no part of the run that ended, and was merely taken along.
    pub fn was_taken_along(&self) -> bool {
        self.is_orphan_or_leftover || self.is_foreign
    }

    /// Returns the name that the arguments and the directory give to a program whose own name says
    /// little, such as "solr" for `start.jar` in `/opt/solr/server`. Other programs give `None`.
    pub fn application_name(&self) -> Option<String> {
        let words: Vec<&[u8]> = self.command.iter().flatten().map(String::as_bytes).collect();
        name_from_path(&words, self.directory.as_deref().map(str::as_bytes))
            .or_else(|| self.known_as.clone())
    }

    fn without_arguments(&self) -> Self {
        Self {
            known_as: self.application_name(),
            command: None,
            start_again_argv: None,
            ..self.clone()
        }
    }
}
