//! The keys of snapshot format version 1, each beside the field of `host` that it stores.
//!
//! A *snapshot* is the state of a host, saved to a JSON file. A *fact* is a value that unitscope
//! reads on demand, so it is known, has failed, or was not read. Released files must keep opening,
//! so add facts or optional keys, and change no key. That is why some keys differ from their
//! fields' names.
//!
//! # How to read the table
//!
//! Each block in `records!` declares one kind of JSON object, which stores the struct of the same
//! name in `host`. That struct documents the fields. [`Snapshot`], at the end, is the whole file.
//!
//! - `"key" field: Type,` stores `field` under `"key"`, in the form of `Type`. A file must have the
//!   key, unless `Type` is an `Option`.
//! - `"key" field: Type = absent,` stores a fact. The key is left out if the fact was not read, and
//!   a missing key loads as not read.
//! - `"key" field: Type | empty,` is always written, but older files lack the key. A missing key
//!   loads as `false`, 0 or an empty list.
//! - `..field` is not stored, and loads as its default.
//!
//! `Type` is the stored form, which can differ from the field's own type:
//!
//! | Stored form     | Stores                                                                     |
//! |-----------------|----------------------------------------------------------------------------|
//! | `Bytes`         | A `Text`, as a string, or as an array of bytes if it is not UTF-8          |
//! | `String`        | A unit's name, or an enum as one of the words in `words.rs`                |
//! | A number        | That number, a signal, a set of signals, or a duration in microseconds     |
//! | `Vec<(K, V)>`   | A map, or a list of pairs                                                  |
//! | `StoredFact<T>` | A `Fact`, as `{"known": T}` or `{"failed": "reason"}`                      |

use std::collections::BTreeMap;
use std::sync::Arc;

use super::convert::{LoadError, StoredFact, StoredForm};
use super::records::records;
use crate::host;
use crate::text::json::Bytes;

/// The value of the key `format`, which marks a file as a snapshot. Every version has this value.
pub const FORMAT: &str = "unitscope-snapshot";
/// The value of the key `version` in a file of the format that this module declares.
pub const VERSION: u32 = 1;

