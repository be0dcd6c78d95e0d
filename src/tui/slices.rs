//! The host by slices, each with what runs below it added up.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::overview::{Load, Overview, UnitRow};
use super::sorting::Sorting;
use crate::host::{Edge, UnitId, UnitKind};
use crate::output::doc::{Doc, Tone, cell, table};
use crate::query::Inquiry;
use crate::tree::process::{memory, percent};

/// The slices that each unit requires. systemd adds its own, and it may name others.
fn required_slices<'h>(inquiry: &Inquiry<'h>) -> FxHashMap<&'h UnitId, Vec<&'h UnitId>> {
    let mut required: FxHashMap<&UnitId, Vec<&UnitId>> = FxHashMap::default();
    let slices = inquiry
        .host
        .units
        .values()
        .filter(|unit| unit.id.kind() == UnitKind::Slice && unit.state.get().is_some());
    for slice in slices.map(|unit| &unit.id) {
        for unit in
            inquiry.dependencies(slice).into_iter().flat_map(|found| found.by(Edge::RequiredBy))
        {
            required.entry(unit).or_default().push(slice);
        }
    }
    required
}

/// A user's manager stands for its own root slice.
fn parent(
    inquiry: &Inquiry,
    required: &FxHashMap<&UnitId, Vec<&UnitId>>,
    unit: &UnitId,
) -> Option<UnitId> {
    let slice = match required.get(unit).map(Vec::as_slice) {
        _ if *unit == UnitId::root() => return None,
        _ if unit.kind() == UnitKind::Slice => {
            let outer = unit.stem().rsplit_once('-');
            outer.and_then(|(outer, _)| UnitId::new(unit.manager, &format!("{outer}.slice")))
        }
        Some([only]) => Some((*only).clone()),
        _ => inquiry.optional(|| inquiry.setup(unit)).and_then(|setup| setup.slice.clone()),
    };
    let inner = slice.filter(|slice| slice.stem() != "-");
    Some(inner.or_else(|| unit.manager.service()).unwrap_or_else(UnitId::root))
}

pub fn page(inquiry: &Inquiry, overview: &Overview, order: Sorting) -> Doc {
    let required = required_slices(inquiry);
    let running = overview.units.iter().filter(|row| row.summary.load.processes > 0);
    let rows: FxHashMap<&UnitId, &UnitRow> = running.map(|row| (row.id(), row)).collect();
    let mut loads: FxHashMap<UnitId, Load> = FxHashMap::default();
    let mut children: BTreeMap<UnitId, BTreeSet<UnitId>> = BTreeMap::new();
    for row in rows.values() {
        let line: Vec<UnitId> =
            std::iter::successors(Some(row.id().clone()), |unit| parent(inquiry, &required, unit))
                .collect();
        for (unit, outer) in line.iter().zip(&line[1..]) {
            children.entry(outer.clone()).or_default().insert(unit.clone());
        }
        for unit in line {
            let load = loads.entry(unit).or_default();
            *load = load.plus(row.summary.load);
        }
    }
    let load_of = |unit: &UnitId| loads.get(unit).copied().unwrap_or_default();
    let (mut pending, mut cells) = (vec![(UnitId::root(), 0)], Vec::new());
    while let Some((unit, depth)) = pending.pop() {
        let mut inner = Vec::from_iter(children.remove(&unit).unwrap_or_default());
        inner.sort_by(|a, b| order.compare((load_of(a), a.name()), (load_of(b), b.name())));
        let (load, tone) =
            (load_of(&unit), if inner.is_empty() { Tone::Plain } else { Tone::Strong });
        cells.push(vec![
            cell(
                tone,
                format_args!(
                    "{:indent$}{}",
                    "",
                    crate::text::words::cut(unit.name(), 40),
                    indent = depth * 2
                ),
            ),
            cell(tone, load.processes),
            cell(tone, percent(inquiry.host, load.cpu_percent)),
            cell(tone, memory(load.memory)),
            rows.get(&unit)
                .map_or_else(|| cell(Tone::Plain, ""), |row| cell(row.note.tone, &row.note.text)),
        ]);
        pending.extend(inner.into_iter().rev().map(|unit| (unit, depth + 1)));
    }
    table(&["UNIT", ">PROCS", ">CPU", ">MEM", ""], cells, 0, 2)
}
