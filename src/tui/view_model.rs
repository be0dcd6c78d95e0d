//! What the screen shows at one moment, and what it asks to have analysed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::findings::finding::{Code, Finding, Severity};
use crate::findings::forecast::Forecast;
use crate::findings::reboot::Reboot;
use crate::forecast::fate::FateKind;
use crate::forecast::scenario::Action;
use crate::history::why::{self, Question};
use crate::host::{Host, KillMode, Manager, Pid, UnitId, UnitKind};
use crate::plan::service_file;
use crate::query::activity::{Activity, UnitView};
use crate::query::roles::Role;
use crate::query::strays::How;
use crate::query::{Inquiry, Unread};
use crate::report::doc::{Doc, Tone, plain};
use crate::report::{self, process};
use crate::text::words;

/// A document that is kept live while it is open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Details(Pid),
    Forecast,
    KillModes,
    UnitFile(Pid),
    /// Of this process, or else of the selected unit.
    Log(Option<Pid>),
    Why,
    Logout,
    Reboot,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Focus {
    pub unit: Option<UnitId>,
    pub action: Option<Action>,
    /// The units of the orphans on screen. Only those get a full forecast.
    pub orphan_units: Vec<UnitId>,
    pub process: Option<Pid>,
    pub page: Option<Page>,
    /// What `Page::Why` asks about.
    pub why_subject: Option<String>,
    pub searches_ports: bool,
    pub shows_findings: bool,
    pub is_paused: bool,
}

/// The chosen event, unless it cannot happen to this unit.
pub fn action_for(host: &Host, unit: &UnitId, chosen: Option<Action>) -> Action {
    chosen
        .filter(|action| Action::all_for(unit).contains(action))
        .unwrap_or_else(|| Action::usual_for(host, unit))
}

#[derive(Debug)]
pub struct UnitRow {
    pub view: UnitView,
    /// Why it needs attention, in a word or two.
    pub note: (Tone, String),
    rank: u8,
}

impl UnitRow {
    pub fn is_worth_listing(&self) -> bool {
        self.view.has_something_to_show() || self.note.0 != Tone::Dim
    }
}

#[derive(Debug)]
pub struct Stray {
    pub pid: Pid,
    pub unit: UnitId,
    pub role: Role,
    pub how: How,
    pub is_by_design: bool,
}

/// The whole host, in the order of who needs attention.
#[derive(Debug, Default)]
pub struct Overview {
    pub units: Vec<UnitRow>,
    pub strays: Vec<Stray>,
}

#[derive(Debug, Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// Every unit has been checked, and nothing that a check needs was unreadable.
    pub is_complete: bool,
    pub by_unit: FxHashMap<UnitId, Marks>,
    pub by_process: FxHashMap<Pid, Severity>,
}

/// What a unit's findings come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub victims: usize,
    pub worst: Option<(Severity, Code)>,
    pub is_stale: bool,
}

/// What is analysed in depth for the `Focus`.
#[derive(Debug, Default)]
pub struct Closeup {
    pub focus: Focus,
    pub forecast: Option<Forecast>,
    pub fates: FxHashMap<Pid, FateKind>,
    /// Of the selected unit.
    pub standing: Vec<String>,
    pub details: Doc,
    pub page: Doc,
}

#[derive(Debug, Default)]
pub struct ViewModel {
    pub host: Host,
    pub overview: Arc<Overview>,
    pub checked: Arc<Checked>,
    /// How many units have been checked, of how many, and how many seconds ago the oldest was.
    pub coverage: (usize, usize, u64),
    pub closeup: Closeup,
    pub unread: Vec<Unread>,
}

