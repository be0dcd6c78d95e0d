//! The calls that move running processes into a new transient scope, so that a stop of their old
//! unit spares them.

use std::os::fd::BorrowedFd;

use zbus::{Fd, Variant};

use super::connection::Systemd;
use super::error::BusError;
use super::jobs::RequestedJob;
use super::properties::{Properties, UnitInterface};
use crate::host::{Manager, Pid, UnitId};

/// The properties of a scope that some versions of systemd reject. The oldest comes first, which
/// is also the order of Red Hat's and the stable branches' backports.
const OPTIONAL_PROPERTIES: [&str; 4] = ["TasksMax", "CollectMode", "OOMPolicy", "PIDFDs"];

/// A scope to create, and its first process.
pub struct ScopeRequest<'a> {
    pub scope: &'a UnitId,
    pub description: &'a str,
    pub pid: Pid,
    /// A pidfd that pins the process, so that a reused PID cannot be moved instead.
    pub pidfd: Option<BorrowedFd<'a>>,
    /// Whether the scope is delegated, which lets `attach_processes` add to it later.
    pub delegate: bool,
    /// The new scope's place in the order of a shutdown.
    pub placement: &'a ShutdownOrder,
}

/// Where a unit stands in the order of a shutdown, and how long it is given to stop. None of these
/// settings makes a unit depend on another.
#[derive(Clone, Debug, Default)]
pub struct ShutdownOrder {
    pub after: Vec<UnitId>,
    pub before: Vec<UnitId>,
    /// TimeoutStopUSec, in microseconds as the bus gives it.
    pub timeout_stop: Option<u64>,
}

impl Systemd {
    /// Creates a scope around a process. While systemd rejects a property, the call is repeated
    /// without the newest optional one. Repeating is safe, because systemd checks all properties
    /// before it moves anything.
    pub fn start_scope(&mut self, request: &ScopeRequest) -> Result<RequestedJob, BusError> {
        // The scope's After= and Before= are meant for the shutdown. With the job mode "fail", they
        // would make its start wait for a stop that is under way.
        let is_ordered =
            !request.placement.after.is_empty() || !request.placement.before.is_empty();
        let job_mode = if is_ordered { "ignore-dependencies" } else { "fail" };
        loop {
            let optional =
                &OPTIONAL_PROPERTIES[..OPTIONAL_PROPERTIES.len() - self.rejected_scope_properties];
            let properties = scope_properties(request, self.manager, optional);
            match self.start_transient_unit(request.scope, job_mode, properties) {
                Err(error) if is_rejected_property(&error) && !optional.is_empty() => {
                    self.rejected_scope_properties += 1;
                }
                outcome => return outcome,
            }
        }
    }

    /// Moves more processes into a delegated scope. Each PID has a call of its own, because a dead
    /// process fails its whole call. Refusals are ignored, so the caller must verify in /proc.
    pub fn attach_processes(&mut self, scope: &UnitId, pids: &[Pid]) -> Result<(), BusError> {
        let route = self.route;
        let calls = pids.iter().map(|pid| {
            route.manager_call("AttachProcessesToUnit").build(&(scope.name(), "", vec![*pid]))
        });
        self.bus.call_all(calls, |_, _| {})
    }

    /// Reads a unit's ordering and stop timeout, so that a new scope can be given the same.
    pub fn shutdown_order(&mut self, unit: &UnitId) -> Result<ShutdownOrder, BusError> {
        let names = vec![
            (UnitInterface::Generic, "After"),
            (UnitInterface::Generic, "Before"),
            (UnitInterface::TypeSpecific, "TimeoutStopUSec"),
        ];
        let values = self.unit_properties(unit, names)?;
        Ok(ShutdownOrder {
            after: ordering_to_copy(&values, "After", unit.manager),
            before: ordering_to_copy(&values, "Before", unit.manager),
            timeout_stop: values.number("TimeoutStopUSec"),
        })
    }
}

/// Returns the properties of the new scope, with only those optional ones that are in `optional`.
fn scope_properties<'a>(
    request: &ScopeRequest<'a>,
    manager: Manager,
    optional: &[&str],
) -> Vec<(&'static str, Variant<'a>)> {
    let mut properties = vec![
        ("Description", request.description.into()),
        ("After", name_list(&request.placement.after)),
        ("Before", name_list(&request.placement.before)),
    ];
    // Only PID 1 is given the pidfd. A user's manager, and a version without PIDFDs, get the PID.
    match request.pidfd {
        Some(pidfd) if manager == Manager::System && optional.contains(&"PIDFDs") => {
            properties.push(("PIDFDs", vec![Fd::from(pidfd)].into()));
        }
        _ => properties.push(("PIDs", vec![request.pid].into())),
    }
    if let Some(timeout) = request.placement.timeout_stop {
        properties.push(("TimeoutStopUSec", timeout.into()));
    }
    if request.delegate {
        // Delegate=true would ask for every controller, which systemd would then turn on for the
        // whole slice.
        properties.push(("DelegateControllers", name_list(&[])));
    }
    if manager == Manager::System {
        // In system.slice, the scope outlives a logout.
        properties.push(("Slice", "system.slice".into()));
    }

    // A scope would by default get a limit on tasks, stop as a whole after one OOM kill, and stay
    // loaded after a failure.
    let extras: [(&str, Variant); 3] = [
        ("TasksMax", u64::MAX.into()),
        ("OOMPolicy", "continue".into()),
        ("CollectMode", "inactive-or-failed".into()),
    ];
    properties.extend(extras.into_iter().filter(|(name, _)| optional.contains(name)));
    properties
}

fn name_list(units: &[UnitId]) -> Variant<'_> {
    units.iter().map(UnitId::name).collect::<Vec<_>>().into()
}

fn is_rejected_property(error: &BusError) -> bool {
    error.has_name_suffix(".PropertyReadOnly") || error.has_name_suffix(".UnknownProperty")
}

/// Returns the units in After or Before that a new scope should be ordered against too. This leaves
/// out shutdown.target, which every scope is ordered before, and the companion units that
/// `unitscope protect` installs to run at the old unit's stop.
fn ordering_to_copy(values: &Properties, property: &str, manager: Manager) -> Vec<UnitId> {
    let mut units = values.units(property, manager);
    units.retain(|unit| unit.name() != "shutdown.target" && !unit.is_companion());
    units
}
