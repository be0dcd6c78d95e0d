//! The man page, generated in roff from the clap definitions of the command line.
//!
//! clap_mangen makes a separate page for each command. This file joins those pages into one. In
//! roff, `.SH` begins a section, `.SS` a subsection, `.PP` a paragraph and `.TP` an item of a list.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::arguments::Arguments;

/// The sections at the end of the page, which the command line's definitions do not provide.
const CLOSING_SECTIONS: &str = r".SH FILES
.TP
/run/unitscope
Where each moved process came from, for \fBundo\fR.
.TP
/etc/unitscope/NAME.env
The environment of a service that \fBpromote\fR wrote. Only root can read it.
.TP
/etc/systemd/system/unitscope\-protect\-UNIT
The companion unit that \fBprotect\fR wrote.
.SH SEE ALSO
\fBsystemd.kill\fR(5), \fBsystemd.scope\fR(5), and \fBjournalctl \-t unitscope\fR for each change made.
";

/// Writes the man page, with a subsection for each command that is not hidden.
pub fn write_man_page(output: &mut dyn Write) -> io::Result<()> {
    let root = Arguments::command().disable_help_subcommand(true);
    let page = Man::new(root.clone());
    page.render_title(output)?;
    page.render_name_section(output)?;
    page.render_synopsis_section(output)?;
    page.render_description_section(output)?;
    page.render_options_section(output)?;

    writeln!(output, ".SH COMMANDS")?;
    for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
        write_command_subsection(command, output)?;
    }

    writeln!(output, ".SH EXAMPLE AND EXIT STATUS")?;
    write_after_help(&root, output)?;
    output.write_all(CLOSING_SECTIONS.as_bytes())
}

fn write_command_subsection(command: &Command, output: &mut dyn Write) -> io::Result<()> {
    let name = command.get_name();
    let page =
        Man::new(command.clone().bin_name(format!("unitscope {name}")).disable_help_flag(true));
    let mut roff = Vec::new();
    page.render_synopsis_section(&mut roff)?;
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;

    writeln!(output, ".SS {name}")?;
    // clap_mangen begins each section by defining a roff string for the apostrophe (`.ds Aq`). The
    // page has that definition already, so the repeats are dropped. A section heading would end
    // this subsection, so each heading becomes a paragraph break.
    for line in String::from_utf8_lossy(&roff).lines().filter(|line| !line.contains(".ds Aq")) {
        writeln!(output, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
    }
    write_after_help(command, output)
}

/// Writes a command's example and exit statuses, with their line breaks kept.
fn write_after_help(command: &Command, output: &mut dyn Write) -> io::Result<()> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    // roff keeps the line breaks between `.nf` and `.fi`. It may typeset a bare `-` as a hyphen,
    // which could not be pasted into a shell.
    writeln!(output, ".PP\n.nf\n{}\n.fi", text.replace('-', "\\-"))
}
