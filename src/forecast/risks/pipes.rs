//! Pipes and socket pairs whose other end goes away.

use rustc_hash::FxHashSet;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{FileKey, Pid, PipeEnd, Signal, UnitId, Waiting};
use crate::query::{CachedAnswer, GapSubject, Inquiry};

pub(super) struct Pipes {
    ending: CachedAnswer<EndingEnds>,
    /// The sockets that a survivor nearby writes to. Nearly every process has a connected socket, so no other is a
    /// reason to read the whole host.
    near_sockets: CachedAnswer<FxHashSet<FileKey>>,
}

/// What the processes that end have open.
#[derive(Default)]
struct EndingEnds {
    read: FxHashSet<FileKey>,
    written: FxHashSet<FileKey>,
    has_a_pipe: bool,
    /// The managers that close a descriptor store, each with its unit. What such a manager holds counts as closed.
    releasing: Vec<(Pid, UnitId)>,
}

/// A store lasts through a restart.
fn releasing(scene: &RiskContext) -> Vec<(Pid, UnitId)> {
    let inquiry = scene.inquiry;
    let ending = scene
        .running_services()
        .map(|(one, _)| one)
        .filter(|one| !one.is_between_runs() || one.ends_down());
    let stores = ending
        .filter(|one| inquiry.teardown(&one.unit).is_some_and(|found| found.releases_descriptors));
    let manager_of = |unit: &UnitId| {
        unit.manager.service().map_or(Some(1), |service| inquiry.run(&service)?.main)
    };
    stores.filter_map(|one| Some((manager_of(&one.unit)?, one.unit.clone()))).collect()
}

impl Pipes {
    pub fn new(scene: &RiskContext) -> Self {
        let inquiry = scene.inquiry;
        let ending = inquiry.remember(|| {
            let mut found = EndingEnds { releasing: releasing(scene), ..EndingEnds::default() };
            // A daemon may have kept no copy of a pipe that it stored. Whose a socket is cannot be told.
            let stored = found.releasing.iter().flat_map(|(manager, _)| ends_of(inquiry, *manager));
            found.read.extend(
                stored.filter(|end| end.reads && !end.writes && !end.is_socket).map(|end| end.key),
            );
            for end in scene.ending_descriptors().into_iter().flat_map(|open| &open.pipes) {
                found.read.extend(end.reads.then_some(end.key));
                found.written.extend((end.writes && !end.is_socket).then_some(end.key));
                found.has_a_pipe |= !end.is_socket;
            }
            found
        });
        let near_sockets = inquiry.remember(|| {
            let ends = scene.near.iter().flat_map(|pid| ends_of(inquiry, *pid));
            ends.filter(|end| end.writes && end.is_socket).map(|end| end.key).collect()
        });
        Self { ending, near_sockets }
    }

    fn leads_across_the_host(&self) -> bool {
        let ending = self.ending.peek();
        ending.has_a_pipe
            || !ending.releasing.is_empty()
            || !ending.read.is_disjoint(self.near_sockets.peek())
    }

    /// For each pipe that this process reads and no drain does: a writer, its end, and all the readers.
    pub fn writers_to(&self, scene: &RiskContext, reader: Pid) -> Vec<(Pid, PipeEnd, Vec<Pid>)> {
        let inquiry = scene.inquiry;
        let mut found = Vec::new();
        for end in ends_of(inquiry, reader)
            .iter()
            .filter(|end| end.reads && !scene.scenario.what_if.drained.contains(&end.key))
        {
            if end.is_socket
                && !self.leads_across_the_host()
                && !self.near_sockets.peek().contains(&end.key)
            {
                continue;
            }
            let holders = inquiry.holders();
            let readers = holders.readers(end.key);
            let writers = holders
                .writers(end.key)
                .iter()
                .filter(|pid| !readers.contains(pid) && !inquiry.is_service_manager(**pid));
            for writer in writers.copied() {
                let own =
                    ends_of(inquiry, writer).iter().find(|own| own.writes && own.key == end.key);
                found.extend(own.map(|own| (writer, own.clone(), readers.to_vec())));
            }
        }
        found
    }

    fn broken_output(&self, scene: &RiskContext, pid: Pid, end: &PipeEnd) -> Option<Risk> {
        let inquiry = scene.inquiry;
        if scene.scenario.what_if.drained.contains(&end.key) {
            return None;
        }
        // A neighbour that cannot be read may be the reader, and at risk.
        inquiry.require(&self.near_sockets);
        if !inquiry.recall(&self.ending).read.contains(&end.key) {
            return None;
        }
        // One that cannot be read could only keep the pipe open for longer.
        let mut readers = inquiry.optional(|| inquiry.holders()).readers(end.key).to_vec();
        let store =
            self.ending.peek().releasing.iter().find(|(manager, _)| readers.contains(manager));
        readers.retain(|reader| store.is_none_or(|(manager, _)| reader != manager));
        let readers = all_ending(scene, pid, &readers)?;
        let masks = inquiry.stat(pid).map(|stat| stat.masks).unwrap_or_default();
        let is_fatal =
            ![masks.ignored, masks.caught, masks.blocked].iter().any(|mask| mask.has(Signal::PIPE));
        Some(Risk::BrokenPipe {
            end: end.clone(),
            readers,
            is_fatal,
            store: store.map(|(_, unit)| unit.clone()),
        })
    }

    fn ended_input(&self, scene: &RiskContext, pid: Pid, end: &PipeEnd) -> Option<Risk> {
        let inquiry = scene.inquiry;
        if !inquiry.recall(&self.ending).written.contains(&end.key) {
            return None;
        }
        let writers =
            all_ending(scene, pid, inquiry.optional(|| inquiry.holders()).writers(end.key))?;
        (inquiry.signal_state(pid)?.waiting == Waiting::ForPipe)
            .then_some(Risk::InputEnds { writers })
    }
}

fn ends_of<'h>(inquiry: &Inquiry<'h>, pid: Pid) -> &'h [PipeEnd] {
    inquiry.descriptors(pid).map_or(&[], |open| &open.pipes)
}

fn all_ending(scene: &RiskContext, pid: Pid, holders: &[Pid]) -> Option<Vec<Pid>> {
    (!holders.contains(&pid) && holders.iter().all(|holder| scene.ending.contains(holder)))
        .then(|| holders.to_vec())
}

impl RiskRule for Pipes {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        let ending = scene.inquiry.recall(&self.ending);
        if !self.leads_across_the_host() {
            return Vec::new();
        }
        let holders = scene.inquiry.holders();
        let writers = ending.read.iter().flat_map(|key| holders.writers(*key));
        writers
            .chain(ending.written.iter().flat_map(|key| holders.readers(*key)))
            .copied()
            .collect()
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = scene.inquiry;
        let Some(open) = inquiry.descriptors(pid).filter(|_| !inquiry.is_service_manager(pid))
        else {
            return Vec::new();
        };
        if open.has_unmatched_socket_output() {
            inquiry.take_read(&open.socket_peers, || GapSubject::SocketPeers(pid));
        }
        let mut ends: Vec<&PipeEnd> = open.pipes.iter().collect();
        ends.sort_by_key(|end| (end.key, end.fd));
        ends.dedup_by_key(|end| (end.key, end.writes));
        let ties = ends.into_iter().filter_map(|end| {
            let broken = end.writes.then(|| self.broken_output(scene, pid, end)).flatten();
            broken.or_else(|| {
                (end.fd == 0 && !end.is_socket).then(|| self.ended_input(scene, pid, end))?
            })
        });
        ties.collect()
    }
}
