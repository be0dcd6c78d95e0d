//! Carries out `unitscope protect` and `unprotect`, which install and remove a service's companion:
//! a second unit that moves the service's orphans (processes that no longer descend from its main
//! process) to safety before each stop.

use super::plan::ProtectionChange;
use crate::actions::common::actor::{Actor, MANAGER_TIMEOUT};
use crate::actions::common::install::{self, IfPresent, UNIT_FILE_MODE};
use crate::host::{Edge, UnitId};
use crate::impact::findings::protection_broken::describe_flaw;
use crate::query::protection::{self, Protection, ProtectionFlaw};
use crate::query::{ErrorCode, Refusal};

/// Makes the planned change, and verifies that systemd has taken it.
pub fn run(actor: &mut Actor, change: &ProtectionChange) -> Result<(), Refusal> {
    if change.is_already_done {
        return Ok(());
    }
    match &change.install {
        Some(companion_file) => protect(actor, change, &companion_file.text),
        None => unprotect(actor, change),
    }
}

fn protect(actor: &mut Actor, change: &ProtectionChange, text: &str) -> Result<(), Refusal> {
    let ProtectionChange { unit, companion, file, link, .. } = change;
    install::write_file(file, text, UNIT_FILE_MODE, IfPresent::Replace)?;
    actor.result.changed = true;
    install::create_link(link, file)?;
    actor.result.files = vec![file.clone(), link.clone()];
    install::daemon_reload(actor)?;
    // Only a unit that is active runs its ExecStop=, and the service may be running already.
    install::run_job(actor, MANAGER_TIMEOUT, |systemd| {
        systemd.start_ignoring_dependencies(companion)
    })?;

    actor.collector.refresh();
    if let Some(problem) = why_unprotected(actor, unit, companion) {
        let message =
            format!("{unit} is not protected: {problem}. `unitscope unprotect` removes the files");
        return Err(Refusal::new(ErrorCode::InstallFailed, message));
    }
    let description =
        format!("protected {unit}: {companion} rescues its orphans before each stop or restart");
    actor.record("protect", Some(unit), &[], &description);
    Ok(())
}

/// Returns why the companion that has just been installed does not protect the service, or `None`
/// if it does.
fn why_unprotected(actor: &mut Actor, unit: &UnitId, companion: &UnitId) -> Option<String> {
    let is_wanted = actor.query_host(|inquiry| {
        inquiry.dependencies(unit).is_some_and(|edges| edges.has(Edge::Wants, companion))
    });
    match actor.query_host(|inquiry| protection::protection(inquiry, unit)) {
        // Cgroup filters such as IPAddressDeny= keep the companion from moving anything. That is no
        // failure of the installation, and the plan has warned of it.
        Protection::Works | Protection::Broken(ProtectionFlaw::Filtered(_)) if is_wanted => None,
        Protection::Broken(flaw) => Some(describe_flaw(&flaw)),
        Protection::Absent | Protection::Works => {
            Some(format!("systemd does not start {companion} with it"))
        }
        Protection::Unknown => Some(format!("the state of {companion} could not be read")),
    }
}

fn unprotect(actor: &mut Actor, change: &ProtectionChange) -> Result<(), Refusal> {
    let ProtectionChange { unit, companion, file, link, .. } = change;
    // The files go first. The companion then has no command left, so its stop moves no process.
    for path in [link, file] {
        install::remove_file(path)?;
        actor.result.changed = true;
        actor.result.files.push(path.clone());
    }
    install::daemon_reload(actor)?;
    install::stop_and_reset(actor, companion, MANAGER_TIMEOUT)?;

    actor.collector.refresh();
    if actor.query_host(|inquiry| protection::protection(inquiry, unit)) != Protection::Absent {
        let message = format!(
            "its files are gone, but systemd still has {companion}; see `systemctl cat {companion}`"
        );
        return Err(Refusal::new(ErrorCode::InstallFailed, message));
    }
    let description = format!("took the protection of {unit} away, and moved nobody");
    actor.record("unprotect", Some(unit), &[], &description);
    Ok(())
}
