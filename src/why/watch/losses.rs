//! Keeps, for `unitscope watch`, the list of *losses*: the daemons that ended with a job or a crash
//! that was not their own. `unitscope check` reports those that are still missing, and the forecast
//! warns of those that no rule explains.

use super::known_process::KnownProcess;
use super::report::RunReport;
use super::taken_along::is_daemon_at;
use crate::collect::{Collector, read_clock};
use crate::host::{Host, Loss, LossOccasion, Manager, UnitKind};
use crate::query::daemons::DaemonKind;
use crate::query::losses::{Comeback, disproved_by_stop, still_missing};
use crate::store::losses;
use crate::text::io_error_text;
use crate::why::loss_list;

/// The changes to the list that have yet to be written, as when the disk is full.
#[derive(Default)]
pub struct UnsavedLosses {
    losses: Vec<Loss>,
    /// The earlier losses whose programs have now outlived a stop of the same unit.
    disproved: Vec<Loss>,
    has_reported_failure: bool,
}

impl UnsavedLosses {
    /// Notes the losses in a complete report. Returns whether there are any.
    pub fn add(&mut self, collector: &mut Collector, report: &RunReport) -> bool {
        let at = report.noticed.to_real(report.began_at);
        if report.had_job() && !report.is_shutdown && report.unit.kind() == UnitKind::Service {
            let answer = collector.ask(|inquiry| disproved_by_stop(inquiry, &report.unit, at));
            self.disproved.extend(answer.value);
        }
        let host = &collector.host;
        let own = report.run.processes.iter().filter(|process| is_own_loss(host, report, process));
        let lost = own.chain(report.foreign.iter().filter(|it| !is_stopped_on_purpose(report, it)));
        let new_losses: Vec<Loss> =
            lost.filter_map(|process| to_loss(report, process, at)).collect();
        loss_list::add(&mut self.losses, &new_losses);
        !new_losses.is_empty()
    }

    /// Writes the changes. After a failure they are kept for the next call, and `print` is told
    /// once.
    pub fn save(&mut self, print: &dyn Fn(&str)) {
        if self.losses.is_empty() && self.disproved.is_empty() {
            return;
        }
        let outcome = losses::update(read_clock().real, |list| {
            loss_list::forget(list, &self.disproved);
            loss_list::add(list, &self.losses);
        });
        match outcome {
            Ok(()) => *self = Self::default(),
            Err(error) if !std::mem::replace(&mut self.has_reported_failure, true) => {
                let why = io_error_text(&error);
                print(&format!(
                    "`unitscope check` will miss lost daemons until this is mended: {why}"
                ));
            }
            Err(_) => {}
        }
    }
}

/// Marks the lost daemons that run again, so that a later stop of theirs is not reported as the old
/// loss.
pub fn note_returns(collector: &mut Collector) {
    let answer = collector.ask(|inquiry| {
        let missing = still_missing(inquiry, Comeback::Lasting);
        let marked = inquiry.losses().iter().filter(|loss| loss.is_missing);
        marked.filter(|loss| !missing.contains(loss)).cloned().collect::<Vec<Loss>>()
    });
    if !answer.value.is_empty() {
        // If the write fails, the next poll tries again.
        let _ = losses::update(collector.host.clock.real, |list| {
            for loss in list.iter_mut().filter(|loss| answer.value.contains(loss)) {
                loss.is_missing = false;
            }
        });
    }
}

/// Returns whether a process of the ended unit itself is a loss: a daemon that merely shared the
/// unit's cgroup, or one in a scope that the shutdown has stopped.
fn is_own_loss(host: &Host, report: &RunReport, process: &KnownProcess) -> bool {
    let record = &process.record;
    if !is_daemon_at(host, process, report.began_at) {
        return false;
    }
    if report.is_shutdown {
        // A terminal multiplexer and the parts of a desktop are expected to end with the host.
        let has_port = record.ports.as_ref().is_some_and(|ports| !ports.is_empty());
        let is_expected =
            process.outlives_by_design || (report.unit.manager != Manager::System && !has_port);
        return !is_expected
            && match process.daemon {
                Some(DaemonKind::Orphan | DaemonKind::Rescued) => true,
                Some(DaemonKind::Listener) => {
                    report.unit.kind() == UnitKind::Scope
                        && process.ancestors.is_empty()
                        && !report.unit.is_login_session()
                }
                _ => false,
            };
    }
    let has_crashed = report.run.is_long_running_service && report.has_main_daemon();
    record.is_orphan_or_leftover
        && matches!(process.daemon, Some(DaemonKind::Orphan | DaemonKind::Container))
        && (report.had_job() || has_crashed)
}

/// Returns whether a process in another cgroup is what the unit exists to run: its main process, as
/// with PAMName=, or a container that the unit's commands start and stop.
fn is_stopped_on_purpose(report: &RunReport, process: &KnownProcess) -> bool {
    report.run.main_pid == Some(process.record.pid)
        || (process.daemon == Some(DaemonKind::Container) && report.run.runs_container_client)
}

fn to_loss(report: &RunReport, process: &KnownProcess, at: u64) -> Option<Loss> {
    let occasion = match report.had_job() {
        _ if report.is_shutdown => LossOccasion::Shutdown,
        true => LossOccasion::Job,
        false => LossOccasion::Crash,
    };
    let record = &process.record;
    let was_main = process.daemon == Some(DaemonKind::Main);
    let is_explained = if record.is_foreign {
        process.tied_to.contains(&report.unit)
    } else {
        report.run.kills_whole_cgroup || !process.ancestors.is_empty()
    };
    Some(Loss {
        is_missing: true,
        is_unexplained: occasion == LossOccasion::Job && !is_explained,
        ..record.to_loss(at, &report.unit, occasion, was_main)?
    })
}
