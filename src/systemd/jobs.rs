//! The calls that queue a job or otherwise change a manager's state, and the wait for a job's end.
//!
//! No call sets the flag that would let polkit prompt, so an unprivileged call fails at once.

use std::time::Duration;

use strum::{Display, EnumString};
use zbus::{Message, ObjectPath, Variant};

use super::connection::Systemd;
use super::error::BusError;
use super::properties::UnitInterface;
use super::signals::ChangeSignal;
use crate::host::UnitId;
use crate::text::Text;

/// A job in systemd's queue, known by its object path.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestedJob(String);

/// Whether a job is still in systemd's queue.
#[derive(Debug, PartialEq, Eq)]
pub enum JobState {
    /// The job is waiting or running.
    Pending,
    /// The job is over. The result is `None` if the job ended while we were not connected.
    Ended(Option<JobResult>),
}

/// How a job ended, in the words of the JobRemoved signal.
#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum JobResult {
    Done,
    /// Another job has replaced this job.
    Canceled,
    /// Any other result, such as "failed" or "timeout".
    #[strum(default)]
    Other(Text),
}

impl Systemd {
    /// Queues a job in the mode "replace" through a Manager method such as StopUnit.
    pub fn enqueue(&mut self, method: &str, unit: &UnitId) -> Result<RequestedJob, BusError> {
        self.request_job(self.route.manager_call(method).build(&(unit.name(), "replace")))
    }

    /// Starts a unit without pulling in its dependencies, or waiting for the units that it is
    /// ordered after.
    pub fn start_ignoring_dependencies(&mut self, unit: &UnitId) -> Result<RequestedJob, BusError> {
        let body = (unit.name(), "ignore-dependencies");
        self.request_job(self.route.manager_call("StartUnit").build(&body))
    }

    /// Creates a transient unit with these properties, and queues its start.
    pub(super) fn start_transient_unit(
        &mut self,
        unit: &UnitId,
        job_mode: &str,
        properties: Vec<(&str, Variant)>,
    ) -> Result<RequestedJob, BusError> {
        let auxiliary_units: Vec<(&str, Vec<(&str, Variant)>)> = Vec::new();
        let body = (unit.name(), job_mode, properties, auxiliary_units);
        self.request_job(self.route.manager_call("StartTransientUnit").build(&body))
    }

    /// Sends a call whose reply is the object path of a new job.
    fn request_job(&mut self, call: zbus::Result<Message>) -> Result<RequestedJob, BusError> {
        let reply = self.bus.call(call)?;
        Ok(RequestedJob(reply.body().deserialize::<ObjectPath>()?.to_string()))
    }

    /// Makes the manager load its unit files again, like `systemctl daemon-reload`.
    pub fn daemon_reload(&mut self) -> Result<(), BusError> {
        self.bus.call(self.route.manager_call("Reload").build(&())).map(drop)
    }

    /// Clears a unit's failed state and its start counter, like `systemctl reset-failed`.
    pub fn reset_failed(&mut self, unit: &UnitId) -> Result<(), BusError> {
        self.bus.call(self.route.manager_call("ResetFailedUnit").build(&unit.name())).map(drop)
    }

    /// Returns the job that the unit has now, if any.
    pub fn current_job(&mut self, unit: &UnitId) -> Result<Option<RequestedJob>, BusError> {
        let values = self.unit_properties(unit, vec![(UnitInterface::Generic, "Job")])?;
        // The property holds the job's ID, which is 0 if there is no job, and then its object path.
        let id = values.get("Job").and_then(|job| job.field(0).number::<u32>());
        let id = id.filter(|id| *id != 0);
        Ok(id.map(|id| RequestedJob(format!("/org/freedesktop/systemd1/job/{id}"))))
    }

    /// Returns the state of a job, after waiting up to `timeout` for a signal from the manager.
    pub fn job_state(
        &mut self,
        job: &RequestedJob,
        timeout: Duration,
    ) -> Result<JobState, BusError> {
        // This keeps the job's JobRemoved signal in the queue when other code takes the signals.
        self.followed_job = Some(job.0.clone());
        if self.signalled_result(job).is_none() {
            self.bus.listen(timeout)?;
        }
        // A job's object exists only until the job ends, so the value of State does not matter.
        match self.call_get(&job.0, "Job", "State") {
            Ok(_) => Ok(JobState::Pending),
            Err(error) if error.has_name_suffix(".UnknownObject") => {
                Ok(JobState::Ended(self.signalled_result(job)))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the job's result if its JobRemoved signal has arrived.
    fn signalled_result(&self, job: &RequestedJob) -> Option<JobResult> {
        self.bus.changes.iter().rev().find_map(|change| match change {
            ChangeSignal::JobRemoved { path, result } if *path == job.0 => result.parse().ok(),
            _ => None,
        })
    }
}
