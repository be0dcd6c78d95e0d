//! Reads shell code roughly, to see which programs it runs. This is no parser: it follows no
//! condition, function or further file.

use std::collections::BTreeMap;

use super::known_programs::{COMMAND_WRAPPERS, SHELLS};
use crate::text::file_name;

/// A longer value is not kept. Lines such as `A=$A$A` would otherwise fill the memory.
const VALUE_LIMIT: usize = 256;

/// The variables that the plain assignments of a script have set so far.
#[derive(Default)]
pub struct Variables<'s>(BTreeMap<&'s str, String>);

impl<'s> Variables<'s> {
    /// Sets a variable, if the line is one assignment and nothing else.
    pub fn note_assignment(&mut self, line: &'s str) {
        if let Some((name, value)) = assignment(line) {
            let value = self.expand(value);
            if value.len() <= VALUE_LIMIT {
                self.0.insert(name, value);
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&String> {
        self.0.get(name)
    }

    /// Returns the code without its quotes, and with the value in place of each known variable.
    pub fn expand(&self, code: &str) -> String {
        let unquoted = code.replace(['"', '\''], "");
        let mut parts = unquoted.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let name_length = part.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            let (name, rest) = (part.strip_prefix('{').and_then(|part| part.split_once('}')))
                .unwrap_or_else(|| part.split_at(name_length.unwrap_or(part.len())));
            expanded.extend(self.get(name).map_or(["$", part], |value| [value, rest]));
        }
        expanded
    }
}

/// Returns the name and the value, if the line is one assignment and nothing else.
fn assignment(line: &str) -> Option<(&str, &str)> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [word] | ["export" | "readonly" | "local", word] => word.split_once('='),
        _ => None,
    }
}

/// Returns a script without its comment lines and its quotes, with its continued lines joined, and
/// with the value of each variable that is set only once. Otherwise a condition may pick the value.
pub fn expand_script(script: &str) -> String {
    let joined = script.replace("\\\n", " ");
    let lines = joined.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut times_set: BTreeMap<&str, usize> = BTreeMap::new();
    let words = lines.clone().flat_map(str::split_whitespace);
    for (name, _) in words.filter_map(|word| word.split_once('=')) {
        *times_set.entry(name).or_default() += 1;
    }

    let mut variables = Variables::default();
    let expanded = lines.map(|line| {
        if assignment(line).is_some_and(|(name, _)| times_set[name] == 1) {
            variables.note_assignment(line);
        }
        variables.expand(line) + "\n"
    });
    expanded.collect()
}

/// Splits shell code into commands. Each command is its words from the real program, after wrappers
/// such as `sudo`, up to a redirection or a comment. Quotes group nothing, as a log has lost them.
pub fn split_commands(line: &str) -> Vec<Vec<&str>> {
    line.split([';', '&', '|', '(', ')', '\n'])
        .map(|command| {
            let words = command.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
            words
                .skip_while(|word| may_precede_program(word))
                .take_while(|word| !word.contains(['>', '<', '#']))
                .collect()
        })
        .collect()
}

/// Returns whether the word is a wrapper such as `sudo`, an option or number for such a wrapper, an
/// assignment, or a shell keyword.
fn may_precede_program(word: &str) -> bool {
    let name = file_name(word.as_bytes());
    COMMAND_WRAPPERS.contains(name)
        || SHELLS.contains(name)
        || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        || word.contains('=')
        || matches!(word, "then" | "do" | "else" | "{")
}

/// Returns the value of an option with one of these names, given as `NAME VALUE` or `NAME=VALUE`.
pub fn option_value<'w>(words: &'w [impl AsRef<str>], names: &[&str]) -> Option<&'w str> {
    let pairs = words.windows(2).map(|pair| (pair[0].as_ref(), pair[1].as_ref()));
    let mut pairs = pairs.chain(words.iter().filter_map(|word| word.as_ref().split_once('=')));
    pairs.find(|(name, _)| names.contains(name)).map(|(_, value)| value)
}