records! {
    // The machine and its service managers
    Machine {
        "name" name: Bytes,
        "kernel" kernel: Bytes,
        "layout" layout: String,
        "runs_systemd" runs_systemd: bool,
        "ticks_per_second" ticks_per_second: u64,
        "reader_uid" reader_uid: u32,
        "users" users: Vec<(u32, Bytes)>,
        "groups" groups: Vec<(u32, Bytes)>,
        ..own_pid
        ..operators_shell
    }
    Clock {
        "real" real: u64,
        "monotonic" monotonic: u64,
        "boot" boot: u64,
    }
    ManagerInfo {
        "version" version: u32,
        "build" build: Bytes,
        "virtualization" virtualization: Bytes,
        "architecture" architecture: Bytes,
        "unit_path" unit_path: Vec<Bytes>,
        "stale_since" stale_since: Option<u64>,
    }

    // Files that units refer to
    FileInfo {
        "is_directory" is_directory: bool,
        "is_executable" is_executable: bool,
        "interpreter" interpreter: Option<Bytes>,
        "behind_env" program_behind_env: Option<Bytes>,
        "is_plain_text" is_script_without_shebang: bool | empty,
        "real_path" real_path: Option<Bytes>,
        "link_directories" link_directories: Vec<Bytes> | empty,
        "device" device: Option<u32>,
        "permissions" permissions: Option<Permissions>,
    }
    Permissions {
        "owner" owner: u32,
        "group" group: u32,
        "mode" mode: u32,
        "acl_users" acl_users: Vec<(u32, u32)>,
        "acl_groups" acl_groups: Vec<(u32, u32)>,
        "is_on_read_only_mount" is_on_read_only_mount: bool,
        "is_on_noexec_mount" is_on_noexec_mount: bool,
        "is_on_full_mount" is_on_full_mount: bool | empty,
    }
    FileSearch {
        "kind" kind: String,
        "path" path: Bytes,
    }

    // Containers
    Container {
        "id" id: Bytes,
        "name" name: Bytes,
        "client" client: Bytes,
        "monitor" monitor: u32,
        "init" init: u32,
        "restart_policy" restart_policy: Option<Bytes>,
        "compose_project" compose_project: Option<(Bytes, Bytes)>,
        "dockerd" dockerd: Option<Dockerd>,
    }
    ContainerCommand {
        "client" client: Bytes,
        "starts" starts: bool,
        "stops" stops: bool,
        "operands" operands: Vec<Bytes>,
        "project" project: Option<Bytes>,
        "compose_file" compose_file: Option<Bytes>,
        "is_indirect" is_indirect: bool,
    }
    Dockerd {
        "pid" pid: u32,
        "has_live_restore" has_live_restore: Option<bool>,
        "configured_at" configured_at: Option<u64>,
    }

    // Logins and logind's settings
    Logins {
        "sessions" sessions: Vec<LoginSession>,
        "lingering" lingering: Vec<Bytes>,
    }
    LoginSession {
        "scope" scope: String,
        "uid" uid: u32,
        "user" user: Bytes,
        "leader" leader: Option<u32>,
        "service" pam_service: Option<Bytes>,
    }
    LogoutPolicy {
        "kill_user_processes" kill_user_processes: bool,
        "kill_only_users" kill_only_users: Vec<Bytes>,
        "kill_exclude_users" kill_exclude_users: Vec<Bytes>,
        "user_stop_delay" user_stop_delay: Option<u64>,
        "remove_ipc" remove_ipc: bool | empty,
        "idle_timeout" idle_timeout: Option<u64>,
    }

    // What the next boot starts
    Boot {
        "target" target: Option<String>,
        "unit_files" unit_files: Vec<String>,
        "masked" masked: Vec<String>,
        "links" links: Vec<Link>,
        "runtime_paths" runtime_paths: Vec<Bytes> | empty,
        "new_kernel" new_kernel: Option<Bytes>,
    }
    Link {
        "from" from: String,
        "edge" edge: String,
        "to" to: String,
        "is_lasting" is_persistent: bool,
    }

    // Undo records, which say from which units a rescue moved processes into a scope
    Rescue {
        "scope" scope: String,
        "scope_started_at" scope_started_at: Option<u64>,
        "origins" origins: Vec<RescueOrigin>,
    }
    RescueOrigin {
        "root" root: ProcessId,
        "unit" unit: String,
        "unit_started_at" unit_started_at: u64,
        "cgroups" cgroups: Bytes,
    }

    // Lost daemons. `store::losses` keeps its own file in this form too.
    Loss {
        "at" at: u64,
        "unit" unit: String,
        "occasion" occasion: String,
        "home" home: String,
        "was_main" was_main: bool,
        "pid" pid: u32,
        "comm" comm: Bytes,
        "name" name: Bytes,
        "arguments" arguments: Vec<Bytes>,
        "uid" uid: Option<u32>,
        "ports" ports: Vec<u16>,
        "start_again_argv" start_again_argv: Vec<Bytes>,
        "caveat" caveat: Option<Bytes>,
        "is_missing" is_missing: bool,
        "is_unexplained" is_unexplained: bool,
    }

    // Units: their state, settings and history
    Unit {
        "id" id: String,
        "subgroups" subgroups: Vec<(u32, Bytes)>,
        "state" state: StoredFact<State> = absent,
        "run" run: StoredFact<Run> = absent,
        "settings" stop_settings: StoredFact<StopSettings> = absent,
        "links" dependencies: StoredFact<Dependencies> = absent,
        "start" start_settings: StoredFact<Start> = absent,
        "setup" setup: StoredFact<Setup> = absent,
        "teardown" teardown: StoredFact<Teardown> = absent,
        "reload" reload_settings: StoredFact<Reload> = absent,
        "history" history: StoredFact<History> = absent,
        "limits" limits: StoredFact<Limits> = absent,
        "trigger" trigger: StoredFact<Trigger> = absent,
        "files" files: StoredFact<UnitFiles> = absent,
        "enabled" enabled: StoredFact<bool> = absent,
        "job" job: StoredFact<Option<QueuedJob>> = absent,
        "recent_starts" recent_starts: StoredFact<u32> = absent,
        "runs_a_rescuer" can_rescue: StoredFact<bool> = absent,
        ..members
        ..usage
        ..file_texts
        ..main_and_control
        ..restart_count
    }
    State {
        "load" load: String,
        "active" active: String,
        "sub" sub: String,
        "has_job" has_job: bool,
    }
    Run {
        "main" main: Option<u32>,
        "control" control: Option<u32>,
        "exited_main" exited_main: Option<u32>,
        "kill_mode" kill_mode: Option<String>,
        "starts_only_main" start_launches_only_main: bool | empty,
        "started_at" started_at: u64,
        "invocation" invocation: Option<Bytes>,
    }
    Exec {
        "path" path: Bytes,
        "args" args: Vec<Bytes>,
        "may_fail" may_fail: bool,
    }
    StopSettings {
        "service_type" service_type: String,
        "remain_after_exit" remain_after_exit: bool,
        "restart" restart: String,
        "kill_signal" kill_signal: i32,
        "restart_kill_signal" restart_kill_signal: Option<i32>,
        "final_kill_signal" final_kill_signal: Option<i32>,
        "watchdog_signal" watchdog_signal: Option<i32>,
        "send_sighup" send_sighup: bool,
        "send_sigkill" send_sigkill: bool,
        "timeout_stop" timeout_stop: u64,
        "timeout_abort" timeout_abort: Option<u64>,
        "timeout_mode" timeout_mode: Option<String>,
        "exits_with_cgroup" exits_with_cgroup: bool,
        "delegate" delegate: bool,
        "has_controller" has_controller: bool,
        "exec_stop" exec_stop: Vec<Exec>,
        "exec_stop_post" exec_stop_post: Vec<Exec>,
        "private_tmp" private_tmp: bool,
        "runtime_directories" runtime_directories: Vec<Bytes>,
        "runtime_directory_preserve" runtime_directory_preserve: String,
        "removes_ipc_of" removes_ipc_of: Option<u32>,
    }
    Dependencies {
        "edges" edges: Vec<(String, String)>,
        "stop_when_unneeded" stop_when_unneeded: bool,
        "refuse_manual_start" refuse_manual_start: bool,
        "refuse_manual_stop" refuse_manual_stop: bool,
        "perpetual" perpetual: bool,
        "frozen" frozen: bool,
        "failure_action" failure_action: Option<Bytes>,
        "success_action" success_action: Option<Bytes>,
    }
    Condition {
        "key" key: Bytes,
        "triggering" triggering: bool,
        "negated" negated: bool,
        "parameter" parameter: Bytes,
        "test" test: StoredFact<bool> = absent,
    }
    Account {
        "key" key: Bytes,
        "name" name: Bytes,
        "exists" exists: StoredFact<bool> = absent,
    }
    Start {
        "conditions" conditions: Vec<Condition>,
        "exec_condition" exec_condition: Vec<Exec>,
        "exec_start_pre" exec_start_pre: Vec<Exec>,
        "exec_start" exec_start: Vec<Exec>,
        "environment_files" environment_files: Vec<Bytes>,
        "working_directory" working_directory: Option<Bytes>,
        "made_directories" made_directories: Vec<Bytes>,
        "has_own_root" has_own_root: bool,
        "accounts" accounts: Vec<Account>,
        "pid_file" pid_file: Option<Bytes>,
        "bus_activated" bus_activated: bool,
        "limit_interval" limit_interval: u64,
        "limit_burst" limit_burst: u32,
        "limit_action" limit_action: Option<Bytes>,
        "restart_delay" restart_delay: u64,
    }
    PathSetting {
        "key" key: Bytes,
        "path" path: Bytes,
    }
    Sandbox {
        "root_directory" root_directory: Option<Bytes>,
        "has_images" has_images: bool,
        "sources" mount_sources: Vec<PathSetting>,
        "marked" required_paths: Vec<PathSetting>,
        "binds" binds: Vec<(Bytes, Bytes)>,
        "hidden" hidden: Vec<PathSetting>,
        "exec_paths" exec_paths: Vec<Bytes>,
        "no_exec_paths" no_exec_paths: Vec<Bytes>,
    }
    Concurrency {
        "hard_max" hard_max: Option<u32>,
        "soft_max" soft_max: Option<u32>,
        "members" members: Vec<String>,
    }
    Credentials {
        "name" name: Bytes,
        "uid" uid: u32,
        "groups" groups: Vec<u32>,
        "has_every_group" has_every_group: bool,
    }
    Setup {
        "sandbox" sandbox: Sandbox,
        "opened" opened_paths: Vec<PathSetting>,
        "redirected" redirected_streams: Vec<Bytes>,
        "labels" security_labels: Vec<Bytes>,
        "exec_start_post" exec_start_post: Vec<Exec>,
        "elevated" elevated: Vec<Exec>,
        "unconfined" unconfined: Vec<Exec>,
        "exec_search_path" exec_search_path: Vec<Bytes>,
        "environment_path" environment_path: StoredFact<Vec<Bytes>> = absent,
        "has_library_path" has_library_path: bool | empty,
        "expanded_paths" expanded_paths: Vec<(Bytes, Bytes)> | empty,
        "user" user: Option<Credentials>,
        "working_home" working_home: Option<Bytes>,
        "uses_pam" uses_pam: bool,
        "accepts" accept: bool,
        "job_timeout" job_timeout: Option<u64>,
        "job_timeout_action" job_timeout_action: Option<Bytes>,
        "slice" slice: Option<String>,
        "concurrency" concurrency: Option<Concurrency>,
    }
    Teardown {
        "on_failure_mode" on_failure_mode: String,
        "on_success_mode" on_success_mode: String,
        "allow_isolate" allow_isolate: bool,
        "ignore_on_isolate" ignore_on_isolate: bool,
        "success_signals" success_signals: Vec<i32>,
        "restart_prevent_signals" restart_prevent_signals: Vec<i32> | empty,
        "restart_force_signals" restart_force_signals: Vec<i32> | empty,
        "restarts_directly" restarts_directly: bool | empty,
        "stops_on_oom" stops_on_oom: bool | empty,
        "releases_descriptors" releases_descriptors: bool,
        "hangs_up" vhangup_terminal: Option<Bytes>,
    }
    Reload {
        "is_possible" can_reload: bool,
        "commands" commands: Vec<Exec>,
        "signal" signal: Option<i32>,
        "propagates_to" propagates_to: Vec<String>,
    }
    History {
        "result" result: String,
        "restarts" restarts: Option<u32>,
        "became_active_at" became_active_at: u64,
        "left_active_at" left_active_at: u64,
        "became_inactive_at" became_inactive_at: u64,
        "changed_at" changed_at: u64,
        "main_exited_at" main_exited_at: u64,
        "main_killed" main_killed: bool,
        "main_status" main_status: i32,
        "skipped_by_condition" skipped_by_condition: bool,
        "failed_command" failed_command: Option<FailedCommand>,
    }
    FailedCommand {
        "key" key: Bytes,
        "exec" exec: Exec,
        "was_killed" was_killed: bool,
        "status" status: i32,
    }
    QueuedJob {
        "kind" kind: String,
        "is_running" is_running: bool,
    }

    // The journal
    JournalExcerpt {
        "entries" entries: Vec<JournalEntry>,
        "is_full" is_truncated: bool,
        "failure" failure: Option<String>,
    }
    JournalEntry {
        "at" at: u64,
        "monotonic" monotonic: Option<u64>,
        "pid" pid: Option<u32>,
        "uid" uid: Option<u32>,
        "gid" gid: Option<u32>,
        "name" name: Option<Bytes>,
        "executable" executable: Option<Bytes>,
        "command" command: Option<Bytes>,
        "unit" unit: Option<String>,
        "invocation" invocation: Option<Bytes>,
        "message" message: Option<Bytes>,
        "fields" fields: Vec<(Bytes, Bytes)>,
    }

    // Units: their limits, triggers and unit files
    Limits {
        "resources" resources: Vec<Bytes>,
        "filters" filters: Vec<Bytes>,
        "sandbox" sandbox: Vec<Bytes>,
        "tasks_max" tasks_max: Option<Bytes>,
    }
    Trigger {
        "starts" starts: Vec<String>,
        "next_at" next_at: Option<u64>,
        "period" period: Option<u64>,
        "standing_watches" standing_watches: Vec<Condition>,
        "ports" ports: Vec<u16> | empty,
    }
    UnitFiles {
        "files" files: Vec<UnitFile>,
        "unloaded" unloaded: Vec<Bytes>,
        "needs_reload" needs_reload: bool,
        "changed_since_load" changed_since_load: Option<bool>,
        "in_force" values_in_force: Vec<(Bytes, Bytes)>,
    }
    UnitFile {
        "path" path: Bytes,
        "unreadable" unreadable: Option<Bytes>,
        "ignored" ignored: Vec<IgnoredLine>,
        "kill_mode_line" kill_mode_line: Option<u32>,
        "exec_start_line" exec_start_line: Option<u32>,
        "redirections" redirections: Vec<PathSetting> | empty,
        "has_setup" has_setup: Option<bool>,
        "has_reload" has_reload: Option<bool>,
        "is_installable" is_installable: bool | empty,
        "pulls_in" pulls_in: Vec<Bytes> | empty,
    }
    IgnoredLine {
        "line" line: u32,
        "flaw" flaw: String,
        "typed" typed_key: Bytes,
        "key" key: Bytes,
        "section" section: Bytes,
        "right_section" right_section: Bytes,
    }

    // Processes
    ProcessId {
        "pid" pid: u32,
        "start_time" start_time: u64,
    }
    Process {
        "pid" pid: u32,
        "unit" unit: String,
        "cpu_time" cpu_time: Option<u64>,
        "cpu_percent" cpu_percent: Option<f32>,
        "stat" stat: StoredFact<Stat> = absent,
        "command" command: StoredFact<CommandLine> = absent,
        "invocation" invocation: StoredFact<Option<Bytes>> = absent,
        "locks" locks: StoredFact<Vec<((u64, u64), Bytes)>> = absent,
        "context" signal_state: StoredFact<SignalState> = absent,
        "descriptors" descriptors: StoredFact<Descriptors> = absent,
        "broken_outputs" broken_outputs: StoredFact<Vec<PipeEnd>> = absent,
        "executable" executable: StoredFact<Executable> = absent,
        "stale_libraries" stale_libraries: StoredFact<Vec<Bytes>> = absent,
        "launch" exec_context: StoredFact<ExecContext> = absent,
        ..start_details
    }
    Masks {
        "blocked" blocked: u64,
        "ignored" ignored: u64,
        "caught" caught: u64,
    }
    Stat {
        "name" name: Bytes,
        "ppid" ppid: u32,
        "uid" uid: u32,
        "start_time" start_time: u64,
        "life" kind: String,
        "session" session: u32,
        "terminal" terminal: u32,
        "group" process_group: u32 | empty,
        "foreground" foreground_group: u32 | empty,
        "masks" masks: Masks,
        "resident_bytes" resident_bytes: u64,
        "live_thread" live_thread: Option<u32>,
    }
    CommandLine {
        "raw" raw: Bytes,
        "is_cut" is_truncated: bool,
        "working_directory" working_directory: Option<Bytes>,
    }
    SignalState {
        "masks" masks: Masks,
        "waiting" waiting: String,
        "pid_namespace" pid_namespace: Option<u64>,
        "is_namespace_init" is_namespace_init: bool,
        "run_state" run_state: Option<Bytes>,
    }
    PipeEnd {
        "fd" fd: u32,
        "key" key: (u64, u64),
        "reads" reads: bool,
        "writes" writes: bool,
        "is_socket" is_socket: bool,
    }
    Listener {
        "inode" inode: u64,
        "address" address: Bytes,
        "port" port: Option<u16>,
    }
    Descriptors {
        "working_directory" working_directory: Bytes,
        "stdout" stdout: Option<Bytes>,
        "stderr" stderr: Option<Bytes>,
        "pipes" pipes: Vec<PipeEnd>,
        "socket_peers" socket_peers: StoredFact<()> = absent,
        "listeners" listeners: Vec<Listener>,
        "exclusive_locks" exclusive_locks: Vec<((u64, u64), Bytes)>,
        "lockable" lockable_inodes: Vec<u64> | empty,
        "runtime_files" runtime_files: Vec<Bytes>,
        "terminal_masters" terminal_masters: Vec<Option<u32>>,
        "private_tmp" private_tmp: Option<Bytes>,
        "buses" buses: Vec<Bytes> | empty,
        "mounts" mounts: Vec<UsedMount> | empty,
        "fuse_connections" fuse_connections: Vec<Option<u32>> | empty,
    }
    UsedMount {
        "path" path: Bytes,
        "fuse_connection" fuse_connection: Option<u32>,
    }
    Executable {
        "path" path: Bytes,
        "is_replaced" is_replaced: bool,
        "script" script: Option<DatedFile>,
        "superseded_at" superseded_path: Option<DatedFile>,
    }
    DatedFile {
        "path" path: Bytes,
        "changed_at" changed_at: Option<u64>,
    }
    ExecContext {
        "whole_command" whole_command: Option<CommandLine>,
        "uid" uid: u32,
        "gid" gid: u32,
        "is_setid" is_setid: bool | empty,
        "groups" groups: Vec<u32>,
        "umask" umask: Option<u32>,
        "nice" nice: i32,
        "forked_itself" is_fork_without_exec: bool,
        "limits" limits: Vec<(Bytes, Bytes)>,
        "environment_names" environment_names: Vec<Bytes>,
        "confinement" confinement: Vec<Bytes>,
        "started_by" start_path: Option<Bytes>,
        "interpreter_words" interpreter_word_count: u32 | empty,
        "started_in" start_directory: Option<Bytes>,
        "pid_file" pid_file: Option<Bytes>,
        "outputs" outputs: Vec<StreamFile> | empty,
        "is_undumpable" is_undumpable: bool | empty,
        "account_groups" account_groups: Vec<u32> | empty,
        "lowest_port" lowest_bindable_port: u16 | empty,
        "bounding_set" bounding_set: Option<u64>,
        "ambient_set" ambient_set: u64 | empty,
        "no_new_privileges" no_new_privileges: bool | empty,
        "oom_score_adjust" oom_score_adjust: i32 | empty,
        "root_directory" root_directory: Option<Bytes>,
        "first_ids" ids_at_exec: Option<(u32, u32)>,
        ..search_paths
    }
    StreamFile {
        "fd" fd: u32,
        "path" path: Bytes,
        "is_in_roots_directory" has_root_only_path: bool,
        "is_own" is_owned_by_user: bool,
    }
}

