//! What the screen's state takes in, and the work that it hands back to the event loop.
//!
//! A key never changes the host directly. It makes a `Request`, from which a background thread
//! makes a `Plan`. Once the operator confirms the plan, another thread carries it out as the
//! action. A `Refusal` is an error with a message for the operator.

use std::time::Instant;

use crossterm::event::{KeyEvent, MouseEvent};

use super::model::proposal::Proposal;
use super::model::view_model::ViewModel;
use crate::actions::Interrupts;
use crate::actions::common::result::ActionResult;
use crate::actions::plan::{Plan, Request};
use crate::host::UnitId;
use crate::query::Refusal;

/// Input from the operator, or a message from a background thread.
pub enum ScreenEvent {
    /// A key press, and when it was read, which may be long before it is handled.
    Key(KeyEvent, Instant),
    Pasted(String),
    Mouse(MouseEvent),
    /// The delay after the confirmation of a plan has passed without a key, so the action may
    /// begin.
    ConfirmationDue,
    /// The terminal's new width and height.
    Resized(u16, u16),
    /// The thread that reads the host has a new view of it.
    Refreshed(Box<ViewModel>),
    /// The argument of `--unit` has been resolved to this unit.
    Pinned(UnitId),
    /// A request, with its plan ready to be shown, or the reason why it has no plan.
    Planned(Request, Result<Box<Proposal>, Refusal>),
    /// The running action has reached this step.
    Progress(String),
    /// The running action has ended.
    Finished(Box<ActionResult>),
    /// The terminal has gone.
    Hangup,
    /// The screen cannot be shown, because `--unit` cannot be resolved.
    Fatal(Refusal),
}

/// Work that an event calls for. The work may block or do I/O, so it is left to the event loop.
pub enum Effect {
    /// Make a plan for the request.
    Plan(Request),
    /// Carry out a confirmed plan, unless the host has changed so that the plan would now differ.
    /// `Interrupts` holds the flags with which Ctrl-C tells the action to stop waiting.
    CarryOut(Box<Plan>, Interrupts),
    /// Read the host now.
    Refresh,
    /// Give the terminal back and stop the process, as Ctrl-Z does.
    Suspend,
    /// Set up the terminal again, and draw every cell.
    Redraw,
    /// Send the text to the terminal's clipboard.
    Copy(String),
    Quit,
}
