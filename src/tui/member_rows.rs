//! The rows of the Members pane: a tree in which identical workers share a row and a branch can be folded, or a sorted list.

use rustc_hash::FxHashMap;

use super::app::App;
use super::overview::Load;
use super::search::Search;
use super::sorting::Sorting;
use crate::forecast::fate::FateKind;
use crate::host::{Pid, Process};
use crate::query::roles::{Member, Role};
use crate::text::Text;

/// Two are as quickly read as their count.
const SMALLEST_GROUP: usize = 3;

#[derive(Clone, Debug)]
pub struct MemberRow {
    pub member: Member,
    /// The identical siblings that it also stands for.
    pub twins: Vec<Pid>,
    /// Its descendants, if it is folded.
    pub folded: Vec<Pid>,
}

impl MemberRow {
    fn of(member: Member) -> Self {
        Self { member, twins: Vec::new(), folded: Vec::new() }
    }

    /// Those that an action on this row is for.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        std::iter::once(self.member.pid).chain(self.twins.iter().copied())
    }

    pub fn covered(&self) -> impl Iterator<Item = Pid> {
        self.pids().chain(self.folded.iter().copied())
    }
}

/// All that a row shows or that an action on it goes by, except the figures.
#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    parent: Pid,
    uid: u32,
    role: Role,
    command: &'a Text,
    ports: Vec<u16>,
    fate: Option<FateKind>,
    is_found: bool,
    is_flagged: bool,
    is_marked: bool,
}

impl App {
    fn likeness(&self, member: &Member, search: Option<&Search>) -> Option<Likeness<'_>> {
        let (host, pid) = (&self.model.host, member.pid);
        let process = host.process(pid)?;
        let stat = process.stat.get()?;
        let stands_alone = matches!(member.role, Role::Main | Role::Control)
            || member.is_stray_root()
            || !host.children(pid).is_empty()
            || self.ungrouped.contains(&stat.ppid);
        if stands_alone {
            return None;
        }
        Some(Likeness {
            parent: stat.ppid,
            uid: stat.uid,
            role: member.role,
            command: &process.command.get()?.raw,
            ports: host.listening_ports(pid),
            fate: self.forecast().map(|forecast| forecast.effects.processes.fate_of(pid)),
            is_found: search.is_some_and(|search| search.finds_process(pid)),
            is_flagged: self.model.checked.by_process.contains_key(&pid),
            is_marked: self.is_marked(pid),
        })
    }

    /// A branch opens for a search that finds something in it.
    fn tree_with_folds(&self, search: Option<&Search>) -> Vec<MemberRow> {
        let (mut rows, mut rest) = (Vec::new(), self.members());
        while let Some((member, later)) = rest.split_first() {
            let id = self.model.host.process(member.pid).and_then(Process::id);
            let mut row = MemberRow::of(*member);
            if id.is_some_and(|id| self.folded.contains(&id)) {
                let below = later.iter().take_while(|other| other.depth > member.depth);
                row.folded = below.map(|other| other.pid).collect();
            }
            if search.is_some_and(|search| row.folded.iter().any(|pid| search.finds_process(*pid)))
            {
                row.folded.clear();
            }
            rest = &later[row.folded.len()..];
            rows.push(row);
        }
        rows
    }

    fn grouped(&self, mut rows: Vec<MemberRow>, search: Option<&Search>) -> Vec<MemberRow> {
        let mut groups: FxHashMap<Likeness, Vec<usize>> = FxHashMap::default();
        for (index, row) in rows.iter().enumerate() {
            if let Some(likeness) = self.likeness(&row.member, search) {
                groups.entry(likeness).or_default().push(index);
            }
        }
        let mut is_kept = vec![true; rows.len()];
        for group in groups.into_values().filter(|group| group.len() >= SMALLEST_GROUP) {
            rows[group[0]].twins = group[1..].iter().map(|index| rows[*index].member.pid).collect();
            for index in &group[1..] {
                is_kept[*index] = false;
            }
        }
        rows.into_iter().zip(is_kept).filter_map(|(row, is_kept)| is_kept.then_some(row)).collect()
    }

    pub(super) fn lay_out_members(&self) -> Vec<MemberRow> {
        let (host, search) = (&self.model.host, self.search());
        if self.member_sorting == Sorting::Usual {
            return self.grouped(self.tree_with_folds(search.as_ref()), search.as_ref());
        }
        let keyed = self
            .members()
            .iter()
            .map(|member| (Load::of(host, [member.pid]), host.name(member.pid), *member));
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_by(|a, b| self.member_sorting.compare((a.0, &a.1), (b.0, &b.1)));
        keyed.into_iter().map(|(.., member)| MemberRow::of(Member { depth: 0, ..member })).collect()
    }

    /// Folds the selected branch. Where there is none, it joins the twins again, or else folds the parent.
    pub(super) fn fold(&mut self) {
        let Some(row) = self.member_rows.get(self.member.row) else {
            return;
        };
        let (host, pid) = (&self.model.host, row.member.pid);
        let has_a_branch = self
            .member_rows
            .get(self.member.row + 1)
            .is_some_and(|next| next.member.depth > row.member.depth);
        let parent = host.stat(pid).map(|stat| stat.ppid);
        if !has_a_branch && parent.is_some_and(|parent| self.ungrouped.remove(&parent)) {
            return;
        }
        let mut above = self.member_rows[..self.member.row].iter();
        let head = if has_a_branch {
            Some(row)
        } else {
            above.rfind(|other| other.member.depth < row.member.depth)
        };
        self.folded.extend(head.and_then(|head| host.process(head.member.pid)?.id()));
    }

    /// Returns whether the selected row stood for more than one process.
    pub(super) fn unfold(&mut self) -> bool {
        let Some(row) = self.member_rows.get(self.member.row) else {
            return false;
        };
        let pid = row.member.pid;
        self.folded.retain(|id| id.pid != pid);
        let parent = self.model.host.stat(pid).map(|stat| stat.ppid);
        self.ungrouped.extend(parent.filter(|_| !row.twins.is_empty()));
        !row.twins.is_empty() || !row.folded.is_empty()
    }
}
