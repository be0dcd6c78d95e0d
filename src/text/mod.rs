//! Untrusted bytes, and the small pieces that every output is made of.
//!
//! Whatever a process or a unit chose, such as a name or a command line, is kept as a [`Text`],
//! which escapes itself when displayed. [`json`] gives JSON the same protection, [`words`] builds
//! lists, plurals and durations, and [`time`] formats and parses points in time. Nothing in this
//! folder knows about hosts or systemd.

mod escape;
pub mod json;
pub mod time;
pub mod words;

pub use escape::{
    Text, contains, escape_invalid_utf8, escape_unprintable, file_name, hex_escape_except,
    io_error_text, is_printable, is_unprintable, shell_word,
};
