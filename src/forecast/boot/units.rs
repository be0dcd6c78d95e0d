//! Whether each unit runs after a reboot.
//!
//! The functions here look for an "objection": any verdict other than yes. They return `None` both
//! if they find none and if a fact could not be read (a "gap"). `verdict::judge` tells these cases
//! apart, because the inquiry records each gap. A `CachedAnswer` records its gaps again on each
//! use, so that they count for every unit that relies on it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::dependencies::BootDependencies;
use super::mounts;
use super::verdict::{self, BootActivator, BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::forecast::start::{
    self, FailureMode, InheritedFailure, REQUIREMENT_DEPTH_LIMIT, REQUIREMENTS, StartObstacle,
    StartVerdict,
};
use crate::host::known_programs::RUNTIME_SCOPES;
use crate::host::{
    Edge, Manager, ServiceResult, Start, UnitFiles, UnitId, UnitKind, outlasts_reboot,
};
use crate::query::{CachedAnswer, Inquiry, logins, rescues};
use crate::text::Text;

/// Judges units one at a time, and keeps what they have in common.
pub(super) struct BootSimulation<'b, 'h> {
    inquiry: &'b Inquiry<'h>,
    dependencies: FxHashMap<Manager, CachedAnswer<Option<BootDependencies<'h>>>>,
    /// For each unit whose start has been checked, why the start fails or may fail.
    start_objections: FxHashMap<UnitId, CachedAnswer<Option<ReturnsAtBoot>>>,
    /// The length of the chain of requirements that is being checked.
    depth: usize,
}

impl<'b, 'h> BootSimulation<'b, 'h> {
    pub fn new(inquiry: &'b Inquiry<'h>) -> Self {
        Self {
            inquiry,
            dependencies: FxHashMap::default(),
            start_objections: FxHashMap::default(),
            depth: 0,
        }
    }

    /// Returns whether the unit runs after a reboot.
    pub fn verdict(&mut self, unit: &UnitId) -> ReturnsAtBoot {
        verdict::judge(self.inquiry, || self.objection(unit))
    }

    /// Returns the system's services and socket, timer and path units that are down now, and that
    /// the boot starts or probably starts. They are sorted.
    pub fn newly_started(&mut self) -> Vec<UnitId> {
        let inquiry = self.inquiry;
        let boot = self.boot_dependencies(Manager::System);
        let mut units: Vec<UnitId> =
            boot.iter().flat_map(|boot| &boot.at_boot).copied().cloned().collect();
        units.retain(|unit| {
            unit.kind().is_expected_to_run()
                && inquiry
                    .state(unit)
                    .is_some_and(|state| state.is_loaded() && state.active.is_down())
        });
        units.retain(|unit| {
            would_stay_up(inquiry, unit)
                && matches!(
                    self.verdict(unit),
                    ReturnsAtBoot::Yes(_)
                        | ReturnsAtBoot::Unknown(
                            BootUncertainty::StartMayFail(_) | BootUncertainty::FilesChanged
                        )
                )
        });
        units.sort_unstable();
        units
    }

    /// Returns whether the boot pulls the unit in, or `None` if that could not be read.
    pub fn is_pulled_in(&mut self, unit: &UnitId) -> Option<bool> {
        let boot = self.boot_dependencies(unit.manager);
        boot.as_ref().as_ref().map(|boot| boot.at_boot.contains(unit))
    }

    fn boot_dependencies(&mut self, manager: Manager) -> Rc<Option<BootDependencies<'h>>> {
        let inquiry = self.inquiry;
        let cached = self
            .dependencies
            .entry(manager)
            .or_insert_with(|| inquiry.compute_cached(|| BootDependencies::find(inquiry, manager)));
        inquiry.use_cached(cached)
    }

    /// Returns the unit's verdict unless that is yes, without regard to gaps.
    fn objection(&mut self, unit: &UnitId) -> Option<ReturnsAtBoot> {
        let inquiry = self.inquiry;
        let is_startable = unit.kind().is_trigger()
            || matches!(unit.kind(), UnitKind::Service | UnitKind::Mount | UnitKind::Swap);
        if !is_startable {
            return self.scope_objection(unit);
        }
        // logind starts the manager of a lingering user at boot.
        let managed_user = unit.user_manager().and_then(Manager::uid);
        if managed_user.is_some_and(|uid| logins::is_lingering(inquiry, uid)) {
            return None;
        }

        let boot = self.boot_dependencies(unit.manager);
        let boot = boot.as_ref().as_ref()?;
        let files = inquiry.files(unit)?;
        let activator = boot.on_demand.get(unit);
        let is_pulled_in = boot.at_boot.contains(unit) || activator.is_some();
        let awaits_login =
            unit.manager.uid().is_some_and(|uid| !logins::is_lingering(inquiry, uid));
        if files.is_transient() {
            Some(ReturnsAtBoot::No(WhyLost::Transient))
        } else if boot.disk.is_masked(unit) {
            Some(ReturnsAtBoot::No(WhyLost::Masked))
        } else if !boot.will_load(unit) {
            Some(ReturnsAtBoot::No(WhyLost::NoFile))
        } else if !is_pulled_in && files.is_packaged() && !files.is_installable() {
            // A packaged unit that cannot be enabled is meant to be started by some program.
            Some(ReturnsAtBoot::Unknown(BootUncertainty::StartedByProgram))
        } else if !is_pulled_in {
            Some(ReturnsAtBoot::No(WhyLost::NotPulledIn))
        } else if awaits_login && logins::is_user_daemon(inquiry, unit) {
            // Unlike the units that come with each login, a daemon is meant to run without one.
            Some(ReturnsAtBoot::No(WhyLost::NotLingering))
        } else if awaits_login {
            Some(ReturnsAtBoot::OnDemand(BootActivator::Login))
        } else {
            self.start_objection(boot, unit)
                .or_else(|| activator.cloned().map(ReturnsAtBoot::OnDemand))
        }
    }

    /// Returns the objection for a scope or a slice, whose processes systemd does not start.
    fn scope_objection(&mut self, unit: &UnitId) -> Option<ReturnsAtBoot> {
        let inquiry = self.inquiry;
        // init.scope holds the service manager itself.
        match (unit.name(), unit.manager) {
            ("init.scope", Manager::User(uid)) if !logins::is_lingering(inquiry, uid) => {
                return Some(ReturnsAtBoot::OnDemand(BootActivator::Login));
            }
            ("init.scope", _) => return None,
            _ => {}
        }
        // In unitscope 0.1, `promote --at-boot` left a daemon in its scope, and installed a service
        // that runs the daemon after the reboot.
        if let Some(service) = rescues::successor_at_boot(inquiry, unit) {
            return self.objection(&service);
        }
        Some(if unit.is_login_session() {
            ReturnsAtBoot::No(WhyLost::Session)
        } else if rescues::is_rescue_scope(inquiry, unit) {
            // unitscope made this scope for processes that it moved out of another unit.
            ReturnsAtBoot::No(WhyLost::Rescued)
        } else if unit.kind() == UnitKind::Slice || RUNTIME_SCOPES.contains(unit.name()) {
            // The runtime of a container or a virtual machine may start it again.
            ReturnsAtBoot::Unknown(BootUncertainty::RuntimeDecides)
        } else {
            ReturnsAtBoot::No(WhyLost::Scope)
        })
    }

    /// Returns why the unit's start at boot fails or may fail, by itself or through a requirement.
    fn start_objection(&mut self, boot: &BootDependencies, unit: &UnitId) -> Option<ReturnsAtBoot> {
        let inquiry = self.inquiry;
        if !self.start_objections.contains_key(unit) {
            // A cycle of requirements blocks nothing by itself, so a unit counts as fine while it
            // is being checked.
            self.start_objections.insert(unit.clone(), inquiry.compute_cached(|| None));
            self.depth += 1;
            let objection = inquiry.compute_cached(|| {
                own_start_objection(inquiry, boot, unit)
                    .or_else(|| self.inherited_objection(boot, unit))
            });
            self.depth -= 1;
            self.start_objections.insert(unit.clone(), objection);
        }
        inquiry.use_cached(&self.start_objections[unit]).as_ref().clone()
    }

    /// Names the first requirement that is certain to keep the unit down, or else the last that
    /// may.
    fn inherited_objection(
        &mut self,
        boot: &BootDependencies,
        unit: &UnitId,
    ) -> Option<ReturnsAtBoot> {
        let dependencies = self.inquiry.dependencies(unit)?;
        let mut doubtful = None;
        for (edge, required) in dependencies.of_kinds(&REQUIREMENTS) {
            let is_ordered = dependencies.has(Edge::After, required);
            match self.failure_from(boot, edge, required, is_ordered) {
                Some(InheritedFailure::Certain(_)) => {
                    return Some(ReturnsAtBoot::No(WhyLost::Requires(required.clone())));
                }
                Some(InheritedFailure::Possible) => doubtful = Some(required),
                None => {}
            }
        }
        doubtful.map(|required| ReturnsAtBoot::Unknown(BootUncertainty::Requires(required.clone())))
    }

    /// Returns the failure that a unit inherits from one required unit, if any. `is_ordered` says
    /// whether it also has After= on that unit. Of the required units, only services have their
    /// starts checked.
    fn failure_from(
        &mut self,
        boot: &BootDependencies,
        edge: Edge,
        required: &UnitId,
        is_ordered: bool,
    ) -> Option<InheritedFailure> {
        let is_service = required.kind() == UnitKind::Service;
        if !boot.will_load(required)
            || (edge == Edge::Requisite && is_service && !boot.at_boot.contains(required))
        {
            return Some(InheritedFailure::Certain(FailureMode::DependencyFails));
        }
        if self.depth >= REQUIREMENT_DEPTH_LIMIT {
            return Some(InheritedFailure::Possible);
        }
        if !is_service {
            return None;
        }

        let failure = match self.start_objection(boot, required)? {
            ReturnsAtBoot::No(WhyLost::Fails(StartObstacle::ConditionsFalse(_))) => {
                FailureMode::Skipped
            }
            ReturnsAtBoot::No(_) => FailureMode::JobFails,
            _ => return Some(InheritedFailure::Possible),
        };
        match start::inherited_failure(failure, edge, is_ordered)? {
            // Only BindsTo= is sure to react to a unit that dies after its job has succeeded.
            InheritedFailure::Certain(_)
                if edge != Edge::BindsTo && dies_after_job_succeeds(self.inquiry, required) =>
            {
                Some(InheritedFailure::Possible)
            }
            inherited => Some(inherited),
        }
    }
}

