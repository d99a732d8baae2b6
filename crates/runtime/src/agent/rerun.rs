//! Plays a run's recorded calls against the real tools, and finds the first output that differs.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_context::ResultId;
use coppice_journal::{ConversationId, Meta, RunFolder};
use coppice_tools::{Check, Commit, Effects, OutputBudget, ToolState, schema};
use coppice_workspace::{Git, instructions::Skills};
use regex::Regex;
use serde_json::json;

use super::Agent;
use crate::{
    Result, StoredRun, UsageError, Visit,
    dispatch::{Authority, Dispatcher, Invocation, tool_state},
    error::{IoContext, invalid},
    prompt,
    record::Record,
    state::without_varying,
};

/// A commit that is made again has another time, and so another name.
static COMMITS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b[0-9a-f]{7,40}\b|(?m)^Date: .*").expect("a valid built-in pattern")
});

/// How far a rerun agreed with its run.
pub struct RerunOutcome {
    /// How many outputs were the same.
    pub agreed: usize,
    /// The first that was not.
    pub difference: Option<RerunDifference>,
}

/// An output that differs from the recorded one.
pub struct RerunDifference {
    /// Its id.
    pub id: ResultId,
    /// Its call, in a few words.
    pub label: String,
    /// What the run got, without timings and temporary paths.
    pub recorded: String,
    /// What the call gives now, in the same form.
    pub now: String,
    /// An earlier call was interrupted. It is not played, so whatever it had done is missing.
    pub follows_interruption: bool,
    /// Where the files are, as that call left them.
    pub folder: PathBuf,
}

/// What a record asks of a rerun.
enum Replayed {
    Call {
        invocation: Invocation,
        authority: Authority,
        budget: OutputBudget,
    },
    Commit {
        invocation: Invocation,
        budget: OutputBudget,
    },
    Reply,
    Interruption,
    End,
}

impl Agent {
    /// Plays a run's calls in a scratch clone at its starting commit, with no model. The settings
    /// are this agent's: a downloaded run does not get to choose its sandbox.
    pub async fn rerun(&self, folder: &RunFolder) -> Result<RerunOutcome> {
        let meta = folder.meta()?;
        let scratch = tempfile::Builder::new()
            .prefix("coppice-rerun-")
            .tempdir()
            .about("a temporary folder")?;
        let dispatcher = self.check_out(folder, &meta, scratch.path()).await?;
        let mut steps = Vec::new();
        let mut has_worktrees = false;
        StoredRun::open(folder)?.walk(|visit| {
            has_worktrees |= !visit.state.purpose.site().is_checkout();
            steps.extend(replayed(&visit, &dispatcher).map(|step| (visit.state.id.clone(), step)));
            Ok(ControlFlow::Continue(()))
        })?;
        if has_worktrees {
            return Err(UsageError::RanSideBySide.into());
        }

        let mut states: BTreeMap<ConversationId, ToolState> = BTreeMap::new();
        let mut agreed = 0;
        let mut follows_interruption = false;
        for (conversation, step) in steps {
            let state = states
                .entry(conversation.clone())
                .or_insert_with(|| tool_state(folder));
            match step {
                Replayed::Reply => state.replied(),
                Replayed::Interruption => follows_interruption = true,
                Replayed::End => drop(states.remove(&conversation)),
                // If this fails, a later output shows it.
                Replayed::Commit { invocation, budget } => drop(
                    dispatcher
                        .run(&invocation, Authority::Model, state, budget)
                        .await?,
                ),
                Replayed::Call {
                    invocation,
                    authority,
                    budget,
                } => {
                    let output = dispatcher
                        .run(&invocation, authority, state, budget)
                        .await?;
                    let label = schema::label(invocation.call());
                    let recorded = folder
                        .stored(&budget.id.to_string())
                        .and_then(|path| std::fs::read_to_string(path).ok());
                    let recorded =
                        comparable(&recorded.unwrap_or_default(), &meta.workspace, &label);
                    let now = comparable(
                        output.full.as_ref().unwrap_or(&output.text),
                        &dispatcher.workspace.root,
                        &label,
                    );
                    if recorded != now {
                        let difference = RerunDifference {
                            id: budget.id,
                            label,
                            recorded,
                            now,
                            follows_interruption,
                            folder: scratch.keep(),
                        };
                        return Ok(RerunOutcome {
                            agreed,
                            difference: Some(difference),
                        });
                    }
                    agreed += 1;
                }
            }
        }
        Ok(RerunOutcome {
            agreed,
            difference: None,
        })
    }

