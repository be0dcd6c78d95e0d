//! The record of the gaps that an analysis has run into. A gap is a fact that could not be read.

use rustc_hash::FxHashSet;

use super::gap::Gap;

/// The first gaps that a piece of analysis ran into. One gap is enough to explain why an answer is
/// uncertain.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FirstGaps {
    /// The first gap of any kind, or `None` if there was no gap.
    pub any: Option<Gap>,
    /// The first gap that casts doubt on a whole forecast, which is any gap except one about the
    /// journal or another user's process.
    pub deciding: Option<Gap>,
}

/// Which gaps are recorded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum GapPolicy {
    /// Every gap is recorded.
    #[default]
    RecordAll,
    /// A gap is recorded unless the user merely lacks the right to read a process.
    IgnorePermissionGaps,
    /// No gap is recorded.
    IgnoreAll,
}

/// The gaps that have been recorded so far, and the policy for the next gap.
#[derive(Default)]
pub(super) struct GapLog {
    pub policy: GapPolicy,
    /// Every gap that has been recorded.
    pub gaps: FxHashSet<Gap>,
    /// The first gaps since the innermost `Inquiry::track_gaps` began.
    pub first: FirstGaps,
}

impl GapLog {
    /// Records the gap, unless the current policy ignores it.
    pub fn record(&mut self, gap: &Gap) {
        let is_ignored = match self.policy {
            GapPolicy::RecordAll => false,
            GapPolicy::IgnorePermissionGaps => gap.is_permission_gap(),
            GapPolicy::IgnoreAll => true,
        };
        if is_ignored {
            return;
        }
        self.first.any.get_or_insert_with(|| gap.clone());
        if gap.is_deciding() {
            self.first.deciding.get_or_insert_with(|| gap.clone());
        }
        self.gaps.insert(gap.clone());
    }
}
