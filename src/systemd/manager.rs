//! A connection to one service manager, and the reading of properties through it.

use std::borrow::Cow;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustc_hash::FxHashMap;
use zbus::message::Builder;
use zbus::{Message, ObjectPath, Variant};

use super::bus::{Bus, BusError, JobOrUnitSignal};
use super::get::Get;
use super::manager_signals::ManagerSignal;
use super::object_paths::unit_path;
use super::properties::{Properties, Value};
use super::units::parse_state;
use crate::host::{
    Fact, Manager, ManagerInfo, Pid, QueuedJob, ResourceLimits, SYSTEM_BUS, State, UnitId,
    limit_value,
};

pub const ANSWER_DEADLINE: Duration = Duration::from_secs(2);

const PRIVATE_SOCKET: &str = "/run/systemd/private";

pub(super) const SERVICE: &str = "org.freedesktop.systemd1";
const MANAGER_PATH: &str = "/org/freedesktop/systemd1";

/// Where a property lives.
#[derive(Clone, Copy)]
pub(super) enum PropertyInterface {
    Unit,
    /// The interface of the unit's own kind, such as Service.
    Kind,
}

pub(super) type PropertyRequest = Vec<(PropertyInterface, &'static str)>;

pub struct Systemd {
    pub(super) bus: Bus,
    pub manager: Manager,
    pub info: ManagerInfo,
    route: Route,
    /// How many of the optional ones, counted from the newest.
    pub(super) rejected_scope_properties: usize,
    /// The path of the job whose state was last asked for.
    pub(super) followed_job: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    Private,
    Bus,
}

impl Route {
    fn call<'c>(self, path: &'c str, interface: &'c str, method: &'c str) -> Builder<'c> {
        let call = Message::method_call(path, method).interface(interface);
        if self == Self::Bus { call.destination(SERVICE) } else { call }
    }

    pub(super) fn manager_call(self, method: &str) -> Builder<'_> {
        self.call(MANAGER_PATH, "org.freedesktop.systemd1.Manager", method)
    }

    pub(super) fn get<'g>(self, path: &'g str, interface: &'g str, property: &'g str) -> Get<'g> {
        Get { route: self, path, interface, property }
    }
}

impl Systemd {
    /// Root uses PID 1's own socket, which costs less and works without dbus-daemon.
    pub fn system() -> Result<Self, BusError> {
        if rustix::process::geteuid().is_root()
            && let Ok(bus) = Bus::open(PRIVATE_SOCKET, ANSWER_DEADLINE)
        {
            if bus.peer()?.0 != 1 {
                return Err(BusError::Io(
                    "it runs in another PID namespace, so its PIDs are not ours".into(),
                ));
            }
            return Self::greet(bus, Manager::System, Route::Private);
        }
        let on_bus = |error| match error {
            BusError::Refused { .. } if error.is_a_hangup() => error,
            _ => BusError::Io(format!("the system bus: {error}")),
        };
        Bus::open(SYSTEM_BUS, ANSWER_DEADLINE)
            .and_then(|bus| Self::greet(bus, Manager::System, Route::Bus))
            .map_err(on_bus)
    }

    /// The user owns this socket, so root believes it only if `main`, the MainPID of user@UID.service, answers.
    pub fn user(uid: u32, main: Option<Pid>) -> Result<Self, BusError> {
        let bus = Bus::open(&format!("/run/user/{uid}/systemd/private"), ANSWER_DEADLINE)?;
        let (pid, peer_uid) = bus.peer()?;
        let is_own = main.is_none() && uid == rustix::process::geteuid().as_raw();
        if peer_uid != uid || !(is_own || main == Some(pid)) {
            return Err(BusError::Io(format!(
                "its socket belongs to PID {pid}, not to user@{uid}.service"
            )));
        }
        Self::greet(bus, Manager::User(uid), Route::Private)
    }

