//! Tests whether a service comes back from a restart, and which findings say why not.
//!
//! Every host has the service `agent`, whose main process has PID 10. The agent runs /bin/daemon. A
//! row's expected text says whether the agent comes back (`yes`, `no` or `unknown`), and then lists
//! the codes of the forecast's findings.

use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Account, ActiveState, Concurrency, Condition, Credentials, Edge, Fact, History, KillMode,
    PathSetting, Permissions, ReadError, ServiceResult, Signal,
};
use unitscope::impact::job::Forecast;
use unitscope::impact::report::json;

use super::builder::{HostBuilder, SECOND, agent_host, exec, with_orphan, with_spared_orphan};
use super::{Row, assert_rows};
use crate::unit_id;

/// Returns a host whose agent has the condition or assertion `key`, with `test` as its result.
fn with_condition(key: &str, test: Fact<bool>) -> HostBuilder {
    let line = Condition {
        key: key.into(),
        triggering: false,
        negated: false,
        parameter: "/etc/flag".into(),
        test,
    };
    agent_host().edit_start("agent", |start| start.conditions = vec![line])
}

/// Returns a host whose agent has User=app. `exists` says whether that account exists.
fn with_user(exists: Fact<bool>) -> HostBuilder {
    agent_host().edit_start("agent", |start| {
        start.accounts = vec![Account { key: "User".into(), name: "app".into(), exists }];
    })
}

/// Returns a host whose agent has failed with a timeout, and lets `edit` change its history.
fn timed_out(edit: impl FnOnce(&mut History)) -> HostBuilder {
    let builder = agent_host().take_down("agent", ActiveState::Failed);
    builder
        .edit_history("agent", |history| {
            history.result = Some(ServiceResult::Timeout);
        })
        .edit_history("agent", edit)
}

/// Returns a host where an orphan that survives the restart holds the main process's listening
/// socket.
fn with_shared_port() -> HostBuilder {
    with_spared_orphan().listens(10).listens(11)
}

/// Returns a host whose agent names the missing path /srv in ReadWritePaths=.
fn with_missing_sandbox_path() -> HostBuilder {
    agent_host().missing_file("/srv").edit_setup("agent", |setup| {
        setup.sandbox.required_paths = vec![PathSetting::new("ReadWritePaths", "/srv")];
    })
}

/// Returns a host where the agent's TemporaryFileSystem= hides its executable.
fn with_hidden_executable() -> HostBuilder {
    agent_host().edit_setup("agent", |setup| {
        setup.sandbox.hidden = vec![PathSetting::new("TemporaryFileSystem", "/bin")];
    })
}

/// Returns a host whose agent runs with UID 7 and GID 7, and lets `edit` change the permissions of
/// the agent's executable, which root owns.
fn as_user(edit: impl FnOnce(&mut Permissions)) -> HostBuilder {
    let user = Credentials { name: "app".into(), uid: 7, groups: vec![7], has_every_group: true };
    let builder = agent_host()
        .directory("/")
        .directory("/bin")
        .edit_setup("agent", |setup| setup.user = Some(user));
    builder.file_with("/bin/daemon", |file| {
        edit(file.permissions.as_mut().unwrap());
    })
}

/// Returns a host where the agent's executable is a script that begins with `#!/bin/env python2`.
fn with_env_script() -> HostBuilder {
    agent_host().executable("/bin/env").file_with("/bin/daemon", |file| {
        file.interpreter = Some("/bin/env".into());
        file.program_behind_env = Some("python2".into());
    })
}

/// Returns a host where the agent's jobs time out after five seconds.
fn with_job_timeout() -> HostBuilder {
    agent_host().edit_setup("agent", |setup| setup.job_timeout = Some(Duration::from_secs(5)))
}

