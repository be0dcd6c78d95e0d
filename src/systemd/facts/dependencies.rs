//! The properties that link a unit to other units, and those that decide whether it accepts a job.

use strum::IntoEnumIterator;

use super::from_properties::{FromProperties, PropertyRequest};
use crate::host::{Clock, Dependencies, Edge, Unit, UnitId, UnitKind};
use crate::systemd::properties::Properties;

impl FromProperties for Dependencies {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        // An `Edge` is a kind of dependency, and converts to its property's name, such as "Wants".
        request.add_generic(Edge::iter().map(Into::into));
        request.add_generic(
            "StopWhenUnneeded RefuseManualStart RefuseManualStop Perpetual FreezerState
             FailureAction SuccessAction"
                .split_whitespace(),
        );
        // Old versions have FailureAction on the Service interface.
        if unit.id.kind() == UnitKind::Service && request.needs_legacy_names() {
            request.add_type_specific(["FailureAction"]);
        }
    }

    fn parse(unit: &UnitId, values: &Properties, _: Clock) -> Option<Self> {
        // Every version has this property, so an answer without it cannot be trusted.
        values.get("RequiredBy")?;
        let mut edges = Vec::new();
        for edge in Edge::iter() {
            let targets = values.units(edge.into(), unit.manager);
            edges.extend(targets.into_iter().map(|target| (edge, target)));
        }
        edges.sort_unstable();
        Some(Self {
            edges,
            stop_when_unneeded: values.flag("StopWhenUnneeded"),
            refuse_manual_start: values.flag("RefuseManualStart"),
            refuse_manual_stop: values.flag("RefuseManualStop"),
            perpetual: values.flag("Perpetual"),
            frozen: values.text("FreezerState").is_some_and(|state| state.as_str() != "running"),
            failure_action: values.action("FailureAction"),
            success_action: values.action("SuccessAction"),
        })
    }
}
