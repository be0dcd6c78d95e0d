//! Recognises a logout as the cause of a stop. logind stops a session's scope if KillUserProcesses=
//! is set, and a user's manager some seconds after that user's last session. That manager then
//! stops the user's units.
//!
//! `period` holds the journal's entries from around the stop, oldest first. Times are microseconds
//! since the epoch.

use super::runs::RunEnding;
use super::{SECOND, logged_runs};
use crate::host::{JobType, JournalEntry, UnitId, message_id};
use crate::query::{Inquiry, logins};

/// The longest time from the removal of a user's last session to the stop of the user's manager
/// that is put down to the logout. UserStopDelaySec= is 10 s by default.
const USER_STOP_DELAY: u64 = 15 * SECOND;

/// For a user's unit, returns the service of that user's manager and its stop, if the unit's ending
/// fell within that stop.
pub fn stop_of_manager(
    unit: &UnitId,
    ending: &RunEnding,
    period: &[JournalEntry],
) -> Option<(UnitId, RunEnding)> {
    let service = unit.manager.service()?;
    let stop = logged_runs::endings(&service, period).into_iter().find(|stop| {
        stop.job.is_some() && (stop.began_at..=stop.ended_at).contains(&ending.began_at)
    })?;
    Some((service, stop))
}

/// Returns the user whose logout explains the stop of a session's scope or of a user's manager.
pub fn user_behind(
    inquiry: &Inquiry,
    unit: &UnitId,
    ending: &RunEnding,
    period: &[JournalEntry],
) -> Option<String> {
    if ending.job != Some(JobType::Stop) {
        return None;
    }
    let mut removals = period.iter().filter(|entry| {
        entry.uid == Some(0) && entry.field("MESSAGE_ID") == Some(message_id::SESSION_STOP)
    });
    let removal = if unit.is_login_session() {
        let session = unit.stem().strip_prefix("session-");
        // Without KillUserProcesses=, a logout stops no scope, so somebody has ended the session.
        let policy = inquiry.ignoring_gaps(|| inquiry.logout_policy());
        let kills = |user: &str| policy.is_none_or(|it| it.kills_processes_of(&user.into()));
        removals.find(|entry| {
            entry.field("SESSION_ID") == session
                && entry.field("USER_ID").is_some_and(kills)
                && (ending.began_at..ending.ended_at + SECOND).contains(&entry.at)
        })
    } else {
        let uid = unit.user_manager()?.uid()?;
        if inquiry.ignoring_gaps(|| logins::is_lingering(inquiry, uid)) {
            return None;
        }
        let user = inquiry.host.machine.user_name(uid);
        removals.find(|entry| {
            entry.field("USER_ID") == Some(&user)
                && (entry.at..entry.at + USER_STOP_DELAY).contains(&ending.began_at)
        })
    };
    Some(removal?.field("USER_ID")?.into())
}
