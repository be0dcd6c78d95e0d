//! The screen's main thread: it starts the other threads, waits for events, and draws.
//!
//! The refresher thread reads and analyses the host, and is told the focus: what the screen is
//! showing. The planner thread turns a request for a change into a plan, and an action carries out
//! a plan that the operator has confirmed. Typeahead is input that came before the host had been
//! read.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;

use super::event::{Effect, ScreenEvent};
use super::state::app::App;
use super::threads::frame_writer::FrameWriter;
use super::threads::planner::{self, Planner};
use super::threads::refresher::{RefreshRequest, Refresher, RefresherHandle};
use super::threads::terminal_input;
use super::{draw, terminal};
use crate::host::Manager;
use crate::output::doc::{Doc, Line, Tone, line};
use crate::output::terminal::TerminalCapabilities;
use crate::query::{ErrorCode, Refusal};
use crate::source::Source;
use crate::systemd::CALL_TIMEOUT;
use crate::text::io_error_text;

/// Shows the screen until the operator quits, and then prints the changes that they made.
///
/// `unit` is the argument of `--unit` as it was typed, with the manager to look it up in.
pub fn run(
    source: Source,
    unit: Option<(Manager, String)>,
    is_read_only: bool,
    uses_mouse: bool,
) -> Result<(), Refusal> {
    let mut app = App { uses_mouse, ..App::default() };
    app.read_only_reason = source.read_only_reason(is_read_only);
    if let Source::Saved(_, label) = &source {
        app.snapshot_label = Some(label.clone());
    }

    let writer = FrameWriter::spawn().map_err(|error| terminal_refusal(&error))?;
    terminal::leave_on_panic();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.and_then(|runtime| runtime.block_on(event_loop(&mut app, &writer, source, unit)));
    terminal::leave(&writer, changes_report(&app.changes));

    match outcome {
        Ok(None) => Ok(()),
        Ok(Some(refusal)) => Err(refusal),
        Err(error) => Err(terminal_refusal(&error)),
    }
}

fn terminal_refusal(error: &io::Error) -> Refusal {
    Refusal::new(ErrorCode::Terminal, format!("the screen failed: {}", io_error_text(error)))
}

fn changes_report(changes: &[Line]) -> Doc {
    if changes.is_empty() {
        return Doc::new();
    }
    let mut doc = vec![line(
        Tone::Strong,
        "You made these changes. `journalctl -t unitscope` has the record.",
    )];
    doc.extend_from_slice(changes);
    doc
}

