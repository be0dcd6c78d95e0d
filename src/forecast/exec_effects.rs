//! Works out which processes a command such as ExecStop= signals, where that is plain from its
//! words.
//!
//! The commands that are understood are `kill $MAINPID`, `pkill`, `killall`, `start-stop-daemon`,
//! some harmless tools, and `sh -c` with a list of those. Each `parse_` function returns `None` for
//! anything else, and the whole command is then [`ExecEffect::Opaque`].

use regex_lite::Regex;

use crate::host::known_programs::{HARMLESS_COMMANDS, KILL_COMMANDS, READABLE_SHELLS};
use crate::host::program::COMM_LIMIT;
use crate::host::{Exec, Pid, Signal, UnitId};
use crate::query::Inquiry;
use crate::text::{Text, escape_invalid_utf8};

/// The directories in which a program is trusted to be what its name says. The empty string stands
/// for a bare name.
const SYSTEM_DIRECTORIES: [&str; 5] = ["", "/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// The redirections that only discard or merge output, and so are left out of a script.
const HARMLESS_REDIRECTIONS: [&str; 6] =
    ["2>&1", "2>/dev/null", "2> /dev/null", "&>/dev/null", ">/dev/null", "> /dev/null"];

/// One thing that a unit's command does to processes.
#[derive(Clone, Debug)]
pub enum ExecEffect {
    /// The command sends this signal to the unit's main process.
    SignalsMain(Signal),
    /// The command signals every process on the host that matches a pattern.
    SignalsByName(KillPattern),
    /// The command is not understood, and so could do anything.
    Opaque,
}

/// The processes that a `pkill` or `killall` selects, and the signal that it sends them.
#[derive(Clone, Debug)]
pub struct KillPattern {
    /// The signal that the selected processes get.
    pub signal: Signal,
    pattern: Regex,
    /// Whether the pattern applies to the whole command line, as with `pkill -f`, and not to
    /// `comm`.
    matches_command_line: bool,
    /// The name or UID of the only user whose processes are selected, from `-u`.
    user: Option<String>,
}

/// A function that returns the unit's PIDFile=. Few commands need it, so it is read on demand.
type GetPidFile<'p> = &'p dyn Fn() -> Option<Text>;

/// Returns what the command does to processes. The list is empty for a command that is known to
/// signal none.
pub fn exec_effects(exec: &Exec, pid_file: GetPidFile) -> Vec<ExecEffect> {
    let words: Vec<&str> = exec.words().map(Text::as_str).collect();
    parse_command(&words, pid_file).unwrap_or_else(|| vec![ExecEffect::Opaque])
}

/// Returns whether the command has a word such as `pkill`, even if it is not understood as a whole.
pub fn mentions_killing(exec: &Exec) -> bool {
    let is_separator = |c: char| c.is_whitespace() || "/;&|(`'\"".contains(c);
    let args = exec.args.iter().chain([&exec.path]);
    args.flat_map(|arg| arg.as_str().split(is_separator)).any(|word| KILL_COMMANDS.contains(word))
}

fn parse_command(words: &[&str], pid_file: GetPidFile) -> Option<Vec<ExecEffect>> {
    let (path, args) = words.split_first()?;
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    if !SYSTEM_DIRECTORIES.contains(&directory) {
        return None;
    }
    match (name, args) {
        (_, ["-c" | "-ec", script]) if READABLE_SHELLS.contains(name) => {
            parse_script(script, pid_file)
        }
        // Another command follows each of these shell keywords.
        ("while" | "until" | "do" | "if" | "then" | "else" | "!" | "exec", _) => {
            parse_command(args, pid_file)
        }
        ("kill", _) => parse_kill(args),
        ("pkill" | "killall", _) => parse_kill_by_name(name, args),
        ("start-stop-daemon", _) => parse_start_stop_daemon(args, pid_file()?.as_str()),
        _ if HARMLESS_COMMANDS.contains(name) => Some(Vec::new()),
        _ => None,
    }
}

/// Parses a script that is a list of simple commands, with no pipe, subshell or substitution.
fn parse_script(script: &str, pid_file: GetPidFile) -> Option<Vec<ExecEffect>> {
    let script = simplify_script(script, pid_file);
    if script.contains(['`', '(', '{', '<', '>', '|', '&']) {
        return None;
    }
    let mut effects = Vec::new();
    for command in script.split([';', '\n']).filter(|command| !command.trim().is_empty()) {
        let words = shlex::split(command)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        effects.extend(parse_command(&words, pid_file)?);
    }
    Some(effects)
}

/// Rewrites the shell syntax that makes no difference to which processes may be signalled.
fn simplify_script(script: &str, pid_file: GetPidFile) -> String {
    let mut script = script.to_owned();
    // `$(cat FILE)` with the unit's own PID file is another way to write `$MAINPID`.
    if script.contains("(cat ")
        && let Some(path) = pid_file()
    {
        script = script.replace(&format!("(cat {})", path.as_str()), "MAINPID");
    }
    // `$$` is how a unit file escapes `$`. Both sides of `&&` and `||` may run, as with `;`.
    script = script
        .replace("${MAINPID}", "$MAINPID")
        .replace("$$", "$")
        .replace("&&", ";")
        .replace("||", ";");
    for redirection in HARMLESS_REDIRECTIONS {
        script = script.replace(redirection, " ");
    }
    script
}

/// Returns the effect as a list, which is empty for signal 0: that only tests whether a process
/// exists.
fn unless_signal_zero(signal: Signal, effect: ExecEffect) -> Vec<ExecEffect> {
    if signal == Signal(0) { Vec::new() } else { vec![effect] }
}

/// Parses the arguments of a `kill` whose only target is `$MAINPID`.
fn parse_kill(args: &[&str]) -> Option<Vec<ExecEffect>> {
    let (&"$MAINPID" | &"${MAINPID}", options) = args.split_last()? else {
        return None;
    };
    let signal = match options {
        [] => Signal::TERM,
        ["-s" | "--signal", name] => Signal::parse(name)?,
        [option] => Signal::parse(option.strip_prefix('-')?)?,
        _ => return None,
    };
    Some(unless_signal_zero(signal, ExecEffect::SignalsMain(signal)))
}

/// Parses the arguments of `pkill`, which takes a regular expression, or of `killall`, which takes
/// exact names. An option that is not listed here must be a signal.
fn parse_kill_by_name(program: &str, args: &[&str]) -> Option<Vec<ExecEffect>> {
    let mut signal = Signal::TERM;
    let mut user = None;
    let mut alternatives = Vec::new();
    let mut is_exact = program == "killall";
    let mut matches_command_line = false;

    let mut args = args.iter().copied();
    while let Some(arg) = args.next() {
        match (program, arg) {
            (_, "--signal") | ("killall", "-s") => signal = Signal::parse(args.next()?)?,
            (_, "-u" | "--euid" | "--user") => {
                user = Some(args.next().filter(|user| !user.contains([',', '$']))?.to_owned());
            }
            ("pkill", "-x" | "--exact") => is_exact = true,
            ("pkill", "-f" | "--full") => matches_command_line = true,
            ("pkill", "-xf" | "-fx") => {
                is_exact = true;
                matches_command_line = true;
            }
            // These options are taken to make no difference to which processes are selected.
            (_, "-e") | ("killall", "-q" | "--quiet" | "-w" | "--wait" | "-v") => {}
            _ if arg.starts_with('-') => signal = Signal::parse(&arg[1..])?,
            // A `$` begins a variable, whose value is unknown. At the end it is only an anchor.
            _ if arg.trim_end_matches('$').contains('$') => return None,
            ("pkill", _) => alternatives.push(arg.to_owned()),
            _ => {
                // killall's name is compared with `comm`, which has no directory and is truncated.
                let name = arg.rsplit('/').next()?;
                alternatives.push(regex_lite::escape(name.get(..COMM_LIMIT).unwrap_or(name)));
            }
        }
    }

    // With a user and no name, the pattern is empty and selects all of that user's processes.
    if alternatives.is_empty() && user.is_none() {
        return None;
    }
    let mut pattern = alternatives.join("|");
    if is_exact && !alternatives.is_empty() {
        pattern = format!("^({pattern})$");
    }
    let pattern = Regex::new(&pattern).ok()?;
    let kill = KillPattern { signal, pattern, matches_command_line, user };
    Some(unless_signal_zero(signal, ExecEffect::SignalsByName(kill)))
}

/// Parses the arguments of `start-stop-daemon --stop` with the unit's own PID file, with which it
/// can reach only the main process.
fn parse_start_stop_daemon(args: &[&str], pid_file: &str) -> Option<Vec<ExecEffect>> {
    let words: Vec<&str> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
    if !words.contains(&"--stop") || option_value(&words, "--pidfile")? != pid_file {
        return None;
    }
    // A schedule such as `--retry QUIT/5` begins with the signal to send.
    let schedule = option_value(&words, "--retry").and_then(|schedule| schedule.split_once('/'));
    let signal = match schedule.map(|(first, _)| first).or(option_value(&words, "--signal")) {
        Some(name) => Signal::parse(name.trim_start_matches('-'))?,
        None => Signal::TERM,
    };
    Some(unless_signal_zero(signal, ExecEffect::SignalsMain(signal)))
}

fn option_value<'w>(words: &[&'w str], option: &str) -> Option<&'w str> {
    words.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1])
}

