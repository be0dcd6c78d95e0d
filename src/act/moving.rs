//! Moving processes into a new scope, and back.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::Actor;
use super::pinned::{Pinned, is_alive};
use crate::collect::cgroups::{Hierarchy, memberships, read_memberships};
use crate::host::{Behaviour, Manager, Origin, Pid, ProcessId, Rescue, UnitId};
use crate::plan::{NewScope, Undo};
use crate::query::{ErrorCode, Inquiry, Refusal};
use crate::state::rescues;
use crate::systemd::{JobState, ScopeRequest};
use crate::text::{explain, words};

const JOB_PATIENCE: Duration = Duration::from_secs(20);
/// A family that forks needs a few rounds; one that cannot be moved would need them all.
const SWEEP_ROUNDS: usize = 25;

fn failure(message: String) -> Refusal {
    Refusal::new(ErrorCode::MoveFailed, message)
}

/// Puts a process where a /proc/PID/cgroup file says, in every hierarchy. This goes around systemd.
fn place_like(hierarchy: &Hierarchy, pid: Pid, wanted: &[u8]) -> io::Result<()> {
    let current = read_memberships(pid)?;
    for (controllers, path) in
        memberships(wanted).filter(|line| memberships(&current).all(|present| present != *line))
    {
        if let Some(file) = hierarchy.procs_file(controllers, path) {
            std::fs::OpenOptions::new()
                .write(true)
                .open(file)?
                .write_all(pid.to_string().as_bytes())?;
        }
    }
    Ok(())
}

/// The members of the family that are not yet in the scope, children forked meanwhile included.
fn stragglers(q: &Inquiry, scope: &NewScope) -> Vec<ProcessId> {
    let host = q.host;
    let is_in_old_unit = |pid: Pid| {
        host.process(pid)
            .is_some_and(|process| scope.roots.iter().any(|(_, from)| process.unit == *from))
    };
    let can_follow = |pid: Pid| is_in_old_unit(pid) && q.led_by(pid).is_none();
    let mut family: BTreeSet<Pid> = scope
        .members
        .iter()
        .filter(|id| host.is_alive(**id))
        .map(|id| id.pid)
        .collect();
    if scope.takes_descendants {
        family.extend(host.members(&scope.unit));
        // A child that was orphaned since the plan has lost its ancestry, but not its session.
        let sessions: FxHashSet<Pid> = family
            .iter()
            .copied()
            .filter(|pid| host.stat(*pid).is_some_and(|stat| stat.session == *pid))
            .collect();
        let is_kin = |pid: &&Pid| {
            host.stat(**pid).is_some_and(|stat| {
                sessions.contains(&stat.session) && stat.start_time >= scope.planned_at
            })
        };
        family.extend(
            scope
                .roots
                .iter()
                .flat_map(|(_, from)| host.members(from))
                .filter(is_kin),
        );
        for head in family.clone() {
            let below = q.subtree(head, |pid| !family.contains(&pid) && can_follow(pid));
            family.extend(below);
        }
    }
    family
        .into_iter()
        .filter(|pid| can_follow(*pid))
        .filter_map(|pid| host.process(pid)?.id())
        .collect()
}

