//! Command lines that ask systemd for a job or a signal: `systemctl` and what wraps it.

use super::Inquiry;
use crate::host::{Manager, Pid, UnitId};
use crate::text::{file_name, unicode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Start,
    Stop,
    Restart,
    Reload,
    Kill,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRequest {
    pub verb: Verb,
    /// Names and patterns, as they were typed.
    pub names: Vec<String>,
    pub is_for_a_user: bool,
    /// The command waits for its job.
    pub blocks: bool,
}

const WRAPPERS: &str = "env nice ionice nohup setsid timeout flock chronic exec command sudo sh bash dash python3 perl";
const TAKE_A_VALUE: &str = "-s -t -p -P -n -o --signal --type --property --lines --output --job-mode --kill-who --kill-whom
    --state --message --allow --ignore --user-manager";
const ACT_ELSEWHERE: [&str; 7] =
    ["-H", "--host", "-M", "--machine", "--root", "--dry-run", "--help"];

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn verb(word: &str, is_now: bool) -> Option<Verb> {
    Some(match word {
        "start" | "isolate" | "StartUnit" => Verb::Start,
        "enable" if is_now => Verb::Start,
        "stop" | "condstop" | "StopUnit" => Verb::Stop,
        "disable" | "mask" if is_now => Verb::Stop,
        "restart"
        | "try-restart"
        | "condrestart"
        | "reload-or-restart"
        | "try-reload-or-restart"
        | "reload-or-try-restart"
        | "force-reload"
        | "RestartUnit"
        | "TryRestartUnit"
        | "ReloadOrRestartUnit" => Verb::Restart,
        "reload" => Verb::Reload,
        "kill" | "KillUnit" => Verb::Kill,
        _ => return None,
    })
}

impl JobRequest {
    /// From a program and its arguments.
    pub fn of(words: &[&str]) -> Option<Self> {
        let (program, rest) = words.split_first()?;
        let has = |option: &str| rest.iter().any(|word| word.split('=').next() == Some(option));
        let is_value = |at: usize| at > 0 && is_among(TAKE_A_VALUE, rest[at - 1]);
        let operands: Vec<&str> = (rest.iter().enumerate())
            .filter(|(at, word)| !word.starts_with('-') && !is_value(*at))
            .map(|(_, word)| *word)
            .collect();
        let tool = program.rsplit('/').next()?;
        let (word, names) = match (tool, &operands[..]) {
            _ if ACT_ELSEWHERE.into_iter().any(has) => return None,
            ("systemctl", ["reboot" | "poweroff" | "halt" | "kexec"])
            | ("reboot" | "poweroff" | "halt", _) => ("start", vec!["shutdown.target"]),
            ("systemctl" | "deb-systemd-invoke" | "unitscope", [word, names @ ..]) => {
                (*word, names.to_vec())
            }
            ("service" | "invoke-rc.d", [name, word, ..]) => (*word, vec![*name]),
            ("busctl", ["call", _, _, _, method, _, name, ..]) => (*method, vec![*name]),
            (_, [word, ..]) if program.starts_with("/etc/init.d/") => (*word, vec![tool]),
            _ => return None,
        };
        Some(Self {
            verb: verb(word, has("--now"))?,
            names: names.into_iter().map(String::from).collect(),
            is_for_a_user: has("--user") || has("--user-manager"),
            blocks: tool != "busctl" && !has("--no-block") && word != "kill",
        })
    }

    /// Those that a line of shell would make. A log has lost the line's quoting, so this is no parser.
    pub fn all_in(line: &str) -> Vec<Self> {
        commands_in(line).iter().filter_map(|words| Self::of(words)).collect()
    }

    pub fn names(&self, inquiry: &Inquiry, unit: &UnitId) -> bool {
        let is_it = |typed: &String| {
            if super::names::is_a_pattern(typed) {
                let matches = |pattern: glob::Pattern| {
                    pattern.matches(unit.name()) || pattern.matches(unit.short())
                };
                return glob::Pattern::new(typed).is_ok_and(matches);
            }
            UnitId::from_argument(unit.manager, typed).is_some_and(|name| {
                let is_listed = inquiry.host.unit(&name).is_some_and(|found| found.state.is_read());
                name == *unit
                    || !is_listed
                        && inquiry.optional(|| inquiry.look_up(&name)).flatten() == Some(unit)
            })
        };
        self.is_for_a_user == (unit.manager != Manager::System) && self.names.iter().any(is_it)
    }
}

/// Each command's words, from the program that it really runs.
pub fn commands_in(line: &str) -> Vec<Vec<&str>> {
    let is_preamble = |word: &&str| {
        is_among(WRAPPERS, word.rsplit('/').next().unwrap_or(word))
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            || word.contains('=')
            || ["then", "do", "else", "{"].contains(word)
    };
    line.split([';', '&', '|', '(', ')', '\n'])
        .map(|command| {
            let words = command.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
            words
                .skip_while(is_preamble)
                .take_while(|word| !word.contains(['>', '<', '#']))
                .collect()
        })
        .collect()
}

/// What this process is asking for, if it is one of the programs that speak to systemd themselves.
pub fn request_by(inquiry: &Inquiry, pid: Pid) -> Option<JobRequest> {
    let args: Vec<_> = inquiry.command(pid)?.args().map(unicode).collect();
    let is_client = is_a_client(file_name(args.first()?.as_bytes()));
    JobRequest::of(&args.iter().map(AsRef::as_ref).collect::<Vec<_>>()).filter(|_| is_client)
}

pub fn is_a_client(name: &[u8]) -> bool {
    matches!(name, b"systemctl" | b"busctl" | b"unitscope")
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
            ("systemctl kill -s KILL agent", Verb::Kill),
            ("systemctl disable --now agent", Verb::Stop),
            ("/usr/sbin/service agent stop", Verb::Stop),
            ("/etc/init.d/agent restart", Verb::Restart),
            (
                "busctl call org.freedesktop.systemd1 / org.freedesktop.systemd1.Manager StopUnit ss agent replace",
                Verb::Stop,
            ),
        ] {
            let found: Vec<_> =
                JobRequest::all_in(line).into_iter().map(|one| (one.verb, one.names)).collect();
            assert_eq!(found, [(verb, vec!["agent".to_owned()])], "{line}");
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
            assert_eq!(JobRequest::all_in(line), [], "{line}");
        }
    }
}
