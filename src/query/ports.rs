//! The ports that a daemon has to listen on again after a new start.

use std::collections::BTreeSet;

use crate::text::contains;

/// Programs that ask for any port get one from here up.
pub const FIRST_EPHEMERAL_PORT: u16 = 32768;

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Ports {
    pub fixed: Vec<u16>,
    /// High ports that its arguments do not name. The kernel may have picked them, so any others will do.
    pub loose: Vec<u16>,
}

impl Ports {
    /// Sorts the ports that a daemon with these arguments holds.
    pub fn of(held: impl IntoIterator<Item = u16>, args: &[&[u8]]) -> Self {
        let is_named =
            |port: &u16| args.iter().any(|arg| contains(arg, port.to_string().as_bytes()));
        let held: BTreeSet<u16> = held.into_iter().collect();
        let (fixed, loose) =
            held.into_iter().partition(|port| *port < FIRST_EPHEMERAL_PORT || is_named(port));
        Self { fixed, loose }
    }

    pub fn missing(&self, held: &[u16]) -> Vec<u16> {
        let others = held
            .iter()
            .filter(|port| !self.fixed.contains(port) && !self.loose.contains(port))
            .count();
        let absent = |ports: &[u16]| {
            ports.iter().copied().filter(|port| !held.contains(port)).collect::<Vec<_>>()
        };
        absent(&self.fixed)
            .into_iter()
            .chain(absent(&self.loose).into_iter().skip(others))
            .collect()
    }

    pub fn all(&self) -> Vec<u16> {
        [&self.fixed[..], &self.loose].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::Ports;

    #[test]
    fn only_a_loose_port_can_be_replaced_by_another() {
        let ports = Ports { fixed: vec![80], loose: vec![40001, 40002] };
        assert_eq!(ports.missing(&[80, 40002, 51234]), [0; 0]);
        assert_eq!(ports.missing(&[80, 51234]), [40002]);
        assert_eq!(ports.missing(&[81, 40001, 40002]), [80]);
    }
}
