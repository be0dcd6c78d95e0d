//! What each `Topic` reads from the journal, and for how long that holds. Every match is one that journald indexes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::journalctl::{self, JournalQuery};
use super::{Collector, complaints};
use crate::host::{
    Behaviour, COMMANDS_UNREAD, Fact, JournalEntry, JournalExcerpt, JournalTopic, Manager,
    ReadError, UnitId, message_id,
};
use crate::store::command_lines;

/// For all the reads of one answer together.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// journald writes an entry a moment after the bus has told of the change.
const LAG: Duration = Duration::from_secs(1);
/// On a busy host, some unit changes at every refresh.
const SHORTEST_LIFE: Duration = Duration::from_secs(3);
const TAIL: usize = 40;
pub(super) const OUR_OWN: &str = "_UID=0 SYSLOG_IDENTIFIER=unitscope";

#[derive(Default)]
pub struct JournalReads {
    made_at: BTreeMap<JournalTopic, Instant>,
    pub unit_changed_at: Option<Instant>,
    time_spent: Duration,
    is_open_to_us: Option<bool>,
}

pub(super) fn by(manager: Manager) -> String {
    match manager {
        Manager::System => "_PID=1".into(),
        Manager::User(uid) => format!("_UID={uid} _COMM=systemd"),
    }
}

fn about(unit: &UnitId) -> String {
    format!("{} {}={}", by(unit.manager), unit.manager.journal_key(), unit.name())
}

fn from(unit: &UnitId) -> String {
    match unit.manager {
        Manager::System => format!("_SYSTEMD_UNIT={}", unit.name()),
        Manager::User(uid) => {
            format!("_SYSTEMD_OWNER_UID={uid} _SYSTEMD_USER_UNIT={}", unit.name())
        }
    }
}

fn since(at: u64) -> String {
    format!("--since=@{}", (at / 1_000_000).max(1))
}

fn until(at: u64) -> String {
    format!("--until=@{}.{:06}", at / 1_000_000, at % 1_000_000)
}

fn witnesses(manager: Manager) -> String {
    let commands = "SYSLOG_IDENTIFIER=sudo + _UID=0 SYSLOG_IDENTIFIER=CRON SYSLOG_IDENTIFIER=CROND";
    format!("{} + {commands} + {OUR_OWN} + _UID=0 MESSAGE_ID={}", by(manager), message_id::SHUTDOWN)
}

/// The newest entries. No unit name holds a space.
fn newest(limit: usize, arguments: &str) -> JournalQuery {
    JournalQuery {
        arguments: arguments.split(' ').map(String::from).collect(),
        limit,
        is_forward: false,
    }
}

fn query(topic: &JournalTopic) -> JournalQuery {
    match topic {
        JournalTopic::Complaints(manager) => {
            let functions = "transaction_verify_order_one socket_coldplug service_dispatch_timer scope_dispatch_timer";
            let functions = functions.replace(' ', " CODE_FUNC=");
            let (by, syntax) = (by(*manager), message_id::INVALID_CONFIGURATION);
            let dropped = "JOB_RESULT=dependency JOB_RESULT=assert";
            newest(
                2000,
                &format!(
                    "--boot {by} CODE_FUNC={functions} + {by} MESSAGE_ID={syntax} + {by} {dropped}"
                ),
            )
        }
        JournalTopic::Tail(unit) => newest(TAIL, &format!("{} + {}", about(unit), from(unit))),
        JournalTopic::Log(unit, None) => newest(2000, &format!("{} + {}", about(unit), from(unit))),
        JournalTopic::Log(_, Some(pid)) => newest(2000, &format!("--boot _PID={pid}")),
        JournalTopic::Notices { unit, since: at } => {
            let mut query = newest(3000, &format!("{} {} + {OUR_OWN}", since(*at), about(unit)));
            query.arguments.push(format!("UNITSCOPE_UNIT={unit}"));
            query
        }
        JournalTopic::Output { unit, until: at } => {
            newest(3000, &format!("{} {}", until(*at), from(unit)))
        }
        JournalTopic::Period { manager, from, to } => JournalQuery {
            is_forward: true,
            ..newest(10_000, &format!("{} {} {}", since(*from), until(*to), witnesses(*manager)))
        },
        JournalTopic::Records { since: at } => newest(
            5000,
            &format!(
                "{} {OUR_OWN} UNITSCOPE_ACTION=ended UNITSCOPE_ACTION=watch + _PID=1 CODE_FUNC=log_kill",
                since(*at)
            ),
        ),
        JournalTopic::Traces { name, since: at } => {
            let mut query = newest(2000, &since(*at));
            let short =
                name.keyword().chars().take(crate::host::program::NAME_LIMIT).collect::<String>();
            query.arguments.extend(match name.keyword().parse::<u32>() {
                Ok(pid) => vec![format!("_PID={pid}")],
                Err(_) => {
                    vec![format!("_COMM={short}"), "+".into(), format!("SYSLOG_IDENTIFIER={name}")]
                }
            });
            query
        }
        JournalTopic::Recent => newest(3000, &witnesses(Manager::System)),
    }
}

