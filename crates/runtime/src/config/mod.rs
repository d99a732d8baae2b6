//! The settings. One type serves a front end's own choices, the configuration files and what a run
//! remembers.

mod claude;
mod files;
mod places;
mod values;

use std::{collections::BTreeMap, path::PathBuf};

use coppice_context::{Mode, Policy};
use coppice_provider::{Api, Preset, Prices, ToolCalls};
use coppice_sandbox::{HostPattern, Level};
use coppice_tools::ServerConfig;
use merge::Merge;
use serde::{Deserialize, Serialize};

pub(crate) use files::{Loaded, explain, load, remember_model, trust};
pub(crate) use places::Places;
pub use values::{TimeSpan, parse_keyword};

use crate::{HookGroup, Result, ReviewTime, WorkMode, driver::Budget, error::invalid};

/// The window that is assumed of a model which does not say.
pub const DEFAULT_WINDOW: usize = 128_000;
const SMALLEST_WINDOW: usize = 1_000;

/// One layer of settings. What is not set comes from the layer below, or has the default that
/// `docs/configuration.md` gives.
#[derive(Clone, Debug, Default, Merge, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
pub struct Config {
    /// The version of the configuration's format.
    pub version: Option<u32>,

    /// `PROVIDER/NAME`, or a bare name with `base_url`.
    pub model: Option<String>,
    /// A server's address.
    pub base_url: Option<String>,
    /// The API that it speaks.
    #[serde(deserialize_with = "values::keyword")]
    pub api: Option<Api>,
    /// How the model makes its calls.
    #[serde(deserialize_with = "values::keyword")]
    pub tool_calls: Option<ToolCalls>,
    /// Its reasoning effort.
    pub effort: Option<String>,
    /// The most tokens of one reply, with its thinking.
    pub max_output: Option<usize>,
    /// What it costs.
    pub prices: Option<Prices>,
    /// Another model for `task` subagents.
    pub task_model: Option<String>,
    /// Another model for the tries after the first, and for reviews.
    pub retry_model: Option<String>,
    /// The model that takes over while another is down or over its limit.
    pub fallback_model: Option<String>,
    /// Other models for single phases, by the phase's label, number or title.
    #[merge(strategy = replace_entries)]
    pub phase_models: BTreeMap<String, String>,
    /// How long to wait for a provider that is down or over its limit.
    pub patience: Option<TimeSpan>,
    /// How long a stream may be silent.
    pub stall: Option<TimeSpan>,
    /// Providers besides the built-in ones.
    #[merge(strategy = add_entries)]
    pub providers: BTreeMap<String, Preset>,

    /// The context window, in tokens.
    pub window: Option<usize>,
    /// When results are pruned.
    #[serde(deserialize_with = "values::keyword")]
    pub policy: Option<Mode>,
    /// How many of the newest results are always kept.
    pub keep_last: Option<usize>,

    /// How far commands and tools are confined.
    #[serde(deserialize_with = "values::keyword")]
    pub sandbox: Option<Level>,
    /// The mode that a conversation starts in.
    #[serde(deserialize_with = "values::keyword")]
    pub mode: Option<WorkMode>,
    /// Whether commands reach the network.
    #[merge(strategy = merge::bool::overwrite_false)]
    pub allow_network: bool,
    /// The hosts that they reach without that.
    #[merge(strategy = add_items)]
    pub allow_host: Vec<HostPattern>,
    /// The ports of this machine that they reach without it.
    #[merge(strategy = add_items)]
    pub allow_port: Vec<u16>,
    /// What is readable, although it is hidden.
    #[merge(strategy = add_items)]
    pub allow_read: Vec<PathBuf>,
    /// What is writable besides the workspace.
    #[merge(strategy = add_items)]
    pub allow_write: Vec<PathBuf>,
    /// Secret-looking variables that commands inherit.
    #[merge(strategy = add_items)]
    pub allow_env: Vec<String>,
    /// Variables to set for commands and hooks.
    #[merge(strategy = add_entries)]
    pub env: BTreeMap<String, String>,
    /// Globs of files that nothing may change.
    #[merge(strategy = add_items)]
    pub protect: Vec<String>,
    /// Rules for calls that are never made, such as `Bash(git push:*)`.
    #[merge(strategy = add_items)]
    pub deny: Vec<String>,
    /// Rules for calls that a person must allow.
    #[merge(strategy = add_items)]
    pub ask: Vec<String>,
    /// Hooks, by the name of their event.
    #[merge(strategy = add_hooks)]
    pub hooks: BTreeMap<String, Vec<HookGroup>>,

    /// Requests, over all subagents.
    pub max_steps: Option<usize>,
    /// Requests of one subagent, which is then resumed in a fresh context.
    pub max_phase_steps: Option<usize>,
    /// US dollars, over all subagents.
    pub max_cost: Option<f64>,
    /// Tokens, over all subagents. One that is read from the cache counts a tenth.
    pub max_tokens: Option<usize>,
    /// The time for an unattended job.
    pub max_time: Option<TimeSpan>,

    /// Whether a front end leaves out the model's thinking.
    #[merge(strategy = merge::bool::overwrite_false)]
    pub hide_thinking: bool,
    /// How long a turn must take for the terminal to ring at its end.
    pub bell_after: Option<TimeSpan>,

    /// What runs the project's tests.
    pub test_command: Option<String>,
    /// Whether a plan must leave them passing, if they passed before it.
    pub check_project_tests: Option<bool>,
    /// When a job's work is reviewed.
    #[serde(deserialize_with = "values::keyword")]
    pub review: Option<ReviewTime>,
    /// MCP servers, by name.
    #[serde(rename = "mcpServers", alias = "mcp_servers")]
    #[merge(strategy = add_entries)]
    pub mcp_servers: BTreeMap<String, ServerConfig>,
}

