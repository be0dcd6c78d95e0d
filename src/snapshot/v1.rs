//! Format version 1. Released files must keep opening: add facts or optional fields, and change nothing else.

use std::sync::Arc;

use super::convert::{Read, Stores, records};
use crate::host;
use crate::text::json::Bytes;

records! {
    Machine {
        name: Bytes, kernel: Bytes, layout: String, runs_systemd: bool, ticks_per_second: u64, reader_uid: u32,
        users: Vec<(u32, Bytes)>, groups: Vec<(u32, Bytes)>
        => caller
    }
    Clock { real: u64, monotonic: u64, boot: u64 }
    ManagerInfo {
        version: u32, build: Bytes, virtualization: Bytes, architecture: Bytes, unit_path: Vec<Bytes>,
        stale_since: Option<u64>
    }
    FileInfo { is_directory: bool, is_executable: bool, interpreter: Option<Bytes> }
    Rescue { scope: String, scope_started_at: Option<u64>, origins: Vec<Origin> }
    Origin { root: ProcessId, unit: String, unit_started_at: u64, cgroups: Bytes }

    Unit {
        id: String, subgroups: Vec<(u32, Bytes)>;
        state: State, run: Run, settings: Settings, links: Links, start: Start, history: History, limits: Limits,
        trigger: Trigger, files: UnitFiles, enabled: bool, recent_starts: u32
        => members
    }
    State { load: Bytes, active: String, sub: Bytes, has_job: bool }
    Run { main: Option<u32>, control: Option<u32>, kill_mode: Option<String>, started_at: u64, invocation: Option<Bytes> }
    Exec { path: Bytes, args: Vec<Bytes>, may_fail: bool }
    Settings {
        service_type: Bytes, remain_after_exit: bool, restart: Bytes, kill_signal: i32, restart_kill_signal: Option<i32>,
        final_kill_signal: Option<i32>, watchdog_signal: Option<i32>, send_sighup: bool, send_sigkill: bool,
        timeout_stop: u64, timeout_abort: Option<u64>, timeout_mode: Option<String>, exits_with_cgroup: bool,
        delegate: bool, has_controller: bool, exec_stop: Vec<Exec>, exec_stop_post: Vec<Exec>, private_tmp: bool,
        runtime_directories: Vec<Bytes>, runtime_directory_preserve: Bytes, removes_ipc_of: Option<u32>
    }
    Links {
        edges: Vec<(String, String)>, stop_when_unneeded: bool, refuse_manual_start: bool, refuse_manual_stop: bool,
        perpetual: bool, frozen: bool, failure_action: Option<Bytes>, success_action: Option<Bytes>
    }
    Condition { key: Bytes, triggering: bool, negated: bool, parameter: Bytes; test: bool }
    Account { key: Bytes, name: Bytes; exists: bool }
    Start {
        conditions: Vec<Condition>, exec_condition: Vec<Exec>, exec_start_pre: Vec<Exec>, exec_start: Vec<Exec>,
        environment_files: Vec<Bytes>, working_directory: Option<Bytes>, made_directories: Vec<Bytes>,
        has_own_root: bool, accounts: Vec<Account>, pid_file: Option<Bytes>, bus_activated: bool, limit_interval: u64,
        limit_burst: u32, limit_action: Option<Bytes>, restart_delay: u64
    }
    History {
        result: Bytes, restarts: Option<u32>, became_active_at: u64, left_active_at: u64, became_inactive_at: u64,
        changed_at: u64, main_exited_at: u64, main_killed: bool, main_status: i32, skipped_by_condition: bool
    }
    Limits { resources: Vec<Bytes>, filters: Vec<Bytes>, sandbox: Vec<Bytes> }
    Trigger { starts: Vec<String>, next_at: Option<u64>, period: Option<u64>, standing_watches: Vec<Condition> }
    UnitFiles {
        files: Vec<UnitFile>, unloaded: Vec<Bytes>, needs_reload: bool, changed_since_load: Option<bool>,
        in_force: Vec<(Bytes, Bytes)>
    }
    UnitFile { path: Bytes, unreadable: Option<Bytes>, ignored: Vec<IgnoredLine>, kill_mode_line: Option<u32> }
    IgnoredLine { line: u32, flaw: String, typed: Bytes, key: Bytes, section: Bytes, right_section: Bytes }

    ProcessId { pid: u32, start_time: u64 }
    Process {
        pid: u32, unit: String, cpu_time: Option<u64>, cpu_percent: Option<f32>;
        stat: Stat, command: Command, invocation: Option<Bytes>, context: Context, descriptors: Descriptors,
        executable: Executable, stale_libraries: Vec<Bytes>, launch: Launch
    }
    Masks { blocked: u64, ignored: u64, caught: u64 }
    Stat {
        name: Bytes, ppid: u32, uid: u32, start_time: u64, life: String, session: u32, terminal: u32, masks: Masks,
        resident_bytes: u64, live_thread: Option<u32>
    }
    Command { raw: Bytes, is_cut: bool }
    Context { masks: Masks, waiting: String, pid_namespace: Option<u64>, is_namespace_init: bool }
    PipeEnd { fd: u32, key: (u64, u64), reads: bool, writes: bool, is_socket: bool }
    Listener { inode: u64, address: Bytes, port: Option<u16> }
    Descriptors {
        working_directory: Bytes, stdout: Option<Bytes>, stderr: Option<Bytes>, pipes: Vec<PipeEnd>,
        listeners: Vec<Listener>, exclusive_locks: Vec<((u64, u64), Bytes)>, runtime_files: Vec<Bytes>,
        terminal_masters: Vec<Option<u32>>, private_tmp: Option<Bytes>
    }
    Executable { path: Bytes, is_replaced: bool, script: Option<DatedFile>, superseded_at: Option<DatedFile> }
    DatedFile { path: Bytes, changed_at: Option<u64> }
    Launch {
        whole_command: Option<Command>, uid: u32, gid: u32, groups: Vec<u32>, umask: Option<u32>, nice: i32,
        forked_itself: bool, limits: Vec<(Bytes, Bytes)>, environment_names: Vec<Bytes>, confinement: Vec<Bytes>
    }
}

