//! The input of a simulation: the events to simulate, and a `WhatIf` of changes to assume first.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::host::{FileKey, KillMode, Manager, Pid, UnitId, UnitKind};
use crate::query::{Inquiry, units};

/// Something that is done to a unit, or happens to it.
// clap shows the doc comment of a variant in `--help`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Display,
    EnumString,
    IntoStaticStr,
    clap::ValueEnum,
    Serialize,
    Deserialize,
)]
pub enum Action {
    #[strum(serialize = "restart")]
    #[serde(rename = "Restart")]
    Restart,
    #[strum(serialize = "stop")]
    #[serde(rename = "Stop")]
    Stop,
    #[strum(serialize = "reload")]
    #[serde(rename = "Reload")]
    Reload,
    /// The main process is killed
    #[strum(serialize = "crash")]
    #[serde(rename = "Crash")]
    Crash,
    /// The connection of a login session drops.
    #[value(skip)]
    #[strum(serialize = "logout")]
    #[serde(rename = "Logout")]
    Logout,
}

impl Action {
    /// Returns the actions that apply to the unit, the likeliest first.
    pub fn all_for(unit: &UnitId) -> &'static [Self] {
        if unit.is_login_session() {
            return &[Self::Logout, Self::Stop];
        }
        match unit.kind() {
            UnitKind::Scope => &[Self::Stop],
            UnitKind::Service => &[Self::Restart, Self::Stop, Self::Reload, Self::Crash],
            _ => &[Self::Restart, Self::Stop],
        }
    }

    /// Returns the likeliest action for the unit.
    pub fn usual_for(unit: &UnitId) -> Self {
        Self::all_for(unit)[0]
    }

    /// Returns whether the unit should be running after this action.
    pub fn expects_unit_up(self) -> bool {
        matches!(self, Self::Restart | Self::Reload | Self::Crash)
    }
}

/// One step of a simulation.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// An action on a unit, with everything that follows from it.
    On(UnitId, Action),
    /// Only the stop of this unit, whatever brings it about. The stop is never rejected, and
    /// reaches no other unit.
    StopAlone(UnitId),
    /// The host shuts down or reboots.
    Shutdown,
}

impl Event {
    /// Returns the unit that the event names, or `None` for a shutdown.
    pub fn unit(&self) -> Option<&UnitId> {
        match self {
            Self::On(unit, _) | Self::StopAlone(unit) => Some(unit),
            Self::Shutdown => None,
        }
    }

    /// Returns the event's action. A shutdown counts as a stop.
    pub fn action(&self) -> Action {
        match self {
            Self::On(_, action) => *action,
            Self::StopAlone(_) | Self::Shutdown => Action::Stop,
        }
    }
}

/// Changes to the host that a simulation assumes to have been made before the events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhatIf {
    /// A unit, and the KillMode to use in place of its loaded one.
    pub kill_mode: Option<(UnitId, KillMode)>,
    /// The processes that have been moved out of their units into new scopes, where the stops of
    /// those units do not reach them.
    pub moved: FxHashSet<Pid>,
    /// The pipes that are held open by a drain, a helper process that reads in place of a reader
    /// that has died.
    pub drained: FxHashSet<FileKey>,
    /// The units whose start limit counter has been reset.
    pub counters_reset: Vec<UnitId>,
}

impl WhatIf {
    /// Returns the KillMode to assume for the unit: the override if it has one, else the loaded
    /// one.
    pub fn kill_mode_of(&self, inquiry: &Inquiry, unit: &UnitId) -> Option<KillMode> {
        match &self.kill_mode {
            Some((overridden, mode)) if overridden == unit => Some(*mode),
            _ => units::loaded_kill_mode(inquiry, unit),
        }
    }
}

/// The events and the what-if of one simulation.
#[derive(Clone, Copy)]
pub(super) struct Scenario<'s> {
    pub events: &'s [Event],
    pub what_if: &'s WhatIf,
}

impl Scenario<'_> {
    /// Returns whether the unit's service manager is trusted, which means that one of the events
    /// addresses that manager. A shutdown addresses the system's manager.
    ///
    /// Only a trusted manager may influence the answer. A user's manager can be silent or lie, and
    /// must never change an answer about a system unit.
    pub fn trusts_manager_of(&self, unit: &UnitId) -> bool {
        self.events.iter().any(|event| {
            event.unit().map_or(Manager::System, |named| named.manager) == unit.manager
        })
    }

    /// Returns whether one of the events is a shutdown.
    pub fn is_shutdown(&self) -> bool {
        self.events.contains(&Event::Shutdown)
    }

    /// Runs `ask`, a question about `unit`. A fact that cannot be read makes the forecast
    /// incomplete (is a gap) only if the unit's manager is trusted.
    pub fn ignoring_gaps_if_untrusted<T>(
        &self,
        inquiry: &Inquiry,
        unit: &UnitId,
        ask: impl FnOnce() -> T,
    ) -> T {
        if self.trusts_manager_of(unit) { ask() } else { inquiry.ignoring_gaps(ask) }
    }
}
