//! From settings to a session. Whatever can be refused is refused before a run folder exists.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use coppice_context::{Policy, tokens};
use coppice_journal::{Meta, RunFolder};
use coppice_provider::{Api, Client, ModelData, Resolved, ToolCalls, presets};
use coppice_runtime::{Event, Front, Model, Parts, Session, Settings};
use coppice_sandbox::{Level, Limits};
use coppice_tools::Kit;
use coppice_tools::Servers;
use coppice_workspace::Protection;
use coppice_workspace::Workspace;
use coppice_workspace::snapshot::Snapshots;
use serde::{Deserialize, Serialize};

use crate::{
    config,
    exit::{Usage, refuse},
    options::{DEFAULT_WINDOW, Options},
    places::Places,
    terminal,
};

const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// What every command starts from.
pub struct Context {
    pub flags: Options,
    /// The working folder, as a real path.
    pub folder: PathBuf,
    pub is_folder_given: bool,
    pub places: Places,
    pub json: bool,
}

/// What a run remembers in `run.json`, so that `agent resume` needs no flags.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub flags: Options,
    pub is_chat: bool,
    /// From the working folder, if it is inside it.
    pub plan: Option<PathBuf>,
    /// The address held a password, so it is not among the flags.
    pub is_address_withheld: bool,
}

impl Saved {
    pub fn of_chat(flags: &Options) -> Self {
        Self { flags: flags.clone(), is_chat: true, ..Self::default() }
    }

    pub fn of(meta: &Meta) -> Self {
        serde_json::from_value(meta.options.clone()).unwrap_or_default()
    }

    pub fn to_json(&self) -> serde_json::Value {
        let mut flags = self.flags.given();
        // An address can hold a password, and run folders get uploaded.
        let is_withheld = self.flags.base_url.as_ref().is_some_and(|url| url.contains(['@', '?']));
        flags.retain(|key, _| key != "base_url" || !is_withheld);
        serde_json::json!({
            "flags": flags,
            "is_chat": self.is_chat,
            "plan": self.plan,
            "is_address_withheld": is_withheld,
        })
    }
}

/// A model that is ready to be asked.
pub struct Connection {
    pub model: Model,
    pub settings: Settings,
    pub resolved: Option<Resolved>,
}

impl Context {
    pub fn new(mut flags: Options, directory: Option<PathBuf>, json: bool) -> anyhow::Result<Self> {
        let named = directory.as_deref().unwrap_or(".".as_ref());
        let folder = named.join(".").canonicalize().with_context(|| format!("cannot work in {}", named.display()))?;
        for path in flags.allow_write.iter_mut().chain(&mut flags.run_dir) {
            *path = std::path::absolute(&path)?;
        }
        // A CI template leaves what it does not set empty.
        for text in [&mut flags.model, &mut flags.base_url] {
            text.take_if(|text| text.trim().is_empty());
        }
        Ok(Self { flags, folder, is_folder_given: directory.is_some(), places: Places::find()?, json })
    }

    pub fn root(&self) -> &Path {
        Workspace::root_of(&self.folder)
    }

    /// A path of the command line: from where the user is, or failing that from `-C`.
    pub fn locate(&self, path: &Path) -> PathBuf {
        if path.exists() || !self.folder.join(path).exists() { path.into() } else { self.folder.join(path) }
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        Ok(self.flags.over(&config::load(self).usage()?))
    }

    pub fn find_run(&self, name: &str) -> anyhow::Result<RunFolder> {
        match self.flags.run_dir.as_deref().filter(|_| name == "last") {
            Some(folder) => Ok(RunFolder::open(folder)?),
            None => Ok(self.places.runs().find(name, self.root())?),
        }
    }

    pub fn create_run(&self, title: &str, saved: &Saved) -> anyhow::Result<RunFolder> {
        let (meta, store) = (Meta::new(self.root(), title, saved.to_json()), self.places.runs());
        let Some(path) = &self.flags.run_dir else { return Ok(store.create(&meta)?) };
        let folder = RunFolder::create(path, &meta)?;
        store.register(&folder);
        Ok(folder)
    }

    pub fn snapshots(&self, run: Option<&RunFolder>) -> Snapshots {
        let ours = [self.places.state.canonicalize().ok(), run.map(|run| run.path().into())];
        Snapshots::new(self.root(), &self.places.snapshots(), ours.into_iter().flatten().collect())
    }

    /// Whether writing in the workspace would mean writing all over the home folder, and the user has not said so.
    pub fn needs_consent(&self, options: &Options) -> bool {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or("/".into());
        let is_allowed =
            options.allow_write.iter().any(|path| path.canonicalize().is_ok_and(|path| self.root().starts_with(path)));
        options.sandbox.unwrap_or_default() == Level::Workspace && home.starts_with(self.root()) && !is_allowed
    }

    fn protection(&self, options: &Options) -> anyhow::Result<Option<Arc<Protection>>> {
        if options.protect.is_empty() {
            return Ok(None);
        }
        let protection = |globs| Protection::new(self.root(), &self.folder, globs).or_else(refuse);
        for glob in options.protect.chunks(1) {
            if protection(glob)?.entries().is_empty() {
                terminal::warn(&format!("--protect `{}` matches no file now, so it only forbids new ones.", glob[0]));
            }
        }
        Ok(Some(protection(&options.protect)?.into()))
    }

