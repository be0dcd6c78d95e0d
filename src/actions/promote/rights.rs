//! The rights that a daemon's service would have, and that the process or its user does not have now.

use std::path::{Path, PathBuf};

use super::service_file::ServiceDraft;
use crate::host::program::{Runs, is_host_of_programs, runs};
use crate::host::{FileInfo, Permissions, UnitKind, outlasts_a_reboot};
use crate::output::finding::{Code, Finding};
use crate::query::Inquiry;
use crate::query::rights;
use crate::text::{Text, words};

/// The options after which an interpreter takes a list of places to load code from.
const CODE_OPTIONS: [&str; 6] = ["-cp", "-classpath", "--class-path", "--module-path", "-I", "-r"];
/// The endings of files that a daemon writes and does not obey.
const WRITTEN: [&str; 7] = [".pid", ".log", ".out", ".err", ".lock", ".sock", ".db"];
const ARGUMENT_LIMIT: usize = 200;

/// `has_dropped_root` says that the process shows signs of a start as root.
pub fn gained(inquiry: &Inquiry, draft: &ServiceDraft, has_dropped_root: bool) -> Vec<Finding> {
    let gains = [
        more_groups(inquiry, draft),
        another_users_rights(inquiry, draft, has_dropped_root),
        replaceable_code(inquiry, draft),
    ];
    let finding = |(message, advice): Gain| {
        Finding::new(Code::MoreRights, draft.unit, message).pids([draft.pid]).advice(advice)
    };
    gains.into_iter().flatten().map(finding).collect()
}

/// What is gained, and the advice.
type Gain = (String, String);

fn more_groups(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Gain> {
    let machine = &inquiry.host.machine;
    let added: Vec<String> =
        draft.launch.missing_groups().into_iter().map(|gid| machine.group_name(gid)).collect();
    (draft.uid == draft.launch.uid && !added.is_empty()).then(|| {
        let (user, label) = (machine.user_name(draft.uid), inquiry.label(draft.pid));
        (
            format!(
                "A service of {user} is in the group {}, and {label} is not.",
                words::list(&added)
            ),
            "Go ahead only if it may have those groups, or choose another user with --as.".into(),
        )
    })
}

fn another_users_rights(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    has_dropped_root: bool,
) -> Option<Gain> {
    let (launch, machine, label) = (draft.launch, &inquiry.host.machine, inquiry.label(draft.pid));
    let (own, new) = (machine.user_name(launch.uid), machine.user_name(draft.uid));
    let first_uid = launch.first_ids.map(|(uid, _)| uid);
    let homes = rights::first_homes(inquiry, draft.pid);
    let foreign_home = homes
        .iter()
        .find(|home| inquiry.optional(|| rights::belongs_to_root(inquiry, home)) != Some(true));
    // An administrator starts root's daemons with sudo, so a login proves nothing against a process that is root already.
    let is_a_users_service = |home: &&&_| {
        inquiry.optional(|| rights::belongs_to_root(inquiry, home)) == Some(false)
            && home.kind() == UnitKind::Service
    };
    let message = if launch.has_borrowed_rights()
        && (draft.uid == launch.uid || Some(draft.uid) != first_uid)
    {
        let starter = first_uid.map_or_else(|| "another user".into(), |uid| machine.user_name(uid));
        format!(
            "{label} was started by {starter}, and has other rights only through a setuid or setgid program. Its service would have the rights of {new} from the start."
        )
    } else if draft.uid == 0 && launch.uid == 0 {
        let home = homes.iter().find(is_a_users_service)?;
        format!(
            "{label} runs as root, but {home} does not, so another user has chosen its command."
        )
    } else if draft.uid == launch.uid || launch.uid == 0 {
        return None;
    } else if draft.uid != 0 || !has_dropped_root || first_uid != Some(0) {
        format!("{label} runs as {own}, and nothing shows that it ever had the rights of {new}.")
    } else {
        format!(
            "{label} runs as {own}, and comes from {}, which is not known to be root's.",
            foreign_home?
        )
    };
    let advice = format!(
        "Whoever started it chose its arguments and its environment. Go ahead only if you trust them with the rights of {new}."
    );
    Some((message, advice))
}

fn replaceable_code(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Gain> {
    if draft.uid != 0 {
        return None;
    }
    let open =
        |(what, path): (String, Text)| Some((what, part_that_a_user_can_change(inquiry, &path)?));
    // Every path is asked for before any is judged, so that one round reads them all.
    let found: Vec<(String, Text)> = code_of(inquiry, draft).into_iter().filter_map(open).collect();
    let (what, part) = found.first()?;
    Some((
        format!(
            "The service would run as root at every boot, and a user other than root can change {what} through {part}."
        ),
        format!(
            "Put that where only root can write, or choose a user for {} with --as.",
            inquiry.label(draft.pid)
        ),
    ))
}

fn file<'h>(inquiry: &Inquiry<'h>, path: &Text) -> Option<&'h FileInfo> {
    inquiry.if_permitted(|| inquiry.file(path))?.as_ref()
}

