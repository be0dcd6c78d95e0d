//! Checks the accounts and paths that systemd needs for a unit's start before it runs any command.
//!
//! A problem is an "obstacle" if the start is certain to fail, and a "doubt" if it may. A path
//! lookup gives `Some(Ok(file))`, `Some(Err(defect))`, or `None` if the path could not be examined.

use std::path::Path;

use super::context::StartContext;
use super::problems::{
    BadPath, PathDefect, PathPurpose, StartDoubt, StartObstacle, StartProblem, WhyPathMayWork,
};
use super::sandbox_view::{PathLookup, SandboxView};
use crate::host::{Behaviour, Manager, PathSetting, Right, SearchKind, UnitId};
use crate::text::Text;

/// Checks each required EnvironmentFile=. A pattern with wildcards must match some file.
pub(super) fn environment_files(context: &StartContext) -> Vec<StartProblem> {
    let mut problems = Vec::new();
    for path in &context.start.environment_files {
        let is_pattern = path.bytes().iter().any(|byte| b"*?[".contains(byte));
        let lookup = if is_pattern {
            let found = context.inquiry.search(SearchKind::PatternMatch, path);
            found.is_some_and(|found| found.is_none()).then_some(Err(PathDefect::Missing))
        } else {
            find_on_host(context, path)
        };
        let defect = match lookup {
            Some(Err(defect)) => defect,
            Some(Ok(file)) if file.is_directory => PathDefect::IsADirectory,
            Some(Ok(_)) | None => continue,
        };
        let bad = bad_setting(&PathSetting::new("EnvironmentFile", path.clone()), defect);
        problems.push(StartProblem::job_fails(StartObstacle::Path(bad)));
    }
    problems
}

/// Checks that the unit's user and groups exist.
pub(super) fn accounts(context: &StartContext) -> Vec<StartProblem> {
    let mut problems = Vec::new();
    for account in &context.start.accounts {
        match context.inquiry.test_result(context.unit, account, &account.exists) {
            Some(true) => {}
            Some(false) => {
                problems
                    .push(first_command_fails(context, StartObstacle::NoAccount(account.clone())));
            }
            None => problems.push(StartDoubt::Account(account.clone()).into()),
        }
    }
    problems
}

/// Returns a doubt if the unit names a security label, since nothing shows whether the label
/// exists.
pub(super) fn security_label(context: &StartContext) -> Option<StartProblem> {
    context
        .setup()
        .security_labels
        .first()
        .map(|label| StartDoubt::SecurityLabel(label.clone()).into())
}

/// Checks that the service's user can enter its WorkingDirectory=.
pub(super) fn working_directory(context: &StartContext) -> Option<StartProblem> {
    let start = context.start;
    let setup = context.setup();
    let path = start.working_directory.as_ref().or(setup.working_home.as_ref())?;
    if context.is_created_by_systemd(path) {
        return None;
    }
    let view = SandboxView::new(context, start.exec_start.first());
    let defect = match view.find(path)? {
        Err(defect) => defect,
        Ok(file) if !file.is_directory => PathDefect::NotADirectory,
        Ok(_) if context.is_removed_by_stop(path) => PathDefect::RemovedByStop,
        Ok(file) => view.access_defect(path, file, Right::Execute)?,
    };

    // Every command starts in the directory, so none can create it. A command that runs as root can
    // still change its permissions.
    let may_be_opened_up = matches!(defect, PathDefect::AccessDenied { .. })
        && start.exec_start_pre.iter().any(|exec| setup.is_elevated(exec));
    let why_may_work = if may_be_opened_up { Some(WhyPathMayWork::EarlierCommand) } else { None };
    let bad = bad_setting(&PathSetting::new("WorkingDirectory", path.clone()), defect);
    Some(view.problem_for(bad, context.failure_of_first_command(), why_may_work))
}

