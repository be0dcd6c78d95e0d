//! A transient service that runs one command as another service would: with its user, environment and sandbox.

use std::os::fd::BorrowedFd;

use zbus::{Fd, Variant};

use super::bus::BusError;
use super::jobs::RequestedJob;
use super::manager::Systemd;
use super::object_paths::unit_path;
use super::properties::Value;
use crate::host::{Exec, UnitId};
use crate::text::Text;

/// The properties that are copied. Each has the same type when it is read and when it is set.
const ENVIRONMENT: &str =
    "Environment EnvironmentFiles PassEnvironment UnsetEnvironment ExecSearchPath WorkingDirectory
    UMask LimitNOFILE LimitNOFILESoft LoadCredential LoadCredentialEncrypted SetCredential";
const IDENTITY: &str = "User Group SupplementaryGroups AmbientCapabilities";
const SANDBOX: &str = "RootDirectory RootImage MountAPIVFS BindPaths BindReadOnlyPaths TemporaryFileSystem ReadWritePaths
    ReadOnlyPaths InaccessiblePaths ProtectSystem ProtectHome PrivateTmp PrivateDevices PrivateNetwork PrivateUsers
    NetworkNamespacePath NoNewPrivileges CapabilityBoundingSet SecureBits SystemCallFilter RestrictAddressFamilies
    AppArmorProfile SELinuxContext";

pub struct TestUnit<'s> {
    pub unit: &'s UnitId,
    /// The service whose settings it takes.
    pub model: &'s UnitId,
    pub command: &'s Exec,
    pub takes_the_user: bool,
    pub takes_the_sandbox: bool,
    /// The model's own directories, which its sandbox leaves writable. They are not copied as settings, since systemd
    /// would then change their owners or remove them.
    pub writable: &'s [Text],
    pub output: BorrowedFd<'s>,
}

/// A default is left out, since an old systemd takes few settings for a transient service.
fn is_set(name: &str, value: &Value) -> bool {
    match value {
        Value::Flag(flag) => *flag,
        Value::Number(number) if name == "CapabilityBoundingSet" => {
            !matches!(number.trailing_ones(), 38..)
        }
        Value::Number(number) => *number != 0,
        Value::Text(text) => !matches!(text.keyword(), "" | "no"),
        Value::List(items) => items.iter().any(|item| is_set("", item)),
        Value::Other => false,
    }
}

impl Systemd {
    /// Starts the stand-in. It stays active after its command, whatever the status, so that no OnFailure= handler runs.
    pub fn start_stand_in(&mut self, request: &TestUnit) -> Result<RequestedJob, BusError> {
        let groups = [
            (ENVIRONMENT, true),
            (IDENTITY, request.takes_the_user),
            (SANDBOX, request.takes_the_sandbox),
        ];
        let names = groups
            .into_iter()
            .filter(|(_, is_taken)| *is_taken)
            .flat_map(|(names, _)| names.split_whitespace());
        let (path, mut bodies) = (unit_path(request.model.name()), Vec::new());
        for name in names {
            match self.bus.call(Ok(self.route().get(&path, "Service", name))) {
                Ok(reply) => bodies.push((name, reply.body())),
                Err(error) if error.is(".UnknownProperty") => {}
                Err(error) => return Err(error),
            }
        }
        let mut properties: Vec<(&str, Variant)> = Vec::new();
        for (name, body) in &bodies {
            let variant: Variant = body.deserialize()?;
            match Value::from(&variant) {
                value if !is_set(name, &value) => {}
                // A directory that may be missing is read with "!" and set with "-".
                Value::Text(text)
                    if *name == "WorkingDirectory" && text.bytes().starts_with(b"!") =>
                {
                    properties.push((name, text.to_unicode().replacen('!', "-", 1).into()));
                }
                _ => properties.push((name, variant)),
            }
        }
        if !request.writable.is_empty()
            && properties.iter().any(|(name, _)| ["ProtectSystem", "ReadOnlyPaths"].contains(name))
        {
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
