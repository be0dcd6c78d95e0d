//! The ports that a daemon has to listen on again before it counts as back after a new start.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::host::FIRST_EPHEMERAL_PORT;
use crate::text::contains;

/// The ports that a daemon listened on, split by whether it has to get the very same port again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ports {
    /// The ports that the daemon chose, and so must listen on again.
    pub fixed: Vec<u16>,
    /// The high ports that the daemon's arguments do not name. The kernel may have picked them, so
    /// the same number of other ports is as good. They are serialised as `loose`.
    #[serde(rename = "loose")]
    pub ephemeral: Vec<u16>,
}

impl Ports {
    /// Splits the ports on which a daemon with these arguments listens.
    pub fn classify(listening: impl IntoIterator<Item = u16>, args: &[&[u8]]) -> Self {
        let listening: BTreeSet<u16> = listening.into_iter().collect();
        let (fixed, ephemeral) = listening.into_iter().partition(|port| {
            *port < FIRST_EPHEMERAL_PORT
                || args.iter().any(|arg| contains(arg, port.to_string().as_bytes()))
        });
        Self { fixed, ephemeral }
    }

    /// Returns the ports that a daemon which is now `listening` on the given ports still lacks.
    /// Each new port makes up for one ephemeral port.
    pub fn missing(&self, listening: &[u16]) -> Vec<u16> {
        let new_ports = listening
            .iter()
            .filter(|port| !self.fixed.contains(port) && !self.ephemeral.contains(port))
            .count();
        let fixed = self.fixed.iter().filter(|port| !listening.contains(port));
        let ephemeral = self.ephemeral.iter().filter(|port| !listening.contains(port));
        fixed.chain(ephemeral.skip(new_ports)).copied().collect()
    }

    /// Returns the fixed ports, followed by the ephemeral ports.
    pub fn all(&self) -> Vec<u16> {
        [&self.fixed[..], &self.ephemeral].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::Ports;

    #[test]
    fn only_an_ephemeral_port_can_be_replaced_by_another() {
        let ports = Ports { fixed: vec![80], ephemeral: vec![40001, 40002] };
        assert_eq!(ports.missing(&[80, 40002, 51234]), [0; 0]);
        assert_eq!(ports.missing(&[80, 51234]), [40002]);
        assert_eq!(ports.missing(&[81, 40001, 40002]), [80]);
    }
}
