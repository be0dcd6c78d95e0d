//! Where each pane goes, given the size of the terminal and how much each pane has to show.
//!
//! ```text
//! Narrow                     Wide                        Findings
//! ┌─────────┬─────────┐      ┌─────────┬──────────┐      ┌───────────────────┐
//! │ Units   │ Orphans │      │ Units   │ Members  │      │ Findings          │
//! ├─────────┴─────────┤      │         ├──────────┤      │                   │
//! │ Members           │      ├─────────┤ Forecast │      ├───────────────────┤
//! ├───────────────────┤      │ Orphans ├──────────┤      │ The selected      │
//! │ Forecast          │      │         │ Process  │      │ finding           │
//! └───────────────────┘      └─────────┴──────────┘      └───────────────────┘
//! ```
//!
//! Members lists the selected unit's processes, and Forecast says what its restart would do.
//! Orphans lists the host's detached processes, and Findings its warnings. A zoomed or very small
//! screen shows only the active pane. A pane with nothing to show gives up its room.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Position, Rect};

use super::forecast::{self, FindingsDetail};
use super::widgets::saturating_u16;
use super::{findings, header, orphans};
use crate::tui::state::app::{App, Pane};

/// A body (the area that the panes share) with fewer columns or rows than these shows only the
/// active pane.
const MIN_SPLIT_WIDTH: u16 = 60;
const MIN_SPLIT_HEIGHT: u16 = 15;
/// A body with at least this many columns has the wide layout.
const MIN_WIDE_WIDTH: u16 = 150;
/// The height with which a part asks [`stack`] for all the rows that are left.
const REST: u16 = u16::MAX;

/// The area of each part of the screen. A part that is not shown has an empty area.
#[derive(Default)]
pub struct Areas {
    pub header: Rect,
    /// The warning below the header.
    pub banner: Rect,
    /// Everything between the banner and the key bar, which the panes share.
    pub body: Rect,
    pub key_bar: Rect,

    pub units: Rect,
    pub orphans: Rect,
    pub members: Rect,
    pub forecast: Rect,
    pub process_details: Rect,
    pub findings: Rect,
    pub finding_details: Rect,
}

impl Areas {
    /// Lays out the screen for the state that `app` is in.
    pub fn new(app: &App) -> Self {
        const HEADER: usize = 0;
        const BANNER: usize = 1;
        const BODY: usize = 2;
        const KEY_BAR: usize = 3;

        let (width, height) = app.size;
        let banner_height = u16::from(header::banner(app).is_some());
        let [header, banner, body, key_bar] = stack(
            Rect::new(0, 0, width, height),
            &[(HEADER, 1), (BANNER, banner_height), (KEY_BAR, 1), (BODY, REST)],
        );
        let mut areas = Self { header, banner, body, key_bar, ..Self::default() };

        // The Findings pane keeps its details even on a small screen, unless it is zoomed.
        let has_one_pane =
            app.is_zoomed || body.width < MIN_SPLIT_WIDTH || body.height < MIN_SPLIT_HEIGHT;
        match app.active_pane {
            Pane::Findings if app.is_zoomed => areas.findings = body,
            Pane::Findings => areas.split_for_findings(app),
            Pane::Units if has_one_pane => areas.units = body,
            Pane::Members if has_one_pane => areas.members = body,
            Pane::Orphans if has_one_pane => areas.orphans = body,
            Pane::Forecast if has_one_pane => areas.forecast = body,
            _ if body.width < MIN_WIDE_WIDTH => areas.split_narrow(app),
            _ => areas.split_wide(app),
        }
        areas
    }

    /// Returns the pane at a position on the screen, with the pane's area.
    pub fn pane_at(&self, position: Position) -> Option<(Pane, Rect)> {
        let panes = [
            (Pane::Units, self.units),
            (Pane::Orphans, self.orphans),
            (Pane::Members, self.members),
            (Pane::Forecast, self.forecast),
            (Pane::Findings, self.findings),
        ];
        panes.into_iter().find(|(_, area)| area.contains(position))
    }

