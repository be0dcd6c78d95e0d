//! Users and groups, from /etc alone: a static binary has no name service modules, and those can hang.

use std::collections::BTreeMap;
use std::path::Path;

use super::paths::read_regular;
use super::proc_files::number;
use crate::host::ReadError;
use crate::text::Text;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Database {
    Users,
    Groups,
}

impl Database {
    fn name(self) -> &'static str {
        match self {
            Self::Users => "passwd",
            Self::Groups => "group",
        }
    }

    fn read(self) -> Result<Vec<u8>, ReadError> {
        Ok(read_regular(&Path::new("/etc").join(self.name()), 64 << 20)?.0)
    }

    fn entries(self) -> Result<Vec<(u32, Text)>, ReadError> {
        Ok(parse(&self.read()?))
    }

    pub fn names(self) -> BTreeMap<u32, Text> {
        // Reversed, so that the first of two names for one ID stays.
        self.entries().unwrap_or_default().into_iter().rev().collect()
    }

    pub fn id_of(self, name: &Text) -> Result<Option<u32>, ReadError> {
        if let Some(id) = number(name.bytes()) {
            return Ok(Some(id));
        }
        if let Some((id, _)) = self.entries()?.into_iter().find(|(_, entry)| entry == name) {
            return Ok(Some(id));
        }
        match self.other_source() {
            Some(service) => Err(ReadError::NotLocal { file: self.name().into(), service }),
            None => Ok(None),
        }
    }

    pub fn other_source(self) -> Option<Text> {
        let (switch, _) = read_regular(Path::new("/etc/nsswitch.conf"), 1 << 20).ok()?;
        let sources = super::proc_files::field(&switch, self.name())?.split('#').next()?;
        let has_records = || {
            ["/etc/userdb", "/run/userdb", "/usr/lib/userdb"]
                .iter()
                .any(|path| Path::new(path).exists())
        };
        let is_local = |source: &&str| match *source {
            "files" | "compat" => true,
            "systemd" => !has_records(),
            _ => source.starts_with('['),
        };
        sources.split_whitespace().find(|source| !is_local(source)).map(Text::from)
    }
}

pub struct User {
    pub name: Text,
    pub uid: u32,
    pub gid: u32,
    pub home: Text,
}

/// By name or by number.
pub fn user(wanted: &Text) -> Option<User> {
    rows(&Database::Users.read().ok()?).find_map(|row| match row[..] {
        [name, _, uid, gid, _, home, ..] if [name, uid].contains(&wanted.bytes()) => Some(User {
            name: name.into(),
            uid: number(uid)?,
            gid: number(gid)?,
            home: home.into(),
        }),
        _ => None,
    })
}

/// Those that list the user as a member.
pub fn groups_of(user: &Text) -> Vec<u32> {
    let file = Database::Groups.read().unwrap_or_default();
    let gid = |row: Vec<&[u8]>| {
        let mut members = row.get(3)?.split(|byte| *byte == b',');
        members.any(|member| member == user.bytes()).then(|| number(row[2]))?
    };
    rows(&file).filter_map(gid).collect()
}

fn rows(file: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    file.split(|byte| *byte == b'\n').map(|line| line.split(|byte| *byte == b':').collect())
}

fn parse(file: &[u8]) -> Vec<(u32, Text)> {
    rows(file).filter_map(|row| Some((number(row.get(2)?)?, row[0].into()))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_line_does_not_hide_the_next(damage in "[^:]{0,30}", name in "[a-z]{1,8}", uid: u32) {
            let file = format!("{damage}\n{name}:x:{uid}:0::/:/bin/sh\n");
            prop_assert_eq!(super::parse(file.as_bytes()), [(uid, name.into())]);
        }
    }
}
