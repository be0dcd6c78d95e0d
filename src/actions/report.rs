//! A plan, and what came of it, as text.

use std::collections::BTreeSet;

use super::common::result::ActionResult;
use super::job::preparation::Preparation;
use super::plan::{Plan, Work};
use super::promote;
use super::reap::plan::Reap;
use super::rescue::plan::{MovePlan, NewScope};
use super::rescue::undo::plan::Undo;
use crate::host::{Exec, Host, Pid, UnitId};
use crate::impact::report::{batch, forecast};
use crate::output::doc::{Doc, Line, Tone, labelled, line, plain};
use crate::output::finding_text;
use crate::query::ErrorCode;
use crate::text::words;
use crate::tree::process::{self, command_line};

const LISTED: usize = 12;

fn processes(host: &Host, pids: impl IntoIterator<Item = Pid>) -> Doc {
    let pids: Vec<Pid> = pids.into_iter().collect();
    let mut doc: Doc = pids
        .iter()
        .take(LISTED)
        .map(|pid| {
            Line::default()
                .add(Tone::Plain, format_args!("  {pid:>7}  {}", command_line(host, *pid, 200)))
        })
        .collect();
    doc.extend(
        (pids.len() > LISTED)
            .then(|| line(Tone::Dim, format_args!("           and {} more", pids.len() - LISTED))),
    );
    doc
}

fn labels(host: &Host, pids: impl IntoIterator<Item = Pid>) -> String {
    host.labels(&pids.into_iter().collect::<Vec<_>>())
}

fn origins<'s>(scopes: impl IntoIterator<Item = &'s NewScope>) -> String {
    let roots = scopes.into_iter().flat_map(|scope| &scope.roots);
    let origins: BTreeSet<&UnitId> = roots.map(|(_, from)| from).collect();
    words::list(&Vec::from_iter(origins))
}

/// `is_one_of_many` if a heading has said where it comes from.
fn scope(host: &Host, scope: &NewScope, is_one_of_many: bool) -> Doc {
    let (lead, from) = if is_one_of_many {
        ("  ", String::new())
    } else {
        ("Move ", format!(" from {}", origins([scope])))
    };
    let mut doc = vec![
        plain(lead)
            .add(Tone::Strong, labels(host, scope.root_pids()))
            .add(Tone::Plain, format_args!("{from} to "))
            .add(Tone::Accent, &scope.unit),
    ];
    doc.extend(processes(host, scope.pids()));
    doc.extend(
        (!scope.staying.is_empty())
            .then(|| labelled("  Not moved: ", labels(host, scope.staying.iter().copied()))),
    );
    doc
}

fn relocation(host: &Host, relocation: &MovePlan) -> Doc {
    let are_many = relocation.scopes.len() > 2;
    let heading = || {
        plain(format_args!(
            "Move these out of {}, each into a scope of its own:",
            origins(&relocation.scopes)
        ))
    };
    let mut doc = Doc::from_iter(are_many.then(heading));
    doc.extend(relocation.scopes.iter().flat_map(|new| scope(host, new, are_many)));
    for family in relocation.settled.chunk_by(|one, other| one.1 == other.1) {
        let (root, scope) = &family[0];
        doc.push(plain(format_args!(
            "{} is in {scope} already, and stays there.",
            host.label(*root)
        )));
    }
    for drain in &relocation.drains {
        let when = if drain.readers.is_empty() {
            "from now on, since nobody reads it".to_owned()
        } else {
            format!("once {} no longer reads it", host.labels(&drain.readers))
        };
        let (writer, fd) = (host.label(drain.writer.pid), drain.pipe.fd);
        doc.push(labelled(
            "  Drain: ",
            format_args!("descriptor {fd} of {writer} goes to the journal {when}"),
        ));
    }
    if relocation.is_empty() && !relocation.settled.is_empty() {
        doc.push(plain("No pipe needs a drain, so there is nothing to do."));
    }
    doc
}

fn preparation(preparation: &Preparation) -> Doc {
    let tests = preparation.config_tests.iter().map(|test| {
        let command = Exec::line_of(std::slice::from_ref(&test.command));
        labelled(
            "First: ",
            format_args!("the configuration test of {} must pass ({command})", test.unit),
        )
    });
    let resets = preparation.counters_to_reset.iter().map(|unit| {
        labelled(
            "First: ",
            format_args!(
                "the start counter of {unit} is reset, since its start limit may be spent"
            ),
        )
    });
    tests.chain(resets).collect()
}

pub fn title(plan: &Plan) -> &'static str {
    match &plan.work {
        Work::Move(_) => "Move",
        Work::Undo(_) => "Undo",
        Work::Job { forecast, .. } => forecast::title(forecast.named.action),
        Work::Batch { batch, .. } => forecast::title(batch.action),
        Work::Reap(_) => "Reap",
        Work::Promote(_) => "Promote",
        Work::Protect(guard) if guard.contents.is_some() => "Protect",
        Work::Protect(_) => "Unprotect",
        Work::Signal(..) => "Signal",
    }
}

/// What comes before the findings, and what after.
fn undo(host: &Host, undo: &Undo) -> (Doc, Doc) {
    let mut homes: Vec<_> = undo.origins.iter().map(|origin| &origin.unit).collect();
    homes.dedup();
    let head = plain("Put the members of ")
        .add(Tone::Strong, &undo.scope)
        .add(Tone::Plain, " back into ")
        .add(Tone::Accent, words::list(&homes));
    let note = "A stop of that unit will reach them again. systemd has no call for this, so unitscope writes to cgroup.procs itself.";
    (
        [vec![head], processes(host, undo.members.iter().map(|(pid, _)| *pid))].concat(),
        vec![plain(""), plain(note)],
    )
}

