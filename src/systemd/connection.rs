//! A connection to one service manager: how it is made, and how properties and signals are read.
//!
//! Properties are always read by name. GetAll would make PID 1 compute hundreds of them, some from
//! disk.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::bus::{Bus, Reply};
use super::error::BusError;
use super::get_call::GetCall;
use super::object_paths::unit_path;
use super::properties::{Properties, PropertyNames, UnitInterface, Value};
use super::route::{MANAGER_PATH, Route, SYSTEMD_NAME, bus_daemon_call};
use super::signals::{ChangeSignal, ManagerSignal};
use crate::host::{Manager, ManagerInfo, Pid, SYSTEM_BUS, UnitId};

/// How long a manager has to answer a call.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(2);

const PRIVATE_SOCKET: &str = "/run/systemd/private";

/// A connection to PID 1 or to a user's service manager.
pub struct Systemd {
    pub(super) bus: Bus,
    pub(super) route: Route,
    pub manager: Manager,
    /// What the manager said about itself when the connection was made.
    pub info: ManagerInfo,
    /// How often this manager has rejected a property of a new scope. Each rejection makes
    /// `start_scope` leave out one more of its optional properties from then on.
    pub(super) rejected_scope_properties: usize,
    /// The object path of the systemd job that `job_state` was last asked about.
    pub(super) followed_job: Option<String>,
}

impl Systemd {
    /// Connects to PID 1. Root uses PID 1's own socket, which costs less than the system bus and
    /// works without dbus-daemon.
    pub fn connect_to_system() -> Result<Self, BusError> {
        if rustix::process::geteuid().is_root()
            && let Ok(bus) = Bus::open(PRIVATE_SOCKET, CALL_TIMEOUT)
        {
            if bus.peer()?.pid() != 1 {
                let why = "it runs in another PID namespace, so its PIDs are not ours";
                return Err(BusError::Io(why.into()));
            }
            return Self::handshake(bus, Manager::System, Route::PrivateSocket);
        }
        Bus::open(SYSTEM_BUS, CALL_TIMEOUT)
            .and_then(|bus| Self::handshake(bus, Manager::System, Route::SystemBus))
            .map_err(|error| match error {
                // A hang-up keeps its type, since the caller then retries: systemd may be
                // re-executing itself.
                BusError::Refused { .. } if error.is_hangup() => error,
                _ => BusError::Io(format!("the system bus: {error}")),
            })
    }

    /// Connects to a user's manager. The user owns the socket, so its peer must be `main_pid`, the
    /// MainPID of user@UID.service. Only our own manager is trusted when that PID is unknown.
    pub fn connect_to_user(uid: u32, main_pid: Option<Pid>) -> Result<Self, BusError> {
        let bus = Bus::open(&format!("/run/user/{uid}/systemd/private"), CALL_TIMEOUT)?;
        let peer = bus.peer()?;
        let pid = peer.pid().unsigned_abs();
        let is_trusted = match main_pid {
            Some(main_pid) => pid == main_pid,
            None => uid == rustix::process::geteuid().as_raw(),
        };
        if peer.uid() != uid || !is_trusted {
            let why = format!("its socket belongs to PID {pid}, not to user@{uid}.service");
            return Err(BusError::Io(why));
        }
        Self::handshake(bus, Manager::User(uid), Route::PrivateSocket)
    }

    /// Authenticates, subscribes to signals and asks the manager about itself. A private socket
    /// delivers signals without a subscription.
    fn handshake(mut bus: Bus, manager: Manager, route: Route) -> Result<Self, BusError> {
        bus.authenticate()?;
        if route == Route::SystemBus {
            let from_systemd = format!("type='signal',sender='{SYSTEMD_NAME}'");
            let owner_changes = format!(
                "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',\
                 arg0='{SYSTEMD_NAME}'"
            );
            bus.call(bus_daemon_call("Hello").build(&()))?;
            bus.call(bus_daemon_call("AddMatch").build(&from_systemd))?;
            bus.call(bus_daemon_call("AddMatch").build(&owner_changes))?;
            bus.call(route.manager_call("Subscribe").build(&()))?;
        }
        let mut systemd = Self {
            bus,
            route,
            manager,
            info: ManagerInfo::default(),
            rejected_scope_properties: 0,
            followed_job: None,
        };
        systemd.info = systemd.read_info()?;
        Ok(systemd)
    }

    fn read_info(&mut self) -> Result<ManagerInfo, BusError> {
        let values =
            self.manager_properties(&["Version", "Virtualization", "Architecture", "UnitPath"])?;
        let build = values.text("Version").unwrap_or_default();
        // The version is the first number in a text such as "252.22-1~deb12u1" or "systemd 219".
        let version = (build.as_str().split(|c: char| !c.is_ascii_digit()))
            .find_map(|digits| digits.parse().ok())
            .ok_or_else(|| BusError::Protocol(format!("no version in '{build}'")))?;
        Ok(ManagerInfo {
            version,
            build,
            virtualization: values.text("Virtualization").unwrap_or_default(),
            architecture: values.text("Architecture").unwrap_or_default(),
            unit_path: values.texts("UnitPath"),
            stale_since: None,
        })
    }

