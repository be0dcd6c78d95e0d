//! Entries of the journal, and the questions that select them. `history` decides what an entry proves.

use super::{Manager, Pid, ReadError, UnitId};
use crate::text::Text;

/// What one bounded read asks for. Times are microseconds since the epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum JournalTopic {
    /// The few things in this boot that a manager tells only the journal: dropped lines and jobs, and timeouts.
    Complaints(Manager),
    /// A unit's last few lines, its manager's included.
    Tail(UnitId),
    /// The same at length, for reading. With a PID, only that process's lines.
    Log(UnitId, Option<Pid>),
    /// What the manager and unitscope have written about a unit.
    Notices { unit: UnitId, since: u64 },
    /// What a unit's processes had written by then.
    Output { unit: UnitId, until: u64 },
    /// What the manager, sudo, cron and unitscope wrote in that time.
    Period { manager: Manager, from: u64, to: u64 },
    /// The processes that unitscope saw end, and those that systemd killed by name.
    Records { since: u64 },
    /// The last lines of a program or a PID.
    Traces { name: Text, since: u64 },
    /// What a snapshot keeps, to stand in for all of the above.
    Recent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalExcerpt {
    /// Oldest first.
    pub entries: Vec<JournalEntry>,
    /// It reached its limit, so there may be more.
    pub is_full: bool,
    /// Why the read ended early.
    pub failure: Option<ReadError>,
}

/// journald sets everything here but `message` and `fields`, which any writer can choose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalEntry {
    pub at: u64,
    /// On the monotonic clock, if it was written in this boot.
    pub monotonic: Option<u64>,
    pub pid: Option<Pid>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// These four are missing if the writer had gone before journald looked.
    pub name: Option<Text>,
    pub executable: Option<Text>,
    pub command: Option<Text>,
    pub unit: Option<UnitId>,
    /// The unit's run, from systemd 232 on.
    pub invocation: Option<Text>,
    /// A snapshot leaves out log text.
    pub message: Option<Text>,
    /// A key can repeat.
    pub fields: Vec<(Text, Text)>,
}

impl JournalEntry {
    pub fn values<'e>(&'e self, key: &str) -> impl Iterator<Item = &'e Text> {
        let fields = self.fields.iter();
        fields.filter(move |(name, _)| name.bytes() == key.as_bytes()).map(|(_, value)| value)
    }

    pub fn field(&self, key: &str) -> Option<&str> {
        self.values(key).next().map(Text::keyword)
    }

    pub fn text(&self) -> &str {
        self.message.as_ref().map_or("", Text::keyword)
    }

    /// A user can imitate their own manager, and so speaks only of their own units.
    pub fn manager(&self) -> Option<Manager> {
        if self.pid == Some(1) && self.uid == Some(0) {
            return Some(Manager::System);
        }
        let manager = self.unit.as_ref()?.runs_manager()?;
        (self.uid == manager.uid() && self.name.as_ref()?.keyword() == "systemd").then_some(manager)
    }

    /// The units that a manager wrote it about.
    pub fn subjects(&self) -> impl Iterator<Item = UnitId> {
        self.manager().into_iter().flat_map(|manager| {
            self.values(manager.journal_key())
                .filter_map(move |name| UnitId::new(manager, name.keyword()))
        })
    }

    pub fn is_about(&self, unit: &UnitId) -> bool {
        self.manager() == Some(unit.manager)
            && self.values(unit.manager.journal_key()).any(|name| name.keyword() == unit.name())
    }

    /// One of the unit's processes wrote it, or its manager did.
    pub fn concerns(&self, unit: &UnitId) -> bool {
        self.unit.as_ref() == Some(unit) || self.is_about(unit)
    }
}

impl Manager {
    /// The field in which it names a unit.
    pub fn journal_key(self) -> &'static str {
        match self {
            Self::System => "UNIT",
            Self::User(_) => "USER_UNIT",
        }
    }
}

/// The field that the collector adds to an entry whose command lines it could not read. It says why.
pub const COMMANDS_UNREAD: &str = "COMMANDS_UNREAD";

/// The `UNITSCOPE_ACTION` of the entry that says that a unit's start counter was reset.
pub const RESET_ACTION: &str = "reset-failed";

impl UnitId {
    /// The transient service in which a fix runs `systemctl reset-failed` for this unit. That command leaves no trace
    /// by itself, while systemd logs the run of a service.
    pub fn counter_resetter(&self) -> Option<Self> {
        // With an @, systemd would take it for an instance.
        let name = format!("unitscope-reset-{}.service", self.stem().replace('@', ":"));
        Self::new(Manager::System, &name).filter(|_| self.manager == Manager::System)
    }
}

/// systemd's `MESSAGE_ID`s, from sd-messages.h.
pub mod message_id {
    pub const STARTING: &str = "7d4958e842da4a758f6c1cdc7b36dcc5";
    pub const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
    pub const FAILED_TO_START: &str = "be02cf6855d2428ba40df7e9d022f03d";
    pub const STOPPING: &str = "de5b426a63be47a7b6ac3eaac82e2f6f";
    pub const STOPPED: &str = "9d1aaa27d60140bd96365438aad20286";
    pub const SUCCESS: &str = "7ad2d189f7e94e70a38c781354912448";
    pub const SKIPPED: &str = "0e4284a0caca4bfc81c0bb6786972673";
    pub const OUT_OF_MEMORY: &str = "fe6faa94e7774663a0da52717891d8ef";
    pub const KILLED_BY_OOMD: &str = "d989611b15e44c9dbf31e3c81256e4ed";
    pub const INVALID_CONFIGURATION: &str = "c772d24e9a884cbeb9ea12625c306c01";
    pub const SHUTDOWN: &str = "98268866d1d54a499c4e98921d93bc40";
}
