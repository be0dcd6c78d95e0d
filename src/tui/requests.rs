//! Which request a key makes, given what is selected and marked.

use super::app::{App, Pane};
use super::dialog::Content;
use super::keys::Intent;
use super::update::Effect;
use crate::actions::common::targets::Target;
use crate::actions::job::batch::plan::BatchRequest;
use crate::actions::plan::Request;
use crate::actions::promote::plan::PromoteOptions;
use crate::actions::rescue::plan::MoveOptions;
use crate::forecast::scenario::Action;
use crate::host::{Pid, State, UnitId};
use crate::impact::batch::UnitSelection;
use crate::output::doc::Tone;
use crate::output::finding::Code;

impl App {
    pub(super) fn begin(&mut self, command: Intent) -> Option<Effect> {
        let outcome = match command {
            Intent::Signal => self
                .chosen()
                .ok_or("Select or mark a process first: Tab goes to the members.")
                .map(|targets| {
                    self.dialog = Some(Content::ChooseSignal(targets, 0).into());
                    None
                }),
            _ => self.request(command).map(|request| Some(self.propose(request))),
        };
        outcome.unwrap_or_else(|why| {
            self.notice = Some((Tone::Warn, why.into()));
            None
        })
    }

    fn targets(&self, pids: impl IntoIterator<Item = Pid>) -> Option<Vec<Target>> {
        let targets: Vec<Target> = pids
            .into_iter()
            .map(|pid| Target {
                pid,
                start_time: self.model.host.stat(pid).map(|stat| stat.start_time),
            })
            .collect();
        (!targets.is_empty()).then_some(targets)
    }

    /// The marked processes, or else the selected one, unless a whole unit is what is selected.
    fn chosen(&self) -> Option<Vec<Target>> {
        match self.pane {
            _ if !self.marked.is_empty() => {
                Some(self.marked.iter().copied().map(Target::from).collect())
            }
            Pane::Members | Pane::Orphans => self.targets(self.selected_processes()),
            Pane::Findings => self.targets(self.selected_finding()?.pids.iter().copied()),
            Pane::Units | Pane::Forecast => None,
        }
    }

    /// The selected unit's orphans and leftovers: those that a search matches, or else those that its stop ends, or all.
    fn strays(&self) -> Option<Vec<Target>> {
        let roots = || {
            self.members()
                .iter()
                .filter(|member| member.is_stray_root())
                .map(|member| member.pid)
                .filter(|pid| Some(*pid) != self.model.host.machine.caller)
        };
        let doomed = self
            .forecast()
            .into_iter()
            .flat_map(|forecast| &forecast.findings)
            .filter(|found| found.code == Code::RestartKillsOrphans);
        (self.targets(roots().filter(|pid| self.is_found(*pid))))
            .or_else(|| self.targets(doomed.flat_map(|found| found.pids.iter().copied())))
            .or_else(|| self.targets(roots()))
    }

