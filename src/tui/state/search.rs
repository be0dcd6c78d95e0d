//! Which units, processes and findings (warnings about the host) match the text typed after `/`.

use crate::host::{Host, Pid, UnitId};
use crate::output::finding::Finding;
use crate::tree::process::command_line;
use crate::tui::model::overview::UnitRow;
use crate::tui::model::unit_summary::Stray;

/// How many characters of a command line are searched.
const SEARCHED_COMMAND_LENGTH: usize = 4096;

/// A search of one host, which ignores case.
///
/// A name or a command need only contain the text. A user or a state must equal it, or else `run`
/// would match every unit that is `running`.
pub struct Search<'h> {
    host: &'h Host,
    /// The search text, in lower case.
    text: String,
}

impl<'h> Search<'h> {
    /// Returns a search for `text`, or `None` if the text is empty.
    pub fn new(host: &'h Host, text: &str) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        Some(Self { host, text: text.to_lowercase() })
    }

    /// Returns the text as a number, which may be a PID or a port. `:80` is only a port.
    pub fn number(&self) -> Option<u32> {
        self.text.trim_start_matches(':').parse().ok()
    }

    /// Returns whether the process matches by its PID, a port, its user, its command or its name.
    pub fn matches_process(&self, pid: Pid) -> bool {
        let host = self.host;
        self.matches_pid_or_port(pid)
            || host.stat(pid).is_some_and(|stat| self.equals(&host.machine.user_name(stat.uid)))
            || self.matches_command(pid)
    }

    /// Returns whether the unit matches by its name, its state, the note beside its name, or any of
    /// its processes.
    pub fn matches_unit(&self, row: &UnitRow) -> bool {
        // The note "2 orphans" is matched by "orphans".
        let note = row.note.text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ');
        self.is_part_of(row.id().name())
            || self.equals(row.view().activity.into())
            || self.matches_unit_state(row.id())
            || (!row.note.text.is_empty() && self.equals(note))
            || row.view().members.iter().any(|member| self.matches_process(member.pid))
    }

    /// Returns whether a row of the Orphans pane matches, by its process or by its unit's name or
    /// state.
    pub fn matches_stray(&self, stray: &Stray) -> bool {
        self.is_part_of(stray.unit.name())
            || self.matches_unit_state(&stray.unit)
            || self.matches_process(stray.pid)
    }

    /// Returns whether the finding matches by its code, its unit or its message.
    pub fn matches_finding(&self, finding: &Finding) -> bool {
        let unit = finding.unit.as_ref().map_or("", UnitId::name);
        self.is_part_of(&format!("{} {unit} {}", finding.code, finding.message))
    }

    fn matches_pid_or_port(&self, pid: Pid) -> bool {
        let Some(number) = self.number() else {
            return false;
        };
        (number == pid && !self.text.starts_with(':'))
            || self.host.listening_ports(pid).iter().any(|port| u32::from(*port) == number)
    }

    /// Returns whether the command line, the program or the name of the process matches. The
    /// running unitscope process never does, since its arguments may name what is being searched
    /// for.
    fn matches_command(&self, pid: Pid) -> bool {
        let host = self.host;
        Some(pid) != host.machine.own_pid
            && (self.is_part_of(&command_line(host, pid, SEARCHED_COMMAND_LENGTH))
                || self.is_part_of(&host.program(pid).to_string())
                // A container's name leads to the container, and not to its monitor.
                || (self.is_part_of(&host.name(pid)) && !host.is_oci_monitor(pid)))
    }

    /// Returns whether the text is the unit's `ActiveState` or `SubState`.
    fn matches_unit_state(&self, unit: &UnitId) -> bool {
        let state = self.host.unit(unit).and_then(|unit| unit.state.get());
        state.is_some_and(|state| {
            self.equals(&state.active.to_string()) || self.equals(&state.sub.to_string())
        })
    }

    fn is_part_of(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.text)
    }

    fn equals(&self, word: &str) -> bool {
        word.eq_ignore_ascii_case(self.text.trim())
    }
}
