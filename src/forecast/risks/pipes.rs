//! The risk to a surviving process from a pipe or socket pair whose other end goes away in a stop.
//!
//! A writer breaks when all its readers end, and a process that waits on its standard input sees
//! the end of that input when all its writers do. Finding the other end of a pipe means reading the
//! descriptors of every process on the host (`Inquiry::holders`), so the rule does that only when
//! it has a reason.
//!
//! A "related" survivor comes from a stopping unit, or descends from a process that ends. A "drain"
//! is a helper process that keeps a pipe open by reading it. A gap is a fact about the host that
//! could not be read.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashSet;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{FileKey, Pid, PipeEnd, Signal, UnitId, Waiting};
use crate::query::{CachedAnswer, GapSubject, Inquiry, RuleResult, rescues};

/// The rule for processes at the other end of a pipe or socket from a process that ends.
pub(super) struct Pipes {
    closing: CachedAnswer<ClosingEnds>,
    /// The sockets that a related survivor writes to. Nearly every process has a connected socket,
    /// so only these are a reason to read the whole host.
    related_sockets: CachedAnswer<FxHashSet<FileKey>>,
}

/// The ends of pipes and sockets that the events close.
#[derive(Default)]
struct ClosingEnds {
    /// The pipes and sockets that lose a reader.
    read: FxHashSet<FileKey>,
    /// The pipes that lose a writer.
    written: FxHashSet<FileKey>,
    /// A process that ends has a pipe, and not only sockets.
    has_pipe: bool,
    /// The file descriptor stores that are closed: the PID of the manager that holds each, and its
    /// unit. Whatever such a manager holds counts as closed.
    stores: Vec<(Pid, UnitId)>,
}

impl ClosingEnds {
    fn find(context: &RiskContext) -> Self {
        let mut closing = Self { stores: closed_stores(context), ..Self::default() };
        // A daemon may have kept no copy of a pipe that it stored, so the manager's pipes are taken
        // to close. Its sockets are not, since nothing tells which unit each belongs to.
        for (manager, _) in &closing.stores {
            for end in pipe_ends(context.inquiry, *manager) {
                if end.reads && !end.writes && !end.is_socket {
                    closing.read.insert(end.key);
                }
            }
        }
        for end in context.ending_descriptors().into_iter().flat_map(|open| &open.pipes) {
            if end.reads {
                closing.read.insert(end.key);
            }
            if end.writes && !end.is_socket {
                closing.written.insert(end.key);
            }
            closing.has_pipe |= !end.is_socket;
        }
        closing
    }
}

/// Returns the services whose file descriptor store is closed, each with the PID of its manager. A
/// store lasts through a restart that succeeds.
fn closed_stores(context: &RiskContext) -> Vec<(Pid, UnitId)> {
    let inquiry = context.inquiry;
    let mut stores = Vec::new();
    for (service, _) in context.running_services() {
        let unit = &service.unit;
        if (!service.is_between_runs() || service.ends_down())
            && inquiry.teardown(unit).is_some_and(|teardown| teardown.releases_descriptors)
            && let Some(manager) = manager_pid(inquiry, unit)
        {
            stores.push((manager, unit.clone()));
        }
    }
    stores
}

/// Returns the PID of the service manager that runs the unit.
fn manager_pid(inquiry: &Inquiry, unit: &UnitId) -> Option<Pid> {
    match unit.manager.service() {
        Some(service) => inquiry.run(&service)?.main,
        None => Some(1),
    }
}

/// Returns whether the process is built to go on without the readers of its pipes, as a service
/// manager and the monitor of a container are.
fn outlives_its_readers(inquiry: &Inquiry, pid: Pid) -> bool {
    inquiry.is_service_manager(pid) || inquiry.host.is_oci_monitor(pid)
}

fn pipe_ends<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> &'h [PipeEnd] {
    inquiry.descriptors(pid).map(|open| open.pipes.as_slice()).unwrap_or_default()
}

