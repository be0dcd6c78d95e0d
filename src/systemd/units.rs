//! Which properties make up each fact about a unit.

use std::time::Duration;

use strum::IntoEnumIterator;

use super::bus::BusError;
use super::manager::{On, Query, Systemd};
use super::properties::{Properties, Value};
use crate::host::{
    Account, Clock, Condition, Dependencies, Edge, Fact, History, Limits, LoadState, Manager,
    Restart, Run, Signal, Start, State, StopSettings, SubState, Trigger, Unit, UnitId, UnitKind,
};
use crate::text::{Text, hex_except};

/// A fact that is read from a unit's properties.
pub trait Reading: Sized {
    #[doc(hidden)]
    fn ask(unit: &Unit, query: &mut Asking);
    #[doc(hidden)]
    fn parse(unit: &UnitId, found: &Answer) -> Option<Self>;
}

#[derive(Default)]
pub struct Asking(Query);

impl Asking {
    fn unit(&mut self, names: &'static str) -> &mut Self {
        self.0
            .extend(names.split_whitespace().map(|name| (On::Unit, name)));
        self
    }

    fn kind(&mut self, names: &'static str) -> &mut Self {
        self.0
            .extend(names.split_whitespace().map(|name| (On::Kind, name)));
        self
    }
}

pub struct Answer {
    properties: Properties,
    /// From the listing, which saves asking again.
    load: Option<LoadState>,
    clock: Clock,
}

impl std::ops::Deref for Answer {
    type Target = Properties;

    fn deref(&self) -> &Properties {
        &self.properties
    }
}

impl Systemd {
    pub fn read<T: Reading>(
        &mut self,
        units: &[&Unit],
        clock: Clock,
    ) -> Result<Vec<Fact<T>>, BusError> {
        let mut facts = Vec::with_capacity(units.len());
        // In portions, so that a thousand units' raw values are never held at once.
        for portion in units.chunks(64) {
            let ask = |unit: &Unit| {
                let mut asking = Asking::default();
                T::ask(unit, &mut asking);
                asking.0
            };
            let queries: Vec<(&UnitId, Query)> =
                portion.iter().map(|unit| (&unit.id, ask(unit))).collect();
            for (answer, unit) in self.query(&queries)?.into_iter().zip(portion) {
                facts.push(Fact::from(answer.and_then(|properties| {
                    T::parse(
                        &unit.id,
                        &Answer {
                            properties,
                            load: unit.state.get().map(|state| state.load),
                            clock,
                        },
                    )
                    .ok_or_else(|| {
                        BusError::Protocol(
                            "a property is missing or has a value that is new to unitscope".into(),
                        )
                    })
                })));
            }
        }
        Ok(facts)
    }

    /// The unit that a name stands for, loading it if need be. systemd answers for any name, with defaults.
    pub fn look_up(&mut self, name: &UnitId) -> Result<Option<(UnitId, State)>, BusError> {
        let mut asking = Asking::default();
        asking.unit("Id LoadState ActiveState SubState");
        let Some(found) = self.query(&[(name, asking.0)])?.pop().transpose()? else {
            return Ok(None);
        };
        let [id, load, active, sub] = ["Id", "LoadState", "ActiveState", "SubState"]
            .map(|name| found.text(name).unwrap_or_default());
        let state = parse_state(load.keyword(), active.keyword(), sub.keyword(), false)?;
        let id = UnitId::new(self.manager, id.keyword())
            .ok_or_else(|| BusError::Protocol(format!("'{id}' is not a unit name")))?;
        Ok(state.exists().then_some((id, state)))
    }

