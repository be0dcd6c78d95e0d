//! Small pieces of English sentences: lists, plurals, durations and shortened names.

use std::fmt::Display;
use std::hash::Hash;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::escape::{Text, shell_word};

/// How many items a shortened list names before "and N more".
const ITEMS_IN_SHORT_LIST: usize = 3;
/// The most characters that the short name of a program has.
const SHORT_NAME_LIMIT: usize = 32;

/// Joins the items as "a, b and c". More than four are shortened to "a, b, c and 4 more".
pub fn list(items: &[impl Display]) -> String {
    list_lazily(items.len(), items.iter().map(ToString::to_string))
}

/// Joins `total` items as [`list`] does, but takes from the iterator only the items that it shows.
pub fn list_lazily(total: usize, items: impl Iterator<Item = String>) -> String {
    // "and 1 more" would take as much room as the item itself.
    let shown_count = if total > ITEMS_IN_SHORT_LIST + 1 { ITEMS_IN_SHORT_LIST } else { total };
    let mut shown: Vec<String> = items.take(shown_count).collect();
    if total > shown.len() {
        shown.push(format!("{} more", total - shown.len()));
    }
    full_list(&shown)
}

/// Joins the items as "a, b, c, d and e", however many there are.
pub fn full_list(items: &[String]) -> String {
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Joins clauses as "a, b, and c". The last comma keeps apart the clauses that hold lists.
pub fn join_clauses(clauses: &[String]) -> String {
    match clauses.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{}, and {last}", rest.join(", ")),
        _ => clauses.concat(),
    }
}

/// Groups the items by key, so that a report can say something once for all items that share it.
/// The groups are in the order in which their keys first appear.
pub fn group_by_key<K: Eq + Hash + Clone, T>(
    pairs: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let mut groups = Vec::new();
    let mut index_by_key = FxHashMap::default();
    for (key, item) in pairs {
        let index = *index_by_key.entry(key.clone()).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[index].1.push(item);
    }
    groups
}

/// Returns the number followed by the right form of its noun, as in "1 unit" or "2 units".
pub fn count(number: usize, singular: &str, plural: &str) -> String {
    format!("{number} {}", if number == 1 { singular } else { plural })
}

/// Returns `singular` if there is exactly one item, and otherwise `plural`.
pub fn singular_or_plural<'w, T>(items: &[T], singular: &'w str, plural: &'w str) -> &'w str {
    if items.len() == 1 { singular } else { plural }
}

/// Turns a clause that begins with an English word into a sentence, with a capital and a full stop.
pub fn sentence(clause: &str) -> String {
    let mut characters = clause.chars();
    let initial = characters.next().map(|initial| initial.to_ascii_uppercase());
    initial.into_iter().chain(characters).chain(['.']).collect()
}

/// Formats a duration in one unit, rounded down: "250 ms", "1.5 s", "90 s", "15 min", "3 h" or
/// "4 days". Minutes begin at ten minutes, hours at two hours, and days at two days.
pub fn duration(time: Duration) -> String {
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

/// Formats a duration for a screen that should not change every second: there are no fractions of
/// a second, and minutes begin at one minute.
pub fn coarse_duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 60..600 => format!("{} min", seconds / 60),
        seconds => duration(Duration::from_secs(seconds)),
    }
}

/// Shortens the text to at most `limit` characters. A text that was shortened ends in an ellipsis.
pub fn truncate(text: &str, limit: usize) -> String {
    // The ellipsis takes the place of the last character that would fit.
    match text.char_indices().nth(limit.saturating_sub(1)) {
        Some((end, _)) if text.chars().nth(limit).is_some() => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}

/// Joins the arguments into a command line that is safe to print and to paste into a shell.
pub fn shell_line(argv: &[Text]) -> String {
    argv.iter().map(|arg| shell_word(arg.bytes())).collect::<Vec<_>>().join(" ")
}

/// Shortens the name of a program for display. A Java class such as `org.example.Server` also loses
/// its package.
pub fn short_program(program: &Text) -> String {
    let name = program.to_string();
    let short_name = match name.rsplit_once('.') {
        Some((package, class))
            if package.contains('.') && class.starts_with(char::is_uppercase) =>
        {
            class
        }
        _ => &name,
    };
    truncate(short_name, SHORT_NAME_LIMIT)
}