    /// Puts the units and the orphans side by side, above the members and the forecast, which need
    /// the full width.
    fn split_narrow(&mut self, app: &App) {
        const LISTS: usize = 0;
        const MEMBERS: usize = 1;
        const FORECAST: usize = 2;
        const MIN_UNITS_WIDTH: u16 = 28;
        const MAX_UNITS_WIDTH: u16 = 64;
        const MIN_ORPHANS_WIDTH: u16 = 27;

        let body = self.body;
        let third = body.height / 3;
        let half = body.height / 2;
        let orphans = orphans_height(app);
        let lists = framed(app.unit_rows.len()).max(orphans);
        let members = members_height(app);
        let brief_forecast =
            framed(forecast::wanted_height(app, body.width, FindingsDetail::Codes));
        let full_forecast = framed(forecast::wanted_height(app, body.width, FindingsDetail::Full));

        // The claims are met in this order. Each pane gets a minimum, then up to a third of the
        // height, then up to half, then all that it wants.
        let lists_area;
        [lists_area, self.members, self.forecast] = stack(
            body,
            &[
                (LISTS, 5),
                (MEMBERS, members.min(4)),
                (FORECAST, 5),
                (FORECAST, brief_forecast.min(third)),
                (LISTS, orphans.min(third)),
                (MEMBERS, members.min(third)),
                (FORECAST, brief_forecast.min(half)),
                (LISTS, lists.min(third)),
                (MEMBERS, members.min(half)),
                (LISTS, lists.min(half)),
                (MEMBERS, members),
                (FORECAST, if full_forecast <= half { full_forecast } else { brief_forecast }),
                (LISTS, lists),
                (FORECAST, REST),
            ],
        );

        if orphans == 0 {
            self.units = lists_area;
            return;
        }
        let orphans_width = framed(orphans::wanted_width(app)).max(MIN_ORPHANS_WIDTH);
        let units_width =
            body.width.saturating_sub(orphans_width).clamp(MIN_UNITS_WIDTH, MAX_UNITS_WIDTH);
        [self.units, self.orphans] =
            Layout::horizontal([Length(units_width), Fill(1)]).areas(lists_area);
    }

    /// Puts the units and the orphans on the left, and the selected unit's panes on the right.
    fn split_wide(&mut self, app: &App) {
        const MEMBERS: usize = 0;
        const FORECAST: usize = 1;
        const DETAILS: usize = 2;
        const LISTS_WIDTH: u16 = 62;
        const DETAILS_HEIGHT: u16 = 13;
        const MIN_HEIGHT_FOR_DETAILS: u16 = 36;

        let height = self.body.height;
        let [left, right] = Layout::horizontal([Length(LISTS_WIDTH), Fill(1)]).areas(self.body);

        // The orphans get up to two fifths of the height, and whatever the units do not need.
        let spare = height.saturating_sub(framed(app.unit_rows.len()));
        let orphans = orphans_height(app).min(spare.max(height * 2 / 5));
        [self.units, self.orphans] = Layout::vertical([Fill(1), Length(orphans)]).areas(left);

        let members = members_height(app);
        let forecast = framed(forecast::wanted_height(app, right.width, FindingsDetail::Full));
        let has_details = height >= MIN_HEIGHT_FOR_DETAILS && !app.member_rows.is_empty();
        let details = if has_details { DETAILS_HEIGHT } else { 0 };
        // The claims are met in this order, so each pane gets a share before any pane gets more.
        [self.members, self.forecast, self.process_details] = stack(
            right,
            &[
                (MEMBERS, members.min(height / 3)),
                (FORECAST, height / 3),
                (DETAILS, details),
                (MEMBERS, members.min(height / 2)),
                (FORECAST, forecast),
                (MEMBERS, members),
                (DETAILS, details * 3 / 2),
                (FORECAST, REST),
            ],
        );
    }

    /// Puts the list of findings above the selected finding in full.
    fn split_for_findings(&mut self, app: &App) {
        const LIST: usize = 0;
        const DETAILS: usize = 1;

        let body = self.body;
        let list = framed(app.finding_rows.len());
        let details = framed(findings::wanted_details_height(app, body.width)).max(body.height / 3);
        [self.findings, self.finding_details] =
            stack(body, &[(LIST, 5), (DETAILS, details), (LIST, list), (DETAILS, REST)]);
    }
}

/// Splits `area` into `N` parts, from top to bottom.
///
/// Each claim is the index of a part and a height. A claim raises its part to that height, as far
/// as rows are left. The claims are met in order, which ratatui's constraints cannot express.
fn stack<const N: usize>(area: Rect, claims: &[(usize, u16)]) -> [Rect; N] {
    let mut heights = [0; N];
    for &(part, wanted) in claims {
        let rows_left = area.height - heights.iter().sum::<u16>();
        heights[part] += wanted.saturating_sub(heights[part]).min(rows_left);
    }
    Layout::vertical(heights.map(Length)).areas(area)
}

fn orphans_height(app: &App) -> u16 {
    let is_shown = app.has_orphans_to_show() || app.active_pane == Pane::Orphans;
    if is_shown { table_height(app.orphan_rows.len()) } else { 0 }
}

/// Returns the height that the Members pane wants. Without a process, the pane has a line that says
/// so, and the unit's schedule if it has one.
fn members_height(app: &App) -> u16 {
    let has_schedule = app.selected_unit_row().is_some_and(|row| row.view().schedule.is_some());
    table_height(app.member_rows.len().max(has_schedule.into()))
}

/// Returns the size of a frame around this many rows or columns.
fn framed(inside: usize) -> u16 {
    saturating_u16(inside.saturating_add(2))
}

/// Returns the height of a framed table, which has one more line for its headings or, if it has no
/// rows, for a message.
fn table_height(rows: usize) -> u16 {
    framed(rows + 1)
}
