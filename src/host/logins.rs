//! What logind knows.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Pid, UnitId};
use crate::text::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logins {
    /// Those that have a scope.
    pub sessions: Vec<LoginSession>,
    /// The names of the users whose managers run without a session.
    pub lingering: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoginSession {
    pub scope: UnitId,
    pub uid: u32,
    pub user: Text,
    /// `None` once its user has logged out.
    pub leader: Option<Pid>,
    /// The PAM service that opened it.
    pub service: Option<Text>,
}

/// logind's settings, as it has them loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogoutPolicy {
    pub kill_user_processes: bool,
    pub kill_only_users: Vec<Text>,
    pub kill_exclude_users: Vec<Text>,
    /// `None` if a user's manager is never stopped.
    pub user_stop_delay: Option<Duration>,
    pub remove_ipc: bool,
}

/// Each user who has IPC objects, with one of them in words.
pub type IpcOwners = BTreeMap<u32, Text>;

impl LoginSession {
    /// A person's, and not one that cron or a user's manager runs in.
    pub fn is_a_login(&self) -> bool {
        !self.is_opened_by(&["cron", "atd", "systemd-user"])
    }

    pub fn is_a_desktop(&self) -> bool {
        self.is_opened_by(&["gdm", "sddm", "lightdm", "xdm", "lxdm", "greetd", "xrdp"])
    }

    fn is_opened_by(&self, prefixes: &[&str]) -> bool {
        let service = self.service.as_ref().map_or("", Text::keyword);
        prefixes.iter().any(|prefix| service.starts_with(prefix))
    }
}

impl LogoutPolicy {
    /// Mirrors `manager_shall_kill`.
    pub fn kills(&self, user: &Text) -> bool {
        let is_excluded = match &self.kill_exclude_users[..] {
            [] => user.keyword() == "root",
            users => users.contains(user),
        };
        !is_excluded
            && match &self.kill_only_users[..] {
                [] => self.kill_user_processes,
                users => users.contains(user),
            }
    }
}
