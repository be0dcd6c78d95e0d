//! Collects the checks of a test that fail, so that one slow run in a lab reports all of them.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::lab::TestResult;

/// The messages of the checks that have failed so far.
#[derive(Default)]
pub struct Mismatches(Vec<String>);

impl Mismatches {
    /// Records `message` unless `condition` holds.
    pub fn check(&mut self, condition: bool, message: impl Display) {
        if !condition {
            self.0.push(message.to_string());
        }
    }

    /// Checks that `actual` is `expected`, which may name alternatives as in "survives|at-risk".
    pub fn expect(&mut self, subject: impl Display, actual: impl Display, expected: impl Display) {
        let actual = actual.to_string();
        let expected = expected.to_string();
        self.check(
            expected.split('|').any(|alternative| alternative == actual),
            format_args!("{subject}: {actual}, expected {expected}"),
        );
    }

    /// Checks that `actual` has each of the `expected` codes. Further codes are allowed.
    pub fn expect_codes(&mut self, subject: &str, actual: &BTreeSet<&str>, expected: &[String]) {
        self.check(
            expected.iter().all(|code| actual.contains(code.as_str())),
            format_args!("{subject}: {actual:?}, expected {expected:?}"),
        );
    }

    /// Fails with a line for each recorded message, if there is any.
    pub fn into_result(self) -> TestResult<()> {
        if self.0.is_empty() { Ok(()) } else { Err(self.0.join("\n")) }
    }
}
