//! Which other units a restart or stop reaches.

use unitscope::forecast::affected::Reach;
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::{Action, Event, WhatIf};
use unitscope::forecast::simulate;
use unitscope::host::{Edge, LoadState, Restart};
use unitscope::impact::job::Forecast;
use unitscope::source::ask_without_reading;

use super::builder::{World, agent, id};
use super::{Row, compare};

fn with_web() -> World {
    agent().service("web", 20)
}

/// The agent wants each of two units that conflict with each other, so many times over.
fn rival_pairs(count: u32) -> World {
    (0..count).fold(agent(), |world, index| {
        let (one, other) = (format!("a{index}"), format!("b{index}"));
        let world = world.stopped(&one).stopped(&other).edge(&one, Edge::Conflicts, &other);
        world.edge("agent", Edge::Wants, &one).edge("agent", Edge::Wants, &other)
    })
}

fn wanted_and_conflicting(count: u32) -> World {
    (0..count).map(|index| format!("other{index}")).fold(agent(), |world, other| {
        world.stopped(&other).edge("agent", Edge::Wants, &other).edge(
            "agent",
            Edge::Conflicts,
            &other,
        )
    })
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    use Edge::{After, BindsTo, Conflicts, ConsistsOf, OnSuccess, PropagatesStopTo, Requires, Requisite, Upholds, Wants};
    vec![
        ("Requires", with_web().edge("web", Requires, "agent"), "restart: web restart; stop: web stop"),
        ("Requisite", with_web().edge("web", Requisite, "agent"), "restart: web restart; stop: web stop"),
        ("PartOf", with_web().edge("agent", ConsistsOf, "web"), "restart: web restart; stop: web stop"),
        ("Wants", with_web().edge("web", Wants, "agent"), "restart: ; stop: "),
        ("Conflicts", with_web().edge("agent", Conflicts, "web"), "restart: web stop; stop: "),
        ("PropagatesStopTo", with_web().edge("agent", PropagatesStopTo, "web"), "restart: ; stop: web stop"),
        ("PropagatesStopTo from 254", with_web().systemd(254).edge("agent", PropagatesStopTo, "web"),
            "restart: web stop; stop: web stop"),
        ("an inactive unit cuts a chain", with_web().stopped("link").edge("link", Requires, "agent").edge("web", Requires, "link"),
            "restart: ; stop: "),
        ("a failed start keeps a dependent down", with_web().broken("agent").edge("web", Requires, "agent").edge("web", After, "agent"),
            "restart: web stop; stop: web stop"),
        ("a failed start takes down what is bound", with_web().broken("agent").edge("web", BindsTo, "agent"),
            "restart: web stop; stop: web stop"),
        ("a failed start releases what it alone needed", with_web().broken("agent").edge("agent", Wants, "web")
            .dependencies("web", |d| d.stop_when_unneeded = true),
            "restart: web stop; stop: web stop"),
        ("Upholds", with_web().service("boss", 30).edge("agent", ConsistsOf, "web").edge("boss", Upholds, "web"),
            "restart: web restart; stop: web restart"),
        ("OnSuccess", with_web().stopped("next").edge("agent", OnSuccess, "next").edge("next", Conflicts, "web"),
            "restart: web stop; stop: web stop"),
        ("a main process that lives in the agent", with_web().process(20, 1, "agent"), "restart: web stop; stop: web stop"),
        ("the same with Restart=always", with_web().process(20, 1, "agent").settings("web", |s| s.restart = Restart::Always),
            "restart: web restart; stop: web restart"),
        ("RefuseManualStop", agent().dependencies("agent", |d| d.refuse_manual_stop = true), "restart: refused; stop: refused"),
        ("a masked requirement", agent().stopped("db").state("db", |s| s.load = LoadState::Masked).edge("agent", Requires, "db"),
            "restart: refused; stop: "),
        ("a clash that matters", with_web().edge("agent", Requires, "web").edge("agent", Conflicts, "web"),
            "restart: refused; stop: "),
        ("an ordering cycle", with_web().edge("agent", ConsistsOf, "web").edge("web", After, "agent").edge("agent", After, "web"),
            "restart: refused; stop: refused"),
        ("a clash that is down to chance", agent().stopped("a").stopped("b").edge("agent", Wants, "a").edge("agent", Wants, "b")
            .edge("a", Conflicts, "b").edge("b", Conflicts, "a"),
            "restart: unknown; stop: "),
        ("clashes that do not touch", rival_pairs(2), "restart: ; stop: "),
    ]
}

fn reached(world: &World, action: Action) -> String {
    let Forecast { named, effects, .. } = world.forecast(action);
    let others: Vec<String> = effects
        .other_units()
        .map(|one| format!("{} {}", one.unit.short_name(), one.net_action()))
        .collect();
    match named.rejection {
        Some(_) => "refused".into(),
        None if effects.affected.reach != Reach::Complete => "unknown".into(),
        None => others.join(", "),
    }
}

#[test]
fn each_way_to_another_unit() {
    compare(rows(), |world| {
        format!(
            "restart: {}; stop: {}",
            reached(world, Action::Restart),
            reached(world, Action::Stop)
        )
    });
}

#[test]
fn many_independent_clashes_are_not_chance() {
    for world in [wanted_and_conflicting(40), rival_pairs(40)] {
        assert_eq!(world.fates(), "10 dies fatal-signal");
    }
}

#[test]
fn events_follow_each_other_on_one_host() {
    let world = with_web().service("db", 30).edge("web", Edge::Requires, "agent").edge(
        "web",
        Edge::Requires,
        "db",
    );
    let events = [Event::On(id("agent"), Action::Restart), Event::On(id("db"), Action::Stop)];
    let effects =
        ask_without_reading(&world.host, |inquiry| simulate(inquiry, &events, &WhatIf::default()))
            .value;
    let returns: Vec<String> =
        effects.named.iter().map(|named| named.comes_back.to_string()).collect();
    let others: Vec<_> =
        effects.other_units().map(|one| (one.unit.short_name(), one.net_action())).collect();
    assert_eq!(returns, ["yes", "no"]);
    assert_eq!(others, [("web", Action::Stop)]);
    assert_eq!(effects.processes.with_fate(FateKind::Dies).collect::<Vec<_>>(), [10, 30, 20]);
}
