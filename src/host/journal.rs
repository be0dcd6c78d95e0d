//! Entries of the journal, and the topics by which they are read.
//!
//! Any process can write anything to the journal. So the methods that say who wrote an entry go
//! only by the fields that journald sets itself.

use super::{Manager, Pid, ReadError, UnitId};
use crate::text::Text;

/// The field that unitscope adds, after reading one of its own entries, if the command lines that
/// belong to the entry could not be read. They are kept outside the journal, in a file for root
/// alone. The field's value is the reason.
pub const COMMANDS_ERROR_FIELD: &str = "COMMANDS_UNREAD";

/// The `UNITSCOPE_ACTION` of the entry which records that a unit's start counter was reset.
pub const RESET_ACTION: &str = "reset-failed";

/// A selection of entries that one run of `journalctl` reads, up to a limit on their number. Times
/// are microseconds since the epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum JournalTopic {
    /// The problems in this boot that a manager reports only in the journal: ignored lines of unit
    /// files, dropped jobs and timeouts.
    ManagerWarnings(Manager),
    /// The last few lines that a unit wrote, or that its manager wrote about it.
    Tail(UnitId),
    /// Many more of a unit's lines, for reading on the screen. With a PID, only that process's.
    Log(UnitId, Option<Pid>),
    /// What the manager and unitscope have written about a unit since a time.
    AboutUnit { unit: UnitId, since: u64 },
    /// What a unit's processes had written up to a time.
    Output { unit: UnitId, until: u64 },
    /// What the managers, logind, sudo, cron, Ansible and unitscope wrote between two times.
    Period { manager: Manager, from: u64, to: u64 },
    /// unitscope's records of the processes that it moved or saw end, and PID 1's lines about
    /// each process that it killed.
    EndedProcesses { since: u64 },
    /// The lines of the users' managers about each process that they killed.
    UserKills { since: u64 },
    /// The last lines that a program wrote, and those about a scope or a user's unit of that name.
    /// `name` is the program's name or a PID.
    ProgramOutput { name: Text, since: u64 },
    /// What PID 1 and unitscope have written since a time.
    SystemUnits { since: u64 },
    /// What the users' managers have written since a time.
    UserUnits { since: u64 },
    /// The kernel's errors since a time, among which is one for each victim of the OOM killer.
    KernelErrors { since: u64 },
    /// All that the kernel wrote between two times.
    Kernel { from: u64, to: u64 },
    /// PID 1's last routine entry before a time, which shows that the journal reaches back so far.
    LastBefore(u64),
    /// The one excerpt that a snapshot, a host saved to a file, keeps in place of all other topics.
    Recent,
}

/// The entries that were read for one [`JournalTopic`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalExcerpt {
    /// The entries, oldest first.
    pub entries: Vec<JournalEntry>,
    /// Whether the read reached its limit, so that the journal may hold more such entries.
    pub is_truncated: bool,
    /// The reason why the read ended early, if it did.
    pub failure: Option<ReadError>,
}

/// One entry of the journal. Its writer chooses `message` and `fields`, and journald sets the rest.
///
/// `name`, `executable`, `command` and `unit` are missing if the writer had exited before journald
/// looked it up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalEntry {
    /// `__REALTIME_TIMESTAMP`, in microseconds since the epoch. If journald took the entry in late,
    /// this is the time at which it was sent.
    pub at: u64,
    /// `__MONOTONIC_TIMESTAMP` in microseconds, or `None` for an entry from another boot.
    pub monotonic: Option<u64>,
    /// `_PID`.
    pub pid: Option<Pid>,
    /// `_UID`.
    pub uid: Option<u32>,
    /// `_GID`.
    pub gid: Option<u32>,
    /// `_COMM`.
    pub name: Option<Text>,
    /// `_EXE`.
    pub executable: Option<Text>,
    /// `_CMDLINE`.
    pub command: Option<Text>,
    /// The unit that the writer ran in, from `_SYSTEMD_UNIT` or `_SYSTEMD_USER_UNIT`.
    pub unit: Option<UnitId>,
    /// `_SYSTEMD_INVOCATION_ID`, which names the unit's run. systemd has it from version 232.
    pub invocation: Option<Text>,
    /// `MESSAGE`. A snapshot leaves out the text of programs' logs.
    pub message: Option<Text>,
    /// The other fields, as keys and values. A key can repeat. Only journald can set a key that
    /// begins with `_`.
    pub fields: Vec<(Text, Text)>,
}

