//! What would keep one unit from starting now. systemd finds out only after it has stopped the unit.

use rustc_hash::FxHashSet;

use super::comeback::{Chance, Prospect};
use super::stop::{Ending, Stop};
use crate::findings::finding::{Code, Finding, unitscope_on};
use crate::host::{
    Behaviour, Condition, Descriptors, Exec, KillMode, Pid, ServiceType, Start, UnitId, UnitKind,
};
use crate::query::Inquiry;
use crate::query::roles::Role;
use crate::text::{Text, words};

/// The state of things once the stop has finished.
pub struct Aftermath<'a> {
    pub stop: Option<&'a Stop>,
    pub dead: &'a FxHashSet<Pid>,
    pub moved: &'a FxHashSet<Pid>,
    pub kill_mode: Option<KillMode>,
    pub is_restart: bool,
    /// False when the question is about some restart, not one that is about to happen.
    pub is_imminent: bool,
}

struct Examination<'e, 'h> {
    q: &'e Inquiry<'h>,
    unit: &'e UnitId,
    start: &'h Start,
    after: &'e Aftermath<'e>,
    prospect: Prospect,
}

pub fn examine(q: &Inquiry, unit: &UnitId, after: &Aftermath) -> Prospect {
    let mut prospect = Prospect::clear();
    let Some(start) = q.start(unit) else {
        prospect.lower(Chance::Unknown, "its start settings could not be read");
        return prospect;
    };
    let mut examination = Examination {
        q,
        unit,
        start,
        after,
        prospect,
    };
    if unit.kind() == UnitKind::Scope {
        examination
            .prospect
            .lower(Chance::JobFails, "a scope has nothing to start");
    }
    if after.stop.is_some_and(|stop| stop.hangs) {
        examination
            .prospect
            .lower(Chance::JobFails, "the stop never ends");
    }
    examination.conditions(false);
    examination.conditions(true);
    if unit.kind() == UnitKind::Service {
        examination.files_and_accounts();
        examination.leftovers();
        examination.held_ports();
        if after.is_imminent {
            examination.start_limit();
        }
    }
    examination.prospect
}

