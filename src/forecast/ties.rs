//! What can end or break a process that systemd itself leaves alone.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::propagation::{Course, Touch};
use super::signalling::runs_exec_stop;
use super::start_half;
use super::stop::Event;
use super::transaction::JobKind;
use crate::findings::finding::Code;
use crate::host::{Descriptors, Exec, FileKey, Pid, PipeEnd, Signal, UnitId, UnitKind, Waiting};
use crate::query::Inquiry;
use crate::text::{Text, words};

#[derive(Clone, Debug, PartialEq)]
pub struct Risk {
    /// The hazard that it is reported as, if any.
    pub code: Option<Code>,
    /// Completes "It is at risk: ...".
    pub cause: String,
    /// For a pipe that a drain could keep open: its end, and who reads it now.
    pub pipe: Option<(PipeEnd, Vec<Pid>)>,
}

#[derive(Default)]
pub struct Ties {
    pub risks: BTreeMap<Pid, Vec<Risk>>,
    /// Survivors whose ties could not be read.
    pub unread: FxHashSet<Pid>,
    /// Survivors whose user's IPC objects go, with the unit that removes them.
    pub lose_ipc: Vec<(Pid, UnitId)>,
    /// Leftovers that are signalled when the new run ends, which it does at once.
    pub swept: FxHashSet<Pid>,
}

struct Search<'s, 'q, 'h> {
    course: &'s Course<'q, 'h>,
    q: &'q Inquiry<'h>,
    /// Those that die, and those that are told to and probably will.
    ending: FxHashSet<Pid>,
    /// The survivors that are close enough to be examined in any case.
    near: FxHashSet<Pid>,
    ties: Ties,
}

pub fn find(course: &Course) -> Ties {
    let mut search = Search {
        course,
        q: course.q,
        ending: course.dead.clone(),
        near: FxHashSet::default(),
        ties: Ties::default(),
    };
    let touches: Vec<&Touch> = course
        .touches
        .iter()
        .filter(|touch| touch.stops() && touch.unit.manager == course.scenario.unit.manager)
        .collect();
    for treatment in touches
        .iter()
        .filter_map(|touch| touch.stop.as_ref())
        .flat_map(|stop| &stop.treatments)
    {
        search
            .ending
            .extend(treatment.is_targeted().then_some(treatment.pid));
    }
    for touch in &touches {
        search.unit(touch);
    }
    search.parents(&touches);
    search.terminals();
    search.pipes();
    search.ties
}