fn add_items<T: PartialEq>(upper: &mut Vec<T>, mut lower: Vec<T>) {
    upper.retain(|item| !lower.contains(item));
    lower.append(upper);
    *upper = lower;
}

fn add_entries<T>(upper: &mut BTreeMap<String, T>, mut lower: BTreeMap<String, T>) {
    lower.append(upper);
    *upper = lower;
}

fn add_hooks(
    upper: &mut BTreeMap<String, Vec<HookGroup>>,
    lower: BTreeMap<String, Vec<HookGroup>>,
) {
    for (event, groups) in lower {
        add_items(upper.entry(event).or_default(), groups);
    }
}

/// For keys that can mean the same although they differ.
fn replace_entries<T>(upper: &mut BTreeMap<String, T>, lower: BTreeMap<String, T>) {
    if upper.is_empty() {
        *upper = lower;
    }
}

/// Where settings come from that the user has not vouched for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Untrusted {
    /// A file in a project, which they have only opened.
    Project,
    /// A run from another machine, which they have asked to go on with.
    Run,
}

impl Config {
    /// These settings on top of `lower`. Lists and tables add up.
    #[must_use]
    pub fn over(mut self, mut lower: Self) -> Self {
        if self.changes_provider(&lower) {
            lower.forget_server();
        }
        self.merge(lower);
        self
    }

    /// An address belongs to the model that it was given with.
    pub(crate) fn forget_server(&mut self) {
        self.base_url = None;
        self.api = None;
        self.prices = None;
        self.tool_calls = None;
    }

    /// Whether this names a model of a known provider, and `lower` one of another.
    pub(crate) fn changes_provider(&self, lower: &Self) -> bool {
        let (Some(model), Some(lower_model)) = (&self.model, &lower.model) else {
            return false;
        };
        let Some((provider, _)) = model.split_once('/') else {
            return false;
        };
        let provider = provider.to_lowercase();
        let is_known =
            self.providers.contains_key(&provider) || lower.presets().contains_key(&provider);
        is_known && model != lower_model && !lower_model.starts_with(&format!("{provider}/"))
    }

    /// What such a source may set: nothing that starts a program, loosens the sandbox or raises a
    /// limit. Only a run may say where requests go, since it cannot go on without its model.
    pub(crate) fn allowed_from(self, source: Untrusted) -> Self {
        let harmless = Self {
            version: self.version,
            window: self.window,
            policy: self.policy,
            keep_last: self.keep_last,
            sandbox: self.sandbox.filter(|level| *level == Level::ReadOnly),
            mode: self.mode.filter(|mode| *mode != WorkMode::Auto),
            protect: self.protect,
            deny: self.deny,
            ask: self.ask,
            ..Self::default()
        };
        match source {
            Untrusted::Project => harmless,
            Untrusted::Run => Self {
                model: self.model,
                base_url: self.base_url,
                api: self.api,
                tool_calls: self.tool_calls,
                effort: self.effort,
                max_output: self.max_output,
                task_model: self.task_model,
                retry_model: self.retry_model,
                fallback_model: self.fallback_model,
                phase_models: self.phase_models,
                prices: self.prices,
                ..harmless
            },
        }
    }

    /// Refuses values that no log or sandbox could hold. The error names the setting.
    pub(crate) fn validate(&self) -> std::result::Result<(), String> {
        let presets = self.providers.values();
        let of_presets = presets.flat_map(|preset| {
            preset
                .models
                .iter()
                .map(|rule| rule.prices)
                .chain([preset.prices])
        });
        if !of_presets
            .chain([self.prices])
            .flatten()
            .all(|prices| prices.are_valid())
        {
            return Err("`prices` must be finite numbers, and not below 0".into());
        }
        if self.max_cost.is_some_and(f64::is_nan) {
            return Err("`max_cost` is not a number".into());
        }
        if self.max_output == Some(0) {
            return Err("`max_output` must be above 0".into());
        }
        let mut paths = self.allow_write.iter().chain(&self.allow_read);
        match paths.find(|path| path.to_str().is_none()) {
            Some(path) => Err(format!(
                "the path to allow is not UTF-8: {}",
                path.display()
            )),
            None => Ok(()),
        }
    }

    /// The settings that are not at their defaults, by their names in a file.
    pub(crate) fn given(&self) -> Result<serde_json::Map<String, serde_json::Value>> {
        let defaults = serde_json::to_value(Self::default()).or_else(invalid)?;
        let mut own: serde_json::Map<_, _> = serde_json::to_value(self)
            .and_then(serde_json::from_value)
            .or_else(invalid)?;
        own.retain(|key, value| defaults[key] != *value);
        Ok(own)
    }

    /// Every provider that a model's name can start with.
    pub fn presets(&self) -> BTreeMap<String, Preset> {
        coppice_provider::presets::built_in()
            .into_iter()
            .chain(self.providers.clone())
            .collect()
    }

    /// The context policy for a model with this window and these prices.
    pub fn policy_for(&self, window: usize, prices: Option<Prices>) -> Result<Policy> {
        if window < SMALLEST_WINDOW {
            return invalid(format!(
                "a window of {window} tokens is too small; the least is {SMALLEST_WINDOW}"
            ));
        }
        let mut policy = Policy::new(self.policy.unwrap_or_default(), window);
        policy.keep_last = self.keep_last.unwrap_or(policy.keep_last);
        policy.prices = prices.map_or(policy.prices, |prices| prices.of_cache());
        Ok(policy)
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget {
            steps: self.max_steps.unwrap_or(2_500),
            phase_steps: self.max_phase_steps.unwrap_or(300),
            cost: self.max_cost.unwrap_or(50.0),
            tokens: self.max_tokens,
        }
    }
}
