//! The `restart-kills-orphans` rule: the unit's next stop or restart, whenever it comes, would end
//! processes that somebody would miss.
//!
//! Those are *orphans*, which are in the unit's cgroup but no longer descend from its main process,
//! and *leftovers* from an earlier run. A *companion* is the unit that `unitscope protect` installs
//! to move such processes out before each stop.

use rustc_hash::FxHashSet;

use crate::check::checked_unit::CheckedUnit;
use crate::check::evidence::kill_mode_source;
use crate::forecast::scenario::{Action, WhatIf};
use crate::host::Pid;
use crate::impact::findings::restart_kills_orphans;
use crate::impact::{self, victims};
use crate::output::finding::Finding;
use crate::query::protection::{Protection, protection};

/// Returns a finding if the unit's stop ends such processes, and no companion would move them out
/// first.
pub(super) fn check(checked: &CheckedUnit) -> Option<Finding> {
    let CheckedUnit { inquiry, unit, .. } = *checked;
    let stop = checked.next_stop()?;
    let targeted: FxHashSet<Pid> = stop
        .processes
        .iter()
        .filter(|process| process.is_targeted())
        .map(|process| process.pid)
        .collect();

    let mut victims = victims::in_unit(inquiry, unit, |pid| targeted.contains(&pid));
    if !victims.is_empty() && protection(inquiry, unit) == Protection::Works {
        let rescued = impact::protection::roots_to_rescue(inquiry, unit, &WhatIf::default());
        victims.retain(|root| !rescued.contains(root));
    }
    // Nobody restarts a login session, and `logout-kills` reports what its end does.
    if victims.is_empty() || Action::usual_for(unit) == Action::Logout {
        return None;
    }

    let finding = restart_kills_orphans::finding(inquiry, unit, &victims, "A stop or restart");
    Some(finding.details(kill_mode_source(inquiry, unit)))
}
