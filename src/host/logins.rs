//! logind's sessions, and its settings for what happens when a user logs out.

use std::collections::BTreeMap;
use std::time::Duration;

use super::known_programs::{BACKGROUND_PAM_SERVICES, DESKTOP_PAM_SERVICES};
use super::{Pid, UnitId};
use crate::text::Text;

/// Who is logged in, and whose service manager runs without a login.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logins {
    /// The sessions that have a scope, sorted by scope.
    pub sessions: Vec<LoginSession>,
    /// The names of the lingering users, from `/var/lib/systemd/linger`.
    pub lingering: Vec<Text>,
}

/// One session, from its file in `/run/systemd/sessions`.
#[derive(Clone, Debug, PartialEq)]
pub struct LoginSession {
    /// SCOPE: the `session-N.scope` that holds the session's processes.
    pub scope: UnitId,
    /// UID: the ID of the session's user.
    pub uid: u32,
    /// USER: the name of the session's user.
    pub user: Text,
    /// LEADER: the process that opened the session. It is `None` once the user has logged out.
    pub leader: Option<Pid>,
    /// SERVICE: the PAM service that opened the session, such as `sshd`.
    pub pam_service: Option<Text>,
}

impl LoginSession {
    /// Returns whether the session is a person's login, and not the session of a cron job, an at
    /// job or a user's manager.
    pub fn is_login(&self) -> bool {
        !self
            .pam_service
            .as_ref()
            .is_some_and(|name| BACKGROUND_PAM_SERVICES.contains(name.as_str()))
    }

    /// Returns whether the session holds a graphical desktop.
    pub fn is_desktop(&self) -> bool {
        self.pam_service.as_ref().is_some_and(|name| DESKTOP_PAM_SERVICES.contains(name.as_str()))
    }
}

/// The settings of logind.conf(5) that apply at a logout, as logind has them loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogoutPolicy {
    /// KillUserProcesses=.
    pub kill_user_processes: bool,
    /// KillOnlyUsers=.
    pub kill_only_users: Vec<Text>,
    /// KillExcludeUsers=.
    pub kill_exclude_users: Vec<Text>,
    /// UserStopDelaySec=: how long a user's manager runs on after the last logout. `None` means
    /// that the manager is never stopped.
    pub user_stop_delay: Option<Duration>,
    /// RemoveIPC=.
    pub remove_ipc: bool,
    /// StopIdleSessionSec=, or `None` if logind stops no idle session.
    pub idle_timeout: Option<Duration>,
}

impl LogoutPolicy {
    /// Returns whether logind kills what is left in a session when this user logs out. This mirrors
    /// logind's `manager_shall_kill`.
    pub fn kills_processes_of(&self, user: &Text) -> bool {
        // KillExcludeUsers= defaults to root.
        let is_excluded = if self.kill_exclude_users.is_empty() {
            user.as_str() == "root"
        } else {
            self.kill_exclude_users.contains(user)
        };
        if is_excluded {
            false
        } else if self.kill_only_users.is_empty() {
            self.kill_user_processes
        } else {
            self.kill_only_users.contains(user)
        }
    }
}

/// The UIDs that own shared memory, semaphores or message queues, each with a description of one
/// such object. They come from `/proc/sysvipc`, `/dev/shm` and `/dev/mqueue`.
pub type IpcOwners = BTreeMap<u32, Text>;