/// The whole file, which stores a `Host`. A manager is stored as its user's UID, or as `null` for
/// the system's manager.
///
/// `format` and `version` must stay the first keys, so that a foreign or newer file can be refused
/// after its first few bytes.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Snapshot {
    #[serde(rename = "format")]
    format: String,
    #[serde(rename = "version")]
    version: u32,
    #[serde(rename = "machine")]
    machine: Machine,
    #[serde(rename = "clock")]
    clock: Clock,
    #[serde(rename = "managers")]
    managers: Vec<(Option<u32>, StoredFact<ManagerInfo>)>,
    #[serde(rename = "units")]
    units: Vec<Unit>,
    #[serde(rename = "processes")]
    processes: Vec<Process>,
    #[serde(rename = "aliases")]
    aliases: Vec<(String, StoredFact<Option<String>>)>,
    #[serde(rename = "catalogs")]
    catalogs: Vec<(Option<u32>, StoredFact<Vec<String>>)>,
    #[serde(rename = "boots", default)]
    boots: Vec<(Option<u32>, StoredFact<Boot>)>,
    #[serde(rename = "files")]
    files: Vec<(Bytes, StoredFact<Option<FileInfo>>)>,
    #[serde(rename = "searches", default)]
    searches: Vec<(FileSearch, StoredFact<Option<DatedFile>>)>,
    #[serde(rename = "containers", default, skip_serializing_if = "StoredFact::is_absent")]
    containers: StoredFact<Vec<Container>>,
    #[serde(rename = "scripts", default, skip_serializing_if = "Vec::is_empty")]
    scripts: Vec<(Bytes, StoredFact<Vec<ContainerCommand>>)>,
    #[serde(rename = "rescues")]
    rescues: Vec<Rescue>,
    /// The scope and the error of each undo record that could not be read. An error without a scope
    /// means that the whole directory of records could not be read. `rescues` has the other
    /// records.
    #[serde(rename = "failed_rescues", default, skip_serializing_if = "Vec::is_empty")]
    failed_rescues: Vec<(Option<String>, String)>,
    #[serde(rename = "policy_forbids_starts")]
    policy_forbids_starts: StoredFact<bool>,
    #[serde(rename = "logins", default = "StoredFact::default")]
    logins: StoredFact<Logins>,
    #[serde(rename = "logout_policy", default = "StoredFact::default")]
    logout_policy: StoredFact<LogoutPolicy>,
    #[serde(rename = "ipc_owners", default = "StoredFact::default")]
    ipc_owners: StoredFact<Vec<(u32, Bytes)>>,
    #[serde(rename = "default_limits", default = "StoredFact::default")]
    default_limits: StoredFact<Vec<(Bytes, Bytes)>>,
    #[serde(rename = "losses", default, skip_serializing_if = "StoredFact::is_absent")]
    losses: StoredFact<Vec<Loss>>,
    /// The one excerpt of the journal that stands in for every topic.
    #[serde(rename = "journal", default = "StoredFact::default")]
    journal: StoredFact<JournalExcerpt>,
    /// `Host::scan_problems`.
    #[serde(rename = "gaps")]
    gaps: Vec<Bytes>,
    #[serde(rename = "has_cpu_rates")]
    has_cpu_rates: bool,
}

