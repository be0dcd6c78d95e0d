//! How each event changes the screen's state. Whatever could block is handed back as an `Effect`.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::Event;
use super::app::{App, Pane};
use super::dialog::{Content, Dialog, SIGNALS};
use super::keys::{self, Intent};
use super::log_view::LogView;
use super::view_model::Page;
use crate::act::Interrupts;
use crate::plan::{Plan, Report, Request};
use crate::report;
use crate::report::doc::{Doc, Tone, line, plain};

pub enum Effect {
    Plan(Request),
    CarryOut(Box<Plan>, Interrupts),
    Refresh,
    Suspend,
    Redraw,
    Quit,
}

/// Returns false for a key that keeps its usual meaning.
fn edit_search(search: &mut String, is_searching: &mut bool, code: KeyCode) -> bool {
    match code {
        KeyCode::Char(character) => search.push(character),
        KeyCode::Backspace => drop(search.pop()),
        KeyCode::Esc => (*is_searching, *search) = (false, String::new()),
        KeyCode::Enter => *is_searching = false,
        _ => return false,
    }
    true
}

impl App {
    pub fn update(&mut self, event: Event) -> Option<Effect> {
        let effect = match event {
            Event::Key(key, at) => self.press(key, at),
            Event::Pasted(text) => {
                self.paste(&text);
                None
            }
            Event::Due => self.carry_out_what_is_confirmed(),
            Event::Resized(width, height) => {
                self.size = (width, height);
                None
            }
            Event::Refreshed(model) => {
                (self.model, self.has_model) = (*model, true);
                None
            }
            Event::Pinned(unit) => {
                (self.pinned, self.unit.key, self.has_chosen) =
                    (Some(unit.clone()), Some(unit), true);
                return None;
            }
            Event::Planned(request, proposal) => {
                if let Some(Content::Planning(awaited) | Content::Acting(awaited, ..)) =
                    self.dialog.as_ref().map(|dialog| &dialog.content)
                    && *awaited == request
                {
                    let refused = |refusal| {
                        Content::Fixed(
                            "Refused",
                            vec![
                                line(Tone::Bad, format_args!("{refusal}.")),
                                plain(""),
                                plain("Nothing was changed."),
                            ],
                        )
                    };
                    self.dialog = Some(proposal.map_or_else(refused, Content::Plan).into());
                }
                None
            }
            Event::Progress(step) => {
                if let Some(Dialog {
                    content: Content::Acting(_, steps, _),
                    scroll,
                }) = &mut self.dialog
                {
                    steps.push(plain(step));
                    scroll.set(usize::MAX);
                }
                None
            }
            Event::Finished(report) => Some(self.finish(&report)),
            Event::Hangup | Event::Fatal(_) => Some(Effect::Quit),
        };
        if self.has_model {
            self.reconcile();
        }
        effect
    }

    pub fn is_acting(&self) -> bool {
        self.dialog.as_ref().and_then(Dialog::interrupts).is_some()
    }

    fn finish(&mut self, report: &Report) -> Effect {
        self.record.extend(report.record.iter().cloned());
        self.last_scope = report.scopes.last().cloned().or(self.last_scope.take());
        self.marked.clear();
        // After a halt, what is left stays marked.
        self.marked_units.retain(|unit| !report.done.contains(unit));
        self.is_paused = false;
        let mut text = report::plan::report(report);
        text.splice(
            ..0,
            report
                .error
                .iter()
                .map(|error| line(Tone::Bad, format_args!("{error}."))),
        );
        text.extend((!report.changed).then(|| plain("Nothing was changed.")));
        self.dialog = Some(
            Content::Outcome(
                if report.error.is_some() {
                    "Failed"
                } else {
                    "Result"
                },
                text,
            )
            .into(),
        );
        Effect::Refresh
    }

