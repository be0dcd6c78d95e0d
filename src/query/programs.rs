//! Recognising programs: the same one twice, and a package manager.

use super::Inquiry;
use super::known_programs;
use super::roles::Role;
use crate::host::program::{Runs, is_host_of_programs, runs};
use crate::host::{Exec, Pid, UnitId};
use crate::text::{contains, file_name};

pub const PACKAGE_MANAGERS: [&str; 13] = [
    "dpkg",
    "apt",
    "apt-get",
    "aptitude",
    "unattended-upgr",
    "rpm",
    "yum",
    "dnf",
    "dnf-3",
    "dnf5",
    "microdnf",
    "zypper",
    "pacman",
];

/// Equal for two processes that run the same program, even in two versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProgramIdentity(Vec<u8>);

impl ProgramIdentity {
    /// An upgrade may bring a new directory or jar name, so dotted version numbers are left out.
    fn of_path(path: &[u8]) -> Self {
        let path = path
            .strip_prefix(b"/usr")
            .filter(|rest| {
                rest.starts_with(b"/bin/")
                    || rest.starts_with(b"/sbin/")
                    || rest.starts_with(b"/lib/")
            })
            .unwrap_or(path);
        let is_version_byte = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
        let is_version = |run: &[u8]| {
            is_version_byte(&run[0])
                && run
                    .trim_ascii()
                    .split(|byte| *byte == b'.')
                    .filter(|part| !part.is_empty())
                    .count()
                    > 1
        };
        Self(
            path.chunk_by(|a, b| is_version_byte(a) == is_version_byte(b))
                .filter(|run| !is_version(run))
                .flatten()
                .copied()
                .collect(),
        )
    }

    fn of(executable: &[u8], script: Option<&[u8]>, words: &[&[u8]]) -> Self {
        let with = |extra: &[&[u8]]| Self([Self::of_path(executable).0, extra.join(&0)].join(&0));
        match runs(words) {
            Runs::Script(typed) => Self::of_path(script.unwrap_or(typed)),
            Runs::Module(name) => Self(name.to_vec()),
            Runs::InlineCode => with(&words[1..]),
            Runs::Itself if is_host_of_programs(executable) => with(&words[..words.len().min(1)]),
            Runs::Itself => Self::of_path(executable),
        }
    }

    pub fn of_command(exec: &Exec) -> Self {
        let words: Vec<&[u8]> = std::iter::once(&exec.path)
            .chain(exec.args.iter().skip(1))
            .map(crate::text::Text::bytes)
            .collect();
        Self::of(exec.path.bytes(), None, &words)
    }
}

pub fn identity(inquiry: &Inquiry, pid: Pid) -> Option<ProgramIdentity> {
    let (executable, command) = (inquiry.executable(pid), inquiry.command(pid));
    let script = executable?.script.as_ref().map(|script| script.path.bytes());
    Some(ProgramIdentity::of(executable?.path.bytes(), script, &command?.words()))
}

/// Also true through a symbolic link, which the executable's path does not show.
pub fn runs_command(inquiry: &Inquiry, pid: Pid, exec: &Exec) -> bool {
    let wanted = ProgramIdentity::of_command(exec);
    let by_name =
        || {
            inquiry.command(pid)?.words().first().map(|first| {
                !is_host_of_programs(first) && ProgramIdentity::of_path(first) == wanted
            })
        };
    let through_path = || {
        let first = inquiry.command(pid)?.args().next()?;
        let is_relative =
            !first.starts_with(b"/") && file_name(first) == file_name(exec.path.bytes());
        let launch = is_relative.then(|| inquiry.optional(|| inquiry.launch(pid)))??;
        Some(ProgramIdentity::of_path(launch.started_by.as_ref()?.bytes()) == wanted)
    };
    identity(inquiry, pid).is_some_and(|identity| identity == wanted)
        || by_name() == Some(true)
        || through_path() == Some(true)
}

