//! What runs after a reboot. `pulls` follows the dependencies from default.target as the disk has them, `units` examines
//! each start, and `processes` tells a unit's own from those that only happen to live in it.

mod processes;
mod pulls;
mod units;

use rustc_hash::FxHashMap;
use strum::{Display, IntoStaticStr};

use super::start::{Doubt, Obstacle};
use crate::host::{Pid, UnitId};
use crate::query::{Gap, Inquiry};
use crate::text::Text;
use units::Boots;

#[derive(Clone, Debug, PartialEq, Display, IntoStaticStr)]
pub enum Returns {
    #[strum(serialize = "yes")]
    Yes(Checked),
    #[strum(serialize = "on-demand")]
    OnDemand(Demand),
    #[strum(serialize = "no")]
    No(Loss),
    #[strum(serialize = "unknown")]
    Unknown(Unsure),
}

/// Proof that the boot pulls it in and every check of its start was clear. Only this module can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct Checked(());

#[derive(Clone, Debug, PartialEq)]
pub enum Demand {
    /// A socket, timer or path, or a unit that one of those starts.
    Unit(UnitId),
    Bus,
    Login,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    /// An orphan or a leftover.
    Stray,
    /// Its unit ran it for somebody, as cron does.
    Errand,
    Session,
    Rescued,
    Scope,
    Transient,
    Masked,
    NoFile,
    NotPulledIn,
    /// Its user's manager does not start at boot.
    NotLingering,
    Fails(Obstacle),
    Requires(UnitId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unsure {
    Unread(Gap),
    Open(Doubt),
    FilesChanged,
    /// Its start needs this, and a reboot removes it.
    Volatile(Text),
    Conflicts(UnitId),
    Requires(UnitId),
    /// A container or a virtual machine.
    RuntimeDecides,
    /// A package's unit that cannot be enabled, and so is meant to be started by some program.
    StartedByAProgram,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comeback {
    /// Each unit that is up now, in the order of their names.
    pub units: Vec<(UnitId, Returns)>,
    /// The daemons and triggers that are down now, and start.
    pub starters: Vec<UnitId>,
    /// Where a process differs from its unit.
    exceptions: FxHashMap<Pid, Returns>,
    position: FxHashMap<UnitId, usize>,
}

impl Comeback {
    pub fn of_unit(&self, unit: &UnitId) -> Option<&Returns> {
        self.position.get(unit).map(|index| &self.units[*index].1)
    }

    pub fn of_process(&self, pid: Pid, unit: &UnitId) -> Option<&Returns> {
        self.exceptions.get(&pid).or_else(|| self.of_unit(unit))
    }
}

pub fn foresee(q: &Inquiry) -> Comeback {
    q.reach_user_managers();
    let mut boots = Boots::new(q);
    let mut comeback = Comeback::default();
    for unit in q.host.sorted_units() {
        let is_up = q.listed_state(unit).is_some_and(|state| !state.active.is_down());
        if !unit.members.is_empty() || is_up && unit.id.kind().is_expected_to_run() {
            comeback.position.insert(unit.id.clone(), comeback.units.len());
            comeback.units.push((unit.id.clone(), boots.returns(&unit.id)));
        }
    }
    comeback.starters = boots.starters();
    if q.is_settled() {
        for (unit, _) in &comeback.units {
            processes::add_exceptions(q, unit, &mut comeback.exceptions);
        }
    }
    comeback
}
