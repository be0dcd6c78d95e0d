//! Shell completion, through clap_complete.
//!
//! `unitscope completions SHELL` prints a short script that contains no candidates. At each press
//! of Tab, that script runs unitscope with `UNITSCOPE_COMPLETE` set, and passes it the words typed
//! so far. unitscope then prints the candidates: commands and options from the clap definition
//! `Arguments`, and names of units from the live host.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::CompleteEnv;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};

use super::arguments::{Arguments, Shell};

/// The environment variable that tells unitscope to print candidates, and not to run a command.
const COMPLETION_VARIABLE: &str = "UNITSCOPE_COMPLETE";

/// Prints the candidates and exits if [`COMPLETION_VARIABLE`] is set. Otherwise does nothing.
///
/// Call this before parsing the command line, since a half-typed command does not parse.
pub fn answer_completion_request() {
    CompleteEnv::with_factory(Arguments::command).var(COMPLETION_VARIABLE).complete();
}

/// Writes the script that registers unitscope's completion with a shell.
pub fn write_script(shell: Shell, output: &mut dyn Write) -> io::Result<()> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
    };
    // One name serves for the shell function, the command to complete and the program to run.
    let name = "unitscope";
    completer.write_registration(COMPLETION_VARIABLE, name, name, name, output)?;
    if matches!(shell, Shell::Zsh) {
        // A user can source the script, or install it in `fpath` as the file `_unitscope`. In the
        // second case, the first press of Tab runs the file as the body of a function `_unitscope`.
        // But clap's script only registers a completion function and does not call it, so that
        // first press would offer nothing.
        //
        // The added line says: if the running function (`$funcstack[1]`) is `_unitscope`, call the
        // function that has just been registered for unitscope (`$_comps[unitscope]`).
        writeln!(output, r#"[[ $funcstack[1] != _unitscope ]] || $_comps[unitscope] "$@""#)?;
    }
    Ok(())
}
