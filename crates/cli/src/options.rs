//! The settings. One type serves the flags, the configuration files and what a run remembers.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr, time::Duration};

use clap::Args;
use coppice_context::{Mode, Policy};
use coppice_provider::{Api, Preset, Prices, ToolCalls};
use coppice_runtime::Budget;
use coppice_sandbox::Level;
use coppice_tools::ServerConfig;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::exit::refuse;

pub const DEFAULT_WINDOW: usize = 128_000;
const SMALLEST_WINDOW: usize = 1_000;

#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// PROVIDER/NAME, or a bare name with --base-url
    #[arg(long, global = true, env = "AGENT_MODEL", help_heading = "Model")]
    pub model: Option<String>,
    /// A server's address. It gets the key in AGENT_API_KEY, or none
    #[arg(
        long,
        global = true,
        env = "AGENT_BASE_URL",
        hide_env_values = true,
        value_name = "URL",
        help_heading = "Model"
    )]
    pub base_url: Option<String>,
    /// chat, responses or messages [default: the provider's, or chat]
    #[arg(long, global = true, help_heading = "Model", value_parser = parse_keyword::<Api>)]
    #[serde(deserialize_with = "keyword")]
    pub api: Option<Api>,
    /// auto, native or constrained [default: auto on a local server, else native]
    #[arg(long, global = true, value_name = "HOW", help_heading = "Model", value_parser = parse_keyword::<ToolCalls>)]
    #[serde(deserialize_with = "keyword")]
    pub tool_calls: Option<ToolCalls>,
    /// Reasoning effort, such as low or high
    #[arg(long, global = true, help_heading = "Model")]
    pub effort: Option<String>,
    /// Dollars for a million tokens: INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]
    #[arg(long, global = true, help_heading = "Model")]
    pub prices: Option<Prices>,
    /// How long to ride out an outage [default: 30m]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Model")]
    pub patience: Option<Span>,
    /// How long a stream may be silent [default: 10m, or 30m for a local server]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Model")]
    pub stall: Option<Span>,

    /// The context window [default: the model's, up to 200k]
    #[arg(long, global = true, value_name = "TOKENS", value_parser = tokens, help_heading = "Context")]
    pub window: Option<usize>,
    /// cached, eager or off [default: cached]
    #[arg(long, global = true, help_heading = "Context", value_parser = parse_keyword::<Mode>)]
    #[serde(deserialize_with = "keyword")]
    pub policy: Option<Mode>,
    /// How many of the newest results are always kept [default: 10, or 3 for eager]
    #[arg(long, global = true, value_name = "K", help_heading = "Context")]
    pub keep_last: Option<usize>,

    /// read-only, workspace or off [default: workspace]
    #[arg(long, global = true, help_heading = "Sandbox", value_parser = parse_keyword::<Level>)]
    #[serde(deserialize_with = "keyword")]
    pub sandbox: Option<Level>,
    /// Let commands reach the network
    #[arg(long, global = true, help_heading = "Sandbox")]
    pub allow_network: bool,
    /// Let tools write here too
    #[arg(long, global = true, value_name = "PATH", help_heading = "Sandbox")]
    pub allow_write: Vec<PathBuf>,
    /// Files that no tool or command may change, such as tests/ or '*.lock'
    #[arg(long, global = true, value_name = "GLOB", help_heading = "Sandbox")]
    pub protect: Vec<String>,
    /// Let commands inherit this secret-looking variable
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', help_heading = "Sandbox")]
    pub allow_env: Vec<String>,

    /// Requests, over all subagents [default: 2500]
    #[arg(long, global = true, value_name = "N", help_heading = "Limits")]
    pub max_steps: Option<usize>,
    /// Requests of one subagent, which is then resumed in a fresh context [default: 300]
    #[arg(long, global = true, value_name = "N", help_heading = "Limits")]
    pub max_phase_steps: Option<usize>,
    /// Dollars, over all subagents [default: 50, where the price is known]
    #[arg(long, global = true, value_name = "USD", value_parser = dollars, help_heading = "Limits")]
    pub max_cost: Option<f64>,
    /// Such as 90s, 45m or 2h [default: none]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Limits")]
    pub max_time: Option<Span>,

    /// Keep the run in this folder
    #[arg(long, global = true, value_name = "DIR")]
    #[serde(skip)]
    pub run_dir: Option<PathBuf>,
    /// The version of the configuration's format.
    #[arg(skip)]
    pub version: Option<u32>,
    #[arg(skip)]
    pub test_command: Option<String>,
    #[arg(skip)]
    pub providers: BTreeMap<String, Preset>,
    #[arg(skip)]
    #[serde(rename = "mcpServers", alias = "mcp_servers")]
    pub mcp_servers: BTreeMap<String, ServerConfig>,
}