/// The files and directories that decide what the service runs, each with the words for it.
fn code_of(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<(String, Text)> {
    let command = &draft.command;
    let whole = |path: &[u8]| -> Text {
        let path: PathBuf =
            command.directory.path().join(Text::from(path).path()).components().collect();
        path.as_path().into()
    };
    let interpreter =
        file(inquiry, &command.program).and_then(|program| program.interpreter.clone());
    let is_interpreted = interpreter.is_some() || is_host_of_programs(command.program.bytes());
    let mut code = vec![("its program".to_owned(), command.program.clone())];
    code.extend(interpreter.map(|path| ("its interpreter".into(), whole(path.bytes()))));

    let args: Vec<&[u8]> = command.args.iter().take(ARGUMENT_LIMIT).map(Text::bytes).collect();
    match runs(&args) {
        Runs::Script(script) => code.push(("its script".into(), whole(script))),
        Runs::Module(_) | Runs::InlineCode => {
            code.push(("the code in its directory".into(), command.directory.clone()));
        }
        Runs::Itself => {}
    }
    for pair in args.windows(2) {
        let names_code =
            is_interpreted && CODE_OPTIONS.iter().any(|option| option.as_bytes() == pair[0]);
        for part in pair[1]
            .split(|byte| b"=:, ".contains(byte))
            .chain([pair[1]])
            .filter(|part| !part.is_empty() && part.len() < 256)
        {
            let path = whole(part);
            let is_obeyed = || {
                !WRITTEN.iter().any(|ending| part.ends_with(ending.as_bytes()))
                    && !path.path().starts_with("/dev")
                    && file(inquiry, &path).is_some_and(|found| !found.is_directory)
            };
            if names_code || is_obeyed() {
                code.push(("a file that its arguments name".into(), path));
            }
        }
    }
    // An interpreter also loads code from its user's home directory.
    let searched = draft
        .launch
        .search_paths
        .iter()
        .filter(|(name, _)| is_interpreted || name.keyword() != "HOME");
    code.extend(
        searched
            .map(|(name, place)| (format!("what its variable {name} names"), whole(place.bytes()))),
    );
    code
}

/// The first of the file, the directories above it, and those above each link on the way, that is not root's alone.
fn part_that_a_user_can_change(inquiry: &Inquiry, path: &Text) -> Option<Text> {
    let on_the_way = |part: &Path| {
        let found = file(inquiry, &part.into());
        found.into_iter().flat_map(|found| found.real_path.iter().chain(&found.link_directories))
    };
    let mut open = Vec::new();
    for end in std::iter::once(path).chain(path.path().ancestors().flat_map(on_the_way)) {
        let mut holds_the_next_part = false;
        for part in end.path().ancestors().map(Text::from) {
            let permissions = file(inquiry, &part).and_then(|found| found.permissions.as_ref());
            if permissions.is_some_and(|found| is_open(&part, found, holds_the_next_part)) {
                open.push(part);
            }
            holds_the_next_part = permissions.is_some();
        }
    }
    open.into_iter().next()
}

/// A sticky directory protects an entry that it already holds, unless a reboot or a clean-up frees the name.
fn is_open(path: &Text, permissions: &Permissions, holds_the_next_part: bool) -> bool {
    let is_for_roots_group = permissions.owner == 0
        && permissions.group == 0
        && permissions.mode & 0o002 == 0
        && permissions.acl_groups.is_empty();
    let keeps_its_entries = outlasts_a_reboot(path) && !path.path().starts_with("/var/tmp");
    let is_safely_sticky =
        permissions.is_roots_and_sticky() && holds_the_next_part && keeps_its_entries;
    !(permissions.is_roots_alone() || is_for_roots_group || is_safely_sticky)
}
