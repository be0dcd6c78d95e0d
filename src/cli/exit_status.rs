//! The exit statuses, which mean the same for every command.
//!
//! A finding is a warning or a note about the host, with a code and a fix. Each `Unread` is a fact
//! that could not be read.

use super::arguments::IgnoreOptions;
use crate::check::monitoring::NagiosState;
use crate::output::finding::Finding;
use crate::query::Unread;

/// How a command ended. Scripts depend on the numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitStatus {
    /// The command is done, and there is nothing to warn of.
    Clear = 0,
    /// The command is done, with a warning, a critical finding or a result that was not forecast.
    Warned = 1,
    /// The command failed or was refused.
    Failed = 2,
    /// The command found nothing to warn of, but could not read everything.
    Incomplete = 3,
}

impl ExitStatus {
    /// Returns the status of an answer with findings, leaving out the codes that `--ignore` names.
    /// A warning outranks an incomplete answer.
    pub fn from_findings(findings: &[Finding], ignore: &IgnoreOptions, unread: &[Unread]) -> Self {
        let has_warning = findings
            .iter()
            .any(|finding| finding.is_warning_or_worse() && !ignore.codes.contains(&finding.code));
        if has_warning { Self::Warned } else { Self::from_unread(unread) }
    }

    /// Returns the status of an answer that has no warning: `Incomplete` if any fact was unread.
    pub fn from_unread(unread: &[Unread]) -> Self {
        if unread.is_empty() { Self::Clear } else { Self::Incomplete }
    }
}

/// Nagios gives the same four numbers other meanings.
impl From<NagiosState> for ExitStatus {
    fn from(state: NagiosState) -> Self {
        match state {
            NagiosState::Ok => Self::Clear,
            NagiosState::Warning => Self::Warned,
            NagiosState::Critical => Self::Failed,
            NagiosState::Unknown => Self::Incomplete,
        }
    }
}
