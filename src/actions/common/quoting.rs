//! Words, paths and comments as a unit file takes them. Nothing that a process chose can become a directive.

use crate::text::{escape, hex_except, words};

pub fn is_plain(word: &[u8]) -> bool {
    word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte))
}

/// `%` is expanded after unquoting, and in a command so is `$`. Everything doubtful is written as a byte.
pub fn quote(bytes: &[u8], is_in_command: bool) -> String {
    if !bytes.is_empty() && is_plain(bytes) {
        return escape(bytes).into_owned();
    }
    let quoted = hex_except(bytes, |byte| (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte))
        .replace('%', "%%");
    format!("\"{}\"", if is_in_command { quoted.replace('$', "$$") } else { quoted })
}

/// Paths in a unit file have no escapes.
pub fn is_writable_path(path: &[u8]) -> bool {
    path.starts_with(b"/")
        && path.trim_ascii() == path
        && escape(path).as_bytes() == path
        && !path.iter().any(|byte| b"\"'\\".contains(byte))
}

/// Old versions continue a comment that ends in a backslash, so each ends in a full stop.
pub fn comment(sentence: &str) -> String {
    format!("# {}.", words::cut(&escape(sentence.as_bytes()), 2000))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_argument_is_one_word_on_one_line(argument in prop::collection::vec(1..=255u8, 0..30)) {
            let quoted = super::quote(&argument, true);
            let inside = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            prop_assert!(quoted.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert!(inside.map_or(!quoted.contains([' ', ';', '"', '$', '%']), |inside| !inside.contains('"') && !inside.ends_with('\\')));
        }
    }
}
