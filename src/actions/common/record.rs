//! The journal entry that records each change to the host, and the operator whom it names. Its
//! message and its UNITSCOPE_ fields are a released format.
//!
//! A critical finding is a warning about a plan that the operator must accept, either with
//! `--allow CODE` or by confirming the plan at a prompt.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use super::policy::not_allowed;
use super::spawn;
use crate::host::{Machine, Pid, UnitId};
use crate::output::finding::{Code, Finding};
use crate::store::journal::{encode, send};
use crate::text::{escape_unprintable, words};

/// How many PIDs UNITSCOPE_PIDS lists. The limit keeps an entry within one datagram.
const MAX_PIDS_IN_FIELD: usize = 5000;
const MAX_PIDS_IN_MESSAGE: usize = 100;
const MAX_DESCRIPTION_LENGTH: usize = 8000;
const MAX_SUDO_USER_LENGTH: usize = 64;

/// Who carries out an action, and which critical findings they have accepted. The codes are kept by
/// name, so that an operator can be sent to a helper process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Operator {
    user: String,
    /// The codes that were given with `--allow`.
    allowed: Vec<String>,
    /// The codes of the other critical findings, which were confirmed at a prompt.
    confirmed: Vec<String>,
    /// Whether unitscope's own arguments hold a command, which may contain secrets. journald adds
    /// the sender's command line to each entry, so a helper process then does the sending.
    pub has_command_arguments: bool,
}

impl Operator {
    /// Returns the user who runs unitscope, and who has agreed to a plan with these findings.
    pub fn new(machine: &Machine, findings: &[Finding], allowed: &[Code]) -> Self {
        let confirmed: BTreeSet<Code> =
            not_allowed(findings, allowed).map(|finding| finding.code).collect();
        Self {
            user: describe_user(machine),
            allowed: allowed.iter().map(Code::to_string).collect(),
            confirmed: confirmed.iter().map(Code::to_string).collect(),
            has_command_arguments: false,
        }
    }

    /// Returns an operator that is no person and has accepted no finding, such as the unit that
    /// `unitscope protect` installs.
    pub fn unattended(name: String) -> Self {
        Self {
            user: name,
            allowed: Vec::new(),
            confirmed: Vec::new(),
            has_command_arguments: false,
        }
    }

    /// Replaces the confirmed codes by those of `codes` that were not given with `--allow`.
    pub fn set_confirmed(&mut self, codes: impl Iterator<Item = Code>) {
        let names: BTreeSet<String> = codes.map(|code| code.to_string()).collect();
        self.confirmed = names.into_iter().filter(|name| !self.allowed.contains(name)).collect();
    }

    /// Returns whether the operator has allowed or confirmed the findings with this code.
    pub fn has_accepted(&self, code: Code) -> bool {
        self.allowed.iter().chain(&self.confirmed).any(|name| name == code.name())
    }

    /// Returns the accepted codes as they follow the user's name in a message.
    fn describe_accepted(&self) -> String {
        let allowed = self.allowed.iter().map(|code| format!(" (--allow {code})"));
        let confirmed = self.confirmed.iter().map(|code| format!(" (confirmed despite {code})"));
        allowed.chain(confirmed).collect()
    }
}

/// Returns the name of the user who runs unitscope, and under sudo the name of the user who ran
/// sudo.
fn describe_user(machine: &Machine) -> String {
    let user = machine.user_name(machine.reader_uid);
    match std::env::var_os("SUDO_USER").filter(|name| !name.is_empty()) {
        Some(name) => {
            let name = words::truncate(&escape_unprintable(name.as_bytes()), MAX_SUDO_USER_LENGTH);
            format!("{user} (SUDO_USER={name})")
        }
        None => user,
    }
}

/// One entry for the journal, about one step of an action.
pub struct ActionEntry<'e> {
    pub operator: &'e Operator,
    /// The word for UNITSCOPE_ACTION, such as "move".
    pub action: &'e str,
    pub unit: Option<&'e UnitId>,
    /// The processes that the step concerns.
    pub pids: &'e [Pid],
    /// What the operator did, as the rest of a sentence that begins with the operator's name.
    pub description: &'e str,
    /// Further journal fields, each as its name and its value.
    pub extra_fields: &'e [(&'static str, String)],
}

impl ActionEntry<'_> {
    /// Returns the entry's MESSAGE field.
    pub fn message(&self) -> String {
        let Operator { user, .. } = self.operator;
        let accepted = self.operator.describe_accepted();
        let description = words::truncate(self.description, MAX_DESCRIPTION_LENGTH);
        let pids = if self.pids.is_empty() {
            String::new()
        } else {
            format!(" [PID {}]", self.list_pids(MAX_PIDS_IN_MESSAGE))
        };
        format!("{user}{accepted} {description}{pids}")
    }

    /// Returns the entry's fields, each as its name and its value.
    pub fn fields(&self) -> Vec<(&'static str, String)> {
        let Operator { user, allowed, confirmed, .. } = self.operator;
        let mut fields = vec![
            ("MESSAGE", self.message()),
            ("UNITSCOPE_USER", user.clone()),
            ("UNITSCOPE_ALLOW", [&allowed[..], confirmed].concat().join(" ")),
            ("UNITSCOPE_ACTION", self.action.into()),
            ("UNITSCOPE_UNIT", self.unit.map(ToString::to_string).unwrap_or_default()),
            ("UNITSCOPE_PIDS", self.list_pids(MAX_PIDS_IN_FIELD)),
        ];
        fields.extend_from_slice(self.extra_fields);
        fields
    }

    /// Sends the entry to journald.
    pub fn send(&self) -> io::Result<()> {
        if self.operator.has_command_arguments {
            spawn::run_helper("log", encode(&self.fields()).as_bytes())
        } else {
            send(&self.fields())
        }
    }

    fn list_pids(&self, limit: usize) -> String {
        let listed: Vec<String> = self.pids.iter().take(limit).map(ToString::to_string).collect();
        listed.join(" ") + if self.pids.len() > limit { " ..." } else { "" }
    }
}
