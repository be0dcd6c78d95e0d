//! Whether each unit runs after a reboot. Only `Boots::returns` can say yes.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::dependencies::BootDependencies;
use super::{BootActivator, BootProof, BootUncertainty, ReturnsAtBoot, WhyLost};
use crate::forecast::start::{self, Obstacle, StartVerdict};
use crate::host::{
    Edge, Manager, ServiceResult, StopSettings, UnitFiles, UnitId, UnitKind, outlasts_a_reboot,
};
use crate::query::logins;
use crate::query::rescues;
use crate::query::{CachedAnswer, Inquiry};

const DEPTH_LIMIT: usize = 500;
/// The beginnings of the names of the scopes that container and machine managers make.
const RUNTIME_SCOPES: [&str; 8] = [
    "docker-",
    "libpod-",
    "crio-",
    "cri-containerd-",
    "containerd-",
    "nerdctl-",
    "machine-",
    "lxc",
];

pub(super) struct BootSimulation<'b, 'h> {
    inquiry: &'b Inquiry<'h>,
    pulls: FxHashMap<Manager, CachedAnswer<Option<BootDependencies<'h>>>>,
    /// Why each unit's start fails or may.
    hindered: FxHashMap<UnitId, CachedAnswer<Option<ReturnsAtBoot>>>,
    depth: usize,
}

impl<'b, 'h> BootSimulation<'b, 'h> {
    pub fn new(inquiry: &'b Inquiry<'h>) -> Self {
        Self { inquiry, pulls: FxHashMap::default(), hindered: FxHashMap::default(), depth: 0 }
    }

