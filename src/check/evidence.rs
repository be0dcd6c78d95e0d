//! Sentences that several rules of `unitscope check` show below a finding's message, to support it.
//!
//! They are only details, so their facts are read with `ignoring_gaps`: a fact that cannot be read
//! loses a sentence, and does not make the check incomplete.

use crate::host::{Pid, UnitId};
use crate::query::Inquiry;
use crate::text::{Text, words};

/// Returns a sentence for each of the processes that listens on a port, with its addresses.
pub(super) fn held_ports(inquiry: &Inquiry, pids: &[Pid]) -> Vec<String> {
    let mut sentences = Vec::new();
    for &pid in pids {
        let Some(descriptors) = inquiry.ignoring_gaps(|| inquiry.descriptors(pid)) else {
            continue;
        };
        let addresses: Vec<&Text> = descriptors
            .listeners
            .iter()
            .filter(|listener| listener.port.is_some())
            .map(|listener| &listener.address)
            .collect();
        if !addresses.is_empty() {
            sentences.push(format!("{} holds {}.", inquiry.label(pid), words::list(&addresses)));
        }
    }
    sentences
}

/// Returns a sentence that says which file and line the unit's KillMode comes from.
pub(super) fn kill_mode_source(inquiry: &Inquiry, unit: &UnitId) -> Option<String> {
    let on_disk = inquiry.ignoring_gaps(|| inquiry.files(unit))?;
    let mode = inquiry.run(unit)?.kill_mode?;

    // A file can be named only if all files are readable, and are still what systemd has loaded.
    let may_differ_from_loaded = on_disk.needs_reload && on_disk.changed_since_load != Some(false);
    if may_differ_from_loaded || on_disk.files.iter().any(|file| file.unreadable.is_some()) {
        return Some(format!("KillMode={mode} is what systemd has loaded."));
    }
    // The last file that sets the key wins.
    let place = on_disk
        .files
        .iter()
        .rev()
        .find_map(|file| Some(format!("{}:{}", file.path, file.kill_mode_line?)));
    Some(match place {
        Some(place) => format!("KillMode={mode} comes from {place}."),
        None => format!("KillMode={mode} is the default: no file sets it."),
    })
}
