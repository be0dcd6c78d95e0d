//! Reads logind's sessions, and its policy for a logout.
//!
//! The sessions come from the files that sd-login(3) reads, which are there even while the bus is
//! down. The policy has to come from logind itself.

use std::io;
use std::os::unix::ffi::OsStrExt;

use crate::collect::files::host_paths::{if_present, paths_in, read_regular};
use crate::collect::files::parse::{assigned_value, parse_number};
use crate::host::{Fact, Host, LoginSession, Logins, LogoutPolicy, Manager, UnitId};
use crate::systemd::read_logout_policy;
use crate::text::Text;

const SESSION_FILE_LIMIT: u64 = 64 << 10;

/// Returns the login sessions, sorted by scope, and the users who linger.
pub fn read_logins() -> io::Result<Logins> {
    let mut sessions = Vec::new();
    for path in paths_in("/run/systemd/sessions")? {
        // Beside each session's file is a FIFO with the extension `ref`.
        if path.extension().is_none()
            && let Some(file) = if_present(read_regular(&path, SESSION_FILE_LIMIT))?
        {
            sessions.extend(parse_session(&file.bytes));
        }
    }
    sessions.sort_by(|a, b| a.scope.cmp(&b.scope));

    let linger_files = paths_in("/var/lib/systemd/linger")?;
    let lingering =
        linger_files.iter().filter_map(|path| Some(path.file_name()?.as_bytes().into()));
    Ok(Logins { sessions, lingering: lingering.collect() })
}

fn parse_session(file: &[u8]) -> Option<LoginSession> {
    // The user has logged out of a closing session, so its leader's PID means nothing any more.
    let is_closing = assigned_value(file, "STATE") == Some(b"closing");
    Some(LoginSession {
        scope: UnitId::new(Manager::System, Text::from(assigned_value(file, "SCOPE")?).as_str())?,
        uid: parse_number(assigned_value(file, "UID")?)?,
        user: assigned_value(file, "USER")?.into(),
        leader: if is_closing {
            None
        } else {
            assigned_value(file, "LEADER").and_then(parse_number)
        },
        pam_service: assigned_value(file, "SERVICE").map(Text::from),
    })
}

/// Asks logind for its policy, unless logind is down: the question would start it.
pub fn logout_policy(host: &Host) -> Fact<LogoutPolicy> {
    let logind = UnitId::new(Manager::System, "systemd-logind.service");
    let state = logind.and_then(|logind| host.unit(&logind)?.state.get());
    if state.is_some_and(|state| state.active.is_up()) {
        read_logout_policy().into()
    } else {
        Fact::failed("logind is not running")
    }
}
