//! A transient service that runs a configuration test, such as `nginx -t`, with the user,
//! environment and sandbox of the service that is being tested.
//!
//! The settings are read from the tested service's properties and passed on as they are. Each
//! property in the lists below has the same D-Bus type when it is read and when it is set.

use std::os::fd::BorrowedFd;

use zbus::{Fd, Variant};

use super::connection::Systemd;
use super::error::BusError;
use super::jobs::RequestedJob;
use super::object_paths::unit_path;
use super::properties::Value;
use crate::host::{Exec, UnitId};
use crate::text::Text;

const ENVIRONMENT_PROPERTIES: &str = "Environment EnvironmentFiles PassEnvironment UnsetEnvironment
    ExecSearchPath WorkingDirectory UMask LimitNOFILE LimitNOFILESoft LoadCredential
    LoadCredentialEncrypted SetCredential";
const USER_PROPERTIES: &str = "User Group SupplementaryGroups AmbientCapabilities";
const SANDBOX_PROPERTIES: &str = "RootDirectory RootImage MountAPIVFS BindPaths BindReadOnlyPaths
    TemporaryFileSystem ReadWritePaths ReadOnlyPaths InaccessiblePaths ProtectSystem ProtectHome
    PrivateTmp PrivateDevices PrivateNetwork PrivateUsers NetworkNamespacePath NoNewPrivileges
    CapabilityBoundingSet SecureBits SystemCallFilter RestrictAddressFamilies AppArmorProfile
    SELinuxContext";

/// A bounding set with at least this many of its lowest bits set counts as unrestricted. Newer
/// kernels have more capabilities.
const FULL_CAPABILITY_COUNT: u32 = 38;

/// A request for a transient service that runs one command with the settings of another service.
pub struct TestUnit<'a> {
    /// The name of the transient service.
    pub unit: &'a UnitId,
    /// The service whose settings are copied.
    pub tested_service: &'a UnitId,
    pub command: &'a Exec,
    /// Whether the command runs as the tested service's user.
    pub copies_user: bool,
    /// Whether the command runs in a sandbox like that of the tested service.
    pub copies_sandbox: bool,
    /// The tested service's own directories, such as its StateDirectory=, which its sandbox leaves
    /// writable. They are not copied as settings, because systemd would then change their owners or
    /// remove them.
    pub writable: &'a [Text],
    /// The file that receives the command's standard output and standard error.
    pub output: BorrowedFd<'a>,
}

impl TestUnit<'_> {
    fn copied_properties(&self) -> Vec<&'static str> {
        let mut names: Vec<&str> = ENVIRONMENT_PROPERTIES.split_whitespace().collect();
        if self.copies_user {
            names.extend(USER_PROPERTIES.split_whitespace());
        }
        if self.copies_sandbox {
            names.extend(SANDBOX_PROPERTIES.split_whitespace());
        }
        names
    }
}

impl Systemd {
    /// Starts the test unit. The unit stays active after its command, whatever the exit status, so
    /// that no OnFailure= handler runs.
    pub fn start_test_unit(&mut self, request: &TestUnit) -> Result<RequestedJob, BusError> {
        let path = unit_path(request.tested_service.name());
        // The replies are kept, because the values that are decoded below borrow from them.
        let mut bodies = Vec::new();
        for name in request.copied_properties() {
            match self.call_get(&path, "Service", name) {
                Ok(reply) => bodies.push((name, reply.body())),
                Err(error) if error.has_name_suffix(".UnknownProperty") => {}
                Err(error) => return Err(error),
            }
        }

        let mut properties: Vec<(&str, Variant)> = Vec::new();
        for (name, body) in &bodies {
            if let Some(setting) = setting_to_copy(name, body.deserialize()?) {
                properties.push((name, setting));
            }
        }
        let has_read_only_paths =
            properties.iter().any(|(name, _)| ["ProtectSystem", "ReadOnlyPaths"].contains(name));
        if has_read_only_paths && !request.writable.is_empty() {
            // The prefix "-" lets a directory be missing.
            let paths: Vec<String> =
                request.writable.iter().map(|path| format!("-{}", path.to_unicode())).collect();
            properties.push(("ReadWritePaths", paths.into()));
        }

        let args: Vec<String> = request.command.args.iter().map(Text::to_unicode).collect();
        let may_fail = true;
        properties.extend([
            ("Description", "A configuration test for unitscope".into()),
            ("Type", "oneshot".into()),
            ("RemainAfterExit", true.into()),
            ("DefaultDependencies", false.into()),
            ("ExecStart", vec![(request.command.path.to_unicode(), args, may_fail)].into()),
            ("StandardOutputFileDescriptor", Fd::from(request.output).into()),
            ("StandardErrorFileDescriptor", Fd::from(request.output).into()),
        ]);
        self.start_transient_unit(request.unit, "ignore-dependencies", properties)
    }
}

/// Returns a property's value in the form in which it is set. Returns `None` for a default value,
/// because an old systemd accepts few settings for a transient service.
fn setting_to_copy<'a>(name: &str, variant: Variant<'a>) -> Option<Variant<'a>> {
    match Value::from(&variant) {
        value if is_default(name, &value) => None,
        // A directory that may be missing is read with "!" and set with "-".
        Value::Text(text) if name == "WorkingDirectory" && text.bytes().starts_with(b"!") => {
            Some(text.to_unicode().replacen('!', "-", 1).into())
        }
        _ => Some(variant),
    }
}

fn is_default(name: &str, value: &Value) -> bool {
    match value {
        Value::Flag(flag) => !flag,
        Value::Number(set) if name == "CapabilityBoundingSet" => {
            set.trailing_ones() >= FULL_CAPABILITY_COUNT
        }
        Value::Number(number) => *number == 0,
        Value::Text(text) => matches!(text.as_str(), "" | "no"),
        // The items of a list have no name of their own.
        Value::List(items) => items.iter().all(|item| is_default("", item)),
        Value::Other => true,
    }
}
