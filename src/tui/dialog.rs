//! What can lie over the panes.

use std::cell::Cell;
use std::time::Instant;

use super::log_view::LogView;
use super::pages::Page;
use super::worker::Proposal;
use crate::actions::Interrupts;
use crate::actions::common::targets::Target;
use crate::actions::plan::Request;
use crate::host::Signal;
use crate::output::doc::Doc;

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

pub struct Dialog {
    pub content: Content,
    /// Drawing keeps it within the text.
    pub scroll: Cell<usize>,
}

pub enum Content {
    Live(Page),
    Log(Page, LogView),
    Fixed(&'static str, Doc),
    Outcome(&'static str, Doc),
    ChooseSignal(Vec<Target>, usize),
    Planning(Request),
    Plan(Box<Proposal>),
    /// `y` was pressed on a plan with a critical finding.
    Insisting(Box<Proposal>),
    /// It is carried out at this time, unless a key comes first.
    Confirmed(Box<Proposal>, Instant),
    Acting(Request, Doc, Interrupts),
}

impl From<Content> for Dialog {
    fn from(content: Content) -> Self {
        Self { content, scroll: Cell::new(0) }
    }
}

impl Content {
    /// From the request for a plan until its action begins.
    pub fn is_an_open_plan(&self) -> bool {
        matches!(self, Self::Planning(_) | Self::Plan(_) | Self::Insisting(_) | Self::Confirmed(..))
    }
}

impl Dialog {
    pub fn page(&self) -> Option<Page> {
        if let Content::Live(page) | Content::Log(page, _) = self.content {
            Some(page)
        } else {
            None
        }
    }

    pub fn interrupts(&self) -> Option<&Interrupts> {
        if let Content::Acting(_, _, interrupts) = &self.content { Some(interrupts) } else { None }
    }
}