/// Handles events until the screen closes. Returns the error of a `ScreenEvent::Fatal`, if that is
/// what closed the screen.
async fn event_loop(
    app: &mut App,
    writer: &FrameWriter,
    source: Source,
    unit: Option<(Manager, String)>,
) -> io::Result<Option<Refusal>> {
    let mut signals = Signals::listen()?;
    let (send, mut events) = event_channel();
    let mut refresher = Refresher::new(source).spawn(unit, send.clone())?;
    let mut planner = Planner::spawn(send.clone())?;
    let mut screen = terminal::enter(writer, app.uses_mouse)?;
    // Input has a channel of its own, so that it can be handled before other events.
    let (send_input, mut input) = event_channel();
    terminal_input::spawn_reader(send_input)?;
    terminal_input::spawn_hangup_watcher(send.clone())?;

    let capabilities = TerminalCapabilities::detect(&io::stdout());
    let mut sent_focus = None;
    let mut is_quitting = false;
    loop {
        // Draw only the newest state: when no event is waiting and the last frame has gone out.
        let is_writing = !writer.is_idle();
        let has_typeahead = app.can_take_typeahead();
        if events.is_empty() && input.is_empty() && !has_typeahead && !is_writing && !is_quitting {
            let drawn = screen.show(|buffer| {
                app.size = (buffer.area.width, buffer.area.height);
                draw::draw(app, capabilities, buffer);
            });
            is_quitting = drawn.is_err();
        }

        if app.has_read_host() {
            let focus = app.focus();
            if sent_focus.as_ref() != Some(&focus) {
                refresher.send(RefreshRequest::Focus(focus.clone()));
                sent_focus = Some(focus);
            }
        }

        // An action that has begun runs to its end and is recorded, with or without a terminal.
        if is_quitting && !app.is_running_action() {
            return Ok(None);
        }

        let deadline = app.confirmation_deadline();
        // `select!` builds the timer even when its branch is disabled, so it needs some time.
        let wake_at = deadline.unwrap_or_else(Instant::now).into();
        let effect = tokio::select! {
            // Keys come before other events. A key that is waiting was pressed before a waiting
            // plan was shown, so the key must not answer that plan. Keys also come before the
            // timer, so that a key can cancel a confirmation.
            biased;
            effect = signals.next_effect() => match effect {
                // Stopping the process would leave the action half done.
                Effect::Suspend if app.is_running_action() => None,
                effect => Some(effect),
            },
            () = std::future::ready(()), if has_typeahead => app.take_typeahead(),
            Some(event) = input.recv() => {
                // If frames are not getting through, the operator may not have seen the plan.
                app.is_terminal_stalled = writer.is_stalled();
                app.update(event)
            }
            event = events.recv() => match event {
                Some(ScreenEvent::Fatal(refusal)) => return Ok(Some(refusal)),
                Some(event) => app.update(event),
                None => Some(Effect::Quit),
            },
            () = tokio::time::sleep_until(wake_at), if deadline.is_some() => {
                app.update(ScreenEvent::ConfirmationDue)
            }
            () = writer.wait_until_idle(), if is_writing => None,
        };

        match effect {
            Some(Effect::Plan(request)) => planner.request(app.snapshot().cloned(), request),
            Some(Effect::CarryOut(plan, interrupts)) => {
                planner::spawn_action(plan, interrupts, send.clone())?;
            }
            Some(Effect::Refresh) => refresher.send(RefreshRequest::Refresh),
            Some(Effect::Suspend) => {
                suspend(&mut refresher, writer)?;
                screen = terminal::enter(writer, app.uses_mouse)?;
            }
            Some(Effect::Copy(text)) => terminal::copy_to_clipboard(writer, &text)?,
            Some(Effect::Redraw) => screen = terminal::enter(writer, app.uses_mouse)?,
            Some(Effect::Quit) => is_quitting = true,
            None => {}
        }
        // Once the dialog that waits for a plan has closed, nobody wants that plan.
        if !app.is_awaiting_plan() {
            planner.cancel();
        }
    }
}

/// Returns a function with which any thread can send an event, and the receiver of those events.
fn event_channel()
-> (impl Fn(ScreenEvent) + Clone + Send + 'static, mpsc::UnboundedReceiver<ScreenEvent>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (move |event| drop(sender.send(event)), receiver)
}

/// The Unix signals that the screen handles.
struct Signals {
    hangup: unix::Signal,
    terminate: unix::Signal,
    interrupt: unix::Signal,
    terminal_stop: unix::Signal,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            hangup: unix::signal(SignalKind::hangup())?,
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminal_stop: unix::signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?,
        })
    }

    /// Waits for a signal, and returns what the signal asks for.
    async fn next_effect(&mut self) -> Effect {
        tokio::select! {
            biased;
            _ = self.hangup.recv() => Effect::Quit,
            _ = self.terminate.recv() => Effect::Quit,
            _ = self.interrupt.recv() => Effect::Quit,
            _ = self.terminal_stop.recv() => Effect::Suspend,
        }
    }
}

/// Gives the terminal back and stops the process. Returns once the process has been continued.
///
/// A stopped process reads no D-Bus signals, and systemd would queue them, so the refresher
/// disconnects first.
fn suspend(refresher: &mut RefresherHandle, writer: &FrameWriter) -> io::Result<()> {
    let (done, disconnected) = std::sync::mpsc::channel();
    refresher.send(RefreshRequest::Suspend(done));
    // The refresher may be in a call to systemd. If it is stuck, the process stops regardless.
    let _ = disconnected.recv_timeout(CALL_TIMEOUT + Duration::from_secs(1));

    terminal::leave(writer, Doc::new());
    // SIGTSTP is caught, so only SIGSTOP stops the process.
    signal_hook::low_level::raise(Signal::STOP.as_raw())?;
    refresher.send(RefreshRequest::Refresh);
    Ok(())
}
