//! The transport for the system bus and the managers' private sockets. Calls are pipelined, and
//! each has a deadline.
//!
//! zbus builds and parses the messages, but its own connection is not used. That connection
//! rejects the sender name on systemd's private socket, and its timeout does not cover the
//! handshake, which hangs on a frozen dbus-daemon. This transport also lets the caller check the
//! peer before anything is sent, caps the size of a message and the number of pending calls, and
//! needs no executor on the threads that read.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::mem::MaybeUninit;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags,
    SocketType,
};
use zbus::Message;
use zbus::message::{PrimaryHeader, Type};

use super::error::BusError;
use super::signals::{ChangeSignal, ManagerSignal};
use crate::text::escape_unprintable;

/// The most calls that await a reply at once. dbus-daemon fails a client's calls beyond 128.
const PENDING_LIMIT: usize = 100;
/// A pause that lets replies pile up. Being woken for each reply costs both ends more than the
/// reply itself.
const BATCH_PAUSE: Duration = Duration::from_micros(400);
/// The length of the part of a message's header that comes before the header fields.
pub const FIXED_HEADER_LENGTH: usize = 16;
/// The most bytes that a peer, such as a user's manager, can make us buffer for one message. The
/// reply to ListUnits for 50,000 units fits.
const MESSAGE_LIMIT: usize = 16 << 20;
/// The longest line that is accepted during authentication.
const AUTH_LINE_LIMIT: usize = 4096;
/// The most change signals that are queued. A longer queue is replaced by a single `Reloaded`,
/// which tells the reader that anything may have changed.
const CHANGE_LIMIT: usize = 100_000;
/// The most reads in one call of `listen`, so that a peer that never pauses cannot hold us.
const LISTEN_READ_LIMIT: usize = 256;

/// The reply to one method call.
pub type Reply = Result<Message, BusError>;

/// A method call that is ready to be sent.
pub trait Call {
    /// Appends the message to `bytes`, and returns its serial number.
    fn append_to(&self, bytes: &mut Vec<u8>) -> NonZeroU32;

    /// Returns the file descriptors that must be sent along with the message.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
}

impl Call for Message {
    fn append_to(&self, bytes: &mut Vec<u8>) -> NonZeroU32 {
        bytes.extend_from_slice(self.data().bytes());
        self.primary_header().serial_num()
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.data().fds().iter().map(AsFd::as_fd).collect()
    }
}

/// A D-Bus connection over a Unix socket, with the signals that have arrived on it.
pub struct Bus {
    stream: UnixStream,
    /// How long the peer has to answer.
    timeout: Duration,
    /// The bytes that have been received and not yet parsed.
    inbox: Vec<u8>,
    /// The queued signals that say which unit has changed or which job has ended.
    pub changes: Vec<ChangeSignal>,
    /// Whether a signal of any kind has arrived since the units were last listed. It starts as
    /// `true`, because a new connection has no list that could be trusted.
    pub has_signalled: bool,
    /// The signals in more detail, for `unitscope watch`, or `None` if nobody wants them.
    pub signals: Option<Vec<ManagerSignal>>,
}

