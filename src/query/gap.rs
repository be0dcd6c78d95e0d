//! What an answer depends on and could not learn.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use crate::host::{Need, Pid, ReadError, UnitFact, UnitId};
use crate::text::{Text, words};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    pub about: GapSubject,
    pub why: GapReason,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GapSubject {
    Fact(Need),
    Stat(Pid),
    SocketPeers(Pid),
    ProcessList,
    UndoRecords,
    UndoRecord(UnitId),
    FileContents(Text),
    /// A condition, a watched path or an account, as its line in the unit file.
    Line(UnitId, Text),
    Jobs(UnitId),
    JobOrder(UnitId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum GapReason {
    #[error("{0}")]
    Failed(ReadError),
    #[error("it was not recorded")]
    NotRecorded,
    #[error("it has not answered for {}", words::span(*.0))]
    SilentFor(Duration),
    #[error("the chain is too long to follow")]
    ChainTooLong,
    #[error(
        "its dependencies contradict each other, and which one systemd drops is down to chance"
    )]
    Chance,
    #[error("its dependencies contradict each other in too many ways to try")]
    TooManyClashes,
    #[error("it is a cycle, and systemd may drop any job to break it")]
    Cycle,
}

impl Gap {
    /// The caller has no right to read this of a process.
    pub fn is_forbidden(&self) -> bool {
        matches!(
            self.about,
            GapSubject::Fact(Need::Process(..)) | GapSubject::Stat(_) | GapSubject::SocketPeers(_)
        ) && matches!(&self.why, GapReason::Failed(why) if why.is_forbidden())
    }

    /// Whether it casts doubt on the whole forecast, and not only on the checks that asked for it. Other users'
    /// processes and the journal are always closed to an ordinary user, who must still be able to act on their own units.
    pub fn is_deciding(&self) -> bool {
        !self.is_forbidden()
            && !matches!(
                self.about,
                GapSubject::Fact(Need::Unit(UnitFact::RecentStarts, _) | Need::Journal(_))
            )
    }

    /// "dependencies of a.service"
    pub fn what(&self) -> String {
        let (topic, subject) = self.about.topic_and_subject();
        topic_of(topic, subject.as_slice())
    }
}

impl GapSubject {
    fn topic_and_subject(&self) -> (String, Option<String>) {
        let of = |topic: &dyn Display, subject: &dyn Display| {
            (topic.to_string(), Some(subject.to_string()))
        };
        match self {
            Self::Fact(Need::Manager(manager)) => (manager.to_string(), None),
            Self::Fact(Need::Catalog(manager)) => of(&"unit files", manager),
            Self::Fact(Need::Boot(manager)) => {
                (format!("the units that {manager} starts at boot"), None)
            }
            Self::Fact(Need::IpcOwners) => ("the IPC objects".into(), None),
            Self::Fact(Need::DefaultLimits) => ("systemd's default limits".into(), None),
            Self::Fact(Need::Lookup(unit)) => of(&"state", unit),
            Self::Fact(Need::Unit(fact, unit)) => of(fact, unit),
            Self::Fact(Need::Process(fact, pid)) => of(fact, &format_args!("PID {pid}")),
            Self::Fact(Need::File(path)) => of(&"state", path),
            Self::Fact(Need::Policy) => ("/usr/sbin/policy-rc.d".into(), None),
            Self::Fact(Need::Logins) => ("logind's sessions".into(), None),
            Self::Fact(Need::LogoutPolicy) => ("logind's settings".into(), None),
            Self::Fact(Need::Journal(_)) => ("the journal".into(), None),
            Self::Stat(pid) => of(&"state", &format_args!("PID {pid}")),
            Self::SocketPeers(pid) => of(&"socket peers", &format_args!("PID {pid}")),
            Self::ProcessList => ("the list of processes".into(), None),
            Self::UndoRecords => ("the undo records".into(), None),
            Self::UndoRecord(scope) => of(&"the undo record", scope),
            Self::FileContents(path) => of(&"contents", path),
            Self::Line(unit, line) => of(line, unit),
            Self::Jobs(unit) => of(&"the jobs", unit),
            Self::JobOrder(unit) => of(&"the order of jobs", unit),
        }
    }
}

fn topic_of(topic: String, subjects: &[String]) -> String {
    if subjects.is_empty() { topic } else { format!("{topic} of {}", words::list(subjects)) }
}

/// Gaps of one kind and cause, as an answer reports them.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Unread {
    #[serde(rename = "what")]
    pub what: String,
    #[serde(rename = "why")]
    pub why: String,
}

pub fn summarize<'g>(gaps: impl IntoIterator<Item = &'g Gap>) -> Vec<Unread> {
    let mut groups: BTreeMap<(String, String), BTreeSet<String>> = BTreeMap::new();
    for gap in gaps {
        let (topic, subject) = gap.about.topic_and_subject();
        groups.entry((topic, gap.why.to_string())).or_default().extend(subject);
    }
    groups
        .into_iter()
        .map(|((topic, why), subjects)| Unread {
            what: topic_of(topic, &Vec::from_iter(subjects)),
            why,
        })
        .collect()
}
