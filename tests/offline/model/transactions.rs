//! Tests which other units a restart or a stop reaches through systemd's transaction.
//!
//! Every host has the service `agent`, whose main process has PID 10. A row's expected text gives
//! the result of restarting the agent, and then the result of stopping the agent. A result lists
//! each other unit that is reached, with `stop` if the unit stays down and `restart` if the unit
//! comes back. The result is `refused` if systemd would reject the job, and `unknown` if the
//! forecast cannot tell which units are reached.

use unitscope::forecast::affected::Reach;
use unitscope::forecast::fate::FateKind;
use unitscope::forecast::scenario::{Action, Event, WhatIf};
use unitscope::forecast::simulate;
use unitscope::host::{Edge, LoadState, Restart};
use unitscope::impact::job::Forecast;
use unitscope::source::ask_without_reading;

use super::builder::{HostBuilder, agent_host};
use super::{Row, assert_rows};
use crate::unit_id;

/// Returns a host with a second service, `web`, whose main process is 20.
fn with_web() -> HostBuilder {
    agent_host().service("web", 20)
}

/// Returns a host with `count` pairs of conflicting units, all of which the agent wants.
fn conflicting_pairs(count: u32) -> HostBuilder {
    let mut builder = agent_host();
    for index in 0..count {
        let first = format!("a{index}");
        let second = format!("b{index}");
        builder = builder
            .inactive_unit(&first)
            .inactive_unit(&second)
            .edge(&first, Edge::Conflicts, &second)
            .edge("agent", Edge::Wants, &first)
            .edge("agent", Edge::Wants, &second);
    }
    builder
}

/// Returns a host with `count` units that the agent both wants and conflicts with.
fn wanted_and_conflicting(count: u32) -> HostBuilder {
    let mut builder = agent_host();
    for index in 0..count {
        let name = format!("other{index}");
        builder = builder.inactive_unit(&name).edge("agent", Edge::Wants, &name).edge(
            "agent",
            Edge::Conflicts,
            &name,
        );
    }
    builder
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    use Edge::{
        After, BindsTo, Conflicts, ConsistsOf, OnSuccess, PropagatesStopTo, Requires, Requisite,
        Upholds, Wants,
    };
    vec![
        ("Requires",
            with_web().edge("web", Requires, "agent"), "restart: web restart; stop: web stop"),
        ("Requisite",
            with_web().edge("web", Requisite, "agent"), "restart: web restart; stop: web stop"),
        ("PartOf",
            with_web().edge("agent", ConsistsOf, "web"), "restart: web restart; stop: web stop"),
        ("Wants", with_web().edge("web", Wants, "agent"), "restart: ; stop: "),
        ("Conflicts", with_web().edge("agent", Conflicts, "web"), "restart: web stop; stop: "),
        ("PropagatesStopTo",
            with_web().edge("agent", PropagatesStopTo, "web"), "restart: ; stop: web stop"),
        ("PropagatesStopTo from systemd 254",
            with_web().systemd_version(254).edge("agent", PropagatesStopTo, "web"),
            "restart: web stop; stop: web stop"),
        ("an inactive unit cuts a chain",
            with_web().inactive_unit("link").edge("link", Requires, "agent")
                .edge("web", Requires, "link"),
            "restart: ; stop: "),
        ("a failed start keeps a dependent down",
            with_web().failing_start("agent").edge("web", Requires, "agent")
                .edge("web", After, "agent"),
            "restart: web stop; stop: web stop"),
        ("a failed start takes down what is bound",
            with_web().failing_start("agent").edge("web", BindsTo, "agent"),
            "restart: web stop; stop: web stop"),
        ("a failed start stops a unit that only the agent needed",
            with_web().failing_start("agent").edge("agent", Wants, "web")
                .edit_dependencies("web", |deps| deps.stop_when_unneeded = true),
            "restart: web stop; stop: web stop"),
        ("Upholds",
            with_web().service("boss", 30).edge("agent", ConsistsOf, "web")
                .edge("boss", Upholds, "web"),
            "restart: web restart; stop: web restart"),
        ("OnSuccess",
            with_web().inactive_unit("next").edge("agent", OnSuccess, "next")
                .edge("next", Conflicts, "web"),
            "restart: web stop; stop: web stop"),
        ("web's main process is in the agent's cgroup",
            with_web().process(20, 1, "agent"), "restart: web stop; stop: web stop"),
        ("web's main process is in the agent's cgroup, and web has Restart=always",
            with_web().process(20, 1, "agent")
                .edit_stop_settings("web", |stop| stop.restart = Restart::Always),
            "restart: web restart; stop: web restart"),
        ("RefuseManualStop",
            agent_host().edit_dependencies("agent", |deps| deps.refuse_manual_stop = true),
            "restart: refused; stop: refused"),
        ("a masked requirement",
            agent_host().inactive_unit("db")
                .edit_state("db", |state| state.load = LoadState::Masked)
                .edge("agent", Requires, "db"),
            "restart: refused; stop: "),
        ("a conflict with a required unit",
            with_web().edge("agent", Requires, "web").edge("agent", Conflicts, "web"),
            "restart: refused; stop: "),
        ("an ordering cycle",
            with_web().edge("agent", ConsistsOf, "web").edge("web", After, "agent")
                .edge("agent", After, "web"),
            "restart: refused; stop: refused"),
        ("a conflict whose winner is down to chance",
            agent_host().inactive_unit("a").inactive_unit("b").edge("agent", Wants, "a")
                .edge("agent", Wants, "b").edge("a", Conflicts, "b").edge("b", Conflicts, "a"),
            "restart: unknown; stop: "),
        ("conflicts that are independent of each other", conflicting_pairs(2), "restart: ; stop: "),
    ]
}

