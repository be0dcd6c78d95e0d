//! The word with which the verdict on a logout or a reboot begins.

use strum::Display;

use crate::output::doc::Tone;

/// The answer to "Can I log out?" or "Can I reboot?".
#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum GoAhead {
    /// Nothing is lost, and everything that would show a loss has been read.
    Yes,
    No,
    Unknown,
}

impl From<GoAhead> for Tone {
    fn from(answer: GoAhead) -> Self {
        match answer {
            GoAhead::Yes => Self::Good,
            GoAhead::No => Self::Bad,
            GoAhead::Unknown => Self::Warn,
        }
    }
}
