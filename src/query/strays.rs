//! The roots of orphan and leftover trees, and how they seem to have been started.

use strum::{Display, IntoStaticStr};

use super::inquiry::Inquiry;
use super::roles::Member;
use crate::host::{Pid, Signal, UnitId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
pub enum Detachment {
    #[strum(serialize = "nohup")]
    Nohup,
    #[strum(serialize = "detached")]
    Detached,
}

/// unitscope itself is never listed, however it was started.
pub fn stray_roots(inquiry: &Inquiry, unit: &UnitId) -> Vec<Member> {
    let is_listed = |member: &&Member| {
        member.is_stray_root() && Some(member.pid) != inquiry.host.machine.caller
    };
    inquiry.tree(unit).members.iter().filter(is_listed).copied().collect()
}

/// An ignored SIGHUP alone proves little: `redis --daemonize` and many main processes have it too.
pub fn how_started(inquiry: &Inquiry, pid: Pid) -> (Detachment, Vec<&'static str>) {
    let Some(stat) = inquiry.host.stat(pid) else {
        return (Detachment::Detached, Vec::new());
    };
    let ignores = |signal| stat.masks.ignored.has(signal);
    let mut signs = Vec::new();
    if ignores(Signal::HUP) {
        signs.extend((stat.session != pid).then_some("It is in a session that is not its own."));
        signs.extend(
            (ignores(Signal::INT) && ignores(Signal::QUIT))
                .then_some("It ignores SIGINT and SIGQUIT, as after a shell's &."),
        );
        let output = || inquiry.optional(|| inquiry.descriptors(pid))?.stdout.as_ref();
        if signs.is_empty() && output().is_some_and(|path| path.bytes().ends_with(b"/nohup.out")) {
            signs.push("Its output goes to nohup.out.");
        }
    }
    if signs.is_empty() {
        return (
            Detachment::Detached,
            vec![if stat.session == pid {
                "It leads a session of its own."
            } else {
                "Nothing points to nohup."
            }],
        );
    }
    signs.insert(0, "It ignores SIGHUP, as nohup arranges.");
    (Detachment::Nohup, signs)
}

/// The name that a service for this process gets unless the operator gives one. It may be empty.
pub fn service_name_for(inquiry: &Inquiry, pid: Pid) -> String {
    let program = inquiry.name(pid);
    let stem = [".jar", ".py", ".sh", ".pl", ".rb", ".js"]
        .iter()
        .find_map(|ending| program.strip_suffix(ending));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let name = stem.unwrap_or(&program).replace(|c| !is_allowed(c), "_");
    name.trim_matches(['-', '_']).to_owned()
}
