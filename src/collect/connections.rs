//! Keeps the connections to service managers, and never waits for one longer than the caller can afford.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::host::{Manager, Pid};
use crate::systemd::{BusError, ManagerSignal, Systemd};

enum Connection {
    Up(Box<Systemd>),
    /// With why the attempt before it failed.
    Connecting(Receiver<Result<Systemd, BusError>>, Option<BusError>),
    Down(BusError),
}

#[derive(Default)]
pub struct Connections {
    by_manager: BTreeMap<Manager, Connection>,
}

impl Connections {
    pub fn get(&mut self, manager: Manager) -> Result<&mut Systemd, BusError> {
        match self.by_manager.get_mut(&manager) {
            Some(Connection::Up(systemd)) => Ok(systemd),
            Some(Connection::Down(why) | Connection::Connecting(_, Some(why))) => Err(why.clone()),
            _ => Err(BusError::Connecting),
        }
    }

    /// Connects unless already connected. An attempt that outlasts `patience` goes on in the background.
    /// Returns whether the connection is new, in which case nothing read earlier can be trusted.
    pub fn connect(
        &mut self,
        manager: Manager,
        main: Option<Pid>,
        patience: Duration,
    ) -> Result<bool, BusError> {
        let (attempt, patience, earlier) = match self.by_manager.remove(&manager) {
            Some(up @ Connection::Up(_)) => {
                self.by_manager.insert(manager, up);
                return Ok(false);
            }
            Some(Connection::Connecting(attempt, earlier)) => (attempt, Duration::ZERO, earlier),
            Some(Connection::Down(why)) => (begin(manager, main), patience, Some(why)),
            None => (begin(manager, main), patience, None),
        };
        let connection = match attempt.recv_timeout(patience) {
            Ok(Ok(systemd)) => Connection::Up(Box::new(systemd)),
            Ok(Err(error)) => Connection::Down(error),
            Err(RecvTimeoutError::Timeout) => Connection::Connecting(attempt, earlier),
            Err(RecvTimeoutError::Disconnected) => {
                Connection::Down(BusError::Io("the attempt to connect failed".into()))
            }
        };
        self.by_manager.insert(manager, connection);
        self.get(manager).map(|_| true)
    }

    fn sockets(&self) -> Vec<PollFd<'_>> {
        let connections = self.by_manager.values();
        let sockets = connections.filter_map(|connection| match connection {
            Connection::Up(systemd) => {
                Some(PollFd::from_borrowed_fd(systemd.socket(), PollFlags::IN))
            }
            Connection::Connecting(..) | Connection::Down(_) => None,
        });
        sockets.collect()
    }

    /// Runs calls on a connection, and gives the connection up if they show that it is useless.
    pub fn call<T>(
        &mut self,
        manager: Manager,
        calls: impl FnOnce(&mut Systemd) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        calls(self.get(manager)?).inspect_err(|error| {
            if !error.is_an_answer() {
                self.by_manager.insert(manager, Connection::Down(error.clone()));
            }
        })
    }

    pub fn hung_up(&self) -> Vec<Manager> {
        let all = self.by_manager.iter();
        all.filter(
            |(_, connection)| matches!(connection, Connection::Down(why) if why.is_a_hangup()),
        )
        .map(|(manager, _)| *manager)
        .collect()
    }

    pub fn forget(&mut self, manager: Manager) {
        self.by_manager.remove(&manager);
    }

    pub fn close_all(&mut self) {
        self.by_manager.clear();
    }

    /// What the managers have signalled, after waiting up to `patience` for the first. A hangup counts.
    pub fn overhear(&mut self, patience: Duration) -> Vec<(Manager, ManagerSignal)> {
        let mut heard = self.take_tidings();
        if heard.is_empty() {
            let _ = poll(&mut self.sockets(), Timespec::try_from(patience).ok().as_ref());
            heard = self.take_tidings();
        }
        heard
    }

    fn take_tidings(&mut self) -> Vec<(Manager, ManagerSignal)> {
        let mut heard = Vec::new();
        for manager in self.by_manager.keys().copied().collect::<Vec<_>>() {
            if self.get(manager).is_ok() {
                let tidings = self.call(manager, |systemd| {
                    let earlier = systemd.take_tidings();
                    systemd.listen(Duration::ZERO)?;
                    Ok([earlier, systemd.take_tidings()].concat())
                });
                heard.extend(
                    tidings
                        .unwrap_or_else(|_| vec![ManagerSignal::Other])
                        .into_iter()
                        .map(|tiding| (manager, tiding)),
                );
            }
        }
        heard
    }

    /// Keeps every connection drained until `until`, or until `wake` is readable.
    pub fn idle(&mut self, until: Instant, wake: BorrowedFd) {
        // Signals wait in the socket's buffer meanwhile, and reading them in batches costs less.
        const GATHER: Duration = Duration::from_millis(100);
        let rings = |others: Vec<PollFd>, patience: Duration| {
            let mut watched = vec![PollFd::from_borrowed_fd(wake, PollFlags::IN)];
            watched.extend(others);
            let _ = poll(&mut watched, Timespec::try_from(patience).ok().as_ref());
            !watched[0].revents().is_empty()
        };
        let left = || until.saturating_duration_since(Instant::now());
        while !left().is_zero() {
            if rings(self.sockets(), left()) || rings(Vec::new(), left().min(GATHER)) {
                return;
            }
            for manager in self.by_manager.keys().copied().collect::<Vec<_>>() {
                let _ = self.call(manager, |systemd| systemd.listen(Duration::ZERO));
            }
        }
    }
}

fn begin(manager: Manager, main: Option<Pid>) -> Receiver<Result<Systemd, BusError>> {
    let (sender, receiver) = mpsc::channel();
    let connect = move || {
        drop(
            sender.send(manager.uid().map_or_else(Systemd::system, |uid| Systemd::user(uid, main))),
        );
    };
    if std::thread::Builder::new().spawn(connect.clone()).is_err() {
        connect();
    }
    receiver
}
