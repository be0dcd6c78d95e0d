//! Makes a loaded snapshot safe to analyse.
//!
//! On a live host the kernel and the collector guarantee some things that the analyses rely on. A
//! file may be old, damaged or edited, and guarantees nothing.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::{Fact, FileKey, Host, Pid};

/// Restores the guarantees of a live host, and derives what a snapshot does not store.
pub fn repair(host: &mut Host) {
    break_parent_cycles(host);
    sort_lists(host);
    host.rebuild_index();
    derive_broken_outputs(host);
}

/// Fails the `stat` of one process in each cycle of parents, so that every walk up the tree ends.
fn break_parent_cycles(host: &mut Host) {
    let mut pids: Vec<Pid> = host.processes.keys().copied().collect();
    pids.sort_unstable();

    // The map gives, for each visited process, the process whose walk came to it first. A walk
    // that comes to a process of its own a second time has gone round a cycle.
    let mut reached_from: FxHashMap<Pid, Pid> = FxHashMap::default();
    for walk_start in pids {
        let mut pid = walk_start;
        while !reached_from.contains_key(&pid) {
            reached_from.insert(pid, walk_start);
            let Some(parent) = host.stat(pid).map(|stat| stat.ppid) else {
                break;
            };
            if reached_from.get(&parent) == Some(&walk_start)
                && let Some(process) = host.processes.get_mut(&pid)
            {
                Arc::make_mut(process).stat =
                    Fact::failed("the snapshot makes it its own ancestor");
            }
            pid = parent;
        }
    }
}

/// Sorts the lists that the collector always delivers in order.
fn sort_lists(host: &mut Host) {
    for unit in host.units.values_mut() {
        if let Some(dependencies) = Arc::make_mut(unit).dependencies.get_mut() {
            dependencies.edges.sort_unstable();
        }
    }
    for boot in host.boots.values_mut().filter_map(Fact::get_mut) {
        boot.unit_files.sort_unstable();
        boot.masked.sort_unstable();
    }
}

/// Fills in `Process::broken_outputs` where a snapshot lacks that fact but proves the list to be
/// empty, because it shows a reader for each of the process's output pipes.
fn derive_broken_outputs(host: &mut Host) {
    let all_descriptors = host.processes.values().filter_map(|process| process.descriptors.get());
    let pipe_ends = all_descriptors.flat_map(|descriptors| &descriptors.pipes);
    let pipes_with_reader: FxHashSet<FileKey> =
        pipe_ends.filter(|end| end.reads).map(|end| end.key).collect();

    for process in host.processes.values_mut() {
        let Some(descriptors) = process.descriptors.get() else {
            continue;
        };
        if !process.broken_outputs.is_read()
            && descriptors.output_pipes().all(|end| pipes_with_reader.contains(&end.key))
        {
            Arc::make_mut(process).broken_outputs = Fact::known(Vec::new());
        }
    }
}
