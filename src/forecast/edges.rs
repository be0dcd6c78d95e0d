//! Helpers for following the dependencies between units. An `Edge` is a kind of dependency, such as
//! Requires= or After=.

use crate::host::{Edge, Need, UnitFact, UnitId};
use crate::query::{Gap, GapReason, GapSubject, Inquiry};

/// Returns the units on which `unit` has a dependency of the kind `edge`. There are none if its
/// dependencies cannot be read, and the inquiry then records that its answer is incomplete.
pub fn targets<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    edge: Edge,
) -> impl Iterator<Item = &'h UnitId> + use<'h> {
    inquiry.dependencies(unit).into_iter().flat_map(move |dependencies| dependencies.units(edge))
}

/// Like `targets`, for several kinds of dependency. Returns each unit with the kind that leads to
/// it.
pub fn targets_of_any<'h>(
    inquiry: &Inquiry<'h>,
    unit: &UnitId,
    edges: &'static [Edge],
) -> impl Iterator<Item = (Edge, &'h UnitId)> + use<'h> {
    inquiry
        .dependencies(unit)
        .into_iter()
        .flat_map(move |dependencies| dependencies.of_kinds(edges))
}

/// Records that a walk has reached its depth limit at `unit`, so that the answer is incomplete.
pub fn record_chain_too_long(inquiry: &Inquiry, unit: &UnitId) {
    let subject = GapSubject::Fact(Need::Unit(UnitFact::Dependencies, unit.clone()));
    inquiry.record_gap(&Gap { subject, reason: GapReason::ChainTooLong });
}
