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

/// Stops these losses from predicting the next stop.
pub fn forget(list: &mut [Loss], disproved: &[Loss]) {
    let is_disproved =
        |loss: &Loss| disproved.iter().any(|it| (it.at, it.pid) == (loss.at, loss.pid));
    for loss in list.iter_mut().filter(|loss| is_disproved(loss)) {
        loss.is_unexplained = false;
    }
}

/// Adds losses to the list. Each replaces one loss of the same daemon in an earlier stop of the
/// same unit, so that a daemon which is lost at every restart is listed once.
pub fn add(list: &mut Vec<Loss>, new_losses: &[Loss]) {
    for new in new_losses {
        let mut new = new.clone();
        // The recorder and an action each note the same loss, with slightly different times.
        let same = list.iter().position(|old| is_same_daemon(old, &new) && old.pid == new.pid);
        let earlier =
            || list.iter().position(|old| is_same_daemon(old, &new) && old.at + SECOND < new.at);
        if let Some(index) = same.or_else(earlier) {
            let old = list.remove(index);
            new.is_missing |= old.is_missing && same.is_some();
            new.is_unexplained |= old.is_unexplained && same.is_some();
        }
        list.push(new);
    }
}

fn is_same_daemon(a: &Loss, b: &Loss) -> bool {
    (&a.unit, &a.name, &a.arguments, a.uid, &a.ports)
        == (&b.unit, &b.name, &b.arguments, b.uid, &b.ports)
}
