//! The methods with which an analysis asks an [`Inquiry`] for each kind of *fact*, which is a value
//! of the host that is read on demand.
//!
//! A method returns `None` if its fact is not known. It has then recorded a *need*, so that the
//! fact is read and the analysis is run again, or a *gap*, so that the answer is reported as
//! incomplete. A unit or process that does not exist also gives `None`, and is no gap.

use std::fmt::Display;
use std::time::Duration;

use super::gap::{Gap, GapReason, GapSubject};
use super::inquiry::Inquiry;
use crate::host::known_programs::OCI_MONITORS;
use crate::host::{
    self, Behaviour, Boot, Container, ContainerCommand, DatedFile, Fact, FileInfo, FileSearch,
    IpcOwners, JournalEntry, JournalExcerpt, JournalTopic, Logins, LogoutPolicy, Loss,
    MainAndControl, Manager, ManagerInfo, Need, PackageChange, Pid, ProcessFact, ReadError,
    ResourceLimits, Run, SearchKind, Stat, State, Unit, UnitFact, UnitId,
};
use crate::text::Text;

/// Declares a method for each row of the table of unit facts in `host/fact_table.rs`, such as
/// `inquiry.run(unit)`.
macro_rules! unit_accessors {
    ($($(#[$doc:meta])* $field:ident: $variant:ident($type:ty) $name:literal, $lifetime:ident, $in_snapshot:ident;)*) => {$(
        $(#[$doc])*
        pub fn $field(&self, id: &UnitId) -> Option<&'h $type> {
            let unit = self.unit(id)?;
            self.value_or_need(Some(&unit.$field), || Need::Unit(UnitFact::$variant, unit.id.clone()))
        }
    )*};
}

/// Declares a method for each row of the table of process facts, such as `inquiry.command(pid)`.
macro_rules! process_accessors {
    ($($(#[$doc:meta])* $field:ident: $variant:ident($type:ty) $name:literal, $lifetime:ident;)*) => {$(
        $(#[$doc])*
        pub fn $field(&self, pid: Pid) -> Option<&'h $type> {
            let process = self.host.process(pid)?;
            self.value_or_need(Some(&process.$field), || Need::Process(ProcessFact::$variant, pid))
        }
    )*};
}

/// Facts about processes.
impl<'h> Inquiry<'h> {
    host::process_facts!(process_accessors);

    /// Returns the process's `/proc/PID/stat`.
    pub fn stat(&self, pid: Pid) -> Option<&'h Stat> {
        self.value_or_gap(&self.host.process(pid)?.stat, || GapSubject::Stat(pid))
    }

    /// Records a gap for each process whose stat is unreadable. An answer that searches by parent
    /// or by name calls this, because such a process could have any parent and any name.
    pub fn require_every_stat(&self) {
        for pid in self.host.pids_without_stat() {
            // The read has failed, so asking for it records the gap.
            self.stat(*pid);
        }
    }
}

/// Facts about managers and their units.
impl<'h> Inquiry<'h> {
    host::unit_facts!(unit_accessors);

    /// Returns what the manager says about itself. If the manager has stopped answering, this
    /// returns its last answer and records a gap.
    pub fn manager(&self, manager: Manager) -> Option<&'h ManagerInfo> {
        if let Some(service) = manager.service() {
            // Before the collector trusts the socket of a user's manager, it compares the peer with
            // the MainPID of user@UID.service. So this pass asks only for that service's run, and a
            // later pass asks for the manager.
            self.ignoring_gaps(|| self.run(&service));
            let is_run_unread = (self.host.unit(&service))
                .is_some_and(|unit| unit.state.get().is_some() && !unit.run.is_read());
            if self.can_read && is_run_unread {
                return None;
            }
        }

        let info =
            self.value_or_need(self.host.managers.get(&manager), || Need::Manager(manager))?;
        if let Some(since) = info.stale_since {
            let silence = Duration::from_secs(self.host.clock.since(since).as_secs());
            self.record_gap(&Gap {
                subject: GapSubject::Fact(Need::Manager(manager)),
                reason: GapReason::SilentFor(silence),
            });
        }
        Some(info)
    }

    /// Returns how this manager's version of systemd behaves, where versions differ.
    pub fn behaviour(&self, manager: Manager) -> Option<Behaviour> {
        Some(Behaviour::new(&self.host.machine, self.manager(manager)?))
    }

    /// Returns the unit that the name stands for, if its state is known. An alias is followed, and
    /// a name that the manager has not listed is looked up.
    pub fn unit(&self, id: &UnitId) -> Option<&'h Unit> {
        // The manager's answer brings the list of its units.
        self.manager(id.manager)?;
        let unit = match self.host.unit(id) {
            Some(listed) if listed.state.is_read() => listed,
            _ => self.host.unit(self.look_up(id)??)?,
        };
        self.state_or_gap(unit)?;
        Some(unit)
    }

    /// Returns the state of the unit that the name stands for.
    pub fn state(&self, id: &UnitId) -> Option<&'h State> {
        self.unit(id)?.state.get()
    }

    /// Returns the unit's state if its manager has listed the unit. A loop over all units uses
    /// this, because [`Inquiry::state`] would make systemd load the units that it has not listed.
    pub fn listed_state(&self, unit: &'h Unit) -> Option<&'h State> {
        if unit.state.is_read() { self.state_or_gap(unit) } else { None }
    }

    fn state_or_gap(&self, unit: &'h Unit) -> Option<&'h State> {
        self.value_or_gap(&unit.state, || GapSubject::Fact(Need::Lookup(unit.id.clone())))
    }

    /// Returns the unit's MainPID and ControlPID, for a loop over all units. The two are part of
    /// the unit's `run`, which is used if it has been read or the host is a snapshot. Otherwise
    /// only the two PIDs are asked for, which is cheaper.
    pub(super) fn listed_main_and_control(&self, unit: &'h Unit) -> Option<MainAndControl> {
        if unit.run.is_read() || !self.can_read {
            self.value_or_need(Some(&unit.run), || Need::Unit(UnitFact::Run, unit.id.clone()))
                .map(Run::main_and_control)
        } else {
            self.value_or_need(Some(&unit.main_and_control), || {
                Need::Unit(UnitFact::MainAndControl, unit.id.clone())
            })
            .copied()
        }
    }

    /// Returns whether systemd has said that there is no such unit. A state that could not be read
    /// gives `false`.
    pub fn is_absent(&self, id: &UnitId) -> bool {
        self.host.unit(id).is_none_or(|unit| !unit.state.is_read())
            && self.look_up(id) == Some(None)
    }

    /// Asks systemd which unit a name stands for. `Some(None)` means that it knows no such unit.
    pub fn look_up(&self, name: &UnitId) -> Option<Option<&'h UnitId>> {
        self.value_or_need(self.host.aliases.get(name), || Need::Lookup(name.clone()))
            .map(Option::as_ref)
    }

    /// Returns the names of the manager's unit files.
    pub fn catalog(&self, manager: Manager) -> Option<&'h Vec<UnitId>> {
        self.value_or_need(self.host.catalogs.get(&manager), || Need::Catalog(manager))
    }

    /// Returns the unit files and links that the manager will find at the next boot.
    pub fn boot(&self, manager: Manager) -> Option<&'h Boot> {
        self.manager(manager)?;
        self.value_or_need(self.host.boots.get(&manager), || Need::Boot(manager))
    }

    /// Returns the result of `test`, which is unitscope's own test of a unit's `line`, such as
    /// whether a condition holds or an account exists. A test that unitscope has no way to make
    /// gives `None` without a gap.
    pub fn test_result(
        &self,
        unit: &UnitId,
        line: &dyn Display,
        test: &Fact<bool>,
    ) -> Option<bool> {
        if test.failure().is_some_and(ReadError::is_beyond_unitscope) {
            return None;
        }
        self.value_or_gap(test, || GapSubject::Line(unit.clone(), line.to_string().into())).copied()
    }
}

