//! Every unit and every orphan of the host, in the order of who needs attention.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::findings_cache::Marks;
use super::notes::{Note, note};
use crate::host::{Host, Pid, Process, Unit, UnitId};
use crate::output::doc::Tone;
use crate::query::Inquiry;
use crate::query::activity;
use crate::query::activity::{Activity, UnitView};
use crate::query::known_programs;
use crate::query::roles::Role;
use crate::query::strays;
use crate::query::strays::Detachment;

#[derive(Clone, Debug)]
pub struct Stray {
    pub pid: Pid,
    pub unit: UnitId,
    pub role: Role,
    pub how: Detachment,
    pub is_by_design: bool,
}

/// What some processes use, together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub processes: usize,
    pub cpu_percent: f32,
    pub memory: u64,
}

impl Load {
    pub fn of(host: &Host, pids: impl IntoIterator<Item = Pid>) -> Self {
        let of_one = |process: &Process| Self {
            processes: 1,
            cpu_percent: process.cpu_percent.unwrap_or(0.0),
            memory: process.stat.get().map_or(0, |stat| stat.resident_bytes),
        };
        pids.into_iter()
            .filter_map(|pid| host.process(pid))
            .map(of_one)
            .fold(Self::default(), Self::plus)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            processes: self.processes + other.processes,
            cpu_percent: self.cpu_percent + other.cpu_percent,
            memory: self.memory.saturating_add(other.memory),
        }
    }

    /// By its cgroup's own count where there is one. The memory of a moved process stays charged to its old unit.
    fn of_unit(host: &Host, id: &UnitId) -> Self {
        let summed = Self::of(host, host.members(id).iter().copied());
        let usage = host.unit(id).map(|unit| unit.usage).unwrap_or_default();
        let was_moved_into = host.known_rescues().any(|rescue| rescue.scope == *id);
        Self {
            cpu_percent: usage.cpu_percent.unwrap_or(summed.cpu_percent),
            memory: usage.memory.filter(|_| !was_moved_into).unwrap_or(summed.memory),
            ..summed
        }
    }
}

/// What is worked out from a unit and its processes.
#[derive(Debug)]
pub struct Summary {
    pub view: UnitView,
    pub strays: Vec<Stray>,
    pub load: Load,
    /// All that it depends on, if that is known. Any change to one of these gives it a new address.
    inputs: Option<(Weak<Unit>, Vec<Weak<Process>>)>,
}

impl Summary {
    fn of(inquiry: &Inquiry, id: &UnitId, hosts_a_foreign_leader: bool) -> Self {
        let view = activity::view(inquiry, id);
        let stray = |pid, role| Stray {
            pid,
            unit: view.id.clone(),
            role,
            how: strays::how_started(inquiry, pid).0,
            is_by_design: known_programs::survives_by_design(inquiry, pid).is_some(),
        };
        let strays = strays::stray_roots(inquiry, id).into_iter();
        Self {
            strays: strays.map(|root| stray(root.pid, root.role)).collect(),
            load: Load::of_unit(inquiry.host, id),
            inputs: inputs_of(inquiry.host, &view).filter(|_| !hosts_a_foreign_leader),
            view,
        }
    }

    fn still_holds(&self, host: &Host) -> bool {
        self.inputs.as_ref().is_some_and(|(unit, processes)| {
            let mut members = self.view.members.iter().zip(processes);
            is_same(host.units.get(&self.view.id), unit)
                && members
                    .all(|(member, process)| is_same(host.processes.get(&member.pid), process))
        })
    }
}

fn is_same<T>(now: Option<&Arc<T>>, then: &Weak<T>) -> bool {
    now.is_some_and(|now| std::ptr::eq(Arc::as_ptr(now), then.as_ptr()))
}