impl StoredForm<host::Host> for Snapshot {
    fn store(host: &host::Host) -> Self {
        let mut processes: Vec<&host::Process> = host.processes.values().map(Arc::as_ref).collect();
        processes.sort_by_key(|process| process.pid);
        Self {
            format: FORMAT.into(),
            version: VERSION,
            machine: StoredForm::store(&host.machine),
            clock: StoredForm::store(&host.clock),
            managers: StoredForm::store(&host.managers),
            units: host.sorted_units().into_iter().map(StoredForm::store).collect(),
            processes: processes.into_iter().map(StoredForm::store).collect(),
            aliases: StoredForm::store(&host.aliases),
            catalogs: StoredForm::store(&host.catalogs),
            boots: StoredForm::store(&host.boots),
            ipc_owners: StoredForm::store(&host.ipc_owners),
            default_limits: StoredForm::store(&host.default_limits),
            losses: StoredForm::store(&host.losses),
            files: StoredForm::store(&host.files),
            searches: StoredForm::store(&host.searches),
            containers: StoredForm::store(&host.containers),
            scripts: StoredForm::store(&host.scripts),
            rescues: host.known_rescues().map(StoredForm::store).collect(),
            failed_rescues: StoredForm::store(&failed_rescues(host)),
            policy_forbids_starts: StoredForm::store(&host.policy_forbids_starts),
            logins: StoredForm::store(&host.logins),
            logout_policy: StoredForm::store(&host.logout_policy),
            journal: host
                .journal
                .get(&host::JournalTopic::Recent)
                .map(StoredForm::store)
                .unwrap_or_default(),
            gaps: StoredForm::store(&host.scan_problems),
            has_cpu_rates: host.has_cpu_rates,
        }
    }

