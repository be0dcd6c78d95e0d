//! Each running unit's main process and orphans, noted while they can still be read.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::collect::Collector;
use crate::host::{ActiveState, Change, Pid, StopSettings, SubState, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::roles::{Member, Role};
use crate::store::journal_record::ProcessRecord;
use crate::text::Text;

/// A daemon changes its directory and opens its ports early on. After that it is read again only now and then.
const YOUTH: Duration = Duration::from_secs(120);
const REREAD_EVERY: u32 = 20;
const DESCENDANT_LIMIT: usize = 50;

pub struct EndedRun {
    pub unit: UnitId,
    /// Microseconds since the epoch.
    pub at: u64,
    pub main: Option<Pid>,
    pub is_daemon: bool,
    pub had_job: bool,
    /// Those that were not seen to have gone before the run began to end. Orphans' roots come first.
    pub processes: Vec<ProcessRecord>,
}

/// What tells one run from the next.
#[derive(Clone, PartialEq)]
struct RunId(u64, Option<Text>);

struct Known {
    id: RunId,
    main: Option<Pid>,
    is_daemon: bool,
    /// With the time on the monotonic clock at which each was first missed.
    processes: Vec<(ProcessRecord, Option<u64>)>,
}

/// A unit as it is now. By default it is gone.
#[derive(Default)]
struct RunSample {
    running: Option<Known>,
    is_stopping: bool,
    /// When its last stop began, on the monotonic clock.
    left_active_at: Option<u64>,
    has_lost_main: bool,
}

#[derive(Default)]
pub struct KnownProcesses(BTreeMap<UnitId, Known>);

/// `None` if systemd has not answered.
fn look(inquiry: &Inquiry, unit: &UnitId, before: Option<&Known>) -> Option<RunSample> {
    inquiry.manager(unit.manager).filter(|info| info.stale_since.is_none())?;
    let Some(listed) = inquiry.host.unit(unit) else {
        return Some(RunSample::default());
    };
    let state = inquiry.listed_state(listed)?;
    let run = (!state.has_stopped())
        .then(|| inquiry.run(unit))
        .map_or(Some(None), |run| run.map(Some))?;
    let id = run.map(|run| RunId(run.started_at, run.invocation.clone()));
    let has_ended = before.is_some_and(|before| Some(&before.id) != id.as_ref());
    let left_active_at =
        has_ended.then(|| inquiry.history(unit)).flatten().map(|history| history.left_active_at);
    let (Some(run), Some(id)) = (run, id) else {
        return Some(RunSample { left_active_at, ..RunSample::default() });
    };
    let tree = inquiry.tree(unit);
    let is_leading = |member: &&Member| member.is_stray_root() || member.role == Role::Main;
    let descendants =
        tree.members.iter().filter(|member| member.role.is_stray() && !member.is_stray_root());
    let members = tree.members.iter().filter(is_leading).chain(descendants.take(DESCENDANT_LIMIT));
    let running = Known {
        id,
        main: run.main,
        is_daemon: unit.kind() == UnitKind::Service
            && inquiry.stop_settings(unit).is_some_and(StopSettings::is_daemon),
        processes: members
            .filter_map(|member| Some((ProcessRecord::of(inquiry, member.pid)?, None)))
            .collect(),
    };
    Some(RunSample {
        running: Some(running),
        is_stopping: state.active == ActiveState::Deactivating,
        left_active_at,
        // With RemainAfterExit the unit stays active.
        has_lost_main: state.sub == SubState::Exited
            && before.is_some_and(|before| before.is_daemon && before.main.is_some()),
    })
}

fn reach_user_managers(inquiry: &Inquiry) {
    inquiry.reach_user_managers();
}

impl KnownProcesses {
    pub fn knows(&self, unit: &UnitId) -> bool {
        self.0.contains_key(unit)
    }

    pub fn has_main(&self, unit: &UnitId, pid: Pid) -> bool {
        self.0.get(unit).is_some_and(|known| known.main == Some(pid))
    }

    /// A process that has not run has changed nothing about itself.
    pub fn reread_the_restless(&self, collector: &mut Collector, looks: u32) {
        let host = &collector.host;
        let is_due = |pid: &Pid| {
            host.stat(*pid)
                .is_some_and(|stat| looks.is_multiple_of(REREAD_EVERY) || host.age(stat) < YOUTH)
        };
        let known = self.0.values().flat_map(|known| &known.processes);
        let due: Vec<Pid> = known.map(|(process, _)| process.pid).filter(is_due).collect();
        collector.reread_those_that_ran(&due);
    }

    /// Looks at the units that have changed, and returns the runs that are over.
    pub fn update(&mut self, collector: &mut Collector) -> Vec<EndedRun> {
        collector.ask(reach_user_managers);
        let mut units = std::mem::take(&mut collector.changed);
        units.extend(self.0.keys().filter(|unit| collector.host.unit(unit).is_none()).cloned());
        units.retain(|unit| matches!(unit.kind(), UnitKind::Service | UnitKind::Scope));
        units.sort_unstable();
        units.dedup();
        for unit in &units {
            collector.host.forget(unit, Change::Refresh);
        }
        let looks = collector.ask(|inquiry| {
            units.iter().map(|unit| look(inquiry, unit, self.0.get(unit))).collect::<Vec<_>>()
        });
        let mut ended = Vec::new();
        for (unit, look) in units.into_iter().zip(looks.value) {
            let has_lost_its_manager = unit
                .manager
                .service()
                .is_some_and(|service| collector.host.members(&service).is_empty());
            match look {
                Some(look) => ended.extend(self.take_in(collector, unit, look)),
                None if has_lost_its_manager => {
                    ended.extend(self.take_in(collector, unit, RunSample::default()));
                }
                None => collector.changed.push(unit),
            }
        }
        ended
    }

    fn take_in(
        &mut self,
        collector: &Collector,
        unit: UnitId,
        look: RunSample,
    ) -> Option<EndedRun> {
        /// A process that is missed may be the first sign of a stop that systemd has yet to announce.
        const GRACE: u64 = 2_000_000;
        let (host, clock) = (&collector.host, collector.host.clock);
        let (before, mut now) = (self.0.remove(&unit), look.running);
        let ended = match (before, &mut now) {
            (Some(before), Some(now)) if before.id == now.id && !look.has_lost_main => {
                if look.is_stopping {
                    // Its workers are reparented as it stops, and would pass for orphans.
                    (now.main, now.processes) = (before.main, Vec::new());
                }
                for (process, missed_at) in before.processes {
                    let missed_at =
                        missed_at.or((!host.is_alive(process.id())).then_some(clock.monotonic));
                    let is_recent = missed_at.is_some_and(|at| clock.monotonic < at + GRACE);
                    if look.is_stopping || is_recent {
                        now.processes.push((process, missed_at));
                    }
                }
                None
            }
            (before, _) => before,
        };
        self.0.extend(now.map(|now| (unit.clone(), now)));
        let ended = ended?;
        let began_at = look
            .left_active_at
            .filter(|at| *at >= ended.id.0)
            .unwrap_or(clock.monotonic.saturating_sub(GRACE));
        let was_there = |(process, missed_at): (ProcessRecord, Option<u64>)| {
            missed_at.is_none_or(|at| at >= began_at).then_some(process)
        };
        let mut processes: Vec<ProcessRecord> =
            ended.processes.into_iter().filter_map(was_there).collect();
        processes.sort_by_key(|process| process.start_again_argv.is_none());
        Some(EndedRun {
            unit,
            at: clock.real,
            main: ended.main,
            is_daemon: ended.is_daemon,
            had_job: false,
            processes,
        })
    }
}
