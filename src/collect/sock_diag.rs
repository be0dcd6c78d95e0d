//! What sock_diag(7) tells of one network namespace: which Unix sockets are connected to each other, and its UDP sockets.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use rustc_hash::FxHashMap;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const HEADER: usize = 16;
const SOCK_DIAG_BY_FAMILY: u16 = 20;

pub fn connect() -> io::Result<OwnedFd> {
    Ok(net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(net::netlink::SOCK_DIAG),
    )?)
}

/// Only a short-lived thread enters the namespace. The socket that it makes stays there.
pub fn connect_in(namespace: &File) -> io::Result<OwnedFd> {
    std::thread::scope(|scope| {
        let visitor = std::thread::Builder::new().spawn_scoped(scope, || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            connect()
        })?;
        visitor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Every Unix socket's inode, with its peer's if it is a connected stream.
pub fn unix_peers(socket: &OwnedFd) -> io::Result<FxHashMap<u64, Option<u64>>> {
    const SHOW_PEER: u32 = 4;
    // A `unix_diag_req`.
    let mut request = request::<40>(AddressFamily::UNIX);
    request[28..32].copy_from_slice(&SHOW_PEER.to_ne_bytes());
    let mut peers = FxHashMap::default();
    dump(socket, &request, |message| {
        peers
            .extend(word_at(message, HEADER + 4).map(|inode| (inode.into(), stream_peer(message))));
    })?;
    Ok(peers)
}

/// Each UDP socket that is not connected, with its inode. /proc/net/udp starts over for every page, so its cost is
/// the square of their number.
pub fn unconnected_udp(socket: &OwnedFd) -> io::Result<Vec<(SocketAddr, u64)>> {
    const UDP: u8 = 17;
    let mut found = Vec::new();
    for family in [AddressFamily::INET, AddressFamily::INET6] {
        // An `inet_diag_req_v2`.
        let mut request = request::<72>(family);
        request[17] = UDP;
        dump(socket, &request, |message| {
            found.extend(unconnected(message));
        })?;
    }
    Ok(found)
}

/// From an `inet_diag_msg`.
fn unconnected(message: &[u8]) -> Option<(SocketAddr, u64)> {
    let body = message.get(HEADER..)?;
    let port_at = |at: usize| Some(u16::from_be_bytes(*body.get(at..)?.first_chunk()?));
    let address = if u16::from(*body.first()?) == AddressFamily::INET.as_raw() {
        IpAddr::from(*body.get(8..)?.first_chunk::<4>()?)
    } else {
        IpAddr::from(*body.get(8..)?.first_chunk::<16>()?)
    };
    (port_at(6)? == 0).then_some((SocketAddr::new(address, port_at(4)?), word_at(body, 68)?.into()))
}

fn dump(socket: &OwnedFd, request: &[u8], mut take: impl FnMut(&[u8])) -> io::Result<()> {
    net::send(socket, request, SendFlags::empty())?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (count, _) = net::recv(socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let length =
                word_at(rest, 0).and_then(|length| usize::try_from(length).ok()).unwrap_or(0);
            let message = rest
                .get(..length)
                .filter(|_| length >= HEADER)
                .ok_or(io::ErrorKind::InvalidData)?;
            if message[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
                return outcome(message);
            }
            take(message);
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

/// A netlink header, and the start that every family's request has.
fn request<const LENGTH: usize>(family: AddressFamily) -> [u8; LENGTH] {
    const REQUEST_A_DUMP: u16 = 0x301;
    const EVERY_STATE: u32 = u32::MAX;
    let mut request = [0; LENGTH];
    request[..4].copy_from_slice(&u32::try_from(LENGTH).unwrap_or(0).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&REQUEST_A_DUMP.to_ne_bytes());
    request[16] = family.as_raw().to_le_bytes()[0];
    request[20..24].copy_from_slice(&EVERY_STATE.to_ne_bytes());
    request
}

/// NLMSG_DONE and NLMSG_ERROR both carry a negated errno, as for a kernel without the unix_diag module.
fn outcome(last_message: &[u8]) -> io::Result<()> {
    match word_at(last_message, HEADER).map(u32::cast_signed) {
        Some(0) | None => Ok(()),
        Some(negated) => Err(io::Error::from_raw_os_error(negated.wrapping_neg())),
    }
}

fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// After the netlink header come `unix_diag_msg` and the attributes, of which the peer is the first that we ask for.
fn stream_peer(message: &[u8]) -> Option<u64> {
    const SOCK_STREAM: u8 = 1;
    const PEER_ATTRIBUTE: u16 = 2;
    let is_peer =
        *message.get(17)? == SOCK_STREAM && message.get(34..36)? == PEER_ATTRIBUTE.to_ne_bytes();
    word_at(message, 36).filter(|peer| is_peer && *peer != 0).map(u64::from)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_dump_that_ends_in_an_error_is_no_dump() {
        let ending_with = |code: i32| outcome(&[&[0; HEADER][..], &code.to_ne_bytes()].concat());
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
