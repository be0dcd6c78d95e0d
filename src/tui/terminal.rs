//! Taking over the terminal, reading from it, and giving it back whatever happens.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::mem::ManuallyDrop;
use std::time::Instant;

use crossterm::cursor::Show;
use crossterm::event::{self, KeyEventKind};
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rustix::event::{PollFd, PollFlags, poll};

use super::Event;
use super::output::Output;
use crate::report::doc::Doc;

pub struct Screen {
    /// Never dropped: ratatui's destructor panics when the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Output>>>,
    /// A hash of what is on screen.
    shown: Option<u64>,
}

impl Screen {
    /// Writes nothing at all for a frame like the last.
    pub fn show(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let size = self.terminal.size()?;
        let mut buffer = Buffer::empty(Rect::new(0, 0, size.width, size.height));
        draw(&mut buffer);
        let hash = Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(&buffer));
        if std::mem::replace(&mut self.shown, hash) != hash {
            self.terminal.draw(|frame| {
                if frame.area() == buffer.area {
                    *frame.buffer_mut() = buffer;
                } else {
                    self.shown = None;
                }
            })?;
        }
        Ok(())
    }
}

pub fn enter(output: &Output) -> io::Result<Screen> {
    enable_raw_mode()?;
    let mut output = output.clone();
    crossterm::execute!(
        output,
        EnterAlternateScreen,
        event::EnableBracketedPaste,
        Clear(ClearType::All)
    )?;
    let terminal = Terminal::new(CrosstermBackend::new(output))?;
    Ok(Screen {
        terminal: ManuallyDrop::new(terminal),
        shown: None,
    })
}

/// Gives the terminal back and then prints `farewell`, as far as the terminal takes it in time.
pub fn leave(output: &Output, farewell: Doc) {
    let _ = disable_raw_mode();
    output.finish(move || {
        restore();
        let _ = crate::report::terminal::print(&farewell, io::stdout());
    });
}

fn restore() {
    let _ = crossterm::execute!(
        io::stdout(),
        event::DisableBracketedPaste,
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

pub fn read_keys(send: impl Fn(Event)) {
    loop {
        match event::read() {
            Ok(event::Event::Key(key)) if key.kind != KeyEventKind::Release => {
                send(Event::Key(key, Instant::now()));
            }
            Ok(event::Event::Paste(text)) => send(Event::Pasted(text)),
            Ok(event::Event::Resize(width, height)) => send(Event::Resized(width, height)),
            Ok(_) => {}
            Err(_) => return send(Event::Hangup),
        }
    }
}

/// crossterm spins on a terminal that has gone, and SIGHUP may be ignored, so watch for that separately.
pub fn watch_for_hangup(send: impl Fn(Event)) {
    let output = io::stdout();
    while poll(&mut [PollFd::new(&output, PollFlags::empty())], None)
        == Err(rustix::io::Errno::INTR)
    {}
    send(Event::Hangup);
}
