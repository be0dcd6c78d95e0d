//! The man page and shell completions.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::CompletionCandidate;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_mangen::Man;

use super::arguments::{Arguments, Shell};
use crate::collect::Collector;
use crate::host::{Manager, State, UnitKind};

/// The completion scripts call the binary back with this set.
const COMPLETION_VARIABLE: &str = "UNITSCOPE_COMPLETE";

/// Answers and exits if a shell is asking for completions.
pub fn answer_completion_request() {
    clap_complete::CompleteEnv::with_factory(Arguments::command)
        .var(COMPLETION_VARIABLE)
        .complete();
}

pub fn unit_names() -> Vec<CompletionCandidate> {
    let mut collector = Collector::default();
    collector.timeout = std::time::Duration::from_millis(500);
    let listed =
        collector.call(Manager::System, crate::systemd::Systemd::list_units).unwrap_or_default();
    let mut names: Vec<_> = listed
        .into_iter()
        .filter(|(unit, state)| {
            state.get().is_some_and(State::is_loaded) && unit.kind() != UnitKind::Device
        })
        .map(|(unit, _)| unit)
        .collect();
    names.sort_unstable();
    names
        .iter()
        .filter(|unit| !unit.name().starts_with('-'))
        .map(|unit| CompletionCandidate::new(unit.name()))
        .collect()
}

pub fn scope_names() -> Vec<CompletionCandidate> {
    let scopes = crate::store::rescues::read_all().unwrap_or_default().into_keys();
    scopes.map(|scope| CompletionCandidate::new(scope.name())).collect()
}

pub fn completions(shell: Shell, output: &mut dyn Write) -> io::Result<()> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
    };
    completer.write_registration(
        COMPLETION_VARIABLE,
        "unitscope",
        "unitscope",
        "unitscope",
        output,
    )?;
    if matches!(shell, Shell::Zsh) {
        // Loaded from fpath, the script runs in place of the first completion, which would otherwise give nothing.
        writeln!(output, r#"[[ $funcstack[1] != _unitscope ]] || $_comps[unitscope] "$@""#)?;
    }
    Ok(())
}

/// One page, with a part for each command.
pub fn man_page(output: &mut dyn Write) -> io::Result<()> {
    let root = Arguments::command().disable_help_subcommand(true);
    let page = Man::new(root.clone());
    page.render_title(output)?;
    page.render_name_section(output)?;
    page.render_synopsis_section(output)?;
    page.render_description_section(output)?;
    page.render_options_section(output)?;
    writeln!(output, ".SH COMMANDS")?;
    for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
        let part = Man::new(
            command
                .clone()
                .bin_name(format!("unitscope {}", command.get_name()))
                .disable_help_flag(true),
        );
        let mut text = Vec::new();
        part.render_synopsis_section(&mut text)?;
        part.render_description_section(&mut text)?;
        part.render_options_section(&mut text)?;
        writeln!(output, ".SS {}", command.get_name())?;
        for line in String::from_utf8_lossy(&text).lines().filter(|line| !line.contains(".ds Aq")) {
            writeln!(output, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
        verbatim(command, output)?;
    }
    writeln!(output, ".SH EXAMPLE AND EXIT STATUS")?;
    verbatim(&root, output)?;
    writeln!(
        output,
        ".SH FILES\n.TP\n/run/unitscope\nWhere each moved process came from, for \\fBundo\\fR.\n\
         .TP\n/etc/unitscope/NAME.env\nThe environment of a service that \\fBpromote\\fR wrote. Only root can read it.\n\
         .TP\n/etc/systemd/system/unitscope\\-protect\\-UNIT\nThe companion unit that \\fBprotect\\fR wrote."
    )?;
    writeln!(
        output,
        ".SH SEE ALSO\n\\fBsystemd.kill\\fR(5), \\fBsystemd.scope\\fR(5), and \\fBjournalctl \\-t unitscope\\fR for each change made."
    )
}

fn verbatim(command: &clap::Command, output: &mut dyn Write) -> io::Result<()> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    writeln!(output, ".PP\n.nf\n{}\n.fi", text.replace('-', "\\-"))
}