/// Checks the paths that systemd opens for each command, such as credentials, and that no file is
/// in the place of a directory that systemd creates.
pub(super) fn opened_paths(context: &StartContext) -> Vec<StartProblem> {
    let mut problems = Vec::new();
    for bad in
        context.setup().opened_paths.iter().filter_map(|setting| missing_on_host(context, setting))
    {
        problems.push(first_command_fails(context, StartObstacle::Path(bad)));
    }
    // A user's manager creates these directories elsewhere.
    if context.unit.manager != Manager::System {
        return problems;
    }
    for path in &context.start.made_directories {
        if let Some(Some(file)) = context.inquiry.file(path)
            && !file.is_directory
        {
            let bad = BadPath {
                path: path.clone(),
                purpose: PathPurpose::CreatedDirectory,
                defect: PathDefect::NotADirectory,
            };
            problems.push(first_command_fails(context, StartObstacle::Path(bad)));
        }
    }
    problems
}

/// Checks the paths that the service's mount namespace is built from: the sources of its mounts,
/// and the paths that ReadWritePaths= and the like mark.
pub(super) fn sandbox(context: &StartContext) -> Vec<StartProblem> {
    let sandbox = &context.setup().sandbox;
    let view = SandboxView::new(context, None);
    let mut bad_paths: Vec<BadPath> = sandbox
        .mount_sources
        .iter()
        .filter(|setting| !context.is_created_by_systemd(&setting.path))
        .filter_map(|setting| missing_on_host(context, setting))
        .collect();

    // With a root directory of its own, a marked path may be meant inside or outside it.
    if sandbox.root_directory.is_none() && !view.is_opaque() {
        for setting in &sandbox.required_paths {
            let path = setting.path.path();
            let overlaps_bind = sandbox.binds.iter().any(|(target, _)| {
                path.starts_with(target.path()) || target.path().starts_with(path)
            });
            if !overlaps_bind && !context.is_created_by_systemd(&setting.path) {
                bad_paths.extend(bad_marked_path(context, &view, setting));
            }
        }
    }

    let why_may_work = why_sandbox_may_work(context);
    bad_paths
        .into_iter()
        .map(|bad| view.problem_for(bad, context.failure_of_first_command(), why_may_work.clone()))
        .collect()
}

/// Returns why a missing path may not keep the sandbox from being set up: a user's manager may do
/// without the sandbox, and an ExecStartPre that runs outside it may create the path.
fn why_sandbox_may_work(context: &StartContext) -> Option<WhyPathMayWork> {
    let StartContext { inquiry, unit, start, .. } = *context;
    if unit.manager.uid().is_some() {
        return Some(WhyPathMayWork::UserManager);
    }
    let may_run_unconfined = start.exec_start_pre.iter().any(|exec| {
        context.setup().is_unconfined(exec)
            || inquiry.behaviour(unit.manager).is_some_and(Behaviour::hides_command_prefixes)
    });
    if may_run_unconfined { Some(WhyPathMayWork::EarlierCommand) } else { None }
}

/// Checks a path that ReadWritePaths= or a similar setting lists ("marks").
///
/// systemd fails if the path is in a directory that it has replaced by an empty one. It ignores the
/// path if another setting has made the directory inaccessible.
fn bad_marked_path(
    context: &StartContext,
    view: &SandboxView,
    setting: &PathSetting,
) -> Option<BadPath> {
    match view.find(&setting.path)? {
        Err(PathDefect::HiddenBy(key))
            if ["PrivateTmp", "TemporaryFileSystem"].contains(&key.as_str()) =>
        {
            Some(bad_setting(setting, PathDefect::HiddenBy(key)))
        }
        Err(PathDefect::HiddenBy(key)) if key != setting.key => None,
        _ => missing_on_host(context, setting),
    }
}

/// Checks the files that StandardInput=, StandardOutput= and StandardError= name. systemd opens
/// them as root, and before it creates any directory.
pub(super) fn streams(context: &StartContext) -> Vec<StartProblem> {
    context
        .setup()
        .redirected_streams
        .iter()
        .filter_map(|key| stream_problem(context, key))
        .collect()
}

