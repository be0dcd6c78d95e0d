//! Installing and removing a companion unit, and the rescue that its stop runs.

use std::io;

use super::plan::{ProtectionChange, rescue_before_a_stop};
use crate::actions::common::connection::{self, PATIENCE};
use crate::actions::common::install::{self, IfPresent};
use crate::actions::common::record::Operator;
use crate::actions::common::result::ActionResult;
use crate::actions::rescue::run::IfGone;
use crate::actions::{Actor, Interrupts};
use crate::collect::Collector;
use crate::host::{Edge, Manager, UnitId};
use crate::impact::findings::protection::explain;
use crate::query::protection;
use crate::query::protection::{Protection, ProtectionFlaw};
use crate::query::{ErrorCode, Refusal};
use crate::systemd::Systemd;

/// How often to rescue those that were born during the rescue before.
const LOOKS: usize = 3;

impl Actor<'_> {
    pub fn guard(&mut self, guard: &ProtectionChange) -> Result<(), Refusal> {
        match &guard.contents {
            _ if guard.is_so_already => Ok(()),
            Some((_, text)) => self.protect(guard, text),
            None => self.unprotect(guard),
        }
    }

    fn protect(&mut self, guard: &ProtectionChange, text: &str) -> Result<(), Refusal> {
        let ProtectionChange { unit, companion, file, link, .. } = guard;
        install::write(file, text, 0o644, IfPresent::Replace)?;
        self.report.changed = true;
        install::link(link, file)?;
        self.report.files = vec![file.clone(), link.clone()];
        self.load_unit_files()?;
        self.run_job(PATIENCE, |systemd| systemd.start_at_once(companion))?;
        self.collector.refresh();
        let is_wanted = self
            .collector
            .ask(|inquiry| {
                inquiry.dependencies(unit).is_some_and(|found| found.has(Edge::Wants, companion))
            })
            .value;
        let problem = match self
            .collector
            .ask(|inquiry| protection::protection(inquiry, unit))
            .value
        {
            // The plan has warned of the filters.
            Protection::Works | Protection::Broken(ProtectionFlaw::Filtered(_)) if is_wanted => {
                self.record("protect", Some(unit), &[], &format!("protected {unit}: {companion} rescues its orphans before each stop or restart"));
                return Ok(());
            }
            Protection::Broken(flaw) => explain(&flaw),
            Protection::Absent | Protection::Works => {
                format!("systemd does not start {companion} with it")
            }
            Protection::Unknown => format!("the state of {companion} could not be read"),
        };
        Err(Refusal::new(
            ErrorCode::InstallFailed,
            format!("{unit} is not protected: {problem}. `unitscope unprotect` removes the files"),
        ))
    }

    /// The files go first. The companion then has no command left, so its stop can move nobody.
    fn unprotect(&mut self, guard: &ProtectionChange) -> Result<(), Refusal> {
        let ProtectionChange { unit, companion, file, link, .. } = guard;
        for path in [link, file] {
            install::remove(path)?;
            self.report.changed = true;
            self.report.files.push(path.clone());
        }
        self.load_unit_files()?;
        self.stop_and_forget(companion, PATIENCE)?;
        self.collector.refresh();
        if self.collector.ask(|inquiry| protection::protection(inquiry, unit)).value
            != Protection::Absent
        {
            return Err(Refusal::new(
                ErrorCode::InstallFailed,
                format!(
                    "its files are gone, but systemd still has {companion}; see `systemctl cat {companion}`"
                ),
            ));
        }
        self.record(
            "unprotect",
            Some(unit),
            &[],
            &format!("took the protection of {unit} away, and moved nobody"),
        );
        Ok(())
    }

    fn rescue_orphans(&mut self, unit: &UnitId) -> Result<(), Refusal> {
        let jobs = self
            .patiently(Manager::System, Systemd::list_jobs)
            .map_err(|why| connection::silent(Manager::System, &why))?;
        // Somebody may have stopped only the companion. At shutdown a new scope would be stopped at once.
        if !jobs.get(unit).is_some_and(|job| job.kind.stops())
            || jobs.keys().any(|other| other.name() == "shutdown.target")
        {
            return Ok(());
        }
        for _ in 0..LOOKS {
            self.collector.refresh();
            let answer = self.collector.ask(|inquiry| {
                (
                    rescue_before_a_stop(inquiry, unit),
                    inquiry.watch(|| protection::filtering_unit(inquiry, unit)),
                )
            });
            let (relocation, (filtering, missing)) = answer.value;
            let relocation = relocation?;
            let hazard = match (filtering, missing.any) {
                _ if relocation.is_empty() => break,
                (Some(holder), _) => explain(&ProtectionFlaw::Filtered(holder)),
                (None, Some(gap)) => format!("{} could not be read", gap.what()),
                (None, None) => {
                    self.relocate(&relocation, IfGone::CarryOn)?;
                    continue;
                }
            };
            return Err(Refusal::new(ErrorCode::CriticalFinding, hazard));
        }
        Ok(())
    }
}

/// The helper's side. systemd waits for it, so it does not detach.
pub fn rescue_orphans_of(name: &str) -> io::Result<()> {
    let unit = UnitId::new(Manager::System, name).ok_or(io::ErrorKind::InvalidInput)?;
    let (mut collector, interrupts) = (Collector::default(), Interrupts::default());
    let mut actor = Actor {
        collector: &mut collector,
        progress: &|_| {},
        interrupts: &interrupts,
        expects_termination: true,
        who: Operator::unattended(format!("the protection of {unit}")),
        report: ActionResult::default(),
    };
    if let Err(why) = actor.rescue_orphans(&unit) {
        actor.record("failure", Some(&unit), &[], &format!("did not rescue every orphan: {why}"));
    }
    Ok(())
}
