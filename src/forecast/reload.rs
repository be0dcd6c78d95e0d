//! What one unit's reload does to processes (its "direct effects"): which signal reaches which
//! process, and whether the process dies of it. `propagation` follows the reload to other units.

use super::direct_effects::{DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect};
use super::exec_effects::{ExecEffect, KillPattern};
use super::start::{self, PathPurpose, StartObstacle, StartVerdict};
use super::stop::{Reaction, exec_effects, reaction};
use crate::host::{Exec, Pid, Reload, Signal, UnitFiles, UnitId};
use crate::query::roles::Role;
use crate::query::{Inquiry, program_behaviour, programs};

/// Returns the direct effects of the unit's reload. A process can be listed more than once.
pub fn direct_effects(
    inquiry: &Inquiry,
    unit: &UnitId,
    reload: &Reload,
) -> Vec<(Pid, DirectEffect)> {
    let main = inquiry
        .run(unit)
        .and_then(|run| run.main)
        .filter(|main| inquiry.host.process(*main).is_some());
    let mut simulation = ReloadSimulation { inquiry, unit, main, effects: Vec::new() };
    simulation.run_commands(&reload.commands);
    if let Some(signal) = reload.signal {
        simulation.send_declared_signal(signal);
    }
    simulation.add_replaced_workers();
    simulation.effects
}

/// Collects the direct effects of one unit's reload.
struct ReloadSimulation<'r, 'h> {
    inquiry: &'r Inquiry<'h>,
    unit: &'r UnitId,
    /// The unit's main process, if it exists.
    main: Option<Pid>,
    effects: Vec<(Pid, DirectEffect)>,
}

impl ReloadSimulation<'_, '_> {
    /// Adds the effects of the ExecReload commands.
    fn run_commands(&mut self, commands: &[Exec]) {
        let Self { inquiry, unit, main, .. } = *self;
        for exec in commands {
            for exec_effect in exec_effects(inquiry, unit, exec) {
                match exec_effect {
                    ExecEffect::SignalsMain(signal) => {
                        if let Some(main) = main {
                            self.send(main, signal);
                        }
                    }
                    ExecEffect::SignalsByName(pattern) => self.send_to_matching(exec, &pattern),
                    ExecEffect::Opaque => self.run_opaque_command(exec),
                }
            }
        }

        // No death is certain if the commands may fail to run. That check can only soften the
        // answer, so the facts that it cannot read do not make the forecast incomplete.
        for (_, effect) in &mut self.effects {
            if matches!(effect, DirectEffect::Kills(_))
                && inquiry.ignoring_gaps(|| commands_may_not_run(inquiry, unit))
            {
                *effect =
                    DirectEffect::MayKill(PossiblyFatalEffect::ReloadCommands(commands.to_vec()));
            }
        }
    }

    /// Adds the effects of a command such as pkill, which can match any process on the host.
    fn send_to_matching(&mut self, exec: &Exec, pattern: &KillPattern) {
        let inquiry = self.inquiry;
        inquiry.require_every_stat();
        for pid in inquiry.host.pids_named(|_| true) {
            // PID 1 cannot be killed. The running unitscope process has the unit's name in its
            // command line, and so may match, but is not a process to report.
            let is_exempt = pid == 1 || Some(pid) == inquiry.host.machine.own_pid;
            if !is_exempt && pattern.reaches(inquiry, self.unit, exec, pid) {
                self.send(pid, pattern.signal);
            }
        }
    }

    /// Adds the effects of a command whose behaviour cannot be read from its words.
    fn run_opaque_command(&mut self, exec: &Exec) {
        let inquiry = self.inquiry;
        let tree = inquiry.tree(self.unit);
        // A packaged unit's command, or the daemon's own binary, is written for this daemon.
        let is_trusted = inquiry.files(self.unit).is_some_and(UnitFiles::is_packaged)
            || self.main.is_some_and(|main| programs::runs_binary(inquiry, main, exec));
        for member in &tree.members {
            // A trusted command is taken to reload the daemon. `Role::Member` is a process in a
            // unit that has no main process, so it may be the daemon or one of its workers.
            let effect = if !is_trusted {
                DirectEffect::MayKill(PossiblyFatalEffect::ReloadCommands(vec![exec.clone()]))
            } else if member.role == Role::Main {
                DirectEffect::Harmless(HarmlessEffect::ReloadsByCommand)
            } else if member.role == Role::Member {
                DirectEffect::MayKill(PossiblyFatalEffect::MayBeReplaced)
            } else {
                continue;
            };
            self.effects.push((member.pid, effect));
        }
    }

