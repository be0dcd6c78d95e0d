//! The commands that change the host: plan, ask, plan again, act.

use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};

use super::arguments::{ConsentOptions, PromoteArguments, ProtectArguments};
use super::{ExitStatus, Invocation, fail, say};
use crate::actions::common::targets::Target;
use crate::actions::plan::{self, Plan, Request};
use crate::actions::promote::plan::PromoteOptions;
use crate::actions::{self, Interrupts, policy};
use crate::collect::Collector;
use crate::host::{Manager, UnitId};
use crate::output::doc::{Doc, Tone, line, plain};
use crate::output::{json, terminal};
use crate::query::{ErrorCode, Refusal, Unread};
use crate::source::Source;
use crate::text::json::write as write_json;
use crate::text::words;
use crate::tree::process;

impl Invocation<'_> {
    pub(super) fn act(
        &mut self,
        request: &Request,
        consent: &ConsentOptions,
    ) -> Result<ExitStatus, Refusal> {
        if !consent.dry_run
            && let Some(why) = self.source.why_unchangeable(self.global.read_only)
        {
            return Err(Refusal::new(
                ErrorCode::ReadOnly,
                format!("{why}; --dry-run shows the plan"),
            ));
        }
        let (mut plan, mut unread) = self.plan(request)?;
        if consent.dry_run {
            return self.dry_run(&plan, &unread, consent);
        }
        loop {
            plan.blocker.clone().map_or(Ok(()), Err)?;
            self.show(&plan, &unread);
            if plan.has_nothing_to_do() {
                break;
            }
            if consent.yes {
                policy::check_allowed(&plan, &consent.allow)?;
                break;
            }
            // Nothing is connected while the question waits, and everything is read afresh after it.
            self.source = Source::Live(Box::<Collector>::default());
            let reply = ask(&plan)?;
            self.source.refresh();
            if reply == PromptReply::WithoutRescue {
                say(&[plain("")]);
                (plan, unread) = self.plan(&plan.request.without_rescue())?;
                continue;
            }
            let agreed = plan;
            (plan, unread) = self.plan(&agreed.request)?;
            if agreed.still_holds(&plan) {
                break;
            }
            say(&[
                plain(""),
                line(Tone::Warn, "The host has changed since that plan. This is the new one."),
            ]);
        }
        Ok(self.carry_out(&plan, &unread, consent))
    }

    pub(super) fn promote(&mut self, asked: &PromoteArguments) -> Result<ExitStatus, Refusal> {
        let options = PromoteOptions {
            name: asked.name.clone(),
            user: asked.run_as.clone(),
            at_boot: asked.at_boot,
            command: asked.command.iter().map(|word| word.as_bytes().into()).collect(),
            wait: asked.wait.map(Duration::from_secs),
        };
        self.act(
            &Request::Promote { target: Target { pid: asked.pid, start_time: None }, options },
            &asked.consent,
        )
    }

    /// A protection can outlast its unit, as when the agent's package is removed.
    pub(super) fn unprotect(&mut self, asked: &ProtectArguments) -> Result<ExitStatus, Refusal> {
        let unit = self.resolve(&asked.unit).or_else(|unknown| {
            let named = UnitId::from_argument(Manager::System, &asked.unit);
            named
                .filter(|unit| {
                    unit.companion().is_some_and(|companion| {
                        self.source.ask(|inquiry| inquiry.state(&companion).is_some()).value
                    })
                })
                .ok_or(unknown)
        })?;
        self.act(&Request::Unprotect { unit }, &asked.consent)
    }

    fn plan(&mut self, request: &Request) -> Result<(Plan, Vec<Unread>), Refusal> {
        let answer = self.source.ask(|inquiry| plan::plan(inquiry, request));
        Ok((answer.value?, answer.unread))
    }

    fn plan_text(&self, plan: &Plan, unread: &[Unread]) -> Doc {
        actions::report::plan(self.source.host(), plan, unread.is_empty())
    }

    fn show(&self, plan: &Plan, unread: &[Unread]) {
        let doc = self.plan_text(plan, unread);
        let _ = if self.global.json {
            terminal::print(&doc, io::stderr())
        } else {
            terminal::print(&doc, io::stdout())
        };
        say(&process::unread(unread));
    }

    fn dry_run(
        &self,
        plan: &Plan,
        unread: &[Unread],
        consent: &ConsentOptions,
    ) -> Result<ExitStatus, Refusal> {
        let refusal = plan.blocker.clone().filter(|blocker| blocker.code == ErrorCode::Refused);
        let refusal = refusal
            .or_else(|| policy::check_allowed(plan, &consent.allow).err().filter(|_| consent.yes));
        let as_json = || {
            json::merged(
                actions::json::action(self.source.host(), plan, None, unread.is_empty()),
                refusal.as_ref().map(|error| json::error(error, false)).unwrap_or_default(),
            )
        };
        self.answer(unread, as_json, || self.plan_text(plan, unread))?;
        Ok(refusal.map_or_else(
            || ExitStatus::of(&plan.findings, &consent.ignore, unread),
            |error| fail(&error, None),
        ))
    }

    fn carry_out(
        &mut self,
        plan: &Plan,
        unread: &[Unread],
        consent: &ConsentOptions,
    ) -> ExitStatus {
        let before = self.source.host().clone();
        let Source::Live(collector) = &mut self.source else {
            return ExitStatus::Failed;
        };
        let interrupts = Interrupts::default();
        // A lost terminal or Ctrl-Z must not leave an action half done.
        let unheeded = Arc::default();
        for (signal, flag) in [
            (SIGINT, &interrupts.by_operator),
            (SIGTERM, &interrupts.by_signal),
            (SIGHUP, &unheeded),
            (SIGTSTP, &unheeded),
        ] {
            let _ = signal_hook::flag::register(signal, Arc::clone(flag));
        }
        say(&[plain("")]);
        let report = actions::carry_out(collector, plan, &consent.allow, &interrupts, &|step| {
            say(&[line(Tone::Dim, step)]);
        });
        let mut unread = unread.to_vec();
        let is_plan_complete = unread.is_empty();
        let further: Vec<Unread> =
            report.unread.iter().filter(|gap| !unread.contains(gap)).cloned().collect();
        unread.extend(further);
        let unread = &unread;
        let _ = if self.global.json {
            let error = report
                .error
                .as_ref()
                .map(|error| json::error(error, report.changed))
                .unwrap_or_default();
            write_json(
                io::stdout(),
                &json::envelope(
                    &before.machine.name,
                    unread,
                    json::merged(
                        actions::json::action(&before, plan, Some(&report), is_plan_complete),
                        error,
                    ),
                ),
            )
        } else {
            terminal::print(&actions::report::report(&report), io::stdout())
        };
        match &report.error {
            Some(error) => fail(error, None),
            None if report.fell_short || !report.surprises.is_empty() => ExitStatus::Warned,
            None => ExitStatus::of(&plan.findings, &consent.ignore, unread),
        }
    }
}