/// Returns whether the unit fails only after its start job has succeeded, as a simple service does
/// whose program is missing.
fn dies_after_job_succeeds(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let checks = start::examine_at_boot(inquiry, unit);
    checks.is_blocked() && !checks.never_becomes_active()
}

/// Returns why the unit's start at boot fails or may fail, leaving its requirements aside.
fn own_start_objection(
    inquiry: &Inquiry,
    boot: &BootDependencies,
    unit: &UnitId,
) -> Option<ReturnsAtBoot> {
    let files = inquiry.files(unit)?;
    let settings = inquiry.start_settings(unit)?;
    let is_as_loaded = files.changed_since_load != Some(true) && inquiry.state(unit)?.is_loaded();
    let conflicting = inquiry
        .dependencies(unit)?
        .of_kinds(&[Edge::Conflicts, Edge::ConflictedBy])
        .map(|(_, conflicting)| conflicting)
        .find(|conflicting| is_service_started_at_boot(inquiry, boot, conflicting));
    let checks = start::examine_at_boot(inquiry, unit);
    let late_mount =
        needed_paths(settings).find_map(|path| mounts::late_mount(inquiry, boot, unit, path));

    // The checks go by the loaded settings, and the boot goes by the files.
    if !is_as_loaded {
        return Some(ReturnsAtBoot::Unknown(BootUncertainty::FilesChanged));
    }
    let uncertainty = match (checks.verdict(), volatile_path(files, settings), conflicting) {
        // A path under /run or /tmp that is bad now says nothing about the next boot.
        (StartVerdict::Fails(_, StartObstacle::Path(bad)), ..) if !outlasts_reboot(&bad.path) => {
            BootUncertainty::VolatilePath(bad.path.clone())
        }
        (StartVerdict::Fails(_, obstacle), ..) => {
            return Some(ReturnsAtBoot::No(WhyLost::Fails(obstacle.clone())));
        }
        (_, Some(path), _) => BootUncertainty::VolatilePath(path.clone()),
        _ if late_mount.is_some() => BootUncertainty::LateMount(late_mount?),
        (_, _, Some(conflicting)) => BootUncertainty::Conflicts(conflicting.clone()),
        (StartVerdict::MayFail(doubt), ..) => BootUncertainty::StartMayFail(doubt.clone()),
        (StartVerdict::Unread(gap), ..) => BootUncertainty::Unread(gap.clone()),
        (StartVerdict::Runs, None, None) => return None,
    };
    Some(ReturnsAtBoot::Unknown(uncertainty))
}

