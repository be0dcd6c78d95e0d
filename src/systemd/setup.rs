//! The properties behind exit statuses 200 to 245: what can go wrong between the fork and the program.

use std::time::Duration;

use super::properties::{Properties, Value};
use super::readings::action;
use super::sandbox;
use super::units::{FromProperties, PropertyPlan, PropertyValues, unit_names};
use crate::host::{Concurrency, Exec, PathSetting, Setup, Unit, UnitId, UnitKind};
use crate::text::Text;

const STREAMS: [&str; 3] = ["StandardInput", "StandardOutput", "StandardError"];
const COMMANDS: [&str; 7] = [
    "ExecConditionEx",
    "ExecStartPreEx",
    "ExecStartEx",
    "ExecStartPostEx",
    "ExecReloadEx",
    "ExecStopEx",
    "ExecStopPostEx",
];

/// A `Setup`, and what it takes to finish it from the files in /etc.
#[derive(Clone)]
pub struct DeclaredSetup {
    pub setup: Setup,
    pub user: Option<Text>,
    pub group: Option<Text>,
    pub supplementary_groups: Vec<Text>,
    pub is_dynamic_user: bool,
    pub overrides_permissions: bool,
    pub works_in_home: bool,
    /// From Environment=.
    pub path: Option<Text>,
    pub environment_files: Vec<Text>,
}

impl FromProperties for DeclaredSetup {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit("JobTimeoutUSec JobRunningTimeoutUSec JobTimeoutAction");
        match unit.id.kind() {
            UnitKind::Service => {
                sandbox::ask(query);
                for name in STREAMS.into_iter().chain(COMMANDS) {
                    query.kind(name);
                }
                query.kind(
                    "NetworkNamespacePath IPCNamespacePath UserNamespacePath
                     LoadCredential LoadCredentialEncrypted SetCredential SetCredentialEncrypted OpenFile CPUAffinity TTYPath
                     AppArmorProfile SELinuxContext SmackProcessLabel PermissionsStartOnly ExecStartPre ExecStartPost ExecStop
                     ExecStopPost ExecSearchPath Environment EnvironmentFiles User Group SupplementaryGroups DynamicUser
                     AmbientCapabilities WorkingDirectory PAMName Slice",
                )
            }
            UnitKind::Socket => query.kind("Accept Slice"),
            UnitKind::Mount | UnitKind::Swap => query.kind("Slice"),
            UnitKind::Slice => {
                query.kind("Slice ConcurrencyHardMax ConcurrencySoftMax").unit("SliceOf")
            }
            _ => query,
        };
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        const DAC_OVERRIDE_OR_READ_SEARCH: u64 = 0b110;
        found.get("JobTimeoutUSec")?;
        let timeouts = ["JobTimeoutUSec", "JobRunningTimeoutUSec"]
            .into_iter()
            .filter_map(|name| found.number::<u64>(name));
        let limit = |name| found.number(name).filter(|max| *max != u32::MAX);
        let is_redirected =
            |key: &&str| ["file", "append", "truncate"].iter().any(|kind| found.is(key, kind));
        let setup = Setup {
            sandbox: sandbox::parse(found),
            opened: opened(found),
            redirected: STREAMS.into_iter().filter(is_redirected).map(Text::from).collect(),
            labels: labels(found),
            exec_start_post: found.commands("ExecStartPost"),
            elevated: commands_marked(found, &["privileged", "no-setuid"]),
            unconfined: commands_marked(found, &["privileged"]),
            exec_search_path: found.texts("ExecSearchPath"),
            uses_pam: found.text("PAMName").is_some(),
            accepts: found.flag("Accept"),
            job_timeout: timeouts
                .filter(|time| ![0, u64::MAX].contains(time))
                .min()
                .map(Duration::from_micros),
            job_timeout_action: action(found, "JobTimeoutAction"),
            slice: found.text("Slice").and_then(|name| UnitId::new(unit.manager, name.keyword())),
            concurrency: found.get("ConcurrencyHardMax").map(|_| Concurrency {
                hard_max: limit("ConcurrencyHardMax"),
                soft_max: limit("ConcurrencySoftMax"),
                members: unit_names(unit.manager, found, "SliceOf"),
            }),
            ..Setup::default()
        };
        Some(Self {
            setup,
            user: found.text("User"),
            group: found.text("Group"),
            supplementary_groups: found.texts("SupplementaryGroups"),
            is_dynamic_user: found.flag("DynamicUser"),
            overrides_permissions: found
                .number::<u64>("AmbientCapabilities")
                .is_some_and(|set| set & DAC_OVERRIDE_OR_READ_SEARCH != 0),
            works_in_home: found.is("WorkingDirectory", "~"),
            path: found
                .texts("Environment")
                .iter()
                .rev()
                .find_map(|line| line.bytes().strip_prefix(b"PATH="))
                .map(Text::from),
            environment_files: found
                .rows("EnvironmentFiles")
                .iter()
                .filter_map(|row| row.field(0).text())
                .collect(),
        })
    }
}

