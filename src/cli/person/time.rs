//! Times as a person types and reads them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

/// `2h` or `7d` ago, a local date or time, or RFC 3339.
pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        ZonedDateTime::now()
            .checked_sub(text.parse::<Span>().ok()?.abs())
            .ok()
    };
    let local = || {
        text.parse::<DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()
    };
    let zoned = || ago().or_else(local).map(|moment| moment.timestamp());
    let moment = text.parse().ok().or_else(zoned);
    moment
        .ok_or("write a span such as 30m, 2h or 7d, a date such as 2027-03-01, or an RFC 3339 time")
}

pub fn local(moment: Timestamp) -> String {
    moment
        .to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

/// `5 min ago`, `in 24 h`.
pub fn relative(moment: Timestamp) -> String {
    describe(moment.duration_since(Timestamp::now()).as_secs())
}

fn describe(seconds_from_now: i64) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    let seconds = seconds_from_now.unsigned_abs();
    let (unit, name) = match seconds {
        ..MINUTE => (1, "s"),
        MINUTE..HOUR => (MINUTE, "min"),
        _ if seconds < 2 * DAY => (HOUR, "h"),
        _ => (DAY, "days"),
    };
    let amount = (seconds + unit / 2) / unit;
    if seconds_from_now > 0 {
        format!("in {amount} {name}")
    } else {
        format!("{amount} {name} ago")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_count_back_and_instants_stay() {
        let age = |text| {
            let moment = parse(text).unwrap();
            Timestamp::now().duration_since(moment).as_mins()
        };
        assert_eq!([age("30m"), age("2h"), age("2 hours ago")], [30, 120, 120]);
        assert_eq!(
            parse("2027-03-01T02:00:00+02:00").unwrap().to_string(),
            "2027-03-01T00:00:00Z"
        );
        assert_eq!(local(parse("2027-03-01").unwrap()), "2027-03-01 00:00:00");
        assert!(parse("soon").is_err() && parse("19999y").is_err());
    }

    #[test]
    fn distances_round_to_one_unit() {
        let described = [-5, -150, 86_390, -300_000].map(describe);
        assert_eq!(described, ["5 s ago", "3 min ago", "in 24 h", "3 days ago"]);
    }
}
