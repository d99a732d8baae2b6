//! Plays a run's recorded calls against the real tools, and finds the first output that differs.

mod worktrees;

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_context::ResultId;
use coppice_journal::{ConversationId, Meta, RunFolder};
use coppice_plan::{Assignment, PhaseId, Site};
use coppice_sandbox::Grant;
use coppice_tools::{Check, Commit, Effects, OutputBudget, ToolState, schema};
use coppice_workspace::{Git, instructions::Skills, snapshot::Snapshots};
use regex::Regex;
use serde_json::json;

use self::worktrees::{Worktrees, follow_changes};
use super::Agent;
use crate::{
    Error, Result, StoredRun, UsageError, Visit,
    dispatch::{Authority, Dispatcher, Invocation, tool_state},
    error::{IoContext, invalid},
    record::{Effect, Record, ResultRecord},
    state::without_varying,
    tracker::undo_phase,
};

/// A run that began with no uncommitted changes lacks this file.
const START_PATCH: &str = "start.patch";

/// A commit that is made again has another time, and so another name.
static COMMITS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b[0-9a-f]{7,40}\b|(?m)^Date: .*").expect("a valid built-in pattern")
});

/// The roots of the run's own worktrees.
static WORKTREES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(/[^/\s]+)+/worktrees/[0-9a-f]{12}-[0-9]+/tree").expect("a valid built-in pattern")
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
        /// The hash of the stored output. A check's record has none.
        hash: Option<String>,
    },
    Commit {
        invocation: Invocation,
        budget: OutputBudget,
    },
    /// The subagent of the phase with this title begins.
    Start(String),
    /// From here on, the conversation works in the worktree of this assignment.
    Enter(Assignment),
    Merge(PhaseId),
    StartOver(String),
    Reply,
    Interruption,
    End,
}

impl RerunOutcome {
    /// Plays a run's calls in a scratch clone at its starting commit, with no model. The settings
    /// are the agent's: a downloaded run does not get to choose its sandbox.
    pub async fn of(agent: &Agent, folder: &RunFolder) -> Result<Self> {
        let meta = folder.meta()?;
        let scratch = tempfile::Builder::new()
            .prefix("coppice-rerun-")
            .tempdir()
            .about("a temporary folder")?;
        let mut dispatcher = check_out(agent, folder, &meta, scratch.path()).await?;
        let mut replays = Vec::new();
        StoredRun::open(folder)?.walk(|visit| {
            let entered = entered(&visit).map(Replayed::Enter);
            let steps = entered.into_iter().chain(replayed(&visit, &dispatcher));
            replays.extend(steps.map(|replay| (visit.state.id.clone(), replay)));
            Ok(ControlFlow::Continue(()))
        })?;

        // To put a phase's files back takes a history of their changes.
        let history = tempfile::tempdir().about("a temporary folder")?;
        let history_path = history.path().canonicalize().about("a temporary folder")?;
        let snapshots = Snapshots::new(&dispatcher.workspace.root, &history_path, Vec::new());
        let mut worktrees = Worktrees {
            agent: Agent {
                folder: dispatcher.workspace.folder.clone(),
                ..agent.clone()
            },
            run: folder,
            source: source_of(agent, folder, &meta).into(),
            checkout: snapshots.store.clone(),
            folder: history_path,
            dispatchers: BTreeMap::new(),
        };
        if replays
            .iter()
            .any(|(_, it)| matches!(it, Replayed::StartOver(_)))
        {
            follow_changes(&mut dispatcher, snapshots, folder)?;
        }
        let checkout = dispatcher;

        let mut states: BTreeMap<ConversationId, ToolState> = BTreeMap::new();
        let mut agreed = 0;
        let mut follows_interruption = false;
        for (conversation, replay) in replays {
            let state = states
                .entry(conversation.clone())
                .or_insert_with(|| tool_state(folder));
            if let Replayed::Enter(assignment) = &replay {
                worktrees.enter(&conversation, assignment)?;
            }
            let dispatcher = worktrees.of(&conversation).unwrap_or(&checkout);
            match replay {
                Replayed::Enter(_) => {}
                Replayed::Merge(phase) => {
                    let merged = worktrees
                        .worktree(phase)
                        .merge_into(&checkout.workspace, || true);
                    merged.about("a merge")?;
                }
                Replayed::Start(title) => {
                    if let Some(tracker) = &dispatcher.tracker {
                        let mut tracker = tracker.lock().await;
                        tracker.end().await;
                        tracker.recorder.begin(title);
                    }
                }
                Replayed::StartOver(title) => {
                    if let Some(tracker) = &dispatcher.tracker {
                        undo_phase(tracker, title).await?;
                    }
                    state.forget_all();
                }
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
                    hash,
                } => {
                    let recorded = recorded_output(folder, budget.id, hash)?;
                    let output = dispatcher
                        .run(&invocation, authority, state, budget)
                        .await?;
                    let label = schema::label(invocation.call());
                    let recorded = comparable(&recorded, &meta.workspace, &label);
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
                            folder: if dispatcher.workspace.checkout.is_some() {
                                let _ = (scratch.keep(), history.keep());
                                dispatcher.workspace.root.clone()
                            } else {
                                scratch.keep()
                            },
                        };
                        return Ok(Self {
                            agreed,
                            difference: Some(difference),
                        });
                    }
                    agreed += 1;
                }
            }
        }
        Ok(Self {
            agreed,
            difference: None,
        })
    }
}

