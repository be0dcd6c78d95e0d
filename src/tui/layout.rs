//! Where each pane goes. An empty rectangle means that there is no room for it.

use ratatui::layout::Rect;

use super::app::{App, Pane};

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
    pub keys: Rect,
}

pub fn top(area: Rect, height: u16) -> (Rect, Rect) {
    let height = height.min(area.height);
    (
        Rect { height, ..area },
        Rect {
            y: area.y + height,
            height: area.height - height,
            ..area
        },
    )
}

fn left(area: Rect, width: u16) -> (Rect, Rect) {
    let width = width.min(area.width);
    (
        Rect { width, ..area },
        Rect {
            x: area.x + width,
            width: area.width - width,
            ..area
        },
    )
}

/// Rows for a table of this many entries, with its frame and headings.
fn wanted(entries: usize, least: u16, most: u16) -> u16 {
    u16::try_from(entries + 3)
        .unwrap_or(u16::MAX)
        .min(most)
        .max(least)
}

pub fn areas(app: &App) -> Areas {
    let (header, rest) = top(Rect::new(0, 0, app.size.0, app.size.1), 1);
    let (banner, rest) = top(rest, u16::from(super::draw::bars::banner(app).is_some()));
    let (body, keys) = top(rest, rest.height.saturating_sub(1));
    let mut areas = Areas {
        header,
        banner,
        body,
        keys,
        ..Areas::default()
    };
    if app.pane == Pane::Findings {
        return areas;
    }
    if body.width < 60 || body.height < 15 {
        *match app.pane {
            Pane::Members => &mut areas.members,
            Pane::Orphans => &mut areas.orphans,
            Pane::Forecast => &mut areas.forecast,
            _ => &mut areas.units,
        } = body;
    } else if body.width < 150 {
        // The members need every column that a narrow screen has.
        let (lists, rest) = top(body, (body.height / 3).max(5));
        (areas.units, areas.orphans) = left(lists, (body.width * 3 / 8).min(44));
        let spare = rest.height.saturating_sub((rest.height * 2 / 5).max(7));
        (areas.members, areas.forecast) =
            top(rest, wanted(app.members().len(), spare.min(6), spare));
    } else {
        let (lists, rest) = left(body, 62);
        (areas.units, areas.orphans) = top(
            lists,
            body.height - wanted(app.orphan_rows.len(), body.height / 4, body.height * 2 / 5),
        );
        let (members, lower) = top(
            rest,
            wanted(app.members().len(), body.height / 4, body.height / 2),
        );
        areas.members = members;
        (areas.forecast, areas.details) = top(
            lower,
            if lower.height >= 24 {
                lower.height - 13
            } else {
                lower.height
            },
        );
    }
    areas
}
