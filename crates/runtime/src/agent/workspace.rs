//! From settings to a workspace with its limits.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use coppice_journal::RunFolder;
use coppice_plan::PhaseId;
use coppice_sandbox::{Level, Limits, Network};
use coppice_tools::Registry;
use coppice_workspace::{
    Workspace, Worktree,
    instructions::{Skills, claude_home},
    is_secret_name,
    snapshot::Snapshots,
    tree::TreeStore,
};

use super::Agent;
use crate::{
    Result, UsageError, Warning,
    error::IoContext,
    permissions::{Permissions, RuleCall, Verdict},
};

impl Agent {
    /// Whether writing in the workspace would mean writing all over the home folder, and the user
    /// has not allowed that. An unattended run refuses it; before a conversation, a front end must
    /// ask.
    pub fn needs_consent(&self) -> Result<bool> {
        let config = self.config()?;
        let home = std::env::home_dir()
            .and_then(|home| home.canonicalize().ok())
            .unwrap_or("/".into());
        let holds_root = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|path| self.root().starts_with(path))
        };
        let is_allowed = config.allow_write.iter().any(|path| holds_root(path));
        Ok(config.sandbox.unwrap_or_default() == Level::Workspace
            && home.starts_with(self.root())
            && !is_allowed)
    }

    /// Why commands cannot be confined here, if they should be and cannot.
    pub fn sandbox_problem(&self) -> Result<Option<String>> {
        Ok(self.workspace(None)?.sandbox_problem().map(Into::into))
    }

    /// `run` is where the run's folder is or will be, if that is outside the store.
    pub(super) fn workspace(&self, run: Option<&Path>) -> Result<Workspace> {
        self.workspace_with(run, &self.places.caches())
    }

    /// The place of a phase's worktree. `checkout` is this workspace's store.
    pub(crate) fn worktree(
        &self,
        run: &RunFolder,
        phase: PhaseId,
        checkout: Arc<TreeStore>,
    ) -> Result<Worktree> {
        let all = self.places.worktrees();
        let all = std::fs::create_dir_all(&all)
            .and_then(|()| all.canonicalize())
            .about(all.display())?;
        // A run's folder can move, and a copy of it can go on in another checkout.
        let run = crate::hash(&format!(
            "{} {}",
            run.meta()?.started,
            self.root().display()
        ));
        Ok(Worktree::new(
            checkout,
            all.join(format!("{}-{}", &run[..12], phase.0)),
        ))
    }

    /// It slows the disk down, so it is called only between rounds and at the end.
    pub(crate) fn delete_removed_worktrees(&self) {
        Worktree::empty_trash(&self.places.worktrees());
    }

    /// The files and folders that hooks may run, from the root. Git often ignores them, and a guard
    /// whose script is missing guards nothing.
    pub(crate) fn files_of_hooks(&self) -> Result<Vec<PathBuf>> {
        let config = self.config()?;
        let groups = config.hooks.values().flatten();
        let mut paths = Vec::new();
        for hook in groups.flat_map(|group| &group.hooks) {
            paths.extend([".claude", ".coppice"].map(|it| hook.project.join(it)));
            let text = hook.command.iter().chain(&hook.args);
            let words = text
                .flat_map(|it| it.split(|c: char| c.is_whitespace() || "\"';&|()<>}".contains(c)));
            let names = words.map(|it| {
                it.trim_start_matches("$CLAUDE_PROJECT_DIR")
                    .trim_start_matches(['/'])
            });
            let named = names.map(|it| hook.project.join(it.trim_start_matches("./")));
            let is_inside = |path: &PathBuf| path.iter().all(|part| part != "..");
            paths.extend(named.filter(|it| is_inside(it) && self.root().join(it).is_file()));
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// A workspace in a worktree, with these same settings. It can read the checkout, where git's
    /// objects and the dependencies are, and write none of it.
    pub(crate) fn workspace_in(&self, worktree: &Worktree, run: &Path) -> Result<Workspace> {
        // The checkout's files are read before the folder changes, since trust goes by their path.
        self.config()?;
        let subfolder = self.folder.strip_prefix(self.root()).unwrap_or("".as_ref());
        let folder: PathBuf = worktree.root().join(subfolder).components().collect();
        std::fs::create_dir_all(&folder).about(folder.display())?;
        let mut agent = Self {
            folder,
            ..self.clone()
        };
        agent.overrides.allow_read.push(self.root().into());
        agent
            .overrides
            .allow_read
            .extend(coppice_sandbox::git_folders(self.root()));
        let mut workspace = agent.workspace_with(Some(run), &worktree.folder.join("caches"))?;
        workspace.checkout = Some(self.root().into());
        Ok(workspace)
    }

    pub(crate) async fn tests_in(&self, workspace: &Workspace) -> Result<Option<String>> {
        if self.config()?.check_project_tests == Some(false) {
            return Ok(None);
        }
        // The user did not write this check, so their rules hold for it.
        let rules = Permissions::new(&self.config()?, String::new());
        let is_allowed = |command: &String| {
            workspace.test_command.is_some()
                || rules.by_rules(&RuleCall::of_command(command), workspace) == Verdict::Allow
        };
        let command = coppice_tools::test_command(workspace).await.ok();
        if let Some(denied) = command.as_ref().filter(|it| !is_allowed(it)) {
            (self.warn)(Warning::TestsDenied(denied.clone()));
            return Ok(None);
        }
        Ok(command)
    }

    /// The command of the project's own tests, which a plan is held to.
    pub async fn project_tests(&self) -> Result<Option<String>> {
        self.tests_in(&self.workspace(None)?).await
    }

    fn workspace_with(&self, run: Option<&Path>, caches: &Path) -> Result<Workspace> {
        let config = self.config()?;
        let root = self.root();
        let mut protected: Vec<PathBuf> = run.into_iter().map(Into::into).collect();
        if self.places.state.starts_with(root) {
            protected.push(self.places.state.clone());
        }
        let from_root = |paths: &[PathBuf]| paths.iter().map(|path| root.join(path)).collect();
        // The sandbox knows only the usual place of these.
        let skills = std::env::var_os("CLAUDE_CONFIG_DIR").map(|_| claude_home().join("skills"));
        let (rules, hidden) = self.path_rules(&config)?;
        let limits = Limits {
            level: config.sandbox.unwrap_or_default(),
            network: Network {
                is_open: config.allow_network,
                hosts: config.allow_host.clone(),
                ports: config.allow_port.clone(),
            },
            readable: [from_root(&config.allow_read), Vec::from_iter(skills)].concat(),
            writable: from_root(&config.allow_write),
            protected,
            discards_writes: false,
            frozen: Vec::new(),
            masked: Vec::new(),
            hidden: [
                self.places.private(),
                hidden,
                vec![claude_home().join(".credentials.json")],
            ]
            .concat(),
        };
        let mut workspace = Workspace::new(&self.folder, limits, rules, caches)
            .about("the sandbox could not be prepared")?;
        let network = &workspace.policy.limits().network;
        let has_exceptions = !network.is_open && !network.is_closed();
        // On macOS, loopback is the machine's own.
        let needs_supervisor = cfg!(target_os = "linux") || !network.hosts.is_empty();
        let is_confined = workspace.sandbox().is_some() && workspace.sandbox_problem().is_none();
        if has_exceptions && needs_supervisor && is_confined && !workspace.is_supervised() {
            return Err(UsageError::NoSingleHosts.into());
        }
        let presets = config.presets().into_values();
        workspace.provider_keys = presets.filter_map(|preset| preset.key_variable).collect();
        workspace.provider_keys.push("AGENT_API_KEY".into());
        workspace.test_command = config.test_command;
        workspace.passed_variables = config.allow_env;
        for (name, value) in config.env.iter().filter(|(name, _)| is_secret_name(name)) {
            workspace.secrets.add(name, value);
        }
        workspace.given_variables = config.env;
        for name in config
            .providers
            .values()
            .filter_map(|preset| preset.key_variable.as_deref())
        {
            if let Ok(key) = std::env::var(name) {
                workspace.secrets.add(name, &key);
            }
        }
        for (name, key) in self.saved_keys() {
            workspace.secrets.add(&name, &key);
        }
        Ok(workspace)
    }

    /// A workspace for work about which nobody can be asked.
    pub(super) fn unattended_workspace(&self, run: Option<&Path>) -> Result<Workspace> {
        if self.needs_consent()? {
            return Err(UsageError::HomeFolder(self.root().into()).into());
        }
        let workspace = self.workspace(run)?;
        match workspace.sandbox_problem() {
            Some(problem) => Err(UsageError::NoSandbox(problem.into()).into()),
            None => Ok(workspace),
        }
    }

    /// The built-in tools and the embedding program's own. MCP servers are started apart.
    pub(crate) fn registry(&self, skills: &Skills) -> Registry {
        let registry = Registry::built_in(skills);
        for tool in &self.tools {
            registry.add_dyn(tool.clone());
        }
        registry
    }

    /// Coppice's own folders, which may lie inside the workspace.
    pub(crate) fn own_folders(&self, run: Option<&RunFolder>) -> Vec<PathBuf> {
        let state = self.places.state.canonicalize().ok();
        state
            .into_iter()
            .chain(run.map(|run| run.path().into()))
            .collect()
    }

    /// The workspace's snapshots, which leave those out.
    pub(super) fn snapshots(&self, run: Option<&RunFolder>) -> Snapshots {
        Snapshots::new(self.root(), &self.places.snapshots(), self.own_folders(run))
    }
}
