//! Folding and unfolding the rows of the Members pane.

use crate::host::Process;
use crate::tui::state::app::App;

/// Folds the branch below the selected row.
///
/// If the row has no branch, its identical siblings are grouped into one row again. If they were
/// not ungrouped, the branch that the row is part of is folded.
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
