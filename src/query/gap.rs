//! [`Gap`], something that an answer depends on and that could not be learnt, and how gaps are
//! worded in a report. An answer with a gap is reported as incomplete.
//!
//! A *forecast* is unitscope's simulation of an event such as a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use crate::host::{FileSearch, Need, Pid, ReadError, UnitFact, UnitId};
use crate::text::{Text, words};

/// Something that an analysis wanted to know and could not learn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    /// What is unknown.
    pub subject: GapSubject,
    /// Why the subject is unknown.
    pub reason: GapReason,
}

/// What a gap leaves unknown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GapSubject {
    /// A value of the host that is read on demand. The `Need` says which value.
    Fact(Need),
    /// The process's `/proc/PID/stat`.
    Stat(Pid),
    /// Who is at the other end of the sockets that carry the process's output.
    SocketPeers(Pid),
    /// Which processes there are, and in which units.
    ProcessList,
    /// Which undo records there are. Such a record says from which units unitscope moved the
    /// processes of one scope.
    UndoRecords,
    /// The undo record of this scope.
    UndoRecord(UnitId),
    /// The contents of the file at this path.
    FileContents(Text),
    /// The result of testing one line of a unit: a condition, a watched path or an account.
    Line(UnitId, Text),
    /// Which jobs a job on this unit brings with it.
    Jobs(UnitId),
    /// The order in which the jobs around this unit run.
    JobOrder(UnitId),
}

/// Why there is a gap. The last four reasons are limits of the forecast, and not of reading.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum GapReason {
    /// The read failed.
    #[error("{0}")]
    Failed(ReadError),
    /// The snapshot does not have the fact.
    #[error("it was not recorded")]
    NotRecorded,
    /// The manager has stopped answering, so what is known of its units may be out of date.
    #[error("it has not answered for {}", words::duration(*.0))]
    SilentFor(Duration),
    /// A chain of dependencies or effects is longer than the simulation follows.
    #[error("the chain is too long to follow")]
    ChainTooLong,
    /// Jobs conflict, and the outcome depends on which of them systemd happens to drop.
    #[error(
        "its dependencies contradict each other, and which one systemd drops is down to chance"
    )]
    ClashDecidedByChance,
    /// Jobs conflict in more combinations than the simulation tries.
    #[error("its dependencies contradict each other in too many ways to try")]
    TooManyClashes,
    /// The ordering dependencies of the jobs form a cycle.
    #[error("it is a cycle, and systemd may drop any job to break it")]
    Cycle,
}

impl Gap {
    /// Returns whether the gap is about a process that the user who runs unitscope has no right to
    /// read.
    pub fn is_permission_gap(&self) -> bool {
        let is_about_process = matches!(
            self.subject,
            GapSubject::Fact(Need::Process(..)) | GapSubject::Stat(_) | GapSubject::SocketPeers(_)
        );
        is_about_process && matches!(&self.reason, GapReason::Failed(error) if error.is_forbidden())
    }

    /// Returns whether the gap is *deciding*: it casts doubt on a whole forecast, and not only on
    /// the checks that ran into it.
    ///
    /// Other users' processes and the journal do not count. They are always closed to an ordinary
    /// user, who must still be able to act on their own units.
    pub fn is_deciding(&self) -> bool {
        // Recent starts are counted in the journal.
        let is_about_journal = matches!(
            self.subject,
            GapSubject::Fact(Need::Unit(UnitFact::RecentStarts, _) | Need::Journal(_))
        );
        !self.is_permission_gap() && !is_about_journal
    }

    /// Returns what is unknown in words, such as "dependencies of a.service".
    pub fn describe_subject(&self) -> String {
        let (topic, owner) = self.subject.topic_and_owner();
        describe(topic, owner.as_slice())
    }
}

impl GapSubject {
    /// Splits the description into a topic and its owner, such as "dependencies" and "a.service",
    /// so that gaps with the same topic can share a sentence. Some topics have no owner.
    fn topic_and_owner(&self) -> (String, Option<String>) {
        match self {
            Self::Fact(Need::Manager(manager)) => (manager.to_string(), None),
            Self::Fact(Need::Catalog(manager)) => with_owner("unit files", manager),
            Self::Fact(Need::Boot(manager)) => {
                (format!("the units that {manager} starts at boot"), None)
            }
            Self::Fact(Need::IpcOwners) => ("the IPC objects".into(), None),
            Self::Fact(Need::DefaultLimits) => ("systemd's default limits".into(), None),
            Self::Fact(Need::Lookup(unit)) => with_owner("state", unit),
            Self::Fact(Need::Unit(fact, unit)) => with_owner(fact, unit),
            Self::Fact(Need::Process(fact, pid)) => with_owner(fact, format_args!("PID {pid}")),
            Self::Fact(Need::File(path)) => with_owner("state", path),
            Self::Fact(Need::Search(FileSearch { path, .. }) | Need::Script(path)) => {
                with_owner("contents", path)
            }
            Self::Fact(Need::Containers) => ("the containers".into(), None),
            Self::Fact(Need::StartPolicy) => ("/usr/sbin/policy-rc.d".into(), None),
            Self::Fact(Need::Logins) => ("logind's sessions".into(), None),
            Self::Fact(Need::LogoutPolicy) => ("logind's settings".into(), None),
            Self::Fact(Need::Losses) => ("the list of lost daemons".into(), None),
            Self::Fact(Need::PackageChanges(_)) => ("the package manager's log".into(), None),
            Self::Fact(Need::Journal(_)) => ("the journal".into(), None),
            Self::Stat(pid) => with_owner("state", format_args!("PID {pid}")),
            Self::SocketPeers(pid) => with_owner("socket peers", format_args!("PID {pid}")),
            Self::ProcessList => ("the list of processes".into(), None),
            Self::UndoRecords => ("the undo records".into(), None),
            Self::UndoRecord(scope) => with_owner("the undo record", scope),
            Self::FileContents(path) => with_owner("contents", path),
            Self::Line(unit, line) => with_owner(line, unit),
            Self::Jobs(unit) => with_owner("the jobs", unit),
            Self::JobOrder(unit) => with_owner("the order of jobs", unit),
        }
    }
}

fn with_owner(topic: impl Display, owner: impl Display) -> (String, Option<String>) {
    (topic.to_string(), Some(owner.to_string()))
}

fn describe(topic: String, owners: &[String]) -> String {
    if owners.is_empty() { topic } else { format!("{topic} of {}", words::list(owners)) }
}

/// The gaps that share a topic and a reason, in the words in which an answer reports them.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Unread {
    /// What is unknown, such as "descriptors of PID 7 and PID 9".
    #[serde(rename = "what")]
    pub what: String,
    /// The reason, such as "permission denied".
    #[serde(rename = "why")]
    pub why: String,
}

/// Merges the gaps that share a topic and a reason, and returns the groups sorted by topic.
pub(super) fn summarize<'g>(gaps: impl IntoIterator<Item = &'g Gap>) -> Vec<Unread> {
    let mut groups: BTreeMap<(String, String), BTreeSet<String>> = BTreeMap::new();
    for gap in gaps {
        let (topic, owner) = gap.subject.topic_and_owner();
        groups.entry((topic, gap.reason.to_string())).or_default().extend(owner);
    }
    groups
        .into_iter()
        .map(|((topic, why), owners)| Unread {
            what: describe(topic, &Vec::from_iter(owners)),
            why,
        })
        .collect()
}
