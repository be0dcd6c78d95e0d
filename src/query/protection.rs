//! Judges whether a service is protected: whether its orphans would be rescued at the next stop.
//!
//! An *orphan* is a process in a service's cgroup that no longer descends from the main process. To
//! *rescue* it is to move it into a new scope, which the service's stop spares. `unitscope protect`
//! installs a *companion* unit that stops just before the service, and whose ExecStop= runs
//! unitscope as root to do that. Much can break the companion later, such as an edit of the unit or
//! a move of the program. The *mover* is the one service that rescues older orphans beforehand.

use super::inquiry::Inquiry;
use crate::host::protection::{
    PROTECTION_VERSION, is_rescue_script, mover_script, program_and_script, script_version,
};
use crate::host::{ActiveState, Edge, UnitId, UnitKind};
use crate::text::Text;

/// Whether a service's companion unit would do its work.
#[derive(Clone, Debug, PartialEq)]
pub enum Protection {
    /// The service has no companion.
    Absent,
    /// The companion would rescue the orphans.
    Works,
    /// The service has a companion, which would not rescue the orphans.
    Broken(ProtectionFlaw),
    /// Something could not be read, or the companion is starting or stopping.
    Unknown,
}

/// Why a companion unit would not rescue the orphans.
#[derive(Clone, Debug, PartialEq)]
pub enum ProtectionFlaw {
    /// The companion is not active, so its ExecStop= would not run.
    NotActive,
    /// The companion is not as `protect` writes it, or its program's path has a symbolic link.
    Altered,
    /// The program at this path is missing or cannot be executed.
    ProgramGone(Text),
    /// A user other than root could replace this path, which is the program or a directory above
    /// it. The companion then refuses to run the program.
    Replaceable(Text),
    /// The program at this path is not a unitscope that can rescue.
    NoRescuer(Text),
    /// systemd could not make a scope, since it keeps each in a file under /run.
    RunIsFull,
    /// A move would lift the orphans out of this unit's cgroup filters, such as IPAddressDeny=.
    Filtered(UnitId),
}

/// Returns the service's companion, if systemd has listed one. The service wants its companion,
/// which keeps the companion listed, so nothing has to be read for a service that has none.
pub fn existing_companion(inquiry: &Inquiry, unit: &UnitId) -> Option<UnitId> {
    let companion = unit.companion()?;
    if inquiry.host.unit(&companion)?.state.is_read() { Some(companion) } else { None }
}

/// Returns whether the service is protected. The answer is `Works` only if every fact was read.
pub fn protection(inquiry: &Inquiry, unit: &UnitId) -> Protection {
    let Some(companion) = existing_companion(inquiry, unit) else {
        return Protection::Absent;
    };
    let (verdict, gaps) = inquiry.track_gaps(|| judge_companion(inquiry, unit, &companion));
    match verdict {
        Some(Protection::Works) if gaps.any.is_some() => Protection::Unknown,
        verdict => verdict.unwrap_or(Protection::Unknown),
    }
}

/// Checks the companion's state, its unit and its program. `None` means that a fact is unknown,
/// that the companion is starting or stopping, or that a newer unitscope has written it.
fn judge_companion(inquiry: &Inquiry, unit: &UnitId, companion: &UnitId) -> Option<Protection> {
    let state = inquiry.state(companion)?;
    if state.active != ActiveState::Active {
        // systemd may go on listing the name of a companion whose files have been removed.
        let is_removed = !state.exists()
            && (inquiry.dependencies(unit))
                .is_some_and(|dependencies| !dependencies.has(Edge::Wants, companion));
        if is_removed {
            return Some(Protection::Absent);
        }
        if state.has_job || !state.active.is_down() {
            return None;
        }
        return Some(Protection::Broken(ProtectionFlaw::NotActive));
    }

    let (settings, dependencies) =
        inquiry.stop_settings(companion).zip(inquiry.dependencies(companion))?;
    let Some((program, script)) = program_and_script(&settings.exec_stop) else {
        return Some(Protection::Broken(ProtectionFlaw::Altered));
    };
    if script_version(script) > PROTECTION_VERSION {
        return None;
    }
    let stops_before_unit =
        dependencies.has(Edge::PartOf, unit) && dependencies.has(Edge::After, unit);

    let flaw = if !is_rescue_script(script, &program, unit) || !stops_before_unit {
        ProtectionFlaw::Altered
    } else if let Some(flaw) = program_flaw(inquiry, &program) {
        flaw
    } else if !*inquiry.can_rescue(companion)? {
        ProtectionFlaw::NoRescuer(program)
    } else if let Some(filtering) = filtering_unit(inquiry, unit) {
        ProtectionFlaw::Filtered(filtering)
    } else if is_run_full(inquiry) {
        ProtectionFlaw::RunIsFull
    } else {
        return Some(Protection::Works);
    };
    Some(Protection::Broken(flaw))
}

