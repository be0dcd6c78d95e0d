//! TODO

use super::journal_record::JournalRecord;
use crate::text::escape;
use rustix::net;
use rustix::net::AddressFamily;
use rustix::net::SocketAddrUnix;
use rustix::net::SocketFlags;
use rustix::net::SocketType;
use std::io;
use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub fn send(fields: &[(&str, String)]) -> io::Result<()> {
    send_encoded(encode(fields).as_bytes())
}

pub fn encode(fields: &[(&str, String)]) -> String {
    // A newline in a value would begin another field.
    let lines = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines: String = lines
        .flat_map(|(key, value)| [(*key).into(), "=".into(), escape(value.as_bytes()), "\n".into()])
        .collect();
    format!("PRIORITY=5\nSYSLOG_IDENTIFIER=unitscope\n{lines}")
}

pub fn send_encoded(entry: &[u8]) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(Duration::from_secs(1)))?;
    socket.send_to(entry, "/run/systemd/journal/socket").map(drop)
}

/// Each line that is written to the stream becomes an entry. Neither the connection nor a write ever blocks.
pub fn open_stream(identifier: &str) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new("/run/systemd/journal/stdout")?)?;
    let mut stream = UnixStream::from(socket);
    // Identifier, unit, priority, and four switches: level prefixes and forwarding, all off.
    stream.write_all(format!("{identifier}\n\n6\n0\n0\n0\n0\n").as_bytes())?;
    Ok(stream)
}

/// The fields that carry a record: itself without arguments, and the reference to the whole one in the store.
pub fn record_fields(record: &JournalRecord, reference: String) -> [(&'static str, String); 2] {
    [("UNITSCOPE_RECORD", record.without_arguments().to_json()), ("UNITSCOPE_COMMANDS", reference)]
}
