//! logind's sessions, from the files that sd-login(3) reads. They are there while the bus is not.

use std::io;
use std::os::unix::ffi::OsStrExt;

use super::paths::{assignment, entries_of, if_present, read_regular};
use super::proc_files::number;
use crate::host::{Fact, Host, LoginSession, Logins, LogoutPolicy, Manager, UnitId};
use crate::text::Text;

pub fn read() -> io::Result<Logins> {
    let mut sessions = Vec::new();
    // Beside each is a FIFO with the extension `ref`.
    for path in
        entries_of("/run/systemd/sessions")?.iter().filter(|path| path.extension().is_none())
    {
        sessions
            .extend(if_present(read_regular(path, 64 << 10))?.and_then(|(file, _)| session(&file)));
    }
    sessions.sort_by(|a, b| a.scope.cmp(&b.scope));
    let lingering = entries_of("/var/lib/systemd/linger")?;
    Ok(Logins {
        sessions,
        lingering: lingering
            .iter()
            .filter_map(|path| Some(path.file_name()?.as_bytes().into()))
            .collect(),
    })
}

fn session(file: &[u8]) -> Option<LoginSession> {
    let is_closing = assignment(file, "STATE") == Some(b"closing");
    Some(LoginSession {
        scope: UnitId::new(Manager::System, Text::from(assignment(file, "SCOPE")?).keyword())?,
        uid: number(assignment(file, "UID")?)?,
        user: assignment(file, "USER")?.into(),
        leader: assignment(file, "LEADER").and_then(number).filter(|_| !is_closing),
        service: assignment(file, "SERVICE").map(Text::from),
    })
}

pub fn policy(host: &Host) -> Fact<LogoutPolicy> {
    let logind = UnitId::new(Manager::System, "systemd-logind.service");
    let state = logind.and_then(|logind| host.unit(&logind)?.state.get());
    if state.is_some_and(|state| state.active.is_up()) {
        crate::systemd::logout_policy().into()
    } else {
        Fact::failed("logind is not running")
    }
}