    fn pulls(&mut self, manager: Manager) -> Rc<Option<BootDependencies<'h>>> {
        let inquiry = self.inquiry;
        inquiry.recall(
            self.pulls
                .entry(manager)
                .or_insert_with(|| inquiry.remember(|| BootDependencies::of(inquiry, manager))),
        )
    }

    pub fn returns(&mut self, unit: &UnitId) -> ReturnsAtBoot {
        let (answer, missing) = self.inquiry.watch(|| self.expect(unit));
        match (answer, missing.any) {
            (
                Some(
                    lost @ ReturnsAtBoot::No(
                        WhyLost::Fails(_) | WhyLost::Masked | WhyLost::Transient,
                    ),
                ),
                _,
            ) => lost,
            (_, Some(gap)) => ReturnsAtBoot::Unknown(BootUncertainty::Unread(gap)),
            (Some(answer), None) => answer,
            (None, None) => ReturnsAtBoot::Yes(BootProof(())),
        }
    }

    /// Any answer but yes.
    fn expect(&mut self, unit: &UnitId) -> Option<ReturnsAtBoot> {
        let inquiry = self.inquiry;
        let lingers = |uid: u32| logins::lingers(inquiry, uid);
        if !matches!(unit.kind(), UnitKind::Service | UnitKind::Mount | UnitKind::Swap)
            && !unit.kind().is_trigger()
        {
            return match (unit.name(), unit.manager) {
                ("init.scope", Manager::System) => None,
                ("init.scope", Manager::User(uid)) => {
                    (!lingers(uid)).then_some(ReturnsAtBoot::OnDemand(BootActivator::Login))
                }
                _ => match rescues::heir_of(inquiry, unit) {
                    Some(heir) => self.expect(&heir),
                    None => Some(scope(inquiry, unit)),
                },
            };
        }
        if unit.runs_manager().and_then(Manager::uid).is_some_and(lingers) {
            return None;
        }
        let pulls = self.pulls(unit.manager);
        let (pulls, files) = (pulls.as_ref().as_ref()?, inquiry.files(unit)?);
        let demand = pulls.on_demand.get(unit);
        let is_started = pulls.at_boot.contains(unit) || demand.is_some();
        let awaits_a_login = unit.manager.uid().is_some_and(|uid| !lingers(uid));
        match () {
            () if files.is_transient() => Some(ReturnsAtBoot::No(WhyLost::Transient)),
            () if pulls.boot.masks(unit) => Some(ReturnsAtBoot::No(WhyLost::Masked)),
            () if !pulls.will_load(unit) => Some(ReturnsAtBoot::No(WhyLost::NoFile)),
            () if !is_started && files.is_packaged() && !files.is_installable() => {
                Some(ReturnsAtBoot::Unknown(BootUncertainty::StartedByAProgram))
            }
            () if !is_started => Some(ReturnsAtBoot::No(WhyLost::NotPulledIn)),
            () if awaits_a_login && logins::is_a_users_daemon(inquiry, unit) => {
                Some(ReturnsAtBoot::No(WhyLost::NotLingering))
            }
            () if awaits_a_login => Some(ReturnsAtBoot::OnDemand(BootActivator::Login)),
            () => {
                self.hindrance(pulls, unit).or_else(|| demand.cloned().map(ReturnsAtBoot::OnDemand))
            }
        }
    }

    fn hindrance(&mut self, pulls: &BootDependencies, unit: &UnitId) -> Option<ReturnsAtBoot> {
        let inquiry = self.inquiry;
        if !self.hindered.contains_key(unit) {
            // A cycle of requirements holds nothing back by itself.
            self.hindered.insert(unit.clone(), inquiry.remember(|| None));
            self.depth += 1;
            let found = inquiry.remember(|| {
                own_hindrance(inquiry, pulls, unit).or_else(|| self.inherited(pulls, unit))
            });
            self.depth -= 1;
            self.hindered.insert(unit.clone(), found);
        }
        inquiry.recall(&self.hindered[unit]).as_ref().clone()
    }

    fn inherited(&mut self, pulls: &BootDependencies, unit: &UnitId) -> Option<ReturnsAtBoot> {
        let dependencies = self.inquiry.dependencies(unit)?;
        let mut doubt = None;
        for (edge, other) in dependencies.any_of(&[Edge::Requires, Edge::BindsTo, Edge::Requisite])
        {
            let is_missing = !pulls.will_load(other)
                || edge == Edge::Requisite
                    && other.kind() == UnitKind::Service
                    && !pulls.at_boot.contains(other);
            let theirs = match other.kind() {
                _ if is_missing => {
                    return Some(ReturnsAtBoot::No(WhyLost::Requires(other.clone())));
                }
                _ if self.depth >= DEPTH_LIMIT => {
                    Some(ReturnsAtBoot::Unknown(BootUncertainty::Requires(other.clone())))
                }
                UnitKind::Service => self.hindrance(pulls, other),
                _ => None,
            };
            match theirs {
                Some(ReturnsAtBoot::No(_)) if edge == Edge::BindsTo => {
                    return Some(ReturnsAtBoot::No(WhyLost::Requires(other.clone())));
                }
                // A skipped start counts as done.
                Some(ReturnsAtBoot::No(WhyLost::Fails(Obstacle::ConditionsFalse(_)))) | None => {}
                Some(ReturnsAtBoot::No(_))
                    if dependencies.has(Edge::After, other) && self.fails_its_job(other) =>
                {
                    return Some(ReturnsAtBoot::No(WhyLost::Requires(other.clone())));
                }
                Some(_) => {
                    doubt = Some(ReturnsAtBoot::Unknown(BootUncertainty::Requires(other.clone())));
                }
            }
        }
        doubt
    }

    /// A simple service whose program is missing counts as started.
    fn fails_its_job(&self, unit: &UnitId) -> bool {
        let outlook = start::examine_at_boot(self.inquiry, unit);
        !outlook.is_down() || outlook.never_becomes_active()
    }

    /// The system's daemons and triggers that are down now, and start.
    pub fn starters(&mut self) -> Vec<UnitId> {
        let (inquiry, pulls) = (self.inquiry, self.pulls(Manager::System));
        let mut starters: Vec<UnitId> =
            pulls.iter().flat_map(|pulls| &pulls.at_boot).copied().cloned().collect();
        starters.retain(|unit| {
            unit.kind().is_expected_to_run()
                && inquiry
                    .state(unit)
                    .is_some_and(|state| state.is_loaded() && state.active.is_down())
        });
        starters.retain(|unit| {
            is_kept_down(inquiry, unit)
                && matches!(
                    self.returns(unit),
                    ReturnsAtBoot::Yes(_)
                        | ReturnsAtBoot::Unknown(
                            BootUncertainty::Open(_) | BootUncertainty::FilesChanged
                        )
                )
        });
        starters.sort_unstable();
        starters
    }
}

