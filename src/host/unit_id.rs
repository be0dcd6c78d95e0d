//! A unit is identified by its manager and its name.

use std::fmt;
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

use crate::text::hex_except;

pub const SYSTEM_BUS: &str = "/run/dbus/system_bus_socket";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Manager {
    System,
    User(u32),
}

impl Manager {
    pub fn uid(self) -> Option<u32> {
        match self {
            Self::System => None,
            Self::User(uid) => Some(uid),
        }
    }

    pub fn from_uid(uid: Option<u32>) -> Self {
        uid.map_or(Self::System, Self::User)
    }

    /// The system unit that a user's manager runs as.
    pub fn service(self) -> Option<UnitId> {
        UnitId::new(Self::System, &format!("user@{}.service", self.uid()?))
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::System => f.write_str("systemd"),
            Self::User(uid) => write!(f, "the manager of user {uid}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum UnitKind {
    Service,
    Scope,
    Slice,
    Socket,
    Mount,
    Swap,
    Target,
    Timer,
    Path,
    Automount,
    Device,
}

impl UnitKind {
    /// The section of a unit file, and the D-Bus interface, that hold this kind's own settings.
    pub fn section(self) -> &'static str {
        match self {
            Self::Service => "Service",
            Self::Scope => "Scope",
            Self::Slice => "Slice",
            Self::Socket => "Socket",
            Self::Mount => "Mount",
            Self::Swap => "Swap",
            Self::Target => "Target",
            Self::Timer => "Timer",
            Self::Path => "Path",
            Self::Automount => "Automount",
            Self::Device => "Device",
        }
    }

    pub fn has_kill_mode(self) -> bool {
        matches!(self, Self::Service | Self::Scope | Self::Socket | Self::Mount | Self::Swap)
    }

    /// Once it is enabled.
    pub fn is_expected_to_run(self) -> bool {
        self == Self::Service || self.is_trigger()
    }

    pub fn is_trigger(self) -> bool {
        matches!(self, Self::Timer | Self::Path | Self::Socket)
    }
}

/// The name is always a valid unit name, which makes it safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitId {
    pub manager: Manager,
    name: Arc<str>,
    kind: UnitKind,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte)
}

impl UnitId {
    pub fn new(manager: Manager, name: &str) -> Option<Self> {
        let (stem, suffix) = name.rsplit_once('.')?;
        let kind = suffix.parse().ok()?;
        let is_valid = name.len() <= 255
            && !stem.is_empty()
            && !stem.starts_with('@')
            && stem.bytes().all(is_name_byte);
        is_valid.then(|| Self { manager, name: name.into(), kind })
    }

    /// Where processes that are in no other unit live.
    pub fn root() -> Self {
        Self { manager: Manager::System, name: "-.slice".into(), kind: UnitKind::Slice }
    }

    /// Reads a name as `systemctl` does.
    pub fn from_argument(manager: Manager, typed: &str) -> Option<Self> {
        if typed.starts_with('/') {
            let parts: Vec<String> = typed
                .split('/')
                .filter(|part| !part.is_empty())
                .map(|part| {
                    hex_except(part.as_bytes(), |byte| {
                        byte.is_ascii_alphanumeric() || b":_.".contains(byte)
                    })
                })
                .collect();
            let stem = if parts.is_empty() { "-".to_owned() } else { parts.join("-") };
            let suffix = if typed.starts_with("/dev/") || typed.starts_with("/sys/") {
                "device"
            } else {
                "mount"
            };
            return Self::new(manager, &format!("{stem}.{suffix}"));
        }
        let name = hex_except(typed.replace('/', "-").as_bytes(), |byte| is_name_byte(*byte));
        Self::new(manager, &name).or_else(|| Self::new(manager, &format!("{name}.service")))
    }

    /// The reverse of `Display`, which is how unitscope's entries in the journal name a unit.
    pub fn from_display(text: &str) -> Option<Self> {
        match text.strip_suffix(')').and_then(|rest| rest.split_once(" (user ")) {
            Some((name, uid)) => Self::new(Manager::User(uid.parse().ok()?), name),
            None => Self::new(Manager::System, text),
        }
    }

    /// A system unit's name, or `UID/name`. Stored formats depend on this spelling.
    pub fn qualified(&self) -> String {
        self.manager
            .uid()
            .map_or_else(|| self.name().to_owned(), |uid| format!("{uid}/{}", self.name))
    }

    pub fn from_qualified(text: &str) -> Option<Self> {
        match text.split_once('/') {
            Some((uid, name)) => Self::new(Manager::User(uid.parse().ok()?), name),
            None => Self::new(Manager::System, text),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn kind(&self) -> UnitKind {
        self.kind
    }

    pub fn stem(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(stem, _)| stem)
    }

    /// The name as an operator types it.
    pub fn short(&self) -> &str {
        let stem = self.stem();
        let looks_complete =
            stem.rsplit_once('.').is_some_and(|(_, suffix)| suffix.parse::<UnitKind>().is_ok());
        if self.kind == UnitKind::Service && !looks_complete { stem } else { &self.name }
    }

    pub fn is_template(&self) -> bool {
        self.stem().ends_with('@')
    }

    pub fn template(&self) -> Option<Self> {
        let (prefix, _) = self.name.split_once('@')?;
        Self::new(self.manager, &format!("{prefix}@.{}", <&str>::from(self.kind)))
    }

    /// Its start takes the host down and up again, or leaves it down.
    pub fn is_a_way_down(&self) -> bool {
        self.manager == Manager::System
            && self.kind == UnitKind::Target
            && ["reboot", "soft-reboot", "kexec", "poweroff", "halt"].contains(&self.stem())
    }

    pub fn is_instance(&self) -> bool {
        self.name.contains('@')
    }

    pub fn is_login_session(&self) -> bool {
        self.manager == Manager::System
            && self.kind == UnitKind::Scope
            && self.name.starts_with("session-")
    }

    /// A service manager whose units unitscope does not read.
    pub fn is_capsule(&self) -> bool {
        self.manager == Manager::System
            && self.kind == UnitKind::Service
            && self.name.starts_with("capsule@")
    }

    /// For its manager's message bus, the socket that clients connect to.
    pub fn runs_bus(&self) -> Option<String> {
        ["dbus.service", "dbus-broker.service"].contains(&self.name()).then(|| match self.manager {
            Manager::System => SYSTEM_BUS.into(),
            Manager::User(uid) => format!("/run/user/{uid}/bus"),
        })
    }

    /// For `user@UID.service`, the manager that it runs.
    pub fn runs_manager(&self) -> Option<Manager> {
        let uid = self.name.strip_prefix("user@")?.strip_suffix(".service")?.parse().ok()?;
        (self.manager == Manager::System).then_some(Manager::User(uid))
    }
}

impl fmt::Display for UnitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.manager {
            Manager::System => f.write_str(&self.name),
            Manager::User(uid) => write!(f, "{} (user {uid})", self.name),
        }
    }
}