impl KillPattern {
    /// Returns whether the pattern selects the process, and `exec` has permission to signal it.
    /// `exec` is the command of `unit` that the pattern came from. If its user is not known, it is
    /// assumed to have permission.
    pub fn reaches(&self, inquiry: &Inquiry, unit: &UnitId, exec: &Exec, pid: Pid) -> bool {
        if !self.matches(inquiry, pid) {
            return false;
        }
        match sender_uid(inquiry, unit, exec) {
            None | Some(0) => true,
            Some(sender) => inquiry.stat(pid).is_none_or(|stat| stat.uid == sender),
        }
    }

    /// Returns whether the pattern selects the process.
    pub fn matches(&self, inquiry: &Inquiry, pid: Pid) -> bool {
        let Some(stat) = inquiry.stat(pid) else {
            return false;
        };
        // A name that is not known could be any user's, so it rules out no process.
        if let Some(user) = &self.user
            && let Some(uid) = user.parse().ok().or_else(|| inquiry.host.machine.uid_of(user))
            && uid != stat.uid
        {
            return false;
        }
        if !self.matches_command_line {
            return self.pattern.is_match(&escape_invalid_utf8(stat.name.bytes()));
        }
        inquiry.command(pid).is_some_and(|command| {
            let line = command.args().collect::<Vec<_>>().join(&b' ');
            self.pattern.is_match(escape_invalid_utf8(&line).trim_end())
        })
    }
}

