//! An *event* of `unitscope why`: the end of one run of a unit, or of one of its processes, with
//! all that is known of the causes and of what followed. Times are microseconds since the epoch.

use super::dependency_chain::DependencyLink;
use super::runs::RunEnding;
use crate::host::{JournalEntry, UnitId};
use crate::store::journal_record::{ProcessRecord, Requester, RescuedProcess};

/// The end of one run, with its causes and its losses.
#[derive(Clone, Debug, PartialEq)]
pub struct EndEvent {
    pub unit: UnitId,
    pub ending: RunEnding,
    /// Whether only `ended_processes` ended, and not the unit's run.
    pub has_unit_kept_running: bool,
    /// Whether the journal has lost the ending, so that it comes from the unit's properties.
    pub is_from_unit_history: bool,
    pub cause: JobCause,
    /// What else was going on, in words, if somebody may have ended the run and is unknown.
    pub concurrent_activity: Vec<String>,
    /// Whether unitscope saw the run end, so that `ended_processes` is recorded and not inferred.
    pub is_recorded: bool,
    /// The processes that ended. Those that match the query come first, and then those that were no
    /// part of the run.
    pub ended_processes: Vec<ProcessRecord>,
    /// How many more processes ended, for which the record had no room.
    pub omitted_count: usize,
    /// The topmost process of each tree that was moved out of the run before its end.
    pub rescued: Vec<RescuedProcess>,
    /// Where the stop came from that kept `Restart=` from starting the unit again.
    pub restart_cancelled_by: Option<JobCause>,
    pub up_again: Option<UpAgain>,
    /// Whether the unit is a service that is known not to have run since.
    pub is_still_down: bool,
    /// The last lines that the unit's processes logged in the run.
    pub log: Vec<String>,
}

/// Where a job, or a failure, came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobCause {
    /// The units through which the job or the failure arrived, nearest first.
    pub chain: Vec<DependencyLink>,
    pub requester: Option<Requester>,
    /// The user whose logout made logind ask for the job.
    pub logged_out_user: Option<String>,
    /// Whether the unit is a user's, and stopped because that user's manager did.
    pub has_manager_stopped: bool,
}

/// The first start that succeeded after an ending.
#[derive(Clone, Debug, PartialEq)]
pub struct UpAgain {
    pub at: u64,
    pub requester: Option<Requester>,
}

impl EndEvent {
    /// Returns an event about which nothing but the ending is known.
    pub fn new(unit: UnitId, ending: RunEnding) -> Self {
        Self {
            unit,
            ending,
            has_unit_kept_running: false,
            is_from_unit_history: false,
            cause: JobCause::default(),
            concurrent_activity: Vec::new(),
            is_recorded: false,
            ended_processes: Vec::new(),
            omitted_count: 0,
            rescued: Vec::new(),
            restart_cancelled_by: None,
            up_again: None,
            is_still_down: false,
            log: Vec::new(),
        }
    }

    /// Returns whether the event ended none of the processes that go by this name or PID. Those
    /// that are gone wrote `last_lines`.
    pub fn has_spared(&self, subject: &str, last_lines: &[&JournalEntry]) -> bool {
        let is_subject = |process: &ProcessRecord| {
            process.matches_name(subject)
                || last_lines.iter().any(|line| line.pid == Some(process.pid))
        };
        self.omitted_count == 0 && !self.ended_processes.iter().any(is_subject)
    }
}
