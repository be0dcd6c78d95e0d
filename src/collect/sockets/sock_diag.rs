//! Asks sock_diag(7) about one network namespace: which Unix sockets are connected to each other,
//! and which UDP sockets there are.
//!
//! The messages are built and parsed by their offsets. The constants have the names from the
//! kernel's headers, and a comment names the struct and the field behind each offset.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use rustc_hash::FxHashMap;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const NLMSG_HDRLEN: usize = 16;
const NLM_F_REQUEST: u16 = 0x1;
const NLM_F_DUMP: u16 = 0x300;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_PEER: u16 = 2;
const SOCK_STREAM: u8 = 1;
const IPPROTO_UDP: u8 = 17;

/// The inode of every Unix socket, with the inode of its peer if the socket is a connected stream.
pub type UnixPeers = FxHashMap<u64, Option<u64>>;

/// Opens a sock_diag socket in our own network namespace.
pub fn connect() -> io::Result<OwnedFd> {
    let protocol = Some(net::netlink::SOCK_DIAG);
    Ok(net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?)
}

/// Opens a sock_diag socket in another network namespace. Only a short-lived thread enters the
/// namespace, and the socket stays there after the thread has ended.
pub fn connect_in(namespace: &File) -> io::Result<OwnedFd> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            connect()
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Returns every Unix socket of the namespace, with its peer.
pub fn unix_peers(socket: &OwnedFd) -> io::Result<UnixPeers> {
    // The request is the netlink header and a `unix_diag_req` of 24 bytes.
    let mut request = dump_request::<40>(AddressFamily::UNIX);
    request[28..32].copy_from_slice(&UDIAG_SHOW_PEER.to_ne_bytes()); // unix_diag_req.udiag_show
    let mut peers = UnixPeers::default();
    dump(socket, &request, |message| {
        let inode = u32_at(message, NLMSG_HDRLEN + 4); // unix_diag_msg.udiag_ino
        peers.extend(inode.map(|inode| (inode.into(), stream_peer(message))));
    })?;
    Ok(peers)
}

/// Returns the address and the inode of each UDP socket that is not connected. /proc/net/udp has
/// the same, but starts over for every page, so its cost is the square of the number of sockets.
pub fn unconnected_udp(socket: &OwnedFd) -> io::Result<Vec<(SocketAddr, u64)>> {
    let mut sockets = Vec::new();
    for family in [AddressFamily::INET, AddressFamily::INET6] {
        // The request is the netlink header and an `inet_diag_req_v2` of 56 bytes.
        let mut request = dump_request::<72>(family);
        request[17] = IPPROTO_UDP; // inet_diag_req_v2.sdiag_protocol
        dump(socket, &request, |message| sockets.extend(parse_unconnected(message)))?;
    }
    Ok(sockets)
}

/// Returns a request for all sockets of a family. It has the netlink header, and the fields with
/// which the requests of every family begin.
fn dump_request<const LENGTH: usize>(family: AddressFamily) -> [u8; LENGTH] {
    let mut request = [0; LENGTH];
    request[..4].copy_from_slice(&u32::try_from(LENGTH).unwrap_or(0).to_ne_bytes()); // nlmsg_len
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes()); // nlmsg_type
    request[6..8].copy_from_slice(&(NLM_F_REQUEST | NLM_F_DUMP).to_ne_bytes()); // nlmsg_flags
    request[16] = family.as_raw().to_le_bytes()[0]; // sdiag_family
    request[20..24].copy_from_slice(&u32::MAX.to_ne_bytes()); // the mask of wanted states
    request
}

/// Sends a request, and calls `on_socket` with the message about each socket.
fn dump(socket: &OwnedFd, request: &[u8], mut on_socket: impl FnMut(&[u8])) -> io::Result<()> {
    net::send(socket, request, SendFlags::empty())?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (count, _) = net::recv(socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let length = u32_at(rest, 0).unwrap_or(0) as usize; // nlmsg_len
            if !(NLMSG_HDRLEN..=rest.len()).contains(&length) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let message = &rest[..length];
            if message[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
                return dump_outcome(message);
            }
            on_socket(message);
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

/// Decodes the NLMSG_DONE or NLMSG_ERROR that ends a dump. Both carry a negated errno, which is not
/// 0 if, for example, the kernel lacks the unix_diag module.
fn dump_outcome(last_message: &[u8]) -> io::Result<()> {
    match u32_at(last_message, NLMSG_HDRLEN).map(u32::cast_signed) {
        Some(0) | None => Ok(()),
        Some(negated) => Err(io::Error::from_raw_os_error(negated.wrapping_neg())),
    }
}

/// Returns the local address and the inode from an `inet_diag_msg`, unless the socket is connected.
fn parse_unconnected(message: &[u8]) -> Option<(SocketAddr, u64)> {
    let body = message.get(NLMSG_HDRLEN..)?;
    let family = u16::from(*body.first()?); // idiag_family
    let local_port = u16::from_be_bytes(bytes_at(body, 4)?); // id.idiag_sport
    let remote_port = u16::from_be_bytes(bytes_at(body, 6)?); // id.idiag_dport
    let inode = u32_at(body, 68)?; // idiag_inode
    if remote_port != 0 {
        return None;
    }
    // The field id.idiag_src has room for an address of either family.
    let address = if family == AddressFamily::INET.as_raw() {
        IpAddr::from(bytes_at::<4>(body, 8)?)
    } else {
        IpAddr::from(bytes_at::<16>(body, 8)?)
    };
    Some((SocketAddr::new(address, local_port), inode.into()))
}

/// Returns the peer's inode if the message is about a connected stream. After the netlink header
/// come a `unix_diag_msg` and the attributes, of which the peer is the first that we ask for.
fn stream_peer(message: &[u8]) -> Option<u64> {
    let socket_type = *message.get(17)?; // unix_diag_msg.udiag_type
    let attribute = u16::from_ne_bytes(bytes_at(message, 34)?); // nlattr.nla_type
    let peer = u32_at(message, 36)?;
    let is_connected = socket_type == SOCK_STREAM && attribute == UNIX_DIAG_PEER && peer != 0;
    if is_connected { Some(peer.into()) } else { None }
}

fn bytes_at<const COUNT: usize>(bytes: &[u8], offset: usize) -> Option<[u8; COUNT]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_dump_that_ends_in_an_error_is_no_dump() {
        let ending_with =
            |code: i32| dump_outcome(&[&[0; NLMSG_HDRLEN][..], &code.to_ne_bytes()].concat());
        assert!(ending_with(0).is_ok());
        assert_eq!(ending_with(-2).unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_short_diagnostic_message_has_no_peer(message in prop::collection::vec(0..3u8, 0..40)) {
            prop_assert_eq!(stream_peer(&message), None);
        }
    }
}
