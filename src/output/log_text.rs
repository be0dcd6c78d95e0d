//! The last lines of a log, cut down so that they cannot push an answer off the screen.

use crate::text::words;

/// A line is cut after this many characters, which is three rows of a narrow terminal.
const LINE_LIMIT: usize = 200;
/// The characters of a log that fit on one row of a narrow terminal.
const ROW_WIDTH: usize = 68;
/// The most rows that a log takes on a narrow terminal.
const ROW_LIMIT: usize = 10;

/// The first words of the lines in which systemd only reports a start or a stop. Such lines follow
/// a failure, and would push its cause out of the rows that are shown.
const ROUTINE_OPENINGS: [&str; 7] = [
    "Starting ",
    "Started ",
    "Stopping ",
    "Stopped ",
    "Scheduled restart job",
    "Deactivated successfully",
    "Consumed ",
];

/// Returns as many of the last lines as fit in a few rows, without systemd's routine lines. A
/// repeated line is kept once.
pub fn last_rows(lines: &[String]) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    let mut rows = 0;
    let telling = lines.iter().filter(|line| !is_routine(line));
    for line in telling.rev().map(|line| words::truncate(line, LINE_LIMIT)) {
        if !kept.contains(&line) {
            rows += line.chars().count().div_ceil(ROW_WIDTH);
            if rows > ROW_LIMIT {
                break;
            }
            kept.push(line);
        }
    }
    kept.reverse();
    kept
}

/// Returns whether the line is of the form `systemd[PID]: [UNIT: ]ROUTINE`.
fn is_routine(line: &str) -> bool {
    let mut parts = line.splitn(3, ": ");
    parts.next().is_some_and(|writer| writer.starts_with("systemd["))
        && parts.any(|part| ROUTINE_OPENINGS.iter().any(|opening| part.starts_with(opening)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_does_not_push_the_cause_out() {
        let cause = [
            "shop[7]: Starting the shop: no licence",
            "systemd[1]: shop.service: Main process exited, code=exited, status=3/NOTIMPLEMENTED",
        ];
        let mut lines = cause.map(String::from).to_vec();
        for count in 1..=20 {
            lines.push(format!(
                "systemd[1]: shop.service: Scheduled restart job, restart counter is at {count}."
            ));
            lines.push("systemd[1]: Started shop.service - shop.".into());
        }
        assert_eq!(last_rows(&lines), cause);
    }
}
