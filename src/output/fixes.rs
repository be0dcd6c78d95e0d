//! The command lines that findings suggest. Each has to work when it is pasted into the operator's shell.

use crate::host::{Host, Manager, Pid, State, UnitId};
use crate::query::Inquiry;
use crate::query::strays;
use crate::text::{Text, words};

pub fn argv(fixed: &str, rest: impl IntoIterator<Item = impl ToString>) -> Vec<Text> {
    fixed
        .split_whitespace()
        .map(Text::from)
        .chain(rest.into_iter().map(|word| word.to_string().into()))
        .collect()
}

fn with_unit(mut argv: Vec<Text>, unit: &UnitId) -> Vec<Text> {
    argv.extend(unit.name().starts_with('-').then(|| "--".into()));
    argv.push(unit.name().into());
    argv
}

/// The command, with sudo before it if the operator's shell is not root's.
pub fn as_root(
    host: &Host,
    fixed: &str,
    rest: impl IntoIterator<Item = impl ToString>,
) -> Vec<Text> {
    let sudo = host.machine.operators_shell.needs_sudo.then(|| "sudo".into());
    sudo.into_iter().chain(argv(fixed, rest)).collect()
}

fn is_the_readers_own(host: &Host, manager: Manager) -> bool {
    host.machine.reader_uid != 0 && manager == Manager::User(host.machine.reader_uid)
}

/// A systemctl command line for the unit's own manager.
pub fn systemctl(host: &Host, verb: &str, manager: Manager) -> Vec<Text> {
    let command = match manager.uid() {
        None => "systemctl".to_owned(),
        Some(_) if is_the_readers_own(host, manager) => return argv("systemctl --user", [verb]),
        // `--machine=UID@.host` needs a user bus, which many servers lack.
        Some(uid) => {
            format!("setpriv --reuid={uid} env XDG_RUNTIME_DIR=/run/user/{uid} systemctl --user")
        }
    };
    as_root(host, &command, [verb])
}

pub fn systemctl_on(host: &Host, verb: &str, unit: &UnitId) -> Vec<Text> {
    with_unit(systemctl(host, verb, unit.manager), unit)
}

fn own_program(host: &Host) -> Text {
    let path = host.machine.operators_shell.own_path.clone();
    path.unwrap_or_else(|| "unitscope".into())
}

pub fn unitscope(
    host: &Host,
    verb: &str,
    rest: impl IntoIterator<Item = impl ToString>,
) -> Vec<Text> {
    [as_root(host, "", [""; 0]), vec![own_program(host)], argv(verb, rest)].concat()
}

pub fn unitscope_on(host: &Host, verb: &str, unit: &UnitId) -> Vec<Text> {
    let command = match unit.manager.uid() {
        None => unitscope(host, verb, [""; 0]),
        Some(_) if is_the_readers_own(host, unit.manager) => {
            [vec![own_program(host)], argv("--user", [verb])].concat()
        }
        Some(uid) => unitscope(host, &format!("--user-manager {uid}"), [verb]),
    };
    with_unit(command, unit)
}

/// The `promote` command for a process, with a name if the one that it would choose is taken.
pub fn promote(inquiry: &Inquiry, pid: Pid) -> String {
    let stem = strays::service_name_for(inquiry, pid);
    let is_free = UnitId::new(Manager::System, &format!("{stem}.service")).is_some_and(|unit| {
        let is_listed = inquiry
            .host
            .unit(&unit)
            .is_some_and(|found| found.state.get().is_some_and(State::exists));
        !stem.is_empty()
            && !is_listed
            && inquiry.optional(|| inquiry.look_up(&unit)).flatten().is_none()
    });
    let mut command = unitscope(inquiry.host, "promote", [pid]);
    if !is_free {
        command.extend(argv("--name", [format!("{stem}-{pid}").trim_start_matches('-')]));
    }
    words::shell_line(&command)
}

/// `systemd-analyze` finds a system unit by its name, and a user's unit only by its file.
pub fn verify(inquiry: &Inquiry, unit: &UnitId) -> Vec<Text> {
    let command = as_root(inquiry.host, "systemd-analyze verify", [""; 0]);
    let file = unit.manager.uid().and_then(|_| inquiry.files(unit)?.files.first());
    match file {
        Some(file) => [command, vec![file.path.clone()]].concat(),
        None => with_unit(command, unit),
    }
}

/// Resets the unit's start counter in a way that the journal shows, where that is possible.
pub fn reset_start_counter(host: &Host, unit: &UnitId) -> Vec<Text> {
    let Some(resetter) = unit.counter_resetter() else {
        return systemctl_on(host, "reset-failed", unit);
    };
    let rest = [&format!("--unit={}", resetter.name()), "systemctl", "reset-failed"];
    with_unit(as_root(host, "systemd-run --service-type=oneshot", rest), unit)
}

pub fn journal_of(host: &Host, unit: &UnitId) -> Vec<Text> {
    let matches = match unit.manager {
        Manager::System => vec![format!("--unit={}", unit.name())],
        Manager::User(uid) => {
            vec![format!("_UID={uid}"), format!("_SYSTEMD_USER_UNIT={}", unit.name())]
        }
    };
    as_root(host, "journalctl -n 50", matches)
}

pub fn enable_linger(host: &Host, uid: u32) -> Vec<Text> {
    as_root(host, "loginctl enable-linger", [host.machine.user_name(uid)])
}
