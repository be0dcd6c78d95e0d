//! The stop state machine: who gets which signals, what comes of it, and how long that takes.

use unitscope::forecast::scenario::Action;
use unitscope::host::{ActiveState, KillMode, Signal, TimeoutMode, Waiting};

use super::builder::{World, agent, exec, sparing};
use super::{Row, compare};

const TERM: Signal = Signal::TERM;

fn with_orphan() -> World {
    agent().process(11, 1, "agent")
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("control-group signals everybody", with_orphan(),
            "10 dies fatal-signal, 11 dies fatal-signal; TERM; 0 to 0 s"),
        ("SIGKILL follows the timeout", with_orphan().ignores(11, TERM),
            "10 dies fatal-signal, 11 dies ignores-until-killed; TERM TERM KILL; 90 to 90 s"),
        ("a handler can sit out both rounds", with_orphan().handles(11, TERM),
            "10 dies fatal-signal, 11 dies handler-or-kill; TERM TERM KILL; 0 to 90 s"),
        ("mixed kills the rest at once", with_orphan().kill_mode(KillMode::Mixed),
            "10 dies fatal-signal, 11 dies killed-outright; KILL; 0 to 0 s"),
        ("mixed without SIGKILL", with_orphan().kill_mode(KillMode::Mixed).without_sigkill(),
            "10 dies fatal-signal, 11 survives kill-mode; ; 0 to 0 s"),
        ("process spares the rest", sparing(),
            "10 dies fatal-signal, 11 survives kill-mode; ; 0 to 0 s"),
        ("none spares the main process", agent().kill_mode(KillMode::None),
            "10 survives kill-mode; ; 0 to 0 s"),
        ("without SIGKILL the deaf remain", with_orphan().ignores(11, TERM).without_sigkill(),
            "10 dies fatal-signal, 11 survives ignores-signal; TERM TERM; 90 to 90 s"),
        ("without SIGKILL a handler decides", with_orphan().handles(11, TERM).without_sigkill(),
            "10 dies fatal-signal, 11 at-risk own-handler; TERM TERM; 0 to 90 s"),
        ("without a timeout a handler is awaited", agent().handles(10, TERM).without_timeout(),
            "10 dies awaited; TERM; 0 to no limit"),
        ("without a timeout the deaf hang it", agent().ignores(10, TERM).without_timeout(),
            "10 survives holds-up-stop; TERM; 0 to no limit"),
        ("SIGHUP comes with the stop's second round", with_orphan().ignores(11, TERM).settings("agent", |s| s.send_sighup = true),
            "10 dies fatal-signal, 11 dies ignores-until-killed; TERM TERM HUP; 0 to 0 s"),
        ("RestartKillSignal", agent().settings("agent", |s| s.restart_kill_signal = Some(Signal::USR1)),
            "10 dies fatal-signal; USR1; 0 to 0 s"),
        ("abort mode", agent().ignores(10, TERM).settings("agent", |s| s.timeout_mode = Some(TimeoutMode::Abort)),
            "10 dies ignores-until-killed; TERM ABRT; 90 to 90 s"),
        ("sigwait hides a handler", agent().signal_state(10, |s| s.waiting = Waiting::ForSignal),
            "10 dies handler-or-kill; TERM KILL; 0 to 90 s"),
        ("each command has its timeouts", agent().settings("agent", |s| s.exec_stop = vec![exec("/bin/stop")]),
            "10 dies fatal-signal; TERM; 0 to 270 s"),
        ("a stopped unit signals nobody", with_orphan().down("agent", ActiveState::Inactive),
            "11 survives unit-stopped; ; 0 to 0 s"),
        ("a main process is signalled wherever it lives", agent().unit("other.scope").process(10, 1, "other.scope"),
            "10 dies fatal-signal; TERM; 0 to 0 s"),
        ("a PID namespace ends with its init", sparing().process(12, 10, "agent").signal_state(10, |s| (s.is_namespace_init, s.pid_namespace) = (true, Some(2))),
            "10 dies ignores-until-killed, 12 dies namespace-ends, 11 survives kill-mode; ; 90 to 90 s"),
    ]
}

/// The signals are those of the last process.
fn observe(world: &World) -> String {
    let effects = world.forecast(Action::Restart).effects;
    let signals = &effects.processes.all().last().unwrap().signals;
    let signals: Vec<String> =
        signals.iter().map(|signal| signal.to_string().replace("SIG", "")).collect();
    let most =
        effects.stop_time.at_most.map_or("no limit".into(), |most| format!("{} s", most.as_secs()));
    format!(
        "{}; {}; {} to {most}",
        world.fates(),
        signals.join(" "),
        effects.stop_time.at_least.as_secs()
    )
}

#[test]
fn each_course_of_a_stop() {
    compare(rows(), observe);
}
