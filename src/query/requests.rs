//! Recognises the command lines that ask systemd for a job or a signal: those of `systemctl`, and
//! of programs that do the same, such as `service` and `busctl`.
//!
//! The command lines come from running processes, and from what sudo and cron have logged.

use super::inquiry::Inquiry;
use super::names::is_pattern;
use crate::host::known_programs::SYSTEMD_CLIENTS;
use crate::host::shell::split_commands;
use crate::host::{Manager, Pid, UnitId, UnitKind};
use crate::text::{escape_invalid_utf8, file_name};

/// The options of `systemctl` and `unitscope` whose value is the next argument.
#[rustfmt::skip]
const OPTIONS_WITH_VALUE: &[&str] = &[
    "-s", "-t", "-p", "-P", "-n", "-o", "--signal", "--type", "--property", "--lines", "--output",
    "--job-mode", "--kill-who", "--kill-whom", "--state", "--message", "--allow", "--ignore",
    "--user-manager",
];

/// The options with which a command changes nothing on this host's running systemd.
const OPTIONS_WITHOUT_LOCAL_EFFECT: &[&str] =
    &["-H", "--host", "-M", "--machine", "--root", "--dry-run", "--help"];

/// The verbs of a restart that also start a unit which is down.
const UNCONDITIONAL_RESTARTS: &[&str] =
    &["restart", "reload-or-restart", "RestartUnit", "ReloadOrRestartUnit"];

/// What a command asks systemd to do to a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Start,
    Stop,
    /// A restart, or a request that may turn into one, such as `reload-or-restart`.
    Restart,
    Reload,
    /// `systemctl kill`, which sends a signal and makes no job.
    Kill,
}

impl Verb {
    /// Parses a verb of `systemctl` or of an init script, or the name of a D-Bus method. `has_now`
    /// says whether the command has `--now`.
    fn parse(word: &str, has_now: bool) -> Option<Self> {
        Some(match word {
            "start" | "isolate" | "rescue" | "emergency" | "default" | "StartUnit" => Self::Start,
            "enable" if has_now => Self::Start,
            "stop" | "condstop" | "StopUnit" => Self::Stop,
            "disable" | "mask" if has_now => Self::Stop,
            "restart"
            | "try-restart"
            | "condrestart"
            | "reload-or-restart"
            | "try-reload-or-restart"
            | "reload-or-try-restart"
            | "force-reload"
            | "enqueue-marked"
            | "RestartUnit"
            | "TryRestartUnit"
            | "ReloadOrRestartUnit" => Self::Restart,
            "reload" => Self::Reload,
            "kill" | "KillUnit" => Self::Kill,
            _ => return None,
        })
    }
}

/// What one command asks of systemd.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRequest {
    /// What is to be done to the units.
    pub verb: Verb,
    /// The names and patterns of the units, as they were typed.
    pub names: Vec<String>,
    /// What the command does to units that it does not name. An isolate and a shutdown stop them,
    /// and `--marked` restarts those that a package has marked.
    pub verb_for_unnamed: Option<Verb>,
    /// Whether the command addresses a user's manager, and not PID 1.
    pub is_for_user_manager: bool,
    /// Whether the command waits for its job to finish.
    pub is_blocking: bool,
    /// Whether the command starts a unit that is down, as `restart` does and `try-restart` does
    /// not.
    pub starts_stopped_unit: bool,
}

impl JobRequest {
    /// Parses a program and its arguments. Returns `None` if they ask nothing of this host's
    /// systemd.
    pub fn parse(words: &[&str]) -> Option<Self> {
        let (path, args) = words.split_first()?;
        if OPTIONS_WITHOUT_LOCAL_EFFECT.iter().any(|option| has_option(args, option)) {
            return None;
        }

        let program = path.rsplit('/').next()?;
        let (verb, names) = match (program, &operands(args)[..]) {
            // Every shutdown starts shutdown.target, which stops the units that conflict with it.
            ("systemctl", ["reboot" | "poweroff" | "halt" | "kexec"])
            | ("reboot" | "poweroff" | "halt", _) => ("start", vec!["shutdown.target"]),
            ("systemctl" | "deb-systemd-invoke" | "unitscope", [verb, names @ ..]) => {
                (*verb, names.to_vec())
            }
            ("service" | "invoke-rc.d", [name, verb, ..]) => (*verb, vec![*name]),
            // busctl call SERVICE OBJECT INTERFACE METHOD SIGNATURE ARGUMENT...
            ("busctl", ["call", _, _, _, method, _, name, ..]) => (*method, vec![*name]),
            (_, [verb, ..]) if path.starts_with("/etc/init.d/") => (*verb, vec![program]),
            _ => return None,
        };
        let verb_for_unnamed = if verb == "enqueue-marked" || has_option(args, "--marked") {
            Some(Verb::Restart)
        } else if ["isolate", "rescue", "emergency", "default"].contains(&verb)
            || names == ["shutdown.target"]
        {
            Some(Verb::Stop)
        } else {
            None
        };
        let parsed_verb = Verb::parse(verb, has_option(args, "--now"))?;
        Some(Self {
            verb_for_unnamed,
            verb: parsed_verb,
            starts_stopped_unit: parsed_verb == Verb::Start
                || UNCONDITIONAL_RESTARTS.contains(&verb),
            names: names.into_iter().map(String::from).collect(),
            is_for_user_manager: has_option(args, "--user") || has_option(args, "--user-manager"),
            // A D-Bus call returns once the job is queued, and `kill` makes no job.
            is_blocking: program != "busctl" && !has_option(args, "--no-block") && verb != "kill",
        })
    }

