//! The screen's state: what is listed, selected, marked and open. Nothing here reads the host.
//!
//! `App` holds the whole state. Its lists are derived from the latest `ViewModel` and the `Search`:
//! after every event, `lists` builds them again and puts each `Cursor` back on its item, with the
//! help of `member_tree` for the Members pane. At most one `Dialog` lies over the panes.

pub mod app;
pub mod cursor;
pub mod dialog;
pub mod lists;
pub mod log_view;
pub mod member_row;
mod member_tree;
pub mod plan_options;
mod search;
mod typing;
