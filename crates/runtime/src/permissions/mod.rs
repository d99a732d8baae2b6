//! What the user's rules and hooks say about the model's calls.

mod hooks;
mod rules;

use coppice_context::Call;
use coppice_workspace::Workspace;

pub use hooks::{Hook, HookGroup};
pub(crate) use rules::{Rule, Target};

use crate::Config;

pub(crate) const BEFORE: &str = "PreToolUse";
pub(crate) const AFTER: &str = "PostToolUse";
/// The runtime's own calls, and those that only steer the run.
const EXEMPT: [&str; 6] = ["check", "commit", "finish", "checkpoint", "note", "recall"];

/// What is to become of a call. Each text says why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Allow,
    /// It goes ahead, and the model is told this.
    Remark(String),
    Ask(String),
    Deny(String),
}

#[derive(Clone, Default)]
pub(crate) struct Permissions {
    deny: Vec<Rule>,
    ask: Vec<Rule>,
    before: Vec<HookGroup>,
    after: Vec<HookGroup>,
}

impl Permissions {
    pub fn new(config: &Config) -> Self {
        let [deny, ask] = Rule::of(config);
        let hooks = |event| config.hooks.get(event).cloned().unwrap_or_default();
        Self {
            deny,
            ask,
            before: hooks(BEFORE),
            after: hooks(AFTER),
        }
    }

    /// The rule that denies a call or asks about it.
    pub fn by_rules(&self, call: &Call, workspace: &Workspace) -> Verdict {
        if (self.deny.is_empty() && self.ask.is_empty()) || EXEMPT.contains(&&*call.name) {
            return Verdict::Allow;
        }
        let applies = |rule: &&Rule| rule.applies(call, workspace);
        if let Some(rule) = self.deny.iter().find(applies) {
            Verdict::Deny(format!("The user's rule `{}` denies it.", rule.text))
        } else if let Some(rule) = self.ask.iter().find(applies) {
            Verdict::Ask(format!("The rule `{}` asks about it", rule.text))
        } else {
            Verdict::Allow
        }
    }

    /// Whether any hook runs for this tool: before its calls, or else after them.
    pub fn has_hooks(&self, tool: &str, is_before: bool) -> bool {
        let groups = if is_before { &self.before } else { &self.after };
        !EXEMPT.contains(&tool) && groups.iter().any(|group| group.matches(tool))
    }

    /// Runs the hooks for a call: those before it, or with its `result` those after it.
    pub async fn by_hooks(
        &self,
        call: &Call,
        result: Option<&str>,
        workspace: &Workspace,
    ) -> Vec<Verdict> {
        let (event, groups) = if result.is_none() {
            (BEFORE, &self.before)
        } else {
            (AFTER, &self.after)
        };
        let input = hooks::input(event, call, result, workspace);
        let mut verdicts = Vec::new();
        for group in groups {
            for hook in if group.matches(&call.name) {
                &group.hooks[..]
            } else {
                &[]
            } {
                let condition = hook.condition.as_deref().map(Rule::parse);
                if condition.is_none_or(|rule| rule.applies(call, workspace)) {
                    verdicts.push(hook.run(&input, workspace).await);
                }
            }
        }
        verdicts
    }
}
