//! The findings (warnings with a code and a fix) about a simulated event, or the plan of an action.
//!
//! Most files are named after a code, and hold its constant, its documentation and its message.
//! Their `check` function reads a simulation's result. Several of these codes are also reported by
//! a rule of `unitscope check`, which takes its message from here.
//!
//! Four files are different. `hazards` has the codes for harm to processes that survive a stop, and
//! `action_codes` has those that only actions report. `pending_job` and `start_fix` are shared.

pub mod action_codes;
pub mod caller_inside;
pub mod cannot_start;
pub mod condition_false;
pub mod forecast_incomplete;
pub mod hazards;
pub mod host_action;
pub mod job_waiting;
pub mod logout_kills;
pub mod logout_locks_out;
pub mod logout_removes_ipc;
pub mod lost_at_reboot;
pub mod needs_reload;
pub mod other_units_affected;
pub mod package_manager_inside;
pub mod pending_job;
pub mod port_held;
pub mod protection_broken;
pub mod refused;
pub mod reload_kills;
pub mod restart_kills_containers;
pub mod restart_kills_orphans;
pub mod run_in_progress;
pub mod runs_outside_unit;
pub mod slow_stop;
pub mod stale_executable;
pub mod start_fix;
pub mod start_limit_near;
pub mod waits_for_itself;

use crate::output::finding::Code;

/// Every code that is defined in this folder.
pub const CODES: &[Code] = &[
    action_codes::FILTERS_DROPPED,
    action_codes::LIMITS_DROPPED,
    action_codes::MEMORY_STAYS,
    action_codes::MORE_RIGHTS,
    action_codes::NAMESPACE_ENDS,
    action_codes::NO_ROLLBACK,
    action_codes::SETTING_DROPPED,
    caller_inside::CALLER_INSIDE,
    cannot_start::CANNOT_START,
    condition_false::CONDITION_FALSE,
    forecast_incomplete::FORECAST_INCOMPLETE,
    hazards::BROKEN_PIPE,
    hazards::MOUNT_SERVER,
    hazards::PARENT_IN_UNIT,
    hazards::PRIVATE_TMP,
    hazards::REMOVED_IPC,
    hazards::RUNTIME_DIRECTORY,
    hazards::STOP_COMMAND,
    hazards::TERMINAL,
    hazards::UNIT_STOPS,
    host_action::HOST_ACTION,
    job_waiting::JOB_WAITING,
    logout_kills::LOGOUT_KILLS,
    logout_locks_out::LOGOUT_LOCKS_OUT,
    logout_removes_ipc::LOGOUT_REMOVES_IPC,
    lost_at_reboot::LOST_AT_REBOOT,
    needs_reload::NEEDS_RELOAD,
    other_units_affected::OTHER_UNITS_AFFECTED,
    package_manager_inside::PACKAGE_MANAGER_INSIDE,
    port_held::PORT_HELD,
    protection_broken::PROTECTION_BROKEN,
    refused::REFUSED,
    reload_kills::RELOAD_KILLS,
    restart_kills_containers::RESTART_KILLS_CONTAINERS,
    restart_kills_orphans::RESTART_KILLS_ORPHANS,
    run_in_progress::RUN_IN_PROGRESS,
    runs_outside_unit::RUNS_OUTSIDE_UNIT,
    slow_stop::SLOW_STOP,
    stale_executable::STALE_EXECUTABLE,
    start_limit_near::START_LIMIT_NEAR,
    waits_for_itself::WAITS_FOR_ITSELF,
];
