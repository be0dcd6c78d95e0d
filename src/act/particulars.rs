//! What someone needs in order to start a process again. It is noted before an action, and recorded if the process ends.

use serde::{Deserialize, Serialize};

use super::{Actor, journal};
use crate::host::{CommandLine, Pid, ProcessId, UnitId};
use crate::query::Inquiry;
use crate::report::process::listening_ports;
use crate::text::{Text, words};

/// Keeps one action well within journald's rate limit.
const ENTRY_LIMIT: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Particulars {
    pub pid: Pid,
    start_time: u64,
    pub label: String,
    name: String,
    command: String,
    user: String,
    directory: String,
    pub ports: Vec<u16>,
    unit: String,
    is_stray: bool,
}

impl Particulars {
    pub fn of(q: &Inquiry, pid: Pid) -> Option<Self> {
        let (process, stat) = q.host.process(pid).zip(q.host.stat(pid))?;
        let (command, open, role) =
            q.optional(|| (q.command(pid), q.descriptors(pid), q.role(pid)));
        let args: Vec<Text> = command
            .into_iter()
            .flat_map(CommandLine::args)
            .map(Text::from)
            .collect();
        Some(Self {
            pid,
            start_time: stat.start_time,
            label: q.label(pid),
            name: stat.name.to_string(),
            command: if args.is_empty() {
                "unknown".into()
            } else {
                words::cut(&words::shell_line(&args), 32_000)
            },
            user: q.host.machine.user_name(stat.uid),
            directory: open.map_or_else(
                || "unknown".into(),
                |open| open.working_directory.to_string(),
            ),
            ports: listening_ports(q.host, pid),
            unit: process.unit.to_string(),
            is_stray: role.is_stray(),
        })
    }

    pub fn id(&self) -> ProcessId {
        ProcessId {
            pid: self.pid,
            start_time: self.start_time,
        }
    }

    fn ports(&self) -> String {
        self.ports
            .iter()
            .take(1000)
            .map(u16::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn fields(&self) -> [(&'static str, String); 6] {
        [
            ("UNITSCOPE_PROCESS_NAME", self.name.clone()),
            ("UNITSCOPE_PROCESS_COMMAND", self.command.clone()),
            ("UNITSCOPE_PROCESS_USER", self.user.clone()),
            ("UNITSCOPE_PROCESS_DIRECTORY", self.directory.clone()),
            ("UNITSCOPE_PROCESS_PORTS", self.ports()),
            ("UNITSCOPE_PROCESS_UNIT", self.unit.clone()),
        ]
    }

    fn sentence(&self) -> String {
        let ports = if self.ports.is_empty() {
            String::new()
        } else {
            format!(", on port {}", self.ports())
        };
        format!(
            "saw {} of {} end; it ran as {} in {}{ports}: {}",
            self.label, self.unit, self.user, self.directory, self.command
        )
    }
}

impl Actor<'_> {
    pub(super) fn particulars_of(&mut self, ids: &[ProcessId]) -> Vec<Particulars> {
        self.collector
            .ask(|q| {
                ids.iter()
                    .filter_map(|id| Particulars::of(q, id.pid))
                    .collect()
            })
            .value
    }

    /// One entry in the journal for each, strays first. The action's own entry sums them up.
    pub(super) fn record_ends<'p>(
        &self,
        unit: Option<&UnitId>,
        ended: impl IntoIterator<Item = &'p Particulars>,
    ) {
        let mut ended: Vec<&Particulars> = ended.into_iter().collect();
        ended.sort_by_key(|process| !process.is_stray);
        for process in ended.into_iter().take(ENTRY_LIMIT) {
            let (what, pids) = (&process.sentence(), &[process.pid]);
            let entry = journal::Entry {
                who: &self.who,
                action: "ended",
                unit,
                pids,
                what,
                process: Some(process),
            };
            // Each failure takes a second, and the summing up will report it.
            if entry.send().is_err() {
                return;
            }
        }
    }
}
