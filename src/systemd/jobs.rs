//! The calls that change something.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use zbus::{Fd, ObjectPath, Variant};

use super::bus::{BusError, Notice};
use super::manager::Systemd;
use crate::host::{Manager, Pid, UnitId};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Job(String);

#[derive(Debug, PartialEq, Eq)]
pub enum JobState {
    Pending,
    /// The result is missing if the job ended while we were not connected.
    Ended(Option<String>),
}

pub struct ScopeRequest<'r> {
    pub scope: &'r UnitId,
    pub description: &'r str,
    pub pid: Pid,
    /// Pins the process, so that a reused PID cannot be moved instead.
    pub pidfd: Option<BorrowedFd<'r>>,
    /// Lets `attach` add processes later.
    pub delegate: bool,
}

impl Systemd {
    /// The flag that would let polkit prompt is never set, so an unprivileged call fails at once.
    pub fn enqueue(&mut self, method: &str, unit: &UnitId) -> Result<Job, BusError> {
        let reply = self.bus.call(
            self.route()
                .manager_call(method)
                .build(&(unit.name(), "replace")),
        )?;
        Ok(Job(reply.body().deserialize::<ObjectPath>()?.to_string()))
    }

    /// While systemd rejects a property, tries again without the newest. It checks them all before it moves anything.
    pub fn start_scope(&mut self, request: &ScopeRequest) -> Result<Job, BusError> {
        let pidfd = request.pidfd.filter(|_| self.manager == Manager::System);
        // Oldest first, which is also the order of Red Hat's and the stable branches' backports.
        let mut optional = vec!["TasksMax", "CollectMode", "OOMPolicy"];
        optional.extend(pidfd.map(|_| "PIDFDs"));
        loop {
            let wanted = |name| optional.contains(&name);
            let mut properties: Vec<(&str, Variant)> = vec![
                ("Description", request.description.into()),
                ("Delegate", request.delegate.into()),
                match pidfd.filter(|_| wanted("PIDFDs")) {
                    Some(pidfd) => ("PIDFDs", vec![Fd::from(pidfd)].into()),
                    None => ("PIDs", vec![request.pid].into()),
                },
            ];
            if self.manager == Manager::System {
                properties.push(("Slice", "system.slice".into()));
            }
            let extras: [(&str, Variant); 3] = [
                ("TasksMax", u64::MAX.into()),
                ("OOMPolicy", "continue".into()),
                ("CollectMode", "inactive-or-failed".into()),
            ];
            properties.extend(extras.into_iter().filter(|(name, _)| wanted(name)));
            let no_helpers: Vec<(&str, Vec<(&str, Variant)>)> = Vec::new();
            let body = (request.scope.name(), "fail", properties, no_helpers);
            let error = match self
                .bus
                .call(self.route().manager_call("StartTransientUnit").build(&body))
            {
                Ok(reply) => return Ok(Job(reply.body().deserialize::<ObjectPath>()?.to_string())),
                Err(error) => error,
            };
            let is_about_a_property = error.is(".PropertyReadOnly") || error.is(".UnknownProperty");
            if !is_about_a_property || optional.pop().is_none() {
                return Err(error);
            }
        }
    }

    /// One call for each PID, since one that has died fails the whole call. The caller verifies in /proc.
    pub fn attach(&mut self, scope: &UnitId, pids: &[Pid]) -> Result<(), BusError> {
        let route = self.route();
        let call = |pid: &Pid| {
            route
                .manager_call("AttachProcessesToUnit")
                .build(&(scope.name(), "", vec![*pid]))
        };
        self.bus.call_all(pids.iter().map(call), |_, _| {})
    }

    pub fn job_state(&mut self, job: &Job, patience: Duration) -> Result<JobState, BusError> {
        let removed = |notices: &[Notice]| {
            notices.iter().find_map(|notice| match notice {
                Notice::JobRemoved { path, result } if *path == job.0 => Some(result.clone()),
                _ => None,
            })
        };
        if removed(&self.bus.notices).is_none() {
            self.bus.listen(patience)?;
        }
        let exists = match self.bus.call(self.route().get(&job.0, "Job", "State")) {
            Ok(_) => true,
            Err(error) if error.is(".UnknownObject") => false,
            Err(error) => return Err(error),
        };
        Ok(if exists {
            JobState::Pending
        } else {
            JobState::Ended(removed(&self.bus.notices))
        })
    }
}
