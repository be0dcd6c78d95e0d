//! What becomes of each process. Only `judge` can say that one survives.

use rustc_hash::{FxHashMap, FxHashSet};
use strum::{Display, IntoStaticStr};

use super::affected::{AffectedUnit, AffectedUnits, Reach};
use super::direct_effects::{DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect};
use super::risks::Risks;
use super::risks::risk::Risk;
use super::scenario::{Event, Scenario};
use super::stop::{EndedBy, Ending, ProcessStop};
use crate::host::{KillMode, Pid, Signal, UnitId};
use crate::query::roles::Role;
use crate::query::{Check, Inquiry};

/// Why it dies.
#[derive(Clone, Debug, PartialEq)]
pub enum CauseOfDeath {
    /// The first signal is SIGKILL.
    KilledOutright,
    FatalSignal(Signal),
    HandlerOrElse {
        handled: Signal,
        last: Signal,
    },
    Escalation {
        ignored: Vec<Signal>,
        last: Signal,
    },
    /// It handles the signal, and the stop waits without limit until it exits.
    Awaited(Signal),
    NamespaceEnds {
        init: Pid,
    },
    /// It handles the signal, and is known to exit on it.
    Exits(Signal),
    /// SIGKILL is only the backstop.
    EndedFirst(EndedBy),
    Struck(FatalEffect),
    /// No stop ends it, and the last step of the shutdown does.
    FinalSweep,
}

/// Why systemd does not end it.
#[derive(Clone, Debug, PartialEq)]
pub enum WhySpared {
    KillMode(KillMode),
    Ignores(Vec<Signal>),
    HoldsUpTheStop,
    UnitHasStopped,
    NotSignalled,
    Moved,
    JobRejected,
    Brushed(HarmlessEffect),
}

/// Proof that every rule was clear. Its field is private, so that nothing but `judge` can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct SurvivalProof(WhySpared);

impl SurvivalProof {
    pub fn spared(&self) -> &WhySpared {
        &self.0
    }
}

/// What could not be read. The inquiry has the gaps.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyUnknown {
    Stop,
    Process,
    Risks(WhySpared),
    /// Another unit may stop, and end it.
    Reach(WhySpared),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Dies(CauseOfDeath),
    /// There is at least one tie. It is not spared if the first is systemd's own signal.
    AtRisk(Option<WhySpared>, Vec<Risk>),
    Unknown(WhyUnknown),
    Survives(SurvivalProof),
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, IntoStaticStr)]
pub enum FateKind {
    #[strum(serialize = "dies")]
    Dies,
    #[strum(serialize = "at-risk")]
    AtRisk,
    #[strum(serialize = "unknown")]
    Unknown,
    #[strum(serialize = "survives")]
    Survives,
}

impl Fate {
    pub fn kind(&self) -> FateKind {
        match self {
            Self::Dies(_) => FateKind::Dies,
            Self::AtRisk(..) => FateKind::AtRisk,
            Self::Unknown(_) => FateKind::Unknown,
            Self::Survives(_) => FateKind::Survives,
        }
    }

