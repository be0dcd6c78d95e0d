//! Whether the agent comes back from a restart, and which findings say why not.

use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Account, ActiveState, Concurrency, Condition, Credentials, Edge, Fact, History, KillMode,
    PathSetting, Permissions, ReadError, ServiceResult, Signal,
};
use unitscope::impact::job::Forecast;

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
        start.accounts = vec![Account { key: "User".into(), name: "app".into(), exists }];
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

fn sandboxed() -> World {
    agent().no_file("/srv").setup("agent", |s| {
        s.sandbox.required_paths = vec![PathSetting::new("ReadWritePaths", "/srv")];
    })
}

fn hidden() -> World {
    agent().setup("agent", |s| {
        s.sandbox.hidden = vec![PathSetting::new("TemporaryFileSystem", "/bin")];
    })
}

/// User and group 7.
fn as_user(edit: impl FnOnce(&mut Permissions)) -> World {
    let user = Credentials { name: "app".into(), uid: 7, groups: vec![7], has_every_group: true };
    let world = agent().directory("/").directory("/bin").setup("agent", |s| s.user = Some(user));
    world.file_with("/bin/daemon", |file| {
        edit(file.permissions.as_mut().unwrap());
    })
}

fn behind_env() -> World {
    agent().file("/bin/env").file_with("/bin/daemon", |file| {
        (file.interpreter, file.program_behind_env) =
            (Some("/bin/env".into()), Some("python2".into()));
    })
}

fn job_timeout() -> World {
    agent().setup("agent", |s| s.job_timeout = Some(Duration::from_secs(5)))
}

fn in_slice(limit: u32) -> World {
    let limits = Concurrency {
        hard_max: Some(limit),
        soft_max: None,
        members: vec![id("agent"), id("other")],
    };
    (agent().systemd(258).service("other", 20).unit("pool.slice"))
        .setup("pool.slice", |s| s.concurrency = Some(limits))
        .setup("agent", |s| s.slice = Some(id("pool.slice")))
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
        ("a sandbox path", sandboxed(), "no cannot-start"),
        ("one that a privileged command may make", sandboxed().start("agent", |s| s.exec_start_pre = vec![exec("/bin/daemon make")])
            .setup("agent", |s| s.unconfined = vec![exec("/bin/daemon make")]), "unknown"),
        ("one that systemd makes", sandboxed().start("agent", |s| s.made_directories = vec!["/srv".into()]), "yes"),
        ("a hidden executable", hidden(), "no cannot-start"),
        ("one that is bound back in", hidden().file("/srv/daemon").setup("agent", |s| s.sandbox.binds = vec![("/bin/daemon".into(), "/srv/daemon".into())]), "yes"),
        ("a disk image", agent().setup("agent", |s| s.sandbox.has_images = true), "unknown"),
        ("a credential", agent().no_file("/key").setup("agent", |s| s.opened_paths = vec![PathSetting::new("LoadCredential", "/key")]), "no cannot-start"),
        ("an output file that the unit files do not name", agent().setup("agent", |s| s.redirected_streams = vec!["StandardOutput".into()]), "unknown"),
        ("a user who may run it", as_user(|p| p.mode = 0o755), "yes"),
        ("one who may not", as_user(|p| p.mode = 0o750), "no cannot-start"),
        ("one whose group may", as_user(|p| (p.mode, p.group) = (0o750, 7)), "yes"),
        ("one whose group may not, though others may", as_user(|p| (p.mode, p.group) = (0o705, 7)), "no cannot-start"),
        ("one whom an ACL lets", as_user(|p| (p.mode, p.acl_users) = (0o750, vec![(7, 5)])), "yes"),
        ("one whom its mask does not", as_user(|p| (p.mode, p.acl_users) = (0o740, vec![(7, 5)])), "no cannot-start"),
        ("a program behind env", behind_env().file("/bin/python2"), "yes"),
        ("one that is gone", behind_env().no_file("/bin/python2"), "no cannot-start"),
        ("a job timeout that the stop stays under", job_timeout(), "yes"),
        ("one that it may reach", job_timeout().handles(10, Signal::TERM), "unknown"),
        ("one that it exceeds", job_timeout().ignores(10, Signal::TERM), "no cannot-start slow-stop"),
        ("a slice with room", in_slice(2), "yes"),
        ("a full one", in_slice(1), "no cannot-start"),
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
        let Forecast { named, findings, .. } = world.forecast(Action::Restart);
        findings
            .iter()
            .fold(named.comes_back.to_string(), |said, finding| format!("{said} {}", finding.code))
    });
}

#[test]
fn a_trigger_brings_a_stopped_unit_back_on_demand() {
    let world = agent()
        .unit("agent.socket")
        .trigger("agent.socket", |trigger| trigger.starts = vec![id("agent")]);
    let comes_back = |world: &World| world.forecast(Action::Stop).named.comes_back.to_string();
    assert_eq!(comes_back(&world), "no");
    assert_eq!(comes_back(&world.edge("agent", Edge::TriggeredBy, "agent.socket")), "on-demand");
}

#[test]
fn the_verdict_keeps_every_clause() {
    let world = (sparing().process(12, 1, "agent").pipe(12, 10).named(12, "dpkg").broken("agent"))
        .service("web", 20)
        .edge("web", Edge::BindsTo, "agent")
        .dependencies("agent", |found| {
            found.failure_action = Some("reboot".into());
        });
    assert_eq!(
        unitscope::impact::report::json::forecast(&world.host, &world.forecast(Action::Restart))["verdict"],
        "Ends 2 processes, cuts off a package manager, reaches 1 other unit, puts 1 at risk and leaves 1 running, \
         and it will not come back, and may take the host down."
    );
}
