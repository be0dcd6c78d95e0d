//! Builds hosts in memory, with every fact known.
//!
//! A test begins with [`agent_host`] and chains the methods of [`HostBuilder`] to add units and
//! processes or to edit their facts. A unit's name without a suffix names a service.

use std::sync::Arc;
use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::*;
use unitscope::impact::job::Forecast;
use unitscope::impact::wording::fate::cause_code;
use unitscope::source::ask_without_reading;

use crate::unit_id;

/// A second in systemd's unit of time, the microsecond.
pub const SECOND: u64 = 1_000_000;

/// The device number of /dev/pts/0.
pub const TERMINAL: u32 = 136 << 8;

/// Pairs of a dependency that a unit file declares and the inverse that systemd then shows on the
/// other unit.
const INVERSES: [(Edge, Edge); 6] = [
    (Edge::Requires, Edge::RequiredBy),
    (Edge::Requisite, Edge::RequisiteOf),
    (Edge::Wants, Edge::WantedBy),
    (Edge::BindsTo, Edge::BoundBy),
    (Edge::Upholds, Edge::UpheldBy),
    (Edge::Conflicts, Edge::ConflictedBy),
];

/// A host under construction. Each building method returns the changed builder.
#[derive(Clone)]
pub struct HostBuilder {
    pub host: Host,
}

/// Returns the command of an `Exec...=` line whose words are separated by spaces.
pub fn exec(line: &str) -> Exec {
    let args: Vec<_> = line.split(' ').map(Into::into).collect();
    Exec { path: Clone::clone(&args[0]), args, may_fail: false }
}

/// Returns a host with systemd 252, cgroup v2 and the running service `agent`, whose main process
/// has PID 10. The host has been up for 1000 seconds.
pub fn agent_host() -> HostBuilder {
    let host = Host {
        machine: Machine {
            layout: CgroupLayout::Unified,
            runs_systemd: true,
            ticks_per_second: 100,
            ..Machine::default()
        },
        clock: Clock { real: 1000 * SECOND, monotonic: 1000 * SECOND, boot: 1000 * SECOND },
        rescues: Fact::known(Rescues::new()),
        policy_forbids_starts: Fact::known(false),
        logins: Fact::known(Logins::default()),
        logout_policy: Fact::known(LogoutPolicy::default()),
        ipc_owners: Fact::known(IpcOwners::new()),
        default_limits: Fact::known(Vec::new()),
        ..Host::default()
    };
    let builder = HostBuilder { host }
        .systemd_version(252)
        .executable("/bin/daemon")
        .active_unit("init.scope");
    builder.process(1, 0, "init.scope").service("agent", 10)
}

/// Returns the agent's host with process 11, an orphan in the agent's cgroup.
pub fn with_orphan() -> HostBuilder {
    agent_host().process(11, 1, "agent")
}

/// Returns the agent's host with the orphan 11 and KillMode=process, so that a stop of the agent
/// does not signal the orphan.
pub fn with_spared_orphan() -> HostBuilder {
    with_orphan().kill_mode(KillMode::Process)
}

/// Lists the fate of each process, as in "10 dies fatal-signal, 11 survives kill-mode".
pub fn describe_fates(forecast: &Forecast) -> String {
    let mut fates = Vec::new();
    for outcome in forecast.effects.processes.all() {
        fates.push(format!(
            "{} {} {}",
            outcome.pid,
            outcome.fate.kind(),
            cause_code(&outcome.fate)
        ));
    }
    fates.join(", ")
}

/// Returns the stop settings of a unit whose file sets none.
fn default_stop_settings(kind: UnitKind) -> StopSettings {
    StopSettings {
        service_type: (kind == UnitKind::Service).then_some(ServiceType::Simple),
        remain_after_exit: false,
        restart: Restart::No,
        kill_signal: Signal::TERM,
        restart_kill_signal: Some(Signal::TERM),
        final_kill_signal: Some(Signal::KILL),
        watchdog_signal: Some(Signal::ABRT),
        send_sighup: false,
        send_sigkill: true,
        timeout_stop: 90 * SECOND,
        timeout_abort: None,
        timeout_mode: Some(TimeoutMode::Terminate),
        exits_with_cgroup: false,
        delegate: false,
        has_controller: false,
        exec_stop: Vec::new(),
        exec_stop_post: Vec::new(),
        private_tmp: false,
        runtime_directories: Vec::new(),
        runtime_directory_preserve: Some(Preserve::No),
        removes_ipc_of: None,
    }
}