    /// Returns the requests that a logged line of shell would make.
    pub fn parse_shell_line(line: &str) -> Vec<Self> {
        split_commands(line).iter().filter_map(|words| Self::parse(words)).collect()
    }

    /// Returns whether the request names the unit: directly, by an alias or by a pattern.
    pub fn names_unit(&self, inquiry: &Inquiry, unit: &UnitId) -> bool {
        self.is_for_manager_of(unit)
            && self.names.iter().any(|typed| refers_to(inquiry, typed, unit))
    }

    /// Returns what the request may do to the unit without naming it.
    pub fn unnamed_effect_on(&self, unit: &UnitId) -> Option<Verb> {
        // A scope ignores an isolate, and cannot be restarted.
        let is_spared = unit.kind() == UnitKind::Scope && self.names != ["shutdown.target"];
        self.verb_for_unnamed.filter(|_| self.is_for_manager_of(unit) && !is_spared)
    }

    fn is_for_manager_of(&self, unit: &UnitId) -> bool {
        self.is_for_user_manager == (unit.manager != Manager::System)
    }
}

/// Returns whether the option is among the arguments, by itself or as `OPTION=VALUE`.
fn has_option(args: &[&str], option: &str) -> bool {
    args.iter().any(|arg| arg.split('=').next() == Some(option))
}

/// Returns the arguments that are neither options nor the values of options.
fn operands<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut is_value = false;
    for arg in args {
        if !arg.starts_with('-') && !is_value {
            operands.push(*arg);
        }
        is_value = OPTIONS_WITH_VALUE.contains(arg);
    }
    operands
}

/// Returns whether a typed name or pattern stands for the unit.
pub fn refers_to(inquiry: &Inquiry, typed: &str, unit: &UnitId) -> bool {
    if is_pattern(typed) {
        return glob::Pattern::new(typed).is_ok_and(|pattern| {
            pattern.matches(unit.name()) || pattern.matches(unit.short_name())
        });
    }
    let Some(name) = UnitId::from_argument(unit.manager, typed) else {
        return false;
    };
    // systemd lists a unit under its real name, so only an unlisted name has to be looked up as an
    // alias. A failed lookup counts as no match.
    let is_listed = inquiry.host.unit(&name).is_some_and(|listed| listed.state.is_read());
    name == *unit
        || (!is_listed && inquiry.ignoring_gaps(|| inquiry.look_up(&name)).flatten() == Some(unit))
}

/// Returns what the process is asking of systemd, if it is a program that talks to systemd itself.
pub(super) fn request_by(inquiry: &Inquiry, pid: Pid) -> Option<JobRequest> {
    let args: Vec<_> = inquiry.command(pid)?.args().map(escape_invalid_utf8).collect();
    if !is_systemd_client(file_name(args.first()?.as_bytes())) {
        return None;
    }
    JobRequest::parse(&args.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

/// Returns whether a program of this name talks to systemd itself, unlike a wrapper such as
/// `service`.
pub fn is_systemd_client(name: &[u8]) -> bool {
    SYSTEMD_CLIENTS.contains(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_found_behind_wrappers_and_options() {
        for (line, verb) in [
            ("/usr/bin/systemctl --no-block restart agent", Verb::Restart),
            (
                "/bin/sh -c cd / && nice -n 5 systemctl -q try-restart agent >/dev/null 2>&1",
                Verb::Restart,
            ),
            ("zsh -c systemctl stop agent", Verb::Stop),
            ("systemctl kill -s KILL agent", Verb::Kill),
            ("systemctl disable --now agent", Verb::Stop),
            ("/usr/sbin/service agent stop", Verb::Stop),
            ("/etc/init.d/agent restart", Verb::Restart),
            (
                "busctl call org.freedesktop.systemd1 / org.freedesktop.systemd1.Manager StopUnit ss agent replace",
                Verb::Stop,
            ),
        ] {
            let requests: Vec<_> = JobRequest::parse_shell_line(line)
                .into_iter()
                .map(|request| (request.verb, request.names))
                .collect();
            assert_eq!(requests, [(verb, vec!["agent".to_owned()])], "{line}");
        }
    }

    #[test]
    fn only_the_verb_makes_a_restart_conditional() {
        for (line, starts_stopped_unit) in [
            ("systemctl restart registry-cache", true),
            ("systemctl try-restart cache", false),
            ("systemctl reload-or-try-restart cache", false),
            ("service cache condrestart", false),
        ] {
            let request = &JobRequest::parse_shell_line(line)[0];
            assert_eq!(request.starts_stopped_unit, starts_stopped_unit, "{line}");
        }
    }

    #[test]
    fn a_mention_is_no_request() {
        for line in [
            "echo systemctl restart agent",
            "systemctl status restart agent",
            "systemctl disable agent",
            "systemctl -H web-8 restart agent",
            "unitscope restart agent --dry-run",
            "journalctl -u agent",
        ] {
            assert_eq!(JobRequest::parse_shell_line(line), [], "{line}");
        }
    }
}