fn opened(found: &Properties) -> Vec<PathSetting> {
    const GRACEFUL: u64 = 1 << 3;
    let mut paths = Vec::new();
    let mut add = |key, path: Option<Text>| {
        paths.extend(
            path.filter(|path| path.path().is_absolute()).map(|path| PathSetting::new(key, path)),
        );
    };
    for key in ["NetworkNamespacePath", "IPCNamespacePath", "UserNamespacePath"] {
        add(key, found.text(key));
    }
    let fallbacks: Vec<&Value> = ["SetCredential", "SetCredentialEncrypted"]
        .iter()
        .flat_map(|key| found.rows(key))
        .map(|row| row.field(0))
        .collect();
    for key in ["LoadCredential", "LoadCredentialEncrypted"] {
        for row in found.rows(key).iter().filter(|row| !fallbacks.contains(&row.field(0))) {
            add(key, row.field(1).text());
        }
    }
    for row in found.rows("OpenFile") {
        add(
            "OpenFile",
            row.field(0).text().filter(|_| {
                row.field(2).number::<u64>().is_some_and(|flags| flags & GRACEFUL == 0)
            }),
        );
    }
    if found.text("StandardInput").is_some_and(|input| input.keyword().starts_with("tty")) {
        add("TTYPath", found.text("TTYPath"));
    }
    // It fails only if the host has none of the CPUs, and they are numbered from 0.
    let mask = found.rows("CPUAffinity").iter().filter_map(Value::number::<u8>);
    let lowest = (0..)
        .zip(mask)
        .find(|(_, byte)| *byte != 0)
        .map(|(index, byte)| index * 8 + byte.trailing_zeros());
    add("CPUAffinity", lowest.map(|cpu| format!("/sys/devices/system/cpu/cpu{cpu}").into()));
    paths
}

fn labels(found: &Properties) -> Vec<Text> {
    let label = |key| {
        let setting = found.get(key).filter(|setting| !setting.field(0).is_true())?;
        let name = setting.field(1).text().filter(|name| !name.is_empty())?;
        Some(format!("{key}={name}").into())
    };
    ["AppArmorProfile", "SELinuxContext", "SmackProcessLabel"]
        .into_iter()
        .filter_map(label)
        .collect()
}

/// Those with one of these prefixes, and those that PermissionsStartOnly= exempts.
fn commands_marked(found: &Properties, flags: &[&str]) -> Vec<Exec> {
    let is_marked = |row: &Value| {
        row.field(2)
            .items()
            .iter()
            .filter_map(Value::text)
            .any(|flag| flags.contains(&flag.keyword()))
    };
    let mut marked: Vec<Exec> = Vec::new();
    for key in COMMANDS {
        let lines = found.commands(key).into_iter().zip(found.rows(key));
        marked.extend(lines.filter(|(_, row)| is_marked(row)).map(|(exec, _)| exec));
    }
    if found.flag("PermissionsStartOnly") {
        let others = [
            "ExecConditionEx",
            "ExecStartPre",
            "ExecStartPost",
            "ExecReloadEx",
            "ExecStop",
            "ExecStopPost",
        ];
        marked.extend(others.iter().flat_map(|key| found.commands(key)));
    }
    marked
}
