//! [`UnitId`], which identifies a unit by its service manager and its name, and what can be told
//! from a unit's name alone.

use std::fmt;
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

use super::known_programs;
use crate::text::hex_escape_except;

/// The socket of the system's D-Bus daemon.
pub const SYSTEM_BUS: &str = "/run/dbus/system_bus_socket";

/// The longest unit name that systemd accepts, in bytes.
const MAX_NAME_LENGTH: usize = 255;

/// An instance of systemd that manages units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Manager {
    /// PID 1.
    System,
    /// The `systemd --user` of the user with this UID.
    User(u32),
}

impl Manager {
    /// Returns the UID of a user's manager, or `None` for PID 1.
    pub fn uid(self) -> Option<u32> {
        match self {
            Self::System => None,
            Self::User(uid) => Some(uid),
        }
    }

    /// Returns the manager of the user with this UID, or PID 1 for `None`.
    pub fn from_uid(uid: Option<u32>) -> Self {
        uid.map_or(Self::System, Self::User)
    }

    /// Returns the `user@UID.service` that runs a user's manager, or `None` for PID 1.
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

/// The type of a unit, which is the suffix of its name.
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
    /// Returns the name of the unit file's section, and of the D-Bus interface, that holds the
    /// settings of this kind of unit.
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

    /// Returns whether units of this kind have processes of their own, and so a KillMode=.
    pub fn has_kill_mode(self) -> bool {
        matches!(self, Self::Service | Self::Scope | Self::Socket | Self::Mount | Self::Swap)
    }

    /// Returns whether an enabled unit of this kind is expected to be active.
    pub fn is_expected_to_run(self) -> bool {
        self == Self::Service || self.is_trigger()
    }

    /// Returns whether units of this kind start a service when some event occurs.
    pub fn is_trigger(self) -> bool {
        matches!(self, Self::Timer | Self::Path | Self::Socket)
    }
}

/// A unit's manager and name. The name is always a valid unit name, which makes it safe to print.
///
/// `Display` writes `a.service` for a system unit, and `a.service (user 1000)` for a user's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UnitId {
    /// The manager that the unit belongs to. Two managers can each have a unit of the same name.
    pub manager: Manager,
    name: Arc<str>,
    kind: UnitKind,
}

impl UnitId {
    /// Creates the ID, or returns `None` unless `name` is a valid unit name with its suffix.
    pub fn new(manager: Manager, name: &str) -> Option<Self> {
        let (stem, suffix) = name.rsplit_once('.')?;
        let kind = suffix.parse().ok()?;
        let is_valid = name.len() <= MAX_NAME_LENGTH
            && !stem.is_empty()
            && !stem.starts_with('@')
            && stem.bytes().all(is_name_byte);
        if !is_valid {
            return None;
        }
        Some(Self { manager, name: name.into(), kind })
    }

    /// Returns `-.slice`, which holds the processes that are in no other unit.
    pub fn root_slice() -> Self {
        Self { manager: Manager::System, name: "-.slice".into(), kind: UnitKind::Slice }
    }

    /// Returns the system service with a name that is a constant of this program.
    pub(super) fn fixed(name: &str) -> Self {
        Self { manager: Manager::System, name: name.into(), kind: UnitKind::Service }
    }

    /// Parses a command-line argument as `systemctl` does. A path names a device or mount unit,
    /// invalid characters are escaped, and a name without a suffix is a service's.
    pub fn from_argument(manager: Manager, typed: &str) -> Option<Self> {
        if typed.starts_with('/') {
            let is_device = typed.starts_with("/dev/") || typed.starts_with("/sys/");
            let suffix = if is_device { "device" } else { "mount" };
            return Self::new(manager, &format!("{}.{suffix}", escape_path(typed)));
        }
        let name =
            hex_escape_except(typed.replace('/', "-").as_bytes(), |byte| is_name_byte(*byte));
        Self::new(manager, &name).or_else(|| Self::new(manager, &format!("{name}.service")))
    }

