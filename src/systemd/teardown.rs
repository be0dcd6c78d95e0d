//! The properties that say what the end of a run sets off.

use super::properties::Value;
use super::units::{FromProperties, PropertyPlan, PropertyValues};
use crate::host::{Signal, Teardown, Unit, UnitId, UnitKind};

impl FromProperties for Teardown {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit("OnFailureJobMode OnSuccessJobMode AllowIsolate IgnoreOnIsolate");
        if unit.id.kind() == UnitKind::Service {
            query.kind("SuccessExitStatus NFileDescriptorStore FileDescriptorStoreMax FileDescriptorStorePreserve TTYVHangup TTYPath");
            query.kind("RestartPreventExitStatus RestartForceExitStatus RestartMode OOMPolicy");
        }
    }

    fn parse(_: &UnitId, found: &PropertyValues) -> Option<Self> {
        let signals = |name| {
            let listed = found.get(name).map_or(&[][..], |lists| lists.field(1).items());
            listed.iter().filter_map(Value::number).map(Signal).collect()
        };
        // 219 does not say how many it holds.
        let stored = found
            .number::<u32>("NFileDescriptorStore")
            .or_else(|| found.number("FileDescriptorStoreMax"));
        Some(Self {
            on_failure_mode: found.keyword("OnFailureJobMode").ok()?.unwrap_or_default(),
            on_success_mode: found.keyword("OnSuccessJobMode").ok()?.unwrap_or_default(),
            allow_isolate: found.flag("AllowIsolate"),
            ignore_on_isolate: found.get("IgnoreOnIsolate")?.is_true(),
            success_signals: signals("SuccessExitStatus"),
            restart_prevent_signals: signals("RestartPreventExitStatus"),
            restart_force_signals: signals("RestartForceExitStatus"),
            restarts_directly: found.is("RestartMode", "direct"),
            stops_on_oom: found.is("OOMPolicy", "stop") || found.is("OOMPolicy", "kill"),
            releases_descriptors: stored.is_some_and(|count| count > 0)
                && !found.is("FileDescriptorStorePreserve", "yes"),
            hangs_up: found
                .flag("TTYVHangup")
                .then(|| found.text("TTYPath").unwrap_or_else(|| "/dev/console".into())),
        })
    }
}