impl Search<'_, '_, '_> {
    fn add(&mut self, pid: Pid, code: Option<Code>, cause: String) {
        if !self.course.dead.contains(&pid) {
            self.ties.risks.entry(pid).or_default().push(Risk {
                code,
                cause,
                pipe: None,
            });
        }
    }

    fn examine(&mut self, pid: Pid) {
        if !self.course.dead.contains(&pid)
            && self.near.insert(pid)
            && (self.q.descriptors(pid).is_none() || self.q.stat(pid).is_none())
        {
            self.ties.unread.insert(pid);
        }
    }

    fn unit(&mut self, touch: &Touch) {
        let (q, unit) = (self.q, touch.unit);
        let mut own = super::signalling::cgroup_members(q, unit);
        own.extend(q.rescued_from(unit));
        own.extend(
            touch
                .stop
                .iter()
                .flat_map(|stop| &stop.treatments)
                .map(|treatment| treatment.pid),
        );
        own.sort_unstable();
        own.dedup();
        own.retain(|pid| !self.course.dead.contains(pid));
        for pid in &own {
            self.examine(*pid);
        }
        let commands = touch
            .stop
            .iter()
            .flat_map(|stop| &stop.timeline)
            .filter_map(|(_, event)| {
                if let Event::Command(command) = event {
                    Some(command.as_str())
                } else {
                    None
                }
            });
        let commands = commands.collect::<Vec<_>>().join(", and ");
        if !commands.is_empty() {
            for pid in &own {
                self.add(
                    *pid,
                    Some(Code::StopCommand),
                    format!("{unit} runs {commands}, which may kill it"),
                );
            }
        }
        if touch.is_started() && !own.is_empty() {
            self.start_half(touch, &own);
        }
        let is_running =
            runs_exec_stop(q, unit) || q.state(unit).is_some_and(|state| !state.has_stopped());
        let Some(settings) = (unit.kind() == UnitKind::Service && is_running)
            .then(|| q.stop_settings(unit))
            .flatten()
        else {
            return;
        };
        let loses_ipc = |pid: &&Pid| {
            settings.removes_ipc_of.is_some()
                && q.host.stat(**pid).map(|stat| stat.uid) == settings.removes_ipc_of
        };
        self.ties
            .lose_ipc
            .extend(own.iter().filter(loses_ipc).map(|pid| (*pid, unit.clone())));
        for directory in settings.removed_directories(touch.job == JobKind::Restart) {
            for (pid, open) in q.all_descriptors() {
                let used = open
                    .runtime_files
                    .iter()
                    .chain([&open.working_directory])
                    .find(|path| path.path().starts_with(directory.path()));
                if let Some(path) = used.filter(|_| !q.is_service_manager(pid)) {
                    self.add(
                        pid,
                        Some(Code::RuntimeDirectory),
                        format!("it uses {path}, and {directory} is deleted when {unit} stops"),
                    );
                }
            }
        }
        if settings.private_tmp {
            self.private_tmp(unit, &own);
        }
    }

    fn start_half(&mut self, touch: &Touch, own: &[Pid]) {
        let (q, unit) = (self.q, touch.unit);
        if let Some(cause) = start_half::sweep(self.course, touch) {
            for pid in q
                .host
                .members(unit)
                .iter()
                .filter(|pid| !self.course.scenario.moved.contains(pid))
            {
                self.add(*pid, None, cause.clone());
                self.ties.swept.insert(*pid);
                self.ending.insert(*pid);
            }
        }
        let commands = start_half::killing_commands(q, unit);
        if !commands.is_empty() {
            let cause = format!(
                "{unit} runs {} before it starts, which may kill it",
                Exec::line_of(&commands)
            );
            for pid in own {
                self.add(*pid, Some(Code::StopCommand), cause.clone());
            }
        }
    }

    fn private_tmp(&mut self, unit: &UnitId, own: &[Pid]) {
        let q = self.q;
        let inside = q
            .host
            .members(unit)
            .iter()
            .chain(own)
            .filter_map(|pid| q.descriptors(*pid)?.private_tmp.as_ref());
        let directories: FxHashSet<&Text> = inside.collect();
        for directory in directories {
            let mut users: Vec<Pid> = q
                .all_descriptors()
                .filter(|(_, open)| open.private_tmp.as_ref() == Some(directory))
                .map(|(pid, _)| pid)
                .collect();
            users.sort_unstable();
            // With JoinsNamespaceOf it lasts for as long as one of the units runs.
            let is_kept = users.iter().any(|pid| {
                q.led_by(*pid).is_some_and(|(led, _)| {
                    self.course.touch(led).is_none_or(|touch| !touch.stops())
                })
            });
            for pid in users.into_iter().filter(|_| !is_kept) {
                self.add(
                    pid,
                    Some(Code::PrivateTmp),
                    format!("its /tmp and /var/tmp are deleted when {unit} stops (PrivateTmp)"),
                );
            }
        }
    }

    fn parents(&mut self, touches: &[&Touch]) {
        let q = self.q;
        let treatments = touches
            .iter()
            .filter_map(|touch| touch.stop.as_ref())
            .flat_map(|stop| &stop.treatments);
        let handlers: BTreeMap<Pid, Signal> = treatments
            .filter_map(|found| Some((found.pid, found.handled?)))
            .filter(|(pid, _)| !q.is_service_manager(*pid))
            .collect();
        for (parent, signal) in &handlers {
            // Below another handler, that one is the cause to name.
            let below = q.subtree(*parent, |pid| {
                q.host
                    .stat(pid)
                    .is_some_and(|stat| stat.ppid == *parent || !handlers.contains_key(&stat.ppid))
            });
            for pid in below
                .into_iter()
                .skip(1)
                .filter(|pid| !self.course.dead.contains(pid))
            {
                self.add(
                    pid,
                    None,
                    format!(
                        "its ancestor {} handles {signal}, and may take it along",
                        q.label(*parent)
                    ),
                );
            }
        }
        let children: Vec<Pid> = self
            .ending
            .iter()
            .flat_map(|pid| q.host.children(*pid))
            .copied()
            .collect();
        for child in children {
            if !self.course.dead.contains(&child) && !self.near.contains(&child) {
                q.subtree(child, |_| true)
                    .into_iter()
                    .for_each(|pid| self.examine(pid));
            }
        }
    }

    fn terminals(&mut self) {
        let q = self.q;
        let leaders: FxHashSet<Pid> = self
            .ending
            .iter()
            .copied()
            .filter(|pid| {
                q.host
                    .stat(*pid)
                    .is_some_and(|stat| stat.session == *pid && stat.terminal != 0)
            })
            .collect();
        let ends_a_master = self
            .ending
            .iter()
            .filter_map(|pid| q.descriptors(*pid))
            .filter(|open| !open.terminal_masters.is_empty())
            .count()
            > 0;
        if leaders.is_empty() && !ends_a_master {
            return;
        }
        let masters: Vec<(Pid, Option<u32>)> = q
            .all_descriptors()
            .flat_map(|(pid, open)| open.terminal_masters.iter().map(move |index| (pid, *index)))
            .collect();
        for process in q
            .host
            .processes
            .values()
            .filter(|process| process.is_member())
        {
            let Some(stat) = process.stat.get() else {
                continue;
            };
            if stat.terminal != 0 && stat.session != process.pid && leaders.contains(&stat.session)
            {
                self.add(
                    process.pid,
                    Some(Code::Terminal),
                    format!(
                        "its terminal hangs up when the session leader {} ends",
                        q.label(stat.session)
                    ),
                );
                continue;
            }
            let outputs = process
                .descriptors
                .get()
                .into_iter()
                .flat_map(|open| [&open.stdout, &open.stderr])
                .flatten();
            let written =
                outputs.filter_map(|path| path.keyword().strip_prefix("/dev/pts/")?.parse().ok());
            let Some(index) = stat.pseudo_terminal().into_iter().chain(written).next() else {
                continue;
            };
            let holding = |wanted: Option<u32>| {
                masters
                    .iter()
                    .filter(move |(_, held)| *held == wanted)
                    .map(|(holder, _)| *holder)
            };
            // Containers reuse the numbers, and old kernels give none, so an ancestor is the best guess.
            let ancestors: Vec<Pid> = q.host.ancestors(process.pid).collect();
            let mut holders: Vec<Pid> = holding(Some(index))
                .chain(holding(None))
                .filter(|holder| ancestors.contains(holder))
                .collect();
            if holders.is_empty() {
                holders.extend(holding(Some(index)).chain(holding(None).filter(|holder| {
                    self.near.contains(&process.pid) && self.ending.contains(holder)
                })));
            }
            let holds_it_itself = holding(Some(index)).any(|holder| holder == process.pid);
            if !holders.is_empty()
                && !holds_it_itself
                && holders.iter().all(|holder| self.ending.contains(holder))
            {
                self.add(
                    process.pid,
                    Some(Code::Terminal),
                    format!(
                        "its terminal /dev/pts/{index} closes when {} ends",
                        q.label(holders[0])
                    ),
                );
            }
        }
    }

    fn pipes(&mut self) {
        let q = self.q;
        let ends_of = |pid: &Pid| q.descriptors(*pid).into_iter().flat_map(|open| &open.pipes);
        let shaky: FxHashSet<Pid> = self
            .ending
            .iter()
            .chain(self.ties.risks.keys())
            .copied()
            .collect();
        if self
            .ending
            .iter()
            .filter(|pid| q.descriptors(**pid).is_none())
            .count()
            > 0
        {
            let is_exposed = |pid: &&Pid| {
                ends_of(pid).any(|end| end.writes && !end.is_socket)
                    || q.host.stat(**pid).is_some_and(|stat| stat.terminal != 0)
            };
            self.ties.unread.extend(self.near.iter().filter(is_exposed));
        }
        // Nearly every process has a connected socket, so those count only if a survivor nearby writes to one.
        let near_sockets: FxHashSet<FileKey> = self
            .near
            .iter()
            .flat_map(ends_of)
            .filter(|end| end.writes && end.is_socket)
            .map(|end| end.key)
            .collect();
        if !shaky
            .iter()
            .flat_map(ends_of)
            .any(|end| !end.is_socket || end.reads && near_sockets.contains(&end.key))
        {
            return;
        }
        let (mut readers, mut writers): (
            FxHashMap<FileKey, Vec<Pid>>,
            FxHashMap<FileKey, Vec<Pid>>,
        ) = Default::default();
        let mut survivors: Vec<(Pid, &PipeEnd)> = Vec::new();
        for (pid, end) in q
            .all_descriptors()
            .flat_map(|(pid, open)| open.pipes.iter().map(move |end| (pid, end)))
        {
            for (holders, holds) in [(&mut readers, end.reads), (&mut writers, end.writes)] {
                let holders = holders.entry(end.key).or_default();
                holders.extend((holds && holders.last() != Some(&pid)).then_some(pid));
            }
            survivors.extend(
                (!self.course.dead.contains(&pid) && !q.is_service_manager(pid))
                    .then_some((pid, end)),
            );
        }
        survivors.sort_by_key(|(pid, end)| (*pid, end.key, end.fd));
        survivors.dedup_by_key(|(pid, end)| (*pid, end.key, end.writes));
        let all_in = |holders: &[Pid], pid: Pid, group: &FxHashSet<Pid>| {
            !holders.is_empty()
                && !holders.contains(&pid)
                && holders.iter().all(|holder| group.contains(holder))
        };
        for (pid, end) in survivors.iter().copied() {
            let is_drained = self.course.scenario.drains
                && self.course.scenario.moved.contains(&pid)
                && !end.is_socket;
            if end.writes && !is_drained && all_in(&readers[&end.key], pid, &self.ending) {
                let risk = broken_pipe(q, pid, end, &readers[&end.key]);
                self.ties.risks.entry(pid).or_default().push(risk);
            } else if end.fd == 0
                && !end.is_socket
                && all_in(&writers[&end.key], pid, &self.ending)
                && q.signal_state(pid)
                    .is_some_and(|context| context.waiting == Waiting::ForPipe)
            {
                self.add(
                    pid,
                    None,
                    format!(
                        "it is reading a pipe from {}, and will see the end of its input",
                        q.labels(&writers[&end.key])
                    ),
                );
            }
        }
        loop {
            let shaky: FxHashSet<Pid> = self
                .ending
                .iter()
                .chain(self.ties.risks.keys())
                .copied()
                .collect();
            let is_drained =
                |pid: &Pid| self.course.scenario.drains && self.course.scenario.moved.contains(pid);
            let next = survivors.iter().filter(|(pid, end)| {
                end.writes
                    && !shaky.contains(pid)
                    && !is_drained(pid)
                    && all_in(&readers[&end.key], *pid, &shaky)
            });
            let next: Vec<_> = next
                .map(|(pid, end)| {
                    (
                        *pid,
                        format!(
                            "it writes to a pipe that is read only by {}, at risk too",
                            q.labels(&readers[&end.key])
                        ),
                    )
                })
                .collect();
            if next.is_empty() {
                return;
            }
            for (pid, cause) in next {
                self.add(pid, None, cause);
            }
        }
    }
}

