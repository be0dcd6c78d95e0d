//! A unit's name as a D-Bus object path, and back.

use crate::text::hex_except;

const UNIT_PATH: &str = "/org/freedesktop/systemd1/unit/";

pub fn unit_path(name: &str) -> String {
    let (digit, rest) = name.split_at(usize::from(name.starts_with(|c: char| c.is_ascii_digit())));
    let label = hex_except(digit.as_bytes(), |_| false)
        + &hex_except(rest.as_bytes(), u8::is_ascii_alphanumeric);
    format!("{UNIT_PATH}{}", label.replace("\\x", "_"))
}

pub(super) fn unit_name(path: &str) -> Option<String> {
    let mut parts = path.strip_prefix(UNIT_PATH)?.split('_');
    let mut name = parts.next()?.to_owned();
    for part in parts {
        name.push(char::from(u8::from_str_radix(part.get(..2)?, 16).ok()?));
        name.push_str(part.get(2..)?);
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use zbus::ObjectPath;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn object_paths_lead_back_to_the_name(name in r"[a-z0-9:_.@\\x-]{1,30}") {
            prop_assert!(ObjectPath::try_from(unit_path(&name)).is_ok());
            prop_assert_eq!(unit_name(&unit_path(&name)), Some(name));
        }
    }
}