    /// `run` is where the run's folder is or will be, if that is outside the store.
    pub fn workspace(&self, options: &Options, run: Option<&Path>) -> anyhow::Result<Workspace> {
        let own =
            config::PROJECT_FILES.iter().filter_map(|file| file.split('/').next()).map(|name| self.root().join(name));
        let limits = Limits {
            level: options.sandbox.unwrap_or_default(),
            network: options.allow_network,
            writable: options.allow_write.iter().map(|path| self.root().join(path)).collect(),
            protected: own
                .chain([self.places.state.clone()].into_iter().filter(|state| state.starts_with(self.root())))
                .chain(run.map(Into::into))
                .collect(),
            frozen: Vec::new(),
            hidden: self.places.private(),
        };
        let mut workspace =
            Workspace::new(&self.folder, limits, &self.places.caches()).context("the sandbox could not be prepared")?;
        (workspace.test_command, workspace.passed_variables) =
            (options.test_command.clone(), options.allow_env.clone());
        workspace.protection = self.protection(options)?;
        for name in options.providers.values().filter_map(|preset| preset.key_variable.as_deref()) {
            std::env::var(name).into_iter().for_each(|key| workspace.secrets.add(name, &key));
        }
        Ok(workspace)
    }

    /// A workspace for a run in which nobody can be asked.
    pub fn unattended_workspace(&self, options: &Options, run: Option<&Path>) -> anyhow::Result<Workspace> {
        if self.needs_consent(options) {
            let root = self.root().display();
            return refuse(format!(
                "{root} holds your whole home folder; work in a project, or consent with --allow-write {root}"
            ));
        }
        let workspace = self.workspace(options, run)?;
        match workspace.sandbox_problem() {
            Some(problem) => refuse(format!(
                "there is no sandbox on this machine ({problem}); docs/security.md says how to get one, \
                 and --sandbox off runs without"
            )),
            None => Ok(workspace),
        }
    }

    pub async fn session(
        &self,
        options: &Options,
        folder: RunFolder,
        workspace: Workspace,
        connection: Connection,
        front: Rc<dyn Front>,
    ) -> anyhow::Result<Session> {
        let (servers, problems) = Servers::start(&workspace, &options.mcp_servers).await;
        problems.iter().for_each(|problem| front.tell(&Event::Notice { text: &workspace.secrets.mask(problem) }));
        let Connection { model, settings, .. } = connection;
        let (kit, snapshots) = (Kit::new(workspace, servers).into(), self.snapshots(Some(&folder)));
        let parts = Parts {
            kit,
            model,
            settings,
            budget: options.budget(),
            snapshots,
            user_folder: Some(self.places.config.clone()),
            front,
        };
        Ok(Session::open(folder, parts).await?)
    }
}

pub async fn connect(options: &Options) -> anyhow::Result<Connection> {
    let Some(model) = &options.model else {
        return refuse(
            "no model is set. Pass --model PROVIDER/NAME or set AGENT_MODEL, with that provider's key: for example \
             --model anthropic/claude-sonnet-5-5 and ANTHROPIC_API_KEY. For your own server, pass \
             --base-url URL --model NAME. `agent demo` needs none",
        );
    };
    // By the time that the first reply has come, it is loaded.
    std::thread::spawn(tokens::preload);
    let choice = presets::Choice { model, base_url: options.base_url.as_deref(), api: options.api };
    let mut resolved = presets::resolve(&choice, &options.presets(), |name| std::env::var(name).ok()).usage()?;
    resolved.endpoint.stall = options.stall.map_or(resolved.endpoint.stall, |stall| stall.0);
    if options.tool_calls == Some(ToolCalls::Constrained) && resolved.wire.api != Api::Chat {
        return refuse("--tool-calls constrained needs --api chat");
    }
    resolved.wire.dialect.tool_calls = options.tool_calls.or(resolved.wire.dialect.tool_calls);
    let patience = options.patience.map_or(PATIENCE, |patience| patience.0);
    let client = Client::new(&resolved.endpoint, resolved.wire.clone(), patience).usage()?;
    let ModelData { window, prices } =
        resolved.model_data(ModelData { window: options.window, prices: options.prices }).await?;
    if options.max_cost.is_some() && prices.is_none() {
        return refuse(format!(
            "the price of {model} is unknown, so --max-cost cannot be kept; give it with --prices INPUT,OUTPUT"
        ));
    }
    let window = window.unwrap_or_else(|| {
        terminal::warn(&format!(
            "The window of {model} is unknown, so {DEFAULT_WINDOW} tokens are assumed; --window sets it."
        ));
        DEFAULT_WINDOW
    });
    let policy = options.policy(options.policy.unwrap_or_default(), window, prices)?;
    let policy = Policy { bound_reasoning: resolved.wire.dialect.bound_reasoning, ..policy };
    (resolved.wire.effort, resolved.wire.max_output) = (options.effort.clone(), policy.reply_room.min(32_000));
    let settings = Settings::new(policy, resolved.wire.clone(), prices);
    Ok(Connection { model: Model::Live(client.into()), settings, resolved: Some(resolved) })
}
