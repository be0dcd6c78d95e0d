//! A plan is judged on the host as the plan leaves it.

use std::sync::Arc;

use unitscope::actions::common::targets::Target;
use unitscope::actions::plan::{Request, Work, plan};
use unitscope::actions::rescue::plan::MoveOptions;
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::{Action, Event, WhatIf};
use unitscope::forecast::simulate;
use unitscope::host::{ActiveState, Edge, Fact, Pid, ReadError, Signal, Waiting};
use unitscope::query::roles::Role;
use unitscope::source::ask_without_reading;

use super::builder::{World, agent, id, sparing};
use super::{Row, compare};

pub fn moving(pid: Pid, drain: bool) -> Request {
    Request::Move {
        targets: vec![Target { pid, start_time: None }],
        options: MoveOptions { drain, ..MoveOptions::default() },
    }
}

pub fn restarting(rescue: bool, drain: bool) -> Request {
    Request::Job { unit: id("agent"), action: Action::Restart, rescue, drain }
}

fn codes(world: &World, request: &Request) -> String {
    let plan = ask_without_reading(&world.host, |inquiry| plan(inquiry, request)).value.unwrap();
    plan.findings.iter().map(|finding| finding.code.to_string()).collect::<Vec<_>>().join(" ")
}

fn with_orphan() -> World {
    agent().process(11, 1, "agent")
}

/// The hazards of moving 11, without a drain and with one.
#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("no tie", with_orphan(), " | "),
        ("a pipe", with_orphan().pipe(11, 10), "broken-pipe | "),
        ("a socket pair", with_orphan().socket_pair(11, 10), "broken-pipe | broken-pipe"),
        ("input", with_orphan().pipe(10, 11).signal_state(11, |s| s.waiting = Waiting::ForPipe), "broken-pipe | broken-pipe"),
        ("a reader that is only at risk", sparing().process(12, 1, "agent").pipe(11, 12).pipe(12, 10), "broken-pipe | "),
        ("a memory limit", with_orphan().limits("agent", |limits| limits.resources = vec!["MemoryMax=64M".into()]),
            "limits-dropped memory-stays | limits-dropped memory-stays"),
        ("a handler further up", agent().handles(10, Signal::TERM).unit("job.scope").process(12, 10, "job.scope").process(11, 12, "agent"),
            "parent-in-unit | parent-in-unit"),
        ("filters", with_orphan().limits("agent", |limits| limits.filters = vec!["IPAddressDeny=".into()]), "filters-dropped | filters-dropped"),
        ("a young leftover", sparing().leftover(11), " | "),
        ("the same without a main process", with_orphan().leftover(11).run("agent", |run| run.main = None), " | "),
    ]
}

#[test]
fn each_hazard_of_a_move() {
    compare(rows(), |world| {
        [false, true].map(|drain| codes(world, &moving(11, drain))).join(" | ")
    });
}

#[test]
fn a_move_has_a_hazard_whenever_the_forecast_has_a_tie() {
    let mut at_risk = 0;
    for (name, world, _) in super::risks::rows() {
        let is_movable = world.host.process(11).is_some_and(|process| process.unit == id("agent"));
        let what_if = WhatIf { moved: [11, 12].into_iter().collect(), ..WhatIf::default() };
        let stop = [Event::On(id("agent"), Action::Stop)];
        let effects =
            ask_without_reading(&world.host, |inquiry| simulate(inquiry, &stop, &what_if)).value;
        if is_movable && effects.processes.fate_of(11) == FateKind::AtRisk {
            assert_ne!(codes(&world, &moving(11, false)), "", "{name}");
            at_risk += 1;
        }
    }
    assert!(at_risk >= 8, "{at_risk}");
}

#[test]
fn a_rescue_on_a_partial_forecast_is_critical() {
    let mut world = with_orphan();
    assert_eq!(codes(&world, &restarting(true, false)), "");
    world.host.unit_mut(&id("agent")).stop_settings = Fact::failed("no answer in 2 s");
    assert_eq!(codes(&world, &restarting(true, false)), "forecast-incomplete");
}

#[test]
fn another_users_processes_do_not_keep_a_user_from_acting() {
    let mut world = sparing().pipe(10, 11);
    Arc::make_mut(world.host.processes.get_mut(&1).unwrap()).descriptors =
        Fact::failed(ReadError::Denied);
    assert_eq!(codes(&world, &restarting(false, false)), "");
    Arc::make_mut(world.host.processes.get_mut(&11).unwrap()).descriptors =
        Fact::failed(ReadError::Denied);
    assert_eq!(codes(&world, &restarting(false, false)), "forecast-incomplete");
}

#[test]
fn a_job_drains_what_it_would_break_and_no_more() {
    let with_logger = with_orphan().service("logger", 20).edge("agent", Edge::ConsistsOf, "logger");
    let worlds = [
        ("a reader in another unit", with_logger.pipe(11, 20), vec![11]),
        ("a reader that stays", with_orphan().service("logger", 20).pipe(11, 20), vec![]),
        ("a pipeline", with_orphan().process(12, 1, "agent").pipe(12, 11).pipe(11, 10), vec![11]),
        (
            "a reader that is only at risk",
            sparing().process(12, 10, "agent").handles(10, Signal::TERM).pipe(11, 12),
            vec![11],
        ),
        ("an earlier move", agent().rescued(11).pipe(11, 10), vec![11]),
    ];
    for (name, world, expected) in worlds {
        let planned =
            ask_without_reading(&world.host, |inquiry| plan(inquiry, &restarting(true, true)))
                .value
                .unwrap();
        let Work::Job { rescues, forecast } = planned.work else { panic!("{name}") };
        let writers: Vec<Pid> = rescues.drains.iter().map(|drain| drain.writer.pid).collect();
        assert_eq!(writers, expected, "{name}");
        assert_ne!(forecast.effects.processes.fate_of(11), FateKind::AtRisk, "{name}");
    }
}

#[test]
fn a_stop_in_progress_changes_no_role() {
    let mut world =
        with_orphan().process(12, 1, "agent").process(13, 1, "agent").ignores(13, Signal::HUP);
    for pid in [12, 13] {
        world = world.stat(pid, |stat| stat.session = 10);
    }
    let world = world
        .down("agent", ActiveState::Deactivating)
        .run("agent", |run| run.exited_main = Some(10));
    let roles =
        ask_without_reading(&world.host, |inquiry| [11, 12, 13].map(|pid| inquiry.role(pid))).value;
    assert_eq!(roles, [Role::Orphan, Role::Worker, Role::Orphan]);
}
