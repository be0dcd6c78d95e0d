//! Every unit of the host and every stray, the most urgent first.
//!
//! A stray is an orphan (a process in a service's cgroup that no longer descends from the main
//! process) or a leftover (a process that remains from an earlier run of its unit).
//!
//! An analysis runs in passes: the facts that one pass asks for are read, and it then runs again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::check_results::UnitFindings;
use super::unit_note::UnitNote;
use super::unit_summary::{Stray, UnitSummary};
use crate::host::UnitId;
use crate::output::doc::Tone;
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::tree::unit_view::{self, UnitView};

/// One unit in the overview.
#[derive(Debug)]
pub struct UnitRow {
    /// Shared with the previous overview if the unit has not changed.
    pub summary: Arc<UnitSummary>,
    /// The word or two beside the unit's name, such as "failed", and the unit's urgency.
    pub note: UnitNote,
}

impl UnitRow {
    /// Returns the unit's state and processes.
    pub fn view(&self) -> &UnitView {
        &self.summary.view
    }

    /// Returns the unit's name and manager.
    pub fn id(&self) -> &UnitId {
        &self.summary.view.id
    }

    /// Returns whether some process could not be classified as main, worker, orphan and so on. Any
    /// such process may be an orphan.
    pub fn has_unknown_roles(&self) -> bool {
        self.view().members.iter().any(|member| member.role == Role::Unknown)
    }

    /// Returns whether the unit is listed without a search. A stopped unit without processes is
    /// listed only if its note calls for attention, which any tone but `Dim` does.
    pub fn is_worth_listing(&self) -> bool {
        self.view().has_something_to_show() || self.note.tone != Tone::Dim
    }
}

/// The contents of the Units pane and the Orphans pane, before any search or sorting.
#[derive(Debug, Default)]
pub struct Overview {
    /// The units, by urgency.
    pub units: Vec<UnitRow>,
    /// The strays, in the order of their units.
    pub strays: Vec<Stray>,
}

impl Overview {
    /// Returns the overview of a host of which only this unit's processes have been read.
    pub fn preview(inquiry: &Inquiry, unit: &UnitId) -> Self {
        let summary = Arc::new(UnitSummary::new(inquiry, unit, &[]));
        Self { units: vec![UnitRow { summary, note: UnitNote::default() }], strays: Vec::new() }
    }

    /// Asks for the facts about the units that have no process, only so that those facts get read.
    ///
    /// The summaries of these units are never reused. Reading their facts first saves
    /// [`Self::updated`] several passes over all units.
    pub fn prefetch(&self, inquiry: &Inquiry) {
        let empty_units: Vec<&UnitId> = self
            .units
            .iter()
            .filter(|row| row.summary.load.processes == 0)
            .map(UnitRow::id)
            .filter(|id| inquiry.host.unit(id).is_some())
            .collect();
        unit_view::prefetch_views(inquiry, &empty_units);
    }

    /// Returns the overview of the host as it is now, reusing the summaries that still hold.
    ///
    /// `pinned` is the unit that `--unit` names, which is included even if systemd does not list
    /// it. `findings` gives a unit's warnings, or `None` if the unit has not been checked. The
    /// result is empty while facts remain to be read, since another pass will follow.
    pub fn updated(
        &self,
        inquiry: &Inquiry,
        pinned: Option<&UnitId>,
        findings: &dyn Fn(&UnitId) -> Option<UnitFindings>,
    ) -> Self {
        let host = inquiry.host;
        let mut listed = inquiry.listed_units();
        if let Some(pinned) = pinned
            && !listed.contains(&pinned)
        {
            listed.push(host.unit(pinned).map_or(pinned, |unit| &unit.id));
        }

        // These units hold the main or control process of another unit. Their summaries depend on
        // that other unit, so they are never reused.
        let foreign_leader_units = inquiry.units_holding_foreign_main_or_control();
        let reusable: FxHashMap<&UnitId, &Arc<UnitSummary>> = self
            .units
            .iter()
            .filter(|row| row.summary.is_current(host) && !foreign_leader_units.contains(&row.id()))
            .map(|row| (row.id(), &row.summary))
            .collect();
        let changed: Vec<&UnitId> =
            listed.iter().copied().filter(|id| !reusable.contains_key(id)).collect();
        unit_view::prefetch_views(inquiry, &changed);
        if !inquiry.has_no_needs() {
            return Self::default();
        }

        let mut units = Vec::with_capacity(listed.len());
        for id in listed {
            let summary = match reusable.get(id) {
                Some(summary) => Arc::clone(summary),
                None => Arc::new(UnitSummary::new(inquiry, id, &foreign_leader_units)),
            };
            units.push(UnitRow { note: UnitNote::for_unit(host, &summary, findings(id)), summary });
        }
        units.sort_by_key(|row| row.note.urgency);

        let strays = units.iter().flat_map(|row| &row.summary.strays).cloned().collect();
        Self { units, strays }
    }
}
