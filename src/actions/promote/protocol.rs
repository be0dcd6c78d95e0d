//! The messages between `unitscope promote` and its handover helper, the detached process that ends
//! a daemon and starts the daemon's new service. They are lines of JSON on a socket. Both ends run
//! the same binary, so the format may change freely.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::Promotion;
use super::rollback::Relaunch;
use crate::actions::common::ports::Ports;
use crate::actions::common::record::Operator;
use crate::actions::common::result::ActionResult;
use crate::host::{Pid, ProcessId};
use crate::query::Refusal;
use crate::text::Text;

/// The one message to the helper: the parts of a `Promotion` that the handover needs.
#[derive(Serialize, Deserialize)]
pub struct HandoverRequest {
    pub operator: Operator,
    /// The qualified name of the new service.
    pub unit: String,
    /// The qualified name of the unit that the daemon is in now.
    pub from: String,
    /// The daemon, and then its descendants.
    pub processes: Vec<ProcessId>,
    /// The text of the service's unit file.
    pub unit_file: String,
    /// The unit file to try next if the command turns out to put itself in the background.
    pub forking_unit_file: Option<String>,
    /// The ports that the service has to listen on in order to be up.
    pub ports: Ports,
    /// The time between SIGTERM and SIGKILL for the daemon.
    pub stop_timeout: Duration,
    /// How long the service may take to come up, if the operator has said.
    pub start_timeout: Option<Duration>,
    /// How to start the daemon again if the service fails.
    pub relaunch: Relaunch,
}

impl HandoverRequest {
    /// Returns the request to carry out a promotion in the operator's name.
    pub fn new(promotion: &Promotion, operator: &Operator) -> Self {
        Self {
            operator: operator.clone(),
            unit: promotion.unit.qualified(),
            from: promotion.from.qualified(),
            processes: promotion.processes.clone(),
            unit_file: promotion.unit_file.clone(),
            forking_unit_file: promotion.forking_unit_file.clone(),
            ports: promotion.ports.clone(),
            stop_timeout: promotion.stop_timeout,
            start_timeout: promotion.start_timeout,
            relaunch: Relaunch::new(&promotion.rollback_command, promotion.rolls_back_as_root),
        }
    }

    /// Returns the process that is promoted.
    pub fn daemon(&self) -> ProcessId {
        self.processes[0]
    }
}

/// A message from the helper.
#[derive(Serialize, Deserialize)]
pub enum HandoverMessage {
    /// A line that tells the operator what the helper is doing.
    Progress(String),
    /// The last message.
    Finished(HandoverResult),
}

/// The fields of an `ActionResult` that a handover fills in, with the same meanings.
#[derive(Serialize, Deserialize)]
pub struct HandoverResult {
    changed: bool,
    ended: Vec<Pid>,
    is_up: Option<bool>,
    is_rolled_back: bool,
    record: Vec<String>,
    log: Vec<String>,
    files: Vec<String>,
    unit_file: Option<String>,
    error: Option<Refusal>,
}

impl HandoverResult {
    /// Packs the helper's result, and the error that stopped the handover if there was one.
    pub fn new(result: ActionResult, error: Option<Refusal>) -> Self {
        Self {
            changed: result.changed,
            ended: result.ended,
            is_up: result.is_up,
            is_rolled_back: result.is_rolled_back,
            record: result.record,
            log: result.log,
            files: result.files.iter().map(Text::to_string).collect(),
            unit_file: result.unit_file,
            error,
        }
    }

    /// Overwrites the result of `unitscope promote` with the helper's, and returns the helper's
    /// error if it had one.
    pub fn overwrite(self, result: &mut ActionResult) -> Result<(), Refusal> {
        *result = ActionResult {
            changed: self.changed,
            ended: self.ended,
            is_up: self.is_up,
            is_rolled_back: self.is_rolled_back,
            fell_short: self.is_rolled_back,
            record: self.record,
            log: self.log,
            files: self.files.into_iter().map(Text::from).collect(),
            unit_file: self.unit_file,
            ..ActionResult::default()
        };
        self.error.map_or(Ok(()), Err)
    }
}
