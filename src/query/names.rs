//! Turns what an operator typed into units: a name, a pattern, a PID or a port.
//!
//! The error is a [`Refusal`], with which any command is turned down. For a name that matches
//! nothing, it suggests similar names.

use std::collections::BTreeSet;

use super::inquiry::Inquiry;
use super::refusal::{ErrorCode, Refusal};
use crate::host::{ActiveState, LoadState, Manager, Pid, State, UnitId, UnitKind};
use crate::text::{escape_unprintable, words};

/// How many similar names an error suggests.
const MAX_SUGGESTIONS: usize = 3;
/// The edit distance that is assigned to a name which merely contains what was typed.
const SUBSTRING_DISTANCE: usize = 4;

/// Returns whether the argument is a glob pattern, and not a name.
pub fn is_pattern(typed: &str) -> bool {
    typed.contains(['*', '?', '['])
}

/// Returns the unit that a typed name stands for, following an alias. If no unit has the name, it
/// can stand for the scope of a container.
pub fn resolve(inquiry: &Inquiry, manager: Manager, typed: &str) -> Result<UnitId, Refusal> {
    let Some(name) = UnitId::from_argument(manager, typed) else {
        let typed = escape_unprintable(typed.as_bytes());
        return Err(unknown_unit(format!("'{typed}' is not a valid unit name")));
    };
    if name.is_template() {
        let stem = name.stem();
        return Err(unknown_unit(format!(
            "{name} is a template; name an instance, as in {stem}NAME"
        )));
    }

    // A name cannot be ruled out while systemd does not answer. The answer will say that it is
    // incomplete.
    if inquiry.manager(manager).is_none() || may_be_running(inquiry, &name) {
        return Ok(name);
    }
    if let Some(unit) = find_stopped_unit(inquiry, &name) {
        return Ok(unit);
    }

    if let Some(scope) = container_init(inquiry, typed).and_then(|init| inquiry.host.process(init))
        && inquiry.host.container_in_scope(&scope.unit).is_some()
    {
        return Ok(scope.unit.clone());
    }

    let suggestions = similar_names(inquiry, &name);
    let hint = if suggestions.is_empty() {
        "`unitscope tree` lists the units".to_owned()
    } else {
        // A unit's name has no space, so only the list's own "and" is replaced.
        format!("did you mean {}?", words::list(&suggestions).replace(" and ", " or "))
    };
    Err(unknown_unit(format!("there is no unit {name}; {hint}")))
}

/// Returns the first process of the container with this name or ID.
fn container_init(inquiry: &Inquiry, typed: &str) -> Option<Pid> {
    let containers = inquiry.ignoring_gaps(|| inquiry.containers());
    containers.iter().find(|container| container.is_called(typed)).map(|container| container.init)
}

fn unknown_unit(message: String) -> Refusal {
    Refusal::new(ErrorCode::UnknownUnit, message)
}

/// Returns whether a unit of exactly this name has processes, is not down, or has an unreadable
/// state.
fn may_be_running(inquiry: &Inquiry, name: &UnitId) -> bool {
    inquiry.host.unit(name).is_some_and(|unit| {
        !unit.members.is_empty()
            || unit.state.failure().is_some()
            || unit.state.get().is_some_and(|state| !state.active.is_down())
    })
}

/// Returns the unit for a name that is an alias or is not running, or `None` if there is no such
/// unit.
fn find_stopped_unit(inquiry: &Inquiry, name: &UnitId) -> Option<UnitId> {
    // A lookup without an answer is dealt with below, and does not make the result incomplete.
    if let Some(answer) = inquiry.ignoring_gaps(|| inquiry.look_up(name)) {
        // systemd makes up a slice or a device for any name, so those count only with a unit file.
        return answer
            .filter(|unit| {
                !matches!(unit.kind(), UnitKind::Slice | UnitKind::Device)
                    || has_unit_file(inquiry, unit)
            })
            .cloned();
    }
    // If facts are still to be read, the lookup may be among them, and this function will run
    // again. An entry in `aliases` means that the lookup has failed. Either way the name cannot be
    // ruled out.
    if !inquiry.has_no_needs() || inquiry.host.aliases.contains_key(name) {
        return Some(name.clone());
    }
    // Otherwise the host is a saved snapshot, in which systemd cannot be asked to load a unit.
    let state = inquiry.host.unit(name).and_then(|unit| unit.state.get());
    let was_loaded = state.is_some_and(|state| state.load != LoadState::NotFound);
    if was_loaded || has_unit_file(inquiry, name) { Some(name.clone()) } else { None }
}

