//! Which properties make up each fact about a unit.

use std::time::Duration;

use strum::IntoEnumIterator;

use super::manager::PropertyInterface;
use super::properties::{Properties, Value};
use super::units::{FromProperties, PropertyPlan, PropertyValues, unit_names};
use crate::host::{
    Account, ActiveState, Condition, Dependencies, Edge, Fact, FailedCommand, History, Leaders,
    Pid, Restart, Run, Signal, Start, State, StopSettings, SubState, Unit, UnitId, UnitKind,
};
use crate::text::{Text, hex_except};

pub(super) fn action(found: &Properties, property: &str) -> Option<Text> {
    found.text(property).filter(|action| action.keyword() != "none")
}

impl FromProperties for Leaders {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        let kind = unit.id.kind();
        if kind == UnitKind::Service {
            query.kind("MainPID");
        }
        let is_settled = |state: &State| {
            matches!(
                state.sub,
                SubState::Running | SubState::Exited | SubState::Dead | SubState::Failed
            )
        };
        if kind.has_kill_mode()
            && kind != UnitKind::Scope
            && !unit.state.get().is_some_and(is_settled)
        {
            query.kind("ControlPID");
        }
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
        Some(Self { main: pid(found, "MainPID"), control: pid(found, "ControlPID") })
    }
}

fn pid(found: &Properties, property: &str) -> Option<Pid> {
    found.number(property).filter(|pid| *pid != 0)
}

impl FromProperties for Run {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit("InactiveExitTimestampMonotonic");
        Leaders::ask(unit, query);
        let kind = unit.id.kind();
        if kind.has_kill_mode() {
            query.kind("KillMode");
        }
        if kind == UnitKind::Service {
            if unit.members.len() > 1 {
                query.kind("Type");
            }
            if unit.state.get().is_some_and(|state| state.active == ActiveState::Deactivating) {
                query
                    .kind("ExecMainPID ExecMainExitTimestampMonotonic")
                    .unit("ActiveExitTimestampMonotonic");
            }
        }
        if kind == UnitKind::Service || !unit.members.is_empty() {
            query.unit("InvocationID");
        }
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        let Leaders { main, control } = Leaders::parse(unit, found)?;
        let invocation: Vec<u8> =
            found.rows("InvocationID").iter().filter_map(Value::number).collect();
        Some(Self {
            main,
            control,
            exited_main: pid(found, "ExecMainPID").filter(|_| main_exited_with_the_stop(found)),
            kill_mode: if unit.kind().has_kill_mode() {
                Some(found.text("KillMode")?.keyword().parse().ok()?)
            } else {
                None
            },
            starts_only_main: ["simple", "exec", "idle", "oneshot"]
                .iter()
                .any(|kind| found.is("Type", kind)),
            started_at: found.number("InactiveExitTimestampMonotonic")?,
            invocation: (!invocation.is_empty())
                .then(|| hex_except(&invocation, |_| false).replace("\\x", "").into()),
        })
    }
}

/// A oneshot's main process has exited long before, and then the unit never had one to compare its members with.
fn main_exited_with_the_stop(found: &Properties) -> bool {
    /// A crash comes a moment before the stop that it begins.
    const LEAD: u64 = 50_000;
    let time = |name| found.number::<u64>(name).unwrap_or(0);
    let exited_at = time("ExecMainExitTimestampMonotonic");
    exited_at > time("InactiveExitTimestampMonotonic")
        && exited_at.saturating_add(LEAD) >= time("ActiveExitTimestampMonotonic")
}

impl FromProperties for StopSettings {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.kind("KillSignal FinalKillSignal SendSIGHUP SendSIGKILL Delegate");
        match unit.id.kind() {
            UnitKind::Service => query.kind(
                "Type RemainAfterExit Restart RestartKillSignal WatchdogSignal TimeoutStopUSec TimeoutAbortUSec
                 TimeoutStopFailureMode ExitType ExecStop ExecStopPost PrivateTmp RuntimeDirectory
                 RuntimeDirectoryPreserve RemoveIPC DynamicUser UID",
            ),
            UnitKind::Scope => query.kind("TimeoutStopUSec Controller"),
            _ => query.kind("TimeoutUSec ExecStopPre ExecStopPost"),
        };
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        let signal = |name| found.number(name).map(Signal);
        let runtime_root =
            unit.manager.uid().map_or_else(|| "/run".to_owned(), |uid| format!("/run/user/{uid}"));
        let removes_ipc = found.flag("RemoveIPC") || found.flag("DynamicUser");
        Some(Self {
            service_type: found.keyword("Type").ok()?,
            remain_after_exit: found.flag("RemainAfterExit"),
            restart: found.keyword("Restart").ok()?.unwrap_or(Restart::No),
            kill_signal: signal("KillSignal")?,
            restart_kill_signal: signal("RestartKillSignal"),
            final_kill_signal: signal("FinalKillSignal"),
            watchdog_signal: signal("WatchdogSignal"),
            send_sighup: found.flag("SendSIGHUP"),
            send_sigkill: found.get("SendSIGKILL")?.is_true(),
            timeout_stop: found
                .number("TimeoutStopUSec")
                .or_else(|| found.number("TimeoutUSec"))?,
            timeout_abort: found.number("TimeoutAbortUSec"),
            timeout_mode: found.keyword("TimeoutStopFailureMode").ok()?,
            exits_with_cgroup: found.is("ExitType", "cgroup"),
            delegate: found.flag("Delegate"),
            has_controller: found.text("Controller").is_some(),
            exec_stop: [found.commands("ExecStop"), found.commands("ExecStopPre")].concat(),
            exec_stop_post: found.commands("ExecStopPost"),
            private_tmp: found.flag("PrivateTmp"),
            runtime_directories: below(&runtime_root, &found.texts("RuntimeDirectory")),
            runtime_directory_preserve: found.keyword("RuntimeDirectoryPreserve").ok()?,
            removes_ipc_of: found
                .number("UID")
                .filter(|uid| removes_ipc && ![0, u32::MAX].contains(uid)),
        })
    }
}