/// Returns whether /run has no room for the files of a new scope. Older snapshots do not say.
pub fn is_run_full(inquiry: &Inquiry) -> bool {
    let run = inquiry.file_if_known(&"/run".into());
    run.and_then(|run| run.permissions.as_ref()).is_some_and(|it| it.is_on_full_mount)
}

/// Returns the program and the script of the mover, if systemd has it loaded.
pub fn installed_mover<'h>(inquiry: &Inquiry<'h>) -> Option<(Text, &'h str)> {
    let mover = UnitId::mover();
    inquiry.listed_state(inquiry.host.unit(&mover)?).filter(|state| state.is_loaded())?;
    program_and_script(&inquiry.start_settings(&mover)?.exec_start)
}

/// Returns whether `unitscope protect --all` has been run, and not taken back.
pub fn covers_all_services(inquiry: &Inquiry) -> bool {
    installed_mover(inquiry).is_some_and(|(program, script)| script == mover_script(&program, true))
}

/// Returns whether the mover is running.
pub fn is_mover_running(inquiry: &Inquiry) -> bool {
    let state = inquiry.host.unit(&UnitId::mover()).and_then(|unit| inquiry.listed_state(unit));
    state.is_some_and(|state| state.active.is_up())
}

/// Returns whether the companion relies on the mover, which those of release 1dada97 do not.
pub fn relies_on_mover(inquiry: &Inquiry, companion: &UnitId) -> bool {
    let command = inquiry.stop_settings(companion).and_then(|it| program_and_script(&it.exec_stop));
    command.is_some_and(|(_, script)| script_version(script) > 1)
}

/// Returns whether the unit was made at run time. The companions of `protect --all` are.
pub fn is_transient(inquiry: &Inquiry, unit: &UnitId) -> bool {
    inquiry.is_present(&format!("/run/systemd/transient/{}", unit.name()).into()) == Some(true)
}

/// Returns why a companion's script would refuse or fail to run the program at this path. `None`
/// means that no flaw was found, or that the path could not be examined.
pub fn program_flaw(inquiry: &Inquiry, program: &Text) -> Option<ProtectionFlaw> {
    let executable = inquiry.file(program)?.as_ref().filter(|file| {
        file.is_executable
            && file.permissions.as_ref().is_none_or(|permissions| !permissions.is_on_noexec_mount)
    });
    let Some(executable) = executable else {
        return Some(ProtectionFlaw::ProgramGone(program.clone()));
    };
    // There is a `real_path` only if the path has a symbolic link, and `protect` writes no such
    // path.
    if executable.real_path.is_some() {
        return Some(ProtectionFlaw::Altered);
    }

    for path in program.path().ancestors().map(Text::from) {
        if let Some(Some(file)) = inquiry.file(&path)
            && let Some(permissions) = &file.permissions
        {
            // In a sticky directory such as `/tmp`, no other user can replace an entry that is
            // root's.
            let is_sticky_directory = path != *program && permissions.is_root_owned_and_sticky();
            if !permissions.is_writable_only_by_root() && !is_sticky_directory {
                return Some(ProtectionFlaw::Replaceable(path));
            }
        }
    }
    None
}

/// Returns the first of the [`enclosing_units`] that has cgroup filters, such as IPAddressDeny=.
pub fn filtering_unit(inquiry: &Inquiry, unit: &UnitId) -> Option<UnitId> {
    enclosing_units(inquiry, unit).into_iter().find(|enclosing| {
        inquiry.limits(enclosing).is_some_and(|limits| !limits.filters.is_empty())
    })
}

/// Returns the units whose cgroups a process leaves when it is rescued from `unit`: the unit
/// itself, the service of its manager, and their slices other than `system.slice` and `-.slice`.
pub fn enclosing_units(inquiry: &Inquiry, unit: &UnitId) -> Vec<UnitId> {
    let mut units = vec![unit.clone()];
    units.extend(unit.manager.service());

    let mut next = 0;
    while let Some(inner) = units.get(next) {
        // systemd makes a unit require or want the slice that it is in.
        let outer_slices: Vec<UnitId> = (inquiry.dependencies(inner).into_iter())
            .flat_map(|dependencies| dependencies.of_kinds(&[Edge::Requires, Edge::Wants]))
            .map(|(_, dependency)| dependency)
            .filter(|dependency| is_vacated_slice(dependency) && !units.contains(dependency))
            .cloned()
            .collect();
        units.extend(outer_slices);
        next += 1;
    }
    units
}

/// Returns whether the unit is a slice that a rescued process leaves. PID 1 makes the new scope in
/// `system.slice`, so the process stays in that slice and in the root slice.
fn is_vacated_slice(unit: &UnitId) -> bool {
    unit.kind() == UnitKind::Slice && !["-.slice", "system.slice"].contains(&unit.name())
}