/// Returns a host whose agent shares a slice with one other service. `limit` is the
/// ConcurrencyHardMax= of the slice.
fn in_slice(limit: u32) -> HostBuilder {
    let limits = Concurrency {
        hard_max: Some(limit),
        soft_max: None,
        members: vec![unit_id("agent"), unit_id("other")],
    };
    agent_host()
        .systemd_version(258)
        .service("other", 20)
        .active_unit("pool.slice")
        .edit_setup("pool.slice", |setup| setup.concurrency = Some(limits))
        .edit_setup("agent", |setup| setup.slice = Some(unit_id("pool.slice")))
}

/// Returns a host whose agent requires the inactive service `db`, which cannot start.
fn with_failing_requirement() -> HostBuilder {
    agent_host().inactive_unit("db").failing_start("db").edge("agent", Edge::Requires, "db")
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    let in_ldap = ReadError::NotLocal { file: "passwd".into(), service: "ldap".into() };
    vec![
        ("nothing in the way", agent_host(), "yes"),
        ("a true condition", with_condition("ConditionPathExists", Fact::known(true)), "yes"),
        ("a false condition",
            with_condition("ConditionPathExists", Fact::known(false)), "no condition-false"),
        ("a false assert",
            with_condition("AssertPathExists", Fact::known(false)), "no condition-false"),
        ("a condition that only systemd can test",
            with_condition("ConditionSecurity", Fact::failed(ReadError::Unsupported)), "unknown"),
        ("a missing environment file", agent_host().failing_start("agent"), "no cannot-start"),
        ("a missing user", with_user(Fact::known(false)), "no cannot-start"),
        ("a user whom LDAP may know", with_user(Fact::failed(in_ldap)), "unknown"),
        ("a missing working directory",
            agent_host().missing_file("/srv")
                .edit_start("agent", |start| start.working_directory = Some("/srv".into())),
            "no cannot-start"),
        ("a missing executable", agent_host().missing_file("/bin/daemon"), "no cannot-start"),
        ("a missing sandbox path", with_missing_sandbox_path(), "no cannot-start"),
        ("a sandbox path that a privileged command may make",
            with_missing_sandbox_path()
                .edit_start("agent", |start| start.exec_start_pre = vec![exec("/bin/daemon make")])
                .edit_setup("agent", |setup| setup.unconfined = vec![exec("/bin/daemon make")]),
            "unknown"),
        ("a sandbox path that systemd makes",
            with_missing_sandbox_path()
                .edit_start("agent", |start| start.made_directories = vec!["/srv".into()]),
            "yes"),
        ("a hidden executable", with_hidden_executable(), "no cannot-start"),
        ("a hidden executable that is bound back in",
            with_hidden_executable().executable("/srv/daemon")
                .edit_setup("agent", |setup| {
                    setup.sandbox.binds = vec![("/bin/daemon".into(), "/srv/daemon".into())];
                }),
            "yes"),
        ("a disk image",
            agent_host().edit_setup("agent", |setup| setup.sandbox.has_images = true), "unknown"),
        ("a missing credential",
            agent_host().missing_file("/key")
                .edit_setup("agent", |setup| {
                    setup.opened_paths = vec![PathSetting::new("LoadCredential", "/key")];
                }),
            "no cannot-start"),
        ("an output file that the unit files do not name",
            agent_host()
                .edit_setup("agent", |setup| {
                    setup.redirected_streams = vec!["StandardOutput".into()];
                }),
            "unknown"),
        ("a user who may run the executable", as_user(|file| file.mode = 0o755), "yes"),
        ("a user who may not run the executable",
            as_user(|file| file.mode = 0o750), "no cannot-start"),
        ("a user whose group may run the executable",
            as_user(|file| (file.mode, file.group) = (0o750, 7)), "yes"),
        ("a user whose group may not run the executable, though others may",
            as_user(|file| (file.mode, file.group) = (0o705, 7)), "no cannot-start"),
        ("a user whom an ACL lets run the executable",
            as_user(|file| (file.mode, file.acl_users) = (0o750, vec![(7, 5)])), "yes"),
        ("a user whose ACL entry is masked",
            as_user(|file| (file.mode, file.acl_users) = (0o740, vec![(7, 5)])), "no cannot-start"),
        ("a program behind env", with_env_script().executable("/bin/python2"), "yes"),
        ("a missing program behind env",
            with_env_script().missing_file("/bin/python2"), "no cannot-start"),
        ("a job timeout that the stop stays under", with_job_timeout(), "yes"),
        ("a job timeout that the stop may reach",
            with_job_timeout().handles(10, Signal::TERM), "unknown"),
        ("a job timeout that the stop exceeds",
            with_job_timeout().ignores(10, Signal::TERM), "no cannot-start slow-stop"),
        ("a slice with room", in_slice(2), "yes"),
        ("a full slice", in_slice(1), "no cannot-start"),
        ("ExecCondition",
            agent_host()
                .edit_start("agent", |start| start.exec_condition = vec![exec("/bin/daemon")]),
            "unknown"),
        ("leftovers",
            with_orphan().kill_mode(KillMode::Mixed).without_sigkill(), "no cannot-start"),
        ("a port that an orphan holds", with_shared_port(), "no port-held"),
        ("a port that the manager hands over", with_shared_port().listens(1), "yes"),
        ("a port that a copy in another unit holds",
            agent_host().take_down("agent", ActiveState::Inactive).active_unit("shell.scope")
                .process(11, 1, "shell.scope").runs(11, "/bin/daemon").listens(11),
            "no port-held runs-outside-unit"),
        ("a start limit with room", agent_host().recent_starts(4), "yes"),
        ("a start limit that is spent", agent_host().recent_starts(5), "unknown start-limit-near"),
        ("StartLimitAction",
            agent_host().recent_starts(5)
                .edit_start("agent", |start| start.limit_action = Some("reboot".into())),
            "unknown host-action start-limit-near"),
        ("a last start that failed", timed_out(|_| {}), "unknown"),
        ("a last stop that timed out",
            timed_out(|history| history.left_active_at = 500 * SECOND), "yes"),
        ("a Requisite that is down",
            agent_host().inactive_unit("db").edge("agent", Edge::Requisite, "db")
                .edge("agent", Edge::After, "db"),
            "no cannot-start"),
        ("a requirement that fails",
            with_failing_requirement().edge("agent", Edge::After, "db"), "no cannot-start"),
        ("a requirement that fails, without After=", with_failing_requirement(), "unknown"),
    ]
}

