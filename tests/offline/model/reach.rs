//! Units that a stop reaches other than along dependencies: through handlers, the bus and logind.

use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Edge, Fact, JobMode, LoginSession, Logins, LogoutPolicy, Restart, SYSTEM_BUS, ServiceType,
    Signal,
};
use unitscope::impact::job::Forecast;

use super::builder::{World, agent, id};
use super::{Row, compare};

/// The handler conflicts with `web`.
fn with_handler(mode: JobMode) -> World {
    (agent().service("web", 20).stopped("handler"))
        .edge("agent", Edge::OnFailure, "handler")
        .edge("handler", Edge::Conflicts, "web")
        .teardown("agent", |t| t.on_failure_mode = mode)
        .teardown("init.scope", |t| t.ignore_on_isolate = true)
}

fn failing(mode: JobMode) -> World {
    with_handler(mode).settings("agent", |s| s.kill_signal = Signal::ABRT)
}

fn isolating() -> World {
    failing(JobMode::Isolate).service("db", 30).teardown("handler", |t| t.allow_isolate = true)
}

/// The bus goes with the agent.
fn with_bus() -> World {
    agent().service("dbus", 30).edge("dbus", Edge::Requires, "agent").service("web", 20)
}

fn with_bus_name() -> World {
    with_bus().settings("web", |s| s.service_type = Some(ServiceType::Dbus))
}

/// The agent's main process leads ann's only session.
fn with_session(kills: bool, lingers: bool) -> World {
    let scope = "session-1.scope";
    let mut world =
        agent().unit(scope).process(10, 1, scope).process(11, 10, scope).service("user@7", 40);
    let session = LoginSession {
        pam_service: None,
        scope: id(scope),
        uid: 7,
        user: "ann".into(),
        leader: Some(10),
    };
    world.host.logins = Fact::known(Logins {
        sessions: vec![session],
        lingering: Vec::from_iter(lingers.then(|| "ann".into())),
    });
    world.host.logout_policy = Fact::known(LogoutPolicy {
        kill_user_processes: kills,
        user_stop_delay: Some(Duration::from_secs(10)),
        ..LogoutPolicy::default()
    });
    world
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("a clean end", with_handler(JobMode::Replace), ""),
        ("an exit status that the program chooses", with_handler(JobMode::Replace).handles(10, Signal::TERM), "perhaps web"),
        ("a signal that counts as a failure", failing(JobMode::Replace), "web stop"),
        ("one that SuccessExitStatus forgives", failing(JobMode::Replace).teardown("agent", |t| t.success_signals = vec![Signal::ABRT]), ""),
        ("a handler that ignores dependencies", failing(JobMode::IgnoreRequirements), ""),
        ("an isolate", isolating(), "web stop, db stop"),
        ("a unit that ignores it", isolating().teardown("db", |t| t.ignore_on_isolate = true), "web stop"),
        ("a handler that does not allow it", failing(JobMode::Isolate), ""),
        ("a bus", with_bus(), "dbus stop"),
        ("a client", with_bus().open(20, |open| open.buses = vec![SYSTEM_BUS.into()]), "dbus stop, perhaps web"),
        ("a name on it", with_bus_name(), "dbus stop, web stop"),
        ("one that restarts itself", with_bus_name().settings("web", |s| s.restart = Restart::Always), "dbus stop, web restart"),
        ("one that may take its name again", with_bus_name().systemd(262), "dbus stop, perhaps web"),
        ("a session that is left to run", with_session(false, false), ""),
        ("KillUserProcesses", with_session(true, false), "session-1.scope stop, user@7 stop"),
        ("a user who lingers", with_session(true, true), "session-1.scope stop"),
    ]
}

#[test]
fn what_a_stop_reaches() {
    compare(rows(), |world| {
        let Forecast { effects, .. } = world.forecast(Action::Stop);
        let certain = effects
            .other_units()
            .map(|one| format!("{} {}", one.unit.short_name(), one.net_action()));
        let possible = effects
            .affected
            .at_risk
            .iter()
            .map(|threat| format!("perhaps {}", threat.unit.short_name()));
        certain.chain(possible).collect::<Vec<_>>().join(", ")
    });
}
