//! What the screen is showing.
//!
//! The refresher is the background thread that reads and analyses the host. The screen sends it a
//! `Focus`, so that it analyses in depth only what is visible. A forecast is the simulation of an
//! event, an `Action` such as a restart, on the selected unit.

use crate::forecast::scenario::Action;
use crate::host::{Host, Pid, UnitId};

/// The part of the screen's state that decides what the refresher reads and works out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Focus {
    /// The selected unit.
    pub unit: Option<UnitId>,
    /// The event that the operator chose to forecast. `None` stands for the unit's usual event: a
    /// restart, or for a scope a stop, or for a login session a logout.
    pub chosen_action: Option<Action>,
    /// The units of the visible rows in the pane of orphans (detached processes). Only for these
    /// units does the refresher work out whether a restart would kill the orphans.
    pub orphan_units: Vec<UnitId>,
    /// The selected process, if the screen has room for its details.
    pub process: Option<Pid>,
    /// The page that is open in a dialog.
    pub page: Option<Page>,
    /// The name of the unit or program that [`Page::Why`] asks about, while that page is open.
    pub why_subject: Option<String>,
    /// Whether there is a search, which needs the command line of every process.
    pub is_searching: bool,
    /// Whether the search is for a number, which needs the ports of every process.
    pub is_searching_ports: bool,
    /// Whether the list of warnings is open, in which case the checks for them get more time.
    pub shows_findings: bool,
    /// Whether the operator has paused the reading of the host.
    pub is_paused: bool,
}

/// A document in a dialog that the refresher keeps up to date while the dialog is open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    /// The details of a process.
    Details(Pid),
    /// The selected unit's forecast in full.
    Forecast,
    /// The selected unit's forecast under each `KillMode=`.
    KillModes,
    /// The selected unit's file and drop-ins.
    UnitFiles,
    /// The journal of a process, or for `None` of the selected unit.
    Log(Option<Pid>),
    /// Why a unit or a program last ended.
    Why,
    /// The forecast of a logout.
    Logout,
    /// The forecast of a reboot.
    Reboot,
}

/// Returns the event to forecast while a unit is selected: the chosen event if it can happen to the
/// unit, and otherwise the unit's usual event.
///
/// For a scope that a move has made, the usual event is that of the unit which its processes came
/// from, since the operator wants to know whether they are now safe from that.
pub fn event_to_forecast<'h>(
    host: &'h Host,
    unit: &'h UnitId,
    chosen: Option<Action>,
) -> (&'h UnitId, Action) {
    if let Some(action) = chosen.filter(|action| Action::all_for(unit).contains(action)) {
        return (unit, action);
    }
    let rescue = host.known_rescues().find(|rescue| rescue.scope == *unit);
    let origin = rescue.and_then(|rescue| rescue.origins.first()).map(|origin| &origin.unit);
    let subject = origin.unwrap_or(unit);
    (subject, Action::usual_for(subject))
}