pub(super) fn below(root: &str, names: &[Text]) -> Vec<Text> {
    names.iter().map(|name| std::path::Path::new(root).join(name.path()).as_path().into()).collect()
}

impl FromProperties for Dependencies {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.query.extend(Edge::iter().map(|edge| (PropertyInterface::Unit, edge.into())));
        query.unit(
            "StopWhenUnneeded RefuseManualStart RefuseManualStop Perpetual FreezerState FailureAction SuccessAction",
        );
        if unit.id.kind() == UnitKind::Service && query.is_old() {
            query.kind("FailureAction");
        }
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        found.get("RequiredBy")?;
        let linked = |edge: Edge| {
            unit_names(unit.manager, found, edge.into()).into_iter().map(move |other| (edge, other))
        };
        let mut edges: Vec<(Edge, UnitId)> = Edge::iter().flat_map(linked).collect();
        edges.sort_unstable();
        Some(Self {
            edges,
            stop_when_unneeded: found.flag("StopWhenUnneeded"),
            refuse_manual_start: found.flag("RefuseManualStart"),
            refuse_manual_stop: found.flag("RefuseManualStop"),
            perpetual: found.flag("Perpetual"),
            frozen: found.text("FreezerState").is_some_and(|state| state.keyword() != "running"),
            failure_action: action(found, "FailureAction"),
            success_action: action(found, "SuccessAction"),
        })
    }
}

/// Each with its base for a system service.
pub(super) const MADE_DIRECTORIES: [(&str, &str); 5] = [
    ("RuntimeDirectory", "/run"),
    ("StateDirectory", "/var/lib"),
    ("CacheDirectory", "/var/cache"),
    ("LogsDirectory", "/var/log"),
    ("ConfigurationDirectory", "/etc"),
];

/// A `Start`, with the names that a bus's activation files may know the unit by.
pub struct NamedStart(pub Start, pub Vec<Text>);

impl FromProperties for NamedStart {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        Start::ask(unit, query);
        query.unit("Names");
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        Some(Self(Start::parse(unit, found)?, found.texts("Names")))
    }
}

impl FromProperties for Start {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit("Conditions Asserts StartLimitIntervalUSec StartLimitBurst StartLimitAction");
        if query.is_old() {
            query.unit("StartLimitInterval");
            if unit.id.kind() == UnitKind::Service {
                query.kind("StartLimitInterval StartLimitBurst StartLimitAction");
            }
        }
        if unit.id.kind() == UnitKind::Service {
            query.kind(
                "ExecCondition ExecStartPre ExecStart EnvironmentFiles WorkingDirectory RootDirectory RootImage BindPaths
                 BindReadOnlyPaths User Group SupplementaryGroups DynamicUser PIDFile RestartUSec RuntimeDirectory
                 StateDirectory CacheDirectory LogsDirectory ConfigurationDirectory",
            );
        }
        if unit.id.kind() == UnitKind::Socket {
            query.kind("SocketUser SocketGroup");
        }
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
        found.get("Conditions")?;
        let condition = |row: &Value| {
            let (triggering, negated) = (row.field(1).is_true(), row.field(2).is_true());
            Some(Condition {
                key: row.field(0).text()?,
                triggering,
                negated,
                parameter: row.field(3).text()?,
                test: Fact::NOT_READ,
            })
        };
        let account =
            |key: &str, name: Text| Account { key: key.into(), name, exists: Fact::NOT_READ };
        let own = ["User", "Group", "SocketUser", "SocketGroup"]
            .into_iter()
            .filter(|_| !found.flag("DynamicUser"));
        let own = own.filter_map(|key| Some(account(key, found.text(key)?)));
        let extra = found
            .texts("SupplementaryGroups")
            .into_iter()
            .map(|name| account("SupplementaryGroups", name));
        let required_file = |row: &Value| row.field(0).text().filter(|_| !row.field(1).is_true());
        let is_set = |name: &&str| found.text(name).is_some() || !found.rows(name).is_empty();
        Some(Self {
            conditions: found
                .rows("Conditions")
                .iter()
                .chain(found.rows("Asserts"))
                .filter_map(condition)
                .collect(),
            exec_condition: found.commands("ExecCondition"),
            exec_start_pre: found.commands("ExecStartPre"),
            exec_start: found.commands("ExecStart"),
            environment_files: found
                .rows("EnvironmentFiles")
                .iter()
                .filter_map(required_file)
                .collect(),
            // The bus marks an optional directory with '!', and the user's home with '~'.
            working_directory: found
                .text("WorkingDirectory")
                .filter(|path| path.path().is_absolute()),
            made_directories: MADE_DIRECTORIES
                .iter()
                .flat_map(|(key, root)| below(root, &found.texts(key)))
                .collect(),
            has_own_root: ["RootDirectory", "RootImage", "BindPaths", "BindReadOnlyPaths"]
                .iter()
                .any(is_set),
            accounts: own.chain(extra).collect(),
            pid_file: found.text("PIDFile"),
            bus_activated: false,
            limit_interval: (found
                .duration("StartLimitIntervalUSec")
                .or_else(|| found.duration("StartLimitInterval")))
            .unwrap_or(Duration::ZERO),
            limit_burst: found.number("StartLimitBurst").unwrap_or(0),
            limit_action: action(found, "StartLimitAction"),
            restart_delay: found.duration("RestartUSec").unwrap_or(Duration::ZERO),
        })
    }
}

