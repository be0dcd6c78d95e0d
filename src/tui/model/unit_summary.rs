//! What the list of units shows of one unit and its processes, and how long that summary holds. A
//! stray is an orphan (a process in a service's cgroup that no longer descends from the main
//! process) or a leftover (a process that remains from an earlier run of its unit).
//!
//! A summary is kept from one refresh to the next while nothing that it was made from has changed.
//! The host holds each unit and process in an `Arc` and copies it on write, so an unchanged address
//! means an unchanged value.

use std::sync::{Arc, Weak};

use super::load::Load;
use crate::host::{Host, Pid, Process, Unit, UnitId};
use crate::query::detachment::{self, Detachment};
use crate::query::roles::Role;
use crate::query::{Inquiry, orphans, program_behaviour};
use crate::tree::unit_view::{self, Activity, UnitView};

/// The process at the root of a tree of orphans or of leftovers.
#[derive(Clone, Debug)]
pub struct Stray {
    pub pid: Pid,
    pub unit: UnitId,
    /// Whether the process is an orphan or a leftover.
    pub role: Role,
    /// How the process left its parent, as with nohup.
    pub detachment: Detachment,
    /// Whether the program is meant to outlive whatever started it, as a tmux server is.
    pub is_by_design: bool,
}

/// Returns how many of the strays have the role, not counting those that are strays by design.
pub fn count_unintended(strays: &[Stray], role: Role) -> usize {
    strays.iter().filter(|stray| stray.role == role && !stray.is_by_design).count()
}

/// A unit's state, processes, strays and load.
#[derive(Debug)]
pub struct UnitSummary {
    pub view: UnitView,
    pub strays: Vec<Stray>,
    pub load: Load,
    /// Everything that the summary depends on. `None` if the summary must not be kept.
    inputs: Option<Inputs>,
}

impl UnitSummary {
    /// Summarises a unit.
    ///
    /// `foreign_leader_units` are the units that hold the main or control process of another unit.
    /// The roles of their processes depend on that other unit, so their summaries are never kept.
    pub fn new(inquiry: &Inquiry, id: &UnitId, foreign_leader_units: &[&UnitId]) -> Self {
        let view = unit_view::unit_view(inquiry, id);
        let strays = orphans::orphan_and_leftover_roots(inquiry, id)
            .into_iter()
            .map(|root| Stray {
                pid: root.pid,
                unit: view.id.clone(),
                role: root.role,
                detachment: detachment::how_started(inquiry, root.pid).0,
                is_by_design: program_behaviour::survives_by_design(inquiry, root.pid).is_some(),
            })
            .collect();
        let inputs = if foreign_leader_units.contains(&id) {
            None
        } else {
            Inputs::collect(inquiry.host, &view)
        };
        Self { view, strays, load: Load::of_unit(inquiry.host, id), inputs }
    }

    /// Returns whether the unit and all its processes are as they were when the summary was made.
    pub fn is_current(&self, host: &Host) -> bool {
        let Some(inputs) = &self.inputs else {
            return false;
        };
        let mut members = self.view.members.iter().zip(&inputs.processes);
        is_same_allocation(host.units.get(&self.view.id), &inputs.unit)
            && members.all(|(member, old)| is_same_allocation(host.processes.get(&member.pid), old))
    }
}

/// The unit and the processes that a summary was made from. A `Weak` keeps its address from being
/// reused by another value.
#[derive(Debug)]
struct Inputs {
    unit: Weak<Unit>,
    /// In the order of the view's members.
    processes: Vec<Weak<Process>>,
}

impl Inputs {
    /// Returns `None` if the view may depend on more than the unit and its own processes: on the
    /// clock, as for a unit that is not running, or on a parent process in another unit.
    fn collect(host: &Host, view: &UnitView) -> Option<Self> {
        if view.activity != Activity::Running || view.members.is_empty() {
            return None;
        }
        let unit = host.units.get(&view.id)?;
        // `unit.members` is sorted.
        let is_member = |pid: Pid| unit.members.binary_search(&pid).is_ok();

        let mut processes = Vec::with_capacity(view.members.len());
        for member in &view.members {
            let process = host.processes.get(&member.pid)?;
            let parent = process.ppid()?;
            // A parent of 1 (systemd) or 0 (none) does not count as a parent in another unit.
            if !is_member(member.pid) || (parent > 1 && !is_member(parent)) {
                return None;
            }
            processes.push(Arc::downgrade(process));
        }
        Some(Self { unit: Arc::downgrade(unit), processes })
    }
}

fn is_same_allocation<T>(current: Option<&Arc<T>>, old: &Weak<T>) -> bool {
    current.is_some_and(|current| std::ptr::eq(Arc::as_ptr(current), old.as_ptr()))
}