impl Collector {
    pub(super) fn read_journal(&mut self, topics: Vec<JournalTopic>) {
        let (mut tails, mut others) = (Vec::new(), Vec::new());
        for topic in topics {
            self.journal.made_at.insert(topic.clone(), Instant::now());
            match topic {
                JournalTopic::Tail(unit) => tails.push(unit),
                other => others.push(other),
            }
        }
        // The newest period first, in case the time runs out.
        others.sort_unstable_by(|a, b| b.cmp(a));
        for topic in others {
            let mut excerpt = self.run_journalctl(&query(&topic));
            if let (JournalTopic::Complaints(manager), Ok(excerpt)) = (&topic, &mut excerpt) {
                let loaded_at = self.connections.call(*manager, crate::systemd::Systemd::loaded_at);
                complaints::keep_current(*manager, loaded_at.ok().flatten(), &mut excerpt.entries);
            }
            self.host.journal.insert(topic, excerpt.into());
        }
        self.read_tails(tails);
    }

    /// One read serves them all, unless one unit has written so much that the others need another.
    fn read_tails(&mut self, mut units: Vec<UnitId>) {
        while !units.is_empty() {
            let batch: Vec<UnitId> = units.drain(..units.len().min(200)).collect();
            let matches: Vec<String> =
                batch.iter().flat_map(|unit| [about(unit), from(unit)]).collect();
            let read = self.run_journalctl(&newest(TAIL * batch.len(), &matches.join(" + ")));
            let tails: Vec<Fact<JournalExcerpt>> = batch
                .iter()
                .map(|unit| {
                    Fact::from(read.as_ref().map(|all| tail_of(unit, all)).map_err(Clone::clone))
                })
                .collect();
            let is_full = |tail: &Fact<JournalExcerpt>| tail.get().is_some_and(|tail| tail.is_full);
            let is_crowded =
                read.as_ref().is_ok_and(|all| all.is_full) && tails.iter().any(is_full);
            for (unit, tail) in batch.into_iter().zip(tails) {
                if is_crowded && !is_full(&tail) {
                    units.push(unit);
                } else {
                    self.host.journal.insert(JournalTopic::Tail(unit), tail);
                }
            }
        }
    }

    pub(super) fn run_journalctl(
        &mut self,
        query: &JournalQuery,
    ) -> Result<JournalExcerpt, ReadError> {
        let began = Instant::now();
        let left = TIME_LIMIT.checked_sub(self.journal.time_spent);
        let deadline = began + left.ok_or("it could not all be read in time")?;
        let selects_fields = (self.host.manager(Manager::System))
            .is_some_and(|info| Behaviour::of(&self.host.machine, info).selects_journal_fields());
        // journalctl shows an ordinary user their own entries, and does not say that there are others.
        let is_open = *self.journal.is_open_to_us.get_or_insert_with(|| {
            self.host.machine.reader_uid == 0
                || journalctl::read(&newest(1, "_PID=1"), selects_fields, deadline)
                    .is_ok_and(|found| found.is_full)
        });
        let mut excerpt = journalctl::read(query, selects_fields, deadline)?;
        add_command_lines(&mut excerpt.entries);
        self.journal.time_spent += began.elapsed();
        if !is_open {
            excerpt.failure = Some(ReadError::Denied);
        }
        Ok(excerpt)
    }

    /// Reading costs a process, so an excerpt is kept until some unit changes. Only a log that is being read is not.
    pub fn forget_stale_excerpts(&mut self) {
        let JournalReads { made_at, unit_changed_at, time_spent, .. } = &mut self.journal;
        *time_spent = Duration::ZERO;
        made_at.retain(|topic, at| {
            let is_overtaken = unit_changed_at.is_some_and(|changed| *at < changed + LAG);
            !(matches!(topic, JournalTopic::Log(..))
                || is_overtaken && at.elapsed() >= SHORTEST_LIFE)
        });
        self.host.journal.retain(|topic, _| made_at.contains_key(topic));
    }

    pub fn forget_the_journal(&mut self) {
        self.journal = JournalReads::default();
        self.host.journal.clear();
    }
}

/// Replaces the record in each of root's entries with the whole one from the store.
fn add_command_lines(entries: &mut [JournalEntry]) {
    let mut store = command_lines::CommandLineReader::default();
    for entry in entries.iter_mut().filter(|entry| entry.uid == Some(0)) {
        let Some(reference) = entry.field("UNITSCOPE_COMMANDS") else {
            continue;
        };
        match store.record(reference) {
            Ok(whole) => {
                entry.fields.retain(|(key, _)| key.keyword() != "UNITSCOPE_RECORD");
                entry.fields.push(("UNITSCOPE_RECORD".into(), whole.into()));
            }
            Err(why) => entry.fields.push((COMMANDS_UNREAD.into(), why.to_string().into())),
        }
    }
}

fn tail_of(unit: &UnitId, all: &JournalExcerpt) -> JournalExcerpt {
    let own = all.entries.iter().rev().filter(|entry| entry.concerns(unit));
    let mut entries: Vec<JournalEntry> = own.take(TAIL).cloned().collect();
    entries.reverse();
    JournalExcerpt { is_full: entries.len() == TAIL, entries, failure: all.failure.clone() }
}
