//! Reads the facts that an analysis has found missing. A fact is a value of the host that is read
//! on demand, and a `Need` names one such fact. Needs of the same kind are read together.
//!
//! `read_one` and `read_each` run a read on a worker thread with a timeout. Their first argument is
//! a label by which a stuck read is recognised.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use super::blocking::{into_fact, read_each, read_each_with_state, read_one};
use super::cancelled::Cancelled;
use super::collector::Collector;
use super::files::file_info::read_file_info;
use super::files::searches;
use super::machine::containers::{EngineProcesses, read_container_commands, read_containers};
use super::machine::{accounts, boot, ipc, logins, package_logs, policy_rc};
use super::process::facts::read_process_fact;
use super::process::limits::max_open_files;
use super::process::stat::read_stat;
use super::unit::search_path::read_catalog;
use crate::host::{
    Host, Manager, Need, Pid, Process, ProcessFact, ProcessKind, ReadError, UnitFact, UnitId,
};
use crate::store::losses;
use crate::text::Text;

/// With fewer needs than this about units or about processes, a second thread would gain nothing.
const MIN_NEEDS_TO_OVERLAP: usize = 50;

type UnitNeeds = BTreeMap<(Manager, UnitFact), Vec<UnitId>>;
type ProcessNeeds = BTreeMap<ProcessFact, Vec<Pid>>;

impl Collector {
    /// Reads what is needed. Afterwards each fact is known or has failed, or its subject is gone.
    pub fn read_needed(&mut self, needs: impl IntoIterator<Item = Need>) {
        let mut process_facts: ProcessNeeds = BTreeMap::new();
        let mut unit_facts: UnitNeeds = BTreeMap::new();
        let mut paths = Vec::new();
        let mut searches = Vec::new();
        let mut scripts = Vec::new();
        let mut topics = Vec::new();
        for need in needs {
            match need {
                Need::Process(fact, pid) => process_facts.entry(fact).or_default().push(pid),
                Need::Unit(fact, unit) => {
                    unit_facts.entry((unit.manager, fact)).or_default().push(unit);
                }
                Need::File(path) => paths.push(path),
                Need::Search(search) => searches.push(search),
                Need::Script(path) => scripts.push(path),
                Need::Containers => {
                    let processes = EngineProcesses::find(&self.host);
                    let containers = read_one("containers", processes, read_containers);
                    self.host.containers = containers.ok_or(ReadError::Blocked).into();
                }
                Need::Journal(topic) => topics.push(topic),
                Need::Manager(manager) => self.refresh_unit_list(manager),
                Need::Lookup(name) => self.look_up(name),
                // The catalog is the list of unit files in the manager's search path.
                Need::Catalog(manager) => {
                    let info = self.host.manager(manager);
                    let unit_path = info.map(|info| info.unit_path.clone()).unwrap_or_default();
                    self.host.catalogs.insert(manager, read_catalog(manager, unit_path).into());
                }
                Need::Boot(manager) => {
                    self.host.boots.insert(manager, boot::read_boot(&self.host, manager));
                }
                Need::IpcOwners => {
                    let owners = read_one("IPC objects", (), |()| ipc::read_owners());
                    self.host.ipc_owners = into_fact(owners);
                }
                Need::DefaultLimits => {
                    self.host.default_limits = self
                        .call(Manager::System, |systemd| systemd.default_limits(max_open_files()))
                        .into();
                }
                Need::Losses => {
                    self.host.losses = into_fact(read_one("losses", (), |()| losses::read()));
                }
                Need::PackageChanges(key) => {
                    let changes = read_one("package log", key.clone(), package_logs::changes_at);
                    self.host.package_changes.insert(key, into_fact(changes));
                }
                Need::Logins => {
                    let logins = read_one("sessions", (), |()| logins::read_logins());
                    self.host.logins = into_fact(logins);
                    for name in self.host.logins.get().iter().flat_map(|it| &it.lingering) {
                        accounts::learn_user_name(&mut self.host.machine, name);
                    }
                }
                Need::LogoutPolicy => self.host.logout_policy = logins::logout_policy(&self.host),
                Need::StartPolicy => {
                    let forbids_starts = read_one("policy", (), |()| policy_rc::forbids_starts());
                    self.host.policy_forbids_starts = into_fact(forbids_starts);
                }
            }
        }

        for (path, info) in read_each("path", paths, read_file_info) {
            self.host.files.insert(path, into_fact(info));
        }
        for (key, found) in read_each_with_state("search", searches, searches::search) {
            self.host.searches.insert(key, into_fact(found));
        }
        self.read_scripts(scripts);
        self.read_journal(topics);
        for pids in process_facts.values_mut() {
            pids.sort_unstable();
            self.pids_with_facts.extend(pids.iter());
        }
        let ended = self.read_unit_and_process_facts(&unit_facts, &process_facts);
        self.drop_ended(ended);
    }