    fn why_no_strays(&self) -> &'static str {
        match self.selected_unit() {
            None => "No unit is selected.",
            Some(row) if row.has_unknown_roles() => {
                "Whether this unit has orphans is unknown, since some roles could not be read."
            }
            Some(_) => "This unit has no orphans. To move another process, Tab to it first.",
        }
    }

    /// For the marked units, or else the selected one.
    fn job(
        &self,
        action: Action,
        selected: Result<UnitId, &'static str>,
    ) -> Result<Request, &'static str> {
        // Only root can move a process or start a drain.
        let is_root = self.model.host.machine.reader_uid == 0;
        let (rescue, drain) = (is_root, is_root);
        if self.marked_units.is_empty() {
            return Ok(Request::Job { unit: selected?, action, rescue, drain });
        }
        let choice = UnitSelection::Named(self.marked_units.iter().cloned().collect());
        Ok(Request::Batch(BatchRequest { choice, action, rescue, drain, allowed: Vec::new() }))
    }

    fn request(&self, command: Intent) -> Result<Request, &'static str> {
        let of_finding = || self.selected_finding().and_then(|found| found.unit.clone());
        let unit = if self.pane == Pane::Findings { of_finding() } else { self.unit.key.clone() }
            .ok_or("No unit is selected.");
        Ok(match command {
            Intent::Move => {
                let targets =
                    self.chosen().or_else(|| self.strays()).ok_or_else(|| self.why_no_strays())?;
                Request::Move { targets, options: MoveOptions::default() }
            }
            Intent::Restart => self.job(Action::Restart, unit)?,
            Intent::Stop => self.job(Action::Stop, unit)?,
            Intent::Reload => {
                Request::Job { unit: unit?, action: Action::Reload, rescue: false, drain: false }
            }
            Intent::Promote => match self.chosen().or_else(|| self.strays()).as_deref() {
                Some(&[target]) => Request::Promote { target, options: PromoteOptions::default() },
                _ => return Err("Select the one process to promote: Tab goes to the members."),
            },
            Intent::Protect => {
                let unit = unit?;
                let companion = unit
                    .companion()
                    .and_then(|companion| self.model.host.unit(&companion)?.state.get());
                if companion.is_some_and(State::exists) {
                    Request::Unprotect { unit }
                } else {
                    Request::Protect { unit }
                }
            }
            Intent::Undo => {
                let selected = unit.ok().filter(|unit| {
                    self.model.host.known_rescues().any(|rescue| rescue.scope == *unit)
                });
                Request::Undo {
                    scope: selected
                        .or_else(|| self.last_scope.clone())
                        .ok_or("There is no move to undo. Select a scope that a move has made.")?,
                }
            }
            Intent::Reap => {
                let targets = self.chosen().unwrap_or_default();
                let home = targets
                    .first()
                    .and_then(|first| self.model.host.process(first.pid))
                    .map(|process| process.unit.clone());
                Request::Reap { unit: home.map_or(unit, Ok)?, targets, all: false }
            }
            _ => return Err("That key does nothing here."),
        })
    }
}

/// The request with one option switched, if the key has a meaning for it.
pub fn toggled(request: &Request, command: Intent) -> Option<Request> {
    let mut request = request.clone();
    let option = option(&mut request, command)?.1;
    *option = !*option;
    Some(request)
}

/// What pressing the key would do to the plan.
pub fn switch_words(request: &Request, command: Intent) -> Option<&'static str> {
    option(&mut request.clone(), command).map(|(words, is_on)| words[usize::from(*is_on)])
}

/// What the key switches, with the words for turning it on and off.
fn option(request: &mut Request, command: Intent) -> Option<([&'static str; 2], &mut bool)> {
    Some(match (command, request) {
        (
            Intent::ToggleRescue,
            Request::Job { rescue, action: Action::Restart | Action::Stop, .. }
            | Request::Batch(BatchRequest { rescue, .. }),
        ) => (["rescue the orphans first", "do not rescue"], rescue),
        (
            Intent::ToggleDrain,
            Request::Job { action: Action::Restart | Action::Stop, drain, .. }
            | Request::Batch(BatchRequest { drain, .. })
            | Request::Move { options: MoveOptions { drain, .. }, .. },
        ) => (["drain pipes", "do not drain"], drain),
        (Intent::ToggleExtent, Request::Move { options, .. }) => {
            (["leave children behind", "take children along"], &mut options.only)
        }
        (Intent::ToggleExtent, Request::Promote { options, .. }) => {
            (["wait for the next boot", "do it now"], &mut options.at_boot)
        }
        (Intent::ToggleExtent, Request::Signal { whole_tree, .. }) => {
            (["include children", "leave children out"], whole_tree)
        }
        (Intent::ToggleExtent, Request::Reap { targets, all, .. }) if targets.is_empty() => {
            (["end all leftovers", "end only duplicates"], all)
        }
        _ => return None,
    })
}
