//! What the start half of a restart does to the processes that the stop has left.

use super::comeback::Chance;
use super::propagation::{Course, Touch};
use crate::findings::finding::Code;
use crate::host::{Behaviour, Exec, KillMode, UnitId, UnitKind};
use crate::query::Inquiry;

const KILLERS: [&[u8]; 5] = [b"kill", b"pkill", b"killall", b"killproc", b"fuser"];

/// The commands before a start that plainly kill something, as in `ExecStartPre=-/usr/bin/pkill java`.
pub fn killing_commands(q: &Inquiry, unit: &UnitId) -> Vec<Exec> {
    let kills = |exec: &&Exec| {
        let is_between_words =
            |byte: &u8| byte.is_ascii_whitespace() || b"/;&|(`'\"".contains(byte);
        let mut words = exec
            .args
            .iter()
            .chain([&exec.path])
            .flat_map(|arg| arg.bytes().split(is_between_words));
        words.any(|word| KILLERS.contains(&word))
    };
    let start = (unit.kind() == UnitKind::Service)
        .then(|| q.start(unit))
        .flatten();
    let commands = start
        .into_iter()
        .flat_map(|start| start.exec_condition.iter().chain(&start.exec_start_pre));
    commands.filter(kills).cloned().collect()
}

/// A restart of a stopped unit signals nobody, but the end of the new run does. Says why that end comes at once.
pub fn sweep(course: &Course, touch: &Touch) -> Option<String> {
    let (q, unit, prospect) = (course.q, touch.unit, touch.prospect.as_ref()?);
    if unit.kind() != UnitKind::Service || !q.state(unit)?.has_stopped() {
        return None;
    }
    let asked = course
        .scenario
        .kill_mode
        .filter(|_| *unit == course.scenario.unit);
    let mode = asked.or_else(|| q.run(unit)?.kill_mode)?;
    let settings = q.stop_settings(unit)?;
    let is_never_run = prospect
        .findings
        .iter()
        .any(|finding| finding.code == Code::ConditionFalse)
        || !settings.send_sigkill
            && Behaviour::of(&q.host.machine, q.manager(unit.manager)?).leftovers_block_start();
    let end = match prospect.chance {
        _ if is_never_run || !matches!(mode, KillMode::ControlGroup | KillMode::Mixed) => {
            return None;
        }
        Chance::DiesAtOnce | Chance::JobFails => "fails",
        _ if !settings.is_daemon() && !settings.remain_after_exit => "finishes",
        _ => return None,
    };
    Some(format!(
        "when the new run {end}, KillMode={mode} ends whatever is in the cgroup"
    ))
}