/// Returns whether the unit is a service that the boot pulls in, and whose own start has no
/// obstacle.
fn is_service_started_at_boot(inquiry: &Inquiry, boot: &BootDependencies, unit: &UnitId) -> bool {
    unit.kind() == UnitKind::Service
        && boot.at_boot.contains(unit)
        && boot.will_load(unit)
        && !start::examine_at_boot(inquiry, unit).is_blocked()
}

/// Returns the paths without which the start fails or is skipped.
fn needed_paths(start: &Start) -> impl Iterator<Item = &Text> {
    let commands =
        start.exec_start_pre.iter().chain(&start.exec_start).filter(|exec| !exec.may_fail);
    let path_conditions = start
        .conditions
        .iter()
        .filter(|line| !line.negated && !line.triggering && line.kind().starts_with("Path"));
    commands
        .map(|exec| &exec.path)
        .chain(&start.environment_files)
        .chain(&start.working_directory)
        .chain(path_conditions.map(|line| &line.parameter))
}

/// Returns a path that the start needs and that a reboot removes, such as a script under /tmp.
fn volatile_path<'s>(files: &UnitFiles, start: &'s Start) -> Option<&'s Text> {
    // A package creates its own files under /run, and systemd creates the directories that the unit
    // asks for. /tmp and /run themselves always exist.
    needed_paths(start).find(|path| {
        !outlasts_reboot(path)
            && !files.is_packaged()
            && !["/tmp", "/run"].contains(&path.as_str())
            && !start.made_directories.iter().any(|created| path.path().starts_with(created.path()))
    })
}

