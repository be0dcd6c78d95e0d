//! Reads a unit's `Setup` from its D-Bus properties. The setup is what systemd does between its
//! fork and the execution of the service's program, such as changing the user and making mounts. A
//! failure there shows as an exit status from 200 to 245. Job timeouts and a slice's limits are
//! read as well.

use std::time::Duration;

use super::from_properties::{FromProperties, PropertyRequest};
use super::sandbox;
use crate::host::{Clock, Concurrency, Exec, PathSetting, Setup, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};
use crate::text::Text;

const STREAMS: [&str; 3] = ["StandardInput", "StandardOutput", "StandardError"];
/// The properties that give each command with the flags for its prefixes, such as `+`.
const COMMANDS_WITH_FLAGS: [&str; 7] = [
    "ExecConditionEx",
    "ExecStartPreEx",
    "ExecStartEx",
    "ExecStartPostEx",
    "ExecReloadEx",
    "ExecStopEx",
    "ExecStopPostEx",
];
/// The properties with the commands that PermissionsStartOnly= exempts from all restrictions. Only
/// the commands are taken from them, so either form of a property serves.
const COMMANDS_BESIDES_START: [&str; 6] = [
    "ExecConditionEx",
    "ExecStartPre",
    "ExecStartPost",
    "ExecReloadEx",
    "ExecStop",
    "ExecStopPost",
];
/// The bits of CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH.
const DAC_CAPABILITIES: u64 = 0b110;
/// The flag of an OpenFile= whose file may be missing.
const OPEN_FILE_GRACEFUL: u64 = 1 << 3;

/// A [`Setup`] as far as systemd tells it, with the settings from which the service's user and PATH
/// are worked out afterwards.
#[derive(Clone)]
pub struct DeclaredSetup {
    pub setup: Setup,
    pub user: Option<Text>,
    pub group: Option<Text>,
    pub supplementary_groups: Vec<Text>,
    pub is_dynamic_user: bool,
    /// Whether an ambient capability lets the service past the permissions of files.
    pub overrides_permissions: bool,
    /// Whether the service has `WorkingDirectory=~`.
    pub works_in_home: bool,
    /// The assignments of Environment=. They can be secrets, so none is kept in a `Setup`.
    pub environment: Vec<Text>,
    pub exec_start: Vec<Exec>,
    pub environment_files: Vec<Text>,
}

impl FromProperties for DeclaredSetup {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_generic(["JobTimeoutUSec", "JobRunningTimeoutUSec", "JobTimeoutAction"]);
        match unit.id.kind() {
            UnitKind::Service => {
                sandbox::request(request);
                request.add_type_specific(STREAMS.into_iter().chain(COMMANDS_WITH_FLAGS));
                request.add_type_specific(
                    "NetworkNamespacePath IPCNamespacePath UserNamespacePath LoadCredential
                     LoadCredentialEncrypted SetCredential SetCredentialEncrypted OpenFile
                     CPUAffinity TTYPath AppArmorProfile SELinuxContext SmackProcessLabel
                     PermissionsStartOnly ExecStartPre ExecStart ExecStartPost ExecStop ExecStopPost
                     ExecSearchPath Environment EnvironmentFiles User Group SupplementaryGroups
                     DynamicUser AmbientCapabilities WorkingDirectory PAMName Slice"
                        .split_whitespace(),
                );
            }
            UnitKind::Socket => request.add_type_specific(["Accept", "Slice"]),
            UnitKind::Mount | UnitKind::Swap => request.add_type_specific(["Slice"]),
            UnitKind::Slice => {
                request.add_type_specific(["Slice", "ConcurrencyHardMax", "ConcurrencySoftMax"]);
                request.add_generic(["SliceOf"]);
            }
            _ => {}
        }
    }

    fn parse(unit: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        // Every version has this property, so an answer without it cannot be trusted.
        values.get("JobTimeoutUSec")?;
        let setup = Setup {
            sandbox: sandbox::parse(values),
            opened_paths: opened_paths(values),
            redirected_streams: streams_to_files(values),
            security_labels: required_labels(values),
            exec_start_post: values.commands("ExecStartPost"),
            // The flag "privileged" is the prefix `+`, and "no-setuid" is the prefix `!`. An
            // elevated command runs as root, and an unconfined command runs outside the sandbox.
            elevated: exempt_commands(values, &["privileged", "no-setuid"]),
            unconfined: exempt_commands(values, &["privileged"]),
            exec_search_path: values.texts("ExecSearchPath"),
            uses_pam: values.text("PAMName").is_some(),
            accept: values.flag("Accept"),
            job_timeout: shortest_job_timeout(values),
            job_timeout_action: values.action("JobTimeoutAction"),
            slice: values.text("Slice").and_then(|name| UnitId::new(unit.manager, name.as_str())),
            concurrency: concurrency(unit, values),
            ..Setup::default()
        };
        let ambient_set = values.number::<u64>("AmbientCapabilities").unwrap_or(0);
        let environment_files = values.array("EnvironmentFiles").iter();
        Some(Self {
            setup,
            user: values.text("User"),
            group: values.text("Group"),
            supplementary_groups: values.texts("SupplementaryGroups"),
            is_dynamic_user: values.flag("DynamicUser"),
            overrides_permissions: ambient_set & DAC_CAPABILITIES != 0,
            works_in_home: values.has_value("WorkingDirectory", "~"),
            environment: values.texts("Environment"),
            exec_start: values.commands("ExecStart"),
            environment_files: environment_files.filter_map(|row| row.field(0).text()).collect(),
        })
    }
}

