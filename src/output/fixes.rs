//! Builds the command lines that unitscope's warnings suggest as fixes. Nothing here runs a
//! command.
//!
//! Each command has to work when it is pasted into the operator's shell. So it starts with `sudo`
//! if that shell is not root's, and names unitscope by its path if `PATH` does not lead there.

use crate::host::{Host, Manager, Pid, UnitId};
use crate::query::{Inquiry, enabled_services, program_behaviour};
use crate::text::{Text, words};

/// The `arguments` of a command that has only fixed words.
pub const NO_ARGUMENTS: [&str; 0] = [];

/// Returns the words of `fixed_words`, followed by `arguments`, which are never split at spaces.
pub fn argv(fixed_words: &str, arguments: impl IntoIterator<Item = impl ToString>) -> Vec<Text> {
    let arguments = arguments.into_iter().map(|argument| argument.to_string().into());
    fixed_words.split_whitespace().map(Text::from).chain(arguments).collect()
}

/// Returns the command as [`argv`] does, with `sudo` before it if the operator's shell is not
/// root's.
pub fn as_root(
    host: &Host,
    fixed_words: &str,
    arguments: impl IntoIterator<Item = impl ToString>,
) -> Vec<Text> {
    let mut command = argv(fixed_words, arguments);
    if host.machine.operators_shell.needs_sudo {
        command.insert(0, "sudo".into());
    }
    command
}

/// Returns `systemctl VERB`, addressed to the system's manager or to a user's.
pub fn systemctl(host: &Host, verb: &str, manager: Manager) -> Vec<Text> {
    match manager.uid() {
        None => as_root(host, "systemctl", [verb]),
        Some(_) if is_operators_manager(host, manager) => argv("systemctl --user", [verb]),
        Some(uid) => {
            // `--machine=UID@.host` needs a user bus, which many servers lack.
            let as_user = format!(
                "setpriv --reuid={uid} env XDG_RUNTIME_DIR=/run/user/{uid} systemctl --user"
            );
            as_root(host, &as_user, [verb])
        }
    }
}

/// Returns `systemctl VERB UNIT`, addressed to the unit's manager.
pub fn systemctl_for_unit(host: &Host, verb: &str, unit: &UnitId) -> Vec<Text> {
    with_unit(systemctl(host, verb, unit.manager), unit)
}

/// Returns `unitscope SUBCOMMAND ARGUMENTS`, run as root.
pub fn unitscope(
    host: &Host,
    subcommand: &str,
    arguments: impl IntoIterator<Item = impl ToString>,
) -> Vec<Text> {
    // Without any words, this gives `sudo` alone or nothing.
    let sudo = as_root(host, "", NO_ARGUMENTS);
    [sudo, vec![unitscope_program(host)], argv(subcommand, arguments)].concat()
}

/// Returns `unitscope SUBCOMMAND UNIT`, with the option that selects the unit's manager.
pub fn unitscope_for_unit(host: &Host, subcommand: &str, unit: &UnitId) -> Vec<Text> {
    let command = match unit.manager.uid() {
        None => unitscope(host, subcommand, NO_ARGUMENTS),
        Some(_) if is_operators_manager(host, unit.manager) => {
            [vec![unitscope_program(host)], argv("--user", [subcommand])].concat()
        }
        Some(uid) => unitscope(host, &format!("--user-manager {uid}"), [subcommand]),
    };
    with_unit(command, unit)
}

/// Returns the advice that gives a running daemon a service, as a clause such as "give solr a
/// service with `unitscope promote 188`". `flags` are added to that command. The result is `None`
/// for a process that must not get a service, such as a container or its monitor.
pub fn service_advice(inquiry: &Inquiry, pid: Pid, flags: &[&str]) -> Option<String> {
    let signal_state = inquiry.ignoring_gaps(|| inquiry.signal_state(pid));
    let is_container = signal_state.is_some_and(|state| state.is_namespace_init);
    if is_container || program_behaviour::is_kept_by_runtime(inquiry, pid) {
        return None;
    }
    let name = inquiry.host.name(pid);
    if let Some(unit) = enabled_services::find_by_name(inquiry, pid) {
        let restart = words::shell_line(&systemctl_for_unit(inquiry.host, "restart", unit));
        return Some(format!("end {name} and use its enabled service, with `{restart}`"));
    }
    let command = [unitscope(inquiry.host, "promote", [pid]), argv("", flags)].concat();
    Some(format!("give {name} a service with `{}`", words::shell_line(&command)))
}

/// Returns `systemd-analyze verify` for the unit. That tool finds a system unit by its name, and a
/// user's unit only by its file.
pub fn systemd_analyze_verify(inquiry: &Inquiry, unit: &UnitId) -> Vec<Text> {
    let command = as_root(inquiry.host, "systemd-analyze verify", NO_ARGUMENTS);
    if unit.manager != Manager::System
        && let Some(file) = inquiry.files(unit).and_then(|loaded| loaded.files.first())
    {
        return [command, vec![file.path.clone()]].concat();
    }
    with_unit(command, unit)
}

/// Returns the command that resets the unit's start counter. `systemctl reset-failed` logs nothing,
/// so where possible it runs in a transient service. unitscope can then see the reset in the
/// journal.
pub fn reset_start_counter(host: &Host, unit: &UnitId) -> Vec<Text> {
    let Some(resetter) = unit.reset_failed_service() else {
        return systemctl_for_unit(host, "reset-failed", unit);
    };
    let arguments = [&format!("--unit={}", resetter.name()), "systemctl", "reset-failed"];
    with_unit(as_root(host, "systemd-run --service-type=oneshot", arguments), unit)
}

/// Returns the command that shows the last lines of the unit's journal.
pub fn journalctl(host: &Host, unit: &UnitId) -> Vec<Text> {
    let matches = match unit.manager {
        Manager::System => vec![format!("--unit={}", unit.name())],
        Manager::User(uid) => {
            vec![format!("_UID={uid}"), format!("_SYSTEMD_USER_UNIT={}", unit.name())]
        }
    };
    as_root(host, "journalctl -n 50", matches)
}

/// Returns the command that keeps the user's manager running while the user is logged out.
pub fn enable_linger(host: &Host, uid: u32) -> Vec<Text> {
    as_root(host, "loginctl enable-linger", [host.machine.user_name(uid)])
}

/// Appends the unit's name, after `--` if the name would look like an option, as `-.mount` does.
fn with_unit(mut command: Vec<Text>, unit: &UnitId) -> Vec<Text> {
    if unit.name().starts_with('-') {
        command.push("--".into());
    }
    command.push(unit.name().into());
    command
}

/// Returns whether the manager belongs to the ordinary user who runs unitscope.
fn is_operators_manager(host: &Host, manager: Manager) -> bool {
    host.machine.reader_uid != 0 && manager == Manager::User(host.machine.reader_uid)
}

/// Returns the word that runs this program in the operator's shell.
fn unitscope_program(host: &Host) -> Text {
    host.machine.operators_shell.own_path.clone().unwrap_or_else(|| "unitscope".into())
}
