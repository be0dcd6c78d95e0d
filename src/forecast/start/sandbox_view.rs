//! The file system as one of a service's commands sees it: in its sandbox, and as its user.

use super::context::StartContext;
use super::problems::{
    BadPath, Doubt, FailureMode, Obstacle, PathDefect, StartProblem, WhyPathMayWork,
};
use crate::host::{Behaviour, Credentials, Exec, FileInfo, Right, Sandbox, path_inside};
use crate::text::Text;

pub(super) struct SandboxView<'v, 'h> {
    exam: &'v StartContext<'v, 'h>,
    sandbox: &'h Sandbox,
    is_confined: bool,
    user: Option<&'h Credentials>,
}

/// `None` where it is not known.
pub(super) type PathLookup<'h> = Option<Result<&'h FileInfo, PathDefect>>;

/// The length of the longest of these directories that the path is in.
fn depth_in<'d>(path: &Text, directories: impl IntoIterator<Item = &'d Text>) -> Option<usize> {
    let above =
        directories.into_iter().filter(|directory| path.path().starts_with(directory.path()));
    above.map(|directory| directory.bytes().len()).max()
}

impl<'v, 'h> SandboxView<'v, 'h> {
    pub fn of(exam: &'v StartContext<'v, 'h>, exec: Option<&Exec>) -> Self {
        let setup = exam.setup();
        Self {
            exam,
            sandbox: &setup.sandbox,
            is_confined: exec.is_none_or(|exec| !setup.is_unconfined(exec)),
            user: setup.user.as_ref().filter(|_| exec.is_none_or(|exec| !setup.is_elevated(exec))),
        }
    }

    /// Whether its files cannot be seen from outside. Linux finds a path in another root only from 5.6.
    pub fn is_opaque(&self) -> bool {
        let StartContext { inquiry, unit, start, .. } = *self.exam;
        let is_unreachable =
            |root| inquiry.optional(|| inquiry.file(&path_inside(root, &"/".into()))).is_none();
        self.sandbox.has_images
            || start.has_own_root && inquiry.setup(unit).is_none()
            || self.sandbox.root_directory.as_ref().is_some_and(is_unreachable)
    }

    pub fn find(&self, path: &Text) -> PathLookup<'h> {
        let found = self.find_by_name(path)?;
        let target = found.as_ref().ok().and_then(|file| file.real_path.as_ref());
        match target.filter(|_| self.bound_from(path).is_none()) {
            Some(target) if self.bound_from(target).is_none() => {
                Some(self.hidden(target).map_or(found, Err))
            }
            _ => Some(found),
        }
    }

    fn find_by_name(&self, path: &Text) -> PathLookup<'h> {
        if let Some(defect) = self.hidden(path) {
            return Some(Err(defect));
        }
        let key = self
            .bound_from(path)
            .or_else(|| self.sandbox.root_directory.as_ref().map(|root| path_inside(root, path)));
        Some(self.exam.inquiry.file(key.as_ref().unwrap_or(path))?.as_ref().ok_or(PathDefect::Gone))
    }

    fn bound_from(&self, path: &Text) -> Option<Text> {
        let binds = self.sandbox.binds.iter();
        let matching = binds.filter_map(|(place, source)| {
            Some((path.path().strip_prefix(place.path()).ok()?, source))
        });
        let (rest, source) = matching.min_by_key(|(rest, _)| rest.as_os_str().len())?;
        Some(
            source
                .path()
                .components()
                .chain(rest.components())
                .collect::<std::path::PathBuf>()
                .as_path()
                .into(),
        )
    }

    /// The directory that covers a path is itself there, as is the way to anything that is mounted below it.
    fn hidden(&self, path: &Text) -> Option<PathDefect> {
        let made = &self.exam.start.made_directories;
        let places = || self.sandbox.binds.iter().map(|(place, _)| place).chain(made);
        let shown = depth_in(path, places());
        let cover = self.sandbox.hidden.iter().filter(|_| self.is_confined).find(|cover| {
            let is_closed = cover.key.keyword().starts_with("Inaccessible");
            depth_in(path, [&cover.path]) > shown
                && (is_closed || cover.path.path() != path.path())
                && !places().any(|place| place.path().starts_with(path.path()))
        })?;
        Some(PathDefect::HiddenBy(cover.key.clone()))
    }

    /// What keeps its user from the file, on the way there or at the end.
    pub fn bars(&self, path: &Text, file: &FileInfo, right: Right) -> Option<PathDefect> {
        let (user, own) = self.user.zip(file.permissions.as_ref())?;
        let target = file.real_path.as_ref().filter(|_| self.bound_from(path).is_none());
        let above = [path]
            .into_iter()
            .chain(target)
            .flat_map(|path| path.path().ancestors().skip(1))
            .map(Text::from);
        // systemd gives the directories that it makes to the user, and puts its own in the place of those it covers.
        let is_replaced = |path: &Text| {
            self.exam.is_made(path)
                || depth_in(path, self.sandbox.hidden.iter().map(|cover| &cover.path)).is_some()
                    && self.bound_from(path).is_none()
        };
        if depth_in(path, &self.exam.start.made_directories).is_some() {
            return None;
        }
        let is_closed = |directory: &Text| {
            let permissions =
                self.find_by_name(directory).and_then(|found| found.ok()?.permissions.as_ref());
            permissions.is_some_and(|permissions| !permissions.grant(user, Right::Execute))
        };
        // All are asked for before any is judged, so that they are read in one round.
        let closed: Vec<Text> =
            above.filter(|directory| !is_replaced(directory) && is_closed(directory)).collect();
        let at = closed
            .into_iter()
            .next_back()
            .or_else(|| (!own.grant(user, right)).then(|| path.clone()))?;
        Some(PathDefect::Closed { user: user.name.clone(), at })
    }

    pub fn forbids_execution(&self, path: &Text, file: &FileInfo) -> bool {
        let path = file.real_path.as_ref().unwrap_or(path);
        // systemd marks what a listed link leads to.
        let depth = |listed: &'h [Text]| {
            let target = |own: &'h Text| {
                self.find_by_name(own)
                    .and_then(|found| found.ok()?.real_path.as_ref())
                    .unwrap_or(own)
            };
            depth_in(path, listed.iter().map(target))
        };
        file.permissions.as_ref().is_some_and(|found| found.is_on_noexec_mount)
            || self.is_confined
                && depth(&self.sandbox.no_exec_paths) > depth(&self.sandbox.exec_paths)
    }

    /// An obstacle, unless something makes it a doubt.
    pub fn weigh(
        &self,
        bad: BadPath,
        failure: FailureMode,
        excuse: Option<WhyPathMayWork>,
    ) -> StartProblem {
        let StartContext { inquiry, unit, .. } = *self.exam;
        let may_be_privileged =
            || inquiry.behaviour(unit.manager).is_some_and(Behaviour::hides_command_prefixes);
        let excuse = excuse.or_else(|| match bad.defect {
            PathDefect::HiddenBy(_) if unit.manager.uid().is_some() => {
                Some(WhyPathMayWork::UserManager)
            }
            PathDefect::Closed { .. } if self.user.is_some_and(|user| !user.has_every_group) => {
                Some(WhyPathMayWork::UnknownGroups)
            }
            PathDefect::Closed { .. } | PathDefect::HiddenBy(_) if may_be_privileged() => {
                Some(WhyPathMayWork::MayBePrivileged)
            }
            _ => None,
        });
        match excuse {
            Some(excuse) => Doubt::Path(bad, excuse).into(),
            None => StartProblem::Obstacle(failure, Obstacle::Path(bad)),
        }
    }
}