    fn load(self) -> Result<host::Host, LoadError> {
        let units: Vec<host::Unit> = self.units.load()?;
        let processes: Vec<host::Process> = self.processes.load()?;
        Ok(host::Host {
            machine: self.machine.load()?,
            clock: self.clock.load()?,
            managers: self.managers.load()?,
            units: units.into_iter().map(|unit| (unit.id.clone(), Arc::new(unit))).collect(),
            processes: processes
                .into_iter()
                .map(|process| (process.pid, Arc::new(process)))
                .collect(),
            aliases: self.aliases.load()?,
            catalogs: self.catalogs.load()?,
            boots: self.boots.load()?,
            ipc_owners: self.ipc_owners.load()?,
            default_limits: self.default_limits.load()?,
            losses: self.losses.load()?,
            package_changes: BTreeMap::new(),
            files: self.files.load()?,
            searches: self.searches.load()?,
            containers: self.containers.load()?,
            scripts: self.scripts.load()?,
            rescues: join_rescues(self.rescues.load()?, self.failed_rescues.load()?),
            policy_forbids_starts: self.policy_forbids_starts.load()?,
            logins: self.logins.load()?,
            logout_policy: self.logout_policy.load()?,
            journal: [(host::JournalTopic::Recent, self.journal.load()?)].into(),
            scan_problems: self.gaps.load()?,
            has_cpu_rates: self.has_cpu_rates,
            index: Arc::default(),
        })
    }
}

/// The loaded form of [`Snapshot::failed_rescues`].
type FailedRescues = Vec<(Option<host::UnitId>, host::ReadError)>;

fn failed_rescues(host: &host::Host) -> FailedRescues {
    if let Some(error) = host.rescues.failure() {
        return vec![(None, error.clone())];
    }
    let records = host.rescues.get().into_iter().flatten();
    records
        .filter_map(|(scope, record)| Some((Some(scope.clone()), record.failure()?.clone())))
        .collect()
}

/// Joins the readable and the unreadable undo records into the one fact that a `Host` has.
fn join_rescues(known: Vec<host::Rescue>, failed: FailedRescues) -> host::Fact<host::Rescues> {
    let mut rescues: host::Rescues =
        known.into_iter().map(|rescue| (rescue.scope.clone(), host::Fact::known(rescue))).collect();
    for (scope, error) in failed {
        let Some(scope) = scope else {
            return host::Fact::failed(error);
        };
        rescues.insert(scope, host::Fact::failed(error));
    }
    host::Fact::known(rescues)
}
