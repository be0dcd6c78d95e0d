//! Escapes words, paths and comments for a unit file. The text comes from a running process, which
//! may be hostile, so no line break or quote in it may start a directive of its own.

use crate::text::{escape_unprintable, hex_escape_except, words};

const MAX_COMMENT_LENGTH: usize = 2000;

/// Returns whether every byte of a word can stand in a unit file without quoting.
pub fn is_plain(word: &[u8]) -> bool {
    word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte))
}

/// Quotes bytes as one word of a directive. `"`, `\` and every byte that is not printable ASCII
/// become `\xNN`. `%` is doubled, because systemd expands specifiers after unquoting.
pub fn quote(bytes: &[u8]) -> String {
    if !bytes.is_empty() && is_plain(bytes) {
        // A plain word is ASCII, so `escape_unprintable` only turns it into a string.
        return escape_unprintable(bytes).into_owned();
    }
    let escaped =
        hex_escape_except(bytes, |byte| (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte));
    format!("\"{}\"", escaped.replace('%', "%%"))
}

/// Quotes bytes as one argument of an Exec command, where systemd expands `$` as well.
pub fn quote_argument(bytes: &[u8]) -> String {
    quote(bytes).replace('$', "$$")
}

/// Quotes a shell script as one argument. Single quotes are used where they can be, since they
/// leave the script's own double quotes readable.
pub fn quote_script(script: &str) -> String {
    if script.bytes().all(|byte| (b' '..=b'~').contains(&byte) && !b"'\\".contains(&byte)) {
        format!("'{}'", script.replace('%', "%%").replace('$', "$$"))
    } else {
        quote_argument(script.as_bytes())
    }
}

/// Returns whether a path can be the value of a directive such as WorkingDirectory=, which has no
/// quoting or escapes.
///
/// `%` passes this test. The code that writes the path must double it, as `quote` does and as
/// `path_directive` in `directives` does.
pub fn is_expressible_path(path: &[u8]) -> bool {
    path.starts_with(b"/")
        && path.trim_ascii() == path
        // `escape_unprintable` changes control characters and invalid UTF-8.
        && escape_unprintable(path).as_bytes() == path
        && !path.iter().any(|byte| b"\"'\\".contains(byte))
}

/// Returns a sentence as a comment line. The line always ends in a full stop, because old versions
/// of systemd continue a comment that ends in a backslash.
pub fn comment(sentence: &str) -> String {
    format!("# {}.", words::truncate(&escape_unprintable(sentence.as_bytes()), MAX_COMMENT_LENGTH))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_argument_is_one_word_on_one_line(argument in prop::collection::vec(1..=255u8, 0..30)) {
            let quoted = super::quote_argument(&argument);
            let inside = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            prop_assert!(quoted.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert!(inside.map_or(!quoted.contains([' ', ';', '"', '$', '%']), |inside| !inside.contains('"') && !inside.ends_with('\\')));
        }
    }
}
