//! A crash, a reload, a logout and a reboot.

use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::{
    Boot, Edge, Fact, KillMode, Link, LoginSession, Logins, Manager, Restart, Signal,
};
use unitscope::impact::job::Forecast;
use unitscope::impact::reboot::RebootForecast;
use unitscope::impact::wording::fate::cause_code;
use unitscope::source::ask_without_reading;

use super::builder::{World, agent, exec, id, sparing};
use super::{Row, compare};

fn outcome(forecast: &Forecast) -> String {
    let outcomes = forecast.effects.processes.all().iter();
    let fates: Vec<String> = outcomes
        .map(|one| format!("{} {} {}", one.pid, one.fate.kind(), cause_code(&one.fate)))
        .collect();
    fates.join(", ")
}

fn with_comeback(world: &World, action: Action) -> String {
    let forecast = world.forecast(action);
    format!("{}; {}", outcome(&forecast), forecast.named.comes_back)
}

fn restarting(policy: Restart) -> World {
    agent().settings("agent", |settings| settings.restart = policy)
}

#[rustfmt::skip]
pub fn crashes() -> Vec<Row> {
    vec![
        ("an orphan", agent().process(11, 1, "agent"), "10 dies crash, 11 dies fatal-signal; no"),
        ("KillMode=process", sparing(), "10 dies crash, 11 survives kill-mode; no"),
        ("mixed", agent().kill_mode(KillMode::Mixed).process(11, 10, "agent"), "10 dies crash, 11 dies killed-outright; no"),
        ("on-failure", restarting(Restart::OnFailure), "10 dies crash; yes"),
        ("on-success", restarting(Restart::OnSuccess), "10 dies crash; no"),
        ("a start that fails", restarting(Restart::Always).broken("agent"), "10 dies crash; no"),
        ("SuccessExitStatus", restarting(Restart::OnFailure).teardown("agent", |t| t.success_signals = vec![Signal::KILL]), "10 dies crash; no"),
        ("RestartForceExitStatus", agent().teardown("agent", |t| t.restart_force_signals = vec![Signal::KILL]), "10 dies crash; yes"),
        ("a pipe to it", sparing().pipe(11, 10), "10 dies crash, 11 at-risk broken-pipe; no"),
        ("ExitType=cgroup", agent().process(11, 10, "agent").settings("agent", |s| s.exits_with_cgroup = true), "10 dies crash, 11 survives not-signalled; no"),
        ("a wrapper reaps it, and an orphan uses the private /tmp", sparing().process(9, 1, "agent").stat(10, |stat| stat.ppid = 9).settings("agent", |s| s.private_tmp = true).open(11, |open| open.private_tmp = Some("tmp".into())), "9 at-risk unit-may-stop, 10 dies crash, 11 at-risk unit-may-stop; unknown"),
        ("a wrapper reaps it", agent().process(9, 1, "agent").stat(10, |stat| stat.ppid = 9), "9 at-risk unit-may-stop, 10 dies crash; unknown"),
    ]
}

#[test]
fn what_a_crash_does() {
    compare(crashes(), |world| with_comeback(world, Action::Crash));
}

fn reloading(world: World, line: &str) -> World {
    world.reload("agent", |reload| {
        (reload.can_reload, reload.commands) = (true, vec![exec(line)]);
    })
}

fn on_sighup(world: World) -> World {
    reloading(world, "/bin/kill -HUP $MAINPID")
}

#[rustfmt::skip]
pub fn reloads() -> Vec<Row> {
    let handling = || on_sighup(agent().handles(10, Signal::HUP));
    vec![
        ("no handler", on_sighup(agent().process(11, 1, "agent")), "10 dies reload-signal, 11 dies fatal-signal; no"),
        ("a clean death", on_sighup(restarting(Restart::OnFailure)), "10 dies reload-signal; no"),
        ("and then a timeout", on_sighup(restarting(Restart::OnFailure).process(11, 1, "agent").ignores(11, Signal::TERM)), "10 dies reload-signal, 11 dies ignores-until-killed; yes"),
        ("ignored", on_sighup(agent().ignores(10, Signal::HUP)), "10 survives ignores-signal; yes"),
        ("handled", handling().process(11, 10, "agent").process(12, 1, "agent"), "10 survives reloads, 11 at-risk may-be-replaced, 12 survives not-signalled; yes"),
        ("a JVM", handling().named(10, "java"), "10 at-risk reload-signal; unknown"),
        ("Go", handling().handles(10, Signal::URG).handles(10, Signal::XCPU), "10 at-risk reload-signal; unknown"),
        ("a script", reloading(agent(), "/srv/reload"), "10 at-risk reload-command; unknown"),
        ("none", agent(), "10 survives refused; yes"),
    ]
}

#[test]
fn what_a_reload_does() {
    compare(reloads(), |world| with_comeback(world, Action::Reload));
}

pub const SESSION: &str = "session-1.scope";