    /// Sets up the files that the run began with in `scratch`, and the tools to work on them.
    async fn check_out(
        &self,
        folder: &RunFolder,
        meta: &Meta,
        scratch: &Path,
    ) -> Result<Dispatcher> {
        let commit = meta.commit.as_ref().ok_or(UsageError::NoStartingCommit)?;
        let is_here =
            self.is_folder_given || !self.places.runs().owns(folder) || !meta.workspace.is_dir();
        let source = if is_here {
            self.root()
        } else {
            &meta.workspace
        };
        // The files that are read are this workspace's, and not the clone's.
        self.config()?;
        let workspace_at = |folder: &Path| {
            let agent = Self {
                folder: super::working_folder(folder)?,
                ..self.clone()
            };
            let mut workspace = agent.unattended_workspace(None)?;
            // The clone shares its objects.
            workspace.policy = workspace
                .policy
                .widened(&coppice_sandbox::Grant::Read(source.into()));
            Ok::<_, crate::Error>(workspace)
        };
        let patch = std::fs::read(folder.path().join("start.patch")).unwrap_or_default();
        let mut empty = workspace_at(scratch)?;
        empty.policy = empty.policy.without_rules();
        let checked_out = Git(&empty)
            .check_out(source, commit, meta.branch.as_deref(), &patch)
            .await;
        checked_out.or_else(|printed| {
            invalid(format!(
                "commit {commit} of {} could not be set up: {printed}",
                source.display()
            ))
        })?;
        let workspace = workspace_at(&scratch.join(&meta.subfolder))?;
        if !workspace.folder.starts_with(&empty.folder) {
            return invalid("the run's working folder is outside its repository");
        }
        let registry = self.registry(&Skills::find(&workspace));
        Ok(Dispatcher::new(workspace.into(), registry))
    }
}

fn replayed(visit: &Visit, dispatcher: &Dispatcher) -> Option<Replayed> {
    let state = visit.state;
    let authority = if state.is_planning {
        Authority::ReadOnly
    } else {
        Authority::of(&state.purpose)
    };
    let budget = |id| OutputBudget {
        id,
        ..state.budget(0)
    };
    Some(match visit.record {
        Record::Reply { .. } => Replayed::Reply,
        Record::Closed(_) => Replayed::End,
        Record::Commit {
            message,
            paths,
            failure: None,
            ..
        } if !paths.is_empty() => Replayed::Commit {
            invocation: Invocation::internal(Commit, json!({"message": message, "paths": paths})),
            budget: state.budget(0),
        },
        Record::Check { command, kept, .. } => Replayed::Call {
            invocation: Invocation::internal(Check, json!({"command": command})),
            authority,
            budget: budget(*kept),
        },
        Record::Result(record) if record.result.text.ends_with(prompt!("interrupted")) => {
            Replayed::Interruption
        }
        Record::Result(record) => {
            // An MCP server's tools are not found, since it is not started here.
            let invocation = dispatcher
                .resolve(state.conversation().unanswered().first()?, &state.tools)
                .ok()?;
            let reads_the_run = matches!(
                invocation.tool.effects(),
                Effects::Delegates | Effects::Asks | Effects::Reports
            ) || record.result.info.kind == coppice_context::Kind::Recall;
            if reads_the_run || record.effect == Some(crate::record::Effect::Refused) {
                return None;
            }
            Replayed::Call {
                invocation,
                authority,
                budget: budget(record.result.id),
            }
        }
        _ => return None,
    })
}

/// An output without what may differ between two runs of one call.
fn comparable(output: &str, root: &Path, label: &str) -> String {
    let text = without_varying(&output.replace(&*root.to_string_lossy(), "."));
    if label.contains("git ") {
        COMMITS.replace_all(&text, "<commit>").into()
    } else {
        text
    }
}
