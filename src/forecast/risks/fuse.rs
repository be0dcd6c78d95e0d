//! A FUSE mount whose server has ended answers every request with an error, until it is mounted anew.

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{Pid, UsedMount};
use crate::query::CachedAnswer;

/// Whether a server is among those that end.
pub(super) struct Fuse(CachedAnswer<bool>);

impl Fuse {
    pub fn new(scene: &RiskContext) -> Self {
        Self(scene.inquiry.remember(|| {
            scene.ending_descriptors().iter().any(|open| !open.fuse_connections.is_empty())
        }))
    }
}

/// Those that may be the mount's servers. Before Linux 6.16 only their command lines tell.
fn servers_of(scene: &RiskContext, mount: &UsedMount) -> Vec<Pid> {
    let inquiry = scene.inquiry;
    let all = &inquiry.holders().fuse_servers;
    let holding = |connection: Option<u32>| -> Vec<Pid> {
        let holds = |pid: &Pid| {
            inquiry
                .descriptors(*pid)
                .is_some_and(|open| open.fuse_connections.contains(&connection))
        };
        all.iter().copied().filter(holds).collect()
    };
    let names_it = |pid: &Pid| {
        let words = inquiry.command(*pid).map(|command| command.words()).unwrap_or_default();
        words.into_iter().any(|word| crate::text::Text::from(word).path() == mount.path.path())
    };
    let (numbered, unnumbered) = (holding(mount.fuse_connection), holding(None));
    let named: Vec<Pid> = unnumbered.iter().copied().filter(names_it).collect();
    let ending = unnumbered.into_iter().filter(|pid| scene.ending.contains(pid)).collect();
    [numbered, named, ending].into_iter().find(|servers| !servers.is_empty()).unwrap_or_default()
}

impl RiskRule for Fuse {
    fn suspects(&self, scene: &RiskContext) -> Vec<Pid> {
        if *scene.inquiry.recall(&self.0) {
            scene.inquiry.holders().mount_users.clone()
        } else {
            Vec::new()
        }
    }

    fn ties(&self, scene: &RiskContext, pid: Pid) -> Vec<Risk> {
        let mounts = scene.inquiry.descriptors(pid).into_iter().flat_map(|open| &open.mounts);
        let tie = |mount: &UsedMount| {
            let servers = (mount.fuse_connection.is_some() && *scene.inquiry.recall(&self.0))
                .then(|| servers_of(scene, mount))?;
            let server = *servers.first().filter(|_| !servers.contains(&pid))?;
            servers
                .iter()
                .all(|server| scene.ending.contains(server))
                .then(|| Risk::FuseServer { mount: mount.path.clone(), server })
        };
        mounts.filter_map(tie).collect()
    }
}
