//! The properties that say what `systemctl reload` does to a unit.

use super::from_properties::{FromProperties, PropertyRequest, PropertyValues};
use crate::host::{Reload, Signal, Unit, UnitId, UnitKind};

impl FromProperties for Reload {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        request.on_unit("CanReload PropagatesReloadTo");
        if unit.id.kind() == UnitKind::Service {
            request.on_kind("Type ExecReload ExecReloadPost ReloadSignal");
        }
    }

    fn parse(unit: &UnitId, values: &PropertyValues) -> Option<Self> {
        // Every service has a ReloadSignal, but systemd sends it to only one type of service.
        let is_signalled = values.has_value("Type", "notify-reload");
        Some(Self {
            can_reload: values.get("CanReload")?.is_true(),
            commands: [values.commands("ExecReload"), values.commands("ExecReloadPost")].concat(),
            signal: if is_signalled { values.number("ReloadSignal").map(Signal) } else { None },
            propagates_to: values.units("PropagatesReloadTo", unit.manager),
        })
    }
}
