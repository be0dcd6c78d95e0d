//! Reads the facts that an analysis has found missing. A fact is a value of the host that is read
//! on demand, and a `Need` names one such fact. Needs of the same kind are read together.
//!
//! `read_one` and `read_each` run a read on a worker thread with a timeout. Their first argument is
//! a label by which a stuck read is recognised.

use std::collections::BTreeMap;

use super::blocking::{into_fact, read_each, read_each_with_state, read_one};
use super::collector::Collector;
use super::files::file_info::read_file_info;
use super::files::searches;
use super::machine::containers::{EngineProcesses, read_containers};
use super::machine::{accounts, boot, ipc, logins, package_logs, policy_rc};
use super::process::facts::read_process_fact;
use super::process::limits::max_open_files;
use super::process::stat::read_stat;
use super::unit::search_path::read_catalog;
use crate::host::{
    Manager, Need, Pid, Process, ProcessFact, ProcessKind, ReadError, UnitFact, UnitId,
};
use crate::store::losses;

impl Collector {
    /// Reads what is needed. Afterwards each fact is known or has failed, or its subject is gone.
    pub fn read_needed(&mut self, needs: impl IntoIterator<Item = Need>) {
        let mut process_facts: BTreeMap<ProcessFact, Vec<Pid>> = BTreeMap::new();
        let mut unit_facts: BTreeMap<(Manager, UnitFact), Vec<UnitId>> = BTreeMap::new();
        let mut paths = Vec::new();
        let mut searches = Vec::new();
        let mut topics = Vec::new();
        for need in needs {
            match need {
                Need::Process(fact, pid) => process_facts.entry(fact).or_default().push(pid),
                Need::Unit(fact, unit) => {
                    unit_facts.entry((unit.manager, fact)).or_default().push(unit);
                }
                Need::File(path) => paths.push(path),
                Need::Search(search) => searches.push(search),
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

        for ((manager, fact), units) in unit_facts {
            self.read_unit_fact(manager, fact, &units);
        }
        for (path, info) in read_each("path", paths, read_file_info) {
            self.host.files.insert(path, into_fact(info));
        }
        for (key, found) in read_each_with_state("search", searches, searches::search) {
            self.host.searches.insert(key, into_fact(found));
        }
        self.read_journal(topics);
        self.read_process_facts(process_facts);
    }

    /// Reads each fact for its processes, and drops the processes that turn out to have ended.
    fn read_process_facts(&mut self, facts: BTreeMap<ProcessFact, Vec<Pid>>) {
        let mut ended = Vec::new();
        for (fact, mut pids) in facts {
            pids.sort_unstable();
            ended.extend(read_process_fact(&mut self.host, fact, &pids, &self.cancelled));
            self.pids_with_facts.extend(pids);
        }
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

fn has_ended(pid: Pid) -> bool {
    !read_stat(pid).is_ok_and(|stat| stat.kind != ProcessKind::Zombie)
}
