//! Folding and unfolding the rows of the Members pane, which shows a unit's processes as a tree.
//!
//! A row can stand for several processes in two ways. A *folded* row hides its descendants, because
//! the operator asked for that. Identical siblings are *grouped* into one row by default, until the
//! operator ungroups them.

use crate::host::Process;
use crate::tui::state::app::App;

/// Does the first of these that applies to the selected row:
///
/// 1. If rows descend from it, folds them into it.
/// 2. If its siblings have been ungrouped, groups them again.
/// 3. Otherwise folds its parent.
pub fn fold(app: &mut App) {
    let host = &app.model.host;
    let Some((rows_above, [selected, rows_below @ ..])) =
        app.member_rows.split_at_checked(app.member_cursor.row)
    else {
        return;
    };
    let depth = selected.member.depth;

    let branch_root = if rows_below.first().is_some_and(|next| next.member.depth > depth) {
        Some(selected)
    } else {
        let parent = host.stat(selected.member.pid).map(|stat| stat.ppid);
        if parent.is_some_and(|parent| app.ungrouped_parents.remove(&parent)) {
            return;
        }
        rows_above.iter().rfind(|row| row.member.depth < depth)
    };
    // The ID includes the start time, so that a later process with the same PID is not folded.
    if let Some(root) = branch_root
        && let Some(id) = host.process(root.member.pid).and_then(Process::id)
    {
        app.folded.insert(id);
    }
}

/// Gives each process in the selected row a row of its own. Returns whether the row stood for more
/// than one process.
pub fn unfold(app: &mut App) -> bool {
    let Some(row) = app.selected_member_row() else {
        return false;
    };
    let pid = row.member.pid;
    let is_grouped = !row.siblings.is_empty();
    let is_folded = !row.folded.is_empty();

    app.folded.retain(|id| id.pid != pid);
    if is_grouped && let Some(stat) = app.model.host.stat(pid) {
        app.ungrouped_parents.insert(stat.ppid);
    }
    is_grouped || is_folded
}
