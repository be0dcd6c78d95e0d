//! The text of each `Page`, a document that is kept up to date while its dialog is open.
//!
//! The background thread that reads the host makes the open page anew at each refresh. `Focus` says
//! which page is open and what is selected. Most pages are the reports that the commands print. A
//! forecast is the simulation of an event such as a restart, and a gap is a fact that could not be
//! read.

mod log;

use super::model::focus::{Focus, Page};
use crate::host::{Manager, UnitId};
use crate::impact::job::Forecast;
use crate::impact::reboot::RebootForecast;
use crate::impact::report::{forecast, reboot};
use crate::output::doc::{Doc, Tone, line, plain};
use crate::query::Inquiry;
use crate::tree::{process_details, unit_files};
use crate::why;
use crate::why::events::{self, WhyQuery};

/// Returns the text of the page that is open in `focus`, which is empty if no page is open.
/// `forecast` is the forecast of the selected unit.
pub fn open_page_text(inquiry: &Inquiry, focus: &Focus, forecast: Option<&Forecast>) -> Doc {
    let Some(page) = focus.page else {
        return Doc::new();
    };
    let selection = focus.unit.as_ref().zip(forecast);
    match (page, selection) {
        (Page::Details(pid), _) => process_details::details_page(inquiry, pid, forecast),
        (Page::Why, _) => why_page(inquiry, focus),
        (Page::Logout, _) => logout_page(inquiry, focus),
        (Page::Reboot, _) => with_gap_warning(
            inquiry,
            || RebootForecast::foresee(inquiry),
            |reboot, _| reboot::full_report(inquiry.host, reboot),
        ),

        // The remaining pages are about the selected unit.
        (_, None) => vec![plain("No unit is selected.")],
        (Page::Log(pid), Some((unit, _))) => log::page(inquiry, unit, pid),
        (Page::UnitFiles, Some((unit, _))) => with_gap_warning(
            inquiry,
            || unit_files::files_page(inquiry, unit),
            |doc, _| doc.clone(),
        ),
        (Page::Forecast, Some((_, forecast))) => forecast::full_report(inquiry.host, forecast),
        (Page::KillModes, Some((_, forecast))) => {
            let unit = &forecast.named.unit;
            // A login session is a scope, but logind decides what its logout kills.
            if unit.kind().has_kill_mode() && !unit.is_login_session() {
                forecast::compare_kill_modes(inquiry, unit, forecast.named.action)
            } else {
                vec![plain("This kind of unit has no KillMode to choose.")]
            }
        }
    }
}

/// Tells from the journal why a unit or a program last ended.
fn why_page(inquiry: &Inquiry, focus: &Focus) -> Doc {
    let subject = focus.why_subject.as_deref().unwrap_or_default();
    let unit_manager = focus.unit.as_ref().map_or(Manager::System, |unit| unit.manager);
    with_gap_warning(
        inquiry,
        || events::answer_query(inquiry, &WhyQuery { subject, manager: unit_manager, since: None }),
        |history, is_complete| why::report::text(inquiry.host, subject, history, is_complete),
    )
}

/// Forecasts the logout of the selected session, or else of the operator's own session.
fn logout_page(inquiry: &Inquiry, focus: &Focus) -> Doc {
    let session = focus.unit.as_ref().filter(|unit| unit.is_login_session());
    with_gap_warning(
        inquiry,
        || Forecast::for_logout(inquiry, session.map(UnitId::name)),
        |forecast, _| match forecast {
            Ok(forecast) => forecast::full_report(inquiry.host, forecast),
            Err(refusal) => vec![plain(format_args!("No forecast: {refusal}."))],
        },
    )
}

/// Runs `analyse` and has `render` put the result in words, telling it whether the result is
/// complete. If the analysis ran into a gap, a last line names the first gap.
///
/// The panes report only the gaps of the selected unit's forecast, so a page must report its own.
fn with_gap_warning<T>(
    inquiry: &Inquiry,
    analyse: impl FnOnce() -> T,
    render: impl FnOnce(&T, bool) -> Doc,
) -> Doc {
    // Nothing is cached here. `compute_cached` is used because it keeps the gaps with the result,
    // even though the caller has told the inquiry to ignore gaps.
    let answer = inquiry.compute_cached(analyse);
    let gap = answer.first_gap();
    let mut doc = render(answer.value_ignoring_gaps(), gap.is_none());
    if let Some(gap) = gap {
        doc.push(line(
            Tone::Warn,
            format_args!("Incomplete: {}: {}.", gap.describe_subject(), gap.reason),
        ));
    }
    doc
}
