//! The processes that an event itself may end or break.

use super::scene::{Rule, Scene};
use super::tie::Tie;
use crate::forecast::blows::Impact;
use crate::host::Pid;

pub(super) struct Jolts;

impl Rule for Jolts {
    fn suspects(&self, scene: &Scene) -> Vec<Pid> {
        scene.affected.impacts.keys().copied().collect()
    }

    fn ties(&self, scene: &Scene, pid: Pid) -> Vec<Tie> {
        match scene.affected.impacts.get(&pid) {
            Some(Impact::Jolt(jolt)) => vec![Tie::Jolt(jolt.clone())],
            Some(Impact::Blow(_) | Impact::Brush(_)) | None => Vec::new(),
        }
    }
}
