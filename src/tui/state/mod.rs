//! The screen's state: what is listed, selected, marked and open. Nothing here reads the host.
//!
//! `App` holds the whole state. Its lists are derived from the latest `ViewModel` of the host and
//! from the `Search`. After every event, `lists` builds them again and puts each `Cursor` back on
//! its item. `member_tree` builds the rows of the selected unit's processes. At most one `Dialog`
//! lies over the panes. `typing` tells deliberate keys from text that was typed by mistake.

pub mod app;
pub mod cursor;
pub mod dialog;
pub mod lists;
pub mod log_view;
pub mod member_row;
mod member_tree;
pub mod plan_options;
pub mod promote_form;
mod search;
mod typing;
