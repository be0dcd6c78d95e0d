//! The record of each change, in journald's native protocol.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::host::{Machine, Pid, UnitId};
use crate::text::{escape, words};

/// Keeps an entry within one datagram.
const PID_LIMIT: usize = 5000;

pub struct Entry<'e> {
    pub who: &'e str,
    pub action: &'e str,
    pub unit: Option<&'e UnitId>,
    pub pids: &'e [Pid],
    pub what: &'e str,
}

pub fn who(machine: &Machine) -> String {
    let user = machine.user_name(machine.reader_uid);
    match std::env::var_os("SUDO_USER").filter(|name| !name.is_empty()) {
        Some(name) => format!(
            "{user} (SUDO_USER={})",
            words::cut(&escape(name.as_bytes()), 64)
        ),
        None => user,
    }
}

impl Entry<'_> {
    fn pids(&self, limit: usize) -> String {
        let listed: Vec<String> = self
            .pids
            .iter()
            .take(limit)
            .map(ToString::to_string)
            .collect();
        listed.join(" ") + if self.pids.len() > limit { " ..." } else { "" }
    }

    pub fn message(&self) -> String {
        let pids = if self.pids.is_empty() {
            String::new()
        } else {
            format!(" [PID {}]", self.pids(100))
        };
        format!("{} {}{pids}", self.who, words::cut(self.what, 8000))
    }

    pub fn send(&self) -> io::Result<()> {
        let fields = [
            ("MESSAGE", self.message()),
            ("PRIORITY", "5".into()),
            ("SYSLOG_IDENTIFIER", "unitscope".into()),
            ("UNITSCOPE_USER", self.who.into()),
            ("UNITSCOPE_ACTION", self.action.into()),
            (
                "UNITSCOPE_UNIT",
                self.unit.map(ToString::to_string).unwrap_or_default(),
            ),
            ("UNITSCOPE_PIDS", self.pids(PID_LIMIT)),
        ];
        // A newline in a value would begin another field.
        let lines = fields
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}={}\n", escape(value.as_bytes())));
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(Duration::from_secs(1)))?;
        socket
            .send_to(
                lines.collect::<String>().as_bytes(),
                "/run/systemd/journal/socket",
            )
            .map(drop)
    }
}
