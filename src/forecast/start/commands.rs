//! Checks that each Exec line of a unit's start can be run: its executable, its libraries, its
//! interpreter and its script.
//!
//! A `BadPath` is a path that the command needs and cannot use. Paths are looked up through a
//! `SandboxView`, which sees them as the command would.

use super::context::StartContext;
use super::problems::{
    BadPath, FailureMode, PathDefect, PathPurpose, StartProblem, WhyPathMayWork,
};
use super::sandbox_view::{PathLookup, SandboxView};
use crate::host::program::{ProgramSource, command_behind_wrappers, program_source};
use crate::host::{DEFAULT_SEARCH_PATH, Exec, FileInfo, Right, SearchKind, StopSettings};
use crate::query::GapSubject;
use crate::text::{Text, contains};

/// The kernel follows no more nested interpreters than this.
const NESTING_LIMIT: usize = 4;

/// The commands of one Exec setting.
struct ExecStage<'h> {
    commands: &'h [Exec],
    /// How the start goes wrong if one of the commands cannot be run.
    failure: FailureMode,
    /// The command is the daemon itself, so a `-` prefix does not make its failure harmless.
    is_daemon: bool,
}

/// Returns a problem for each command of the start that cannot be run and has to be.
pub(super) fn check(context: &StartContext) -> Vec<StartProblem> {
    let start = context.start;
    let is_daemon = context.service_settings().is_some_and(StopSettings::is_daemon);
    let stages = [
        // The exit status 203 (EXEC) counts as a condition that does not hold.
        ExecStage {
            commands: &start.exec_condition,
            failure: FailureMode::Skipped,
            is_daemon: false,
        },
        ExecStage {
            commands: &start.exec_start_pre,
            failure: FailureMode::JobFails,
            is_daemon: false,
        },
        ExecStage { commands: &start.exec_start, failure: context.failure_of_main(), is_daemon },
        ExecStage {
            commands: &context.setup().exec_start_post,
            failure: FailureMode::JobFails,
            is_daemon: false,
        },
    ];

    let mut problems = Vec::new();
    let mut earlier = Vec::new();
    for stage in &stages {
        for exec in stage.commands {
            let check = ExecCheck { context, exec, view: SandboxView::new(context, Some(exec)) };
            if stage.is_daemon || !exec.may_fail {
                problems.extend(check.problem(stage, &earlier));
            }
            earlier.push(exec);
        }
    }
    problems
}

/// Returns whether an earlier command has the bad path's directory in an argument, and so may
/// repair the path. A command that merely lives in that directory does not count.
fn may_be_repaired(bad: &BadPath, earlier: &[&Exec]) -> bool {
    let path = if let PathDefect::AccessDenied { at, .. } = &bad.defect { at } else { &bad.path };
    // The root directory is part of every path, so a file directly in it is looked for by its own
    // name.
    let directory =
        path.path().parent().map(Text::from).filter(|directory| directory.bytes().len() > 1);
    let wanted = directory.as_ref().unwrap_or(path);
    earlier
        .iter()
        .flat_map(|exec| exec.args.iter().skip(1))
        .any(|arg| contains(arg.bytes(), wanted.bytes()))
}

/// Checks the paths of one command. Its methods return `None` both for a path that is fine and for
/// one that cannot be judged.
struct ExecCheck<'c, 'h> {
    context: &'c StartContext<'c, 'h>,
    exec: &'c Exec,
    view: SandboxView<'c, 'h>,
}

