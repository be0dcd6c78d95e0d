//! Which of a daemon's variables its service gets, and the file that holds them.

use std::cmp::Reverse;

use crate::text::{Text, escape};

/// Only root can enter it.
pub const DIRECTORY: &str = "/etc/unitscope";

/// systemd or a shell sets these anew, and the old values would be wrong. A final `*` stands for any ending.
const SET_AT_EACH_START: &str = "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID MANAGERPIDFDID MAINPID MAINPIDFDID NOTIFY_SOCKET
    LISTEN_FDS LISTEN_PID LISTEN_PIDFDID LISTEN_FDNAMES WATCHDOG_PID WATCHDOG_USEC MEMORY_PRESSURE_* RUNTIME_DIRECTORY STATE_DIRECTORY
    CACHE_DIRECTORY LOGS_DIRECTORY CONFIGURATION_DIRECTORY CREDENTIALS_DIRECTORY PIDFILE FDSTORE TRIGGER_UNIT TRIGGER_PATH TRIGGER_TIMER_*
    PWD OLDPWD SHLVL _";
/// These name things that end with the login.
const OF_A_LOGIN: &str = "SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION SSH_TTY XDG_SESSION_* XDG_RUNTIME_DIR XDG_SEAT XDG_VTNR
    DBUS_SESSION_BUS_ADDRESS TMUX TMUX_PANE STY SUDO_*";
/// Jenkins, GitHub's runner and Azure's agent kill whatever carries theirs, wherever it lives.
const OF_AN_AGENT: &str = "JENKINS_NODE_COOKIE JENKINS_SERVER_COOKIE HUDSON_COOKIE HUDSON_SERVER_COOKIE BUILD_ID RUNNER_TRACKING_ID
    VSTS_PROCESS_LOOKUP_ID SUPERVISOR_ENABLED SUPERVISOR_PROCESS_NAME SUPERVISOR_GROUP_NAME SUPERVISOR_SERVER_URL";
/// Hiding these would garble the paths and names in a log.
const NO_SECRETS: &str = "HOME USER LOGNAME SHELL PATH LANG LC_* TERM TZ";

fn is_among(name: &Text, list: &str) -> bool {
    list.split_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(start) => name.keyword().starts_with(start),
        None => name.keyword() == entry,
    })
}

pub fn is_carried(name: &Text) -> bool {
    ![SET_AT_EACH_START, OF_A_LOGIN, OF_AN_AGENT].iter().any(|list| is_among(name, list))
}

/// The text for EnvironmentFile=, and the names whose values systemd would not take.
pub fn file(variables: &[(Text, Text)], takes_control_characters: bool) -> (String, Vec<Text>) {
    let (mut text, mut left_out) = (String::new(), Vec::new());
    let is_taken = |value: &&str| {
        takes_control_characters
            || !value.contains(|c: char| c.is_ascii_control() && !"\t\n".contains(c))
    };
    // Of two values for a name a program sees the first, and systemd keeps the last.
    for (name, value) in variables.iter().rev().filter(|(name, _)| is_carried(name)) {
        match str::from_utf8(value.bytes()).ok().filter(is_taken) {
            Some(value) => {
                let quoted = "\\\"`$".chars().fold(value.to_owned(), |value, special| {
                    value.replace(special, &format!("\\{special}"))
                });
                text.extend([name.keyword(), "=\"", &quoted, "\"\n"]);
            }
            None => left_out.push(name.clone()),
        }
    }
    (text, left_out)
}

/// An escaped line of a daemon's log, with `$NAME` in the place of each value.
pub fn without_values(line: &str, variables: &[(Text, Text)]) -> String {
    const SHORTEST: usize = 4;
    let secret =
        variables.iter().filter(|(name, _)| is_carried(name) && !is_among(name, NO_SECRETS));
    let mut pieces: Vec<(&Text, &[u8])> = secret
        .flat_map(|(name, value)| {
            value.bytes().split(|byte| *byte == b'\n').map(move |piece| (name, piece))
        })
        .filter(|(_, piece)| piece.len() >= SHORTEST)
        .collect();
    pieces.sort_by_key(|(_, piece)| Reverse(piece.len()));
    pieces.into_iter().fold(line.to_owned(), |line, (name, piece)| {
        line.replace(&*escape(piece), &format!("${name}"))
    })
}
