//! Identifies a process's sockets by their inodes, from tables that are read once for each network
//! namespace.

use std::collections::hash_map::Entry;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::proc_net;
use super::sock_diag::{self, UnixPeers};
use crate::collect::files::proc::{Namespace, host_namespace, namespace, open, try_namespace};
use crate::host::FIRST_EPHEMERAL_PORT;
use crate::host::{Listener, ReadError};
use crate::text::{Text, io_error_text};

static HOST_NETWORK: LazyLock<Namespace> = LazyLock::new(|| host_namespace("net"));
static OWN_NETWORK_INODE: LazyLock<Option<u64>> = LazyLock::new(|| namespace("/proc/self", "net"));

/// What a process's socket has turned out to be.
pub enum Socket {
    Listener(Listener),
    /// A connected Unix stream.
    Connected {
        /// The inode of the other end.
        peer: u64,
        /// The path of the message bus that holds the other end, if a bus does.
        bus: Option<Text>,
    },
    /// A socket that may be a Unix socket but that no table shows, so its peer is unknown.
    Unresolved(ReadError),
    /// Any other socket, such as a TCP connection.
    Other,
}

/// The socket tables of each network namespace that a batch of processes has needed.
#[derive(Default)]
pub struct SocketTables {
    /// The directory in /proc of the last process that was asked about.
    last_proc_dir: String,
    /// The inode of that process's network namespace.
    last_namespace: Option<u64>,
    by_namespace: FxHashMap<Option<u64>, NamespaceTables>,
}

impl SocketTables {
    /// Identifies the socket with this inode, which a process has open as descriptor `fd`.
    pub fn identify(&mut self, proc_dir: &str, fd: u32, inode: u64) -> io::Result<Socket> {
        if self.last_proc_dir != proc_dir {
            self.last_namespace = try_namespace(proc_dir, "net")?;
            proc_dir.clone_into(&mut self.last_proc_dir);
        }

        let mut failure = None;
        // A socket stays in the namespace that it was made in, and systemd hands its units sockets
        // from the host's namespace.
        for network in [Namespace { proc_dir, inode: self.last_namespace }, *HOST_NETWORK] {
            let tables = self.tables_for(network)?;
            if let Some(listener) = tables.listeners.get(&inode) {
                return Ok(Socket::Listener(listener.clone()));
            }
            let peers = tables.peers.get_or_insert_with(|| read_peers(network));
            match peers.as_ref().map(|peers| peers.get(&inode).copied()) {
                Ok(Some(Some(peer))) => {
                    let bus = tables.bus_sockets.get(&peer).cloned();
                    return Ok(Socket::Connected { peer, bus });
                }
                // The socket is a Unix socket, but no connected stream.
                Ok(Some(None)) => return Ok(Socket::Other),
                // This namespace has no such Unix socket.
                Ok(None) => {}
                Err(error) => failure = Some(error.clone()),
            }
        }

        if !may_be_unix(proc_dir, fd)? {
            return Ok(Socket::Other);
        }
        let why = failure.unwrap_or_else(|| "the socket is in a third network namespace".into());
        Ok(Socket::Unresolved(why))
    }

    /// Returns a namespace's tables, and reads them on first use. A failure is not remembered,
    /// since it may only mean that the process through which they were read has ended.
    fn tables_for(&mut self, network: Namespace) -> io::Result<&mut NamespaceTables> {
        Ok(match self.by_namespace.entry(network.inode) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(NamespaceTables::read(network).map_err(|error| {
                    io::Error::other(format!(
                        "its sockets cannot be listed: {}",
                        io_error_text(&error)
                    ))
                })?)
            }
        })
    }
}

/// The sockets of one network namespace, by inode.
struct NamespaceTables {
    listeners: FxHashMap<u64, Listener>,
    /// The sockets that a message bus has accepted, each with the path that the bus listens on.
    bus_sockets: FxHashMap<u64, Text>,
    /// The peers of Unix sockets, or `None` until they are first needed.
    peers: Option<Result<UnixPeers, ReadError>>,
}

