//! What a unit's ExecStop lines do to its own processes.

use crate::host::{Exec, Pid, Signal, StopSettings, UnitId, UnitKind};
use crate::query::Inquiry;
use crate::query::commands::{Deed, deeds};

pub(super) struct ExecStop(Vec<Deed>);

impl ExecStop {
    pub fn of(q: &Inquiry, unit: &UnitId, settings: &StopSettings, runs: bool) -> Self {
        let lines = settings.exec_stop.iter().filter(|_| runs);
        Self(match unit.kind() {
            // An unmount ends the server of a FUSE mount.
            UnitKind::Mount if runs => vec![Deed::Opaque],
            _ => lines.flat_map(|exec| deeds_in(q, unit, exec)).collect(),
        })
    }

    pub fn signals_to_main(&self) -> Vec<Signal> {
        let signals = self.0.iter().filter_map(|deed| match deed {
            Deed::SignalsMain(signal) => Some(*signal),
            Deed::SignalsByName(_) | Deed::Opaque => None,
        });
        signals.collect()
    }

    pub fn may_end(&self, q: &Inquiry, pid: Pid) -> bool {
        self.0.iter().any(|deed| match deed {
            Deed::SignalsMain(_) => false,
            Deed::SignalsByName(selection) => selection.picks(q, pid),
            Deed::Opaque => true,
        })
    }
}

pub fn deeds_in(q: &Inquiry, unit: &UnitId, exec: &Exec) -> Vec<Deed> {
    deeds(exec, &|| q.start(unit)?.pid_file.clone())
}
