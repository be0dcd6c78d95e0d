//! The command lines that findings suggest.

use crate::host::{Manager, UnitId};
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
pub fn systemctl(verb: &str, manager: Manager) -> Vec<Text> {
    let reach = manager
        .uid()
        .map(|uid| format!("--user --machine={uid}@.host"))
        .unwrap_or_default();
    argv(&format!("systemctl {reach} {verb}"), [""; 0])
}

pub fn systemctl_on(verb: &str, unit: &UnitId) -> Vec<Text> {
    with_unit(systemctl(verb, unit.manager), unit)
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