impl NamespaceTables {
    fn read(network: Namespace) -> io::Result<Self> {
        let tcp = proc_net::listening_tcp(network.proc_dir)?;
        let mut udp = unconnected_udp(network)?;
        udp.retain(|(address, _)| address.port() < FIRST_EPHEMERAL_PORT);
        // This table is read last. Its presence then shows that an IPv6 table was not missing
        // because the process had ended.
        let unix = proc_net::unix_rows(network.proc_dir)?;

        let listeners = inet_listeners("tcp", tcp)
            .chain(inet_listeners("udp", udp))
            .chain(unix.iter().filter_map(|row| proc_net::parse_unix_listener(row)));
        Ok(Self {
            listeners: listeners.map(|listener| (listener.inode, listener)).collect(),
            bus_sockets: unix.iter().filter_map(|row| proc_net::parse_bus_socket(row)).collect(),
            peers: None,
        })
    }
}

fn inet_listeners(
    protocol: &str,
    sockets: Vec<(SocketAddr, u64)>,
) -> impl Iterator<Item = Listener> {
    sockets.into_iter().map(move |(address, inode)| Listener {
        inode,
        address: format!("{protocol} {address}").into(),
        port: Some(address.port()),
    })
}

/// Returns the address and the inode of each unconnected UDP socket. sock_diag is faster than
/// /proc, but needs a kernel module, and needs root for another namespace than ours.
fn unconnected_udp(network: Namespace) -> io::Result<Vec<(SocketAddr, u64)>> {
    connect_sock_diag(network)
        .and_then(|socket| sock_diag::unconnected_udp(&socket))
        .or_else(|_| proc_net::unconnected_udp(network.proc_dir))
}

fn read_peers(network: Namespace) -> Result<UnixPeers, ReadError> {
    let peers = connect_sock_diag(network).and_then(|socket| sock_diag::unix_peers(&socket));
    peers.map_err(|error| match ReadError::from(error) {
        ReadError::Other(why) => ReadError::Other(format!("sock_diag failed: {why}").into()),
        error => error,
    })
}

fn connect_sock_diag(network: Namespace) -> io::Result<OwnedFd> {
    if network.inode == *OWN_NETWORK_INODE {
        return sock_diag::connect();
    }
    sock_diag::connect_in(&open(&format!("{}/ns/net", network.proc_dir))?)
}

/// Returns whether a descriptor may be a Unix socket, which is assumed if the kernel does not say.
fn may_be_unix(proc_dir: &str, fd: u32) -> io::Result<bool> {
    let link = format!("{proc_dir}/fd/{fd}");
    let mut protocol = [0; 32];
    match rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol) {
        Ok(_) => Ok(protocol.starts_with(b"UNIX")),
        Err(error @ Errno::NOENT) => Err(error.into()),
        Err(_) => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use super::*;

    fn inode(socket: impl std::os::fd::AsFd) -> u64 {
        rustix::fs::fstat(socket).unwrap().st_ino
    }

    fn identify(socket: &impl std::os::fd::AsRawFd, inode: u64) -> Socket {
        SocketTables::default()
            .identify("/proc/self", socket.as_raw_fd().cast_unsigned(), inode)
            .unwrap()
    }

    #[test]
    fn a_listener_is_found_with_its_port_and_a_connection_is_nothing() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        assert!(
            matches!(identify(&server, inode(&server)), Socket::Listener(listener) if listener.port == Some(address.port()))
        );
        let client = std::net::TcpStream::connect(address).unwrap();
        assert!(matches!(identify(&client, inode(&client)), Socket::Other));
    }

    #[test]
    fn sock_diag_and_proc_agree_on_a_udp_socket() {
        let (server, client) =
            (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        client.connect(server.local_addr().unwrap()).unwrap();
        for sockets in [
            unconnected_udp(Namespace {
                proc_dir: "/proc/self",
                inode: namespace("/proc/self", "net"),
            }),
            proc_net::unconnected_udp("/proc/self"),
        ] {
            let mut sockets = sockets.unwrap();
            sockets.retain(|(_, number)| [inode(&server), inode(&client)].contains(number));
            assert_eq!(sockets, [(server.local_addr().unwrap(), inode(&server))]);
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
        assert!(
            NamespaceTables::read(Namespace {
                proc_dir: directory.path().to_str().unwrap(),
                inode: None
            })
            .is_err()
        );
    }
}
