//! Everything that the screen knows about the host at one moment.
//!
//! The refresher is the background thread that reads and analyses the host. A forecast says what an
//! event such as a restart would do, and a fate is its verdict on one process.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::check_results::{CheckCoverage, CheckResults};
use super::focus::Focus;
use super::overview::Overview;
use crate::forecast::fate::FateKind;
use crate::host::{Host, Pid};
use crate::impact::job::Forecast;
use crate::output::doc::Doc;
use crate::query::Unread;

/// The host, and what the refresher has worked out from it. Each refresh sends a new model.
#[derive(Debug, Default)]
pub struct ViewModel {
    pub host: Host,
    /// Every unit and every detached process, in the order in which to list them.
    pub overview: Arc<Overview>,
    /// The warnings that the rules of `unitscope check` have found so far.
    pub check_results: Arc<CheckResults>,
    pub check_coverage: CheckCoverage,
    pub selection_details: SelectionDetails,
    /// The fate of each visible row in the pane of orphans (detached processes).
    pub orphan_fates: FxHashMap<Pid, FateKind>,
    /// What could not be read: first about systemd itself, then for the selected unit's forecast.
    pub unread: Vec<Unread>,
    /// Whether this is the early model of a large host, which holds only the processes of the unit
    /// that `--unit` names, and nothing from systemd.
    pub is_preview: bool,
}

/// What is analysed in depth because it is selected or open.
#[derive(Debug, Default)]
pub struct SelectionDetails {
    /// What the screen was showing when these details were made. The selection may have moved
    /// since.
    pub focus: Focus,
    /// The selected unit's forecast.
    pub forecast: Option<Forecast>,
    /// Phrases about the selected unit, such as "active for 3 days" and "enabled".
    pub unit_status: Vec<String>,
    /// The details of the selected process. Empty if the focus has no process.
    pub process_text: Doc,
    /// The text of the page that is open in a dialog. Empty if no page is open.
    pub page_text: Doc,
}
