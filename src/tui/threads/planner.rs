//! The thread that makes plans, and the thread that carries out a confirmed plan.
//!
//! A `Request` is a change to the host that the operator asked for, and its `Plan` lists the steps
//! and the warnings. A `Proposal` is a plan with its text, and a `Refusal` says why there is no
//! plan. Neither thread trusts what the screen shows, which may come from caches. Each reads the
//! host afresh.

use std::io;
use std::sync::mpsc;

use super::spawn::spawn_detached;
use crate::actions::plan::{self, Plan, Request};
use crate::actions::{self, Interrupts};
use crate::collect::{Cancelled, Collector};
use crate::host::Host;
use crate::output::unread_text;
use crate::query::Refusal;
use crate::source::Source;
use crate::tui::event::ScreenEvent;
use crate::tui::model::proposal::Proposal;

/// A request that waits for the planning thread.
struct PlanOrder {
    snapshot: Option<Host>,
    request: Request,
    cancelled: Cancelled,
}

/// A handle on the one thread that makes all plans, however many keys ask for a plan.
pub struct Planner {
    orders: mpsc::Sender<PlanOrder>,
    /// The flag that cancels the latest order. All earlier orders are cancelled already.
    latest: Cancelled,
}

impl Planner {
    /// Starts the thread. It sends [`ScreenEvent::Planned`] for each request that is not cancelled.
    pub fn spawn(send: impl Fn(ScreenEvent) + Send + 'static) -> io::Result<Self> {
        let (orders, inbox) = mpsc::channel::<PlanOrder>();
        spawn_detached(move || {
            for order in inbox.into_iter().filter(|order| !order.cancelled.is_set()) {
                let planned = make_plan(order.snapshot, order.request, order.cancelled.clone());
                if !order.cancelled.is_set() {
                    send(planned);
                }
            }
        })?;
        Ok(Self { orders, latest: Cancelled::default() })
    }

    /// Asks for a plan, and cancels the previous request. `snapshot` is the saved host that the
    /// screen shows, or `None` for the live host.
    pub fn request(&mut self, snapshot: Option<Host>, request: Request) {
        self.cancel();
        self.latest = Cancelled::default();
        let _ = self.orders.send(PlanOrder { snapshot, request, cancelled: self.latest.clone() });
    }

    /// Cancels the latest request, so that the thread stops reading for it.
    pub fn cancel(&self) {
        self.latest.set();
    }
}

/// Makes a plan for the `snapshot`, or else for the live host, and returns it as an event.
pub fn make_plan(snapshot: Option<Host>, request: Request, cancelled: Cancelled) -> ScreenEvent {
    let mut source = match snapshot {
        // The string names the saved host in messages, and planning does not use it.
        Some(host) => Source::Saved(Box::new(host), String::new()),
        None => Source::Live(Box::new(Collector::cancellable(cancelled))),
    };
    let proposal = propose(&mut source, &request);
    ScreenEvent::Planned(request, proposal)
}

/// Starts a thread that carries out the confirmed plan and reports its progress.
///
/// The thread first makes the plan again. If the new plan differs, it changes nothing, and sends
/// the new plan to be confirmed in turn.
pub fn spawn_action(
    confirmed: Box<Plan>,
    interrupts: Interrupts,
    send: impl Fn(ScreenEvent) + Send + 'static,
) -> io::Result<()> {
    spawn_detached(move || send(replan_and_carry_out(&confirmed, &interrupts, &send)))
}

/// Returns the action's last event: its result, or else a revised plan or a refusal.
fn replan_and_carry_out(
    confirmed: &Plan,
    interrupts: &Interrupts,
    send: &dyn Fn(ScreenEvent),
) -> ScreenEvent {
    let mut source = Source::Live(Box::<Collector>::default());
    let mut proposal = propose(&mut source, &confirmed.request);
    if let Ok(fresh) = &mut proposal {
        if confirmed.still_holds(&fresh.plan)
            && let Source::Live(collector) = &mut source
        {
            let send_progress = |step: &str| send(ScreenEvent::Progress(step.to_owned()));
            // The empty list is `--allow`, an option that only the command line has.
            let result =
                actions::carry_out(collector, &fresh.plan, &[], interrupts, &send_progress);
            return ScreenEvent::Finished(Box::new(result));
        }
        fresh.is_revised = true;
    }
    ScreenEvent::Planned(confirmed.request.clone(), proposal)
}

/// Reads the host, makes the plan and puts it in words.
fn propose(source: &mut Source, request: &Request) -> Result<Box<Proposal>, Refusal> {
    source.refresh();
    let answer = source.ask(|inquiry| plan::plan(inquiry, request));
    let plan = answer.value?;
    let mut text = actions::report::plan_text(source.host(), &plan, answer.unread.is_empty());
    text.extend(unread_text::unread_lines(&answer.unread));
    Ok(Box::new(Proposal { plan, text, is_revised: false }))
}
