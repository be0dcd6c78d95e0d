//! The page that shows the running units as a tree of slices, with each slice's total load: its
//! processes, CPU and memory.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::host::{Edge, Host, UnitId, UnitKind};
use crate::output::doc::{Cell, Doc, Tone, cell, table};
use crate::query::Inquiry;
use crate::text::words;
use crate::tree::process::{format_cpu, format_memory};
use crate::tui::model::load::Load;
use crate::tui::model::overview::{Overview, UnitRow};
use crate::tui::model::sorting::Sorting;

const MAX_NAME_WIDTH: usize = 40;

/// The slices that each unit requires. systemd makes every unit require the slice that it is in,
/// and the unit's file may name more.
type RequiredSlices<'h> = FxHashMap<&'h UnitId, Vec<&'h UnitId>>;

/// Returns a table of the units that have processes, each indented below its slice.
pub fn page(inquiry: &Inquiry, overview: &Overview, sorting: Sorting) -> Doc {
    let running: FxHashMap<&UnitId, &UnitRow> = overview
        .units
        .iter()
        .filter(|row| row.summary.load.processes > 0)
        .map(|row| (row.id(), row))
        .collect();
    let mut tree = SliceTree::new(inquiry, running.values().copied());

    let mut rows = Vec::new();
    let mut stack = vec![(UnitId::root_slice(), 0)];
    while let Some((unit, depth)) = stack.pop() {
        let children = tree.take_children(&unit, sorting);
        let tone = if children.is_empty() { Tone::Plain } else { Tone::Strong };
        let mut row = load_cells(inquiry.host, &unit, depth, tree.load(&unit), tone);
        row.push(match running.get(&unit) {
            Some(unit_row) => cell(unit_row.note.tone, &unit_row.note.text),
            None => cell(Tone::Plain, ""),
        });
        rows.push(row);
        // The children are pushed in reverse, so that the first child is the next row.
        stack.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
    }
    table(&["UNIT", ">PROCS", ">CPU", ">MEM", ""], rows, /* indent */ 0, /* gap */ 2)
}

fn load_cells(host: &Host, unit: &UnitId, depth: usize, load: Load, tone: Tone) -> Vec<Cell> {
    vec![
        cell(tone, "  ".repeat(depth) + &words::truncate(unit.name(), MAX_NAME_WIDTH)),
        cell(tone, load.processes),
        cell(tone, format_cpu(host, load.cpu_percent)),
        cell(tone, format_memory(load.memory_bytes)),
    ]
}

/// The running units and all the slices above them.
#[derive(Default)]
struct SliceTree {
    children: BTreeMap<UnitId, BTreeSet<UnitId>>,
    /// The load of each unit together with everything below it.
    loads: FxHashMap<UnitId, Load>,
}

impl SliceTree {
    fn new<'a>(inquiry: &Inquiry, running: impl Iterator<Item = &'a UnitRow>) -> Self {
        let required = required_slices(inquiry);
        let mut tree = Self::default();
        // Walk up from each running unit to the root, and add the unit's load at every level.
        for row in running {
            let mut next = Some(row.id().clone());
            while let Some(unit) = next {
                next = parent_unit(inquiry, &required, &unit);
                if let Some(parent) = &next {
                    tree.children.entry(parent.clone()).or_default().insert(unit.clone());
                }
                let load = tree.loads.entry(unit).or_default();
                *load = load.plus(row.summary.load);
            }
        }
        tree
    }

    fn load(&self, unit: &UnitId) -> Load {
        self.loads.get(unit).copied().unwrap_or_default()
    }

    /// Removes and returns the units directly below `unit`. The natural order is by name.
    fn take_children(&mut self, unit: &UnitId, sorting: Sorting) -> Vec<UnitId> {
        let mut children = Vec::from_iter(self.children.remove(unit).unwrap_or_default());
        children
            .sort_by(|a, b| sorting.compare((self.load(a), a.name()), (self.load(b), b.name())));
        children
    }
}

fn required_slices<'h>(inquiry: &Inquiry<'h>) -> RequiredSlices<'h> {
    let mut required = RequiredSlices::default();
    for slice in inquiry.host.units.values() {
        if slice.id.kind() == UnitKind::Slice
            && slice.state.get().is_some()
            && let Some(dependencies) = inquiry.dependencies(&slice.id)
        {
            for unit in dependencies.units(Edge::RequiredBy) {
                required.entry(unit).or_default().push(&slice.id);
            }
        }
    }
    required
}

/// Returns the unit that `unit` is listed under, or `None` for the root of the tree.
///
/// The service of a user's manager takes the place of that manager's root slice.
fn parent_unit(inquiry: &Inquiry, required: &RequiredSlices, unit: &UnitId) -> Option<UnitId> {
    if *unit == UnitId::root_slice() {
        return None;
    }
    let slice = if unit.kind() == UnitKind::Slice {
        // The parent of a-b.slice is a.slice.
        let prefix = unit.stem().rsplit_once('-').map(|(prefix, _)| prefix);
        prefix.and_then(|prefix| UnitId::new(unit.manager, &format!("{prefix}.slice")))
    } else if let Some([only]) = required.get(unit).map(Vec::as_slice) {
        // A unit that requires only one slice must be in it, so its Slice= need not be read.
        Some((*only).clone())
    } else {
        // If Slice= cannot be read, the unit is listed directly under its manager.
        inquiry.ignoring_gaps(|| inquiry.setup(unit)).and_then(|setup| setup.slice.clone())
    };
    // "-.slice" is the root slice of the unit's own manager, which may be a user's.
    match slice {
        Some(slice) if slice.stem() != "-" => Some(slice),
        _ => Some(unit.manager.service().unwrap_or_else(UnitId::root_slice)),
    }
}
