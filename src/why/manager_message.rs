//! Parses the journal entries in which a service manager reports on a unit.
//!
//! An entry's `MESSAGE_ID` and other fields decide wherever systemd sets them. Old versions set
//! fewer fields, and no version has a field for some events, so systemd's words are the fallback.

use crate::host::{JobType, JournalEntry, Pid, ServiceResult, Signal, message_id};
use crate::text::Text;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitCause {
    /// The process exited with this status.
    Exited(i32),
    Killed(Signal),
}

impl ExitCause {
    /// Takes systemd's form, in which `status` is a signal's number if the process `was_killed`.
    pub fn new(was_killed: bool, status: i32) -> Self {
        if was_killed { Self::Killed(Signal(status)) } else { Self::Exited(status) }
    }
}

/// The end of a unit's main process or of one of its control processes.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandExit {
    /// The setting that ran the control process, such as ExecStartPre. `None` for the main process.
    pub setting: Option<Text>,
    pub cause: ExitCause,
}

impl CommandExit {
    /// Returns the end of a main process. `status` is a signal's number if it `was_killed`.
    pub fn main_process(was_killed: bool, status: i32) -> Self {
        Self { setting: None, cause: ExitCause::new(was_killed, status) }
    }
}

/// Which of a unit's time limits ran out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timeout {
    /// The start took longer than TimeoutStartSec.
    Start,
    /// The unit ran for longer than RuntimeMaxSec.
    Runtime,
    /// A stage of the stop took longer than TimeoutStopSec.
    Stop {
        /// Whether systemd went on to kill the remaining processes.
        sends_sigkill: bool,
    },
}

/// What a service manager's entry says about a unit.
#[derive(Clone, Debug, PartialEq)]
pub enum ManagerMessage {
    /// A start job has begun. systemd does not log this for Type=simple.
    Starting,
    /// A start job has succeeded.
    Started,
    /// A start job has failed with this result, such as `dependency`.
    StartJobFailed(Text),
    /// A start was skipped because a condition was false.
    Skipped,
    /// A stop or restart job has begun to stop the unit.
    Stopping,
    /// A job of this type has stopped the unit. The type is `None` before systemd 240, where a stop
    /// and a restart look alike.
    Stopped(Option<JobType>),
    /// The main process or a control process has ended.
    Exited(CommandExit),
    /// The unit's run is over, with this result.
    Result(ServiceResult),
    TimedOut(Timeout),
    WatchdogFired,
    /// The kernel's OOM killer or systemd-oomd has killed a process of the unit.
    OutOfMemory,
    /// systemd is killing the process with this PID and name.
    KillingProcess(Pid, Text),
    /// `systemctl kill` has sent this signal, to the process with this PID and name if one is
    /// named.
    SignalledOnRequest(Signal, Option<(Pid, Text)>),
    /// The process with this PID has outlived the unit's stop.
    Survivor(Pid),
    /// A reload job has begun.
    Reloading,
    /// A reload job has finished, well or not.
    Reloaded,
    /// `Restart=` could not queue its job, for this reason.
    RestartRefused(Text),
    /// `Restart=` is about to start the unit again.
    RestartScheduled,
    StartLimitHit,
    /// systemd has deleted the start job of the unit with this name, to break an ordering cycle.
    StartJobDeleted(Text),
    /// systemd refuses to load the unit, and gives this reason.
    LoadRefused(Text),
}

impl ManagerMessage {
    /// Returns what the entry says, or `None` if no manager wrote the entry or no variant fits.
    pub fn parse(entry: &JournalEntry) -> Option<Self> {
        // Any user can log these words and fields, so only a manager's entries are parsed.
        entry.manager()?;
        // A job's messages contain the unit's Description, which can be any text. So they are told
        // apart by their ID and not by their words.
        Some(match entry.field("MESSAGE_ID") {
            Some(message_id::STARTING) => Self::Starting,
            Some(message_id::STARTED) if is_skip_message(entry.text()) => Self::Skipped,
            Some(message_id::STARTED) => Self::Started,
            Some(message_id::FAILED_TO_START) => {
                let result = entry.field("JOB_RESULT").or_else(|| entry.field("RESULT"));
                Self::StartJobFailed(result.unwrap_or("failed").into())
            }
            Some(message_id::STOPPING) => Self::Stopping,
            Some(message_id::STOPPED) => {
                Self::Stopped(entry.field("JOB_TYPE").and_then(|word| word.parse().ok()))
            }
            Some(message_id::RELOADING) => Self::Reloading,
            Some(message_id::RELOADED) => Self::Reloaded,
            Some(message_id::SUCCESS) => Self::Result(ServiceResult::Success),
            Some(message_id::SKIPPED) => Self::Result(ServiceResult::ExecCondition),
            Some(message_id::OUT_OF_MEMORY | message_id::KILLED_BY_OOMD) => Self::OutOfMemory,
            _ if entry.field("EXIT_CODE").is_some() => Self::Exited(parse_exit(entry)?),
            // A complaint about a line of a unit file can quote that line, whatever it says.
            _ if entry.field("CONFIG_FILE").is_some() => return None,
            _ => parse_text(entry.text())?,
        })
    }
}

/// Returns the number of the job that the entry is about. systemd logs job numbers from 240 on.
pub fn job_id(entry: &JournalEntry) -> Option<u32> {
    entry.field("JOB_ID")?.parse().ok()
}