/// `None` unless the view goes by the unit and its own processes alone, and not by the clock or an ancestor elsewhere.
fn inputs_of(host: &Host, view: &UnitView) -> Option<(Weak<Unit>, Vec<Weak<Process>>)> {
    let unit = host.units.get(&view.id)?;
    let is_own = |pid: Pid| unit.members.binary_search(&pid).is_ok();
    let input = |pid: Pid| {
        let process = host.processes.get(&pid)?;
        let parent = process.ppid()?;
        (is_own(pid) && (parent <= 1 || is_own(parent))).then(|| Arc::downgrade(process))
    };
    let processes: Option<Vec<_>> = view.members.iter().map(|member| input(member.pid)).collect();
    (view.activity == Activity::Running && !view.members.is_empty())
        .then_some((Arc::downgrade(unit), processes?))
}

#[derive(Debug)]
pub struct UnitRow {
    pub summary: Arc<Summary>,
    pub note: Note,
}

impl UnitRow {
    pub fn view(&self) -> &UnitView {
        &self.summary.view
    }

    pub fn id(&self) -> &UnitId {
        &self.summary.view.id
    }

    /// Any such process may be an orphan.
    pub fn has_unknown_roles(&self) -> bool {
        let mut members = self.view().members.iter();
        members.any(|member| member.role == Role::Unknown)
    }

    pub fn is_worth_listing(&self) -> bool {
        self.view().has_something_to_show() || self.note.tone != Tone::Dim
    }
}

#[derive(Debug, Default)]
pub struct Overview {
    pub units: Vec<UnitRow>,
    pub strays: Vec<Stray>,
}

impl Overview {
    /// Of a host of which only this unit's processes have been read.
    pub fn preview(inquiry: &Inquiry, unit: &UnitId) -> Self {
        let row =
            UnitRow { summary: Arc::new(Summary::of(inquiry, unit, false)), note: Note::default() };
        Self { units: vec![row], strays: Vec::new() }
    }

    /// Asks for what the units without a process need anew in each refresh, which saves `next` its passes over all units.
    pub fn prefetch(&self, inquiry: &Inquiry) {
        let empty = self.units.iter().filter(|row| row.summary.load.processes == 0);
        let still_listed = empty.map(UnitRow::id).filter(|id| inquiry.host.unit(id).is_some());
        activity::is_ready_to_view(inquiry, &still_listed.collect::<Vec<_>>());
    }

    /// The overview that follows this one. `marks` gives what is known of a unit's findings.
    pub fn next(
        &self,
        inquiry: &Inquiry,
        pinned: Option<&UnitId>,
        marks: &dyn Fn(&UnitId) -> Option<Marks>,
    ) -> Self {
        let mut listed = inquiry.listed_units();
        listed.extend(
            pinned
                .filter(|pinned| !listed.contains(pinned))
                .map(|pinned| inquiry.host.unit(pinned).map_or(pinned, |unit| &unit.id)),
        );
        let hosts = inquiry.hosts_of_foreign_leaders();
        let summaries = self.units.iter().map(|row| &row.summary);
        let kept: FxHashMap<&UnitId, &Arc<Summary>> = summaries
            .filter(|summary| {
                summary.still_holds(inquiry.host) && !hosts.contains(&&summary.view.id)
            })
            .map(|summary| (&summary.view.id, summary))
            .collect();
        let changed: Vec<&UnitId> =
            listed.iter().copied().filter(|id| !kept.contains_key(id)).collect();
        if !activity::is_ready_to_view(inquiry, &changed) {
            return Self::default();
        }
        let row = |id: &UnitId| {
            let summary = kept.get(id).map_or_else(
                || Arc::new(Summary::of(inquiry, id, hosts.contains(&id))),
                |summary| Arc::clone(summary),
            );
            UnitRow { note: note(inquiry.host, &summary, marks(id)), summary }
        };
        let mut units: Vec<UnitRow> = listed.into_iter().map(row).collect();
        units.sort_by_key(|row| row.note.rank);
        let strays = units.iter().flat_map(|row| &row.summary.strays).cloned().collect();
        Self { units, strays }
    }
}
