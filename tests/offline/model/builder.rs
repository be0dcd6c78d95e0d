//! Builds a host on which every fact is known. It begins with systemd 252 and `agent`, whose main process is 10.

use std::sync::Arc;
use std::time::Duration;

use unitscope::forecast::scenario::Action;
use unitscope::host::*;
use unitscope::impact::job::Forecast;
use unitscope::impact::wording::fate::cause_code;
use unitscope::source::ask_without_reading;

const SECOND: u64 = 1_000_000;
/// Each edge that a unit file can declare, and what systemd then shows on the other unit.
const INVERSES: [(Edge, Edge); 6] = [
    (Edge::Requires, Edge::RequiredBy),
    (Edge::Requisite, Edge::RequisiteOf),
    (Edge::Wants, Edge::WantedBy),
    (Edge::BindsTo, Edge::BoundBy),
    (Edge::Upholds, Edge::UpheldBy),
    (Edge::Conflicts, Edge::ConflictedBy),
];

#[derive(Clone)]
pub struct World {
    pub host: Host,
}

pub fn id(name: &str) -> UnitId {
    UnitId::from_argument(Manager::System, name).unwrap()
}

pub fn exec(line: &str) -> Exec {
    let args: Vec<_> = line.split(' ').map(Into::into).collect();
    Exec { path: Clone::clone(&args[0]), args, may_fail: false }
}

pub fn agent() -> World {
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
    let world = World { host }.systemd(252).file("/bin/daemon").unit("init.scope");
    world.process(1, 0, "init.scope").service("agent", 10)
}

/// The agent under KillMode=process, with the orphan 11.
pub fn sparing() -> World {
    agent().kill_mode(KillMode::Process).process(11, 1, "agent")
}

