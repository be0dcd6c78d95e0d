//! The screen's state: what is selected and what is listed. It never reads the host.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::dialog::Dialog;
use super::typing::Typing;
use super::view_model::{Focus, Page, Stray, UnitRow, ViewModel, action_for};
use crate::findings::finding::{Code, Finding};
use crate::findings::forecast::Forecast;
use crate::forecast::scenario::Action;
use crate::host::{Pid, ProcessId, UnitId};
use crate::query::roles::Member;
use crate::report::doc::Tone;
use crate::report::process::command_line;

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
        Self {
            key: None,
            row: 0,
            top: Cell::new(0),
        }
    }
}

impl<K: PartialEq + Clone> Cursor<K> {
    fn follow(&mut self, keys: &[K]) {
        self.row = keys
            .iter()
            .position(|key| Some(key) == self.key.as_ref())
            .unwrap_or(self.row.min(keys.len().saturating_sub(1)));
        self.key = keys.get(self.row).cloned();
    }

    pub fn step(&mut self, by: isize) {
        (self.key, self.row) = (None, self.row.saturating_add_signed(by));
    }
}

type FindingKey = (Code, Option<UnitId>, Option<Pid>, Option<String>);

/// Only a line's place tells two ignored lines apart; other messages change as time passes.
fn key_of(found: &Finding) -> FindingKey {
    let place = (found.code == Code::IgnoredDirective).then(|| found.message.clone());
    (
        found.code,
        found.unit.clone(),
        found.pids.first().copied(),
        place,
    )
}

fn positions<T>(items: &[T], keep: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len())
        .filter(|index| keep(&items[*index]))
        .collect()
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
    /// Until then the selection stays on the top row, as findings come in and reorder the list.
    pub has_chosen: bool,
    pub pinned: Option<UnitId>,
    pub marked: BTreeSet<ProcessId>,
    pub marked_units: BTreeSet<UnitId>,
    pub search: String,
    pub is_searching: bool,
    pub typing: Typing,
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
}

impl App {
    pub fn selected_unit(&self) -> Option<&UnitRow> {
        self.model
            .overview
            .units
            .get(*self.unit_rows.get(self.unit.row)?)
    }

    pub fn members(&self) -> &[Member] {
        self.selected_unit().map_or(&[], |row| &row.view.members)
    }

    pub fn selected_orphan(&self) -> Option<&Stray> {
        self.model
            .overview
            .strays
            .get(*self.orphan_rows.get(self.orphan.row)?)
    }

    pub fn selected_finding(&self) -> Option<&Finding> {
        self.model
            .checked
            .findings
            .get(*self.finding_rows.get(self.finding.row)?)
    }

    pub fn selected_process(&self) -> Option<Pid> {
        match self.pane {
            Pane::Orphans => self.selected_orphan().map(|stray| stray.pid),
            Pane::Findings => self.selected_finding()?.pids.first().copied(),
            _ => self.members().get(self.member.row).map(|member| member.pid),
        }
    }

