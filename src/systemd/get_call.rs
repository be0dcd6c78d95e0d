//! The bytes of a `Properties.Get` call, which is the one message that zbus does not build for us.
//!
//! `unitscope check` makes a hundred of these calls for each unit, and spent a quarter of its CPU
//! time on them when zbus built them. A property test has zbus read the bytes back.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};

use super::bus::{Call, FIXED_HEADER_LENGTH};
use super::route::{Route, SYSTEMD_NAME};

/// The serial numbers of these calls start far from those of zbus, which count up from 1.
const FIRST_SERIAL: NonZeroU32 = NonZeroU32::new(1 << 31).unwrap();

// The offsets of the two lengths in the fixed header.
const BODY_LENGTH_OFFSET: usize = 4;
const FIELDS_LENGTH_OFFSET: usize = 12;

// The codes of the header fields, from the D-Bus specification.
const PATH_FIELD: u8 = 1;
const INTERFACE_FIELD: u8 = 2;
const MEMBER_FIELD: u8 = 3;
const DESTINATION_FIELD: u8 = 6;
const SIGNATURE_FIELD: u8 = 8;

/// A request for one property of one of systemd's objects.
pub struct GetCall<'a> {
    pub route: Route,
    pub path: &'a str,
    /// The last part of the interface's name, such as "Service".
    pub interface: &'a str,
    pub property: &'a str,
}

impl Call for GetCall<'_> {
    fn append_to(&self, bytes: &mut Vec<u8>) -> NonZeroU32 {
        static CALLS_MADE: AtomicU32 = AtomicU32::new(0);
        let serial = FIRST_SERIAL | CALLS_MADE.fetch_add(1, Ordering::Relaxed);
        let start = bytes.len();
        // The header begins with: little-endian, a method call, no flags, version 1.
        bytes.extend_from_slice(&[b'l', 1, 0, 1]);
        // The lengths of the body and of the fields are filled in below.
        let (body_length, fields_length) = (0, 0);
        for word in [body_length, serial.get(), fields_length] {
            bytes.extend_from_slice(&word.to_le_bytes());
        }

        let mut message = MessageWriter { bytes, start };
        message.write_field(PATH_FIELD, b'o', self.path);
        message.write_field(INTERFACE_FIELD, b's', "org.freedesktop.DBus.Properties");
        message.write_field(MEMBER_FIELD, b's', "Get");
        if self.route == Route::SystemBus {
            message.write_field(DESTINATION_FIELD, b's', SYSTEMD_NAME);
        }
        message.align(8);
        // The last field gives the body's signature, "ss".
        message.bytes.push(SIGNATURE_FIELD);
        message.bytes.extend_from_slice(b"\x01g\0\x02ss\0");
        let body_start = message.position();
        message.set_length(FIELDS_LENGTH_OFFSET, body_start - FIXED_HEADER_LENGTH);

        message.write_string(&[SYSTEMD_NAME, ".", self.interface]);
        message.write_string(&[self.property]);
        message.set_length(BODY_LENGTH_OFFSET, message.position() - body_start);
        serial
    }
}

/// Appends one message to a buffer that may already hold others.
struct MessageWriter<'a> {
    bytes: &'a mut Vec<u8>,
    /// Where the message begins in `bytes`. D-Bus aligns each value from there.
    start: usize,
}

impl MessageWriter<'_> {
    fn position(&self) -> usize {
        self.bytes.len() - self.start
    }

    fn align(&mut self, alignment: usize) {
        let end = self.start + self.position().next_multiple_of(alignment);
        self.bytes.resize(end, 0);
    }

    fn set_length(&mut self, offset: usize, length: usize) {
        let length = u32::try_from(length).unwrap_or(u32::MAX);
        self.bytes[self.start + offset..][..4].copy_from_slice(&length.to_le_bytes());
    }

    /// Writes the concatenation of `parts` as one string.
    fn write_string(&mut self, parts: &[&str]) {
        self.align(4);
        let length_offset = self.position();
        self.bytes.extend_from_slice(&[0; 4]);
        for part in parts {
            self.bytes.extend_from_slice(part.as_bytes());
        }
        self.set_length(length_offset, self.position() - length_offset - 4);
        self.bytes.push(0);
    }

    /// Writes a header field whose value is a string (`s`) or an object path (`o`).
    fn write_field(&mut self, code: u8, signature: u8, value: &str) {
        self.align(8);
        self.bytes.extend_from_slice(&[code, 1, signature, 0]);
        self.write_string(&[value]);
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
            let route = if is_on_bus { Route::SystemBus } else { Route::PrivateSocket };
            let mut bytes = vec![7; before];
            let serial = GetCall { route, path: &path, interface: &interface, property: &property }.append_to(&mut bytes);
            let message = Message::from_parts(bytes.split_off(before), &mut Vec::new()).unwrap();
            let (header, body) = (message.header(), message.body());
            prop_assert_eq!(message.primary_header().serial_num(), serial);
            prop_assert_eq!(header.path().unwrap().as_str(), path);
            prop_assert_eq!(header.member().unwrap().as_str(), "Get");
            prop_assert_eq!(header.destination().map(ToString::to_string), is_on_bus.then(|| SYSTEMD_NAME.to_owned()));
            prop_assert_eq!(body.deserialize::<(String, String)>().unwrap(), (format!("{SYSTEMD_NAME}.{interface}"), property));
        }
    }
}
