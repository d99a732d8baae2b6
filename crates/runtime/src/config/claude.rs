//! Claude Code's settings files.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::Config;
use crate::{
    HookGroup,
    permissions::{AFTER, BEFORE, Rule, Target},
};

/// Settings that restrict, or change what commands see. The rest are about Claude Code's own
/// screen.
const WEIGHTY_KEYS: [&str; 3] = ["env", "sandbox", "disabledMcpjsonServers"];
/// Other parts of a project's set-up.
const OTHER_PARTS: [&str; 4] = [
    ".claude/agents",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".codex/rules",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Rules,
    hooks: BTreeMap<String, Vec<HookGroup>>,
    disable_all_hooks: bool,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    deny: Vec<String>,
    ask: Vec<String>,
    default_mode: String,
}

pub(super) fn is_settings(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder.ends_with(".claude"))
}

/// What carries over, and the names of what does not.
pub(super) fn parse(text: &str) -> serde_json::Result<(Config, Vec<String>)> {
    let Settings {
        permissions,
        mut hooks,
        disable_all_hooks,
        others,
    } = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })?;
    hooks.retain(|_, groups| !groups.is_empty() && !disable_all_hooks);
    let keys = WEIGHTY_KEYS.iter().filter(|key| others.contains_key(**key));
    let mut lacking: Vec<String> = keys.map(|key| format!("`{key}`")).collect();
    if permissions.default_mode == "plan" {
        lacking.push("the plan mode".into());
    }
    let config = Config {
        deny: permissions.deny,
        ask: permissions.ask,
        hooks,
        ..Config::default()
    };
    Ok((config, lacking))
}

/// What has no effect among the settings in force, and in the project at `root`.
pub(super) fn unsupported(config: &Config, root: &Path) -> Vec<String> {
    let mut lacking = Vec::new();
    for (event, groups) in &config.hooks {
        if event != BEFORE && event != AFTER {
            lacking.push(format!("{event} hooks"));
        } else if groups
            .iter()
            .flat_map(|group| &group.hooks)
            .any(|hook| hook.command.is_none())
        {
            lacking.push(format!("{event} hooks that are no commands"));
        }
    }
    let [deny, ask] = Rule::of(config);
    let is_of_reading =
        |rule: &Rule| matches!(&rule.target, Target::Read(glob) if !glob.starts_with(['~', '/']));
    if deny.iter().any(is_of_reading) {
        lacking.push("`Read` rules for commands (they hold for the file tools)".into());
    }
    if ask
        .iter()
        .any(|rule| matches!(rule.target, Target::Read(_) | Target::Edit(_)))
    {
        lacking.push("`ask` rules on paths for commands (they hold for the file tools)".into());
    }
    lacking.extend(
        OTHER_PARTS
            .into_iter()
            .filter(|part| root.join(part).exists())
            .map(Into::into),
    );
    lacking
}
