//! Commands that a unit runs around its stop and start. One that picks by name reaches the whole host, and one that
//! cannot be read is taken to reach what belongs or belonged to its unit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::stop::{EndedBy, StopCommand, UnitStop, deeds_in};
use crate::host::{Exec, Pid, UnitId, UnitKind};
use crate::query::commands::{ExecEffect, mentions_killing};
use crate::query::rescues;
use crate::query::{CachedAnswer, Inquiry};

/// An Exec line, with what it does.
pub struct ExecLine {
    pub exec: Exec,
    deeds: Vec<ExecEffect>,
}

impl ExecLine {
    pub fn all(inquiry: &Inquiry, unit: &UnitId, commands: &[Exec]) -> Vec<Self> {
        let line = |exec: &Exec| Self { exec: exec.clone(), deeds: deeds_in(inquiry, unit, exec) };
        commands.iter().map(line).collect()
    }

    /// Those before a start, without the many that cannot be read and show no sign of killing.
    pub fn before_start(inquiry: &Inquiry, unit: &UnitId) -> Vec<Self> {
        let start = (unit.kind() == UnitKind::Service).then(|| inquiry.start(unit)).flatten();
        let commands = start
            .into_iter()
            .flat_map(|start| start.exec_condition.iter().chain(&start.exec_start_pre));
        let killing: Vec<Exec> = commands.filter(|exec| mentions_killing(exec)).cloned().collect();
        Self::all(inquiry, unit, &killing)
    }

    /// `belongs` says whether the process is or was in the unit.
    pub fn may_reach(&self, inquiry: &Inquiry, unit: &UnitId, pid: Pid, belongs: bool) -> bool {
        self.deeds.iter().any(|deed| match deed {
            ExecEffect::SignalsMain(_) => false,
            ExecEffect::SignalsByName(selection) => {
                selection.reaches(inquiry, unit, &self.exec, pid)
            }
            ExecEffect::Opaque => belongs,
        })
    }

    fn picks_by_name(&self) -> bool {
        self.deeds.iter().any(|deed| matches!(deed, ExecEffect::SignalsByName(_)))
    }
}

struct Lines<'s> {
    one: &'s AffectedUnit,
    stop: Vec<ExecLine>,
    stop_post: Vec<ExecLine>,
    /// umount and swapoff.
    builtin: Vec<StopCommand>,
    before_start: CachedAnswer<Vec<ExecLine>>,
    /// The unit's own processes that its stop command is there to end.
    meant: FxHashSet<Pid>,
}

impl<'s> Lines<'s> {
    fn of(inquiry: &Inquiry, one: &'s AffectedUnit) -> Self {
        let meant = one
            .treatments()
            .iter()
            .filter(|found| found.ended_first_by == Some(EndedBy::StopCommand));
        let mut lines = Self {
            one,
            stop: Vec::new(),
            stop_post: Vec::new(),
            builtin: Vec::new(),
            before_start: inquiry.remember(|| {
                if one.is_started() {
                    ExecLine::before_start(inquiry, &one.unit)
                } else {
                    Vec::new()
                }
            }),
            meant: meant.map(|found| found.pid).collect(),
        };
        for command in one.stop.iter().flat_map(UnitStop::commands) {
            match command {
                StopCommand::ExecStop(commands) => {
                    lines.stop = ExecLine::all(inquiry, &one.unit, commands);
                }
                StopCommand::ExecStopPost(commands) => {
                    lines.stop_post = ExecLine::all(inquiry, &one.unit, commands);
                }
                StopCommand::Umount | StopCommand::Swapoff => lines.builtin.push(command.clone()),
            }
        }
        lines
    }

    fn picks_by_name(&self) -> bool {
        self.stop
            .iter()
            .chain(&self.stop_post)
            .chain(self.before_start.peek())
            .any(ExecLine::picks_by_name)
    }

    fn ties(&self, inquiry: &Inquiry, pid: Pid, belongs: bool) -> impl Iterator<Item = Risk> {
        let unit = &self.one.unit;
        let reaching = |lines: &[ExecLine]| {
            let lines = lines.iter().filter(|line| line.may_reach(inquiry, unit, pid, belongs));
            Some(lines.map(|line| line.exec.clone()).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
        };
        let mut commands = Vec::from_iter(reaching(&self.stop).map(StopCommand::ExecStop));
        commands.extend(reaching(&self.stop_post).map(StopCommand::ExecStopPost));
        commands.extend(self.builtin.iter().filter(|_| belongs).cloned());
        let tie =
            if self.meant.contains(&pid) { Risk::OwnStopCommands } else { Risk::StopCommands };
        let of_stop = (!commands.is_empty()).then(|| tie(unit.clone(), commands));
        let of_start = reaching(&inquiry.recall(&self.before_start))
            .map(|commands| Risk::StartCommands(unit.clone(), commands));
        of_stop.into_iter().chain(of_start)
    }
}

pub(super) struct Commands<'s> {
    by_unit: FxHashMap<&'s UnitId, Lines<'s>>,
    /// The units that have a line that picks by name.
    far_reaching: Vec<&'s UnitId>,
}

impl<'s> Commands<'s> {
    pub fn new(scene: &RiskContext<'s, '_>) -> Self {
        let by_unit: FxHashMap<&UnitId, Lines> =
            scene.stopping.iter().map(|one| (&one.unit, Lines::of(scene.inquiry, one))).collect();
        let units = scene.stopping.iter().map(|one| &one.unit);
        Self { far_reaching: units.filter(|unit| by_unit[unit].picks_by_name()).collect(), by_unit }
    }
}

impl RiskRule for Commands<'_> {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        for lines in self.by_unit.values() {
            scene.inquiry.require(&lines.before_start);
        }
        if self.far_reaching.is_empty() {
            return Vec::new();
        }
        scene.inquiry.require_every_stat();
        let mut everybody = scene.inquiry.host.named(|_| true);
        everybody.retain(|pid| !self.ties(scene, *pid).is_empty());
        everybody
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let homes: Vec<&UnitId> = scene.units_of(pid).iter().map(|one| &one.unit).collect();
        // The caller's command line names the unit, and is long gone when a gate lets the restart through.
        let is_stranger = |unit: &&UnitId| {
            !homes.contains(unit) && pid != 1 && Some(pid) != scene.inquiry.host.machine.caller
        };
        let units =
            homes.iter().copied().chain(self.far_reaching.iter().copied().filter(is_stranger));
        units
            .flat_map(|unit| self.by_unit[unit].ties(scene.inquiry, pid, homes.contains(&unit)))
            .collect()
    }
}

/// A moved process whose undo record cannot be read may have come from a unit that has such commands.
pub(super) struct UnknownOrigin(CachedAnswer<FxHashSet<Pid>>);

impl UnknownOrigin {
    /// Makes those processes near.
    pub fn new(scene: &mut RiskContext) -> Self {
        let inquiry = scene.inquiry;
        let pids = inquiry.remember(|| match scene.stopping[..] {
            [] => FxHashSet::default(),
            _ => rescues::rescued_from_anywhere(inquiry).into_iter().collect(),
        });
        scene.near.extend(inquiry.recall(&pids).difference(&scene.affected.dead));
        Self(pids)
    }
}

impl RiskRule for UnknownOrigin {
    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        if self.0.peek().contains(&pid) {
            scene.inquiry.require(&self.0);
        }
        Vec::new()
    }
}
