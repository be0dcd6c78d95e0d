//! The fate of each process: it dies, is at risk, survives, or its fate is unknown.
//!
//! `outcomes` first works out what systemd and the event itself do to a process, as a `Handling`.
//! `judge` then adds the risks (anything else that may end or break the process) and the gaps
//! (facts that could not be read). Only `judge` can say that a process survives.
//!
//! A process's "home" is the unit whose cgroup it is in, and it is a "member" of that unit. A
//! service manager is "trusted" if one of the events addresses it.

use rustc_hash::{FxHashMap, FxHashSet};
use strum::{Display, IntoStaticStr};

use super::affected::{AffectedUnit, AffectedUnits, Reach};
use super::direct_effects::{DirectEffect, FatalEffect, HarmlessEffect, PossiblyFatalEffect};
use super::risks::Risks;
use super::risks::risk::Risk;
use super::scenario::{Action, Event, Scenario};
use super::stop::{EndedBy, Ending, ProcessStop};
use crate::host::{KillMode, Pid, Signal, UnitId};
use crate::query::roles::Role;
use crate::query::{Inquiry, RuleResult};

/// What becomes of a process, and why.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// The process is gone when the stop has finished.
    Dies(CauseOfDeath),
    /// The process has these risks, of which there is at least one. The first field says why
    /// systemd spares it, and is `None` if the first risk is a signal from systemd.
    AtRisk(Option<WhySpared>, Vec<Risk>),
    /// A fact that decides the fate could not be read.
    Unknown(WhyUnknown),
    /// systemd spares the process, and no risk was found.
    Survives(SurvivalProof),
}

/// A `Fate` without its reason. The worst sorts first.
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

/// Why a process dies.
#[derive(Clone, Debug, PartialEq)]
pub enum CauseOfDeath {
    /// The first signal that the process gets is SIGKILL.
    KilledOutright,
    /// The first signal that the process gets is this one, which is fatal to it.
    FatalSignal(Signal),
    /// The process handles the signal `handled`, and gets the fatal `last` if it does not exit.
    ExitsOrIsKilled { handled: Signal, last: Signal },
    /// The process ignores the first signals, and dies of `last`.
    Escalation { ignored: Vec<Signal>, last: Signal },
    /// The process handles this signal, and the stop waits without limit until it exits.
    Awaited(Signal),
    /// The kernel kills the process, because the init of its PID namespace dies.
    NamespaceEnds { init: Pid },
    /// The process handles this signal, and its program is known to exit on it.
    Exits(Signal),
    /// Something else normally ends the process, and systemd sends SIGKILL only if it is still
    /// there.
    EndedFirst(EndedBy),
    /// The event itself kills the process.
    DirectEffect(FatalEffect),
    /// No unit's stop is sure to end the process, and the last step of the shutdown kills it.
    EndOfShutdown,
}

/// Why systemd does not end a process.
#[derive(Clone, Debug, PartialEq)]
pub enum WhySpared {
    /// Under this KillMode, no signal goes to the process.
    KillMode(KillMode),
    /// The process ignores these signals, and no SIGKILL follows.
    Ignores(Vec<Signal>),
    /// systemd waits for the process without limit, and never kills it.
    HoldsUpTheStop,
    /// The process remains in a unit that has stopped already, so nothing is signalled.
    UnitHasStopped,
    /// No stop sends the process a signal.
    NotSignalled,
    /// The process is moved out of its unit first.
    Moved,
    /// systemd rejects the job, so nothing happens.
    JobRejected,
    /// The event reaches the process, and does it no harm.
    HarmlessEffect(HarmlessEffect),
}

/// Proof that every risk rule was clear. The field is private, so that only `judge` can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct SurvivalProof(WhySpared);

impl SurvivalProof {
    /// Returns why systemd does not end the process.
    pub fn why_spared(&self) -> &WhySpared {
        &self.0
    }
}

/// Which part of a process's fate could not be read. The inquiry has the gaps themselves.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyUnknown {
    /// systemd's jobs, or the stop of the process's unit, could not be simulated.
    Stop,
    /// The process itself could not be read.
    Process,
    /// systemd spares the process, but a risk could not be ruled out.
    Risks(WhySpared),
    /// The known stops spare the process, but another unit may stop too and end it.
    Reach(WhySpared),
}

impl Fate {
    /// Returns the fate without its reason.
    pub fn kind(&self) -> FateKind {
        match self {
            Self::Dies(_) => FateKind::Dies,
            Self::AtRisk(..) => FateKind::AtRisk,
            Self::Unknown(_) => FateKind::Unknown,
            Self::Survives(_) => FateKind::Survives,
        }
    }