fn note(q: &Inquiry, view: &UnitView, marks: Option<Marks>) -> (u8, Tone, String) {
    let host = q.host;
    let roots = |role| {
        view.members
            .iter()
            .filter(|member| member.is_stray_root() && member.role == role)
            .filter(|member| q.survives_by_design(member.pid).is_none())
            .count()
    };
    let (orphans, leftovers) = (roots(Role::Orphan), roots(Role::Leftover));
    // Until the unit has been checked, its KillMode is the best guide, and errs towards a warning.
    let sweeps = matches!(
        view.kill_mode,
        Some(KillMode::ControlGroup | KillMode::Mixed)
    ) && view.activity == Activity::Running;
    let victims = marks.map_or(
        if sweeps && !view.id.is_login_session() {
            orphans + leftovers
        } else {
            0
        },
        |marks| marks.victims,
    );
    match marks.and_then(|marks| marks.worst) {
        _ if victims > 0 => (0, Tone::Bad, format!("kills {victims}")),
        Some((severity, code)) => (
            if severity == Severity::Critical { 1 } else { 2 },
            severity.into(),
            nickname(code).into(),
        ),
        None if view.activity == Activity::Failed => (3, Tone::Bad, "failed".into()),
        None if marks.is_some_and(|marks| marks.is_stale) => (4, Tone::Accent, "old code".into()),
        None if leftovers > 0 => (4, Tone::Plain, "leftover".into()),
        None if orphans > 0 => (4, Tone::Warn, words::count(orphans, "orphan", "orphans")),
        None if host.known_rescues().any(|rescue| rescue.scope == view.id) => {
            (5, Tone::Good, "moved here".into())
        }
        None if view.activity == Activity::Running => (
            if view.id.kind() == UnitKind::Service {
                6
            } else {
                7
            },
            Tone::Dim,
            String::new(),
        ),
        None if matches!(view.activity, Activity::Starting | Activity::Stopping) => {
            (5, Tone::Warn, view.activity.to_string())
        }
        None => (
            if view.members.is_empty() { 8 } else { 6 },
            Tone::Dim,
            view.activity.to_string(),
        ),
    }
}

/// A finding's code, short enough for the list of units.
fn nickname(code: Code) -> &'static str {
    match code {
        Code::PackageManagerInside => "upgrading",
        Code::ConditionFalse | Code::CannotStart | Code::PortHeld => "no restart",
        Code::DuplicateInstance => "duplicate",
        Code::StaleExecutable => "old code",
        Code::RunsOutsideUnit => "outside",
        Code::LeftStopped => "stopped",
        Code::ActiveWithoutProcess => "no daemon",
        Code::LastRunFailed => "run failed",
        Code::TimerBlocked => "blocked",
        Code::IgnoredDirective => "bad line",
        Code::NeedsReload => "reload",
        Code::SkippedStart => "skipped",
        Code::CrashLoop => "crash loop",
        Code::StartLimitHit => "gave up",
        Code::JobWaiting => "job waits",
        Code::WaitsForItself => "deadlock",
        Code::LeftFailed => "failed",
        Code::StopTimedOut => "slow stop",
        Code::BadUnitFile => "bad file",
        Code::TimerElapsed => "no next run",
        Code::SocketNotListening => "no socket",
        Code::OrderingCycle => "cycle",
        Code::ExitKillsOrphans => "exit kills",
        Code::PackageLockHeld => "holds lock",
        Code::ReloadKills => "no reload",
        Code::LogoutKills | Code::LogoutRemovesIpc => "no logout",
        other => other.into(),
    }
}

/// `marks` gives what is known of a unit's findings, unless the unit has changed since.
pub fn overview(
    q: &Inquiry,
    pinned: Option<&UnitId>,
    marks: &dyn Fn(&UnitId) -> Option<Marks>,
) -> Overview {
    let mut listed = q.listed_units();
    listed.extend(
        pinned
            .filter(|pinned| !listed.contains(pinned))
            .map(|pinned| q.host.unit(pinned).map_or(pinned, |unit| &unit.id)),
    );
    for process in q
        .host
        .processes
        .values()
        .filter(|process| !process.command.is_read() && process.is_member())
    {
        q.command(process.pid);
        q.member(process.pid);
    }
    if !q.is_ready_to_view(&listed) {
        return Overview::default();
    }
    let row = |id: &UnitId| {
        let view = q.view(id);
        let (rank, tone, text) = note(q, &view, marks(id));
        UnitRow {
            view,
            note: (tone, text),
            rank,
        }
    };
    let mut units: Vec<UnitRow> = listed.into_iter().map(row).collect();
    units.sort_by_key(|row| row.rank);
    let mut strays = Vec::new();
    for row in &units {
        for member in &row.view.members {
            if member.is_stray_root() && Some(member.pid) != q.host.machine.caller {
                strays.push(Stray {
                    pid: member.pid,
                    unit: row.view.id.clone(),
                    role: member.role,
                    how: q.how_started(member.pid).0,
                    is_by_design: q.survives_by_design(member.pid).is_some(),
                });
            }
        }
    }
    Overview { units, strays }
}