/// Returns the UID with which the unit's command runs, or `None` if that may be root's.
fn sender_uid(inquiry: &Inquiry, unit: &UnitId, exec: &Exec) -> Option<u32> {
    if let Some(uid) = unit.manager.uid() {
        return Some(uid);
    }
    let behaviour = inquiry.behaviour(unit.manager)?;
    // Unreadable settings leave the answer complete, because root is the worst case.
    let setup = inquiry.ignoring_gaps(|| inquiry.setup(unit))?;
    // The prefixes `+` and `!` run a command as root, and some systemd versions do not show them.
    if behaviour.hides_command_prefixes() || setup.is_elevated(exec) {
        return None;
    }
    Some(setup.user.as_ref()?.uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_effects(line: &str) -> String {
        let args: Vec<Text> = shlex::split(line).unwrap().into_iter().map(Text::from).collect();
        let exec = Exec { path: args[0].clone(), args, may_fail: false };
        let described = exec_effects(&exec, &|| Some("/run/a.pid".into())).into_iter().map(
            |effect| match effect {
                ExecEffect::SignalsMain(signal) => signal.to_string(),
                ExecEffect::SignalsByName(kill) => format!("/{}/", kill.pattern),
                ExecEffect::Opaque => "opaque".into(),
            },
        );
        described.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_plain_commands_are_parsed() {
        for (line, expected) in [
            ("/bin/kill $MAINPID", "SIGTERM"),
            ("kill -s QUIT ${MAINPID}", "SIGQUIT"),
            ("/bin/kill -9 $MAINPID", "SIGKILL"),
            ("/bin/kill -- -$MAINPID", "opaque"),
            ("/bin/kill -TERM 1 $MAINPID", "opaque"),
            ("/opt/kill $MAINPID", "opaque"),
            ("/bin/rm -f /run/a.sock", ""),
            (
                "/bin/sh -c 'kill -INT $MAINPID && while kill -0 $MAINPID 2>/dev/null; do sleep 1; done'",
                "SIGINT",
            ),
            ("/bin/sh -c 'kill -HUP $(cat /run/a.pid)'", "SIGHUP"),
            ("/bin/zsh -c 'kill -INT $MAINPID'", "opaque"),
            ("/bin/sh -c 'kill $(cat /run/b.pid)'", "opaque"),
            ("/bin/sh -c 'echo `stop`'", "opaque"),
            ("/bin/sh -c 'sleep 1; /opt/stop'", "opaque"),
            ("/usr/bin/pkill -9 -x proxy", "/^(proxy)$/"),
            ("/usr/bin/pkill -f 'java.*solr'", "/java.*solr/"),
            ("/usr/bin/pkill -P $MAINPID", "opaque"),
            ("/usr/bin/pkill -v sshd", "opaque"),
            ("/usr/bin/pkill $NAME", "opaque"),
            ("/usr/bin/killall -q -s HUP a.b /opt/c", "/^(a\\.b|c)$/"),
            ("/sbin/start-stop-daemon --stop --retry QUIT/5 --pidfile /run/a.pid", "SIGQUIT"),
            ("/sbin/start-stop-daemon --stop --pidfile=/run/b.pid", "opaque"),
        ] {
            assert_eq!(describe_effects(line), expected, "{line}");
        }
    }
}
