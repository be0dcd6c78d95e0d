//! Writing to standard output and standard error, and what a failed write means.

use std::io::{self, Write};

use serde_json::json;

use super::arguments::GlobalOptions;
use super::exit_status::ExitStatus;
use crate::collect::host_name;
use crate::output::doc::{Line, Tone, line};
use crate::output::json::envelope;
use crate::output::{refusal_text, terminal};
use crate::query::{ErrorCode, Refusal};
use crate::text::io_error_text;
use crate::text::json::write as write_json;

/// Prints to standard error. A failure is ignored, so that a lost terminal cannot stop an action.
pub fn print_to_stderr(doc: &[Line]) {
    let _ = terminal::print(doc, io::stderr());
}

/// Prints why a command failed or was refused, to standard error.
pub fn print_error(error: &Refusal) {
    print_to_stderr(&[line(Tone::Bad, "unitscope: ").add(Tone::Plain, error)]);
    print_to_stderr(&refusal_text::reasons_and_correction(error));
}

/// Turns a failed write of an answer into the command's error.
///
/// A broken pipe is no error, because a reader such as `head` closes its pipe once it has enough.
pub fn check_written(result: io::Result<()>) -> Result<(), Refusal> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Refusal::new(
            ErrorCode::Output,
            format!("the output could not be written: {}", io_error_text(&error)),
        )),
        _ => Ok(()),
    }
}

/// Prints the text that `generate` writes, such as the man page. With `--json`, the text becomes
/// the value of the key `text`.
pub fn print_generated(
    global: &GlobalOptions,
    generate: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<ExitStatus, Refusal> {
    let mut text = Vec::new();
    check_written(generate(&mut text))?;
    if global.json {
        let body = json!({ "text": String::from_utf8_lossy(&text) });
        check_written(write_json(io::stdout(), &envelope(&host_name(), &[], body)))?;
    } else {
        check_written(io::stdout().write_all(&text))?;
    }
    Ok(ExitStatus::Clear)
}
