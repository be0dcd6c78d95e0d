//! What systemd looks up only when it starts a service: its user, and its PATH.

use super::accounts::{self, Database};
use super::guard::{fact_of, read_each};
use super::paths::{assignment, if_present, on_host, read_regular, with_rights_of};
use crate::host::{Credentials, Fact, Manager, ReadError, Setup};
use crate::systemd::{BusError, DeclaredSetup, Systemd};
use crate::text::Text;

/// The first that systemd gives to a DynamicUser=. It owns none of the files that a start needs.
const DYNAMIC_UID: u32 = 61184;

pub fn finish(
    systemd: &mut Systemd,
    declared: &[Fact<DeclaredSetup>],
) -> Result<Vec<Fact<Setup>>, BusError> {
    let manager = systemd.manager;
    let inherited = systemd
        .environment()?
        .iter()
        .find_map(|line| line.bytes().strip_prefix(b"PATH=").map(Text::from));
    let files = declared
        .iter()
        .map(|fact| fact.get().map(|found| found.environment_files.clone()).unwrap_or_default());
    let paths =
        read_each("environment file", files.collect(), move |(): &mut (), files: &Vec<Text>| {
            path_in(manager, files)
        });
    let finished = declared.iter().zip(paths).map(|(fact, (_, from_files))| {
        fact.map(|declared| {
            let mut setup = declared.setup.clone();
            let directories = |from_files: Option<Text>| match from_files
                .or_else(|| declared.path.clone())
            {
                None if !setup.exec_search_path.is_empty() => Ok(setup.exec_search_path.clone()),
                path => {
                    let path = path.or_else(|| inherited.clone()).ok_or(ReadError::Unsupported)?;
                    Ok(path.bytes().split(|byte| *byte == b':').map(Text::from).collect())
                }
            };
            setup.environment_path =
                fact_of::<_, ReadError>(from_files.map(|path| directories(path?)));
            add_user(manager, declared, &mut setup);
            setup
        })
    });
    Ok(finished.collect())
}

/// A file that is gone is for another check to report.
fn path_in(manager: Manager, files: &[Text]) -> Result<Option<Text>, ReadError> {
    let mut path = None;
    for file in files {
        let text = if_present(with_rights_of(manager.uid(), || {
            read_regular(&on_host(file.path()), 1 << 20)
        }))?;
        let value = text.as_ref().and_then(|(text, _)| assignment(text, "PATH")).map(Text::from);
        path = value.map(|value| value.keyword().trim_matches(['"', '\'']).into()).or(path);
    }
    Ok(path)
}

/// An account that cannot be found is for another check to report.
fn add_user(manager: Manager, declared: &DeclaredSetup, setup: &mut Setup) {
    let name = declared.user.clone().or_else(|| manager.uid().map(|uid| uid.to_string().into()));
    if name.is_none() && !declared.works_in_home && !declared.is_dynamic_user {
        return;
    }
    let account = accounts::user(&name.clone().unwrap_or_else(|| "0".into()))
        .filter(|_| name.is_some() || !declared.is_dynamic_user);
    setup.working_home =
        account.as_ref().filter(|_| declared.works_in_home).map(|account| account.home.clone());
    let gid_of = |group: &Text| Database::Groups.id_of(group).ok().flatten();
    let mut groups: Vec<u32> = declared.supplementary_groups.iter().filter_map(gid_of).collect();
    groups.extend(
        declared.group.as_ref().map_or(account.as_ref().map(|account| account.gid), gid_of),
    );
    let (name, uid) = match account {
        Some(account) => (account.name, account.uid),
        None if declared.is_dynamic_user => ("its dynamic user".into(), DYNAMIC_UID),
        None => return,
    };
    groups.extend(accounts::groups_of(&name));
    setup.user = (uid != 0 && !declared.overrides_permissions).then(|| Credentials {
        name,
        uid,
        groups,
        has_every_group: Database::Groups.other_source().is_none() && !setup.uses_pam,
    });
}