/// sshd is 20, and its shell 21 has the terminal.
fn login() -> World {
    let mut world = agent().unit(SESSION).process(20, 1, SESSION).named(20, "sshd");
    let session = LoginSession {
        scope: id(SESSION),
        uid: 1000,
        user: "ann".into(),
        leader: Some(20),
        pam_service: Some("sshd".into()),
    };
    world.host.logins = Fact::known(Logins { sessions: vec![session], lingering: Vec::new() });
    let world = world.run(SESSION, |run| run.started_at = 300_000_000);
    on_the_terminal(world, 21, 20)
        .named(21, "bash")
        .handles(21, Signal::HUP)
        .ignores(21, Signal::TTOU)
}

/// 22 is the group in the foreground.
fn on_the_terminal(world: World, pid: u32, parent: u32) -> World {
    world.process(pid, parent, SESSION).stat(pid, |stat| {
        (stat.session, stat.terminal, stat.foreground_group) = (21, 136 << 8, 22);
    })
}

#[rustfmt::skip]
pub fn logouts() -> Vec<Row> {
    let job = || on_the_terminal(login(), 23, 21);
    let killing = |mut world: World| { world.host.logout_policy.get_mut().unwrap().kill_user_processes = true; world };
    let leaving = |mut world: World| { world.host.logout_policy.get_mut().unwrap().user_stop_delay = Some(Duration::ZERO); world };
    vec![
        ("the foreground", on_the_terminal(login(), 22, 21), "22 dies hangup"),
        ("the background", job(), "23 at-risk hangup logout-kills"),
        ("dash sends nothing on", job().named(21, "dash"), "23 survives not-signalled"),
        ("nohup", job().ignores(23, Signal::HUP), "23 survives ignores-signal"),
        ("nohup that writes to the terminal", job().ignores(23, Signal::HUP).open(23, |open| open.stdout = Some("/dev/pts/0".into())), "23 at-risk terminal terminal"),
        ("KillUserProcesses", killing(job().ignores(23, Signal::HUP)), "23 dies fatal-signal logout-kills"),
        ("/run/user", leaving(login().open(10, |open| open.working_directory = "/run/user/1000".into())), "10 at-risk runtime-directory runtime-directory"),
    ]
}

#[test]
fn what_a_logout_does() {
    compare(logouts(), |world| {
        let forecast =
            ask_without_reading(&world.host, |inquiry| Forecast::for_logout(inquiry, Some("ann")))
                .value
                .unwrap();
        let all = outcome(&forecast);
        let rest = all.strip_prefix("20 dies logout, 21 dies hangup, ").unwrap_or(&all);
        let codes = forecast.findings.iter().map(|finding| format!(" {}", finding.code));
        rest.to_owned() + &codes.collect::<String>()
    });
}

fn booting(mut world: World, edit: impl FnOnce(&mut Boot)) -> World {
    let link = Link {
        from: id("multi-user.target"),
        edge: Edge::Wants,
        to: id("agent"),
        is_persistent: true,
    };
    let mut boot = Boot {
        target: Some(id("multi-user.target")),
        unit_files: vec![id("agent"), id("db"), id("multi-user.target")],
        links: vec![link],
        ..Boot::default()
    };
    edit(&mut boot);
    world.host.boots.insert(Manager::System, Fact::known(boot));
    world.unit("multi-user.target").edge("multi-user.target", Edge::Wants, "agent")
}

#[rustfmt::skip]
pub fn reboots() -> Vec<Row> {
    let with_db = || agent().service("db", 20);
    vec![
        ("enabled", booting(agent().process(11, 10, "agent").process(12, 1, "agent"), |_| {}), "10 yes, 11 yes, 12 no"),
        ("only under /run", booting(agent(), |boot| boot.links[0].is_persistent = false), "10 no"),
        ("its link removed by hand", booting(agent(), |boot| boot.links.clear()), "10 no"),
        ("masked", booting(agent(), |boot| boot.masked = vec![id("agent")]), "10 no"),
        ("cannot start", booting(agent().broken("agent"), |_| {}), "10 no"),
        ("pulled in", booting(with_db().edge("agent", Edge::Wants, "db"), |_| {}), "10 yes, 20 yes"),
        ("a broken requirement", booting(with_db().broken("db").edge("agent", Edge::Requires, "db").edge("agent", Edge::After, "db"), |_| {}), "10 no, 20 no"),
        ("a conflict", booting(with_db().edge("agent", Edge::Wants, "db").edge("db", Edge::Conflicts, "agent"), |_| {}), "10 unknown, 20 unknown"),
        ("the bus", booting(with_db().start("db", |start| start.bus_activated = true), |_| {}), "10 yes, 20 on-demand"),
        ("a program under /tmp", booting(agent().file("/tmp/a").start("agent", |start| start.exec_start = vec![exec("/tmp/a")]), |_| {}), "10 unknown"),
        ("a container", booting(agent().unit("docker-1.scope").process(30, 1, "docker-1.scope"), |_| {}), "10 yes, 30 unknown"),
    ]
}

#[test]
fn what_returns_after_a_reboot() {
    compare(reboots(), |world| {
        let RebootForecast { boot: comeback, effects, .. } =
            ask_without_reading(&world.host, RebootForecast::foresee).value;
        let listed = effects.processes.all().iter().filter(|one| one.pid != 1);
        let returns =
            |pid| comeback.process_verdict(pid, &world.host.process(pid).unwrap().unit).unwrap();
        listed.map(|one| format!("{} {}", one.pid, returns(one.pid))).collect::<Vec<_>>().join(", ")
    });
}
