//! Tests the stop state machine: which signals a restart sends, what they do, and how long that
//! takes.
//!
//! Every host has the service `agent`, whose main process has PID 10. Process 11 is an orphan in
//! the agent's cgroup. A row's expected text has three parts, separated by semicolons:
//!
//! - each process, as its PID, its fate and the code of the cause;
//! - the signals that the last of those processes is sent;
//! - the shortest and the longest time that the stop can take.

use unitscope::forecast::scenario::Action;
use unitscope::host::{ActiveState, KillMode, Signal, TimeoutMode, Waiting};

use super::builder::{HostBuilder, agent_host, exec, with_orphan, with_spared_orphan};
use super::{Row, assert_rows};

const TERM: Signal = Signal::TERM;

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("KillMode=control-group signals every process",
            with_orphan(), "10 dies fatal-signal, 11 dies fatal-signal; TERM; 0 to 0 s"),
        ("SIGKILL follows the timeout", with_orphan().ignores(11, TERM),
            "10 dies fatal-signal, 11 dies ignores-until-killed; TERM TERM KILL; 90 to 90 s"),
        ("a handler can outlast both rounds of SIGTERM", with_orphan().handles(11, TERM),
            "10 dies fatal-signal, 11 dies handler-or-kill; TERM TERM KILL; 0 to 90 s"),
        ("KillMode=mixed kills the other processes at once",
            with_orphan().kill_mode(KillMode::Mixed),
            "10 dies fatal-signal, 11 dies killed-outright; KILL; 0 to 0 s"),
        ("KillMode=mixed without SIGKILL",
            with_orphan().kill_mode(KillMode::Mixed).without_sigkill(),
            "10 dies fatal-signal, 11 survives kill-mode; ; 0 to 0 s"),
        ("KillMode=process spares the other processes",
            with_spared_orphan(), "10 dies fatal-signal, 11 survives kill-mode; ; 0 to 0 s"),
        ("KillMode=none spares the main process",
            agent_host().kill_mode(KillMode::None), "10 survives kill-mode; ; 0 to 0 s"),
        ("without SIGKILL a process that ignores SIGTERM remains",
            with_orphan().ignores(11, TERM).without_sigkill(),
            "10 dies fatal-signal, 11 survives ignores-signal; TERM TERM; 90 to 90 s"),
        ("without SIGKILL a handler decides", with_orphan().handles(11, TERM).without_sigkill(),
            "10 dies fatal-signal, 11 at-risk own-handler; TERM TERM; 0 to 90 s"),
        ("without a timeout a handler is awaited", agent_host().handles(10, TERM).without_timeout(),
            "10 dies awaited; TERM; 0 to no limit"),
        ("without a timeout a process that ignores SIGTERM hangs the stop",
            agent_host().ignores(10, TERM).without_timeout(),
            "10 survives holds-up-stop; TERM; 0 to no limit"),
        ("SIGHUP comes with the stop's second round",
            with_orphan().ignores(11, TERM)
                .edit_stop_settings("agent", |stop| stop.send_sighup = true),
            "10 dies fatal-signal, 11 dies ignores-until-killed; TERM TERM HUP; 0 to 0 s"),
        ("RestartKillSignal",
            agent_host()
                .edit_stop_settings("agent", |stop| stop.restart_kill_signal = Some(Signal::USR1)),
            "10 dies fatal-signal; USR1; 0 to 0 s"),
        ("TimeoutStopFailureMode=abort",
            agent_host().ignores(10, TERM)
                .edit_stop_settings("agent", |stop| stop.timeout_mode = Some(TimeoutMode::Abort)),
            "10 dies ignores-until-killed; TERM ABRT; 90 to 90 s"),
        ("sigwait hides a handler",
            agent_host().edit_signal_state(10, |state| state.waiting = Waiting::ForSignal),
            "10 dies handler-or-kill; TERM KILL; 0 to 90 s"),
        ("an ExecStop command adds its own timeouts",
            agent_host()
                .edit_stop_settings("agent", |stop| stop.exec_stop = vec![exec("/bin/stop")]),
            "10 dies fatal-signal; TERM; 0 to 270 s"),
        ("a stopped unit signals nobody", with_orphan().take_down("agent", ActiveState::Inactive),
            "11 survives unit-stopped; ; 0 to 0 s"),
        ("a main process is signalled wherever it lives",
            agent_host().active_unit("other.scope").process(10, 1, "other.scope"),
            "10 dies fatal-signal; TERM; 0 to 0 s"),
        ("a PID namespace ends with its init",
            with_spared_orphan().process(12, 10, "agent")
                .edit_signal_state(10, |state| {
                    state.is_namespace_init = true;
                    state.pid_namespace = Some(2);
                }),
            "10 dies ignores-until-killed, 12 dies namespace-ends, 11 survives kill-mode; ; 90 to 90 s"),
    ]
}

/// Restarts the agent, and describes the result in the form of the table's expected text.
fn describe_restart(builder: &HostBuilder) -> String {
    let effects = builder.forecast(Action::Restart).effects;
    let signals = &effects.processes.all().last().unwrap().signals;
    let signals: Vec<String> =
        signals.iter().map(|signal| signal.to_string().replace("SIG", "")).collect();
    let shortest = effects.stop_time.at_least.as_secs();
    let longest = match effects.stop_time.at_most {
        Some(time) => format!("{} s", time.as_secs()),
        None => "no limit".into(),
    };
    format!("{}; {}; {shortest} to {longest}", builder.restart_fates(), signals.join(" "))
}

#[test]
fn a_stop_has_the_expected_fates_signals_and_duration() {
    assert_rows(rows(), describe_restart);
}
