//! Hosts that were recorded on Red Hat's own 219 and 239, under kernels whose names do not give them away.

use std::time::Duration;

use unitscope::actions::promote::service_file::service_file;
use unitscope::forecast::affected::AffectedUnit;
use unitscope::forecast::scenario::Action;
use unitscope::host::{ActiveState, CommandLine, Edge, Fact, Host, LoadState, Pid, Signal, UnitId};
use unitscope::impact::job::Forecast;
use unitscope::query::strays;
use unitscope::source::ask_without_reading;

use crate::unit;

const AGENT: &str = "agent.service";
const OTHER: &str = "systemd-journald.service";

fn recorded(version: u32) -> Host {
    let host = unitscope::store::snapshot::read_file(
        format!("tests/fixtures/{version}.snapshot").as_ref(),
    )
    .unwrap();
    assert!(!host.machine.kernel.as_str().contains(".el"));
    host
}

fn restart(host: &Host) -> Forecast {
    ask_without_reading(host, |inquiry| Forecast::for_job(inquiry, &unit(AGENT), Action::Restart))
        .value
}

fn orphan(host: &Host) -> Pid {
    ask_without_reading(host, |inquiry| strays::stray_roots(inquiry, &unit(AGENT))[0].pid).value
}

fn link(host: &mut Host, edge: Edge, other: UnitId) {
    let edges = &mut host.unit_mut(&unit(AGENT)).dependencies.get_mut().unwrap().edges;
    edges.push((edge, other));
    edges.sort();
}

#[test]
fn both_wait_for_a_member_that_ignores_sigterm() {
    for version in [219, 239] {
        let mut host = recorded(version);
        let pid = orphan(&host);
        let process = std::sync::Arc::make_mut(host.processes.get_mut(&pid).unwrap());
        process.signal_state.get_mut().unwrap().masks.ignored.0 |= 1 << (Signal::TERM.0 - 1);
        let timeout = host.unit(&unit(AGENT)).unwrap().stop_settings.get().unwrap().timeout_stop;
        assert_eq!(
            restart(&host).effects.stop_time.at_least,
            Duration::from_micros(timeout),
            "{version}"
        );
    }
}

#[test]
fn a_masked_requirement_refuses_a_restart_only_on_239() {
    let is_refused = |version, load| {
        let mut host = recorded(version);
        link(&mut host, Edge::Requires, unit(OTHER));
        host.unit_mut(&unit(OTHER)).state.get_mut().unwrap().load = load;
        restart(&host).named.rejection.is_some()
    };
    assert!(!is_refused(219, LoadState::Masked));
    assert!(is_refused(219, LoadState::NotFound));
    assert!(is_refused(239, LoadState::Masked));
}

#[test]
fn which_dependents_a_restart_reaches() {
    let is_reached = |version, active| {
        let mut host = recorded(version);
        link(&mut host, Edge::ConsistsOf, unit(OTHER));
        host.unit_mut(&unit(OTHER)).state.get_mut().unwrap().active = active;
        restart(&host).effects.affected.get(&unit(OTHER)).is_some_and(AffectedUnit::stops)
    };
    assert!(!is_reached(219, ActiveState::Inactive));
    assert!(is_reached(219, ActiveState::Activating));
    assert!(!is_reached(239, ActiveState::Activating));
    assert!(is_reached(239, ActiveState::Active));
}

#[test]
fn arguments_that_219_would_mangle_go_through_a_shell() {
    let uses_a_shell = |version, argument: &str| {
        let mut host = recorded(version);
        let pid = orphan(&host);
        std::sync::Arc::make_mut(host.processes.get_mut(&pid).unwrap()).command =
            Fact::known(CommandLine {
                raw: format!("/opt/solr\0{argument}\0").into(),
                ..CommandLine::default()
            });
        let text =
            ask_without_reading(&host, |inquiry| service_file(inquiry, pid, None)).value.unwrap();
        text.contains("ExecStart=/bin/bash -c")
    };
    assert!(uses_a_shell(219, ";") && uses_a_shell(219, "$HOME"));
    assert!(!uses_a_shell(219, "a$b") && !uses_a_shell(239, ";"));
}
