//! Makes a loaded snapshot, which is the state of a host from a file, safe to analyse.
//!
//! On a live host, the kernel and the code that reads the host guarantee some invariants, such as
//! that no process is its own ancestor. A file may be old, damaged or edited, and guarantees
//! nothing. A `Fact` is a value that is known, has failed to be read, or was not read.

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

/// Marks the `stat` of one process in each cycle of parents as unreadable, so that the process has
/// no parent and every walk up the tree ends.
fn break_parent_cycles(host: &mut Host) {
    let mut pids: Vec<Pid> = host.processes.keys().copied().collect();
    // The order decides where a cycle is broken, so it must be the same at every load.
    pids.sort_unstable();

    // One walk up the tree starts at each process. The map gives, for each visited process, the
    // start of the first walk that came to it. A walk that meets its own mark has gone round a
    // cycle.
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

/// Sorts the lists that are looked up by binary search.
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

/// Fills in `Process::broken_outputs`, the output pipes that have no reader, where a snapshot lacks
/// that fact. It is filled in only if the snapshot shows a reader for each of the process's output
/// pipes, which proves the list to be empty.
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
