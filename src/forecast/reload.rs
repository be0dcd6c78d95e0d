//! What one unit's reload does to processes.

use super::blows::{Blow, Brush, Impact, Jolt};
use super::start::{self, Obstacle, Prognosis, Purpose};
use super::stop::{Reaction, deeds_in, reaction};
use crate::host::{Exec, Pid, Reload, Signal, UnitFiles, UnitId};
use crate::query::Inquiry;
use crate::query::commands::Deed;
use crate::query::roles::Role;

struct Reloading<'r, 'h> {
    q: &'r Inquiry<'h>,
    unit: &'r UnitId,
    main: Option<Pid>,
}

pub fn impacts(q: &Inquiry, unit: &UnitId, reload: &Reload) -> Vec<(Pid, Impact)> {
    let main = q.run(unit).and_then(|run| run.main).filter(|main| q.host.process(*main).is_some());
    let reloading = Reloading { q, unit, main };
    let mut impacts = Vec::new();
    for exec in &reload.commands {
        for deed in deeds_in(q, unit, exec) {
            impacts.extend(reloading.of_deed(exec, &deed));
        }
    }
    // A reload's commands get the sandbox, directory and files that a start does, and without them never run.
    let may_not_run = || matches!(start::examine_at_boot(q, unit).prognosis(), Prognosis::Fails(_, Obstacle::Path(bad)) if matches!(bad.purpose, Purpose::Setting(_)));
    for (_, impact) in &mut impacts {
        if matches!(impact, Impact::Blow(_)) && q.optional(may_not_run) {
            *impact = Impact::Jolt(Jolt::ReloadCommands(reload.commands.clone()));
        }
    }
    impacts.extend(
        main.zip(reload.signal)
            .map(|(main, signal)| (main, reloading.of_signal(main, signal, true))),
    );
    let is_acted_on = |(pid, impact): &(Pid, Impact)| {
        Some(*pid) == main && !matches!(impact, Impact::Blow(_) | Impact::Brush(Brush::Ignores(_)))
    };
    if impacts.iter().any(is_acted_on) && main.is_some_and(|main| !q.spares_its_children(main)) {
        let tree = q.tree(unit);
        let workers =
            tree.members.iter().filter(|member| matches!(member.role, Role::Worker | Role::Helper));
        impacts.extend(workers.map(|member| (member.pid, Impact::Jolt(Jolt::MayBeReplaced))));
    }
    impacts
}

impl Reloading<'_, '_> {
    fn of_deed(&self, exec: &Exec, deed: &Deed) -> Vec<(Pid, Impact)> {
        let q = self.q;
        let signalled = |pid: Pid, signal: Signal| (pid, self.of_signal(pid, signal, false));
        match deed {
            Deed::SignalsMain(signal) => {
                Vec::from_iter(self.main.map(|main| signalled(main, *signal)))
            }
            Deed::SignalsByName(selection) => {
                q.require_every_stat();
                let everybody = q.host.named(|_| true).into_iter();
                let others =
                    everybody.filter(|pid| *pid != 1 && Some(*pid) != q.host.machine.caller);
                let picked = others.filter(|pid| selection.reaches(q, self.unit, exec, *pid));
                picked.map(|pid| signalled(pid, selection.signal)).collect()
            }
            Deed::Opaque => self.of_opaque(exec),
        }
    }

    fn of_opaque(&self, exec: &Exec) -> Vec<(Pid, Impact)> {
        let (q, tree) = (self.q, self.q.tree(self.unit));
        // A package's reload is written for its daemon.
        let is_trusted = q.files(self.unit).is_some_and(UnitFiles::is_packaged)
            || self.main.is_some_and(|main| q.runs_binary(main, exec));
        let impact_on = |role: Role| match role {
            _ if !is_trusted => Some(Impact::Jolt(Jolt::ReloadCommands(vec![exec.clone()]))),
            Role::Main => Some(Impact::Brush(Brush::ReloadsByCommand)),
            Role::Member => Some(Impact::Jolt(Jolt::MayBeReplaced)),
            _ => None,
        };
        let members = tree.members.iter();
        members.filter_map(|member| Some((member.pid, impact_on(member.role)?))).collect()
    }

    /// By custom, or because the unit stops its main process with it.
    fn asks_to_exit(&self, pid: Pid, signal: Signal) -> bool {
        [Signal::TERM, Signal::INT].contains(&signal)
            || Some(pid) == self.main
                && self.q.stop_settings(self.unit).is_some_and(|settings| {
                    settings.kill_signal == signal || settings.restart_kill_signal == Some(signal)
                })
    }

    /// `is_declared` if the daemon has told systemd that it reloads on this signal.
    fn of_signal(&self, pid: Pid, signal: Signal, is_declared: bool) -> Impact {
        let q = self.q;
        // Go's runtime catches every signal, and dies of one that the program has not asked for.
        let catches_everything = || {
            q.stat(pid).is_some_and(|stat| {
                [Signal::URG, Signal::XCPU].iter().all(|rare| stat.masks.caught.has(*rare))
            })
        };
        match reaction(q, pid, signal, true) {
            Reaction::Fatal => Impact::Blow(Blow::Reload(signal)),
            Reaction::Ignored => Impact::Brush(Brush::Ignores(signal)),
            Reaction::Handled if is_declared => Impact::Brush(Brush::ReloadsOn(signal)),
            Reaction::Handled if self.asks_to_exit(pid, signal) => {
                Impact::Jolt(Jolt::MayExitOn(signal))
            }
            Reaction::Handled if signal != Signal::HUP => Impact::Brush(Brush::ReloadsOn(signal)),
            Reaction::Handled if q.usually_exits_on_sighup(pid) => {
                Impact::Jolt(Jolt::UsuallyExitsOn(signal))
            }
            Reaction::Handled if catches_everything() => Impact::Jolt(Jolt::MayExitOn(signal)),
            Reaction::Handled => Impact::Brush(Brush::ReloadsOn(signal)),
        }
    }
}
