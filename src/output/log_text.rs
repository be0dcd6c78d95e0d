//! The last lines of a log, cut down so that they cannot push an answer off the screen.

use crate::text::words;

/// A line is cut after this many characters, which is three rows of a narrow terminal.
const LINE_LIMIT: usize = 200;
/// The characters of a log that fit on one row of a narrow terminal.
const ROW_WIDTH: usize = 68;
/// The most rows that a log takes on a narrow terminal.
const ROW_LIMIT: usize = 10;

/// Returns as many of the last lines as fit in a few rows. A repeated line is kept once.
pub fn last_rows(lines: &[String]) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    let mut rows = 0;
    for line in lines.iter().rev().map(|line| words::truncate(line, LINE_LIMIT)) {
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
