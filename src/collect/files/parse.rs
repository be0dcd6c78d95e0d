//! Picks values out of the small text formats that the kernel and systemd use. The input is bytes,
//! because one name that is not UTF-8 must not make a whole file unreadable.

use std::str::FromStr;

/// Splits a file at each line feed. A file that ends in a line feed has an empty last line.
pub fn lines(file: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    file.split(|byte| *byte == b'\n')
}

/// Parses a decimal number that has nothing around it.
pub fn parse_number<T: FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

/// Parses a boolean in any of the spellings that systemd accepts.
pub fn parse_boolean(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Some(true),
        "0" | "no" | "n" | "false" | "f" | "off" => Some(false),
        _ => None,
    }
}

/// Returns the value of the first `Key: value` line, as in /proc/PID/status and fdinfo.
pub fn field_value<'a>(file: &'a [u8], key: &str) -> Option<&'a str> {
    let value =
        lines(file).find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"))?;
    Some(str::from_utf8(value).ok()?.trim())
}

/// Returns the value of the last `KEY=value` line, as in an environment file or logind's state.
pub fn assigned_value<'a>(file: &'a [u8], key: &str) -> Option<&'a [u8]> {
    lines(file).rev().find_map(|line| {
        let after_key = line.trim_ascii().strip_prefix(key.as_bytes())?;
        Some(after_key.trim_ascii().strip_prefix(b"=")?.trim_ascii())
    })
}

/// Returns what follows `#!` on a script's first line, or `None` if the file has no such line.
pub fn shebang_line(file: &[u8]) -> Option<&[u8]> {
    lines(file.strip_prefix(b"#!")?).next()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_status_field_is_found_after_any_name(name in "[^\n]{0,15}", value in "[0-9a-f]{16}") {
            let status = format!("Name:\t{name}\nSigIgn:\t{value}\n");
            prop_assert_eq!(field_value(status.as_bytes(), "SigIgn"), Some(value.as_str()));
        }
    }
}
