//! Whether a companion unit would rescue a service's orphans at its next stop.

use super::inquiry::Inquiry;
use crate::host::protection::{is_a_rescue_script, program_in};
use crate::host::{ActiveState, Edge, UnitId, UnitKind};
use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Protection {
    Absent,
    Works,
    Broken(ProtectionFlaw),
    /// Something could not be read, or the companion is starting or stopping.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProtectionFlaw {
    NotActive,
    /// Its unit is not the one that `protect` writes.
    Altered,
    ProgramGone(Text),
    /// The program, or a directory above it.
    Replaceable(Text),
    NoRescuer(Text),
    /// A move would lift the orphans out of this unit's filters.
    Filtered(UnitId),
}

/// The link that starts a companion keeps it listed, so a unit without one costs no question.
pub fn companion_of(inquiry: &Inquiry, unit: &UnitId) -> Option<UnitId> {
    unit.companion()
        .filter(|companion| inquiry.host.unit(companion).is_some_and(|found| found.state.is_read()))
}

pub fn protection(inquiry: &Inquiry, unit: &UnitId) -> Protection {
    let Some(companion) = companion_of(inquiry, unit) else {
        return Protection::Absent;
    };
    match inquiry.watch(|| judge_companion(inquiry, unit, &companion)) {
        (Some(Protection::Works), missing) if missing.any.is_some() => Protection::Unknown,
        (judged, _) => judged.unwrap_or(Protection::Unknown),
    }
}

fn judge_companion(inquiry: &Inquiry, unit: &UnitId, companion: &UnitId) -> Option<Protection> {
    let state = inquiry.state(companion)?;
    let is_wanted =
        || inquiry.dependencies(unit).is_none_or(|found| found.has(Edge::Wants, companion));
    match state.active {
        ActiveState::Active => {}
        _ if !state.exists() && !is_wanted() => return Some(Protection::Absent),
        _ if state.has_job || !state.active.is_down() => return None,
        _ => return Some(Protection::Broken(ProtectionFlaw::NotActive)),
    }
    let (settings, dependencies) =
        (inquiry.stop_settings(companion), inquiry.dependencies(companion));
    let (exec_stop, dependencies) = (&settings?.exec_stop, dependencies?);
    let is_as_written = |program: &Text| {
        is_a_rescue_script(exec_stop[0].args[2].keyword(), program, unit)
            && [Edge::PartOf, Edge::After].iter().all(|edge| dependencies.has(*edge, unit))
    };
    let Some(program) = program_in(exec_stop).filter(is_as_written) else {
        return Some(Protection::Broken(ProtectionFlaw::Altered));
    };
    if let Some(flaw) = flaw_of_program(inquiry, &program) {
        return Some(Protection::Broken(flaw));
    }
    if !*inquiry.runs_a_rescuer(companion)? {
        return Some(Protection::Broken(ProtectionFlaw::NoRescuer(program)));
    }
    Some(
        filtering_unit(inquiry, unit).map_or(Protection::Works, |holder| {
            Protection::Broken(ProtectionFlaw::Filtered(holder))
        }),
    )
}

/// What the companion's own check would stop at.
pub fn flaw_of_program(inquiry: &Inquiry, program: &Text) -> Option<ProtectionFlaw> {
    let found = inquiry.file(program)?.as_ref();
    let can_run = found.is_some_and(|file| {
        file.is_executable
            && file.permissions.as_ref().is_none_or(|known| !known.is_on_noexec_mount)
    });
    if !can_run {
        return Some(ProtectionFlaw::ProgramGone(program.clone()));
    }
    if found?.real_path.is_some() {
        return Some(ProtectionFlaw::Altered);
    }
    let is_open = |part: &Text| {
        let found = inquiry.file(part).and_then(Option::as_ref);
        let permissions = found.and_then(|found| found.permissions.as_ref());
        permissions.is_some_and(|found| {
            !(found.is_roots_alone() || part != program && found.is_roots_and_sticky())
        })
    };
    program.path().ancestors().map(Text::from).find(is_open).map(ProtectionFlaw::Replaceable)
}

pub fn filtering_unit(inquiry: &Inquiry, unit: &UnitId) -> Option<UnitId> {
    let has_filters =
        |holder: &UnitId| inquiry.limits(holder).is_some_and(|limits| !limits.filters.is_empty());
    cgroups_around(inquiry, unit).into_iter().find(has_filters)
}

/// The unit itself, and the slices and the manager that it is in, as far as a move leaves them.
pub fn cgroups_around(inquiry: &Inquiry, unit: &UnitId) -> Vec<UnitId> {
    let mut holders = vec![unit.clone()];
    holders.extend(unit.manager.service());
    let mut next = 0;
    while let Some(inner) = holders.get(next).cloned() {
        let slices = inquiry
            .dependencies(&inner)
            .into_iter()
            .flat_map(|dependencies| dependencies.any_of(&[Edge::Requires, Edge::Wants]))
            .map(|(_, other)| other);
        let is_left = |slice: &&UnitId| {
            slice.kind() == UnitKind::Slice
                && !["-.slice", "system.slice"].contains(&slice.name())
                && !holders.contains(slice)
        };
        holders.extend(slices.filter(is_left).cloned().collect::<Vec<_>>());
        next += 1;
    }
    holders
}