    fn matches(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.search.to_lowercase())
    }

    fn searched_number(&self) -> Option<u32> {
        self.search.trim_start_matches(':').parse().ok()
    }

    pub fn process_matches(&self, pid: Pid) -> bool {
        let host = &self.model.host;
        let is_port = |number| {
            host.listening_ports(pid)
                .iter()
                .any(|port| u32::from(*port) == number)
        };
        self.searched_number()
            .is_some_and(|number| number == pid && !self.search.starts_with(':') || is_port(number))
            || Some(pid) != host.machine.caller
                && (self.matches(&command_line(host, pid, 4096))
                    || self.matches(&host.program(pid).to_string()))
    }

    /// Selects a unit and one of its processes, and clears a search that would hide them.
    pub fn jump_to(&mut self, unit: UnitId, pid: Option<Pid>) {
        if !self
            .unit_rows
            .iter()
            .any(|index| self.model.overview.units[*index].view.id == unit)
        {
            self.search.clear();
        }
        (self.unit.key, self.has_chosen) = (Some(unit), true);
        self.member.key =
            pid.map(|pid| (pid, self.model.host.stat(pid).map(|stat| stat.start_time)));
    }

    fn is_listed(&self, row: &UnitRow) -> bool {
        let view = &row.view;
        if self.search.is_empty() {
            return row.is_worth_listing()
                || self.marked_units.contains(&view.id)
                || [&self.pinned, &self.unit.key]
                    .iter()
                    .any(|kept| kept.as_ref() == Some(&view.id));
        }
        self.matches(view.id.name())
            || view
                .members
                .iter()
                .any(|member| self.process_matches(member.pid))
    }

    fn filter_rows(&mut self) {
        let (
            ViewModel {
                overview, checked, ..
            },
            shows_all,
        ) = (&self.model, self.search.is_empty());
        self.unit_rows = positions(&overview.units, |row| self.is_listed(row));
        self.orphan_rows = positions(&overview.strays, |stray| {
            shows_all || self.matches(stray.unit.name()) || self.process_matches(stray.pid)
        });
        self.finding_rows = positions(&checked.findings, |found| {
            let unit = found.unit.as_ref().map_or("", UnitId::name);
            shows_all || self.matches(&format!("{} {unit} {}", found.code, found.message))
        });
    }

    /// Brings the lists and selections in line with the model and the search.
    pub fn reconcile(&mut self) {
        self.filter_rows();
        let ViewModel {
            overview, checked, ..
        } = &self.model;
        let orphans: Vec<Pid> = self
            .orphan_rows
            .iter()
            .map(|index| overview.strays[*index].pid)
            .collect();
        let findings: Vec<_> = self
            .finding_rows
            .iter()
            .map(|index| key_of(&checked.findings[*index]))
            .collect();
        let units: Vec<UnitId> = self
            .unit_rows
            .iter()
            .map(|index| overview.units[*index].view.id.clone())
            .collect();
        self.orphan.follow(&orphans);
        self.finding.follow(&findings);
        let followed = match self.pane {
            Pane::Orphans => self
                .selected_orphan()
                .map(|stray| (stray.unit.clone(), Some(stray.pid))),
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
    }

    fn follow_member(&mut self, starts_anew: bool) {
        if starts_anew {
            let is_wanted = |member: &Member| {
                if self.search.is_empty() {
                    member.is_stray_root()
                } else {
                    self.process_matches(member.pid)
                }
            };
            (self.member.row, self.member.key) =
                (self.members().iter().position(is_wanted).unwrap_or(0), None);
        }
        let keys: Vec<_> = self
            .members()
            .iter()
            .map(|member| {
                (
                    member.pid,
                    self.model.host.stat(member.pid).map(|stat| stat.start_time),
                )
            })
            .collect();
        self.member.follow(&keys);
    }

    /// A program that is gone is in no list, and can only be searched for.
    pub fn why_subject(&self) -> Option<String> {
        let searched = || Some(self.search.clone()).filter(|search| !search.is_empty());
        self.unit
            .key
            .as_ref()
            .map(|unit| unit.name().to_owned())
            .or_else(searched)
    }

    pub fn shown_action(&self) -> Action {
        self.unit.key.as_ref().map_or(Action::Restart, |unit| {
            action_for(&self.model.host, unit, self.action)
        })
    }

    pub fn show_the_next_action(&mut self) {
        if let Some(all) = self.unit.key.as_ref().map(Action::all_for) {
            let next = all
                .iter()
                .skip_while(|action| **action != self.shown_action())
                .nth(1);
            self.action = next.copied();
        }
    }

    pub fn focus(&self) -> Focus {
        let areas = super::layout::areas(self);
        let reach = usize::from(areas.orphans.height);
        let near = self
            .orphan_rows
            .iter()
            .skip(self.orphan.row.saturating_sub(reach))
            .take(reach + self.orphan.row.min(reach));
        let mut orphan_units: Vec<UnitId> = near
            .map(|index| self.model.overview.strays[*index].unit.clone())
            .collect();
        orphan_units.dedup();
        Focus {
            unit: self.unit.key.clone(),
            action: self.action,
            orphan_units,
            process: self
                .selected_process()
                .filter(|_| !areas.details.is_empty()),
            page: self.dialog.as_ref().and_then(Dialog::page),
            why_subject: self
                .dialog
                .as_ref()
                .and_then(Dialog::page)
                .filter(|page| *page == Page::Why)
                .and_then(|_| self.why_subject()),
            searches_ports: self.searched_number().is_some(),
            shows_findings: self.pane == Pane::Findings,
            is_paused: self.is_paused,
        }
    }

    /// Only if it is about what is selected now: another unit's fates must never show, even for a frame.
    pub fn forecast(&self) -> Option<&Forecast> {
        let closeup = &self.model.closeup;
        closeup
            .forecast
            .as_ref()
            .filter(|_| closeup.focus.unit == self.unit.key && closeup.focus.action == self.action)
    }
}
