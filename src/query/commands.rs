//! What an Exec line does to processes, where that is plain from its words.

use regex_lite::Regex;

use super::inquiry::Inquiry;
use crate::host::program::NAME_LIMIT;
use crate::host::{Exec, Pid, Signal, UnitId};
use crate::text::{Text, unicode};

/// These end no process.
const HARMLESS: &str = "true : echo printf logger sleep usleep rm rmdir mkdir touch chown chmod ln mv cp sync test [ cd exit done fi";
const KILLERS: [&str; 5] = ["kill", "pkill", "killall", "killproc", "fuser"];
const SYSTEM_DIRECTORIES: [&str; 5] = ["", "/bin", "/sbin", "/usr/bin", "/usr/sbin"];

#[derive(Clone, Debug)]
pub enum ExecEffect {
    SignalsMain(Signal),
    SignalsByName(KillPattern),
    /// It could do anything.
    Opaque,
}

/// The processes that pkill or killall picks, anywhere on the host.
#[derive(Clone, Debug)]
pub struct KillPattern {
    pub signal: Signal,
    pattern: Regex,
    is_on_command_line: bool,
    user: Option<String>,
}

/// Gives the unit's PIDFile=, which few commands need.
type PidFile<'p> = &'p dyn Fn() -> Option<Text>;

/// Nothing for a command that is known to end no process.
pub fn deeds(exec: &Exec, pid_file: PidFile) -> Vec<ExecEffect> {
    let words = std::iter::once(&exec.path).chain(exec.args.iter().skip(1));
    let words: Vec<&str> = words.map(Text::keyword).collect();
    of_words(&words, pid_file).unwrap_or_else(|| vec![ExecEffect::Opaque])
}

/// Whether it has a word such as `pkill`, even if it cannot be read as a whole.
pub fn mentions_killing(exec: &Exec) -> bool {
    let args = exec.args.iter().chain([&exec.path]);
    let mut words = args.flat_map(|arg| {
        arg.keyword().split(|c: char| c.is_whitespace() || "/;&|(`'\"".contains(c))
    });
    words.any(|word| KILLERS.contains(&word))
}

fn of_words(words: &[&str], pid_file: PidFile) -> Option<Vec<ExecEffect>> {
    let (path, args) = words.split_first()?;
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    if !SYSTEM_DIRECTORIES.contains(&directory) {
        return None;
    }
    match (name, args) {
        ("sh" | "bash" | "dash", ["-c" | "-ec", script]) => of_script(script, pid_file),
        ("while" | "until" | "do" | "if" | "then" | "else" | "!" | "exec", _) => {
            of_words(args, pid_file)
        }
        ("kill", _) => of_kill(args),
        ("pkill" | "killall", _) => of_killing_by_name(name == "pkill", args),
        ("start-stop-daemon", _) => of_start_stop_daemon(args, pid_file()?.keyword()),
        _ => HARMLESS.split(' ').any(|harmless| harmless == name).then(Vec::new),
    }
}

/// Only a list of simple commands.
fn of_script(script: &str, pid_file: PidFile) -> Option<Vec<ExecEffect>> {
    let own_pid = script.contains("(cat ").then(pid_file).flatten();
    let script = own_pid.map_or_else(
        || script.to_owned(),
        |path| script.replace(&format!("(cat {})", path.keyword()), "MAINPID"),
    );
    let mut script = script
        .replace("${MAINPID}", "$MAINPID")
        .replace("$$", "$")
        .replace("&&", ";")
        .replace("||", ";");
    for silencer in
        ["2>&1", "2>/dev/null", "2> /dev/null", "&>/dev/null", ">/dev/null", "> /dev/null"]
    {
        script = script.replace(silencer, " ");
    }
    if script.contains(['`', '(', '{', '<', '>', '|', '&']) {
        return None;
    }
    let mut found = Vec::new();
    for command in script.split([';', '\n']).filter(|command| !command.trim().is_empty()) {
        let words = shlex::split(command)?;
        found.extend(of_words(&words.iter().map(String::as_str).collect::<Vec<_>>(), pid_file)?);
    }
    Some(found)
}

/// Signal 0 only asks whether a process is there.
fn sent(signal: Signal, deed: ExecEffect) -> Vec<ExecEffect> {
    Vec::from_iter((signal.0 != 0).then_some(deed))
}

fn of_kill(args: &[&str]) -> Option<Vec<ExecEffect>> {
    let (&"$MAINPID" | &"${MAINPID}", options) = args.split_last()? else {
        return None;
    };
    let signal = match options {
        [] => Signal::TERM,
        ["-s" | "--signal", name] => Signal::parse(name)?,
        [option] => Signal::parse(option.strip_prefix('-')?)?,
        _ => return None,
    };
    Some(sent(signal, ExecEffect::SignalsMain(signal)))
}

