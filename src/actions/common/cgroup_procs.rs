//! Moving a process by writing to cgroup.procs, which goes around systemd. Mirrors `cg_attach_everywhere`.

use std::io::{self, Write};

use crate::collect::cgroups::{Hierarchy, memberships, read_memberships};
use crate::host::Pid;

/// On cgroup v1 systemd leaves every other controller, such as cpuset and freezer, to whoever set it up.
const MANAGED: [&[u8]; 6] = [b"cpu", b"cpuacct", b"blkio", b"memory", b"devices", b"pids"];

/// Puts a process where a /proc/PID/cgroup file says. Only systemd's own hierarchy decides which unit it is in, so
/// that comes first, and only its failure counts.
pub fn place_like(hierarchy: &Hierarchy, pid: Pid, wanted: &[u8]) -> io::Result<()> {
    let own = hierarchy.path_of(wanted).ok_or(io::ErrorKind::InvalidData)?;
    let unit = hierarchy.unit_at(own);
    // A sub-cgroup may have gone since.
    let within_unit = upwards(own).take_while(|path| hierarchy.unit_at(path) == unit);
    let placed = write_first(hierarchy, hierarchy.own_controllers(), within_unit, pid)?;
    for (controllers, path) in memberships(&read_memberships(pid)?) {
        let mut names = controllers.split(|byte| *byte == b',');
        // Linux 3.10 lists them in another order than the mount's name, and each has a link of its own.
        let Some(name) = names.find(|name| MANAGED.contains(name) || *name == b"name=systemd")
        else {
            continue;
        };
        // systemd makes and removes a unit's cgroup under a controller as its siblings need one, so what was recorded
        // counts only if someone else chose it.
        let recorded =
            memberships(wanted).find(|(theirs, _)| *theirs == controllers).map(|(_, path)| path);
        let foreign = recorded.filter(|recorded| upwards(own).all(|path| path != *recorded));
        if path != foreign.unwrap_or(placed) {
            let _ = write_first(hierarchy, name, foreign.into_iter().chain(upwards(placed)), pid);
        }
    }
    Ok(())
}

/// The path, and each of its ancestors.
fn upwards(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |path| {
        let slash = path.iter().rposition(|byte| *byte == b'/').filter(|_| path.len() > 1)?;
        Some(&path[..slash.max(1)])
    })
}

/// Into the first of the cgroups that exists, which it returns.
fn write_first<'p>(
    hierarchy: &Hierarchy,
    controllers: &[u8],
    paths: impl Iterator<Item = &'p [u8]>,
    pid: Pid,
) -> io::Result<&'p [u8]> {
    for (path, file) in
        paths.filter_map(|path| Some((path, hierarchy.procs_file(controllers, path)?)))
    {
        match std::fs::OpenOptions::new().write(true).open(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => return opened?.write_all(pid.to_string().as_bytes()).map(|()| path),
        }
    }
    Err(io::Error::other("the cgroup has gone"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_leads_up_to_the_root() {
        let paths: Vec<&[u8]> = super::upwards(b"/system.slice/a.service").collect();
        assert_eq!(paths, [&b"/system.slice/a.service"[..], b"/system.slice", b"/"]);
    }
}
