//! The messages between `unitscope promote` and its helper, the detached process that gives the
//! daemon its service. They are lines of JSON on a socket. Both ends run the same binary, so the
//! format may change freely.

use serde::{Deserialize, Serialize};

use super::plan::Promotion;
use super::restart::plan::RestartPlan;
use crate::actions::common::ports::Ports;
use crate::actions::common::record::Operator;
use crate::actions::common::result::ActionResult;
use crate::host::{Pid, ProcessId};
use crate::query::Refusal;
use crate::text::Text;

/// The one message to the helper. `Promotion` documents the fields.
#[derive(Serialize, Deserialize)]
pub struct HelperRequest {
    pub operator: Operator,
    /// The qualified name of the new service.
    pub unit: String,
    /// The qualified name of the unit that the daemon is in now.
    pub from: String,
    pub processes: Vec<ProcessId>,
    pub unit_file: String,
    pub hidden_arguments: Vec<(String, String)>,
    pub ports: Ports,
    pub restart: Option<RestartPlan>,
}

impl HelperRequest {
    /// Returns the request to carry out a promotion in the operator's name.
    pub fn new(promotion: &Promotion, operator: &Operator) -> Self {
        Self {
            operator: operator.clone(),
            unit: promotion.unit.qualified(),
            from: promotion.from.qualified(),
            processes: promotion.processes.clone(),
            unit_file: promotion.unit_file.clone(),
            hidden_arguments: promotion.hidden_arguments.clone(),
            ports: promotion.ports.clone(),
            restart: promotion.restart.clone(),
        }
    }

    /// Returns the process that is promoted.
    pub fn daemon(&self) -> ProcessId {
        self.processes[0]
    }
}

/// A message from the helper.
#[derive(Serialize, Deserialize)]
pub enum HelperMessage {
    /// A line that tells the operator what the helper is doing.
    Progress(String),
    /// The last message.
    Finished(Box<HelperResult>),
}

/// The fields of an `ActionResult` that the helper fills in, with the same meanings.
#[derive(Serialize, Deserialize)]
pub struct HelperResult {
    changed: bool,
    ended: Vec<Pid>,
    is_up: Option<bool>,
    is_rolled_back: bool,
    fell_short: bool,
    caveats: Vec<String>,
    summary: Vec<String>,
    record: Vec<String>,
    log: Vec<String>,
    files: Vec<String>,
    unit_file: Option<String>,
    error: Option<Refusal>,
}

impl HelperResult {
    /// Packs the helper's result, and the error that stopped the helper if there was one.
    pub fn new(result: ActionResult, error: Option<Refusal>) -> Self {
        Self {
            changed: result.changed,
            ended: result.ended,
            is_up: result.is_up,
            is_rolled_back: result.is_rolled_back,
            fell_short: result.fell_short,
            caveats: result.caveats,
            summary: result.summary,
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
            fell_short: self.fell_short,
            caveats: self.caveats,
            summary: self.summary,
            record: self.record,
            log: self.log,
            files: self.files.into_iter().map(Text::from).collect(),
            unit_file: self.unit_file,
            ..ActionResult::default()
        };
        self.error.map_or(Ok(()), Err)
    }
}
