//! The changes that the recorder and the actions make to the list of *losses*: the daemons that
//! ended with a job or a crash that was not their own. `store::losses` keeps the list in a file.

use super::SECOND;
use crate::host::{Loss, LossOccasion, UnitId};
use crate::store::journal_record::ProcessRecord;
use crate::text::Text;

impl ProcessRecord {
    /// Returns the loss of this daemon in an ending of `unit` that began at `at`, in microseconds
    /// since the epoch. The loss is marked neither as missing nor as unexplained.
    pub fn to_loss(
        &self,
        at: u64,
        unit: &UnitId,
        occasion: LossOccasion,
        was_main: bool,
    ) -> Option<Loss> {
        let texts = |words: &Option<Vec<String>>| -> Vec<Text> {
            words.iter().flatten().map(|word| word.as_str().into()).collect()
        };
        Some(Loss {
            at,
            unit: unit.clone(),
            occasion,
            home: UnitId::from_display(self.unit.as_ref()?)?,
            was_main,
            pid: self.pid,
            comm: self.name.as_deref()?.into(),
            name: self.short_name().into(),
            arguments: texts(&self.command).into_iter().skip(1).collect(),
            uid: self.uid,
            ports: self.ports.clone().unwrap_or_default(),
            start_again_argv: texts(&self.start_again_argv),
            caveat: self.caveat.as_deref().map(Text::from),
            is_missing: false,
            is_unexplained: false,
        })
    }
}

/// Notes that a stop of the unit began at `at`. What its earlier stops did then no longer predicts
/// the next.
pub fn forget_earlier_stops(list: &mut [Loss], unit: &UnitId, at: u64) {
    // The recorder and an action each note the same stop, with slightly different times.
    for loss in list.iter_mut().filter(|loss| loss.unit == *unit && loss.at + SECOND < at) {
        loss.is_unexplained = false;
    }
}

/// Adds losses to the list. Each replaces an earlier loss of the same daemon in the same unit's
/// stop, so that a daemon which is lost at every restart is listed once.
pub fn add(list: &mut Vec<Loss>, new_losses: &[Loss]) {
    for new in new_losses {
        let mut new = new.clone();
        for old in list.extract_if(.., |old| is_same_daemon(old, &new)).collect::<Vec<_>>() {
            if old.pid == new.pid {
                new.is_missing |= old.is_missing;
                new.is_unexplained |= old.is_unexplained;
            }
        }
        list.push(new);
    }
}

fn is_same_daemon(a: &Loss, b: &Loss) -> bool {
    (&a.unit, &a.name, &a.arguments, a.uid, &a.ports)
        == (&b.unit, &b.name, &b.arguments, b.uid, &b.ports)
}
