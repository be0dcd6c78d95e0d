//! Catches, for `unitscope watch`, the commands that are running when a manager announces a job.
//!
//! A `systemctl restart` can be over in ten milliseconds, and after a daemon-reload the recorder is
//! busy for longer than that. So a thread with its own connection does nothing but listen to PID 1,
//! and scan /proc at each new job. A *client* is a command such as `systemctl`.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::clients::Client;
use crate::collect::cgroups::Hierarchy;
use crate::collect::{ClientScanner, ProcessSample, learn_uids, read_clock};
use crate::host::{Clock, Host, Manager, UnitId};
use crate::systemd::{ManagerSignal, Systemd};

/// The most sightings that are kept. A job can wait for minutes before its unit's run ends.
const SIGHTING_LIMIT: usize = 200;
/// The nice value of the thread, which sleeps nearly all the time.
const LISTENER_NICE: i32 = -15;
/// The pause before the thread connects again, as after a daemon-reexec.
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);
/// The longest such pause, which is reached while PID 1 stays away.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The clients that were running at one burst of signals.
pub struct Sighting<C = Client> {
    pub at: Clock,
    /// Each unit with the ID of its new job, or with `None` if a signal has killed its main
    /// process.
    pub occasions: Vec<(UnitId, Option<u32>)>,
    pub clients: Vec<C>,
}

/// A sighting in which each client is still a process followed by its ancestors.
type RawSighting = Sighting<Vec<ProcessSample>>;

/// The latest sightings, and the means to make more.
pub struct Sightings {
    latest: VecDeque<Sighting>,
    /// The scanner for the users' managers, whose signals only the recorder's own thread gets.
    scanner: ClientScanner,
    sender: Sender<RawSighting>,
    receiver: Receiver<RawSighting>,
}

impl Sightings {
    /// Starts the thread that listens to PID 1, and returns once it is listening.
    pub fn start(hierarchy: &Hierarchy) -> Self {
        let (sender, receiver) = mpsc::channel();
        let scanner = ClientScanner::new(hierarchy.clone());
        let (thread_scanner, thread_sender) = (scanner.clone(), sender.clone());
        let connection = Systemd::connect_to_system().ok();
        // Without the thread, the records only lack their requesters.
        let _ = std::thread::Builder::new()
            .spawn(move || listen_to_pid_1(connection, thread_scanner, &thread_sender));
        Self { latest: VecDeque::new(), scanner, sender, receiver }
    }

    /// Scans for the clients behind these signals, as far as they come from users' managers.
    pub fn note_user_signals(&mut self, signals: &[(Manager, ManagerSignal)]) {
        let of_users = signals.iter().filter(|(manager, _)| *manager != Manager::System);
        let occasions = of_users.filter_map(|(manager, signal)| occasion(*manager, signal));
        scan(occasions.collect(), &mut self.scanner, &self.sender);
    }

    /// Takes in the sightings that have been made since the last call.
    pub fn receive(&mut self, host: &mut Host) {
        for Sighting { at, occasions, clients } in self.receiver.try_iter() {
            let uids = clients
                .iter()
                .flatten()
                .flat_map(|it| it.login_uid.into_iter().chain([it.real_uid]));
            learn_uids(&mut host.machine, uids);
            let clients = clients.iter().filter_map(|it| Client::from_lineage(host, it, at.boot));
            let clients: Vec<Client> = clients.collect();
            if !clients.is_empty() {
                self.latest.push_front(Sighting { at, occasions, clients });
            }
        }
        self.latest.truncate(SIGHTING_LIMIT);
    }

    /// Returns the sightings about the unit whose job's ID `is_wanted`, newest first.
    pub fn about(&self, unit: &UnitId, is_wanted: impl Fn(Option<u32>) -> bool) -> Vec<&Sighting> {
        let is_match = |(other, job): &(UnitId, Option<u32>)| other == unit && is_wanted(*job);
        self.latest.iter().filter(|sighting| sighting.occasions.iter().any(is_match)).collect()
    }
}

fn listen_to_pid_1(
    mut connection: Option<Systemd>,
    mut scanner: ClientScanner,
    sender: &Sender<RawSighting>,
) -> ! {
    // On a busy host the client would otherwise be gone before this thread gets the CPU. On Linux
    // the call changes only the calling thread.
    let _ = rustix::process::setpriority_process(None, LISTENER_NICE);
    let mut pause = RECONNECT_PAUSE;
    loop {
        if let Some(Ok(signals)) = connection.as_mut().map(|it| it.await_signals(LONGEST_PAUSE)) {
            let occasions = signals.iter().filter_map(|signal| occasion(Manager::System, signal));
            scan(occasions.collect(), &mut scanner, sender);
            pause = RECONNECT_PAUSE;
        } else {
            std::thread::sleep(pause);
            pause = (pause + pause / 4).min(LONGEST_PAUSE);
            connection = Systemd::connect_to_system().ok();
        }
    }
}

fn occasion(manager: Manager, signal: &ManagerSignal) -> Option<(UnitId, Option<u32>)> {
    match signal {
        ManagerSignal::JobQueued { id, unit } => Some((UnitId::new(manager, unit)?, Some(*id))),
        // `systemctl kill` makes no job.
        ManagerSignal::MainExited { unit, was_killed: true, .. } => {
            Some((UnitId::new(manager, unit)?, None))
        }
        ManagerSignal::MainExited { .. } | ManagerSignal::Other => None,
    }
}

fn scan(
    occasions: Vec<(UnitId, Option<u32>)>,
    scanner: &mut ClientScanner,
    sender: &Sender<RawSighting>,
) {
    if !occasions.is_empty() {
        // The send fails only once the recorder has ended.
        let _ = sender.send(Sighting { clients: scanner.scan(), at: read_clock(), occasions });
    }
}
