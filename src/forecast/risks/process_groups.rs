//! The risk from a shell that traps its stop signal. Such a trap often runs `kill 0`, which reaches
//! the shell's whole process group, in whatever cgroup its members are.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule};
use super::risk::Risk;
use crate::host::Pid;
use crate::host::known_programs::SHELLS;
use crate::query::logins;
use crate::text::file_name;

/// The rule for the members of such a shell's process group.
pub(super) struct ProcessGroups {
    by_group: FxHashMap<Pid, Risk>,
}

impl ProcessGroups {
    pub fn new(context: &RiskContext) -> Self {
        let inquiry = context.inquiry;
        let stops = context.stopping.iter().flat_map(|entry| entry.process_stops());
        let shells = stops.filter_map(|stop| {
            let risk = Risk::ProcessGroup { shell: stop.pid, handles: stop.handled? };
            let stat = inquiry.host.stat(stop.pid)?;
            // The kernel names a script's process after the script, and not after its shell.
            let program = inquiry.command(stop.pid)?.args().next().map(file_name);
            let is_shell =
                program.into_iter().chain([stat.name.bytes()]).any(|name| SHELLS.contains(name));
            let is_script = is_shell && !logins::is_interactive_shell(inquiry, stop.pid);
            is_script.then_some((stat.process_group, risk))
        });
        Self { by_group: shells.collect() }
    }
}

impl RiskRule for ProcessGroups {
    fn suspects(&self, context: &RiskContext) -> Vec<Pid> {
        if self.by_group.is_empty() { Vec::new() } else { self.scan_all_processes(context) }
    }

    fn risks(&self, context: &RiskContext, pid: Pid) -> Vec<Risk> {
        let stat = context.inquiry.host.stat(pid);
        let risk = stat.and_then(|stat| self.by_group.get(&stat.process_group));
        let is_own =
            |risk: &&Risk| matches!(risk, Risk::ProcessGroup { shell, .. } if *shell == pid);
        Vec::from_iter(risk.filter(|risk| !is_own(risk)).cloned())
    }
}
