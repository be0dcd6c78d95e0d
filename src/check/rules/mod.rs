//! The rules of `unitscope check`, and the table that runs them. A rule looks for one problem, and
//! its file is named after the code that it reports, such as `crash-loop`.
//!
//! To add a rule, write a file with the code's constant and a `check` function, and add its `mod`
//! line and its row here. `catalog.rs` says how to regenerate the manual's page. If `unitscope
//! impact` reports the same code, the constant and the message are in `impact/findings/`.

mod active_without_process;
mod bad_unit_file;
mod broken_pipe;
mod caller_inside;
mod cannot_start;
mod crash_loop;
mod daemon_lost;
pub mod duplicate_instance;
mod exit_kills_orphans;
mod host_action;
pub mod ignored_directive;
mod job_waiting;
mod last_run_failed;
mod left_failed;
mod left_stopped;
pub(super) mod leftover;
mod logout_kills;
mod logout_removes_ipc;
mod lost_at_reboot;
mod needs_reload;
mod not_enabled;
mod ordering_cycle;
mod package_lock_held;
mod package_manager_inside;
mod policy_rc_d;
mod protection_broken;
mod reload_kills;
mod restart_kills_containers;
mod restart_kills_orphans;
mod runs_outside_unit;
mod skipped_start;
mod socket_not_listening;
mod stale_executable;
mod start_limit_hit;
mod stop_timed_out;
mod timer_blocked;
mod timer_elapsed;
mod unit_file_unread;
mod waits_for_itself;

use super::rule::RuleCheck::{Host, HostIfNoneNamed, Many, One};
use super::rule::{Partner, Rule};
use crate::impact::findings::caller_inside::CALLER_INSIDE;
use crate::impact::findings::cannot_start::CANNOT_START;
use crate::impact::findings::hazards::BROKEN_PIPE;
use crate::impact::findings::host_action::HOST_ACTION;
use crate::impact::findings::job_waiting::JOB_WAITING;
use crate::impact::findings::logout_kills::LOGOUT_KILLS;
use crate::impact::findings::logout_removes_ipc::LOGOUT_REMOVES_IPC;
use crate::impact::findings::lost_at_reboot::LOST_AT_REBOOT;
use crate::impact::findings::needs_reload::NEEDS_RELOAD;
use crate::impact::findings::package_manager_inside::PACKAGE_MANAGER_INSIDE;
use crate::impact::findings::protection_broken::PROTECTION_BROKEN;
use crate::impact::findings::reload_kills::RELOAD_KILLS;
use crate::impact::findings::restart_kills_containers::RESTART_KILLS_CONTAINERS;
use crate::impact::findings::restart_kills_orphans::RESTART_KILLS_ORPHANS;
use crate::impact::findings::runs_outside_unit::RUNS_OUTSIDE_UNIT;
use crate::impact::findings::stale_executable::STALE_EXECUTABLE;
use crate::impact::findings::waits_for_itself::WAITS_FOR_ITSELF;
use crate::output::finding::Code;

/// The explanations of why a service is not running properly. The first that is found keeps the
/// rules for the later ones from running.
const SERVICE_DIAGNOSES: &[Code] = &[
    RUNS_OUTSIDE_UNIT,
    start_limit_hit::START_LIMIT_HIT,
    crash_loop::CRASH_LOOP,
    active_without_process::ACTIVE_WITHOUT_PROCESS,
    skipped_start::SKIPPED_START,
];

/// The codes that say more about a failure than `left-failed` does.
const SPECIFIC_FAILURES: &[Code] = &[
    crash_loop::CRASH_LOOP,
    last_run_failed::LAST_RUN_FAILED,
    left_stopped::LEFT_STOPPED,
    start_limit_hit::START_LIMIT_HIT,
    stop_timed_out::STOP_TIMED_OUT,
];

