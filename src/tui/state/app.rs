//! `App`, the whole state of the screen, and the questions that input and drawing ask of it.
//!
//! The model is the latest view of the host, which a background thread sends. A forecast simulates
//! an event (an `Action`, such as a restart) on a unit, and gives each process a fate. A finding is
//! a warning or a note about the host, with a code and a fix. A stray is an orphan (a process in a
//! service's cgroup that no longer descends from the main process) or a leftover (a process that
//! remains from an earlier run of its unit). A plan is a proposed change to the host.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use super::cursor::Cursor;
use super::dialog::{Dialog, DialogContent};
use super::member_row::MemberRow;
use super::search::Search;
use super::typing::TypingDetector;
use crate::actions::plan::Plan;
use crate::check::rules::ignored_directive::IGNORED_DIRECTIVE;
use crate::forecast::scenario::Action;
use crate::host::{Host, Manager, Pid, Process, ProcessId, UnitId};
use crate::impact::job::Forecast;
use crate::output::doc::{Doc, Tone};
use crate::output::finding::{Code, Finding};
use crate::query::roles::Member;
use crate::query::targets::Target;
use crate::tui::event::ScreenEvent;
use crate::tui::model::focus::event_to_forecast;
use crate::tui::model::overview::UnitRow;
use crate::tui::model::sorting::Sorting;
use crate::tui::model::unit_summary::Stray;
use crate::tui::model::view_model::ViewModel;

/// A part of the screen that can receive the keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pane {
    #[default]
    Units,
    /// The selected unit's processes.
    Members,
    /// The orphans and leftovers of the whole host.
    Orphans,
    /// The selected unit's forecast.
    Forecast,
    /// The findings of the whole host, which take the place of all other panes.
    Findings,
}

/// What identifies a finding from one refresh to the next.
#[derive(Clone, PartialEq)]
pub struct FindingKey {
    code: Code,
    unit: Option<UnitId>,
    first_pid: Option<Pid>,
    /// Set only for `ignored-directive`, since two such findings of one unit differ only in the
    /// line that their messages name. Other messages change as time passes, and so cannot identify
    /// a finding.
    message: Option<String>,
}

impl From<&Finding> for FindingKey {
    fn from(finding: &Finding) -> Self {
        let needs_message = finding.code == IGNORED_DIRECTIVE;
        Self {
            code: finding.code,
            unit: finding.unit.clone(),
            first_pid: finding.pids.first().copied(),
            message: if needs_message { Some(finding.message.clone()) } else { None },
        }
    }
}

/// The state of the screen. The fields in a `Cell` are scroll positions, which drawing corrects.
#[derive(Default)]
pub struct App {
    /// The latest view of the host.
    pub model: ViewModel,
    /// Whether any model has arrived. A preview counts: the early model of a large host, which has
    /// only one unit's processes.
    pub has_model: bool,
    /// "demo" or "snapshot" if the screen shows a recorded host, and `None` for the live host.
    pub snapshot_label: Option<String>,
    /// Why no plan can be carried out, for a recorded host or with `--read-only`.
    pub read_only_reason: Option<String>,
    /// Whether the operator has paused the reading of the host.
    pub is_paused: bool,

    /// The terminal's width and height.
    pub size: (u16, u16),
    /// The pane that receives the keys.
    pub active_pane: Pane,
    /// Whether the active pane has the whole screen.
    pub is_zoomed: bool,
    pub dialog: Option<Dialog>,
    /// A message that replaces the key bar until the next key.
    pub notice: Option<(Tone, String)>,

    /// The listed units, as indices into the overview's units.
    pub unit_rows: Vec<usize>,
    /// The listed orphans and leftovers, as indices into the overview's strays.
    pub orphan_rows: Vec<usize>,
    /// The listed findings, as indices into the check results.
    pub finding_rows: Vec<usize>,
    /// The rows of the selected unit's processes.
    pub member_rows: Vec<MemberRow>,
    /// The text that filters the lists. Empty if there is no search.
    pub search: String,
    /// Whether keys go into the search text.
    pub is_editing_search: bool,
    pub unit_sorting: Sorting,
    pub member_sorting: Sorting,
    /// The unit that `--unit` names, which is listed even if it has nothing to show.
    pub pinned_unit: Option<UnitId>,
    /// The processes whose descendants are folded into their row.
    pub folded: BTreeSet<ProcessId>,
    /// The processes whose identical children have a row each, where by default they share one row.
    pub ungrouped_parents: BTreeSet<Pid>,

