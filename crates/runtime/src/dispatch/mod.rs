//! The one place that every call passes: the model's, the user's, checks, commits and reruns.

mod consent;
mod person;

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use coppice_context::{Call, ToolSpec};
use coppice_journal::{Heartbeat, RunFolder};
use coppice_sandbox::Grant;
use coppice_tools::{
    ChangesBy, DynTool, Effects, LoadTools, Normalized, Output, OutputBudget, Registry, Tool,
    ToolState, schema,
};
use coppice_workspace::{Masked, Workspace};

pub(crate) use person::Person;

use crate::{
    Event, PermissionRequest, Result,
    permissions::Permissions,
    protocol::EventSink,
    record::Purpose,
    tracker::{SharedTracker, track},
};

/// Runs calls within the limits.
pub(crate) struct Dispatcher {
    pub workspace: Arc<Workspace>,
    pub registry: Registry,
    /// Without one, changes are not followed.
    pub tracker: Option<SharedTracker>,
    pub heartbeat: Option<Heartbeat>,
    /// With nobody there, every denial stands.
    pub person: Option<Person>,
    pub permissions: Permissions,
    pub events: EventSink,
    /// Where the commands of a subagent that only reads run, from the first of them on.
    read_only: OnceLock<io::Result<Arc<Workspace>>>,
}

/// A call whose tool is known, with its arguments as that takes them.
pub(crate) struct Invocation {
    pub tool: Arc<dyn DynTool>,
    pub normalized: Normalized,
    /// The conversation so far, if hooks may want to read it.
    pub transcript: Arc<str>,
}

impl Invocation {
    /// A call that the runtime makes itself, of a tool that no model is offered.
    pub fn internal<T: Tool>(tool: T, arguments: serde_json::Value) -> Self {
        let call = Call {
            id: String::new(),
            name: T::NAME.into(),
            arguments: arguments.to_string(),
        };
        Self {
            tool: coppice_tools::erase(tool),
            normalized: Normalized {
                call,
                ignored: Vec::new(),
            },
            transcript: Arc::default(),
        }
    }

    pub fn call(&self) -> &Call {
        &self.normalized.call
    }

    fn may_change_files(&self) -> bool {
        matches!(self.tool.effects(), Effects::Writes | Effects::RunsCommands)
    }

    /// What an approval is shown and kept for: a command in full, since every line of it would run.
    fn subject(&self) -> String {
        self.command().unwrap_or_else(|| schema::label(self.call()))
    }

    fn command(&self) -> Option<String> {
        let arguments: serde_json::Value = serde_json::from_str(&self.call().arguments).ok()?;
        let command = arguments["command"].as_str()?;
        (self.tool.changes_by() == ChangesBy::Commands).then(|| command.into())
    }
}

/// On whose behalf a call runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Authority {
    /// A subagent that must change nothing. No approval widens this.
    ReadOnly,
    /// The model, within the sandbox.
    Model,
    /// The user, who is not confined.
    User,
}

impl Authority {
    /// What the model of a conversation with this purpose has.
    pub fn of(purpose: &Purpose) -> Self {
        if purpose.only_reads() {
            Self::ReadOnly
        } else {
            Self::Model
        }
    }
}

/// The tools' state for a new conversation, which recalls from this run's folder.
pub(crate) fn tool_state(folder: &RunFolder) -> ToolState {
    let folder = folder.clone();
    ToolState::new(Arc::new(move |name| folder.stored(name)))
}

impl Dispatcher {
    pub fn new(workspace: Arc<Workspace>, registry: Registry) -> Self {
        Self {
            workspace,
            registry,
            tracker: None,
            heartbeat: None,
            person: None,
            permissions: Permissions::default(),
            events: EventSink::default(),
            read_only: OnceLock::new(),
        }
    }

    /// Finds a call's tool among those that were `offered`. The error tells the model what is
    /// wrong.
    pub fn resolve(
        &self,
        call: &Call,
        offered: &[ToolSpec],
    ) -> std::result::Result<Invocation, String> {
        // An MCP tool can be called before its description has been loaded.
        let is_listed = |name: &str| name == LoadTools::NAME && call.name.starts_with("mcp__");
        if !offered
            .iter()
            .any(|tool| tool.name == call.name || is_listed(&tool.name))
        {
            return Err(schema::unknown_tool(&call.name, offered));
        }
        let tool = self.registry.get(&call.name);
        let tool = tool.ok_or_else(|| format!("The server of `{}` is not running.", call.name))?;
        Ok(Invocation {
            normalized: tool.normalize(call)?,
            tool,
            transcript: Arc::default(),
        })
    }