impl JournalEntry {
    /// Returns all values of the field `key`.
    pub fn values<'e>(&'e self, key: &str) -> impl Iterator<Item = &'e Text> {
        let fields = self.fields.iter();
        fields.filter(move |(name, _)| name.bytes() == key.as_bytes()).map(|(_, value)| value)
    }

    /// Returns the first value of the field `key`, unescaped.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.values(key).next().map(Text::as_str)
    }

    /// Returns the message, unescaped, or an empty string if the entry has none.
    pub fn text(&self) -> &str {
        self.message.as_ref().map_or("", Text::as_str)
    }

    /// Returns the service manager that wrote the entry, or `None` if another process wrote it.
    ///
    /// A user can imitate their own manager, so believe such an entry only about that user's units.
    pub fn manager(&self) -> Option<Manager> {
        if self.pid == Some(1) && self.uid == Some(0) {
            return Some(Manager::System);
        }
        let manager = self.unit.as_ref()?.user_manager()?;
        let is_from_manager =
            self.uid == manager.uid() && self.name.as_ref()?.as_str() == "systemd";
        if is_from_manager { Some(manager) } else { None }
    }

    /// Returns whether the kernel wrote the entry.
    pub fn is_from_kernel(&self) -> bool {
        self.field("_TRANSPORT") == Some("kernel")
    }

    /// Returns the units that the entry is about, if a manager wrote it.
    pub fn subjects(&self) -> impl Iterator<Item = UnitId> {
        self.manager().into_iter().flat_map(|manager| {
            self.values(manager.journal_key())
                .filter_map(move |name| UnitId::new(manager, name.as_str()))
        })
    }

    /// Returns whether the unit's manager wrote the entry about this unit.
    pub fn is_about(&self, unit: &UnitId) -> bool {
        self.manager() == Some(unit.manager)
            && self.values(unit.manager.journal_key()).any(|name| name.as_str() == unit.name())
    }

    /// Returns whether one of the unit's processes wrote the entry, or its manager wrote it about
    /// the unit.
    pub fn is_from_or_about(&self, unit: &UnitId) -> bool {
        self.unit.as_ref() == Some(unit) || self.is_about(unit)
    }
}

impl Manager {
    /// Returns the journal field in which this manager names the unit that an entry is about.
    pub fn journal_key(self) -> &'static str {
        match self {
            Self::System => "UNIT",
            Self::User(_) => "USER_UNIT",
        }
    }
}

impl UnitId {
    /// Returns the name of the transient service in which unitscope advises running
    /// `systemctl reset-failed` for this unit, or `None` for a user's unit. That command leaves no
    /// trace in the journal by itself, whereas systemd logs the run of a service.
    pub fn reset_failed_service(&self) -> Option<Self> {
        if self.manager != Manager::System {
            return None;
        }
        // With an @ in its name, systemd would take the service for an instance of a template.
        let name = format!("unitscope-reset-{}.service", self.stem().replace('@', ":"));
        Self::new(Manager::System, &name)
    }
}

/// The values of `MESSAGE_ID` in systemd's entries, from `sd-messages.h`.
pub mod message_id {
    /// A unit's start job has begun.
    pub const STARTING: &str = "7d4958e842da4a758f6c1cdc7b36dcc5";
    /// A unit's start job has succeeded.
    pub const STARTED: &str = "39f53479d3a045ac8e11786248231fbf";
    /// A unit's start job has failed.
    pub const FAILED_TO_START: &str = "be02cf6855d2428ba40df7e9d022f03d";
    /// A unit's stop job has begun.
    pub const STOPPING: &str = "de5b426a63be47a7b6ac3eaac82e2f6f";
    /// A unit's stop job has finished.
    pub const STOPPED: &str = "9d1aaa27d60140bd96365438aad20286";
    /// A unit's reload job has begun.
    pub const RELOADING: &str = "d34d037fff1847e6ae669a370e694725";
    /// A unit's reload job has finished.
    pub const RELOADED: &str = "7b05ebc668384222baa8881179cfda54";
    /// logind has removed a login session.
    pub const SESSION_STOP: &str = "3354939424b4456d9802ca8333ed424a";
    /// A unit has become inactive with the result `success`.
    pub const SUCCESS: &str = "7ad2d189f7e94e70a38c781354912448";
    /// A unit was skipped, as by its ExecCondition=.
    pub const SKIPPED: &str = "0e4284a0caca4bfc81c0bb6786972673";
    /// The kernel's OOM killer has killed a process of a unit.
    pub const OUT_OF_MEMORY: &str = "fe6faa94e7774663a0da52717891d8ef";
    /// systemd-oomd has killed processes of a unit.
    pub const KILLED_BY_OOMD: &str = "d989611b15e44c9dbf31e3c81256e4ed";
    /// systemd has found a line in a unit file that it cannot use.
    pub const INVALID_CONFIGURATION: &str = "c772d24e9a884cbeb9ea12625c306c01";
    /// The host has begun to shut down.
    pub const SHUTDOWN: &str = "98268866d1d54a499c4e98921d93bc40";
}
