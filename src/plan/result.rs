//! What came of a plan.

use strum::Display;

use crate::findings::batch::Skipped;
use crate::host::{Pid, UnitId};
use crate::query::Refusal;
use crate::text::Text;

/// Where the forecast was wrong: about a process, or else about a unit.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Surprise {
    pub pid: Option<Pid>,
    pub subject: String,
    pub expected: Observed,
    pub observed: Observed,
}

/// What happened, as verified afterwards.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub changed: bool,
    pub scopes: Vec<UnitId>,
    pub moved: Vec<Pid>,
    pub ended: Vec<Pid>,
    pub surprises: Vec<Surprise>,
    pub is_up: Option<bool>,
    /// The units that were restarted, stopped or reloaded as asked, those that went wrong, and those that were not tried.
    pub done: Vec<UnitId>,
    pub failed: Vec<UnitId>,
    pub skipped: Vec<Skipped>,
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

impl Report {
    /// Adds one unit's report to that of a batch.
    pub fn absorb(&mut self, step: Self) {
        self.is_up = if self.changed && self.is_up != Some(true) {
            self.is_up
        } else {
            step.is_up
        };
        self.changed |= step.changed;
        self.fell_short |= step.fell_short;
        self.scopes.extend(step.scopes);
        self.moved.extend(step.moved);
        self.ended.extend(step.ended);
        self.surprises.extend(step.surprises);
        self.record.extend(step.record);
        self.log.extend(step.log);
        self.done.retain(|unit| !step.failed.contains(unit));
        self.done.extend(step.done);
        self.failed.extend(step.failed);
    }
}

impl Surprise {
    pub fn describe(&self) -> String {
        let observed = match self.observed {
            Observed::Dies => "ended",
            Observed::Survives => "still runs",
            Observed::Up => "is up",
            Observed::Down => "is down",
            Observed::Crashed => "has crashed since its start",
        };
        format!(
            "{} {observed}, against the forecast '{}'",
            self.subject, self.expected
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Display, serde::Serialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Observed {
    Dies,
    Survives,
    Up,
    Down,
    /// The run that the job started has ended, and systemd has started another or is about to.
    Crashed,
}
