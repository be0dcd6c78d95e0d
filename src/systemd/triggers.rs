//! What a timer, path or socket starts, and when.

use std::time::Duration;

use super::properties::Value;
use super::units::{FromProperties, PropertyPlan, PropertyValues, unit_names};
use crate::host::{Condition, Fact, Trigger, Unit, UnitId, UnitKind};

impl FromProperties for Trigger {
    fn ask(unit: &Unit, query: &mut PropertyPlan) {
        query.unit("Triggers");
        match unit.id.kind() {
            UnitKind::Timer => query.kind(
                "NextElapseUSecRealtime NextElapseUSecMonotonic TimersMonotonic TimersCalendar",
            ),
            UnitKind::Socket => query.kind("Listen"),
            UnitKind::Path => query.kind("Paths"),
            _ => query,
        };
    }

    fn parse(unit: &UnitId, found: &PropertyValues) -> Option<Self> {
        let time = |name| found.number::<u64>(name).filter(|time| ![0, u64::MAX].contains(time));
        let on_calendar = time("NextElapseUSecRealtime").map(|real| {
            found.clock.monotonic.saturating_add(real.saturating_sub(found.clock.real))
        });
        let intervals = found.rows("TimersMonotonic").iter().filter_map(|row| {
            row.field(1).number().map(Duration::from_micros).filter(|_| {
                row.field(0).text().is_some_and(|base| base.bytes().starts_with(b"OnUnit"))
            })
        });
        let calendars = found
            .rows("TimersCalendar")
            .iter()
            .filter_map(|row| calendar_period(row.field(1).text()?.keyword()));
        let watch = |row: &Value| {
            let kind = row
                .field(0)
                .text()
                .filter(|kind| !matches!(kind.keyword(), "PathChanged" | "PathModified"))?;
            Some(Condition {
                key: kind,
                triggering: true,
                negated: false,
                parameter: row.field(1).text()?,
                test: Fact::NOT_READ,
            })
        };
        Some(Self {
            starts: unit_names(unit.manager, found, "Triggers"),
            next_at: on_calendar.into_iter().chain(time("NextElapseUSecMonotonic")).min(),
            period: intervals.chain(calendars).min(),
            ports: found.rows("Listen").iter().filter_map(port).collect(),
            standing_watches: found.rows("Paths").iter().filter_map(watch).collect(),
        })
    }
}

/// systemd gives an address such as `[::]:22`, or else a path or an abstract name.
fn port(listen: &Value) -> Option<u16> {
    let address =
        listen.field(1).text().filter(|address| !address.keyword().starts_with(['/', '@']))?;
    address.keyword().rsplit_once(':')?.1.split('%').next()?.parse().ok()
}

/// An upper bound on the gap between two matches of a calendar expression, in systemd's normal form.
fn calendar_period(expression: &str) -> Option<Duration> {
    const DAY: u64 = 86_400;
    let words: Vec<&str> = expression.split(' ').collect();
    let at = words.iter().position(|word| word.contains(':'))?;
    let date: Vec<&str> = words.get(at.checked_sub(1)?)?.split(['-', '~']).collect();
    let seconds = match date[..] {
        ["*", "*", "*"] if at > 1 => 7 * DAY,
        ["*", "*", "*"] => {
            let mut period = DAY;
            for (field, unit) in words[at].split(':').zip([3600, 60, 1]) {
                match field.strip_prefix("00/").map(str::parse::<u64>) {
                    _ if field == "*" => period = unit,
                    Some(Ok(step)) => {
                        return Some(Duration::from_secs(period.min(step.saturating_mul(unit))));
                    }
                    _ => break,
                }
            }
            period
        }
        ["*", "*", _] if at == 1 => 62 * DAY,
        ["*", _, _] => 366 * DAY,
        _ => return None,
    };
    Some(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::calendar_period;

    #[test]
    fn calendar_periods_are_upper_bounds() {
        let seconds = |expression| calendar_period(expression).map(|period| period.as_secs());
        assert_eq!(seconds("*-*-* *:*:*"), Some(1));
        assert_eq!(seconds("*-*-* *:*:00/2"), Some(2));
        assert_eq!(seconds("*-*-* *:00/30:00"), Some(1800));
        assert_eq!(seconds("*-*-* *:17:00 UTC"), Some(3600));
        assert_eq!(seconds("*-*-* 06,18:00:00"), Some(86_400));
        assert_eq!(seconds("Mon *-*-* *:00:00"), Some(604_800));
        assert_eq!(seconds("2031-01-01 00:00:00"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_calendar_period_exceeds_a_year(expression in "(Mon )?[*0-9~/, -]{0,12} [*0-9:/.]{0,24}") {
            prop_assert!(calendar_period(&expression).is_none_or(|period| period.as_secs() <= 366 * 86_400));
        }
    }
}
