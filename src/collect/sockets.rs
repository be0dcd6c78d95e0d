//! Which sockets listen, and which Unix sockets are connected to each other.

use std::collections::hash_map::Entry;
use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;

use procfs::net::{TcpNetEntries, UdpNetEntries};
use procfs::{FromBufReadSI, current_system_info};
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::proc_files::{as_on_host, namespace, number, open, required_namespace};
use super::sock_diag;
use crate::host::{Listener, ReadError, SYSTEM_BUS};
use crate::text::{Text, explain};

pub enum Socket {
    Listener(Listener),
    /// A Unix stream, with the inode of its other end, and the bus's socket if it leads to one.
    Connected(u64, Option<Text>),
    /// A Unix socket that no table shows, so that it may have a peer.
    Unresolved(ReadError),
    Other,
}

/// Every Unix socket, with its peer if it is a connected stream.
type Peers = FxHashMap<u64, Option<u64>>;

/// Each network namespace shows only its own sockets.
struct Tables {
    listeners: FxHashMap<u64, Listener>,
    /// The ends that a message bus has accepted, with the path that it listens on.
    bus_ends: FxHashMap<u64, Text>,
    peers: Option<Result<Peers, ReadError>>,
}

#[derive(Default)]
pub struct Sockets {
    /// The last process asked about, and its network namespace.
    current: (String, Option<u64>),
    tables: FxHashMap<Option<u64>, Tables>,
}

static HOST: LazyLock<(&str, Option<u64>)> = LazyLock::new(|| as_on_host("net"));
static OWN_NAMESPACE: LazyLock<Option<u64>> = LazyLock::new(|| namespace("/proc/self", "net"));

impl Sockets {
    pub fn identify(&mut self, directory: &str, fd: u32, inode: u64) -> io::Result<Socket> {
        if self.current.0 != directory {
            self.current = (directory.to_owned(), required_namespace(directory, "net")?);
        }
        let mut why = None;
        // A socket stays in the namespace that it was made in, and systemd hands its units some of its own.
        for (directory, namespace) in [(directory, self.current.1), *HOST] {
            let tables = self.tables(directory, namespace)?;
            if let Some(listener) = tables.listeners.get(&inode) {
                return Ok(Socket::Listener(listener.clone()));
            }
            match tables
                .peers
                .get_or_insert_with(|| read_peers(directory, namespace).map_err(peers_error))
            {
                Ok(peers) => {
                    if let Some(peer) = peers.get(&inode) {
                        let connected =
                            |peer| Socket::Connected(peer, tables.bus_ends.get(&peer).cloned());
                        return Ok(peer.map_or(Socket::Other, connected));
                    }
                }
                Err(error) => why = Some(error.clone()),
            }
        }
        if !may_be_unix(directory, fd)? {
            return Ok(Socket::Other);
        }
        Ok(Socket::Unresolved(
            why.unwrap_or_else(|| "the socket is in a third network namespace".into()),
        ))
    }

    /// A failure is not kept: it may only mean that this process has ended.
    fn tables(&mut self, directory: &str, namespace: Option<u64>) -> io::Result<&mut Tables> {
        Ok(match self.tables.entry(namespace) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let found = read_tables(directory, namespace).map_err(|error| {
                    io::Error::other(format!("its sockets cannot be listed: {}", explain(&error)))
                })?;
                slot.insert(found)
            }
        })
    }
}

fn peers_error(error: io::Error) -> ReadError {
    match ReadError::from(error) {
        ReadError::Other(why) => ReadError::Other(format!("sock_diag failed: {why}").into()),
        other => other,
    }
}

fn may_be_unix(directory: &str, fd: u32) -> io::Result<bool> {
    let mut name = [0; 32];
    match rustix::fs::getxattr(format!("{directory}/fd/{fd}"), "system.sockprotoname", &mut name) {
        Ok(_) => Ok(name.starts_with(b"UNIX")),
        Err(error @ Errno::NOENT) => Err(error.into()),
        Err(_) => Ok(true),
    }
}

