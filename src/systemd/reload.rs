//! The properties that say what a reload does.

use super::units::{FromProperties, PropertyPlan, PropertyValues, unit_names};
use crate::host::{Reload, Signal, Unit, UnitId, UnitKind};

impl FromProperties for Reload {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit("CanReload PropagatesReloadTo");
        if unit.id.kind() == UnitKind::Service {
            query.kind("Type ExecReload ExecReloadPost ReloadSignal");
        }
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        Some(Self {
            is_possible: found.get("CanReload")?.is_true(),
            commands: [found.commands("ExecReload"), found.commands("ExecReloadPost")].concat(),
            signal: found
                .number("ReloadSignal")
                .filter(|_| found.is("Type", "notify-reload"))
                .map(Signal),
            propagates_to: unit_names(unit.manager, found, "PropagatesReloadTo"),
        })
    }
}
