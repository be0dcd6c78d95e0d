//! A FUSE mount whose server has ended answers every request with an error, until it is mounted anew.

use super::scene::{Rule, Scene};
use super::tie::Tie;
use crate::host::{Pid, UsedMount};
use crate::query::Remembered;

/// Whether a server is among those that end.
pub(super) struct Fuse(Remembered<bool>);

impl Fuse {
    pub fn new(scene: &Scene) -> Self {
        Self(scene.q.remember(|| {
            scene.ending_descriptors().iter().any(|open| !open.fuse_connections.is_empty())
        }))
    }
}

/// Those that may be the mount's servers. Before Linux 6.16 only their command lines tell.
fn servers_of(scene: &Scene, mount: &UsedMount) -> Vec<Pid> {
    let q = scene.q;
    let all = &q.holders().fuse_servers;
    let holding = |connection: Option<u32>| -> Vec<Pid> {
        let holds = |pid: &Pid| {
            q.descriptors(*pid).is_some_and(|open| open.fuse_connections.contains(&connection))
        };
        all.iter().copied().filter(holds).collect()
    };
    let names_it = |pid: &Pid| {
        let words = q.command(*pid).map(|command| command.words()).unwrap_or_default();
        words.into_iter().any(|word| crate::text::Text::from(word).path() == mount.path.path())
    };
    let (numbered, unnumbered) = (holding(mount.fuse_connection), holding(None));
    let named: Vec<Pid> = unnumbered.iter().copied().filter(names_it).collect();
    let ending = unnumbered.into_iter().filter(|pid| scene.ending.contains(pid)).collect();
    [numbered, named, ending].into_iter().find(|servers| !servers.is_empty()).unwrap_or_default()
}

impl Rule for Fuse {
    fn suspects(&self, scene: &Scene) -> Vec<Pid> {
        if *scene.q.recall(&self.0) { scene.q.holders().mount_users.clone() } else { Vec::new() }
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        let mounts = scene.q.descriptors(pid).into_iter().flat_map(|open| &open.mounts);
        let tie = |mount: &UsedMount| {
            let servers = (mount.fuse_connection.is_some() && *scene.q.recall(&self.0))
                .then(|| servers_of(scene, mount))?;
            let server = *servers.first().filter(|_| !servers.contains(&pid))?;
            servers
                .iter()
                .all(|server| scene.ending.contains(server))
                .then(|| Tie::FuseServer { mount: mount.path.clone(), server })
        };
        mounts.filter_map(tie).collect()
    }
}
