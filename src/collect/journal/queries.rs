//! The arguments of journalctl that select the entries of each `JournalTopic`, which is a question
//! that unitscope puts to the journal. Times are in microseconds since the epoch.
//!
//! Every match is on a field's whole value, which journald indexes. Matches on different fields
//! must all hold, matches on the same field are alternatives, and a `+` separates alternative
//! groups.

use super::journalctl::{Direction, JournalQuery};
use crate::host::program::COMM_LIMIT;
use crate::host::{JournalTopic, Manager, UnitId, message_id};

/// How many of a unit's last entries make its tail.
pub const TAIL_LENGTH: usize = 40;
/// The matches for the entries that unitscope has written as root.
pub const BY_UNITSCOPE: &str = "_UID=0 SYSLOG_IDENTIFIER=unitscope";
/// The matches for the entries in which sudo and cron say what they run.
const BY_SUDO_OR_CRON: &str =
    "SYSLOG_IDENTIFIER=sudo + _UID=0 SYSLOG_IDENTIFIER=CRON SYSLOG_IDENTIFIER=CROND";
/// The functions in which systemd logs an ordering cycle, a socket that a reload has broken, and
/// the timeouts of a service and a scope.
const COMPLAINING_FUNCTIONS: [&str; 4] = [
    "transaction_verify_order_one",
    "socket_coldplug",
    "service_dispatch_timer",
    "scope_dispatch_timer",
];
const MICROS_PER_SECOND: u64 = 1_000_000;

/// Returns the query that reads a topic. Each number is the most entries that are read.
pub fn query_for(topic: &JournalTopic) -> JournalQuery {
    match topic {
        JournalTopic::ManagerWarnings(manager) => {
            let by_manager = by_manager(*manager);
            let groups = [
                format!("--boot {by_manager} {}", in_functions(&COMPLAINING_FUNCTIONS)),
                format!("{by_manager} MESSAGE_ID={}", message_id::INVALID_CONFIGURATION),
                format!("{by_manager} JOB_RESULT=dependency JOB_RESULT=assert"),
            ];
            JournalQuery::newest(2000, &groups.join(" + "))
        }
        JournalTopic::Tail(unit) => JournalQuery::newest(TAIL_LENGTH, &unit_log(unit)),
        JournalTopic::Log(unit, None) => JournalQuery::newest(2000, &unit_log(unit)),
        JournalTopic::Log(_, Some(pid)) => {
            JournalQuery::newest(2000, &format!("--boot _PID={pid}"))
        }
        JournalTopic::AboutUnit { unit, since } => {
            let arguments =
                format!("{} {} + {BY_UNITSCOPE}", since_option(*since), about_unit(unit));
            let mut query = JournalQuery::newest(3000, &arguments);
            // This match narrows the last group. It is pushed separately because `newest` splits at
            // spaces, and a user's unit is displayed as "a.service (user 7)".
            query.arguments.push(format!("UNITSCOPE_UNIT={unit}"));
            query
        }
        JournalTopic::Output { unit, until } => {
            JournalQuery::newest(3000, &format!("{} {}", until_option(*until), by_unit(unit)))
        }
        JournalTopic::Period { manager, from, to } => {
            let arguments =
                format!("{} {} {}", since_option(*from), until_option(*to), host_events(*manager));
            JournalQuery {
                direction: Direction::OldestFirst,
                ..JournalQuery::newest(10_000, &arguments)
            }
        }
        JournalTopic::EndedProcesses { since } => {
            // `unitscope watch` logs the processes that it sees end, and systemd's function
            // `log_kill` logs each process that systemd kills.
            let ours = format!("{BY_UNITSCOPE} UNITSCOPE_ACTION=ended UNITSCOPE_ACTION=watch");
            let arguments = format!("{} {ours} + _PID=1 CODE_FUNC=log_kill", since_option(*since));
            JournalQuery::newest(5000, &arguments)
        }
        JournalTopic::ProgramOutput { name, since } => {
            let mut query = JournalQuery::newest(2000, &since_option(*since));
            // The name is either a PID or a program, whose name the kernel cuts short in _COMM.
            if let Ok(pid) = name.as_str().parse::<u32>() {
                query.arguments.push(format!("_PID={pid}"));
            } else {
                let comm: String = name.as_str().chars().take(COMM_LIMIT).collect();
                let identifier = format!("SYSLOG_IDENTIFIER={name}");
                query.arguments.extend([format!("_COMM={comm}"), "+".into(), identifier]);
            }
            query
        }
        JournalTopic::Recent => JournalQuery::newest(3000, &host_events(Manager::System)),
    }
}

/// Returns the matches for the entries that a manager has written.
pub fn by_manager(manager: Manager) -> String {
    match manager {
        Manager::System => "_PID=1".into(),
        Manager::User(uid) => format!("_UID={uid} _COMM=systemd"),
    }
}

/// Returns the matches for the entries that were logged in any of these functions of systemd.
pub fn in_functions(functions: &[&str]) -> String {
    format!("CODE_FUNC={}", functions.join(" CODE_FUNC="))
}

/// Returns the matches for a unit's log: its manager's entries about it, and its own output.
pub fn unit_log(unit: &UnitId) -> String {
    format!("{} + {}", about_unit(unit), by_unit(unit))
}

/// Returns the matches for what a unit's manager has written about the unit.
fn about_unit(unit: &UnitId) -> String {
    format!("{} {}={}", by_manager(unit.manager), unit.manager.journal_key(), unit.name())
}

/// Returns the matches for what a unit's processes have written.
fn by_unit(unit: &UnitId) -> String {
    match unit.manager {
        Manager::System => format!("_SYSTEMD_UNIT={}", unit.name()),
        Manager::User(uid) => {
            format!("_SYSTEMD_OWNER_UID={uid} _SYSTEMD_USER_UNIT={}", unit.name())
        }
    }
}

/// Returns the matches for the entries that tell what happened to units and at whose request: those
/// of the manager, sudo, cron and unitscope, and the announcement of a shutdown.
fn host_events(manager: Manager) -> String {
    let shutdown = format!("_UID=0 MESSAGE_ID={}", message_id::SHUTDOWN);
    format!("{} + {BY_SUDO_OR_CRON} + {BY_UNITSCOPE} + {shutdown}", by_manager(manager))
}

fn since_option(micros: u64) -> String {
    format!("--since=@{}", (micros / MICROS_PER_SECOND).max(1))
}

fn until_option(micros: u64) -> String {
    format!("--until=@{}.{:06}", micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND)
}
