//! What to simulate: events, on the host as it is or as a plan would leave it.

use rustc_hash::FxHashSet;
use strum::{Display, EnumString, IntoStaticStr};

use crate::host::{FileKey, KillMode, Manager, Pid, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::activity;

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
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Action {
    #[strum(serialize = "restart")]
    Restart,
    #[strum(serialize = "stop")]
    Stop,
    #[strum(serialize = "reload")]
    Reload,
    /// The main process is killed
    #[strum(serialize = "crash")]
    Crash,
    /// Of a login session: its connection drops.
    #[value(skip)]
    #[strum(serialize = "logout")]
    Logout,
}

impl Action {
    /// What can happen to this unit, the likeliest first.
    pub fn all_for(unit: &UnitId) -> &'static [Self] {
        match unit.kind() {
            _ if unit.is_login_session() => &[Self::Logout, Self::Stop],
            UnitKind::Scope => &[Self::Stop],
            UnitKind::Service => &[Self::Restart, Self::Stop, Self::Reload, Self::Crash],
            _ => &[Self::Restart, Self::Stop],
        }
    }

    pub fn usual_for(unit: &UnitId) -> Self {
        Self::all_for(unit)[0]
    }

    /// Whether the unit should run afterwards.
    pub fn keeps_it_up(self) -> bool {
        matches!(self, Self::Restart | Self::Reload | Self::Crash)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    On(UnitId, Action),
    /// The unit's own stop, whatever brings it about: no refusal, and no other unit.
    StopAlone(UnitId),
    Shutdown,
}

impl Event {
    pub fn unit(&self) -> Option<&UnitId> {
        match self {
            Self::On(unit, _) | Self::StopAlone(unit) => Some(unit),
            Self::Shutdown => None,
        }
    }

    pub fn action(&self) -> Action {
        match self {
            Self::On(_, action) => *action,
            Self::StopAlone(_) | Self::Shutdown => Action::Stop,
        }
    }
}

/// How the host would differ by the time of the events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhatIf {
    pub kill_mode: Option<(UnitId, KillMode)>,
    pub moved: FxHashSet<Pid>,
    /// The pipes that a drain holds open.
    pub drained: FxHashSet<FileKey>,
    /// The units whose start counter is reset first.
    pub counters_reset: Vec<UnitId>,
}

impl WhatIf {
    /// The KillMode that is asked about, or else the loaded one.
    pub fn kill_mode_of(&self, inquiry: &Inquiry, unit: &UnitId) -> Option<KillMode> {
        match &self.kill_mode {
            Some((changed, mode)) if changed == unit => Some(*mode),
            _ => activity::loaded_kill_mode(inquiry, unit),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Scenario<'s> {
    pub events: &'s [Event],
    pub what_if: &'s WhatIf,
}

impl Scenario<'_> {
    /// Whether this unit's manager has a say. A user's manager, silent or lying, never changes an answer about a
    /// system unit.
    pub fn heeds(&self, unit: &UnitId) -> bool {
        self.events.iter().any(|event| {
            event.unit().map_or(Manager::System, |named| named.manager) == unit.manager
        })
    }

    pub fn is_a_shutdown(&self) -> bool {
        self.events.contains(&Event::Shutdown)
    }

    /// Asks about a unit. What its manager withholds is a gap only if that manager has a say.
    pub fn ask_about<T>(&self, inquiry: &Inquiry, unit: &UnitId, ask: impl FnOnce() -> T) -> T {
        if self.heeds(unit) { ask() } else { inquiry.optional(ask) }
    }
}
