//! Reads the D-Bus properties that restrict a unit's processes. Each restriction that is set
//! becomes a `Key=value` line that is shown to the user.

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Limits, Unit, UnitId, limit_value};
use crate::systemd::properties::{Properties, Value};
use crate::text::Text;

const RESOURCES: &str = "MemoryMax MemoryHigh MemorySwapMax MemoryLimit CPUQuotaPerSecUSec
    AllowedCPUs IOReadBandwidthMax IOWriteBandwidthMax IOReadIOPSMax IOWriteIOPSMax
    BlockIOReadBandwidth BlockIOWriteBandwidth";
const FILTERS: &str =
    "IPAddressDeny IPIngressFilterPath IPEgressFilterPath DeviceAllow DevicePolicy
    SocketBindDeny RestrictNetworkInterfaces RestrictFileSystems BPFProgram";
const SANDBOX: &str = "NoNewPrivileges PrivateTmp PrivateDevices PrivateNetwork PrivateUsers
    ProtectSystem ProtectHome ProtectKernelTunables ProtectKernelModules ProtectControlGroups
    ReadOnlyPaths InaccessiblePaths RootDirectory SystemCallFilter RestrictAddressFamilies
    MemoryDenyWriteExecute DynamicUser SecureBits TemporaryFileSystem BindReadOnlyPaths
    NoExecPaths";

const MEBIBYTE: u64 = 1 << 20;
/// The microseconds of CPU time in each second that make one per cent of a CPU.
const MICROS_PER_PERCENT: u64 = 10_000;

impl FromProperties for Limits {
    fn request(_: &Unit, request: &mut PropertyRequest) {
        request.add_type_specific(RESOURCES.split_whitespace());
        request.add_type_specific(FILTERS.split_whitespace());
        request.add_type_specific(SANDBOX.split_whitespace());
        request.add_type_specific(["TasksMax"]);
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        Some(Self {
            resources: restrictions(values, RESOURCES),
            filters: restrictions(values, FILTERS),
            sandbox: restrictions(values, SANDBOX),
            tasks_max: values.number("TasksMax").map(|tasks| limit_value(tasks, tasks)),
        })
    }
}

/// Returns a line for each of the named properties that restricts something.
fn restrictions(values: &Properties, names: &str) -> Vec<Text> {
    names.split_whitespace().filter_map(|name| restriction(name, values.get(name)?)).collect()
}

fn restriction(name: &str, value: &Value) -> Option<Text> {
    if !is_restrictive(value) {
        return None;
    }
    Some(Text::from(match (name, value.number::<u64>()) {
        // For this mask, 0 means that nothing is restricted. For a limit, 0 is a restriction.
        ("SecureBits", Some(0)) => return None,
        ("CPUQuotaPerSecUSec", Some(quota)) => format!("CPUQuota={}%", quota / MICROS_PER_PERCENT),
        (_, Some(bytes)) if bytes % MEBIBYTE == 0 => format!("{name}={}M", bytes / MEBIBYTE),
        _ => format!("{name}={}", value.to_setting(name).unwrap_or_default()),
    }))
}

/// Returns `false` for the values that mean "off" or "unlimited". `u64::MAX` stands for infinity.
fn is_restrictive(value: &Value) -> bool {
    match value {
        Value::Flag(flag) => *flag,
        Value::Number(number) => *number != i128::from(u64::MAX),
        Value::Text(text) => !matches!(text.as_str(), "" | "no" | "auto"),
        // A filter begins with a flag that is true for an allow list, which restricts even if
        // empty.
        Value::List(items) => items.iter().any(is_restrictive),
        Value::Other => false,
    }
}
