//! Tests the forecasts for a crash, a reload, a logout and a reboot, with a table for each event.
//!
//! Every host has the service `agent`, whose main process has PID 10. The comment on each table
//! says how to read its expected text. In the first three tables, a process is written as its PID,
//! its fate and the code of the cause.

use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Boot, Edge, Fact, KillMode, Link, LoginSession, Logins, Manager, Restart, Signal,
};
use unitscope::impact::job::Forecast;
use unitscope::impact::reboot::RebootForecast;
use unitscope::source::ask_without_reading;

use super::builder::{
    HostBuilder, SECOND, TERMINAL, agent_host, describe_fates, exec, with_orphan,
    with_spared_orphan,
};
use super::{Row, assert_rows};
use crate::unit_id;

/// These building steps are needed only by the tables of this file.
impl HostBuilder {
    /// Gives the agent this ExecReload= command.
    fn with_reload_command(self, line: &str) -> Self {
        self.edit_reload("agent", |reload| {
            reload.can_reload = true;
            reload.commands = vec![exec(line)];
        })
    }

    fn with_sighup_reload(self) -> Self {
        self.with_reload_command("/bin/kill -HUP $MAINPID")
    }

    /// Adds a process on the terminal of the shell 21. Process group 22 is in the foreground.
    fn add_on_terminal(self, pid: u32, parent: u32) -> Self {
        self.process(pid, parent, SESSION).edit_stat(pid, |stat| {
            stat.session = 21;
            stat.terminal = TERMINAL;
            stat.foreground_group = 22;
        })
    }

    fn with_kill_user_processes(mut self) -> Self {
        self.host.logout_policy.get_mut().unwrap().kill_user_processes = true;
        self
    }

    fn without_user_stop_delay(mut self) -> Self {
        self.host.logout_policy.get_mut().unwrap().user_stop_delay = Some(Duration::ZERO);
        self
    }

    /// Enables the agent in multi-user.target, and lets `edit` change what the next boot finds on
    /// disk.
    fn enabled_at_boot(mut self, edit: impl FnOnce(&mut Boot)) -> Self {
        let link = Link {
            from: unit_id("multi-user.target"),
            edge: Edge::Wants,
            to: unit_id("agent"),
            is_persistent: true,
        };
        let mut boot = Boot {
            target: Some(unit_id("multi-user.target")),
            unit_files: vec![unit_id("agent"), unit_id("db"), unit_id("multi-user.target")],
            links: vec![link],
            ..Boot::default()
        };
        edit(&mut boot);
        self.host.boots.insert(Manager::System, Fact::known(boot));
        self.active_unit("multi-user.target").edge("multi-user.target", Edge::Wants, "agent")
    }
}

/// Describes the fates in an action on the agent, and whether the agent is up afterwards.
fn describe_action(builder: &HostBuilder, action: Action) -> String {
    let forecast = builder.forecast(action);
    format!("{}; {}", describe_fates(&forecast), forecast.named.comes_back)
}

fn with_restart_policy(policy: Restart) -> HostBuilder {
    agent_host().edit_stop_settings("agent", |stop| stop.restart = policy)
}

/// Returns the table for a crash of the agent's main process. The expected text lists the
/// processes, and then says whether the agent comes back.
#[rustfmt::skip]
pub fn crash_rows() -> Vec<Row> {
    vec![
        ("an orphan", with_orphan(), "10 dies crash, 11 dies fatal-signal; no"),
        ("KillMode=process", with_spared_orphan(), "10 dies crash, 11 survives kill-mode; no"),
        ("KillMode=mixed", agent_host().kill_mode(KillMode::Mixed).process(11, 10, "agent"),
            "10 dies crash, 11 dies killed-outright; no"),
        ("Restart=on-failure", with_restart_policy(Restart::OnFailure), "10 dies crash; yes"),
        ("Restart=on-success", with_restart_policy(Restart::OnSuccess), "10 dies crash; no"),
        ("a start that fails",
            with_restart_policy(Restart::Always).failing_start("agent"), "10 dies crash; no"),
        ("SuccessExitStatus",
            with_restart_policy(Restart::OnFailure)
                .edit_teardown("agent", |teardown| teardown.success_signals = vec![Signal::KILL]),
            "10 dies crash; no"),
        ("RestartForceExitStatus",
            agent_host()
                .edit_teardown("agent", |teardown| {
                    teardown.restart_force_signals = vec![Signal::KILL];
                }),
            "10 dies crash; yes"),
        ("a pipe to the main process",
            with_spared_orphan().pipe(11, 10), "10 dies crash, 11 at-risk broken-pipe; no"),
        ("ExitType=cgroup",
            agent_host().process(11, 10, "agent")
                .edit_stop_settings("agent", |stop| stop.exits_with_cgroup = true),
            "10 dies crash, 11 survives not-signalled; no"),
        ("a wrapper reaps the main process, and an orphan uses the private /tmp",
            with_spared_orphan().process(9, 1, "agent").edit_stat(10, |stat| stat.ppid = 9)
                .edit_stop_settings("agent", |stop| stop.private_tmp = true)
                .edit_descriptors(11, |open| open.private_tmp = Some("tmp".into())),
            "9 at-risk unit-may-stop, 10 dies crash, 11 at-risk unit-may-stop; unknown"),
        ("a wrapper reaps the main process",
            agent_host().process(9, 1, "agent").edit_stat(10, |stat| stat.ppid = 9),
            "9 at-risk unit-may-stop, 10 dies crash; unknown"),
    ]
}