impl<'h> ExecCheck<'_, 'h> {
    /// Returns the command's problem. `earlier` are the commands that the start runs before it.
    fn problem(&self, stage: &ExecStage, earlier: &[&Exec]) -> Option<StartProblem> {
        let bad = self.bad_path()?;
        // A bare name other than the Exec line's own is looked up by `env`, in a PATH that PAM may
        // change.
        let pam_may_set_path = self.context.setup().uses_pam
            && !bad.path.path().is_absolute()
            && bad.path != self.exec.path
            && !matches!(bad.purpose, PathPurpose::LibraryOf(_));
        let why_may_work = if may_be_repaired(&bad, earlier) {
            Some(WhyPathMayWork::EarlierCommand)
        } else if pam_may_set_path {
            Some(WhyPathMayWork::PamSetsPath)
        } else {
            None
        };
        // Only the program notices a missing script or library, and by then the service can count
        // as started.
        let failure = match bad.purpose {
            PathPurpose::Script | PathPurpose::LibraryOf(_) if stage.is_daemon => {
                self.context.failure_of_program()
            }
            _ => stage.failure,
        };
        Some(self.view.problem_for(bad, failure, why_may_work))
    }

    /// Returns the first bad path among the command's executable, the program behind a wrapper, and
    /// the script that an interpreter is given.
    fn bad_path(&self) -> Option<BadPath> {
        let exec = self.exec;
        let configured = &self.context.setup().exec_search_path;
        let directories = if configured.is_empty() {
            &DEFAULT_SEARCH_PATH.map(Text::from)[..]
        } else {
            configured
        };
        if let Some(bad) = self.bad_program(&exec.path, directories, PathPurpose::Executable, 0) {
            return Some(bad);
        }

        let words: Vec<&[u8]> = exec.words().map(|word| self.expanded(word).bytes()).collect();
        let inner_command = command_behind_wrappers(&words);
        if let Some(inner) = inner_command
            && let Some(bad) = self.bad_env_program(&inner[0].into(), PathPurpose::Executable, 0)
        {
            return Some(bad);
        }
        match program_source(inner_command.unwrap_or(&words)) {
            ProgramSource::Script(script) => self.bad_script(Text::from(script)),
            _ => None,
        }
    }

    /// Returns the path that a word such as `${HOME}/bin/run` stands for, or else the word.
    fn expanded<'w>(&self, word: &'w Text) -> &'w Text
    where
        'h: 'w,
    {
        let StartContext { inquiry, unit, .. } = *self.context;
        let setup = word.bytes().starts_with(b"$").then(|| inquiry.setup(unit)).flatten();
        let mut paths = setup.into_iter().flat_map(|setup| &setup.expanded_paths);
        paths.find(|(written, _)| written == word).map_or(word, |(_, path)| path)
    }

    /// Checks that the host has the shared libraries of a program.
    fn bad_library(&self, program: &Text) -> Option<BadPath> {
        let StartContext { inquiry, unit, .. } = *self.context;
        // A running daemon has shown that its libraries were there, unless a file has changed
        // since.
        let main = inquiry.run(unit)?.main.filter(|_| !self.context.is_thorough());
        let is_unchanged = |main| {
            inquiry.executable(main).is_none_or(|executable| !executable.is_replaced)
                && inquiry.stale_libraries(main).is_none_or(Vec::is_empty)
        };
        if main.is_some_and(|main| inquiry.ignoring_gaps(|| is_unchanged(main))) {
            return None;
        }

        let library = inquiry.search(SearchKind::MissingLibrary, program)??;
        let setup = inquiry.setup(unit)?;
        let has_other_libraries = setup.has_library_path
            || setup.sandbox.root_directory.is_some()
            || !setup.sandbox.binds.is_empty()
            || self.exec.args.iter().any(|arg| arg.bytes().starts_with(b"LD_LIBRARY_PATH="));
        let purpose = PathPurpose::LibraryOf(program.clone());
        (!has_other_libraries).then(|| BadPath {
            path: library.path.clone(),
            purpose,
            defect: PathDefect::Missing,
        })
    }

    /// Checks that an interpreter can read the script that it is given as an argument.
    fn bad_script(&self, script: Text) -> Option<BadPath> {
        // Without an extension, the word may be an option's value or a name that Node.js completes.
        // With a `$`, it depends on a variable.
        let is_plain_path = script.path().is_absolute()
            && script.path().extension().is_some()
            && !script.bytes().contains(&b'$');
        if !is_plain_path {
            return None;
        }
        let defect = match self.view.find(&script)? {
            Ok(file) => self.view.access_defect(&script, file, Right::Read)?,
            Err(defect) => defect,
        };
        Some(BadPath { path: script, purpose: PathPurpose::Script, defect })
    }

    /// Checks a program that a wrapper such as `env` runs, and so looks up in the service's own
    /// PATH.
    fn bad_env_program(&self, name: &Text, purpose: PathPurpose, depth: usize) -> Option<BadPath> {
        let StartContext { inquiry, unit, .. } = *self.context;
        if name.path().is_absolute() {
            return self.bad_program(name, &[], purpose, depth);
        }
        // Neither a relative path nor a relative directory in PATH can be resolved from here.
        if name.bytes().contains(&b'/') {
            return None;
        }
        let path = &inquiry.setup(unit)?.environment_path;
        let directories =
            inquiry.value_or_gap(path, || GapSubject::Line(unit.clone(), "PATH".into()))?;
        if directories.iter().any(|directory| !directory.path().is_absolute()) {
            return None;
        }
        self.bad_program(name, directories, purpose, depth)
    }

    /// Checks a program, and the interpreter on its `#!` line. A bare name is looked up in
    /// `directories`. `depth` counts the interpreters that have led here.
    fn bad_program(
        &self,
        name: &Text,
        directories: &[Text],
        purpose: PathPurpose,
        depth: usize,
    ) -> Option<BadPath> {
        let candidates: Vec<Text> = if name.path().is_absolute() {
            vec![name.clone()]
        } else {
            directories.iter().map(|base| base.path().join(name.path()).as_path().into()).collect()
        };
        // Every candidate is asked for before giving up on an unread one, so that all are read in
        // one batch.
        let lookups: Vec<PathLookup> =
            candidates.iter().map(|path| self.find_runnable(path)).collect();
        let lookups: Vec<_> = lookups.into_iter().collect::<Option<_>>()?;

        let runnable = candidates
            .iter()
            .zip(&lookups)
            .find_map(|(path, lookup)| Some((path, *lookup.as_ref().ok()?)));
        let Some((path, file)) = runnable else {
            // A file that exists and cannot be run explains more than the candidates that are
            // missing.
            let mut defects = lookups.into_iter().filter_map(Result::err);
            let defect = defects
                .find(|defect| *defect != PathDefect::Missing)
                .unwrap_or(PathDefect::Missing);
            return Some(BadPath { path: name.clone(), purpose, defect });
        };

        let Some(interpreter) = &file.interpreter else {
            return self.bad_library(path);
        };
        if !interpreter.path().is_absolute() || depth >= NESTING_LIMIT {
            return None;
        }
        let purpose = PathPurpose::InterpreterOf(path.clone());
        self.bad_program(interpreter, &[], purpose.clone(), depth + 1)
            .or_else(|| self.bad_env_program(file.program_behind_env.as_ref()?, purpose, depth + 1))
    }

    /// Looks the path up, and treats a file that the command cannot execute as a defect.
    fn find_runnable(&self, path: &Text) -> PathLookup<'h> {
        let lookup = self.view.find(path)?;
        Some(lookup.and_then(|file| self.execution_defect(path, file).map_or(Ok(file), Err)))
    }

    /// Returns why the command cannot execute a file that exists.
    fn execution_defect(&self, path: &Text, file: &FileInfo) -> Option<PathDefect> {
        if !file.is_executable {
            Some(PathDefect::NotExecutable)
        } else if self.context.is_removed_by_stop(path) {
            Some(PathDefect::RemovedByStop)
        } else if self.view.forbids_execution(path, file) {
            Some(PathDefect::NoExec)
        } else if file.is_script_without_shebang {
            Some(PathDefect::PlainText)
        } else if let Some(defect) = self.view.access_defect(path, file, Right::Execute) {
            Some(defect)
        } else if file.interpreter.is_some() {
            // The interpreter has to read the script.
            self.view.access_defect(path, file, Right::Read)
        } else {
            None
        }
    }
}
