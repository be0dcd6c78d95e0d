//! Tests the findings of plans, which are judged on the host as the plan would leave it.
//!
//! Every host has the service `agent`, whose main process has PID 10. Process 11 is an orphan in
//! the agent's cgroup unless a row changes that. The table plans to move process 11 into a scope of
//! its own. A row's expected text has the codes of that plan's findings without a drain, then `|`,
//! then the codes with a drain.

use std::sync::Arc;

use unitscope::actions::plan::{Request, Work, plan};
use unitscope::actions::rescue::plan::MoveOptions;
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::{Action, Event, WhatIf};
use unitscope::forecast::simulate;
use unitscope::host::{ActiveState, Edge, Fact, Pid, ReadError, Signal, Waiting};
use unitscope::query::roles::Role;
use unitscope::query::targets::Target;
use unitscope::source::ask_without_reading;

use super::builder::{HostBuilder, agent_host, with_orphan, with_spared_orphan};
use super::{Row, assert_rows};
use crate::unit_id;

/// Returns the request to move process 11 into a scope of its own.
pub fn move_request(drain: bool) -> Request {
    Request::Move {
        targets: vec![Target { pid: 11, start_time: None }],
        options: MoveOptions { drain, ..MoveOptions::default() },
    }
}

/// Returns the request for a plain restart of the agent.
pub fn restart_request() -> Request {
    Request::Job { unit: unit_id("agent"), action: Action::Restart, rescue: false, drain: false }
}

/// Returns the request to restart the agent with `--rescue`.
pub fn rescue_request(drain: bool) -> Request {
    Request::Job { unit: unit_id("agent"), action: Action::Restart, rescue: true, drain }
}

/// Plans the request, and returns the codes of the plan's findings, separated by spaces.
fn finding_codes(builder: &HostBuilder, request: &Request) -> String {
    let plan = ask_without_reading(&builder.host, |inquiry| plan(inquiry, request)).value.unwrap();
    plan.findings.iter().map(|finding| finding.code.to_string()).collect::<Vec<_>>().join(" ")
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("an orphan that depends on nothing", with_orphan(), " | "),
        ("an output pipe to the main process", with_orphan().pipe(11, 10), "broken-pipe | "),
        ("a socket pair to the main process",
            with_orphan().socket_pair(11, 10), "broken-pipe | broken-pipe"),
        ("an input pipe that the orphan waits on",
            with_orphan().pipe(10, 11)
                .edit_signal_state(11, |state| state.waiting = Waiting::ForPipe),
            "broken-pipe | broken-pipe"),
        ("a reader that is only at risk",
            with_spared_orphan().process(12, 1, "agent").pipe(11, 12).pipe(12, 10),
            "broken-pipe | "),
        ("a memory limit",
            with_orphan()
                .edit_limits("agent", |limits| limits.resources = vec!["MemoryMax=64M".into()]),
            "limits-dropped memory-stays | limits-dropped memory-stays"),
        ("an ancestor in the unit that handles SIGTERM",
            agent_host().handles(10, Signal::TERM).active_unit("job.scope")
                .process(12, 10, "job.scope").process(11, 12, "agent"),
            "parent-in-unit | parent-in-unit"),
        ("an IP filter",
            with_orphan()
                .edit_limits("agent", |limits| limits.filters = vec!["IPAddressDeny=".into()]),
            "filters-dropped | filters-dropped"),
        ("a young leftover", with_spared_orphan().leftover(11), " | "),
        ("a young leftover in a unit without a main process",
            with_orphan().leftover(11).edit_run("agent", |run| run.main = None), " | "),
    ]
}

#[test]
fn a_move_has_the_expected_hazards() {
    assert_rows(rows(), |builder| {
        [false, true].map(|drain| finding_codes(builder, &move_request(drain))).join(" | ")
    });
}

