//! What events will do to a host. systemd has no dry run, so this simulates it.
//!
//! The stages hand each other values. `propagation` builds each `transaction`, plays each `stop`, examines each `start`
//! and follows the consequences until nothing changes. A crash, a reload or a hang-up begins that with its `blows`. `ties` then looks at the processes that are left, and `fate`
//! and `comes_back` judge. Putting the `Effects` into words is for `wording`, and weighing them for `findings`.

pub mod affected;
pub mod boot;
pub mod comes_back;
pub mod direct_effects;
pub mod duration;
pub mod effects;
pub mod fate;
pub mod host_action;
pub mod order;
mod propagation;
pub mod reload;
mod requirements;
pub mod risks;
pub mod scenario;
pub mod start;
pub mod stop;
pub mod transaction;

use crate::host::UnitId;
use crate::query::Inquiry;
use crate::query::activity;
use affected::AffectedUnits;
use comes_back::ComesBack;
use effects::{Effects, NamedUnit, ProcessOutcomes};
use fate::FateEvidence;
use risks::Risks;
use scenario::{Action, Event, Scenario, WhatIf};
use transaction::JobRejection;

pub fn simulate(inquiry: &Inquiry, events: &[Event], what_if: &WhatIf) -> Effects {
    let scenario = Scenario { events, what_if };
    for unit in events.iter().filter_map(Event::unit) {
        prefetch(inquiry, unit);
    }
    let (affected, rejections) = propagation::propagate(inquiry, scenario);
    let members = fate::members(inquiry, scenario, &affected);
    // Nobody outlives a shutdown, so nobody has ties.
    let ties = if scenario.is_a_shutdown() {
        Risks::default()
    } else {
        risks::find(inquiry, scenario, &affected, &members)
    };
    let is_rejected = rejections.iter().all(Option::is_some);
    let processes = fate::outcomes(
        &FateEvidence { inquiry, scenario, affected: &affected, risks: &ties, is_rejected },
        members,
    );
    let has_jobs = events.iter().any(|event| matches!(event, Event::On(..)));
    let heeded = affected.units().iter().filter(|one| has_jobs && scenario.heeds(&one.unit));
    Effects {
        named: events
            .iter()
            .zip(rejections)
            .filter_map(|(event, rejection)| named(inquiry, what_if, &affected, event, rejection))
            .collect(),
        also_named: Vec::new(),
        processes: ProcessOutcomes::new(processes),
        lose_ipc: ties.lose_ipc,
        host_actions: heeded.filter_map(|one| host_action::of(inquiry, one)).collect(),
        stop_time: duration::of_stops(inquiry, scenario, &affected),
        affected,
    }
}

/// Only whether systemd takes a restart, and whether the unit then runs.
pub fn foresee_restart(inquiry: &Inquiry, unit: &UnitId) -> (Option<JobRejection>, ComesBack) {
    let events = [Event::On(unit.clone(), Action::Restart)];
    let (affected, mut rejections) =
        propagation::propagate(inquiry, Scenario { events: &events, what_if: &WhatIf::default() });
    (rejections.remove(0), comes_back::judge(inquiry, unit, &events[0], &affected))
}

/// Asked for first, so that it is read in the same round as the dependencies.
fn prefetch(inquiry: &Inquiry, unit: &UnitId) {
    inquiry.tree(unit);
    activity::loaded_kill_mode(inquiry, unit);
}

fn named(
    inquiry: &Inquiry,
    what_if: &WhatIf,
    affected: &AffectedUnits,
    event: &Event,
    rejection: Option<JobRejection>,
) -> Option<NamedUnit> {
    let unit = event.unit()?;
    let kill_mode = what_if.kill_mode_of(inquiry, unit);
    Some(NamedUnit {
        unit: unit.clone(),
        action: event.action(),
        kill_mode,
        instead_of: activity::loaded_kill_mode(inquiry, unit)
            .filter(|loaded| Some(*loaded) != kill_mode),
        rejection,
        comes_back: comes_back::judge(inquiry, unit, event, affected),
    })
}
