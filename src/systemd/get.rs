//! The bytes of a `Properties.Get` call. `check` makes a hundred for each unit, and zbus took a quarter of its CPU to
//! build them.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};

use super::bus::Call;
use super::manager::{Route, SERVICE};

/// Far from zbus's, which count up from 1.
const FIRST_SERIAL: NonZeroU32 = NonZeroU32::new(1 << 31).unwrap();

pub(super) struct Get<'g> {
    pub route: Route,
    pub path: &'g str,
    /// Its last part, such as "Service".
    pub interface: &'g str,
    pub property: &'g str,
}

/// D-Bus aligns each value from the start of its message.
struct Writer<'w> {
    bytes: &'w mut Vec<u8>,
    start: usize,
}

impl Writer<'_> {
    fn position(&self) -> usize {
        self.bytes.len() - self.start
    }

    fn align(&mut self, to: usize) {
        let end = self.start + self.position().next_multiple_of(to);
        self.bytes.resize(end, 0);
    }

    fn set_length(&mut self, at: usize, length: usize) {
        let length = u32::try_from(length).unwrap_or(u32::MAX);
        self.bytes[self.start + at..][..4].copy_from_slice(&length.to_le_bytes());
    }

    fn string(&mut self, parts: &[&str]) {
        self.align(4);
        let at = self.position();
        self.bytes.extend_from_slice(&[0; 4]);
        for part in parts {
            self.bytes.extend_from_slice(part.as_bytes());
        }
        self.set_length(at, self.position() - at - 4);
        self.bytes.push(0);
    }

    fn field(&mut self, code: u8, kind: u8, value: &str) {
        self.align(8);
        self.bytes.extend_from_slice(&[code, 1, kind, 0]);
        self.string(&[value]);
    }
}

impl Call for Get<'_> {
    fn append_to(&self, bytes: &mut Vec<u8>) -> NonZeroU32 {
        static SENT: AtomicU32 = AtomicU32::new(0);
        let serial = FIRST_SERIAL | SENT.fetch_add(1, Ordering::Relaxed);
        let start = bytes.len();
        // Little-endian, a method call, no flags, version 1. The two lengths are filled in below.
        for word in [*b"l\x01\0\x01", [0; 4], serial.get().to_le_bytes(), [0; 4]] {
            bytes.extend_from_slice(&word);
        }
        let mut message = Writer { bytes, start };
        message.field(1, b'o', self.path);
        message.field(2, b's', "org.freedesktop.DBus.Properties");
        message.field(3, b's', "Get");
        if self.route == Route::Bus {
            message.field(6, b's', SERVICE);
        }
        message.align(8);
        // The body's signature is "ss".
        message.bytes.extend_from_slice(b"\x08\x01g\0\x02ss\0");
        let body = message.position();
        message.set_length(12, body - 16);
        message.string(&[SERVICE, ".", self.interface]);
        message.string(&[self.property]);
        message.set_length(4, message.position() - body);
        serial
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use zbus::Message;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn zbus_reads_back_what_was_asked(path in "(/[a-z_]{1,20}){1,3}", interface in "[A-Z][a-z]{1,9}", property in "[A-Za-z]{1,30}", before in 0..9usize, is_on_bus: bool) {
            let route = if is_on_bus { Route::Bus } else { Route::Private };
            let mut bytes = vec![7; before];
            let serial = Get { route, path: &path, interface: &interface, property: &property }.append_to(&mut bytes);
            let message = Message::from_parts(bytes.split_off(before), &mut Vec::new()).unwrap();
            let (header, body) = (message.header(), message.body());
            prop_assert_eq!(message.primary_header().serial_num(), serial);
            prop_assert_eq!(header.path().unwrap().as_str(), path);
            prop_assert_eq!(header.member().unwrap().as_str(), "Get");
            prop_assert_eq!(header.destination().map(ToString::to_string), is_on_bus.then(|| SERVICE.to_owned()));
            prop_assert_eq!(body.deserialize::<(String, String)>().unwrap(), (format!("{SERVICE}.{interface}"), property));
        }
    }
}
