//! An analysis's view of a `Host`. Asking for a fact that is missing records what to read, or a gap.

use std::cell::RefCell;
use std::fmt::Display;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{Cache, GapLog};
use super::gap::{self, Gap, GapReason, GapSubject, Unread};
use super::holders::Holders;
use super::roles::{ProcessTree, Role};
use crate::host::{
    self, Behaviour, Fact, FileInfo, Host, JournalEntry, JournalExcerpt, JournalTopic, Manager,
    ManagerInfo, Need, Pid, ProcessFact, ReadError, Stat, State, Unit, UnitFact, UnitId,
};
use crate::text::{Text, words};

pub(super) type LedUnits<'h> = FxHashMap<Pid, (&'h UnitId, Role)>;

pub struct Inquiry<'h> {
    pub host: &'h Host,
    /// False for a snapshot, where what has not been read never will be.
    can_read: bool,
    needs: RefCell<FxHashSet<Need>>,
    pub(super) ledger: RefCell<GapLog>,
    pub(super) leaders: Cache<Manager, LedUnits<'h>>,
    pub(super) triggers: Cache<Manager, FxHashMap<&'h UnitId, Vec<&'h UnitId>>>,
    pub(super) busy: Cache<Manager, Vec<&'h UnitId>>,
    pub(super) failures: Cache<Manager, bool>,
    pub(super) trees: Cache<UnitId, ProcessTree>,
    pub(super) holders: Cache<(), Holders<'h>>,
}

macro_rules! unit_accessors {
    ($($field:ident: $kind:ident($type:ty) $name:literal, $lifetime:ident, $is_saved:ident;)*) => {$(
        pub fn $field(&self, id: &UnitId) -> Option<&'h $type> {
            let unit = self.unit(id)?;
            self.take(Some(&unit.$field), || Need::Unit(UnitFact::$kind, unit.id.clone()))
        }
    )*};
}

macro_rules! process_accessors {
    ($($field:ident: $kind:ident($type:ty) $name:literal, $lifetime:ident;)*) => {$(
        pub fn $field(&self, pid: Pid) -> Option<&'h $type> {
            self.take(Some(&self.host.process(pid)?.$field), || Need::Process(ProcessFact::$kind, pid))
        }
    )*};
}

impl<'h> Inquiry<'h> {
    pub fn new(host: &'h Host, can_read: bool) -> Self {
        let inquiry = Self {
            host,
            can_read,
            needs: RefCell::default(),
            ledger: RefCell::default(),
            leaders: RefCell::default(),
            triggers: RefCell::default(),
            busy: RefCell::default(),
            failures: RefCell::default(),
            trees: RefCell::default(),
            holders: RefCell::default(),
        };
        inquiry.require_the_process_list();
        inquiry
    }

    host::unit_facts!(unit_accessors);
    host::process_facts!(process_accessors);

    pub fn require_the_process_list(&self) {
        for why in &self.host.gaps {
            self.note(&Gap {
                about: GapSubject::ProcessList,
                why: GapReason::Failed(ReadError::Other(why.clone())),
            });
        }
    }

    /// For an answer that goes by who is whose child, or by a name: an unreadable process could be anybody's.
    pub fn require_every_stat(&self) {
        for pid in self.host.unplaced() {
            self.stat(*pid);
        }
    }