fn why_page(q: &Inquiry, focus: &Focus) -> Doc {
    let typed = focus.why_subject.as_deref().unwrap_or_default();
    let manager = focus
        .unit
        .as_ref()
        .map_or(Manager::System, |unit| unit.manager);
    with_its_gaps(
        q,
        || {
            why::tell(
                q,
                &Question {
                    typed,
                    manager,
                    since: None,
                },
            )
        },
        |story, is_complete| report::why::story(q.host, typed, story, is_complete),
    )
}

fn logout_page(q: &Inquiry, focus: &Focus) -> Doc {
    let selected = focus.unit.as_ref().filter(|unit| unit.is_login_session());
    with_its_gaps(
        q,
        || Forecast::of_logout(q, selected.map(UnitId::name)),
        |forecast, _| match forecast {
            Ok(forecast) => report::forecast::whole(q.host, forecast),
            Err(refusal) => vec![plain(format_args!("No forecast: {refusal}."))],
        },
    )
}

/// The banner says what the selected unit's forecast lacks, so a page has to say that for itself.
fn with_its_gaps<T>(
    q: &Inquiry,
    ask: impl FnOnce() -> T,
    show: impl FnOnce(&T, bool) -> Doc,
) -> Doc {
    let answer = q.remember(ask);
    let gap = answer.first_gap();
    let mut doc = show(answer.peek(), gap.is_none());
    doc.extend(gap.map(|gap| {
        report::doc::line(
            Tone::Warn,
            format_args!("Incomplete: {}: {}.", gap.what(), gap.why),
        )
    }));
    doc
}

pub fn closeup(q: &Inquiry, focus: &Focus) -> Closeup {
    let job = focus.unit.clone().map(|unit| {
        let action = action_for(q.host, &unit, focus.action);
        (unit, action)
    });
    let forecast = job
        .as_ref()
        .map(|(unit, action)| Forecast::of_job(q, unit, *action));
    // The rest of the screen has its own way to say "unknown".
    q.optional(|| {
        for pid in focus.unit.iter().flat_map(|unit| q.host.members(unit)) {
            q.descriptors(*pid);
        }
        if focus.searches_ports {
            q.holders();
        }
        let fates = focus
            .orphan_units
            .iter()
            .flat_map(|unit| crate::findings::orphans::of(q, unit))
            .map(|orphan| (orphan.pid, orphan.fate))
            .collect();
        let page = match (focus.page, &forecast, &job) {
            (Some(Page::Details(pid)), ..) => process::details(q, pid, forecast.as_ref()),
            (Some(Page::Log(pid)), _, Some((unit, _))) => super::log_view::page(q, unit, pid),
            (Some(Page::Why), ..) => why_page(q, focus),
            (Some(Page::Logout), ..) => logout_page(q, focus),
            (Some(Page::Reboot), ..) => with_its_gaps(
                q,
                || Reboot::of(q),
                |reboot, _| report::reboot::whole(q.host, reboot),
            ),
            (Some(Page::Forecast), Some(forecast), _) => report::forecast::whole(q.host, forecast),
            (Some(Page::KillModes), _, Some((unit, action)))
                if unit.kind().has_kill_mode() && !unit.is_login_session() =>
            {
                report::forecast::kill_modes(q, unit, *action)
            }
            (Some(Page::KillModes), ..) => {
                vec![plain("This kind of unit has no KillMode to choose.")]
            }
            (Some(Page::UnitFile(pid)), ..) => match service_file::service_file(q, pid, None) {
                Ok(text) => text
                    .lines()
                    .map(|text| {
                        report::doc::line(
                            if text.starts_with('#') {
                                Tone::Dim
                            } else {
                                Tone::Plain
                            },
                            text,
                        )
                    })
                    .collect(),
                Err(refusal) => vec![plain(refusal)],
            },
            _ => Doc::new(),
        };
        let details = focus
            .process
            .map(|pid| process::details(q, pid, forecast.as_ref()))
            .unwrap_or_default();
        Closeup {
            focus: focus.clone(),
            forecast,
            fates,
            standing: focus
                .unit
                .as_ref()
                .map(|unit| q.standing(unit))
                .unwrap_or_default(),
            details,
            page,
        }
    })
}
