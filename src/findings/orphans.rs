//! Each orphan and leftover tree, with its fate.

use crate::forecast::{self, Action, Fate, Scenario};
use crate::host::{Pid, UnitId};
use crate::query::Inquiry;
use crate::query::roles::{Member, Role};
use crate::query::strays::How;

#[derive(Clone, Debug, PartialEq)]
pub struct Orphan {
    pub pid: Pid,
    pub role: Role,
    pub how: How,
    pub evidence: Vec<String>,
    pub fate: Fate,
}

impl Inquiry<'_> {
    /// A scope cannot be restarted, so its orphans' fate is that of a stop.
    pub fn orphans_of(&self, unit: &UnitId) -> Vec<Orphan> {
        let roots = self.stray_roots(unit);
        if roots.is_empty() {
            return Vec::new();
        }
        let forecast =
            forecast::forecast(self, &Scenario::new(unit.clone(), Action::usual_for(unit)));
        let describe = |root: Member| {
            let (how, signs) = self.how_started(root.pid);
            let evidence = self
                .explain_role(&root)
                .into_iter()
                .chain(signs.into_iter().map(String::from))
                .collect();
            Orphan {
                pid: root.pid,
                role: root.role,
                how,
                evidence,
                fate: forecast.fate_of(root.pid),
            }
        };
        roots.into_iter().map(describe).collect()
    }
}

/// Those that die first.
pub fn all(q: &Inquiry) -> Vec<Orphan> {
    let mut orphans: Vec<Orphan> = q
        .listed_units()
        .into_iter()
        .flat_map(|unit| q.orphans_of(unit))
        .collect();
    orphans.sort_by_key(|orphan| orphan.fate);
    orphans
}
