//! One transport for the system bus and the managers' private sockets: pipelined calls, each with a deadline.
//!
//! zbus builds and parses the messages. Its own connection cannot read a private socket, and has no deadlines.

use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags,
    SocketType,
};
use zbus::message::{PrimaryHeader, Type};
use zbus::{Message, ObjectPath};

use super::manager_signals::ManagerSignal;
use super::object_paths::unit_name;
use crate::host::ReadError;
use crate::text::{Text, escape, hex_except};

/// dbus-daemon fails a client's calls beyond 128 pending ones.
const WINDOW: usize = 100;
/// Lets replies pile up. Being woken for each one costs both ends more than the reply itself.
const GATHER: Duration = Duration::from_micros(400);
const FIXED_HEADER: usize = 16;
/// ListUnits on 50,000 units fits. A user's manager cannot make us buffer more than this.
const MESSAGE_LIMIT: usize = 16 << 20;
const NOTICE_LIMIT: usize = 100_000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum BusError {
    #[error("no answer in {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("no answer yet")]
    Connecting,
    #[error("systemd is not running here")]
    NoSystemd,
    /// A user's manager.
    #[error("it is not running")]
    NotRunning,
    #[error("the connection was closed")]
    Closed,
    #[error("{0}")]
    Io(String),
    #[error("unreadable reply: {0}")]
    Protocol(String),
    #[error("{property}={word} is new to unitscope")]
    NewWord { property: &'static str, word: Text },
    #[error("{message}")]
    Refused { name: String, message: String },
}

impl BusError {
    /// Whether systemd itself said no. After any other error, a request that was sent may still be carried out.
    pub fn is_an_answer(&self) -> bool {
        const FROM_THE_BUS: [&str; 6] = [
            ".NoReply",
            ".Disconnected",
            ".ServiceUnknown",
            ".NameHasNoOwner",
            ".Timeout",
            ".TimedOut",
        ];
        match self {
            Self::Refused { .. } => !FROM_THE_BUS.iter().any(|suffix| self.is(suffix)),
            Self::NewWord { .. } | Self::NoSystemd => true,
            Self::Timeout(_)
            | Self::Connecting
            | Self::NotRunning
            | Self::Closed
            | Self::Io(_)
            | Self::Protocol(_) => false,
        }
    }

    /// The manager was there and has hung up, as it does for a daemon-reexec or a restart of the bus.
    pub fn is_a_hangup(&self) -> bool {
        matches!(self, Self::Closed | Self::Refused { .. }) && !self.is_an_answer()
    }

    /// Whether this is the D-Bus error whose name ends so.
    pub fn is(&self, suffix: &str) -> bool {
        matches!(self, Self::Refused { name, .. } if name.ends_with(suffix))
    }
}

impl From<BusError> for ReadError {
    fn from(error: BusError) -> Self {
        Self::Other(error.to_string().into())
    }
}

impl From<io::Error> for BusError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Self::Closed,
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<rustix::io::Errno> for BusError {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<zbus::Error> for BusError {
    fn from(error: zbus::Error) -> Self {
        Self::Protocol(escape(error.to_string().as_bytes()).into_owned())
    }
}

/// A signal from the manager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobOrUnitSignal {
    UnitChanged {
        name: String,
    },
    /// Anything may have changed.
    Reloaded,
    JobRemoved {
        path: String,
        result: String,
    },
}

pub type Reply = Result<Message, BusError>;

/// A method call that is ready to be sent.
pub trait Call {
    /// Returns its serial number.
    fn append_to(&self, bytes: &mut Vec<u8>) -> NonZeroU32;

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

pub struct Bus {
    stream: UnixStream,
    deadline: Duration,
    inbox: Vec<u8>,
    pub notices: Vec<JobOrUnitSignal>,
    /// Set by any signal at all.
    pub has_signalled: bool,
    /// `None` unless somebody wants them.
    pub tidings: Option<Vec<ManagerSignal>>,
}

impl AsFd for Bus {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl Bus {
    /// Connects without sending anything, so that the peer can be checked first.
    pub fn open(path: &str, deadline: Duration) -> Result<Self, BusError> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &net::SocketAddrUnix::new(path)?)?;
        Ok(Self {
            stream: socket.into(),
            deadline,
            inbox: Vec::new(),
            notices: Vec::new(),
            has_signalled: true,
            tidings: None,
        })
    }

    /// The peer's PID, which is 0 if it is outside our PID namespace, and its user.
    pub fn peer(&self) -> Result<(u32, u32), BusError> {
        let peer =
            nix::sys::socket::getsockopt(&self.stream, nix::sys::socket::sockopt::PeerCredentials)
                .map_err(io::Error::from)?;
        Ok((peer.pid().unsigned_abs(), peer.uid()))
    }

    /// Waits for both answers before the first call: systemd can sit on a call that arrives together with BEGIN.
    pub fn authenticate(&mut self) -> Result<(), BusError> {
        let uid = rustix::process::geteuid().as_raw().to_string();
        let hex = hex_except(uid.as_bytes(), |_| false).replace("\\x", "");
        let until = Instant::now() + self.deadline;
        self.send(
            format!("\0AUTH EXTERNAL {hex}\r\nNEGOTIATE_UNIX_FD\r\nBEGIN\r\n").as_bytes(),
            &[],
            until,
        )?;
        for expected in ["OK ", ""] {
            let end = loop {
                match self.inbox.iter().position(|byte| *byte == b'\n') {
                    Some(end) => break end,
                    None if self.inbox.len() > 4096 => {
                        return Err(BusError::Protocol("endless greeting".into()));
                    }
                    None => self.receive(until)?,
                }
            };
            let line: Vec<u8> = self.inbox.drain(..=end).collect();
            if !line.starts_with(expected.as_bytes()) {
                return Err(BusError::Io("access denied".into()));
            }
        }
        Ok(())
    }

    pub fn call(&mut self, call: zbus::Result<impl Call>) -> Reply {
        let mut answer = Err(BusError::Closed);
        self.call_all(std::iter::once(call), |_, reply| answer = reply)?;
        answer
    }

    /// Hands each reply to `take` with its call's position. An error here means that the connection is useless.
    pub fn call_all(
        &mut self,
        calls: impl Iterator<Item = zbus::Result<impl Call>>,
        mut take: impl FnMut(usize, Reply),
    ) -> Result<(), BusError> {
        let mut calls = calls.enumerate().fuse();
        let mut pending: FxHashMap<NonZeroU32, usize> = FxHashMap::default();
        let mut batch = Vec::new();
        let mut until = Instant::now();
        loop {
            if pending.len() <= WINDOW / 2 {
                batch.clear();
                for (index, call) in calls.by_ref().take(WINDOW - pending.len()) {
                    let call = call?;
                    // Renewed by what we ask, never by what arrives: a trickling peer cannot hold us.
                    until = Instant::now() + self.deadline;
                    pending.insert(call.append_to(&mut batch), index);
                    let fds = call.descriptors();
                    if !fds.is_empty() {
                        self.send(&std::mem::take(&mut batch), &fds, until)?;
                    }
                }
                self.send(&batch, &[], until)?;
            }
            if pending.is_empty() {
                return Ok(());
            }
            if pending.len() > WINDOW / 2 {
                std::thread::sleep(GATHER);
            }
            self.receive(until)?;
            self.dispatch(|serial, reply| {
                if let Some(index) = pending.remove(&serial) {
                    take(index, reply);
                }
            })?;
        }
    }

    /// Reads signals for up to `patience`. PID 1 queues whatever nobody reads.
    pub fn listen(&mut self, patience: Duration) -> Result<(), BusError> {
        wait(&mut [PollFd::new(&self.stream, PollFlags::IN)], patience)?;
        // Bounded, so that a peer that never pauses cannot keep us here.
        for _ in 0..256 {
            if !self.read_available()? {
                break;
            }
            self.dispatch(|_, _| {})?;
        }
        Ok(())
    }

    fn send(
        &mut self,
        mut bytes: &[u8],
        mut fds: &[BorrowedFd],
        until: Instant,
    ) -> Result<(), BusError> {
        while !bytes.is_empty() {
            let mut space = vec![MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(fds.len()))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !fds.is_empty() {
                control.push(SendAncillaryMessage::ScmRights(fds));
            }
            match net::sendmsg(
                &self.stream,
                &[IoSlice::new(bytes)],
                &mut control,
                SendFlags::NOSIGNAL,
            ) {
                Ok(sent) => (bytes, fds) = (&bytes[sent..], &[]),
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                    self.ready(PollFlags::OUT, until)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn ready(&self, flags: PollFlags, until: Instant) -> Result<(), BusError> {
        let left =
            until.checked_duration_since(Instant::now()).ok_or(BusError::Timeout(self.deadline))?;
        wait(&mut [PollFd::new(&self.stream, flags)], left)
    }

    fn receive(&mut self, until: Instant) -> Result<(), BusError> {
        loop {
            self.ready(PollFlags::IN, until)?;
            if self.read_available()? {
                return Ok(());
            }
        }
    }

    fn read_available(&mut self) -> Result<bool, BusError> {
        let mut chunk = [0; 16 << 10];
        match self.stream.read(&mut chunk) {
            Ok(0) => Err(BusError::Closed),
            Ok(count) => {
                self.inbox.extend_from_slice(&chunk[..count]);
                Ok(true)
            }
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn dispatch(&mut self, mut take: impl FnMut(NonZeroU32, Reply)) -> Result<(), BusError> {
        let mut used = 0;
        while let Some((message, length)) = next_message(&self.inbox[used..])? {
            used += length;
            let header = message.header();
            self.has_signalled |= message.message_type() == Type::Signal;
            if let (Type::Signal, Some(tidings)) = (message.message_type(), &mut self.tidings) {
                tidings.push(ManagerSignal::of(&message));
            }
            match (message.message_type(), header.reply_serial()) {
                (Type::MethodReturn, Some(serial)) => take(serial, Ok(message.clone())),
                (Type::Error, Some(serial)) => {
                    let name = header.error_name().map(ToString::to_string).unwrap_or_default();
                    let body = message.body();
                    let message =
                        escape(body.deserialize::<&str>().unwrap_or(&name).as_bytes()).into_owned();
                    take(serial, Err(BusError::Refused { name, message }));
                }
                (Type::Signal, _) if self.notices.len() >= NOTICE_LIMIT => {
                    self.notices = vec![JobOrUnitSignal::Reloaded];
                }
                (Type::Signal, _) => self.notices.extend(notice(&message)),
                _ => {}
            }
        }
        self.inbox.drain(..used);
        Ok(())
    }
}

fn wait(watched: &mut [PollFd], patience: Duration) -> Result<(), BusError> {
    match poll(watched, Timespec::try_from(patience).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// The first whole message in `bytes`, and its length.
fn next_message(bytes: &[u8]) -> Result<Option<(Message, usize)>, BusError> {
    let Some(start) = bytes.get(..FIXED_HEADER) else {
        return Ok(None);
    };
    let (header, length) = PrimaryHeader::parse_with_len(start)?;
    if length > MESSAGE_LIMIT {
        return Err(BusError::Protocol(format!("a message of {length} bytes")));
    }
    let Some(mut frame) = bytes.get(..length).map(<[u8]>::to_vec) else {
        return Ok(None);
    };
    // On a private socket the sender is "org.freedesktop.systemd1", and zbus takes only names that begin with ':'.
    let fields_end = length - header.body_len() as usize;
    let sender = (FIXED_HEADER..fields_end.saturating_sub(8))
        .step_by(8)
        .find(|at| frame[*at..].starts_with(b"\x07\x01s\0"));
    if let Some(at) = sender {
        frame[at + 8] = b':';
    }
    Ok(Some((Message::from_parts(frame, &mut Vec::new())?, length)))
}

fn notice(message: &Message) -> Option<JobOrUnitSignal> {
    let header = message.header();
    match header.member()?.as_str() {
        "PropertiesChanged" => {
            Some(JobOrUnitSignal::UnitChanged { name: unit_name(header.path()?.as_str())? })
        }
        "Reloading" | "NameOwnerChanged" => Some(JobOrUnitSignal::Reloaded),
        "JobRemoved" => {
            let body = message.body();
            let (_, path, _, result): (u32, ObjectPath, &str, &str) = body.deserialize().ok()?;
            Some(JobOrUnitSignal::JobRemoved {
                path: path.to_string(),
                result: escape(result.as_bytes()).into_owned(),
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn from_private_socket() -> Vec<u8> {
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
        let bytes = from_private_socket();
        assert!(Message::from_parts(bytes.clone(), &mut Vec::new()).is_err());
        let (message, length) = next_message(&bytes).unwrap().unwrap();
        assert_eq!((notice(&message), length), (Some(JobOrUnitSignal::Reloaded), bytes.len()));
        assert!(next_message(&bytes[..bytes.len() - 1]).unwrap().is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_message_never_claims_more_than_arrived(at in 0..100usize, byte: u8) {
            let mut bytes = from_private_socket();
            bytes[at] = byte;
            if let Ok(Some((_, length))) = next_message(&bytes) {
                prop_assert!(length <= bytes.len());
            }
        }
    }
}