/// A process that writes to a pipe or socket and does not read it.
struct PipeWriter {
    pid: Pid,
    end: PipeEnd,
    /// All the processes that read the pipe.
    readers: Vec<Pid>,
}

impl Pipes {
    pub fn new(context: &RiskContext) -> Self {
        let inquiry = context.inquiry;
        let closing = inquiry.compute_cached(|| ClosingEnds::find(context));
        let related_sockets = inquiry.compute_cached(|| {
            let ends = context.related.iter().flat_map(|pid| pipe_ends(inquiry, *pid));
            ends.filter(|end| end.writes && end.is_socket).map(|end| end.key).collect()
        });
        Self { closing, related_sockets }
    }

    /// Passes the answers in `checks` on from readers to their writers, along any chain of pipes. A
    /// writer is no safer than the safest of its readers.
    pub fn spread_to_writers(
        &self,
        context: &RiskContext,
        checks: &mut BTreeMap<Pid, RuleResult<Vec<Risk>>>,
    ) {
        let mut pending: VecDeque<Pid> = checks
            .iter()
            .filter(|(pid, check)| **check != RuleResult::Clear || context.ending.contains(pid))
            .map(|(pid, _)| *pid)
            .collect();
        while let Some(reader) = pending.pop_front() {
            for writer in self.writers_to(context, reader) {
                let pid = writer.pid;
                let inherited = inherited_check(context, checks, writer);
                let is_worse = matches!(
                    (checks.get(&pid), &inherited),
                    (None | Some(RuleResult::Clear), RuleResult::Unread(_) | RuleResult::Found(_))
                        | (Some(RuleResult::Unread(_)), RuleResult::Found(_))
                );
                if is_worse && !context.ending.contains(&pid) {
                    checks.insert(pid, inherited);
                    pending.push_back(pid);
                }
            }
        }
    }

    /// Returns whether the other end of something that closes may be anywhere on the host.
    fn needs_host_scan(&self) -> bool {
        let closing = self.closing.value_ignoring_gaps();
        closing.has_pipe
            || !closing.stores.is_empty()
            || !closing.read.is_disjoint(self.related_sockets.value_ignoring_gaps())
    }

    /// Returns the writers of each pipe that the process reads and that no drain holds open.
    fn writers_to(&self, context: &RiskContext, reader: Pid) -> Vec<PipeWriter> {
        let inquiry = context.inquiry;
        let mut writers = Vec::new();
        for end in pipe_ends(inquiry, reader) {
            if !end.reads || context.scenario.what_if.drained.contains(&end.key) {
                continue;
            }
            // An unrelated socket is not worth reading the whole host for.
            if end.is_socket
                && !self.needs_host_scan()
                && !self.related_sockets.value_ignoring_gaps().contains(&end.key)
            {
                continue;
            }
            let holders = inquiry.holders();
            let readers = holders.readers(end.key);
            for &pid in holders.writers(end.key) {
                if readers.contains(&pid) || outlives_its_readers(inquiry, pid) {
                    continue;
                }
                let mut ends = pipe_ends(inquiry, pid).iter();
                if let Some(write_end) = ends.find(|other| other.writes && other.key == end.key) {
                    writers.push(PipeWriter {
                        pid,
                        end: write_end.clone(),
                        readers: readers.to_vec(),
                    });
                }
            }
        }
        writers
    }

