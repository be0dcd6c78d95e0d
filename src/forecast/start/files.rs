//! The files and accounts that systemd needs for a service before it runs any command.

use std::path::Path;

use super::context::StartContext;
use super::problems::{
    BadPath, Doubt, FailureMode, Obstacle, PathDefect, PathPurpose, StartProblem, WhyPathMayWork,
};
use super::sandbox_view::SandboxView;
use crate::host::{FileInfo, Manager, PathSetting, Right, UnitId};
use crate::text::Text;

fn bad(setting: &PathSetting, defect: PathDefect) -> BadPath {
    BadPath {
        path: setting.path.clone(),
        purpose: PathPurpose::Setting(setting.key.clone()),
        defect,
    }
}

/// As the host will have it after the stop. `None` if that is not known.
fn on_host<'h>(
    exam: &StartContext<'_, 'h>,
    path: &Text,
) -> Option<Result<&'h FileInfo, PathDefect>> {
    Some(match exam.inquiry.file(path)? {
        None => Err(PathDefect::Gone),
        Some(_) if exam.goes_with_the_stop(path) => Err(PathDefect::GoesWithTheStop),
        Some(file) => Ok(file),
    })
}

fn fails_first_command(exam: &StartContext, bad: BadPath) -> StartProblem {
    StartProblem::Obstacle(exam.failure_of_first_command(), Obstacle::Path(bad))
}

pub(super) fn environment_files(exam: &StartContext) -> Vec<StartProblem> {
    let files = exam.start.environment_files.iter();
    let plain = files.filter(|path| !path.bytes().iter().any(|byte| b"*?[".contains(byte)));
    let obstacle = |path: &Text| {
        let defect = on_host(exam, path)?
            .map_or_else(Some, |file| file.is_directory.then_some(PathDefect::IsADirectory))?;
        let bad = bad(&PathSetting::new("EnvironmentFile", path.clone()), defect);
        Some(StartProblem::Obstacle(FailureMode::JobFails, Obstacle::Path(bad)))
    };
    plain.filter_map(obstacle).collect()
}

pub(super) fn accounts(exam: &StartContext) -> Vec<StartProblem> {
    let mut found = Vec::new();
    for account in &exam.start.accounts {
        found.push(match exam.inquiry.test_of(exam.unit, account, &account.exists) {
            Some(true) => continue,
            Some(false) => StartProblem::Obstacle(
                exam.failure_of_first_command(),
                Obstacle::NoAccount(account.clone()),
            ),
            None => Doubt::Account(account.clone()).into(),
        });
    }
    found
}

pub(super) fn working_directory(exam: &StartContext) -> Option<StartProblem> {
    let (start, setup) = (exam.start, exam.setup());
    let path = start
        .working_directory
        .as_ref()
        .or(setup.working_home.as_ref())
        .filter(|path| !exam.is_made(path))?;
    let view = SandboxView::of(exam, start.exec_start.first());
    let defect = match view.find(path)? {
        Err(defect) => defect,
        Ok(file) if !file.is_directory => PathDefect::NotADirectory,
        Ok(_) if exam.goes_with_the_stop(path) => PathDefect::GoesWithTheStop,
        Ok(file) => view.bars(path, file, Right::Execute)?,
    };
    // Every command starts there, so none can make it. One that runs as root can open it up.
    let may_be_opened = matches!(defect, PathDefect::Closed { .. })
        && start.exec_start_pre.iter().any(|exec| setup.is_elevated(exec));
    let bad = bad(&PathSetting::new("WorkingDirectory", path.clone()), defect);
    Some(view.weigh(
        bad,
        exam.failure_of_first_command(),
        may_be_opened.then_some(WhyPathMayWork::EarlierCommand),
    ))
}

/// What is opened for each command, and the directories that are made for it.
pub(super) fn opened(exam: &StartContext) -> Vec<StartProblem> {
    let missing = exam
        .setup()
        .opened
        .iter()
        .filter_map(|setting| Some(bad(setting, on_host(exam, &setting.path)?.err()?)));
    // A user's are elsewhere.
    let made = exam.start.made_directories.iter().filter(|_| exam.unit.manager == Manager::System);
    let blocked = made.filter(|path| {
        exam.inquiry
            .file(path)
            .is_some_and(|file| file.as_ref().is_some_and(|file| !file.is_directory))
    });
    let blocked = blocked.map(|path| BadPath {
        path: path.clone(),
        purpose: PathPurpose::MadeDirectory,
        defect: PathDefect::NotADirectory,
    });
    missing.chain(blocked).map(|bad| fails_first_command(exam, bad)).collect()
}

