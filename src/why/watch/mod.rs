//! `unitscope watch`: writes to the journal what `why` cannot get otherwise. It changes nothing on the host.
//!
//! `roster` knows each unit's main process and orphans while they live, and `callers` catches the command behind a job.
//! When a run ends, the two make one entry, unless `limit` holds it back.

pub mod callers;
pub mod known_processes;
pub mod rate_limit;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::notice::{CommandExit, ExitCause};
use super::report;
use super::runs::RunEnding;
use crate::collect::liveness::is_alive;
use crate::collect::{Collector, read_clock};
use crate::host::{Manager, Pid, UnitId};
use crate::query::{ErrorCode, Refusal};
use crate::store::command_lines;
use crate::store::journal::{record_fields, send};
use crate::store::journal_record::{JournalRecord, Requester};
use crate::systemd::ManagerSignal;
use crate::text::{explain, words};
use known_processes::{EndedRun, KnownProcesses};
use rate_limit::RateLimit;

/// An orphan that has lived 5 s must be known, and a look can take a while.
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// Only a move into another cgroup needs this: it neither forks nor exits.
const SCAN_EVERY: u32 = 40;
/// Old command lines are removed once an hour, also when no new ones are stored.
const PRUNE_EVERY: u32 = 1200;
/// A restart is a burst of signals, and one listing of the units serves it.
const BURST: Duration = Duration::from_millis(100);
/// Time for the last SIGKILL to take effect.
const SETTLE: Duration = Duration::from_millis(200);
/// One datagram holds this much beside the message.
const RECORD_LIMIT: usize = 150_000;

/// What has been overheard of a unit since its run began.
#[derive(Default)]
struct Heard {
    asker: Option<Requester>,
    has_job: bool,
    /// By PID: whether by a signal, the signal or status, and when.
    exits: BTreeMap<Pid, (bool, i32, u64)>,
}

#[derive(Default)]
struct Recorder {
    collector: Collector,
    roster: KnownProcesses,
    heard: BTreeMap<UnitId, Heard>,
    settling: Vec<(Instant, EndedRun, JournalRecord)>,
    limit: RateLimit,
}

/// Runs until a signal ends it. `say` gets each entry's message.
pub fn run(say: &dyn Fn(&str)) -> Refusal {
    let mut watch = Recorder::default();
    if watch.collector.host.machine.reader_uid != 0 {
        return Refusal::new(
            ErrorCode::NeedsRoot,
            "watch needs root, to read every process and to write entries that `why` believes",
        );
    }
    watch.collector.refresh();
    if let Some(why) =
        watch.collector.host.managers.get(&Manager::System).and_then(|info| info.failure())
    {
        return Refusal::new(ErrorCode::NoSystemd, format!("systemd: {why}"));
    }
    watch.collector.overhear(Duration::ZERO);
    watch.take_stock();
    say("Watching. Entries go to the journal: see `unitscope why`.");
    let (mut look_at, mut looks, mut news_at) = (Instant::now() + LOOK_EVERY, 0_u32, None);
    loop {
        let due = news_at
            .into_iter()
            .chain(watch.settling.iter().map(|(at, ..)| *at))
            .fold(look_at, Instant::min);
        let tidings = watch.collector.overhear(due.saturating_duration_since(Instant::now()));
        if !tidings.is_empty() {
            news_at.get_or_insert(Instant::now() + BURST);
            watch.hear(tidings);
        }
        let is_time_to_look = Instant::now() >= look_at;
        if is_time_to_look {
            (look_at, looks) = (Instant::now() + LOOK_EVERY, looks.wrapping_add(1));
            watch.collector.notice_forks_and_exits(looks.is_multiple_of(SCAN_EVERY));
            watch.roster.reread_the_restless(&mut watch.collector, looks);
            if looks % PRUNE_EVERY == 1 {
                command_lines::prune(0);
            }
        }
        let has_news = news_at.take_if(|at| Instant::now() >= *at).is_some();
        if has_news
            || is_time_to_look
                && (!watch.collector.changed.is_empty() || !watch.collector.is_connected())
        {
            watch.take_stock();
        }
        watch.write_what_has_settled(say);
    }
}

impl Recorder {
    fn hear(&mut self, tidings: Vec<(Manager, ManagerSignal)>) {
        let mut new_jobs = BTreeSet::new();
        for (manager, tiding) in tidings {
            match tiding {
                ManagerSignal::JobQueued { unit } => {
                    // After the exit, it is the job of Restart=.
                    let is_running = |unit: &UnitId| {
                        self.roster.knows(unit)
                            && self.heard.get(unit).is_none_or(|heard| heard.exits.is_empty())
                    };
                    new_jobs.extend(UnitId::new(manager, &unit).filter(is_running));
                }
                ManagerSignal::MainExited { unit, pid, was_killed, status, at } => {
                    if let Some(unit) =
                        UnitId::new(manager, &unit).filter(|unit| self.roster.has_main(unit, pid))
                    {
                        self.heard
                            .entry(unit)
                            .or_default()
                            .exits
                            .insert(pid, (was_killed, status, at));
                    }
                }
                ManagerSignal::Other => {}
            }
        }
        if new_jobs.is_empty() {
            return;
        }
        // The command may be gone in a few milliseconds, so this comes before any question to systemd.
        let callers = callers::catch(&self.collector);
        let askers = self.collector.ask(|inquiry| {
            new_jobs.iter().map(|unit| callers::behind(inquiry, unit, &callers)).collect::<Vec<_>>()
        });
        for (unit, asker) in new_jobs.into_iter().zip(askers.value) {
            let heard = self.heard.entry(unit).or_default();
            heard.has_job = true;
            heard.asker = heard.asker.take().or(asker);
        }
    }

