//! The calls that change something.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use strum::{Display, EnumString};
use zbus::{Fd, ObjectPath, Variant};

use super::bus::{BusError, JobOrUnitSignal};
use super::manager::{PropertyInterface, Systemd};
use super::units::unit_names;
use crate::host::{Manager, Pid, UnitId};
use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct RequestedJob(pub(super) String);

#[derive(Debug, PartialEq, Eq)]
pub enum JobState {
    Pending,
    /// The result is missing if the job ended while we were not connected.
    Ended(Option<JobResult>),
}

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum JobResult {
    Done,
    /// Another job has taken its place.
    Canceled,
    #[strum(default)]
    Other(Text),
}

pub struct ScopeRequest<'r> {
    pub scope: &'r UnitId,
    pub description: &'r str,
    pub pid: Pid,
    /// Pins the process, so that a reused PID cannot be moved instead.
    pub pidfd: Option<BorrowedFd<'r>>,
    /// Lets `attach` add processes later.
    pub delegate: bool,
    pub placement: &'r Placement,
}

/// Where a unit stands at shutdown, and how long it is given. None of this makes a unit depend on another.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub after: Vec<UnitId>,
    pub before: Vec<UnitId>,
    /// As the bus gives it.
    pub timeout_stop: Option<u64>,
}

fn names(units: &[UnitId]) -> Variant<'_> {
    units.iter().map(UnitId::name).collect::<Vec<_>>().into()
}

impl Systemd {
    /// The flag that would let polkit prompt is never set, so an unprivileged call fails at once.
    pub fn enqueue(&mut self, method: &str, unit: &UnitId) -> Result<RequestedJob, BusError> {
        let reply =
            self.bus.call(self.route().manager_call(method).build(&(unit.name(), "replace")))?;
        Ok(RequestedJob(reply.body().deserialize::<ObjectPath>()?.to_string()))
    }

    /// Without waiting for the units that it is ordered after.
    pub fn start_at_once(&mut self, unit: &UnitId) -> Result<RequestedJob, BusError> {
        let reply = self.bus.call(
            self.route().manager_call("StartUnit").build(&(unit.name(), "ignore-dependencies")),
        )?;
        Ok(RequestedJob(reply.body().deserialize::<ObjectPath>()?.to_string()))
    }

    pub fn reload(&mut self) -> Result<(), BusError> {
        self.bus.call(self.route().manager_call("Reload").build(&())).map(drop)
    }

    pub fn reset_failed(&mut self, unit: &UnitId) -> Result<(), BusError> {
        self.bus.call(self.route().manager_call("ResetFailedUnit").build(&unit.name())).map(drop)
    }

    pub(super) fn start_transient_unit(
        &mut self,
        unit: &UnitId,
        job_mode: &str,
        properties: Vec<(&str, Variant)>,
    ) -> Result<RequestedJob, BusError> {
        let auxiliary_units: Vec<(&str, Vec<(&str, Variant)>)> = Vec::new();
        let body = (unit.name(), job_mode, properties, auxiliary_units);
        let reply = self.bus.call(self.route().manager_call("StartTransientUnit").build(&body))?;
        Ok(RequestedJob(reply.body().deserialize::<ObjectPath>()?.to_string()))
    }

