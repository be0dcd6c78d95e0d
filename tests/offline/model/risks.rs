//! Tests each risk that a restart poses to a process, beside the most similar host without that
//! risk.
//!
//! Every host has the service `agent`, whose main process has PID 10. Process 11 is an orphan,
//! which most rows keep from being signalled with KillMode=process. Process 20 is the main process
//! of the unrelated service `other`.
//!
//! A row's expected text lists the processes in the forecast for a restart of the agent. Each
//! process is written as its PID, its fate and the code of the cause. The death of process 10 is
//! left out.

use unitscope::host::{ActiveState, Fact, Preserve, ServiceType, Signal, UsedMount, Waiting};

use super::builder::{HostBuilder, TERMINAL, agent_host, exec, with_orphan, with_spared_orphan};
use super::{Row, assert_rows};
use crate::unit_id;

fn with_other_service() -> HostBuilder {
    agent_host().service("other", 20)
}

/// Returns a host whose orphan uses a socket in the agent's RuntimeDirectory=.
fn runtime_directory(preserve: Preserve) -> HostBuilder {
    let builder = with_spared_orphan().edit_descriptors(11, |open| {
        open.runtime_files = vec!["/run/agent/socket".into()];
    });
    builder.edit_stop_settings("agent", |stop| {
        stop.runtime_directories = vec!["/run/agent".into()];
        stop.runtime_directory_preserve = Some(preserve);
    })
}

/// Returns a host whose orphan uses the agent's private /tmp.
fn private_tmp() -> HostBuilder {
    with_spared_orphan()
        .edit_stop_settings("agent", |stop| stop.private_tmp = true)
        .edit_descriptors(11, |open| open.private_tmp = Some("tmp".into()))
}

/// Returns a host whose orphan is on a terminal whose master the main process holds.
fn on_terminal() -> HostBuilder {
    with_spared_orphan()
        .edit_stat(11, |stat| stat.terminal = TERMINAL)
        .edit_descriptors(10, |open| open.terminal_masters = vec![Some(0)])
}

/// Gives the agent an ExecStop= command whose effect is not known.
fn with_stop_command(builder: HostBuilder) -> HostBuilder {
    builder.edit_stop_settings("agent", |stop| stop.exec_stop = vec![exec("/bin/stop")])
}

/// Returns a host with a spared orphan, whose agent has this ExecStartPre= command.
fn with_start_pre(command: &str) -> HostBuilder {
    with_spared_orphan()
        .executable("/bin/sh")
        .edit_start("agent", |start| start.exec_start_pre = vec![exec(command)])
}

/// Returns a host whose agent is inactive, with process 11 still in its cgroup.
fn left_in_stopped_unit() -> HostBuilder {
    with_orphan().take_down("agent", ActiveState::Inactive)
}

/// Returns a host whose orphan writes to a socket. `peers` says whether the search for the socket's
/// peer succeeded.
fn socket_output(peers: Fact<()>) -> HostBuilder {
    with_spared_orphan().edit_descriptors(11, |open| {
        open.stdout = Some("socket:[7]".into());
        open.socket_peers = peers;
    })
}

/// Returns a host where process 11 was moved out of the agent, and the record of the move is
/// damaged.
fn damaged_record() -> HostBuilder {
    let mut builder = agent_host().rescued(11);
    builder.host.rescues =
        Fact::known([(unit_id("rescued.scope"), Fact::failed("it is damaged"))].into());
    builder
}

/// Returns a host where process 20 writes to a pipe that PID 1 holds, and the agent has a file
/// descriptor store.
fn stored_pipe() -> HostBuilder {
    with_other_service()
        .pipe(20, 1)
        .edit_teardown("agent", |teardown| teardown.releases_descriptors = true)
}

/// Returns a host whose agent hangs up the device `TERMINAL` when it stops. Process 20 is on
/// `terminal`.
fn tty_vhangup(terminal: u32) -> HostBuilder {
    with_other_service()
        .file_with("/dev/line", |file| file.device = Some(TERMINAL))
        .edit_teardown("agent", |teardown| teardown.vhangup_terminal = Some("/dev/line".into()))
        .edit_stat(20, |stat| stat.terminal = terminal)
}

