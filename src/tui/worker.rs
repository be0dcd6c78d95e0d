//! Planning and carrying out an action off the screen's thread. Each reads the host afresh.

use std::io;

use super::ScreenEvent;
use crate::actions::plan::{self, Plan, Request};
use crate::actions::{self, Interrupts};
use crate::collect::{Cancelled, Collector};
use crate::host::Host;
use crate::output::doc::Doc;
use crate::query::Refusal;
use crate::source::Source;
use crate::tree::process;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Plan,
    pub text: Doc,
    /// It takes the place of a plan that was confirmed and no longer held.
    pub is_revised: bool,
}

fn propose(source: &mut Source, request: &Request) -> Result<Box<Proposal>, Refusal> {
    source.refresh();
    let answer = source.ask(|inquiry| plan::plan(inquiry, request));
    let plan = answer.value?;
    let text = [
        actions::report::plan(source.host(), &plan, answer.unread.is_empty()),
        process::unread(&answer.unread),
    ]
    .concat();
    Ok(Box::new(Proposal { plan, text, is_revised: false }))
}

/// `saved` is the snapshot on screen, if it is one.
pub fn plan(saved: Option<Host>, request: Request, cancelled: Cancelled) -> ScreenEvent {
    let mut source = match saved {
        Some(host) => Source::Saved(Box::new(host), String::new()),
        None => Source::Live(Box::new(Collector::until(cancelled))),
    };
    let proposal = propose(&mut source, &request);
    ScreenEvent::Planned(request, proposal)
}

/// One thread makes all plans, however many keys ask for one.
pub struct Planner {
    orders: std::sync::mpsc::Sender<(Option<Host>, Request, Cancelled)>,
    latest: Cancelled,
}

impl Planner {
    pub fn spawn(send: impl Fn(ScreenEvent) + Send + 'static) -> io::Result<Self> {
        let (orders, inbox) = std::sync::mpsc::channel::<(_, _, Cancelled)>();
        super::spawn(move || {
            for (saved, request, cancelled) in
                inbox.into_iter().filter(|(.., cancelled)| !cancelled.is_set())
            {
                let planned = plan(saved, request, cancelled.clone());
                if !cancelled.is_set() {
                    send(planned);
                }
            }
        })?;
        Ok(Self { orders, latest: Cancelled::default() })
    }

    pub fn ask(&mut self, saved: Option<Host>, request: Request) {
        std::mem::take(&mut self.latest).set();
        let _ = self.orders.send((saved, request, self.latest.clone()));
    }

    pub fn cancel(&self) {
        self.latest.set();
    }
}

pub fn carry_out(
    agreed: &Plan,
    interrupts: &Interrupts,
    send: &dyn Fn(ScreenEvent),
) -> ScreenEvent {
    let mut source = Source::Live(Box::<Collector>::default());
    match (propose(&mut source, &agreed.request), &mut source) {
        (Ok(fresh), Source::Live(collector)) if agreed.still_holds(&fresh.plan) => {
            ScreenEvent::Finished(Box::new(actions::carry_out(
                collector,
                &fresh.plan,
                &[],
                interrupts,
                &|step| {
                    send(ScreenEvent::Progress(step.to_owned()));
                },
            )))
        }
        (outcome, _) => ScreenEvent::Planned(
            agreed.request.clone(),
            outcome.map(|fresh| Box::new(Proposal { is_revised: true, ..*fresh })),
        ),
    }
}
