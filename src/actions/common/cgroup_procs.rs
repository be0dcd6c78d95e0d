//! Moving a process by writing to cgroup.procs, which bypasses systemd. This mirrors systemd's own
//! `cg_attach_everywhere`.

use std::io::{self, Write};

use crate::collect::cgroups::{Hierarchy, memberships, read_memberships};
use crate::collect::liveness::is_alive;
use crate::host::{Pid, ProcessId};

/// The controllers that systemd manages on cgroup v1. systemd leaves every other controller, such
/// as cpuset and freezer, to whoever set it up.
const MANAGED_CONTROLLERS: [&[u8]; 6] =
    [b"cpu", b"cpuacct", b"blkio", b"memory", b"devices", b"pids"];

/// Reads a process's /proc/PID/cgroup file. Returns `None` if the process has ended, since the file
/// may then be that of another process.
pub fn read_cgroup_file(id: ProcessId) -> Option<Vec<u8>> {
    let cgroup_file = read_memberships(id.pid).ok()?;
    if is_alive(id) { Some(cgroup_file) } else { None }
}

/// Moves a process into the cgroups that `cgroup_file` lists, which is the text of a
/// /proc/PID/cgroup file.
///
/// Only systemd's own hierarchy decides which unit a process is in, so that hierarchy comes first,
/// and only a failure there is an error.
pub fn move_to_cgroups(hierarchy: &Hierarchy, pid: Pid, cgroup_file: &[u8]) -> io::Result<()> {
    let wanted = hierarchy.path_in_memberships(cgroup_file).ok_or(io::ErrorKind::InvalidData)?;
    let unit = hierarchy.unit_at(wanted);
    // A sub-cgroup may have gone since the file was read, so its parents within the unit are tried.
    let within_unit = path_and_ancestors(wanted).take_while(|path| hierarchy.unit_at(path) == unit);
    let joined = join_first_existing(hierarchy, hierarchy.controllers(), within_unit, pid)?;

    for (controllers, current) in memberships(&read_memberships(pid)?) {
        // On cgroup v1 each controller has a hierarchy of its own. Linux 3.10 lists joint
        // controllers in another order than the name of their mount, so the mount is reached
        // through the symbolic link of one controller.
        let mut names = controllers.split(|byte| *byte == b',');
        let Some(name) =
            names.find(|name| MANAGED_CONTROLLERS.contains(name) || *name == b"name=systemd")
        else {
            continue;
        };
        // systemd makes and removes a unit's cgroup under a controller as the unit's siblings need
        // one. So the listed path is restored only if it is foreign: neither the wanted cgroup nor
        // an ancestor, and so chosen by somebody other than systemd.
        let foreign = memberships(cgroup_file)
            .find(|(listed_controllers, _)| *listed_controllers == controllers)
            .map(|(_, listed)| listed)
            .filter(|listed| path_and_ancestors(wanted).all(|path| path != *listed));
        if current != foreign.unwrap_or(joined) {
            let candidates = foreign.into_iter().chain(path_and_ancestors(joined));
            let _ = join_first_existing(hierarchy, name, candidates, pid);
        }
    }
    Ok(())
}

/// Returns a cgroup's path, and then each of its ancestors up to the root.
fn path_and_ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |path| {
        if path.len() <= 1 {
            return None;
        }
        let slash = path.iter().rposition(|byte| *byte == b'/')?;
        Some(&path[..slash.max(1)])
    })
}

/// Moves a process into the first of the cgroups that exists, and returns that cgroup's path.
fn join_first_existing<'p>(
    hierarchy: &Hierarchy,
    controllers: &[u8],
    paths: impl Iterator<Item = &'p [u8]>,
    pid: Pid,
) -> io::Result<&'p [u8]> {
    for path in paths {
        let Some(procs_file) = hierarchy.procs_file(controllers, path) else {
            continue;
        };
        match std::fs::OpenOptions::new().write(true).open(procs_file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => {
                opened?.write_all(pid.to_string().as_bytes())?;
                return Ok(path);
            }
        }
    }
    Err(io::Error::other("the cgroup has gone"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_leads_up_to_the_root() {
        let paths: Vec<&[u8]> = super::path_and_ancestors(b"/system.slice/a.service").collect();
        assert_eq!(paths, [&b"/system.slice/a.service"[..], b"/system.slice", b"/"]);
    }
}
