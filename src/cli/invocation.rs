//! What the commands about a host share: opening the host, finding the units that the operator
//! named, and printing an answer as text or as JSON.
//!
//! `Source::ask` runs an analysis, and reads the facts that the analysis needs. Its `unread` lists
//! the facts that could not be read. A `Refusal` is the error that ends a command.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::Value;

use super::arguments::GlobalOptions;
use super::print::{check_written, print_to_stderr};
use crate::host::{Manager, UnitId};
use crate::impact::selection::UnitSelection;
use crate::output::doc::{Doc, plain};
use crate::output::{json, terminal, unread_text};
use crate::query::{ErrorCode, Refusal, Unread, names};
use crate::source::Source;
use crate::store::snapshot;
use crate::text::json::write as write_json;
use crate::text::{Text, escape_unprintable};

/// One run of a command: the global options, and the host that those options select.
pub struct Invocation<'a> {
    pub global: &'a GlobalOptions,
    pub source: Source,
}

impl<'a> Invocation<'a> {
    /// Loads the snapshot (a host saved to a file) that `--demo` or `--from` names. Without either
    /// option the source is the live host, of which nothing has been read yet.
    pub fn open(global: &'a GlobalOptions) -> Result<Self, Refusal> {
        let (loaded, input_name) = match (global.demo, global.from.as_deref()) {
            (true, _) => (snapshot::read(snapshot::DEMO), "demo".to_owned()),
            (false, Some(path)) if is_standard_stream(path) => {
                (snapshot::read(io::stdin().lock()), "standard input".to_owned())
            }
            (false, Some(path)) => (snapshot::read_file(path), Text::from(path).to_string()),
            (false, None) => {
                let mut source = Source::Live(Box::default());
                if let Some(user) = &global.user_manager {
                    source.learn_user(user);
                }
                return Ok(Self { global, source });
            }
        };
        let host = loaded.map_err(|error| {
            Refusal::new(ErrorCode::BadSnapshot, format!("{input_name}: {error}"))
        })?;
        let kind = if global.demo { "demo" } else { "snapshot" };
        Ok(Self { global, source: Source::Saved(Box::new(host), kind.into()) })
    }

    /// Returns the manager that unit names refer to, according to `--user` and `--user-manager`.
    pub fn manager(&self) -> Result<Manager, Refusal> {
        let machine = &self.source.host().machine;
        match &self.global.user_manager {
            Some(user) => {
                let uid = user.parse().ok().or_else(|| machine.uid_of(user));
                uid.map(Manager::User).ok_or_else(|| unknown_user(user))
            }
            None if self.global.user => Ok(Manager::User(machine.reader_uid)),
            None => Ok(Manager::System),
        }
    }

    /// Returns the unit that the operator means by `name`.
    pub fn resolve_unit(&mut self, name: &str) -> Result<UnitId, Refusal> {
        let manager = self.manager()?;
        self.source.ask(|inquiry| names::resolve(inquiry, manager, name)).value
    }

    /// Returns the units of a batch (a command on several units), from the names and patterns that
    /// the operator typed.
    ///
    /// An empty list means `--stale`, the services that run code which an upgrade has replaced.
    /// clap accepts no other batch without a name, and `except` only with `--stale`.
    pub fn select_units(
        &mut self,
        patterns: &[String],
        except: &[String],
    ) -> Result<UnitSelection, Refusal> {
        let manager = self.manager()?;
        if patterns.is_empty() {
            return Ok(UnitSelection::Stale { manager, exceptions: except.to_vec() });
        }
        let units = self.source.ask(|inquiry| names::resolve_all(inquiry, manager, patterns));
        Ok(UnitSelection::Named(units.value?))
    }

    /// Prints an answer as JSON or as text, and builds only the form that is printed.
    ///
    /// `unread` goes into the JSON's envelope, or follows the text on standard error.
    pub fn print_answer(
        &self,
        unread: &[Unread],
        as_json: impl FnOnce() -> Value,
        as_text: impl FnOnce() -> Doc,
    ) -> Result<(), Refusal> {
        let machine = &self.source.host().machine;
        if self.global.json {
            let answer = json::envelope(&machine.name, unread, as_json());
            let result = write_json(BufWriter::new(io::stdout().lock()), &answer);
            return check_written(result.and_then(|()| io::stdout().flush()));
        }

        check_written(terminal::print(&as_text(), io::stdout()))?;
        print_to_stderr(&unread_text::unread_lines(unread));
        if !machine.runs_systemd {
            print_to_stderr(&[plain(
                "Without systemd there is no forecast. To see one, try: unitscope --demo",
            )]);
        }
        Ok(())
    }
}

/// Returns the name that the operator typed, if there is exactly one and it is not a pattern.
///
/// Any other list is handled as a batch of units, even a pattern that matches a single unit.
pub fn single_unit_name(patterns: &[String]) -> Option<&str> {
    match patterns {
        [name] if !names::is_pattern(name) => Some(name),
        _ => None,
    }
}

/// Returns whether a file argument is `-`, which stands for standard input or standard output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

fn unknown_user(user: &str) -> Refusal {
    let user = escape_unprintable(user.as_bytes());
    Refusal::new(
        ErrorCode::UnknownUser,
        format!("no user '{user}' is known; a UID works for any user"),
    )
}
