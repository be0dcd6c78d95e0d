//! What is known about particular programs, which nothing on the host shows.

use super::inquiry::Inquiry;
use super::roles::Role;
use crate::host::Pid;
use crate::host::program::is_host_of_programs;
use crate::text::{contains, file_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownBehaviour {
    /// As a main process that is told to stop, it leaves its descendants alone.
    SparesItsChildren,
    /// Its handler of SIGTERM always ends in an exit.
    ExitsOnSigterm,
    /// Its runtime catches SIGHUP only to exit, unless the program takes that over.
    ExitsOnSighup,
    /// It is meant to outlive whatever started it. The words complete "as ... is meant to".
    Outlives(&'static str),
    /// The same, and it is one login or one job, which ends by itself.
    OutlivesAsAJob(&'static str),
    /// The same, and the daemon that started it may start it again after a reboot.
    IsKept(&'static str),
    /// The same, and it holds no work: whoever needs it starts another.
    Lingers(&'static str),
    /// Its children are programs that it is configured to keep running.
    Supervises,
    /// Its oldest child is a container's first process.
    MonitorsAContainer,
    /// It runs its own helpers, or the programs for its connections, each in a session of its own.
    DetachesItsWorkers,
}

/// What tells it from other processes of the same name.
#[derive(Clone, Copy)]
enum Sign {
    Any,
    /// The kernel's name only begins with the row's.
    Prefix,
    Title(fn(&[u8]) -> bool),
    /// Its name and its unit's only begin with the row's.
    InUnit(&'static [&'static str]),
    HasAChild,
    /// It is a script, which an interpreter may run under its own name.
    Script,
}

const LIBVIRT: Sign = Sign::InUnit(&["libvirt", "virt"]);

#[rustfmt::skip]
const KNOWN: &[(&str, Sign, KnownBehaviour)] = &[
    ("sshd", Sign::Any, KnownBehaviour::SparesItsChildren),
    ("atd", Sign::Any, KnownBehaviour::SparesItsChildren),
    ("cron", Sign::Any, KnownBehaviour::SparesItsChildren),
    ("containerd", Sign::Any, KnownBehaviour::SparesItsChildren),
    ("mariadbd", Sign::Any, KnownBehaviour::ExitsOnSigterm),
    ("prometheus", Sign::InUnit(&["prometheus"]), KnownBehaviour::ExitsOnSigterm),
    ("java", Sign::Any, KnownBehaviour::ExitsOnSighup),
    ("prometheus-node", Sign::Any, KnownBehaviour::ExitsOnSighup),
    ("sshd", Sign::Title(is_ssh_connection), KnownBehaviour::OutlivesAsAJob("an SSH connection")),
    ("sshd-session", Sign::Any, KnownBehaviour::OutlivesAsAJob("an SSH connection")),
    ("atd", Sign::HasAChild, KnownBehaviour::OutlivesAsAJob("an at job")),
    ("cron", Sign::Title(is_cron_job), KnownBehaviour::OutlivesAsAJob("a cron job")),
    ("crond", Sign::Title(is_cron_job), KnownBehaviour::OutlivesAsAJob("a cron job")),
    ("tmux: server", Sign::Any, KnownBehaviour::Outlives("a tmux server")),
    ("screen", Sign::Title(|title| title.starts_with(b"SCREEN")), KnownBehaviour::Outlives("a screen session")),
    ("ssh-agent", Sign::Any, KnownBehaviour::Lingers("a key agent")),
    ("gpg-agent", Sign::Any, KnownBehaviour::Lingers("a key agent")),
    ("containerd-shim", Sign::Prefix, KnownBehaviour::IsKept("a container's shim")),
    ("docker-containe", Sign::Title(|title| contains(title, b"-shim")), KnownBehaviour::IsKept("a container's shim")),
    ("conmon", Sign::Any, KnownBehaviour::IsKept("a container's monitor")),
    ("lxc-start", Sign::Any, KnownBehaviour::IsKept("a container's monitor")),
    ("lxcfs", Sign::Any, KnownBehaviour::IsKept("a container's monitor")),
    ("dnsmasq", LIBVIRT, KnownBehaviour::IsKept("a virtual network's DHCP server")),
    ("qemu", LIBVIRT, KnownBehaviour::IsKept("a virtual machine")),
    ("dhclient", Sign::InUnit(&["NetworkManager"]), KnownBehaviour::IsKept("an interface's DHCP client")),
    ("containerd-shim", Sign::Prefix, KnownBehaviour::MonitorsAContainer),
    ("docker-containe", Sign::Title(|title| contains(title, b"-shim")), KnownBehaviour::MonitorsAContainer),
    ("conmon", Sign::Any, KnownBehaviour::MonitorsAContainer),
    ("lxc-start", Sign::Any, KnownBehaviour::MonitorsAContainer),
    ("supervisord", Sign::Script, KnownBehaviour::Supervises),
    ("circusd", Sign::Script, KnownBehaviour::Supervises),
    ("PM2 v", Sign::Prefix, KnownBehaviour::Supervises),
    ("runsvdir", Sign::Any, KnownBehaviour::Supervises),
    ("runsv", Sign::Any, KnownBehaviour::Supervises),
    ("s6-svscan", Sign::Any, KnownBehaviour::Supervises),
    ("s6-supervise", Sign::Any, KnownBehaviour::Supervises),
    ("svscan", Sign::Any, KnownBehaviour::Supervises),
    ("supervise", Sign::Any, KnownBehaviour::Supervises),
    ("beam.smp", Sign::Any, KnownBehaviour::DetachesItsWorkers),
    ("crond", Sign::Any, KnownBehaviour::DetachesItsWorkers),
    ("dockerd", Sign::Any, KnownBehaviour::DetachesItsWorkers),
    ("inetd", Sign::Any, KnownBehaviour::DetachesItsWorkers),
    ("xinetd", Sign::Any, KnownBehaviour::DetachesItsWorkers),
];

fn is_ssh_connection(title: &[u8]) -> bool {
    title.starts_with(b"sshd: ") && !contains(title, b"[listener]")
}

fn is_cron_job(title: &[u8]) -> bool {
    let first = title.split(|byte| b"\0 ".contains(byte)).next();
    first.is_some_and(|first| file_name(first).starts_with(b"CRON"))
}

fn habits(inquiry: &Inquiry, pid: Pid) -> impl Iterator<Item = KnownBehaviour> {
    let rows = KNOWN.iter().filter(move |(name, sign, _)| shows(inquiry, pid, name, *sign));
    rows.map(|(_, _, habit)| *habit)
}

fn shows(inquiry: &Inquiry, pid: Pid, known: &str, sign: Sign) -> bool {
    let Some((process, stat)) = inquiry.host.process(pid).zip(inquiry.host.stat(pid)) else {
        return false;
    };
    let name = stat.name.keyword();
    match sign {
        Sign::Prefix => name.starts_with(known),
        Sign::InUnit(stems) => {
            name.starts_with(known)
                && stems.iter().any(|stem| process.unit.stem().starts_with(stem))
        }
        Sign::Script if is_host_of_programs(name.as_bytes()) => {
            inquiry.program(pid).keyword() == known
        }
        _ if name != known => false,
        Sign::Any | Sign::Script => true,
        Sign::HasAChild => {
            !inquiry.host.children(pid).is_empty()
                && inquiry.optional(|| inquiry.run(&process.unit)).and_then(|run| run.main)
                    != Some(pid)
        }
        Sign::Title(fits) => inquiry
            .optional(|| inquiry.command(pid))
            .is_some_and(|command| fits(command.raw.bytes())),
    }
}

pub fn spares_its_children(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| habit == KnownBehaviour::SparesItsChildren)
        && inquiry.role(pid) == Role::Main
}

pub fn exits_on_sigterm(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| habit == KnownBehaviour::ExitsOnSigterm)
}

pub fn usually_exits_on_sighup(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| habit == KnownBehaviour::ExitsOnSighup)
}

/// What it is, if it is meant to outlive whatever started it.
pub fn survives_by_design(inquiry: &Inquiry, pid: Pid) -> Option<&'static str> {
    habits(inquiry, pid).find_map(|habit| match habit {
        KnownBehaviour::Outlives(what)
        | KnownBehaviour::OutlivesAsAJob(what)
        | KnownBehaviour::IsKept(what)
        | KnownBehaviour::Lingers(what) => Some(what),
        KnownBehaviour::SparesItsChildren
        | KnownBehaviour::ExitsOnSigterm
        | KnownBehaviour::ExitsOnSighup
        | KnownBehaviour::Supervises
        | KnownBehaviour::MonitorsAContainer
        | KnownBehaviour::DetachesItsWorkers => None,
    })
}

/// Whether the process is an SSH connection, a cron job or an at job.
pub fn heads_a_login_or_job(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| matches!(habit, KnownBehaviour::OutlivesAsAJob(_)))
}

pub fn is_a_supervisor(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| habit == KnownBehaviour::Supervises)
}

pub fn monitors_a_container(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| habit == KnownBehaviour::MonitorsAContainer)
}

/// Whether the program is known to give its descendants sessions of their own as part of its ordinary work.
pub fn detaches_by_design(inquiry: &Inquiry, pid: Pid) -> bool {
    survives_by_design(inquiry, pid).is_some()
        || habits(inquiry, pid).any(|habit| {
            matches!(
                habit,
                KnownBehaviour::SparesItsChildren
                    | KnownBehaviour::Supervises
                    | KnownBehaviour::DetachesItsWorkers
            )
        })
}

pub fn is_kept_by_a_runtime(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| matches!(habit, KnownBehaviour::IsKept(_)))
}

pub fn holds_no_work(inquiry: &Inquiry, pid: Pid) -> bool {
    habits(inquiry, pid).any(|habit| matches!(habit, KnownBehaviour::Lingers(_)))
}
