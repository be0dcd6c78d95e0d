//! The risk to a process that survives a stop, but uses a directory that systemd then deletes.
//!
//! A `CachedAnswer` is computed once for all processes. If it lacks a fact, each process that uses
//! it gets an incomplete answer.

use std::collections::BTreeSet;
use std::path::Path;

use super::context::{RiskContext, RiskRule, processes_from_unit};
use super::risk::Risk;
use crate::host::{Pid, UnitId};
use crate::query::{CachedAnswer, Inquiry};
use crate::text::Text;

/// The rule for a RuntimeDirectory= of a stopping service, and for the /run/user directory of a
/// user who is logged out.
pub(super) struct RuntimeDirectories<'s> {
    /// Each runtime directory that is deleted, with its unit.
    removed: CachedAnswer<Vec<(&'s Text, &'s UnitId)>>,
}

impl<'s> RuntimeDirectories<'s> {
    pub fn new(context: &RiskContext<'s, '_>) -> Self {
        let removed = context.inquiry.compute_cached(|| {
            let mut removed = Vec::new();
            for (service, settings) in context.running_services() {
                // If the start fails, systemd also deletes what it kept only for the restart.
                let is_restart = service.is_between_runs() && !service.ends_down();
                for directory in settings.removed_directories(is_restart) {
                    removed.push((directory, &service.unit));
                }
            }
            removed
        });
        Self { removed }
    }
}

impl RiskRule for RuntimeDirectories<'_> {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        if context.inquiry.use_cached(&self.removed).is_empty()
            && context.affected.logged_out_users.is_empty()
        {
            return Vec::new();
        }
        context.inquiry.holders().runtime_directory_users.clone()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = context.inquiry;
        let mut risks = Vec::new();
        for &(directory, unit) in inquiry.use_cached(&self.removed).iter() {
            if let Some(path) = path_used_under(inquiry, pid, directory.path()) {
                let directory = directory.clone();
                risks.push(Risk::RuntimeDirectory { path, directory, unit: unit.clone() });
            }
        }
        for uid in &context.affected.logged_out_users {
            let directory = format!("/run/user/{uid}");
            if let Some(path) = path_used_under(inquiry, pid, Path::new(&directory)) {
                risks.push(Risk::UserRuntimeDirectory(path));
            }
        }
        risks
    }
}

/// Returns a path under `directory` that the process uses. A service manager is never at risk from
/// one.
fn path_used_under(inquiry: &Inquiry, pid: Pid, directory: &Path) -> Option<Text> {
    if inquiry.is_service_manager(pid) {
        return None;
    }
    inquiry.descriptors(pid)?.path_used_under(directory).cloned()
}

/// The rule for the private /tmp and /var/tmp of a stopping service with PrivateTmp=yes.
pub(super) struct PrivateTmps<'s> {
    /// Each directory on the host that backs a private /tmp and is deleted, with its unit.
    removed: CachedAnswer<BTreeSet<(&'s Text, &'s UnitId)>>,
}

impl<'s> PrivateTmps<'s> {
    pub fn new(context: &RiskContext<'s, '_>) -> Self {
        Self { removed: context.inquiry.compute_cached(|| removed_private_tmps(context)) }
    }
}

impl RiskRule for PrivateTmps<'_> {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        let mut pids = Vec::new();
        for (directory, _) in context.inquiry.use_cached(&self.removed).iter() {
            pids.extend(context.inquiry.holders().sharing_private_tmp(directory));
        }
        pids
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = context.inquiry;
        let Some(used) = inquiry.descriptors(pid).and_then(|open| open.private_tmp.as_ref()) else {
            return Vec::new();
        };
        inquiry
            .use_cached(&self.removed)
            .iter()
            .filter(|(directory, _)| *directory == used)
            .map(|(_, unit)| Risk::PrivateTmp((*unit).clone()))
            .collect()
    }
}

/// Returns the private /tmp directories that go with the stopping services, each with its unit.
/// They are found through the processes of each service.
fn removed_private_tmps<'s>(context: &RiskContext<'s, '_>) -> BTreeSet<(&'s Text, &'s UnitId)> {
    let inquiry = context.inquiry;
    let mut removed = BTreeSet::new();
    for (service, _) in context.running_services().filter(|(_, settings)| settings.private_tmp) {
        for pid in processes_from_unit(inquiry, service) {
            // A process outside the cgroup counts only if it survives. `members` is sorted.
            let is_member = inquiry.host.members(&service.unit).binary_search(&pid).is_ok();
            if (is_member || !context.affected.dead.contains(&pid))
                && let Some(open) = inquiry.descriptors(pid)
                && let Some(directory) = &open.private_tmp
            {
                removed.insert((directory, &service.unit));
            }
        }
    }
    removed.retain(|(directory, _)| !is_shared_with_running_unit(context, directory));
    removed
}

/// Returns whether a unit that does not stop also uses this private /tmp. With JoinsNamespaceOf=,
/// the directory lasts for as long as one of the units runs.
fn is_shared_with_running_unit(context: &RiskContext, directory: &Text) -> bool {
    let holders = context.inquiry.holders();
    let mut units = holders
        .sharing_private_tmp(directory)
        .iter()
        .filter_map(|pid| context.inquiry.unit_with_main_or_control(*pid));
    units.any(|(unit, _)| !context.affected.stops(unit))
}