/// The header, and the rows for as long as they are wanted.
fn read_table(
    directory: &str,
    table: &str,
    is_wanted: fn(&[u8]) -> bool,
) -> io::Result<Vec<Vec<u8>>> {
    let file = match open(&format!("{directory}/net/{table}")) {
        Err(error) if table.ends_with('6') && error.kind() == io::ErrorKind::NotFound => {
            return Ok(Vec::new());
        }
        other => other?,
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

/// sock_diag needs a kernel module for this, and root in another namespace.
fn unconnected_udp(directory: &str, namespace: Option<u64>) -> io::Result<Vec<(SocketAddr, u64)>> {
    diagnose(directory, namespace)
        .and_then(|socket| sock_diag::unconnected_udp(&socket))
        .or_else(|_| unconnected_udp_in_proc(directory))
}

fn unconnected_udp_in_proc(directory: &str) -> io::Result<Vec<(SocketAddr, u64)>> {
    let mut found = Vec::new();
    for table in ["udp", "udp6"] {
        let text = read_table(directory, table, |_| true)?.join(&b'\n');
        let entries = UdpNetEntries::from_buf_read(&text[..], current_system_info())
            .map_err(io::Error::other)?;
        let unconnected = entries.0.into_iter().filter(|entry| entry.remote_address.port() == 0);
        found.extend(unconnected.map(|entry| (entry.local_address, entry.inode)));
    }
    Ok(found)
}

fn read_tables(directory: &str, namespace: Option<u64>) -> io::Result<Tables> {
    let mut bound = Vec::new();
    for table in ["tcp", "tcp6"] {
        // Listeners come first. The connections after them can be a million lines.
        let text =
            read_table(directory, table, |row| words(row).nth(3) == Some(b"0A"))?.join(&b'\n');
        let entries = TcpNetEntries::from_buf_read(&text[..], current_system_info())
            .map_err(io::Error::other)?;
        bound.extend(entries.0.into_iter().map(|entry| ("tcp", entry.local_address, entry.inode)));
    }
    // An unconnected client gets a port from 32768 up.
    let servers = unconnected_udp(directory, namespace)?
        .into_iter()
        .filter(|(address, _)| address.port() < 32768);
    bound.extend(servers.map(|(address, inode)| ("udp", address, inode)));
    let inet = bound.into_iter().map(|(protocol, address, inode)| Listener {
        inode,
        address: format!("{protocol} {address}").into(),
        port: Some(address.port()),
    });
    // Read last, it also shows that a missing IPv6 table did not mean the end of the process.
    let unix = read_table(directory, "unix", |_| true)?;
    let listeners = inet.chain(unix.iter().filter_map(|row| unix_listener(row)));
    Ok(Tables {
        listeners: listeners.map(|listener| (listener.inode, listener)).collect(),
        bus_ends: unix.iter().filter_map(|row| bus_end(row)).collect(),
        peers: None,
    })
}

fn bus_end(line: &[u8]) -> Option<(u64, Text)> {
    let mut words = words(line).skip(6);
    let (inode, path) = (words.next()?, words.next()?);
    let path = path.strip_prefix(b"/var").unwrap_or(path);
    let is_bus =
        path == SYSTEM_BUS.as_bytes() || path.starts_with(b"/run/user/") && path.ends_with(b"/bus");
    is_bus.then(|| Some((number(inode)?, path.into())))?
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| *byte == b' ').filter(|word| !word.is_empty())
}

/// procfs rejects the whole table over one name that is not UTF-8, and any user can bind one.
fn unix_listener(line: &[u8]) -> Option<Listener> {
    let words: Vec<&[u8]> = words(line).collect();
    let [_, _, _, flags, kind, _, inode, name @ ..] = &words[..] else {
        return None;
    };
    let takes_clients =
        *flags == b"00010000" || (*kind == b"0002" && name.first()?.starts_with(b"/"));
    let address = Text::from(name.join(&b' ').as_slice());
    (takes_clients && !address.is_empty()).then_some(Listener {
        inode: number(inode)?,
        address,
        port: None,
    })
}

fn read_peers(directory: &str, namespace: Option<u64>) -> io::Result<Peers> {
    sock_diag::unix_peers(&diagnose(directory, namespace)?)
}

fn diagnose(directory: &str, namespace: Option<u64>) -> io::Result<OwnedFd> {
    if namespace == *OWN_NAMESPACE {
        return sock_diag::connect();
    }
    sock_diag::connect_in(&open(&format!("{directory}/ns/net"))?)
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use proptest::prelude::*;

    use super::*;

    fn inode(socket: impl std::os::fd::AsFd) -> u64 {
        rustix::fs::fstat(socket).unwrap().st_ino
    }

    fn identify(socket: &impl std::os::fd::AsRawFd, inode: u64) -> Socket {
        Sockets::default()
            .identify("/proc/self", socket.as_raw_fd().cast_unsigned(), inode)
            .unwrap()
    }

    #[test]
    fn a_listener_is_found_with_its_port_and_a_connection_is_nothing() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        assert!(
            matches!(identify(&server, inode(&server)), Socket::Listener(found) if found.port == Some(address.port()))
        );
        let client = std::net::TcpStream::connect(address).unwrap();
        assert!(matches!(identify(&client, inode(&client)), Socket::Other));
    }

    #[test]
    fn sock_diag_and_proc_agree_on_a_udp_socket() {
        let (server, client) =
            (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        client.connect(server.local_addr().unwrap()).unwrap();
        for found in
            [unconnected_udp("/proc/self", *OWN_NAMESPACE), unconnected_udp_in_proc("/proc/self")]
        {
            let mut found = found.unwrap();
            found.retain(|(_, number)| [inode(&server), inode(&client)].contains(number));
            assert_eq!(found, [(server.local_addr().unwrap(), inode(&server))]);
        }
    }

    #[test]
    fn a_unix_socket_that_no_table_shows_is_unresolved() {
        let (socket, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
        assert!(matches!(identify(&socket, u64::MAX), Socket::Unresolved(_)));
    }

    #[test]
    fn a_missing_table_is_a_failure_and_not_an_empty_one() {
        let directory = tempfile::tempdir().unwrap();
        assert!(read_tables(directory.path().to_str().unwrap(), None).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_unix_listener_keeps_any_name(name in prop::collection::vec(33..=255u8, 1..20)) {
            let line = [b"0000: 00000002 00000000 00010000 0001 01  77 ", &name[..]].concat();
            prop_assert_eq!(unix_listener(&line), Some(Listener { inode: 77, address: name[..].into(), port: None }));
        }
    }
}