/// Unlike one that this boot has skipped, or that has done its work and exited.
fn is_kept_down(inquiry: &Inquiry, unit: &UnitId) -> bool {
    let settings = (unit.kind() == UnitKind::Service).then(|| inquiry.stop_settings(unit));
    if let Some(settings) = settings.filter(|found| !found.is_some_and(StopSettings::is_daemon)) {
        // One that stays active, such as a firewall. Packages have many that the boot itself stops again.
        return settings.is_some_and(|settings| settings.remain_after_exit)
            && inquiry.history(unit).is_some_and(|history| {
                let was_switched_off = || {
                    history.left_active_at != 0
                        && inquiry.files(unit).is_some_and(UnitFiles::is_installable)
                };
                !history.skipped_by_condition
                    && (was_switched_off()
                        || inquiry.files(unit).is_some_and(|files| !files.is_packaged()))
            });
    }
    inquiry.history(unit).zip(inquiry.run(unit)).is_some_and(|(history, run)| {
        let has_finished = history.result == Some(ServiceResult::Success)
            && history.main_exited_at != 0
            && !history.main_killed
            && !history.was_told_to_stop(run);
        !history.skipped_by_condition && !has_finished
    })
}

fn scope(inquiry: &Inquiry, unit: &UnitId) -> ReturnsAtBoot {
    match () {
        () if unit.is_login_session() => ReturnsAtBoot::No(WhyLost::Session),
        () if rescues::is_a_rescue(inquiry, unit) => ReturnsAtBoot::No(WhyLost::Rescued),
        () if unit.kind() == UnitKind::Slice
            || RUNTIME_SCOPES.iter().any(|prefix| unit.name().starts_with(prefix)) =>
        {
            ReturnsAtBoot::Unknown(BootUncertainty::RuntimeDecides)
        }
        () => ReturnsAtBoot::No(WhyLost::Scope),
    }
}

fn own_hindrance(
    inquiry: &Inquiry,
    pulls: &BootDependencies,
    unit: &UnitId,
) -> Option<ReturnsAtBoot> {
    let (files, start) = (inquiry.files(unit)?, inquiry.start(unit)?);
    let is_as_loaded = files.changed_since_load != Some(true) && inquiry.state(unit)?.is_loaded();
    let commands =
        start.exec_start_pre.iter().chain(&start.exec_start).filter(|exec| !exec.may_fail);
    let asked_for = start
        .conditions
        .iter()
        .filter(|line| !line.negated && !line.triggering && line.kind().starts_with("Path"));
    let mut needed = commands
        .map(|exec| &exec.path)
        .chain(&start.environment_files)
        .chain(&start.working_directory)
        .chain(asked_for.map(|line| &line.parameter));
    // A package sees to its own files under /run.
    let volatile = needed.find(|path| {
        !outlasts_a_reboot(path)
            && !files.is_packaged()
            && !["/tmp", "/run"].contains(&path.keyword())
            && !start.made_directories.iter().any(|made| path.path().starts_with(made.path()))
    });
    let mut conflicts = inquiry
        .dependencies(unit)?
        .any_of(&[Edge::Conflicts, Edge::ConflictedBy])
        .map(|(_, other)| other);
    let rival = conflicts.find(|other| {
        other.kind() == UnitKind::Service
            && pulls.at_boot.contains(other)
            && pulls.will_load(other)
            && !start::examine_at_boot(inquiry, other).is_down()
    });
    let outlook = start::examine_at_boot(inquiry, unit);
    let unsure = match (outlook.prognosis(), volatile, rival) {
        _ if !is_as_loaded => BootUncertainty::FilesChanged,
        (StartVerdict::Fails(_, Obstacle::Path(bad)), ..) if !outlasts_a_reboot(&bad.path) => {
            BootUncertainty::Volatile(bad.path.clone())
        }
        (StartVerdict::Fails(_, obstacle), ..) => {
            return Some(ReturnsAtBoot::No(WhyLost::Fails(obstacle.clone())));
        }
        (_, Some(path), _) => BootUncertainty::Volatile(path.clone()),
        (_, _, Some(rival)) => BootUncertainty::Conflicts(rival.clone()),
        (StartVerdict::Open(doubt), ..) => BootUncertainty::Open(doubt.clone()),
        (StartVerdict::Unread(gap), ..) => BootUncertainty::Unread(gap.clone()),
        (StartVerdict::Runs, None, None) => return None,
    };
    Some(ReturnsAtBoot::Unknown(unsure))
}
