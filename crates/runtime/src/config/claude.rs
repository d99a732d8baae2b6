//! Claude Code's settings files.

use std::{collections::BTreeMap, path::Path};

use coppice_workspace::is_secret_name;
use serde::Deserialize;
use serde_json::Value;

use super::Config;
use crate::{HookEvent, HookGroup, WorkMode, permissions::Rule};

/// Settings that restrict, or that run or change commands. The rest are Claude Code's own affair.
const WEIGHTY_KEYS: [&str; 10] = [
    "allowManagedHooksOnly",
    "allowManagedPermissionRulesOnly",
    "allowedMcpServers",
    "deniedMcpServers",
    "disableAutoMode",
    "outputStyle",
    "sandbox",
    "disabledMcpjsonServers",
    "enabledPlugins",
    "statusLine",
];
/// Other parts of a project's set-up.
const OTHER_PARTS: [&str; 4] = [
    ".claude/output-styles",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".codex/rules",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Rules,
    /// Read one by one, so that an odd hook does not take the rules with it.
    hooks: BTreeMap<String, Value>,
    env: Value,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    deny: Vec<String>,
    ask: Vec<String>,
    default_mode: String,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub(super) fn is_settings(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "json")
        && !path.ends_with("mcp.json")
        && !path.ends_with(".mcp.json")
}

/// Whether a file that cannot be parsed has the key of a rule. To go on without it would allow what
/// the user has forbidden.
pub(super) fn may_restrict(path: &Path, text: &str) -> bool {
    is_settings(path) && (text.contains(r#""deny""#) || text.contains(r#""ask""#))
}

/// Whether a file switches off the hooks, those of the files below it too.
pub(super) fn disables_hooks(path: &Path, text: &str) -> bool {
    is_settings(path)
        && serde_json::from_str::<Value>(text).is_ok_and(|it| it["disableAllHooks"] == true)
}

/// What carries over, and the names of what does not.
pub(super) fn parse(text: &str) -> serde_json::Result<(Config, Vec<String>)> {
    let Settings {
        permissions,
        hooks: events,
        env,
        others,
    } = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })?;
    let keys = WEIGHTY_KEYS.iter().filter(|key| others.contains_key(**key));
    let others = permissions.others.iter();
    let others = others.filter(|(key, value)| {
        *key != "allow" && **value != false && **value != serde_json::json!([])
    });
    let keys = keys.copied().chain(others.map(|(key, _)| &**key));
    let mut lacking: Vec<String> = keys.map(|key| format!("`{key}`")).collect();
    // These say how Claude Code reaches its own model, and can hold its key.
    let variables = env
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| !name.starts_with("ANTHROPIC_"));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let mut hooks = BTreeMap::new();
    for (event, groups) in events {
        match serde_json::from_value::<Vec<HookGroup>>(groups) {
            Ok(groups) => hooks.extend((!groups.is_empty()).then_some((event, groups))),
            Err(_) => lacking.push(format!("the form of the {event} hooks")),
        }
    }
    let config = Config {
        deny: permissions.deny,
        ask: permissions.ask,
        mode: match &*permissions.default_mode {
            "plan" => Some(WorkMode::Plan),
            "default" | "manual" | "dontAsk" => Some(WorkMode::Ask),
            _ => None,
        },
        hooks,
        env: variables
            .map(|(name, value)| (name.clone(), text(value)))
            .collect(),
        ..Config::default()
    };
    Ok((config, lacking))
}

/// What has no effect among the settings in force, and in the project at `root`.
pub(super) fn unsupported(config: &Config, root: &Path) -> Vec<String> {
    let mut lacking = Vec::new();
    for (event, groups) in &config.hooks {
        if event.parse::<HookEvent>().is_err() {
            lacking.push(format!("{event} hooks"));
        } else if groups
            .iter()
            .flat_map(|group| &group.hooks)
            .any(|hook| hook.command.is_none())
        {
            lacking.push(format!("{event} hooks that are no commands"));
        }
    }
    let groups = config.hooks.values().flatten();
    let unread = groups.filter(|group| group.pattern().is_none());
    lacking.extend(unread.map(|group| format!("the matcher `{}`", group.matcher)));

    let is_withheld = |name: &&String| {
        is_secret_name(name) && !name.starts_with("CLAUDE_") && !config.allow_env.contains(name)
    };
    let withheld = config.env.keys().filter(is_withheld);
    lacking.extend(
        withheld.map(|name| format!("{name} in `env`, which looks secret and needs `allow_env`")),
    );

    let [deny, ask] = Rule::of(config);
    let for_tools_only = deny
        .iter()
        .chain(&ask)
        .filter(|rule| rule.is_about_generated_files());
    let for_tools_only: Vec<_> = for_tools_only
        .map(|rule| format!("`{}`", rule.text))
        .collect();
    if !for_tools_only.is_empty() {
        let rules = crate::handoff::listed(&for_tools_only);
        lacking.push(format!(
            "{rules} for commands, since git and builds need those files"
        ));
    }
    lacking.extend(
        OTHER_PARTS
            .into_iter()
            .filter(|part| root.join(part).exists())
            .map(Into::into),
    );
    lacking
}
