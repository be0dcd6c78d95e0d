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
    // If the unit has changed, or no member is selected, choose one. In the active Members pane, a
    // missing key only means that the operator has just moved to another row.
    let needs_member = app.member_cursor.key.is_none() && app.active_pane != Pane::Members;
    if app.unit_cursor.key != wanted_unit || needs_member {
        let row = app.member_rows.iter().position(|row| is_preferred_member(app, row));
        app.member_cursor.select_row(row.unwrap_or(0));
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
/// also selects a unit and a process. Otherwise the top unit is selected until one is chosen.
fn follow_orphan_and_finding(app: &mut App) {
    let strays = &app.model.overview.strays;
    let orphan_keys: Vec<Pid> = app.orphan_rows.iter().map(|row| strays[*row].pid).collect();
    app.orphan_cursor.follow(&orphan_keys);

    let findings = &app.model.check_results.findings;
    let finding_keys: Vec<FindingKey> =
        app.finding_rows.iter().map(|row| FindingKey::from(&findings[*row])).collect();
    app.finding_cursor.follow(&finding_keys);

    let implied_unit = match app.active_pane {
        Pane::Orphans => app.selected_orphan().map(|stray| stray.unit.clone()),
        Pane::Findings => app.selected_finding().and_then(|finding| finding.unit.clone()),
        Pane::Units | Pane::Members | Pane::Forecast => None,
    };
    if let Some(unit) = implied_unit {
        select(app, unit, app.selected_process());
    } else if !app.has_chosen_unit {
        app.unit_cursor.select_row(0);
        app.member_cursor.key = None;
    }
}

/// Returns whether the row is a good first selection in a newly selected unit. With a search, that
/// is a match. Without one, it is the root of a tree of strays, unless the members are sorted, in
/// which case the top row is wanted.
fn is_preferred_member(app: &App, row: &MemberRow) -> bool {
    if app.search.is_empty() {
        row.member.is_orphan_or_leftover_root() && app.member_sorting == Sorting::Natural
    } else {
        app.is_search_match(row.member.pid)
    }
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
