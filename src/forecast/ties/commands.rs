//! Commands that a unit runs around its stop and start. One that picks by name reaches the whole host, and one that
//! cannot be read is taken to reach what belongs or belonged to its unit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::scene::{Rule, Scene};
use super::tie::Tie;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::stop::{Ender, Stop, StopCommand, deeds_in};
use crate::host::{Exec, Pid, UnitId, UnitKind};
use crate::query::commands::{Deed, mentions_killing};
use crate::query::{Inquiry, Remembered};

/// An Exec line, with what it does.
pub struct Line {
    pub exec: Exec,
    deeds: Vec<Deed>,
}

impl Line {
    pub fn all(q: &Inquiry, unit: &UnitId, commands: &[Exec]) -> Vec<Self> {
        let line = |exec: &Exec| Self { exec: exec.clone(), deeds: deeds_in(q, unit, exec) };
        commands.iter().map(line).collect()
    }

    /// Those before a start, without the many that cannot be read and show no sign of killing.
    pub fn before_start(q: &Inquiry, unit: &UnitId) -> Vec<Self> {
        let start = (unit.kind() == UnitKind::Service).then(|| q.start(unit)).flatten();
        let commands = start
            .into_iter()
            .flat_map(|start| start.exec_condition.iter().chain(&start.exec_start_pre));
        let killing: Vec<Exec> = commands.filter(|exec| mentions_killing(exec)).cloned().collect();
        Self::all(q, unit, &killing)
    }

    /// `belongs` says whether the process is or was in the unit.
    pub fn may_reach(&self, q: &Inquiry, unit: &UnitId, pid: Pid, belongs: bool) -> bool {
        self.deeds.iter().any(|deed| match deed {
            Deed::SignalsMain(_) => false,
            Deed::SignalsByName(selection) => selection.reaches(q, unit, &self.exec, pid),
            Deed::Opaque => belongs,
        })
    }

    fn picks_by_name(&self) -> bool {
        self.deeds.iter().any(|deed| matches!(deed, Deed::SignalsByName(_)))
    }
}

struct Lines<'s> {
    one: &'s AffectedUnit,
    stop: Vec<Line>,
    stop_post: Vec<Line>,
    /// umount and swapoff.
    builtin: Vec<StopCommand>,
    before_start: Remembered<Vec<Line>>,
    /// The unit's own processes that its stop command is there to end.
    meant: FxHashSet<Pid>,
}

impl<'s> Lines<'s> {
    fn of(q: &Inquiry, one: &'s AffectedUnit) -> Self {
        let meant = one
            .treatments()
            .iter()
            .filter(|found| found.ended_first_by == Some(Ender::StopCommand));
        let mut lines = Self {
            one,
            stop: Vec::new(),
            stop_post: Vec::new(),
            builtin: Vec::new(),
            before_start: q.remember(|| {
                if one.is_started() { Line::before_start(q, &one.unit) } else { Vec::new() }
            }),
            meant: meant.map(|found| found.pid).collect(),
        };
        for command in one.stop.iter().flat_map(Stop::commands) {
            match command {
                StopCommand::ExecStop(commands) => lines.stop = Line::all(q, &one.unit, commands),
                StopCommand::ExecStopPost(commands) => {
                    lines.stop_post = Line::all(q, &one.unit, commands);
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
            .any(Line::picks_by_name)
    }

    fn ties(&self, q: &Inquiry, pid: Pid, belongs: bool) -> impl Iterator<Item = Tie> {
        let unit = &self.one.unit;
        let reaching = |lines: &[Line]| {
            let lines = lines.iter().filter(|line| line.may_reach(q, unit, pid, belongs));
            Some(lines.map(|line| line.exec.clone()).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
        };
        let mut commands = Vec::from_iter(reaching(&self.stop).map(StopCommand::ExecStop));
        commands.extend(reaching(&self.stop_post).map(StopCommand::ExecStopPost));
        commands.extend(self.builtin.iter().filter(|_| belongs).cloned());
        let tie = if self.meant.contains(&pid) { Tie::OwnStopCommands } else { Tie::StopCommands };
        let of_stop = (!commands.is_empty()).then(|| tie(unit.clone(), commands));
        let of_start = reaching(&q.recall(&self.before_start))
            .map(|commands| Tie::StartCommands(unit.clone(), commands));
        of_stop.into_iter().chain(of_start)
    }
}

pub(super) struct Commands<'s> {
    by_unit: FxHashMap<&'s UnitId, Lines<'s>>,
    /// The units that have a line that picks by name.
    far_reaching: Vec<&'s UnitId>,
}

impl<'s> Commands<'s> {
    pub fn new(scene: &Scene<'s, '_>) -> Self {
        let by_unit: FxHashMap<&UnitId, Lines> =
            scene.stopping.iter().map(|one| (&one.unit, Lines::of(scene.q, one))).collect();
        let units = scene.stopping.iter().map(|one| &one.unit);
        Self { far_reaching: units.filter(|unit| by_unit[unit].picks_by_name()).collect(), by_unit }
    }
}

impl Rule for Commands<'_> {
    fn suspects(&self, scene: &Scene) -> Vec<Pid> {
        for lines in self.by_unit.values() {
            scene.q.require(&lines.before_start);
        }
        if self.far_reaching.is_empty() {
            return Vec::new();
        }
        scene.q.require_every_stat();
        let mut everybody = scene.q.host.named(|_| true);
        everybody.retain(|pid| !self.ties(scene, *pid).is_empty());
        everybody
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let homes: Vec<&UnitId> = scene.units_of(pid).iter().map(|one| &one.unit).collect();
        // The caller's command line names the unit, and is long gone when a gate lets the restart through.
        let is_stranger = |unit: &&UnitId| {
            !homes.contains(unit) && pid != 1 && Some(pid) != scene.q.host.machine.caller
        };
        let units =
            homes.iter().copied().chain(self.far_reaching.iter().copied().filter(is_stranger));
        units
            .flat_map(|unit| self.by_unit[unit].ties(scene.q, pid, homes.contains(&unit)))
            .collect()
    }
}

/// A moved process whose undo record cannot be read may have come from a unit that has such commands.
pub(super) struct UnknownOrigin(Remembered<FxHashSet<Pid>>);

impl UnknownOrigin {
    /// Makes those processes near.
    pub fn new(scene: &mut Scene) -> Self {
        let q = scene.q;
        let pids = q.remember(|| match scene.stopping[..] {
            [] => FxHashSet::default(),
            _ => q.rescued_from_anywhere().into_iter().collect(),
        });
        scene.near.extend(q.recall(&pids).difference(&scene.affected.dead));
        Self(pids)
    }
}

impl Rule for UnknownOrigin {
    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        if self.0.peek().contains(&pid) {
            scene.q.require(&self.0);
        }
        Vec::new()
    }
}
