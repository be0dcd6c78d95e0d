//! The properties that link a unit to other units, and those that decide whether it accepts a job.

use strum::IntoEnumIterator;

use super::from_properties::{FromProperties, PropertyRequest, PropertyValues};
use crate::host::{Dependencies, Edge, Unit, UnitId, UnitKind};

impl FromProperties for Dependencies {
    fn request(unit: &Unit, request: &mut PropertyRequest) {
        // Each kind of edge has the name of its property.
        for edge in Edge::iter() {
            request.on_unit(edge.into());
        }
        request.on_unit(
            "StopWhenUnneeded RefuseManualStart RefuseManualStop Perpetual FreezerState
             FailureAction SuccessAction",
        );
        if unit.id.kind() == UnitKind::Service && request.needs_legacy_names() {
            request.on_kind("FailureAction");
        }
    }

    fn parse(unit: &UnitId, values: &PropertyValues) -> Option<Self> {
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
