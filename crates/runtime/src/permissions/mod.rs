//! What the user's rules and hooks say about the model's work.

mod call;
mod commands;
mod hooks;
mod rules;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use coppice_tools::Registry;
use coppice_workspace::{
    Workspace,
    instructions::{Personas, Skills},
};
use regex::Regex;

pub(crate) use call::RuleCall;
pub use hooks::{Hook, HookEvent, HookGroup};
pub(crate) use hooks::{HookTrigger, transcript};
pub(crate) use rules::{Rule, Target};

use crate::{Config, WorkMode, lock, protocol::EventSink};

/// What is to become of a call, a message or a stop. Each text says why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Allow,
    /// It goes ahead, and the model is told this.
    Remark(String),
    /// The call's result is to be this instead.
    Replace(String),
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

/// What a model can call here, by every name that a rule or a matcher may use.
pub(crate) struct Offered {
    tools: Vec<String>,
    skills: Vec<String>,
    personas: Vec<String>,
}

impl Offered {
    pub fn new(registry: &Registry, skills: &Skills, personas: &Personas) -> Self {
        let tools = registry.iter().filter(|tool| !tool.is_exempt());
        Self {
            tools: tools.flat_map(|tool| call::names_of(&*tool)).collect(),
            skills: skills.0.keys().cloned().collect(),
            personas: personas.0.keys().cloned().collect(),
        }
    }
}

/// A hook, and when it runs.
struct Listener {
    event: HookEvent,
    matcher: Regex,
    /// The matcher as the user wrote it.
    written: String,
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
                    written: group.matcher.clone(),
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

    pub fn is_empty(&self) -> bool {
        self.deny.is_empty() && self.ask.is_empty() && self.hooks.is_empty()
    }

    /// The rule that denies a call or asks about it.
    pub fn by_rules(&self, call: &RuleCall, workspace: &Workspace) -> Verdict {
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

    /// The rules and matchers that nothing here can fit, in words.
    pub fn idle(&self, offered: &Offered, workspace: &Workspace) -> Vec<String> {
        let conditions = self.hooks.iter().flat_map(|it| &it.condition);
        let rules = self.deny.iter().chain(&*self.ask).chain(conditions);
        let rules = rules.filter(|rule| !rule.can_apply(offered, workspace));
        let rules = Vec::from_iter(rules.map(|rule| format!("`{}`", rule.text)));
        let mut idle = Vec::new();
        if !rules.is_empty() {
            idle.push(format!(
                "the rules {}, which match no call here",
                rules.join(", ")
            ));
        }
        for Listener {
            event,
            matcher,
            written,
            ..
        } in &*self.hooks
        {
            let can_fire = match event {
                HookEvent::PreToolUse | HookEvent::PostToolUse => {
                    offered.tools.iter().any(|it| matcher.is_match(it))
                }
                HookEvent::SessionStart => {
                    ["startup", "compact"].iter().any(|it| matcher.is_match(it))
                }
                _ => true,
            };
            idle.extend(
                (!can_fire)
                    .then(|| format!("{event:?} hooks for `{written}`, which never happens here")),
            );
        }
        idle.dedup();
        idle
    }

    pub fn listens_to(&self, event: HookEvent) -> bool {
        self.hooks.iter().any(|it| it.event == event)
    }

    pub fn has_hooks(&self, trigger: HookTrigger) -> bool {
        self.hooks.iter().any(|it| it.matches(trigger))
    }

    /// Runs the hooks for a trigger, in order.
    pub async fn by_hooks(
        &self,
        trigger: HookTrigger<'_>,
        transcript: &str,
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
        for listener in self.hooks.iter().filter(|it| it.matches(trigger)) {
            let Listener {
                matcher,
                condition,
                hook,
                ..
            } = listener;
            let holds = |rule: &Rule| {
                trigger
                    .call()
                    .is_some_and(|call| rule.applies(call, workspace))
            };
            if !condition.as_ref().is_none_or(holds) {
                continue;
            }
            // A script may test for the name that its matcher has.
            if let Some(name) = trigger
                .call()
                .and_then(|it| it.names.iter().find(|it| matcher.is_match(it)))
            {
                input["tool_name"] = name.as_str().into();
            }
            let answer = hook
                .run(trigger.event(), &input, transcript, workspace)
                .await;
            let mut troubles = answer.troubles;
            troubles.retain(|text| lock(&self.told).insert(text.clone()));
            for text in answer.notices.into_iter().chain(troubles) {
                events.notice(text);
            }
            for verdict in answer.verdicts {
                // A later hook must not bring back what this one has removed.
                if let (Verdict::Replace(text), Some(call)) = (&verdict, trigger.call()) {
                    input["tool_response"] = hooks::response(call, text);
                }
                verdicts.push(verdict);
            }
        }
        verdicts
    }
}

impl Listener {
    fn matches(&self, trigger: HookTrigger) -> bool {
        let subjects = trigger.subjects();
        self.event == trigger.event()
            && (subjects.is_empty() || subjects.iter().any(|it| self.matcher.is_match(it)))
    }
}
