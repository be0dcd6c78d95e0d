//! The file system as one of a service's commands sees it: inside its sandbox, and as its user.
//!
//! A path is translated through the service's bind mounts and root directory, and then looked up on
//! the host. A "cover" is an empty or inaccessible directory that a setting such as ProtectHome=
//! mounts over a path. A "defect" is what keeps the command from using a path.

use std::path::PathBuf;

use super::context::StartContext;
use super::problems::{
    BadPath, FailureMode, PathDefect, StartDoubt, StartObstacle, StartProblem, WhyPathMayWork,
};
use crate::host::{Behaviour, Credentials, Exec, FileInfo, Right, Sandbox, chroot_file_key};
use crate::text::Text;

/// The result of looking a path up: its file or its defect, or `None` if that is not known.
pub(super) type PathLookup<'h> = Option<Result<&'h FileInfo, PathDefect>>;

/// One command's view of the file system.
pub(super) struct SandboxView<'v, 'h> {
    context: &'v StartContext<'v, 'h>,
    sandbox: &'h Sandbox,
    /// False for a command with the prefix `+`, which runs outside the sandbox.
    is_confined: bool,
    /// `None` if permissions do not restrict the command, or its user is not known.
    user: Option<&'h Credentials>,
}

impl<'v, 'h> SandboxView<'v, 'h> {
    /// Creates the view of `exec`, or for `None` that of a command without a prefix.
    pub fn new(context: &'v StartContext<'v, 'h>, exec: Option<&Exec>) -> Self {
        let setup = context.setup();
        let is_elevated = exec.is_some_and(|exec| setup.is_elevated(exec));
        Self {
            context,
            sandbox: &setup.sandbox,
            is_confined: exec.is_none_or(|exec| !setup.is_unconfined(exec)),
            user: if is_elevated { None } else { setup.user.as_ref() },
        }
    }

    /// Returns whether the service's files cannot be seen from outside. That holds for a disk
    /// image, and for a root directory before Linux 5.6, which cannot resolve a path inside another
    /// root.
    pub fn is_opaque(&self) -> bool {
        let StartContext { inquiry, unit, start, .. } = *self.context;
        // Looking up `/` inside the root only tests the kernel, so its failure leaves the inquiry
        // complete.
        self.sandbox.has_images
            || (start.has_own_root && inquiry.setup(unit).is_none())
            || self.sandbox.root_directory.as_ref().is_some_and(|root| {
                inquiry
                    .ignoring_gaps(|| inquiry.file(&chroot_file_key(root, &"/".into())))
                    .is_none()
            })
    }