#[test]
fn a_service_comes_back_only_if_its_start_checks_pass() {
    assert_rows(rows(), |builder| {
        let Forecast { named, findings, .. } = builder.forecast(Action::Restart);
        findings
            .iter()
            .fold(named.comes_back.to_string(), |text, finding| format!("{text} {}", finding.code))
    });
}

#[test]
fn a_trigger_brings_a_stopped_unit_back_on_demand() {
    let builder = agent_host()
        .active_unit("agent.socket")
        .edit_trigger("agent.socket", |trigger| trigger.starts = vec![unit_id("agent")]);
    let comes_back =
        |builder: &HostBuilder| builder.forecast(Action::Stop).named.comes_back.to_string();
    assert_eq!(comes_back(&builder), "no");
    assert_eq!(comes_back(&builder.edge("agent", Edge::TriggeredBy, "agent.socket")), "on-demand");
}

#[test]
fn the_verdict_keeps_every_clause() {
    let builder = with_spared_orphan()
        .process(12, 1, "agent")
        .pipe(12, 10)
        .named(12, "dpkg")
        .failing_start("agent")
        .service("web", 20)
        .edge("web", Edge::BindsTo, "agent")
        .edit_dependencies("agent", |dependencies| {
            dependencies.failure_action = Some("reboot".into());
        });
    assert_eq!(
        json::forecast(&builder.host, &builder.forecast(Action::Restart))["verdict"],
        "agent will not come back. This may take the host down, cuts off dpkg, stops web, and puts \
         dpkg at risk. It leaves p11 running."
    );
}
