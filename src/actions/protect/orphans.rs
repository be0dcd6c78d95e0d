//! Rescues the orphans of a protected service, with no operator there to ask or to try again.
//!
//! An orphan is a process in a service's cgroup that no longer descends from the main process. To
//! rescue it is to move it into a scope of its own.

use std::time::{Duration, Instant};

use crate::actions::common::actor::{Actor, POLL_INTERVAL};
use crate::actions::common::record::Operator;
use crate::actions::rescue::move_plan::MovePlan;
use crate::actions::rescue::run::IfEnded;
use crate::actions::rescue::{self, hazards};
use crate::collect::Collector;
use crate::host::UnitId;
use crate::impact::findings::action_codes::LIMITS_DROPPED;
use crate::impact::findings::protection_broken::describe_flaw;
use crate::query::protection::{self, ProtectionFlaw};
use crate::query::{ErrorCode, Inquiry, Refusal};

/// For how long a rescue waits for a systemd that does not answer.
pub const PATIENCE: Duration = Duration::from_secs(80);
/// How many rounds of moves may succeed. Each catches the orphans that were born during the round
/// before it.
const MAX_GOOD_ROUNDS: usize = 3;
/// How many rounds may fail, as they do while somebody else is moving the same orphans.
const MAX_FAILED_ROUNDS: usize = 8;

/// Runs `work` in the name of the unit's protection, and returns whether it succeeded. A failure is
/// recorded in the journal.
pub fn as_protection_of(
    collector: &mut Collector,
    unit: &UnitId,
    work: impl FnOnce(&mut Actor) -> Result<(), Refusal>,
) -> bool {
    let operator = Operator::unattended(format!("the protection of {unit}"));
    let mut has_succeeded = true;
    Actor::for_helper(collector, operator, &|_| {}).with_entries_held_back(|actor| {
        if let Err(error) = work(actor) {
            actor.record(
                "failure",
                Some(unit),
                &[],
                &format!("did not rescue every orphan: {error}"),
            );
            has_succeeded = false;
        }
    });
    has_succeeded
}

/// Plans and makes moves until `plan` finds nothing left to move. Fails with the last error if a
/// round still fails after several tries.
pub fn rescue(
    actor: &mut Actor,
    unit: &UnitId,
    plan: impl Fn(&Inquiry) -> Result<MovePlan, Refusal>,
) -> Result<(), Refusal> {
    let began = Instant::now();
    let (mut good_rounds, mut failed_rounds) = (0, 0);
    while good_rounds < MAX_GOOD_ROUNDS {
        match move_once(actor, unit, &plan) {
            Ok(false) => break,
            Ok(true) => good_rounds += 1,
            Err(error) => {
                let is_systemd_busy =
                    error.code == ErrorCode::NoSystemd || !actor.collector.is_connected();
                failed_rounds += usize::from(!is_systemd_busy);
                if failed_rounds == MAX_FAILED_ROUNDS
                    || began.elapsed() > PATIENCE
                    || matches!(error.code, ErrorCode::CriticalFinding | ErrorCode::Interrupted)
                {
                    return Err(error);
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }
    Ok(())
}

/// Makes one round of moves. Returns whether there was anything to move.
fn move_once(
    actor: &mut Actor,
    unit: &UnitId,
    plan: impl Fn(&Inquiry) -> Result<MovePlan, Refusal>,
) -> Result<bool, Refusal> {
    actor.collector.refresh();
    let (moves, dropped) = actor.query_host(|inquiry| {
        let moves = checked_plan(inquiry, unit, &plan)?;
        let dropped = hazards::settings_left_behind(inquiry, &moves);
        Ok::<_, Refusal>((moves, dropped))
    })?;
    if moves.is_empty() {
        return Ok(false);
    }
    let moved_before = actor.result.moved.len();
    let outcome = rescue::run::run(actor, &moves, IfEnded::CarryOn);
    if actor.result.moved.len() > moved_before {
        for finding in dropped.iter().filter(|finding| finding.code == LIMITS_DROPPED) {
            actor.record(
                "limits",
                Some(unit),
                &finding.pids,
                &format!("notes: {}", finding.message),
            );
        }
    }
    outcome.map(|()| true)
}

/// Returns the plan, unless it rests on a fact that could not be read, or would lift a process out
/// of cgroup filters such as IPAddressDeny=. No operator is there to allow that.
fn checked_plan(
    inquiry: &Inquiry,
    unit: &UnitId,
    plan: impl Fn(&Inquiry) -> Result<MovePlan, Refusal>,
) -> Result<MovePlan, Refusal> {
    let moves = plan(inquiry)?;
    // Without the unit's main process and KillMode, no process would seem to be in danger.
    let (filtering_unit, gaps) = inquiry.track_gaps(|| {
        inquiry.run(unit);
        inquiry.stop_settings(unit);
        protection::filtering_unit(inquiry, unit)
    });
    if let Some(holder) = filtering_unit.filter(|_| !moves.is_empty()) {
        let message = describe_flaw(&ProtectionFlaw::Filtered(holder));
        return Err(Refusal::new(ErrorCode::CriticalFinding, message));
    }
    if let Some(gap) = gaps.any {
        let message = format!("{} could not be read", gap.describe_subject());
        return Err(Refusal::new(ErrorCode::Unreadable, message));
    }
    Ok(moves)
}
