//! Keeps the connections to the service managers.
//!
//! A connection is made on a thread of its own, so that the wait for a frozen manager can be cut
//! short. A connection that has failed is remembered with its error.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::host::{Manager, Pid};
use crate::systemd::{BusError, ManagerSignal, Systemd};

/// How long an idle collector lets signals pile up in a socket's buffer. Reading them in batches
/// costs less.
const BATCH_PAUSE: Duration = Duration::from_millis(100);

/// The outcome of an attempt to connect, which arrives from the attempt's thread.
type Attempt = Receiver<Result<Systemd, BusError>>;

enum Connection {
    Up(Box<Systemd>),
    Connecting {
        attempt: Attempt,
        /// Why the connection was down before this attempt, unless this is the first attempt.
        last_error: Option<BusError>,
    },
    Down(BusError),
}

/// The state of the connection to each manager that has been tried.
#[derive(Default)]
pub struct Connections {
    by_manager: BTreeMap<Manager, Connection>,
}

impl Connections {
    /// Returns whether calls can be made to this manager now.
    pub fn is_up(&self, manager: Manager) -> bool {
        matches!(self.by_manager.get(&manager), Some(Connection::Up(_)))
    }

    fn get(&mut self, manager: Manager) -> Result<&mut Systemd, BusError> {
        match self.by_manager.get_mut(&manager) {
            Some(Connection::Up(systemd)) => Ok(systemd),
            Some(Connection::Down(why) | Connection::Connecting { last_error: Some(why), .. }) => {
                Err(why.clone())
            }
            _ => Err(BusError::Connecting),
        }
    }

    /// Connects to a manager whose connection is not up. `main_pid` is the PID that a user's
    /// manager must have. An attempt that outlasts `timeout` goes on in the background, and a later
    /// call picks up its result without waiting.
    pub fn connect(
        &mut self,
        manager: Manager,
        main_pid: Option<Pid>,
        timeout: Duration,
    ) -> Result<(), BusError> {
        let (attempt, timeout, last_error) = match self.by_manager.remove(&manager) {
            Some(Connection::Connecting { attempt, last_error }) => {
                (attempt, Duration::ZERO, last_error)
            }
            Some(Connection::Down(why)) => (start_attempt(manager, main_pid), timeout, Some(why)),
            Some(Connection::Up(_)) | None => (start_attempt(manager, main_pid), timeout, None),
        };
        let connection = match attempt.recv_timeout(timeout) {
            Ok(Ok(systemd)) => Connection::Up(Box::new(systemd)),
            Ok(Err(error)) => Connection::Down(error),
            Err(RecvTimeoutError::Timeout) => Connection::Connecting { attempt, last_error },
            Err(RecvTimeoutError::Disconnected) => {
                Connection::Down(BusError::Io("the attempt to connect failed".into()))
            }
        };
        self.by_manager.insert(manager, connection);
        self.get(manager).map(drop)
    }

    /// Runs calls on a connection, and gives the connection up if their error shows that it is no
    /// longer usable.
    pub fn call<T>(
        &mut self,
        manager: Manager,
        calls: impl FnOnce(&mut Systemd) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        calls(self.get(manager)?).inspect_err(|error| {
            // An error is definitive if systemd itself has said no, which leaves the connection
            // sound.
            if !error.is_definitive() {
                self.by_manager.insert(manager, Connection::Down(error.clone()));
            }
        })
    }

    /// Returns the managers whose connections are down because the other end has hung up.
    pub fn hung_up_managers(&self) -> Vec<Manager> {
        self.managers_where(
            |connection| matches!(connection, Connection::Down(why) if why.is_hangup()),
        )
    }

    fn connected_managers(&self) -> Vec<Manager> {
        self.managers_where(|connection| matches!(connection, Connection::Up(_)))
    }

    fn managers_where(&self, is_wanted: fn(&Connection) -> bool) -> Vec<Manager> {
        let wanted = self.by_manager.iter().filter(|(_, connection)| is_wanted(connection));
        wanted.map(|(manager, _)| *manager).collect()
    }

    /// Closes the connection to one manager, and forgets any earlier error.
    pub fn close(&mut self, manager: Manager) {
        self.by_manager.remove(&manager);
    }

    /// Closes every connection, and forgets all earlier errors.
    pub fn close_all(&mut self) {
        self.by_manager.clear();
    }

    /// Returns what the managers have signalled, after waiting up to `timeout` for the first
    /// signal. The loss of a connection counts as a signal.
    pub fn wait_for_signals(&mut self, timeout: Duration) -> Vec<(Manager, ManagerSignal)> {
        let signals = self.take_signals();
        if !signals.is_empty() {
            return signals;
        }
        // A failed or interrupted poll only ends the wait early.
        let _ = poll(&mut self.sockets(), Timespec::try_from(timeout).ok().as_ref());
        self.take_signals()
    }

    fn take_signals(&mut self) -> Vec<(Manager, ManagerSignal)> {
        let mut all_signals = Vec::new();
        for manager in self.connected_managers() {
            let signals = self.call(manager, |systemd| {
                // The first take also tells a new connection to keep its signals.
                let queued = systemd.take_signals();
                systemd.receive_signals()?;
                Ok([queued, systemd.take_signals()].concat())
            });
            let signals = signals.unwrap_or_else(|_| vec![ManagerSignal::Other]);
            all_signals.extend(signals.into_iter().map(|signal| (manager, signal)));
        }
        all_signals
    }

    /// Keeps reading every connection's signals until `deadline`, or until `wake` is readable.
    pub fn idle(&mut self, deadline: Instant, wake: BorrowedFd) {
        let time_left = || deadline.saturating_duration_since(Instant::now());
        while !time_left().is_zero() {
            // The first wait ends at a signal, and the second lets more signals arrive.
            if wait_for_wake(wake, self.sockets(), time_left())
                || wait_for_wake(wake, Vec::new(), time_left().min(BATCH_PAUSE))
            {
                return;
            }
            for manager in self.connected_managers() {
                // `call` has recorded any error as the connection's state.
                let _ = self.call(manager, Systemd::receive_signals);
            }
        }
    }

    fn sockets(&self) -> Vec<PollFd<'_>> {
        let sockets = self.by_manager.values().filter_map(|connection| match connection {
            Connection::Up(systemd) => Some(systemd.socket()),
            Connection::Connecting { .. } | Connection::Down(_) => None,
        });
        sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect()
    }
}

/// Waits up to `timeout` until `wake` or one of the sockets is readable. Returns whether `wake` is.
fn wait_for_wake<'a>(wake: BorrowedFd<'a>, sockets: Vec<PollFd<'a>>, timeout: Duration) -> bool {
    let mut watched = vec![PollFd::from_borrowed_fd(wake, PollFlags::IN)];
    watched.extend(sockets);
    let _ = poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
    !watched[0].revents().is_empty()
}

/// Connects on a new thread, or on this thread if no thread can be started.
fn start_attempt(manager: Manager, main_pid: Option<Pid>) -> Attempt {
    let (sender, attempt) = mpsc::channel();
    let connect = move || {
        // The send fails only if the attempt has been given up.
        let _ = sender.send(match manager {
            Manager::System => Systemd::connect_to_system(),
            Manager::User(uid) => Systemd::connect_to_user(uid, main_pid),
        });
    };
    if std::thread::Builder::new().spawn(connect.clone()).is_err() {
        connect();
    }
    attempt
}
