//! The arguments of journalctl that select the entries of each `JournalTopic`, which is a question
//! that unitscope puts to the journal. Times are in microseconds since the epoch.
//!
//! Every match is on a field's whole value, which journald indexes. Matches on different fields
//! must all hold, matches on the same field are alternatives, and a `+` separates alternative
//! groups.

use super::journalctl::{Direction, JournalQuery};
use crate::host::known_programs::ANSIBLE_MODULES;
use crate::host::program::COMM_LIMIT;
use crate::host::{JournalTopic, Manager, UnitId, message_id};

/// How many of a unit's last entries make its tail.
pub const TAIL_LENGTH: usize = 40;
/// The matches for the entries that unitscope has written as root.
pub const BY_UNITSCOPE: &str = "_UID=0 SYSLOG_IDENTIFIER=unitscope";
/// The matches for the entries in which sudo and cron say what they run.
const BY_SUDO_OR_CRON: &str =
    "SYSLOG_IDENTIFIER=sudo + _UID=0 SYSLOG_IDENTIFIER=CRON SYSLOG_IDENTIFIER=CROND";
/// The matches for the kernel's errors.
const KERNEL_ERRORS: &str = "_TRANSPORT=kernel PRIORITY=3";
/// The functions in which systemd logs an ordering cycle, a socket that a reload has broken, and
/// the timeouts of a service and a scope.
const COMPLAINING_FUNCTIONS: [&str; 4] = [
    "transaction_verify_order_one",
    "socket_coldplug",
    "service_dispatch_timer",
    "scope_dispatch_timer",
];
/// The functions in which systemd logs each process that a stop kills, and each that
/// `systemctl kill` signals.
const KILLING_FUNCTIONS: [&str; 2] = ["log_kill", "kill_common_log"];
/// The matches for the entries of every user's manager.
const BY_USER_MANAGERS: &str = "_COMM=systemd _SYSTEMD_USER_UNIT=init.scope";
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
            let ours = "UNITSCOPE_ACTION=ended UNITSCOPE_ACTION=watch UNITSCOPE_ACTION=move";
            let kills = in_functions(&KILLING_FUNCTIONS);
            let arguments =
                format!("{} {BY_UNITSCOPE} {ours} + _PID=1 {kills}", since_option(*since));
            JournalQuery::newest(5000, &arguments)
        }
        JournalTopic::UserKills { since } => {
            let kills = in_functions(&KILLING_FUNCTIONS);
            JournalQuery::newest(
                2000,
                &format!("{} {BY_USER_MANAGERS} {kills}", since_option(*since)),
            )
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
                let units = ["USER_UNIT={}.service", "USER_UNIT={}.scope", "UNIT={}.scope"];
                for pattern in units.into_iter().chain(["USER_UNIT={}"]) {
                    query.arguments.extend(["+".into(), pattern.replace("{}", name.as_str())]);
                }
            }
            query
        }
        JournalTopic::UserUnits { since } => {
            JournalQuery::newest(2000, &format!("{} {BY_USER_MANAGERS}", since_option(*since)))
        }
        JournalTopic::SystemUnits { since } => {
            JournalQuery::newest(5000, &format!("{} _PID=1 + {BY_UNITSCOPE}", since_option(*since)))
        }
        JournalTopic::KernelErrors { since } => {
            JournalQuery::newest(2000, &format!("{} {KERNEL_ERRORS}", since_option(*since)))
        }
        JournalTopic::Kernel { from, to } => JournalQuery::newest(
            5000,
            &format!("{} {} _TRANSPORT=kernel", since_option(*from), until_option(*to)),
        ),
        JournalTopic::LastBefore(at) => {
            JournalQuery::newest(1, &format!("{} _PID=1 PRIORITY=6", until_option(*at)))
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
/// of the managers, sudo, cron, Ansible and unitscope, and logind's about a shutdown or a logout.
fn host_events(manager: Manager) -> String {
    let mut groups = vec![by_manager(manager), BY_SUDO_OR_CRON.into(), BY_UNITSCOPE.into()];
    if manager != Manager::System {
        groups.push(by_manager(Manager::System));
    }
    let (shutdown, logout) = (message_id::SHUTDOWN, message_id::SESSION_STOP);
    groups.push(format!("_UID=0 MESSAGE_ID={shutdown} MESSAGE_ID={logout}"));

    // Ansible logs under the module's name as the playbook spells it. Where Python has systemd's
    // bindings, it sets the field MODULE instead.
    let mut by_ansible = vec!["_UID=0".to_owned()];
    for collection in ["", "ansible.builtin.", "ansible.legacy."] {
        let identifier = |module| format!("SYSLOG_IDENTIFIER=ansible-{collection}{module}");
        by_ansible.extend(ANSIBLE_MODULES.map(identifier));
    }
    groups.extend([by_ansible.join(" "), "_UID=0 MODULE=basic.py".into()]);
    groups.join(" + ")
}

fn since_option(micros: u64) -> String {
    format!("--since=@{}", (micros / MICROS_PER_SECOND).max(1))
}

fn until_option(micros: u64) -> String {
    format!("--until=@{}.{:06}", micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND)
}
