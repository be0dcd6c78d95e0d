//! The security warnings of `unitscope promote`, which turns a daemon that runs inside some other
//! unit into a service of its own.
//!
//! Whoever started the daemon chose its command. The service must not run that command with more
//! rights than that user had, nor run as root any code that another user can replace. Each way in
//! which it would gives a finding (a warning) with the code `more-rights`.
//!
//! In a `ServiceDraft`, `uid` is the user of the future service, and `exec_context.uid` that of the
//! process.

use crate::actions::common::ports::Ports;
use crate::host::program::{ProgramSource, is_interpreter_binary, program_source};
use crate::host::{FileInfo, Permissions, UnitId, UnitKind, outlasts_reboot};
use crate::impact::findings::action_codes::MORE_RIGHTS;
use crate::output::finding::Finding;
use crate::query::{Inquiry, rights};
use crate::service_file::command::MAX_ARGUMENTS;
use crate::service_file::draft::ServiceDraft;
use crate::text::{Text, words};

/// The options after which an interpreter, such as java, perl or ruby, takes places to load code
/// from.
const CODE_OPTIONS: [&str; 6] = ["-cp", "-classpath", "--class-path", "--module-path", "-I", "-r"];
/// The endings of the files that a daemon writes, and takes no instructions from.
const OUTPUT_FILE_ENDINGS: [&str; 7] = [".pid", ".log", ".out", ".err", ".lock", ".sock", ".db"];
/// The longest part of an argument that is taken for a path.
const MAX_PATH_LENGTH: usize = 255;
/// The mode bit that lets every user write.
const WORLD_WRITABLE: u32 = 0o002;

/// A file or directory that decides what the service runs.
struct CodeSource {
    /// What the path is to the service, as a message names it, such as "its script".
    role: String,
    path: Text,
}

/// Returns a clause for each sign that a daemon which does not run as root was started as root.
pub fn signs_of_dropped_root(draft: &ServiceDraft, ports: &Ports) -> Vec<String> {
    let exec_context = draft.exec_context;
    let mut signs = Vec::new();
    if exec_context.uid == 0 {
        return signs;
    }
    if let Some(port) = ports.fixed.iter().find(|port| **port < exec_context.lowest_bindable_port) {
        signs.push(format!("it holds port {port}"));
    }
    if exec_context.is_undumpable || exec_context.is_setid {
        signs.push("it has changed its user since its program started".into());
    }
    if let Some(root) = &exec_context.root_directory {
        signs.push(format!("it has changed its root to {root}"));
    }
    signs
}

/// Returns a finding for each way in which the service would gain rights. `has_dropped_root` says
/// that the process shows signs of a start as root.
pub fn gained_rights(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    has_dropped_root: bool,
) -> Vec<Finding> {
    let findings = [
        more_groups(inquiry, draft),
        another_users_rights(inquiry, draft, has_dropped_root),
        replaceable_code(inquiry, draft),
    ];
    findings.into_iter().flatten().collect()
}

/// Returns a finding if the daemon's user has groups that the process lacks, since systemd gives a
/// service all the groups of its user.
fn more_groups(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    let machine = &inquiry.host.machine;
    let added: Vec<String> = draft
        .exec_context
        .missing_groups()
        .into_iter()
        .map(|gid| machine.group_name(gid))
        .collect();
    if draft.uid != draft.exec_context.uid || added.is_empty() {
        return None;
    }
    let user = machine.user_name(draft.uid);
    let label = inquiry.label(draft.pid);
    let message =
        format!("A service of {user} is in the group {}, and {label} is not.", words::list(&added));
    let advice = "Go ahead only if it may have those groups, or choose another user with --as.";
    Some(draft.finding(MORE_RIGHTS, message, advice))
}

