//! Reads a unit's past from its D-Bus properties: when its state changed, and how its last run
//! ended.

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{
    ActiveState, Clock, FailedCommand, History, RestartCount, Signal, Unit, UnitId, UnitKind,
};
use crate::systemd::properties::{CLD_EXITED, Properties};

/// The properties that hold a service's commands, in the order in which the commands run.
const COMMANDS: [&str; 6] =
    ["ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost", "ExecStop", "ExecStopPost"];

// Each command is a D-Bus structure. These are the positions of the `si_code` and the status from
// its last execution. A code above `CLD_EXITED` means that the status is a signal's number.
const CODE_FIELD: usize = 8;
const STATUS_FIELD: usize = 9;

impl FromProperties for RestartCount {
    fn request(_: &Unit, request: &mut PropertyRequest) {
        request.add_type_specific(["NRestarts"]);
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        Some(Self(values.number("NRestarts")))
    }
}

impl FromProperties for History {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_generic(
            "ActiveEnterTimestampMonotonic ActiveExitTimestampMonotonic
             InactiveEnterTimestampMonotonic StateChangeTimestampMonotonic ConditionResult
             ConditionTimestampMonotonic"
                .split_whitespace(),
        );
        let is_service = unit.id.kind() == UnitKind::Service;
        if is_service {
            request.add_type_specific([
                "Result",
                "NRestarts",
                "ExecMainExitTimestampMonotonic",
                "ExecMainCode",
                "ExecMainStatus",
            ]);
        }
        // These further properties only explain a failure, so a healthy unit is not asked for them.
        if let Some(state) = unit.state.get()
            && (state.active == ActiveState::Failed || state.awaits_auto_restart())
        {
            if is_service {
                request.add_type_specific(COMMANDS);
            } else {
                request.add_type_specific(["Result"]);
            }
        }
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        let became_active_at: u64 = values.number("ActiveEnterTimestampMonotonic")?;
        let became_inactive_at = values.timestamp("InactiveEnterTimestampMonotonic");
        Some(Self {
            result: values.keyword("Result").ok()?,
            restarts: values.number("NRestarts"),
            became_active_at,
            left_active_at: values.timestamp("ActiveExitTimestampMonotonic"),
            became_inactive_at,
            // systemd 219 has only the times at which ActiveState changed.
            changed_at: values
                .number("StateChangeTimestampMonotonic")
                .unwrap_or(became_active_at.max(became_inactive_at)),
            main_exited_at: values.timestamp("ExecMainExitTimestampMonotonic"),
            main_killed: values.number::<i32>("ExecMainCode").is_some_and(|code| code > CLD_EXITED),
            main_status: values.number("ExecMainStatus").unwrap_or(0),
            // ConditionResult is also false if the conditions have never been tested.
            skipped_by_condition: !values.flag("ConditionResult")
                && values.timestamp("ConditionTimestampMonotonic") != 0,
            failed_command: first_failed_command(values),
        })
    }
}

/// Returns the first command that made the unit fail. A command that is allowed to fail does not
/// count, nor does a command that died of a clean signal, as when systemd itself ends it.
fn first_failed_command(values: &Properties) -> Option<FailedCommand> {
    for key in COMMANDS {
        for (row, exec) in values.array(key).iter().zip(values.commands(key)) {
            let code = row.field(CODE_FIELD).number::<i32>();
            let Some((code, status)) = code.zip(row.field(STATUS_FIELD).number()) else {
                continue;
            };
            let was_killed = code > CLD_EXITED;
            let ended_cleanly = status == 0 || (was_killed && Signal(status).is_clean_exit());
            if !ended_cleanly && !exec.may_fail {
                return Some(FailedCommand { key: key.into(), exec, was_killed, status });
            }
        }
    }
    None
}