    /// Returns the connection's socket, so that a caller can poll several connections at once.
    pub fn socket(&self) -> BorrowedFd<'_> {
        self.bus.as_fd()
    }

    /// Queues the signals that have arrived, without waiting for any.
    pub fn receive_signals(&mut self) -> Result<(), BusError> {
        self.bus.listen(Duration::ZERO)
    }

    /// Waits up to `timeout` for a signal, and takes the manager signals. This is for a connection
    /// that serves nothing else, so the change signals are dropped.
    pub fn await_signals(&mut self, timeout: Duration) -> Result<Vec<ManagerSignal>, BusError> {
        self.bus.signals.get_or_insert_default();
        self.bus.listen(timeout)?;
        self.bus.changes.clear();
        Ok(self.take_signals())
    }

    /// Takes the queued manager signals. None are queued before the first call of this function.
    pub fn take_signals(&mut self) -> Vec<ManagerSignal> {
        self.bus.signals.replace(Vec::new()).unwrap_or_default()
    }

    /// Takes the queued change signals. The end of the followed job stays in the queue, because
    /// systemd tells a job's result only once.
    pub fn take_changes(&mut self) -> Vec<ChangeSignal> {
        let changes = std::mem::take(&mut self.bus.changes).into_iter();
        let (kept, taken) = changes.partition(|change| match change {
            ChangeSignal::JobRemoved { path, .. } => Some(path) == self.followed_job.as_ref(),
            ChangeSignal::UnitChanged { .. } | ChangeSignal::Reloaded => false,
        });
        self.bus.changes = kept;
        taken
    }

    /// Calls Get, and returns the reply undecoded. `interface` is a last part such as "Service".
    pub(super) fn call_get(&mut self, path: &str, interface: &str, property: &str) -> Reply {
        self.bus.call(Ok(GetCall { route: self.route, path, interface, property }))
    }

    /// Reads one property of the manager. Returns `None` if this version lacks the property.
    pub(super) fn manager_property(&mut self, name: &str) -> Result<Option<Value>, BusError> {
        Value::from_reply(self.call_get(MANAGER_PATH, "Manager", name))
    }

    /// Reads several properties of the manager, one after another.
    pub(super) fn manager_properties(
        &mut self,
        names: &[&'static str],
    ) -> Result<Properties, BusError> {
        let mut values = Properties::default();
        for name in names {
            values.insert(name, self.manager_property(name)?);
        }
        Ok(values)
    }

    /// Reads several properties of one unit.
    pub(super) fn unit_properties(
        &mut self,
        unit: &UnitId,
        names: PropertyNames,
    ) -> Result<Properties, BusError> {
        Ok(self.query_units(&[(unit, names)])?.pop().transpose()?.unwrap_or_default())
    }

    /// Reads properties of many units in one pipeline, and returns an answer for each unit in the
    /// same order. An error fails only its own unit, unless the manager has hung up.
    pub(super) fn query_units(
        &mut self,
        queries: &[(&UnitId, PropertyNames)],
    ) -> Result<Vec<Result<Properties, BusError>>, BusError> {
        let route = self.route;
        let paths: Vec<String> = queries.iter().map(|(unit, _)| unit_path(unit.name())).collect();
        let calls = queries.iter().zip(&paths).flat_map(|((unit, names), path)| {
            names.iter().map(move |(interface, property)| {
                let interface = match interface {
                    UnitInterface::Generic => "Unit",
                    UnitInterface::TypeSpecific => unit.kind().section(),
                };
                Ok(GetCall { route, path, interface, property })
            })
        });
        // For each call, this holds the index of its unit and the name of its property.
        let subjects: Vec<(usize, &'static str)> = (queries.iter().enumerate())
            .flat_map(|(index, (_, names))| names.iter().map(move |(_, name)| (index, *name)))
            .collect();

        let mut answers: Vec<Result<Properties, BusError>> =
            queries.iter().map(|_| Ok(Properties::default())).collect();
        self.bus.call_all(calls, |position, reply| {
            let (index, name) = subjects[position];
            match (Value::from_reply(reply), &mut answers[index]) {
                (Ok(value), Ok(values)) => values.insert(name, value),
                (Err(error), answer) => *answer = Err(error),
                (Ok(_), Err(_)) => {}
            }
        })?;

        let mut errors = answers.iter().filter_map(|answer| answer.as_ref().err());
        match errors.find(|error| error.is_hangup()) {
            Some(hangup) => Err(hangup.clone()),
            None => Ok(answers),
        }
    }
}
