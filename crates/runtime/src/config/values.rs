//! Values of settings, as people write them.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, de};
use strum::VariantNames;

/// Reads one of an enum's words, in any letter case. The error lists them.
pub fn parse_keyword<T: FromStr + VariantNames>(word: &str) -> Result<T, String> {
    word.trim().parse().map_err(|_| {
        let (last, others) = T::VARIANTS.split_last().unwrap_or((&"", &[]));
        format!("expected {} or {last}", others.join(", "))
    })
}

pub(super) fn keyword<'de, D: Deserializer<'de>, T: FromStr + VariantNames>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let word = Option::<String>::deserialize(input)?;
    word.map(|word| parse_keyword(&word).map_err(de::Error::custom))
        .transpose()
}

/// A length of time as people write it. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeSpan(pub Duration);

impl FromStr for TimeSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = if text.parse::<f64>().is_ok() {
            format!("{text}s")
        } else {
            text.to_lowercase()
        };
        let span = text.parse::<jiff::Span>().ok();
        let duration = span.and_then(|span| {
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
                .ok()?
                .try_into()
                .ok()
        });
        duration
            .map(Self)
            .ok_or("expected a length of time, such as 90s, 45m, 2h or 30d")
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<TimeSpan> for String {
    fn from(span: TimeSpan) -> Self {
        format!("{}s", span.0.as_secs_f64())
    }
}
