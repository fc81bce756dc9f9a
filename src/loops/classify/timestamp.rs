//! Reads a time in the forms that controllers write.

use jiff::Timestamp;

use crate::json::Node;
use crate::util::{Span, Time};

/// How far a writer's clock may be from churnguard's.
const ABOUT_NOW: Span = Span::secs(30);

pub fn is_about_now(time: Time, now: Time) -> bool {
    time.distance_to(now) <= ABOUT_NOW
}

pub fn is_current_time(value: Node, now: Time) -> bool {
    time_in(value).is_some_and(|time| is_about_now(time, now))
}

/// RFC 3339, what Go's `Time.String` prints, or a Unix time in any unit from seconds to nanoseconds.
/// The value must be nothing else.
pub fn time_in(value: Node) -> Option<Time> {
    let text = value.scalar_text();
    if let Ok(number) = text.parse::<f64>() {
        return unix_time(number);
    }
    // jiff would read past a remark in brackets.
    let stamp = text
        .parse::<Timestamp>()
        .ok()
        .filter(|_| !text.contains('['));
    stamp.or_else(|| go_time(&text)).map(Time::from)
}

/// `2026-01-01 00:00:00.5 +0000 UTC m=+12.5`.
fn go_time(text: &str) -> Option<Timestamp> {
    let (text, monotonic) = text.split_once(" m=").unwrap_or((text, "0"));
    let (stamp, zone) = text.rsplit_once(' ')?;
    let offset = stamp.rsplit(' ').next()?;
    let is_utc = offset == "+0000" && ["UTC", "GMT"].contains(&zone);
    let is_zone = zone.len() <= 5 && !zone.contains(char::is_lowercase) && offset != "+0000";
    let stamp = Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", stamp).ok();
    stamp.filter(|_| (is_utc || is_zone) && monotonic.parse::<f64>().is_ok())
}

fn unix_time(number: f64) -> Option<Time> {
    let in_each_unit = [1e3, 1.0, 1e-3, 1e-6].map(|to_millis| number * to_millis);
    // The years 2001 to 2286, which only one unit can give.
    let millis = in_each_unit
        .into_iter()
        .find(|millis| (1e12..1e13).contains(millis))?;
    Timestamp::from_millisecond(millis as i64)
        .ok()
        .map(Time::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    fn read(json: &str) -> Option<Time> {
        time_in(Document::parse(json).unwrap().root())
    }

    #[test]
    fn reads_each_form_of_one_time() {
        for form in [
            r#""2026-01-01T00:00:00Z""#,
            r#""2026-01-01T01:00:00.000000+01:00""#,
            r#""2026-01-01 00:00:00.000123 +0000 UTC m=+12.5""#,
            r#""2026-01-01 02:00:00 +0200 EET""#,
            "1767225600",
            r#""1767225600000""#,
            "1767225600000000",
        ] {
            assert_eq!(read(form), Some(Time::from_secs(1_767_225_600)), "{form}");
        }
    }

    #[test]
    fn a_count_or_a_word_is_no_time() {
        for form in [
            "42",
            "-1",
            r#""NaN""#,
            r#""inf""#,
            r#""soon""#,
            r#""2026-01-01 00:00:00 +0000 UTC failed""#,
            r#""2026-01-01 00:00:00 +0000 FAIL""#,
            r#""2026-01-01T00:00:00Z[failed]""#,
            "{}",
            "true",
        ] {
            assert_eq!(read(form), None, "{form}");
        }
    }
}
