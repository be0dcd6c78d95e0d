//! What a search finds.

use super::overview::{Stray, UnitRow};
use crate::host::{Host, Pid, UnitId};
use crate::output::finding::Finding;
use crate::tree::process::command_line;

/// A name or a command need only contain the text. A user or a state must equal it, since `run` is part of `running`.
pub struct Search<'h> {
    host: &'h Host,
    text: String,
}

impl<'h> Search<'h> {
    /// `None` if nothing has been typed.
    pub fn of(host: &'h Host, typed: &str) -> Option<Self> {
        (!typed.is_empty()).then(|| Self { host, text: typed.to_lowercase() })
    }

    fn is_in(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.text)
    }

    fn is(&self, word: &str) -> bool {
        word.eq_ignore_ascii_case(self.text.trim())
    }

    /// A PID or a port.
    pub fn number(&self) -> Option<u32> {
        self.text.trim_start_matches(':').parse().ok()
    }

    pub fn finds_process(&self, pid: Pid) -> bool {
        let host = self.host;
        let is_port =
            |number| host.listening_ports(pid).iter().any(|port| u32::from(*port) == number);
        self.number()
            .is_some_and(|number| number == pid && !self.text.starts_with(':') || is_port(number))
            || host.stat(pid).is_some_and(|stat| self.is(&host.machine.user_name(stat.uid)))
            || Some(pid) != host.machine.caller
                && (self.is_in(&command_line(host, pid, 4096))
                    || self.is_in(&host.program(pid).to_string())
                    || self.is_in(&host.name(pid)))
    }

    fn finds_state_of(&self, unit: &UnitId) -> bool {
        let state = self.host.unit(unit).and_then(|unit| unit.state.get());
        state.is_some_and(|state| {
            self.is(&state.active.to_string()) || self.is(&state.sub.to_string())
        })
    }

    pub fn finds_unit(&self, row: &UnitRow) -> bool {
        self.is_in(row.id().name())
            || self.is(row.view().activity.into())
            || self.finds_state_of(row.id())
            || !row.note.text.is_empty()
                && self
                    .is(row.note.text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' '))
            || row.view().members.iter().any(|member| self.finds_process(member.pid))
    }

    pub fn finds_stray(&self, stray: &Stray) -> bool {
        self.is_in(stray.unit.name())
            || self.finds_state_of(&stray.unit)
            || self.finds_process(stray.pid)
    }

    pub fn finds_finding(&self, found: &Finding) -> bool {
        let unit = found.unit.as_ref().map_or("", UnitId::name);
        self.is_in(&format!("{} {unit} {}", found.code, found.message))
    }
}
