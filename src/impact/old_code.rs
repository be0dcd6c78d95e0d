//! Finds the processes that run code which has been replaced on disk, and the services that cannot
//! simply be restarted to pick up the new code.

use std::time::Duration;

use crate::host::known_programs::{
    CONSOLE_UNITS, DISPLAY_MANAGER_UNITS, GUEST_UNITS, NETWORK_UNITS,
};
use crate::host::{DatedFile, Pid, UnitId};
use crate::query::Inquiry;
use crate::text::Text;

/// A file counts as newer than a process only if it changed more than this long after the process
/// started. A wrapper may write a script just before it runs it, and the two clocks differ a
/// little.
const MARGIN_MICROS: u64 = 1_000_000;

/// The part of a process's code that is out of date.
#[derive(Clone, Debug, PartialEq)]
pub enum OldCode<'h> {
    /// The executable at this path has been deleted or replaced.
    Executable(&'h Text),
    /// The `path` by which the process was started no longer leads to the `running` executable.
    Superseded { running: &'h Text, path: &'h Text },
    /// The script at this path was changed, this long after the process started.
    Script(&'h Text, Duration),
    /// The shared libraries at these paths have been deleted or replaced.
    Libraries(&'h [Text]),
}

/// A service whose restart takes other services, users' logins or the network down with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EssentialService {
    /// A D-Bus daemon.
    Bus,
    /// `systemd-logind.service`.
    Logind,
    /// The service manager of a user or of a capsule.
    UserManager,
    /// A login or a shell on a console.
    Getty,
    /// A display manager, such as gdm.
    DisplayManager,
    /// A service that brings up the network, a VPN or routing.
    Network,
    /// A service that runs containers or virtual machines.
    Guests,
}

impl EssentialService {
    /// Returns which essential service the unit is by its name, or `None` for any other unit.
    pub fn from_unit(unit: &UnitId) -> Option<Self> {
        let name = unit.stem().split('@').next()?;
        if unit.bus_socket().is_some() {
            Some(Self::Bus)
        } else if unit.user_manager().is_some() || unit.is_capsule() {
            Some(Self::UserManager)
        } else if name == "systemd-logind" {
            Some(Self::Logind)
        } else if name.ends_with("getty") || CONSOLE_UNITS.contains(name) {
            Some(Self::Getty)
        } else if DISPLAY_MANAGER_UNITS.contains(name) {
            Some(Self::DisplayManager)
        } else if NETWORK_UNITS.contains(unit.name()) {
            Some(Self::Network)
        } else if GUEST_UNITS.contains(unit.name()) {
            Some(Self::Guests)
        } else {
            None
        }
    }
}

/// Returns the first part of the process's code that is out of date, if any. The libraries are
/// costly to read, so they are examined only `with_libraries`. unitscope itself is never reported.
pub fn find_old_code<'h>(
    inquiry: &Inquiry<'h>,
    pid: Pid,
    with_libraries: bool,
) -> Option<OldCode<'h>> {
    let stat = inquiry.stat(pid)?;
    if Some(pid) == inquiry.host.machine.own_pid {
        return None;
    }
    let executable = inquiry.executable(pid)?;
    let age = u64::try_from(inquiry.host.age(stat).as_micros()).unwrap_or(u64::MAX);
    let started_at = inquiry.host.clock.real.saturating_sub(age);

    if executable.is_replaced {
        return Some(OldCode::Executable(&executable.path));
    }
    if let Some(file) = &executable.superseded_path
        && changed_after(file, started_at).is_some()
    {
        return Some(OldCode::Superseded { running: &executable.path, path: &file.path });
    }
    if let Some(script) = &executable.script
        && let Some(delay) = changed_after(script, started_at)
    {
        return Some(OldCode::Script(&script.path, delay));
    }
    if !with_libraries {
        return None;
    }
    let libraries = inquiry.stale_libraries(pid)?;
    if libraries.is_empty() { None } else { Some(OldCode::Libraries(libraries)) }
}

/// Returns how long after `started_at` the file was changed, or `None` if it has not been changed
/// since. `started_at` is in microseconds since the epoch.
fn changed_after(file: &DatedFile, started_at: u64) -> Option<Duration> {
    let changed_at = file.changed_at.filter(|at| *at > started_at.saturating_add(MARGIN_MICROS))?;
    Some(Duration::from_micros(changed_at - started_at))
}
