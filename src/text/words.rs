//! Small pieces of sentences.

use std::fmt::Display;
use std::hash::Hash;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Text, shell_word};

const LISTED: usize = 3;

/// "a, b and c", or "a, b, c and 4 more".
pub fn list(items: &[impl Display]) -> String {
    list_of(items.len(), items.iter().map(ToString::to_string))
}

/// `items` need only give the few that are shown.
pub fn list_of(total: usize, items: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<String> =
        items.take(if total > LISTED + 1 { LISTED } else { total }).collect();
    if total > shown.len() {
        shown.push(format!("{} more", total - shown.len()));
    }
    every(&shown)
}

/// "a, b, c, d and e", however many there are.
pub fn every(items: &[String]) -> String {
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The items that have each key, in the order in which the keys first come. For saying a thing once of all that share it.
pub fn grouped<K: Eq + Hash + Clone, T>(
    pairs: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (Vec::new(), FxHashMap::default());
    for (key, item) in pairs {
        let place = *places.entry(key.clone()).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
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

/// For a screen that should not change every second.
pub fn calm_span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 60..600 => format!("{} min", seconds / 60),
        seconds => span(Duration::from_secs(seconds)),
    }
}

/// At most `limit` characters, the last an ellipsis if it was cut.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit.saturating_sub(1)) {
        Some((at, _)) if text.chars().nth(limit).is_some() => format!("{}…", &text[..at]),
        _ => text.to_owned(),
    }
}

pub fn shell_line(argv: &[Text]) -> String {
    argv.iter().map(|arg| shell_word(arg.bytes())).collect::<Vec<_>>().join(" ")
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
