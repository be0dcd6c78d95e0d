//! Tests the forecast's rules for versions of systemd that the lab cannot boot.
//!
//! Each test takes the demo's host, gives it an old version of systemd and cgroup v1, and forecasts
//! a restart. Most tests restart the agent, salt-minion.service, whose cgroup also holds a mongod
//! that ignores SIGTERM.

use std::time::Duration;

use unitscope::forecast::comes_back::{ComesBack, WhyDown};
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::Action;
use unitscope::forecast::start::StartObstacle;
use unitscope::host::{CgroupLayout, Host, KillMode, Manager, Signal, StopSettings};
use unitscope::impact::job::Forecast;
use unitscope::source::ask_without_reading;

use crate::{demo_host, lowest_pid, unit_id};

const AGENT: &str = "salt-minion.service";
/// The Version property of Red Hat's systemd in RHEL 8.
const EL8: &str = "239 (239-82.el8)";

/// Returns the demo's host with `release` as the manager's Version property, and lets `edit` change
/// the agent's stop settings.
fn host_with(release: &str, edit: impl FnOnce(&mut StopSettings)) -> Host {
    let version = release[..3].parse().unwrap();
    let mut host = demo_host();
    host.machine.layout = CgroupLayout::Legacy;

    let manager = host.managers.get_mut(&Manager::System).unwrap().get_mut().unwrap();
    manager.version = version;
    manager.build = release.into();
    manager.virtualization = "kvm".into();

    let settings = host.unit_mut(&unit_id(AGENT)).stop_settings.get_mut().unwrap();
    if version < 244 {
        // RestartKillSignal= is new in systemd 244.
        settings.restart_kill_signal = None;
    }
    edit(settings);
    host
}

/// Returns the forecast for a restart of the unit, and asserts that no fact was missing. A
/// `kill_mode` replaces the unit's own.
fn forecast_restart(host: &Host, name: &str, kill_mode: Option<KillMode>) -> Forecast {
    let answer = ask_without_reading(host, |inquiry| {
        Forecast::under_kill_mode(inquiry, &unit_id(name), Action::Restart, kill_mode)
    });
    assert_eq!(answer.unread, []);
    answer.value
}

/// Returns mongod's fate in a restart of the agent, and the signals that mongod is sent.
fn mongod_outcome(host: &Host, kill_mode: Option<KillMode>) -> (FateKind, Vec<Signal>) {
    let outcome = forecast_restart(host, AGENT, kill_mode)
        .effects
        .processes
        .get(lowest_pid(host, "mongod"))
        .unwrap()
        .clone();
    (outcome.fate.kind(), outcome.signals)
}

#[test]
fn mixed_without_sigkill_still_kills_on_219() {
    let fate = |release| {
        let host = host_with(release, |settings| settings.send_sigkill = false);
        mongod_outcome(&host, Some(KillMode::Mixed))
    };
    // The SIGKILL comes only if the main process, which handles SIGTERM, exits before a timer
    // fires, so mongod is only at risk.
    assert_eq!(fate("219"), (FateKind::AtRisk, vec![Signal::KILL]));
    assert_eq!(fate("239"), (FateKind::Survives, vec![]));
}

#[test]
fn a_timeout_of_zero_means_no_limit_on_219() {
    let host = host_with("219", |settings| settings.timeout_stop = 0);
    assert_eq!(forecast_restart(&host, AGENT, None).effects.stop_time.at_most, None);
}

#[test]
fn the_wait_for_members_on_cgroup_v1_depends_on_the_release_and_on_delegation() {
    let timeout = Duration::from_secs(90);
    for (release, delegate, shortest_stop) in [
        ("220", false, Duration::ZERO),
        ("219", true, timeout),
        (EL8, true, timeout),
        ("239", false, timeout),
        ("239", true, Duration::ZERO),
    ] {
        let host = host_with(release, |settings| settings.delegate = delegate);
        let stop_time = forecast_restart(&host, AGENT, None).effects.stop_time;
        assert_eq!(stop_time.at_least, shortest_stop, "{release} with Delegate={delegate}");
    }
}

#[test]
fn a_restart_sends_sighup_at_once_before_244() {
    for (release, second_signal) in [("239", Signal::HUP), ("244", Signal::KILL)] {
        let host = host_with(release, |settings| settings.send_sighup = true);
        let processes = forecast_restart(&host, AGENT, None).effects.processes;
        let main = processes.get(lowest_pid(&host, "salt-minion")).unwrap();
        assert_eq!(main.signals[1], second_signal, "{release}");
    }
}

#[test]
fn leftovers_block_the_start_only_from_242() {
    for (release, expected) in [("239", "yes"), ("242", "no")] {
        let host = host_with(release, |settings| settings.send_sigkill = false);
        let comes_back = forecast_restart(&host, AGENT, None).named.comes_back;
        assert_eq!(comes_back.to_string(), expected, "{release}");
    }
}

#[test]
fn restarting_a_scope_kills_it_before_239() {
    let session = demo_host().logins.get().unwrap().sessions[0].scope.clone();
    // In systemd 219, a user's slice has no StopWhenUnneeded.
    let mut host = host_with("219", |_| {});
    let slice = host.unit_mut(&unit_id("user-0.slice"));
    slice.dependencies.get_mut().unwrap().stop_when_unneeded = false;
    let old = forecast_restart(&host, session.name(), None);
    assert_eq!(
        (old.named.rejection, old.effects.processes.all()[0].fate.kind()),
        (None, FateKind::Dies)
    );
    assert_eq!(old.named.comes_back, ComesBack::No(WhyDown::Fails(StartObstacle::NothingToStart)));

    let new = forecast_restart(&host_with("239", |_| {}), session.name(), None);
    assert!(new.named.rejection.is_some());
}

#[test]
fn the_control_subgroup_dies_in_any_kill_mode_before_236() {
    for (release, fate) in [("219", FateKind::Dies), ("239", FateKind::Survives)] {
        let mut host = host_with(release, |_| {});
        host.unit_mut(&unit_id(AGENT)).subgroups =
            vec![(lowest_pid(&host, "mongod"), "control".into())];
        assert_eq!(mongod_outcome(&host, Some(KillMode::Process)).0, fate, "{release}");
    }
}
