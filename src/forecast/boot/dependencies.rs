//! Which of one manager's units a boot pulls in, and which it leaves to be started on demand.
//!
//! A boot is one large transaction, but `transaction` cannot build it: that module goes by the
//! loaded units and their present states, while a boot goes by the links and files that last on
//! disk. A file or link is "lasting" if a reboot keeps it, unlike those under /run.

use rustc_hash::{FxHashMap, FxHashSet};

use super::verdict::BootActivator;
use crate::forecast::{edges, transaction};
use crate::host::known_programs::LOGIN_UNITS;
use crate::host::{Boot, Edge, Link, Manager, UnitId, UnitKind, outlasts_reboot};
use crate::query::Inquiry;

/// The units of one manager that start at boot or on demand.
pub(super) struct BootDependencies<'h> {
    /// What the boot will find on disk.
    pub disk: &'h Boot,
    /// The units that the boot pulls in, including those that will not load.
    pub at_boot: FxHashSet<&'h UnitId>,
    /// The other units that are started when a service that runs now is next needed.
    pub on_demand: FxHashMap<&'h UnitId, BootActivator>,
    /// The links in each unit's `.wants` and similar directories, under any of the unit's names.
    links: FxHashMap<&'h UnitId, Vec<&'h Link>>,
}

impl<'h> BootDependencies<'h> {
    /// Follows the dependencies from default.target. Returns `None` if the disk has not been read.
    pub fn find(inquiry: &Inquiry<'h>, manager: Manager) -> Option<Self> {
        let disk = inquiry.boot(manager)?;
        let mut links: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for link in &disk.links {
            if let Some(from) = resolve_alias(inquiry, &link.from) {
                links.entry(from).or_default().push(link);
            }
        }
        let mut boot =
            Self { disk, at_boot: FxHashSet::default(), on_demand: FxHashMap::default(), links };
        let target = disk.target.as_ref().and_then(|target| resolve_alias(inquiry, target));
        boot.at_boot = boot.reachable_from(inquiry, Vec::from_iter(target));

        // These units are up now although default.target does not pull them in.
        let unexplained: Vec<&UnitId> = inquiry
            .host
            .sorted_units()
            .into_iter()
            .filter(|unit| unit.id.manager == manager && unit.id.kind().is_expected_to_run())
            .filter(|unit| inquiry.listed_state(unit).is_some_and(|state| !state.active.is_down()))
            .map(|unit| &unit.id)
            .filter(|unit| !boot.at_boot.contains(unit))
            .collect();
        boot.add_wanted_by_devices(inquiry, &unexplained);
        for unit in unexplained {
            boot.add_on_demand(inquiry, unit);
        }
        Some(boot)
    }

    /// Returns whether the unit can be loaded after a reboot. Slices, devices and some mounts need
    /// no file.
    pub fn will_load(&self, unit: &UnitId) -> bool {
        let needs_file = unit.kind().is_expected_to_run() || unit.kind() == UnitKind::Target;
        !self.disk.is_masked(unit) && (!needs_file || self.disk.has_unit_file(unit))
    }

    /// Adds what is pulled in by the present devices that want one of the `running` units. udev
    /// asks for those units when it finds the device again.
    fn add_wanted_by_devices(&mut self, inquiry: &Inquiry<'h>, running: &[&UnitId]) {
        let devices = running
            .iter()
            .flat_map(|unit| edges::targets(inquiry, unit, Edge::WantedBy))
            .filter(|wanting| wanting.kind() == UnitKind::Device && inquiry.is_running(wanting));
        let pulled_in = self.reachable_from(inquiry, devices.collect());
        self.at_boot.extend(pulled_in);
    }

    /// Adds the unit, and all that it pulls in, if something starts it on demand.
    fn add_on_demand(&mut self, inquiry: &Inquiry<'h>, unit: &'h UnitId) {
        let Some(activator) = self.activator(inquiry, unit) else {
            return;
        };
        for pulled_in in self.reachable_from(inquiry, vec![unit]) {
            self.on_demand.entry(pulled_in).or_insert_with(|| BootActivator::Unit(unit.clone()));
        }
        self.on_demand.insert(unit, activator);
    }

    /// Returns what starts a service on demand, if the boot itself does not pull it in.
    fn activator(&self, inquiry: &Inquiry, unit: &UnitId) -> Option<BootActivator> {
        if self.at_boot.contains(unit) || unit.kind() != UnitKind::Service {
            return None;
        }
        for trigger in inquiry.dependencies(unit)?.units(Edge::TriggeredBy) {
            if self.at_boot.contains(trigger) && self.will_load(trigger) {
                return Some(BootActivator::Unit(trigger.clone()));
            }
        }
        if unit.manager == Manager::System && LOGIN_UNITS.contains(unit.name()) {
            return Some(BootActivator::Login);
        }
        if inquiry.start_settings(unit)?.bus_activated { Some(BootActivator::Bus) } else { None }
    }

    /// Returns the `pending` units and all that they pull in, without those in `at_boot` already.
    fn reachable_from(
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

    /// Returns the units that a start of `unit` pulls in directly after a reboot.
    fn pulled_in_by(&self, inquiry: &Inquiry<'h>, unit: &UnitId) -> Vec<&'h UnitId> {
        let lasting = self.link_targets(inquiry, unit, |link| link.is_persistent);
        let volatile = self.link_targets(inquiry, unit, |link| !link.is_persistent);
        let mut pulled_in: Vec<&UnitId> = lasting.iter().copied().collect();
        for loaded in inquiry.dependencies(unit).into_iter().flat_map(transaction::pulled_in_units)
        {
            // A loaded dependency is assumed to return, with two exceptions that need a line in a
            // lasting unit file. One comes from a link that does not last. The other is that of a
            // target, to which systemd adds no such dependency by itself.
            let needs_line = volatile.contains(loaded)
                || (unit.kind() == UnitKind::Target && loaded.kind() != UnitKind::Slice);
            if !lasting.contains(loaded) && (!needs_line || has_lasting_line(inquiry, unit, loaded))
            {
                pulled_in.push(loaded);
            }
        }
        pulled_in
    }

    /// Returns the units that the chosen links of `unit` lead to.
    fn link_targets(
        &self,
        inquiry: &Inquiry<'h>,
        unit: &UnitId,
        is_chosen: fn(&Link) -> bool,
    ) -> FxHashSet<&'h UnitId> {
        let links = self.links.get(unit).into_iter().flatten().filter(|link| is_chosen(link));
        links.filter_map(|link| resolve_alias(inquiry, &link.to)).collect()
    }
}

/// Returns the unit that a name stands for, or `None` for a template or an unknown name.
fn resolve_alias<'h>(inquiry: &Inquiry<'h>, name: &UnitId) -> Option<&'h UnitId> {
    if name.is_template() {
        return None;
    }
    inquiry.unit(name).map(|unit| &unit.id)
}

/// Returns whether a file of `unit` that outlasts a reboot has a line that pulls `dependency` in. A
/// name with a `%` specifier is matched by the part before the specifier.
fn has_lasting_line(inquiry: &Inquiry, unit: &UnitId, dependency: &UnitId) -> bool {
    let files = inquiry.files(unit).into_iter().flat_map(|files| &files.files);
    let mut names =
        files.filter(|file| outlasts_reboot(&file.path)).flat_map(|file| &file.pulls_in);
    names.any(|name| match name.as_str().split_once('%') {
        Some((prefix, _)) => dependency.name().starts_with(prefix),
        None => UnitId::new(unit.manager, name.as_str())
            .is_some_and(|name| resolve_alias(inquiry, &name) == Some(dependency)),
    })
}