    /// Reads what the scripts ask of the container engines. A script's words can be secrets, so
    /// only the operands that name a running container are kept.
    fn read_scripts(&mut self, paths: Vec<Text>) {
        for (path, mut commands) in read_each("script", paths, read_container_commands) {
            let containers = self.host.known_containers();
            for command in commands.iter_mut().flatten().flatten() {
                let operands = &mut command.operands;
                operands.retain(|word| containers.iter().any(|it| it.is_called(word.as_str())));
            }
            self.host.scripts.insert(path, into_fact(commands));
        }
    }

    /// Reads the facts, and returns the processes that seem to have ended. If there are many of
    /// both kinds, a thread reads /proc while this one waits for systemd.
    fn read_unit_and_process_facts(
        &mut self,
        units: &UnitNeeds,
        processes: &ProcessNeeds,
    ) -> Vec<Pid> {
        let cancelled = self.cancelled.clone();
        let unit_count: usize = units.values().map(Vec::len).sum();
        let process_count: usize = processes.values().map(Vec::len).sum();
        if unit_count.min(process_count) < MIN_NEEDS_TO_OVERLAP {
            self.read_unit_facts(units);
            return read_process_facts(&mut self.host, processes, &cancelled);
        }

        let entries = processes.values().flatten().filter_map(|pid| self.host.processes.get(pid));
        let processes_only = entries.map(|process| (process.pid, Arc::clone(process))).collect();
        let mut copy = Host { processes: processes_only, ..Host::default() };
        let ended = thread::scope(|scope| {
            let reader = thread::Builder::new()
                .spawn_scoped(scope, || read_process_facts(&mut copy, processes, &cancelled));
            self.read_unit_facts(units);
            reader.ok()?.join().ok()
        });
        // A host that is out of threads still gets its answer.
        let Some(ended) = ended else {
            return read_process_facts(&mut self.host, processes, &cancelled);
        };
        // A process that has been scanned again meanwhile keeps its newer entry.
        for process in copy.processes.into_values() {
            self.host.replace_process_facts(process);
        }
        ended
    }

    fn read_unit_facts(&mut self, needs: &UnitNeeds) {
        for ((manager, fact), units) in needs {
            self.read_unit_fact(*manager, *fact, units);
        }
    }

    /// Drops those of the processes that have really ended.
    fn drop_ended(&mut self, mut ended: Vec<Pid>) {
        // A process that still shows in /proc is on its way out, or lacks the file that was read.
        // Its failed fact then stands.
        ended.retain(|pid| read_one("stat", *pid, |pid| has_ended(*pid)) == Some(true));
        // A process that is already known as a zombie or a kernel thread is in no unit's list.
        ended.retain(|pid| self.host.process(*pid).is_some_and(Process::is_member));
        if !ended.is_empty() {
            // Reading an ended process again removes it from the host.
            self.reread(ended);
        }
    }
}

/// Reads each fact for its processes, and returns the processes that seem to have ended.
fn read_process_facts(host: &mut Host, needs: &ProcessNeeds, cancelled: &Cancelled) -> Vec<Pid> {
    needs.iter().flat_map(|(fact, pids)| read_process_fact(host, *fact, pids, cancelled)).collect()
}

fn has_ended(pid: Pid) -> bool {
    !read_stat(pid).is_ok_and(|stat| stat.kind != ProcessKind::Zombie)
}
