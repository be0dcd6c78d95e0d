//! Simulates what systemd will do to a host, since systemd has no dry run for a job.
//!
//! `simulate` takes events, such as the restart of a unit, and returns their `Effects`. The result
//! is plain data: `impact` puts it into words and decides what deserves a warning. A `WhatIf` lists
//! changes to assume beforehand, such as processes that have been moved out of their unit.
//!
//! # Stages
//!
//! Each stage imports only those above it in this table. `edges` holds helpers for all of them.
//!
//! | Stage            | Takes                           | Gives                                  |
//! |------------------|---------------------------------|----------------------------------------|
//! | `scenario`       | (types only)                    | The events and the what-if             |
//! | `exec_effects`   | An Exec line                    | The processes that it signals          |
//! | `direct_effects` | (types only)                    | What an event itself does to a process |
//! | `transaction`    | A unit and a job                | systemd's jobs, or a `JobRejection`    |
//! | `stop`           | A unit                          | Each process's signals, and the time   |
//! | `start`          | A unit, and the dead processes  | The problems that its start will have  |
//! | `reload`         | A unit                          | The direct effects of its reload       |
//! | `boot`           | The units on disk               | What runs after a reboot               |
//! | `affected`       | (types only)                    | The record that `propagation` fills    |
//! | `requirements`   | The units that start again      | Their own and their inherited problems |
//! | `propagation`    | The events                      | Every unit that they reach             |
//! | `order`          | What several jobs each reach    | The order in which to request them     |
//! | `duration`       | The stops                       | How long they take together            |
//! | `host_action`    | An affected unit                | Its FailureAction= or similar action   |
//! | `risks`          | The affected units              | What may end each surviving process    |
//! | `fate`           | The stops and the risks         | Whether each process dies or survives  |
//! | `comes_back`     | A named unit, and its start     | Whether the unit runs afterwards       |
//! | `effects`        | (types only)                    | The whole result                       |
//!
//! `propagation` repeats `transaction`, `stop` and `requirements` until nothing changes. Every
//! later stage runs once. `boot` and `order` are called on their own, and not by `simulate`.
//!
//! # Proof values
//!
//! Good news is given only when every fact that it depends on has been read. `Fate::Survives`,
//! `ComesBack::Yes` and `ReturnsAtBoot::Yes` therefore each hold a value with a private field:
//! `SurvivalProof`, `ComesBackProof` and `BootProof`. Each is made in one place, the `judge`
//! function of its own module, and only if no check found a problem or ran into a gap (a fact that
//! could not be read).

pub mod affected;
pub mod boot;
pub mod comes_back;
pub mod direct_effects;
pub mod duration;
mod edges;
pub mod effects;
pub mod exec_effects;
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
use crate::query::{Inquiry, units};
use affected::AffectedUnits;
use comes_back::ComesBack;
use effects::{Effects, NamedUnit, ProcessOutcomes};
use fate::FateEvidence;
use risks::Risks;
use scenario::{Action, Event, Scenario, WhatIf};
use transaction::JobRejection;

/// Returns what the events will do, in their order, to the host as `what_if` changes it.
pub fn simulate(inquiry: &Inquiry, events: &[Event], what_if: &WhatIf) -> Effects {
    let scenario = Scenario { events, what_if };
    for unit in events.iter().filter_map(Event::unit) {
        prefetch(inquiry, unit);
    }
    let (affected, rejections) = propagation::propagate(inquiry, scenario);

    let members = fate::members(inquiry, scenario, &affected);
    let risks = if scenario.is_shutdown() {
        // No process survives a shutdown, so none is merely at risk.
        Risks::default()
    } else {
        risks::find(inquiry, scenario, &affected, &members)
    };
    let is_rejected = rejections.iter().all(Option::is_some);
    let evidence =
        FateEvidence { inquiry, scenario, affected: &affected, risks: &risks, is_rejected };
    let outcomes = fate::outcomes(&evidence, members);

    let named = events
        .iter()
        .zip(rejections)
        .filter_map(|(event, rejection)| named_unit(inquiry, what_if, &affected, event, rejection))
        .collect();
    Effects {
        named,
        also_named: Vec::new(),
        processes: ProcessOutcomes::new(outcomes),
        ipc_losses: risks.ipc_losses,
        host_actions: host_action::find(inquiry, scenario, &affected),
        stop_time: duration::stop_time(inquiry, scenario, &affected),
        affected,
    }
}

/// Returns why systemd would reject a restart of the unit, if it would, and whether the unit runs
/// afterwards. This is cheaper than `simulate`, because it does not judge each process.
pub fn simulate_restart(inquiry: &Inquiry, unit: &UnitId) -> (Option<JobRejection>, ComesBack) {
    let events = [Event::On(unit.clone(), Action::Restart)];
    let scenario = Scenario { events: &events, what_if: &WhatIf::default() };
    let (affected, mut rejections) = propagation::propagate(inquiry, scenario);
    // `rejections` has one entry for each event.
    (rejections.remove(0), comes_back::judge(inquiry, unit, &events[0], &affected))
}

/// Asks for the unit's processes and KillMode only to have them read. Facts are read in batches,
/// and these then join the batch that reads the unit's dependencies.
fn prefetch(inquiry: &Inquiry, unit: &UnitId) {
    inquiry.tree(unit);
    units::loaded_kill_mode(inquiry, unit);
}

/// Returns the result of an event for the unit that it names, or `None` for a shutdown.
fn named_unit(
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
        overridden_kill_mode: units::loaded_kill_mode(inquiry, unit)
            .filter(|loaded| Some(*loaded) != kill_mode),
        rejection,
        comes_back: comes_back::judge(inquiry, unit, event, affected),
    })
}
