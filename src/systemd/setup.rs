//! The properties behind exit statuses 200 to 245: what can go wrong between the fork and the program.

use std::time::Duration;

use super::properties::{Properties, Value};
use super::readings::action;
use super::units::{Answer, Asking, Reading, unit_names};
use crate::host::{Concurrency, Exec, PathSetting, Sandbox, Setup, Unit, UnitId, UnitKind};
use crate::text::Text;

/// The names that end in `Directories` are those before 231.
const MARKING: [&str; 8] = [
    "ReadWritePaths",
    "ReadOnlyPaths",
    "InaccessiblePaths",
    "ExecPaths",
    "NoExecPaths",
    "ReadWriteDirectories",
    "ReadOnlyDirectories",
    "InaccessibleDirectories",
];
const STREAMS: [&str; 3] = ["StandardInput", "StandardOutput", "StandardError"];
const COMMANDS: [&str; 6] = [
    "ExecConditionEx",
    "ExecStartPreEx",
    "ExecStartEx",
    "ExecStartPostEx",
    "ExecStopEx",
    "ExecStopPostEx",
];

/// A `Setup`, and what it takes to finish it from the files in /etc.
#[derive(Clone)]
pub struct Declared {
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

impl Reading for Declared {
    fn ask(unit: &Unit, query: &mut Asking) {
        query.unit("JobTimeoutUSec JobRunningTimeoutUSec JobTimeoutAction");
        match unit.id.kind() {
            UnitKind::Service => {
                for name in MARKING.into_iter().chain(STREAMS).chain(COMMANDS) {
                    query.kind(name);
                }
                query.kind(
                    "RootDirectory RootImage MountImages ExtensionImages ExtensionDirectories BindPaths BindReadOnlyPaths
                     TemporaryFileSystem ProtectHome PrivateTmp NetworkNamespacePath IPCNamespacePath UserNamespacePath
                     LoadCredential LoadCredentialEncrypted SetCredential SetCredentialEncrypted OpenFile CPUAffinity TTYPath
                     AppArmorProfile SELinuxContext SmackProcessLabel PermissionsStartOnly ExecStartPre ExecStartPost ExecStop
                     ExecStopPost ExecSearchPath Environment EnvironmentFiles User Group SupplementaryGroups DynamicUser
                     AmbientCapabilities WorkingDirectory PAMName Slice",
                )
            }
            UnitKind::Socket => query.kind("Accept Slice"),
            UnitKind::Mount | UnitKind::Swap => query.kind("Slice"),
            UnitKind::Slice => query
                .kind("Slice ConcurrencyHardMax ConcurrencySoftMax")
                .unit("SliceOf"),
            _ => query,
        };
    }

