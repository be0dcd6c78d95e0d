//! Reads the socket tables in /proc/PID/net, which show the sockets of that process's network
//! namespace.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;

use procfs::net::{TcpNetEntries, UdpNetEntries};
use procfs::{FromBufReadSI, current_system_info};

use crate::collect::files::parse::parse_number;
use crate::collect::files::proc::open;
use crate::host::{Listener, SYSTEM_BUS};
use crate::text::Text;

/// The state of a listening socket in the table "tcp".
const TCP_LISTEN: &[u8] = b"0A";
/// The flags of a listening socket in the table "unix".
const SO_ACCEPTCON: &[u8] = b"00010000";
/// The type of a datagram socket in the table "unix".
const SOCK_DGRAM: &[u8] = b"0002";

/// Returns the address and the inode of each listening TCP socket.
pub fn listening_tcp(proc_dir: &str) -> io::Result<Vec<(SocketAddr, u64)>> {
    let mut sockets = Vec::new();
    for table in ["tcp", "tcp6"] {
        // The fourth column is the state. Listeners come first, and the connections after them can
        // be a million lines.
        let rows = read_rows_while(proc_dir, table, |row| words(row).nth(3) == Some(TCP_LISTEN))?;
        let entries = TcpNetEntries::from_buf_read(&rows.join(&b'\n')[..], current_system_info())
            .map_err(io::Error::other)?;
        sockets.extend(entries.0.into_iter().map(|entry| (entry.local_address, entry.inode)));
    }
    Ok(sockets)
}

/// Returns the address and the inode of each UDP socket that is not connected.
pub fn unconnected_udp(proc_dir: &str) -> io::Result<Vec<(SocketAddr, u64)>> {
    let mut sockets = Vec::new();
    for table in ["udp", "udp6"] {
        let rows = read_rows_while(proc_dir, table, |_| true)?;
        let entries = UdpNetEntries::from_buf_read(&rows.join(&b'\n')[..], current_system_info())
            .map_err(io::Error::other)?;
        let unconnected = entries.0.into_iter().filter(|entry| entry.remote_address.port() == 0);
        sockets.extend(unconnected.map(|entry| (entry.local_address, entry.inode)));
    }
    Ok(sockets)
}

/// Returns the unparsed rows of the table of Unix sockets. The `procfs` crate rejects this whole
/// table over one name that is not UTF-8, and any user can bind such a name.
pub fn unix_rows(proc_dir: &str) -> io::Result<Vec<Vec<u8>>> {
    read_rows_while(proc_dir, "unix", |_| true)
}

/// Parses a row of a Unix socket that takes clients: a listener with a name, or a datagram socket
/// with a path. Any other row gives `None`.
pub fn parse_unix_listener(row: &[u8]) -> Option<Listener> {
    let words: Vec<&[u8]> = words(row).collect();
    let [_, _, _, flags, kind, _, inode, name @ ..] = &words[..] else {
        return None;
    };
    let has_path = name.first()?.starts_with(b"/");
    if *flags == SO_ACCEPTCON || (*kind == SOCK_DGRAM && has_path) {
        let address = name.join(&b' ').as_slice().into();
        return Some(Listener { inode: parse_number(inode)?, address, port: None });
    }
    None
}

/// Parses a row of a Unix socket that belongs to the system bus or to a user's bus, and returns its
/// inode and the bus's path. A socket that a bus has accepted shows the path of the listener.
pub fn parse_bus_socket(row: &[u8]) -> Option<(u64, Text)> {
    // The inode is the seventh column, and the path is the eighth.
    let mut words = words(row).skip(6);
    let inode = words.next()?;
    let path = words.next()?;
    // /var/run is a link to /run.
    let path = path.strip_prefix(b"/var").unwrap_or(path);
    let is_user_bus = path.starts_with(b"/run/user/") && path.ends_with(b"/bus");
    if path != SYSTEM_BUS.as_bytes() && !is_user_bus {
        return None;
    }
    Some((parse_number(inode)?, path.into()))
}

/// Returns a table's header, and its rows up to the first that is not wanted. A kernel without IPv6
/// lacks the tables for it, which then count as empty.
fn read_rows_while(
    proc_dir: &str,
    table: &str,
    is_wanted: fn(&[u8]) -> bool,
) -> io::Result<Vec<Vec<u8>>> {
    let file = match open(&format!("{proc_dir}/net/{table}")) {
        Err(error) if table.ends_with('6') && error.kind() == io::ErrorKind::NotFound => {
            return Ok(Vec::new());
        }
        outcome => outcome?,
    };
    let mut rows = Vec::new();
    for row in BufReader::new(file).split(b'\n') {
        let row = row?;
        if !rows.is_empty() && !is_wanted(&row) {
            break;
        }
        rows.push(row);
    }
    Ok(rows)
}

fn words(row: &[u8]) -> impl Iterator<Item = &[u8]> {
    row.split(|byte| *byte == b' ').filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_unix_listener_keeps_any_name(name in prop::collection::vec(33..=255u8, 1..20)) {
            let row = [b"0000: 00000002 00000000 00010000 0001 01  77 ", &name[..]].concat();
            let expected = Listener { inode: 77, address: name[..].into(), port: None };
            prop_assert_eq!(parse_unix_listener(&row), Some(expected));
        }
    }
}
