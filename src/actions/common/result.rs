//! What came of an action's plan once it was carried out, and the surprises: the ways in which the
//! host then differed from the forecast.

use strum::Display;

use crate::host::{Pid, UnitId};
use crate::impact::selection::SkippedUnit;
use crate::query::{Refusal, Unread};
use crate::text::Text;

/// What an action did, as verified afterwards. Each action fills in only the fields that apply to
/// it.
#[derive(Clone, Debug, Default)]
pub struct ActionResult {
    /// Whether the action has changed the host, or may have.
    pub changed: bool,
    /// The scopes that hold the processes which were moved out of their units.
    pub scopes: Vec<UnitId>,
    /// The processes that were moved to another unit.
    pub moved: Vec<Pid>,
    /// The processes that the action ended.
    pub ended: Vec<Pid>,
    pub surprises: Vec<Surprise>,
    /// The labels of the daemons that ended as the plan had warned. A stopped unit's own daemons
    /// are meant to end, and are not listed.
    pub foreseen_losses: Vec<String>,
    /// What the comparison of the host before and after needed, and could not read.
    pub unread: Vec<Unread>,
    /// Whether the unit is up afterwards, or `None` if that is unknown or does not apply.
    pub is_up: Option<bool>,
    /// The units that were restarted, stopped or reloaded as asked.
    pub done: Vec<UnitId>,
    /// The units whose restart, stop or reload went wrong.
    pub failed: Vec<UnitId>,
    /// The units of a batch that were not tried.
    pub skipped: Vec<SkippedUnit>,
    /// Whether the action was a restart or a stop of several units.
    pub is_batch: bool,
    /// Whether the action was carried out, but its outcome is not what was asked for.
    pub fell_short: bool,
    /// The sentences that tell the operator what came of the action, apart from its moves.
    pub summary: Vec<String>,
    /// The labels of the process trees that were moved, in the order of `scopes`.
    pub rescued: Vec<String>,
    /// The messages that the action wrote to the journal.
    pub record: Vec<String>,
    /// What the units that did not come up have logged since the job began.
    pub log: Vec<String>,
    /// The files that were written or removed, and still are.
    pub files: Vec<Text>,
    /// The text of the unit file that `unitscope promote` tried last, if it differs from the
    /// plan's.
    pub unit_file: Option<String>,
    /// Whether the service of `unitscope promote` did not come up, so that the daemon was started
    /// again as before.
    pub is_rolled_back: bool,
    /// The sentences that qualify the result, as when a promoted service's command has not been
    /// tried, or the journal has not taken the action's record.
    pub caveats: Vec<String>,
    /// Why the action stopped short.
    pub error: Option<Refusal>,
}

/// A difference between the host after a job and what was expected.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Surprise {
    /// The subject's PID, if the subject is a process.
    #[serde(rename = "pid")]
    pub pid: Option<Pid>,
    /// The process, unit, port or job that differs, in words.
    #[serde(rename = "subject")]
    pub subject: String,
    #[serde(rename = "expected")]
    pub expected: SubjectState,
    #[serde(rename = "observed")]
    pub observed: SubjectState,
}

impl Surprise {
    /// Returns the surprise as a clause, for the operator and for the journal.
    pub fn describe(&self) -> String {
        let subject = self.subject.strip_suffix(".service").unwrap_or(&self.subject);
        let predicate = match self.observed {
            SubjectState::Unknown => {
                return format!("systemd's result for {subject} was lost, so it may have failed");
            }
            SubjectState::Missing => "has not returned",
            SubjectState::Empty => "is active, but its daemon is not running",
            SubjectState::Dies => "was killed, which the plan did not foresee",
            SubjectState::Survives => "still runs, but should have ended",
            SubjectState::Up => "is up, but should be down",
            SubjectState::Down => "is down, but should be up",
            SubjectState::Crashed => "failed to start",
            SubjectState::Done => "is done",
        };
        format!("{subject} {predicate}")
    }
}

/// The expected or the observed state of the subject of a `Surprise`.
#[derive(Clone, Copy, Debug, PartialEq, Display, serde::Serialize)]
pub enum SubjectState {
    /// The process ends with the job.
    #[strum(serialize = "dies")]
    #[serde(rename = "dies")]
    Dies,
    /// The process outlives the job.
    #[strum(serialize = "survives")]
    #[serde(rename = "survives")]
    Survives,
    #[strum(serialize = "up")]
    #[serde(rename = "up")]
    Up,
    #[strum(serialize = "down")]
    #[serde(rename = "down")]
    Down,
    /// The run that the job started has ended, and systemd has started another or is about to.
    #[strum(serialize = "crashed")]
    #[serde(rename = "crashed")]
    Crashed,
    /// The unit is active and has no process.
    #[strum(serialize = "empty")]
    #[serde(rename = "empty")]
    Empty,
    /// A port or a program of the unit's old run is not in the new run.
    #[strum(serialize = "missing")]
    #[serde(rename = "missing")]
    Missing,
    /// The job has ended well.
    #[strum(serialize = "done")]
    #[serde(rename = "done")]
    Done,
    /// The job's result was lost.
    #[strum(serialize = "unknown")]
    #[serde(rename = "unknown")]
    Unknown,
}

/// Appends a sentence to an error's message, usually to say what state the host is left in.
pub fn with_note(mut error: Refusal, note: &str) -> Refusal {
    error.message = format!("{error}. {note}");
    error
}
