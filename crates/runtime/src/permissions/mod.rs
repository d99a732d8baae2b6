//! What the user's rules and hooks say about the model's work.

mod hooks;
mod rules;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use coppice_context::Call;
use coppice_workspace::Workspace;
use regex::Regex;

pub(crate) use hooks::HookTrigger;
pub use hooks::{Hook, HookEvent, HookGroup};
pub(crate) use rules::{Rule, Target};

use crate::{Config, WorkMode, lock, protocol::EventSink};

/// What is to become of a call, a message or a stop. Each text says why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Allow,
    /// It goes ahead, and the model is told this.
    Remark(String),
    Ask(String),
    Deny(String),
    /// It is denied, and the turn or the run ends.
    Halt(String),
}

impl Verdict {
    pub fn denial(&self) -> Option<&str> {
        match self {
            Self::Deny(why) | Self::Halt(why) => Some(why),
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Permissions {
    deny: Arc<[Rule]>,
    ask: Arc<[Rule]>,
    hooks: Arc<[Listener]>,
    run_id: String,
    /// The failures of hooks that the user has been told of.
    told: Arc<Mutex<HashSet<String>>>,
}

/// A hook, and when it runs.
struct Listener {
    event: HookEvent,
    matcher: Regex,
    condition: Option<Rule>,
    hook: Hook,
}

impl Permissions {
    pub fn new(config: &Config, run_id: String) -> Self {
        let [deny, ask] = Rule::of(config);
        let mut hooks = Vec::new();
        for (event, groups) in &config.hooks {
            for group in groups {
                // Those that cannot be read are named at the start.
                let (Ok(event), Some(matcher)) = (event.parse(), group.pattern()) else {
                    continue;
                };
                hooks.extend(group.hooks.iter().map(|hook| Listener {
                    event,
                    matcher: matcher.clone(),
                    condition: hook.condition.as_deref().map(Rule::parse),
                    hook: hook.clone(),
                }));
            }
        }
        Self {
            deny: deny.into(),
            ask: ask.into(),
            hooks: hooks.into(),
            run_id,
            told: Arc::default(),
        }
    }

    /// The rule that denies a call or asks about it.
    pub fn by_rules(&self, call: &Call, workspace: &Workspace) -> Verdict {
        let applies = |rule: &&Rule| rule.applies(call, workspace);
        if let Some(rule) = self.deny.iter().find(applies) {
            let doubt = if rule.is_in_doubt(call) {
                " The command could not be parsed, so it may be one that the rule means. Write it more simply."
            } else {
                ""
            };
            Verdict::Deny(format!("The user's rule `{}` denies it.{doubt}", rule.text))
        } else if let Some(rule) = self.ask.iter().find(applies) {
            Verdict::Ask(format!("The rule `{}` asks about it", rule.text))
        } else {
            Verdict::Allow
        }
    }

    pub fn listens_to(&self, event: HookEvent) -> bool {
        self.hooks.iter().any(|it| it.event == event)
    }

    pub fn has_hooks(&self, trigger: HookTrigger) -> bool {
        self.hooks.iter().any(|it| it.matches(trigger))
    }

    /// Runs the hooks for a trigger, in order. One that fails stops nothing.
    pub async fn by_hooks(
        &self,
        trigger: HookTrigger<'_>,
        mode: WorkMode,
        workspace: &Arc<Workspace>,
        events: &EventSink,
    ) -> Vec<Verdict> {
        let mut input = trigger.input(workspace);
        input["session_id"] = self.run_id.as_str().into();
        input["permission_mode"] = if mode == WorkMode::Plan {
            "plan"
        } else {
            "default"
        }
        .into();
        let mut verdicts = Vec::new();
        for Listener {
            condition, hook, ..
        } in self.hooks.iter().filter(|it| it.matches(trigger))
        {
            let tested = condition.as_ref().zip(trigger.call());
            if tested.is_some_and(|(rule, call)| !rule.applies(call, workspace)) {
                continue;
            }
            match hook.run(trigger.event(), &input, workspace).await {
                Ok((verdict, for_user)) => {
                    verdicts.push(verdict);
                    for_user.into_iter().for_each(|text| events.notice(text));
                }
                Err(how) => {
                    let command = hook.command.as_deref().unwrap_or_default();
                    let text = format!(
                        "The hook `{command}` failed, and stops nothing: {how}\nHooks run in the sandbox, which --allow-write and its kin widen."
                    );
                    if lock(&self.told).insert(text.clone()) {
                        events.notice(text.trim());
                    }
                }
            }
        }
        verdicts
    }
}

impl Listener {
    fn matches(&self, trigger: HookTrigger) -> bool {
        self.event == trigger.event()
            && trigger.subject().is_none_or(|it| self.matcher.is_match(it))
    }
}