/// Returns whether the message of a finished start job says that a condition was false. systemd
/// has worded that message in several ways.
fn is_skip_message(text: &str) -> bool {
    text.starts_with("Condition check resulted in ")
        || (text.contains(" skipped") && text.contains(" condition check"))
}

/// Parses an entry that has the field `EXIT_CODE`.
fn parse_exit(entry: &JournalEntry) -> Option<CommandExit> {
    let cause = ExitCause::new(
        entry.field("EXIT_CODE")? != "exited",
        entry.field("EXIT_STATUS")?.parse().ok()?,
    );
    // The first letter is left out, because systemd has written both "Main" and "main".
    if entry.text().contains("ain process exited") {
        return Some(CommandExit { setting: None, cause });
    }
    match entry.field("COMMAND").unwrap_or("A control process") {
        // A reload that fails does not end the run.
        "ExecReload" | "ExecReloadPost" => None,
        setting => Some(CommandExit { setting: Some(setting.into()), cause }),
    }
}

/// Parses a message that no field identifies. Most such messages begin with the unit's name.
fn parse_text(text: &str) -> Option<ManagerMessage> {
    let (_unit_name, body) = text.split_once(' ')?;
    // This test comes first, because these messages hold a name that the process itself chose, and
    // that name could imitate one of the messages below.
    if let Some(message) = parse_about_process(body) {
        return Some(message);
    }

    let lowercase = body.to_lowercase();
    let message = if lowercase.starts_with("failed with result '") {
        ManagerMessage::Result(text_between(body, "'", "'")?.parse().ok()?)
    } else if let Some(timeout) = parse_timeout(&lowercase) {
        ManagerMessage::TimedOut(timeout)
    } else if lowercase.starts_with("watchdog timeout") {
        ManagerMessage::WatchdogFired
    } else if lowercase.starts_with("scheduled restart job")
        || lowercase.ends_with(", scheduling restart.")
    {
        ManagerMessage::RestartScheduled
    } else if let Some(reason) = body.strip_prefix("Failed to schedule restart job: ") {
        ManagerMessage::RestartRefused(reason.trim_end_matches('.').into())
    } else if lowercase.starts_with("start request repeated too quickly")
        || text.starts_with("start request repeated too quickly")
    {
        // The second test is for the form of the message that does not begin with the unit's name.
        ManagerMessage::StartLimitHit
    } else if lowercase.contains("/start deleted to break ordering cycle") {
        ManagerMessage::StartJobDeleted(text_between(text, "Job ", "/start deleted")?.into())
    } else if lowercase.ends_with("refusing.") {
        ManagerMessage::LoadRefused(body.into())
    } else if text.starts_with("Unit ") && text.ends_with(" entered failed state.") {
        // This old message names no result.
        ManagerMessage::Result(ServiceResult::Other("failed".into()))
    } else {
        return None;
    };
    Some(message)
}

/// Parses a message about one process, or about a signal on a client's request. `body` is without
/// the unit's name.
fn parse_about_process(body: &str) -> Option<ManagerMessage> {
    let after = |prefixes: [&str; 2]| prefixes.iter().find_map(|prefix| body.strip_prefix(prefix));
    if let Some(rest) = body.strip_prefix("Killing process ") {
        let (pid, name) = parse_process(rest)?;
        Some(ManagerMessage::KillingProcess(pid, name))
    } else if let Some(rest) = after(["Unit process ", "Found left-over process "]) {
        Some(ManagerMessage::Survivor(parse_process(rest)?.0))
    } else if !body.ends_with(" on client request.") {
        None
    } else if let Some(rest) = after(["Sent signal ", "Sending signal "]) {
        let (signal, target) = rest.split_once(' ')?;
        let process = target.split_once("process ").and_then(|(_, rest)| parse_process(rest));
        Some(ManagerMessage::SignalledOnRequest(Signal::parse(signal)?, process))
    } else {
        let is_kill = body.starts_with("Killed unit cgroup");
        is_kill.then_some(ManagerMessage::SignalledOnRequest(Signal::KILL, None))
    }
}

/// Parses a text that begins with `812 (name) `.
fn parse_process(text: &str) -> Option<(Pid, Text)> {
    let (pid, rest) = text.split_once(" (")?;
    Some((pid.parse().ok()?, rest.rsplit_once(") ")?.0.into()))
}

/// Returns the timeout that a message reports. `body` is in lower case, without the unit's name.
fn parse_timeout(body: &str) -> Option<Timeout> {
    if (body.starts_with("start") && body.contains(" operation timed out"))
        || body.starts_with("condition operation timed out")
    {
        Some(Timeout::Start)
    } else if body.starts_with("service reached runtime time limit")
        || body.starts_with("scope reached runtime time limit")
    {
        Some(Timeout::Runtime)
    } else if (body.starts_with("stop") || body.starts_with("state '"))
        && body.contains(" timed out. ")
    {
        Some(Timeout::Stop { sends_sigkill: body.ends_with(". killing.") })
    } else {
        None
    }
}

fn text_between<'t>(text: &'t str, before: &str, after: &str) -> Option<&'t str> {
    let (_, rest) = text.split_once(before)?;
    let (between, _) = rest.split_once(after)?;
    Some(between)
}
