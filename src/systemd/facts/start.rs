//! The properties that a unit's start depends on: its conditions, commands, files, accounts and
//! start limit.

use super::directories::{MANAGED_DIRECTORIES, paths_below};
use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Account, Clock, Condition, Fact, Start, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};
use crate::text::Text;

/// A [`Start`] as far as systemd tells it. Its conditions are still untested, its accounts have not
/// been looked up, and `bus_activated` is only a placeholder. `collect::unit::start` fills those
/// in.
pub struct DeclaredStart {
    pub start: Start,
    /// All the unit's names, since a bus's activation file may use any of them.
    pub names: Vec<Text>,
}

impl FromProperties for DeclaredStart {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        let kind = unit.id.kind();
        request.add_generic([
            "Conditions",
            "Asserts",
            "StartLimitIntervalUSec",
            "StartLimitBurst",
            "StartLimitAction",
        ]);
        // Old versions name the interval differently, or have the limit on the Service interface.
        if request.needs_legacy_names() {
            request.add_generic(["StartLimitInterval"]);
            if kind == UnitKind::Service {
                request.add_type_specific([
                    "StartLimitInterval",
                    "StartLimitBurst",
                    "StartLimitAction",
                ]);
            }
        }
        if kind == UnitKind::Service {
            request.add_type_specific(
                "ExecCondition ExecStartPre ExecStart EnvironmentFiles WorkingDirectory
                 RootDirectory RootImage BindPaths BindReadOnlyPaths User Group SupplementaryGroups
                 DynamicUser PIDFile RestartUSec RuntimeDirectory StateDirectory CacheDirectory
                 LogsDirectory ConfigurationDirectory"
                    .split_whitespace(),
            );
        }
        if kind == UnitKind::Socket {
            request.add_type_specific(["SocketUser", "SocketGroup"]);
        }
        request.add_generic(["Names"]);
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        let conditions = values.get("Conditions")?.items().iter().chain(values.array("Asserts"));
        let limit_interval = values
            .duration("StartLimitIntervalUSec")
            .or_else(|| values.duration("StartLimitInterval"));
        let start = Start {
            conditions: conditions.filter_map(parse_condition).collect(),
            exec_condition: values.commands("ExecCondition"),
            exec_start_pre: values.commands("ExecStartPre"),
            exec_start: values.commands("ExecStart"),
            environment_files: required_environment_files(values),
            // The bus marks an optional directory with '!', and the user's home with '~'. Only a
            // plain absolute path is kept, as a directory that must exist.
            working_directory: values
                .text("WorkingDirectory")
                .filter(|path| path.path().is_absolute()),
            made_directories: MANAGED_DIRECTORIES
                .iter()
                .flat_map(|(key, base)| paths_below(base, &values.texts(key)))
                .collect(),
            has_own_root: ["RootDirectory", "RootImage", "BindPaths", "BindReadOnlyPaths"]
                .iter()
                .any(|key| values.text(key).is_some() || !values.array(key).is_empty()),
            accounts: required_accounts(values),
            pid_file: values.text("PIDFile"),
            bus_activated: false,
            limit_interval: limit_interval.unwrap_or_default(),
            limit_burst: values.number("StartLimitBurst").unwrap_or(0),
            limit_action: values.action("StartLimitAction"),
            restart_delay: values.duration("RestartUSec").unwrap_or_default(),
        };
        Some(Self { start, names: values.texts("Names") })
    }
}

fn parse_condition(row: &Value) -> Option<Condition> {
    Some(Condition {
        key: row.field(0).text()?,
        triggering: row.field(1).is_true(),
        negated: row.field(2).is_true(),
        parameter: row.field(3).text()?,
        test: Fact::NOT_READ,
    })
}

/// Returns the environment files that must exist. A row holds a path and whether it is optional.
fn required_environment_files(values: &Properties) -> Vec<Text> {
    let required = values.array("EnvironmentFiles").iter().filter(|row| !row.field(1).is_true());
    required.filter_map(|row| row.field(0).text()).collect()
}

/// Returns the users and groups that must exist. With DynamicUser=, systemd itself allocates the
/// service's own user and group.
fn required_accounts(values: &Properties) -> Vec<Account> {
    let mut accounts = Vec::new();
    if !values.flag("DynamicUser") {
        for key in ["User", "Group", "SocketUser", "SocketGroup"] {
            accounts.extend(values.text(key).map(|name| unchecked_account(key, name)));
        }
    }
    for name in values.texts("SupplementaryGroups") {
        accounts.push(unchecked_account("SupplementaryGroups", name));
    }
    accounts
}

fn unchecked_account(key: &str, name: Text) -> Account {
    Account { key: key.into(), name, exists: Fact::NOT_READ }
}
