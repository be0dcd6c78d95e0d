//! What the screen is showing.
//!
//! The refresher is the background thread that reads and analyses the host. The screen sends it a
//! `Focus`, so that it analyses in depth only what is visible. A forecast is the simulation of an
//! event, an `Action` such as a restart, on the selected unit.

use super::sorting::Sorting;
use crate::forecast::scenario::Action;
use crate::host::{Pid, UnitId};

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
    /// The order of the list of units, which [`Page::Slices`] follows too.
    pub unit_sorting: Sorting,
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
    /// A service file that would run the process as a service of its own.
    ServiceFile(Pid),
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
    /// The units as a tree of slices.
    Slices,
}

/// Returns the event to forecast for a unit: the chosen event if it can happen to the unit, and
/// otherwise the unit's usual event.
pub fn action_to_forecast(unit: &UnitId, chosen: Option<Action>) -> Action {
    match chosen {
        Some(action) if Action::all_for(unit).contains(&action) => action,
        _ => Action::usual_for(unit),
    }
}
