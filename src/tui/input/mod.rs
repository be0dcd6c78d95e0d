//! How each event changes the screen's state. Nothing here does I/O.
//!
//! `update` takes every event. Input that comes before the host has been read waits in `typeahead`.
//! A key then goes to `keyboard`, which lets `consent` decide whether the key was meant or was
//! typed by mistake. What the key asks for, its `Intent`, goes to `dialog_keys` or `pane_keys`.
//! `requests` has the keys that lead to a change of the host, and the other modules are named for
//! what their keys do.

mod clipboard;
mod consent;
mod dialog_keys;
mod folding;
mod form_keys;
mod keyboard;
mod marks;
mod mouse;
mod pane_keys;
pub(super) mod requests;
mod scrolling;
mod typeahead;
mod update;
