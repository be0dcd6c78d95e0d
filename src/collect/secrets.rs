//! Hides the secrets in unit settings before they reach a `Host`, and so any output or snapshot.
//!
//! The values of environment variables, credentials and inline standard input count as secrets,
//! while their names do not. This file hides such a value in a line of a unit file, a property of a
//! unit, a ConditionEnvironment=, and a journal message in which systemd quotes a rejected line.
//!
//! Command lines, other journal messages and a service's PATH are kept as they are.

use crate::host::JournalEntry;
use crate::text::{Text, contains, escape_invalid_utf8};

const HIDDEN: &[u8] = b"(hidden)";
/// The longest text that is believed to be a key.
const KEY_LIMIT: usize = 64;

/// Returns whether a key, as it is typed in a unit file, sets a secret. The match is loose, because
/// a line that is misspelt or commented out still has its secret. Keys that name only files or
/// variables, such as EnvironmentFile= and PassEnvironment=, do not match.
fn is_secret_key(typed_key: &[u8]) -> bool {
    let key = typed_key.to_ascii_lowercase();
    let has = |part: &str| contains(&key, part.as_bytes());
    let sets_variables = has("env") && !has("file") && !has("pass") && !has("unset");
    sets_variables || has("setcred") || has("inputtext") || has("inputdata")
}

/// Returns whether systemd must not be asked for the value of this correctly spelt directive. This
/// test is stricter than that for a unit file's line: it also covers the directives that only refer
/// to secrets, such as PassEnvironment= and LoadCredential=.
pub fn is_secret_directive(directive: &str) -> bool {
    ["Environment", "Credential", "InputText", "InputData"]
        .iter()
        .any(|part| directive.contains(part))
}

/// Returns whether the text before an equals sign can be shown as an unknown key. Text that does
/// not look like a key may be part of a secret whose line has lost its continuation mark.
pub fn is_showable_key(typed_key: &str) -> bool {
    (1..=KEY_LIMIT).contains(&typed_key.len())
        && typed_key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// Returns the parameter of a ConditionEnvironment= without its value, or `None` if the parameter
/// is only a name.
pub fn hide_in_condition(parameter: &Text) -> Option<Text> {
    let (name, _) = parameter.as_str().split_once('=')?;
    Some(format!("{name}=...").into())
}

/// Returns the lines of a unit file with each secret replaced by "(hidden)".
pub fn hide_in_unit_file<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<Text> {
    let mut shown_lines = Vec::new();
    let mut is_inside_secret = false;
    for line in lines {
        let is_continued = line.trim_ascii_end().ends_with(b"\\");
        let key = up_to_equals_sign(line);
        let value = &line[key.len()..];
        let shown = if is_inside_secret {
            // A comment does not end a continuation.
            let is_comment = matches!(line.trim_ascii_start().first(), Some(b'#' | b';'));
            is_inside_secret = is_continued || is_comment;
            [b"    ", HIDDEN].concat()
        } else if is_secret_key(key) && !value.trim_ascii().is_empty() {
            is_inside_secret = is_continued;
            // The ending also matches misspellings such as "Enviroment=".
            let is_environment = key.to_ascii_lowercase().ends_with(b"ment=");
            let name = if is_environment { first_variable_name(value) } else { Vec::new() };
            [key, &name, HIDDEN].concat()
        } else {
            line.to_vec()
        };
        shown_lines.push(shown.as_slice().into());
    }
    shown_lines
}

/// Returns the text up to and including its first equals sign, or all of the text if it has none.
fn up_to_equals_sign(text: &[u8]) -> &[u8] {
    text.split_inclusive(|byte| *byte == b'=').next().unwrap_or_default()
}

/// Returns the `NAME=` with which the value of an Environment= begins, or nothing if the value does
/// not begin with a name in capitals. No later name is kept, since it could be part of a value.
fn first_variable_name(value: &[u8]) -> Vec<u8> {
    let mut name = up_to_equals_sign(value).to_vec();
    name.retain(|byte| !b"\"' ".contains(byte));
    let is_name = name.strip_suffix(b"=").is_some_and(|name| {
        name.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_')
    });
    if is_name { name } else { Vec::new() }
}

/// Returns a manager's journal message without the rejected line or assignment that it quotes,
/// since the quote may hold a secret. Returns `None` if the message is no such complaint.
pub fn hide_in_complaint(entry: &JournalEntry) -> Option<Text> {
    let message = escape_invalid_utf8(entry.message.as_ref()?.bytes());
    // A complaint about an environment file has no such fields, and is known by its words.
    let Some((file, line)) = entry.field("CONFIG_FILE").zip(entry.field("CONFIG_LINE")) else {
        let (before, _) = message.split_once("environment assignment")?;
        return Some(format!("{before}environment assignment.").into());
    };

    let location = format!("{file}:{line}");
    let complaint = message.split_once(&location).map_or(&*message, |(_, rest)| rest);
    let complaint = complaint.trim_start_matches([':', ']', ' ']);
    // The sign in "KEY= path is not absolute" comes before no quoted text.
    let complaint = complaint.replacen("= path is ", " path is ", 1);
    // The quoted text can begin only after one of these marks, so the message is cut at the first.
    let gist = complaint.split([':', '\'', '"', '=', ',']).next()?.trim_end_matches([' ', '.']);
    // If the cut has removed the word "Ignoring" or "ignoring", that word is put back.
    let has_lost_ignoring = complaint.contains("gnor") && !gist.contains("gnor");
    let ending = if has_lost_ignoring { ", ignoring" } else { "" };
    Some(format!("{location}: {gist}{ending}.").into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::unit::lines::physical_lines;

    #[test]
    fn a_secret_is_hidden_however_it_is_written() {
        let file = "[Service]\r\nEnvironment=\"TOKEN=s3cret\" B=s3cret \\\r\n# note\r\n  C=s3cret\r\nUser=solr\r\n\
            #Environment=OLD=s3cret\r\nenviroment = KEY=s3cret\r\nSetCredential=db:s3cret\r\nStandardInputData=S3CRET==\r\n\
            EnvironmentFile=/etc/default/solr\r\nEnvironment=\r\n";
        let shown: Vec<String> = hide_in_unit_file(physical_lines(file.as_bytes()))
            .iter()
            .map(Text::to_string)
            .collect();
        assert_eq!(
            shown,
            [
                "[Service]",
                "Environment=TOKEN=(hidden)",
                "    (hidden)",
                "    (hidden)",
                "User=solr",
                "#Environment=OLD=(hidden)",
                "enviroment =(hidden)",
                "SetCredential=(hidden)",
                "StandardInputData=(hidden)",
                "EnvironmentFile=/etc/default/solr",
                "Environment=",
            ]
        );
    }
}
