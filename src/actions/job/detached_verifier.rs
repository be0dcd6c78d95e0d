//! A detached helper process that checks the host after a restart, stop or reload and records the
//! result, in case the job kills the unitscope process that asked for it. Its subcommand is
//! `witness`.
//!
//! The helper reads the `Expectation`, which says what the host should look like, as one line on
//! standard input. A second line dismisses the helper. If standard input closes before that line,
//! the helper takes over.

use std::io::{self, BufRead, Write};
use std::process::{ChildStdin, Stdio};

use super::expectation::Expectation;
use super::verify::{JobEnd, verify};
use crate::actions::common::actor::Actor;
use crate::actions::common::spawn::start_helper;
use crate::collect::Collector;

/// The handle on a running helper. If the handle is dropped without `dismiss`, the helper verifies
/// the job.
pub(super) struct DetachedVerifier(ChildStdin);

impl DetachedVerifier {
    /// Starts the helper, and gives it the expectation.
    pub fn start(expectation: &Expectation) -> io::Result<Self> {
        let helper = start_helper(&["witness".into()], Stdio::piped())?;
        let mut stdin = helper.stdin.ok_or(io::ErrorKind::BrokenPipe)?;
        writeln!(stdin, "{}", serde_json::to_string(expectation)?)?;
        Ok(Self(stdin))
    }

    /// Tells the helper to exit without verifying anything.
    pub fn dismiss(mut self) {
        // The write fails only if the helper has exited already.
        let _ = writeln!(self.0, "done");
    }
}

/// Runs the helper's side.
pub fn run() -> io::Result<()> {
    let mut lines = io::stdin().lock().lines();
    let expectation: Expectation =
        serde_json::from_str(&lines.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
    let is_dismissed = lines.next().is_some();
    if is_dismissed {
        return Ok(());
    }

    let mut collector = Collector::default();
    let mut actor = Actor::for_helper(&mut collector, expectation.operator.clone(), &|_| {});
    verify(&mut actor, &expectation, &JobEnd::NotFollowed).map_err(io::Error::other)
}
