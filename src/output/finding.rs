//! A *finding* is something that unitscope warns of: what is wrong, the evidence, and what to do.
//! Its [`Code`] says which kind of finding it is, such as `crash-loop`.
//!
//! This file has only the types. Each `Code` is a constant beside the function that reports it, in
//! `check/rules/` or `impact/findings/`.

use std::borrow::Borrow;
use std::fmt;

use strum::{Display, IntoStaticStr};

use crate::host::{Pid, UnitId};
use crate::text::{Text, words};

/// The most sentences of evidence that one call adds to a finding.
const MAX_SENTENCES: usize = 8;

/// How much a finding matters. The worst severity sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, IntoStaticStr)]
pub enum Severity {
    /// The finding makes the exit status 1, and stops an action that was given `--yes`.
    #[strum(serialize = "critical")]
    Critical,
    /// The finding makes the exit status 1.
    #[strum(serialize = "warning")]
    Warning,
    /// The finding is only a note.
    #[strum(serialize = "info")]
    Info,
}

/// A kind of finding, such as `crash-loop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code {
    /// The place of the code among a unit's findings of one severity, lowest first. Ranks are
    /// unique and have gaps for new codes. The derived `Ord` needs this field to come first.
    pub rank: u16,
    /// The word that the output shows, and that `--allow` and `--ignore` take.
    pub name: &'static str,
    /// A few words that replace the name in the narrow list of units in the terminal interface.
    pub label: Option<&'static str>,
    /// The severity that a finding has unless its rule changes it.
    pub severity: Severity,
    /// The code's entry in `docs/findings.md`, in Markdown: when the code is reported, why that
    /// matters, and what to do.
    pub documentation: &'static str,
}

impl Code {
    /// Returns the word that stands for the code in the output and on the command line.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Returns the words for the terminal interface's list of units: the label, or else the name.
    pub fn label(self) -> &'static str {
        self.label.unwrap_or(self.name)
    }

    /// Returns the severity that a new finding with this code has.
    pub fn severity(self) -> Severity {
        self.severity
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl From<Code> for &'static str {
    fn from(code: Code) -> Self {
        code.name
    }
}

/// How a finding's cause relates to other findings, so that the text tells each cause once.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// No other finding has the same cause.
    Own,
    /// The finding only follows from the finding with this code about this unit, provided that
    /// there is one and that it names all of this finding's processes.
    FollowsFrom(Code, UnitId),
    /// Other units can have a finding with the same cause.
    Shared(SharedCause),
    /// Processes in other units can have a finding with the same cause. Their joint message lists
    /// the `labels` of every finding before the `predicate`, and has the first finding's fix.
    SharedByProcesses { labels: Vec<String>, predicate: String },
}

/// What the findings of several units have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedCause {
    /// The words that follow the list of units in their joint message, in the plural.
    pub predicate: String,
    /// How many words at the end of the fix's command differ from unit to unit. The joint fix has
    /// those words of every finding.
    pub operand_count: usize,
}

/// One thing that is wrong with the host, or that an event would break.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// The unit that the finding is about, or `None` if it is about the whole host.
    pub unit: Option<UnitId>,
    /// The processes that the finding is about.
    pub pids: Vec<Pid>,
    /// What is wrong, in a sentence or two.
    pub message: String,
    /// Sentences that support the message.
    pub evidence: Vec<String>,
    /// Further evidence, which only the JSON gives.
    pub details: Vec<String>,
    pub cause: Cause,
    /// The command that fixes the problem, if there is one.
    pub fix_argv: Option<Vec<Text>>,
    /// What to do, in words. Without a command, the first entry is shown as the fix. The text
    /// shows only one entry after the fix, which should be the fix for good.
    pub advice: Vec<String>,
}

impl Finding {
    /// Creates a finding about a unit, with the code's usual severity.
    pub fn new(code: Code, unit: &UnitId, message: String) -> Self {
        Self { unit: Some(unit.clone()), ..Self::about_host(code, message) }
    }

    /// Creates a finding about the whole host, with the code's usual severity.
    pub fn about_host(code: Code, message: String) -> Self {
        Self {
            code,
            severity: code.severity(),
            unit: None,
            pids: Vec::new(),
            message,
            evidence: Vec::new(),
            details: Vec::new(),
            cause: Cause::Own,
            fix_argv: None,
            advice: Vec::new(),
        }
    }

    /// Adds processes that the finding is about.
    pub fn pids(mut self, pids: impl IntoIterator<Item = Pid>) -> Self {
        self.pids.extend(pids);
        self
    }

    /// Adds the first few sentences as evidence. The rest of a lazy iterator is never evaluated.
    pub fn evidence(mut self, sentences: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(sentences.into_iter().take(MAX_SENTENCES));
        self
    }

    /// Works like [`Self::evidence`], for sentences that the operator can do without.
    pub fn details(mut self, sentences: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details.extend(sentences.into_iter().take(MAX_SENTENCES).map(Into::into));
        self
    }

    /// Marks the finding as a consequence of another. See [`Cause::FollowsFrom`].
    pub fn follows_from(self, code: Code, unit: &UnitId) -> Self {
        Self { cause: Cause::FollowsFrom(code, unit.clone()), ..self }
    }

    /// Lets the text tell the finding together with its like in other units. See [`SharedCause`].
    pub fn shared(self, predicate: impl Into<String>, operand_count: usize) -> Self {
        let cause = Cause::Shared(SharedCause { predicate: predicate.into(), operand_count });
        Self { cause, ..self }
    }

    /// Adds a piece of advice after any that the finding has already.
    pub fn advice(mut self, sentence: impl Into<String>) -> Self {
        self.advice.push(sentence.into());
        self
    }

    /// Sets the command that the finding suggests as its fix.
    pub fn fix_command(mut self, argv: Vec<Text>) -> Self {
        self.fix_argv = Some(argv);
        self
    }

    /// Gives the finding another severity than its code has.
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Lowers the severity to [`Severity::Info`].
    pub fn only_info(mut self) -> Self {
        self.severity = Severity::Info;
        self
    }

    /// Returns the fix as text: the command quoted for a shell, or else the first piece of advice.
    pub fn fix(&self) -> String {
        match &self.fix_argv {
            Some(argv) => words::shell_line(argv),
            None => self.advice.first().cloned().unwrap_or_default(),
        }
    }

    /// Returns the advice that [`Self::fix`] does not already give.
    pub fn further_advice(&self) -> &[String] {
        match self.fix_argv {
            Some(_) => &self.advice,
            None => self.advice.get(1..).unwrap_or_default(),
        }
    }

    /// Returns whether the finding is more than a note, and so counts towards the exit status.
    pub fn is_warning_or_worse(&self) -> bool {
        self.severity != Severity::Info
    }
}

/// Sorts findings for display: the worst first, then by unit, then by the rank of the code.
pub fn sort(findings: &mut [impl Borrow<Finding>]) {
    findings.sort_by(|a, b| {
        let (a, b) = (a.borrow(), b.borrow());
        (a.severity, &a.unit, a.code).cmp(&(b.severity, &b.unit, b.code))
    });
}
