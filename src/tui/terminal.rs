//! Taking over the terminal, reading from it, and giving it back whatever happens.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;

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

pub struct Screen {
    /// Never dropped: ratatui's destructor panics when the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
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

pub fn enter() -> io::Result<Screen> {
    enable_raw_mode()?;
    crossterm::execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
    let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(
        32 << 10,
        io::stdout(),
    )))?;
    Ok(Screen {
        terminal: ManuallyDrop::new(terminal),
        shown: None,
    })
}

pub fn leave() {
    let _ = crossterm::execute!(io::stdout(), LeaveAlternateScreen, Show);
    let _ = disable_raw_mode();
}

/// A panic on any thread would otherwise leave a frozen screen that looks live.
pub fn leave_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        leave();
        report(panic);
        std::process::exit(2);
    }));
}

pub fn read_keys(send: impl Fn(Event)) {
    loop {
        match event::read() {
            Ok(event::Event::Key(key)) if key.kind != KeyEventKind::Release => {
                send(Event::Key(key));
            }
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
