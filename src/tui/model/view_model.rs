//! Everything that the screen knows about the host at one moment.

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
    pub overview: Arc<Overview>,
    pub check_results: Arc<CheckResults>,
    pub check_coverage: CheckCoverage,
    pub selection_details: SelectionDetails,
    /// The fates of the orphans and leftovers on screen.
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
    /// The focus that these details were made for. The selection may have moved on since.
    pub focus: Focus,
    /// The selected unit's forecast.
    pub forecast: Option<Forecast>,
    /// Phrases about the selected unit, such as "active for 3 days" and "enabled".
    pub unit_status: Vec<String>,
    /// The details of the selected process. Empty if the focus has no process.
    pub process_text: Doc,
    /// The open page. Empty if no page is open.
    pub page_text: Doc,
}