    /// Adds the effect of a signal that a reload command sends.
    fn send(&mut self, pid: Pid, signal: Signal) {
        let effect = match reaction(self.inquiry, pid, signal) {
            Reaction::Fatal => DirectEffect::Kills(FatalEffect::Reload(signal)),
            Reaction::Ignored => DirectEffect::Harmless(HarmlessEffect::Ignores(signal)),
            Reaction::Handled => self.effect_of_handler(pid, signal),
        };
        self.effects.push((pid, effect));
    }

    /// Adds the effect of ReloadSignal=. The unit declares that its daemon reloads on this signal,
    /// so a handler is taken to do that.
    fn send_declared_signal(&mut self, signal: Signal) {
        let Some(main) = self.main else {
            return;
        };
        let effect = match reaction(self.inquiry, main, signal) {
            Reaction::Fatal => DirectEffect::Kills(FatalEffect::Reload(signal)),
            Reaction::Ignored => DirectEffect::Harmless(HarmlessEffect::Ignores(signal)),
            Reaction::Handled => DirectEffect::Harmless(HarmlessEffect::ReloadsOn(signal)),
        };
        self.effects.push((main, effect));
    }

    /// Returns the effect of a signal that the process handles. The handler is taken to reload only
    /// if a package or ReloadSignal= says so.
    fn effect_of_handler(&self, pid: Pid, signal: Signal) -> DirectEffect {
        let is_sighup = signal == Signal::HUP;
        if self.is_stop_signal(pid, signal) {
            DirectEffect::MayKill(PossiblyFatalEffect::MayExitOn(signal))
        } else if is_sighup && program_behaviour::usually_exits_on_sighup(self.inquiry, pid) {
            DirectEffect::MayKill(PossiblyFatalEffect::UsuallyExitsOn(signal))
        } else if self.is_vouched_for(signal) {
            DirectEffect::Harmless(HarmlessEffect::ReloadsOn(signal))
        } else {
            DirectEffect::MayKill(PossiblyFatalEffect::MayExitOn(signal))
        }
    }

    fn is_vouched_for(&self, signal: Signal) -> bool {
        let Self { inquiry, unit, .. } = *self;
        inquiry.reload_settings(unit).is_some_and(|reload| reload.signal == Some(signal))
            || inquiry.files(unit).is_some_and(UnitFiles::has_packaged_commands)
    }

    /// Returns whether the signal asks the process to exit, either by custom or because the unit
    /// stops its main process with it.
    fn is_stop_signal(&self, pid: Pid, signal: Signal) -> bool {
        [Signal::TERM, Signal::INT].contains(&signal)
            || (Some(pid) == self.main
                && self.inquiry.stop_settings(self.unit).is_some_and(|settings| {
                    settings.kill_signal == signal || settings.restart_kill_signal == Some(signal)
                }))
    }

    /// Marks the main process's descendants, and the helper processes that the unit's start
    /// launched beside it, as replaceable if the main process acts on the reload.
    fn add_replaced_workers(&mut self) {
        let Some(main) = self.main else {
            return;
        };
        let main_reloads = self.effects.iter().any(|(pid, effect)| {
            *pid == main
                && !matches!(
                    effect,
                    DirectEffect::Kills(_) | DirectEffect::Harmless(HarmlessEffect::Ignores(_))
                )
        });
        if !main_reloads || program_behaviour::spares_children(self.inquiry, main) {
            return;
        }
        for member in &self.inquiry.tree(self.unit).members {
            if matches!(member.role, Role::Worker | Role::Helper) {
                let effect = DirectEffect::MayKill(PossiblyFatalEffect::MayBeReplaced);
                self.effects.push((member.pid, effect));
            }
        }
    }
}

/// Returns whether a path that a unit setting names is missing or unusable. Reload commands get the
/// same sandbox, working directory and files as a start, and never run without them.
fn commands_may_not_run(inquiry: &Inquiry, unit: &UnitId) -> bool {
    // The checks for a boot are those that do not depend on a preceding stop.
    match start::examine_at_boot(inquiry, unit).verdict() {
        StartVerdict::Fails(_, StartObstacle::Path(bad)) => {
            matches!(bad.purpose, PathPurpose::Setting(_))
        }
        _ => false,
    }
}