    /// Every name of each unit, for a snapshot, which cannot look one up later.
    pub fn aliases(&mut self, units: &[&UnitId]) -> Result<Vec<(UnitId, UnitId)>, BusError> {
        let queries: Vec<(&UnitId, Query)> = units
            .iter()
            .map(|unit| (*unit, vec![(On::Unit, "Names")]))
            .collect();
        let mut aliases = Vec::new();
        for (found, unit) in self.query(&queries)?.into_iter().zip(units) {
            let names = found
                .iter()
                .flat_map(|found| unit_names(self.manager, found, "Names"));
            aliases.extend(
                names
                    .filter(|name| name != *unit)
                    .map(|name| (name, (*unit).clone())),
            );
        }
        Ok(aliases)
    }
}

pub(super) fn parse_state(
    load: &str,
    active: &str,
    sub: &str,
    has_job: bool,
) -> Result<State, BusError> {
    Ok(State {
        load: parse_keyword("LoadState", load)?,
        active: parse_keyword("ActiveState", active)?,
        sub: parse_keyword("SubState", sub)?,
        has_job,
    })
}

fn parse_keyword<T: std::str::FromStr>(property: &'static str, word: &str) -> Result<T, BusError> {
    word.parse().map_err(|_| BusError::NewWord {
        property,
        word: word.into(),
    })
}

fn unit_names(manager: Manager, found: &Properties, property: &str) -> Vec<UnitId> {
    found
        .rows(property)
        .iter()
        .filter_map(|name| UnitId::new(manager, name.text()?.keyword()))
        .collect()
}

fn action(found: &Properties, property: &str) -> Option<Text> {
    found
        .text(property)
        .filter(|action| action.keyword() != "none")
}

