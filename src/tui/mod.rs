//! The live screen. One task owns its state and takes one kind of event; nothing that can block runs on it.

pub mod app;
mod clipboard;
mod consent;
mod dialog;
pub mod draw;
mod fates_cache;
mod findings_cache;
mod glossary;
mod keys;
mod layout;
mod log_view;
mod marks;
mod member_rows;
mod mouse;
mod notes;
mod output;
mod overview;
mod pages;
mod panes;
pub mod refresher;
mod requests;
mod search;
mod slices;
mod sorting;
mod terminal;
mod typeahead;
mod typing;
pub mod update;
mod view_model;
pub mod worker;

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::actions::common::result::ActionResult;
use crate::actions::plan::Request;
use crate::host::{Manager, UnitId};
use crate::output::doc::{Doc, Tone, labelled, line};
use crate::output::terminal::TerminalCapabilities;
use crate::query::{ErrorCode, Refusal};
use crate::source::Source;
use app::App;
use output::FrameWriter;
use refresher::{RefreshRequest, Refresher, RefresherHandle};
use update::Effect;

pub enum ScreenEvent {
    /// With when it was read, which may be long before it is handled.
    Key(crossterm::event::KeyEvent, Instant),
    Pasted(String),
    Pointed(crossterm::event::MouseEvent),
    /// No key has followed a confirmation.
    Due,
    Resized(u16, u16),
    Refreshed(Box<view_model::ViewModel>),
    /// The unit that --unit names.
    Pinned(UnitId),
    Planned(Request, Result<Box<worker::Proposal>, Refusal>),
    Progress(String),
    Finished(Box<ActionResult>),
    Hangup,
    Fatal(Refusal),
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // As much stack as the main thread has: chains of units are followed by recursion.
    std::thread::Builder::new().stack_size(8 << 20).spawn(work).map(drop)
}

pub fn run(
    source: Source,
    unit: Option<(Manager, String)>,
    is_read_only: bool,
    uses_mouse: bool,
) -> Result<(), Refusal> {
    let saved_as = if let Source::Saved(_, name) = &source { Some(name.clone()) } else { None };
    let mut app = App {
        saved_as,
        uses_mouse,
        why_unchangeable: source.why_unchangeable(is_read_only),
        ..App::default()
    };
    let failed = |error: io::Error| {
        Refusal::new(
            ErrorCode::Terminal,
            format!("the screen failed: {}", crate::text::explain(&error)),
        )
    };
    let output = FrameWriter::spawn().map_err(failed)?;
    terminal::leave_on_panic();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.and_then(|runtime| runtime.block_on(event_loop(&mut app, &output, source, unit)));
    let heading = (!app.record.is_empty())
        .then(|| line(Tone::Strong, "Changes made (also in `journalctl -t unitscope`):"));
    let record: Doc =
        heading.into_iter().chain(app.record.iter().map(|entry| labelled("  ", entry))).collect();
    terminal::leave(&output, record);
    outcome.map_err(failed)?.map_or(Ok(()), Err)
}

/// Returns why the screen could not be shown, if that is how it ended.
async fn event_loop(
    app: &mut App,
    output: &FrameWriter,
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
    let mut planner = worker::Planner::spawn(send.clone())?;
    let mut screen = terminal::enter(output, app.uses_mouse)?;
    let ((for_input, mut input), for_hangup) = (mpsc::unbounded_channel(), send.clone());
    spawn(move || terminal::read_keys(|event| drop(for_input.send(event))))?;
    spawn(move || terminal::watch_for_hangup(for_hangup))?;
    let (abilities, mut focus, mut is_leaving) = (TerminalCapabilities::detect(), None, false);
    loop {
        // The newest model wins: draw only when nothing else is waiting, and the last frame has gone out.
        let is_behind = !output.is_idle();
        let has_typeahead = app.can_take_typeahead();
        if events.is_empty() && input.is_empty() && !has_typeahead && !is_behind && !is_leaving {
            let drawn = screen.show(|buffer| {
                app.size = (buffer.area.width, buffer.area.height);
                draw::draw(app, abilities, buffer);
            });
            is_leaving = drawn.is_err();
        }
        if app.has_read_the_host() && focus.replace(app.focus()) != focus {
            remote.send(RefreshRequest::Focus(app.focus()));
        }
        // An action that has begun is seen through and recorded, with or without a terminal.
        if is_leaving && !app.is_acting() {
            return Ok(None);
        }
        let due = app.due_at();
        let effect = tokio::select! {
            // A key that is waiting comes before a plan that it cannot have meant, and before the time of a confirmation.
            biased;
            _ = hangup.recv() => Some(Effect::Quit),
            _ = terminate.recv() => Some(Effect::Quit),
            _ = interrupt.recv() => Some(Effect::Quit),
            _ = stop.recv() => (!app.is_acting()).then_some(Effect::Suspend),
            () = std::future::ready(()), if has_typeahead => app.take_typeahead(),
            Some(event) = input.recv() => {
                app.is_terminal_stalled = output.is_stalled();
                app.update(event)
            }
            event = events.recv() => match event {
                Some(ScreenEvent::Fatal(refusal)) => return Ok(Some(refusal)),
                Some(event) => app.update(event),
                None => Some(Effect::Quit),
            },
            () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => app.update(ScreenEvent::Due),
            () = output.idle(), if is_behind => None,
        };
        let send = send.clone();
        match effect {
            Some(Effect::Plan(request)) => {
                planner.ask(app.saved_as.is_some().then(|| app.model.host.clone()), request);
            }
            Some(Effect::CarryOut(plan, interrupts)) => {
                spawn(move || send(worker::carry_out(&plan, &interrupts, &send)))?;
            }
            Some(Effect::Refresh) => remote.send(RefreshRequest::Refresh),
            Some(Effect::Suspend) => {
                suspend(&mut remote, output)?;
                screen = terminal::enter(output, app.uses_mouse)?;
            }
            Some(Effect::Copy(text)) => terminal::copy(output, &text)?,
            Some(Effect::Redraw) => screen = terminal::enter(output, app.uses_mouse)?,
            Some(Effect::Quit) => is_leaving = true,
            None => {}
        }
        if !app.is_planning() {
            planner.cancel();
        }
    }
}

/// A stopped process reads no signals from systemd, which would then queue them, so disconnect first.
fn suspend(remote: &mut RefresherHandle, output: &FrameWriter) -> io::Result<()> {
    let (done, disconnected) = std::sync::mpsc::channel();
    remote.send(RefreshRequest::Suspend(done));
    let _ = disconnected.recv_timeout(crate::systemd::ANSWER_DEADLINE + Duration::from_secs(1));
    terminal::leave(output, Doc::new());
    signal_hook::low_level::raise(Signal::STOP.as_raw())?;
    remote.send(RefreshRequest::Refresh);
    Ok(())
}