    pub unit_cursor: Cursor<UnitId>,
    pub member_cursor: Cursor<Target>,
    pub orphan_cursor: Cursor<Pid>,
    pub finding_cursor: Cursor<FindingKey>,
    /// Whether the operator has chosen a unit. Until then the selection stays on the top row, while
    /// findings come in and reorder the list.
    pub has_chosen_unit: bool,
    /// Whether the operator has chosen a process of the selected unit. Until then the selection
    /// goes to the process that matters most.
    pub has_chosen_member: bool,
    /// The processes that the operator has marked, so that the next change applies to all of them.
    pub marked_processes: BTreeSet<ProcessId>,
    pub marked_units: BTreeSet<UnitId>,
    /// The event that the operator chose to forecast. `None` stands for each unit's usual event: a
    /// restart, or for a scope a stop, or for a login session a logout.
    pub chosen_action: Option<Action>,
    /// How many lines the Forecast pane is scrolled down.
    pub forecast_scroll: Cell<usize>,

    pub uses_mouse: bool,
    /// Tells a deliberate key from text that was typed by mistake.
    pub typing: TypingDetector,
    /// Input that came before the host had been read, and has yet to be handled.
    pub typeahead: VecDeque<ScreenEvent>,
    /// Whether frames are failing to reach the operator, who then cannot have seen a plan.
    pub is_terminal_stalled: bool,

    /// The result of each change that has been made to the host from this screen.
    pub changes: Doc,
    /// The scope that processes were last moved into. The undo key falls back on this scope.
    pub last_scope: Option<UnitId>,
}

/// Questions about the host and its processes.
impl App {
    /// Returns whether a model of the whole host has arrived.
    pub fn has_read_host(&self) -> bool {
        self.has_model && !self.model.is_preview
    }

    /// Returns the host if it is a recorded host, and `None` if it is live.
    pub fn snapshot(&self) -> Option<&Host> {
        self.snapshot_label.as_ref().map(|_| &self.model.host)
    }

    /// Returns the PID with its start time, which tells the process from a later one with the same
    /// PID.
    pub fn target(&self, pid: Pid) -> Target {
        Target { pid, start_time: self.model.host.stat(pid).map(|stat| stat.start_time) }
    }

    /// Returns whether the Orphans pane has anything to say: a row, or that there may be orphans
    /// which could not be found.
    pub fn has_orphans_to_show(&self) -> bool {
        let may_be_incomplete = self.model.host.manager(Manager::System).is_none()
            || self.model.overview.units.iter().any(UnitRow::has_unknown_roles);
        !self.orphan_rows.is_empty()
            || (self.has_read_host() && self.search.is_empty() && may_be_incomplete)
    }

    /// Returns the search, or `None` if the search text is empty.
    pub fn active_search(&self) -> Option<Search<'_>> {
        Search::new(&self.model.host, &self.search)
    }

    /// Returns whether there is a search that matches the process.
    pub fn is_search_match(&self, pid: Pid) -> bool {
        self.active_search().is_some_and(|search| search.matches_process(pid))
    }

    /// Returns whether the operator has marked the process.
    pub fn is_marked(&self, pid: Pid) -> bool {
        let id = self.model.host.process(pid).and_then(Process::id);
        id.is_some_and(|id| self.marked_processes.contains(&id))
    }
}

/// Questions about what is selected.
impl App {
    /// Returns the name of the unit that is selected in the Units pane.
    pub fn selected_unit(&self) -> Option<&UnitId> {
        self.unit_cursor.key.as_ref()
    }

    /// Returns the row that is selected in the Units pane.
    pub fn selected_unit_row(&self) -> Option<&UnitRow> {
        self.model.overview.units.get(*self.unit_rows.get(self.unit_cursor.row)?)
    }

    /// Returns the selected unit's processes, each after its parent.
    pub fn members(&self) -> &[Member] {
        self.selected_unit_row().map(|row| row.view().members.as_slice()).unwrap_or_default()
    }

    /// Returns the row that is selected in the Members pane.
    pub fn selected_member_row(&self) -> Option<&MemberRow> {
        self.member_rows.get(self.member_cursor.row)
    }

    /// Returns the orphan or leftover that is selected in the Orphans pane.
    pub fn selected_orphan(&self) -> Option<&Stray> {
        self.model.overview.strays.get(*self.orphan_rows.get(self.orphan_cursor.row)?)
    }

    /// Returns the finding that is selected in the Findings pane.
    pub fn selected_finding(&self) -> Option<&Finding> {
        let index = *self.finding_rows.get(self.finding_cursor.row)?;
        Some(self.model.check_results.findings.get(index)?)
    }

