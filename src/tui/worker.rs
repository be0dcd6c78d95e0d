//! Planning and carrying out an action off the screen's thread. Each reads the host afresh.

use super::Event;
use crate::act::{self, Interrupts};
use crate::collect::Collector;
use crate::host::Host;
use crate::plan::{self, Plan, Request};
use crate::query::Refusal;
use crate::report::doc::Doc;
use crate::report::{self, process};
use crate::source::Source;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Plan,
    pub text: Doc,
    /// It takes the place of a plan that was confirmed and no longer held.
    pub is_revised: bool,
}

fn propose(source: &mut Source, request: &Request) -> Result<Box<Proposal>, Refusal> {
    source.refresh();
    let answer = source.ask(|q| plan::plan(q, request));
    let plan = answer.value?;
    let text = [
        report::plan::plan(source.host(), &plan, answer.unread.is_empty()),
        process::unread(&answer.unread),
    ]
    .concat();
    Ok(Box::new(Proposal {
        plan,
        text,
        is_revised: false,
    }))
}

/// `saved` is the snapshot on screen, if it is one.
pub fn plan(saved: Option<Host>, request: Request) -> Event {
    let mut source = saved.map_or_else(
        || Source::Live(Box::<Collector>::default()),
        |host| Source::Saved(Box::new(host), String::new()),
    );
    let proposal = propose(&mut source, &request);
    Event::Planned(request, proposal)
}

pub fn carry_out(agreed: &Plan, interrupts: &Interrupts, send: &dyn Fn(Event)) -> Event {
    let mut source = Source::Live(Box::<Collector>::default());
    match (propose(&mut source, &agreed.request), &mut source) {
        (Ok(fresh), Source::Live(collector)) if agreed.still_holds(&fresh.plan) => {
            Event::Finished(Box::new(act::carry_out(
                collector,
                &fresh.plan,
                interrupts,
                &|step| {
                    send(Event::Progress(step.to_owned()));
                },
            )))
        }
        (outcome, _) => Event::Planned(
            agreed.request.clone(),
            outcome.map(|fresh| {
                Box::new(Proposal {
                    is_revised: true,
                    ..*fresh
                })
            }),
        ),
    }
}
