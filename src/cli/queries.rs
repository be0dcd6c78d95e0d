//! The commands that change nothing on the host.

use std::io;
use std::path::Path;

use serde_json::json;

use super::arguments::IgnoreOptions;
use super::{ExitStatus, Invocation, written};
use crate::actions::promote::service_file;
use crate::check;
use crate::collect::environment_of;
use crate::host::Pid;
use crate::output::doc::{Doc, plain};
use crate::output::{finding_text, json};
use crate::query::activity;
use crate::query::activity::UnitView;
use crate::query::{ErrorCode, Refusal, names};
use crate::source::Source;
use crate::store::snapshot;
use crate::text::{Text, time};
use crate::tree::{self, orphans, process};
use crate::why::events::{self, WhyQuery};
use crate::why::{self};

impl Invocation<'_> {
    pub(super) fn tree(&mut self, typed: Option<&str>) -> Result<ExitStatus, Refusal> {
        let named = match typed {
            Some(typed) => {
                let manager = self.manager()?;
                self.source.ask(|inquiry| names::resolve_holders(inquiry, manager, typed)).value?
            }
            None => Vec::new(),
        };
        let answer = self.source.ask(|inquiry| {
            let views: Vec<UnitView> = if typed.is_some() {
                let units = named.iter().flat_map(|unit| activity::units_within(inquiry, unit));
                units.map(|unit| activity::view(inquiry, &unit)).collect()
            } else {
                let listed = inquiry.listed_units();
                if activity::is_ready_to_view(inquiry, &listed) {
                    listed.into_iter().map(|unit| activity::view(inquiry, unit)).collect()
                } else {
                    Vec::new()
                }
            };
            for member in views.iter().flat_map(|view| &view.members) {
                inquiry.command(member.pid);
            }
            views
        });
        let (host, views) = (self.source.host(), &answer.value);
        let shown = || {
            views
                .iter()
                .filter(|view| view.has_something_to_show() || named.contains(&view.id))
                .collect::<Vec<_>>()
        };
        self.answer(
            &answer.unread,
            || tree::json::tree(host, views),
            || tree::report::tree(host, &shown()),
        )?;
        Ok(ExitStatus::of_reading(&answer.unread))
    }

    pub(super) fn orphans(&mut self) -> Result<ExitStatus, Refusal> {
        let answer = self.source.ask(orphans::all);
        let host = self.source.host();
        self.answer(
            &answer.unread,
            || tree::json::orphans(host, &answer.value),
            || tree::report::orphans(host, &answer.value, answer.unread.is_empty()),
        )?;
        Ok(ExitStatus::of_reading(&answer.unread))
    }

    pub(super) fn check(
        &mut self,
        typed: Option<&str>,
        ignore: &IgnoreOptions,
    ) -> Result<ExitStatus, Refusal> {
        let named = typed.map(|typed| self.resolve(typed)).transpose()?;
        let answer = self.source.ask(|inquiry| check::check(inquiry, named.as_ref()));
        let subject = named
            .as_ref()
            .map_or_else(|| self.source.host().machine.name.to_string(), ToString::to_string);
        let schedule = self
            .source
            .ask(|inquiry| named.as_ref().and_then(|unit| activity::view(inquiry, unit).schedule))
            .value;
        let as_text = || {
            let mut doc = finding_text::check(&subject, &answer.value, answer.unread.is_empty());
            doc.splice(1..1, schedule.map(plain));
            doc
        };
        self.answer(
            &answer.unread,
            || json!({ "findings": json::findings(&answer.value) }),
            as_text,
        )?;
        Ok(ExitStatus::of(&answer.value, ignore, &answer.unread))
    }

    pub(super) fn why(&mut self, typed: &str, since: Option<&str>) -> Result<ExitStatus, Refusal> {
        let usage = |message: String| Refusal::new(ErrorCode::Usage, message);
        if typed.is_empty() {
            return Err(usage("name a unit, a program or a PID".into()));
        }
        let parse = |time: &str| {
            time::parse(time, self.source.host().clock.real, &jiff::tz::TimeZone::system())
                .ok_or_else(|| {
                    usage(format!(
                        "'{}' is not a time; try 2h, yesterday, 03:00 or \"2026-03-01 03:00\"",
                        Text::from(time)
                    ))
                })
        };
        let question =
            WhyQuery { typed, manager: self.manager()?, since: since.map(parse).transpose()? };
        let answer = self.source.ask(|inquiry| events::tell(inquiry, &question));
        self.answer(
            &answer.unread,
            || why::report::json(&answer.value),
            || {
                why::report::story(
                    self.source.host(),
                    typed,
                    &answer.value,
                    answer.unread.is_empty(),
                )
            },
        )?;
        Ok(ExitStatus::of_reading(&answer.unread))
    }

    pub(super) fn unit_file(
        &mut self,
        pid: Pid,
        with_environment: bool,
    ) -> Result<ExitStatus, Refusal> {
        let mut answer = self.source.ask(|inquiry| service_file::service_file(inquiry, pid, None));
        if with_environment && answer.value.is_ok() {
            let Source::Live(collector) = &self.source else {
                return Err(Refusal::new(
                    ErrorCode::Usage,
                    "a snapshot holds no environment values",
                ));
            };
            let values = environment_of(&collector.host, pid).map_err(|why| {
                Refusal::new(ErrorCode::Unreadable, format!("the environment of PID {pid}: {why}"))
            })?;
            answer =
                self.source.ask(|inquiry| service_file::service_file(inquiry, pid, Some(&values)));
        }
        let text = answer.value?;
        if !self.global.json {
            // Verbatim: wrapped for a terminal, it could not be pasted.
            written(io::Write::write_all(&mut io::stdout(), text.as_bytes()))?;
        }
        self.answer(&answer.unread, || json!({ "text": text }), Doc::new)?;
        Ok(ExitStatus::of_reading(&answer.unread))
    }

    pub(super) fn snapshot(&mut self, file: &Path, with_logs: bool) -> Result<ExitStatus, Refusal> {
        let mut unread = Vec::new();
        if let Source::Live(collector) = &mut self.source {
            // CPU use takes two samples.
            std::thread::sleep(std::time::Duration::from_millis(100));
            collector.refresh();
            unread = collector.read_everything(with_logs);
            collector.disconnect();
        }
        let host = self.source.host();
        if file == Path::new("-") {
            written(snapshot::write(host, io::stdout().lock()))?;
            super::say(&process::unread(&unread));
        } else {
            let name = Text::from(file);
            snapshot::write_file(host, file).map_err(|error| {
                Refusal::new(ErrorCode::SnapshotFailed, format!("{name}: {error}"))
            })?;
            let (units, processes) = (host.units.len(), host.processes.len());
            let as_text = || {
                vec![plain(format_args!(
                    "Saved {units} units and {processes} processes, with their command lines, to {name}."
                ))]
            };
            self.answer(&unread, || json!({ "file": name.to_string() }), as_text)?;
        }
        Ok(ExitStatus::of_reading(&unread))
    }
}
