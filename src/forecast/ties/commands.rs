//! Commands that a unit runs around its stop and start, and that may pick their victims by name.

use rustc_hash::FxHashSet;

use super::scene::{Rule, Scene};
use super::tie::Tie;
use crate::forecast::stop::{Stop, StopCommand};
use crate::host::{Exec, Pid, UnitId, UnitKind};
use crate::query::{Inquiry, Remembered};

const KILLERS: [&[u8]; 5] = [b"kill", b"pkill", b"killall", b"killproc", b"fuser"];

pub(super) struct StopCommands;

impl Rule for StopCommands {
    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let mut ties = Vec::new();
        for one in scene.units_of(pid) {
            let commands: Vec<StopCommand> =
                one.stop.iter().flat_map(Stop::commands).cloned().collect();
            ties.extend(
                (!commands.is_empty()).then(|| Tie::StopCommands(one.unit.clone(), commands)),
            );
        }
        ties
    }
}

pub(super) struct StartCommands;

impl Rule for StartCommands {
    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let mut ties = Vec::new();
        for one in scene.units_of(pid).iter().filter(|one| one.is_started()) {
            let commands = killing_commands(scene.q, &one.unit);
            ties.extend(
                (!commands.is_empty()).then(|| Tie::StartCommands(one.unit.clone(), commands)),
            );
        }
        ties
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
        scene
            .near
            .extend(q.recall(&pids).difference(&scene.affected.dead));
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

/// The commands before a start that plainly kill something, as in `ExecStartPre=-/usr/bin/pkill java`.
pub fn killing_commands(q: &Inquiry, unit: &UnitId) -> Vec<Exec> {
    let start = (unit.kind() == UnitKind::Service)
        .then(|| q.start(unit))
        .flatten();
    let commands = start
        .into_iter()
        .flat_map(|start| start.exec_condition.iter().chain(&start.exec_start_pre));
    commands.filter(|exec| kills(exec)).cloned().collect()
}

fn kills(exec: &Exec) -> bool {
    let args = exec.args.iter().chain([&exec.path]);
    let mut words = args.flat_map(|arg| {
        arg.bytes()
            .split(|byte| byte.is_ascii_whitespace() || b"/;&|(`'\"".contains(byte))
    });
    words.any(|word| KILLERS.contains(&word))
}
