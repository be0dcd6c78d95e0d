//! What a unit's ExecStop lines do to its own processes.

use crate::host::{Exec, Pid, Signal, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::commands::{ExecEffect, deeds};

pub(super) struct ExecStop(Vec<ExecEffect>);

impl ExecStop {
    pub fn of(inquiry: &Inquiry, unit: &UnitId, settings: &StopSettings, runs: bool) -> Self {
        let lines = settings.exec_stop.iter().filter(|_| runs);
        Self(match unit.kind() {
            // An unmount ends the server of a FUSE mount.
            UnitKind::Mount if runs => vec![ExecEffect::Opaque],
            _ => lines.flat_map(|exec| deeds_in(inquiry, unit, exec)).collect(),
        })
    }

    pub fn signals_to_main(&self) -> Vec<Signal> {
        let signals = self.0.iter().filter_map(|deed| match deed {
            ExecEffect::SignalsMain(signal) => Some(*signal),
            ExecEffect::SignalsByName(_) | ExecEffect::Opaque => None,
        });
        signals.collect()
    }

    pub fn may_end(&self, inquiry: &Inquiry, pid: Pid) -> bool {
        self.0.iter().any(|deed| match deed {
            ExecEffect::SignalsMain(_) => false,
            ExecEffect::SignalsByName(selection) => selection.picks(inquiry, pid),
            ExecEffect::Opaque => true,
        })
    }
}

pub fn deeds_in(inquiry: &Inquiry, unit: &UnitId, exec: &Exec) -> Vec<ExecEffect> {
    deeds(exec, &|| inquiry.start(unit)?.pid_file.clone())
}
