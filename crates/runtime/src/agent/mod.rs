//! A workspace with its configuration, from which runs are started.

mod connect;
mod doctor;
mod export;
mod housekeeping;
mod logins;
mod path_rules;
mod rerun;
mod saved;
mod sessions;
mod setup;
mod undo;
mod workspace;

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use coppice_provider::Model;
use coppice_tools::{DynTool, ServerConfig, Tool};
use coppice_workspace::{Buffers, Editor, Workspace};

pub use connect::Connection;
pub use doctor::Diagnosis;
pub use export::Export;
pub use housekeeping::Runs;
pub use logins::Logins;
pub use rerun::{RerunDifference, RerunOutcome};
pub(crate) use saved::SavedRun;
pub use setup::Setup;
pub use undo::{UndoHistory, Undone};
pub(crate) use undo::{go_through, preview_undo};

use crate::{
    Config, Result, Warning,
    config::{self, Loaded, Places},
    error::invalid,
    permissions::{Offered, Permissions},
};

/// A workspace with its configuration, model and tools. It starts and resumes runs.
///
/// What is kept between runs has types of its own: [`Runs`], [`UndoHistory`], [`Logins`] and
/// [`Setup`].
#[derive(Clone)]
pub struct Agent {
    /// The working folder, as a real path.
    folder: PathBuf,
    is_folder_given: bool,
    /// The settings that lie above those of the files.
    overrides: Config,
    /// An address among those that came with a run from another machine. It gets no key.
    foreign_address: Option<String>,
    /// The settings of the files, once they have been needed.
    files: Arc<OnceLock<Loaded>>,
    run_folder: Option<PathBuf>,
    places: Places,
    model: Option<Arc<dyn Model>>,
    tools: Vec<Arc<dyn DynTool>>,
    /// MCP servers that are kept out of the settings, since a run's folder must not hold their
    /// keys.
    servers: BTreeMap<String, ServerConfig>,
    buffers: Option<Arc<Buffers>>,
    warn: Arc<dyn Fn(Warning) + Send + Sync>,
}

/// Sets up an [`Agent`].
#[derive(Default)]
#[must_use]
pub struct AgentBuilder {
    folder: Option<PathBuf>,
    config: Config,
    run_folder: Option<PathBuf>,
    home: Option<PathBuf>,
    model: Option<Arc<dyn Model>>,
    tools: Vec<Arc<dyn DynTool>>,
    servers: BTreeMap<String, ServerConfig>,
    buffers: Option<Arc<Buffers>>,
    reads_files: Option<bool>,
    warn: Option<Arc<dyn Fn(Warning) + Send + Sync>>,
}

impl AgentBuilder {
    /// Works in this folder, and not in the current one.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Settings that win over the user's and the project's files.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Reads no configuration file.
    pub fn without_config_files(mut self) -> Self {
        self.reads_files = Some(false);
        self
    }

    /// Keeps the run in this folder, and not among the user's runs.
    pub fn run_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.run_folder = Some(folder.into());
        self
    }

    /// Keeps configuration in `config` and everything else in `state` under this folder, and not in
    /// the user's home.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Uses this model, whichever the configuration names.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.model = Some(Arc::new(model));
        self
    }

    /// Offers the model this tool too.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(coppice_tools::erase(tool));
        self
    }

    /// Starts this MCP server too. No run remembers it.
    pub fn mcp_server(mut self, name: String, server: ServerConfig) -> Self {
        self.servers.insert(name, server);
        self
    }

    /// Has the file tools read and write through the user's editor.
    pub fn editor(mut self, editor: impl Editor + 'static) -> Self {
        self.buffers = Some(Buffers::new(editor).into());
        self
    }

    /// Is told of what the user should know, and that stops nothing. Each warning comes once,
    /// however often its cause is met.
    pub fn on_warning(mut self, warn: impl Fn(Warning) + Send + Sync + 'static) -> Self {
        let given = Mutex::new(HashSet::new());
        self.warn = Some(Arc::new(move |warning| {
            if crate::lock(&given).insert(warning.to_string()) {
                warn(warning);
            }
        }));
        self
    }

    /// Nothing is read or started until it is needed.
    pub fn build(self) -> Result<Agent> {
        let mut overrides = self.config;
        let mut run_folder = self.run_folder;
        for path in overrides.allow_write.iter_mut().chain(&mut run_folder) {
            *path = std::path::absolute(&path).or_else(invalid)?;
        }
        overrides.validate().or_else(invalid)?;
        let files = OnceLock::new();
        if self.reads_files == Some(false) {
            files.get_or_init(Loaded::default);
        }
        let places = match self.home {
            Some(home) => Places {
                config: home.join("config"),
                state: home.join("state"),
            },
            None => Places::find()?,
        };
        Ok(Agent {
            folder: working_folder(self.folder.as_deref().unwrap_or(".".as_ref()))?,
            is_folder_given: self.folder.is_some(),
            overrides,
            foreign_address: None,
            files: files.into(),
            run_folder,
            places,
            model: self.model,
            tools: self.tools,
            servers: self.servers,
            buffers: self.buffers,
            warn: self.warn.unwrap_or_else(|| Arc::new(drop)),
        })
    }
}