fn has_unit_file(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.catalog(unit.manager).is_some_and(|names| names.contains(unit))
}

/// Returns the names of the loaded units and unit files that are closest to `typed`, best first.
fn similar_names<'h>(inquiry: &Inquiry<'h>, typed: &UnitId) -> Vec<&'h str> {
    let loaded = (inquiry.host.units.values())
        .filter(|unit| !unit.members.is_empty() || unit.state.get().is_some_and(State::is_loaded))
        .map(|unit| &unit.id);
    let on_disk = inquiry.ignoring_gaps(|| inquiry.catalog(typed.manager)).into_iter().flatten();
    let typed_stem = typed.stem().to_lowercase();

    // Of two names that are equally close, a unit of the kind that was typed sorts first.
    let mut ranking = BTreeSet::new();
    for unit in loaded.chain(on_disk) {
        if unit.manager == typed.manager
            && unit != typed
            && let Some(distance) = distance(&typed_stem, &unit.stem().to_lowercase())
        {
            ranking.insert((distance, unit.kind() != typed.kind(), unit.name()));
        }
    }
    ranking.into_iter().take(MAX_SUGGESTIONS).map(|(_, _, name)| name).collect()
}

/// Returns how far `candidate` is from what was typed, or `None` if it is too far to suggest. One
/// typing error is allowed for every three characters.
fn distance(typed: &str, candidate: &str) -> Option<usize> {
    let edits = strsim::osa_distance(typed, candidate);
    if edits <= (typed.len() / 3).max(1) && edits < typed.len() {
        Some(edits)
    } else if typed.len() > 2 && candidate.contains(typed) {
        Some(SUBSTRING_DISTANCE)
    } else {
        None
    }
}

/// Returns the units that the typed names and patterns stand for, each unit once.
pub fn resolve_all(
    inquiry: &Inquiry,
    manager: Manager,
    arguments: &[String],
) -> Result<Vec<UnitId>, Refusal> {
    // Every argument is tried before any is refused, so that one round of reading serves them all.
    let mut results = Vec::new();
    for typed in arguments {
        results.push(if is_pattern(typed) {
            resolve_pattern(inquiry, manager, typed)
        } else {
            resolve(inquiry, manager, typed).map(|unit| vec![unit])
        });
    }

    let mut units = Vec::new();
    for result in results {
        for unit in result? {
            if !units.contains(&unit) {
                units.push(unit);
            }
        }
    }
    Ok(units)
}

/// Returns the units that match a pattern. As with systemctl, the pattern must match the whole
/// name, and an inactive unit is matched only if it has a job.
fn resolve_pattern(
    inquiry: &Inquiry,
    manager: Manager,
    typed: &str,
) -> Result<Vec<UnitId>, Refusal> {
    let subject = format!("the pattern '{}'", escape_unprintable(typed.as_bytes()));
    let pattern = glob::Pattern::new(typed)
        .map_err(|error| unknown_unit(format!("{subject} is not valid: {}", error.msg)))?;
    if inquiry.manager(manager).is_none() {
        return Err(Refusal::new(
            ErrorCode::NoSystemd,
            format!("{subject} cannot be matched, since {manager} could not be asked"),
        ));
    }

    let mut units = Vec::new();
    for unit in inquiry.host.sorted_units() {
        if unit.id.manager == manager
            && pattern.matches(unit.id.name())
            && let Some(state) = inquiry.listed_state(unit)
            && (state.active != ActiveState::Inactive || state.has_job)
        {
            units.push(unit.id.clone());
        }
    }
    if units.is_empty() {
        return Err(unknown_unit(format!(
            "{subject} matches no active or failed unit; it has to match the whole name, as in \
             'web-*.service'"
        )));
    }
    Ok(units)
}