fn broken_pipe(q: &Inquiry, pid: Pid, end: &PipeEnd, readers: &[Pid]) -> Risk {
    let which = match end.fd {
        1 => "its output".to_owned(),
        2 => "its error output".to_owned(),
        fd => format!("its descriptor {fd}"),
    };
    let masks = q.host.stat(pid).map(|stat| stat.masks).unwrap_or_default();
    let is_fatal = ![masks.ignored, masks.caught, masks.blocked]
        .iter()
        .any(|mask| mask.has(Signal::PIPE));
    let cause = format!(
        "{which} is a {} (inode {}) read only by {}; once {} gone, {}",
        if end.is_socket { "socket" } else { "pipe" },
        end.key.1,
        q.labels(readers),
        words::agree(readers, "that is", "those are"),
        if is_fatal {
            "its next write kills it (SIGPIPE)"
        } else {
            "its writes fail (EPIPE)"
        }
    );
    Risk {
        code: Some(Code::BrokenPipe),
        cause,
        pipe: (!end.is_socket).then(|| (end.clone(), readers.to_vec())),
    }
}

impl<'h> Inquiry<'h> {
    pub fn all_descriptors(&self) -> impl Iterator<Item = (Pid, &'h Descriptors)> {
        let processes = self
            .host
            .processes
            .values()
            .filter(|process| process.is_member());
        processes.filter_map(|process| Some((process.pid, self.descriptors(process.pid)?)))
    }
}
