//! An analysis's view of a `Host`. Asking for a fact that is missing records what to read, or why it is unknown.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::roles::{Role, Tree};
use crate::host::{
    CommandLine, Dependencies, Descriptors, Executable, Fact, FileInfo, History, Host, Launch,
    Limits, Manager, ManagerInfo, Need, Pid, ProcessFact, Run, SignalState, Start, Stat, State,
    StopSettings, Trigger, UnitFact, UnitFiles, UnitId,
};
use crate::text::{Text, words};

/// Something that an answer depends on and that could not be read.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Unread {
    pub what: String,
    pub why: String,
}

pub(super) type Leaders<'h> = FxHashMap<Pid, (&'h UnitId, Role)>;
type PerManager<T> = RefCell<FxHashMap<Manager, Rc<T>>>;

pub struct Inquiry<'h> {
    pub host: &'h Host,
    /// False for a snapshot, where what has not been read never will be.
    can_read: bool,
    needs: RefCell<FxHashSet<Need>>,
    /// Subjects, by what about them and why.
    unread: RefCell<BTreeMap<(String, String), BTreeSet<String>>>,
    is_optional: Cell<bool>,
    pub(super) leaders: PerManager<Leaders<'h>>,
    pub(super) triggers: PerManager<FxHashMap<&'h UnitId, Vec<&'h UnitId>>>,
    pub(super) trees: RefCell<FxHashMap<UnitId, Rc<Tree>>>,
}

macro_rules! unit_facts {
    ($($field:ident: $kind:ident -> $type:ty,)*) => {$(
        pub fn $field(&self, id: &UnitId) -> Option<&'h $type> {
            self.state(id)?;
            let need = || Need::Unit(UnitFact::$kind, id.clone());
            self.take(&self.host.unit(id)?.$field, need, &UnitFact::$kind, id)
        }
    )*};
}

macro_rules! process_facts {
    ($($field:ident: $kind:ident -> $type:ty,)*) => {$(
        pub fn $field(&self, pid: Pid) -> Option<&'h $type> {
            let need = || Need::Process(ProcessFact::$kind, pid);
            self.take(&self.host.process(pid)?.$field, need, &ProcessFact::$kind, &format_args!("PID {pid}"))
        }
    )*};
}

impl<'h> Inquiry<'h> {
    pub fn new(host: &'h Host, can_read: bool) -> Self {
        let inquiry = Self {
            host,
            can_read,
            needs: RefCell::default(),
            unread: RefCell::default(),
            is_optional: Cell::new(false),
            leaders: RefCell::default(),
            triggers: RefCell::default(),
            trees: RefCell::default(),
        };
        for gap in &host.gaps {
            inquiry.note_unread(&"the list of processes", &"", &gap.to_string());
        }
        inquiry
    }

    unit_facts! {
        run: Run -> Run,
        stop_settings: StopSettings -> StopSettings,
        dependencies: Dependencies -> Dependencies,
        start: Start -> Start,
        history: History -> History,
        limits: Limits -> Limits,
        trigger: Trigger -> Trigger,
        files: Files -> UnitFiles,
        enabled: Enabled -> bool,
        recent_starts: RecentStarts -> u32,
    }

    process_facts! {
        command: CommandLine -> CommandLine,
        invocation: Invocation -> Option<Text>,
        signal_state: SignalState -> SignalState,
        descriptors: Descriptors -> Descriptors,
        executable: Executable -> Executable,
        stale_libraries: Libraries -> Vec<Text>,
        launch: Launch -> Launch,
    }