#[derive(PartialEq)]
enum PromptReply {
    GoAhead,
    /// The operator wants to see the plan that rescues nobody.
    WithoutRescue,
}

fn read_answer(question: &str) -> String {
    // What was typed before the plan appeared is no answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    let mut answer = String::new();
    let _ = write!(io::stderr(), "{question}").and_then(|()| io::stdin().read_line(&mut answer));
    answer.trim().to_lowercase()
}

fn ask(plan: &Plan) -> Result<PromptReply, Refusal> {
    if !io::stdin().is_terminal() {
        return Err(Refusal::new(
            ErrorCode::NotConfirmed,
            "there is no terminal to ask on, so nothing was changed; add --yes to go ahead",
        ));
    }
    say(&[plain("")]);
    if plan.rescues_orphans() {
        say(&[line(Tone::Dim, "Answer m for a plan that moves no orphan.")]);
    }
    let answer = read_answer("Go ahead? [y/N] ");
    if answer == "m" && plan.rescues_orphans() {
        return Ok(PromptReply::WithoutRescue);
    }
    let critical: Vec<_> = plan.critical().map(|finding| finding.code).collect();
    let insist =
        format!("This is critical: {}. Type yes to go ahead anyway: ", words::list(&critical));
    if matches!(answer.as_str(), "y" | "yes")
        && (critical.is_empty() || read_answer(&insist) == "yes")
    {
        return Ok(PromptReply::GoAhead);
    }
    Err(Refusal::new(ErrorCode::NotConfirmed, "not confirmed, so nothing was changed"))
}