    /// Returns the risks of a process that is at risk. The other fates have none.
    pub fn risks(&self) -> &[Risk] {
        match self {
            Self::AtRisk(_, risks) => risks,
            Self::Dies(_) | Self::Unknown(_) | Self::Survives(_) => &[],
        }
    }
}

/// Everything that the forecast says about one process.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessOutcome {
    pub pid: Pid,
    pub role: Role,
    pub fate: Fate,
    /// The signals that the process is sent, in order.
    pub signals: Vec<Signal>,
    /// The unit that signals the process as its main or control process, if the process lives in
    /// another unit's cgroup.
    pub signalled_by: Option<UnitId>,
    /// The process dies, or systemd tells it to.
    pub is_targeted: bool,
    /// The simulation assumes that the process is moved out of its unit before the events.
    pub is_moved: bool,
}

impl ProcessOutcome {
    /// Returns whether the process is a part of its unit's current run and the stop asks it to end,
    /// although nothing forces it to.
    pub fn is_asked_to_end(&self) -> bool {
        let mut risks = self.fate.risks().iter();
        self.role.is_part_of_run()
            && risks.any(|risk| {
                matches!(
                    risk,
                    Risk::HandlesStopSignal(_)
                        | Risk::StoppedByCommands(..)
                        | Risk::DirectEffect(
                            PossiblyFatalEffect::AttachedUnitStops(_)
                                | PossiblyFatalEffect::NamedInStopScript(_)
                        )
                )
            })
    }

    /// Returns whether the process is a worker that a reload may replace, which does no harm.
    pub fn may_be_replaced(&self) -> bool {
        self.fate.risks().first() == Some(&Risk::DirectEffect(PossiblyFatalEffect::MayBeReplaced))
    }
}

/// The results of the earlier stages, from which fates are judged.
pub(super) struct FateEvidence<'e, 'h> {
    pub inquiry: &'e Inquiry<'h>,
    pub scenario: Scenario<'e>,
    pub affected: &'e AffectedUnits,
    pub risks: &'e Risks,
    /// systemd rejects every one of the events.
    pub is_rejected: bool,
}

/// What systemd and the event itself do to a process, before risks and gaps are considered.
enum Handling {
    /// The process is certain to end.
    Ends(CauseOfDeath),
    /// The process is told to end, and may not.
    Signals(Risk),
    /// The process gets no signal that could end it.
    Spares(WhySpared),
}

/// What one unit's stop does to one process. Several stops can reach the same process.
#[derive(Clone, Copy)]
struct StopByUnit<'s> {
    sender: &'s AffectedUnit,
    stop: &'s ProcessStop,
}

/// Returns the members of each unit that is named, reloaded or stopped, with repeats. For a
/// shutdown it returns the members of all units.
pub(super) fn members(inquiry: &Inquiry, scenario: Scenario, affected: &AffectedUnits) -> Vec<Pid> {
    let mut pids = Vec::new();
    if scenario.is_shutdown() {
        for unit in inquiry.host.sorted_units() {
            if !unit.members.is_empty() {
                pids.extend(inquiry.tree(&unit.id).members.iter().map(|member| member.pid));
            }
        }
        return pids;
    }

    // A unit without a main process has no crash, so none of its members is said to survive one.
    let has_effect = |event: &&Event| {
        event.action() != Action::Crash
            || !affected.dead.is_empty()
            || affected.reach == Reach::Unknown
    };
    let named = scenario.events.iter().filter(has_effect).filter_map(Event::unit);
    let stopping = affected.units().iter().filter(|entry| entry.stops()).map(|entry| &entry.unit);
    for unit in named.chain(&affected.reloaded).chain(stopping) {
        let tree = scenario.ignoring_gaps_if_untrusted(inquiry, unit, || inquiry.tree(unit));
        pids.extend(tree.members.iter().map(|member| member.pid));
        pids.extend(inquiry.cgroup_members(unit));
    }
    pids
}

/// Returns the outcome for each of `pids`, and then for each other process that the events concern.
pub(super) fn outcomes(evidence: &FateEvidence, mut pids: Vec<Pid>) -> Vec<ProcessOutcome> {
    pids.extend(concerned_processes(evidence));
    let mut seen = FxHashSet::default();
    pids.retain(|pid| seen.insert(*pid));
    evidence.inquiry.prefetch_names(pids.iter().copied());

    let mut stops_by_pid: FxHashMap<Pid, Vec<StopByUnit>> = FxHashMap::default();
    for sender in evidence.affected.units() {
        for stop in sender.process_stops() {
            stops_by_pid.entry(stop.pid).or_default().push(StopByUnit { sender, stop });
        }
    }
    pids.into_iter()
        .filter_map(|pid| outcome(evidence, pid, stops_by_pid.remove(&pid).unwrap_or_default()))
        .collect()
}

