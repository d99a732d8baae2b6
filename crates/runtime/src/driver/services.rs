//! Everything from outside that the conversations of one workspace share.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use coppice_context::{Message, ToolSpec};
use coppice_tools::{LoadTools, Servers};
use coppice_workspace::{
    Access, Git, GitStatus, Workspace,
    instructions::{self, Persona, Personas, Skills},
};

use super::{Budget, Models, meter::Meter};
use crate::{
    Result, WorkMode,
    agent::SavedRun,
    briefing::{Surroundings, user_words},
    dispatch::Dispatcher,
    lock,
    logs::MaskedFolder,
    protocol::EventSink,
    record::{Inheritance, Opening, Purpose, Settings},
    tracker::SharedTracker,
};

pub(crate) struct Services {
    pub workspace: Arc<Workspace>,
    pub skills: Skills,
    pub personas: Personas,
    pub servers: Servers,
    /// Each MCP server's name, and what it wants the model to know.
    pub server_instructions: Vec<(String, String)>,
    /// Where the user's own `AGENTS.md` may be.
    pub user_folder: PathBuf,
    pub folder: MaskedFolder,
    pub dispatcher: Dispatcher,
    pub tracker: SharedTracker,
    pub events: EventSink,
    pub models: Arc<Mutex<Models>>,
    pub budget: Budget,
    pub meter: Arc<Mutex<Meter>>,
    /// What the user has typed during the turn in hand, each message with its attachments.
    pub steering: Mutex<VecDeque<(String, Vec<String>)>>,
    /// The state of git's HEAD when it was last looked at, and the branch then.
    pub branch: Mutex<Option<(Vec<u8>, Option<String>)>>,
}

impl Services {
    pub fn settings(&self, purpose: &Purpose) -> Settings {
        lock(&self.models).of(purpose).settings.clone()
    }

    /// Changes the mode, also for a later process that goes on with the run.
    pub fn set_mode(&self, mode: WorkMode) -> Result<()> {
        let Some(person) = self
            .dispatcher
            .person
            .as_ref()
            .filter(|it| it.mode() != mode)
        else {
            return Ok(());
        };
        person.set_mode(mode);
        SavedRun::change(&self.folder, |saved| saved.config.mode = Some(mode))
    }

    /// `loaded` names the MCP tools that its model has asked for.
    pub fn tools_for(&self, purpose: &Purpose, loaded: &[String]) -> Vec<ToolSpec> {
        let allowed = self
            .dispatcher
            .registry
            .iter()
            .filter(|tool| purpose.allows(tool.effects()));
        let all = allowed.map(|tool| tool.spec().clone()).collect();
        LoadTools::offer(all, loaded, self.settings(purpose).policy.window)
    }

    /// Whether a subagent of this kind gets the tool with this name.
    pub fn is_given_to(&self, persona: &Persona, name: &str) -> bool {
        let tool = self.dispatcher.registry.get(name);
        tool.is_some_and(|tool| tool.is_exempt() || persona.allows(tool.rule_name()))
    }

    pub async fn surroundings(&self) -> Surroundings {
        let workspace = &self.workspace;
        let own = instructions::of_user(&self.user_folder)
            .map(|text| ("the user's AGENTS.md".to_owned(), text));
        let mut found = Vec::new();
        for (name, text) in own
            .into_iter()
            .chain(instructions::above(workspace))
            .chain(instructions::on_the_way_to(workspace, &workspace.folder))
            .chain(instructions::rules_for(workspace, &[]))
        {
            match text {
                Ok(text) => found.push((name, text)),
                Err(problem) => self
                    .events
                    .notice(format!("Instructions were not read: {problem}")),
            }
        }
        let head = Git(workspace).head_state();
        let git = self.git_status().await;
        *lock(&self.branch) = Some((head, git.as_ref().map(|git| git.branch.clone())));
        let subfolder = workspace.folder.strip_prefix(&workspace.root);
        let protected = workspace
            .policy
            .command_rules(Access::Write)
            .filter(|rule| !rule.asks);
        Surroundings {
            instructions: found,
            server_instructions: self.server_instructions.clone(),
            skills: self
                .skills
                .0
                .iter()
                .map(|(name, skill)| (name.clone(), skill.description.clone()))
                .collect(),
            personas: self
                .personas
                .0
                .iter()
                .map(|(name, it)| (name.clone(), it.description.clone()))
                .collect(),
            is_repository: Git(workspace).is_repository(),
            git,
            subfolder: subfolder
                .map(|path| path.to_string_lossy().into())
                .unwrap_or_default(),
            sandbox: workspace.policy.limits().level,
            network: workspace.policy.limits().network.clone(),
            protected: protected
                .flat_map(|rule| rule.globs.patterns.clone())
                .collect(),
            masked: workspace.policy.unreadable_globs(),
            virtual_environment: workspace.virtual_environment(),
        }
    }

    /// The first record of a conversation. `briefing` follows the system prompt.
    pub fn opening(
        &self,
        purpose: Purpose,
        place: &Surroundings,
        briefing: Vec<Message>,
        inherited: Inheritance,
    ) -> Opening {
        let settings = self.settings(&purpose);
        let mut messages = vec![place.system(&purpose)];
        if purpose.phase().is_some() || purpose.judges() {
            messages.extend(user_words(&inherited.said, &settings.policy));
        }
        messages.extend(briefing);
        Opening {
            tools: self.tools_for(&purpose, &[]),
            purpose,
            settings,
            inherited,
            messages,
            instructions: place
                .instructions
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
            branch: place.git.as_ref().map(|git| git.branch.clone()),
            handoff: None,
        }
    }

    /// What git says of the checkout, in a repository. If git fails, the user is told why.
    pub async fn git_status(&self) -> Option<GitStatus> {
        let git = Git(&self.workspace);
        git.is_repository().then_some(())?;
        let tell = |error: &std::io::Error| self.events.notice(error.to_string());
        git.status().await.inspect_err(tell).ok()
    }

    /// The git branch now. Git is asked only if its HEAD has moved.
    pub async fn current_branch(&self) -> Option<String> {
        let git = Git(&self.workspace);
        let head = git.head_state();
        let known = lock(&self.branch).clone();
        if let Some((_, branch)) = known.filter(|(known, _)| *known == head) {
            return branch;
        }
        let branch = self.git_status().await.map(|status| status.branch);
        *lock(&self.branch) = Some((head, branch.clone()));
        branch
    }
}
