//! The risk to a surviving process from the commands that a unit runs around its stop and its
//! start.
//!
//! A command that matches processes by name, such as pkill, reaches the whole host. A command that
//! is not understood is taken to reach every process that is in its unit, or that unitscope has
//! moved out of it ("rescued"). A gap is a fact about the host that could not be read.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::forecast::affected::AffectedUnit;
use crate::forecast::exec_effects::{ExecEffect, mentions_killing};
use crate::forecast::stop::{StopCommand, UnitStop, exec_effects};
use crate::host::{Exec, Pid, UnitId, UnitKind};
use crate::query::{CachedAnswer, Inquiry, rescues};

/// An Exec line, with what it does to processes.
pub struct ExecLine {
    pub exec: Exec,
    effects: Vec<ExecEffect>,
}

impl ExecLine {
    /// Reads the effects of each of the unit's `commands`.
    pub fn read_all(inquiry: &Inquiry, unit: &UnitId, commands: &[Exec]) -> Vec<Self> {
        commands
            .iter()
            .map(|exec| Self { exec: exec.clone(), effects: exec_effects(inquiry, unit, exec) })
            .collect()
    }

    /// Returns the service's ExecCondition and ExecStartPre lines that mention a command such as
    /// kill. The rest are left out, because many are not understood and hardly any of those kills.
    pub fn before_start(inquiry: &Inquiry, unit: &UnitId) -> Vec<Self> {
        if unit.kind() != UnitKind::Service {
            return Vec::new();
        }
        let Some(start) = inquiry.start_settings(unit) else {
            return Vec::new();
        };
        let commands = start.exec_condition.iter().chain(&start.exec_start_pre);
        let killing: Vec<Exec> = commands.filter(|exec| mentions_killing(exec)).cloned().collect();
        Self::read_all(inquiry, unit, &killing)
    }

    /// Returns whether this line of `unit` may kill the process. `is_from_unit` says whether the
    /// process is in the unit, or was before a move.
    pub fn may_reach(
        &self,
        inquiry: &Inquiry,
        unit: &UnitId,
        pid: Pid,
        is_from_unit: bool,
    ) -> bool {
        self.effects.iter().any(|effect| match effect {
            ExecEffect::SignalsMain(_) => false,
            ExecEffect::SignalsByName(pattern) => pattern.reaches(inquiry, unit, &self.exec, pid),
            ExecEffect::Opaque => is_from_unit,
        })
    }

    fn matches_by_name(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, ExecEffect::SignalsByName(_)))
    }
}

/// The commands that one stopping unit runs.
struct UnitCommands<'s> {
    unit: &'s UnitId,
    exec_stop: Vec<ExecLine>,
    exec_stop_post: Vec<ExecLine>,
    /// umount or swapoff.
    built_in: Vec<StopCommand>,
    /// Empty unless the unit is started again.
    before_start: CachedAnswer<Vec<ExecLine>>,
    /// The processes of the unit's current run that its ExecStop is meant to end.
    intended_targets: FxHashSet<Pid>,
}

impl<'s> UnitCommands<'s> {
    fn new(inquiry: &Inquiry, affected: &'s AffectedUnit) -> Self {
        let unit = &affected.unit;
        let mut commands = Self {
            unit,
            exec_stop: Vec::new(),
            exec_stop_post: Vec::new(),
            built_in: Vec::new(),
            before_start: inquiry.compute_cached(|| {
                if affected.is_started() {
                    ExecLine::before_start(inquiry, unit)
                } else {
                    Vec::new()
                }
            }),
            intended_targets: affected.stop.iter().flat_map(UnitStop::ended_by_command).collect(),
        };
        for command in affected.stop.iter().flat_map(UnitStop::commands) {
            match command {
                StopCommand::ExecStop(lines) => {
                    commands.exec_stop = ExecLine::read_all(inquiry, unit, lines);
                }
                StopCommand::ExecStopPost(lines) => {
                    commands.exec_stop_post = ExecLine::read_all(inquiry, unit, lines);
                }
                StopCommand::Umount | StopCommand::Swapoff => {
                    commands.built_in.push(command.clone());
                }
            }
        }
        commands
    }

    fn matches_by_name(&self) -> bool {
        let mut lines = self
            .exec_stop
            .iter()
            .chain(&self.exec_stop_post)
            .chain(self.before_start.value_ignoring_gaps());
        lines.any(ExecLine::matches_by_name)
    }