/// The repository that the run's commit is taken from.
fn source_of<'a>(agent: &'a Agent, folder: &RunFolder, meta: &'a Meta) -> &'a Path {
    let is_here =
        agent.is_folder_given || !agent.places.runs().owns(folder) || !meta.workspace.is_dir();
    if is_here {
        agent.root()
    } else {
        &meta.workspace
    }
}

/// Sets up the files that the run began with in `scratch`, and the tools to work on them.
async fn check_out(
    agent: &Agent,
    folder: &RunFolder,
    meta: &Meta,
    scratch: &Path,
) -> Result<Dispatcher> {
    let commit = meta.commit.as_ref().ok_or(UsageError::NoStartingCommit)?;
    let source = source_of(agent, folder, meta);
    // The files that are read are this workspace's, and not the clone's.
    agent.config()?;
    let workspace_at = |folder: &Path| {
        let there = Agent {
            folder: super::working_folder(folder)?,
            ..agent.clone()
        };
        let mut workspace = there.unattended_workspace(None)?;
        // The clone shares its objects.
        workspace.policy = workspace.policy.widened(&Grant::Read(source.into()));
        Ok::<_, Error>(workspace)
    };
    let patch = folder.read(START_PATCH)?.unwrap_or_default();
    let mut empty = workspace_at(scratch)?;
    empty.policy = empty.policy.without_rules();
    let checked_out = Git(&empty)
        .check_out(source, commit, meta.branch.as_deref(), &patch)
        .await;
    checked_out.or_else(|printed| {
        let changes = if patch.is_empty() {
            String::new()
        } else {
            format!(" with {}", folder.path().join(START_PATCH).display())
        };
        invalid(format!(
            "commit {commit} of {} could not be set up{changes}: {printed}",
            source.display()
        ))
    })?;
    let workspace = workspace_at(&scratch.join(&meta.subfolder))?;
    if !workspace.folder.starts_with(&empty.folder) {
        return invalid("the run's working folder is outside its repository");
    }
    let registry = agent.registry(&Skills::find(&workspace));
    Ok(Dispatcher::new(workspace.into(), registry))
}

/// The assignment whose worktree a conversation begins to work in with this record.
fn entered(visit: &Visit) -> Option<Assignment> {
    let assignment = &visit.state.purpose.phase()?.assignment;
    let begins = match visit.record {
        Record::Opened(_) => assignment.site == Site::Worktree && assignment.follows.is_none(),
        record => matches!(record, Record::Begun { .. }),
    };
    begins.then(|| assignment.clone())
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
        Record::Merged { .. } => Replayed::Merge(state.purpose.phase()?.assignment.id),
        Record::Opened(_) | Record::Begun { .. } if state.purpose.phase().is_some() => {
            Replayed::Start(state.purpose.title().into())
        }
        Record::StartedOver { changed, .. } if !changed.is_empty() => {
            Replayed::StartOver(state.purpose.title().into())
        }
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
            hash: None,
        },
        Record::Result(record) if was_interrupted(record) => Replayed::Interruption,
        Record::Result(record) => {
            // An MCP server's tools are not found, since it is not started here.
            let invocation = dispatcher
                .resolve(state.conversation().unanswered().first()?, &state.tools)
                .ok()?;
            let effects = invocation.tool.effects();
            let reads_the_run = matches!(effects, Effects::Delegates | Effects::Asks)
                || effects.is_only_logged()
                || record.result.info.kind == coppice_context::Kind::Recall;
            if reads_the_run || record.effect == Some(Effect::Refused) {
                return None;
            }
            Replayed::Call {
                invocation,
                authority,
                budget: budget(record.result.id),
                hash: Some(record.stored.clone()),
            }
        }
        _ => return None,
    })
}

fn was_interrupted(record: &ResultRecord) -> bool {
    /// Logs from before `is_interrupted` mark an interruption only by this ending. It is part of
    /// their format, and does not follow the prompt.
    const EARLIER_MARK: &str = "Interrupted: this call may have run in full, in part or not at all. Check its effect before you repeat it.";
    let result = &record.result;
    let has_earlier_mark = || result.info.failed && result.text.ends_with(EARLIER_MARK);
    record.is_interrupted.unwrap_or_else(has_earlier_mark)
}

/// A damaged output is an error, or it would be reported as a difference.
fn recorded_output(folder: &RunFolder, id: ResultId, hash: Option<String>) -> Result<String> {
    let altered = || Error::Altered(folder.output_path(id).display().to_string());
    let path = folder.stored(&id.to_string()).ok_or_else(altered)?;
    let text = std::fs::read_to_string(&path).about(path.display())?;
    let is_whole = hash.is_none_or(|hash| hash == crate::hash(&text));
    is_whole.then_some(text).ok_or_else(altered)
}

/// An output without what may differ between two runs of one call.
fn comparable(output: &str, root: &Path, label: &str) -> String {
    let output = output.replace(&*root.to_string_lossy(), ".");
    let text = without_varying(&WORKTREES.replace_all(&output, "."));
    if label.contains("git ") {
        COMMITS.replace_all(&text, "<commit>").into()
    } else {
        text
    }
}
