//! The table of processes that the Members pane and the Orphans pane share, with a margin before
//! each PID for the selection's arrow and a flag.

use crate::host::Pid;
use crate::output::doc::{Cell, Line, Tone, plain, table};
use crate::tui::state::app::App;

/// Returns a line of headings and then a line for each row, with `gap` blanks between the columns.
///
/// Each row is a process with its cells. A heading that begins with `>` aligns its column right.
pub fn process_table(
    app: &App,
    headings: &[&str],
    rows: impl Iterator<Item = (Pid, Vec<Cell>)>,
    gap: usize,
) -> Vec<Line> {
    let (pids, cells): (Vec<Pid>, Vec<Vec<Cell>>) = rows.unzip();
    // The first margin is for the line of headings.
    let margins = std::iter::once(plain("  ")).chain(pids.into_iter().map(|pid| margin(app, pid)));
    margins.zip(table(headings, cells, 0, gap)).map(|(margin, line)| margin.append(line)).collect()
}

/// Returns a blank for the selection's arrow, and then `*` if the operator has marked the process
/// for an action, or `!` if a warning or a critical finding names the process.
fn margin(app: &App, pid: Pid) -> Line {
    if app.is_marked(pid) {
        plain(" ").add(Tone::Accent, "*")
    } else if let Some(severity) = app.model.check_results.by_process.get(&pid) {
        plain(" ").add(Tone::from(*severity), "!")
    } else {
        plain("  ")
    }
}
