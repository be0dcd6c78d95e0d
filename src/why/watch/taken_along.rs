//! Finds, for `unitscope watch`, the daemons of other units that a job or a crash took along.
//!
//! Nothing shows why a process has ended. A daemon counts as taken along if it went while the run
//! was ending, its own unit does not explain that, and `natural_ends` does not excuse it. Times are
//! microseconds on the monotonic clock.

use std::time::Duration;

use super::known_process::KnownProcess;
use super::report::RunReport;
use crate::host::{Host, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::daemons::DaemonKind;
use crate::why::natural_ends::{self, GoneProcess};
use crate::why::{MILLISECOND, SECOND};

/// How long after the end of a run is noticed an exit still counts against it. That leaves time for
/// the last SIGKILL, and for a command that runs before the next start.
pub const AFTERMATH: u64 = 400 * MILLISECOND;
/// A process without a port counts as a daemon once it is this old.
const DAEMON_AGE: Duration = Duration::from_secs(5);
/// A run that crashes sooner than this is part of a loop, which is always about to end.
const SHORTEST_RUN: u64 = 5 * SECOND;

/// Returns whether the ending may be blamed for the daemons of other units. The ends of logins, of
/// oneshot runs and of crash loops are too frequent for that, and in a shutdown every unit has a
/// job of its own.
pub fn can_be_blamed(report: &RunReport) -> bool {
    let has_crashed = report.main_exit.is_some_and(|exit| exit.was_killed || exit.status != 0)
        && report.has_main_daemon()
        && report.began_at >= report.run.started_at() + SHORTEST_RUN;
    report.unit.kind() == UnitKind::Service
        && !report.is_shutdown
        && (report.had_job() || has_crashed)
}

/// Returns whether some other ending may have taken along this process of an ended run. A unit's
/// own job explains every end but that of a container, whose runtime stops the scope afterwards.
/// The exit of a main process explains the ends of all the unit's other processes.
pub fn is_unexplained_by_own_unit(report: &RunReport, process: &KnownProcess) -> bool {
    match process.daemon {
        Some(DaemonKind::Container) => report.unit.kind() == UnitKind::Scope,
        _ if report.had_job() => false,
        Some(DaemonKind::Main) => true,
        daemon => daemon.is_some() && report.unit.kind() == UnitKind::Scope,
    }
}

/// Returns whether the ending in `report` took along this daemon of the unit `home`, which went at
/// `gone_at`.
pub fn was_taken_along(
    inquiry: &Inquiry,
    report: &RunReport,
    home: &UnitId,
    process: &KnownProcess,
    gone_at: u64,
) -> bool {
    let host = inquiry.host;
    let record = &process.record;
    // What a user runs can signal only that user's processes.
    let owner = report.unit.manager.uid().or_else(|| report.unit.user_manager()?.uid());
    let is_within_reach = owner.is_none_or(|uid| uid == 0 || record.uid == Some(uid));
    // Of two main processes that die together, neither is known to be the cause.
    let is_fellow_crash = process.daemon == Some(DaemonKind::Main) && !report.had_job();
    if *home == report.unit
        || !(report.began_at..=report.noticed.monotonic + AFTERMATH).contains(&gone_at)
        || !is_within_reach
        || is_fellow_crash
        || !is_daemon_at(host, process, report.began_at)
    {
        return false;
    }
    let gone = GoneProcess {
        record,
        daemon: process.daemon,
        ancestors: &process.ancestors,
        may_be_short_task: natural_ends::may_be_short_task(record, age_at(host, process, gone_at)),
        is_involved: process.tied_to.contains(&report.unit),
        is_rescued: process.daemon == Some(DaemonKind::Rescued),
        outlived_event: gone_at > report.noticed.monotonic + AFTERMATH / 2,
        event_began_at_tick: (report.began_at + host.clock.time_suspended())
            / host.micros_per_tick(),
    };
    !natural_ends::has_ended_naturally(inquiry, &gone)
}

/// Returns whether the process was a daemon that somebody would miss, and more than a short task.
pub fn is_daemon_at(host: &Host, process: &KnownProcess, time: u64) -> bool {
    let has_port = process.record.ports.as_ref().is_some_and(|ports| !ports.is_empty());
    process.daemon.is_some()
        && !process.is_dispensable
        && (has_port || age_at(host, process, time) >= DAEMON_AGE)
}

fn age_at(host: &Host, process: &KnownProcess, time: u64) -> Duration {
    let started_at = process.record.start_time.saturating_mul(host.micros_per_tick());
    Duration::from_micros((time + host.clock.time_suspended()).saturating_sub(started_at))
}
