//! Derives the screen's four lists from the model (the latest view of the host) and the search, and
//! keeps each selection on its item.
//!
//! The lists are the units, the members (the selected unit's processes), the findings (the host's
//! warnings) and the strays, which the Orphans pane shows. A stray is an orphan (a process in a
//! service's cgroup that no longer descends from the main process) or a leftover (a process that
//! remains from an earlier run of its unit). A cursor's `key` identifies its item, and `follow`
//! finds that item's new row.

use super::app::{App, FindingKey, Pane};
use super::member_row::MemberRow;
use super::member_tree;
use super::search::Search;
use crate::host::{Pid, UnitId};
use crate::query::targets::Target;
use crate::tui::model::overview::UnitRow;
use crate::tui::model::sorting::Sorting;

/// Builds every list again, and puts each cursor back on its item. This runs after every event.
pub fn rebuild(app: &mut App) {
    filter_rows(app);

    // The selected orphan or finding decides the unit, and the unit decides the members.
    follow_orphan_and_finding(app);
    let wanted_unit = app.unit_cursor.key.clone();
    let units = &app.model.overview.units;
    let unit_keys: Vec<UnitId> = app.unit_rows.iter().map(|row| units[*row].id().clone()).collect();
    app.unit_cursor.follow(&unit_keys);

    app.member_rows = member_tree::rows(app);
    if app.unit_cursor.key != wanted_unit {
        app.has_chosen_member = false;
    }
    if !app.has_chosen_member {
        app.member_cursor.select_row(preferred_member_row(app).unwrap_or(0));
        // In the active pane, a selection must not move from under the operator's keys.
        app.has_chosen_member = app.active_pane == Pane::Members;
    }
    let member_keys: Vec<Target> = app.member_rows.iter().map(|row| member_key(app, row)).collect();
    app.member_cursor.follow(&member_keys);

    let host = &app.model.host;
    app.marked_processes.retain(|id| host.is_alive(*id));
    app.folded.retain(|id| host.is_alive(*id));
}

/// Selects a unit and one of its processes, and clears a search that would hide the unit.
pub fn jump_to(app: &mut App, unit: UnitId, pid: Option<Pid>) {
    if !app.unit_rows.iter().any(|row| *app.model.overview.units[*row].id() == unit) {
        app.search.clear();
    }
    app.has_chosen_unit = true;
    select(app, unit, pid);
}

fn select(app: &mut App, unit: UnitId, pid: Option<Pid>) {
    app.unit_cursor.key = Some(unit);
    app.member_cursor.key = pid.map(|pid| app.target(pid));
    app.has_chosen_member = pid.is_some();
}

/// Decides which units, orphans and findings are listed, and sorts the units.
fn filter_rows(app: &mut App) {
    let overview = &app.model.overview;
    let search = Search::new(&app.model.host, &app.search);
    let search = search.as_ref();

    app.unit_rows = indices_where(&overview.units, |row| match search {
        Some(search) => search.matches_unit(row),
        None => is_listed_without_search(app, row),
    });
    if app.unit_sorting != Sorting::Natural {
        let units = &overview.units;
        let sort_key = |row: usize| (units[row].summary.load, units[row].id().name());
        app.unit_rows.sort_by(|a, b| app.unit_sorting.compare(sort_key(*a), sort_key(*b)));
    }

    app.orphan_rows = indices_where(&overview.strays, |stray| {
        search.is_none_or(|search| search.matches_stray(stray))
    });
    app.finding_rows = indices_where(&app.model.check_results.findings, |finding| {
        search.is_none_or(|search| search.matches_finding(finding))
    });
}

fn indices_where<T>(items: &[T], is_wanted: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len()).filter(|index| is_wanted(&items[*index])).collect()
}

/// Returns false for an idle unit, unless it is marked, named by `--unit`, or selected.
fn is_listed_without_search(app: &App, row: &UnitRow) -> bool {
    row.is_worth_listing()
        || app.marked_units.contains(row.id())
        || app.pinned_unit.as_ref() == Some(row.id())
        || app.selected_unit() == Some(row.id())
}

/// Updates the cursors of the orphans and the findings. If either pane is active, its selection
/// also selects a unit and a process. Until a unit is chosen, the selection goes to the top unit
/// whenever that unit needs attention or is the best match of a search.
fn follow_orphan_and_finding(app: &mut App) {
    let strays = &app.model.overview.strays;
    let orphan_keys: Vec<Pid> = app.orphan_rows.iter().map(|row| strays[*row].pid).collect();
    app.orphan_cursor.follow(&orphan_keys);

    let findings = &app.model.check_results.findings;
    let finding_keys: Vec<FindingKey> =
        app.finding_rows.iter().map(|row| FindingKey::from(&*findings[*row])).collect();
    app.finding_cursor.follow(&finding_keys);

    let implied_unit = match app.active_pane {
        Pane::Orphans => app.selected_orphan().map(|stray| stray.unit.clone()),
        Pane::Findings => app.selected_finding().and_then(|finding| finding.unit.clone()),
        Pane::Units | Pane::Members | Pane::Forecast => None,
    };
    if let Some(unit) = implied_unit {
        select(app, unit, app.selected_process());
    } else if !app.has_chosen_unit
        && let Some(top) = app.unit_rows.first().map(|row| &app.model.overview.units[*row])
        && (top.note.urgency.needs_attention() || !app.search.is_empty())
        && app.selected_unit() != Some(top.id())
    {
        app.unit_cursor.select_row(0);
    }
}

/// Returns the best first selection among the unit's processes. With a search, that is a match.
/// Without one, it is what holds up the unit's job, or else the root of a tree of strays. If the
/// members are sorted, the top row is wanted.
fn preferred_member_row(app: &App) -> Option<usize> {
    let rows = &app.member_rows;
    if !app.search.is_empty() {
        return rows.iter().position(|row| app.is_search_match(row.member.pid));
    }
    if app.member_sorting != Sorting::Natural {
        return None;
    }
    let progress = app.forecast().and_then(|forecast| forecast.in_progress.as_ref());
    let holders = progress.map_or(&[][..], |progress| &progress.held_by);
    let holder = rows.iter().position(|row| row.covered_pids().any(|pid| holders.contains(&pid)));
    holder.or_else(|| rows.iter().position(|row| row.member.is_orphan_or_leftover_root()))
}

/// Returns the cursor's key for a row. A selected process without a row of its own stays selected
/// through the row that it is grouped or folded into.
fn member_key(app: &App, row: &MemberRow) -> Target {
    match app.member_cursor.key {
        Some(selected) if row.covered_pids().any(|pid| pid == selected.pid) => {
            app.target(selected.pid)
        }
        _ => app.target(row.member.pid),
    }
}
