//! The command lines that findings suggest.

use crate::host::{Behaviour, Host, Manager, UnitId};
use crate::text::Text;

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

/// A systemctl command line for the unit's own manager.
pub fn systemctl(host: &Host, verb: &str, manager: Manager) -> Vec<Text> {
    let takes_machine = host
        .manager(Manager::System)
        .is_none_or(|info| Behaviour::of(&host.machine, info).reaches_user_managers_by_machine());
    let command = match manager.uid() {
        None => "systemctl".to_owned(),
        Some(uid) if takes_machine => format!("systemctl --user --machine={uid}@.host"),
        Some(uid) => {
            format!("setpriv --reuid={uid} env XDG_RUNTIME_DIR=/run/user/{uid} systemctl --user")
        }
    };
    argv(&command, [verb])
}

pub fn systemctl_on(host: &Host, verb: &str, unit: &UnitId) -> Vec<Text> {
    with_unit(systemctl(host, verb, unit.manager), unit)
}

pub fn unitscope_on(verb: &str, unit: &UnitId) -> Vec<Text> {
    let reach = unit
        .manager
        .uid()
        .map(|uid| format!("--user-manager {uid}"))
        .unwrap_or_default();
    with_unit(argv(&format!("unitscope {reach} {verb}"), [""; 0]), unit)
}

pub fn journal_of(unit: &UnitId) -> Vec<Text> {
    match unit.manager {
        Manager::System => argv("journalctl -n 50", [format!("--unit={}", unit.name())]),
        Manager::User(uid) => argv(
            "journalctl -n 50",
            [
                format!("_UID={uid}"),
                format!("_SYSTEMD_USER_UNIT={}", unit.name()),
            ],
        ),
    }
}
