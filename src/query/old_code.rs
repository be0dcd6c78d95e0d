//! Processes that run code which has been replaced on disk, and the units that cannot simply be restarted for that.

use std::time::Duration;

use super::inquiry::Inquiry;
use crate::host::{DatedFile, Pid, UnitId};
use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum OldCode<'h> {
    Executable(&'h Text),
    /// The path that it was started by is another file now.
    Superseded {
        running: &'h Text,
        path: &'h Text,
    },
    /// With how long after its start that changed.
    Script(&'h Text, Duration),
    Libraries(&'h [Text]),
}

/// A service whose restart takes others down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EssentialService {
    Bus,
    Logind,
    UserManager,
    Getty,
    DisplayManager,
}

impl EssentialService {
    pub fn of(unit: &UnitId) -> Option<Self> {
        Some(match unit.stem().split('@').next()? {
            _ if unit.runs_bus().is_some() => Self::Bus,
            _ if unit.runs_manager().is_some() || unit.is_capsule() => Self::UserManager,
            "systemd-logind" => Self::Logind,
            "autovt" | "emergency" | "rescue" | "debug-shell" => Self::Getty,
            name if name.ends_with("getty") => Self::Getty,
            "display-manager" | "gdm" | "gdm3" | "sddm" | "lightdm" | "xdm" | "lxdm" | "kdm"
            | "wdm" | "slim" | "nodm" | "greetd" => Self::DisplayManager,
            _ => return None,
        })
    }
}

/// Reading its libraries is the costly part.
pub fn old_code<'h>(inquiry: &Inquiry<'h>, pid: Pid, with_libraries: bool) -> Option<OldCode<'h>> {
    /// A wrapper may write a script just before it runs it, and the two clocks differ a little.
    const MARGIN: u64 = 1_000_000;
    let stat = inquiry.stat(pid).filter(|_| Some(pid) != inquiry.host.machine.caller)?;
    let executable = inquiry.executable(pid)?;
    let age = u64::try_from(inquiry.host.age(stat).as_micros()).unwrap_or(u64::MAX);
    let started = inquiry.host.clock.real.saturating_sub(age);
    let changed = |file: &'h Option<DatedFile>| {
        let file = file.as_ref()?;
        let at = file.changed_at.filter(|at| *at > started.saturating_add(MARGIN))?;
        Some((&file.path, Duration::from_micros(at - started)))
    };
    let running = &executable.path;
    if executable.is_replaced {
        Some(OldCode::Executable(running))
    } else if let Some((path, _)) = changed(&executable.superseded_at) {
        Some(OldCode::Superseded { running, path })
    } else if let Some((path, after)) = changed(&executable.script) {
        Some(OldCode::Script(path, after))
    } else {
        let replaced = with_libraries.then(|| inquiry.stale_libraries(pid))??;
        (!replaced.is_empty()).then_some(OldCode::Libraries(replaced))
    }
}
