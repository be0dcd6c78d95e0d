//! Rules for systemd versions that the lab cannot boot, on hosts constructed from a recorded one.

use std::time::Duration;

use unitscope::forecast::comes_back::{ComesBack, WhyDown};
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::Action;
use unitscope::forecast::start::StartObstacle;
use unitscope::host::{CgroupLayout, Fact, Host, KillMode, Manager, Signal, StopSettings};
use unitscope::impact::job::Forecast;
use unitscope::source::ask_without_reading;

use crate::{pid_of, recorded, unit};

const AGENT: &str = "salt-minion.service";
const EL8: &str = "239 (239-82.el8)";

fn change<T: Clone>(fact: &mut Fact<T>, edit: impl FnOnce(&mut T)) {
    edit(fact.get_mut().expect("not recorded"));
}

/// `release` is the manager's Version. The agent's mongod ignores SIGTERM.
fn host(release: &str, edit: impl FnOnce(&mut StopSettings)) -> Host {
    let (mut host, version) = (recorded(), release[..3].parse().unwrap());
    host.machine.layout = CgroupLayout::Legacy;
    change(host.managers.get_mut(&Manager::System).unwrap(), |info| {
        (info.version, info.build, info.virtualization) = (version, release.into(), "kvm".into());
    });
    change(&mut host.unit_mut(&unit(AGENT)).stop_settings, |settings| {
        settings.restart_kill_signal = settings.restart_kill_signal.filter(|_| version >= 244);
        edit(settings);
    });
    host
}

fn restart(host: &Host, name: &str, kill_mode: Option<KillMode>) -> Forecast {
    let answer = ask_without_reading(host, |inquiry| {
        Forecast::under_kill_mode(inquiry, &unit(name), Action::Restart, kill_mode)
    });
    assert_eq!(answer.unread, []);
    answer.value
}

fn mongod(host: &Host, kill_mode: Option<KillMode>) -> (FateKind, Vec<Signal>) {
    let outcome = restart(host, AGENT, kill_mode)
        .effects
        .processes
        .get(pid_of(host, "mongod"))
        .unwrap()
        .clone();
    (outcome.fate.kind(), outcome.signals)
}

#[test]
fn mixed_without_sigkill_still_kills_on_219() {
    let fate = |release| {
        mongod(&host(release, |settings| settings.send_sigkill = false), Some(KillMode::Mixed))
    };
    // Only if the main process, which handles SIGTERM, exits before a timer fires.
    assert_eq!(fate("219"), (FateKind::AtRisk, vec![Signal::KILL]));
    assert_eq!(fate("239"), (FateKind::Survives, vec![]));
}

#[test]
fn a_timeout_of_zero_is_none_on_219() {
    assert_eq!(
        restart(&host("219", |settings| settings.timeout_stop = 0), AGENT, None)
            .effects
            .stop_time
            .at_most,
        None
    );
}

#[test]
fn who_waits_for_members_on_cgroup_v1() {
    let wait = |release, delegate| {
        restart(&host(release, |settings| settings.delegate = delegate), AGENT, None)
            .effects
            .stop_time
            .at_least
    };
    let timeout = Duration::from_secs(90);
    assert_eq!(
        [
            wait("220", false),
            wait("219", true),
            wait(EL8, true),
            wait("239", false),
            wait("239", true)
        ],
        [Duration::ZERO, timeout, timeout, timeout, Duration::ZERO]
    );
}

#[test]
fn a_restart_sends_sighup_at_once_before_244() {
    let second = |release| {
        let host = host(release, |settings| settings.send_sighup = true);
        restart(&host, AGENT, None)
            .effects
            .processes
            .get(pid_of(&host, "salt-minion"))
            .unwrap()
            .signals[1]
    };
    assert_eq!([second("239"), second("244")], [Signal::HUP, Signal::KILL]);
}

#[test]
fn leftovers_block_the_start_only_from_242() {
    let comes_back = |release| {
        restart(&host(release, |settings| settings.send_sigkill = false), AGENT, None)
            .named
            .comes_back
            .to_string()
    };
    assert_eq!([comes_back("239"), comes_back("242")], ["yes", "no"]);
}

#[test]
fn restarting_a_scope_kills_it_before_239() {
    let old = restart(&host("219", |_| {}), "session-4.scope", None);
    assert_eq!(
        (old.named.rejection, old.effects.processes.all()[0].fate.kind()),
        (None, FateKind::Dies)
    );
    assert_eq!(old.named.comes_back, ComesBack::No(WhyDown::Fails(StartObstacle::NothingToStart)));
    assert!(restart(&host("239", |_| {}), "session-4.scope", None).named.rejection.is_some());
}

#[test]
fn the_control_subgroup_dies_in_any_kill_mode_before_236() {
    let fate = |release| {
        let mut host = host(release, |_| {});
        host.unit_mut(&unit(AGENT)).subgroups = vec![(pid_of(&host, "mongod"), "control".into())];
        mongod(&host, Some(KillMode::Process)).0
    };
    assert_eq!([fate("219"), fate("239")], [FateKind::Dies, FateKind::Survives]);
}
