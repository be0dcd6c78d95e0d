//! The risk from a shell that traps its stop signal. Such a trap often runs `kill 0`, which reaches
//! the shell's whole process group, in whatever cgroup its members are.

use rustc_hash::FxHashMap;

use super::context::{RiskContext, RiskRule, is_shell};
use super::risk::Risk;
use crate::host::Pid;
use crate::query::logins;

/// The rule for the members of such a shell's process group.
pub(super) struct ProcessGroups {
    by_group: FxHashMap<Pid, Risk>,
}

impl ProcessGroups {
    pub fn new(context: &RiskContext) -> Self {
        let inquiry = context.inquiry;
        let shells = context.stop_signal_handlers().filter_map(|(shell, handles)| {
            let group = inquiry.host.stat(shell)?.process_group;
            let is_script =
                is_shell(inquiry, shell) && !logins::is_interactive_shell(inquiry, shell);
            is_script.then_some((group, Risk::ProcessGroup { shell, handles }))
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
