//! Carries out `unitscope protect` and `unprotect`, which install and remove the units that move a
//! service's orphans (processes that no longer descend from its main process) to safety. The mover
//! is the resident one of those units, and a companion is one that acts at its service's stop.

use super::plan::ProtectionChange;
use super::{coverage, orphans};
use crate::actions::common::actor::{Actor, MANAGER_TIMEOUT};
use crate::actions::common::install;
use crate::host::{Edge, UnitId};
use crate::impact::findings::protection_broken::describe_flaw;
use crate::query::protection::{self, Protection, ProtectionFlaw};
use crate::query::{ErrorCode, Inquiry, Refusal};

/// Makes the planned change, and verifies that systemd has taken it.
pub fn run(actor: &mut Actor, change: &ProtectionChange) -> Result<(), Refusal> {
    if change.changes.is_empty() {
        return Ok(());
    }
    install::apply(actor, &change.changes)?;
    match &change.program {
        Some(_) => finish_protecting(actor, change.unit.as_ref()),
        None => finish_unprotecting(actor, change.unit.as_ref()),
    }
}

fn finish_protecting(actor: &mut Actor, unit: Option<&UnitId>) -> Result<(), Refusal> {
    let subject = unit.map_or_else(|| "every service".into(), ToString::to_string);
    if let Some(problem) = actor.query_host(|inquiry| why_unprotected(inquiry, unit)) {
        let subject = unit.map_or_else(|| "the host".into(), ToString::to_string);
        let message = format!(
            "{subject} is not protected: {problem}. `unitscope unprotect` removes the files"
        );
        return Err(Refusal::new(ErrorCode::InstallFailed, message));
    }
    let description =
        format!("protected {subject}: orphans are moved out before any stop or crash");
    actor.record_outcome("protect", unit, &[], &description);

    // The mover would come to the old orphans within seconds, but "done" has to hold now.
    let services: Vec<UnitId> = actor.query_host(|inquiry| {
        let mut services = unit.map_or_else(|| coverage::running_services(inquiry), |it| vec![it]);
        services.retain(|service| !coverage::old_orphans(inquiry, service).is_empty());
        services.into_iter().cloned().collect()
    });
    let mut outcome = Ok(());
    for service in &services {
        let plan = |inquiry: &Inquiry| coverage::plan_move_beforehand(inquiry, service);
        outcome = outcome.and(orphans::rescue(actor, service, plan));
    }
    outcome
}

/// Returns why the units that have just been installed do not protect the service, or every service
/// for `None`. Returns `None` if they do.
fn why_unprotected(inquiry: &Inquiry, unit: Option<&UnitId>) -> Option<String> {
    let mover = UnitId::mover();
    if !protection::is_mover_running(inquiry) {
        return Some(format!("{mover} has not started; see `journalctl -u {mover}`"));
    }
    let Some(unit) = unit else {
        let (service, _) =
            coverage::services_lacking_companion(inquiry).into_iter().find(|(service, _)| {
                // A service that has started since the mover did gets its companion in a moment.
                inquiry
                    .run(service)
                    .zip(inquiry.run(&mover))
                    .is_none_or(|(a, b)| a.started_at < b.started_at)
            })?;
        return Some(format!("{service} got no companion unit; see `journalctl -u {mover}`"));
    };
    let companion = unit.companion()?;
    let is_lasting =
        inquiry.dependencies(unit).is_some_and(|edges| edges.has(Edge::Wants, &companion))
            || protection::is_transient(inquiry, &companion);
    match protection::protection(inquiry, unit) {
        // Cgroup filters such as IPAddressDeny= keep the companion from moving anything. That is no
        // failure of the installation, and the plan has warned of it.
        Protection::Works | Protection::Broken(ProtectionFlaw::Filtered(_)) if is_lasting => None,
        Protection::Broken(flaw) => Some(describe_flaw(&flaw)),
        Protection::Absent | Protection::Works => {
            Some(format!("systemd does not start {companion} with it"))
        }
        Protection::Unknown => Some(format!("the state of {companion} could not be read")),
    }
}

fn finish_unprotecting(actor: &mut Actor, unit: Option<&UnitId>) -> Result<(), Refusal> {
    if unit.is_none() {
        // The mover may have made further companions between the plan and its own stop.
        for companion in actor.query_host(coverage::transient_companions) {
            install::stop_and_reset(actor, &companion, MANAGER_TIMEOUT)?;
        }
        actor.collector.refresh();
    }
    let remaining = actor.query_host(|inquiry| match unit {
        Some(unit) => {
            unit.companion().filter(|_| protection::protection(inquiry, unit) != Protection::Absent)
        }
        None if protection::covers_all_services(inquiry) => Some(UnitId::mover()),
        None => coverage::transient_companions(inquiry).pop(),
    });
    if let Some(remaining) = remaining {
        let message = format!("systemd still has {remaining}; see `systemctl cat {remaining}`");
        return Err(Refusal::new(ErrorCode::InstallFailed, message));
    }
    let subject = unit.map_or_else(|| "every service".into(), ToString::to_string);
    let description = format!("took the protection of {subject} away");
    actor.record_outcome("unprotect", unit, &[], &description);
    Ok(())
}
