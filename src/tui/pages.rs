//! The documents that are kept live while they are open.

use super::overview::Overview;
use super::view_model::Focus;
use super::{log_view, slices};
use crate::actions::promote::service_file::service_file;
use crate::host::{Manager, Pid, UnitId};
use crate::impact::job::Forecast;
use crate::impact::reboot::RebootForecast;
use crate::impact::report::{forecast, reboot};
use crate::output::doc::{self, Doc, Tone, plain};
use crate::query::Inquiry;
use crate::tree::{process, unit_files};
use crate::why::events::{self, WhyQuery};
use crate::why::{self};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Details(Pid),
    Forecast,
    KillModes,
    /// The one that this process should have had.
    ServiceFile(Pid),
    UnitFiles,
    /// Of this process, or else of the selected unit.
    Log(Option<Pid>),
    Why,
    Logout,
    Reboot,
    Slices,
}

pub fn open(
    inquiry: &Inquiry,
    focus: &Focus,
    overview: &Overview,
    forecast: Option<&Forecast>,
) -> Doc {
    let Some(page) = focus.page else {
        return Doc::new();
    };
    match (page, focus.unit.as_ref().zip(forecast)) {
        (Page::Details(pid), _) => process::details(inquiry, pid, forecast),
        (Page::ServiceFile(pid), _) => match service_file(inquiry, pid, None) {
            Ok(text) => text.lines().map(unit_files::source_line).collect(),
            Err(refusal) => vec![plain(refusal)],
        },
        (Page::Why, _) => why_page(inquiry, focus),
        (Page::Logout, _) => logout_page(inquiry, focus),
        (Page::Reboot, _) => with_its_gaps(
            inquiry,
            || RebootForecast::of(inquiry),
            |reboot, _| reboot::whole(inquiry.host, reboot),
        ),
        (Page::Slices, _) => with_its_gaps(
            inquiry,
            || slices::page(inquiry, overview, focus.unit_sorting),
            |doc, _| doc.clone(),
        ),
        (_, None) => vec![plain("No unit is selected.")],
        (Page::Log(pid), Some((unit, _))) => log_view::page(inquiry, unit, pid),
        (Page::UnitFiles, Some((unit, _))) => {
            with_its_gaps(inquiry, || unit_files::page(inquiry, unit), |doc, _| doc.clone())
        }
        (Page::Forecast, Some((_, forecast))) => forecast::whole(inquiry.host, forecast),
        (Page::KillModes, Some((unit, forecast)))
            if unit.kind().has_kill_mode() && !unit.is_login_session() =>
        {
            forecast::kill_modes(inquiry, unit, forecast.named.action)
        }
        (Page::KillModes, Some(_)) => vec![plain("This kind of unit has no KillMode to choose.")],
    }
}

fn why_page(inquiry: &Inquiry, focus: &Focus) -> Doc {
    let typed = focus.why_subject.as_deref().unwrap_or_default();
    let manager = focus.unit.as_ref().map_or(Manager::System, |unit| unit.manager);
    with_its_gaps(
        inquiry,
        || events::tell(inquiry, &WhyQuery { typed, manager, since: None }),
        |story, is_complete| why::report::story(inquiry.host, typed, story, is_complete),
    )
}

fn logout_page(inquiry: &Inquiry, focus: &Focus) -> Doc {
    let selected = focus.unit.as_ref().filter(|unit| unit.is_login_session());
    with_its_gaps(
        inquiry,
        || Forecast::of_logout(inquiry, selected.map(UnitId::name)),
        |forecast, _| match forecast {
            Ok(forecast) => forecast::whole(inquiry.host, forecast),
            Err(refusal) => vec![plain(format_args!("No forecast: {refusal}."))],
        },
    )
}

/// The banner says what the selected unit's forecast lacks, so a page has to say that for itself.
fn with_its_gaps<T>(
    inquiry: &Inquiry,
    ask: impl FnOnce() -> T,
    show: impl FnOnce(&T, bool) -> Doc,
) -> Doc {
    let answer = inquiry.remember(ask);
    let gap = answer.first_gap();
    let mut doc = show(answer.peek(), gap.is_none());
    doc.extend(gap.map(|gap| {
        doc::line(Tone::Warn, format_args!("Incomplete: {}: {}.", gap.what(), gap.why))
    }));
    doc
}
