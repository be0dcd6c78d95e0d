//! What came of a plan.

use strum::Display;

use crate::host::{Pid, UnitId};
use crate::impact::batch::SkippedUnit;
use crate::query::{Refusal, Unread};
use crate::text::Text;

/// A difference between the host after a job and what was expected: about a process, a unit, a port or the job itself.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Surprise {
    #[serde(rename = "pid")]
    pub pid: Option<Pid>,
    #[serde(rename = "subject")]
    pub subject: String,
    #[serde(rename = "expected")]
    pub expected: Observed,
    #[serde(rename = "observed")]
    pub observed: Observed,
}

/// What happened, as verified afterwards.
#[derive(Clone, Debug, Default)]
pub struct ActionResult {
    pub changed: bool,
    pub scopes: Vec<UnitId>,
    pub moved: Vec<Pid>,
    pub ended: Vec<Pid>,
    pub surprises: Vec<Surprise>,
    /// The daemons that ended as the plan said they would or might, other than those of the units that were stopped.
    pub given_up: Vec<String>,
    /// What the comparison of the host needed and could not read.
    pub unread: Vec<Unread>,
    pub is_up: Option<bool>,
    /// The units that were restarted, stopped or reloaded as asked, those that went wrong, and those that were not tried.
    pub done: Vec<UnitId>,
    pub failed: Vec<UnitId>,
    pub skipped: Vec<SkippedUnit>,
    pub is_a_batch: bool,
    /// It was carried out, and the outcome is not what was asked for.
    pub fell_short: bool,
    /// The lines that went to the journal.
    pub record: Vec<String>,
    /// What the units that did not come up have logged since the job began.
    pub log: Vec<String>,
    /// What was written or removed, and is so now.
    pub files: Vec<Text>,
    /// The unit file that was tried last, if that is not the one in the plan.
    pub text: Option<String>,
    /// The service did not come up, and the daemon runs as before.
    pub is_rolled_back: bool,
    pub error: Option<Refusal>,
}

impl ActionResult {
    /// Adds one unit's report to that of a batch.
    pub fn absorb(&mut self, step: Self) {
        self.is_up = if self.changed && self.is_up != Some(true) { self.is_up } else { step.is_up };
        self.changed |= step.changed;
        self.fell_short |= step.fell_short;
        self.scopes.extend(step.scopes);
        self.moved.extend(step.moved);
        self.ended.extend(step.ended);
        self.surprises.extend(step.surprises);
        self.given_up.extend(step.given_up);
        self.unread.extend(step.unread);
        self.record.extend(step.record);
        self.log.extend(step.log);
        self.done.retain(|unit| !step.failed.contains(unit));
        self.done.extend(step.done);
        self.failed.extend(step.failed);
    }
}

impl Surprise {
    pub fn describe(&self) -> String {
        let subject = &self.subject;
        let observed = match self.observed {
            Observed::Missing => return format!("{subject} has not returned"),
            Observed::Empty => {
                return format!("{subject} is active, but its daemon is not running");
            }
            Observed::Unknown => {
                return format!("systemd's result for {subject} was lost, so it may have failed");
            }
            Observed::Dies => "ended",
            Observed::Survives => "still runs",
            Observed::Up => "is up",
            Observed::Down => "is down",
            Observed::Crashed => "has crashed since its start",
            Observed::Done => "is done",
        };
        format!("{subject} {observed}, against the forecast '{}'", self.expected)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Display, serde::Serialize)]
pub enum Observed {
    #[strum(serialize = "dies")]
    #[serde(rename = "dies")]
    Dies,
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
    /// A port or a program of the old run is not in the new one.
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
