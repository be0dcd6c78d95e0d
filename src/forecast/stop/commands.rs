//! What a unit's ExecStop commands do to the unit's processes, as far as their words tell. A
//! command that is not understood is `ExecEffect::Opaque`, and may end any of them.

use crate::forecast::exec_effects::{self, ExecEffect};
use crate::host::{Exec, Pid, Signal, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;

/// The effects of a unit's ExecStop commands. The default is a stop that runs none.
#[derive(Default)]
pub(super) struct ExecStop(Vec<ExecEffect>);

impl ExecStop {
    /// Reads the effects from the words of the commands.
    pub fn read(inquiry: &Inquiry, unit: &UnitId, settings: &StopSettings) -> Self {
        if unit.kind() == UnitKind::Mount {
            // A mount has no ExecStop, but its unmount ends the server of a FUSE mount.
            return Self(vec![ExecEffect::Opaque]);
        }
        Self(settings.exec_stop.iter().flat_map(|exec| exec_effects(inquiry, unit, exec)).collect())
    }

    /// Returns the signals that the commands send to the main process, in order.
    pub fn signals_to_main(&self) -> Vec<Signal> {
        let signals = self.0.iter().filter_map(|effect| match effect {
            ExecEffect::SignalsMain(signal) => Some(*signal),
            ExecEffect::SignalsByName(_) | ExecEffect::Opaque => None,
        });
        signals.collect()
    }

    /// Returns whether a command matches the process by name, or is not understood and so may end
    /// it.
    pub fn may_end(&self, inquiry: &Inquiry, pid: Pid) -> bool {
        self.0.iter().any(|effect| match effect {
            ExecEffect::SignalsMain(_) => false,
            ExecEffect::SignalsByName(pattern) => pattern.matches(inquiry, pid),
            ExecEffect::Opaque => true,
        })
    }
}

/// Returns what one of the unit's Exec lines does to processes. The unit's PIDFile= is read only if
/// the command needs it.
pub fn exec_effects(inquiry: &Inquiry, unit: &UnitId, exec: &Exec) -> Vec<ExecEffect> {
    exec_effects::exec_effects(exec, &|| inquiry.start_settings(unit)?.pid_file.clone())
}
