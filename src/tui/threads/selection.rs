//! The analysis of what is in `Focus`: the selected unit, the selected process and the open page.
//!
//! It runs on the background thread that reads the host. Its main result is the forecast, a
//! simulation of an event such as the selected unit's restart.

use crate::impact::job::Forecast;
use crate::query::Inquiry;
use crate::tree::process_details;
use crate::tui::model::focus::{Focus, event_to_forecast};
use crate::tui::model::status_line;
use crate::tui::model::view_model::SelectionDetails;
use crate::tui::pages;

/// On a host with fewer processes than this, every command line is read in advance, so that none
/// has to be waited for when the selection moves.
const PREFETCH_LIMIT: usize = 3000;

/// Works out the details of what `focus` names.
pub fn analyse(inquiry: &Inquiry, focus: &Focus) -> SelectionDetails {
    let unit = focus.unit.as_ref();
    let forecast = unit.map(|unit| {
        let (subject, action) = event_to_forecast(inquiry.host, unit, focus.chosen_action);
        Forecast::for_job(inquiry, subject, action)
    });

    // A fact that cannot be read is reported only if the forecast needs it. The rest of the screen
    // says "unknown" where the value would be.
    inquiry.ignoring_gaps(|| {
        prefetch_processes(inquiry, focus);
        SelectionDetails {
            focus: focus.clone(),
            unit_status: unit
                .map(|unit| status_line::status_parts(inquiry, unit))
                .unwrap_or_default(),
            process_text: focus
                .process
                .map(|pid| process_details::details_page(inquiry, pid, forecast.as_ref()))
                .unwrap_or_default(),
            page_text: pages::open_page_text(inquiry, focus, forecast.as_ref()),
            forecast,
        }
    })
}

/// Asks for facts only so that they get read. Drawing and searching look those facts up in the
/// `Host`, and cannot read anything themselves.
fn prefetch_processes(inquiry: &Inquiry, focus: &Focus) {
    if let Some(unit) = &focus.unit {
        for member in &inquiry.tree(unit).members {
            inquiry.command(member.pid);
            inquiry.descriptors(member.pid);
        }
    }
    if focus.is_searching || inquiry.host.processes.len() < PREFETCH_LIMIT {
        let members = inquiry.host.processes.values().filter(|process| process.is_member());
        inquiry.prefetch_names(members.map(|process| process.pid));
    }
    if focus.is_searching_ports {
        // Building the index of open files reads the descriptors, and so the ports, of every
        // process.
        inquiry.holders();
    }
}
