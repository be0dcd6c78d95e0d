//! What events will do to a host. systemd has no dry run, so this simulates it.
//!
//! The stages hand each other values. `propagation` builds each `transaction`, plays each `stop`, examines each `start`
//! and follows the consequences until nothing changes. A crash, a reload or a hang-up begins that with its `blows`. `ties` then looks at the processes that are left, and `fate`
//! and `comes_back` judge. Putting the `Effects` into words is for `wording`, and weighing them for `findings`.

pub mod affected;
pub mod blows;
pub mod boot;
pub mod comes_back;
pub mod duration;
pub mod effects;
pub mod fate;
pub mod host_action;
pub mod order;
mod propagation;
pub mod reload;
mod requirements;
pub mod scenario;
pub mod start;
pub mod stop;
pub mod ties;
pub mod transaction;

use crate::host::UnitId;
use crate::query::Inquiry;
use affected::Affected;
use comes_back::ComesBack;
use effects::{Effects, Named, Outcomes};
use fate::Evidence;
use scenario::{Action, Event, Scenario, WhatIf};
use ties::Ties;
use transaction::Rejection;

pub fn simulate(q: &Inquiry, events: &[Event], what_if: &WhatIf) -> Effects {
    let scenario = Scenario { events, what_if };
    for unit in events.iter().filter_map(Event::unit) {
        prefetch(q, unit);
    }
    let (affected, rejections) = propagation::propagate(q, scenario);
    let members = fate::members(q, scenario, &affected);
    // Nobody outlives a shutdown, so nobody has ties.
    let ties = if scenario.is_a_shutdown() {
        Ties::default()
    } else {
        ties::find(q, scenario, &affected, &members)
    };
    let is_rejected = rejections.iter().all(Option::is_some);
    let processes = fate::outcomes(
        &Evidence { q, scenario, affected: &affected, ties: &ties, is_rejected },
        members,
    );
    let has_jobs = events.iter().any(|event| matches!(event, Event::On(..)));
    let heeded = affected.units().iter().filter(|one| has_jobs && scenario.heeds(&one.unit));
    Effects {
        named: events
            .iter()
            .zip(rejections)
            .filter_map(|(event, rejection)| named(q, what_if, &affected, event, rejection))
            .collect(),
        also_named: Vec::new(),
        processes: Outcomes::new(processes),
        lose_ipc: ties.lose_ipc,
        host_actions: heeded.filter_map(|one| host_action::of(q, one)).collect(),
        stop_time: duration::of_stops(q, scenario, &affected),
        affected,
    }
}

/// Only whether systemd takes a restart, and whether the unit then runs.
pub fn foresee_restart(q: &Inquiry, unit: &UnitId) -> (Option<Rejection>, ComesBack) {
    let events = [Event::On(unit.clone(), Action::Restart)];
    let (affected, mut rejections) =
        propagation::propagate(q, Scenario { events: &events, what_if: &WhatIf::default() });
    (rejections.remove(0), comes_back::judge(q, unit, &events[0], &affected))
}

/// Asked for first, so that it is read in the same round as the dependencies.
fn prefetch(q: &Inquiry, unit: &UnitId) {
    q.tree(unit);
    q.loaded_kill_mode(unit);
}

fn named(
    q: &Inquiry,
    what_if: &WhatIf,
    affected: &Affected,
    event: &Event,
    rejection: Option<Rejection>,
) -> Option<Named> {
    let unit = event.unit()?;
    let kill_mode = what_if.kill_mode_of(q, unit);
    Some(Named {
        unit: unit.clone(),
        action: event.action(),
        kill_mode,
        instead_of: q.loaded_kill_mode(unit).filter(|loaded| Some(*loaded) != kill_mode),
        rejection,
        comes_back: comes_back::judge(q, unit, event, affected),
    })
}
