//! The commands that sudo, cron and Ansible, according to the journal, ran as root.
//!
//! Such a line may show who asked systemd for a job. Any user can log under sudo's or cron's
//! identifier, so a line counts only if the fields that journald adds bear it out. Throughout,
//! `period` holds the journal's entries from around the job, oldest first.

use std::borrow::Cow;

use super::SECOND;
use crate::host::known_programs::{
    ANSIBLE_MODULES, CRON_IDENTIFIERS, PACKAGE_MANAGERS, SUDO_PATHS,
};
use crate::host::shell::split_commands;
use crate::host::{JournalEntry, Machine};
use crate::query::requests::JobRequest;

/// The arguments with which a package manager changes a package, and so runs its scripts.
const PACKAGE_CHANGE_VERBS: &str =
    "install reinstall upgrade update remove purge erase -i --install -U -Uvh";

/// For how long a cron job counts as running if PAM does not log its session.
const CRON_JOB_TIME: u64 = 60 * SECOND;

/// A command that sudo, cron or Ansible ran as root.
pub struct LoggedCommand<'e> {
    pub entry: &'e JournalEntry,
    /// The user who called sudo, or else "root".
    pub user: &'e str,
    /// The command line as it was logged, which for sudo is without the shell's quotes. For one of
    /// Ansible's service modules, this is the command that does the same.
    pub line: Cow<'e, str>,
}

impl LoggedCommand<'_> {
    /// Returns the command as a report names it.
    pub fn describe(&self) -> String {
        match ansible_call(self.entry) {
            Some((module, _)) => format!("ansible -m {module}: {}", self.line),
            None => self.line.to_string(),
        }
    }

    /// Returns whether this is a cron job that was probably still running at `time`. cron opens a
    /// PAM session just before it logs the job, from another process.
    pub fn is_cron_job_at(&self, time: u64, period: &[JournalEntry]) -> bool {
        if !claims_to_be_cron(self.entry) {
            return false;
        }
        let says =
            |entry: &JournalEntry, words| claims_to_be_cron(entry) && entry.text().contains(words);
        let mut sessions = period
            .iter()
            .filter(|entry| {
                entry.at.abs_diff(self.entry.at) < SECOND
                    && says(entry, ":session): session opened")
            })
            .peekable();
        if sessions.peek().is_none() {
            return time < self.entry.at + CRON_JOB_TIME;
        }
        sessions.any(|opened| {
            !period.iter().any(|entry| {
                entry.pid == opened.pid
                    && (opened.at..time.saturating_sub(SECOND)).contains(&entry.at)
                    && says(entry, ":session): session closed")
            })
        })
    }

    /// Returns the times at which sudo logged that the command had finished. The list can have
    /// several times, or times before the command, because PIDs are reused.
    pub fn finish_times(&self, period: &[JournalEntry]) -> impl Iterator<Item = u64> {
        let entries = period.iter().filter(|entry| entry.pid == self.entry.pid);
        entries.filter(|entry| is_session_close(entry)).map(|entry| entry.at)
    }

    /// Returns whether sudo ran a package manager. A command of cron's does not count.
    pub fn runs_package_manager(&self) -> bool {
        claims_to_be_sudo(self.entry) && package_manager_words(&self.line).is_some()
    }

    /// Returns whether sudo ran a package manager to install, upgrade or remove this package.
    pub fn changes_package(&self, package: &str) -> bool {
        if !claims_to_be_sudo(self.entry) {
            return false;
        }
        let Some(words) = package_manager_words(&self.line) else {
            return false;
        };
        words.iter().any(|word| PACKAGE_CHANGE_VERBS.split(' ').any(|verb| verb == *word))
            && words[1..].iter().any(|word| package_name(word) == package)
    }
}

/// Returns the commands that had begun by `time` and that sudo had not seen finish, newest first.
/// cron and Ansible log no such end, so all their earlier commands are included.
pub fn running_at<'e>(
    machine: &Machine,
    time: u64,
    period: &'e [JournalEntry],
) -> Vec<LoggedCommand<'e>> {
    let earlier_entries = period.iter().rev().filter(|entry| entry.at <= time);
    let mut commands: Vec<LoggedCommand> =
        earlier_entries.filter_map(|entry| parse(machine, entry, period)).collect();
    // A command stays for a second after it has finished, because the job of `systemctl
    // --no-block` begins only then.
    commands.retain(|command| {
        !command
            .finish_times(period)
            .any(|finished_at| command.entry.at < finished_at && finished_at + SECOND < time)
    });
    commands
}

/// Returns whether the entry's message can help to find who asked for a job. A snapshot (a host
/// saved to a file) keeps such messages, and drops most others.
pub fn is_evidence_of_request(entry: &JournalEntry) -> bool {
    if let Some(line) = ansible_line(entry) {
        return !JobRequest::parse_shell_line(&line).is_empty();
    }
    if !claims_to_be_sudo(entry) && !claims_to_be_cron(entry) {
        return false;
    }
    let text = entry.text();
    let command = text.split_once("COMMAND=").or_else(|| text.split_once("CMD ("));
    is_session_close(entry)
        || command.is_some_and(|(_, line)| {
            !JobRequest::parse_shell_line(line).is_empty() || package_manager_words(line).is_some()
        })
}

