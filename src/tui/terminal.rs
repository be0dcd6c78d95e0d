//! Taking over the terminal, and giving it back whatever happens.
//!
//! All frames go through a `FrameWriter`, which writes on a thread of its own, so that a stalled
//! terminal cannot block the caller. Errors in giving the terminal back are ignored, since the
//! terminal may have gone.

use std::hash::BuildHasher;
use std::io;
use std::mem::ManuallyDrop;

use crossterm::clipboard::CopyToClipboard;
use crossterm::cursor::{Hide, Show};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::Terminal;
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use rustc_hash::FxBuildHasher;

use super::threads::frame_writer::FrameWriter;
use crate::output::doc::Doc;

/// Asks the terminal to report clicks and the wheel (mode 1000), in the SGR encoding (mode 1006).
/// crossterm's command for the mouse also asks for every movement, which is a waste over SSH.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// The terminal's alternate screen, on which frames are shown.
pub struct Screen {
    /// Never dropped, because ratatui's destructor panics when the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<FrameWriter>>>,
    /// A hash of the frame that is on the screen. `None` before the first frame.
    shown_hash: Option<u64>,
}

impl Screen {
    /// Has `draw` fill an empty buffer, and shows the result.
    ///
    /// Unlike `Terminal::draw`, this writes nothing at all for a frame that equals the last.
    pub fn show(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        self.terminal.autoresize()?;
        let buffer = self.terminal.current_buffer_mut();
        buffer.reset();
        draw(buffer);

        let hash = FxBuildHasher.hash_one(buffer);
        if self.shown_hash.replace(hash) != Some(hash) {
            self.terminal.flush()?;
            self.terminal.swap_buffers();
            Backend::flush(self.terminal.backend_mut())?;
        }
        Ok(())
    }
}

/// Puts the terminal in raw mode, and switches to a cleared alternate screen.
pub fn enter(writer: &FrameWriter, uses_mouse: bool) -> io::Result<Screen> {
    enable_raw_mode()?;
    let mut writer = writer.clone();
    crossterm::execute!(
        writer,
        EnterAlternateScreen,
        Hide,
        EnableBracketedPaste,
        Print(if uses_mouse { MOUSE_ON } else { MOUSE_OFF }),
        Clear(ClearType::All)
    )?;
    let terminal = Terminal::new(CrosstermBackend::new(writer))?;
    Ok(Screen { terminal: ManuallyDrop::new(terminal), shown_hash: None })
}

/// Copies the text with OSC 52, which reaches the operator's own machine through SSH.
pub fn copy_to_clipboard(writer: &FrameWriter, text: &str) -> io::Result<()> {
    let mut writer = writer.clone();
    crossterm::execute!(writer, CopyToClipboard::to_clipboard_from(text))
}

/// Gives the terminal back and prints `message`. Gives up waiting if the terminal is stalled.
pub fn leave(writer: &FrameWriter, message: Doc) {
    let _ = disable_raw_mode();
    writer.run_after_writes(move || {
        restore_screen();
        let _ = crate::output::terminal::print(&message, io::stdout());
    });
}

/// Makes a panic on any thread give the terminal back and end the process. A panic would otherwise
/// leave a frozen screen that looks live.
pub fn leave_on_panic() {
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _ = disable_raw_mode();
        restore_screen();
        report_panic(panic);
        // 2 is unitscope's exit status for any error.
        std::process::exit(2);
    }));
}

fn restore_screen() {
    let _ = crossterm::execute!(
        io::stdout(),
        DisableBracketedPaste,
        Print(MOUSE_OFF),
        LeaveAlternateScreen,
        Show
    );
}