    fn press(&mut self, key: KeyEvent, at: Instant) -> Option<Effect> {
        self.notice = None;
        self.typing.note_key(at);
        // From the first key on, what the operator sees is what they mean.
        self.has_chosen |= self.has_model;
        if self.is_searching
            && !key.modifiers.contains(KeyModifiers::CONTROL)
            && self.type_into_search(key.code)
        {
            return None;
        }
        if let Some(Dialog {
            content: Content::Log(_, view),
            scroll,
        }) = &mut self.dialog
            && view.is_searching
            && !key.modifiers.contains(KeyModifiers::CONTROL)
            && edit_search(&mut view.search, &mut view.is_searching, key.code)
        {
            scroll.set(usize::MAX);
            return None;
        }
        let command = self.intent_of(key)?;
        if let Some(interrupts) = self.dialog.as_ref().and_then(Dialog::interrupts) {
            interrupts.by_operator.fetch_or(
                command == Intent::Interrupt,
                std::sync::atomic::Ordering::Relaxed,
            );
            return None;
        }
        match (command, self.dialog.take()) {
            (Intent::Interrupt, _) => Some(Effect::Quit),
            (Intent::Suspend | Intent::Redraw, dialog) => {
                self.dialog = dialog;
                Some(if command == Intent::Suspend {
                    Effect::Suspend
                } else {
                    Effect::Redraw
                })
            }
            (_, Some(dialog)) => self.in_dialog(command, dialog, at),
            (_, None) => self.in_panes(command),
        }
    }

    fn type_into_search(&mut self, code: KeyCode) -> bool {
        if !edit_search(&mut self.search, &mut self.is_searching, code) {
            return false;
        }
        // The best match is selected, also when it arrives a moment later, as a port's does.
        self.has_chosen = self.search.is_empty();
        true
    }

    fn distance(&self, command: Intent) -> Option<isize> {
        let page = isize::try_from(self.size.1 / 3).unwrap_or(1).max(1);
        Some(match command {
            Intent::Up => -1,
            Intent::Down => 1,
            Intent::PageUp => -page,
            Intent::PageDown => page,
            Intent::First => isize::MIN,
            Intent::Last => isize::MAX,
            _ => return None,
        })
    }

    fn in_dialog(&mut self, command: Intent, mut dialog: Dialog, at: Instant) -> Option<Effect> {
        if let Content::Log(_, view) = &mut dialog.content {
            match command {
                Intent::Last => view.held = None,
                Intent::Up | Intent::PageUp | Intent::First => {
                    _ = view
                        .held
                        .get_or_insert_with(|| self.model.closeup.page.clone());
                }
                Intent::Search => (view.is_searching, view.search) = (true, String::new()),
                Intent::Back if !view.search.is_empty() => view.search.clear(),
                Intent::Back | Intent::Quit | Intent::Log => return None,
                _ => {}
            }
            dialog.scroll.set(
                dialog
                    .scroll
                    .get()
                    .saturating_add_signed(self.distance(command).unwrap_or(0)),
            );
            self.dialog = Some(dialog);
            return None;
        }
        if let Some(by) = self.distance(command) {
            match &mut dialog.content {
                Content::ChooseSignal(_, chosen) => {
                    *chosen = chosen.saturating_add_signed(by).min(SIGNALS.len() - 1);
                }
                _ => dialog
                    .scroll
                    .set(dialog.scroll.get().saturating_add_signed(by)),
            }
            self.dialog = Some(dialog);
            return None;
        }
        let content = match (command, dialog.content) {
            (Intent::Quit, Content::Outcome(..)) => return Some(Effect::Quit),
            (Intent::Back | Intent::Quit | Intent::Decline, _)
            | (Intent::Open, Content::Live(_) | Content::Fixed(..) | Content::Outcome(..))
            | (Intent::Help, Content::Fixed(..)) => return None,
            (Intent::Open, Content::ChooseSignal(targets, chosen)) => {
                return Some(self.propose(Request::Signal {
                    targets,
                    signal: SIGNALS[chosen],
                    whole_tree: false,
                }));
            }
            (Intent::Confirm, Content::Plan(proposal))
                if self.obstacle(&proposal.plan).is_some() || self.is_terminal_stalled =>
            {
                Content::Plan(proposal)
            }
            (Intent::Confirm, Content::Plan(proposal))
                if proposal.plan.critical().next().is_some() =>
            {
                Content::Insisting(proposal)
            }
            (Intent::Confirm, Content::Plan(proposal))
            | (Intent::Insist, Content::Insisting(proposal)) => {
                let hold = self
                    .typing
                    .hold(matches!(proposal.plan.request, Request::Move { .. }));
                Content::Confirmed(proposal, at + hold)
            }
            (_, Content::Plan(proposal) | Content::Insisting(proposal))
                if super::requests::toggled(&proposal.plan.request, command).is_some() =>
            {
                return super::requests::toggled(&proposal.plan.request, command)
                    .map(|request| self.propose(request));
            }
            (Intent::SwitchAction, content @ Content::Live(_)) => {
                self.show_the_next_action();
                content
            }
            // A page or a result is only something to read, so a key that starts something else closes it.
            (_, Content::Live(_) | Content::Fixed(..) | Content::Outcome(..)) => {
                return self.in_panes(command);
            }
            (_, content) => content,
        };
        self.dialog = Some(Dialog {
            content,
            scroll: dialog.scroll,
        });
        None
    }

