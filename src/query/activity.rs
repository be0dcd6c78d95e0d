//! Each unit's activity and process tree: what `tree` prints and the screen lists.

use rustc_hash::FxHashMap;
use strum::{Display, IntoStaticStr};

use super::Inquiry;
use super::roles::{Member, ProcessTree};
use crate::host::{
    ActiveState, JournalTopic, KillMode, Manager, Pid, State, SubState, UnitId, UnitKind,
};
use crate::text::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum Activity {
    #[strum(serialize = "running")]
    Running,
    #[strum(serialize = "scheduled")]
    Scheduled,
    #[strum(serialize = "exited")]
    Exited,
    #[strum(serialize = "starting")]
    Starting,
    #[strum(serialize = "stopping")]
    Stopping,
    #[strum(serialize = "stopped")]
    Stopped,
    #[strum(serialize = "failed")]
    Failed,
    #[strum(serialize = "unknown")]
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UnitView {
    pub id: UnitId,
    pub activity: Activity,
    pub kill_mode: Option<KillMode>,
    pub members: Vec<Member>,
    /// For a unit that something will start: its last result and next run.
    pub schedule: Option<String>,
}

impl UnitView {
    pub fn has_something_to_show(&self) -> bool {
        !self.members.is_empty() || !matches!(self.activity, Activity::Exited | Activity::Stopped)
    }
}

impl<'h> Inquiry<'h> {
    /// The active timers, paths and sockets that start this unit.
    pub fn triggers_of(&self, unit: &UnitId) -> Vec<&'h UnitId> {
        let index =
            self.cached(&self.triggers, &unit.manager, || self.index_triggers(unit.manager));
        index.get(unit).cloned().unwrap_or_default()
    }

    fn index_triggers(&self, manager: Manager) -> FxHashMap<&'h UnitId, Vec<&'h UnitId>> {
        let mut index: FxHashMap<&UnitId, Vec<&UnitId>> = FxHashMap::default();
        let units = self.host.units.values();
        for trigger in
            units.filter(|unit| unit.id.manager == manager && unit.id.kind().is_trigger())
        {
            // An elapsed timer is still active, but has nothing left to start.
            if self
                .listed_state(trigger)
                .is_some_and(|state| state.active.is_up() && state.sub != SubState::Elapsed)
            {
                for started in self.trigger(&trigger.id).into_iter().flat_map(|found| &found.starts)
                {
                    index.entry(started).or_default().push(&trigger.id);
                }
            }
        }
        for triggers in index.values_mut() {
            triggers.sort_unstable();
        }
        index
    }

    pub fn has_failed_units(&self, manager: Manager) -> bool {
        *self.cached(&self.failures, &manager, || {
            let mut units = self.host.units.values().filter(|unit| unit.id.manager == manager);
            units.any(|unit| {
                unit.state.get().is_some_and(|state| state.active == ActiveState::Failed)
            })
        })
    }

    /// Whether it has a run that a stop would end. False if that is unknown.
    pub fn is_running(&self, unit: &UnitId) -> bool {
        self.state(unit).is_some_and(|state| !state.has_stopped())
    }

    /// The processes in the unit's cgroup subtree, which for a user's manager includes all of that user's units.
    pub fn cgroup_members(&self, unit: &UnitId) -> Vec<Pid> {
        let mut pids = self.host.members(unit).to_vec();
        if let Some(manager) = unit.runs_manager() {
            let inner = self.host.units.values().filter(|inner| inner.id.manager == manager);
            pids.extend(inner.flat_map(|inner| &inner.members));
            pids.sort_unstable();
        }
        pids
    }

    /// Asks each user's manager that holds processes for its units.
    pub fn reach_user_managers(&self) {
        let mut managers: Vec<Manager> = (self.host.units.values())
            .filter(|unit| !unit.members.is_empty())
            .filter_map(|unit| unit.id.runs_manager())
            .collect();
        managers.sort_unstable();
        for manager in managers {
            // If it holds units with processes, their own facts say what is missing.
            self.optional(|| self.manager(manager));
        }
    }

    /// Every loaded service and scope, and any other unit that holds processes.
    pub fn listed_units(&self) -> Vec<&'h UnitId> {
        self.manager(Manager::System);
        self.reach_user_managers();
        let is_listed = |unit: &&crate::host::Unit| {
            let is_there = unit.state.failure().is_some()
                || unit.state.get().is_some_and(|state| {
                    state.is_loaded() || state.active != ActiveState::Inactive
                });
            !unit.members.is_empty()
                || is_there && matches!(unit.id.kind(), UnitKind::Service | UnitKind::Scope)
        };
        self.host.sorted_units().into_iter().filter(is_listed).map(|unit| &unit.id).collect()
    }
}

/// Its own processes, and for a slice or a user's manager those of the units below it.
pub fn holds_processes(inquiry: &Inquiry, unit: &UnitId, tree: &ProcessTree) -> bool {
    let is_below = |other: &UnitId| Some(other.manager) == unit.runs_manager();
    !tree.members.is_empty()
        || unit.runs_manager().is_some()
            && inquiry
                .host
                .units
                .values()
                .any(|other| is_below(&other.id) && !other.members.is_empty())
}