/// Returns, in the order of their PIDs, the processes anywhere on the host that die or have a risk.
/// It adds those that cannot be shown to survive, if they are related to a stopping unit or the
/// event itself reaches them.
fn concerned_processes(evidence: &FateEvidence) -> Vec<Pid> {
    let FateEvidence { affected, risks, .. } = *evidence;
    let concerned = risks.checks.iter().filter(|(pid, check)| match check {
        RuleResult::Found(_) => true,
        RuleResult::Unread(_) => {
            risks.related.contains(pid) || affected.direct_effects.contains_key(pid)
        }
        RuleResult::Clear => risks.related.contains(pid) && affected.reach != Reach::Complete,
    });
    let mut pids: Vec<Pid> = concerned.map(|(pid, _)| pid).chain(&affected.dead).copied().collect();
    pids.sort_unstable();
    pids
}

/// Returns the outcome for a process that `stops` reach, or `None` if the process does not exist.
fn outcome(evidence: &FateEvidence, pid: Pid, stops: Vec<StopByUnit>) -> Option<ProcessOutcome> {
    let FateEvidence { inquiry, scenario, affected, risks, .. } = *evidence;
    let home = &inquiry.host.process(pid)?.unit;
    // An untrusted manager stops units only when it is a user's manager that is itself stopping.
    let (trusted_stops, user_stops): (Vec<StopByUnit>, Vec<StopByUnit>) =
        stops.into_iter().partition(|by_unit| scenario.trusts_manager_of(&by_unit.sender.unit));
    // Of several stops that reach the process, the most harmful one decides.
    let decisive = trusted_stops
        .into_iter()
        .max_by_key(|by_unit| (by_unit.stop.dies(), by_unit.stop.is_targeted()));

    let direct_effect = affected.direct_effects.get(&pid);
    let mut signals = Vec::from_iter(direct_effect.and_then(DirectEffect::signal));
    // A user's manager stops its units before PID 1 signals what is left.
    for StopByUnit { stop, .. } in user_stops.iter().chain(&decisive) {
        signals.extend(&stop.signals);
        if matches!(stop.ending, Ending::Killed(_)) {
            break;
        }
    }

    let mut signalled_by = None;
    let handling = if let Some(&init) = affected.killed_with_namespace.get(&pid) {
        Handling::Ends(CauseOfDeath::NamespaceEnds { init })
    } else {
        let sender = decisive.map(|by_unit| &by_unit.sender.unit);
        signalled_by = sender.filter(|unit| *unit != home && unit.manager == home.manager).cloned();
        handling_by_managers(evidence, pid, decisive, &user_stops)
    };
    let handling = match (direct_effect, handling) {
        (Some(DirectEffect::Kills(fatal)), _) => Handling::Ends(CauseOfDeath::DirectEffect(*fatal)),
        (Some(DirectEffect::Harmless(harmless)), Handling::Spares(WhySpared::NotSignalled)) => {
            Handling::Spares(WhySpared::HarmlessEffect(*harmless))
        }
        // The last step of a shutdown kills whatever the stops have left.
        (_, Handling::Spares(_) | Handling::Signals(_)) if scenario.is_shutdown() => {
            Handling::Ends(CauseOfDeath::EndOfShutdown)
        }
        (_, handling) => handling,
    };

    Some(ProcessOutcome {
        pid,
        role: scenario.ignoring_gaps_if_untrusted(inquiry, home, || inquiry.role(pid)),
        signals,
        signalled_by,
        is_targeted: !matches!(handling, Handling::Spares(_))
            || risks.signalled_by_new_run.contains(&pid),
        is_moved: scenario.what_if.moved.contains(&pid),
        fate: judge(evidence, pid, home, handling),
    })
}

/// Combines `decisive`, the most harmful stop by a trusted manager, with the stops by an untrusted
/// user's manager. The latter can put a process at risk, and can explain a death that is certain
/// anyway, but never make a death certain.
fn handling_by_managers(
    evidence: &FateEvidence,
    pid: Pid,
    decisive: Option<StopByUnit>,
    user_stops: &[StopByUnit],
) -> Handling {
    let user_stop = user_stops.iter().find(|by_unit| by_unit.stop.is_targeted());
    match (decisive.map(handling_by_stop), user_stop) {
        (None | Some(Handling::Spares(_)), Some(user_stop)) => {
            Handling::Signals(Risk::UserManager(user_stop.sender.unit.clone()))
        }
        (Some(Handling::Ends(_)), Some(user_stop)) if user_stop.stop.dies() => {
            handling_by_stop(*user_stop)
        }
        (Some(handling), _) => handling,
        (None, None) if evidence.scenario.what_if.moved.contains(&pid) => {
            Handling::Spares(WhySpared::Moved)
        }
        (None, None) if evidence.is_rejected => Handling::Spares(WhySpared::JobRejected),
        (None, None) => Handling::Spares(WhySpared::NotSignalled),
    }
}

