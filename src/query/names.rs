//! From a name that someone typed to a unit.

use std::collections::BTreeSet;

use super::refusal::ErrorCode;
use super::{Inquiry, Refusal};
use crate::host::{ActiveState, LoadState, Manager, Process, Unit, UnitId, UnitKind};
use crate::text::{escape, words};

pub fn is_a_pattern(typed: &str) -> bool {
    typed.contains(['*', '?', '['])
}

/// Names and patterns, each unit once. As with systemctl, a pattern matches the whole name of each unit that is not inactive.
pub fn resolve_all(
    inquiry: &Inquiry,
    manager: Manager,
    all_typed: &[String],
) -> Result<Vec<UnitId>, Refusal> {
    let mut units = Vec::new();
    // All are asked about before any is refused, so that they are read in one round.
    let found: Vec<_> = all_typed
        .iter()
        .map(|typed| {
            if is_a_pattern(typed) {
                matching(inquiry, manager, typed)
            } else {
                resolve(inquiry, manager, typed).map(|unit| vec![unit])
            }
        })
        .collect();
    for named in found {
        for unit in named? {
            units.extend((!units.contains(&unit)).then_some(unit));
        }
    }
    Ok(units)
}

fn matching<'h>(
    inquiry: &Inquiry<'h>,
    manager: Manager,
    typed: &str,
) -> Result<Vec<UnitId>, Refusal> {
    let refuse = |code, problem: &str| {
        Refusal::new(code, format!("the pattern '{}' {problem}", escape(typed.as_bytes())))
    };
    let pattern = glob::Pattern::new(typed)
        .map_err(|error| refuse(ErrorCode::UnknownUnit, &format!("is not valid: {}", error.msg)))?;
    inquiry.manager(manager).ok_or_else(|| {
        refuse(
            ErrorCode::NoSystemd,
            &format!("cannot be matched, since {manager} could not be asked"),
        )
    })?;
    let is_matched = |unit: &&'h Unit| {
        unit.id.manager == manager
            && pattern.matches(unit.id.name())
            && inquiry
                .listed_state(unit)
                .is_some_and(|state| state.active != ActiveState::Inactive || state.has_job)
    };
    let units: Vec<UnitId> = inquiry
        .host
        .sorted_units()
        .into_iter()
        .filter(is_matched)
        .map(|unit| unit.id.clone())
        .collect();
    if units.is_empty() {
        return Err(refuse(
            ErrorCode::UnknownUnit,
            "matches no active or failed unit; it has to match the whole name, as in 'web-*.service'",
        ));
    }
    Ok(units)
}

/// Also takes a PID or `:PORT`, for the units that hold it. A unit whose name is a number comes first.
pub fn resolve_holders(
    inquiry: &Inquiry,
    manager: Manager,
    typed: &str,
) -> Result<Vec<UnitId>, Refusal> {
    let is_a_number =
        |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let as_a_name = || resolve(inquiry, manager, typed).map(|unit| vec![unit]);
    match typed.strip_prefix(':') {
        Some(port) if is_a_number(port) => listening_on(inquiry, port),
        _ if is_a_number(typed) => {
            let is_a_unit = inquiry.manager(manager).is_some() && as_a_name().is_ok();
            match typed.parse().ok().and_then(|pid| inquiry.host.process(pid)) {
                _ if is_a_unit => as_a_name(),
                Some(process) => Ok(vec![process.unit.clone()]),
                None => Err(Refusal::new(
                    ErrorCode::UnknownUnit,
                    format!("there is no process {typed}, and no unit of that name"),
                )),
            }
        }
        _ => as_a_name(),
    }
}

/// The socket units for which systemd holds this port, and what they start.
fn sockets_on<'h>(inquiry: &Inquiry<'h>, port: u16) -> BTreeSet<&'h UnitId> {
    let sockets = inquiry
        .host
        .units
        .keys()
        .filter(|unit| unit.kind() == UnitKind::Socket && inquiry.is_running(unit));
    let with_started = |socket: &'h UnitId| {
        let trigger = inquiry.trigger(socket).filter(|trigger| trigger.ports.contains(&port))?;
        Some(std::iter::once(socket).chain(&trigger.starts))
    };
    sockets.filter_map(with_started).flatten().collect()
}

