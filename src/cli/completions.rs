//! Shell completion. The script that `completions` prints is only a stub: at each press of Tab it
//! runs unitscope, which works the candidates out from its arguments and the live host.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::CompleteEnv;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};

use super::arguments::{Arguments, Shell};

/// The environment variable that a completion script sets when it runs unitscope.
const COMPLETION_VARIABLE: &str = "UNITSCOPE_COMPLETE";

/// Prints the candidates and exits if a completion script ran this process. Otherwise does nothing.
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
        // When zsh loads the script from fpath, the script runs in place of the first completion.
        // Without this line, the first press of Tab would offer nothing.
        writeln!(output, r#"[[ $funcstack[1] != _unitscope ]] || $_comps[unitscope] "$@""#)?;
    }
    Ok(())
}