/// Returns what a single unit's stop does to the process.
fn handling_by_stop(StopByUnit { sender, stop }: StopByUnit) -> Handling {
    match stop.ending {
        Ending::Killed(last) => Handling::Ends(cause_of_kill(stop, last)),
        Ending::Awaited(signal) => Handling::Ends(CauseOfDeath::Awaited(signal)),
        Ending::Exits(signal) => Handling::Ends(CauseOfDeath::Exits(signal)),
        Ending::Handles(signal) => Handling::Signals(Risk::HandlesStopSignal(signal)),
        Ending::MayBeKilled(signal) => Handling::Signals(Risk::MayBeSignalled(signal)),
        Ending::HangsTheStop => Handling::Spares(WhySpared::HoldsUpTheStop),
        Ending::Spared if !stop.signals.is_empty() => {
            Handling::Spares(WhySpared::Ignores(stop.signals.clone()))
        }
        Ending::Spared => {
            Handling::Spares(match sender.stop.as_ref().and_then(|stop| stop.kill_mode) {
                // The stop of such a unit lacks a KillMode only if the unit was not running.
                None if sender.unit.kind().has_kill_mode() => WhySpared::UnitHasStopped,
                None | Some(KillMode::ControlGroup) => WhySpared::NotSignalled,
                Some(mode) => WhySpared::KillMode(mode),
            })
        }
    }
}

/// Explains the death of a process whose last signal, `last`, is fatal to it.
fn cause_of_kill(stop: &ProcessStop, last: Signal) -> CauseOfDeath {
    if last == Signal::KILL
        && stop.handled.is_none()
        && let Some(ended_by) = stop.ended_first_by
    {
        return CauseOfDeath::EndedFirst(ended_by);
    }
    match (stop.signals.as_slice(), stop.handled) {
        ([_], _) if last == Signal::KILL => CauseOfDeath::KilledOutright,
        ([] | [_], _) => CauseOfDeath::FatalSignal(last),
        (_, Some(handled)) => CauseOfDeath::ExitsOrIsKilled { handled, last },
        ([ignored @ .., _], None) => CauseOfDeath::Escalation { ignored: ignored.to_vec(), last },
    }
}

/// Returns the fate of a process in the unit `home`. The process survives only if systemd spares
/// it, every risk rule is clear, and no gap can hide a further unit that the events reach.
fn judge(evidence: &FateEvidence, pid: Pid, home: &UnitId, handling: Handling) -> Fate {
    let FateEvidence { inquiry, affected, risks, .. } = *evidence;
    let is_stop_unknown = affected.reach == Reach::Unknown
        || affected.get(home).is_some_and(|entry| entry.stops() && entry.stop.is_none());
    match (handling, risks.checks.get(&pid)) {
        // A certain death stands whatever could not be read. No other fate does.
        (Handling::Ends(cause), _) => Fate::Dies(cause),
        _ if is_stop_unknown => Fate::Unknown(WhyUnknown::Stop),
        _ if !affected.units().is_empty() && inquiry.stat(pid).is_none() => {
            Fate::Unknown(WhyUnknown::Process)
        }
        (Handling::Signals(signal_risk), Some(RuleResult::Found(other_risks))) => {
            Fate::AtRisk(None, [&[signal_risk], &other_risks[..]].concat())
        }
        (Handling::Signals(signal_risk), _) => Fate::AtRisk(None, vec![signal_risk]),
        (Handling::Spares(why), Some(RuleResult::Found(risks))) => {
            Fate::AtRisk(Some(why), risks.clone())
        }
        (Handling::Spares(why), Some(RuleResult::Unread(_)) | None) => {
            Fate::Unknown(WhyUnknown::Risks(why))
        }
        (Handling::Spares(why), Some(RuleResult::Clear)) if affected.reach == Reach::Complete => {
            Fate::Survives(SurvivalProof(why))
        }
        (Handling::Spares(why), Some(RuleResult::Clear)) => Fate::Unknown(WhyUnknown::Reach(why)),
    }
}