/// Checks the file of the stream whose setting is `key`. Only the unit files tell which file that
/// is.
fn stream_problem(context: &StartContext, key: &Text) -> Option<StartProblem> {
    let files = context.inquiry.files(context.unit)?;
    let mut lines = files.files.iter().flat_map(|file| &file.redirections);
    // The last line for a setting overrides the earlier ones.
    let line = lines.rfind(|line| line.key == *key);
    let path = line.and_then(|line| expand_specifiers(&line.path, context.unit));
    match path {
        // Files that have changed may name another path than the one that systemd has loaded.
        Some(path) if files.changed_since_load != Some(true) => {
            let defect = stream_defect(context, key, &path)?;
            let bad = bad_setting(&PathSetting { key: key.clone(), path }, defect);
            Some(first_command_fails(context, StartObstacle::Path(bad)))
        }
        _ => Some(StartDoubt::Redirection(key.clone()).into()),
    }
}

/// Returns why the stream's file cannot be opened. An input file must exist, and an output file
/// must be writable or have a directory in which it can be created.
fn stream_defect(context: &StartContext, key: &Text, path: &Text) -> Option<PathDefect> {
    let is_output = key.as_str() != "StandardInput";
    let directory = Text::from(path.path().parent()?);
    // The write goes to the file if it exists, and otherwise to its directory.
    let written = match (find_on_host(context, path), find_on_host(context, &directory)) {
        (Some(lookup), _) if !is_output => return lookup.err(),
        (Some(Ok(file)), _) if file.is_directory => return Some(PathDefect::IsADirectory),
        (Some(Ok(file)), _) => file,
        (_, Some(Ok(directory))) if directory.is_directory => directory,
        (_, Some(Err(PathDefect::RemovedByStop))) => return Some(PathDefect::RemovedByStop),
        (_, Some(_)) => return Some(PathDefect::DirectoryMissing),
        (_, None) => return None,
    };
    if is_output && written.permissions.as_ref()?.is_on_read_only_mount {
        return Some(PathDefect::ReadOnly);
    }
    None
}

/// Expands the `%` specifiers in a path from a unit file. Returns `None` for a specifier that
/// depends on more than the unit's name, and for a result that is not absolute.
fn expand_specifiers(written: &Text, unit: &UnitId) -> Option<Text> {
    let (prefix, instance) = unit.stem().split_once('@').unwrap_or((unit.stem(), ""));
    let mut parts = written.as_str().split('%');
    let mut path = parts.next()?.to_owned();
    for part in parts {
        path += match (part.chars().next()?, unit.manager) {
            ('n', _) => unit.name(),
            ('N', _) => unit.stem(),
            ('p', _) => prefix,
            ('i', _) => instance,
            ('L', Manager::System) => "/var/log",
            ('S', Manager::System) => "/var/lib",
            ('t', Manager::System) => "/run",
            _ => return None,
        };
        path += &part[1..];
    }
    if Path::new(&path).is_absolute() { Some(path.into()) } else { None }
}

/// Looks a path up outside any sandbox, as the host will have it after the stop.
fn find_on_host<'h>(context: &StartContext<'_, 'h>, path: &Text) -> PathLookup<'h> {
    Some(match context.inquiry.file(path)? {
        None => Err(PathDefect::Missing),
        Some(_) if context.is_removed_by_stop(path) => Err(PathDefect::RemovedByStop),
        Some(file) => Ok(file),
    })
}

/// Returns the setting's path if the host is known not to have it after the stop.
fn missing_on_host(context: &StartContext, setting: &PathSetting) -> Option<BadPath> {
    let defect = find_on_host(context, &setting.path)?.err()?;
    Some(bad_setting(setting, defect))
}

fn bad_setting(setting: &PathSetting, defect: PathDefect) -> BadPath {
    let purpose = PathPurpose::Setting(setting.key.clone());
    BadPath { path: setting.path.clone(), purpose, defect }
}

/// Returns the problem of an obstacle that hits whichever command of the start runs first.
fn first_command_fails(context: &StartContext, obstacle: StartObstacle) -> StartProblem {
    StartProblem::Obstacle(context.failure_of_first_command(), obstacle)
}