    pub fn stat(&self, pid: Pid) -> Option<&'h Stat> {
        self.take_read(&self.host.process(pid)?.stat, || GapSubject::Stat(pid))
    }

    pub fn manager(&self, manager: Manager) -> Option<&'h ManagerInfo> {
        if let Some(service) = manager.service() {
            // Its MainPID is how the manager's socket is checked.
            self.optional(|| self.run(&service));
            let service = self.host.unit(&service);
            if service.is_some_and(|unit| {
                self.can_read && unit.state.get().is_some() && !unit.run.is_read()
            }) {
                return None;
            }
        }
        let info = self.take(self.host.managers.get(&manager), || Need::Manager(manager))?;
        if let Some(since) = info.stale_since {
            let silence = Duration::from_secs(self.host.clock.since(since).as_secs());
            self.note(&Gap {
                about: GapSubject::Fact(Need::Manager(manager)),
                why: GapReason::SilentFor(silence),
            });
        }
        Some(info)
    }

    pub fn behaviour(&self, manager: Manager) -> Option<Behaviour> {
        Some(Behaviour::of(&self.host.machine, self.manager(manager)?))
    }

    /// The unit that the name stands for, if its state is known.
    pub fn unit(&self, id: &UnitId) -> Option<&'h Unit> {
        self.manager(id.manager)?;
        let listed = self.host.unit(id).filter(|unit| unit.state.is_read());
        let unit = listed.or_else(|| self.host.unit(self.look_up(id)??))?;
        self.take_read(&unit.state, || GapSubject::Fact(Need::Lookup(unit.id.clone())))?;
        Some(unit)
    }

    pub fn state(&self, id: &UnitId) -> Option<&'h State> {
        self.unit(id)?.state.get()
    }

    /// For a pass over all units, which must not load those that the manager has not listed.
    pub fn listed_state(&self, unit: &'h Unit) -> Option<&'h State> {
        unit.state.is_read().then(|| {
            self.take_read(&unit.state, || GapSubject::Fact(Need::Lookup(unit.id.clone())))
        })?
    }

    /// `leaders` for such a pass, without finding the unit again. A snapshot has only the whole run.
    pub(super) fn listed_leaders(&self, unit: &'h Unit) -> Option<host::Leaders> {
        let need = |fact| move || Need::Unit(fact, unit.id.clone());
        if unit.run.is_read() || !self.can_read {
            self.take(Some(&unit.run), need(UnitFact::Run)).map(host::Run::leaders)
        } else {
            self.take(Some(&unit.leaders), need(UnitFact::Leaders)).copied()
        }
    }

    /// Whether systemd says that there is no such unit. That is knowledge, unlike a state that cannot be read.
    pub fn is_absent(&self, id: &UnitId) -> bool {
        self.host.unit(id).is_none_or(|unit| !unit.state.is_read())
            && self.look_up(id) == Some(None)
    }

    /// `Some(None)` if systemd knows no such unit.
    pub fn look_up(&self, name: &UnitId) -> Option<Option<&'h UnitId>> {
        self.take(self.host.aliases.get(name), || Need::Lookup(name.clone())).map(Option::as_ref)
    }

    pub fn catalog(&self, manager: Manager) -> Option<&'h Vec<UnitId>> {
        self.take(self.host.catalogs.get(&manager), || Need::Catalog(manager))
    }

    pub fn boot(&self, manager: Manager) -> Option<&'h host::Boot> {
        self.manager(manager)?;
        self.take(self.host.boots.get(&manager), || Need::Boot(manager))
    }

    pub fn ipc_owners(&self) -> Option<&'h host::IpcOwners> {
        self.take(Some(&self.host.ipc_owners), || Need::IpcOwners)
    }

    pub fn default_limits(&self) -> Option<&'h host::ResourceLimits> {
        self.take(Some(&self.host.default_limits), || Need::DefaultLimits)
    }

    pub fn file(&self, path: &Text) -> Option<&'h Option<FileInfo>> {
        self.take(self.host.files.get(path), || Need::File(path.clone()))
    }

    pub fn policy_forbids_starts(&self) -> Option<bool> {
        self.take(Some(&self.host.policy_forbids_starts), || Need::Policy).copied()
    }

    pub fn logins(&self) -> Option<&'h host::Logins> {
        self.take(Some(&self.host.logins), || Need::Logins)
    }

    pub fn logout_policy(&self) -> Option<&'h host::LogoutPolicy> {
        self.take(Some(&self.host.logout_policy), || Need::LogoutPolicy)
    }

    /// Oldest first. There may be entries of other topics among them, since a snapshot has one excerpt for all.
    pub fn journal(&self, topic: JournalTopic) -> Option<&'h JournalExcerpt> {
        let is_saved = !self.can_read && !self.host.journal.contains_key(&topic);
        let topic = if is_saved { JournalTopic::Recent } else { topic };
        let excerpt = self.take(self.host.journal.get(&topic), || Need::Journal(topic.clone()))?;
        if let Some(why) = &excerpt.failure {
            self.note(&Gap {
                about: GapSubject::Fact(Need::Journal(topic)),
                why: GapReason::Failed(why.clone()),
            });
        }
        Some(excerpt)
    }

    pub fn entries(&self, topic: JournalTopic) -> &'h [JournalEntry] {
        self.journal(topic).map_or(&[], |excerpt| &excerpt.entries)
    }

    /// The result of a condition's or an account's test. One that is beyond unitscope has none, and is no gap.
    pub fn test_of(&self, unit: &UnitId, line: &dyn Display, test: &Fact<bool>) -> Option<bool> {
        if test.failure().is_some_and(ReadError::is_beyond_unitscope) {
            return None;
        }
        self.take_read(test, || GapSubject::Line(unit.clone(), line.to_string().into())).copied()
    }

    /// Has the command lines read, so that the `Host` alone can name these processes later.
    pub fn prefetch_names(&self, pids: impl IntoIterator<Item = Pid>) {
        for pid in pids {
            self.optional(|| self.command(pid));
        }
    }

    pub fn program(&self, pid: Pid) -> Text {
        self.prefetch_names([pid]);
        self.host.program(pid)
    }

    pub fn name(&self, pid: Pid) -> String {
        self.prefetch_names([pid]);
        self.host.name(pid)
    }

    pub fn label(&self, pid: Pid) -> String {
        self.prefetch_names([pid]);
        self.host.label(pid)
    }

    pub fn labels(&self, pids: &[Pid]) -> String {
        words::list_of(pids.len(), pids.iter().map(|pid| self.label(*pid)))
    }

    /// For a sentence that has to name each one, as far as anybody would read on.
    pub fn all_labels(&self, pids: &[Pid]) -> String {
        const MOST: usize = 12;
        let mut labels: Vec<String> = pids.iter().take(MOST).map(|pid| self.label(*pid)).collect();
        labels.extend((pids.len() > MOST).then(|| format!("{} more", pids.len() - MOST)));
        words::every(&labels)
    }

    /// The process and its descendants, parents first, without entering those that `follow` rejects.
    pub fn subtree(&self, root: Pid, mut follow: impl FnMut(Pid) -> bool) -> Vec<Pid> {
        let mut found = vec![root];
        let mut next = 0;
        while let Some(parent) = found.get(next).copied() {
            found.extend(
                self.host
                    .children(parent)
                    .iter()
                    .filter(|child| **child != root && follow(**child)),
            );
            next += 1;
        }
        found
    }

    /// Whether everything asked for so far has been read, so that the answer will not be thrown away.
    pub fn is_settled(&self) -> bool {
        self.needs.borrow().is_empty()
    }

    pub fn finish(self) -> (FxHashSet<Need>, Vec<Unread>) {
        (self.needs.into_inner(), gap::summarize(&self.ledger.into_inner().gaps))
    }

    /// For a fact that comes with a scan or inside another, so that asking cannot have it read.
    pub fn take_read<'f, T>(
        &self,
        fact: &'f Fact<T>,
        about: impl FnOnce() -> GapSubject,
    ) -> Option<&'f T> {
        let why = match fact.outcome() {
            Some(Ok(value)) => return Some(value),
            Some(Err(error)) => GapReason::Failed(error.clone()),
            None => GapReason::NotRecorded,
        };
        self.note(&Gap { about: about(), why });
        None
    }

    fn take<T>(&self, fact: Option<&'h Fact<T>>, need: impl FnOnce() -> Need) -> Option<&'h T> {
        match fact.filter(|fact| fact.is_read()) {
            Some(fact) => return self.take_read(fact, || GapSubject::Fact(need())),
            None if self.can_read => _ = self.needs.borrow_mut().insert(need()),
            None => {
                self.note(&Gap { about: GapSubject::Fact(need()), why: GapReason::NotRecorded });
            }
        }
        None
    }
}
