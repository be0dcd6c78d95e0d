//! The live screen. One task owns its state and takes one kind of event; nothing that can block runs on it.

pub mod app;
mod dialog;
pub mod draw;
mod findings_cache;
mod keys;
mod layout;
pub mod refresher;
mod requests;
mod terminal;
pub mod update;
mod view_model;
pub mod worker;

use std::io;
use std::time::Duration;

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::host::{Manager, UnitId};
use crate::plan::{Report, Request};
use crate::query::{ErrorCode, Refusal};
use crate::report::doc::{Doc, Tone, labelled, line};
use crate::report::terminal::Abilities;
use crate::source::Source;
use app::App;
use refresher::{Order, Refresher, Remote};
use update::Effect;

pub enum Event {
    Key(crossterm::event::KeyEvent),
    Resized(u16, u16),
    Refreshed(Box<view_model::ViewModel>),
    /// The unit that --unit names.
    Pinned(UnitId),
    Planned(Request, Result<Box<worker::Proposal>, Refusal>),
    Progress(String),
    Finished(Box<Report>),
    Hangup,
    Fatal(Refusal),
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // As much stack as the main thread has: chains of units are followed by recursion.
    std::thread::Builder::new()
        .stack_size(8 << 20)
        .spawn(work)
        .map(drop)
}

pub fn run(
    source: Source,
    unit: Option<(Manager, String)>,
    is_read_only: bool,
) -> Result<(), Refusal> {
    let saved_as = if let Source::Saved(_, name) = &source {
        Some(name.clone())
    } else {
        None
    };
    let mut app = App {
        saved_as,
        why_unchangeable: source.why_unchangeable(is_read_only),
        ..App::default()
    };
    terminal::leave_on_panic();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build();
    let outcome = runtime.and_then(|runtime| runtime.block_on(event_loop(&mut app, source, unit)));
    terminal::leave();
    let heading = (!app.record.is_empty()).then(|| {
        line(
            Tone::Strong,
            "Changes made (also in `journalctl -t unitscope`):",
        )
    });
    let record: Doc = heading
        .into_iter()
        .chain(app.record.iter().map(|entry| labelled("  ", entry)))
        .collect();
    let _ = crate::report::terminal::print(&record, io::stdout());
    outcome
        .map_err(|error| {
            Refusal::new(
                ErrorCode::Terminal,
                format!("the screen failed: {}", crate::text::explain(&error)),
            )
        })?
        .map_or(Ok(()), Err)
}

/// Returns why the screen could not be shown, if that is how it ended.
async fn event_loop(
    app: &mut App,
    source: Source,
    unit: Option<(Manager, String)>,
) -> io::Result<Option<Refusal>> {
    let (sender, mut events) = mpsc::unbounded_channel();
    let send = move |event| drop(sender.send(event));
    let (mut hangup, mut terminate, mut interrupt) = (
        signal(SignalKind::hangup())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut stop = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;
    let mut remote = Refresher::new(source).spawn(unit, send.clone())?;
    let mut screen = terminal::enter()?;
    let (for_keys, for_hangup) = (send.clone(), send.clone());
    spawn(move || terminal::read_keys(for_keys))?;
    spawn(move || terminal::watch_for_hangup(for_hangup))?;
    let (abilities, mut focus, mut is_leaving) = (Abilities::detect(), None, false);
    loop {
        // The newest model wins: draw only when nothing else is waiting.
        if events.is_empty() && !is_leaving {
            let drawn = screen.show(|buffer| {
                app.size = (buffer.area.width, buffer.area.height);
                draw::draw(app, abilities, buffer);
            });
            is_leaving = drawn.is_err();
        }
        if app.has_model && focus.replace(app.focus()) != focus {
            remote.send(Order::Focus(app.focus()));
        }
        // An action that has begun is seen through and recorded, with or without a terminal.
        if is_leaving && !app.is_acting() {
            return Ok(None);
        }
        let effect = tokio::select! {
            event = events.recv() => match event {
                Some(Event::Fatal(refusal)) => return Ok(Some(refusal)),
                Some(event) => app.update(event),
                None => Some(Effect::Quit),
            },
            _ = hangup.recv() => Some(Effect::Quit),
            _ = terminate.recv() => Some(Effect::Quit),
            _ = interrupt.recv() => Some(Effect::Quit),
            _ = stop.recv() => (!app.is_acting()).then_some(Effect::Suspend),
        };
        let send = send.clone();
        match effect {
            Some(Effect::Plan(request)) => {
                let saved = app.saved_as.is_some().then(|| app.model.host.clone());
                spawn(move || send(worker::plan(saved, request)))?;
            }
            Some(Effect::CarryOut(plan, interrupts)) => {
                spawn(move || send(worker::carry_out(&plan, &interrupts, &send)))?;
            }
            Some(Effect::Refresh) => remote.send(Order::Refresh),
            Some(Effect::Suspend) => screen = suspend(&mut remote)?,
            Some(Effect::Redraw) => screen = terminal::enter()?,
            Some(Effect::Quit) => is_leaving = true,
            None => {}
        }
    }
}

/// A stopped process reads no signals from systemd, which would then queue them, so disconnect first.
fn suspend(remote: &mut Remote) -> io::Result<terminal::Screen> {
    let (done, disconnected) = std::sync::mpsc::channel();
    remote.send(Order::Suspend(done));
    let _ = disconnected.recv_timeout(crate::systemd::ANSWER_DEADLINE + Duration::from_secs(1));
    terminal::leave();
    signal_hook::low_level::raise(Signal::STOP.as_raw())?;
    remote.send(Order::Refresh);
    terminal::enter()
}