    fn take_stock(&mut self) {
        self.collector.refresh_units(&[]);
        // Signals that came with the listing are about the state that it shows.
        let tidings = self.collector.overhear(Duration::ZERO);
        self.hear(tidings);
        for run in self.roster.update(&mut self.collector) {
            let heard = self.heard.remove(&run.unit).unwrap_or_default();
            let exit = run.main.and_then(|pid| heard.exits.get(&pid).copied());
            let record = JournalRecord {
                at: Some(exit.map_or(run.at, |(.., at)| at)),
                asked_by: heard.asker,
                main_exit: exit.map(|(was_killed, status, _)| (was_killed, status)),
                ..JournalRecord::default()
            };
            self.settling.push((
                Instant::now() + SETTLE,
                EndedRun { had_job: heard.has_job, ..run },
                record,
            ));
        }
        // A job that ended no run, such as a reload, explains nothing later.
        let host = &self.collector.host;
        self.heard.retain(|unit, _| {
            host.unit(unit)
                .and_then(|found| found.state.get())
                .is_some_and(|state| state.has_job || !state.active.is_up() && !state.has_stopped())
        });
    }

    fn write_what_has_settled(&mut self, say: &dyn Fn(&str)) {
        let now = Instant::now();
        let settled: Vec<_> = self.settling.extract_if(.., |(at, ..)| *at <= now).collect();
        for (_, run, mut record) in settled {
            let (mut room, clock) = (RECORD_LIMIT, read_clock());
            let mut has_lost_a_daemon = false;
            for process in run.processes.iter().filter(|process| !is_alive(process.id())) {
                let born_at = process.start_time.saturating_mul(self.collector.host.tick());
                has_lost_a_daemon |=
                    process.is_stray && clock.boot.saturating_sub(born_at) >= 5_000_000;
                match room.checked_sub(serde_json::to_string(process).map_or(0, |json| json.len()))
                {
                    Some(left) => {
                        room = left;
                        record.ended.push(process.clone());
                    }
                    None => record.left_out += 1,
                }
            }
            // Every timer's job and every login ends, and that alone is no news.
            let is_news = run.is_daemon
                || record.asked_by.is_some()
                || record.ended.iter().any(|process| process.is_stray);
            let admitted = is_news
                .then(|| self.limit.admit(&run.unit, run.had_job, has_lost_a_daemon, now))
                .flatten();
            if let Some(held_back) = admitted {
                let message = message(&run, &record.without_arguments(), held_back);
                let stored = command_lines::store(&[record.to_json()], has_lost_a_daemon);
                let reference = stored.ok().and_then(|mut references| references.pop());
                let [record, reference] = record_fields(
                    &record,
                    reference.unwrap_or_else(|| command_lines::NOT_STORED.into()),
                );
                let fields = [
                    ("MESSAGE", message.clone()),
                    ("UNITSCOPE_ACTION", "watch".into()),
                    ("UNITSCOPE_UNIT", run.unit.to_string()),
                    record,
                    reference,
                ];
                // Under systemd this output is the journal too, and the entry would be there twice.
                match send(&fields) {
                    Ok(()) if std::env::var_os("JOURNAL_STREAM").is_some() => {}
                    Ok(()) => say(&message),
                    Err(error) => {
                        say(&format!("{message} (not in the journal: {})", explain(&error)));
                    }
                }
            }
        }
    }
}

fn message(run: &EndedRun, record: &JournalRecord, held_back: usize) -> String {
    let exit = record.main_exit.map(|(was_killed, status)| CommandExit {
        command: None,
        status: ExitCause::of(was_killed, status),
    });
    let cause = match &record.asked_by {
        Some(asker) => {
            let ancestors =
                asker.ancestors.iter().map(|(name, pid, _)| format!(", run by {name} ({pid})"));
            format!("asked by {}{}", super::wording::asker(asker), ancestors.collect::<String>())
        }
        None if run.had_job => "whoever asked was not seen".into(),
        None => super::wording::how(&RunEnding { exit, ..RunEnding::default() }),
    };
    let lost: Vec<String> =
        record.ended.iter().filter(|process| process.is_stray).map(report::particulars).collect();
    let lost = if lost.is_empty() {
        "No orphan was lost".into()
    } else {
        format!("Lost: {}", lost.join("; "))
    };
    let skipped = if held_back == 0 {
        String::new()
    } else {
        format!(" {held_back} earlier ends came too fast to be recorded.")
    };
    words::cut(&format!("A run of {} ended: {cause}. {lost}.{skipped}", run.unit), 8000)
}