    /// While systemd rejects a property, tries again without the newest. It checks them all before it moves anything.
    pub fn start_scope(&mut self, request: &ScopeRequest) -> Result<RequestedJob, BusError> {
        // Oldest first, which is also the order of Red Hat's and the stable branches' backports.
        const OPTIONAL: [&str; 4] = ["TasksMax", "CollectMode", "OOMPolicy", "PIDFDs"];
        let pidfd = request.pidfd.filter(|_| self.manager == Manager::System);
        let Placement { after, before, timeout_stop } = request.placement;
        loop {
            let optional = &OPTIONAL[..OPTIONAL.len() - self.rejected_scope_properties];
            let wanted = |name| optional.contains(&name);
            let mut properties: Vec<(&str, Variant)> = vec![
                ("Description", request.description.into()),
                ("After", names(after)),
                ("Before", names(before)),
                match pidfd.filter(|_| wanted("PIDFDs")) {
                    Some(pidfd) => ("PIDFDs", vec![Fd::from(pidfd)].into()),
                    None => ("PIDs", vec![request.pid].into()),
                },
            ];
            properties.extend(timeout_stop.map(|timeout| ("TimeoutStopUSec", timeout.into())));
            // Delegate=true would ask for every controller, which systemd then turns on for the whole slice.
            properties.extend(request.delegate.then(|| ("DelegateControllers", names(&[]))));
            if self.manager == Manager::System {
                properties.push(("Slice", "system.slice".into()));
            }
            let extras: [(&str, Variant); 3] = [
                ("TasksMax", u64::MAX.into()),
                ("OOMPolicy", "continue".into()),
                ("CollectMode", "inactive-or-failed".into()),
            ];
            properties.extend(extras.into_iter().filter(|(name, _)| wanted(name)));
            // Its order is for the shutdown. Its start must not wait for a stop that is under way.
            let mode =
                if after.is_empty() && before.is_empty() { "fail" } else { "ignore-dependencies" };
            let error = match self.start_transient_unit(request.scope, mode, properties) {
                Ok(job) => return Ok(job),
                Err(error) => error,
            };
            let is_about_a_property = error.is(".PropertyReadOnly") || error.is(".UnknownProperty");
            if !is_about_a_property || optional.is_empty() {
                return Err(error);
            }
            self.rejected_scope_properties += 1;
        }
    }

    pub fn placement(&mut self, unit: &UnitId) -> Result<Placement, BusError> {
        let asked = vec![
            (PropertyInterface::Unit, "After"),
            (PropertyInterface::Unit, "Before"),
            (PropertyInterface::Kind, "TimeoutStopUSec"),
        ];
        let found = self.query(&[(unit, asked)])?.pop().transpose()?.unwrap_or_default();
        // A scope is ordered before that target in any case.
        let [after, before] = ["After", "Before"].map(|property| {
            unit_names(unit.manager, &found, property)
                .into_iter()
                .filter(|other| other.name() != "shutdown.target" && !other.is_a_companion())
                .collect()
        });
        Ok(Placement { after, before, timeout_stop: found.number("TimeoutStopUSec") })
    }

    /// The job that the unit has now.
    pub fn job_of(&mut self, unit: &UnitId) -> Result<Option<RequestedJob>, BusError> {
        let found = self
            .query(&[(unit, vec![(PropertyInterface::Unit, "Job")])])?
            .pop()
            .transpose()?
            .unwrap_or_default();
        let id =
            found.get("Job").and_then(|job| job.field(0).number::<u32>()).filter(|id| *id != 0);
        Ok(id.map(|id| RequestedJob(format!("/org/freedesktop/systemd1/job/{id}"))))
    }

    /// One call for each PID, since one that has died fails the whole call. The caller verifies in /proc.
    pub fn attach(&mut self, scope: &UnitId, pids: &[Pid]) -> Result<(), BusError> {
        let route = self.route();
        let call = |pid: &Pid| {
            route.manager_call("AttachProcessesToUnit").build(&(scope.name(), "", vec![*pid]))
        };
        self.bus.call_all(pids.iter().map(call), |_, _| {})
    }

    pub fn job_state(
        &mut self,
        job: &RequestedJob,
        patience: Duration,
    ) -> Result<JobState, BusError> {
        self.followed_job = Some(job.0.clone());
        let removed = |notices: &[JobOrUnitSignal]| {
            notices.iter().rev().find_map(|notice| match notice {
                JobOrUnitSignal::JobRemoved { path, result } if *path == job.0 => {
                    result.parse().ok()
                }
                _ => None,
            })
        };
        if removed(&self.bus.notices).is_none() {
            self.bus.listen(patience)?;
        }
        let exists = match self.bus.call(Ok(self.route().get(&job.0, "Job", "State"))) {
            Ok(_) => true,
            Err(error) if error.is(".UnknownObject") => false,
            Err(error) => return Err(error),
        };
        Ok(if exists { JobState::Pending } else { JobState::Ended(removed(&self.bus.notices)) })
    }
}
