//! Taking over the terminal, reading from it, and giving it back whatever happens.

use std::hash::BuildHasher;
use std::io;
use std::mem::ManuallyDrop;
use std::time::Instant;

use crossterm::clipboard::CopyToClipboard;
use crossterm::cursor::{Hide, Show};
use crossterm::event::{self, KeyEventKind};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::Terminal;
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use rustc_hash::FxBuildHasher;
use rustix::event::{PollFd, PollFlags, poll};

use super::ScreenEvent;
use super::output::FrameWriter;
use crate::output::doc::Doc;

pub struct Screen {
    /// Never dropped: ratatui's destructor panics when the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<FrameWriter>>>,
    /// A hash of what is on screen.
    shown: Option<u64>,
}

impl Screen {
    /// Writes nothing at all for a frame like the last.
    pub fn show(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        self.terminal.autoresize()?;
        let buffer = self.terminal.current_buffer_mut();
        buffer.reset();
        draw(buffer);
        let hash = Some(FxBuildHasher.hash_one(buffer));
        if std::mem::replace(&mut self.shown, hash) != hash {
            self.terminal.flush()?;
            self.terminal.swap_buffers();
            Backend::flush(self.terminal.backend_mut())?;
        }
        Ok(())
    }
}

/// Clicks and the wheel. crossterm's own command also asks for every movement, which is a waste over SSH.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

pub fn enter(output: &FrameWriter, uses_mouse: bool) -> io::Result<Screen> {
    enable_raw_mode()?;
    let mut output = output.clone();
    crossterm::execute!(
        output,
        EnterAlternateScreen,
        Hide,
        event::EnableBracketedPaste,
        Print(if uses_mouse { MOUSE_ON } else { MOUSE_OFF }),
        Clear(ClearType::All)
    )?;
    let terminal = Terminal::new(CrosstermBackend::new(output))?;
    Ok(Screen { terminal: ManuallyDrop::new(terminal), shown: None })
}

/// By OSC 52, which reaches the operator's own machine through SSH.
pub fn copy(output: &FrameWriter, text: &str) -> io::Result<()> {
    let mut output = output.clone();
    crossterm::execute!(output, CopyToClipboard::to_clipboard_from(text))
}

/// Gives the terminal back and then prints `farewell`, as far as the terminal takes it in time.
pub fn leave(output: &FrameWriter, farewell: Doc) {
    let _ = disable_raw_mode();
    output.finish(move || {
        restore();
        let _ = crate::output::terminal::print(&farewell, io::stdout());
    });
}

fn restore() {
    let _ = crossterm::execute!(
        io::stdout(),
        event::DisableBracketedPaste,
        Print(MOUSE_OFF),
        LeaveAlternateScreen,
        Show
    );
}

/// A panic on any thread would otherwise leave a frozen screen that looks live.
pub fn leave_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _ = disable_raw_mode();
        restore();
        report(panic);
        std::process::exit(2);
    }));
}

pub fn read_keys(send: impl Fn(ScreenEvent)) {
    loop {
        match event::read() {
            Ok(event::Event::Key(key)) if key.kind != KeyEventKind::Release => {
                send(ScreenEvent::Key(key, Instant::now()));
            }
            Ok(event::Event::Paste(text)) => send(ScreenEvent::Pasted(text)),
            Ok(event::Event::Mouse(event)) => send(ScreenEvent::Pointed(event)),
            Ok(event::Event::Resize(width, height)) => send(ScreenEvent::Resized(width, height)),
            Ok(_) => {}
            Err(_) => return send(ScreenEvent::Hangup),
        }
    }
}

/// crossterm spins on a terminal that has gone, and SIGHUP may be ignored, so watch for that separately.
pub fn watch_for_hangup(send: impl Fn(ScreenEvent)) {
    let output = io::stdout();
    while poll(&mut [PollFd::new(&output, PollFlags::empty())], None)
        == Err(rustix::io::Errno::INTR)
    {}
    send(ScreenEvent::Hangup);
}
