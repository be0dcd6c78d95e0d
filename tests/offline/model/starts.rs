//! Whether the agent comes back from a restart, and which findings say why not.

use unitscope::findings::forecast::Forecast;
use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Account, ActiveState, Condition, Edge, Fact, History, KillMode, ReadError, ServiceResult,
};

use super::builder::{World, agent, exec, id, sparing};
use super::{Row, compare};

fn condition(key: &str, test: Fact<bool>) -> World {
    let line = Condition {
        key: key.into(),
        triggering: false,
        negated: false,
        parameter: "/etc/flag".into(),
        test,
    };
    agent().start("agent", |start| start.conditions = vec![line])
}

fn user(exists: Fact<bool>) -> World {
    agent().start("agent", |start| {
        start.accounts = vec![Account {
            key: "User".into(),
            name: "app".into(),
            exists,
        }];
    })
}

fn failed(edit: impl FnOnce(&mut History)) -> World {
    let world = agent().down("agent", ActiveState::Failed);
    world
        .history("agent", |history| {
            history.result = Some(ServiceResult::Timeout);
        })
        .history("agent", edit)
}

fn shares_the_port() -> World {
    sparing().listens(10).listens(11)
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let in_ldap = ReadError::NotLocal { file: "passwd".into(), service: "ldap".into() };
    vec![
        ("nothing in the way", agent(), "yes"),
        ("a true condition", condition("ConditionPathExists", Fact::known(true)), "yes"),
        ("a false one", condition("ConditionPathExists", Fact::known(false)), "no condition-false"),
        ("a false assert", condition("AssertPathExists", Fact::known(false)), "no condition-false"),
        ("one that only systemd can test", condition("ConditionSecurity", Fact::failed(ReadError::Unsupported)), "unknown"),
        ("an environment file", agent().broken("agent"), "no cannot-start"),
        ("a user", user(Fact::known(false)), "no cannot-start"),
        ("one that LDAP may know", user(Fact::failed(in_ldap)), "unknown"),
        ("a directory", agent().no_file("/srv").start("agent", |s| s.working_directory = Some("/srv".into())), "no cannot-start"),
        ("the executable", agent().no_file("/bin/daemon"), "no cannot-start"),
        ("ExecCondition", agent().start("agent", |s| s.exec_condition = vec![exec("/bin/daemon")]), "unknown"),
        ("leftovers", agent().process(11, 1, "agent").kill_mode(KillMode::Mixed).without_sigkill(), "no cannot-start"),
        ("a port", shares_the_port(), "no port-held"),
        ("one that the manager hands over", shares_the_port().listens(1), "yes"),
        ("one that a copy elsewhere holds", agent().down("agent", ActiveState::Inactive).unit("shell.scope").process(11, 1, "shell.scope")
            .runs(11, "/bin/daemon").listens(11), "no port-held"),
        ("a start limit with room", agent().just_restarted(4), "yes"),
        ("one that is spent", agent().just_restarted(5), "unknown start-limit-near"),
        ("StartLimitAction", agent().just_restarted(5).start("agent", |s| s.limit_action = Some("reboot".into())), "unknown host-action start-limit-near"),
        ("a last start that failed", failed(|_| {}), "unknown"),
        ("a last stop that timed out", failed(|history| history.left_active_at = 500_000_000), "yes"),
        ("a Requisite that is down", agent().stopped("db").edge("agent", Edge::Requisite, "db").edge("agent", Edge::After, "db"), "no cannot-start"),
        ("a requirement that fails", agent().stopped("db").broken("db").edge("agent", Edge::Requires, "db").edge("agent", Edge::After, "db"), "no cannot-start"),
        ("the same without an order", agent().stopped("db").broken("db").edge("agent", Edge::Requires, "db"), "unknown"),
    ]
}

#[test]
fn each_check_of_a_start() {
    compare(rows(), |world| {
        let Forecast {
            named, findings, ..
        } = world.forecast(Action::Restart);
        findings
            .iter()
            .fold(named.comes_back.to_string(), |said, finding| {
                format!("{said} {}", finding.code)
            })
    });
}

#[test]
fn a_trigger_brings_a_stopped_unit_back_on_demand() {
    let world = agent()
        .unit("agent.socket")
        .trigger("agent.socket", |trigger| trigger.starts = vec![id("agent")]);
    let comes_back = |world: &World| world.forecast(Action::Stop).named.comes_back.to_string();
    assert_eq!(comes_back(&world), "no");
    assert_eq!(
        comes_back(&world.edge("agent", Edge::TriggeredBy, "agent.socket")),
        "on-demand"
    );
}

#[test]
fn the_verdict_keeps_every_clause() {
    let world = (sparing()
        .process(12, 1, "agent")
        .pipe(12, 10)
        .named(12, "dpkg")
        .broken("agent"))
    .service("web", 20)
    .edge("web", Edge::BindsTo, "agent")
    .dependencies("agent", |found| {
        found.failure_action = Some("reboot".into());
    });
    assert_eq!(
        unitscope::report::json::forecast(&world.host, &world.forecast(Action::Restart))["verdict"],
        "Ends 2 processes, cuts off a package manager, reaches 1 other unit, puts 1 at risk and leaves 1 running, \
         and it will not come back, and may take the host down."
    );
}
