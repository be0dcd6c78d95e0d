//! Which sockets listen, and which Unix sockets are connected to each other.

use std::fs::File;
use std::io::{BufRead, BufReader};

use procfs::net::{TcpNetEntries, UdpNetEntries};
use procfs::{FromBufReadSI, current_system_info};
use rustc_hash::FxHashMap;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::proc_files::{namespace, number};
use crate::host::Listener;
use crate::text::Text;

#[derive(Default)]
pub struct Sockets {
    /// The last process asked about, and its network namespace.
    current: (String, Option<u64>),
    listeners: FxHashMap<Option<u64>, FxHashMap<u64, Listener>>,
    peers: Option<FxHashMap<u64, u64>>,
}

impl Sockets {
    pub fn listener(&mut self, directory: &str, inode: u64) -> Option<Listener> {
        if self.current.0 != directory {
            self.current = (directory.to_owned(), namespace(directory, "net"));
        }
        self.listeners
            .entry(self.current.1)
            .or_insert_with(|| read_listeners(directory))
            .get(&inode)
            .cloned()
    }

    pub fn peer(&mut self, inode: u64) -> Option<u64> {
        self.peers
            .get_or_insert_with(|| read_peers().unwrap_or_default())
            .get(&inode)
            .copied()
    }
}

fn read_listeners(directory: &str) -> FxHashMap<u64, Listener> {
    let lines = |table| {
        let file = File::open(format!("{directory}/net/{table}")).into_iter();
        file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
    };
    let mut bound = Vec::new();
    for table in ["tcp", "tcp6"] {
        // Listeners come first. The connections after them can be a million lines.
        let is_listener =
            |(row, line): &(usize, Vec<u8>)| *row == 0 || words(line).nth(3) == Some(b"0A");
        let text = lines(table)
            .enumerate()
            .take_while(is_listener)
            .map(|(_, line)| line)
            .collect::<Vec<_>>()
            .join(&b'\n');
        let entries = TcpNetEntries::from_buf_read(&text[..], current_system_info())
            .map_or_else(|_| Vec::new(), |all| all.0);
        bound.extend(
            entries
                .into_iter()
                .map(|entry| ("tcp", entry.local_address, entry.inode)),
        );
    }
    for table in ["udp", "udp6"] {
        let text = lines(table).collect::<Vec<_>>().join(&b'\n');
        let entries = UdpNetEntries::from_buf_read(&text[..], current_system_info())
            .map_or_else(|_| Vec::new(), |all| all.0);
        // An unconnected client gets a port from 32768 up.
        let servers = entries
            .into_iter()
            .filter(|entry| entry.remote_address.port() == 0 && entry.local_address.port() < 32768);
        bound.extend(servers.map(|entry| ("udp", entry.local_address, entry.inode)));
    }
    let inet = bound
        .into_iter()
        .map(|(protocol, address, inode)| Listener {
            inode,
            address: format!("{protocol} {address}").into(),
            port: Some(address.port()),
        });
    inet.chain(lines("unix").filter_map(|line| unix_listener(&line)))
        .map(|listener| (listener.inode, listener))
        .collect()
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| *byte == b' ')
        .filter(|word| !word.is_empty())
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

/// Only sock_diag(7) tells a Unix socket's peer. Without its kernel module, no peers are known.
fn read_peers() -> rustix::io::Result<FxHashMap<u64, u64>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_A_DUMP: u16 = 0x301;
    const ESTABLISHED: u32 = 1 << 1;
    const SHOW_PEER: u32 = 4;
    let socket = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(net::netlink::SOCK_DIAG),
    )?;
    let mut request = [0; 40];
    request[..4].copy_from_slice(&40u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&REQUEST_A_DUMP.to_ne_bytes());
    request[16] = AddressFamily::UNIX.as_raw().to_le_bytes()[0];
    request[20..24].copy_from_slice(&ESTABLISHED.to_ne_bytes());
    request[28..32].copy_from_slice(&SHOW_PEER.to_ne_bytes());
    net::send(&socket, &request, SendFlags::empty())?;
    let (mut peers, mut buffer) = (FxHashMap::default(), vec![0; 32 << 10]);
    loop {
        let (count, _) = net::recv(&socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..count];
        while let Some(length) = word_at(rest, 0)
            .and_then(|length| usize::try_from(length).ok())
            .filter(|length| *length >= 16)
        {
            let Some(message) = rest
                .get(..length)
                .filter(|message| message[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes())
            else {
                return Ok(peers);
            };
            peers.extend(stream_peer(message));
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// After the netlink header come `unix_diag_msg` and the attributes, of which the peer is the first that we ask for.
fn stream_peer(message: &[u8]) -> Option<(u64, u64)> {
    const SOCK_STREAM: u8 = 1;
    const PEER_ATTRIBUTE: u16 = 2;
    let is_peer =
        *message.get(17)? == SOCK_STREAM && message.get(34..36)? == PEER_ATTRIBUTE.to_ne_bytes();
    let peer = word_at(message, 36).filter(|peer| is_peer && *peer != 0)?;
    Some((word_at(message, 20)?.into(), peer.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn inode(socket: impl std::os::fd::AsFd) -> u64 {
        rustix::fs::fstat(socket).unwrap().st_ino
    }

    #[test]
    fn a_listener_is_found_with_its_port() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let found = Sockets::default()
            .listener("/proc/self", inode(&server))
            .unwrap();
        assert_eq!(found.port, Some(server.local_addr().unwrap().port()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_unix_listener_keeps_any_name(name in prop::collection::vec(33..=255u8, 1..20)) {
            let line = [b"0000: 00000002 00000000 00010000 0001 01  77 ", &name[..]].concat();
            prop_assert_eq!(unix_listener(&line), Some(Listener { inode: 77, address: name[..].into(), port: None }));
        }

        #[test]
        fn a_short_diagnostic_message_has_no_peer(message in prop::collection::vec(0..3u8, 0..40)) {
            prop_assert_eq!(stream_peer(&message), None);
        }
    }
}