/// Returns a host where process 20 uses the mount of FUSE connection 52, and the main process
/// serves the connection `served`. `None` means that the kernel does not give the number.
fn fuse_server(served: Option<u32>) -> HostBuilder {
    let mount = UsedMount { path: "/mnt".into(), fuse_connection: Some(52) };
    with_other_service()
        .edit_descriptors(10, |open| open.fuse_connections = vec![served])
        .edit_descriptors(20, |open| open.mounts = vec![mount])
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    vec![
        ("a stop command", with_stop_command(with_spared_orphan()), "11 at-risk stop-command"),
        ("a stop command, after a move",
            with_stop_command(agent_host().rescued(11)), "11 at-risk stop-command"),
        ("a move, and no command", agent_host().rescued(11), ""),
        ("a move whose record is damaged", damaged_record(), "11 unknown unread"),
        ("a start command that kills",
            with_start_pre("/bin/sh pkill java"), "11 at-risk start-command"),
        ("a start command that does not kill",
            with_start_pre("/bin/sh skill"), "11 survives kill-mode"),
        ("a new run that fails",
            left_in_stopped_unit().failing_start("agent"), "11 at-risk new-run-ends"),
        ("a new run that finishes",
            left_in_stopped_unit()
                .edit_stop_settings("agent", |stop| stop.service_type = Some(ServiceType::Oneshot)),
            "11 at-risk new-run-ends"),
        ("a new run that may fail",
            left_in_stopped_unit()
                .edit_start("agent", |start| start.exec_condition = vec![exec("/bin/daemon")]),
            "11 at-risk new-run-ends"),
        ("a new run that leftovers block",
            left_in_stopped_unit().without_sigkill(), "11 at-risk new-run-ends"),
        ("a new run that leftovers block at ExecStartPre",
            left_in_stopped_unit().without_sigkill()
                .edit_start("agent", |start| start.exec_start_pre = vec![exec("/bin/daemon")]),
            "11 survives unit-stopped"),
        ("a runtime directory", runtime_directory(Preserve::No), "11 at-risk runtime-directory"),
        ("a runtime directory that is preserved",
            runtime_directory(Preserve::Restart), "11 survives kill-mode"),
        ("a private /tmp", private_tmp(), "11 at-risk private-tmp"),
        ("a private /tmp that another unit keeps",
            private_tmp().service("other", 20)
                .edit_descriptors(20, |open| open.private_tmp = Some("tmp".into())),
            "11 survives kill-mode"),
        ("an ancestor's handler",
            with_spared_orphan().process(11, 10, "agent").process(12, 11, "agent")
                .handles(10, Signal::TERM),
            "11 at-risk ancestor, 12 at-risk ancestor"),
        ("an ancestor without a handler",
            with_spared_orphan().process(11, 10, "agent"), "11 survives kill-mode"),
        ("a package manager below a handler",
            agent_host().active_unit("job.scope").process(11, 10, "job.scope").named(11, "dpkg")
                .handles(10, Signal::TERM),
            "11 at-risk ancestor"),
        ("a session leader",
            with_spared_orphan().edit_stat(10, |stat| stat.terminal = TERMINAL)
                .edit_stat(11, |stat| (stat.session, stat.terminal) = (10, TERMINAL)),
            "11 at-risk terminal"),
        ("a terminal's master", on_terminal(), "11 at-risk terminal"),
        ("a terminal's master that another process holds too",
            on_terminal().service("other", 20)
                .edit_descriptors(20, |open| open.terminal_masters = vec![Some(0)]),
            "11 survives kill-mode"),
        ("a pipe", with_spared_orphan().pipe(11, 10), "11 at-risk broken-pipe"),
        ("a pipe with another reader",
            with_spared_orphan().service("other", 20).pipe(11, 10).pipe(11, 20),
            "11 survives kill-mode"),
        ("a pipe from another unit", with_other_service().pipe(20, 10), "20 at-risk broken-pipe"),
        ("a pipe from a package manager",
            with_other_service().named(20, "dpkg").pipe(20, 10), "20 at-risk broken-pipe"),
        ("a pipeline", with_spared_orphan().process(12, 1, "agent").pipe(12, 11).pipe(11, 10),
            "11 at-risk broken-pipe, 12 at-risk reader-at-risk"),
        ("a socket pair", with_spared_orphan().socket_pair(11, 10), "11 at-risk broken-pipe"),
        ("a socket without a peer", socket_output(Fact::known(())), "11 survives kill-mode"),
        ("a socket whose peer is unknown",
            socket_output(Fact::failed("no netlink")), "11 unknown unread"),
        ("a socket in a snapshot that lacks the peers",
            socket_output(Fact::NOT_READ), "11 unknown unread"),
        ("a pipe to a process whose socket's peer is unknown",
            socket_output(Fact::NOT_READ).process(12, 1, "agent").pipe(12, 11),
            "11 unknown unread, 12 unknown unread"),
        ("input that the orphan waits for",
            with_spared_orphan().pipe(10, 11)
                .edit_signal_state(11, |state| state.waiting = Waiting::ForPipe),
            "11 at-risk input-ends"),
        ("a descriptor store, which lasts through a restart", stored_pipe(), ""),
        ("a descriptor store whose unit stays down",
            stored_pipe().failing_start("agent"), "20 at-risk broken-pipe"),
        ("TTYVHangup", tty_vhangup(TERMINAL), "20 at-risk terminal"),
        ("TTYVHangup on another terminal", tty_vhangup(TERMINAL + 1), ""),
        ("a FUSE mount", fuse_server(Some(52)), "20 at-risk fuse-server"),
        ("a FUSE mount of another server", fuse_server(Some(53)), ""),
        ("a FUSE mount whose server the kernel does not tell",
            fuse_server(None), "20 at-risk fuse-server"),
        ("a stop command that signals the main process",
            with_spared_orphan()
                .edit_stop_settings("agent", |stop| {
                    stop.exec_stop = vec![exec("/bin/kill $MAINPID")];
                }),
            "11 survives kill-mode"),
        ("a stop command that picks processes by name",
            with_other_service()
                .edit_stop_settings("agent", |stop| stop.exec_stop = vec![exec("/bin/pkill p2")]),
            "20 at-risk stop-command"),
        ("input that the orphan never reads",
            with_spared_orphan().pipe(10, 11), "11 survives kill-mode"),
    ]
}

#[test]
fn a_restart_puts_the_expected_processes_at_risk() {
    assert_rows(rows(), |builder| {
        builder
            .restart_fates()
            .split(", ")
            .filter(|fate| !fate.starts_with("10 dies"))
            .collect::<Vec<_>>()
            .join(", ")
    });
}
