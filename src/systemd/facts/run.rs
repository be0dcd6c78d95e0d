//! Reads a unit's current run from its D-Bus properties. A run lasts from one start of the unit
//! until its stop. [`Run`] has the main and control processes, the KillMode and the time of the
//! start, and [`MainAndControl`] is the cheap part with only the two PIDs.
//!
//! Each property costs one D-Bus call for each unit, so `request` leaves out the properties that
//! cannot matter for a unit. In `parse`, a property that was not requested counts as absent.

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{ActiveState, Clock, MainAndControl, Pid, Run, SubState, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};
use crate::text::Text;

/// The values of Type= for which a service's start launches nothing beside the main process.
const TYPES_THAT_START_ONLY_MAIN: [&str; 4] = ["simple", "exec", "idle", "oneshot"];

impl FromProperties for MainAndControl {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        let kind = unit.id.kind();
        if kind == UnitKind::Service {
            request.add_type_specific(["MainPID"]);
        }
        // A control process runs a command such as ExecStop=. A scope has no commands, and no unit
        // runs one in these sub-states. In any other sub-state, systemd is asked.
        let has_commands = kind.has_kill_mode() && kind != UnitKind::Scope;
        let is_between_commands = matches!(
            unit.state.get().map(|state| &state.sub),
            Some(SubState::Running | SubState::Exited | SubState::Dead | SubState::Failed)
        );
        if has_commands && !is_between_commands {
            request.add_type_specific(["ControlPID"]);
        }
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        Some(Self { main: pid(values, "MainPID"), control: pid(values, "ControlPID") })
    }
}

impl FromProperties for Run {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_generic(["InactiveExitTimestampMonotonic"]);
        MainAndControl::request(unit, request);
        let kind = unit.id.kind();
        if kind.has_kill_mode() {
            request.add_type_specific(["KillMode"]);
        }
        if kind == UnitKind::Service {
            // `members` are the processes in the unit's cgroup. Type= only helps to tell where the
            // processes beside the main process came from, so a lone process does not need it.
            if unit.members.len() > 1 {
                request.add_type_specific(["Type"]);
            }
            // MainPID is 0 once the main process has exited. During a stop, the former main process
            // is still needed to recognise its workers.
            if unit.state.get().is_some_and(|state| state.active == ActiveState::Deactivating) {
                request.add_type_specific(["ExecMainPID", "ExecMainExitTimestampMonotonic"]);
                request.add_generic(["ActiveExitTimestampMonotonic"]);
            }
        }
        // The ID tells which run a process or a journal entry belongs to.
        if kind == UnitKind::Service || !unit.members.is_empty() {
            request.add_generic(["InvocationID"]);
        }
    }

    fn parse(unit: &UnitId, values: &Properties, clock: Clock) -> Option<Self> {
        let MainAndControl { main, control } = MainAndControl::parse(unit, values, clock)?;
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
            start_launches_only_main: TYPES_THAT_START_ONLY_MAIN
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
/// just before it. The main process of a oneshot service with RemainAfterExit= exited long before
/// the stop and does not count, because that service ran without a main process.
fn main_that_exited_with_the_stop(values: &Properties) -> Option<Pid> {
    /// A crash of the main process causes a stop, and so precedes the stop by up to this long.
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

/// Returns the InvocationID, an array of bytes, in hexadecimal as `$INVOCATION_ID` has it.
fn invocation_id(values: &Properties) -> Option<Text> {
    let bytes: Vec<u8> = values.array("InvocationID").iter().filter_map(Value::number).collect();
    if bytes.is_empty() {
        return None;
    }
    let hex_pairs: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(hex_pairs.concat().into())
}