    /// Returns the process that is selected in the active pane, or else in the Members pane.
    pub fn selected_process(&self) -> Option<Pid> {
        match self.active_pane {
            Pane::Orphans => self.selected_orphan().map(|stray| stray.pid),
            Pane::Findings => self.selected_finding()?.pids.first().copied(),
            Pane::Units | Pane::Members | Pane::Forecast => {
                self.selected_member_row().map(|row| row.member.pid)
            }
        }
    }

    /// Returns the selected process and, in the Members pane, the identical workers in its row.
    pub fn selected_processes(&self) -> Vec<Pid> {
        match self.selected_member_row() {
            Some(row) if self.active_pane == Pane::Members => row.pids().collect(),
            _ => Vec::from_iter(self.selected_process()),
        }
    }

    /// Returns what the Why page asks about: the selected unit, or else the search text. A program
    /// that is gone is in no list, so it can only be searched for.
    pub fn why_subject(&self) -> Option<String> {
        match self.selected_unit() {
            Some(unit) => Some(unit.name().to_owned()),
            None if self.search.is_empty() => None,
            None => Some(self.search.clone()),
        }
    }
}

/// The selected unit's forecast.
impl App {
    /// Returns the event that is forecast for the selected unit.
    pub fn forecast_action(&self) -> Action {
        let unit = self.selected_unit();
        unit.map_or(Action::Restart, |unit| {
            event_to_forecast(&self.model.host, unit, self.chosen_action).1
        })
    }

    /// Switches the forecast to the next event that can happen to the selected unit. After the last
    /// event, it returns to the unit's usual event.
    pub fn choose_next_action(&mut self) {
        let Some(unit) = self.selected_unit() else {
            return;
        };
        let (subject, current) = event_to_forecast(&self.model.host, unit, self.chosen_action);
        let mut actions = Action::all_for(unit).iter().copied();
        self.chosen_action = if subject == unit {
            actions.skip_while(|action| *action != current).nth(1)
        } else {
            actions.next()
        };
    }

    /// Returns the forecast, unless it was made for an earlier selection. Another unit's fates must
    /// never show, even for one frame.
    pub fn forecast(&self) -> Option<&Forecast> {
        let details = &self.model.selection_details;
        let is_current = details.focus.unit.as_ref() == self.selected_unit()
            && details.focus.chosen_action == self.chosen_action;
        if is_current { details.forecast.as_ref() } else { None }
    }

    /// Returns the forecast's findings, followed by the other findings about the forecast's unit.
    pub fn forecast_findings<'a>(&'a self, forecast: &'a Forecast) -> Vec<&'a Finding> {
        let from_checks = self.model.check_results.findings.iter().filter(|finding| {
            finding.unit.as_ref() == Some(&forecast.named.unit)
                && !forecast.has_finding(finding.code)
        });
        forecast.findings.iter().chain(from_checks.map(AsRef::as_ref)).collect()
    }
}

/// Dialogs and notices.
impl App {
    /// Opens a dialog, in place of any other, scrolled to its top.
    pub fn open_dialog(&mut self, content: DialogContent) {
        self.dialog = Some(Dialog { content, scroll: Cell::new(0) });
    }

    /// Shows a message in place of the key bar until the next key.
    pub fn notify(&mut self, tone: Tone, message: impl Into<String>) {
        self.notice = Some((tone, message.into()));
    }

    /// Returns what the open dialog shows, or `None` if no dialog is open.
    pub fn dialog_content(&self) -> Option<&DialogContent> {
        self.dialog.as_ref().map(|dialog| &dialog.content)
    }

    /// Returns whether a dialog is waiting for a plan to be made.
    pub fn is_awaiting_plan(&self) -> bool {
        matches!(self.dialog_content(), Some(DialogContent::Planning(_)))
    }

    /// Returns whether a confirmed plan is being carried out.
    pub fn is_running_action(&self) -> bool {
        matches!(self.dialog_content(), Some(DialogContent::Running { .. }))
    }

    /// Returns when the confirmed plan is to be carried out, or `None` if no plan is confirmed.
    pub fn confirmation_deadline(&self) -> Option<Instant> {
        match self.dialog_content()? {
            DialogContent::Confirmed { starts_at, .. } => Some(*starts_at),
            _ => None,
        }
    }

    /// Returns why the plan can only be looked at, or `None` if it can be carried out.
    pub fn plan_obstacle(&self, plan: &Plan) -> Option<String> {
        if let Some(reason) = &self.read_only_reason {
            Some(reason.clone())
        } else if let Some(blocker) = &plan.blocker {
            Some(blocker.to_string())
        } else if plan.has_nothing_to_do() {
            Some("there is nothing to do".to_owned())
        } else {
            None
        }
    }
}
