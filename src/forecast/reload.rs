//! What one unit's reload does to processes.

use super::direct_effects::{DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect};
use super::start::{self, Obstacle, PathPurpose, StartVerdict};
use super::stop::{Reaction, deeds_in, reaction};
use crate::host::{Exec, Pid, Reload, Signal, UnitFiles, UnitId};
use crate::query::Inquiry;
use crate::query::commands::ExecEffect;
use crate::query::known_programs;
use crate::query::programs;
use crate::query::roles::Role;

struct Reloading<'r, 'h> {
    inquiry: &'r Inquiry<'h>,
    unit: &'r UnitId,
    main: Option<Pid>,
}

pub fn impacts(inquiry: &Inquiry, unit: &UnitId, reload: &Reload) -> Vec<(Pid, DirectEffect)> {
    let main = inquiry
        .run(unit)
        .and_then(|run| run.main)
        .filter(|main| inquiry.host.process(*main).is_some());
    let reloading = Reloading { inquiry, unit, main };
    let mut impacts = Vec::new();
    for exec in &reload.commands {
        for deed in deeds_in(inquiry, unit, exec) {
            impacts.extend(reloading.of_deed(exec, &deed));
        }
    }
    // A reload's commands get the sandbox, directory and files that a start does, and without them never run.
    let may_not_run = || matches!(start::examine_at_boot(inquiry, unit).prognosis(), StartVerdict::Fails(_, Obstacle::Path(bad)) if matches!(bad.purpose, PathPurpose::Setting(_)));
    for (_, impact) in &mut impacts {
        if matches!(impact, DirectEffect::Kills(_)) && inquiry.optional(may_not_run) {
            *impact =
                DirectEffect::MayKill(PossiblyFatalEffect::ReloadCommands(reload.commands.clone()));
        }
    }
    impacts.extend(
        main.zip(reload.signal)
            .map(|(main, signal)| (main, reloading.of_signal(main, signal, true))),
    );
    let is_acted_on = |(pid, impact): &(Pid, DirectEffect)| {
        Some(*pid) == main
            && !matches!(
                impact,
                DirectEffect::Kills(_) | DirectEffect::Harmless(HarmlessEffect::Ignores(_))
            )
    };
    if impacts.iter().any(is_acted_on)
        && main.is_some_and(|main| !known_programs::spares_its_children(inquiry, main))
    {
        let tree = inquiry.tree(unit);
        let workers =
            tree.members.iter().filter(|member| matches!(member.role, Role::Worker | Role::Helper));
        impacts.extend(
            workers.map(|member| {
                (member.pid, DirectEffect::MayKill(PossiblyFatalEffect::MayBeReplaced))
            }),
        );
    }
    impacts
}

impl Reloading<'_, '_> {
    fn of_deed(&self, exec: &Exec, deed: &ExecEffect) -> Vec<(Pid, DirectEffect)> {
        let inquiry = self.inquiry;
        let signalled = |pid: Pid, signal: Signal| (pid, self.of_signal(pid, signal, false));
        match deed {
            ExecEffect::SignalsMain(signal) => {
                Vec::from_iter(self.main.map(|main| signalled(main, *signal)))
            }
            ExecEffect::SignalsByName(selection) => {
                inquiry.require_every_stat();
                let everybody = inquiry.host.named(|_| true).into_iter();
                let others =
                    everybody.filter(|pid| *pid != 1 && Some(*pid) != inquiry.host.machine.caller);
                let picked = others.filter(|pid| selection.reaches(inquiry, self.unit, exec, *pid));
                picked.map(|pid| signalled(pid, selection.signal)).collect()
            }
            ExecEffect::Opaque => self.of_opaque(exec),
        }
    }

    fn of_opaque(&self, exec: &Exec) -> Vec<(Pid, DirectEffect)> {
        let (inquiry, tree) = (self.inquiry, self.inquiry.tree(self.unit));
        // A package's reload is written for its daemon.
        let is_trusted = inquiry.files(self.unit).is_some_and(UnitFiles::is_packaged)
            || self.main.is_some_and(|main| programs::runs_binary(inquiry, main, exec));
        let impact_on = |role: Role| match role {
            _ if !is_trusted => {
                Some(DirectEffect::MayKill(PossiblyFatalEffect::ReloadCommands(vec![exec.clone()])))
            }
            Role::Main => Some(DirectEffect::Harmless(HarmlessEffect::ReloadsByCommand)),
            Role::Member => Some(DirectEffect::MayKill(PossiblyFatalEffect::MayBeReplaced)),
            _ => None,
        };
        let members = tree.members.iter();
        members.filter_map(|member| Some((member.pid, impact_on(member.role)?))).collect()
    }

    /// By custom, or because the unit stops its main process with it.
    fn asks_to_exit(&self, pid: Pid, signal: Signal) -> bool {
        [Signal::TERM, Signal::INT].contains(&signal)
            || Some(pid) == self.main
                && self.inquiry.stop_settings(self.unit).is_some_and(|settings| {
                    settings.kill_signal == signal || settings.restart_kill_signal == Some(signal)
                })
    }

    /// `is_declared` if the daemon has told systemd that it reloads on this signal.
    fn of_signal(&self, pid: Pid, signal: Signal, is_declared: bool) -> DirectEffect {
        let inquiry = self.inquiry;
        // Go's runtime catches every signal, and dies of one that the program has not asked for.
        let catches_everything = || {
            inquiry.stat(pid).is_some_and(|stat| {
                [Signal::URG, Signal::XCPU].iter().all(|rare| stat.masks.caught.has(*rare))
            })
        };
        match reaction(inquiry, pid, signal, true) {
            Reaction::Fatal => DirectEffect::Kills(FatalEffect::Reload(signal)),
            Reaction::Ignored => DirectEffect::Harmless(HarmlessEffect::Ignores(signal)),
            Reaction::Handled if is_declared => {
                DirectEffect::Harmless(HarmlessEffect::ReloadsOn(signal))
            }
            Reaction::Handled if self.asks_to_exit(pid, signal) => {
                DirectEffect::MayKill(PossiblyFatalEffect::MayExitOn(signal))
            }
            Reaction::Handled if signal != Signal::HUP => {
                DirectEffect::Harmless(HarmlessEffect::ReloadsOn(signal))
            }
            Reaction::Handled if known_programs::usually_exits_on_sighup(inquiry, pid) => {
                DirectEffect::MayKill(PossiblyFatalEffect::UsuallyExitsOn(signal))
            }
            Reaction::Handled if catches_everything() => {
                DirectEffect::MayKill(PossiblyFatalEffect::MayExitOn(signal))
            }
            Reaction::Handled => DirectEffect::Harmless(HarmlessEffect::ReloadsOn(signal)),
        }
    }
}
