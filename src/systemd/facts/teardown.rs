//! Reads the D-Bus properties that say what happens once a unit has stopped or failed: the job
//! modes of OnFailure= and OnSuccess=, an automatic restart, the release of the file descriptor
//! store, and the hang-up of the unit's terminal.

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Signal, Teardown, Unit, UnitId, UnitKind};
use crate::systemd::properties::{Properties, Value};
use crate::text::Text;

impl FromProperties for Teardown {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_generic([
            "OnFailureJobMode",
            "OnSuccessJobMode",
            "AllowIsolate",
            "IgnoreOnIsolate",
        ]);
        if unit.id.kind() == UnitKind::Service {
            request.add_type_specific(
                "SuccessExitStatus NFileDescriptorStore FileDescriptorStoreMax
                 FileDescriptorStorePreserve TTYVHangup TTYPath RestartPreventExitStatus
                 RestartForceExitStatus RestartMode OOMPolicy"
                    .split_whitespace(),
            );
        }
    }

    fn parse(_: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        // systemd 219 does not say how many descriptors it holds, so the maximum has to do.
        let stored_descriptors = values
            .number::<u32>("NFileDescriptorStore")
            .or_else(|| values.number("FileDescriptorStoreMax"));
        Some(Self {
            on_failure_mode: values.keyword("OnFailureJobMode").ok()?.unwrap_or_default(),
            on_success_mode: values.keyword("OnSuccessJobMode").ok()?.unwrap_or_default(),
            allow_isolate: values.flag("AllowIsolate"),
            ignore_on_isolate: values.get("IgnoreOnIsolate")?.is_true(),
            success_signals: listed_signals(values, "SuccessExitStatus"),
            restart_prevent_signals: listed_signals(values, "RestartPreventExitStatus"),
            restart_force_signals: listed_signals(values, "RestartForceExitStatus"),
            restarts_directly: values.has_value("RestartMode", "direct"),
            stops_on_oom: values.has_value("OOMPolicy", "stop")
                || values.has_value("OOMPolicy", "kill"),
            releases_descriptors: stored_descriptors.is_some_and(|count| count > 0)
                && !values.has_value("FileDescriptorStorePreserve", "yes"),
            vhangup_terminal: terminal_to_hang_up(values),
        })
    }
}

/// Returns the signals of a property that holds a list of exit statuses and a list of signals.
fn listed_signals(values: &Properties, name: &str) -> Vec<Signal> {
    let signals = values.get(name).into_iter().flat_map(|lists| lists.field(1).items());
    signals.filter_map(Value::number).map(Signal).collect()
}

/// Returns the terminal that TTYVHangup= applies to. The default of TTYPath= is /dev/console.
fn terminal_to_hang_up(values: &Properties) -> Option<Text> {
    if !values.flag("TTYVHangup") {
        return None;
    }
    Some(values.text("TTYPath").unwrap_or_else(|| "/dev/console".into()))
}