#[test]
fn a_crash_has_the_expected_effects() {
    assert_rows(crash_rows(), |builder| describe_action(builder, Action::Crash));
}

/// Returns the table for a reload of the agent. The expected text lists the processes, and then
/// says whether the agent is up afterwards.
#[rustfmt::skip]
pub fn reload_rows() -> Vec<Row> {
    let with_handler = || agent_host().handles(10, Signal::HUP).with_sighup_reload();
    vec![
        ("no handler for SIGHUP",
            with_orphan().with_sighup_reload(), "10 dies reload-signal, 11 dies fatal-signal; no"),
        ("a death by SIGHUP counts as clean",
            with_restart_policy(Restart::OnFailure).with_sighup_reload(),
            "10 dies reload-signal; no"),
        ("a clean death, followed by a stop that times out",
            with_restart_policy(Restart::OnFailure).process(11, 1, "agent")
                .ignores(11, Signal::TERM).with_sighup_reload(),
            "10 dies reload-signal, 11 dies ignores-until-killed; yes"),
        ("SIGHUP is ignored", agent_host().ignores(10, Signal::HUP).with_sighup_reload(),
            "10 survives ignores-signal; yes"),
        ("SIGHUP is handled", with_handler().process(11, 10, "agent").process(12, 1, "agent"),
            "10 at-risk reload-signal, 11 at-risk may-be-replaced, 12 at-risk unit-may-stop; unknown"),
        ("a JVM", with_handler().named(10, "java"), "10 at-risk reload-signal; unknown"),
        ("ReloadSignal= vouches for the handler",
            with_handler().edit_reload("agent", |reload| reload.signal = Some(Signal::HUP)),
            "10 survives reloads; yes"),
        ("a reload script",
            agent_host().with_reload_command("/srv/reload"), "10 at-risk reload-command; unknown"),
        ("no reload command", agent_host(), "10 survives refused; yes"),
    ]
}

#[test]
fn a_reload_has_the_expected_effects() {
    assert_rows(reload_rows(), |builder| describe_action(builder, Action::Reload));
}

/// The scope of the user ann's login session.
pub const SESSION: &str = "session-1.scope";

/// Returns a host where ann is logged in over SSH. Process 20 is sshd, which leads the login
/// session, and process 21 is her interactive bash.
fn with_ssh_login() -> HostBuilder {
    let mut builder = agent_host().active_unit(SESSION).process(20, 1, SESSION).named(20, "sshd");
    let session = LoginSession {
        scope: unit_id(SESSION),
        uid: 1000,
        user: "ann".into(),
        leader: Some(20),
        pam_service: Some("sshd".into()),
    };
    builder.host.logins = Fact::known(Logins { sessions: vec![session], lingering: Vec::new() });
    // Process 19 is the sshd that accepts connections.
    let builder = builder.service("ssh", 19).named(19, "sshd").listens(19);
    let builder = builder.edit_run(SESSION, |run| run.started_at = 300 * SECOND);
    builder
        .add_on_terminal(21, 20)
        .named(21, "bash")
        .handles(21, Signal::HUP)
        .ignores(21, Signal::TTOU)
}

