//! Tests which units a stop reaches indirectly: through OnFailure= handlers, the bus and logind.
//!
//! Every host has the service `agent`, whose main process has PID 10. The table stops the agent. A
//! row's expected text lists each other unit that is certain to be reached, with `stop` if the unit
//! stays down and `restart` if the unit comes back. Each unit that is only at risk follows, after
//! the word `perhaps`.

use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Edge, Fact, JobMode, LoginSession, Logins, LogoutPolicy, Restart, SYSTEM_BUS, ServiceType,
    Signal,
};
use unitscope::impact::job::Forecast;

use super::builder::{HostBuilder, agent_host};
use super::{Row, assert_rows};
use crate::unit_id;

/// Returns a host whose agent has the OnFailure= unit `handler`, with this OnFailureJobMode=. The
/// handler conflicts with the running service `web`.
fn with_handler(mode: JobMode) -> HostBuilder {
    agent_host()
        .service("web", 20)
        .inactive_unit("handler")
        .edge("agent", Edge::OnFailure, "handler")
        .edge("handler", Edge::Conflicts, "web")
        .edit_teardown("agent", |teardown| teardown.on_failure_mode = mode)
        .edit_teardown("init.scope", |teardown| teardown.ignore_on_isolate = true)
}

/// Returns a host with a handler, whose agent fails when it is stopped because it has
/// KillSignal=SIGABRT.
fn with_failing_stop(mode: JobMode) -> HostBuilder {
    with_handler(mode).edit_stop_settings("agent", |stop| stop.kill_signal = Signal::ABRT)
}

/// Returns a host where stopping the agent isolates the handler, and the service `db` also runs.
fn with_isolating_handler() -> HostBuilder {
    with_failing_stop(JobMode::Isolate)
        .service("db", 30)
        .edit_teardown("handler", |teardown| teardown.allow_isolate = true)
}

/// Returns a host whose system bus requires the agent, and so stops with the agent. The service
/// `web` also runs, as process 20.
fn with_bus() -> HostBuilder {
    agent_host().service("dbus", 30).edge("dbus", Edge::Requires, "agent").service("web", 20)
}

/// Returns a host whose system bus stops with the agent, and where `web` has Type=dbus.
fn with_bus_name() -> HostBuilder {
    with_bus().edit_stop_settings("web", |stop| stop.service_type = Some(ServiceType::Dbus))
}

/// Returns a host where the agent's main process leads the only session of the user ann, whose
/// manager is `user@7`. The parameters are logind's KillUserProcesses= and the users who linger.
fn with_session(kill_user_processes: bool, lingering: &[&str]) -> HostBuilder {
    let scope = "session-1.scope";
    let mut builder = agent_host()
        .active_unit(scope)
        .process(10, 1, scope)
        .process(11, 10, scope)
        .service("user@7", 40);
    let session = LoginSession {
        pam_service: None,
        scope: unit_id(scope),
        uid: 7,
        user: "ann".into(),
        leader: Some(10),
    };
    builder.host.logins = Fact::known(Logins {
        sessions: vec![session],
        lingering: lingering.iter().map(|&user| user.into()).collect(),
    });
    builder.host.logout_policy = Fact::known(LogoutPolicy {
        kill_user_processes,
        user_stop_delay: Some(Duration::from_secs(10)),
        ..LogoutPolicy::default()
    });
    builder
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("a clean end", with_handler(JobMode::Replace), ""),
        ("an exit status that the program chooses",
            with_handler(JobMode::Replace).handles(10, Signal::TERM), "perhaps web"),
        ("a signal that counts as a failure", with_failing_stop(JobMode::Replace), "web stop"),
        ("a signal that SuccessExitStatus forgives",
            with_failing_stop(JobMode::Replace)
                .edit_teardown("agent", |teardown| teardown.success_signals = vec![Signal::ABRT]),
            ""),
        ("a handler that ignores dependencies", with_failing_stop(JobMode::IgnoreRequirements), ""),
        ("an isolate", with_isolating_handler(), "web stop, db stop"),
        ("a unit that ignores an isolate",
            with_isolating_handler()
                .edit_teardown("db", |teardown| teardown.ignore_on_isolate = true),
            "web stop"),
        ("a handler that does not allow an isolate", with_failing_stop(JobMode::Isolate), ""),
        ("a bus", with_bus(), "dbus stop"),
        ("a client of the bus",
            with_bus().edit_descriptors(20, |open| open.buses = vec![SYSTEM_BUS.into()]),
            "dbus stop, perhaps web"),
        ("a service with a bus name", with_bus_name(), "dbus stop, web stop"),
        ("a service with a bus name that restarts itself",
            with_bus_name().edit_stop_settings("web", |stop| stop.restart = Restart::Always),
            "dbus stop, web restart"),
        ("a service that may take its bus name again",
            with_bus_name().systemd_version(262), "dbus stop, perhaps web"),
        ("a session that is left to run", with_session(false, &[]), ""),
        ("KillUserProcesses", with_session(true, &[]), "session-1.scope stop, user@7 stop"),
        ("a user who lingers", with_session(true, &["ann"]), "session-1.scope stop"),
    ]
}

#[test]
fn a_stop_reaches_the_expected_units() {
    assert_rows(rows(), |builder| {
        let Forecast { effects, .. } = builder.forecast(Action::Stop);
        let certain = effects
            .other_units()
            .map(|affected| format!("{} {}", affected.unit.short_name(), affected.net_action()));
        let possible = effects
            .affected
            .at_risk
            .iter()
            .map(|at_risk| format!("perhaps {}", at_risk.unit.short_name()));
        certain.chain(possible).collect::<Vec<_>>().join(", ")
    });
}
