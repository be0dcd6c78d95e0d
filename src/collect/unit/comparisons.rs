//! Evaluates the comparisons in systemd's conditions, such as `>= 5.10` or `ID=debian`.
//!
//! Throughout this file, `None` means that the answer is not certain: either the expression cannot
//! be parsed, or versions of systemd would disagree about it.

use std::cmp::Ordering;

/// An operator, as the test that it applies to the ordering of the actual and the wanted value.
type Operator = fn(Ordering) -> bool;

/// Longer signs come before their prefixes.
const OPERATORS: [(&str, Operator); 8] = [
    ("<=", Ordering::is_le),
    (">=", Ordering::is_ge),
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    ("<>", Ordering::is_ne),
    ("<", Ordering::is_lt),
    (">", Ordering::is_gt),
    ("=", Ordering::is_eq),
];

/// Splits an expression into its leading operator and the rest.
fn split_operator(expression: &str) -> Option<(Operator, &str)> {
    OPERATORS.into_iter().find_map(|(sign, test)| Some((test, expression.strip_prefix(sign)?)))
}

/// Returns whether a count satisfies an expression such as `>2`. A bare number is a minimum.
pub fn matches_count(count: u32, expression: &str) -> Option<bool> {
    let (test, wanted) = split_operator(expression).unwrap_or((Ordering::is_ge, expression));
    Some(test(count.cmp(&wanted.trim().parse().ok()?)))
}

/// Returns whether a number of bytes satisfies an expression such as `<4G`. A bare size is a
/// minimum.
pub fn matches_size(bytes: u64, expression: &str) -> Option<bool> {
    let (test, wanted) = split_operator(expression).unwrap_or((Ordering::is_ge, expression));
    Some(test(bytes.cmp(&parse_size(wanted.trim())?)))
}

fn parse_size(size: &str) -> Option<u64> {
    let digits = size.trim_end_matches(char::is_alphabetic);
    let suffix = &size[digits.len()..];
    let power = ["", "K", "M", "G", "T", "P"].iter().position(|known| *known == suffix)?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

/// Returns whether a text matches a shell pattern.
pub fn matches_glob(text: &str, pattern: &str) -> Option<bool> {
    glob::Pattern::new(pattern).ok().map(|pattern| pattern.matches(text))
}

/// Returns whether a version satisfies every comparison and pattern in a list such as `>= 5.10 <7`.
pub fn matches_version(version: &str, expressions: &str) -> Option<bool> {
    let mut words = expressions.split_whitespace();
    let mut holds = true;
    while let Some(word) = words.next() {
        holds &= match split_operator(word) {
            // The operator stands alone, so the version is the next word.
            Some((test, "")) => test(compare_versions(version, words.next()?)?),
            Some((test, wanted)) => test(compare_versions(version, wanted)?),
            // The operators `$=` and `!$=` are not supported.
            None if word.contains('$') => return None,
            None => matches_glob(version, word)?,
        };
    }
    Some(holds)
}

/// Compares two versions by their leading numbers only. Past those numbers, systemd's ordering has
/// changed between its own versions.
fn compare_versions(actual: &str, wanted: &str) -> Option<Ordering> {
    let actual_numbers = leading_numbers(actual);
    let wanted_numbers = leading_numbers(wanted);
    if let Some((left, right)) = actual_numbers.iter().zip(&wanted_numbers).find(|(a, b)| a != b) {
        Some(left.cmp(right))
    } else if actual == wanted {
        Some(Ordering::Equal)
    } else if actual_numbers.len() > wanted_numbers.len() && actual.starts_with(wanted) {
        Some(Ordering::Greater)
    } else {
        None
    }
}

/// Returns 6, 1 and 0 for a version such as `6.1.0-13-amd64`.
fn leading_numbers(version: &str) -> Vec<u64> {
    let dotted =
        version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    dotted.split('.').map_while(|number| number.parse().ok()).collect()
}

/// Returns whether the text of an os-release file satisfies a list such as
/// `ID=debian VERSION_ID>=11`. The operators `=` and `!=` compare strings, and the rest versions.
pub fn matches_os_release(file: &str, expressions: &str) -> Option<bool> {
    let mut holds = true;
    for expression in expressions.split_whitespace() {
        let (key, comparison) = expression.split_at(expression.find(['<', '>', '=', '!', '$'])?);
        let value = file.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let value = value.unwrap_or_default().trim_matches(['"', '\'']);
        holds &= if let Some(unwanted) = comparison.strip_prefix("!=") {
            value != unwanted
        } else if let Some(wanted) = comparison.strip_prefix('=')
            && !wanted.starts_with('=')
        {
            value == wanted
        } else {
            matches_version(value, comparison)?
        };
    }
    Some(holds)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn versions_are_compared_only_where_that_is_certain() {
        assert_eq!(matches_version("6.1.0-13-amd64", ">= 5.10 <7"), Some(true));
        assert_eq!(matches_version("3.10.0-1160.el7", ">=4.15"), Some(false));
        assert_eq!(matches_version("6.1.0-13-amd64", "6.*"), Some(true));
        assert_eq!(matches_version("6.1.0-13-amd64", ">6.1.0-9"), None);
        assert_eq!(
            matches_os_release("ID=debian\nVERSION_ID=\"12\"\n", "ID=debian VERSION_ID>=11"),
            Some(true)
        );
        assert_eq!(matches_os_release("ID=debian\n", "ID!=debian"), Some(false));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn opposite_operators_never_agree(have in "[0-9.a-]{0,8}", want in "[0-9.a-]{1,8}") {
            let (below, rest) = (matches_version(&have, &format!("<{want}")), matches_version(&have, &format!(">={want}")));
            prop_assert_eq!(below.map(|holds| !holds), rest);
        }

        #[test]
        fn sizes_scale_by_1024(count in 0..1000u64) {
            prop_assert_eq!(parse_size(&format!("{count}G")), Some(count << 30));
            prop_assert_eq!(parse_size(&format!("{count}é")), None);
        }
    }
}