fn listening_on(inquiry: &Inquiry, typed: &str) -> Result<Vec<UnitId>, Refusal> {
    let port: u16 = typed.parse().map_err(|_| {
        Refusal::new(ErrorCode::Usage, format!("{typed} is not a port; the highest is 65535"))
    })?;
    let (_, missing) = inquiry.watch(|| inquiry.holders());
    let mut listeners: Vec<&Process> = inquiry.host.processes.values().map(AsRef::as_ref).collect();
    listeners.retain(|process| inquiry.host.listening_ports(process.pid).contains(&port));
    let (managers, others): (Vec<_>, Vec<_>) =
        listeners.into_iter().partition(|process| inquiry.is_service_manager(process.pid));
    let mut units: BTreeSet<&UnitId> = others.iter().map(|process| &process.unit).collect();
    if units.is_empty() && !managers.is_empty() {
        units = sockets_on(inquiry, port);
    }
    if units.is_empty() {
        units.extend(managers.iter().map(|process| &process.unit));
    }
    match missing.any {
        _ if !units.is_empty() => Ok(units.into_iter().cloned().collect()),
        Some(gap) => Err(Refusal::new(
            ErrorCode::Unreadable,
            format!("who listens on port {port} is unknown: {}: {}", gap.what(), gap.why),
        )),
        None => {
            Err(Refusal::new(ErrorCode::UnknownUnit, format!("no process listens on port {port}")))
        }
    }
}

pub fn resolve(inquiry: &Inquiry, manager: Manager, typed: &str) -> Result<UnitId, Refusal> {
    let shown = escape(typed.as_bytes());
    let name = UnitId::from_argument(manager, typed).ok_or_else(|| {
        Refusal::new(ErrorCode::UnknownUnit, format!("'{shown}' is not a valid unit name"))
    })?;
    if name.is_template() {
        return Err(Refusal::new(
            ErrorCode::UnknownUnit,
            format!("{name} is a template; name an instance, as in {}NAME", name.stem()),
        ));
    }
    let is_answering = inquiry.manager(manager).is_some();
    let unit = inquiry.host.unit(&name);
    let is_live = unit.is_some_and(|unit| {
        !unit.members.is_empty()
            || unit.state.failure().is_some()
            || unit.state.get().is_some_and(|state| !state.active.is_down())
    });
    // Without systemd's word a name cannot be ruled out, and the answer will say that it is incomplete.
    if is_live || !is_answering {
        return Ok(name);
    }
    let has_file = |id: &UnitId| inquiry.catalog(manager).is_some_and(|names| names.contains(id));
    let found = match inquiry.optional(|| inquiry.look_up(&name)) {
        // systemd makes up a slice or a device for any name.
        Some(found) => found
            .filter(|id| !matches!(id.kind(), UnitKind::Slice | UnitKind::Device) || has_file(id)),
        None if !inquiry.is_settled() || inquiry.host.aliases.contains_key(&name) => Some(&name),
        // A snapshot cannot load a unit.
        None => {
            let was_loaded = unit
                .and_then(|unit| unit.state.get())
                .is_some_and(|state| state.load != LoadState::NotFound);
            (was_loaded || has_file(&name)).then_some(&name)
        }
    };
    if let Some(id) = found {
        return Ok(id.clone());
    }
    let near = near_names(inquiry, &name);
    let hint = if near.is_empty() {
        "`unitscope tree` lists the units".to_owned()
    } else {
        format!("did you mean {}?", words::list(&near).replace(" and ", " or "))
    };
    Err(Refusal::new(ErrorCode::UnknownUnit, format!("there is no unit {name}; {hint}")))
}

fn near_names<'h>(inquiry: &Inquiry<'h>, typed: &UnitId) -> Vec<&'h str> {
    let loaded = inquiry.host.units.values().filter(|unit| {
        !unit.members.is_empty() || unit.state.get().is_some_and(crate::host::State::is_loaded)
    });
    let on_disk = inquiry.optional(|| inquiry.catalog(typed.manager)).into_iter().flatten();
    let wanted = typed.stem().to_lowercase();
    let distance = |id: &'h UnitId| {
        let stem = id.stem().to_lowercase();
        let edits = strsim::osa_distance(&wanted, &stem);
        let score = if edits <= (wanted.len() / 3).max(1) && edits < wanted.len() {
            edits
        } else {
            (wanted.len() > 2 && stem.contains(&wanted)).then_some(4)?
        };
        (id.manager == typed.manager && id != typed).then_some((
            score,
            id.kind() != typed.kind(),
            id.name(),
        ))
    };
    let mut near: Vec<_> =
        loaded.map(|unit| &unit.id).chain(on_disk).filter_map(distance).collect();
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(3).map(|(_, _, name)| name).collect()
}