    fn greet(mut bus: Bus, manager: Manager, route: Route) -> Result<Self, BusError> {
        bus.authenticate()?;
        if route == Route::Bus {
            bus.call(broker("Hello").build(&()))?;
            bus.call(broker("AddMatch").build(&format!("type='signal',sender='{SERVICE}'")))?;
            let owner = format!(
                "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='{SERVICE}'"
            );
            bus.call(broker("AddMatch").build(&owner))?;
            bus.call(route.manager_call("Subscribe").build(&()))?;
        }
        let mut systemd = Self {
            bus,
            manager,
            info: ManagerInfo::default(),
            route,
            rejected_scope_properties: 0,
            followed_job: None,
        };
        let found = systemd.manager_properties(&[
            "Version",
            "Virtualization",
            "Architecture",
            "UnitPath",
        ])?;
        let version = found.text("Version").unwrap_or_default();
        let number = version
            .keyword()
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse().ok());
        systemd.info = ManagerInfo {
            version: number
                .ok_or_else(|| BusError::Protocol(format!("no version in '{version}'")))?,
            build: version.clone(),
            virtualization: found.text("Virtualization").unwrap_or_default(),
            architecture: found.text("Architecture").unwrap_or_default(),
            unit_path: found.texts("UnitPath"),
            stale_since: None,
        };
        Ok(systemd)
    }

    pub(super) fn route(&self) -> Route {
        self.route
    }

    pub fn listen(&mut self, patience: Duration) -> Result<(), BusError> {
        self.bus.listen(patience)
    }

    /// They are kept from the first call on.
    pub fn take_tidings(&mut self) -> Vec<ManagerSignal> {
        self.bus.tidings.replace(Vec::new()).unwrap_or_default()
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.bus.as_fd()
    }

    /// Leaves the result of the job that is being followed, which systemd tells only once.
    pub fn take_notices(&mut self) -> Vec<JobOrUnitSignal> {
        let is_awaited = |notice: &JobOrUnitSignal| matches!(notice, JobOrUnitSignal::JobRemoved { path, .. } if Some(path) == self.followed_job.as_ref());
        let (kept, taken) = std::mem::take(&mut self.bus.notices).into_iter().partition(is_awaited);
        self.bus.notices = kept;
        taken
    }

    /// Whether it answers, and has signalled nothing since its units were listed.
    pub fn has_no_news(&mut self) -> Result<bool, BusError> {
        self.property(MANAGER_PATH, "Manager", "Version")?;
        Ok(!self.bus.has_signalled)
    }

    pub fn list_units(&mut self) -> Result<Vec<(UnitId, Fact<State>)>, BusError> {
        type Row<'r> = (
            &'r str,
            &'r str,
            &'r str,
            &'r str,
            &'r str,
            &'r str,
            ObjectPath<'r>,
            u32,
            &'r str,
            ObjectPath<'r>,
        );
        self.bus.has_signalled = false;
        let body = self.bus.call(self.route.manager_call("ListUnits").build(&()))?.body();
        let unit = |(name, _, load, active, sub, _, _, job, _, _): Row| {
            let state = Fact::from(parse_state(load, active, sub, job != 0));
            Some((UnitId::new(self.manager, name)?, state))
        };
        Ok(body.deserialize::<Vec<Row>>()?.into_iter().filter_map(unit).collect())
    }

    pub fn list_jobs(&mut self) -> Result<FxHashMap<UnitId, QueuedJob>, BusError> {
        type Row<'r> = (u32, &'r str, &'r str, &'r str, ObjectPath<'r>, ObjectPath<'r>);
        let body = self.bus.call(self.route.manager_call("ListJobs").build(&()))?.body();
        let job = |(_, name, kind, state, _, _): Row| {
            let job = QueuedJob { kind: kind.parse().ok()?, is_running: state == "running" };
            Some((UnitId::new(self.manager, name)?, job))
        };
        Ok(body.deserialize::<Vec<Row>>()?.into_iter().filter_map(job).collect())
    }

    /// The manager's environment block, for ConditionEnvironment. It is never stored.
    pub fn environment(&mut self) -> Result<Vec<crate::text::Text>, BusError> {
        Ok(self.manager_properties(&["Environment"])?.texts("Environment"))
    }

    /// Without those that this version does not tell. `most_files` is all that systemd is able to grant.
    pub fn default_limits(&mut self, most_files: u64) -> Result<ResourceLimits, BusError> {
        let mut limits = ResourceLimits::new();
        for key in ["LimitNOFILE", "LimitNPROC", "LimitMEMLOCK", "LimitSTACK", "LimitCORE"] {
            let most = if key == "LimitNOFILE" { most_files } else { u64::MAX };
            let mut read = |suffix| {
                let value =
                    self.property(MANAGER_PATH, "Manager", &format!("Default{key}{suffix}"))?;
                Ok::<_, BusError>(value.and_then(|value| Some(value.number::<u64>()?.min(most))))
            };
            limits.extend(
                read("Soft")?
                    .zip(read("")?)
                    .map(|(soft, hard)| (key.into(), limit_value(soft, hard))),
            );
        }
        Ok(limits)
    }

    /// When the unit files were last loaded, in microseconds since the epoch, if systemd says that every unit needs a
    /// reload. From 255 it says so after any enable or disable.
    pub fn blanket_reload_flag(&mut self) -> Result<Option<u64>, BusError> {
        let probe = self.property(&unit_path("-.slice"), "Unit", "NeedDaemonReload")?;
        if !probe.is_some_and(|value| value.is_true()) {
            return Ok(None);
        }
        self.loaded_at()
    }

    /// When the last reload began, or else the boot's load, in microseconds since the epoch.
    pub fn loaded_at(&mut self) -> Result<Option<u64>, BusError> {
        let found = self.manager_properties(&["UnitsLoadTimestamp", "UnitsLoadStartTimestamp"])?;
        Ok(found.0.iter().filter_map(|(_, value)| value.number()).max())
    }

    /// What systemd has loaded for a directive, where it has a property of that name.
    pub fn value_in_force(&mut self, unit: &UnitId, key: &str) -> Result<Option<String>, BusError> {
        let property = match key {
            "StartLimitInterval" => Cow::Borrowed("StartLimitIntervalUSec"),
            "TimeoutSec" => Cow::Borrowed("TimeoutStopUSec"),
            _ => key
                .strip_suffix("Sec")
                .map_or(Cow::Borrowed(key), |stem| Cow::Owned(format!("{stem}USec"))),
        };
        for interface in [unit.kind().section(), "Unit"] {
            if let Some(value) = self.property(&unit_path(unit.name()), interface, &property)? {
                return Ok(value.describe(&property));
            }
        }
        Ok(None)
    }

    fn manager_properties(&mut self, names: &[&'static str]) -> Result<Properties, BusError> {
        let mut found = Properties::default();
        for name in names {
            found
                .0
                .extend(self.property(MANAGER_PATH, "Manager", name)?.map(|value| (*name, value)));
        }
        Ok(found)
    }

    fn property(
        &mut self,
        path: &str,
        interface: &str,
        name: &str,
    ) -> Result<Option<Value>, BusError> {
        value_of(self.bus.call(Ok(self.route.get(path, interface, name))))
    }

    /// Asks for each property by name: GetAll would make PID 1 compute hundreds, some of them from disk.
    pub(super) fn query(
        &mut self,
        units: &[(&UnitId, PropertyRequest)],
    ) -> Result<Vec<Result<Properties, BusError>>, BusError> {
        let route = self.route;
        let asked: Vec<(usize, &'static str)> = (units.iter().enumerate())
            .flat_map(|(index, (_, query))| query.iter().map(move |(_, name)| (index, *name)))
            .collect();
        let paths: Vec<String> = units.iter().map(|(unit, _)| unit_path(unit.name())).collect();
        let calls = units.iter().zip(&paths).flat_map(|((unit, query), path)| {
            query.iter().map(move |(on, name)| match on {
                PropertyInterface::Unit => Ok(route.get(path, "Unit", name)),
                PropertyInterface::Kind => Ok(route.get(path, unit.kind().section(), name)),
            })
        });
        let mut answers: Vec<Result<Properties, BusError>> =
            units.iter().map(|_| Ok(Properties::default())).collect();
        self.bus.call_all(calls, |position, reply| {
            let (index, name) = asked[position];
            match (value_of(reply), &mut answers[index]) {
                (Ok(value), Ok(found)) => found.0.extend(value.map(|value| (name, value))),
                (Err(error), answer) => *answer = Err(error),
                (Ok(_), Err(_)) => {}
            }
        })?;
        match answers
            .iter()
            .find_map(|answer| answer.as_ref().err().filter(|error| error.is_a_hangup()))
        {
            Some(hangup) => Err(hangup.clone()),
            None => Ok(answers),
        }
    }
}

pub(super) fn broker(method: &str) -> Builder<'_> {
    Message::method_call("/org/freedesktop/DBus", method)
        .destination("org.freedesktop.DBus")
        .interface("org.freedesktop.DBus")
}

pub(super) fn value_of(reply: Result<Message, BusError>) -> Result<Option<Value>, BusError> {
    match reply {
        Ok(message) => Ok(Some(Value::from(&message.body().deserialize::<Variant>()?))),
        Err(error) if error.is(".UnknownProperty") || error.is(".UnknownInterface") => Ok(None),
        Err(error) => Err(error),
    }
}