impl Options {
    /// These settings on top of `lower`. Lists and tables add up.
    pub fn over(&self, lower: &Self) -> Self {
        let mut merged = serde_json::to_value(lower).unwrap_or_default();
        // An address belongs to the model that it was given with.
        if self.model.is_some() && lower.model.is_some() && self.model != lower.model && self.names_provider(lower) {
            for key in ["base_url", "api", "prices", "tool_calls"] {
                merged[key] = Value::Null;
            }
        }
        for (key, value) in self.given() {
            match (&mut merged[&key], value) {
                (Value::Array(items), Value::Array(more)) => {
                    items.extend(more.into_iter().filter(|item| !lower.lists(&key, item)))
                }
                (Value::Object(table), Value::Object(more)) => table.extend(more),
                (place, value) => *place = value,
            }
        }
        let merged: Self = serde_json::from_value(merged).expect("settings read back as they were written");
        Self { run_dir: self.run_dir.clone(), ..merged }
    }

    fn lists(&self, key: &str, item: &Value) -> bool {
        self.given().get(key).and_then(Value::as_array).is_some_and(|items| items.contains(item))
    }

    fn names_provider(&self, lower: &Self) -> bool {
        let provider =
            self.model.as_deref().and_then(|model| model.split_once('/')).map(|(provider, _)| provider.to_lowercase());
        let is_same =
            |provider: &String| lower.model.as_deref().is_some_and(|model| model.starts_with(&format!("{provider}/")));
        provider.is_some_and(|provider| !is_same(&provider) && lower.presets().contains_key(&provider))
    }

    /// The settings that are not at their defaults.
    pub fn given(&self) -> serde_json::Map<String, Value> {
        let [Value::Object(mut own), defaults] =
            [self, &Self::default()].map(|options| serde_json::to_value(options).unwrap_or_default())
        else {
            return Default::default();
        };
        own.retain(|key, value| defaults[key] != *value);
        own
    }

    pub fn presets(&self) -> BTreeMap<String, Preset> {
        coppice_provider::presets::built_in().into_iter().chain(self.providers.clone()).collect()
    }

    pub fn policy(&self, mode: Mode, window: usize, prices: Option<Prices>) -> anyhow::Result<Policy> {
        if window < SMALLEST_WINDOW {
            return refuse(format!("a window of {window} tokens is too small; the least is {SMALLEST_WINDOW}"));
        }
        let policy = Policy::new(mode, window);
        let prices = prices.map_or(policy.prices, |prices| prices.of_cache());
        Ok(Policy { keep_last: self.keep_last.unwrap_or(policy.keep_last), prices, ..policy })
    }

    pub fn budget(&self) -> Budget {
        Budget {
            steps: self.max_steps.unwrap_or(2_500),
            phase_steps: self.max_phase_steps.unwrap_or(300),
            cost: self.max_cost.unwrap_or(50.0),
        }
    }
}

/// Reads a word as its flag would, in any letter case.
fn keyword<'de, D: serde::Deserializer<'de>, T: FromStr + strum::VariantNames>(
    input: D,
) -> Result<Option<T>, D::Error> {
    Option::<String>::deserialize(input)?.map(|word| parse_keyword(&word).map_err(serde::de::Error::custom)).transpose()
}

fn parse_keyword<T: FromStr + strum::VariantNames>(word: &str) -> Result<T, String> {
    word.trim().parse().map_err(|_| {
        let (last, others) = T::VARIANTS.split_last().unwrap_or((&"", &[]));
        format!("expected {} or {last}", others.join(", "))
    })
}

fn tokens(text: &str) -> Result<usize, &'static str> {
    let text = text.trim().to_lowercase().replace(['_', ','], "");
    let digits = text
        .strip_suffix('k')
        .map(|count| format!("{count}000"))
        .or(text.strip_suffix('m').map(|count| format!("{count}000000")));
    digits.unwrap_or(text).parse().map_err(|_| "expected a number of tokens, such as 128000 or 128k")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount.filter(|amount: &f64| amount.is_finite() && *amount > 0.0).ok_or("expected an amount above 0, such as 2.50")
}

/// A length of time as people write it. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_lowercase() };
        let span = text.parse::<jiff::Span>().ok();
        let duration =
            span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok());
        duration.map(Self).ok_or("expected a length of time, such as 90s, 45m, 2h or 30d")
    }
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format!("{}s", span.0.as_secs_f64())
    }
}