/// Returns the unit of a typed name, the unit that holds a typed PID or container, or the units
/// that listen on a typed `:PORT`. A number is taken for a PID only if no unit has that name.
pub fn resolve_name_pid_or_port(
    inquiry: &Inquiry,
    manager: Manager,
    typed: &str,
) -> Result<Vec<UnitId>, Refusal> {
    if let Some(port) = typed.strip_prefix(':').filter(|port| is_number(port)) {
        return resolve_port(inquiry, port);
    }
    // `resolve` accepts any name while the manager is silent, which would hide a PID.
    let by_name = resolve(inquiry, manager, typed);
    if by_name.is_ok() && (!is_number(typed) || inquiry.manager(manager).is_some()) {
        return by_name.map(|unit| vec![unit]);
    }
    match named_process(inquiry, typed).and_then(|pid| inquiry.host.process(pid)) {
        Some(process) => Ok(vec![process.unit.clone()]),
        None if is_number(typed) => {
            Err(unknown_unit(format!("there is no process {typed}, and no unit of that name")))
        }
        None => by_name.map(|unit| vec![unit]),
    }
}

/// Returns the process that a PID or a container's name stands for.
fn named_process(inquiry: &Inquiry, typed: &str) -> Option<Pid> {
    typed.parse().ok().or_else(|| container_init(inquiry, typed))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the units whose processes listen on the port. If only a service manager listens, it does
/// so for a socket unit, and that unit is returned with the units that it starts.
fn resolve_port(inquiry: &Inquiry, typed: &str) -> Result<Vec<UnitId>, Refusal> {
    let port: u16 = typed.parse().map_err(|_| {
        Refusal::new(ErrorCode::Usage, format!("{typed} is not a port; the highest is 65535"))
    })?;
    // The index is asked for only so that every process's descriptors get read. A process that
    // cannot be read is a gap, which may hide the listener.
    let (_, gaps) = inquiry.track_gaps(|| inquiry.holders());
    let (managers, daemons): (Vec<_>, Vec<_>) = (inquiry.host.processes.values())
        .filter(|process| inquiry.host.listening_ports(process.pid).contains(&port))
        .partition(|process| inquiry.is_service_manager(process.pid));

    let mut units: BTreeSet<&UnitId> = daemons.iter().map(|process| &process.unit).collect();
    if units.is_empty() && !managers.is_empty() {
        units = socket_activated_units(inquiry, port);
    }
    if units.is_empty() {
        units.extend(managers.iter().map(|process| &process.unit));
    }
    if !units.is_empty() {
        return Ok(units.into_iter().cloned().collect());
    }

    Err(match gaps.any {
        Some(gap) => Refusal::new(
            ErrorCode::Unreadable,
            format!(
                "who listens on port {port} is unknown: {}: {}",
                gap.describe_subject(),
                gap.reason
            ),
        ),
        None => unknown_unit(format!("no process listens on port {port}")),
    })
}

/// Returns the running socket units that listen on the port, and the units that they start.
fn socket_activated_units<'h>(inquiry: &Inquiry<'h>, port: u16) -> BTreeSet<&'h UnitId> {
    let mut units = BTreeSet::new();
    for unit in inquiry.host.units.keys() {
        if unit.kind() == UnitKind::Socket
            && inquiry.is_running(unit)
            && let Some(trigger) = inquiry.trigger(unit)
            && trigger.ports.contains(&port)
        {
            units.insert(unit);
            units.extend(&trigger.starts);
        }
    }
    units
}