    /// Why a plan can only be looked at.
    pub fn obstacle(&self, plan: &Plan) -> Option<String> {
        let idle = plan
            .has_nothing_to_do()
            .then(|| "there is nothing to do".to_owned());
        self.why_unchangeable
            .clone()
            .or_else(|| plan.blocker.as_ref().map(ToString::to_string))
            .or(idle)
    }

    pub(super) fn propose(&mut self, request: Request) -> Effect {
        self.dialog = Some(Content::Planning(request.clone()).into());
        Effect::Plan(request)
    }

    fn show(&mut self, content: Content) {
        self.dialog = Some(content.into());
    }

    fn in_panes(&mut self, command: Intent) -> Option<Effect> {
        const ORDER: [Pane; 4] = [Pane::Units, Pane::Members, Pane::Orphans, Pane::Forecast];
        let position = ORDER
            .iter()
            .position(|pane| *pane == self.pane)
            .unwrap_or(ORDER.len() - 1);
        match (command, self.distance(command)) {
            (_, Some(by)) => match self.pane {
                Pane::Units => self.unit.step(by),
                Pane::Members => self.member.step(by),
                Pane::Orphans => self.orphan.step(by),
                Pane::Findings => self.finding.step(by),
                Pane::Forecast => self
                    .forecast_scroll
                    .set(self.forecast_scroll.get().saturating_add_signed(by)),
            },
            (Intent::NextPane, _) => self.pane = ORDER[(position + 1) % ORDER.len()],
            (Intent::PreviousPane, _) => {
                self.pane = ORDER[(position + ORDER.len() - 1) % ORDER.len()];
            }
            (Intent::Open, _) => self.open(),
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
            (Intent::UnitFile, _) => {
                self.show(Content::Live(Page::UnitFile(self.selected_process()?)));
            }
            (Intent::Log, _) if self.unit.key.is_some() => {
                let pid = self
                    .selected_process()
                    .filter(|_| matches!(self.pane, Pane::Members | Pane::Orphans));
                self.show(Content::Log(Page::Log(pid), LogView::default()));
            }
            (Intent::Why, _) if self.why_subject().is_some() => self.show(Content::Live(Page::Why)),
            (Intent::Findings, _) => {
                self.pane = if self.pane == Pane::Findings {
                    Pane::Units
                } else {
                    Pane::Findings
                }
            }
            (Intent::Record, _) => {
                let entries: Doc = self.record.iter().map(plain).collect();
                self.show(Content::Fixed(
                    "Record",
                    if entries.is_empty() {
                        vec![plain("Nothing has been changed.")]
                    } else {
                        entries
                    },
                ));
            }
            (Intent::Help, _) => self.show(Content::Fixed("Keys", keys::help())),
            (Intent::Quit, _) => return Some(Effect::Quit),
            _ => return self.begin(command),
        }
        None
    }

    fn open(&mut self) {
        match (self.pane, self.selected_process()) {
            (Pane::Members, Some(pid)) => self.show(Content::Live(Page::Details(pid))),
            (Pane::Forecast, _) => self.show(Content::Live(Page::Forecast)),
            (Pane::Findings, pid) => {
                let home = pid
                    .and_then(|pid| self.model.host.process(pid))
                    .map(|process| process.unit.clone());
                if let Some(unit) = home.or_else(|| self.selected_finding()?.unit.clone()) {
                    self.jump_to(unit, pid);
                    self.pane = if pid.is_some() {
                        Pane::Members
                    } else {
                        Pane::Units
                    };
                }
            }
            _ => self.pane = Pane::Members,
        }
    }
}