    fn parse(unit: &UnitId, found: &Answer) -> Option<Self> {
        const DAC_OVERRIDE_OR_READ_SEARCH: u64 = 0b110;
        found.get("JobTimeoutUSec")?;
        let timeouts = ["JobTimeoutUSec", "JobRunningTimeoutUSec"]
            .into_iter()
            .filter_map(|name| found.number::<u64>(name));
        let limit = |name| found.number(name).filter(|max| *max != u32::MAX);
        let is_redirected = |key: &&str| {
            ["file", "append", "truncate"]
                .iter()
                .any(|kind| found.is(key, kind))
        };
        let setup = Setup {
            sandbox: sandbox(found),
            opened: opened(found),
            redirected: STREAMS
                .into_iter()
                .filter(is_redirected)
                .map(Text::from)
                .collect(),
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
            slice: found
                .text("Slice")
                .and_then(|name| UnitId::new(unit.manager, name.keyword())),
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

/// Without the `-` of an optional path and the `+` of one below the root directory.
fn bare(path: &Text) -> Text {
    path.keyword().trim_start_matches(['-', '+']).into()
}

fn sandbox(found: &Properties) -> Sandbox {
    let bare_paths = |key| found.texts(key).iter().map(bare).collect();
    let mut sandbox = Sandbox {
        root_directory: found.text("RootDirectory"),
        has_images: found.text("RootImage").is_some()
            || ["MountImages", "ExtensionImages", "ExtensionDirectories"]
                .iter()
                .any(|key| !found.rows(key).is_empty()),
        exec_paths: bare_paths("ExecPaths"),
        no_exec_paths: bare_paths("NoExecPaths"),
        ..Sandbox::default()
    };
    for key in ["RootDirectory", "RootImage"] {
        sandbox
            .sources
            .extend(found.text(key).map(|path| PathSetting::new(key, path)));
    }
    // Later versions answer to both names.
    let has_new_names = found.get("ReadWritePaths").is_some();
    for key in MARKING
        .into_iter()
        .filter(|key| key.ends_with("Paths") == has_new_names)
    {
        for path in found.texts(key) {
            let setting = PathSetting::new(key, bare(&path));
            sandbox
                .hidden
                .extend(key.starts_with("Inaccessible").then(|| setting.clone()));
            sandbox
                .marked
                .extend((!path.bytes().starts_with(b"-")).then_some(setting));
        }
    }
    for key in ["BindPaths", "BindReadOnlyPaths"] {
        for row in found.rows(key) {
            if let Some((source, place)) = row.field(0).text().zip(row.field(1).text()) {
                sandbox.sources.extend(
                    (!row.field(2).is_true()).then(|| PathSetting::new(key, source.clone())),
                );
                sandbox.binds.push((place, source));
            }
        }
    }
    let temporary = found
        .rows("TemporaryFileSystem")
        .iter()
        .filter_map(|row| row.field(0).text());
    sandbox
        .hidden
        .extend(temporary.map(|path| PathSetting::new("TemporaryFileSystem", path)));
    if found.is("ProtectHome", "yes") || found.is("ProtectHome", "tmpfs") {
        sandbox.hidden.extend(
            ["/home", "/root", "/run/user"].map(|path| PathSetting::new("ProtectHome", path)),
        );
    }
    if found.flag("PrivateTmp") {
        sandbox
            .hidden
            .extend(["/tmp", "/var/tmp"].map(|path| PathSetting::new("PrivateTmp", path)));
    }
    sandbox
}

fn opened(found: &Properties) -> Vec<PathSetting> {
    const GRACEFUL: u64 = 1 << 3;
    let mut paths = Vec::new();
    let mut add = |key, path: Option<Text>| {
        paths.extend(
            path.filter(|path| path.path().is_absolute())
                .map(|path| PathSetting::new(key, path)),
        );
    };
    for key in [
        "NetworkNamespacePath",
        "IPCNamespacePath",
        "UserNamespacePath",
    ] {
        add(key, found.text(key));
    }
    let fallbacks: Vec<&Value> = ["SetCredential", "SetCredentialEncrypted"]
        .iter()
        .flat_map(|key| found.rows(key))
        .map(|row| row.field(0))
        .collect();
    for key in ["LoadCredential", "LoadCredentialEncrypted"] {
        for row in found
            .rows(key)
            .iter()
            .filter(|row| !fallbacks.contains(&row.field(0)))
        {
            add(key, row.field(1).text());
        }
    }
    for row in found.rows("OpenFile") {
        add(
            "OpenFile",
            row.field(0).text().filter(|_| {
                row.field(2)
                    .number::<u64>()
                    .is_some_and(|flags| flags & GRACEFUL == 0)
            }),
        );
    }
    if found
        .text("StandardInput")
        .is_some_and(|input| input.keyword().starts_with("tty"))
    {
        add("TTYPath", found.text("TTYPath"));
    }
    // It fails only if the host has none of the CPUs, and they are numbered from 0.
    let mask = found
        .rows("CPUAffinity")
        .iter()
        .filter_map(Value::number::<u8>);
    let lowest = (0..)
        .zip(mask)
        .find(|(_, byte)| *byte != 0)
        .map(|(index, byte)| index * 8 + byte.trailing_zeros());
    add(
        "CPUAffinity",
        lowest.map(|cpu| format!("/sys/devices/system/cpu/cpu{cpu}").into()),
    );
    paths
}

fn labels(found: &Properties) -> Vec<Text> {
    let label = |key| {
        let setting = found
            .get(key)
            .filter(|setting| !setting.field(0).is_true())?;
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
        marked.extend(
            lines
                .filter(|(_, row)| is_marked(row))
                .map(|(exec, _)| exec),
        );
    }
    if found.flag("PermissionsStartOnly") {
        let others = [
            "ExecConditionEx",
            "ExecStartPre",
            "ExecStartPost",
            "ExecStop",
            "ExecStopPost",
        ];
        marked.extend(others.iter().flat_map(|key| found.commands(key)));
    }
    marked
}