/// Describes which units an action on the agent reaches, in the form of the table's results.
fn describe_reach(builder: &HostBuilder, action: Action) -> String {
    let Forecast { named, effects, .. } = builder.forecast(action);
    let others: Vec<String> = effects
        .other_units()
        .map(|affected| format!("{} {}", affected.unit.short_name(), affected.net_action()))
        .collect();
    match named.rejection {
        Some(_) => "refused".into(),
        None if effects.affected.reach != Reach::Complete => "unknown".into(),
        None => others.join(", "),
    }
}

#[test]
fn a_job_reaches_the_expected_units() {
    assert_rows(rows(), |builder| {
        let restart = describe_reach(builder, Action::Restart);
        let stop = describe_reach(builder, Action::Stop);
        format!("restart: {restart}; stop: {stop}")
    });
}

#[test]
fn many_independent_conflicts_leave_the_forecast_certain() {
    for builder in [wanted_and_conflicting(40), conflicting_pairs(40)] {
        assert_eq!(builder.restart_fates(), "10 dies fatal-signal");
    }
}

#[test]
fn a_restart_and_then_a_stop_are_simulated_in_order() {
    let builder = with_web().service("db", 30).edge("web", Edge::Requires, "agent").edge(
        "web",
        Edge::Requires,
        "db",
    );
    let events =
        [Event::On(unit_id("agent"), Action::Restart), Event::On(unit_id("db"), Action::Stop)];
    let effects = ask_without_reading(&builder.host, |inquiry| {
        simulate(inquiry, &events, &WhatIf::default())
    })
    .value;
    let comes_back: Vec<String> =
        effects.named.iter().map(|named| named.comes_back.to_string()).collect();
    let others: Vec<_> = effects
        .other_units()
        .map(|affected| (affected.unit.short_name(), affected.net_action()))
        .collect();
    assert_eq!(comes_back, ["yes", "no"]);
    assert_eq!(others, [("web", Action::Stop)]);
    assert_eq!(effects.processes.with_fate(FateKind::Dies).collect::<Vec<_>>(), [10, 30, 20]);
}