/// Defines methods that pass one fact of a unit or a process to a closure, which edits the fact.
/// The first line names the method that finds the unit or process, and the type of its key. Each
/// further line names the new method, the field that holds the fact, and the type of the fact.
macro_rules! editors {
    ($lookup:ident $key:ty: $($name:ident $field:ident $type:ty,)*) => {$(
        pub fn $name(mut self, key: $key, edit: impl FnOnce(&mut $type)) -> Self {
            edit(self.$lookup(key).$field.get_mut().unwrap());
            self.host.rebuild_index();
            self
        }
    )*};
}

impl HostBuilder {
    fn unit_mut(&mut self, name: &str) -> &mut Unit {
        self.host.unit_mut(&unit_id(name))
    }

    fn process_mut(&mut self, pid: Pid) -> &mut Process {
        Arc::make_mut(self.host.processes.get_mut(&pid).unwrap())
    }

    editors! { unit_mut &str:
        edit_state state State,
        edit_run run Run,
        edit_stop_settings stop_settings StopSettings,
        edit_dependencies dependencies Dependencies,
        edit_start start_settings Start,
        edit_setup setup Setup,
        edit_teardown teardown Teardown,
        edit_reload reload_settings Reload,
        edit_history history History,
        edit_limits limits Limits,
        edit_trigger trigger Trigger,
    }

    editors! { process_mut Pid:
        edit_stat stat Stat,
        edit_signal_state signal_state SignalState,
        edit_descriptors descriptors Descriptors,
    }

    /// Sets the version of the system manager.
    pub fn systemd_version(mut self, version: u32) -> Self {
        self.host.managers.insert(
            Manager::System,
            Fact::known(ManagerInfo { version, ..ManagerInfo::default() }),
        );
        self
    }

    /// Adds an executable file that root owns and anybody may run.
    pub fn executable(self, path: &str) -> Self {
        self.file_with(path, |_| {})
    }

    /// Adds a file that root owns and anybody may run, and lets `edit` change the file.
    pub fn file_with(mut self, path: &str, edit: impl FnOnce(&mut FileInfo)) -> Self {
        let permissions = Permissions { mode: 0o755, ..Permissions::default() };
        let mut info =
            FileInfo { is_executable: true, permissions: Some(permissions), ..FileInfo::default() };
        edit(&mut info);
        self.host.files.insert(path.into(), Fact::known(Some(info)));
        self
    }

    pub fn directory(self, path: &str) -> Self {
        self.file_with(path, |info| {
            info.is_directory = true;
            info.is_executable = false;
        })
    }

    /// Records that nothing exists at the path.
    pub fn missing_file(mut self, path: &str) -> Self {
        self.host.files.insert(path.into(), Fact::known(None));
        self
    }

    /// Adds an active unit that has default settings and no process, and whose ExecStart= is
    /// /bin/daemon.
    pub fn active_unit(mut self, name: &str) -> Self {
        let kind = unit_id(name).kind();
        let kill_mode = kind.has_kill_mode().then_some(KillMode::ControlGroup);
        *self.unit_mut(name) = Unit {
            state: Fact::known(State {
                load: LoadState::Loaded,
                active: ActiveState::Active,
                sub: SubState::Running,
                has_job: false,
            }),
            run: Fact::known(Run {
                main: None,
                control: None,
                exited_main: None,
                start_launches_only_main: false,
                kill_mode,
                started_at: 100 * SECOND,
                invocation: Some(name.into()),
            }),
            stop_settings: Fact::known(default_stop_settings(kind)),
            dependencies: Fact::known(Dependencies::default()),
            start_settings: Fact::known(Start {
                exec_start: vec![exec("/bin/daemon")],
                ..Start::default()
            }),
            history: Fact::known(History {
                result: Some(ServiceResult::Success),
                ..History::default()
            }),
            setup: Fact::known(Setup {
                environment_path: Fact::known(vec!["/bin".into()]),
                ..Setup::default()
            }),
            teardown: Fact::known(Teardown::default()),
            reload_settings: Fact::known(Reload::default()),
            limits: Fact::known(Limits::default()),
            trigger: Fact::known(Trigger::default()),
            files: Fact::known(UnitFiles {
                changed_since_load: Some(false),
                ..UnitFiles::default()
            }),
            enabled: Fact::known(false),
            recent_starts: Fact::known(1),
            ..Unit::new(unit_id(name))
        };
        self
    }

