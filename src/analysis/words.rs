//! Small pieces of sentences.

use std::fmt::Display;
use std::time::Duration;

use super::Inquiry;
use crate::host::text::shell_word;
use crate::host::{Clock, Exec, Pid, Text};

const LISTED: usize = 3;

/// "a, b and c", or "a, b, c and 4 more".
pub fn list(items: &[impl Display]) -> String {
    list_of(items.len(), items.iter().map(ToString::to_string))
}

fn list_of(total: usize, items: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<String> = items
        .take(if total > LISTED + 1 { LISTED } else { total })
        .collect();
    if total > shown.len() {
        shown.push(format!("{} more", total - shown.len()));
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// Chooses the word that agrees with the number of items.
pub fn agree<'w, T>(items: &[T], one: &'w str, many: &'w str) -> &'w str {
    if items.len() == 1 { one } else { many }
}

pub fn span(time: Duration) -> String {
    match time.as_secs() {
        0 if !time.is_zero() => format!("{} ms", time.as_millis()),
        1..10 if time.subsec_millis() >= 100 => {
            format!("{}.{} s", time.as_secs(), time.subsec_millis() / 100)
        }
        seconds @ 0..600 => format!("{seconds} s"),
        seconds @ 600..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// How long ago a time on the monotonic clock was, in whole seconds.
pub fn ago(clock: Clock, monotonic: u64) -> String {
    span(Duration::from_secs(clock.since(monotonic).as_secs()))
}

/// At most `limit` characters, the last an ellipsis if it was cut.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit.saturating_sub(1)) {
        Some((at, _)) if text.chars().nth(limit).is_some() => format!("{}…", &text[..at]),
        _ => text.to_owned(),
    }
}

pub fn shell_line(argv: &[Text]) -> String {
    argv.iter()
        .map(|arg| shell_word(arg.bytes()))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn commands(commands: &[Exec]) -> String {
    let line = |exec: &Exec| {
        exec.args
            .iter()
            .map(Text::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    cut(
        &commands.iter().map(line).collect::<Vec<_>>().join("; "),
        120,
    )
}

/// A Java class without its package, and nothing longer than a glance.
pub fn short_program(program: &Text) -> String {
    let name = program.to_string();
    let class = name
        .rsplit('.')
        .next()
        .filter(|last| last.starts_with(char::is_uppercase) && name.matches('.').count() > 1);
    cut(class.unwrap_or(&name), 32)
}

impl Inquiry<'_> {
    /// "solr (2231)"
    pub fn label(&self, pid: Pid) -> String {
        format!("{} ({pid})", short_program(&self.program(pid)))
    }

    pub fn labels(&self, pids: &[Pid]) -> String {
        list_of(pids.len(), pids.iter().map(|pid| self.label(*pid)))
    }
}
