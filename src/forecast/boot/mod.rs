//! What runs after a reboot. `pulls` follows the dependencies from default.target as the disk has them, `units` examines
//! each start, and `processes` tells a unit's own from those that only happen to live in it.

pub mod dependencies;
mod processes;
mod units;

use rustc_hash::FxHashMap;
use strum::{Display, IntoStaticStr};

use super::start::{Doubt, Obstacle};
use crate::host::{Pid, UnitId};
use crate::query::{Gap, Inquiry};
use crate::text::Text;
use units::BootSimulation;

#[derive(Clone, Debug, PartialEq, Display, IntoStaticStr)]
pub enum ReturnsAtBoot {
    #[strum(serialize = "yes")]
    Yes(BootProof),
    #[strum(serialize = "on-demand")]
    OnDemand(BootActivator),
    #[strum(serialize = "no")]
    No(WhyLost),
    #[strum(serialize = "unknown")]
    Unknown(BootUncertainty),
}

/// Proof that the boot pulls it in and every check of its start was clear. Only this module can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct BootProof(());

#[derive(Clone, Debug, PartialEq)]
pub enum BootActivator {
    /// A socket, timer or path, or a unit that one of those starts.
    Unit(UnitId),
    Bus,
    Login,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WhyLost {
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
pub enum BootUncertainty {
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
pub struct BootForecast {
    /// Each unit that is up now, in the order of their names.
    pub units: Vec<(UnitId, ReturnsAtBoot)>,
    /// The daemons and triggers that are down now, and start.
    pub starters: Vec<UnitId>,
    /// Where a process differs from its unit.
    exceptions: FxHashMap<Pid, ReturnsAtBoot>,
    position: FxHashMap<UnitId, usize>,
}

impl BootForecast {
    pub fn of_unit(&self, unit: &UnitId) -> Option<&ReturnsAtBoot> {
        self.position.get(unit).map(|index| &self.units[*index].1)
    }

    pub fn of_process(&self, pid: Pid, unit: &UnitId) -> Option<&ReturnsAtBoot> {
        self.exceptions.get(&pid).or_else(|| self.of_unit(unit))
    }
}

pub fn foresee(inquiry: &Inquiry) -> BootForecast {
    inquiry.reach_user_managers();
    let mut boots = BootSimulation::new(inquiry);
    let mut comeback = BootForecast::default();
    for unit in inquiry.host.sorted_units() {
        let is_up = inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down());
        if !unit.members.is_empty() || is_up && unit.id.kind().is_expected_to_run() {
            comeback.position.insert(unit.id.clone(), comeback.units.len());
            comeback.units.push((unit.id.clone(), boots.returns(&unit.id)));
        }
    }
    comeback.starters = boots.starters();
    if inquiry.is_settled() {
        for (unit, _) in &comeback.units {
            processes::add_exceptions(inquiry, unit, &mut comeback.exceptions);
        }
    }
    comeback
}
