//! The screen's state: what is selected and what is listed. It never reads the host.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use super::ScreenEvent;
use super::dialog::Dialog;
use super::member_rows::MemberRow;
use super::overview::{Stray, UnitRow};
use super::pages::Page;
use super::search::Search;
use super::sorting::Sorting;
use super::typing::Typing;
use super::view_model::{Focus, ViewModel, action_for};
use crate::forecast::scenario::Action;
use crate::host::{Pid, Process, ProcessId, UnitId};
use crate::impact::job::Forecast;
use crate::output::doc::Tone;
use crate::output::finding::{Code, Finding};
use crate::query::roles::Member;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pane {
    #[default]
    Units,
    Members,
    Orphans,
    Forecast,
    Findings,
}

/// A selection follows its item. Only if that goes does it fall back on the row.
#[derive(Debug)]
pub struct Cursor<K> {
    pub key: Option<K>,
    pub row: usize,
    /// The first row on screen, which only drawing knows.
    pub top: Cell<usize>,
}

impl<K> Default for Cursor<K> {
    fn default() -> Self {
        Self { key: None, row: 0, top: Cell::new(0) }
    }
}

impl<K: PartialEq + Clone> Cursor<K> {
    /// The rows of a list that are on screen, with the selected one among them.
    pub fn window(&self, count: usize, height: u16) -> Range<usize> {
        let height = usize::from(height).max(1);
        let first = self
            .top
            .get()
            .clamp((self.row + 1).saturating_sub(height), self.row)
            .min(count.saturating_sub(height));
        first..count.min(first + height)
    }

    pub fn go_to(&mut self, row: usize) {
        (self.key, self.row) = (None, row);
    }

    fn follow(&mut self, keys: &[K]) {
        self.row = keys
            .iter()
            .position(|key| Some(key) == self.key.as_ref())
            .unwrap_or(self.row.min(keys.len().saturating_sub(1)));
        self.key = keys.get(self.row).cloned();
    }

    pub fn step(&mut self, by: isize) {
        self.go_to(self.row.saturating_add_signed(by));
    }
}

type FindingKey = (Code, Option<UnitId>, Option<Pid>, Option<String>);

/// Only a line's place tells two ignored lines apart; other messages change as time passes.
fn key_of(found: &Finding) -> FindingKey {
    let place = (found.code == Code::IgnoredDirective).then(|| found.message.clone());
    (found.code, found.unit.clone(), found.pids.first().copied(), place)
}

fn positions<T>(items: &[T], keep: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len()).filter(|index| keep(&items[*index])).collect()
}

#[derive(Default)]
pub struct App {
    pub model: ViewModel,
    pub has_model: bool,
    /// "demo" or "snapshot".
    pub saved_as: Option<String>,
    pub why_unchangeable: Option<String>,
    pub size: (u16, u16),
    pub pane: Pane,
    pub unit: Cursor<UnitId>,
    pub member: Cursor<(Pid, Option<u64>)>,
    pub orphan: Cursor<Pid>,
    pub finding: Cursor<FindingKey>,
    pub forecast_scroll: Cell<usize>,
    /// How many steps the command lines are scrolled sideways. Drawing keeps it within the longest.
    pub command_scroll: Cell<usize>,
    pub is_zoomed: bool,
    pub uses_mouse: bool,
    pub unit_sorting: Sorting,
    pub member_sorting: Sorting,
    pub folded: BTreeSet<ProcessId>,
    /// The parents whose identical children have a row each.
    pub ungrouped: BTreeSet<Pid>,
    /// Until then the selection stays on the top row, as findings come in and reorder the list.
    pub has_chosen: bool,
    pub pinned: Option<UnitId>,
    pub marked: BTreeSet<ProcessId>,
    pub marked_units: BTreeSet<UnitId>,
    pub search: String,
    pub is_searching: bool,
    pub typing: Typing,
    pub typeahead: VecDeque<ScreenEvent>,
    /// What is drawn has not reached the operator, so they cannot have seen a plan.
    pub is_terminal_stalled: bool,
    /// The event to forecast, where it applies to the selected unit.
    pub action: Option<Action>,
    pub is_paused: bool,
    pub dialog: Option<Dialog>,
    pub notice: Option<(Tone, String)>,
    pub record: Vec<String>,
    pub last_scope: Option<UnitId>,
    /// Positions in the model of what the search leaves.
    pub unit_rows: Vec<usize>,
    pub orphan_rows: Vec<usize>,
    pub finding_rows: Vec<usize>,
    pub member_rows: Vec<MemberRow>,
}