    /// Adds an active service with its main process.
    pub fn service(self, name: &str, main: Pid) -> Self {
        self.active_unit(name).process(main, 1, name).edit_run(name, |run| run.main = Some(main))
    }

    /// Removes the unit's main process, and leaves the unit in a state such as inactive or failed.
    pub fn take_down(mut self, name: &str, active_state: ActiveState) -> Self {
        let main = self.unit_mut(name).run.get().unwrap().main;
        self.host.processes.retain(|pid, _| Some(*pid) != main);
        self.edit_run(name, |run| run.main = None).edit_state(name, |state| {
            state.active = active_state;
            state.sub = SubState::Dead;
        })
    }

    /// Adds an inactive unit.
    pub fn inactive_unit(self, name: &str) -> Self {
        self.active_unit(name).take_down(name, ActiveState::Inactive)
    }

    /// Adds a process to the unit's cgroup, in place of any process with that PID. The process is
    /// named after its PID, as in `p11`, leads its own session, and leaves every signal at its
    /// default.
    pub fn process(mut self, pid: Pid, parent: Pid, unit: &str) -> Self {
        let name = format!("p{pid}");
        let masks = Masks::default();
        let stat = Stat {
            name: name.as_str().into(),
            ppid: parent,
            uid: 0,
            start_time: 20_000 + u64::from(pid),
            kind: ProcessKind::Alive,
            session: pid,
            terminal: 0,
            process_group: pid,
            foreground_group: 0,
            masks,
            resident_bytes: 0,
            live_thread: None,
        };
        let process = Process {
            command: Fact::known(CommandLine {
                raw: format!("{name}\0").into(),
                ..CommandLine::default()
            }),
            invocation: Fact::known(Some(unit.into())),
            signal_state: Fact::known(SignalState {
                masks,
                waiting: Waiting::Otherwise,
                pid_namespace: Some(1),
                is_namespace_init: false,
                run_state: None,
            }),
            descriptors: Fact::known(Descriptors {
                socket_peers: Fact::known(()),
                ..Descriptors::default()
            }),
            broken_outputs: Fact::known(Vec::new()),
            executable: Fact::known(Executable {
                path: format!("/opt/{name}").into(),
                is_replaced: false,
                script: None,
                superseded_path: None,
            }),
            stale_libraries: Fact::known(Vec::new()),
            exec_context: Fact::known(ExecContext::default()),
            ..Process::new(pid, unit_id(unit), Fact::known(stat))
        };
        self.host.processes.insert(pid, Arc::new(process));
        self.host.rebuild_index();
        self
    }

    /// Sets the process's `comm`.
    pub fn named(self, pid: Pid, name: &str) -> Self {
        self.edit_stat(pid, |stat| stat.name = name.into())
    }

    /// Sets the process's executable, command line and `comm` to those of the program at `path`.
    pub fn runs(mut self, pid: Pid, path: &str) -> Self {
        self.process_mut(pid).executable.get_mut().unwrap().path = path.into();
        self.process_mut(pid).command.get_mut().unwrap().raw = format!("{path}\0").into();
        self.named(pid, path.rsplit('/').next().unwrap())
    }

    /// Makes the process a leftover of an earlier run of its unit. Only its invocation ID shows
    /// this.
    pub fn leftover(mut self, pid: Pid) -> Self {
        self.process_mut(pid).invocation = Fact::known(Some("earlier".into()));
        self
    }

    /// Adds a process that unitscope has moved out of the agent into `rescued.scope`, and the
    /// record of that move.
    pub fn rescued(self, pid: Pid) -> Self {
        let mut builder = self.active_unit("rescued.scope").process(pid, 1, "rescued.scope");
        let root = builder.process_mut(pid).id().unwrap();
        let origin = RescueOrigin {
            root,
            unit: unit_id("agent"),
            unit_started_at: 100 * SECOND,
            cgroups: "".into(),
        };
        let record = Rescue {
            scope: unit_id("rescued.scope"),
            scope_started_at: Some(100 * SECOND),
            origins: vec![origin],
        };
        builder.host.rescues =
            Fact::known([(unit_id("rescued.scope"), Fact::known(record))].into());
        builder
    }

    /// Sets the agent's KillMode=.
    pub fn kill_mode(self, mode: KillMode) -> Self {
        self.edit_run("agent", |run| run.kill_mode = Some(mode))
    }