/// Returns whether the entry has sudo's syslog identifier, which any user can choose.
pub fn claims_to_be_sudo(entry: &JournalEntry) -> bool {
    entry.field("SYSLOG_IDENTIFIER") == Some("sudo")
}

/// Returns whether the entry has one of cron's syslog identifiers, which any user can choose.
fn claims_to_be_cron(entry: &JournalEntry) -> bool {
    entry.field("SYSLOG_IDENTIFIER").is_some_and(|name| CRON_IDENTIFIERS.contains(name))
}

/// Returns whether the entry is PAM's line that sudo writes when its command has finished.
fn is_session_close(entry: &JournalEntry) -> bool {
    entry.text().contains("(sudo:session): session closed")
}

/// Returns the command that the entry reports, if the entry can be believed.
fn parse<'e>(
    machine: &Machine,
    entry: &'e JournalEntry,
    period: &[JournalEntry],
) -> Option<LoggedCommand<'e>> {
    let uid = entry.uid?;
    if uid == 0 && claims_to_be_cron(entry) {
        let line = entry.text().strip_prefix("(root) CMD (")?.strip_suffix(')')?;
        return Some(LoggedCommand { entry, user: "root", line: line.into() });
    }
    if let Some(line) = ansible_line(entry) {
        return Some(LoggedCommand { entry, user: "root", line: line.into() });
    }
    if !claims_to_be_sudo(entry) {
        return None;
    }

    let command = parse_sudo_message(entry)?;
    // sudo writes as the user who called it, so an ordinary user's line can name only that user.
    let names_its_writer = match machine.uid_of(command.user) {
        Some(named_uid) => named_uid == uid,
        // An unknown name can match only a UID that is unknown too.
        None => !machine.users.contains_key(&uid),
    };
    if uid == 0 || (names_its_writer && is_real_sudo(entry, period)) { Some(command) } else { None }
}

/// Returns the module and the arguments of an entry in which Ansible, as root, says what it is
/// about to do. The module's name is either the entry's identifier or the message's first word.
fn ansible_call(entry: &JournalEntry) -> Option<(&str, &str)> {
    let (prefix, arguments) =
        entry.text().split_once("Invoked with ").filter(|_| entry.uid == Some(0))?;
    let name =
        if prefix.is_empty() { entry.field("SYSLOG_IDENTIFIER")? } else { prefix.trim_end() };
    let module = name.strip_prefix("ansible-")?.rsplit('.').next()?;
    ANSIBLE_MODULES.contains(&module).then_some((module, arguments))
}

/// Returns the line of shell that does what an entry of Ansible's announces.
fn ansible_line(entry: &JournalEntry) -> Option<String> {
    let (module, arguments) = ansible_call(entry)?;
    if module == "command" {
        // The module's other arguments follow the command, each as NAME=value.
        let words = arguments.split_once("_raw_params=")?.1.split(' ');
        let is_argument = |word: &&str| word.contains('=') && !word.starts_with('-');
        return Some(words.take_while(|word| !is_argument(word)).collect::<Vec<_>>().join(" "));
    }
    let value = |key| arguments.split(' ').find_map(|word| word.strip_prefix(key));
    let verb = match value("state=")? {
        "started" => "start",
        "stopped" => "stop",
        "restarted" => "restart",
        "reloaded" => "reload",
        _ => return None,
    };
    let scope = if value("scope=") == Some("user") { " --user" } else { "" };
    Some(format!("systemctl{scope} {verb} {}", value("name=")?))
}

/// Parses `alice : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/ls`. Returns `None` if sudo refused
/// the command, or ran it as a user other than root.
fn parse_sudo_message(entry: &JournalEntry) -> Option<LoggedCommand<'_>> {
    let (user, rest) = entry.text().trim_start().split_once(" : ")?;
    let (details, line) = rest.split_once(" ; COMMAND=")?;
    // A refusal begins with its reason, which is not of the form NAME=value.
    let was_refused = details.split(" ; ").any(|detail| !detail.contains('='));
    let is_for_root = details.split(" ; ").any(|detail| detail == "USER=root");
    if was_refused || !is_for_root {
        return None;
    }
    Some(LoggedCommand { entry, user, line: line.into() })
}

/// Returns whether the writer of the entry really was sudo. The writer's executable shows that. If
/// journald was too late to read the executable, another line of the same PID that was written with
/// GID 0 serves as proof.
fn is_real_sudo(entry: &JournalEntry, period: &[JournalEntry]) -> bool {
    entry.executable.as_ref().is_some_and(|path| SUDO_PATHS.contains(path.bytes()))
        || period.iter().any(|sibling| {
            sibling.pid == entry.pid
                && sibling.gid == Some(0)
                && claims_to_be_sudo(sibling)
                && sibling.at.abs_diff(entry.at) < SECOND
        })
}

/// Returns the words of the first command in a line of shell that runs a package manager.
fn package_manager_words(line: &str) -> Option<Vec<&str>> {
    split_commands(line).into_iter().find(|words| {
        words.first().is_some_and(|program| PACKAGE_MANAGERS.contains(&base_name(program)))
    })
}

/// Returns the package that an argument names: "nginx" for `nginx=1.24` or `./nginx_1.24_all.deb`.
fn package_name(argument: &str) -> &str {
    base_name(argument).split(['_', '=']).next().unwrap_or_default()
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
