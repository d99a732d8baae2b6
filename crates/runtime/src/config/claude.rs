//! Claude Code's settings files.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::Config;
use crate::{HookEvent, HookGroup, WorkMode, permissions::Rule};

/// Settings that restrict, or that run or change commands. The rest are Claude Code's own affair.
const WEIGHTY_KEYS: [&str; 6] = [
    "outputStyle",
    "env",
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
        others,
    } = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })?;
    let keys = WEIGHTY_KEYS.iter().filter(|key| others.contains_key(**key));
    let mut lacking: Vec<String> = keys.map(|key| format!("`{key}`")).collect();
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
            "default" => Some(WorkMode::Ask),
            _ => None,
        },
        hooks,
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
