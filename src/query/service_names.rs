//! Chooses the name of a new service for a running daemon.

use super::inquiry::Inquiry;
use crate::host::{Manager, Pid, State, UnitId, UnitKind};

/// The endings that are dropped from a script's name when a service is named after it.
const SCRIPT_EXTENSIONS: [&str; 7] = [".jar", ".py", ".sh", ".pl", ".rb", ".js", ".php"];
/// The longest name of a service, without its suffix.
const MAX_NAME_LENGTH: usize = 200;
/// The name for a program whose own name has no letter or digit.
const FALLBACK_NAME: &str = "daemon";

/// Returns the name, without `.service`, that suits the process, whether or not it is free.
pub fn preferred_name(inquiry: &Inquiry, pid: Pid) -> String {
    let program = inquiry.name(pid);
    // A daemon that sets a title, such as "gunicorn: master", begins it with its name.
    let program = program.split(':').next().unwrap_or_default();
    let stem = SCRIPT_EXTENSIONS.iter().find_map(|extension| program.strip_suffix(extension));
    clean_name(stem.unwrap_or(program))
}

/// Returns the text as a valid name, with one hyphen for each stretch of other characters.
pub fn clean_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if service_named(&name).is_some() { name } else { FALLBACK_NAME.into() }
}

/// Returns the service STEM.service, or `None` if `stem` cannot name an ordinary service.
pub fn service_named(stem: &str) -> Option<UnitId> {
    let unit = UnitId::new(Manager::System, &format!("{stem}.service"))?;
    // A name such as `foo.socket` would give `foo.socket.service`.
    let has_other_suffix =
        UnitId::new(Manager::System, stem).is_some_and(|named| named.kind() != UnitKind::Service);
    let is_usable = stem.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !stem.contains(['@', '\\'])
        && stem.len() <= MAX_NAME_LENGTH
        // Such names are kept for the units of `unitscope protect`.
        && !unit.is_companion()
        && !has_other_suffix;
    if is_usable { Some(unit) } else { None }
}

/// Returns whether systemd is known to have a unit of this name, loaded or not.
pub fn exists(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let state = inquiry.host.unit(unit).and_then(|listed| listed.state.get());
    state.is_some_and(State::exists)
        || inquiry.ignoring_gaps(|| inquiry.look_up(unit)).flatten().is_some()
}
