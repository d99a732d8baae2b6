//! A run in the Agent Trajectory Interchange Format, which Harbor reads.
//!
//! Each conversation is a trajectory. A run of one conversation is that trajectory, and any other
//! run is one whose steps only refer to its conversations.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::ControlFlow,
};

use anyhow::Context;
use coppice_context::{Call, Edit, Message, Role, ToolSpec};
use coppice_runtime::{
    ConversationId, ConversationState, RunFolder, Spend, StoredRun, Visit, provider::Usage,
    record::Record,
};
use serde_json::{Value, json};

use crate::lines;

const VERSION: &str = "ATIF-v1.8";

#[derive(Default)]
struct Trajectory {
    title: String,
    agent: Value,
    steps: Vec<Value>,
    /// The step with the latest calls, and the subagents that have ended for them.
    calling: usize,
    ended: VecDeque<ConversationId>,
    outcome: Value,
}

pub fn export(folder: &RunFolder) -> anyhow::Result<Value> {
    let mut all: BTreeMap<ConversationId, Trajectory> = BTreeMap::new();
    let tally = StoredRun::open(folder)?.walk(|Visit { record, state, .. }| {
        all.entry(state.id.clone()).or_default().add(record, state);
        Ok(ControlFlow::Continue(()))
    })?;
    let mut tops = take_children(&mut all, None, &folder.id());
    let mut root = match tops.len() {
        1 => tops.remove(0),
        _ => of_several(tops).context("this run was stopped before it began")?,
    };
    let meta = folder.meta()?;
    root["session_id"] = folder.id().into();
    root["steps"][0]["timestamp"] = meta.started.to_string().into();
    root["final_metrics"] = totals(tally.spend());
    root["extra"]["exit"] = meta.exit.into();
    root["notes"] = "The totals cover every subagent and summary. A result is given as the model first saw it, and a system step records each later edit of the context.".into();
    Ok(root)
}

/// The trajectories that `parent` started, each with its own within it.
fn take_children(
    all: &mut BTreeMap<ConversationId, Trajectory>,
    parent: Option<&ConversationId>,
    run: &str,
) -> Vec<Value> {
    let after = parent.cloned().unwrap_or_default();
    let children: Vec<_> = all
        .extract_if(after.., |id, _| id.parent().as_ref() == parent)
        .collect();
    let finish = |(id, trajectory): (ConversationId, Trajectory)| {
        json!({
            "schema_version": VERSION,
            "session_id": run,
            "trajectory_id": id,
            "agent": trajectory.agent,
            "steps": numbered(trajectory.steps),
            "extra": {"title": trajectory.title, "outcome": trajectory.outcome},
            "subagent_trajectories": take_children(all, Some(&id), run),
        })
    };
    children.into_iter().map(finish).collect()
}

fn of_several(tops: Vec<Value>) -> Option<Value> {
    let step = |top: &Value| {
        let result = json!({
            "content": top["extra"]["outcome"]["summary"],
            "subagent_trajectory_ref": [{"trajectory_id": top["trajectory_id"]}],
        });
        json!({"source": "system", "message": top["extra"]["title"], "observation": {"results": [result]}})
    };
    let mut agent = tops.first()?["agent"].clone();
    agent["tool_definitions"] = Value::Null;
    Some(json!({
        "schema_version": VERSION,
        "agent": agent,
        "steps": numbered(tops.iter().map(step).collect()),
        "subagent_trajectories": tops,
    }))
}

fn numbered(mut steps: Vec<Value>) -> Vec<Value> {
    for (step, number) in steps.iter_mut().zip(1..) {
        step["step_id"] = json!(number);
    }
    steps
}