/// `format` and `version` come first, so that a foreign or newer file is refused without reading it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Snapshot {
    format: String,
    version: u32,
    machine: Machine,
    clock: Clock,
    managers: Vec<(Option<u32>, Read<ManagerInfo>)>,
    units: Vec<Unit>,
    processes: Vec<Process>,
    aliases: Vec<(String, Read<Option<String>>)>,
    catalogs: Vec<(Option<u32>, Read<Vec<String>>)>,
    files: Vec<(Bytes, Read<Option<FileInfo>>)>,
    rescues: Vec<Rescue>,
    policy_forbids_starts: Read<bool>,
    gaps: Vec<Bytes>,
    has_cpu_rates: bool,
}

impl Stores<host::Host> for Snapshot {
    fn store(host: &host::Host) -> Self {
        let mut processes: Vec<&host::Process> = host.processes.values().map(Arc::as_ref).collect();
        processes.sort_by_key(|process| process.pid);
        Self {
            format: super::FORMAT.into(),
            version: 1,
            machine: Stores::store(&host.machine),
            clock: Stores::store(&host.clock),
            managers: Stores::store(&host.managers),
            units: host.sorted_units().into_iter().map(Stores::store).collect(),
            processes: processes.into_iter().map(Stores::store).collect(),
            aliases: Stores::store(&host.aliases),
            catalogs: Stores::store(&host.catalogs),
            files: Stores::store(&host.files),
            rescues: Stores::store(&host.rescues),
            policy_forbids_starts: Stores::store(&host.policy_forbids_starts),
            gaps: Stores::store(&host.gaps),
            has_cpu_rates: host.has_cpu_rates,
        }
    }

    fn load(self) -> Result<host::Host, String> {
        let (units, processes): (Vec<host::Unit>, Vec<host::Process>) =
            (self.units.load()?, self.processes.load()?);
        Ok(host::Host {
            machine: self.machine.load()?,
            clock: self.clock.load()?,
            managers: self.managers.load()?,
            units: units
                .into_iter()
                .map(|unit| (unit.id.clone(), Arc::new(unit)))
                .collect(),
            processes: processes
                .into_iter()
                .map(|process| (process.pid, Arc::new(process)))
                .collect(),
            aliases: self.aliases.load()?,
            catalogs: self.catalogs.load()?,
            files: self.files.load()?,
            rescues: self.rescues.load()?,
            policy_forbids_starts: self.policy_forbids_starts.load()?,
            gaps: self.gaps.load()?,
            has_cpu_rates: self.has_cpu_rates,
            index: Arc::default(),
        })
    }
}
