//! Marking units and processes, for an action on several.

use super::app::{App, Pane};
use crate::impact::stale::is_cured_by_a_restart;
use crate::output::doc::Tone;

impl App {
    pub(super) fn mark_unit(&mut self) {
        if let Some(unit) = self.unit.key.clone()
            && !self.marked_units.remove(&unit)
        {
            self.marked_units.insert(unit);
        }
        self.unit.step(1);
    }

    pub(super) fn mark_stale_units(&mut self) {
        let checked = &self.model.checked;
        let stale = checked
            .findings
            .iter()
            .filter(|finding| is_cured_by_a_restart(&self.model.host, finding));
        self.marked_units = stale.filter_map(|finding| finding.unit.clone()).collect();
        self.notice = match (self.marked_units.is_empty(), checked.is_complete) {
            (false, true) => None,
            (true, true) => Some((
                Tone::Plain,
                "No unit is known to run old code that its restart would replace.".into(),
            )),
            (_, false) => Some((
                Tone::Warn,
                "Not every unit has been checked, so more may run old code.".into(),
            )),
        };
    }

    pub(super) fn mark(&mut self) {
        let selected = self.selected_processes().into_iter();
        let ids: Vec<_> = selected.filter_map(|pid| self.model.host.process(pid)?.id()).collect();
        if ids.is_empty() || !matches!(self.pane, Pane::Members | Pane::Orphans) {
            self.notice = Some((
                Tone::Warn,
                "Select a process first: Tab goes to the members and the orphans.".into(),
            ));
            return;
        }
        for id in ids {
            if !self.marked.remove(&id) {
                self.marked.insert(id);
            }
        }
        if self.pane == Pane::Members {
            self.member.step(1);
        } else {
            self.orphan.step(1);
        }
    }
}