impl Reading for Run {
    fn ask(unit: &Unit, query: &mut Asking) {
        query.unit("InactiveExitTimestampMonotonic");
        let kind = unit.id.kind();
        if kind.has_kill_mode() {
            query.kind("KillMode");
        }
        if kind == UnitKind::Service {
            query.kind("MainPID");
        }
        if kind == UnitKind::Service || !unit.members.is_empty() {
            query.unit("InvocationID");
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

    fn parse(unit: &UnitId, found: &Answer) -> Option<Self> {
        let pid = |name| found.number(name).filter(|pid| *pid != 0);
        let invocation: Vec<u8> = found
            .rows("InvocationID")
            .iter()
            .filter_map(Value::number)
            .collect();
        Some(Self {
            main: pid("MainPID"),
            control: pid("ControlPID"),
            kill_mode: if unit.kind().has_kill_mode() {
                Some(found.text("KillMode")?.keyword().parse().ok()?)
            } else {
                None
            },
            started_at: found.number("InactiveExitTimestampMonotonic")?,
            invocation: (!invocation.is_empty())
                .then(|| hex_except(&invocation, |_| false).replace("\\x", "").into()),
        })
    }
}

impl Reading for StopSettings {
    fn ask(unit: &Unit, query: &mut Asking) {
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

    fn parse(unit: &UnitId, found: &Answer) -> Option<Self> {
        let signal = |name| found.number(name).map(Signal);
        let runtime_root = unit
            .manager
            .uid()
            .map_or_else(|| "/run".to_owned(), |uid| format!("/run/user/{uid}"));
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

fn below(root: &str, names: &[Text]) -> Vec<Text> {
    names
        .iter()
        .map(|name| {
            std::path::Path::new(root)
                .join(name.path())
                .as_path()
                .into()
        })
        .collect()
}

impl Reading for Dependencies {
    fn ask(unit: &Unit, query: &mut Asking) {
        query
            .0
            .extend(Edge::iter().map(|edge| (On::Unit, edge.into())));
        query.unit(
            "StopWhenUnneeded RefuseManualStart RefuseManualStop Perpetual FreezerState FailureAction SuccessAction",
        );
        if unit.id.kind() == UnitKind::Service {
            // Its place before 236.
            query.kind("FailureAction");
        }
    }

    fn parse(unit: &UnitId, found: &Answer) -> Option<Self> {
        found.get("RequiredBy")?;
        let linked = |edge: Edge| {
            unit_names(unit.manager, found, edge.into())
                .into_iter()
                .map(move |other| (edge, other))
        };
        let mut edges: Vec<(Edge, UnitId)> = Edge::iter().flat_map(linked).collect();
        edges.sort_unstable();
        Some(Self {
            edges,
            stop_when_unneeded: found.flag("StopWhenUnneeded"),
            refuse_manual_start: found.flag("RefuseManualStart"),
            refuse_manual_stop: found.flag("RefuseManualStop"),
            perpetual: found.flag("Perpetual"),
            frozen: found
                .text("FreezerState")
                .is_some_and(|state| state.keyword() != "running"),
            failure_action: action(found, "FailureAction"),
            success_action: action(found, "SuccessAction"),
        })
    }
}

const MADE_DIRECTORIES: [(&str, &str); 5] = [
    ("RuntimeDirectory", "/run"),
    ("StateDirectory", "/var/lib"),
    ("CacheDirectory", "/var/cache"),
    ("LogsDirectory", "/var/log"),
    ("ConfigurationDirectory", "/etc"),
];

impl Reading for Start {
    fn ask(unit: &Unit, query: &mut Asking) {
        query.unit(
            "Conditions Asserts StartLimitIntervalUSec StartLimitInterval StartLimitBurst StartLimitAction Names",
        );
        if unit.id.kind() == UnitKind::Service {
            query.kind(
                "ExecCondition ExecStartPre ExecStart EnvironmentFiles WorkingDirectory RootDirectory RootImage BindPaths
                 BindReadOnlyPaths User Group SupplementaryGroups DynamicUser PIDFile RestartUSec RuntimeDirectory
                 StateDirectory CacheDirectory LogsDirectory ConfigurationDirectory
                 StartLimitInterval StartLimitBurst StartLimitAction",
            );
        }
    }

    fn parse(_: &UnitId, found: &Answer) -> Option<Self> {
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
        let account = |key: &str, name: Text| Account {
            key: key.into(),
            name,
            exists: Fact::NOT_READ,
        };
        let own = ["User", "Group"]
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
            has_own_root: [
                "RootDirectory",
                "RootImage",
                "BindPaths",
                "BindReadOnlyPaths",
            ]
            .iter()
            .any(is_set),
            accounts: own.chain(extra).collect(),
            pid_file: found.text("PIDFile"),
            bus_activated: found
                .texts("Names")
                .iter()
                .any(|name| name.bytes().starts_with(b"dbus-org.")),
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

impl Reading for History {
    fn ask(unit: &Unit, query: &mut Asking) {
        query.unit(
            "ActiveEnterTimestampMonotonic ActiveExitTimestampMonotonic InactiveEnterTimestampMonotonic
             StateChangeTimestampMonotonic ConditionResult ConditionTimestampMonotonic",
        );
        if unit.id.kind() == UnitKind::Service {
            query.kind(
                "Result NRestarts ExecMainExitTimestampMonotonic ExecMainCode ExecMainStatus",
            );
        }
    }

    fn parse(_: &UnitId, found: &Answer) -> Option<Self> {
        const CLD_EXITED: i32 = 1;
        let time = |name| found.number(name).unwrap_or(0);
        Some(Self {
            result: found.keyword("Result").ok()?,
            restarts: found.number("NRestarts"),
            became_active_at: found.number("ActiveEnterTimestampMonotonic")?,
            left_active_at: time("ActiveExitTimestampMonotonic"),
            became_inactive_at: time("InactiveEnterTimestampMonotonic"),
            changed_at: time("StateChangeTimestampMonotonic"),
            main_exited_at: time("ExecMainExitTimestampMonotonic"),
            main_killed: found
                .number::<i32>("ExecMainCode")
                .is_some_and(|code| code > CLD_EXITED),
            main_status: found.number("ExecMainStatus").unwrap_or(0),
            skipped_by_condition: !found.flag("ConditionResult")
                && time("ConditionTimestampMonotonic") != 0,
        })
    }
}

const RESOURCES: &str =
    "MemoryMax MemoryHigh MemorySwapMax MemoryLimit CPUQuotaPerSecUSec AllowedCPUs
    IOReadBandwidthMax IOWriteBandwidthMax IOReadIOPSMax IOWriteIOPSMax";
const FILTERS: &str =
    "IPAddressDeny IPIngressFilterPath IPEgressFilterPath DeviceAllow DevicePolicy SocketBindDeny
    RestrictNetworkInterfaces RestrictFileSystems BPFProgram";
const SANDBOX: &str = "NoNewPrivileges PrivateTmp PrivateDevices PrivateNetwork PrivateUsers ProtectSystem ProtectHome
    ProtectKernelTunables ProtectKernelModules ProtectControlGroups ReadOnlyPaths InaccessiblePaths RootDirectory
    SystemCallFilter RestrictAddressFamilies MemoryDenyWriteExecute DynamicUser";

impl Reading for Limits {
    fn ask(_: &Unit, query: &mut Asking) {
        query.kind(RESOURCES).kind(FILTERS).kind(SANDBOX);
    }

    fn parse(_: &UnitId, found: &Answer) -> Option<Self> {
        fn is_set(value: &Value) -> bool {
            match value {
                Value::Flag(flag) => *flag,
                Value::Number(number) => *number != i128::from(u64::MAX),
                Value::Text(text) => !matches!(text.keyword(), "" | "no" | "auto"),
                // A leading flag says whether the list allows or denies.
                Value::List(items) => items.iter().any(is_set),
                Value::Other => false,
            }
        }
        let describe = |name: &str| {
            let value = found.get(name).filter(|value| is_set(value))?;
            Some(Text::from(match (name, value.number::<u64>()) {
                ("CPUQuotaPerSecUSec", Some(quota)) => format!("CPUQuota={}%", quota / 10_000),
                (_, Some(bytes)) if bytes % (1 << 20) == 0 => format!("{name}={}M", bytes >> 20),
                _ => format!("{name}={}", value.describe(name).unwrap_or_default()),
            }))
        };
        let list = |names: &str| names.split_whitespace().filter_map(describe).collect();
        Some(Self {
            resources: list(RESOURCES),
            filters: list(FILTERS),
            sandbox: list(SANDBOX),
        })
    }
}

impl Reading for Trigger {
    fn ask(unit: &Unit, query: &mut Asking) {
        query.unit("Triggers");
        match unit.id.kind() {
            UnitKind::Timer => query.kind(
                "NextElapseUSecRealtime NextElapseUSecMonotonic TimersMonotonic TimersCalendar",
            ),
            UnitKind::Path => query.kind("Paths"),
            _ => query,
        };
    }

    fn parse(unit: &UnitId, found: &Answer) -> Option<Self> {
        let time = |name| {
            found
                .number::<u64>(name)
                .filter(|time| ![0, u64::MAX].contains(time))
        };
        let on_calendar = time("NextElapseUSecRealtime").map(|real| {
            found
                .clock
                .monotonic
                .saturating_add(real.saturating_sub(found.clock.real))
        });
        let intervals = found.rows("TimersMonotonic").iter().filter_map(|row| {
            row.field(1)
                .number()
                .map(Duration::from_micros)
                .filter(|_| {
                    row.field(0)
                        .text()
                        .is_some_and(|base| base.bytes().starts_with(b"OnUnit"))
                })
        });
        let calendars = found
            .rows("TimersCalendar")
            .iter()
            .filter_map(|row| calendar_period(row.field(1).text()?.keyword()));
        let watch = |row: &Value| {
            let kind = row
                .field(0)
                .text()
                .filter(|kind| !matches!(kind.keyword(), "PathChanged" | "PathModified"))?;
            Some(Condition {
                key: kind,
                triggering: true,
                negated: false,
                parameter: row.field(1).text()?,
                test: Fact::NOT_READ,
            })
        };
        Some(Self {
            starts: unit_names(unit.manager, found, "Triggers"),
            next_at: on_calendar
                .into_iter()
                .chain(time("NextElapseUSecMonotonic"))
                .min(),
            period: intervals.chain(calendars).min(),
            standing_watches: found.rows("Paths").iter().filter_map(watch).collect(),
        })
    }
}

/// An upper bound on the gap between two matches of a calendar expression, in systemd's normal form.
fn calendar_period(expression: &str) -> Option<Duration> {
    const DAY: u64 = 86_400;
    let words: Vec<&str> = expression.split(' ').collect();
    let at = words.iter().position(|word| word.contains(':'))?;
    let date: Vec<&str> = words.get(at.checked_sub(1)?)?.split(['-', '~']).collect();
    let seconds = match date[..] {
        ["*", "*", "*"] if at > 1 => 7 * DAY,
        ["*", "*", "*"] => {
            let mut period = DAY;
            for (field, unit) in words[at].split(':').zip([3600, 60, 1]) {
                match field.strip_prefix("00/").map(str::parse::<u64>) {
                    _ if field == "*" => period = unit,
                    Some(Ok(step)) => {
                        return Some(Duration::from_secs(period.min(step.saturating_mul(unit))));
                    }
                    _ => break,
                }
            }
            period
        }
        ["*", "*", _] if at == 1 => 62 * DAY,
        ["*", _, _] => 366 * DAY,
        _ => return None,
    };
    Some(Duration::from_secs(seconds))
}

/// Where a unit was loaded from.
pub struct FileList {
    pub paths: Vec<Text>,
    pub needs_reload: bool,
    pub is_masked: bool,
}

impl Reading for FileList {
    fn ask(_: &Unit, query: &mut Asking) {
        query.unit("FragmentPath DropInPaths NeedDaemonReload");
    }

    fn parse(_: &UnitId, found: &Answer) -> Option<Self> {
        let paths = found
            .text("FragmentPath")
            .into_iter()
            .chain(found.texts("DropInPaths"))
            .collect();
        Some(Self {
            paths,
            needs_reload: found.get("NeedDaemonReload")?.is_true(),
            is_masked: found.load == Some(LoadState::Masked),
        })
    }
}

/// Whether it is enabled. The first read after a reload costs PID 1 milliseconds, so this stands alone.
impl Reading for bool {
    fn ask(_: &Unit, query: &mut Asking) {
        query.unit("UnitFileState WantedBy");
    }

    fn parse(_: &UnitId, found: &Answer) -> Option<Self> {
        let state = found.get("UnitFileState")?.text()?;
        let is_enabled_script =
            state.keyword() == "generated" && !found.rows("WantedBy").is_empty();
        Some(state.bytes().starts_with(b"enabled") || is_enabled_script)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::calendar_period;

    #[test]
    fn calendar_periods_are_upper_bounds() {
        let seconds = |expression| calendar_period(expression).map(|period| period.as_secs());
        assert_eq!(seconds("*-*-* *:*:*"), Some(1));
        assert_eq!(seconds("*-*-* *:*:00/2"), Some(2));
        assert_eq!(seconds("*-*-* *:00/30:00"), Some(1800));
        assert_eq!(seconds("*-*-* *:17:00 UTC"), Some(3600));
        assert_eq!(seconds("*-*-* 06,18:00:00"), Some(86_400));
        assert_eq!(seconds("Mon *-*-* *:00:00"), Some(604_800));
        assert_eq!(seconds("2031-01-01 00:00:00"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_calendar_period_exceeds_a_year(expression in "(Mon )?[*0-9~/, -]{0,12} [*0-9:/.]{0,24}") {
            prop_assert!(calendar_period(&expression).is_none_or(|period| period.as_secs() <= 366 * 86_400));
        }
    }
}