fn reap(host: &Host, reap: &Reap) -> Doc {
    let mut head = vec![if reap.ending.is_empty() {
        plain(format_args!(
            "Nothing to reap in {}{}.",
            reap.unit,
            if reap.spared.is_empty() { "" } else { ": no leftover is a duplicate instance" }
        ))
    } else {
        line(
            Tone::Bad,
            format_args!("End {}", words::count(reap.ending.len(), "leftover", "leftovers")),
        )
        .add(
            Tone::Plain,
            format_args!(
                " of {}: SIGTERM, then SIGKILL after {}",
                reap.unit,
                words::span(reap.timeout)
            ),
        )
    }];
    head.extend(processes(host, reap.ending.iter().map(|id| id.pid)));
    head.extend((!reap.spared.is_empty()).then(|| line(Tone::Good, "Spare")));
    head.extend(processes(host, reap.spared.iter().copied()));
    head
}

pub fn plan(host: &Host, plan: &Plan, is_complete: bool) -> Doc {
    let (head, tail) = match &plan.work {
        Work::Move(planned) => {
            let clear = if is_complete {
                "No hazard was found."
            } else {
                "Hazards are unknown: not everything could be read."
            };
            let mut notes = vec![plain("")];
            notes.extend(
                plan.findings
                    .is_empty()
                    .then(|| line(if is_complete { Tone::Good } else { Tone::Warn }, clear)),
            );
            notes.push(line(
                Tone::Dim,
                "A parent can still kill a moved process in ways that cannot be seen. After a reboot nothing starts it again.",
            ));
            (relocation(host, planned), notes)
        }
        Work::Undo(planned) => undo(host, planned),
        Work::Job { forecast: expected, rescues } => {
            let mut head = relocation(host, rescues);
            head.extend((!rescues.is_empty()).then(|| plain("")));
            (
                [head, vec![forecast::heading(expected)], forecast::summary(host, expected)]
                    .concat(),
                forecast::particulars(host, expected),
            )
        }
        Work::Batch { batch, rescues } => {
            let moves = relocation(host, rescues);
            let gap = Vec::from_iter((!moves.is_empty()).then(|| plain("")));
            ([batch::summary(host, batch, is_complete), gap, moves].concat(), Doc::new())
        }
        Work::Promote(planned) => {
            let ended = || processes(host, planned.family.iter().map(|id| id.pid));
            promote::report::promotion(
                host,
                planned,
                planned.shelter.as_ref().map_or_else(ended, |shelter| relocation(host, shelter)),
            )
        }
        Work::Protect(planned) => (promote::report::guard(host, planned), Doc::new()),
        Work::Reap(planned) => (reap(host, planned), Doc::new()),
        Work::Signal(signal, recipients) => {
            let head = plain("Send ").add(Tone::Bad, signal).add(
                Tone::Plain,
                format_args!(" to {}", words::count(recipients.len(), "process", "processes")),
            );
            ([vec![head], processes(host, recipients.iter().map(|id| id.pid))].concat(), Doc::new())
        }
    };
    let needs_root = plan
        .blocker
        .iter()
        .filter(|blocker| blocker.code == ErrorCode::NeedsRoot)
        .map(|blocker| line(Tone::Warn, format_args!("Only a plan: {blocker}.")));
    [
        needs_root.collect(),
        head,
        preparation(&plan.preparation),
        finding_text::all(&plan.findings),
        tail,
    ]
    .concat()
}

/// For several units: what is done, and what is left.
fn tally(report: &ActionResult) -> Doc {
    let ActionResult { done, failed, skipped, scopes, .. } = report;

    let names = |units: &[UnitId]| {
        words::every(&units.iter().map(|unit| unit.short().to_owned()).collect::<Vec<_>>())
    };
    let lines = [
        ("Rescued into: ", Tone::Accent, scopes),
        ("Done: ", Tone::Good, done),
        ("Failed: ", Tone::Bad, failed),
    ]
    .into_iter();
    let lines = lines
        .filter(|(.., units)| !units.is_empty())
        .map(|(label, tone, units)| labelled(label, "").add(tone, names(units)));
    lines.chain(batch::left_out("Left: ", skipped)).collect()
}

pub fn report(report: &ActionResult) -> Doc {
    // A batch's record is long, and its progress has said the same.
    let mut doc: Doc = if report.is_a_batch {
        tally(report)
    } else {
        report.record.iter().map(|entry| labelled("  ", entry)).collect()
    };
    doc.extend(report.surprises.iter().map(|surprise| {
        line(Tone::Bad, "Surprise: ").hanging().add(Tone::Plain, surprise.describe())
    }));
    doc.extend(report.log.iter().map(|text| labelled("  Log: ", text)));

    if report.error.is_none() && report.changed {
        doc.insert(0, headline(report));
    }
    doc.extend(process::unread(&report.unread));
    doc
}

/// "Verified" is said only if the comparison was whole, and no daemon is missing from it.
fn headline(report: &ActionResult) -> Line {
    if report.is_rolled_back {
        line(
            Tone::Bad,
            "Not promoted: the service did not come up. The daemon runs again as it did.",
        )
    } else if report.fell_short || !report.surprises.is_empty() {
        line(Tone::Bad, "Carried out, but something went wrong:")
    } else if !report.given_up.is_empty() {
        line(
            Tone::Warn,
            format_args!(
                "Done. As the plan warned, it has ended {}.",
                words::list(&report.given_up)
            ),
        )
    } else if !report.unread.is_empty() {
        line(Tone::Warn, "Done, but not verified: a part of the host could not be read.")
    } else {
        line(Tone::Good, "Done, and verified.")
    }
}