fn working_folder(named: &Path) -> Result<PathBuf> {
    named
        .join(".")
        .canonicalize()
        .or_else(|error| invalid(format!("cannot work in {}: {error}", named.display())))
}

impl Agent {
    /// Starts from the current folder and the user's configuration.
    pub fn builder() -> AgentBuilder {
        AgentBuilder::default()
    }

    /// The working folder, as a real path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The git root, or the working folder outside a repository.
    pub fn root(&self) -> &Path {
        Workspace::root_of(&self.folder)
    }

    /// The settings that were given to it, which lie above those of the files.
    pub fn overrides(&self) -> &Config {
        &self.overrides
    }

    /// The settings in effect.
    pub fn config(&self) -> Result<Config> {
        Ok(self.overrides.clone().over(self.files()?.config.clone()))
    }

    fn files(&self) -> Result<&Loaded> {
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        let loaded = config::load(&self.places, self.root(), &self.folder, &*self.warn)?;
        Ok(self.files.get_or_init(|| loaded))
    }

    /// The parts of another agent's set-up that have no effect here.
    fn unsupported(&self, workspace: &Workspace, offered: &Offered) -> Result<Vec<String>> {
        let mut lacking = self.files()?.lacking.clone();
        lacking.extend(Permissions::new(&self.config()?, String::new()).idle(offered, workspace));
        lacking.extend(coppice_workspace::Guard::unenforced(workspace));
        lacking.extend(coppice_workspace::instructions::unsupported(workspace));
        Ok(lacking)
    }

    fn warn_of_unsupported(&self, workspace: &Workspace, offered: &Offered) -> Result<()> {
        let lacking = self.unsupported(workspace, offered)?;
        if !lacking.is_empty() {
            (self.warn)(Warning::Unsupported(lacking.join("; ")));
        }
        Ok(())
    }

    /// Returns a copy of this agent with `config` on top of its settings.
    pub fn with_config(&self, config: Config) -> Result<Self> {
        config.validate().or_else(invalid)?;
        let mut agent = self.clone();
        // The provider may be one that only the files know.
        if config.changes_provider(&self.config()?) {
            agent.overrides.forget_server();
        }
        agent.overrides = config.over(agent.overrides);
        Ok(agent)
    }

    /// Returns a copy of this agent whose further runs are stored among the user's own.
    #[must_use]
    pub fn without_run_folder(&self) -> Self {
        Self {
            run_folder: None,
            ..self.clone()
        }
    }

    /// Returns a copy of this agent for another folder, whose project has files of its own.
    fn in_folder(&self, folder: &Path) -> Result<Self> {
        let mut agent = Self {
            folder: working_folder(folder)?,
            is_folder_given: true,
            ..self.clone()
        };
        if agent.folder != self.folder {
            agent.files = Arc::default();
        }
        Ok(agent)
    }

    /// A path that another checkout can find a file by.
    pub(crate) fn stored_path(&self, path: &Path) -> PathBuf {
        let real = path.canonicalize().unwrap_or(path.into());
        real.strip_prefix(&self.folder).unwrap_or(&real).into()
    }
}
