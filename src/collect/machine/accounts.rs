//! Looks up users and groups in /etc/passwd and /etc/group.
//!
//! Where /etc/nsswitch.conf names another source, `getent` is asked for what the files lack. If it
//! does not answer, such a name is reported as unknown and not as missing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use super::getent;
use crate::collect::files::host_paths::read_regular;
use crate::collect::files::parse::{field_value, lines, parse_number};
use crate::host::{Machine, ReadError};
use crate::text::Text;

const ACCOUNT_FILE_LIMIT: u64 = 64 << 20;
const NSSWITCH_LIMIT: u64 = 1 << 20;
/// The directories from which the name service "systemd" takes static records.
const USERDB_DIRECTORIES: [&str; 3] = ["/etc/userdb", "/run/userdb", "/usr/lib/userdb"];

/// The UIDs that systemd gives out for DynamicUser=.
const DYNAMIC_UIDS: RangeInclusive<u32> = 61184..=65519;

/// One of the two files in /etc that list accounts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AccountFile {
    Passwd,
    Group,
}

impl AccountFile {
    /// Returns the file's name, which is also the name of its database in nsswitch.conf.
    fn name(self) -> &'static str {
        match self {
            Self::Passwd => "passwd",
            Self::Group => "group",
        }
    }

    fn read(self) -> Result<Vec<u8>, ReadError> {
        Ok(read_regular(&Path::new("/etc").join(self.name()), ACCOUNT_FILE_LIMIT)?.bytes)
    }

    /// Returns the name of each ID in the file, or nothing if the file cannot be read.
    pub fn names_by_id(self) -> BTreeMap<u32, Text> {
        // The entries are reversed so that the first of two names for one ID wins.
        parse_entries(&self.read().unwrap_or_default()).into_iter().rev().collect()
    }

    /// Returns the ID for a name or a number, or `None` if there is no such account. Fails if the
    /// file lacks the name, and another name service that may know it does not answer.
    pub fn find_id(self, name: &Text) -> Result<Option<u32>, ReadError> {
        if let Some(id) = parse_number(name.bytes()) {
            return Ok(Some(id));
        }
        let entries = parse_entries(&self.read()?);
        if let Some((id, _)) = entries.into_iter().find(|(_, entry)| entry == name) {
            return Ok(Some(id));
        }
        let Some(service) = self.other_name_service() else {
            return Ok(None);
        };
        let lines = getent::look_up(self.name(), std::slice::from_ref(name))
            .ok_or_else(|| ReadError::NotLocal { file: self.name().into(), service })?;
        Ok(lines.first().and_then(|line| Some(parse_entries(line.bytes()).first()?.0)))
    }

    /// Returns the lines that the other name services have for these names or IDs, as one file.
    fn ask_other_name_services(self, keys: &[Text]) -> Vec<u8> {
        let is_worth_asking = !keys.is_empty() && self.other_name_service().is_some();
        let lines = is_worth_asking.then(|| getent::look_up(self.name(), keys)).flatten();
        lines.iter().flatten().map(Text::bytes).collect::<Vec<_>>().join(&b'\n')
    }

    /// Returns the first service in nsswitch.conf, such as "sss", that may know more accounts than
    /// this file has.
    pub fn other_name_service(self) -> Option<Text> {
        let nsswitch = read_regular(Path::new("/etc/nsswitch.conf"), NSSWITCH_LIMIT).ok()?;
        let services = field_value(&nsswitch.bytes, self.name())?.split('#').next()?;
        services.split_whitespace().find(|service| may_add_accounts(service)).map(Text::from)
    }
}

fn may_add_accounts(service: &str) -> bool {
    match service {
        "files" | "compat" => false,
        "systemd" => USERDB_DIRECTORIES.iter().any(|path| Path::new(path).exists()),
        // A word in brackets is an action, such as [NOTFOUND=return].
        _ => !service.starts_with('['),
    }
}

/// A line of /etc/passwd.
pub struct PasswdEntry {
    pub name: Text,
    pub uid: u32,
    pub gid: u32,
    pub home: Text,
}

/// Adds to the machine's users those of these UIDs that /etc/passwd lacks.
pub fn learn_uids(machine: &mut Machine, uids: impl IntoIterator<Item = u32>) {
    let mut keys = BTreeSet::new();
    for uid in uids {
        // systemd gives a dynamic UID to one service after another, and links it to the name.
        if DYNAMIC_UIDS.contains(&uid)
            && let Ok(name) = std::fs::read_link(format!("/run/systemd/dynamic-uid/direct:{uid}"))
        {
            Arc::make_mut(&mut machine.users).insert(uid, name.as_path().into());
        } else if !machine.users.contains_key(&uid) {
            keys.insert(Text::from(uid.to_string()));
        }
    }
    learn_users(machine, &Vec::from_iter(keys));
}

/// Adds to the machine's users the one with this name, if a name service knows it. The user keeps
/// the name as it is spelled here.
pub fn learn_user_name(machine: &mut Machine, name: &Text) {
    if machine.uid_of(name.as_str()).is_none()
        && parse_number::<u32>(name.bytes()).is_none()
        && let Some(user) = find_user(name)
    {
        Arc::make_mut(&mut machine.users).entry(user.uid).or_insert_with(|| name.clone());
    }
}

fn learn_users(machine: &mut Machine, keys: &[Text]) {
    for (uid, name) in parse_entries(&AccountFile::Passwd.ask_other_name_services(keys)) {
        Arc::make_mut(&mut machine.users).insert(uid, name);
    }
}

/// Finds a user by name or by number.
pub fn find_user(name_or_uid: &Text) -> Option<PasswdEntry> {
    let is_wanted = |name: &[u8], uid: &[u8]| [name, uid].contains(&name_or_uid.bytes());
    find_user_in(&AccountFile::Passwd.read().ok()?, is_wanted).or_else(|| {
        let answer = AccountFile::Passwd.ask_other_name_services(std::slice::from_ref(name_or_uid));
        find_user_in(&answer, |_, _| true)
    })
}

fn find_user_in(file: &[u8], is_wanted: impl Fn(&[u8], &[u8]) -> bool) -> Option<PasswdEntry> {
    rows(file).find_map(|row| match row[..] {
        [name, _, uid, gid, _, home, ..] if is_wanted(name, uid) => Some(PasswdEntry {
            name: name.into(),
            uid: parse_number(uid)?,
            gid: parse_number(gid)?,
            home: home.into(),
        }),
        _ => None,
    })
}

/// Returns the IDs of the groups in /etc/group that list the user as a member.
pub fn supplementary_groups(user: &Text) -> Vec<u32> {
    let mut gids = Vec::new();
    for row in rows(&AccountFile::Group.read().unwrap_or_default()) {
        if let [_, _, gid, members, ..] = row[..]
            && members.split(|byte| *byte == b',').any(|member| member == user.bytes())
        {
            gids.extend(parse_number::<u32>(gid));
        }
    }
    gids
}

fn rows(file: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    lines(file).map(|line| line.split(|byte| *byte == b':').collect())
}

/// Returns the ID and the name of each line. Both files have them in the same columns.
fn parse_entries(file: &[u8]) -> Vec<(u32, Text)> {
    rows(file).filter_map(|row| Some((parse_number(row.get(2)?)?, row[0].into()))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_line_does_not_hide_the_next(damage in "[^:]{0,30}", name in "[a-z]{1,8}", uid: u32) {
            let file = format!("{damage}\n{name}:x:{uid}:0::/:/bin/sh\n");
            prop_assert_eq!(super::parse_entries(file.as_bytes()), [(uid, name.into())]);
        }
    }
}
