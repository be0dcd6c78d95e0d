//! The live screen, which `unitscope` opens when it is given no command.
//!
//! # How the parts fit
//!
//! One loop owns the screen's state, an [`App`], and applies one [`ScreenEvent`] to it at a time.
//! The `App` never reads or changes the host. It returns an [`Effect`] for whatever could block,
//! the loop hands that work to a thread, and the result comes back as another event. The refresher
//! thread reads the host, and analyses in depth what the `Focus` says is visible. The planner
//! thread plans a change to the host, and the action thread carries out a confirmed plan.
//!
//! ```text
//! keys, mouse ──┐                    ┌──▶ draw ─────▶ frame writer
//! refresher ────┼─▶ ScreenEvent ─▶ App ─▶ Focus ────▶ refresher
//! planner ──────┘                    └──▶ Effect ───▶ planner, action
//! ```
//!
//! Each module imports only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `keys`, `glossary`, `help` | The key bindings, the screen's words, and the page listing both |
//! | `model` | What the threads work out about the host, for the screen to show |
//! | `event` | `ScreenEvent` and `Effect` |
//! | `pages` | The documents that a dialog keeps up to date, such as a unit's log |
//! | `threads` | Everything that can block, with a table of the threads |
//! | `terminal` | Taking over the terminal, and giving it back |
//! | `state` | `App`: what is listed, selected, marked and open |
//! | `draw` | Laying out the panes and drawing them |
//! | `input` | How each event changes the `App` |
//! | `event_loop` | The loop that connects all of these |

pub mod draw;
mod event;
mod event_loop;
mod glossary;
mod help;
mod input;
mod keys;
mod model;
mod pages;
mod state;
mod terminal;
mod threads;

pub use event::{Effect, ScreenEvent};
pub use event_loop::run;
pub use state::app::App;
pub use threads::planner::make_plan;
pub use threads::refresher::Refresher;
