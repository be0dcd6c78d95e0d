//! The record of each change, in journald's native protocol.

use std::collections::BTreeSet;
use std::io::{self};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::helper;
use crate::actions::plan::{Plan, Request};
use crate::host::{Machine, Pid, UnitId};
use crate::impact::batch::BatchForecast;
use crate::output::finding::{Code, Severity};
use crate::store::journal::{encode, send};
use crate::text::{escape, words};

/// Keeps an entry within one datagram.
const PID_LIMIT: usize = 5000;

pub struct ActionEntry<'e> {
    pub who: &'e Operator,
    pub action: &'e str,
    pub unit: Option<&'e UnitId>,
    pub pids: &'e [Pid],
    pub what: &'e str,
    pub more_fields: &'e [(&'static str, String)],
}

/// Who acts, and past which critical findings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Operator {
    user: String,
    /// Given with `--allow`.
    allowed: Vec<String>,
    /// Confirmed at a question instead.
    confirmed: Vec<String>,
    /// journald adds the sender's own command line to each entry, so such a sender leaves the sending to a helper.
    has_a_command_in_its_arguments: bool,
}

impl Operator {
    pub fn of(machine: &Machine, plan: &Plan, allowed: &[Code]) -> Self {
        let confirmed: BTreeSet<Code> = plan
            .critical()
            .map(|finding| finding.code)
            .filter(|code| !allowed.contains(code))
            .collect();
        Self {
            user: user(machine),
            allowed: allowed.iter().map(Code::to_string).collect(),
            confirmed: confirmed.iter().map(Code::to_string).collect(),
            has_a_command_in_its_arguments: matches!(&plan.request, Request::Promote { options, .. } if !options.command.is_empty()),
        }
    }

    /// `what` acts by itself, past nothing.
    pub fn unattended(what: String) -> Self {
        Self {
            user: what,
            allowed: Vec::new(),
            confirmed: Vec::new(),
            has_a_command_in_its_arguments: false,
        }
    }

    /// What was confirmed for one unit of a batch is not for the next.
    pub fn turn_to(&mut self, unit: &UnitId, batch: &BatchForecast) {
        let own = batch
            .each
            .iter()
            .filter(|(turn, _)| turn.unit == *unit)
            .flat_map(|(_, forecast)| &forecast.findings);
        let critical = own.filter(|finding| finding.severity == Severity::Critical);
        let codes: BTreeSet<String> = critical.map(|finding| finding.code.to_string()).collect();
        self.confirmed = codes.into_iter().filter(|code| !self.allowed.contains(code)).collect();
    }

    pub fn has_accepted(&self, code: Code) -> bool {
        self.allowed.iter().chain(&self.confirmed).any(|word| word == <&str>::from(code))
    }

    fn despite(&self) -> String {
        let allowed = self.allowed.iter().map(|code| format!(" (--allow {code})"));
        allowed
            .chain(self.confirmed.iter().map(|code| format!(" (confirmed despite {code})")))
            .collect()
    }
}

fn user(machine: &Machine) -> String {
    let user = machine.user_name(machine.reader_uid);
    match std::env::var_os("SUDO_USER").filter(|name| !name.is_empty()) {
        Some(name) => format!("{user} (SUDO_USER={})", words::cut(&escape(name.as_bytes()), 64)),
        None => user,
    }
}

impl ActionEntry<'_> {
    fn pids(&self, limit: usize) -> String {
        let listed: Vec<String> = self.pids.iter().take(limit).map(ToString::to_string).collect();
        listed.join(" ") + if self.pids.len() > limit { " ..." } else { "" }
    }

    pub fn message(&self) -> String {
        let pids =
            if self.pids.is_empty() { String::new() } else { format!(" [PID {}]", self.pids(100)) };
        format!("{}{} {}{pids}", self.who.user, self.who.despite(), words::cut(self.what, 8000))
    }

    pub fn send(&self) -> io::Result<()> {
        let fields = [
            ("MESSAGE", self.message()),
            ("UNITSCOPE_USER", self.who.user.clone()),
            ("UNITSCOPE_ALLOW", [&self.who.allowed[..], &self.who.confirmed].concat().join(" ")),
            ("UNITSCOPE_ACTION", self.action.into()),
            ("UNITSCOPE_UNIT", self.unit.map(ToString::to_string).unwrap_or_default()),
            ("UNITSCOPE_PIDS", self.pids(PID_LIMIT)),
        ];
        let fields = [&fields, self.more_fields].concat();
        if self.who.has_a_command_in_its_arguments {
            helper::run_with_input("log", encode(&fields).as_bytes())
        } else {
            send(&fields)
        }
    }
}
