//! How a method call is addressed to systemd or to the message bus itself.

use zbus::Message;
use zbus::message::Builder;

/// systemd's name on the bus, which is also the prefix of its interfaces' names.
pub const SYSTEMD_NAME: &str = "org.freedesktop.systemd1";
/// The path of the object that stands for the manager itself.
pub const MANAGER_PATH: &str = "/org/freedesktop/systemd1";

/// The way by which calls reach a service manager.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Calls go straight to the manager's own socket, and name no destination.
    PrivateSocket,
    SystemBus,
}

impl Route {
    /// Begins a call of a method of the Manager interface.
    pub fn manager_call(self, method: &str) -> Builder<'_> {
        let call = Message::method_call(MANAGER_PATH, method)
            .interface("org.freedesktop.systemd1.Manager");
        if self == Self::SystemBus { call.destination(SYSTEMD_NAME) } else { call }
    }
}

/// Begins a call of a method of the message bus itself, such as Hello.
pub fn bus_daemon_call(method: &str) -> Builder<'_> {
    Message::method_call("/org/freedesktop/DBus", method)
        .destination("org.freedesktop.DBus")
        .interface("org.freedesktop.DBus")
}