/// When a reload left this active socket without a descriptor for one of its addresses. Only the journal tells.
pub fn socket_closed_at(inquiry: &Inquiry, socket: &UnitId) -> Option<u64> {
    inquiry.state(socket).filter(|state| state.active.is_up())?;
    let complaints =
        inquiry.optional(|| inquiry.entries(JournalTopic::Complaints(socket.manager))).iter();
    let mut own = complaints.filter(|entry| {
        entry.field("CODE_FUNC") == Some("socket_coldplug") && entry.is_about(socket)
    });
    let at = own.rfind(|entry| entry.text().contains("functional"))?.monotonic?;
    (inquiry.history(socket)?.became_active_at < at).then_some(at)
}

/// "active for 3 days · last result: success · 2 restarts · enabled", as far as that is known.
pub fn standing(inquiry: &Inquiry, unit: &UnitId) -> Vec<String> {
    let (Some(state), history) = (inquiry.state(unit), inquiry.history(unit)) else {
        return Vec::new();
    };
    let since = history.map(|history| match state.active {
        ActiveState::Active => history.became_active_at,
        ActiveState::Inactive | ActiveState::Failed => history.became_inactive_at,
        ActiveState::Reloading | ActiveState::Activating | ActiveState::Deactivating => {
            history.changed_at
        }
    });
    let enabled = unit.kind().is_expected_to_run().then(|| inquiry.enabled(unit)).flatten();
    let parts = [
        since.filter(|at| *at != 0).map(|at| {
            format!("{} for {}", state.active, words::calm_span(inquiry.host.clock.since(at)))
        }),
        history.and_then(|history| Some(format!("result: {}", history.result.as_ref()?))),
        history.and_then(|history| {
            Some(words::count(usize::try_from(history.restarts?).ok()?, "restart", "restarts"))
        }),
        enabled.map(|is_enabled| if *is_enabled { "enabled" } else { "not enabled" }.to_owned()),
    ];
    parts.into_iter().flatten().collect()
}

pub fn loaded_kill_mode(inquiry: &Inquiry, unit: &UnitId) -> Option<KillMode> {
    unit.kind().has_kill_mode().then(|| inquiry.run(unit)?.kill_mode)?
}

pub fn view(inquiry: &Inquiry, id: &UnitId) -> UnitView {
    let tree = inquiry.tree(id);
    let activity = match inquiry.state(id).map(|state| state.active) {
        None => Activity::Unknown,
        Some(ActiveState::Activating) => Activity::Starting,
        Some(ActiveState::Deactivating) => Activity::Stopping,
        Some(ActiveState::Failed) => Activity::Failed,
        Some(ActiveState::Inactive)
            if tree.members.is_empty() && !inquiry.triggers_of(id).is_empty() =>
        {
            Activity::Scheduled
        }
        Some(ActiveState::Inactive) => Activity::Stopped,
        Some(_) if holds_processes(inquiry, id, &tree) => Activity::Running,
        Some(_) => Activity::Exited,
    };
    let is_loaded = inquiry.state(id).is_some_and(State::exists);
    let kill_mode = is_loaded.then(|| loaded_kill_mode(inquiry, id)).flatten();
    let schedule = matches!(activity, Activity::Scheduled | Activity::Failed)
        .then(|| schedule(inquiry, id))
        .flatten();
    UnitView { id: id.clone(), activity, kill_mode, members: tree.members.clone(), schedule }
}

pub fn schedule(inquiry: &Inquiry, id: &UnitId) -> Option<String> {
    let trigger = *inquiry.triggers_of(id).first()?;
    let next = match inquiry.trigger(trigger)?.next_at {
        Some(at) => format!(
            "next run in {} ({trigger})",
            words::span(std::time::Duration::from_micros(
                at.saturating_sub(inquiry.host.clock.monotonic)
            ))
        ),
        None => format!("started on demand by {trigger}"),
    };
    let history = inquiry.history(id)?;
    Some(match history.became_inactive_at {
        0 => format!("no run yet, {next}"),
        at => format!(
            "last run: {}, {} ago; {next}",
            history.result_word(),
            inquiry.host.clock.ago(at)
        ),
    })
}

/// Asks for what the views of these units need first. While that is unread, building them all would be wasted.
pub fn is_ready_to_view(inquiry: &Inquiry, units: &[&UnitId]) -> bool {
    for unit in units {
        if inquiry.host.members(unit).is_empty() {
            view(inquiry, unit);
        } else {
            inquiry.run(unit);
        }
    }
    inquiry.is_settled()
}

/// The unit, and what runs below it: a slice's units, or those of a user's manager.
pub fn units_within(inquiry: &Inquiry, unit: &UnitId) -> Vec<UnitId> {
    let mut found = vec![unit.clone()];
    let mut next = 0;
    while let Some(outer) = found.get(next).cloned() {
        let inner: Vec<&UnitId> = match outer.runs_manager() {
            Some(manager) => inquiry
                .host
                .sorted_units()
                .into_iter()
                .filter(|unit| unit.id.manager == manager && !unit.members.is_empty())
                .map(|unit| &unit.id)
                .collect(),
            None if outer.kind() == UnitKind::Slice => inquiry
                .dependencies(&outer)
                .into_iter()
                .flat_map(|dependencies| dependencies.by(crate::host::Edge::RequiredBy))
                .collect(),
            None => Vec::new(),
        };
        let unseen: Vec<UnitId> =
            inner.into_iter().filter(|id| !found.contains(id)).cloned().collect();
        found.extend(unseen);
        next += 1;
    }
    found
}