/// Returns a finding if whoever chose the daemon's command may not have the rights of the service's
/// user.
fn another_users_rights(
    inquiry: &Inquiry,
    draft: &ServiceDraft,
    has_dropped_root: bool,
) -> Option<Finding> {
    let exec_context = draft.exec_context;
    let machine = &inquiry.host.machine;
    let label = inquiry.label(draft.pid);
    let current_user = machine.user_name(exec_context.uid);
    let service_user = machine.user_name(draft.uid);
    let starting_uid = exec_context.ids_at_exec.map(|(uid, _)| uid);
    // The units in which the process may have been started, before any move by unitscope.
    let origins = rights::original_units(inquiry, draft.pid);
    // The first of those units that is not known to be root's.
    let doubtful_origin = origins.iter().find(|unit| belongs_to_root(inquiry, unit) != Some(true));

    let message = if exec_context.has_setid_rights()
        && (draft.uid == exec_context.uid || Some(draft.uid) != starting_uid)
    {
        // The service would start with rights that the starter got only from a setuid program.
        let starter =
            starting_uid.map_or_else(|| "another user".into(), |uid| machine.user_name(uid));
        format!(
            "{label} was started by {starter}, and has other rights only through a setuid or \
             setgid program. Its service would have the rights of {service_user} from the start."
        )
    } else if draft.uid == 0 && exec_context.uid == 0 {
        // An administrator starts root's daemons with sudo, so a login proves nothing against a
        // process that is root already. Only another user's service does.
        let service = origins.iter().find(|unit| {
            belongs_to_root(inquiry, unit) == Some(false) && unit.kind() == UnitKind::Service
        })?;
        format!(
            "{label} runs as root, but {service} does not, so another user has chosen its command."
        )
    } else if draft.uid == exec_context.uid || exec_context.uid == 0 {
        // The service keeps the process's user, or has fewer rights than root has now.
        return None;
    } else if draft.uid != 0 || !has_dropped_root || starting_uid != Some(0) {
        format!(
            "{label} runs as {current_user}, and nothing shows that it ever had the rights of \
             {service_user}."
        )
    } else {
        // The daemon was started as root and gave root up. A service as root gains nothing,
        // provided that the daemon comes from one of root's units.
        let origin = doubtful_origin?;
        format!(
            "{label} runs as {current_user}, and comes from {origin}, which is not known to be \
             root's."
        )
    };
    let advice = format!(
        "Whoever started it chose its arguments and its environment. Go ahead only if you trust \
         them with the rights of {service_user}."
    );
    Some(draft.finding(MORE_RIGHTS, message, &advice))
}

/// Returns whether a unit belongs to root, or `None` if that is unknown.
fn belongs_to_root(inquiry: &Inquiry, unit: &UnitId) -> Option<bool> {
    inquiry.ignoring_gaps(|| rights::runs_as_root(inquiry, unit))
}

/// Returns a finding if the service would run as root, and another user can change what it runs.
fn replaceable_code(inquiry: &Inquiry, draft: &ServiceDraft) -> Option<Finding> {
    if draft.uid != 0 {
        return None;
    }
    // Every path is asked for, although only the first is reported, so that one round of reading
    // serves them all.
    let replaceable: Vec<(String, Text)> = code_sources(inquiry, draft)
        .into_iter()
        .filter_map(|source| Some((source.role, first_user_writable_part(inquiry, &source.path)?)))
        .collect();
    let (role, part) = replaceable.first()?;
    let message = format!(
        "The service would run as root at every boot, and a user other than root can change \
         {role} through {part}."
    );
    let advice = format!(
        "Put that where only root can write, or choose a user for {} with --as.",
        inquiry.label(draft.pid)
    );
    Some(draft.finding(MORE_RIGHTS, message, &advice))
}

/// Returns what is known of a file, or `None` if the file does not exist or cannot be read. A user
/// who is not root only looks at the plan, so a lack of permission does not make it incomplete.
fn file_info<'h>(inquiry: &Inquiry<'h>, path: &Text) -> Option<&'h FileInfo> {
    inquiry.ignoring_permission_gaps(|| inquiry.file(path))?.as_ref()
}