impl App {
    pub fn selected_unit(&self) -> Option<&UnitRow> {
        self.model.overview.units.get(*self.unit_rows.get(self.unit.row)?)
    }

    pub fn members(&self) -> &[Member] {
        self.selected_unit().map_or(&[], |row| &row.view().members)
    }

    pub fn selected_orphan(&self) -> Option<&Stray> {
        self.model.overview.strays.get(*self.orphan_rows.get(self.orphan.row)?)
    }

    pub fn selected_finding(&self) -> Option<&Finding> {
        self.model.checked.findings.get(*self.finding_rows.get(self.finding.row)?)
    }

    pub fn selected_process(&self) -> Option<Pid> {
        match self.pane {
            Pane::Orphans => self.selected_orphan().map(|stray| stray.pid),
            Pane::Findings => self.selected_finding()?.pids.first().copied(),
            _ => self.member_rows.get(self.member.row).map(|row| row.member.pid),
        }
    }

    /// With the identical workers that share its row.
    pub fn selected_processes(&self) -> Vec<Pid> {
        match (self.pane, self.member_rows.get(self.member.row)) {
            (Pane::Members, Some(row)) => row.pids().collect(),
            _ => Vec::from_iter(self.selected_process()),
        }
    }

    pub fn is_marked(&self, pid: Pid) -> bool {
        let id = self.model.host.process(pid).and_then(Process::id);
        id.is_some_and(|id| self.marked.contains(&id))
    }

