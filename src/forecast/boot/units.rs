//! Whether each unit runs after a reboot. Only `Boots::returns` can say yes.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::pulls::Pulls;
use super::{Checked, Demand, Loss, Returns, Unsure};
use crate::forecast::start::{self, Obstacle, Prognosis};
use crate::host::{
    Edge, Manager, ServiceResult, StopSettings, UnitFiles, UnitId, UnitKind, outlasts_a_reboot,
};
use crate::query::{Inquiry, Remembered};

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

pub(super) struct Boots<'b, 'h> {
    q: &'b Inquiry<'h>,
    pulls: FxHashMap<Manager, Remembered<Option<Pulls<'h>>>>,
    /// Why each unit's start fails or may.
    hindered: FxHashMap<UnitId, Remembered<Option<Returns>>>,
    depth: usize,
}

impl<'b, 'h> Boots<'b, 'h> {
    pub fn new(q: &'b Inquiry<'h>) -> Self {
        Self { q, pulls: FxHashMap::default(), hindered: FxHashMap::default(), depth: 0 }
    }

    fn pulls(&mut self, manager: Manager) -> Rc<Option<Pulls<'h>>> {
        let q = self.q;
        q.recall(self.pulls.entry(manager).or_insert_with(|| q.remember(|| Pulls::of(q, manager))))
    }

    pub fn returns(&mut self, unit: &UnitId) -> Returns {
        let (answer, missing) = self.q.watch(|| self.expect(unit));
        match (answer, missing.any) {
            (Some(lost @ Returns::No(Loss::Fails(_) | Loss::Masked | Loss::Transient)), _) => lost,
            (_, Some(gap)) => Returns::Unknown(Unsure::Unread(gap)),
            (Some(answer), None) => answer,
            (None, None) => Returns::Yes(Checked(())),
        }
    }

    /// Any answer but yes.
    fn expect(&mut self, unit: &UnitId) -> Option<Returns> {
        let q = self.q;
        let lingers = |uid: u32| q.lingers(uid);
        if !matches!(unit.kind(), UnitKind::Service | UnitKind::Mount | UnitKind::Swap)
            && !unit.kind().is_trigger()
        {
            return match (unit.name(), unit.manager) {
                ("init.scope", Manager::System) => None,
                ("init.scope", Manager::User(uid)) => {
                    (!lingers(uid)).then_some(Returns::OnDemand(Demand::Login))
                }
                _ => match q.heir_of(unit) {
                    Some(heir) => self.expect(&heir),
                    None => Some(scope(q, unit)),
                },
            };
        }
        if unit.runs_manager().and_then(Manager::uid).is_some_and(lingers) {
            return None;
        }
        let pulls = self.pulls(unit.manager);
        let (pulls, files) = (pulls.as_ref().as_ref()?, q.files(unit)?);
        let demand = pulls.on_demand.get(unit);
        let is_started = pulls.at_boot.contains(unit) || demand.is_some();
        let awaits_a_login = unit.manager.uid().is_some_and(|uid| !lingers(uid));
        match () {
            () if files.is_transient() => Some(Returns::No(Loss::Transient)),
            () if pulls.boot.masks(unit) => Some(Returns::No(Loss::Masked)),
            () if !pulls.will_load(unit) => Some(Returns::No(Loss::NoFile)),
            () if !is_started && files.is_packaged() && !files.is_installable() => {
                Some(Returns::Unknown(Unsure::StartedByAProgram))
            }
            () if !is_started => Some(Returns::No(Loss::NotPulledIn)),
            () if awaits_a_login && q.is_a_users_daemon(unit) => {
                Some(Returns::No(Loss::NotLingering))
            }
            () if awaits_a_login => Some(Returns::OnDemand(Demand::Login)),
            () => self.hindrance(pulls, unit).or_else(|| demand.cloned().map(Returns::OnDemand)),
        }
    }

    fn hindrance(&mut self, pulls: &Pulls, unit: &UnitId) -> Option<Returns> {
        let q = self.q;
        if !self.hindered.contains_key(unit) {
            // A cycle of requirements holds nothing back by itself.
            self.hindered.insert(unit.clone(), q.remember(|| None));
            self.depth += 1;
            let found = q
                .remember(|| own_hindrance(q, pulls, unit).or_else(|| self.inherited(pulls, unit)));
            self.depth -= 1;
            self.hindered.insert(unit.clone(), found);
        }
        q.recall(&self.hindered[unit]).as_ref().clone()
    }

    fn inherited(&mut self, pulls: &Pulls, unit: &UnitId) -> Option<Returns> {
        let dependencies = self.q.dependencies(unit)?;
        let mut doubt = None;
        for (edge, other) in dependencies.any_of(&[Edge::Requires, Edge::BindsTo, Edge::Requisite])
        {
            let is_missing = !pulls.will_load(other)
                || edge == Edge::Requisite
                    && other.kind() == UnitKind::Service
                    && !pulls.at_boot.contains(other);
            let theirs = match other.kind() {
                _ if is_missing => return Some(Returns::No(Loss::Requires(other.clone()))),
                _ if self.depth >= DEPTH_LIMIT => {
                    Some(Returns::Unknown(Unsure::Requires(other.clone())))
                }
                UnitKind::Service => self.hindrance(pulls, other),
                _ => None,
            };
            match theirs {
                Some(Returns::No(_)) if edge == Edge::BindsTo => {
                    return Some(Returns::No(Loss::Requires(other.clone())));
                }
                // A skipped start counts as done.
                Some(Returns::No(Loss::Fails(Obstacle::ConditionsFalse(_)))) | None => {}
                Some(Returns::No(_))
                    if dependencies.has(Edge::After, other) && self.fails_its_job(other) =>
                {
                    return Some(Returns::No(Loss::Requires(other.clone())));
                }
                Some(_) => doubt = Some(Returns::Unknown(Unsure::Requires(other.clone()))),
            }
        }
        doubt
    }

    /// A simple service whose program is missing counts as started.
    fn fails_its_job(&self, unit: &UnitId) -> bool {
        let outlook = start::examine_at_boot(self.q, unit);
        !outlook.is_down() || outlook.never_becomes_active()
    }

    /// The system's daemons and triggers that are down now, and start.
    pub fn starters(&mut self) -> Vec<UnitId> {
        let (q, pulls) = (self.q, self.pulls(Manager::System));
        let mut starters: Vec<UnitId> =
            pulls.iter().flat_map(|pulls| &pulls.at_boot).copied().cloned().collect();
        starters.retain(|unit| {
            unit.kind().is_expected_to_run()
                && q.state(unit).is_some_and(|state| state.is_loaded() && state.active.is_down())
        });
        starters.retain(|unit| {
            is_kept_down(q, unit)
                && matches!(
                    self.returns(unit),
                    Returns::Yes(_) | Returns::Unknown(Unsure::Open(_) | Unsure::FilesChanged)
                )
        });
        starters.sort_unstable();
        starters
    }
}

