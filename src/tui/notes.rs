//! Why a unit needs attention, in a word or two.

use super::findings_cache::Marks;
use super::overview::Summary;
use crate::host::{Host, KillMode, UnitKind};
use crate::output::doc::Tone;
use crate::output::finding::Severity;
use crate::query::activity::Activity;
use crate::query::roles::Role;
use crate::text::words;

#[derive(Debug, Default)]
pub struct Note {
    /// The lowest comes first in the list.
    pub rank: u8,
    pub tone: Tone,
    pub text: String,
}

/// `marks` is `None` until the unit has been checked.
pub fn note(host: &Host, summary: &Summary, marks: Option<Marks>) -> Note {
    let Summary { view, strays, .. } = summary;
    let count =
        |role| strays.iter().filter(|stray| stray.role == role && !stray.is_by_design).count();
    let (orphans, leftovers) = (count(Role::Orphan), count(Role::Leftover));
    // Until then its KillMode is the best guide, and errs towards a warning.
    let sweeps = matches!(view.kill_mode, Some(KillMode::ControlGroup | KillMode::Mixed))
        && view.activity == Activity::Running
        && !view.id.is_login_session();
    let victims = marks.map_or(if sweeps { orphans + leftovers } else { 0 }, |marks| marks.victims);
    let (rank, tone, text) = match marks.and_then(|marks| marks.worst) {
        _ if victims > 0 => (0, Tone::Bad, format!("{victims} would die")),
        Some((Severity::Critical, code)) => (1, Tone::Bad, code.label().into()),
        Some((severity, code)) => (2, severity.into(), code.label().into()),
        None if view.activity == Activity::Failed => (3, Tone::Bad, "failed".into()),
        None if marks.is_some_and(|marks| marks.is_stale) => (4, Tone::Accent, "old code".into()),
        None if leftovers > 0 => (4, Tone::Plain, words::count(leftovers, "leftover", "leftovers")),
        None if orphans > 0 => (4, Tone::Warn, words::count(orphans, "orphan", "orphans")),
        None if host.known_rescues().any(|rescue| rescue.scope == view.id) => {
            (5, Tone::Good, "moved here".into())
        }
        None => match view.activity {
            Activity::Starting | Activity::Stopping => (5, Tone::Warn, view.activity.to_string()),
            Activity::Running if view.id.kind() == UnitKind::Service => {
                (6, Tone::Dim, String::new())
            }
            Activity::Running => (7, Tone::Dim, String::new()),
            _ if view.members.is_empty() => (8, Tone::Dim, view.activity.to_string()),
            _ => (6, Tone::Dim, view.activity.to_string()),
        },
    };
    Note { rank, tone, text }
}