    pub fn search(&self) -> Option<Search<'_>> {
        Search::of(&self.model.host, &self.search)
    }

    pub fn is_found(&self, pid: Pid) -> bool {
        self.search().is_some_and(|search| search.finds_process(pid))
    }

    /// Selects a unit and one of its processes, and clears a search that would hide them.
    pub fn jump_to(&mut self, unit: UnitId, pid: Option<Pid>) {
        if !self.unit_rows.iter().any(|index| self.model.overview.units[*index].id() == &unit) {
            self.search.clear();
        }
        (self.unit.key, self.has_chosen) = (Some(unit), true);
        self.member.key =
            pid.map(|pid| (pid, self.model.host.stat(pid).map(|stat| stat.start_time)));
    }

    fn is_listed(&self, row: &UnitRow) -> bool {
        row.is_worth_listing()
            || self.marked_units.contains(row.id())
            || [&self.pinned, &self.unit.key].iter().any(|kept| kept.as_ref() == Some(row.id()))
    }

    fn filter_rows(&mut self) {
        let ViewModel { overview, checked, host, .. } = &self.model;
        let search = Search::of(host, &self.search);
        let search = search.as_ref();
        self.unit_rows = positions(&overview.units, |row| {
            search.map_or_else(|| self.is_listed(row), |search| search.finds_unit(row))
        });
        if self.unit_sorting != Sorting::Usual {
            let key = |index: &usize| {
                (overview.units[*index].summary.load, overview.units[*index].id().name())
            };
            self.unit_rows.sort_by(|a, b| self.unit_sorting.compare(key(a), key(b)));
        }
        self.orphan_rows = positions(&overview.strays, |stray| {
            search.is_none_or(|search| search.finds_stray(stray))
        });
        self.finding_rows = positions(&checked.findings, |found| {
            search.is_none_or(|search| search.finds_finding(found))
        });
    }

    /// Brings the lists and selections in line with the model and the search.
    pub fn reconcile(&mut self) {
        self.filter_rows();
        let ViewModel { overview, checked, .. } = &self.model;
        let orphans: Vec<Pid> =
            self.orphan_rows.iter().map(|index| overview.strays[*index].pid).collect();
        let findings: Vec<_> =
            self.finding_rows.iter().map(|index| key_of(&checked.findings[*index])).collect();
        let units: Vec<UnitId> =
            self.unit_rows.iter().map(|index| overview.units[*index].id().clone()).collect();
        self.orphan.follow(&orphans);
        self.finding.follow(&findings);
        let followed = match self.pane {
            Pane::Orphans => {
                self.selected_orphan().map(|stray| (stray.unit.clone(), Some(stray.pid)))
            }
            Pane::Findings => self
                .selected_finding()
                .and_then(|found| Some((found.unit.clone()?, found.pids.first().copied()))),
            _ => None,
        };
        if let Some((unit, pid)) = followed {
            self.unit.key = Some(unit);
            self.member.key =
                pid.map(|pid| (pid, self.model.host.stat(pid).map(|stat| stat.start_time)));
        } else if !self.has_chosen {
            (self.unit.key, self.unit.row, self.member.key) = (None, 0, None);
        }
        let before = self.unit.key.clone();
        self.unit.follow(&units);
        self.follow_member(
            before != self.unit.key || self.member.key.is_none() && self.pane != Pane::Members,
        );
        let host = &self.model.host;
        self.marked.retain(|id| host.is_alive(*id));
        self.folded.retain(|id| host.is_alive(*id));
    }

    fn follow_member(&mut self, starts_anew: bool) {
        self.member_rows = self.lay_out_members();
        if starts_anew {
            let is_wanted = |row: &MemberRow| {
                if self.search.is_empty() {
                    row.member.is_stray_root() && self.member_sorting == Sorting::Usual
                } else {
                    self.is_found(row.member.pid)
                }
            };
            (self.member.row, self.member.key) =
                (self.member_rows.iter().position(is_wanted).unwrap_or(0), None);
        }
        let key_of = |pid| (pid, self.model.host.stat(pid).map(|stat| stat.start_time));
        // A process without a row of its own is selected through the row that covers it.
        let key_of_row = |row: &MemberRow| {
            let selected =
                self.member.key.filter(|(selected, _)| row.covered().any(|pid| pid == *selected));
            key_of(selected.map_or(row.member.pid, |(pid, _)| pid))
        };
        let keys: Vec<_> = self.member_rows.iter().map(key_of_row).collect();
        self.member.follow(&keys);
    }

    /// A program that is gone is in no list, and can only be searched for.
    pub fn why_subject(&self) -> Option<String> {
        let searched = || Some(self.search.clone()).filter(|search| !search.is_empty());
        self.unit.key.as_ref().map(|unit| unit.name().to_owned()).or_else(searched)
    }

    pub fn shown_action(&self) -> Action {
        self.unit.key.as_ref().map_or(Action::Restart, |unit| action_for(unit, self.action))
    }

    pub fn show_the_next_action(&mut self) {
        if let Some(all) = self.unit.key.as_ref().map(Action::all_for) {
            let next = all.iter().skip_while(|action| **action != self.shown_action()).nth(1);
            self.action = next.copied();
        }
    }

    pub fn focus(&self) -> Focus {
        let areas = super::layout::areas(self);
        let rows = areas.orphans.height.saturating_sub(3);
        let in_sight = self.orphan.window(self.orphan_rows.len(), rows);
        // One more on each side, so that a step finds its fate there.
        let near =
            self.orphan_rows.iter().take(in_sight.end + 1).skip(in_sight.start.saturating_sub(1));
        let mut orphan_units: Vec<UnitId> =
            near.map(|index| self.model.overview.strays[*index].unit.clone()).collect();
        orphan_units.dedup();
        Focus {
            unit: self.unit.key.clone(),
            action: self.action,
            orphan_units,
            process: self.selected_process().filter(|_| !areas.details.is_empty()),
            page: self.dialog.as_ref().and_then(Dialog::page),
            why_subject: self
                .dialog
                .as_ref()
                .and_then(Dialog::page)
                .filter(|page| *page == Page::Why)
                .and_then(|_| self.why_subject()),
            unit_sorting: self.unit_sorting,
            searches: self.is_searching || !self.search.is_empty(),
            searches_ports: self.search().is_some_and(|search| search.number().is_some()),
            shows_findings: self.pane == Pane::Findings,
            is_paused: self.is_paused,
        }
    }

    /// The forecast's own, and then the others of its unit.
    pub fn findings_of<'a>(&'a self, forecast: &'a Forecast) -> Vec<&'a Finding> {
        let standing = self.model.checked.findings.iter().filter(|found| {
            found.unit.as_ref() == Some(&forecast.named.unit) && !forecast.has(found.code)
        });
        forecast.findings.iter().chain(standing).collect()
    }

    /// Only if it is about what is selected now: another unit's fates must never show, even for a frame.
    pub fn forecast(&self) -> Option<&Forecast> {
        let closeup = &self.model.selection_details;
        closeup
            .forecast
            .as_ref()
            .filter(|_| closeup.focus.unit == self.unit.key && closeup.focus.action == self.action)
    }
}