/// Every plain entry must hold, and one of the `|` entries if there are any. Returns the entries that decide against.
pub fn conditions_hold<'c>(
    conditions: impl Iterator<Item = (&'c Condition, Option<bool>)>,
) -> (Option<bool>, Vec<&'c Condition>) {
    let (either, plain): (Vec<_>, Vec<_>) = conditions
        .map(|(line, test)| (line, test.map(|passed| passed != line.negated)))
        .partition(|(line, _)| line.triggering);
    let with = |entries: &[(&'c Condition, Option<bool>)], result| {
        entries
            .iter()
            .filter(|(_, holds)| *holds == result)
            .map(|(line, _)| *line)
            .collect::<Vec<_>>()
    };
    let mut failed = with(&plain, Some(false));
    let mut open = with(&plain, None);
    if with(&either, Some(true)).is_empty() {
        let undecided = with(&either, None);
        failed.extend(
            with(&either, Some(false))
                .into_iter()
                .filter(|_| undecided.is_empty()),
        );
        open.extend(undecided);
    }
    match (failed.is_empty(), open.is_empty()) {
        (false, _) => (Some(false), failed),
        (true, false) => (None, open),
        (true, true) => (Some(true), Vec::new()),
    }
}

impl Examination<'_, '_> {
    fn block(
        &mut self,
        chance: Chance,
        code: Code,
        reason: String,
        finish: impl FnOnce(Finding) -> Finding,
    ) {
        let message = format!("{} would not start again: {reason}.", self.unit);
        self.prospect
            .findings
            .push(finish(Finding::new(code, self.unit, message)));
        self.prospect.lower(chance, reason);
    }

    fn is_simple(&self) -> bool {
        self.q.stop_settings(self.unit).is_some_and(|settings| {
            matches!(
                settings.service_type,
                Some(ServiceType::Simple | ServiceType::Idle)
            )
        })
    }

    /// systemd removes the PID file and the runtime directories at the end of a stop.
    fn goes_with_the_stop(&self, path: &Text) -> bool {
        if self.unit.kind() != UnitKind::Service
            || self
                .q
                .state(self.unit)
                .is_none_or(crate::host::State::has_stopped)
        {
            return false;
        }
        let removed = self
            .q
            .stop_settings(self.unit)
            .map(|settings| settings.removed_directories(self.after.is_restart))
            .unwrap_or_default();
        self.start.pid_file.as_ref() == Some(path)
            || removed
                .iter()
                .any(|directory| path.path().starts_with(directory.path()))
    }

    fn is_named_by_a_stop_command(&self, path: &Text) -> bool {
        let settings = (self.unit.kind() == UnitKind::Service)
            .then(|| self.q.stop_settings(self.unit))
            .flatten();
        let mut args = settings
            .into_iter()
            .flat_map(|settings| settings.exec_stop.iter().chain(&settings.exec_stop_post))
            .flat_map(|exec| &exec.args);
        args.any(|arg| crate::text::contains(arg.bytes(), path.bytes()))
    }

    fn conditions(&mut self, are_asserts: bool) {
        let test = |condition: &Condition| match &condition.parameter {
            path if path.path().is_absolute() && self.goes_with_the_stop(path) => Some(false),
            path if path.path().is_absolute() && self.is_named_by_a_stop_command(path) => None,
            _ => self.q.test_of(self.unit, condition, &condition.test),
        };
        let lines = self
            .start
            .conditions
            .iter()
            .filter(|condition| condition.is_assert() == are_asserts);
        match conditions_hold(lines.map(|condition| (condition, test(condition)))) {
            (Some(true), _) => {}
            (None, open) => {
                let why = open
                    .iter()
                    .find_map(|condition| condition.test.failure())
                    .map_or_else(
                        || "a stop command may change it".into(),
                        ToString::to_string,
                    );
                self.prospect.lower(
                    Chance::Unknown,
                    format!("{} cannot be decided: {why}", words::list(&open)),
                );
            }
            (Some(false), failed) => {
                let (chance, aftermath) = if are_asserts {
                    (Chance::JobFails, "The restart would fail after the stop.")
                } else {
                    (
                        Chance::Skipped,
                        "The restart would report success, and nothing would retry.",
                    )
                };
                let reason = format!(
                    "{} {} false now",
                    words::list(&failed),
                    words::agree(&failed, "is", "are")
                );
                self.block(chance, Code::ConditionFalse, reason, |finding| {
                    finding
                        .evidence([aftermath.to_owned()])
                        .advice("Make it true, or remove the line and reload, before the restart.")
                });
            }
        }
    }

    /// The reason that a command cannot run, if there is one.
    fn problem_with(&mut self, exec: &Exec) -> Option<String> {
        const SEARCHED: [&str; 6] = [
            "/usr/local/sbin",
            "/usr/local/bin",
            "/usr/sbin",
            "/usr/bin",
            "/sbin",
            "/bin",
        ];
        let places: Vec<Text> = if exec.path.path().is_absolute() {
            vec![exec.path.clone()]
        } else {
            SEARCHED
                .iter()
                .map(|base| {
                    std::path::Path::new(base)
                        .join(exec.path.path())
                        .as_path()
                        .into()
                })
                .collect()
        };
        let found: Vec<_> = places.iter().map(|path| self.q.file(path)).collect();
        let Some(found) = found.into_iter().collect::<Option<Vec<_>>>() else {
            self.prospect.lower(
                Chance::Unknown,
                format!("{} could not be checked", exec.path),
            );
            return None;
        };
        match found.into_iter().flatten().next() {
            None => Some(format!("its executable {} is gone", exec.path)),
            Some(file) if !file.is_executable => Some(format!("{} is not executable", exec.path)),
            Some(file) => {
                let interpreter = file
                    .interpreter
                    .as_ref()
                    .filter(|path| path.path().is_absolute())?;
                self.q
                    .file(interpreter)?
                    .is_none()
                    .then(|| format!("the interpreter {interpreter} of {} is gone", exec.path))
            }
        }
    }

    fn files_and_accounts(&mut self) {
        let (q, start) = (self.q, self.start);
        let has_preparation = !(start.exec_start_pre.is_empty() && start.exec_condition.is_empty());
        // A simple service counts as started once it is forked.
        let in_child = if self.is_simple() && !has_preparation {
            Chance::DiesAtOnce
        } else {
            Chance::JobFails
        };
        let restore = |finding: Finding| {
            finding.advice("Put it back, or correct the unit file and reload, before the restart.")
        };
        for path in start
            .environment_files
            .iter()
            .filter(|path| !path.bytes().iter().any(|byte| b"*?[".contains(byte)))
        {
            match q.file(path) {
                Some(found) if found.is_none() || self.goes_with_the_stop(path) => {
                    let state = if found.is_none() {
                        "is gone"
                    } else {
                        "goes with the stop"
                    };
                    self.block(
                        Chance::JobFails,
                        Code::CannotStart,
                        format!("its EnvironmentFile {path} {state}"),
                        restore,
                    );
                }
                Some(_) => {}
                None => self
                    .prospect
                    .lower(Chance::Unknown, format!("{path} could not be checked")),
            }
        }
        for account in &start.accounts {
            match (account.exists.get(), account.exists.failure()) {
                (Some(true), _) => {}
                (Some(false), _) => self.block(
                    in_child,
                    Code::CannotStart,
                    format!("{}={} does not exist", account.key, account.name),
                    restore,
                ),
                (_, why) => self.prospect.lower(
                    Chance::Unknown,
                    format!(
                        "{}={} cannot be checked: {}",
                        account.key,
                        account.name,
                        why.unwrap_or(&"unread".into())
                    ),
                ),
            }
        }
        if !start.exec_condition.is_empty() {
            self.prospect.lower(
                Chance::Unknown,
                format!(
                    "ExecCondition={} decides",
                    Exec::line_of(&start.exec_condition)
                ),
            );
        }
        if start.has_own_root {
            return self.prospect.lower(
                Chance::Unknown,
                "it has mounts of its own, so its files cannot be checked from here",
            );
        }
        if let Some(path) = start.working_directory.as_ref().filter(|path| {
            !start
                .made_directories
                .iter()
                .any(|made| made.path().starts_with(path.path()))
        }) {
            match q.file(path) {
                Some(Some(found)) if found.is_directory => {}
                Some(_) => {
                    self.block(
                        in_child,
                        Code::CannotStart,
                        format!("its WorkingDirectory {path} is gone"),
                        restore,
                    );
                }
                None => self
                    .prospect
                    .lower(Chance::Unknown, format!("{path} could not be checked")),
            }
        }
        let commands = start
            .exec_start_pre
            .iter()
            .map(|exec| (exec, false))
            .chain(start.exec_start.iter().map(|exec| (exec, true)));
        let is_daemon = q
            .stop_settings(self.unit)
            .is_some_and(crate::host::StopSettings::is_daemon);
        for (position, (exec, is_main)) in commands
            .enumerate()
            .filter(|(_, (exec, is_main))| !exec.may_fail || *is_main && is_daemon)
        {
            let Some(problem) = self.problem_with(exec) else {
                continue;
            };
            let earlier = start
                .exec_start_pre
                .iter()
                .take(position)
                .flat_map(|exec| &exec.args);
            let directory = exec
                .path
                .path()
                .parent()
                .map(Text::from)
                .filter(|directory| directory.bytes().len() > 1)
                .unwrap_or_else(|| exec.path.clone());
            if earlier
                .into_iter()
                .skip(1)
                .any(|arg| crate::text::contains(arg.bytes(), directory.bytes()))
            {
                self.prospect.lower(
                    Chance::Unknown,
                    format!("{problem}, though an earlier command may put it there"),
                );
            } else {
                self.block(
                    if is_main && self.is_simple() {
                        Chance::DiesAtOnce
                    } else {
                        Chance::JobFails
                    },
                    Code::CannotStart,
                    problem,
                    restore,
                );
            }
        }
    }

    fn leftovers(&mut self) {
        let (q, unit) = (self.q, self.unit);
        let remaining: Vec<Pid> = q
            .host
            .members(unit)
            .iter()
            .copied()
            .filter(|pid| !self.after.dead.contains(pid) && !self.after.moved.contains(pid))
            .collect();
        if remaining.is_empty()
            || q.manager(unit.manager)
                .is_none_or(|info| !Behaviour::of(&q.host.machine, info).leftovers_block_start())
        {
            return;
        }
        let kill_mode = self.after.kill_mode.or_else(|| q.run(unit)?.kill_mode);
        if q.stop_settings(unit)
            .is_none_or(|settings| settings.send_sigkill)
            || !matches!(kill_mode, Some(KillMode::ControlGroup | KillMode::Mixed))
        {
            return;
        }
        let may_exit: FxHashSet<Pid> = self
            .after
            .stop
            .iter()
            .flat_map(|stop| &stop.treatments)
            .filter(|found| found.ending != Ending::Spared)
            .map(|found| found.pid)
            .collect();
        let reason = format!(
            "with SendSIGKILL=no, systemd refuses to start it while {} {}",
            q.labels(&remaining),
            words::agree(&remaining, "remains", "remain")
        );
        if remaining.iter().all(|pid| may_exit.contains(pid)) {
            return self.prospect.lower(Chance::Unknown, reason);
        }
        self.block(Chance::JobFails, Code::CannotStart, reason, |finding| {
            finding.pids(remaining).advice("Move or end them first.")
        });
    }

    /// Those whose sockets and locks the new run will want: the main process, and whatever runs its program.
    fn owners(&self) -> Vec<Pid> {
        let (q, tree) = (self.q, self.q.tree(self.unit));
        let main = tree
            .members
            .iter()
            .find(|member| member.role == Role::Main)
            .map(|member| member.pid);
        let runs_the_command = |pid| {
            self.start
                .exec_start
                .iter()
                .any(|exec| q.runs_command(pid, exec))
        };
        let is_owner = |pid: Pid, role: Role| {
            let holds_something = || {
                q.descriptors(pid).is_some_and(|open| {
                    !open.listeners.is_empty() || !open.exclusive_locks.is_empty()
                })
            };
            let is_twin = || {
                main.is_some_and(|main| {
                    q.identity(pid)
                        .is_some_and(|identity| Some(identity) == q.identity(main))
                })
            };
            match role {
                Role::Main => holds_something(),
                _ if self.after.dead.contains(&pid) && role != Role::Worker => false,
                _ => holds_something() && (is_twin() || runs_the_command(pid)),
            }
        };
        let mut owners: Vec<Pid> = tree
            .members
            .iter()
            .filter(|member| is_owner(member.pid, member.role))
            .map(|member| member.pid)
            .collect();
        if q.state(self.unit)
            .is_some_and(crate::host::State::has_stopped)
        {
            owners.extend(
                crate::findings::running_elsewhere(q, self.unit)
                    .into_iter()
                    .filter(|pid| is_owner(*pid, Role::Member)),
            );
        }
        owners
    }

    fn held_ports(&mut self) {
        let q = self.q;
        let leaves_someone = q
            .host
            .members(self.unit)
            .iter()
            .any(|pid| !self.after.dead.contains(pid))
            || !q.rescued_from(self.unit).is_empty();
        if !(self.after.is_imminent || leaves_someone || self.after.dead.is_empty()) {
            return;
        }
        let wanted: Vec<&Descriptors> = self
            .owners()
            .into_iter()
            .filter_map(|pid| q.descriptors(pid))
            .collect();
        // A socket's path is normally unlinked and bound anew.
        let sockets: FxHashSet<u64> = wanted
            .iter()
            .flat_map(|open| &open.listeners)
            .filter(|found| !found.address.path().is_absolute())
            .map(|found| found.inode)
            .collect();
        let locks: FxHashSet<_> = wanted
            .iter()
            .flat_map(|open| &open.exclusive_locks)
            .map(|(key, _)| *key)
            .collect();
        if sockets.is_empty() && locks.is_empty() {
            return;
        }
        let mut held: Vec<(Pid, String)> = Vec::new();
        for (pid, open) in q
            .all_descriptors()
            .filter(|(pid, _)| !self.after.dead.contains(pid))
        {
            held.extend(
                open.listeners
                    .iter()
                    .filter(|found| sockets.contains(&found.inode))
                    .map(|found| (pid, found.address.to_string())),
            );
            held.extend(
                open.exclusive_locks
                    .iter()
                    .filter(|(key, _)| locks.contains(key))
                    .map(|(_, path)| (pid, format!("the lock on {path}"))),
            );
        }
        // What the manager itself holds, it hands to the new run.
        let handed_over: Vec<String> = held
            .iter()
            .filter(|(pid, _)| q.is_service_manager(*pid))
            .map(|(_, what)| what.clone())
            .collect();
        held.retain(|(pid, what)| {
            !handed_over.contains(what) && q.survives_by_design(*pid).is_none()
        });
        held.sort_unstable();
        let Some((_, what)) = held.first() else {
            return;
        };
        let mut holders: Vec<Pid> = held.iter().map(|(pid, _)| *pid).collect();
        holders.dedup();
        let reason = format!("{} would still hold {what}", q.labels(&holders));
        let handlers = self
            .after
            .stop
            .iter()
            .flat_map(|stop| &stop.treatments)
            .filter(|found| found.handled.is_some());
        let may_exit: FxHashSet<Pid> = handlers
            .flat_map(|found| q.subtree(found.pid, |_| true))
            .collect();
        let has_stop_command = q
            .stop_settings(self.unit)
            .is_some_and(|settings| !settings.exec_stop.is_empty())
            && super::signalling::runs_exec_stop(q, self.unit);
        // nginx and its kind end their own workers; a daemon that merely inherited the socket is beyond them.
        if holders
            .iter()
            .all(|pid| may_exit.contains(pid) || has_stop_command && !q.role(*pid).is_stray())
        {
            return self.prospect.lower(
                Chance::Unknown,
                format!(
                    "{reason}, unless the stop ends {}",
                    words::agree(&holders, "it", "them")
                ),
            );
        }
        let are_leftovers = holders
            .iter()
            .all(|pid| q.role(*pid) == Role::Leftover && q.host.members(self.unit).contains(pid));
        let reap = [
            unitscope_on("reap", self.unit),
            holders.iter().map(|pid| pid.to_string().into()).collect(),
        ]
        .concat();
        let chance = if self.is_simple() {
            Chance::DiesAtOnce
        } else {
            Chance::JobFails
        };
        self.block(chance, Code::PortHeld, reason, |finding| {
            let finding = finding.pids(holders).evidence([
                "The new run cannot take it, unless it uses SO_REUSEPORT or asks for another."
                    .to_owned(),
            ]);
            if are_leftovers {
                finding.run(reap)
            } else {
                finding.advice(
                    "End the holder too, or restart it so that it lets go. A move does not help.",
                )
            }
        });
    }

    fn start_limit(&mut self) {
        let (q, start, clock) = (self.q, self.start, self.q.host.clock);
        let is_recent = |at: u64| at != 0 && clock.since(at) < start.limit_interval;
        if start.limit_burst == 0
            || !q
                .run(self.unit)
                .is_some_and(|run| is_recent(run.started_at))
        {
            return;
        }
        let had_earlier_run = q
            .history(self.unit)
            .is_none_or(|history| is_recent(history.became_inactive_at));
        let starts = if had_earlier_run {
            q.optional(|| q.recent_starts(self.unit)).copied()
        } else {
            Some(1)
        };
        let limit = format!(
            "{} in {}",
            words::count(start.limit_burst as usize, "start", "starts"),
            words::span(start.limit_interval)
        );
        match starts {
            Some(starts) if starts < start.limit_burst => {}
            None => self.prospect.lower(
                Chance::Unknown,
                format!("it was restarted just now, and its limit of {limit} may be spent"),
            ),
            Some(_) => {
                let reason = format!("its limit of {limit} may be spent");
                let finding = Finding::new(
                    Code::StartLimitNear,
                    self.unit,
                    format!("{} may not start again: {reason}.", self.unit),
                );
                let finding = finding
                    .run(crate::findings::finding::systemctl_on(
                        "reset-failed",
                        self.unit,
                    ))
                    .advice("That clears the counter.");
                self.prospect.findings.push(finding);
                self.prospect.lower(Chance::Unknown, reason);
            }
        }
    }
}

/// Asks for everything that `examine` can need about this unit, whatever the stop before it did.
pub fn read_all_for(q: &Inquiry, unit: &UnitId) {
    let nobody = FxHashSet::default();
    examine(
        q,
        unit,
        &Aftermath {
            stop: None,
            dead: &nobody,
            moved: &nobody,
            kill_mode: None,
            is_restart: true,
            is_imminent: true,
        },
    );
}
