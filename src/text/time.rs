//! Formats and parses points in time. Each is a number of microseconds since the epoch, as in the
//! journal.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

/// Converts microseconds since the epoch. A time that is out of range becomes the latest possible.
fn timestamp(micros: u64) -> Timestamp {
    let micros = i64::try_from(micros).ok();
    micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
}

/// Formats the time with a strftime `format` in the local time zone, as journalctl does.
pub fn format_local(micros: u64, format: &str) -> String {
    let zoned = timestamp(micros).to_zoned_datetime(TimeZone::system());
    zoned.strftime(format).to_string()
}

/// Formats the time in UTC to the microsecond, as in `2026-03-01T10:00:00.000000Z`.
pub fn format_rfc_3339(micros: u64) -> String {
    format!("{:.6}", timestamp(micros))
}

/// Parses a time in the forms that journalctl takes: `2h`, `-2h`, `2 hours ago`, `yesterday`,
/// `03:00`, `2026-03-01 03:00` and `@1772334000`. A duration always counts back from `now`.
pub fn parse(typed: &str, now: u64, zone: &TimeZone) -> Option<u64> {
    let typed = typed.trim();
    let now = timestamp(now).to_zoned_datetime(zone.clone());

    let time = if typed == "now" {
        now.timestamp()
    } else if let Some(seconds) = typed.strip_prefix('@') {
        Timestamp::from_second(seconds.parse().ok()?).ok()?
    } else if let Some(time) = parse_with_offset(typed) {
        time
    } else if let Some(time) = parse_in_zone(typed, now.date(), zone) {
        time
    } else {
        // `2h`, `-2h` and `2 hours ago` all mean the past, so the sign is dropped.
        now.checked_sub(typed.parse::<Span>().ok()?.abs()).ok()?.timestamp()
    };
    // A time before the epoch becomes the epoch.
    Some(u64::try_from(time.as_microsecond()).unwrap_or(0))
}

/// Parses a date and time that ends in an offset, `Z` or ` UTC`.
fn parse_with_offset(typed: &str) -> Option<Timestamp> {
    typed.parse().ok().or_else(|| format!("{}Z", typed.strip_suffix(" UTC")?).parse().ok())
}

/// Parses `today`, `yesterday`, a date or a time of day in `zone`. A date must have a `-` and a
/// time a `:`, so that a bare number such as `12` is not taken for a time.
fn parse_in_zone(typed: &str, today: civil::Date, zone: &TimeZone) -> Option<Timestamp> {
    if typed.contains('-')
        && let Ok(date_time) = typed.parse()
        && let Ok(time) = zone.to_timestamp(date_time)
    {
        return Some(time);
    }
    let date_time = match typed {
        "today" => today.into(),
        "yesterday" => today.yesterday().ok()?.into(),
        _ if typed.contains(':') => today.to_datetime(typed.parse().ok()?),
        _ => return None,
    };
    zone.to_timestamp(date_time).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        // 2026-03-01 12:00 UTC, on a host two hours ahead.
        let (now, zone) = (1_772_366_400_000_000, TimeZone::fixed(jiff::tz::offset(2)));
        let hours_ago = |typed| parse(typed, now, &zone).map(|at| (now - at) / 3_600_000_000);
        for typed in [
            "2h",
            "-2h",
            "2 hours ago",
            "120min",
            "12:00",
            "2026-03-01 12:00",
            "2026-03-01T10:00:00Z",
            "2026-03-01 10:00:00 UTC",
            "@1772359200",
        ] {
            assert_eq!(hours_ago(typed), Some(2), "{typed}");
        }
        assert_eq!(hours_ago("today"), Some(14));
        assert_eq!(hours_ago("2026-03-01"), Some(14));
        assert_eq!(hours_ago("yesterday"), Some(38));
        for typed in ["", "12", "last night", "2026-13-01", "@x"] {
            assert_eq!(hours_ago(typed), None, "{typed}");
        }
    }
}
