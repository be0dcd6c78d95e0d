//! Each tie, beside the nearest host without it. The main process always dies, and is left out.

use unitscope::host::{ActiveState, Fact, Preserve, ServiceType, Signal, UsedMount, Waiting};

use super::builder::{World, agent, exec, id, sparing};
use super::{Row, compare};

/// /dev/pts/0
const TERMINAL: u32 = 136 << 8;

fn with_bystander() -> World {
    agent().service("other", 20)
}

fn runtime_directory(preserve: Preserve) -> World {
    let world = sparing().open(11, |open| {
        open.runtime_files = vec!["/run/agent/socket".into()];
    });
    world.settings("agent", |s| {
        (s.runtime_directories, s.runtime_directory_preserve) =
            (vec!["/run/agent".into()], Some(preserve));
    })
}

fn private_tmp() -> World {
    sparing()
        .settings("agent", |s| s.private_tmp = true)
        .open(11, |open| open.private_tmp = Some("tmp".into()))
}

fn on_terminal() -> World {
    sparing()
        .stat(11, |stat| stat.terminal = TERMINAL)
        .open(10, |open| open.terminal_masters = vec![Some(0)])
}

fn stop_command(world: World) -> World {
    world.settings("agent", |s| s.exec_stop = vec![exec("/bin/stop")])
}

fn before_start(command: &str) -> World {
    sparing().file("/bin/sh").start("agent", |start| start.exec_start_pre = vec![exec(command)])
}

fn left_in_stopped_unit() -> World {
    agent().process(11, 1, "agent").down("agent", ActiveState::Inactive)
}

fn socket_output(peers: Fact<()>) -> World {
    sparing().open(11, |open| {
        (open.stdout, open.socket_peers) = (Some("socket:[7]".into()), peers);
    })
}

fn damaged_record() -> World {
    let mut world = agent().rescued(11);
    world.host.rescues = Fact::known([(id("rescued.scope"), Fact::failed("it is damaged"))].into());
    world
}

fn stored_pipe() -> World {
    with_bystander().pipe(20, 1).teardown("agent", |t| t.releases_descriptors = true)
}

fn hangup(terminal: u32) -> World {
    with_bystander()
        .file_with("/dev/line", |file| file.device = Some(TERMINAL))
        .teardown("agent", |t| t.vhangup_terminal = Some("/dev/line".into()))
        .stat(20, |stat| stat.terminal = terminal)
}