    /// Gives the agent SendSIGKILL=no.
    pub fn without_sigkill(self) -> Self {
        self.edit_stop_settings("agent", |stop| stop.send_sigkill = false)
    }

    /// Gives the agent TimeoutStopSec=infinity.
    pub fn without_timeout(self) -> Self {
        self.edit_stop_settings("agent", |stop| stop.timeout_stop = u64::MAX)
    }

    /// Limits the agent to five starts in an hour, and records that it has used `starts` of them.
    pub fn recent_starts(mut self, starts: u32) -> Self {
        self.unit_mut("agent").recent_starts = Fact::known(starts);
        self.edit_start("agent", |start| {
            start.limit_burst = 5;
            start.limit_interval = Duration::from_secs(3600);
        })
        .edit_history("agent", |history| history.became_inactive_at = 99 * SECOND)
    }

    /// Makes the unit's next start fail before any command runs, through a missing
    /// EnvironmentFile=.
    pub fn failing_start(self, name: &str) -> Self {
        self.missing_file("/etc/gone").edit_start(name, |start| {
            start.environment_files = vec!["/etc/gone".into()];
        })
    }

    /// Adds the signal to the mask that `set` selects, in both facts that hold the process's masks.
    fn add_to_mask(self, pid: Pid, signal: Signal, set: fn(&mut Masks) -> &mut SignalSet) -> Self {
        let bit = 1 << (signal.0 - 1);
        self.edit_stat(pid, |stat| set(&mut stat.masks).0 |= bit)
            .edit_signal_state(pid, |state| set(&mut state.masks).0 |= bit)
    }

    pub fn ignores(self, pid: Pid, signal: Signal) -> Self {
        self.add_to_mask(pid, signal, |masks| &mut masks.ignored)
    }

    pub fn handles(self, pid: Pid, signal: Signal) -> Self {
        self.add_to_mask(pid, signal, |masks| &mut masks.caught)
    }

    /// Adds a dependency, and its inverse on the other unit if `INVERSES` lists one.
    pub fn edge(self, from: &str, edge: Edge, to: &str) -> Self {
        let builder = self.one_way_edge(from, edge, to);
        match INVERSES.iter().find(|(declared, _)| *declared == edge) {
            Some((_, inverse)) => builder.one_way_edge(to, *inverse, from),
            None => builder,
        }
    }

    fn one_way_edge(self, from: &str, edge: Edge, to: &str) -> Self {
        self.edit_dependencies(from, |dependencies| {
            dependencies.edges.push((edge, unit_id(to)));
            dependencies.edges.sort();
        })
    }

    /// Connects the writer's standard output to the reader's standard input by a pipe.
    pub fn pipe(self, writer: Pid, reader: Pid) -> Self {
        self.connect(writer, reader, false)
    }

    /// Connects the writer's standard output to the reader's standard input by a socket pair.
    pub fn socket_pair(self, writer: Pid, reader: Pid) -> Self {
        self.connect(writer, reader, true)
    }

    /// Gives each process its end of a pipe or socket pair. The writer's PID serves as the inode,
    /// so two calls with the same writer give one pipe two readers.
    fn connect(self, writer: Pid, reader: Pid, is_socket: bool) -> Self {
        let key = (u64::from(is_socket), u64::from(writer));
        let end = |fd| PipeEnd { fd, key, reads: fd == 0, writes: fd == 1, is_socket };
        self.edit_descriptors(writer, |open| open.pipes.push(end(1)))
            .edit_descriptors(reader, |open| open.pipes.push(end(0)))
    }

    /// Makes the process listen on TCP port 80. All such processes share one socket.
    pub fn listens(self, pid: Pid) -> Self {
        self.edit_descriptors(pid, |open| {
            open.listeners.push(Listener {
                inode: 80,
                address: "tcp 0.0.0.0:80".into(),
                port: Some(80),
            });
        })
    }

    /// Returns the forecast for an action on the agent.
    pub fn forecast(&self, action: Action) -> Forecast {
        ask_without_reading(&self.host, |inquiry| {
            Forecast::for_job(inquiry, &unit_id("agent"), action)
        })
        .value
    }

    /// Lists the fate of each process in a restart of the agent, as [`describe_fates`] does.
    pub fn restart_fates(&self) -> String {
        describe_fates(&self.forecast(Action::Restart))
    }
}