/// Returns the table for ann's logout. The expected text lists the processes, and then the codes of
/// the findings. The deaths of sshd and the shell are left out.
#[rustfmt::skip]
pub fn logout_rows() -> Vec<Row> {
    let background_job = || with_ssh_login().add_on_terminal(23, 21);
    vec![
        ("a job in the foreground", with_ssh_login().add_on_terminal(22, 21), "22 dies hangup"),
        ("no server listens",
            with_ssh_login().edit_descriptors(19, |open| open.listeners.clear()),
            "20 dies logout, 21 dies hangup logout-locks-out"),
        ("a job in the background", background_job(), "23 at-risk hangup logout-kills"),
        ("dash does not pass SIGHUP on",
            background_job().named(21, "dash"), "23 survives not-signalled"),
        ("nohup", background_job().ignores(23, Signal::HUP), "23 survives ignores-signal"),
        ("nohup that writes to the terminal",
            background_job().ignores(23, Signal::HUP)
                .edit_descriptors(23, |open| open.stdout = Some("/dev/pts/0".into())),
            "23 at-risk terminal terminal"),
        ("KillUserProcesses", background_job().ignores(23, Signal::HUP).with_kill_user_processes(),
            "23 dies fatal-signal logout-kills"),
        ("a working directory in /run/user",
            with_ssh_login()
                .edit_descriptors(10, |open| open.working_directory = "/run/user/1000".into())
                .without_user_stop_delay(),
            "10 at-risk runtime-directory runtime-directory"),
    ]
}

#[test]
fn a_logout_has_the_expected_effects() {
    assert_rows(logout_rows(), |builder| {
        let forecast = ask_without_reading(&builder.host, |inquiry| {
            Forecast::for_logout(inquiry, Some("ann"))
        })
        .value
        .unwrap();
        let fates = describe_fates(&forecast);
        let other_fates = fates.strip_prefix("20 dies logout, 21 dies hangup, ").unwrap_or(&fates);
        let codes = forecast.findings.iter().map(|finding| format!(" {}", finding.code));
        other_fates.to_owned() + &codes.collect::<String>()
    });
}

/// Returns the table for a reboot. The expected text has the PID of each process but PID 1, and
/// whether that process returns after the boot.
#[rustfmt::skip]
pub fn reboot_rows() -> Vec<Row> {
    let with_db = || agent_host().service("db", 20);
    vec![
        ("enabled",
            agent_host().process(11, 10, "agent").process(12, 1, "agent").enabled_at_boot(|_| {}),
            "10 yes, 11 yes, 12 no"),
        ("enabled only under /run",
            agent_host().enabled_at_boot(|boot| boot.links[0].is_persistent = false), "10 no"),
        ("the link was removed by hand",
            agent_host().enabled_at_boot(|boot| boot.links.clear()), "10 no"),
        ("masked",
            agent_host().enabled_at_boot(|boot| boot.masked = vec![unit_id("agent")]), "10 no"),
        ("cannot start", agent_host().failing_start("agent").enabled_at_boot(|_| {}), "10 no"),
        ("a unit that the agent wants",
            with_db().edge("agent", Edge::Wants, "db").enabled_at_boot(|_| {}), "10 yes, 20 yes"),
        ("a broken requirement",
            with_db().failing_start("db").edge("agent", Edge::Requires, "db")
                .edge("agent", Edge::After, "db").enabled_at_boot(|_| {}),
            "10 no, 20 no"),
        ("a conflict",
            with_db().edge("agent", Edge::Wants, "db").edge("db", Edge::Conflicts, "agent")
                .enabled_at_boot(|_| {}),
            "10 unknown, 20 unknown"),
        ("a unit that the bus activates",
            with_db().edit_start("db", |start| start.bus_activated = true).enabled_at_boot(|_| {}),
            "10 yes, 20 on-demand"),
        ("a program under /tmp",
            agent_host().executable("/tmp/a")
                .edit_start("agent", |start| start.exec_start = vec![exec("/tmp/a")])
                .enabled_at_boot(|_| {}),
            "10 unknown"),
        ("a container",
            agent_host().active_unit("docker-1.scope").process(30, 1, "docker-1.scope")
                .enabled_at_boot(|_| {}),
            "10 yes, 30 unknown"),
    ]
}

#[test]
fn the_expected_processes_return_after_a_reboot() {
    assert_rows(reboot_rows(), |builder| {
        let RebootForecast { boot, effects, .. } =
            ask_without_reading(&builder.host, RebootForecast::foresee).value;
        let mut verdicts = Vec::new();
        for outcome in effects.processes.all().iter().filter(|outcome| outcome.pid != 1) {
            let unit = &builder.host.process(outcome.pid).unwrap().unit;
            let verdict = boot.process_verdict(outcome.pid, unit).unwrap();
            verdicts.push(format!("{} {verdict}", outcome.pid));
        }
        verdicts.join(", ")
    });
}