    /// Returns the risks that these commands pose to the process. `is_from_unit` says whether the
    /// process is in the unit, or was before a move.
    fn risks(&self, inquiry: &Inquiry, pid: Pid, is_from_unit: bool) -> Vec<Risk> {
        let mut stop_commands = Vec::new();
        if let Some(lines) = self.reaching(inquiry, &self.exec_stop, pid, is_from_unit) {
            stop_commands.push(StopCommand::ExecStop(lines));
        }
        if let Some(lines) = self.reaching(inquiry, &self.exec_stop_post, pid, is_from_unit) {
            stop_commands.push(StopCommand::ExecStopPost(lines));
        }
        if is_from_unit {
            stop_commands.extend_from_slice(&self.built_in);
        }

        let mut risks = Vec::new();
        if !stop_commands.is_empty() {
            risks.push(if self.intended_targets.contains(&pid) {
                Risk::StoppedByCommands(self.unit.clone(), stop_commands)
            } else {
                Risk::StopCommands(self.unit.clone(), stop_commands)
            });
        }
        let before_start = inquiry.use_cached(&self.before_start);
        if let Some(lines) = self.reaching(inquiry, &before_start, pid, is_from_unit) {
            risks.push(Risk::StartCommands(self.unit.clone(), lines));
        }
        risks
    }

    /// Returns those of `lines` that may kill the process, or `None` if there are none.
    fn reaching(
        &self,
        inquiry: &Inquiry,
        lines: &[ExecLine],
        pid: Pid,
        is_from_unit: bool,
    ) -> Option<Vec<Exec>> {
        let reaching: Vec<Exec> = lines
            .iter()
            .filter(|line| line.may_reach(inquiry, self.unit, pid, is_from_unit))
            .map(|line| line.exec.clone())
            .collect();
        if reaching.is_empty() { None } else { Some(reaching) }
    }
}

/// The rule for the commands of all stopping units.
pub(super) struct Commands<'s> {
    by_unit: FxHashMap<&'s UnitId, UnitCommands<'s>>,
    /// The units that have a command which matches by name, and so can reach any process.
    matching_by_name: Vec<&'s UnitId>,
}

impl<'s> Commands<'s> {
    pub fn new(context: &RiskContext<'s, '_>) -> Self {
        let by_unit: FxHashMap<&UnitId, UnitCommands> = context
            .stopping
            .iter()
            .map(|entry| (&entry.unit, UnitCommands::new(context.inquiry, entry)))
            .collect();
        let units = context.stopping.iter().map(|entry| &entry.unit);
        let matching_by_name = units.filter(|unit| by_unit[unit].matches_by_name()).collect();
        Self { by_unit, matching_by_name }
    }
}

impl RiskRule for Commands<'_> {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        // A start command that could not be read might match any process by name.
        for commands in self.by_unit.values() {
            context.inquiry.record_gaps_of(&commands.before_start);
        }
        if self.matching_by_name.is_empty() { Vec::new() } else { self.scan_all_processes(context) }
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = context.inquiry;
        let homes = context.units_of(pid);
        let mut risks = Vec::new();
        for home in homes {
            let is_from_unit = true;
            risks.extend(self.by_unit[&home.unit].risks(inquiry, pid, is_from_unit));
        }
        // PID 1 cannot be killed. The running unitscope process has the unit's name in its command
        // line, so a pattern may match it, but it has exited before a restart that it only checks.
        if pid == 1 || Some(pid) == inquiry.host.machine.own_pid {
            return risks;
        }
        for &unit in &self.matching_by_name {
            if !homes.iter().any(|home| home.unit == *unit) {
                let is_from_unit = false;
                risks.extend(self.by_unit[unit].risks(inquiry, pid, is_from_unit));
            }
        }
        risks
    }
}

/// The rule for rescued processes whose undo record, the file that names their former unit, cannot
/// be read.
///
/// Such a process may have come from a stopping unit whose commands reach it. The rule never finds
/// a risk: it reports the gap, so that the process is not said to survive.
pub(super) struct UnknownOrigin {
    pids: CachedAnswer<FxHashSet<Pid>>,
}

impl UnknownOrigin {
    /// Creates the rule, and adds its surviving processes to `context.related`, so that they are
    /// examined.
    pub fn new(context: &mut RiskContext) -> Self {
        let inquiry = context.inquiry;
        let pids = inquiry.compute_cached(|| {
            if context.stopping.is_empty() {
                return FxHashSet::default();
            }
            rescues::rescued_from_unknown_units(inquiry).into_iter().collect()
        });
        context.related.extend(inquiry.use_cached(&pids).difference(&context.affected.dead));
        Self { pids }
    }
}

impl RiskRule for UnknownOrigin {
    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        if self.pids.value_ignoring_gaps().contains(&pid) {
            context.inquiry.record_gaps_of(&self.pids);
        }
        Vec::new()
    }
}
