//! The properties that a unit's start depends on: its conditions, commands, files, accounts and
//! start limit.

use super::directories::{MANAGED_DIRECTORIES, paths_below};
use super::from_properties::{FromProperties, PropertyRequest, PropertyValues};
use crate::host::{Account, Condition, Fact, Start, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};
use crate::text::Text;

/// A [`Start`] as far as systemd tells it. The collector still has to test the conditions, look up
/// the accounts, and find out whether a message bus activates the unit.
pub struct DeclaredStart {
    pub start: Start,
    /// All the unit's names, since a bus's activation file may use any of them.
    pub names: Vec<Text>,
}

impl FromProperties for DeclaredStart {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        let kind = unit.id.kind();
        request
            .on_unit("Conditions Asserts StartLimitIntervalUSec StartLimitBurst StartLimitAction");
        if request.needs_legacy_names() {
            request.on_unit("StartLimitInterval");
            if kind == UnitKind::Service {
                request.on_kind("StartLimitInterval StartLimitBurst StartLimitAction");
            }
        }
        if kind == UnitKind::Service {
            request.on_kind(
                "ExecCondition ExecStartPre ExecStart EnvironmentFiles WorkingDirectory
                 RootDirectory RootImage BindPaths BindReadOnlyPaths User Group SupplementaryGroups
                 DynamicUser PIDFile RestartUSec RuntimeDirectory StateDirectory CacheDirectory
                 LogsDirectory ConfigurationDirectory",
            );
        }
        if kind == UnitKind::Socket {
            request.on_kind("SocketUser SocketGroup");
        }
        request.on_unit("Names");
    }

    fn parse(_: &UnitId, values: &PropertyValues) -> Option<Self> {
        let conditions = values.get("Conditions")?.items().iter().chain(values.rows("Asserts"));
        let limit_interval = values
            .duration("StartLimitIntervalUSec")
            .or_else(|| values.duration("StartLimitInterval"));
        let start = Start {
            conditions: conditions.filter_map(parse_condition).collect(),
            exec_condition: values.commands("ExecCondition"),
            exec_start_pre: values.commands("ExecStartPre"),
            exec_start: values.commands("ExecStart"),
            environment_files: required_environment_files(values),
            // The bus marks an optional directory with '!', and the user's home with '~'.
            working_directory: values
                .text("WorkingDirectory")
                .filter(|path| path.path().is_absolute()),
            made_directories: MANAGED_DIRECTORIES
                .iter()
                .flat_map(|(key, base)| paths_below(base, &values.texts(key)))
                .collect(),
            has_own_root: ["RootDirectory", "RootImage", "BindPaths", "BindReadOnlyPaths"]
                .iter()
                .any(|key| values.text(key).is_some() || !values.rows(key).is_empty()),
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
    let required = values.rows("EnvironmentFiles").iter().filter(|row| !row.field(1).is_true());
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