impl Actor<'_> {
    pub(super) fn move_all(&mut self, scopes: &[NewScope]) -> Result<(), Refusal> {
        let labels: Vec<String> = self
            .collector
            .ask(|q| {
                scopes
                    .iter()
                    .map(|scope| q.labels(&scope.root_pids()))
                    .collect()
            })
            .value;
        let host = &self.collector.host;
        let is_over = |rescue: &&Rescue| {
            rescue
                .scope_started_at
                .is_some_and(|at| at < host.clock.monotonic.saturating_sub(60_000_000))
                && host.members(&rescue.scope).is_empty()
        };
        host.known_rescues()
            .filter(is_over)
            .for_each(|rescue| rescues::remove(&rescue.scope));
        for (scope, label) in scopes.iter().zip(labels) {
            let outcome = self
                .check_interrupt(|| format!("{label} was not moved"))
                .and_then(|()| self.move_into(scope, &label));
            if let Err(error) = outcome {
                return Err(Refusal {
                    message: format!(
                        "{error}. {}",
                        self.whereabouts(scopes.iter().flat_map(|scope| &scope.members))
                    ),
                    ..error
                });
            }
        }
        Ok(())
    }

    fn has_line_break_in_name(&self, pid: Pid) -> bool {
        self.collector
            .host
            .stat(pid)
            .is_some_and(|stat| stat.name.bytes().iter().any(|byte| b"\n\r".contains(byte)))
    }

    fn home_of(&self, pid: Pid) -> Option<UnitId> {
        self.collector
            .hierarchy
            .place_of(pid)
            .ok()
            .map(|place| place.unit)
    }

    /// Exactly which PID is where, from /proc.
    fn whereabouts<'p>(&self, processes: impl Iterator<Item = &'p ProcessId>) -> String {
        let mut places: std::collections::BTreeMap<String, Vec<String>> =
            std::collections::BTreeMap::new();
        for id in processes {
            let home = self.home_of(id.pid).filter(|_| is_alive(*id));
            places
                .entry(home.map_or_else(|| "Ended".into(), |unit| format!("In {unit}")))
                .or_default()
                .push(id.pid.to_string());
        }
        places
            .into_iter()
            .map(|(place, pids)| format!("{place}: PID {}", pids.join(" ")))
            .collect::<Vec<_>>()
            .join(". ")
    }

    fn move_into(&mut self, scope: &NewScope, label: &str) -> Result<(), Refusal> {
        (self.progress)(&format!("Moving {label} into {}", scope.unit));
        let mut rescue = Rescue {
            scope: scope.unit.clone(),
            scope_started_at: None,
            origins: Vec::new(),
        };
        for (root, from) in &scope.roots {
            let cgroups = read_memberships(root.pid).ok().filter(|file| {
                is_alive(*root) && self.collector.hierarchy.place_in(file).unit == *from
            });
            let cgroups = cgroups.ok_or_else(|| {
                Refusal::new(
                    ErrorCode::NoSuchProcess,
                    format!("PID {} has ended or left {from} since the plan", root.pid),
                )
            })?;
            let unit_started_at = self
                .collector
                .ask(|q| q.run(from).map_or(0, |run| run.started_at))
                .value;
            rescue.origins.push(Origin {
                root: *root,
                unit: from.clone(),
                unit_started_at,
                cgroups: cgroups.as_slice().into(),
            });
        }
        let Some(first) = rescue.origins.first().map(|origin| origin.root) else {
            return Ok(());
        };
        // Before the move, so that one that is cut off can still be undone.
        let unrecorded = rescues::write(&rescue).err();
        let through_systemd = self
            .collector
            .host
            .manager(Manager::System)
            .is_some_and(|info| {
                Behaviour::of(&self.collector.host.machine, info).attaches_through_systemd()
            });
        let started =
            match self.start_scope(&scope.unit, &scope.description, first, through_systemd) {
                // Some versions cannot parse the stat file of a process with a line break in its name.
                Err(error)
                    if error.code == ErrorCode::MoveFailed
                        && self.has_line_break_in_name(first.pid) =>
                {
                    self.start_scope_around_stand_in(scope, first, through_systemd)
                }
                other => other,
            };
        let outcome = started.and_then(|()| self.sweep(scope, first, through_systemd));

        self.collector.refresh();
        let inside = self.collector.host.members(&scope.unit).to_vec();
        if inside.is_empty() {
            rescues::remove(&scope.unit);
            return outcome.and(Err(failure(format!("{label} ended during the move"))));
        }
        let (state, run) = self
            .collector
            .ask(|q| (q.state(&scope.unit).cloned(), q.run(&scope.unit).cloned()))
            .value;
        rescue.scope_started_at = run.map(|run| run.started_at);
        let unrecorded = unrecorded.or_else(|| rescues::write(&rescue).err());
        self.report.changed = true;
        self.report.scopes.push(scope.unit.clone());
        self.report.moved.extend(&inside);
        let origins: BTreeSet<&UnitId> = scope.roots.iter().map(|(_, from)| from).collect();
        let caveat = unrecorded
            .map(|error| {
                format!(
                    "; it cannot be undone, since /run/unitscope is not writable: {}",
                    explain(&error)
                )
            })
            .unwrap_or_default();
        let what = format!(
            "moved {label} from {} to {}{caveat}",
            words::list(&origins.iter().collect::<Vec<_>>()),
            scope.unit
        );
        self.record("move", origins.first().copied(), &inside, &what);
        outcome?;
        if !state.is_some_and(|state| state.active.is_up()) {
            return Err(failure(format!("{} is not active", scope.unit)));
        }
        scope
            .drains
            .iter()
            .enumerate()
            .try_for_each(|(index, drain)| self.start_drain(scope, index, drain))
    }

    /// Starts a scope around one process, waits for the job and checks /proc.
    pub(super) fn start_scope(
        &mut self,
        scope: &UnitId,
        description: &str,
        process: ProcessId,
        delegate: bool,
    ) -> Result<(), Refusal> {
        let pinned = Pinned::new(process).ok_or_else(|| {
            Refusal::new(
                ErrorCode::NoSuchProcess,
                format!("PID {} has ended since the plan", process.pid),
            )
        })?;
        let request = ScopeRequest {
            scope,
            description,
            pid: process.pid,
            pidfd: pinned.pidfd(),
            delegate,
        };
        let job = self
            .collector
            .call(scope.manager, |systemd| systemd.start_scope(&request));
        let job = job.map_err(|why| failure(format!("systemd did not start {scope}: {why}")))?;
        let until = Instant::now() + JOB_PATIENCE;
        let result = loop {
            match self.collector.call(scope.manager, |systemd| {
                systemd.job_state(&job, Duration::from_millis(20))
            }) {
                Ok(JobState::Ended(result)) => break result,
                _ if Instant::now() > until => {
                    return Err(failure(format!(
                        "the job for {scope} has not run yet, and may still move PID {}",
                        process.pid
                    )));
                }
                Ok(JobState::Pending) => {}
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        };
        if self.home_of(process.pid).as_ref() == Some(scope) && is_alive(process) {
            return Ok(());
        }
        Err(failure(format!(
            "PID {} is not in {scope}; its job ended as '{}'",
            process.pid,
            result.as_deref().unwrap_or("unknown")
        )))
    }

    fn start_scope_around_stand_in(
        &mut self,
        scope: &NewScope,
        process: ProcessId,
        delegate: bool,
    ) -> Result<(), Refusal> {
        let failed = |error: io::Error| {
            failure(format!(
                "PID {} could not be moved: {}",
                process.pid,
                explain(&error)
            ))
        };
        let (stand_in, lifeline) =
            super::helper::spawn(&["hold".into()], std::process::Stdio::piped()).map_err(failed)?;
        self.start_scope(&scope.unit, &scope.description, stand_in, delegate)?;
        if is_alive(process) {
            read_memberships(stand_in.pid)
                .and_then(|model| place_like(&self.collector.hierarchy, process.pid, &model))
                .map_err(failed)?;
        }
        drop(lifeline);
        let until = Instant::now() + Duration::from_secs(1);
        while is_alive(stand_in) && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Ends only with a scan that began after the last move and found nobody left.
    fn sweep(
        &mut self,
        scope: &NewScope,
        first: ProcessId,
        through_systemd: bool,
    ) -> Result<(), Refusal> {
        let model = read_memberships(first.pid)
            .map_err(|error| failure(format!("PID {}: {}", first.pid, explain(&error))))?;
        let mut left = Vec::new();
        for round in 0..SWEEP_ROUNDS {
            self.collector.refresh_processes();
            left = self
                .collector
                .ask(|q| stragglers(q, scope))
                .value
                .into_iter()
                .filter(|id| is_alive(*id))
                .map(|id| id.pid)
                .collect();
            if left.is_empty() {
                return Ok(());
            }
            // Some versions reject a process over its name, such as one with a newline in it.
            if through_systemd && round < SWEEP_ROUNDS / 5 {
                self.collector
                    .call(Manager::System, |systemd| {
                        systemd.attach(&scope.unit, &left)
                    })
                    .map_err(|why| failure(why.to_string()))?;
            } else {
                // The next scan shows whether it worked.
                for pid in &left {
                    let _ = place_like(&self.collector.hierarchy, *pid, &model);
                }
            }
        }
        Err(failure(format!(
            "PID {} could not be moved into {}",
            words::list(&left),
            scope.unit
        )))
    }

    pub(super) fn undo(&mut self, undo: &Undo) -> Result<(), Refusal> {
        let planned: Vec<ProcessId> = undo
            .members
            .iter()
            .filter_map(|(pid, _)| self.collector.host.process(*pid)?.id())
            .collect();
        let label = self
            .collector
            .ask(|q| {
                q.labels(
                    &undo
                        .origins
                        .iter()
                        .map(|origin| origin.root)
                        .filter(|id| q.host.is_alive(*id))
                        .map(|id| id.pid)
                        .collect::<Vec<_>>(),
                )
            })
            .value;
        let mut problem = None;
        for _ in 0..SWEEP_ROUNDS {
            let host = &self.collector.host;
            for id in host
                .members(&undo.scope)
                .iter()
                .filter_map(|pid| host.process(*pid)?.id())
                .filter(|id| is_alive(*id))
            {
                let mut line = std::iter::once(id.pid).chain(host.ancestors(id.pid));
                let index = line
                    .find_map(|pid| undo.members.iter().find(|(member, _)| *member == pid))
                    .map_or(0, |(_, index)| *index);
                let Some(origin) = undo.origins.get(index) else {
                    continue;
                };
                let written = place_like(&self.collector.hierarchy, id.pid, origin.cgroups.bytes());
                if self.home_of(id.pid).as_ref() == Some(&origin.unit) {
                    self.report.moved.push(id.pid);
                }
                problem = written.err().filter(|_| is_alive(id)).or(problem);
            }
            self.collector.refresh_processes();
            if problem.is_some() || self.collector.host.members(&undo.scope).is_empty() {
                break;
            }
        }
        let moved = self.report.moved.clone();
        if !moved.is_empty() {
            self.report.changed = true;
            let homes: BTreeSet<&UnitId> = undo.origins.iter().map(|origin| &origin.unit).collect();
            let what = format!(
                "put {} back from {} into {}",
                if label.is_empty() {
                    "the members"
                } else {
                    &label
                },
                undo.scope,
                words::list(&homes.iter().collect::<Vec<_>>())
            );
            self.record("undo", homes.first().copied(), &moved, &what);
        }
        if problem.is_some() || !self.collector.host.members(&undo.scope).is_empty() {
            let why = problem.map_or_else(
                || "processes keep appearing in it".into(),
                |error| explain(&error),
            );
            return Err(Refusal::new(
                ErrorCode::UndoFailed,
                format!(
                    "{} could not be emptied: {why}. {}",
                    undo.scope,
                    self.whereabouts(planned.iter())
                ),
            ));
        }
        rescues::remove(&undo.scope);
        Ok(())
    }
}
