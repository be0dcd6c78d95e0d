//! Checks for changes to the host that show only at a service's next start: an edit of its
//! configuration, and an upgrade that has broken systemd's own way to start anything.

use super::context::StartContext;
use super::problems::{StartDoubt, StartObstacle, StartProblem};
use crate::host::{Manager, SearchKind};
use crate::query::config_tests::{ConfigTest, find_config_tests};

/// Returns a doubt if the running service tests its configuration, and a file of that configuration
/// has changed since the service came up.
pub(super) fn configuration(context: &StartContext) -> Option<StartProblem> {
    let StartContext { inquiry, unit, .. } = *context;
    if !inquiry.state(unit)?.active.is_up() {
        return None;
    }
    // The other checks report start settings that cannot be read.
    let tests = inquiry.ignoring_gaps(|| find_config_tests(inquiry, unit));
    let paths = tests.iter().flat_map(ConfigTest::paths);
    let files = paths.filter_map(|path| inquiry.search(SearchKind::NewestFile, &path).flatten());
    let newest = files.max_by_key(|file| file.changed_at)?;
    let came_up_at = inquiry.host.clock.to_real(inquiry.history(unit)?.became_active_at);
    (newest.changed_at? > came_up_at)
        .then(|| StartDoubt::ConfigurationChanged(newest.path.clone()).into())
}

/// Returns an obstacle if PID 1 holds on to an executor, the program through which it starts every
/// command, that lacks a library.
pub(super) fn executor(context: &StartContext) -> Option<StartProblem> {
    if context.unit.manager != Manager::System {
        return None;
    }
    let library =
        context.inquiry.search(SearchKind::MissingLibraryOfExecutor, &"/proc/1".into())??;
    let obstacle = StartObstacle::ExecutorLacks(library.path.clone());
    Some(StartProblem::Obstacle(context.failure_of_first_command(), obstacle))
}