/// Returns the paths on the host that must exist for systemd to run a command.
fn opened_paths(values: &Properties) -> Vec<PathSetting> {
    let mut paths: Vec<(&str, Option<Text>)> = Vec::new();
    for key in ["NetworkNamespacePath", "IPCNamespacePath", "UserNamespacePath"] {
        paths.push((key, values.text(key)));
    }

    // A credential's file may be missing if SetCredential= gives a fallback of the same name.
    let fallbacks =
        values.array("SetCredential").iter().chain(values.array("SetCredentialEncrypted"));
    let fallback_names: Vec<&Value> = fallbacks.map(|row| row.field(0)).collect();
    for key in ["LoadCredential", "LoadCredentialEncrypted"] {
        for row in values.array(key).iter().filter(|row| !fallback_names.contains(&row.field(0))) {
            paths.push((key, row.field(1).text()));
        }
    }

    // Each row has the path, the name of the descriptor, and the flags.
    for row in values.array("OpenFile") {
        if row.field(2).number::<u64>().is_some_and(|flags| flags & OPEN_FILE_GRACEFUL == 0) {
            paths.push(("OpenFile", row.field(0).text()));
        }
    }
    if values.text("StandardInput").is_some_and(|input| input.as_str().starts_with("tty")) {
        paths.push(("TTYPath", values.text("TTYPath")));
    }
    paths.push(("CPUAffinity", lowest_cpu_directory(values)));

    // A credential can be given by a bare name, which is no path on the host.
    let settings = paths.into_iter().filter_map(|(key, path)| Some(PathSetting::new(key, path?)));
    settings.filter(|setting| setting.path.path().is_absolute()).collect()
}

/// Returns the sysfs directory of the lowest CPU in CPUAffinity=, which the bus gives as a bit
/// mask. The setting fails only if the host has none of its CPUs, and CPUs are numbered from 0, so
/// the lowest decides.
fn lowest_cpu_directory(values: &Properties) -> Option<Text> {
    let mask = values.array("CPUAffinity").iter().filter_map(Value::number::<u8>);
    let (index, byte) = (0..).zip(mask).find(|(_, byte)| *byte != 0)?;
    let cpu = index * u8::BITS + byte.trailing_zeros();
    Some(format!("/sys/devices/system/cpu/cpu{cpu}").into())
}

/// Returns the names of the standard streams that are connected to a file.
fn streams_to_files(values: &Properties) -> Vec<Text> {
    const FILE_MODES: [&str; 3] = ["file", "append", "truncate"];
    let streams = STREAMS.into_iter();
    let to_files = streams.filter(|key| FILE_MODES.iter().any(|mode| values.has_value(key, mode)));
    to_files.map(Text::from).collect()
}

/// Returns the security labels that must exist, as `Key=value`. Each property holds whether the
/// label is optional, and then its name.
fn required_labels(values: &Properties) -> Vec<Text> {
    let mut labels = Vec::new();
    for key in ["AppArmorProfile", "SELinuxContext", "SmackProcessLabel"] {
        if let Some(setting) = values.get(key)
            && !setting.field(0).is_true()
            && let Some(name) = setting.field(1).text().filter(|name| !name.is_empty())
        {
            labels.push(format!("{key}={name}").into());
        }
    }
    labels
}

/// Returns the commands that have one of these flags, and those that PermissionsStartOnly= exempts.
fn exempt_commands(values: &Properties, wanted_flags: &[&str]) -> Vec<Exec> {
    let mut exempt = Vec::new();
    for key in COMMANDS_WITH_FLAGS {
        for (command, row) in values.commands(key).into_iter().zip(values.array(key)) {
            let mut flags = row.field(2).items().iter().filter_map(Value::text);
            if flags.any(|flag| wanted_flags.contains(&flag.as_str())) {
                exempt.push(command);
            }
        }
    }
    if values.flag("PermissionsStartOnly") {
        exempt.extend(COMMANDS_BESIDES_START.iter().flat_map(|key| values.commands(key)));
    }
    exempt
}

/// Returns the shorter of the two job timeouts. Both 0 and infinity turn a timeout off.
fn shortest_job_timeout(values: &Properties) -> Option<Duration> {
    ["JobTimeoutUSec", "JobRunningTimeoutUSec"]
        .into_iter()
        .filter_map(|name| values.number::<u64>(name))
        .filter(|timeout| ![0, u64::MAX].contains(timeout))
        .min()
        .map(Duration::from_micros)
}

/// Returns how many units a slice lets run, or `None` if the unit has no such properties.
fn concurrency(unit: &UnitId, values: &Properties) -> Option<Concurrency> {
    values.get("ConcurrencyHardMax")?;
    Some(Concurrency {
        hard_max: values.number("ConcurrencyHardMax").filter(|max| *max != u32::MAX),
        soft_max: values.number("ConcurrencySoftMax").filter(|max| *max != u32::MAX),
        members: values.units("SliceOf", unit.manager),
    })
}
