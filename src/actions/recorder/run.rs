//! Carries out `unitscope watch --enable` and `--disable`.

use super::plan::RecorderChange;
use crate::actions::common::actor::Actor;
use crate::actions::common::{install, unit_changes};
use crate::host::UnitId;
use crate::query::{ErrorCode, Refusal};

/// Makes the planned change, and verifies that the recorder is running, or that it is not.
pub fn run(actor: &mut Actor, change: &RecorderChange) -> Result<(), Refusal> {
    if change.changes.is_empty() {
        return Ok(());
    }
    install::apply(actor, &change.changes)?;

    let service = UnitId::recorder();
    // The service becomes active only once the recorder has said that it is ready.
    let is_as_planned = actor.query_host(|inquiry| match &change.program {
        Some(program) => {
            inquiry.state(&service).is_some_and(|state| state.active.is_up())
                && unit_changes::runs_program(inquiry, &service, program)
        }
        None => {
            inquiry.host.members(&service).is_empty() && inquiry.enabled(&service) != Some(&true)
        }
    });
    let (action, problem) = match change.program {
        Some(_) => ("enable", "has not started"),
        None => ("disable", "is still running or enabled"),
    };
    if !is_as_planned {
        let message = format!("{service} {problem}; see `systemctl status {service}`");
        return Err(Refusal::new(ErrorCode::InstallFailed, message));
    }
    actor.record_outcome(
        action,
        Some(&service),
        &[],
        &format!("{action}d the recorder, {service}"),
    );
    Ok(())
}
