//! The limits, filters and sandboxing that a unit sets.

use super::properties::Value;
use super::units::{FromProperties, PropertyPlan, PropertyValues};
use crate::host::{Limits, Unit, UnitId};
use crate::text::Text;

const RESOURCES: &str =
    "MemoryMax MemoryHigh MemorySwapMax MemoryLimit CPUQuotaPerSecUSec AllowedCPUs
    IOReadBandwidthMax IOWriteBandwidthMax IOReadIOPSMax IOWriteIOPSMax BlockIOReadBandwidth BlockIOWriteBandwidth";
const FILTERS: &str =
    "IPAddressDeny IPIngressFilterPath IPEgressFilterPath DeviceAllow DevicePolicy SocketBindDeny
    RestrictNetworkInterfaces RestrictFileSystems BPFProgram";
const SANDBOX: &str = "NoNewPrivileges PrivateTmp PrivateDevices PrivateNetwork PrivateUsers ProtectSystem ProtectHome
    ProtectKernelTunables ProtectKernelModules ProtectControlGroups ReadOnlyPaths InaccessiblePaths RootDirectory
    SystemCallFilter RestrictAddressFamilies MemoryDenyWriteExecute DynamicUser
    SecureBits TemporaryFileSystem BindReadOnlyPaths NoExecPaths";

impl FromProperties for Limits {
    fn ask(_: &Unit, query: &mut PropertyPlan) {
        query.kind(RESOURCES).kind(FILTERS).kind(SANDBOX);
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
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
            if name == "SecureBits" && value.number() == Some(0_u64) {
                return None;
            }
            Some(Text::from(match (name, value.number::<u64>()) {
                ("CPUQuotaPerSecUSec", Some(quota)) => format!("CPUQuota={}%", quota / 10_000),
                (_, Some(bytes)) if bytes % (1 << 20) == 0 => format!("{name}={}M", bytes >> 20),
                _ => format!("{name}={}", value.describe(name).unwrap_or_default()),
            }))
        };
        let list = |names: &str| names.split_whitespace().filter_map(describe).collect();
        Some(Self { resources: list(RESOURCES), filters: list(FILTERS), sandbox: list(SANDBOX) })
    }
}
