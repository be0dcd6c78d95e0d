//! The properties that say what `systemctl reload` does to a unit.

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Reload, Signal, Unit, UnitId, UnitKind};
use crate::systemd::properties::Properties;

impl FromProperties for Reload {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.add_generic(["CanReload", "PropagatesReloadTo"]);
        if unit.id.kind() == UnitKind::Service {
            request.add_type_specific(["Type", "ExecReload", "ExecReloadPost", "ReloadSignal"]);
        }
    }

    fn parse(unit: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        // Every service has a ReloadSignal, but systemd sends it only with Type=notify-reload.
        let is_signalled = values.has_value("Type", "notify-reload");
        Some(Self {
            can_reload: values.get("CanReload")?.is_true(),
            commands: [values.commands("ExecReload"), values.commands("ExecReloadPost")].concat(),
            signal: if is_signalled { values.number("ReloadSignal").map(Signal) } else { None },
            propagates_to: values.units("PropagatesReloadTo", unit.manager),
        })
    }
}
