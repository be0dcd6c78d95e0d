//! Writes to the journal through journald's two sockets, without libsystemd.
//!
//! An entry with fields is one datagram in journald's native protocol. A process's output goes
//! through a stream, as that of a service does.

use std::io::{self, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Duration;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::own_entry::IDENTIFIER;
use crate::text::escape_unprintable;

const NATIVE_SOCKET: &str = "/run/systemd/journal/socket";
const STREAM_SOCKET: &str = "/run/systemd/journal/stdout";
const SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// Writes one entry with these fields, each given as its name and its value.
pub fn send(fields: &[(&str, String)]) -> io::Result<()> {
    send_encoded(encode(fields).as_bytes())
}

/// Returns the datagram for an entry with these fields, with the priority "notice" and unitscope's
/// identifier. A field whose value is empty is left out.
pub fn encode(fields: &[(&str, String)]) -> String {
    let mut entry = format!("PRIORITY=5\nSYSLOG_IDENTIFIER={IDENTIFIER}\n");
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        // The value is escaped because a newline in it would begin another field.
        entry.extend([name, "=", &escape_unprintable(value.as_bytes()), "\n"]);
    }
    entry
}

/// Writes one entry that [`encode`] has made.
pub fn send_encoded(entry: &[u8]) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(SEND_TIMEOUT))?;
    socket.send_to(entry, NATIVE_SOCKET)?;
    Ok(())
}

/// Opens a stream on which each line becomes an entry with this syslog identifier. Neither the
/// connection nor a write ever blocks.
pub fn open_stream(identifier: &str) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new(STREAM_SOCKET)?)?;

    // The header's lines are the identifier, the unit (none), the priority ("info") and four
    // switches, all off: level prefixes, and forwarding to syslog, to kmsg and to the console.
    let mut stream = UnixStream::from(socket);
    stream.write_all(format!("{identifier}\n\n6\n0\n0\n0\n0\n").as_bytes())?;
    Ok(stream)
}
