//! Completes a service's `Setup`, which describes how systemd prepares the service's processes.
//! This file adds what systemd looks up only when it starts the service: the user's IDs and home,
//! the directories in PATH, and the paths that depend on a variable.
//!
//! A missing account or environment file is no error here, because the checks of a unit's `Start`
//! report those.

use std::collections::BTreeMap;

use crate::collect::blocking::read_each;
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
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Returns the complete setups for a batch of units, in the same order.
pub fn complete_setups(
    systemd: &mut Systemd,
    declared: &[Fact<DeclaredSetup>],
) -> Result<Vec<Fact<Setup>>, BusError> {
    let manager = systemd.manager;
    let managers_path = assignment_in(&systemd.environment()?, "PATH");
    let keys = declared.iter().map(|fact| {
        let declared = fact.get();
        let files = declared.map(|declared| declared.environment_files.clone());
        (files.unwrap_or_default(), declared.map(needed_variables).unwrap_or_default())
    });
    let from_files = read_each("environment file", keys.collect(), move |(files, names)| {
        read_variables(manager, files, names)
    });

    let setups = declared.iter().zip(from_files).map(|(fact, (_, from_files))| {
        fact.map(|declared| {
            let mut setup = declared.setup.clone();
            let from_files = from_files.unwrap_or(Err(ReadError::Blocked));
            // An environment file overrides Environment=.
            let value_of = |name: &str| {
                let in_file = from_files.as_ref().ok().and_then(|values| values.get(name));
                in_file.cloned().or_else(|| assignment_in(&declared.environment, name))
            };
            // A file that cannot be read may set any variable.
            setup.has_library_path = from_files.is_err() || value_of(LIBRARY_PATH).is_some();
            setup.environment_path = match &from_files {
                Ok(_) => {
                    setup.expanded_paths = expand_paths(declared, value_of);
                    path_directories(declared, value_of("PATH"), managers_path.as_ref()).into()
                }
                Err(why) => Fact::failed(why.clone()),
            };
            add_user(manager, declared, &mut setup);
            setup
        })
    });
    Ok(setups.collect())
}

/// Returns each argument of ExecStart= that has the form `${NAME}/REST`, with the name and the
/// rest.
fn paths_with_variable(declared: &DeclaredSetup) -> impl Iterator<Item = (&Text, &str, &str)> {
    declared.exec_start.iter().flat_map(|exec| &exec.args).filter_map(|argument| {
        let (name, rest) = argument.as_str().strip_prefix("${")?.split_once("}/")?;
        Some((argument, name, rest))
    })
}

fn needed_variables(declared: &DeclaredSetup) -> Vec<String> {
    let names = paths_with_variable(declared).map(|(_, name, _)| name);
    names.chain(["PATH", LIBRARY_PATH]).map(String::from).collect()
}

/// Returns the arguments that begin with a variable and expand to an absolute path.
fn expand_paths(
    declared: &DeclaredSetup,
    value_of: impl Fn(&str) -> Option<Text>,
) -> Vec<(Text, Text)> {
    let expanded = paths_with_variable(declared).filter_map(|(argument, name, rest)| {
        let directory = value_of(name).filter(|value| value.path().is_absolute())?;
        Some((argument.clone(), directory.path().join(rest).as_path().into()))
    });
    expanded.collect()
}

/// Returns the last value that these `NAME=value` lines give to the variable.
fn assignment_in(lines: &[Text], name: &str) -> Option<Text> {
    let mut values = lines.iter().filter_map(|line| line.bytes().strip_prefix(name.as_bytes()));
    values.rfind(|rest| rest.starts_with(b"=")).map(|rest| rest[1..].into())
}

/// Returns the last value that any of the environment files gives to each of the variables.
fn read_variables(
    manager: Manager,
    files: &[Text],
    names: &[String],
) -> Result<BTreeMap<String, Text>, ReadError> {
    let mut values = BTreeMap::new();
    for file in files {
        let file = with_rights_of(manager.uid(), || {
            read_regular(&on_host(file.path()), ENVIRONMENT_FILE_LIMIT)
        });
        let Some(file) = if_present(file)? else { continue };
        for name in names {
            if let Some(value) = assigned_value(&file.bytes, name) {
                let value = Text::from(value).as_str().trim_matches(['"', '\'']).into();
                values.insert(name.clone(), value);
            }
        }
    }
    Ok(values)
}

/// Returns the directories in the service's PATH. The first of these decides: the service's own
/// variable, ExecSearchPath=, and the manager's PATH.
fn path_directories(
    declared: &DeclaredSetup,
    services_path: Option<Text>,
    managers_path: Option<&Text>,
) -> Result<Vec<Text>, ReadError> {
    if services_path.is_none() && !declared.setup.exec_search_path.is_empty() {
        return Ok(declared.setup.exec_search_path.clone());
    }
    let path = services_path.or_else(|| managers_path.cloned()).ok_or(ReadError::Unsupported)?;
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