impl AsFd for Bus {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl Bus {
    /// Connects without sending anything, so that the peer can be checked first.
    pub fn open(path: &str, timeout: Duration) -> Result<Self, BusError> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &net::SocketAddrUnix::new(path)?)?;
        Ok(Self {
            stream: socket.into(),
            timeout,
            inbox: Vec::new(),
            changes: Vec::new(),
            has_signalled: true,
            signals: None,
        })
    }

    /// Returns the credentials of the peer, whose PID is 0 if it is outside our PID namespace.
    pub fn peer(&self) -> Result<UnixCredentials, BusError> {
        Ok(getsockopt(&self.stream, sockopt::PeerCredentials).map_err(io::Error::from)?)
    }

    /// Authenticates as our effective user. Both of the peer's answers are awaited before the first
    /// call, because systemd can overlook a call that arrives together with BEGIN.
    pub fn authenticate(&mut self) -> Result<(), BusError> {
        let uid = rustix::process::geteuid().as_raw().to_string();
        // D-Bus wants the decimal digits of the UID, each encoded in hexadecimal.
        let hex = uid.bytes().map(|digit| format!("{digit:02x}")).collect::<Vec<_>>().concat();
        let handshake = format!("\0AUTH EXTERNAL {hex}\r\nNEGOTIATE_UNIX_FD\r\nBEGIN\r\n");
        let deadline = Instant::now() + self.timeout;
        self.send(handshake.as_bytes(), &[], deadline)?;

        if !self.receive_line(deadline)?.starts_with(b"OK ") {
            return Err(BusError::Io("access denied".into()));
        }
        // Any answer to NEGOTIATE_UNIX_FD will do.
        self.receive_line(deadline).map(drop)
    }

    fn receive_line(&mut self, deadline: Instant) -> Result<Vec<u8>, BusError> {
        loop {
            if let Some(end) = self.inbox.iter().position(|byte| *byte == b'\n') {
                return Ok(self.inbox.drain(..=end).collect());
            }
            if self.inbox.len() > AUTH_LINE_LIMIT {
                return Err(BusError::Protocol("endless greeting".into()));
            }
            self.receive(deadline)?;
        }
    }

    /// Sends one call and waits for its reply.
    pub fn call(&mut self, call: zbus::Result<impl Call>) -> Reply {
        let mut answer = Err(BusError::Closed);
        self.call_all(std::iter::once(call), |_, reply| answer = reply)?;
        answer
    }

    /// Sends all the calls, and hands each reply to `on_reply` with the position of its call. An
    /// error from this function means that the connection is no longer usable.
    pub fn call_all(
        &mut self,
        calls: impl Iterator<Item = zbus::Result<impl Call>>,
        mut on_reply: impl FnMut(usize, Reply),
    ) -> Result<(), BusError> {
        let mut calls = calls.enumerate().fuse();
        let mut pending: FxHashMap<NonZeroU32, usize> = FxHashMap::default();
        let mut batch = Vec::new();
        let mut deadline = Instant::now();
        loop {
            // New calls are sent only when half of the limit is free, so that they go out in
            // batches.
            if pending.len() <= PENDING_LIMIT / 2 {
                batch.clear();
                for (position, call) in calls.by_ref().take(PENDING_LIMIT - pending.len()) {
                    let call = call?;
                    // Only a new call renews the deadline, so a trickling peer cannot hold us.
                    deadline = Instant::now() + self.timeout;
                    pending.insert(call.append_to(&mut batch), position);
                    // Descriptors must travel with the bytes of their message, so it is sent now.
                    let fds = call.descriptors();
                    if !fds.is_empty() {
                        self.send(&std::mem::take(&mut batch), &fds, deadline)?;
                    }
                }
                self.send(&batch, &[], deadline)?;
            }
            if pending.is_empty() {
                return Ok(());
            }

            if pending.len() > PENDING_LIMIT / 2 {
                std::thread::sleep(BATCH_PAUSE);
            }
            self.receive(deadline)?;
            self.dispatch(|serial, reply| {
                if let Some(position) = pending.remove(&serial) {
                    on_reply(position, reply);
                }
            })?;
        }
    }

    /// Waits up to `timeout` for a signal, and queues all that have arrived. A connection must be
    /// read regularly, because PID 1 keeps whatever nobody reads.
    pub fn listen(&mut self, timeout: Duration) -> Result<(), BusError> {
        self.poll(PollFlags::IN, timeout)?;
        for _ in 0..LISTEN_READ_LIMIT {
            if !self.read_available()? {
                break;
            }
            self.dispatch(|_, _| {})?;
        }
        Ok(())
    }

    /// Sends all of `bytes`. The descriptors go with the first part that the socket accepts.
    fn send(
        &mut self,
        mut bytes: &[u8],
        mut fds: &[BorrowedFd],
        deadline: Instant,
    ) -> Result<(), BusError> {
        while !bytes.is_empty() {
            let mut space = vec![MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(fds.len()))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !fds.is_empty() {
                control.push(SendAncillaryMessage::ScmRights(fds));
            }
            let data = [IoSlice::new(bytes)];
            match net::sendmsg(&self.stream, &data, &mut control, SendFlags::NOSIGNAL) {
                Ok(sent) => {
                    bytes = &bytes[sent..];
                    fds = &[];
                }
                Err(Errno::AGAIN | Errno::INTR) => self.poll_until(PollFlags::OUT, deadline)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Waits until at least one more byte is in the inbox.
    fn receive(&mut self, deadline: Instant) -> Result<(), BusError> {
        loop {
            self.poll_until(PollFlags::IN, deadline)?;
            if self.read_available()? {
                return Ok(());
            }
        }
    }

    /// Polls the socket once, or fails if the deadline has already passed.
    fn poll_until(&self, flags: PollFlags, deadline: Instant) -> Result<(), BusError> {
        let time_left = deadline.checked_duration_since(Instant::now());
        self.poll(flags, time_left.ok_or(BusError::Timeout(self.timeout))?)
    }

    fn poll(&self, flags: PollFlags, timeout: Duration) -> Result<(), BusError> {
        let timeout = Timespec::try_from(timeout).ok();
        match poll(&mut [PollFd::new(&self.stream, flags)], timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads once into the inbox without blocking, and returns whether any bytes came.
    fn read_available(&mut self) -> Result<bool, BusError> {
        let mut chunk = [0; 16 << 10];
        match self.stream.read(&mut chunk) {
            Ok(0) => Err(BusError::Closed),
            Ok(count) => {
                self.inbox.extend_from_slice(&chunk[..count]);
                Ok(true)
            }
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(false),
                _ => Err(error.into()),
            },
        }
    }

    /// Takes every whole message out of the inbox. Signals are queued, and replies go to `on_reply`
    /// with the serial number of their call.
    fn dispatch(&mut self, mut on_reply: impl FnMut(NonZeroU32, Reply)) -> Result<(), BusError> {
        let mut parsed = 0;
        while let Some((message, length)) = next_message(&self.inbox[parsed..])? {
            parsed += length;
            let header = message.header();
            match (message.message_type(), header.reply_serial()) {
                (Type::MethodReturn, Some(serial)) => on_reply(serial, Ok(message.clone())),
                (Type::Error, Some(serial)) => {
                    let name = header.error_name().map(ToString::to_string).unwrap_or_default();
                    let body = message.body();
                    let text = body.deserialize::<&str>().unwrap_or(&name);
                    let message = escape_unprintable(text.as_bytes()).into_owned();
                    on_reply(serial, Err(BusError::Refused { name, message }));
                }
                (Type::Signal, _) => self.queue_signal(&message),
                _ => {}
            }
        }
        self.inbox.drain(..parsed);
        Ok(())
    }

    fn queue_signal(&mut self, signal: &Message) {
        self.has_signalled = true;
        if let Some(signals) = &mut self.signals {
            signals.push(ManagerSignal::parse(signal).unwrap_or(ManagerSignal::Other));
        }
        if self.changes.len() >= CHANGE_LIMIT {
            self.changes = vec![ChangeSignal::Reloaded];
        } else {
            self.changes.extend(ChangeSignal::parse(signal));
        }
    }
}

/// Returns the first message in `bytes` and its length, or `None` if part of it has yet to arrive.
fn next_message(bytes: &[u8]) -> Result<Option<(Message, usize)>, BusError> {
    let Some(fixed_header) = bytes.get(..FIXED_HEADER_LENGTH) else {
        return Ok(None);
    };
    let (header, length) = PrimaryHeader::parse_with_len(fixed_header)?;
    if length > MESSAGE_LIMIT {
        return Err(BusError::Protocol(format!("a message of {length} bytes")));
    }
    let Some(mut frame) = bytes.get(..length).map(<[u8]>::to_vec) else {
        return Ok(None);
    };
    make_sender_a_unique_name(&mut frame[..length - header.body_len() as usize]);
    Ok(Some((Message::from_parts(frame, &mut Vec::new())?, length)))
}

/// Overwrites the first letter of the sender's name with ':'. On a private socket the sender is
/// "org.freedesktop.systemd1", and zbus accepts only unique names, which begin with ':'.
fn make_sender_a_unique_name(header: &mut [u8]) {
    /// The code and the signature of the SENDER field. The name's length and the name follow.
    const SENDER_FIELD: &[u8] = b"\x07\x01s\0";
    let mut field_offsets = (FIXED_HEADER_LENGTH..header.len().saturating_sub(8)).step_by(8);
    if let Some(offset) = field_offsets.find(|offset| header[*offset..].starts_with(SENDER_FIELD)) {
        header[offset + 8] = b':';
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn signal_from_private_socket() -> Vec<u8> {
        let signal = Message::signal(
            "/org/freedesktop/systemd1",
            "org.freedesktop.systemd1.Manager",
            "Reloading",
        );
        let mut bytes = signal
            .sender(":rg.freedesktop.systemd1")
            .build(&false)
            .unwrap()
            .data()
            .bytes()
            .to_vec();
        let colon = bytes.iter().rposition(|byte| *byte == b':').unwrap();
        bytes[colon] = b'o';
        bytes
    }

    #[test]
    fn a_private_sockets_sender_is_accepted() {
        let bytes = signal_from_private_socket();
        assert!(Message::from_parts(bytes.clone(), &mut Vec::new()).is_err());
        let (message, length) = next_message(&bytes).unwrap().unwrap();
        assert_eq!(
            (ChangeSignal::parse(&message), length),
            (Some(ChangeSignal::Reloaded), bytes.len())
        );
        assert!(next_message(&bytes[..bytes.len() - 1]).unwrap().is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_message_never_claims_more_than_arrived(at in 0..100usize, byte: u8) {
            let mut bytes = signal_from_private_socket();
            bytes[at] = byte;
            if let Ok(Some((_, length))) = next_message(&bytes) {
                prop_assert!(length <= bytes.len());
            }
        }
    }
}