/// Facts about the whole host.
impl<'h> Inquiry<'h> {
    /// Returns the users who own shared memory, semaphores or message queues.
    pub fn ipc_owners(&self) -> Option<&'h IpcOwners> {
        self.value_or_need(Some(&self.host.ipc_owners), || Need::IpcOwners)
    }

    /// Returns the resource limits that a system service gets unless it sets its own.
    pub fn default_limits(&self) -> Option<&'h ResourceLimits> {
        self.value_or_need(Some(&self.host.default_limits), || Need::DefaultLimits)
    }

    /// Returns the daemons that the end of some other unit has taken along. Only root can read the
    /// list, and older snapshots lack it. Neither of these makes an answer incomplete.
    pub fn losses(&self) -> &'h [Loss] {
        let losses = &self.host.losses;
        if self.host.machine.reader_uid != 0 || (!self.can_read && !losses.is_read()) {
            return &[];
        }
        self.value_or_need(Some(losses), || Need::Losses).map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the package changes that were under way when a job for the unit began, at a time in
    /// microseconds since the epoch. They only add detail, so a failed read is no gap.
    pub fn package_changes(&self, at: u64, unit: &UnitId) -> &'h [PackageChange] {
        let key = (at, unit.name().into());
        let fact = self.host.package_changes.get(&key);
        let changes = self.ignoring_gaps(|| self.value_or_need(fact, || Need::PackageChanges(key)));
        changes.map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns what is at the path. `Some(None)` means that the path does not exist.
    pub fn file(&self, path: &Text) -> Option<&'h Option<FileInfo>> {
        self.value_or_need(self.host.files.get(path), || Need::File(path.clone()))
    }

    /// Returns what is at the path, or `None` if nothing is there or the path could not be read. A
    /// failed read does not make the answer incomplete.
    pub fn file_if_known(&self, path: &Text) -> Option<&'h FileInfo> {
        self.ignoring_gaps(|| self.file(path))?.as_ref()
    }

    /// Returns whether something is at the path, or `None` if the path could not be read. A failed
    /// read does not make the answer incomplete.
    pub fn is_present(&self, path: &Text) -> Option<bool> {
        self.ignoring_gaps(|| self.file(path)).map(Option::is_some)
    }

    /// Returns the file that a search finds. `Some(None)` means that it finds none. An ordinary
    /// user's lack of rights does not make the answer incomplete, and neither does a snapshot from
    /// before such searches were made.
    pub fn search(&self, kind: SearchKind, path: &Text) -> Option<Option<&'h DatedFile>> {
        let search = FileSearch { kind, path: path.clone() };
        let fact = self.host.searches.get(&search);
        if !self.can_read && self.host.searches.is_empty() {
            return None;
        }
        self.ignoring_permission_gaps(|| self.value_or_need(fact, || Need::Search(search)))
            .map(Option::as_ref)
    }

    /// Returns the running containers. Nothing is read on a host without a container's monitor.
    pub fn containers(&self) -> &'h [Container] {
        let containers = &self.host.containers;
        let has_monitors =
            || !self.host.pids_named(|it| OCI_MONITORS.contains(it.bytes())).is_empty();
        if !containers.is_read()
            && !*self.cached(&self.caches.has_container_monitors, &(), has_monitors)
        {
            return &[];
        }
        let containers = self.value_or_need(Some(containers), || Need::Containers);
        containers.map(Vec::as_slice).unwrap_or_default()
    }

    /// Returns the calls of a container engine's client in the script at the path, if a script is
    /// there. The containers must have been read before.
    pub fn script(&self, path: Text) -> &'h [ContainerCommand] {
        let commands = self.value_or_need(self.host.scripts.get(&path), || Need::Script(path));
        commands.map(Vec::as_slice).unwrap_or_default()
    }

    /// Asks for the containers, so that the `Host` alone can name them later.
    pub fn prefetch_containers(&self) {
        self.ignoring_gaps(|| self.containers());
    }

    /// Returns whether Debian's `policy-rc.d` forbids packages to start services.
    pub fn policy_forbids_starts(&self) -> Option<bool> {
        self.value_or_need(Some(&self.host.policy_forbids_starts), || Need::StartPolicy).copied()
    }

    /// Returns logind's sessions and lingering users.
    pub fn logins(&self) -> Option<&'h Logins> {
        self.value_or_need(Some(&self.host.logins), || Need::Logins)
    }

    /// Returns logind's settings for what happens at a logout.
    pub fn logout_policy(&self) -> Option<&'h LogoutPolicy> {
        self.value_or_need(Some(&self.host.logout_policy), || Need::LogoutPolicy)
    }

    /// Returns the journal's entries on the topic. An excerpt whose read ended early is returned
    /// too, with a gap.
    ///
    /// The entries still have to be filtered, because a snapshot has one excerpt, `Recent`, that
    /// stands in for all topics.
    pub fn journal(&self, topic: JournalTopic) -> Option<&'h JournalExcerpt> {
        let is_available = self.can_read || self.host.journal.contains_key(&topic);
        let topic = if is_available { topic } else { JournalTopic::Recent };
        let excerpt =
            self.value_or_need(self.host.journal.get(&topic), || Need::Journal(topic.clone()))?;
        if let Some(error) = &excerpt.failure {
            self.record_gap(&Gap {
                subject: GapSubject::Fact(Need::Journal(topic)),
                reason: GapReason::Failed(error.clone()),
            });
        }
        Some(excerpt)
    }

    /// Returns the entries in which a manager complains about its units, oldest first. A snapshot
    /// that was taken without them is still complete, and so is an answer about a user's manager,
    /// whose entries the journal need not keep.
    pub fn manager_warnings(&self, manager: Manager) -> &'h [JournalEntry] {
        let read = || self.journal_entries(JournalTopic::ManagerWarnings(manager));
        if self.can_read && manager == Manager::System { read() } else { self.ignoring_gaps(read) }
    }

    /// Returns the entries of [`Inquiry::journal`], oldest first, or none if they are not known.
    pub fn journal_entries(&self, topic: JournalTopic) -> &'h [JournalEntry] {
        self.journal(topic).map(|excerpt| excerpt.entries.as_slice()).unwrap_or_default()
    }
}