/// The paths that its mount namespace is built from.
pub(super) fn sandbox(exam: &StartContext) -> Vec<StartProblem> {
    let (setup, view) = (exam.setup(), SandboxView::of(exam, None));
    let is_needed = |setting: &&PathSetting| !exam.is_made(&setting.path);
    let sources = setup.sandbox.sources.iter().filter(is_needed);
    let mut found: Vec<BadPath> = sources
        .filter_map(|setting| Some(bad(setting, on_host(exam, &setting.path)?.err()?)))
        .collect();
    // Below another root a path may be meant on either side.
    if setup.sandbox.root_directory.is_none() && !view.is_opaque() {
        let marked = setup.sandbox.marked.iter().filter(is_needed);
        let unbound = marked.filter(|setting| {
            !setup.sandbox.binds.iter().any(|(place, _)| {
                setting.path.path().starts_with(place.path())
                    || place.path().starts_with(setting.path.path())
            })
        });
        found.extend(
            unbound.filter_map(|setting| Some(bad(setting, marked_defect(exam, &view, setting)?))),
        );
    }
    let earlier = &exam.start.exec_start_pre;
    let hides_prefixes = || {
        exam.inquiry
            .behaviour(exam.unit.manager)
            .is_some_and(crate::host::Behaviour::hides_command_prefixes)
    };
    let excuse = if exam.unit.manager.uid().is_some() {
        Some(WhyPathMayWork::UserManager)
    } else {
        earlier
            .iter()
            .any(|exec| setup.is_unconfined(exec) || hides_prefixes())
            .then_some(WhyPathMayWork::EarlierCommand)
    };
    found
        .into_iter()
        .map(|bad| view.weigh(bad, exam.failure_of_first_command(), excuse.clone()))
        .collect()
}

/// systemd drops a mark below a closed directory, and finds nothing to mark in an empty one.
fn marked_defect(
    exam: &StartContext,
    view: &SandboxView,
    setting: &PathSetting,
) -> Option<PathDefect> {
    match view.find(&setting.path)? {
        Err(PathDefect::HiddenBy(key))
            if ["PrivateTmp", "TemporaryFileSystem"].contains(&key.keyword()) =>
        {
            Some(PathDefect::HiddenBy(key))
        }
        Err(PathDefect::HiddenBy(key)) if key != setting.key => None,
        _ => on_host(exam, &setting.path)?.err(),
    }
}

/// They are opened as root, and before any directory is made.
pub(super) fn streams(exam: &StartContext) -> Vec<StartProblem> {
    let hindrance = |key: &Text| {
        let files = exam.inquiry.files(exam.unit)?;
        let lines = files.files.iter().flat_map(|file| &file.redirections);
        let typed = lines
            .rev()
            .find(|line| line.key == *key)
            .filter(|_| files.changed_since_load != Some(true));
        let Some(path) = typed.and_then(|line| expand(&line.path, exam.unit)) else {
            return Some(Doubt::Redirection(key.clone()).into());
        };
        let defect = stream_defect(exam, &path, key.keyword() != "StandardInput")?;
        Some(fails_first_command(exam, bad(&PathSetting { key: key.clone(), path }, defect)))
    };
    exam.setup().redirected.iter().filter_map(hindrance).collect()
}

fn stream_defect(exam: &StartContext, path: &Text, is_output: bool) -> Option<PathDefect> {
    let directory = Text::from(path.path().parent()?);
    let file = match (on_host(exam, path), on_host(exam, &directory)) {
        (Some(Ok(file)), _) if file.is_directory && is_output => {
            return Some(PathDefect::IsADirectory);
        }
        (Some(Ok(file)), _) => file,
        (Some(Err(defect)), _) if !is_output => return Some(defect),
        (_, Some(Ok(directory))) if directory.is_directory => directory,
        (_, Some(Err(PathDefect::GoesWithTheStop))) => return Some(PathDefect::GoesWithTheStop),
        (_, directory) => return directory.map(|_| PathDefect::DirectoryGone),
    };
    (is_output && file.permissions.as_ref()?.is_on_read_only_mount).then_some(PathDefect::ReadOnly)
}

/// `None` for a specifier that depends on more than the unit's name.
fn expand(typed: &Text, unit: &UnitId) -> Option<Text> {
    let (prefix, instance) = unit.stem().split_once('@').unwrap_or((unit.stem(), ""));
    let mut parts = typed.keyword().split('%');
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
    Path::new(&path).is_absolute().then(|| path.into())
}