    /// Returns a risk if the process writes to `end`, and every reader of it ends.
    fn broken_output(&self, context: &RiskContext, pid: Pid, end: &PipeEnd) -> Option<Risk> {
        let inquiry = context.inquiry;
        if !end.writes || context.scenario.what_if.drained.contains(&end.key) {
            return None;
        }
        // A related survivor that cannot be read may be the reader, and be at risk itself.
        inquiry.record_gaps_of(&self.related_sockets);
        if !inquiry.use_cached(&self.closing).read.contains(&end.key) {
            return None;
        }

        // Any other process that cannot be read could only keep the pipe open for longer.
        let mut readers = inquiry.ignoring_gaps(|| inquiry.holders()).readers(end.key).to_vec();
        // A manager whose store is closed stays alive, but no longer counts as a reader.
        let store = self
            .closing
            .value_ignoring_gaps()
            .stores
            .iter()
            .find(|(manager, _)| readers.contains(manager));
        if let Some((manager, _)) = store {
            readers.retain(|reader| reader != manager);
        }
        if readers.contains(&pid) || !context.are_all_ending(&readers) {
            return None;
        }

        let masks = inquiry.stat(pid).map(|stat| stat.masks).unwrap_or_default();
        let survives_sigpipe =
            [masks.ignored, masks.caught, masks.blocked].iter().any(|mask| mask.has(Signal::PIPE));
        Some(Risk::BrokenPipe {
            end: end.clone(),
            readers,
            is_fatal: !survives_sigpipe,
            store: store.map(|(_, unit)| unit.clone()),
        })
    }

    /// Returns a risk if `end` is a pipe on the process's standard input, the process is blocked
    /// reading a pipe, and every writer ends.
    fn ended_input(&self, context: &RiskContext, pid: Pid, end: &PipeEnd) -> Option<Risk> {
        let inquiry = context.inquiry;
        if end.fd != 0
            || end.is_socket
            // A drain is meant to end with the last writer of its pipe.
            || rescues::is_drain(inquiry, pid)
            || !inquiry.use_cached(&self.closing).written.contains(&end.key)
        {
            return None;
        }
        let holders = inquiry.ignoring_gaps(|| inquiry.holders());
        let writers = holders.writers(end.key);
        if writers.contains(&pid)
            || !context.are_all_ending(writers)
            || inquiry.signal_state(pid)?.waiting != Waiting::ForPipe
        {
            return None;
        }
        Some(Risk::InputEnds { writers: writers.to_vec() })
    }
}

/// Returns the answer that a writer inherits from those of its readers that do not end.
fn inherited_check(
    context: &RiskContext,
    checks: &BTreeMap<Pid, RuleResult<Vec<Risk>>>,
    PipeWriter { end, readers, .. }: PipeWriter,
) -> RuleResult<Vec<Risk>> {
    let mut unread = None;
    for reader in readers.iter().filter(|reader| !context.ending.contains(reader)) {
        match checks.get(reader) {
            None | Some(RuleResult::Clear) => return RuleResult::Clear,
            Some(RuleResult::Unread(gap)) => unread = Some(gap.clone()),
            Some(RuleResult::Found(_)) => {}
        }
    }
    match unread {
        Some(gap) => RuleResult::Unread(gap),
        None => RuleResult::Found(vec![Risk::ReadersAtRisk { end, readers }]),
    }
}

impl RiskRule for Pipes {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        let closing = context.inquiry.use_cached(&self.closing);
        if !self.needs_host_scan() {
            return Vec::new();
        }
        let holders = context.inquiry.holders();
        let writers = closing.read.iter().flat_map(|key| holders.writers(*key));
        let readers = closing.written.iter().flat_map(|key| holders.readers(*key));
        writers.chain(readers).copied().collect()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = context.inquiry;
        let Some(open) = inquiry.descriptors(pid) else {
            return Vec::new();
        };
        if outlives_its_readers(inquiry, pid) {
            return Vec::new();
        }
        if open.has_unmatched_socket_output() {
            // This records a gap if the peers of the process's sockets could not be looked up.
            inquiry.value_or_gap(&open.socket_peers, || GapSubject::SocketPeers(pid));
        }

        // Several descriptors for the same end, such as stdout and stderr, give only one risk.
        let mut ends: Vec<&PipeEnd> = open.pipes.iter().collect();
        ends.sort_by_key(|end| (end.key, end.fd));
        ends.dedup_by_key(|end| (end.key, end.writes));
        ends.into_iter()
            .filter_map(|end| {
                self.broken_output(context, pid, end)
                    .or_else(|| self.ended_input(context, pid, end))
            })
            .collect()
    }
}