fn of_killing_by_name(is_pkill: bool, args: &[&str]) -> Option<Vec<ExecEffect>> {
    let (mut signal, mut user, mut names) = (Signal::TERM, None, Vec::new());
    let (mut is_exact, mut is_on_command_line) = (!is_pkill, false);
    let mut args = args.iter().copied();
    while let Some(arg) = args.next() {
        match (arg, is_pkill) {
            ("--signal", _) | ("-s", false) => signal = Signal::parse(args.next()?)?,
            ("-u" | "--euid" | "--user", _) => {
                user = Some(args.next().filter(|user| !user.contains([',', '$']))?.to_owned());
            }
            ("-x" | "--exact", true) => is_exact = true,
            ("-f" | "--full", true) => is_on_command_line = true,
            ("-xf" | "-fx", true) => (is_exact, is_on_command_line) = (true, true),
            ("-e", _) | ("-q" | "--quiet" | "-w" | "--wait" | "-v", false) => {}
            _ if arg.starts_with('-') => signal = Signal::parse(&arg[1..])?,
            // A variable. A `$` at the end is an anchor.
            _ if arg.trim_end_matches('$').contains('$') => return None,
            (_, true) => names.push(arg.to_owned()),
            (_, false) => {
                let name = arg.rsplit('/').next()?;
                names.push(regex_lite::escape(name.get(..NAME_LIMIT).unwrap_or(name)));
            }
        }
    }
    let pattern = match names.join("|") {
        _ if names.is_empty() => user.as_ref().map(|_| String::new())?,
        names if is_exact => format!("^({names})$"),
        names => names,
    };
    let selection =
        KillPattern { signal, pattern: Regex::new(&pattern).ok()?, is_on_command_line, user };
    Some(sent(signal, ExecEffect::SignalsByName(selection)))
}

/// With the unit's own PID file, it can reach only the main process.
fn of_start_stop_daemon(args: &[&str], pid_file: &str) -> Option<Vec<ExecEffect>> {
    let words: Vec<&str> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
    let value_of = |option: &str| Some(words.windows(2).find(|pair| pair[0] == option)?[1]);
    let scheduled = value_of("--retry").and_then(|schedule| schedule.split_once('/'));
    let signal = match scheduled.map(|(first, _)| first).or(value_of("--signal")) {
        Some(name) => Signal::parse(name.trim_start_matches('-'))?,
        None => Signal::TERM,
    };
    (words.contains(&"--stop") && value_of("--pidfile")? == pid_file)
        .then(|| sent(signal, ExecEffect::SignalsMain(signal)))
}

impl KillPattern {
    /// Whether the unit's command picks the process, and has the right to signal it.
    pub fn reaches(&self, inquiry: &Inquiry, unit: &UnitId, exec: &Exec, pid: Pid) -> bool {
        let own_user = || {
            let shows_prefixes = !inquiry.behaviour(unit.manager)?.hides_command_prefixes();
            let setup = inquiry
                .optional(|| inquiry.setup(unit))
                .filter(|setup| shows_prefixes && !setup.is_elevated(exec))?;
            Some(setup.user.as_ref()?.uid)
        };
        let is_barred =
            |sender: u32| sender != 0 && inquiry.stat(pid).is_some_and(|stat| stat.uid != sender);
        self.picks(inquiry, pid) && !unit.manager.uid().or_else(own_user).is_some_and(is_barred)
    }

    pub fn picks(&self, inquiry: &Inquiry, pid: Pid) -> bool {
        let Some(stat) = inquiry.stat(pid) else {
            return false;
        };
        let machine = &inquiry.host.machine;
        let is_anothers = self.user.as_ref().is_some_and(|user| {
            // One that is not in /etc/passwd may be anybody's name.
            let uid = user.parse().ok().or_else(|| machine.uid_of(user));
            uid.is_some_and(|uid| uid != stat.uid)
        });
        if is_anothers {
            return false;
        }
        if !self.is_on_command_line {
            return self.pattern.is_match(&unicode(stat.name.bytes()));
        }
        inquiry.command(pid).is_some_and(|command| {
            let line = command.args().collect::<Vec<_>>().join(&b' ');
            self.pattern.is_match(unicode(&line).trim_end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let args: Vec<Text> = shlex::split(line).unwrap().into_iter().map(Text::from).collect();
        let exec = Exec { path: args[0].clone(), args, may_fail: false };
        let described =
            deeds(&exec, &|| Some("/run/a.pid".into())).into_iter().map(|deed| match deed {
                ExecEffect::SignalsMain(signal) => signal.to_string(),
                ExecEffect::SignalsByName(selection) => format!("/{}/", selection.pattern),
                ExecEffect::Opaque => "opaque".into(),
            });
        described.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_is_plain_is_read() {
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
            assert_eq!(read(line), expected, "{line}");
        }
    }
}
