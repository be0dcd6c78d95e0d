//! The dialogs that can lie over the panes.
//!
//! A change to the host passes through these dialogs, from left to right:
//!
//! ```text
//! Planning ─▶ Plan ─y─▶ (CriticalWarning ─!─▶) Confirmed ─▶ Running ─▶ Outcome
//! ```
//!
//! A plan lists the steps of the change, and an action carries them out. `Running` goes back to
//! `Plan` if the host has changed so that the confirmed plan would now differ.

use std::cell::Cell;
use std::time::Instant;

use super::log_view::LogView;
use super::promote_form::PromoteForm;
use crate::actions::Interrupts;
use crate::actions::plan::Request;
use crate::host::Signal;
use crate::output::doc::Doc;
use crate::query::targets::Target;
use crate::tui::model::focus::Page;
use crate::tui::model::proposal::Proposal;

/// The signals that [`DialogContent::ChooseSignal`] offers.
pub const SIGNALS: [Signal; 9] = [
    Signal::TERM,
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::STOP,
    Signal::CONT,
    Signal::KILL,
];

/// An open dialog.
pub struct Dialog {
    pub content: DialogContent,
    /// How many lines the text is scrolled down. Drawing reduces it to what the text allows.
    pub scroll: Cell<usize>,
}

impl Dialog {
    /// Scrolls to the end of the text, however long the text is when it is next drawn.
    pub fn scroll_to_end(&self) {
        self.scroll.set(usize::MAX);
    }
}

/// What a dialog shows, which also decides what the keys do.
pub enum DialogContent {
    /// A document that a background thread keeps up to date, such as the details of a process.
    Page(Page),
    /// The journal of a unit or a process.
    Log(LogView),
    /// A text that does not change, such as the help or an error.
    Text { title: &'static str, text: Doc },
    /// The menu of signals to send to `targets`. `selected` is an index into [`SIGNALS`].
    ChooseSignal { targets: Vec<Target>, selected: usize },
    /// The options of a promotion are being typed.
    PromoteForm(PromoteForm),
    /// A background thread is making the plan for this request.
    Planning(Request),
    /// A plan awaits the operator's answer.
    Plan(Box<Proposal>),
    /// A plan with a critical finding, the most severe kind of warning, has been confirmed once and
    /// needs a second confirmation.
    CriticalWarning(Box<Proposal>),
    /// A plan has been confirmed, and is carried out at `starts_at` unless a key comes first.
    Confirmed { proposal: Box<Proposal>, starts_at: Instant },
    /// An action is running, and has reported `steps` so far. Ctrl-C sets a flag in `interrupts`.
    Running { request: Request, steps: Doc, interrupts: Interrupts },
    /// The result of an action.
    Outcome { title: &'static str, text: Doc },
}

impl DialogContent {
    /// Returns whether a plan has been requested and its action has not yet begun.
    pub fn is_pending_plan(&self) -> bool {
        matches!(
            self,
            Self::Planning(_) | Self::Plan(_) | Self::CriticalWarning(_) | Self::Confirmed { .. }
        )
    }

    /// Returns the page that the background thread has to supply, if the dialog needs one.
    pub fn page(&self) -> Option<Page> {
        match self {
            Self::Page(page) => Some(*page),
            Self::Log(view) => Some(Page::Log(view.pid)),
            _ => None,
        }
    }
}
