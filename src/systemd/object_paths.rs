//! Converts between a unit's name and its D-Bus object path.
//!
//! In a path, a leading digit and every byte that is not a letter or a digit is written as `_` and
//! two hexadecimal digits, so that `a.service` becomes `a_2eservice`.

use std::fmt::Write;

const UNIT_PATH_PREFIX: &str = "/org/freedesktop/systemd1/unit/";

/// Returns the object path of the unit with this name.
pub fn unit_path(name: &str) -> String {
    let mut path = UNIT_PATH_PREFIX.to_owned();
    for (index, byte) in name.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || (byte.is_ascii_digit() && index > 0) {
            path.push(char::from(byte));
        } else {
            // Writing to a `String` cannot fail.
            let _ = write!(path, "_{byte:02x}");
        }
    }
    path
}

/// Returns the name of the unit at this object path, or `None` if the object is not a unit.
pub fn unit_name(path: &str) -> Option<String> {
    let mut parts = path.strip_prefix(UNIT_PATH_PREFIX)?.split('_');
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