/// Every rule, in the order in which they run. The order in which findings are shown comes from the
/// ranks of their codes instead.
///
/// `One` and `Many` wrap a check of a unit, by the number of findings that it can give. `Host` and
/// `HostIfNoneNamed` wrap a check of the host. `unless` skips a row if an earlier row has reported
/// one of the codes for the unit, and `replaces` removes such an earlier finding. `rule.rs`
/// explains the other methods.
pub(super) const RULES: &[Rule] = &[
    // These rules read the unit's files. Several units can share a template or a drop-in.
    Rule::new(unit_file_unread::UNIT_FILE_UNREAD, Many(unit_file_unread::check)),
    Rule::new(ignored_directive::IGNORED_DIRECTIVE, Many(ignored_directive::check))
        .with_unique_messages(),
    Rule::new(NEEDS_RELOAD, One(needs_reload::check)).with_summary_of_notes(needs_reload::summary),
    // These rules look ahead to the unit's next restart.
    Rule::new(RESTART_KILLS_ORPHANS, One(restart_kills_orphans::check))
        .for_services_and_named_unit(),
    Rule::new(RESTART_KILLS_CONTAINERS, Many(restart_kills_containers::check)).for_named_unit(),
    Rule::new(CANNOT_START, Many(cannot_start::check)),
    Rule::new(PACKAGE_MANAGER_INSIDE, Many(package_manager_inside::check)).for_named_unit(),
    Rule::new(CALLER_INSIDE, Many(caller_inside::check)).for_named_unit(),
    Rule::new(HOST_ACTION, Many(host_action::check)).for_named_unit(),
    Rule::new(PROTECTION_BROKEN, One(protection_broken::check)).for_services(),
    // These rules look at a service's processes.
    Rule::new(leftover::LEFTOVER, Many(leftover::check)).for_services(),
    Rule::new(duplicate_instance::DUPLICATE_INSTANCE, One(duplicate_instance::check))
        .for_services(),
    Rule::new(duplicate_instance::DUPLICATE_INSTANCE, Many(duplicate_instance::check_rescued))
        .for_services(),
    Rule::new(STALE_EXECUTABLE, Many(stale_executable::check)),
    Rule::new(RELOAD_KILLS, One(reload_kills::check)).for_services(),
    // These rules explain why a service is not running properly.
    Rule::new(RUNS_OUTSIDE_UNIT, One(runs_outside_unit::check_active_unit)).for_services(),
    Rule::new(start_limit_hit::START_LIMIT_HIT, One(start_limit_hit::check))
        .for_services()
        .unless(SERVICE_DIAGNOSES),
    Rule::new(crash_loop::CRASH_LOOP, One(crash_loop::check))
        .for_services()
        .unless(SERVICE_DIAGNOSES),
    Rule::new(active_without_process::ACTIVE_WITHOUT_PROCESS, One(active_without_process::check))
        .for_services()
        .unless(SERVICE_DIAGNOSES),
    Rule::new(skipped_start::SKIPPED_START, One(skipped_start::check))
        .for_services()
        .unless(SERVICE_DIAGNOSES),
    Rule::new(left_stopped::LEFT_STOPPED, One(left_stopped::check_daemon))
        .for_services()
        .unless(SERVICE_DIAGNOSES),
    // A copy that runs elsewhere does not explain why the unit stopped, so this row comes after the
    // diagnoses and suppresses none of them.
    Rule::new(RUNS_OUTSIDE_UNIT, One(runs_outside_unit::check_stopped_unit))
        .for_services()
        .unless(&[RUNS_OUTSIDE_UNIT]),
    // These rules look at how a service's runs end.
    Rule::new(exit_kills_orphans::EXIT_KILLS_ORPHANS, One(exit_kills_orphans::check))
        .for_services(),
    Rule::new(stop_timed_out::STOP_TIMED_OUT, One(stop_timed_out::check)).for_services(),
    Rule::new(last_run_failed::LAST_RUN_FAILED, One(last_run_failed::check))
        .for_services()
        .also_for(Partner::StartedByNamedUnit),
    Rule::new(timer_blocked::TIMER_BLOCKED, One(timer_blocked::check))
        .for_services()
        .also_for(Partner::StartedByNamedUnit),
    // These rules look at a unit of any kind.
    Rule::new(WAITS_FOR_ITSELF, One(waits_for_itself::check)),
    Rule::new(JOB_WAITING, One(job_waiting::check)),
    Rule::new(bad_unit_file::BAD_UNIT_FILE, One(bad_unit_file::check)),
    Rule::new(package_lock_held::PACKAGE_LOCK_HELD, One(package_lock_held::check)),
    Rule::new(BROKEN_PIPE, One(broken_pipe::check)),
    // These rules look ahead to a logout or a reboot.
    Rule::new(LOGOUT_KILLS, One(logout_kills::check)),
    Rule::new(LOGOUT_REMOVES_IPC, One(logout_removes_ipc::check)),
    Rule::new(LOST_AT_REBOOT, One(lost_at_reboot::check)),
    Rule::new(not_enabled::NOT_ENABLED, One(not_enabled::check)).for_services(),
    // These rules find units that will not run again. `ordering_cycle` and `check_idle_unit` both
    // find a start job that systemd gave up. That happened after whatever stopped the unit, so
    // their findings replace the one from `left_stopped::check_daemon` above.
    Rule::new(left_failed::LEFT_FAILED, One(left_failed::check))
        .also_for(Partner::StartsNamedUnit)
        .unless(SPECIFIC_FAILURES),
    Rule::new(ordering_cycle::ORDERING_CYCLE, One(ordering_cycle::check))
        .also_for(Partner::StartsNamedUnit)
        .replaces(left_stopped::LEFT_STOPPED),
    Rule::new(left_stopped::LEFT_STOPPED, One(left_stopped::check_idle_unit))
        .also_for(Partner::StartsNamedUnit)
        .unless(&[ordering_cycle::ORDERING_CYCLE])
        .replaces(left_stopped::LEFT_STOPPED),
    Rule::new(timer_elapsed::TIMER_ELAPSED, One(timer_elapsed::check))
        .also_for(Partner::StartsNamedUnit),
    Rule::new(socket_not_listening::SOCKET_NOT_LISTENING, One(socket_not_listening::check))
        .also_for(Partner::StartsNamedUnit),
    // The unit that lost a daemon may be gone, so a check of the host has a row of its own.
    Rule::new(daemon_lost::DAEMON_LOST, Many(daemon_lost::check)).for_named_unit(),
    // These rules look at the host.
    Rule::new(daemon_lost::DAEMON_LOST, HostIfNoneNamed(daemon_lost::check_host)),
    Rule::new(policy_rc_d::POLICY_RC_D, Host(policy_rc_d::check)),
    Rule::new(PACKAGE_MANAGER_INSIDE, HostIfNoneNamed(package_manager_inside::check_host)),
    Rule::new(CALLER_INSIDE, HostIfNoneNamed(caller_inside::check_host)),
];