impl Trajectory {
    fn add(&mut self, record: &Record, state: &ConversationState) {
        match record {
            Record::Opened(opening) => {
                self.title = opening.purpose.title().into();
                self.agent = agent(&state.settings.model.name, &opening.tools);
                self.steps.extend(opening.messages.iter().map(message));
            }
            Record::Reply { reply, usage, .. } => {
                let mut step = calling(&reply.text, &reply.calls, 1);
                step["model_name"] = state.settings.model.name.as_str().into();
                step["metrics"] = metrics(*usage, state);
                self.add_calls(step);
            }
            Record::Attached { calls } => self.add_calls(calling("", calls, 0)),
            Record::Joined(joined) => self.ended.push_back(joined.id.clone()),
            Record::Result(record) => {
                let result = json!({
                    "source_call_id": state.conversation().unanswered().first().map(|call| &call.id),
                    "content": record.result.text,
                    "subagent_trajectory_ref": self.ended.pop_front().map(|id| json!([{"trajectory_id": id}])),
                    "extra": {"id": record.result.id.to_string(), "failed": record.result.info.failed},
                });
                let results = self
                    .steps
                    .get_mut(self.calling)
                    .and_then(|step| step["observation"]["results"].as_array_mut());
                results
                    .into_iter()
                    .for_each(|results| results.push(result.clone()));
            }
            Record::Edit { edit, .. } => self.steps.extend(context_edit(edit)),
            Record::Summary {
                edit: Some(edit),
                usage,
                ..
            } => {
                // The format allows metrics only on the model's own steps.
                self.steps.extend(context_edit(edit).map(|mut step| {
                    step["extra"]["metrics"] = metrics(*usage, state);
                    step
                }));
            }
            Record::Rebriefed { system, .. } => self.steps.push(message(system)),
            Record::Check {
                command,
                failure: None,
                ..
            } => {
                self.steps.push(
                    json!({"source": "system", "message": format!("The check passed: {command}")}),
                );
            }
            Record::Closed(closing) => {
                self.outcome =
                    json!({"status": closing.outcome.status, "summary": closing.outcome.summary});
            }
            other => self.steps.extend(other.message().map(message)),
        }
    }

    fn add_calls(&mut self, step: Value) {
        self.calling = self.steps.len();
        self.steps.push(step);
    }
}

fn agent(model: &str, tools: &[ToolSpec]) -> Value {
    let tools: Vec<_> = tools
        .iter()
        .map(|tool| json!({"type": "function", "function": tool}))
        .collect();
    json!({"name": "coppice", "version": env!("CARGO_PKG_VERSION"), "model_name": model, "tool_definitions": tools})
}

fn message(message: &Message) -> Value {
    let source = if message.role == Role::User {
        "user"
    } else {
        "system"
    };
    json!({"source": source, "message": message.text})
}

fn calling(text: &str, calls: &[Call], requests: usize) -> Value {
    let call = |call: &Call| {
        let parsed = serde_json::from_str(&call.arguments)
            .ok()
            .filter(Value::is_object);
        let arguments = parsed.unwrap_or_else(|| json!({"unparsed": call.arguments}));
        json!({"tool_call_id": call.id, "function_name": call.name, "arguments": arguments})
    };
    let mut step = json!({"source": "agent", "message": text, "llm_call_count": requests});
    if !calls.is_empty() {
        step["tool_calls"] = calls.iter().map(call).collect();
        step["observation"] = json!({"results": []});
    }
    step
}

/// No edit of ours replaces the whole context, which the boundary `replace` would mean.
fn context_edit(edit: &Edit) -> Option<Value> {
    let mut step =
        json!({"source": "system", "message": lines::edit(edit)?, "extra": {"edit": edit}});
    match edit {
        Edit::Pin { .. } | Edit::Release { .. } | Edit::Ceiling { .. } => {}
        Edit::Summarize { text, .. } => {
            step["extra"]["context_management"] =
                json!({"type": "compaction", "boundary": "truncate"});
            step["observation"] = json!({"results": [{"content": text}]});
        }
        _ => {
            step["extra"]["context_management"] = json!({"type": "pruning", "boundary": "truncate"})
        }
    }
    Some(step)
}

fn metrics(usage: Option<Usage>, state: &ConversationState) -> Value {
    let of = |usage: Usage| {
        json!({
            "prompt_tokens": usage.input,
            "cached_tokens": usage.cache_read,
            "completion_tokens": usage.output,
            "cost_usd": state.settings.model.prices.map(|prices| prices.cost(usage)),
            "extra": {"cache_creation_input_tokens": usage.cache_write},
        })
    };
    usage.map_or(Value::Null, of)
}

fn totals(spend: Spend) -> Value {
    json!({
        "total_prompt_tokens": spend.usage.input,
        "total_cached_tokens": spend.usage.cache_read,
        "total_completion_tokens": spend.usage.output,
        "total_cost_usd": spend.cost,
        "extra": {"requests": spend.steps},
    })
}
