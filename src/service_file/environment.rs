//! The environment of the service that is written for a running daemon: which of the daemon's
//! variables the service gets, the file that holds them, and the hiding of their values, which can
//! be secrets.
//!
//! Each list here holds names that are separated by white space. A final `*` stands for any ending.

use std::cmp::Reverse;

use crate::text::{Text, escape_unprintable};

/// An environment variable, as its name and its value.
pub type Variable = (Text, Text);

/// The variables that systemd, a shell or unitscope sets anew, and whose old values would be wrong.
const SET_AT_EACH_START: &str = "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID \
                                 MANAGERPIDFDID MAINPID MAINPIDFDID NOTIFY_SOCKET LISTEN_FDS \
                                 LISTEN_PID LISTEN_PIDFDID LISTEN_FDNAMES WATCHDOG_PID \
                                 WATCHDOG_USEC MEMORY_PRESSURE_* RUNTIME_DIRECTORY \
                                 STATE_DIRECTORY CACHE_DIRECTORY LOGS_DIRECTORY \
                                 CONFIGURATION_DIRECTORY CREDENTIALS_DIRECTORY PIDFILE FDSTORE \
                                 TRIGGER_UNIT TRIGGER_PATH TRIGGER_TIMER_* PWD OLDPWD SHLVL _ \
                                 UNITSCOPE_*";
/// The variables that name things which end with a login.
const LOGIN_VARIABLES: &str = "SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION SSH_TTY \
                               XDG_SESSION_* XDG_RUNTIME_DIR XDG_SEAT XDG_VTNR \
                               DBUS_SESSION_BUS_ADDRESS TMUX TMUX_PANE STY SUDO_*";
/// The variables by which a CI agent or a supervisor marks its processes. Jenkins, GitHub's runner
/// and Azure's agent kill any process that carries their mark, whatever unit it is in.
const AGENT_VARIABLES: &str = "JENKINS_NODE_COOKIE JENKINS_SERVER_COOKIE HUDSON_COOKIE \
                               HUDSON_SERVER_COOKIE BUILD_ID RUNNER_TRACKING_ID \
                               VSTS_PROCESS_LOOKUP_ID SUPERVISOR_ENABLED SUPERVISOR_PROCESS_NAME \
                               SUPERVISOR_GROUP_NAME SUPERVISOR_SERVER_URL";
/// The variables that hold no secrets. Hiding their values would garble the paths and names in a
/// log.
const PUBLIC_VARIABLES: &str = "HOME USER LOGNAME SHELL PATH LANG LC_* TERM TZ";
/// The length in bytes of the shortest value that is hidden. A value such as `1` would match all
/// over a log.
const MIN_SECRET_LENGTH: usize = 4;

/// A file for EnvironmentFile=.
#[derive(Default)]
pub struct EnvironmentFile {
    pub text: String,
    /// The names of the variables whose values systemd would not take.
    pub left_out: Vec<Text>,
}

/// Returns whether the service gets the daemon's variable of this name.
pub fn is_passed_on(name: &Text) -> bool {
    ![SET_AT_EACH_START, LOGIN_VARIABLES, AGENT_VARIABLES].iter().any(|list| is_listed(name, list))
}

/// Returns whether the name has a dot, a hyphen or a colon, which systemd does not take in a
/// variable's name.
pub fn has_unusual_name(name: &Text) -> bool {
    name.as_str().contains(['.', '-', ':'])
}

/// Returns the name under which systemd is given a variable. `env` gives an unusual name back.
pub fn name_for_systemd(name: &Text) -> String {
    if has_unusual_name(name) {
        let spelled_out =
            name.as_str().replace('.', "_DOT_").replace('-', "_HYPHEN_").replace(':', "_COLON_");
        format!("UNITSCOPE_{spelled_out}")
    } else {
        name.as_str().into()
    }
}

/// Returns the name of the variable that holds the hidden argument with this index.
pub fn argument_variable(index: usize) -> String {
    format!("UNITSCOPE_{index}")
}

/// Returns whether every version of systemd takes this value from an environment file.
pub fn is_storable(value: &[u8]) -> bool {
    str::from_utf8(value).is_ok_and(|value| !has_control_character(value))
}

/// Returns the line of an environment file that sets a variable.
pub fn assignment(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"\n", escape_in_double_quotes(value))
}

fn is_listed(name: &Text, list: &str) -> bool {
    list.split_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(prefix) => name.as_str().starts_with(prefix),
        None => name.as_str() == entry,
    })
}

/// Returns the file that gives the service the daemon's variables. `takes_control_characters` says
/// whether this host's systemd takes control characters other than tabs and line feeds in a value.
pub fn environment_file(variables: &[Variable], takes_control_characters: bool) -> EnvironmentFile {
    let mut file = EnvironmentFile::default();
    // Of two values for one name a program sees the first, and systemd keeps the last.
    for (name, value) in variables.iter().rev().filter(|(name, _)| is_passed_on(name)) {
        match str::from_utf8(value.bytes()) {
            Ok(value) if takes_control_characters || !has_control_character(value) => {
                file.text += &assignment(&name_for_systemd(name), value);
            }
            _ => file.left_out.push(name.clone()),
        }
    }
    file
}

fn has_control_character(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_control() && !"\t\n".contains(c))
}

fn escape_in_double_quotes(value: &str) -> String {
    let mut escaped = String::new();
    for character in value.chars() {
        if "\\\"`$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Returns a line of a daemon's log with `$NAME` in the place of each value that may be a secret.
/// `line` must be escaped for display already.
pub fn hide_values(line: &str, variables: &[Variable]) -> String {
    let mut secrets: Vec<(&Text, &[u8])> = Vec::new();
    for (name, value) in variables {
        if is_passed_on(name) && !is_listed(name, PUBLIC_VARIABLES) {
            // A value of several lines reaches the log one line at a time.
            let pieces = value.bytes().split(|byte| *byte == b'\n');
            secrets.extend(
                pieces.filter(|piece| piece.len() >= MIN_SECRET_LENGTH).map(|piece| (name, piece)),
            );
        }
    }
    // The longest secret goes first, since it may contain a shorter secret.
    secrets.sort_by_key(|(_, secret)| Reverse(secret.len()));
    secrets.into_iter().fold(line.to_owned(), |line, (name, secret)| {
        line.replace(&*escape_unprintable(secret), &format!("${name}"))
    })
}