/// Unlike one that this boot has skipped, or that has done its work and exited.
fn is_kept_down(q: &Inquiry, unit: &UnitId) -> bool {
    let settings = (unit.kind() == UnitKind::Service).then(|| q.stop_settings(unit));
    if let Some(settings) = settings.filter(|found| !found.is_some_and(StopSettings::is_daemon)) {
        // One that stays active, such as a firewall. Packages have many that the boot itself stops again.
        return settings.is_some_and(|settings| settings.remain_after_exit)
            && q.history(unit).is_some_and(|history| {
                let was_switched_off = || {
                    history.left_active_at != 0
                        && q.files(unit).is_some_and(UnitFiles::is_installable)
                };
                !history.skipped_by_condition
                    && (was_switched_off()
                        || q.files(unit).is_some_and(|files| !files.is_packaged()))
            });
    }
    q.history(unit).zip(q.run(unit)).is_some_and(|(history, run)| {
        let has_finished = history.result == Some(ServiceResult::Success)
            && history.main_exited_at != 0
            && !history.main_killed
            && !history.was_told_to_stop(run);
        !history.skipped_by_condition && !has_finished
    })
}

fn scope(q: &Inquiry, unit: &UnitId) -> Returns {
    match () {
        () if unit.is_login_session() => Returns::No(Loss::Session),
        () if q.is_a_rescue(unit) => Returns::No(Loss::Rescued),
        () if unit.kind() == UnitKind::Slice
            || RUNTIME_SCOPES.iter().any(|prefix| unit.name().starts_with(prefix)) =>
        {
            Returns::Unknown(Unsure::RuntimeDecides)
        }
        () => Returns::No(Loss::Scope),
    }
}

fn own_hindrance(q: &Inquiry, pulls: &Pulls, unit: &UnitId) -> Option<Returns> {
    let (files, start) = (q.files(unit)?, q.start(unit)?);
    let is_as_loaded = files.changed_since_load != Some(true) && q.state(unit)?.is_loaded();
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
    let mut conflicts = q
        .dependencies(unit)?
        .any_of(&[Edge::Conflicts, Edge::ConflictedBy])
        .map(|(_, other)| other);
    let rival = conflicts.find(|other| {
        other.kind() == UnitKind::Service
            && pulls.at_boot.contains(other)
            && pulls.will_load(other)
            && !start::examine_at_boot(q, other).is_down()
    });
    let outlook = start::examine_at_boot(q, unit);
    let unsure = match (outlook.prognosis(), volatile, rival) {
        _ if !is_as_loaded => Unsure::FilesChanged,
        (Prognosis::Fails(_, Obstacle::Path(bad)), ..) if !outlasts_a_reboot(&bad.path) => {
            Unsure::Volatile(bad.path.clone())
        }
        (Prognosis::Fails(_, obstacle), ..) => {
            return Some(Returns::No(Loss::Fails(obstacle.clone())));
        }
        (_, Some(path), _) => Unsure::Volatile(path.clone()),
        (_, _, Some(rival)) => Unsure::Conflicts(rival.clone()),
        (Prognosis::Open(doubt), ..) => Unsure::Open(doubt.clone()),
        (Prognosis::Unread(gap), ..) => Unsure::Unread(gap.clone()),
        (Prognosis::Runs, None, None) => return None,
    };
    Some(Returns::Unknown(unsure))
}