#[test]
fn a_move_has_a_hazard_whenever_the_forecast_has_a_risk() {
    let mut hosts_with_a_risk = 0;
    for (name, builder, _) in super::risks::rows() {
        let is_movable =
            builder.host.process(11).is_some_and(|process| process.unit == unit_id("agent"));
        let what_if = WhatIf { moved: [11, 12].into_iter().collect(), ..WhatIf::default() };
        let stop = [Event::On(unit_id("agent"), Action::Stop)];
        let effects =
            ask_without_reading(&builder.host, |inquiry| simulate(inquiry, &stop, &what_if)).value;
        if is_movable && effects.processes.fate_of(11) == FateKind::AtRisk {
            assert_ne!(finding_codes(&builder, &move_request(false)), "", "{name}");
            hosts_with_a_risk += 1;
        }
    }
    assert!(hosts_with_a_risk >= 8, "{hosts_with_a_risk}");
}

#[test]
fn a_rescue_on_a_partial_forecast_is_critical() {
    let mut builder = with_orphan();
    assert_eq!(finding_codes(&builder, &rescue_request(false)), "");
    builder.host.unit_mut(&unit_id("agent")).stop_settings = Fact::failed("no answer in 2 s");
    assert_eq!(finding_codes(&builder, &rescue_request(false)), "forecast-incomplete");
}

/// Unreadable descriptors leave the forecast incomplete if they belong to a process of the unit,
/// but not if they belong to PID 1.
#[test]
fn another_users_processes_do_not_keep_a_user_from_acting() {
    let mut builder = with_spared_orphan().pipe(10, 11);
    Arc::make_mut(builder.host.processes.get_mut(&1).unwrap()).descriptors =
        Fact::failed(ReadError::Denied);
    assert_eq!(finding_codes(&builder, &restart_request()), "");
    Arc::make_mut(builder.host.processes.get_mut(&11).unwrap()).descriptors =
        Fact::failed(ReadError::Denied);
    assert_eq!(finding_codes(&builder, &restart_request()), "forecast-incomplete");
}

#[test]
fn a_job_drains_what_it_would_break_and_no_more() {
    let with_logger = with_orphan().service("logger", 20).edge("agent", Edge::ConsistsOf, "logger");
    // Each case is a description, a host, and the processes whose output is drained.
    let cases = [
        ("a reader in another unit", with_logger.pipe(11, 20), vec![11]),
        ("a reader that stays", with_orphan().service("logger", 20).pipe(11, 20), vec![]),
        ("a pipeline", with_orphan().process(12, 1, "agent").pipe(12, 11).pipe(11, 10), vec![11]),
        (
            "a reader that is only at risk",
            with_spared_orphan().process(12, 10, "agent").handles(10, Signal::TERM).pipe(11, 12),
            vec![11],
        ),
        ("an earlier move", agent_host().rescued(11).pipe(11, 10), vec![11]),
    ];
    for (name, builder, expected) in cases {
        let planned =
            ask_without_reading(&builder.host, |inquiry| plan(inquiry, &rescue_request(true)))
                .value
                .unwrap();
        let Work::Job { rescues, forecast } = planned.work else { panic!("{name}") };
        let writers: Vec<Pid> = rescues.drains.iter().map(|drain| drain.writer.pid).collect();
        assert_eq!(writers, expected, "{name}");
        assert_ne!(forecast.effects.processes.fate_of(11), FateKind::AtRisk, "{name}");
    }
}

/// The main process has already exited. Processes 12 and 13 are in its session, and 13 ignores
/// SIGHUP, as under nohup.
#[test]
fn a_stop_in_progress_changes_no_role() {
    let mut builder =
        with_orphan().process(12, 1, "agent").process(13, 1, "agent").ignores(13, Signal::HUP);
    for pid in [12, 13] {
        builder = builder.edit_stat(pid, |stat| stat.session = 10);
    }
    let builder = builder
        .take_down("agent", ActiveState::Deactivating)
        .edit_run("agent", |run| run.exited_main = Some(10));
    let roles =
        ask_without_reading(&builder.host, |inquiry| [11, 12, 13].map(|pid| inquiry.role(pid)))
            .value;
    assert_eq!(roles, [Role::Orphan, Role::Worker, Role::Orphan]);
}
