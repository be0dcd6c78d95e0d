//! The properties that describe a unit's current run: its main and control processes, its KillMode,
//! and when it began. [`Leaders`] is the cheap part of a [`Run`], with only the two processes.

use super::from_properties::{FromProperties, PropertyRequest, PropertyValues};
use crate::host::{ActiveState, Leaders, Pid, Run, SubState, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};
use crate::text::{Text, hex_escape_except};

impl FromProperties for Leaders {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        let kind = unit.id.kind();
        if kind == UnitKind::Service {
            request.on_kind("MainPID");
        }
        // A unit has a control process only on its way from one settled state to another.
        let is_settled = matches!(
            unit.state.get().map(|state| &state.sub),
            Some(SubState::Running | SubState::Exited | SubState::Dead | SubState::Failed)
        );
        if kind.has_kill_mode() && kind != UnitKind::Scope && !is_settled {
            request.on_kind("ControlPID");
        }
    }

    fn parse(_: &UnitId, values: &PropertyValues) -> Option<Self> {
        Some(Self { main: pid(values, "MainPID"), control: pid(values, "ControlPID") })
    }
}

impl FromProperties for Run {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.on_unit("InactiveExitTimestampMonotonic");
        Leaders::request(unit, request);
        let kind = unit.id.kind();
        if kind.has_kill_mode() {
            request.on_kind("KillMode");
        }
        if kind == UnitKind::Service {
            if unit.members.len() > 1 {
                request.on_kind("Type");
            }
            if unit.state.get().is_some_and(|state| state.active == ActiveState::Deactivating) {
                request.on_kind("ExecMainPID ExecMainExitTimestampMonotonic");
                request.on_unit("ActiveExitTimestampMonotonic");
            }
        }
        if kind == UnitKind::Service || !unit.members.is_empty() {
            request.on_unit("InvocationID");
        }
    }

    fn parse(unit: &UnitId, values: &PropertyValues) -> Option<Self> {
        let Leaders { main, control } = Leaders::parse(unit, values)?;
        let kill_mode = if unit.kind().has_kill_mode() {
            Some(values.text("KillMode")?.as_str().parse().ok()?)
        } else {
            None
        };
        Some(Self {
            main,
            control,
            exited_main: main_that_exited_with_the_stop(values),
            kill_mode,
            starts_only_main: ["simple", "exec", "idle", "oneshot"]
                .iter()
                .any(|service_type| values.has_value("Type", service_type)),
            started_at: values.number("InactiveExitTimestampMonotonic")?,
            invocation: invocation_id(values),
        })
    }
}

/// Returns a property that holds a PID. systemd gives 0 when there is no such process.
fn pid(values: &Properties, property: &str) -> Option<Pid> {
    values.number(property).filter(|pid| *pid != 0)
}

/// Returns the former main process of a stopping unit, if that process exited during the stop or
/// just before it. A oneshot's main process has exited long before, and does not count: the running
/// unit never had a main process to compare its members with.
fn main_that_exited_with_the_stop(values: &Properties) -> Option<Pid> {
    /// How long before the stop the crash that causes the stop may have come.
    const CRASH_LEAD_MICROS: u64 = 50_000;
    let exited_at = values.timestamp("ExecMainExitTimestampMonotonic");
    let is_in_this_run = exited_at > values.timestamp("InactiveExitTimestampMonotonic");
    let stop_began_at = values.timestamp("ActiveExitTimestampMonotonic");
    if is_in_this_run && exited_at.saturating_add(CRASH_LEAD_MICROS) >= stop_began_at {
        pid(values, "ExecMainPID")
    } else {
        None
    }
}

/// Returns the InvocationID in hexadecimal, as the variable `INVOCATION_ID` has it.
fn invocation_id(values: &Properties) -> Option<Text> {
    let bytes: Vec<u8> = values.rows("InvocationID").iter().filter_map(Value::number).collect();
    if bytes.is_empty() {
        return None;
    }
    Some(hex_escape_except(&bytes, |_| false).replace("\\x", "").into())
}