/// Returns the files and directories that decide what the service runs.
fn code_sources(inquiry: &Inquiry, draft: &ServiceDraft) -> Vec<CodeSource> {
    let command = &draft.command;
    let interpreter =
        file_info(inquiry, &command.program).and_then(|program| program.interpreter.as_ref());
    let is_interpreted = interpreter.is_some() || is_interpreter_binary(command.program.bytes());

    let mut sources =
        vec![CodeSource { role: "its program".into(), path: command.program.clone() }];
    if let Some(interpreter) = interpreter {
        let path = command.absolute_path(interpreter.bytes());
        sources.push(CodeSource { role: "its interpreter".into(), path });
    }

    let args: Vec<&[u8]> = command.args.iter().take(MAX_ARGUMENTS).map(Text::bytes).collect();
    match program_source(&args) {
        ProgramSource::Script(script) => sources
            .push(CodeSource { role: "its script".into(), path: command.absolute_path(script) }),
        ProgramSource::Module(_) | ProgramSource::InlineCode => sources.push(CodeSource {
            role: "the code in its directory".into(),
            path: command.directory.clone(),
        }),
        ProgramSource::Executable => {}
    }
    for (previous, arg) in args.iter().zip(args.iter().skip(1)) {
        let names_code =
            is_interpreted && CODE_OPTIONS.iter().any(|option| option.as_bytes() == *previous);
        for word in possible_paths(arg) {
            let path = command.absolute_path(word);
            if names_code || may_be_input_file(inquiry, word, &path) {
                sources.push(CodeSource { role: "a file that its arguments name".into(), path });
            }
        }
    }

    for (name, place) in &draft.exec_context.search_paths {
        // Only an interpreter loads code from its user's home directory.
        if is_interpreted || name.as_str() != "HOME" {
            let role = format!("what its variable {name} names");
            sources.push(CodeSource { role, path: command.absolute_path(place.bytes()) });
        }
    }
    sources
}

/// Returns the parts of an argument that could be paths, as in `--config=FILE` or `A:B`, and then
/// the whole argument.
fn possible_paths(arg: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parts = arg.split(|byte| b"=:, ".contains(byte)).chain([arg]);
    parts.filter(|part| !part.is_empty() && part.len() <= MAX_PATH_LENGTH)
}

/// Returns whether a word of an argument, which resolves to `path`, names an existing file that the
/// daemon may take instructions from.
fn may_be_input_file(inquiry: &Inquiry, word: &[u8], path: &Text) -> bool {
    !OUTPUT_FILE_ENDINGS.iter().any(|ending| word.ends_with(ending.as_bytes()))
        && !path.path().starts_with("/dev")
        && file_info(inquiry, path).is_some_and(|file| !file.is_directory)
}

/// Returns the first place through which a user other than root can change a file. The places are
/// the file, the directories above it, and the same for each symbolic link on the way.
fn first_user_writable_part(inquiry: &Inquiry, path: &Text) -> Option<Text> {
    let linked_paths = path
        .path()
        .ancestors()
        .filter_map(|ancestor| file_info(inquiry, &ancestor.into()))
        .flat_map(|file| file.real_path.iter().chain(&file.link_directories));
    // The search goes on after the first match, so that one round of reading serves every place.
    let mut first = None;
    for start in std::iter::once(path).chain(linked_paths) {
        let mut child_exists = false;
        for part in start.path().ancestors().map(Text::from) {
            let permissions = file_info(inquiry, &part).and_then(|file| file.permissions.as_ref());
            if permissions
                .is_some_and(|permissions| is_user_writable(&part, permissions, child_exists))
            {
                first.get_or_insert(part);
            }
            child_exists = permissions.is_some();
        }
    }
    first
}

/// Returns whether a user other than root can change a file or directory. `child_exists` says that
/// the directory already holds the next part of the path: a sticky directory protects such an
/// entry, unless a reboot or a clean-up frees the name.
fn is_user_writable(path: &Text, permissions: &Permissions, child_exists: bool) -> bool {
    // Root's own group is trusted like root.
    let is_for_roots_group = permissions.owner == 0
        && permissions.group == 0
        && permissions.mode & WORLD_WRITABLE == 0
        && permissions.acl_groups.is_empty();
    // /var/tmp outlasts a reboot, but old entries in it are cleaned up.
    let keeps_entries = outlasts_reboot(path) && !path.path().starts_with("/var/tmp");
    let is_safely_sticky = permissions.is_root_owned_and_sticky() && child_exists && keeps_entries;
    !(permissions.is_writable_only_by_root() || is_for_roots_group || is_safely_sticky)
}