    /// Looks a path up as the command would. A link whose target the sandbox hides is hidden too.
    pub fn find(&self, path: &Text) -> PathLookup<'h> {
        let lookup = self.find_by_name(path)?;
        if let Ok(file) = lookup
            && let Some(target) = &file.real_path
            && !self.is_bound(path)
            && !self.is_bound(target)
            && let Some(defect) = self.hidden_by(target)
        {
            return Some(Err(defect));
        }
        Some(lookup)
    }

    /// Like `find`, but ignores whether the target of a link is hidden.
    fn find_by_name(&self, path: &Text) -> PathLookup<'h> {
        if let Some(defect) = self.hidden_by(path) {
            return Some(Err(defect));
        }
        let translated = self.bind_source(path).or_else(|| {
            self.sandbox.root_directory.as_ref().map(|root| chroot_file_key(root, path))
        });
        let file = self.context.inquiry.file(translated.as_ref().unwrap_or(path))?;
        Some(file.as_ref().ok_or(PathDefect::Missing))
    }

    /// Returns the path on the host that the innermost bind mount shows at `path`, if there is one.
    fn bind_source(&self, path: &Text) -> Option<Text> {
        let matching = self.sandbox.binds.iter().filter_map(|(target, source)| {
            Some((source, path.path().strip_prefix(target.path()).ok()?))
        });
        let (source, rest) = matching.min_by_key(|(_, rest)| rest.as_os_str().len())?;
        let on_host: PathBuf = source.path().components().chain(rest.components()).collect();
        Some(on_host.as_path().into())
    }

    /// Returns whether the path is inside one of the service's bind mounts.
    fn is_bound(&self, path: &Text) -> bool {
        self.bind_source(path).is_some()
    }

    /// Returns a defect if a cover hides the path.
    ///
    /// An empty cover is itself visible. So is anything that is mounted below a cover, and each
    /// directory on the way there.
    fn hidden_by(&self, path: &Text) -> Option<PathDefect> {
        let bind_targets = self.sandbox.binds.iter().map(|(target, _)| target);
        let mounted = bind_targets.chain(&self.context.start.made_directories);
        let leads_to_mount = mounted.clone().any(|mount| mount.path().starts_with(path.path()));
        if !self.is_confined || leads_to_mount {
            return None;
        }
        let innermost_mount = longest_match(path, mounted);
        // A cover hides the path only if it is deeper than any mount that contains the path.
        let cover = self.sandbox.hidden.iter().find(|cover| {
            let is_inaccessible = cover.key.as_str().starts_with("Inaccessible");
            longest_match(path, [&cover.path]) > innermost_mount
                && (is_inaccessible || cover.path.path() != path.path())
        })?;
        Some(PathDefect::HiddenBy(cover.key.clone()))
    }

    /// Returns a defect if the command's user lacks `right` on the file, or cannot enter a
    /// directory on the way to it.
    pub fn access_defect(&self, path: &Text, file: &FileInfo, right: Right) -> Option<PathDefect> {
        let (user, permissions) = self.user.zip(file.permissions.as_ref())?;
        // systemd gives the user the directories that it creates, with all that is in them.
        if longest_match(path, &self.context.start.made_directories).is_some() {
            return None;
        }

        let link_target = if self.is_bound(path) { None } else { file.real_path.as_ref() };
        let directories = std::iter::once(path)
            .chain(link_target)
            .flat_map(|path| path.path().ancestors().skip(1));
        // The loop does not stop early, so that all the directories are read in one batch. It keeps
        // the outermost that is closed.
        let mut denied_at = None;
        for directory in directories.map(Text::from) {
            if !self.is_provided_by_systemd(&directory) && self.denies_entry(&directory, user) {
                denied_at = Some(directory);
            }
        }
        if denied_at.is_none() && !permissions.allows(user, right) {
            denied_at = Some(path.clone());
        }
        denied_at.map(|at| PathDefect::AccessDenied { user: user.name.clone(), at })
    }

    /// Returns whether systemd creates or covers the directory, so that its permissions on the host
    /// do not count.
    fn is_provided_by_systemd(&self, directory: &Text) -> bool {
        let covers = self.sandbox.hidden.iter().map(|cover| &cover.path);
        self.context.is_created_by_systemd(directory)
            || (longest_match(directory, covers).is_some() && !self.is_bound(directory))
    }

    fn denies_entry(&self, directory: &Text, user: &Credentials) -> bool {
        let Some(Ok(file)) = self.find_by_name(directory) else {
            return false;
        };
        file.permissions
            .as_ref()
            .is_some_and(|permissions| !permissions.allows(user, Right::Execute))
    }

    /// Returns whether the file is on a `noexec` mount, or NoExecPaths= matches it more closely
    /// than ExecPaths= does.
    pub fn forbids_execution(&self, path: &Text, file: &FileInfo) -> bool {
        let path = file.real_path.as_ref().unwrap_or(path);
        file.permissions.as_ref().is_some_and(|permissions| permissions.is_on_noexec_mount)
            || (self.is_confined
                && self.longest_resolved_match(path, &self.sandbox.no_exec_paths)
                    > self.longest_resolved_match(path, &self.sandbox.exec_paths))
    }

    /// Like `longest_match`, but follows links in `listed`, since systemd marks what a link leads
    /// to.
    fn longest_resolved_match(&self, path: &Text, listed: &'h [Text]) -> Option<usize> {
        let resolved = listed.iter().map(|entry| match self.find_by_name(entry) {
            Some(Ok(FileInfo { real_path: Some(target), .. })) => target,
            _ => entry,
        });
        longest_match(path, resolved)
    }

    /// Returns the problem that a bad path causes. The start is certain to fail, unless
    /// `why_may_work` or this view gives a reason why the path may work after all.
    pub fn problem_for(
        &self,
        bad: BadPath,
        failure: FailureMode,
        why_may_work: Option<WhyPathMayWork>,
    ) -> StartProblem {
        match why_may_work.or_else(|| self.why_defect_may_not_apply(&bad.defect)) {
            Some(why) => StartDoubt::Path(bad, why).into(),
            None => StartProblem::Obstacle(failure, StartObstacle::Path(bad)),
        }
    }

    /// Returns why the command may not really be subject to the sandbox or the permissions behind a
    /// defect.
    fn why_defect_may_not_apply(&self, defect: &PathDefect) -> Option<WhyPathMayWork> {
        let StartContext { inquiry, unit, .. } = *self.context;
        match defect {
            PathDefect::HiddenBy(_) if unit.manager.uid().is_some() => {
                Some(WhyPathMayWork::UserManager)
            }
            PathDefect::AccessDenied { .. }
                if self.user.is_some_and(|user| !user.has_every_group) =>
            {
                Some(WhyPathMayWork::UnknownGroups)
            }
            PathDefect::AccessDenied { .. } | PathDefect::HiddenBy(_)
                if inquiry
                    .behaviour(unit.manager)
                    .is_some_and(Behaviour::hides_command_prefixes) =>
            {
                Some(WhyPathMayWork::MayBePrivileged)
            }
            _ => None,
        }
    }
}

/// Returns the length of the longest of the directories that contains `path`, or `None` if none
/// does.
fn longest_match<'d>(
    path: &Text,
    directories: impl IntoIterator<Item = &'d Text>,
) -> Option<usize> {
    directories
        .into_iter()
        .filter(|directory| path.path().starts_with(directory.path()))
        .map(|directory| directory.bytes().len())
        .max()
}
