//! The files and accounts that a service needs before its program runs.

use std::path::Path;

use super::examination::Examination;
use super::outlook::{Doubt, ExecProblem, Failure, Hindrance, Obstacle};
use crate::host::{Exec, Start, StopSettings};
use crate::query::Inquiry;
use crate::text::{Text, contains};

/// Where systemd looks for a command without a path.
const SEARCHED: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

pub(super) fn environment_files(exam: &Examination) -> Vec<Hindrance> {
    let mut found = Vec::new();
    let files = exam.start.environment_files.iter();
    for path in files.filter(|path| !path.bytes().iter().any(|byte| b"*?[".contains(byte))) {
        let obstacle = match exam.q.file(path) {
            Some(None) => Obstacle::EnvironmentFileGone(path.clone()),
            _ if exam.goes_with_the_stop(path) => {
                Obstacle::EnvironmentFileGoesWithTheStop(path.clone())
            }
            _ => continue,
        };
        found.push(Hindrance::Obstacle(Failure::JobFails, obstacle));
    }
    found
}

pub(super) fn accounts(exam: &Examination) -> Vec<Hindrance> {
    let mut found = Vec::new();
    for account in &exam.start.accounts {
        found.push(match exam.q.test_of(exam.unit, account, &account.exists) {
            Some(true) => continue,
            Some(false) => Hindrance::Obstacle(
                exam.failure_of_first_command(),
                Obstacle::NoAccount(account.clone()),
            ),
            None => Doubt::Account(account.clone()).into(),
        });
    }
    found
}

pub(super) fn working_directory(exam: &Examination) -> Option<Hindrance> {
    let path = exam.start.working_directory.as_ref()?;
    let is_made = exam
        .start
        .made_directories
        .iter()
        .any(|made| made.path().starts_with(path.path()));
    let is_there = is_made
        || exam
            .q
            .file(path)?
            .as_ref()
            .is_some_and(|found| found.is_directory);
    (!is_there).then(|| {
        Hindrance::Obstacle(
            exam.failure_of_first_command(),
            Obstacle::WorkingDirectoryGone(path.clone()),
        )
    })
}

pub(super) fn commands(exam: &Examination) -> Vec<Hindrance> {
    let Start {
        exec_start_pre,
        exec_start,
        ..
    } = exam.start;
    let is_daemon = exam.service_settings().is_some_and(StopSettings::is_daemon);
    let mut found = Vec::new();
    for (position, exec) in exec_start_pre.iter().chain(exec_start).enumerate() {
        let is_main = position >= exec_start_pre.len();
        if exec.may_fail && !(is_main && is_daemon) {
            continue;
        }
        let Some(problem) = problem_with(exam.q, exec) else {
            continue;
        };
        found.push(
            if may_be_put_there(exec, &exec_start_pre[..position.min(exec_start_pre.len())]) {
                Doubt::ExecMayAppear(problem).into()
            } else {
                let failure = if is_main {
                    exam.failure_of_main()
                } else {
                    Failure::JobFails
                };
                Hindrance::Obstacle(failure, Obstacle::Exec(problem))
            },
        );
    }
    found
}

fn problem_with(q: &Inquiry, exec: &Exec) -> Option<ExecProblem> {
    let path = exec.path.clone();
    let places: Vec<Text> = if path.path().is_absolute() {
        vec![path.clone()]
    } else {
        SEARCHED
            .iter()
            .map(|base| Path::new(base).join(path.path()).as_path().into())
            .collect()
    };
    // All are asked for before any is missed, so that they are read in one round.
    let found: Vec<_> = places.iter().map(|place| q.file(place)).collect();
    match found
        .into_iter()
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .flatten()
        .next()
    {
        None => Some(ExecProblem::Gone(path)),
        Some(file) if !file.is_executable => Some(ExecProblem::NotExecutable(path)),
        Some(file) => {
            let interpreter = file
                .interpreter
                .clone()
                .filter(|path| path.path().is_absolute())?;
            q.file(&interpreter)?
                .is_none()
                .then_some(ExecProblem::InterpreterGone {
                    interpreter,
                    script: path,
                })
        }
    }
}

/// Whether an earlier command names the executable's directory.
fn may_be_put_there(exec: &Exec, earlier: &[Exec]) -> bool {
    let directory = exec
        .path
        .path()
        .parent()
        .map(Text::from)
        .filter(|directory| directory.bytes().len() > 1);
    let place = directory.as_ref().unwrap_or(&exec.path);
    earlier
        .iter()
        .flat_map(|exec| &exec.args)
        .skip(1)
        .any(|arg| contains(arg.bytes(), place.bytes()))
}