/// In the order in which they run.
const COMMANDS: &str = "ExecCondition ExecStartPre ExecStart ExecStartPost ExecStop ExecStopPost";
pub(super) const CLD_EXITED: i32 = 1;

/// A command that systemd itself ended is no cause of the failure.
fn failed_command(found: &Properties) -> Option<FailedCommand> {
    const STATUS: usize = 9;
    COMMANDS.split(' ').find_map(|key| {
        let mut commands = found.rows(key).iter().zip(found.commands(key));
        commands.find_map(|(row, exec)| {
            let was_killed = row.field(STATUS - 1).number::<i32>()? > CLD_EXITED;
            let status = row.field(STATUS).number().filter(|status| *status != 0)?;
            let is_excused = exec.may_fail || was_killed && Signal(status).is_clean_exit();
            (!is_excused).then(|| FailedCommand { key: key.into(), exec, was_killed, status })
        })
    })
}

impl FromProperties for History {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit(
            "ActiveEnterTimestampMonotonic ActiveExitTimestampMonotonic InactiveEnterTimestampMonotonic
             StateChangeTimestampMonotonic ConditionResult ConditionTimestampMonotonic",
        );
        if unit.id.kind() == UnitKind::Service {
            query.kind(
                "Result NRestarts ExecMainExitTimestampMonotonic ExecMainCode ExecMainStatus",
            );
        }
        let has_failed =
            |state: &State| state.active == ActiveState::Failed || state.awaits_auto_restart();
        if unit.state.get().is_some_and(has_failed) {
            query.kind(if unit.id.kind() == UnitKind::Service { COMMANDS } else { "Result" });
        }
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
        let time = |name| found.number(name).unwrap_or(0);
        Some(Self {
            result: found.keyword("Result").ok()?,
            restarts: found.number("NRestarts"),
            became_active_at: found.number("ActiveEnterTimestampMonotonic")?,
            left_active_at: time("ActiveExitTimestampMonotonic"),
            became_inactive_at: time("InactiveEnterTimestampMonotonic"),
            changed_at: found
                .number("StateChangeTimestampMonotonic")
                // 219 has only the times at which ActiveState changed.
                .unwrap_or_else(|| {
                    time("ActiveEnterTimestampMonotonic")
                        .max(time("InactiveEnterTimestampMonotonic"))
                }),
            main_exited_at: time("ExecMainExitTimestampMonotonic"),
            main_killed: found.number::<i32>("ExecMainCode").is_some_and(|code| code > CLD_EXITED),
            main_status: found.number("ExecMainStatus").unwrap_or(0),
            skipped_by_condition: !found.flag("ConditionResult")
                && time("ConditionTimestampMonotonic") != 0,
            failed_command: failed_command(found),
        })
    }
}

/// Where a unit was loaded from.
pub struct FileList {
    pub paths: Vec<Text>,
    pub needs_reload: bool,
}

impl FromProperties for FileList {
    fn ask(_: &Unit, query: &mut PropertyPlan) {
        query.unit("FragmentPath DropInPaths NeedDaemonReload");
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
        let paths =
            found.text("FragmentPath").into_iter().chain(found.texts("DropInPaths")).collect();
        Some(Self { paths, needs_reload: found.get("NeedDaemonReload")?.is_true() })
    }
}

/// Whether it is enabled. The first read after a reload costs PID 1 milliseconds, so this stands alone.
impl FromProperties for bool {
    fn ask(_: &Unit, query: &mut PropertyPlan) {
        query.unit("UnitFileState WantedBy");
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
        let state = found.get("UnitFileState")?.text()?;
        let is_enabled_script =
            state.keyword() == "generated" && !found.rows("WantedBy").is_empty();
        Some(state.bytes().starts_with(b"enabled") || is_enabled_script)
    }
}
