//! What to simulate: events, on the host as it is or as a plan would leave it.

use rustc_hash::FxHashSet;
use strum::{Display, EnumString, IntoStaticStr};

use crate::host::{FileKey, KillMode, Pid, UnitId, UnitKind};
use crate::query::Inquiry;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr, clap::ValueEnum,
)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Restart,
    Stop,
}

impl Action {
    /// A scope can only be stopped.
    pub fn usual_for(unit: &UnitId) -> Self {
        if unit.kind() == UnitKind::Scope {
            Self::Stop
        } else {
            Self::Restart
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// What `systemctl restart` or `systemctl stop` asks for.
    Job(UnitId, Action),
    /// The unit's own stop, whatever brings it about: no refusal, and no other unit.
    StopAlone(UnitId),
}

impl Event {
    pub fn unit(&self) -> &UnitId {
        match self {
            Self::Job(unit, _) | Self::StopAlone(unit) => unit,
        }
    }

    pub fn action(&self) -> Action {
        match self {
            Self::Job(_, action) => *action,
            Self::StopAlone(_) => Action::Stop,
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
}

impl WhatIf {
    /// The KillMode that is asked about, or else the loaded one.
    pub fn kill_mode_of(&self, q: &Inquiry, unit: &UnitId) -> Option<KillMode> {
        match &self.kill_mode {
            Some((changed, mode)) if changed == unit => Some(*mode),
            _ => q.loaded_kill_mode(unit),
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
        self.events
            .iter()
            .any(|event| event.unit().manager == unit.manager)
    }

    /// Asks about a unit. What its manager withholds is a gap only if that manager has a say.
    pub fn ask_about<T>(&self, q: &Inquiry, unit: &UnitId, ask: impl FnOnce() -> T) -> T {
        if self.heeds(unit) {
            ask()
        } else {
            q.optional(ask)
        }
    }
}
