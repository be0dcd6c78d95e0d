//! What the screen shows at one moment, and what it asks to have analysed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::findings_cache::CheckResults;
use super::overview::Overview;
use super::pages::{self, Page};
use super::sorting::Sorting;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::Action;
use crate::host::{Host, Pid, UnitId};
use crate::impact::job::Forecast;
use crate::output::doc::Doc;
use crate::query::activity;
use crate::query::{Inquiry, Unread};
use crate::tree::process;

/// With fewer processes every command line is read, so that none has to be waited for when the selection moves.
const FEW_PROCESSES: usize = 3000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Focus {
    pub unit: Option<UnitId>,
    pub action: Option<Action>,
    /// The units of the orphans on screen. Only those get a full forecast.
    pub orphan_units: Vec<UnitId>,
    pub process: Option<Pid>,
    pub page: Option<Page>,
    /// What `Page::Why` asks about.
    pub why_subject: Option<String>,
    pub unit_sorting: Sorting,
    pub searches: bool,
    pub searches_ports: bool,
    pub shows_findings: bool,
    pub is_paused: bool,
}

/// The chosen event, unless it cannot happen to this unit.
pub fn action_for(unit: &UnitId, chosen: Option<Action>) -> Action {
    chosen
        .filter(|action| Action::all_for(unit).contains(action))
        .unwrap_or_else(|| Action::usual_for(unit))
}

/// What is analysed in depth for the `Focus`.
#[derive(Debug, Default)]
pub struct SelectionDetails {
    pub focus: Focus,
    pub forecast: Option<Forecast>,
    /// Of the selected unit.
    pub standing: Vec<String>,
    pub details: Doc,
    pub page: Doc,
}

#[derive(Debug, Default)]
pub struct ViewModel {
    pub host: Host,
    pub overview: Arc<Overview>,
    pub checked: Arc<CheckResults>,
    /// How many units have been checked, of how many, and how many seconds ago the oldest was.
    pub coverage: (usize, usize, u64),
    pub selection_details: SelectionDetails,
    /// Of the orphans in sight.
    pub fates: FxHashMap<Pid, FateKind>,
    pub unread: Vec<Unread>,
    /// Only the selected unit's processes have been read so far, and nothing from systemd.
    pub is_a_preview: bool,
}

pub fn closeup(inquiry: &Inquiry, focus: &Focus, overview: &Overview) -> SelectionDetails {
    let unit = focus.unit.as_ref();
    let forecast = unit.map(|unit| Forecast::of_job(inquiry, unit, action_for(unit, focus.action)));
    // The rest of the screen has its own way to say "unknown".
    inquiry.optional(|| {
        for member in unit.iter().flat_map(|unit| inquiry.tree(unit).members.clone()) {
            inquiry.command(member.pid);
            inquiry.descriptors(member.pid);
        }
        if focus.searches || inquiry.host.processes.len() < FEW_PROCESSES {
            let members = inquiry.host.processes.values().filter(|process| process.is_member());
            inquiry.prefetch_names(members.map(|process| process.pid));
        }
        if focus.searches_ports {
            inquiry.holders();
        }
        SelectionDetails {
            focus: focus.clone(),
            standing: unit.map(|unit| activity::standing(inquiry, unit)).unwrap_or_default(),
            details: focus
                .process
                .map(|pid| process::details(inquiry, pid, forecast.as_ref()))
                .unwrap_or_default(),
            page: pages::open(inquiry, focus, overview, forecast.as_ref()),
            forecast,
        }
    })
}