    /// Runs a call: tracking, sandbox, approval, masking. Dropping the future stops it.
    pub async fn run(
        &self,
        invocation: &Invocation,
        authority: Authority,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Result<Masked<Output>> {
        let mut output = self
            .run_if_permitted(invocation, authority, state, budget)
            .await?;
        if output.info.label.is_empty() {
            output.info.label = schema::label(invocation.call());
        }
        if let Some(notice) = invocation.normalized.notice() {
            output.add_remark(&notice);
        }
        Ok(state.mask(
            &self.workspace,
            &*invocation.tool,
            invocation.call(),
            output,
        ))
    }

    async fn run_with_approvals(
        &self,
        invocation: &Invocation,
        mut grants: Vec<Grant>,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Result<Output> {
        if let Some(person) = &self.person {
            let standing = person.standing_grants(&invocation.subject()).into_iter();
            grants.extend(standing.filter(|grant| *grant != Grant::Call));
        }
        loop {
            let workspace = self.workspace.widened(&grants);
            let output = self
                .run_tracked(invocation, workspace, state, budget)
                .await?;
            let denial = output
                .denial
                .clone()
                .filter(|denial| !grants.contains(&denial.grant));
            let Some(denial) = denial else {
                return Ok(output);
            };
            let request = PermissionRequest {
                call: budget.id,
                subject: invocation.subject(),
                denial,
                preview: None,
            };
            match self.ask_permission(request).await {
                Some(grant) => grants.push(grant),
                None => return Ok(output),
            }
        }
    }

    /// Runs a call so that its changes to files are known to be its own.
    async fn run_tracked(
        &self,
        invocation: &Invocation,
        workspace: Arc<Workspace>,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Result<Output> {
        let tracker = self
            .tracker
            .as_ref()
            .filter(|_| invocation.may_change_files());
        let work = self.run_once(invocation, workspace.clone(), state, budget);
        let (mut output, put_back) =
            track(tracker, invocation.tool.changes_by(), &workspace, work).await?;
        if let Some(notice) = put_back {
            output.add_remark(&notice);
        }
        Ok(output)
    }

    async fn run_read_only(
        &self,
        invocation: &Invocation,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Output {
        let workspace = match self
            .read_only
            .get_or_init(|| self.workspace.read_only().map(Arc::new))
        {
            Ok(workspace) => workspace.clone(),
            Err(problem) => {
                return Output::failure(format!(
                    "Not run: no sandbox can keep it from changing files ({problem})."
                ));
            }
        };
        let mut output = self.run_once(invocation, workspace, state, budget).await;
        // No flag would allow a reader more.
        output.denial = None;
        let is_notice = |line: &&str| line.starts_with(coppice_sandbox::Denial::NOTICE_START);
        if let Some(notice) = output.text.lines().rfind(is_notice) {
            let plain = "[your commands can only read, and have no network]";
            output.text = output.text.replace(notice, plain);
        }
        output
    }

    async fn run_once(
        &self,
        invocation: &Invocation,
        workspace: Arc<Workspace>,
        state: &ToolState,
        budget: OutputBudget,
    ) -> Output {
        const BEAT: Duration = Duration::from_millis(50);
        let context = state.context(workspace, budget);
        let mut work = invocation.tool.call(invocation.call(), &context);
        let Some(heartbeat) = &self.heartbeat else {
            return work.await.unwrap_or_else(|failure| *failure);
        };
        // After a kill, the last beat tells this call's changes from those that a person made
        // later.
        let mut shown = String::new();
        loop {
            heartbeat.beat(6 * BEAT);
            if let Ok(outcome) = tokio::time::timeout(BEAT, &mut work).await {
                heartbeat.beat(Duration::ZERO);
                return outcome.unwrap_or_else(|failure| *failure);
            }
            if self.person.is_some() && invocation.tool.changes_by() == ChangesBy::Commands {
                let tail = state.recent_output(&self.workspace, invocation.call());
                if tail != shown {
                    shown.clone_from(&tail);
                    self.events.send(Event::Printed {
                        id: budget.id,
                        tail,
                    });
                }
            }
        }
    }
}
