//! The note beside a unit's name, which says in a word or two why the unit needs attention.
//!
//! A stray is an orphan (a process in a service's cgroup that no longer descends from the main
//! process) or a leftover (a process that remains from an earlier run of its unit). A finding is a
//! warning from the rules of `unitscope check`. A unit runs old code if an upgrade has replaced its
//! program since it started.

use super::check_results::UnitFindings;
use super::unit_summary::{UnitSummary, count_unintended};
use crate::host::{Host, KillMode, UnitKind};
use crate::output::doc::Tone;
use crate::output::finding::Severity;
use crate::query::roles::Role;
use crate::text::words;
use crate::tree::unit_view::{Activity, UnitView};

/// How much attention a unit needs. Units are listed in the order of these variants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A restart of the unit would kill orphans or leftovers.
    #[default]
    HasVictims,
    CriticalFinding,
    /// The unit's start or stop is stuck, and not merely queued behind another.
    StuckJob,
    Warning,
    Failed,
    /// The unit runs old code, or has orphans or leftovers that its restart is not expected to
    /// kill.
    Untidy,
    /// The unit is a scope that unitscope moved processes into.
    Rescued,
    /// The unit is a running service, or has processes although it is not running.
    Ordinary,
    /// The unit is starting or stopping, as a timer's job is for a moment. If that takes long, the
    /// unit gets a warning.
    Transitional,
    /// The unit is running, and is not a service.
    RunningNonService,
    /// The unit is not running, and has no process.
    Idle,
}

impl Urgency {
    /// Returns whether something is wrong with the unit, or has just been done to it.
    pub fn needs_attention(self) -> bool {
        self < Self::Ordinary
    }
}

/// The most urgent thing that there is to say about a unit.
#[derive(Debug, Default)]
pub struct UnitNote {
    pub urgency: Urgency,
    pub tone: Tone,
    /// Empty for a running unit that needs no attention.
    pub text: String,
}

impl UnitNote {
    fn new(urgency: Urgency, tone: Tone, text: impl Into<String>) -> Self {
        Self { urgency, tone, text: text.into() }
    }

    /// Returns the note for a unit. `findings` is `None` until the unit has been checked.
    pub fn for_unit(host: &Host, summary: &UnitSummary, findings: Option<UnitFindings>) -> Self {
        let view = &summary.view;
        let orphans = count_unintended(&summary.strays, Role::Orphan);
        let leftovers = count_unintended(&summary.strays, Role::Leftover);
        let findings = findings.unwrap_or_else(|| UnitFindings {
            // Until the unit is checked, KillMode alone decides. That errs towards a warning.
            victims: if restart_kills_cgroup(view) { orphans + leftovers } else { 0 },
            ..UnitFindings::default()
        });

        if findings.victims > 0 {
            Self::new(Urgency::HasVictims, Tone::Bad, format!("{} would die", findings.victims))
        } else if let Some((Severity::Critical, code)) = findings.worst {
            Self::new(Urgency::CriticalFinding, Tone::Bad, code.label())
        } else if let Some((severity, code)) = findings.worst {
            let urgency = if findings.has_stuck_job { Urgency::StuckJob } else { Urgency::Warning };
            Self::new(urgency, severity.into(), code.label())
        } else if view.activity == Activity::Failed {
            Self::new(Urgency::Failed, Tone::Bad, "failed")
        } else if findings.runs_old_code {
            Self::new(Urgency::Untidy, Tone::Accent, "old code")
        } else if leftovers > 0 {
            let text = words::count(leftovers, "leftover", "leftovers");
            Self::new(Urgency::Untidy, Tone::Plain, text)
        } else if orphans > 0 {
            Self::new(Urgency::Untidy, Tone::Warn, words::count(orphans, "orphan", "orphans"))
        } else if host.known_rescues().any(|rescue| rescue.scope == view.id) {
            Self::new(Urgency::Rescued, Tone::Good, "moved here")
        } else {
            Self::for_activity(view)
        }
    }

    /// Returns the note for a unit with which nothing is wrong.
    fn for_activity(view: &UnitView) -> Self {
        match view.activity {
            Activity::Starting | Activity::Stopping => {
                Self::new(Urgency::Transitional, Tone::Warn, view.activity.to_string())
            }
            Activity::Running if view.id.kind() == UnitKind::Service => {
                Self::new(Urgency::Ordinary, Tone::Dim, "")
            }
            Activity::Running => Self::new(Urgency::RunningNonService, Tone::Dim, ""),
            _ if view.members.is_empty() => {
                Self::new(Urgency::Idle, Tone::Dim, view.activity.to_string())
            }
            _ => Self::new(Urgency::Ordinary, Tone::Dim, view.activity.to_string()),
        }
    }
}

/// Returns whether, going by `KillMode=` alone, a restart kills every process in the unit's cgroup.
fn restart_kills_cgroup(view: &UnitView) -> bool {
    matches!(view.kill_mode, Some(KillMode::ControlGroup | KillMode::Mixed))
        && view.activity == Activity::Running
        // A login session is never restarted.
        && !view.id.is_login_session()
}
