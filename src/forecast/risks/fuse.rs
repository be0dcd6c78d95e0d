//! The risk to a surviving process that uses a FUSE mount whose server a stop ends. Such a mount
//! fails every request until it is mounted again.

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::{Pid, UsedMount};
use crate::query::{CachedAnswer, Inquiry};
use crate::text::Text;

/// The rule for processes that use a FUSE mount whose server ends.
pub(super) struct Fuse {
    /// Whether any of the processes that end is a FUSE server. If one of them cannot be read, each
    /// process that relies on this gets an incomplete answer.
    any_server_ends: CachedAnswer<bool>,
}

impl Fuse {
    pub fn new(context: &RiskContext) -> Self {
        let any_server_ends = context.inquiry.compute_cached(|| {
            context.ending_descriptors().iter().any(|open| !open.fuse_connections.is_empty())
        });
        Self { any_server_ends }
    }
}

impl RiskRule for Fuse {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        if !*context.inquiry.use_cached(&self.any_server_ends) {
            return Vec::new();
        }
        context.inquiry.holders().mount_users.clone()
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let inquiry = context.inquiry;
        let mut risks = Vec::new();
        for mount in inquiry.descriptors(pid).into_iter().flat_map(|open| &open.mounts) {
            if mount.fuse_connection.is_none() || !*inquiry.use_cached(&self.any_server_ends) {
                continue;
            }
            let servers = likely_servers(context, mount);
            if let Some(&server) = servers.first()
                && !servers.contains(&pid)
                && context.are_all_ending(&servers)
            {
                risks.push(Risk::FuseServer { mount: mount.path.clone(), server });
            }
        }
        risks
    }
}

/// Returns the processes that probably serve the mount.
///
/// From Linux 6.16 the kernel tells which connection a server holds. Before that, the best guess is
/// a server whose command line names the mount point, and failing that any server that ends.
fn likely_servers(context: &RiskContext, mount: &UsedMount) -> Vec<Pid> {
    let inquiry = context.inquiry;
    let known = servers_holding(inquiry, mount.fuse_connection);
    let mut unidentified = servers_holding(inquiry, None);
    let naming_mount: Vec<Pid> = unidentified
        .iter()
        .copied()
        .filter(|pid| has_argument(inquiry, *pid, &mount.path))
        .collect();

    if !known.is_empty() {
        return known;
    }
    if !naming_mount.is_empty() {
        return naming_mount;
    }
    unidentified.retain(|pid| context.ending.contains(pid));
    unidentified
}

/// Returns the FUSE servers that hold this connection. `None` stands for a connection whose number
/// the kernel does not tell.
fn servers_holding(inquiry: &Inquiry, connection: Option<u32>) -> Vec<Pid> {
    let mut servers = inquiry.holders().fuse_servers.clone();
    servers.retain(|pid| {
        inquiry.descriptors(*pid).is_some_and(|open| open.fuse_connections.contains(&connection))
    });
    servers
}

/// Returns whether a word of the process's command line is this path.
fn has_argument(inquiry: &Inquiry, pid: Pid, path: &Text) -> bool {
    let words = inquiry.command(pid).map(|command| command.words()).unwrap_or_default();
    words.into_iter().any(|word| Text::from(word).path() == path.path())
}