    /// Parses the output of `Display`, which is how unitscope's journal entries name a unit.
    pub fn from_display(text: &str) -> Option<Self> {
        match text.strip_suffix(')').and_then(|rest| rest.split_once(" (user ")) {
            Some((name, uid)) => Self::new(Manager::User(uid.parse().ok()?), name),
            None => Self::new(Manager::System, text),
        }
    }

    /// Returns the name of a system unit, or `UID/name` for a user's unit. Stored formats depend on
    /// this spelling.
    pub fn qualified(&self) -> String {
        match self.manager {
            Manager::System => self.name().to_owned(),
            Manager::User(uid) => format!("{uid}/{}", self.name),
        }
    }

    /// Parses the output of [`UnitId::qualified`].
    pub fn from_qualified(text: &str) -> Option<Self> {
        match text.split_once('/') {
            Some((uid, name)) => Self::new(Manager::User(uid.parse().ok()?), name),
            None => Self::new(Manager::System, text),
        }
    }

    /// Returns the whole name, such as `getty@tty1.service`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the type that the name's suffix gives the unit.
    pub fn kind(&self) -> UnitKind {
        self.kind
    }

    /// Returns the name without its suffix, such as `getty@tty1`.
    pub fn stem(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(stem, _)| stem)
    }

    /// Returns the name as an operator types it: without `.service`, unless the rest would then be
    /// taken for the name of another unit.
    pub fn short_name(&self) -> &str {
        let stem = self.stem();
        let stem_has_suffix =
            stem.rsplit_once('.').is_some_and(|(_, suffix)| suffix.parse::<UnitKind>().is_ok());
        if self.kind == UnitKind::Service && !stem_has_suffix { stem } else { &self.name }
    }

    /// Returns whether the name is a template's, such as `getty@.service`.
    pub fn is_template(&self) -> bool {
        self.stem().ends_with('@')
    }

    /// Returns whether the name has an `@`, as the name of an instance or of its template does.
    pub fn is_instance(&self) -> bool {
        self.name.contains('@')
    }

    /// Returns the template of an instance, or `None` for a name without an `@`.
    pub fn template(&self) -> Option<Self> {
        let (prefix, _) = self.name.split_once('@')?;
        Self::new(self.manager, &format!("{prefix}@.{}", <&str>::from(self.kind)))
    }

    /// Returns whether starting this target reboots, halts or powers off the host.
    pub fn is_shutdown_target(&self) -> bool {
        self.manager == Manager::System
            && self.kind == UnitKind::Target
            && ["reboot", "soft-reboot", "kexec", "poweroff", "halt"].contains(&self.stem())
    }

    /// Returns whether the unit is the scope of a logind session.
    pub fn is_login_session(&self) -> bool {
        self.manager == Manager::System
            && self.kind == UnitKind::Scope
            && self.name.starts_with("session-")
    }

    /// Returns whether the unit runs a capsule, which is an extra service manager from
    /// `capsule@.service`. unitscope does not read a capsule's units.
    pub fn is_capsule(&self) -> bool {
        self.manager == Manager::System
            && self.kind == UnitKind::Service
            && self.name.starts_with("capsule@")
    }

    /// Returns the path of the socket that clients connect to, if this unit runs the D-Bus daemon
    /// of its manager.
    pub fn bus_socket(&self) -> Option<String> {
        if !known_programs::BUS_UNITS.contains(self.name()) {
            return None;
        }
        Some(match self.manager {
            Manager::System => SYSTEM_BUS.into(),
            Manager::User(uid) => format!("/run/user/{uid}/bus"),
        })
    }

    /// Returns the user's manager that this unit runs, if the unit is `user@UID.service`.
    pub fn user_manager(&self) -> Option<Manager> {
        if self.manager != Manager::System {
            return None;
        }
        let uid = self.name.strip_prefix("user@")?.strip_suffix(".service")?;
        uid.parse().ok().map(Manager::User)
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

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte)
}

/// Turns a path into the stem of a unit's name, like `systemd-escape --path`.
fn escape_path(path: &str) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b":_.".contains(byte);
    let components: Vec<String> = path
        .split('/')
        .filter(|component| !component.is_empty())
        .map(|component| hex_escape_except(component.as_bytes(), is_plain))
        .collect();
    if components.is_empty() { "-".to_owned() } else { components.join("-") }
}
