//! The two threads that wait on the terminal: one for input, and one for a hang-up.

use std::io;
use std::time::Instant;

use crossterm::event::{self, Event, KeyEventKind};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::spawn::spawn_detached;
use crate::tui::event::ScreenEvent;

/// Starts the thread that sends an event for each key, paste, use of the mouse and change of size.
pub fn spawn_reader(send: impl Fn(ScreenEvent) + Send + 'static) -> io::Result<()> {
    spawn_detached(move || {
        while let Ok(event) = event::read() {
            match event {
                Event::Key(key) if key.kind != KeyEventKind::Release => {
                    send(ScreenEvent::Key(key, Instant::now()));
                }
                Event::Paste(text) => send(ScreenEvent::Pasted(text)),
                Event::Mouse(mouse) => send(ScreenEvent::Mouse(mouse)),
                Event::Resize(width, height) => send(ScreenEvent::Resized(width, height)),
                _ => {}
            }
        }
        send(ScreenEvent::Hangup);
    })
}

/// Starts the thread that sends [`ScreenEvent::Hangup`] when the terminal goes away.
///
/// Nothing else can be relied on to notice. crossterm's `read` loops for ever on a terminal that
/// has gone, and SIGHUP may be ignored.
pub fn spawn_hangup_watcher(send: impl Fn(ScreenEvent) + Send + 'static) -> io::Result<()> {
    spawn_detached(move || {
        // Without any flag, poll returns only for a hang-up or an error.
        let stdout = io::stdout();
        while poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None) == Err(Errno::INTR) {}
        send(ScreenEvent::Hangup);
    })
}
