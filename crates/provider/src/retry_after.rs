//! The ways in which servers say when a limit lifts. Time is an argument.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::header::HeaderMap;
use serde_json::Value;

/// The wait that a failed response's headers ask for.
pub(crate) fn in_headers(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name: &str| DateTimeParser::new().parse_timestamp(header(name)?).ok();
    let number = |name: &str| header(name)?.parse::<f64>().ok();
    // OpenAI and Azure send this beside the standard header, which has only whole seconds.
    let exact = number("retry-after-ms").map(|it| it / 1_000.0);
    let until_date = || {
        // This machine's clock may be wrong.
        let now = date("date").unwrap_or(now);
        Some(now.duration_until(date("retry-after")?).as_secs_f64())
    };
    wait_of(exact.or(number("retry-after")).or_else(until_date)?)
}

/// The wait that the body of an error asks for.
pub(crate) fn in_body(body: &Value, now: Timestamp) -> Option<Duration> {
    let error = &body["error"];
    let until = |unix_time: f64| unix_time - now.as_duration().as_secs_f64();
    // OpenAI's usage limits.
    let of_usage = error["resets_in_seconds"]
        .as_f64()
        .or(error["resets_at"].as_f64().map(until));
    // Google's `RetryInfo`, such as "17s".
    let of_google = || {
        let mut details = error["details"].as_array()?.iter();
        let delay = details.find_map(|it| it["retryDelay"].as_str())?;
        delay.strip_suffix('s')?.parse().ok()
    };
    // OpenRouter's is a time, in milliseconds.
    let of_openrouter = || {
        let reset = error["metadata"]["headers"]["X-RateLimit-Reset"].as_str()?;
        Some(until(reset.parse::<f64>().ok()? / 1_000.0))
    };
    wait_of(of_usage.or_else(of_google).or_else(of_openrouter)?)
}

/// A time that has passed says nothing, and neither does one that no limit could have.
fn wait_of(seconds: f64) -> Option<Duration> {
    const YEAR_S: f64 = 366.0 * 24.0 * 3_600.0;
    (0.0..YEAR_S)
        .contains(&seconds)
        .then(|| Duration::from_secs_f64(seconds))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// 2027-01-15 08:00:00 UTC.
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    #[test]
    fn reads_each_header() {
        let nine = ("retry-after", "Fri, 15 Jan 2027 09:00:00 GMT");
        let cases = [
            (&[("retry-after", " 10800 ")][..], Some(10_800.0)),
            (
                &[("retry-after", "2"), ("retry-after-ms", "1500")],
                Some(1.5),
            ),
            (&[nine], Some(3_600.0)),
            (
                &[nine, ("date", "Fri, 15 Jan 2027 08:59:00 GMT")],
                Some(60.0),
            ),
            (&[nine, ("date", "Fri, 15 Jan 2027 10:00:00 GMT")], None),
            (&[("retry-after", "1e30")], None),
            (&[("retry-after", "NaN")], None),
            (&[("retry-after", "soon")], None),
        ];
        for (headers, wait) in cases {
            let parsed = headers.iter().map(|(name, value)| {
                (
                    name.parse().expect("a name"),
                    value.parse().expect("a value"),
                )
            });
            let found = in_headers(&parsed.collect(), NOW);
            assert_eq!(found.map(|it| it.as_secs_f64()), wait, "{headers:?}");
        }
    }

    #[test]
    fn reads_each_vendors_field() {
        let reset = |time: &str| json!({"metadata": {"headers": {"X-RateLimit-Reset": time}}});
        for (error, wait) in [
            (json!({"resets_at": 1, "resets_in_seconds": 900}), Some(900)),
            (json!({"resets_at": 1_800_000_300}), Some(300)),
            (json!({"details": [{}, {"retryDelay": "17.5s"}]}), Some(17)),
            (reset("1800000120000"), Some(120)),
            (reset("1700000000000"), None),
            (json!("try again in 5 minutes"), None),
        ] {
            let found = in_body(&json!({"error": error}), NOW);
            assert_eq!(found.map(|it| it.as_secs()), wait, "{error}");
        }
    }
}