/// Not for a script, whose subshells keep its name whatever they go on to do.
pub fn runs_binary(inquiry: &Inquiry, pid: Pid, exec: &Exec) -> bool {
    inquiry.if_permitted(|| {
        inquiry.executable(pid).is_some_and(|found| found.script.is_none())
            && runs_command(inquiry, pid, exec)
    })
}

pub fn package_managers(inquiry: &Inquiry) -> Vec<Pid> {
    inquiry.if_permitted(|| inquiry.require_every_stat());
    let mut pids = inquiry.host.named(|name| {
        PACKAGE_MANAGERS.contains(&name.keyword()) || is_host_of_programs(name.bytes())
    });
    pids.retain(|pid| is_package_manager(inquiry, *pid));
    pids
}

pub fn is_package_manager(inquiry: &Inquiry, pid: Pid) -> bool {
    let Some(name) = inquiry.stat(pid).map(|stat| &stat.name) else {
        return false;
    };
    // unattended-upgrade-shutdown only waits, for as long as the host is up.
    let only_waits =
        || inquiry.command(pid).is_none_or(|command| contains(command.raw.bytes(), b"-shutdown"));
    let is_listed = |name: &str| {
        PACKAGE_MANAGERS.contains(&name) && (name != "unattended-upgr" || !only_waits())
    };
    is_listed(name.keyword())
        || is_host_of_programs(name.bytes())
            && inquiry.if_permitted(|| inquiry.command(pid)).is_some()
            && is_listed(inquiry.host.program(pid).keyword())
}

/// A package manager, or a fork of the daemon that waits for another program, as atd's do. Ending it loses work.
fn is_a_job(inquiry: &Inquiry, pid: Pid) -> bool {
    let family = inquiry.subtree(pid, |_| true);
    let runs_another = |other: &Pid| identity(inquiry, *other) != identity(inquiry, pid);
    family.iter().any(|pid| is_package_manager(inquiry, *pid))
        || family[1..].iter().any(runs_another)
            && inquiry.launch(pid).is_none_or(|launch| launch.forked_itself)
            && inquiry.descriptors(pid).is_none_or(|open| open.listeners.is_empty())
}

/// The leftovers that run the same program as the current run, each with the process that it duplicates.
pub fn duplicates(inquiry: &Inquiry, unit: &UnitId) -> Vec<(Pid, Pid)> {
    let tree = inquiry.tree(unit);
    if tree.members.iter().all(|member| member.role != Role::Leftover) {
        return Vec::new();
    }
    let mut current: Vec<(ProgramIdentity, Pid, Role)> = Vec::new();
    for member in tree
        .members
        .iter()
        .filter(|member| matches!(member.role, Role::Main | Role::Worker | Role::Helper))
    {
        let identity = identity(inquiry, member.pid)
            .filter(|identity| current.iter().all(|(seen, ..)| seen != identity));
        current.extend(identity.map(|identity| (identity, member.pid, member.role)));
    }
    let mut found = Vec::new();
    let mut skip_below = None;
    for member in tree.members.iter().filter(|member| member.role == Role::Leftover) {
        if skip_below.is_some_and(|depth| member.depth > depth) {
            continue;
        }
        let identity = identity(inquiry, member.pid);
        // Deeper in a tree only the main program counts: any daemon may run the same helper as a worker does.
        let twin = current.iter().find(|(seen, _, role)| {
            Some(seen) == identity.as_ref() && (member.depth == 0 || *role == Role::Main)
        });
        let is_by_design = known_programs::survives_by_design(inquiry, member.pid).is_some()
            || twin.is_some() && is_a_job(inquiry, member.pid);
        skip_below = (is_by_design || twin.is_some()).then_some(member.depth);
        found.extend(twin.filter(|_| !is_by_design).map(|(_, twin, _)| (member.pid, *twin)));
    }
    found
}