/// Returns whether a unit that is down now would stay up if a boot started it. A unit would not if
/// the present boot has skipped it, or if it has done its work and exited.
fn would_stay_up(inquiry: &Inquiry, unit: &UnitId) -> bool {
    if unit.kind() == UnitKind::Service {
        let Some(settings) = inquiry.stop_settings(unit) else {
            return false;
        };
        if !settings.is_daemon() {
            return settings.remain_after_exit && would_oneshot_stay_active(inquiry, unit);
        }
    }
    inquiry.history(unit).zip(inquiry.run(unit)).is_some_and(|(history, run)| {
        let has_finished = history.result == Some(ServiceResult::Success)
            && history.main_exited_at != 0
            && !history.main_killed
            && !history.was_told_to_stop(run);
        !history.skipped_by_condition && !has_finished
    })
}

/// Like `would_stay_up`, for a oneshot with RemainAfterExit=yes, such as a firewall.
///
/// Packages have many such oneshots that the boot itself stops again. A packaged one therefore
/// counts only if it can be enabled, and has been active and was then stopped.
fn would_oneshot_stay_active(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let Some(history) = inquiry.history(unit).filter(|history| !history.skipped_by_condition)
    else {
        return false;
    };
    inquiry.files(unit).is_some_and(|files| {
        !files.is_packaged() || (history.left_active_at != 0 && files.is_installable())
    })
}