    pub fn ties(&self) -> &[Risk] {
        match self {
            Self::AtRisk(_, ties) => ties,
            Self::Dies(_) | Self::Unknown(_) | Self::Survives(_) => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessOutcome {
    pub pid: Pid,
    pub role: Role,
    pub fate: Fate,
    pub signals: Vec<Signal>,
    /// The unit whose main or control process it is, if that is not where it lives.
    pub signalled_by: Option<UnitId>,
    /// It dies, or systemd tells it to.
    pub is_targeted: bool,
    /// A rescue or a protection moves the process out of its unit first.
    pub is_moved: bool,
}

impl ProcessOutcome {
    /// It is one of its unit's own, and the stop asks it to end. Only that it will is not certain.
    pub fn is_asked_to_end(&self) -> bool {
        let asks = |tie: &Risk| matches!(tie, Risk::OwnHandler(_) | Risk::OwnStopCommands(..));
        self.role.is_own() && self.fate.ties().iter().any(asks)
    }

    /// A worker that a reload may well end, with no harm done.
    pub fn may_be_replaced(&self) -> bool {
        self.fate.ties().first() == Some(&Risk::DirectEffect(PossiblyFatalEffect::MayBeReplaced))
    }
}

/// What systemd itself does to a process.
enum Handling {
    Ends(CauseOfDeath),
    Signals(Risk),
    Spares(WhySpared),
}

type Treated<'t> = (&'t AffectedUnit, &'t ProcessStop);

pub struct FateEvidence<'e, 'h> {
    pub inquiry: &'e Inquiry<'h>,
    pub scenario: Scenario<'e>,
    pub affected: &'e AffectedUnits,
    pub risks: &'e Risks,
    pub is_rejected: bool,
}

/// Every member of a named unit, and of each unit that stops.
pub fn members(inquiry: &Inquiry, scenario: Scenario, affected: &AffectedUnits) -> Vec<Pid> {
    if scenario.is_a_shutdown() {
        let units = inquiry.host.sorted_units().into_iter().filter(|unit| !unit.members.is_empty());
        return units
            .flat_map(|unit| inquiry.tree(&unit.id).members.clone())
            .map(|member| member.pid)
            .collect();
    }
    let stopping = affected.units().iter().filter(|one| one.stops()).map(|one| &one.unit);
    let mut pids = Vec::new();
    for unit in
        scenario.events.iter().filter_map(Event::unit).chain(&affected.reloaded).chain(stopping)
    {
        pids.extend(
            scenario
                .ask_about(inquiry, unit, || inquiry.tree(unit))
                .members
                .iter()
                .map(|member| member.pid),
        );
        pids.extend(inquiry.cgroup_members(unit));
    }
    pids
}

/// For `members`, and for each process elsewhere that the events concern.
pub fn outcomes(evidence: &FateEvidence, mut members: Vec<Pid>) -> Vec<ProcessOutcome> {
    let FateEvidence { affected, risks: ties, .. } = *evidence;
    let concerned = ties.checks.iter().filter(|(pid, check)| match check {
        Check::Found(_) => true,
        Check::Unread(_) => ties.near.contains(pid) || affected.direct_effects.contains_key(pid),
        Check::Clear => ties.near.contains(pid) && affected.reach != Reach::Whole,
    });
    let mut elsewhere: Vec<Pid> =
        concerned.map(|(pid, _)| pid).chain(&affected.dead).copied().collect();
    elsewhere.sort_unstable();
    members.extend(elsewhere);
    let mut seen = FxHashSet::default();
    members.retain(|pid| seen.insert(*pid));
    evidence.inquiry.prefetch_names(members.iter().copied());

    let mut treated: FxHashMap<Pid, Vec<Treated>> = FxHashMap::default();
    for one in affected.units() {
        for treatment in one.treatments() {
            treated.entry(treatment.pid).or_default().push((one, treatment));
        }
    }
    members
        .into_iter()
        .filter_map(|pid| outcome(evidence, pid, treated.get(&pid).map_or(&[], Vec::as_slice)))
        .collect()
}

fn outcome(evidence: &FateEvidence, pid: Pid, treated: &[Treated]) -> Option<ProcessOutcome> {
    let FateEvidence { inquiry, scenario, affected, risks: ties, .. } = *evidence;
    let home = &inquiry.host.process(pid)?.unit;
    let (heeded, inner): (Vec<Treated>, Vec<Treated>) =
        treated.iter().partition(|(one, _)| scenario.heeds(&one.unit));
    let decisive =
        heeded.into_iter().max_by_key(|(_, treatment)| (treatment.dies(), treatment.is_targeted()));
    let impact = affected.direct_effects.get(&pid);
    let mut signals = Vec::from_iter(impact.and_then(DirectEffect::signal));
    // A user's manager stops its units before PID 1 turns to what is left.
    for (_, treatment) in inner.iter().chain(&decisive) {
        signals.extend(&treatment.signals);
        if matches!(treatment.ending, Ending::Killed(_)) {
            break;
        }
    }
    let lost_with = affected.lost_with_namespace.get(&pid);
    let handled = match (
        lost_with,
        decisive.map(handling),
        inner.iter().find(|(_, treatment)| treatment.is_targeted()),
    ) {
        (Some(init), ..) => Handling::Ends(CauseOfDeath::NamespaceEnds { init: *init }),
        (_, None | Some(Handling::Spares(_)), Some((one, _))) => {
            Handling::Signals(Risk::UserManager(one.unit.clone()))
        }
        (_, Some(Handling::Ends(_)), Some(first)) if first.1.dies() => handling(*first),
        (_, Some(handling), _) => handling,
        _ if scenario.what_if.moved.contains(&pid) => Handling::Spares(WhySpared::Moved),
        _ if evidence.is_rejected => Handling::Spares(WhySpared::JobRejected),
        _ => Handling::Spares(WhySpared::NotSignalled),
    };
    let handled = match (impact, handled) {
        (Some(DirectEffect::Kills(blow)), _) => Handling::Ends(CauseOfDeath::Struck(*blow)),
        (Some(DirectEffect::Harmless(brush)), Handling::Spares(WhySpared::NotSignalled)) => {
            Handling::Spares(WhySpared::Brushed(*brush))
        }
        (_, Handling::Spares(_) | Handling::Signals(_)) if scenario.is_a_shutdown() => {
            Handling::Ends(CauseOfDeath::FinalSweep)
        }
        (_, handled) => handled,
    };
    let sender = decisive.map(|(one, _)| &one.unit).filter(|_| lost_with.is_none());
    Some(ProcessOutcome {
        pid,
        role: scenario.ask_about(inquiry, home, || inquiry.role(pid)),
        signals,
        signalled_by: sender.filter(|unit| *unit != home && unit.manager == home.manager).cloned(),
        is_targeted: !matches!(handled, Handling::Spares(_)) || ties.swept.contains(&pid),
        is_moved: scenario.what_if.moved.contains(&pid),
        fate: judge(evidence, pid, home, handled),
    })
}

fn handling((one, treatment): Treated) -> Handling {
    let kill_mode = one.stop.as_ref().and_then(|stop| stop.kill_mode);
    if let (Ending::Killed(Signal::KILL), None, Some(ender)) =
        (treatment.ending, treatment.handled, treatment.ended_first_by)
    {
        return Handling::Ends(CauseOfDeath::EndedFirst(ender));
    }
    match (treatment.ending, treatment.signals.as_slice(), treatment.handled) {
        (Ending::Killed(Signal::KILL), [_], _) => Handling::Ends(CauseOfDeath::KilledOutright),
        (Ending::Killed(signal), [] | [_], _) => Handling::Ends(CauseOfDeath::FatalSignal(signal)),
        (Ending::Killed(last), _, Some(handled)) => {
            Handling::Ends(CauseOfDeath::HandlerOrElse { handled, last })
        }
        (Ending::Killed(last), [ignored @ .., _], None) => {
            Handling::Ends(CauseOfDeath::Escalation { ignored: ignored.to_vec(), last })
        }
        (Ending::Awaited(signal), ..) => Handling::Ends(CauseOfDeath::Awaited(signal)),
        (Ending::Exits(signal), ..) => Handling::Ends(CauseOfDeath::Exits(signal)),
        (Ending::Handles(signal), ..) => Handling::Signals(Risk::OwnHandler(signal)),
        (Ending::Perhaps(signal), ..) => Handling::Signals(Risk::OthersHandler(signal)),
        (Ending::HangsTheStop, ..) => Handling::Spares(WhySpared::HoldsUpTheStop),
        (Ending::Spared, [], _) => Handling::Spares(match kill_mode {
            None if one.unit.kind().has_kill_mode() => WhySpared::UnitHasStopped,
            None | Some(KillMode::ControlGroup) => WhySpared::NotSignalled,
            Some(mode) => WhySpared::KillMode(mode),
        }),
        (Ending::Spared, signals, _) => Handling::Spares(WhySpared::Ignores(signals.to_vec())),
    }
}

/// A process survives only if systemd spares it, every tie rule is clear, and no other unit may be reached.
fn judge(evidence: &FateEvidence, pid: Pid, home: &UnitId, handling: Handling) -> Fate {
    let FateEvidence { inquiry, affected, risks: ties, .. } = *evidence;
    let is_unplayed = affected.get(home).is_some_and(|one| one.stops() && one.stop.is_none());
    match (handling, ties.checks.get(&pid), &affected.reach) {
        (Handling::Ends(cause), ..) => Fate::Dies(cause),
        (_, _, Reach::Unknown) => Fate::Unknown(WhyUnknown::Stop),
        _ if is_unplayed => Fate::Unknown(WhyUnknown::Stop),
        _ if !affected.units().is_empty() && inquiry.stat(pid).is_none() => {
            Fate::Unknown(WhyUnknown::Process)
        }
        (Handling::Signals(own), Some(Check::Found(others)), _) => {
            Fate::AtRisk(None, [&[own], &others[..]].concat())
        }
        (Handling::Signals(own), ..) => Fate::AtRisk(None, vec![own]),
        (Handling::Spares(spared), Some(Check::Found(ties)), _) => {
            Fate::AtRisk(Some(spared), ties.clone())
        }
        (Handling::Spares(spared), Some(Check::Unread(_)) | None, _) => {
            Fate::Unknown(WhyUnknown::Risks(spared))
        }
        (Handling::Spares(spared), Some(Check::Clear), Reach::Partial(_)) => {
            Fate::Unknown(WhyUnknown::Reach(spared))
        }
        (Handling::Spares(spared), Some(Check::Clear), Reach::Whole) => {
            Fate::Survives(SurvivalProof(spared))
        }
    }
}
