//! The messages that a service sends to systemd about itself, as sd_notify(3) describes them.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// Sends a message such as `READY=1`, if systemd runs this process and listens for such messages. A
/// failure is ignored, since systemd then goes by its timeouts.
pub fn notify(message: &str) {
    if let Ok(path) = std::env::var("NOTIFY_SOCKET") {
        let _ = send(&path, message);
    }
}

fn send(path: &str, message: &str) -> io::Result<usize> {
    let address = match path.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(path)?,
    };
    UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address)
}
