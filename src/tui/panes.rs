//! What a key does while no dialog is open.

use super::app::{App, Pane};
use super::dialog::Content;
use super::keys::{self, Intent};
use super::log_view::LogView;
use super::pages::Page;
use super::update::Effect;
use crate::output::doc::{Doc, Tone, plain};

impl App {
    pub(super) fn step(&mut self, by: isize) {
        match self.pane {
            Pane::Units => self.unit.step(by),
            Pane::Members => self.member.step(by),
            Pane::Orphans => self.orphan.step(by),
            Pane::Findings => self.finding.step(by),
            Pane::Forecast => {
                self.forecast_scroll.set(self.forecast_scroll.get().saturating_add_signed(by));
            }
        }
    }

    /// The selection goes to the top, since that is what a sort is for.
    fn sort(&mut self) {
        if self.pane == Pane::Members {
            self.member_sorting = self.member_sorting.next();
        } else {
            (self.pane, self.unit_sorting) = (Pane::Units, self.unit_sorting.next());
        }
        self.step(isize::MIN);
    }

    fn switch_mouse(&mut self) -> Effect {
        self.uses_mouse = !self.uses_mouse;
        let notice = if self.uses_mouse {
            "The mouse is on: a click selects, and the wheel scrolls."
        } else {
            "The mouse is off, so your terminal selects text."
        };
        self.notice = Some((Tone::Plain, notice.into()));
        Effect::Redraw
    }

    fn show_record(&mut self) {
        let mut entries: Doc = self.record.iter().map(plain).collect();
        entries.extend(entries.is_empty().then(|| plain("Nothing has been changed.")));
        self.show(Content::Fixed("Record", entries));
    }

    pub(super) fn in_panes(&mut self, command: Intent) -> Option<Effect> {
        const ORDER: [Pane; 4] = [Pane::Units, Pane::Members, Pane::Orphans, Pane::Forecast];
        let position = ORDER.iter().position(|pane| *pane == self.pane).unwrap_or(ORDER.len() - 1);
        match (command, self.distance(command)) {
            (_, Some(by)) => self.step(by),
            (Intent::NextPane, _) => self.pane = ORDER[(position + 1) % ORDER.len()],
            (Intent::PreviousPane, _) => {
                self.pane = ORDER[(position + ORDER.len() - 1) % ORDER.len()];
            }
            (Intent::Open, _) => self.open(),
            (Intent::Back, _) if self.is_zoomed => self.is_zoomed = false,
            (Intent::Back, _) if !self.search.is_empty() => self.search.clear(),
            (Intent::Back, _) if !self.marked.is_empty() => self.marked.clear(),
            (Intent::Back, _) if !self.marked_units.is_empty() => self.marked_units.clear(),
            (Intent::Back, _) => self.pane = Pane::Units,
            (Intent::Search, _) => (self.is_searching, self.search) = (true, String::new()),
            (Intent::Mark, _) if self.pane == Pane::Units => self.mark_unit(),
            (Intent::Mark, _) => self.mark(),
            (Intent::MarkStale, _) => self.mark_stale_units(),
            (Intent::Logout, _) => self.show(Content::Live(Page::Logout)),
            (Intent::Reboot, _) => self.show(Content::Live(Page::Reboot)),
            (Intent::Pause, _) => {
                self.is_paused = !self.is_paused;
                return (!self.is_paused).then_some(Effect::Refresh);
            }
            (Intent::SwitchAction, _) => self.show_the_next_action(),
            (Intent::KillModes, _) => self.show(Content::Live(Page::KillModes)),
            (Intent::ServiceFile, _) => {
                self.show(Content::Live(Page::ServiceFile(self.selected_process()?)));
            }
            (Intent::Log, _) if self.unit.key.is_some() => {
                let pid = self
                    .selected_process()
                    .filter(|_| matches!(self.pane, Pane::Members | Pane::Orphans));
                self.show(Content::Log(Page::Log(pid), LogView::default()));
            }
            (Intent::Why, _) if self.why_subject().is_some() => self.show(Content::Live(Page::Why)),
            (Intent::Findings, _) => {
                self.pane = if self.pane == Pane::Findings { Pane::Units } else { Pane::Findings }
            }
            (Intent::Record, _) => self.show_record(),
            (Intent::UnitFiles, _) => self.show(Content::Live(Page::UnitFiles)),
            (Intent::Slices, _) => self.show(Content::Live(Page::Slices)),
            (Intent::Sort, _) => self.sort(),
            (Intent::Zoom, _) => self.is_zoomed = !self.is_zoomed,
            (Intent::Fold, _) => self.fold(),
            (Intent::Unfold, _) => _ = self.unfold(),
            (Intent::ScrollRight, _) => self.command_scroll.set(self.command_scroll.get() + 1),
            (Intent::ScrollLeft, _) => {
                self.command_scroll.set(self.command_scroll.get().saturating_sub(1));
            }
            (Intent::Copy, _) => return self.copy(),
            (Intent::Mouse, _) => return Some(self.switch_mouse()),
            (Intent::Help, _) => self.show(Content::Fixed("Keys and words", keys::help())),
            (Intent::Quit, _) => return Some(Effect::Quit),
            _ => return self.begin(command),
        }
        None
    }

    fn open(&mut self) {
        if self.pane == Pane::Members && self.unfold() {
            return;
        }
        match (self.pane, self.selected_process()) {
            (Pane::Members, Some(pid)) => self.show(Content::Live(Page::Details(pid))),
            (Pane::Forecast, _) => self.show(Content::Live(Page::Forecast)),
            (Pane::Findings, pid) => {
                let home = pid
                    .and_then(|pid| self.model.host.process(pid))
                    .map(|process| process.unit.clone());
                if let Some(unit) = home.or_else(|| self.selected_finding()?.unit.clone()) {
                    self.jump_to(unit, pid);
                    self.pane = if pid.is_some() { Pane::Members } else { Pane::Units };
                }
            }
            _ => self.pane = Pane::Members,
        }
    }
}
