//! Points in time, as microseconds since the epoch.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

fn timestamp(at: u64) -> Timestamp {
    let at = i64::try_from(at).ok();
    at.and_then(|at| Timestamp::from_microsecond(at).ok()).unwrap_or(Timestamp::MAX)
}

/// In the reader's time zone, as journalctl shows it.
pub fn local(at: u64, format: &str) -> String {
    let zoned = timestamp(at).to_zoned_datetime(TimeZone::system());
    zoned.strftime(format).to_string()
}

pub fn rfc_3339(at: u64) -> String {
    format!("{:.6}", timestamp(at))
}

/// A time before `now` in the forms that journalctl takes: `2h`, `-2h`, `2 hours ago`, `yesterday`, `03:00`,
/// `2026-03-01 03:00`, `@1772334000`.
pub fn parse(typed: &str, now: u64, zone: &TimeZone) -> Option<u64> {
    let (typed, now) = (typed.trim(), timestamp(now).to_zoned_datetime(zone.clone()));
    let local = |time: civil::DateTime| zone.to_timestamp(time).ok();
    let at = match typed {
        "now" => now.timestamp(),
        "today" => local(now.date().into())?,
        "yesterday" => local(now.date().yesterday().ok()?.into())?,
        _ if typed.starts_with('@') => Timestamp::from_second(typed[1..].parse().ok()?).ok()?,
        _ => (typed.parse::<Timestamp>().ok())
            .or_else(|| format!("{}Z", typed.strip_suffix(" UTC")?).parse().ok())
            .or_else(|| local(typed.parse().ok().filter(|_| typed.contains('-'))?))
            .or_else(|| {
                let time = typed.parse().ok().filter(|_| typed.contains(':'))?;
                local(now.date().to_datetime(time))
            })
            .or_else(|| {
                Some(now.checked_sub(typed.parse::<Span>().ok()?.abs()).ok()?.timestamp())
            })?,
    };
    Some(u64::try_from(at.as_microsecond()).unwrap_or(0))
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
