//! Where each pane goes. An empty rectangle means that there is no room for it.

use ratatui::layout::Rect;

use super::app::{App, Pane};
use super::draw::{self, findings, forecast, orphans};

#[derive(Default)]
pub struct Areas {
    pub header: Rect,
    pub banner: Rect,
    pub body: Rect,
    pub units: Rect,
    pub orphans: Rect,
    pub members: Rect,
    pub forecast: Rect,
    pub details: Rect,
    pub findings: Rect,
    /// The selected one in full.
    pub finding: Rect,
    pub keys: Rect,
}

impl Areas {
    pub fn panes(&self) -> [(Pane, Rect); 5] {
        [
            (Pane::Units, self.units),
            (Pane::Orphans, self.orphans),
            (Pane::Members, self.members),
            (Pane::Forecast, self.forecast),
            (Pane::Findings, self.findings),
        ]
    }
}

pub fn top(area: Rect, height: u16) -> (Rect, Rect) {
    let height = height.min(area.height);
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

fn left(area: Rect, width: u16) -> (Rect, Rect) {
    let width = width.min(area.width);
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}

/// The size of a frame around this many rows or columns.
fn framed(inside: usize) -> u16 {
    u16::try_from(inside.saturating_add(2)).unwrap_or(u16::MAX)
}

/// A table has its headings, or else a line to say that it is empty.
fn table(entries: usize) -> u16 {
    framed(entries + 1)
}

/// Shares out `total` rows. Each claim in turn raises its pane to so many, as far as rows are left.
fn share<const PANES: usize>(total: u16, claims: &[(usize, u16)]) -> [u16; PANES] {
    let mut heights = [0; PANES];
    for (pane, wanted) in claims {
        let left = total - heights.iter().sum::<u16>();
        heights[*pane] += wanted.saturating_sub(heights[*pane]).min(left);
    }
    heights
}

/// The two lists side by side, above the members and the forecast, which need every column that there is.
fn narrow(app: &App, areas: &mut Areas) {
    const LISTS: usize = 0;
    const MEMBERS: usize = 1;
    const FORECAST: usize = 2;
    const LEAST_FOR_UNITS: u16 = 28;
    const LEAST_FOR_ORPHANS: u16 = 27;
    let body = areas.body;
    let (third, half) = (body.height / 3, body.height / 2);
    let lists = framed(app.unit_rows.len()).max(table(app.orphan_rows.len()));
    let members = table(app.member_rows.len().max(1));
    let verdict = framed(forecast::wanted_rows(app, body.width, false));
    let whole = framed(forecast::wanted_rows(app, body.width, true));
    let heights: [u16; 3] = share(
        body.height,
        &[
            (LISTS, 5),
            (MEMBERS, 4),
            (FORECAST, 5),
            (FORECAST, verdict.min(third)),
            (LISTS, table(app.orphan_rows.len()).min(third)),
            (MEMBERS, members.min(third)),
            (FORECAST, verdict.min(half)),
            (LISTS, lists.min(third)),
            (MEMBERS, members.min(half)),
            (LISTS, lists.min(half)),
            (MEMBERS, members),
            (FORECAST, if whole <= half { whole } else { verdict }),
            (LISTS, lists),
            (FORECAST, u16::MAX),
        ],
    );
    let (upper, rest) = top(body, heights[LISTS]);
    (areas.members, areas.forecast) = top(rest, heights[MEMBERS]);
    let for_orphans = framed(orphans::wanted_width(app))
        .max(LEAST_FOR_ORPHANS)
        .max(body.width.saturating_sub(64));
    (areas.units, areas.orphans) =
        left(upper, body.width.saturating_sub(for_orphans).max(LEAST_FOR_UNITS));
}

/// The two lists on the left, and all about the selected unit on the right.
fn wide(app: &App, areas: &mut Areas) {
    const MEMBERS: usize = 0;
    const FORECAST: usize = 1;
    const DETAILS: usize = 2;
    const DETAILS_ROWS: u16 = 13;
    let body = areas.body;
    let (lists, rest) = left(body, 62);
    let spare = body.height.saturating_sub(framed(app.unit_rows.len()));
    let for_orphans = table(app.orphan_rows.len()).min(body.height * 2 / 5).max(spare).max(4);
    (areas.units, areas.orphans) =
        top(lists, body.height.saturating_sub(for_orphans).max(body.height / 3));
    let members = table(app.member_rows.len().max(1));
    let forecast = framed(forecast::wanted_rows(app, rest.width, true));
    let details = if body.height >= 36 { DETAILS_ROWS } else { 0 };
    let heights: [u16; 3] = share(
        body.height,
        &[
            (MEMBERS, members.min(body.height / 3)),
            (FORECAST, body.height / 3),
            (DETAILS, details),
            (MEMBERS, members.min(body.height / 2)),
            (FORECAST, forecast),
            (MEMBERS, members.max(body.height / 4)),
            (DETAILS, details * 3 / 2),
            (FORECAST, u16::MAX),
        ],
    );
    let (upper, lower) = top(rest, heights[MEMBERS]);
    (areas.members, (areas.forecast, areas.details)) = (upper, top(lower, heights[FORECAST]));
}

/// The list, and the selected one in full below it.
fn of_findings(app: &App, areas: &mut Areas) {
    const LIST: usize = 0;
    const SELECTED: usize = 1;
    let body = areas.body;
    let selected = framed(findings::wanted_rows(app, body.width)).max(body.height / 3);
    let claims = [
        (LIST, 5),
        (SELECTED, selected),
        (LIST, framed(app.finding_rows.len())),
        (SELECTED, u16::MAX),
    ];
    (areas.findings, areas.finding) = top(body, share::<2>(body.height, &claims)[LIST]);
}

pub fn areas(app: &App) -> Areas {
    let (header, rest) = top(Rect::new(0, 0, app.size.0, app.size.1), 1);
    let (banner, rest) = top(rest, u16::from(draw::bars::banner(app).is_some()));
    let (body, keys) = top(rest, rest.height.saturating_sub(1));
    let mut areas = Areas { header, banner, body, keys, ..Areas::default() };
    let has_one_pane = app.is_zoomed || body.width < 60 || body.height < 15;
    match app.pane {
        Pane::Findings if app.is_zoomed => areas.findings = body,
        Pane::Findings => of_findings(app, &mut areas),
        Pane::Units if has_one_pane => areas.units = body,
        Pane::Members if has_one_pane => areas.members = body,
        Pane::Orphans if has_one_pane => areas.orphans = body,
        Pane::Forecast if has_one_pane => areas.forecast = body,
        _ if body.width < 150 => narrow(app, &mut areas),
        _ => wide(app, &mut areas),
    }
    areas
}
