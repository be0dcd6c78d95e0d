//! Building the rows of the Members pane from the selected unit's processes.
//!
//! The rows normally form a tree, in which a branch can be folded and identical workers share a
//! row. When they are sorted, they form a flat list with a row for each process.
//!
//! A `Member` is a process with its role in the unit and its depth in the tree. The members come in
//! depth-first order, so a process is directly followed by its descendants.

use rustc_hash::FxHashMap;

use super::app::App;
use super::member_row::MemberRow;
use super::search::Search;
use crate::forecast::fate::FateKind;
use crate::host::{Pid, Process};
use crate::query::roles::{Member, Role};
use crate::text::Text;
use crate::tui::model::load::Load;
use crate::tui::model::sorting::Sorting;

/// The fewest identical workers that share a row. Merging only two rows would gain too little.
const MIN_GROUP_SIZE: usize = 3;

/// Returns the rows of the Members pane.
pub fn rows(app: &App) -> Vec<MemberRow> {
    if app.member_sorting != Sorting::Natural {
        return sorted_rows(app);
    }
    let search = app.active_search();
    group_identical_workers(app, tree_rows(app, search.as_ref()), search.as_ref())
}

fn sorted_rows(app: &App) -> Vec<MemberRow> {
    let host = &app.model.host;
    let mut members: Vec<_> = app
        .members()
        .iter()
        .map(|member| (Load::of_processes(host, [member.pid]), host.name(member.pid), *member))
        .collect();
    members.sort_by(|(left_load, left_name, _), (right_load, right_name, _)| {
        app.member_sorting.compare((*left_load, left_name), (*right_load, right_name))
    });
    members.into_iter().map(|(.., member)| MemberRow::new(Member { depth: 0, ..member })).collect()
}

/// Returns a row for each process that is not inside a folded branch. A folded branch is shown
/// open while the search matches a process inside it.
fn tree_rows(app: &App, search: Option<&Search>) -> Vec<MemberRow> {
    let mut rows = Vec::new();
    let mut remaining = app.members();
    while let Some((member, later)) = remaining.split_first() {
        let mut row = MemberRow::new(*member);
        let id = app.model.host.process(member.pid).and_then(Process::id);
        if id.is_some_and(|id| app.folded.contains(&id)) {
            let descendants = later.iter().take_while(|next| next.depth > member.depth);
            row.folded = descendants.map(|descendant| descendant.pid).collect();
        }
        if search.is_some_and(|search| row.folded.iter().any(|pid| search.matches_process(*pid))) {
            row.folded.clear();
        }
        remaining = &later[row.folded.len()..];
        rows.push(row);
    }
    rows
}

/// Merges the rows of each group of identical workers into the group's first row.
fn group_identical_workers(
    app: &App,
    mut rows: Vec<MemberRow>,
    search: Option<&Search>,
) -> Vec<MemberRow> {
    let mut groups: FxHashMap<GroupKey, Vec<usize>> = FxHashMap::default();
    for (index, row) in rows.iter().enumerate() {
        if let Some(key) = group_key(app, &row.member, search) {
            groups.entry(key).or_default().push(index);
        }
    }

    let mut is_merged = vec![false; rows.len()];
    for group in groups.into_values().filter(|group| group.len() >= MIN_GROUP_SIZE) {
        rows[group[0]].siblings = group[1..].iter().map(|index| rows[*index].member.pid).collect();
        for index in &group[1..] {
            is_merged[*index] = true;
        }
    }
    rows.into_iter()
        .zip(is_merged)
        .filter(|(_, is_merged)| !is_merged)
        .map(|(row, _)| row)
        .collect()
}

/// What must be equal for processes to share a row: everything that the row shows or that an action
/// on the row depends on, except the PID, the age and the load.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    parent: Pid,
    uid: u32,
    role: Role,
    command: &'a Text,
    ports: Vec<u16>,
    /// What the forecast event, such as a restart, would do to the process.
    fate: Option<FateKind>,
    is_search_match: bool,
    /// Whether a warning names the process.
    has_finding: bool,
    is_marked: bool,
}

/// Returns the key to group the process by, or `None` if the process must have a row of its own.
fn group_key<'a>(app: &'a App, member: &Member, search: Option<&Search>) -> Option<GroupKey<'a>> {
    let host = &app.model.host;
    let pid = member.pid;
    let process = host.process(pid)?;
    let stat = process.stat.get()?;
    // A stray root heads a tree that is detached from the main process or left from an earlier run.
    // Like the main and control processes, it must stay visible. A parent needs its own row to show
    // its branch.
    if matches!(member.role, Role::Main | Role::Control)
        || member.is_orphan_or_leftover_root()
        || !host.children(pid).is_empty()
        || app.ungrouped_parents.contains(&stat.ppid)
    {
        return None;
    }
    Some(GroupKey {
        parent: stat.ppid,
        uid: stat.uid,
        role: member.role,
        command: &process.command.get()?.raw,
        ports: host.listening_ports(pid),
        fate: app.forecast().map(|forecast| forecast.effects.processes.fate_of(pid)),
        is_search_match: search.is_some_and(|search| search.matches_process(pid)),
        has_finding: app.model.check_results.by_process.contains_key(&pid),
        is_marked: app.is_marked(pid),
    })
}