    pub fn stat(&self, pid: Pid) -> Option<&'h Stat> {
        let stat = &self.host.process(pid)?.stat;
        if let Some(why) = stat.failure() {
            self.note_unread(&"state", &format_args!("PID {pid}"), &why.to_string());
        }
        stat.get()
    }

    pub fn manager(&self, manager: Manager) -> Option<&'h ManagerInfo> {
        if let Some(service) = manager.service() {
            // Its MainPID is how the manager's socket is checked.
            self.optional(|| self.run(&service));
            if self
                .host
                .unit(&service)
                .is_some_and(|unit| self.can_read && unit.state.is_read() && !unit.run.is_read())
            {
                return None;
            }
        }
        let info = self.take_from(
            self.host.managers.get(&manager),
            || Need::Manager(manager),
            &manager,
            &"",
        )?;
        if let Some(since) = info.stale_since {
            let why = format!("it has not answered for {}", self.host.clock.ago(since));
            self.note_unread(&manager, &"", &why);
        }
        Some(info)
    }

    pub fn state(&self, id: &UnitId) -> Option<&'h State> {
        self.manager(id.manager)?;
        if let Some(state) = self.host.unit(id).and_then(|unit| unit.state.get()) {
            return Some(state);
        }
        self.host.unit(self.look_up(id)??)?.state.get()
    }

    /// `Some(None)` if systemd knows no such unit.
    pub fn look_up(&self, name: &UnitId) -> Option<Option<&'h UnitId>> {
        self.take_from(
            self.host.aliases.get(name),
            || Need::Lookup(name.clone()),
            &"state",
            name,
        )
        .map(Option::as_ref)
    }

    pub fn catalog(&self, manager: Manager) -> Option<&'h Vec<UnitId>> {
        self.take_from(
            self.host.catalogs.get(&manager),
            || Need::Catalog(manager),
            &"unit files",
            &manager,
        )
    }

    pub fn file(&self, path: &Text) -> Option<&'h Option<FileInfo>> {
        self.take_from(
            self.host.files.get(path),
            || Need::File(path.clone()),
            &"state",
            path,
        )
    }

    pub fn policy_forbids_starts(&self) -> Option<bool> {
        self.take(
            &self.host.policy_forbids_starts,
            || Need::Policy,
            &"/usr/sbin/policy-rc.d",
            &"",
        )
        .copied()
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

    pub fn label(&self, pid: Pid) -> String {
        self.prefetch_names([pid]);
        self.host.label(pid)
    }

    pub fn labels(&self, pids: &[Pid]) -> String {
        words::list_of(pids.len(), pids.iter().map(|pid| self.label(*pid)))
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

    /// For evidence that an answer can do without: it is read, but its absence does not make the answer incomplete.
    pub fn optional<T>(&self, ask: impl FnOnce() -> T) -> T {
        let before = self.is_optional.replace(true);
        let answer = ask();
        self.is_optional.set(before);
        answer
    }

    /// Whether everything asked for so far has been read, so that the answer will not be thrown away.
    pub fn is_settled(&self) -> bool {
        self.needs.borrow().is_empty()
    }

    pub fn note_unread(&self, what: &dyn Display, subject: &dyn Display, why: &str) {
        if !self.is_optional.get() {
            self.unread
                .borrow_mut()
                .entry((what.to_string(), why.to_owned()))
                .or_default()
                .insert(subject.to_string());
        }
    }

    pub fn finish(self) -> (FxHashSet<Need>, Vec<Unread>) {
        let describe = |((what, why), subjects): ((String, String), BTreeSet<String>)| {
            let subjects: Vec<String> = subjects
                .into_iter()
                .filter(|subject| !subject.is_empty())
                .collect();
            Unread {
                what: if subjects.is_empty() {
                    what
                } else {
                    format!("{what} of {}", words::list(&subjects))
                },
                why,
            }
        };
        (
            self.needs.into_inner(),
            self.unread.into_inner().into_iter().map(describe).collect(),
        )
    }

    fn take<T>(
        &self,
        fact: &'h Fact<T>,
        need: impl FnOnce() -> Need,
        what: &dyn Display,
        subject: &dyn Display,
    ) -> Option<&'h T> {
        self.take_from(Some(fact), need, what, subject)
    }

    fn take_from<T>(
        &self,
        fact: Option<&'h Fact<T>>,
        need: impl FnOnce() -> Need,
        what: &dyn Display,
        subject: &dyn Display,
    ) -> Option<&'h T> {
        match fact.and_then(Fact::outcome) {
            Some(Ok(value)) => return Some(value),
            Some(Err(why)) => self.note_unread(what, subject, &why.to_string()),
            _ if self.can_read => drop(self.needs.borrow_mut().insert(need())),
            _ => self.note_unread(what, subject, "it was not recorded"),
        }
        None
    }
}
