//! Every finding code that unitscope can report.

use strum::IntoEnumIterator;

use crate::output::finding::Code;

pub fn all_codes() -> impl Iterator<Item = Code> {
    Code::iter()
}
