//! Finds the processes that a restart, stop or reload has ended, and the surprises among them:
//! those whose fate differs from the `Expectation` that was noted before the job.
//!
//! The processes are checked twice: just after the job, and again a few seconds later, when the
//! verification ends. `why::natural_ends` says which ends do not count against the job.

use rustc_hash::FxHashSet;

use super::expectation::{Expectation, ExpectedFate, ExpectedProcess};
use crate::actions::common::actor::Actor;
use crate::actions::common::ended_processes::record_ended;
use crate::actions::common::result::{SubjectState, Surprise};
use crate::collect::liveness::is_alive;
use crate::forecast::scenario::Action;
use crate::host::{LossOccasion, Pid, UnitId};
use crate::query::daemons::DaemonKind;
use crate::query::losses::disproved_by_stop;
use crate::store::journal_record::ProcessRecord;
use crate::store::losses;
use crate::why::loss_list;
use crate::why::natural_ends::{GoneProcess, has_ended_naturally};

/// Returns the processes of the expectation that are gone now.
pub fn gone_now(expectation: &Expectation) -> FxHashSet<Pid> {
    let ids = expectation.processes.iter().map(|process| process.record.id());
    ids.filter(|id| !is_alive(*id)).map(|id| id.pid).collect()
}

/// Records each process that the job has ended, and returns the surprises among the processes.
/// `gone_with_job` holds the processes that were gone at the first check, and `named` is the job's
/// unit.
pub fn compare_processes(
    actor: &mut Actor,
    expectation: &Expectation,
    gone_with_job: &FxHashSet<Pid>,
    named: &UnitId,
) -> Vec<Surprise> {
    let gone = gone_now(expectation);
    let (gone, running): (Vec<&ExpectedProcess>, Vec<&ExpectedProcess>) =
        expectation.processes.iter().partition(|process| gone.contains(&process.record.pid));
    actor.collector.refresh();
    let ended: Vec<&ExpectedProcess> = actor.query_host(|inquiry| {
        let mut ended = gone.clone();
        ended.retain(|process| {
            let gone = GoneProcess {
                record: &process.record,
                daemon: process.daemon,
                ancestors: &process.ancestors,
                may_be_short_task: process.may_be_short_task,
                is_involved: process.is_involved,
                is_rescued: process.is_rescued,
                outlived_event: !gone_with_job.contains(&process.record.pid),
                event_began_at_tick: expectation.asked_at_tick,
            };
            process.fate != ExpectedFate::Lives || !has_ended_naturally(inquiry, &gone)
        });
        ended
    });

    let containers: Vec<String> = actor.query_host(|inquiry| {
        inquiry.containers().iter().map(|container| container.name.to_unicode()).collect()
    });
    let is_running_again = |process: &ExpectedProcess| {
        process.record.container.as_ref().is_some_and(|name| containers.contains(name))
    };

    let mut surprises = Vec::new();
    let mut foreseen_losses = Vec::new();
    for process in &ended {
        if process.fate == ExpectedFate::Lives {
            surprises.push(surprise(process, SubjectState::Survives, SubjectState::Dies));
        } else if process.is_container_due_back {
            if !is_running_again(process) {
                surprises.push(surprise(process, SubjectState::Up, SubjectState::Down));
            }
        } else if process.daemon.is_some() && !process.ends_with_unit {
            foreseen_losses.push(process.record.label());
        }
    }
    for process in running.iter().filter(|process| process.fate == ExpectedFate::Ends) {
        surprises.push(surprise(process, SubjectState::Dies, SubjectState::Survives));
    }

    actor.result.foreseen_losses = foreseen_losses;
    actor.result.ended = ended.iter().map(|process| process.record.pid).collect();
    let records: Vec<ProcessRecord> = ended
        .iter()
        .map(|process| ProcessRecord {
            is_foreign: process.daemon.is_some()
                && !process.ends_with_unit
                && process.record.unit != Some(named.to_string()),
            ..process.record.clone()
        })
        .collect();
    record_ended(actor, Some(named), &records);
    if expectation.action != Action::Reload {
        remember_surprises(actor, expectation, named, &ended, gone_with_job);
    }
    surprises
}

/// Notes the daemons that ended with the job against the forecast, so that the next forecast warns
/// of them. A daemon that a warning has named again stays on the list.
fn remember_surprises(
    actor: &mut Actor,
    expectation: &Expectation,
    named: &UnitId,
    ended: &[&ExpectedProcess],
    gone_with_job: &FxHashSet<Pid>,
) {
    let clock = actor.host().clock;
    let asked_at = clock.to_real(expectation.asked_at);
    let unexplained = ended.iter().filter(|process| {
        process.daemon.is_some()
            && (process.fate == ExpectedFate::Lives || process.ended_with_last_stop)
            && gone_with_job.contains(&process.record.pid)
    });
    let new_losses: Vec<_> = unexplained
        .filter_map(|process| {
            let was_main = process.daemon == Some(DaemonKind::Main);
            let mut loss = process.record.to_loss(asked_at, named, LossOccasion::Job, was_main)?;
            loss.is_unexplained = true;
            Some(loss)
        })
        .collect();
    let disproved = actor.query_host(|inquiry| disproved_by_stop(inquiry, named, asked_at));
    // Only root can write the list, and the result has reported the surprises anyway.
    let _ = losses::update(clock.real, |list| {
        loss_list::forget(list, &disproved);
        loss_list::add(list, &new_losses);
    });
}

fn surprise(process: &ExpectedProcess, expected: SubjectState, observed: SubjectState) -> Surprise {
    Surprise { pid: Some(process.record.pid), subject: process.record.label(), expected, observed }
}
