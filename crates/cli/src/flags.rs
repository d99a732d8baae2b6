//! The flags that every command takes.

use std::path::PathBuf;

use clap::Args;
use coppice_context::Mode;
use coppice_runtime::{
    Config, HostPattern, Level, ReviewTime, WorkMode,
    config::{TimeSpan, parse_keyword},
    provider::{Api, Prices, ToolCalls},
};

#[derive(Args, Clone, Debug, Default)]
pub struct Flags {
    /// The model, as PROVIDER/NAME, or only its name with --base-url
    #[arg(long, global = true, env = "AGENT_MODEL", help_heading = "Model")]
    pub model: Option<String>,
    /// The address of a server of your own. It is sent the key in AGENT_API_KEY, and no other
    #[arg(
        long,
        global = true,
        env = "AGENT_BASE_URL",
        hide_env_values = true,
        value_name = "URL",
        help_heading = "Model"
    )]
    pub base_url: Option<String>,
    /// The server's protocol: chat, responses or messages [default: the provider's, or chat]
    #[arg(long, global = true, help_heading = "Model", value_parser = parse_keyword::<Api>)]
    pub api: Option<Api>,
    /// How the model calls tools: auto, native or constrained [default: auto on a local server,
    /// else native]
    #[arg(long, global = true, value_name = "HOW", help_heading = "Model", value_parser = parse_keyword::<ToolCalls>)]
    pub tool_calls: Option<ToolCalls>,
    /// Reasoning effort, such as low or high
    #[arg(long, global = true, help_heading = "Model")]
    pub effort: Option<String>,
    /// The most tokens of one reply, with its thinking [default: 64k on Claude]
    #[arg(long, global = true, value_name = "TOKENS", value_parser = tokens, help_heading = "Model")]
    pub max_output: Option<usize>,
    /// Another model for the subagents of the `task` tool
    #[arg(long, global = true, value_name = "MODEL", help_heading = "Model")]
    pub task_model: Option<String>,
    /// A stronger model, for the tries after the first and for reviews
    #[arg(long, global = true, value_name = "MODEL", help_heading = "Model")]
    pub retry_model: Option<String>,
    /// A model that takes over while the provider is down or over its limit
    #[arg(long, global = true, value_name = "MODEL", help_heading = "Model")]
    pub fallback_model: Option<String>,
    /// Another model for one phase, such as 2=anthropic/claude-haiku-5-5
    #[arg(long, global = true, value_name = "PHASE=MODEL", value_parser = phase_and_model, help_heading = "Model")]
    pub phase_model: Vec<(String, String)>,
    /// The model's prices, in dollars for a million tokens: INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]
    #[arg(long, global = true, help_heading = "Model")]
    pub prices: Option<Prices>,
    /// How long to wait for a provider that is down or over its limit [default: 30m, or 12h if it says when]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Model")]
    pub patience: Option<TimeSpan>,
    /// How long the model may send nothing before a retry [default: 10m, or 30m for a local server]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Model")]
    pub stall: Option<TimeSpan>,

    /// The most tokens that a request may hold [default: the model's, up to 200k]
    #[arg(long, global = true, value_name = "TOKENS", value_parser = tokens, help_heading = "Context")]
    pub window: Option<usize>,
    /// When old results are pruned: cached (when it saves money), eager (at once) or off [default:
    /// cached]
    #[arg(long, global = true, help_heading = "Context", value_parser = parse_keyword::<Mode>)]
    pub policy: Option<Mode>,
    /// How many of the newest results are always kept [default: 10, or 3 for eager]
    #[arg(long, global = true, value_name = "K", help_heading = "Context")]
    pub keep_last: Option<usize>,

    /// What tools may write: read-only (nothing), workspace, or off (anything) [default: workspace]
    #[arg(long, global = true, help_heading = "Sandbox", value_parser = parse_keyword::<Level>)]
    pub sandbox: Option<Level>,
    /// In a conversation: auto, ask (before each edit and command) or plan (only read) [default:
    /// auto]
    #[arg(long, global = true, help_heading = "Sandbox", value_parser = parse_keyword::<WorkMode>)]
    pub mode: Option<WorkMode>,
    /// Let commands reach the whole network
    #[arg(long, global = true, help_heading = "Sandbox")]
    pub allow_network: bool,
    /// Let commands reach this host, such as example.com, '*.example.com' or example.com:443
    #[arg(
        long,
        global = true,
        value_name = "HOST",
        value_delimiter = ',',
        help_heading = "Sandbox"
    )]
    pub allow_host: Vec<HostPattern>,
    /// Let commands reach the service on this port of this machine
    #[arg(
        long,
        global = true,
        value_name = "PORT",
        value_delimiter = ',',
        help_heading = "Sandbox"
    )]
    pub allow_port: Vec<u16>,
    /// Let tools read this hidden file or folder of your home folder
    #[arg(long, global = true, value_name = "PATH", help_heading = "Sandbox")]
    pub allow_read: Vec<PathBuf>,
    /// Let tools write to this file or folder too
    #[arg(long, global = true, value_name = "PATH", help_heading = "Sandbox")]
    pub allow_write: Vec<PathBuf>,
    /// Files that no tool or command may change, such as tests/ or '*.lock'
    #[arg(long, global = true, value_name = "GLOB", help_heading = "Sandbox")]
    pub protect: Vec<String>,
    /// Pass this environment variable to commands, although its name suggests a secret
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Sandbox"
    )]
    pub allow_env: Vec<String>,

    /// Stop after this many requests in all [default: 2500]
    #[arg(long, global = true, value_name = "N", help_heading = "Limits")]
    pub max_steps: Option<usize>,
    /// Continue a phase in a fresh subagent after this many requests [default: 300]
    #[arg(long, global = true, value_name = "N", help_heading = "Limits")]
    pub max_phase_steps: Option<usize>,
    /// Stop after spending this many dollars in all [default: 50, where the price is known]
    #[arg(long, global = true, value_name = "USD", value_parser = dollars, help_heading = "Limits")]
    pub max_cost: Option<f64>,
    /// Stop after this many tokens in all; a cached one counts a tenth [default: 25m, where the
    /// price is unknown]
    #[arg(long, global = true, value_name = "TOKENS", value_parser = tokens, help_heading = "Limits")]
    pub max_tokens: Option<usize>,
    /// Stop after this long, such as 90s, 45m or 2h [default: none]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Limits")]
    pub max_time: Option<TimeSpan>,

    /// When a fresh conversation reviews the work: off, end or phase [default: end for a plan of
    /// several phases, else off]
    #[arg(long, global = true, env = "AGENT_REVIEW", value_name = "WHEN", value_parser = review_time, help_heading = "Review")]
    pub review: Option<std::option::Option<ReviewTime>>,

    /// Keep the run in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
}