fn fuse(served: Option<u32>) -> World {
    let mount = UsedMount { path: "/mnt".into(), fuse_connection: Some(52) };
    with_bystander()
        .open(10, |open| open.fuse_connections = vec![served])
        .open(20, |open| open.mounts = vec![mount])
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("a stop command", stop_command(sparing()), "11 at-risk stop-command"),
        ("a stop command, after a move", stop_command(agent().rescued(11)), "11 at-risk stop-command"),
        ("a move, and no command", agent().rescued(11), ""),
        ("a move whose record is damaged", damaged_record(), "11 unknown unread"),
        ("a start command that kills", before_start("/bin/sh pkill java"), "11 at-risk start-command"),
        ("one that does not", before_start("/bin/sh skill"), "11 survives kill-mode"),
        ("a new run that fails", left_in_stopped_unit().broken("agent"), "11 at-risk new-run-ends"),
        ("one that finishes", left_in_stopped_unit().settings("agent", |s| s.service_type = Some(ServiceType::Oneshot)), "11 at-risk new-run-ends"),
        ("one that may fail", left_in_stopped_unit().start("agent", |s| s.exec_condition = vec![exec("/bin/daemon")]), "11 at-risk new-run-ends"),
        ("one that leftovers block", left_in_stopped_unit().without_sigkill(), "11 at-risk new-run-ends"),
        ("the same at ExecStartPre", left_in_stopped_unit().without_sigkill().start("agent", |s| s.exec_start_pre = vec![exec("/bin/daemon")]), "11 survives unit-stopped"),
        ("a runtime directory", runtime_directory(Preserve::No), "11 at-risk runtime-directory"),
        ("one that is preserved", runtime_directory(Preserve::Restart), "11 survives kill-mode"),
        ("a private /tmp", private_tmp(), "11 at-risk private-tmp"),
        ("one that another unit keeps", private_tmp().service("other", 20).open(20, |open| open.private_tmp = Some("tmp".into())), "11 survives kill-mode"),
        ("an ancestor's handler", sparing().process(11, 10, "agent").process(12, 11, "agent").handles(10, Signal::TERM), "11 at-risk ancestor, 12 at-risk ancestor"),
        ("an ancestor without one", sparing().process(11, 10, "agent"), "11 survives kill-mode"),
        ("a package manager below a handler", agent().unit("job.scope").process(11, 10, "job.scope").named(11, "dpkg").handles(10, Signal::TERM), "11 at-risk ancestor"),
        ("a session leader", sparing().stat(10, |s| s.terminal = TERMINAL).stat(11, |s| (s.session, s.terminal) = (10, TERMINAL)), "11 at-risk terminal"),
        ("a terminal's master", on_terminal(), "11 at-risk terminal"),
        ("one that another process holds too", on_terminal().service("other", 20).open(20, |open| open.terminal_masters = vec![Some(0)]), "11 survives kill-mode"),
        ("a pipe", sparing().pipe(11, 10), "11 at-risk broken-pipe"),
        ("one with another reader", sparing().service("other", 20).pipe(11, 10).pipe(11, 20), "11 survives kill-mode"),
        ("one from another unit", with_bystander().pipe(20, 10), "20 at-risk broken-pipe"),
        ("one from a package manager", with_bystander().named(20, "dpkg").pipe(20, 10), "20 at-risk broken-pipe"),
        ("a pipeline", sparing().process(12, 1, "agent").pipe(12, 11).pipe(11, 10), "11 at-risk broken-pipe, 12 at-risk reader-at-risk"),
        ("a socket pair", sparing().socket_pair(11, 10), "11 at-risk broken-pipe"),
        ("a socket without a peer", socket_output(Fact::known(())), "11 survives kill-mode"),
        ("one whose peer is unknown", socket_output(Fact::failed("no netlink")), "11 unknown unread"),
        ("one in a snapshot that lacks the fact", socket_output(Fact::NOT_READ), "11 unknown unread"),
        ("a pipe to one whose peer is unknown", socket_output(Fact::NOT_READ).process(12, 1, "agent").pipe(12, 11), "11 unknown unread, 12 unknown unread"),
        ("input that it waits for", sparing().pipe(10, 11).signal_state(11, |s| s.waiting = Waiting::ForPipe), "11 at-risk input-ends"),
        ("a descriptor store, which lasts through a restart", stored_pipe(), ""),
        ("one whose unit stays down", stored_pipe().broken("agent"), "20 at-risk broken-pipe"),
        ("TTYVHangup", hangup(TERMINAL), "20 at-risk terminal"),
        ("one on another terminal", hangup(TERMINAL + 1), ""),
        ("a FUSE mount", fuse(Some(52)), "20 at-risk fuse-server"),
        ("one of another server", fuse(Some(53)), ""),
        ("one whose server the kernel does not tell", fuse(None), "20 at-risk fuse-server"),
        ("a stop command that signals the main process", sparing().settings("agent", |s| s.exec_stop = vec![exec("/bin/kill $MAINPID")]), "11 survives kill-mode"),
        ("one that picks by name", with_bystander().settings("agent", |s| s.exec_stop = vec![exec("/bin/pkill p2")]), "20 at-risk stop-command"),
        ("input that it never reads", sparing().pipe(10, 11), "11 survives kill-mode"),
    ]
}

#[test]
fn each_tie() {
    compare(rows(), |world| {
        world
            .fates()
            .split(", ")
            .filter(|fate| !fate.starts_with("10 dies"))
            .collect::<Vec<_>>()
            .join(", ")
    });
}
