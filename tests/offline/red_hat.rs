//! Tests the forecast on hosts that were recorded with Red Hat's builds of systemd 219 and 239.
//!
//! The hosts did not run Red Hat's kernels, so the forecast cannot recognise the builds by the
//! kernel's name. Each host has agent.service, with an orphan. Each test edits a few facts, and
//! then checks the result on both versions.

use std::sync::Arc;
use std::time::Duration;

use unitscope::forecast::affected::AffectedUnit;
use unitscope::forecast::scenario::Action;
use unitscope::host::{ActiveState, CommandLine, Edge, Fact, Host, LoadState, Pid, Signal, UnitId};
use unitscope::impact::job::Forecast;
use unitscope::query::orphans;
use unitscope::service_file::service_file;
use unitscope::source::ask_without_reading;
use unitscope::store::snapshot;

use crate::unit_id;

const AGENT: &str = "agent.service";
/// A unit that both hosts have, and that the tests link to the agent.
const OTHER: &str = "systemd-journald.service";

/// Returns the host that was recorded with this version of systemd.
fn recorded_host(version: u32) -> Host {
    let host = snapshot::read_file(format!("tests/fixtures/{version}.snapshot").as_ref()).unwrap();
    assert!(!host.machine.kernel.as_str().contains(".el"));
    host
}

fn forecast_agent_restart(host: &Host) -> Forecast {
    ask_without_reading(host, |inquiry| {
        Forecast::for_job(inquiry, &unit_id(AGENT), Action::Restart)
    })
    .value
}

/// Returns the PID of the agent's first orphan.
fn orphan_pid(host: &Host) -> Pid {
    ask_without_reading(host, |inquiry| {
        orphans::orphan_and_leftover_roots(inquiry, &unit_id(AGENT))[0].pid
    })
    .value
}

/// Gives the agent a dependency on another unit.
fn add_dependency(host: &mut Host, edge: Edge, other: UnitId) {
    let edges = &mut host.unit_mut(&unit_id(AGENT)).dependencies.get_mut().unwrap().edges;
    edges.push((edge, other));
    edges.sort();
}

#[test]
fn both_versions_wait_for_a_member_that_ignores_sigterm() {
    for version in [219, 239] {
        let mut host = recorded_host(version);
        let pid = orphan_pid(&host);
        let process = Arc::make_mut(host.processes.get_mut(&pid).unwrap());
        process.signal_state.get_mut().unwrap().masks.ignored.0 |= 1 << (Signal::TERM.0 - 1);
        let timeout = host.unit(&unit_id(AGENT)).unwrap().stop_settings.get().unwrap().timeout_stop;
        assert_eq!(
            forecast_agent_restart(&host).effects.stop_time.at_least,
            Duration::from_micros(timeout),
            "{version}"
        );
    }
}

#[test]
fn a_masked_requirement_refuses_a_restart_only_on_239() {
    let is_refused = |version, load| {
        let mut host = recorded_host(version);
        add_dependency(&mut host, Edge::Requires, unit_id(OTHER));
        host.unit_mut(&unit_id(OTHER)).state.get_mut().unwrap().load = load;
        forecast_agent_restart(&host).named.rejection.is_some()
    };
    assert!(!is_refused(219, LoadState::Masked));
    assert!(is_refused(219, LoadState::NotFound));
    assert!(is_refused(239, LoadState::Masked));
}

#[test]
fn a_restart_reaches_an_activating_dependent_only_on_219() {
    let is_reached = |version, active| {
        let mut host = recorded_host(version);
        add_dependency(&mut host, Edge::ConsistsOf, unit_id(OTHER));
        host.unit_mut(&unit_id(OTHER)).state.get_mut().unwrap().active = active;
        forecast_agent_restart(&host)
            .effects
            .affected
            .get(&unit_id(OTHER))
            .is_some_and(AffectedUnit::stops)
    };
    assert!(!is_reached(219, ActiveState::Inactive));
    assert!(is_reached(219, ActiveState::Activating));
    assert!(!is_reached(239, ActiveState::Activating));
    assert!(is_reached(239, ActiveState::Active));
}

#[test]
fn arguments_that_219_would_mangle_go_through_a_shell() {
    let uses_a_shell = |version, argument: &str| {
        let mut host = recorded_host(version);
        let pid = orphan_pid(&host);
        Arc::make_mut(host.processes.get_mut(&pid).unwrap()).command = Fact::known(CommandLine {
            raw: format!("/opt/solr\0{argument}\0").into(),
            ..CommandLine::default()
        });
        let text =
            ask_without_reading(&host, |inquiry| service_file(inquiry, pid, None)).value.unwrap();
        text.contains("/bin/bash -c")
    };
    assert!(uses_a_shell(219, ";") && uses_a_shell(219, "$HOME"));
    assert!(!uses_a_shell(219, "a$b") && !uses_a_shell(239, ";"));
}
