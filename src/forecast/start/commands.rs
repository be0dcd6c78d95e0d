//! Whether each Exec line of a start can be run: its executable, its interpreter, and its script.

use super::context::StartContext;
use super::problems::{
    BadPath, FailureMode, PathDefect, PathPurpose, StartProblem, WhyPathMayWork,
};
use super::sandbox_view::{PathLookup, SandboxView};
use crate::host::program::{Runs, behind_env, runs};
use crate::host::{Exec, FileInfo, Right, StopSettings};
use crate::query::GapSubject;
use crate::text::{Text, contains};

/// Where systemd looks for a command without a path.
const SEARCHED: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// The kernel follows no more interpreters than this.
const NESTING_LIMIT: usize = 4;

pub(super) fn check(exam: &StartContext) -> Vec<StartProblem> {
    let is_daemon = exam.service_settings().is_some_and(StopSettings::is_daemon);
    let stages = [
        // Status 203 counts as a condition that does not hold.
        (&exam.start.exec_condition, FailureMode::Skipped, false),
        (&exam.start.exec_start_pre, FailureMode::JobFails, false),
        (&exam.start.exec_start, exam.failure_of_main(), is_daemon),
        (&exam.setup().exec_start_post, FailureMode::JobFails, false),
    ];
    let (mut found, mut earlier) = (Vec::new(), Vec::new());
    for (commands, failure, is_the_daemon) in stages {
        for exec in commands {
            let command = ExecCheck { exam, view: SandboxView::of(exam, Some(exec)) };
            if (is_the_daemon || !exec.may_fail)
                && let Some(bad) = command.problem(exec)
            {
                let is_pams = exam.setup().uses_pam
                    && !bad.path.path().is_absolute()
                    && bad.path != exec.path;
                let excuse =
                    may_be_mended(&bad, &earlier).then_some(WhyPathMayWork::EarlierCommand);
                // A missing script is the interpreter's to find, and by then the service counts as started.
                let failure = match bad.purpose {
                    PathPurpose::Script if is_the_daemon => exam.failure_of_program(),
                    _ => failure,
                };
                found.push(command.view.weigh(
                    bad,
                    failure,
                    excuse.or(is_pams.then_some(WhyPathMayWork::PamSetsPath)),
                ));
            }
            earlier.push(exec);
        }
    }
    found
}

/// Whether an earlier command names the path's directory. A script that it merely runs from there does not count.
fn may_be_mended(bad: &BadPath, earlier: &[&Exec]) -> bool {
    let path = if let PathDefect::Closed { at, .. } = &bad.defect { at } else { &bad.path };
    let directory =
        path.path().parent().map(Text::from).filter(|directory| directory.bytes().len() > 1);
    let place = directory.as_ref().unwrap_or(path);
    earlier
        .iter()
        .flat_map(|exec| exec.args.iter().skip(1))
        .any(|arg| contains(arg.bytes(), place.bytes()))
}

struct ExecCheck<'c, 'h> {
    exam: &'c StartContext<'c, 'h>,
    view: SandboxView<'c, 'h>,
}

impl<'h> ExecCheck<'_, 'h> {
    fn problem(&self, exec: &Exec) -> Option<BadPath> {
        let own = &self.exam.setup().exec_search_path;
        let directories = if own.is_empty() { &SEARCHED.map(Text::from)[..] } else { own };
        if let Some(bad) = self.program(&exec.path, directories, PathPurpose::Executable, 0) {
            return Some(bad);
        }
        let words: Vec<&[u8]> =
            std::iter::once(&exec.path).chain(exec.args.iter().skip(1)).map(Text::bytes).collect();
        let inner = behind_env(&words);
        if let Some(bad) =
            inner.and_then(|inner| self.on_path(&inner[0].into(), PathPurpose::Executable, 0))
        {
            return Some(bad);
        }
        let Runs::Script(script) = runs(inner.unwrap_or(&words)) else {
            return None;
        };
        // Without an extension it may be an option's value, or a name that node completes.
        let script = Text::from(script);
        let is_plain = script.path().is_absolute()
            && script.path().extension().is_some()
            && !script.bytes().contains(&b'$');
        let seen = is_plain.then(|| self.view.find(&script))??;
        let defect = seen.map_or_else(Some, |file| self.view.bars(&script, file, Right::Read))?;
        Some(BadPath { path: script, purpose: PathPurpose::Script, defect })
    }

    fn on_path(&self, name: &Text, purpose: PathPurpose, depth: usize) -> Option<BadPath> {
        let StartContext { inquiry, unit, .. } = *self.exam;
        if name.bytes().contains(&b'/') {
            return name.path().is_absolute().then(|| self.program(name, &[], purpose, depth))?;
        }
        let path = &inquiry.setup(unit)?.environment_path;
        let directories =
            inquiry.take_read(path, || GapSubject::Line(unit.clone(), "PATH".into()))?;
        // A relative directory is one that cannot be searched from here.
        directories
            .iter()
            .all(|directory| directory.path().is_absolute())
            .then(|| self.program(name, directories, purpose, depth))?
    }

    fn program(
        &self,
        name: &Text,
        directories: &[Text],
        purpose: PathPurpose,
        depth: usize,
    ) -> Option<BadPath> {
        let places: Vec<Text> = if name.path().is_absolute() {
            vec![name.clone()]
        } else {
            directories.iter().map(|base| base.path().join(name.path()).as_path().into()).collect()
        };
        // All are asked for before any is missed, so that they are read in one round.
        let found: Vec<PathLookup> = places.iter().map(|place| self.runnable(place)).collect();
        let found: Vec<_> = found.into_iter().collect::<Option<_>>()?;
        let Some((place, file)) =
            places.iter().zip(&found).find_map(|(place, seen)| Some((place, *seen.as_ref().ok()?)))
        else {
            let defect = found
                .into_iter()
                .filter_map(Result::err)
                .find(|defect| *defect != PathDefect::Gone);
            return Some(BadPath {
                path: name.clone(),
                purpose,
                defect: defect.unwrap_or(PathDefect::Gone),
            });
        };
        let interpreter = file
            .interpreter
            .as_ref()
            .filter(|path| path.path().is_absolute() && depth < NESTING_LIMIT)?;
        let purpose = PathPurpose::InterpreterOf(place.clone());
        self.program(interpreter, &[], purpose.clone(), depth + 1)
            .or_else(|| self.on_path(file.behind_env.as_ref()?, purpose.clone(), depth + 1))
    }

    fn runnable(&self, path: &Text) -> PathLookup<'h> {
        let check = |file: &'h FileInfo| {
            let defect = match () {
                () if !file.is_executable => Some(PathDefect::NotExecutable),
                () if self.exam.goes_with_the_stop(path) => Some(PathDefect::GoesWithTheStop),
                () if self.view.forbids_execution(path, file) => Some(PathDefect::NoExec),
                () if file.is_plain_text => Some(PathDefect::PlainText),
                () => self.view.bars(path, file, Right::Execute).or_else(|| {
                    file.interpreter.as_ref().and_then(|_| self.view.bars(path, file, Right::Read))
                }),
            };
            defect.map_or(Ok(file), Err)
        };
        Some(self.view.find(path)?.and_then(check))
    }
}