fn stop_settings(kind: UnitKind) -> StopSettings {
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

macro_rules! editors {
    ($owner:ident $key:ty: $($name:ident $field:ident $type:ty,)*) => {$(
        pub fn $name(mut self, key: $key, edit: impl FnOnce(&mut $type)) -> Self {
            edit(self.$owner(key).$field.get_mut().unwrap());
            self.host.rebuild_index();
            self
        }
    )*};
}

impl World {
    fn unit_mut(&mut self, name: &str) -> &mut Unit {
        self.host.unit_mut(&id(name))
    }

    fn process_mut(&mut self, pid: Pid) -> &mut Process {
        Arc::make_mut(self.host.processes.get_mut(&pid).unwrap())
    }

    editors! { unit_mut &str:
        state state State,
        run run Run,
        settings stop_settings StopSettings,
        dependencies dependencies Dependencies,
        start start Start,
        setup setup Setup,
        teardown teardown Teardown,
        reload reload Reload,
        history history History,
        limits limits Limits,
        trigger trigger Trigger,
    }

    editors! { process_mut Pid:
        stat stat Stat,
        signal_state signal_state SignalState,
        open descriptors Descriptors,
    }

    pub fn systemd(mut self, version: u32) -> Self {
        self.host.managers.insert(
            Manager::System,
            Fact::known(ManagerInfo { version, ..ManagerInfo::default() }),
        );
        self
    }

    /// An executable.
    pub fn file(self, path: &str) -> Self {
        self.file_with(path, |_| {})
    }

    /// An executable of root's that anybody may run, and then edited.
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
            (info.is_directory, info.is_executable) = (true, false);
        })
    }

    pub fn no_file(mut self, path: &str) -> Self {
        self.host.files.insert(path.into(), Fact::known(None));
        self
    }

    /// Active, and without a process.
    pub fn unit(mut self, name: &str) -> Self {
        let kind = id(name).kind();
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
                starts_only_main: false,
                kill_mode,
                started_at: 100 * SECOND,
                invocation: Some(name.into()),
            }),
            stop_settings: Fact::known(stop_settings(kind)),
            dependencies: Fact::known(Dependencies::default()),
            start: Fact::known(Start { exec_start: vec![exec("/bin/daemon")], ..Start::default() }),
            history: Fact::known(History {
                result: Some(ServiceResult::Success),
                ..History::default()
            }),
            setup: Fact::known(Setup {
                environment_path: Fact::known(vec!["/bin".into()]),
                ..Setup::default()
            }),
            teardown: Fact::known(Teardown::default()),
            reload: Fact::known(Reload::default()),
            limits: Fact::known(Limits::default()),
            trigger: Fact::known(Trigger::default()),
            files: Fact::known(UnitFiles {
                changed_since_load: Some(false),
                ..UnitFiles::default()
            }),
            enabled: Fact::known(false),
            recent_starts: Fact::known(1),
            ..Unit::new(id(name))
        };
        self
    }

    pub fn service(self, name: &str, main: Pid) -> Self {
        self.unit(name).process(main, 1, name).run(name, |run| run.main = Some(main))
    }

    /// Takes the unit down, and its main process with it.
    pub fn down(mut self, name: &str, active: ActiveState) -> Self {
        let main = self.unit_mut(name).run.get().unwrap().main;
        self.host.processes.retain(|pid, _| Some(*pid) != main);
        self.run(name, |run| run.main = None).state(name, |state| {
            (state.active, state.sub) = (active, SubState::Dead);
        })
    }

    pub fn stopped(self, name: &str) -> Self {
        self.unit(name).down(name, ActiveState::Inactive)
    }

    /// It is called after its PID, and leaves every signal at its default.
    pub fn process(mut self, pid: Pid, parent: Pid, unit: &str) -> Self {
        let (name, masks) = (format!("p{pid}"), Masks::default());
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
            launch: Fact::known(Launch::default()),
            ..Process::new(pid, id(unit), Fact::known(stat))
        };
        self.host.processes.insert(pid, Arc::new(process));
        self.host.rebuild_index();
        self
    }

    pub fn named(self, pid: Pid, name: &str) -> Self {
        self.stat(pid, |stat| stat.name = name.into())
    }

    pub fn runs(mut self, pid: Pid, path: &str) -> Self {
        self.process_mut(pid).executable.get_mut().unwrap().path = path.into();
        self.process_mut(pid).command.get_mut().unwrap().raw = format!("{path}\0").into();
        self.named(pid, path.rsplit('/').next().unwrap())
    }

    /// Only its marker shows that it is of an earlier run.
    pub fn leftover(mut self, pid: Pid) -> Self {
        self.process_mut(pid).invocation = Fact::known(Some("earlier".into()));
        self
    }

    /// In a scope that unitscope made for it, out of the agent.
    pub fn rescued(self, pid: Pid) -> Self {
        let mut world = self.unit("rescued.scope").process(pid, 1, "rescued.scope");
        let root = world.process_mut(pid).id().unwrap();
        let origin = RescueOrigin {
            root,
            unit: id("agent"),
            unit_started_at: 100 * SECOND,
            cgroups: "".into(),
        };
        let record = Rescue {
            scope: id("rescued.scope"),
            scope_started_at: Some(100 * SECOND),
            origins: vec![origin],
        };
        world.host.rescues = Fact::known([(id("rescued.scope"), Fact::known(record))].into());
        world
    }

    pub fn kill_mode(self, mode: KillMode) -> Self {
        self.run("agent", |run| run.kill_mode = Some(mode))
    }

    pub fn without_sigkill(self) -> Self {
        self.settings("agent", |settings| settings.send_sigkill = false)
    }

    pub fn without_timeout(self) -> Self {
        self.settings("agent", |settings| settings.timeout_stop = u64::MAX)
    }

    pub fn just_restarted(mut self, starts: u32) -> Self {
        self.unit_mut("agent").recent_starts = Fact::known(starts);
        self.start("agent", |start| {
            (start.limit_burst, start.limit_interval) = (5, Duration::from_secs(3600));
        })
        .history("agent", |history| history.became_inactive_at = 99 * SECOND)
    }

    /// Its start fails before anything runs.
    pub fn broken(self, name: &str) -> Self {
        self.no_file("/etc/gone").start(name, |start| {
            start.environment_files = vec!["/etc/gone".into()];
        })
    }

    fn mask(self, pid: Pid, signal: Signal, set: fn(&mut Masks) -> &mut SignalSet) -> Self {
        let bit = 1 << (signal.0 - 1);
        self.stat(pid, |stat| set(&mut stat.masks).0 |= bit)
            .signal_state(pid, |state| set(&mut state.masks).0 |= bit)
    }

    pub fn ignores(self, pid: Pid, signal: Signal) -> Self {
        self.mask(pid, signal, |masks| &mut masks.ignored)
    }

    pub fn handles(self, pid: Pid, signal: Signal) -> Self {
        self.mask(pid, signal, |masks| &mut masks.caught)
    }

    /// With its inverse.
    pub fn edge(self, from: &str, edge: Edge, to: &str) -> Self {
        let inverse = INVERSES
            .iter()
            .find(|(declared, _)| *declared == edge)
            .map(|(_, inverse)| (to, *inverse, from));
        std::iter::once((from, edge, to)).chain(inverse).fold(self, |world, (from, edge, to)| {
            world.dependencies(from, |found| {
                found.edges.push((edge, id(to)));
                found.edges.sort();
            })
        })
    }

    /// From one process's output to another's input. The writer's PID is the inode.
    pub fn pipe(self, writer: Pid, reader: Pid) -> Self {
        self.connect(writer, reader, false)
    }

    pub fn socket_pair(self, writer: Pid, reader: Pid) -> Self {
        self.connect(writer, reader, true)
    }

    fn connect(self, writer: Pid, reader: Pid, is_socket: bool) -> Self {
        let key = (u64::from(is_socket), u64::from(writer));
        let end = |fd| PipeEnd { fd, key, reads: fd == 0, writes: fd == 1, is_socket };
        self.open(writer, |open| open.pipes.push(end(1)))
            .open(reader, |open| open.pipes.push(end(0)))
    }

    pub fn listens(self, pid: Pid) -> Self {
        self.open(pid, |open| {
            open.listeners.push(Listener {
                inode: 80,
                address: "tcp 0.0.0.0:80".into(),
                port: Some(80),
            });
        })
    }

    pub fn forecast(&self, action: Action) -> Forecast {
        ask_without_reading(&self.host, |inquiry| Forecast::for_job(inquiry, &id("agent"), action))
            .value
    }

    /// "10 dies fatal-signal, 11 survives kill-mode"
    pub fn fates(&self) -> String {
        let forecast = self.forecast(Action::Restart);
        let outcomes = forecast.effects.processes.all().iter();
        let fates: Vec<String> = outcomes
            .map(|one| format!("{} {} {}", one.pid, one.fate.kind(), cause_code(&one.fate)))
            .collect();
        fates.join(", ")
    }
}
