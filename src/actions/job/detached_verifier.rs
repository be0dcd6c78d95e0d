//! A detached helper that verifies a job and records its result, if the job kills unitscope.

use std::io::{self, BufRead, Write};
use std::process::{ChildStdin, Stdio};

use super::expectation::Expectation;
use super::verify::JobEnd;
use crate::actions::common::helper;
use crate::actions::common::result::ActionResult;
use crate::actions::{Actor, Interrupts};
use crate::collect::Collector;

/// Dropped without `dismiss`, it takes over.
pub struct DetachedVerifier(ChildStdin);

impl DetachedVerifier {
    pub fn start(expectation: &Expectation) -> io::Result<Self> {
        let mut input = helper::spawn(&["witness".into()], Stdio::piped())?
            .1
            .ok_or(io::ErrorKind::BrokenPipe)?;
        writeln!(input, "{}", serde_json::to_string(expectation)?)?;
        Ok(Self(input))
    }

    pub fn dismiss(witness: Option<Self>) {
        if let Some(Self(mut input)) = witness {
            let _ = writeln!(input, "done");
        }
    }
}

/// The helper's side.
pub fn run() -> io::Result<()> {
    let mut lines = io::stdin().lock().lines();
    let expected: Expectation =
        serde_json::from_str(&lines.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
    if lines.next().is_some() {
        return Ok(());
    }
    let (mut collector, interrupts, who) =
        (Collector::default(), Interrupts::default(), expected.who.clone());
    let mut actor = Actor {
        collector: &mut collector,
        progress: &|_| {},
        interrupts: &interrupts,
        expects_termination: true,
        who,
        report: ActionResult::default(),
    };
    actor.conclude(&expected, &JobEnd::NotFollowed).map_err(io::Error::other)
}
