//! Which of one manager's units a boot pulls in, and which it leaves for a socket, a timer or the bus to start.

use rustc_hash::{FxHashMap, FxHashSet};

use super::BootActivator;
use crate::host::{Boot, Edge, Link, Manager, UnitId, UnitKind, outlasts_a_reboot};
use crate::query::Inquiry;

const PULLING: [Edge; 4] = [Edge::Requires, Edge::BindsTo, Edge::Wants, Edge::Upholds];

pub(super) struct BootDependencies<'h> {
    pub boot: &'h Boot,
    /// By the unit that each is a link of, under whichever of its names.
    links: FxHashMap<&'h UnitId, Vec<&'h Link>>,
    pub at_boot: FxHashSet<&'h UnitId>,
    pub on_demand: FxHashMap<&'h UnitId, BootActivator>,
}

fn resolve<'h>(inquiry: &Inquiry<'h>, name: &UnitId) -> Option<&'h UnitId> {
    (!name.is_template()).then(|| inquiry.unit(name))?.map(|unit| &unit.id)
}

impl<'h> BootDependencies<'h> {
    pub fn of(inquiry: &Inquiry<'h>, manager: Manager) -> Option<Self> {
        let mut pulls = Self {
            boot: inquiry.boot(manager)?,
            links: FxHashMap::default(),
            at_boot: FxHashSet::default(),
            on_demand: FxHashMap::default(),
        };
        for link in &pulls.boot.links {
            if let Some(from) = resolve(inquiry, &link.from) {
                pulls.links.entry(from).or_default().push(link);
            }
        }
        let target = pulls.boot.target.as_ref().and_then(|target| resolve(inquiry, target));
        pulls.at_boot = pulls.closure(inquiry, target.into_iter().collect());
        let mut running: Vec<&UnitId> = inquiry
            .host
            .sorted_units()
            .into_iter()
            .filter(|unit| unit.id.manager == manager && unit.id.kind().is_expected_to_run())
            .filter(|unit| inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down()))
            .map(|unit| &unit.id)
            .collect();
        // udev asks for these when it finds the device again.
        running.retain(|unit| !pulls.at_boot.contains(unit));
        let wanters = running
            .iter()
            .filter_map(|unit| inquiry.dependencies(unit))
            .flat_map(|found| found.by(Edge::WantedBy));
        let devices =
            wanters.filter(|other| other.kind() == UnitKind::Device && inquiry.is_running(other));
        let by_udev = pulls.closure(inquiry, devices.collect());
        pulls.at_boot.extend(by_udev);
        for unit in running {
            if let Some(demand) = pulls.demand_for(inquiry, unit) {
                for along in pulls.closure(inquiry, vec![unit]) {
                    pulls
                        .on_demand
                        .entry(along)
                        .or_insert_with(|| BootActivator::Unit(unit.clone()));
                }
                pulls.on_demand.insert(unit, demand);
            }
        }
        Some(pulls)
    }

    fn demand_for(&self, inquiry: &Inquiry, unit: &UnitId) -> Option<BootActivator> {
        if self.at_boot.contains(unit) || unit.kind() != UnitKind::Service {
            return None;
        }
        let mut triggers = inquiry.dependencies(unit)?.by(Edge::TriggeredBy);
        let is_for_a_login = ["user@", "user-runtime-dir@", "getty@", "autovt@"]
            .iter()
            .any(|prefix| unit.name().starts_with(prefix));
        match triggers.find(|trigger| self.at_boot.contains(trigger) && self.will_load(trigger)) {
            Some(trigger) => Some(BootActivator::Unit(trigger.clone())),
            None if is_for_a_login && unit.manager == Manager::System => Some(BootActivator::Login),
            None => inquiry.start(unit)?.bus_activated.then_some(BootActivator::Bus),
        }
    }

    /// Slices, devices and some mounts need no file.
    pub fn will_load(&self, unit: &UnitId) -> bool {
        let needs_a_file = unit.kind().is_expected_to_run() || unit.kind() == UnitKind::Target;
        !self.boot.masks(unit) && (!needs_a_file || self.boot.has_a_file_for(unit))
    }

    /// Without the units that are known to be pulled in already.
    fn closure(
        &self,
        inquiry: &Inquiry<'h>,
        mut pending: Vec<&'h UnitId>,
    ) -> FxHashSet<&'h UnitId> {
        let mut reached = FxHashSet::default();
        while let Some(unit) = pending.pop() {
            if !self.at_boot.contains(unit) && reached.insert(unit) && self.will_load(unit) {
                pending.extend(self.pulled_in_by(inquiry, unit));
            }
        }
        reached
    }

    fn pulled_in_by(&self, inquiry: &Inquiry<'h>, unit: &'h UnitId) -> Vec<&'h UnitId> {
        let links = self.links.get(unit).map_or(&[][..], Vec::as_slice);
        let linked = |is_lasting: bool| -> FxHashSet<&'h UnitId> {
            let chosen = links.iter().filter(|link| link.is_lasting == is_lasting);
            chosen.filter_map(|link| resolve(inquiry, &link.to)).collect()
        };
        let (lasting, volatile) = (linked(true), linked(false));
        let loaded =
            inquiry.dependencies(unit).into_iter().flat_map(|found| found.any_of(&PULLING));
        // A target has no such dependency by itself, so it must come from a link or a line that will still be there.
        let lasts = |other: &&UnitId| {
            let is_explicit = unit.kind() == UnitKind::Target && other.kind() != UnitKind::Slice
                || volatile.contains(other);
            !lasting.contains(other) && (!is_explicit || has_a_line_for(inquiry, unit, other))
        };
        let declared: Vec<&UnitId> = loaded.map(|(_, other)| other).filter(lasts).collect();
        lasting.into_iter().chain(declared).collect()
    }
}

fn has_a_line_for(inquiry: &Inquiry, unit: &UnitId, other: &UnitId) -> bool {
    let files = inquiry.files(unit).into_iter().flat_map(|found| &found.files);
    let mut names =
        files.filter(|file| outlasts_a_reboot(&file.path)).flat_map(|file| &file.pulls_in);
    names.any(|name| match name.keyword().split_once('%') {
        Some((before_the_specifier, _)) => other.name().starts_with(before_the_specifier),
        None => UnitId::new(unit.manager, name.keyword())
            .is_some_and(|name| resolve(inquiry, &name) == Some(other)),
    })
}
