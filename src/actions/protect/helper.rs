//! The ExecStop= command of a companion, the unit that `unitscope protect` installs beside a
//! service. It rescues the service's orphans while the service's own stop waits.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process, such
//! as a daemon started with nohup. To rescue it is to move it into a scope of its own.

use std::io;

use super::plan::plan_rescue;
use crate::actions::common::actor::{Actor, no_answer};
use crate::actions::common::record::Operator;
use crate::actions::rescue;
use crate::actions::rescue::run::IfEnded;
use crate::collect::Collector;
use crate::host::{Manager, UnitId};
use crate::impact::findings::protection_broken::describe_flaw;
use crate::query::protection::{self, ProtectionFlaw};
use crate::query::{ErrorCode, Refusal};
use crate::systemd::Systemd;

/// How many rescues are made at most. Each catches the orphans that were born during the rescue
/// before it.
const MAX_RESCUE_ROUNDS: usize = 3;

/// Rescues the orphans of the named system service. A failed rescue is recorded in the journal, and
/// is no error of the helper.
pub fn run(unit_name: &str) -> io::Result<()> {
    let unit = UnitId::new(Manager::System, unit_name).ok_or(io::ErrorKind::InvalidInput)?;
    let mut collector = Collector::default();
    let operator = Operator::unattended(format!("the protection of {unit}"));
    let mut actor = Actor::for_helper(&mut collector, operator, &|_| {});
    if let Err(error) = rescue_orphans(&mut actor, &unit) {
        actor.record("failure", Some(&unit), &[], &format!("did not rescue every orphan: {error}"));
    }
    Ok(())
}

fn rescue_orphans(actor: &mut Actor, unit: &UnitId) -> Result<(), Refusal> {
    let jobs = actor
        .call_with_retries(Manager::System, Systemd::list_jobs)
        .map_err(|error| no_answer(Manager::System, &error))?;
    // Somebody may have stopped only the companion.
    let is_stopping = jobs.get(unit).is_some_and(|job| job.kind.stops_unit());
    // At shutdown a new scope would be stopped at once.
    let is_shutdown = jobs.keys().any(|queued| queued.name() == "shutdown.target");
    if !is_stopping || is_shutdown {
        return Ok(());
    }

    for _ in 0..MAX_RESCUE_ROUNDS {
        actor.collector.refresh();
        let (moves, (filtering_unit, gaps)) = actor.query_host(|inquiry| {
            let moves = plan_rescue(inquiry, unit);
            (moves, inquiry.track_gaps(|| protection::filtering_unit(inquiry, unit)))
        });
        let moves = moves?;
        if moves.is_empty() {
            break;
        }
        // A move frees a process from cgroup filters such as IPAddressDeny=, and no operator is
        // there to allow that. So the service must be known to have no filters: a gap, which is a
        // fact that could not be read, stops the rescue too.
        if let Some(holder) = filtering_unit {
            let message = describe_flaw(&ProtectionFlaw::Filtered(holder));
            return Err(Refusal::new(ErrorCode::CriticalFinding, message));
        }
        if let Some(gap) = gaps.any {
            let message = format!("{} could not be read", gap.describe_subject());
            return Err(Refusal::new(ErrorCode::CriticalFinding, message));
        }
        rescue::run::run(actor, &moves, IfEnded::CarryOn)?;
    }
    Ok(())
}
