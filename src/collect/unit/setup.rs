//! Completes a service's `Setup`, which describes how systemd prepares the service's processes.
//! This file adds what systemd looks up only when it starts the service: the user's IDs and home,
//! and the directories in PATH.
//!
//! A missing account or environment file is no error here, because the checks of a unit's `Start`
//! report those.

use crate::collect::blocking::{into_fact, read_each};
use crate::collect::files::host_paths::{if_present, on_host, read_regular, with_rights_of};
use crate::collect::files::parse::assigned_value;
use crate::collect::machine::accounts::{AccountFile, find_user, supplementary_groups};
use crate::host::{Credentials, Fact, Manager, ReadError, Setup};
use crate::systemd::{BusError, DeclaredSetup, Systemd};
use crate::text::Text;

/// The first UID of systemd's range for DynamicUser=. It stands for any dynamic user, because such
/// a user owns none of the files that a start needs.
const DYNAMIC_UID: u32 = 61184;
const ENVIRONMENT_FILE_LIMIT: u64 = 1 << 20;

/// Returns the complete setups for a batch of units, in the same order.
pub fn complete_setups(
    systemd: &mut Systemd,
    declared: &[Fact<DeclaredSetup>],
) -> Result<Vec<Fact<Setup>>, BusError> {
    let manager = systemd.manager;
    let managers_path = (systemd.environment()?.iter())
        .find_map(|line| line.bytes().strip_prefix(b"PATH=").map(Text::from));
    let file_lists = declared.iter().map(|fact| {
        fact.get().map(|declared| declared.environment_files.clone()).unwrap_or_default()
    });
    let paths_from_files = read_each("environment file", file_lists.collect(), move |files| {
        read_path_variable(manager, files)
    });

    let setups = declared.iter().zip(paths_from_files).map(|(fact, (_, from_files))| {
        fact.map(|declared| {
            let mut setup = declared.setup.clone();
            setup.environment_path = into_fact(
                from_files.map(|path| path_directories(declared, path?, managers_path.as_ref())),
            );
            add_user(manager, declared, &mut setup);
            setup
        })
    });
    Ok(setups.collect())
}

/// Returns the last value that any of the environment files gives to PATH.
fn read_path_variable(manager: Manager, files: &[Text]) -> Result<Option<Text>, ReadError> {
    let mut path = None;
    for file in files {
        let file = with_rights_of(manager.uid(), || {
            read_regular(&on_host(file.path()), ENVIRONMENT_FILE_LIMIT)
        });
        if let Some(file) = if_present(file)?
            && let Some(value) = assigned_value(&file.bytes, "PATH")
        {
            path = Some(Text::from(value).as_str().trim_matches(['"', '\'']).into());
        }
    }
    Ok(path)
}

/// Returns the directories in the service's PATH. The first of these decides: an environment file,
/// Environment=, ExecSearchPath=, and the manager's own PATH.
fn path_directories(
    declared: &DeclaredSetup,
    from_files: Option<Text>,
    managers_path: Option<&Text>,
) -> Result<Vec<Text>, ReadError> {
    let services_path = from_files.or_else(|| declared.path_variable.clone());
    if services_path.is_none() && !declared.setup.exec_search_path.is_empty() {
        return Ok(declared.setup.exec_search_path.clone());
    }
    let path = services_path.as_ref().or(managers_path).ok_or(ReadError::Unsupported)?;
    Ok(path.bytes().split(|byte| *byte == b':').map(Text::from).collect())
}

/// Fills in the home that the service works in, and the credentials with which it opens files. A
/// service gets no credentials if it may open any file, as root may, or if its account is unknown.
fn add_user(manager: Manager, declared: &DeclaredSetup, setup: &mut Setup) {
    // Without User=, a service of a user's manager runs as that user.
    let user = declared.user.clone().or_else(|| manager.uid().map(|uid| uid.to_string().into()));
    let account = match user {
        Some(user) => find_user(&user),
        None if declared.is_dynamic_user => None,
        // The service runs as root, of whom only the home can matter.
        None if declared.works_in_home => find_user(&"0".into()),
        None => return,
    };
    if declared.works_in_home {
        setup.working_home = account.as_ref().map(|account| account.home.clone());
    }

    let mut groups: Vec<u32> = declared.supplementary_groups.iter().filter_map(find_gid).collect();
    groups.extend(match &declared.group {
        Some(group) => find_gid(group),
        None => account.as_ref().map(|account| account.gid),
    });
    let (name, uid) = match account {
        Some(account) => (account.name, account.uid),
        None if declared.is_dynamic_user => ("its dynamic user".into(), DYNAMIC_UID),
        None => return,
    };
    groups.extend(supplementary_groups(&name));
    if uid != 0 && !declared.overrides_permissions {
        // Another name service or a PAM module may add groups that /etc/group does not show.
        let has_every_group = AccountFile::Group.other_name_service().is_none() && !setup.uses_pam;
        setup.user = Some(Credentials { name, uid, groups, has_every_group });
    }
}

fn find_gid(group: &Text) -> Option<u32> {
    AccountFile::Group.find_id(group).ok().flatten()
}
