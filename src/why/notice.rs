//! What a service manager's entry says. Old versions set fewer fields, and some things are only ever said in words.

use crate::host::{JobType, JournalEntry, Pid, ServiceResult, Signal, message_id};
use crate::text::Text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitCause {
    Exited(i32),
    Killed(Signal),
}

impl ExitCause {
    pub fn of(was_killed: bool, status: i32) -> Self {
        if was_killed { Self::Killed(Signal(status)) } else { Self::Exited(status) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommandExit {
    /// ExecStartPre and so on. `None` for the main process.
    pub command: Option<Text>,
    pub status: ExitCause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timeout {
    Start,
    /// RuntimeMaxSec.
    Runtime,
    Stop {
        kills: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ManagerMessage {
    Starting,
    Started,
    /// With the job's result, such as `dependency`.
    NotStarted(Text),
    /// By a condition.
    Skipped,
    Stopping,
    /// Before systemd 240 a stop and a restart look alike.
    Stopped(Option<JobType>),
    Exited(CommandExit),
    /// The run is over.
    Result(ServiceResult),
    TimedOut(Timeout),
    WatchdogFired,
    OutOfMemory,
    Kills(Pid, Text),
    RestartScheduled,
    StartLimitHit,
    /// This unit's start job, to break an ordering cycle.
    DropsStartOf(Text),
    /// Why the unit does not load.
    Refusal(Text),
}

fn between<'t>(text: &'t str, before: &str, after: &str) -> Option<&'t str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

impl ManagerMessage {
    /// `None` unless a manager wrote it.
    pub fn of(entry: &JournalEntry) -> Option<Self> {
        entry.manager()?;
        let result = || entry.field("JOB_RESULT").or_else(|| entry.field("RESULT"));
        // A unit's Description is part of these messages, so their words prove nothing.
        Some(match entry.field("MESSAGE_ID") {
            Some(message_id::STARTING) => Self::Starting,
            Some(message_id::STARTED) if is_a_skip(entry.text()) => Self::Skipped,
            Some(message_id::STARTED) => Self::Started,
            Some(message_id::FAILED_TO_START) => {
                Self::NotStarted(result().unwrap_or("failed").into())
            }
            Some(message_id::STOPPING) => Self::Stopping,
            Some(message_id::STOPPED) => {
                Self::Stopped(entry.field("JOB_TYPE").and_then(|kind| kind.parse().ok()))
            }
            Some(message_id::SUCCESS) => Self::Result(ServiceResult::Success),
            Some(message_id::SKIPPED) => Self::Result(ServiceResult::ExecCondition),
            Some(message_id::OUT_OF_MEMORY | message_id::KILLED_BY_OOMD) => Self::OutOfMemory,
            _ if entry.field("EXIT_CODE").is_some() => Self::Exited(exit(entry)?),
            _ if entry.field("CONFIG_FILE").is_some() => return None,
            _ => return in_words(entry.text()),
        })
    }
}

fn is_a_skip(text: &str) -> bool {
    let is_early = text.starts_with("Condition check resulted in ");
    is_early || text.contains(" skipped") && text.contains(" condition check")
}

fn exit(entry: &JournalEntry) -> Option<CommandExit> {
    let is_main = entry.text().contains("ain process exited");
    let command = entry.field("COMMAND").unwrap_or("A control process");
    // A reload that fails ends nothing.
    if !is_main && command == "ExecReload" {
        return None;
    }
    Some(CommandExit {
        command: (!is_main).then(|| command.into()),
        status: ExitCause::of(
            entry.field("EXIT_CODE")? != "exited",
            entry.field("EXIT_STATUS")?.parse().ok()?,
        ),
    })
}

fn in_words(text: &str) -> Option<ManagerMessage> {
    // What follows "Killing process" is a name that the process chose.
    if let Some((pid, rest)) =
        text.split_once("Killing process ").and_then(|(_, rest)| rest.split_once(" ("))
    {
        return Some(ManagerMessage::Kills(
            pid.parse().ok()?,
            rest.rsplit_once(") with signal")?.0.into(),
        ));
    }
    let said = text.split_once(' ')?.1;
    let lower = said.to_lowercase();
    let begins = |words: &str| lower.starts_with(words);
    Some(match () {
        () if begins("failed with result '") => {
            ManagerMessage::Result(between(said, "'", "'")?.parse().ok()?)
        }
        () if begins("start") && lower.contains(" operation timed out")
            || begins("condition operation timed out") =>
        {
            ManagerMessage::TimedOut(Timeout::Start)
        }
        () if begins("service reached runtime time limit")
            || begins("scope reached runtime time limit") =>
        {
            ManagerMessage::TimedOut(Timeout::Runtime)
        }
        () if (begins("stop") || begins("state '")) && lower.contains(" timed out. ") => {
            ManagerMessage::TimedOut(Timeout::Stop { kills: lower.ends_with(". killing.") })
        }
        () if begins("watchdog timeout") => ManagerMessage::WatchdogFired,
        () if begins("scheduled restart job") || lower.ends_with(", scheduling restart.") => {
            ManagerMessage::RestartScheduled
        }
        () if begins("start request repeated too quickly")
            || text.starts_with("start request repeated too quickly") =>
        {
            ManagerMessage::StartLimitHit
        }
        () if lower.contains("/start deleted to break ordering cycle") => {
            ManagerMessage::DropsStartOf(between(text, "Job ", "/start deleted")?.into())
        }

        () if lower.ends_with("refusing.") => ManagerMessage::Refusal(said.into()),
        () if text.starts_with("Unit ") && text.ends_with(" entered failed state.") => {
            ManagerMessage::Result(ServiceResult::Other("failed".into()))
        }
        () => return None,
    })
}

pub fn job_id(entry: &JournalEntry) -> Option<u32> {
    entry.field("JOB_ID")?.parse().ok()
}