impl Flags {
    /// The settings that they give.
    pub fn into_config(self) -> Config {
        // A CI template leaves what it does not set empty.
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        Config {
            model: given(self.model),
            base_url: given(self.base_url),
            api: self.api,
            tool_calls: self.tool_calls,
            effort: self.effort,
            max_output: self.max_output,
            task_model: given(self.task_model),
            retry_model: given(self.retry_model),
            fallback_model: given(self.fallback_model),
            phase_models: self.phase_model.into_iter().collect(),
            prices: self.prices,
            patience: self.patience,
            stall: self.stall,
            window: self.window,
            policy: self.policy,
            keep_last: self.keep_last,
            sandbox: self.sandbox,
            mode: self.mode,
            allow_network: self.allow_network,
            allow_host: self.allow_host,
            allow_port: self.allow_port,
            allow_read: self.allow_read,
            allow_write: self.allow_write,
            protect: self.protect,
            allow_env: self.allow_env,
            max_steps: self.max_steps,
            max_phase_steps: self.max_phase_steps,
            max_cost: self.max_cost,
            max_tokens: self.max_tokens,
            max_time: self.max_time,
            review: self.review.flatten(),
            ..Config::default()
        }
    }
}

fn tokens(text: &str) -> Result<usize, &'static str> {
    let text = text.trim().to_lowercase().replace(['_', ','], "");
    let digits = text
        .strip_suffix('k')
        .map(|count| format!("{count}000"))
        .or(text.strip_suffix('m').map(|count| format!("{count}000000")));
    digits
        .unwrap_or(text)
        .parse()
        .map_err(|_| "expected a number of tokens, such as 128000 or 128k")
}

/// A CI template leaves what it does not set empty.
fn review_time(text: &str) -> Result<Option<ReviewTime>, String> {
    let given = Some(text).filter(|it| !it.trim().is_empty());
    given.map(parse_keyword).transpose()
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("expected an amount above 0, such as 2.50")
}

fn phase_and_model(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(_, model)| !model.trim().is_empty())
        .map(|(phase, model)| (phase.trim().into(), model.trim().into()))
        .ok_or("expected a phase, then `=`, then a model")
}
