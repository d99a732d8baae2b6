//! Starts and resumes runs. Whatever can be refused is refused before a run folder exists.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use coppice_journal::{FORMAT_VERSION, Meta, RunFolder};
use coppice_tools::{Registry, StartedServers};
use coppice_workspace::{
    Git, Source, Workspace,
    instructions::{Personas, Skills},
};
use tokio::sync::mpsc;

use super::{Agent, SavedRun};
use crate::{
    Config, Event, JobRequest, Operation, Result, ReviewRequest, Selection, Session, UsageError,
    Warning, WorkMode,
    dispatch::{Dispatcher, Person},
    driver::{Models, RunDriver, Services},
    format1,
    logs::{MaskedFolder, RunLog},
    permissions::{Offered, Permissions},
    protocol::EventSink,
    tracker::ChangeTracker,
};

/// Whether a person is there.
#[derive(Clone, Copy, PartialEq)]
enum Attendance {
    /// They have a conversation of their own, and are asked about denials.
    Chat,
    Unattended,
}

impl Agent {
    /// Starts a job in a new run, with nobody to ask. It ends with an [`Event::Idle`].
    pub async fn start(&self, request: JobRequest) -> Result<Session> {
        self.check_unattended()?;
        let models = self.connect_all().await?;
        let workspace = self.unattended_workspace(self.run_folder.as_deref())?;
        request.job.validate(&workspace).await?;
        self.check_phase_models(&request)?;
        let title = match &request.file {
            Some(file) => self.stored_path(file).display().to_string(),
            None => request.job.plan.phases[0].title.clone(),
        };
        let title = workspace.secrets.mask(title, Source::Words);
        let folder = self.create_run(&title, Attendance::Unattended)?;
        let (run, events) = self
            .open(folder, workspace, models, Attendance::Unattended)
            .await?;
        Ok(Session::spawn(run, events, Some(request)))
    }

    /// Has changes reviewed in a new run, with nobody to ask. It ends with an [`Event::Idle`].
    pub async fn review(&self, request: ReviewRequest) -> Result<Session> {
        self.check_unattended()?;
        let models = self.connect_all().await?;
        let workspace = self.unattended_workspace(self.run_folder.as_deref())?;
        let request = request.resolved(&workspace).await?;
        let folder = self.create_run("review", Attendance::Unattended)?;
        let (run, events) = self
            .open(folder, workspace, models, Attendance::Unattended)
            .await?;
        let session = Session::spawn(run, events, None);
        session.send(Operation::Review(request));
        Ok(session)
    }

    /// Goes on with the job of an unattended run, with the edits that a person has made to its
    /// plan. Call it on the agent that [`Self::for_run`] gives. `plan` names another file for the
    /// plan.
    pub async fn resume(
        &self,
        folder: RunFolder,
        plan: Option<&Path>,
        selection: &Selection,
    ) -> Result<Session> {
        self.check_unattended()?;
        let models = self.connect_all().await?;
        let workspace = self.unattended_workspace(Some(folder.path()))?;
        let (mut run, events) = self
            .open(folder.clone(), workspace, models, Attendance::Unattended)
            .await?;
        if let Some(request) = run.requested_review() {
            self.adopt_run(&folder)?;
            let session = Session::spawn(run, events, None);
            session.send(Operation::Review(request));
            return Ok(session);
        }
        let request = run.revision(plan, selection).await?;
        self.check_phase_models(&request)?;
        self.adopt_run(&folder)?;
        Ok(Session::spawn(run, events, Some(request)))
    }

    /// A mode in a file is meant for conversations, but one that is given for a job cannot be kept.
    fn check_unattended(&self) -> Result<()> {
        match self.overrides.mode.filter(|mode| *mode != WorkMode::Auto) {
            Some(mode) => Err(UsageError::NeedsConversation(mode).into()),
            None => Ok(()),
        }
    }

    /// Checks that each model that a front end has chosen for a phase names one. The choices in a
    /// settings file are not checked, since they may be meant for another plan.
    fn check_phase_models(&self, request: &JobRequest) -> Result<()> {
        let mut named = self.overrides.phase_models.keys();
        match named.find(|name| request.job.plan.find(name).is_none()) {
            Some(name) => Err(UsageError::UnknownPhase(name.clone()).into()),
            None => Ok(()),
        }
    }

    /// Opens a conversation with a person: a new one, or in the run of `folder`, which may have
    /// begun unattended. It waits for an
    /// [`Operation`](crate::Operation), and asks about denials with [`Event::Permission`].
    pub async fn chat(&self, folder: Option<RunFolder>) -> Result<Session> {
        let models = self.connect_all().await?;
        let workspace = self.workspace(
            folder
                .as_ref()
                .map(RunFolder::path)
                .or(self.run_folder.as_deref()),
        )?;
        let folder = match folder {
            Some(folder) => folder,
            None => self.create_run("conversation", Attendance::Chat)?,
        };
        let (run, events) = self
            .open(folder.clone(), workspace, models, Attendance::Chat)
            .await?;
        self.adopt_run(&folder)?;
        SavedRun::change(&folder, |saved| saved.is_chat = true)?;
        Ok(Session::spawn(run, events, None))
    }

    /// The agent to go on with a run: in the run's checkout, with the run's own settings under this
    /// one's.
    pub fn for_run(&self, folder: &RunFolder) -> Result<Self> {
        let saved = SavedRun::read(folder)?;
        if saved.is_address_withheld && self.overrides.base_url.is_none() {
            return Err(UsageError::AddressWithheld.into());
        }
        self.in_checkout_of(folder)
    }

    pub(super) fn in_checkout_of(&self, folder: &RunFolder) -> Result<Self> {
        let meta = folder.meta()?;
        let store = self.places.runs();
        let root = self.root();
        let subfolder = root.join(&meta.subfolder);
        let has_subfolder = subfolder
            .canonicalize()
            .is_ok_and(|real| real.starts_with(root));
        let mut agent = if !self.is_folder_given && store.owns(folder) && meta.workspace.is_dir() {
            self.in_folder(&meta.workspace.join(&meta.subfolder))?
        } else if has_subfolder && root.join(".git").exists() {
            self.in_folder(&subfolder)?
        } else {
            self.clone()
        };
        let SavedRun {
            config: mut earlier,
            foreign_address,
            ..
        } = SavedRun::trusted_by(&store, folder)?;
        let own = agent.config()?;
        agent.foreign_address =
            foreign_address.filter(|address| own.base_url.as_ref() != Some(address));
        // The provider may be one that only the files know.
        let files = Config {
            model: earlier.model.clone(),
            ..own
        };
        if agent.overrides.changes_provider(&files) {
            earlier.forget_server();
        }
        agent.overrides = agent.overrides.over(earlier);
        Ok(agent)
    }

    fn create_run(&self, title: &str, attendance: Attendance) -> Result<RunFolder> {
        let mut saved = SavedRun {
            is_chat: attendance == Attendance::Chat,
            ..SavedRun::default()
        };
        saved.set_config(&self.overrides);
        let meta = Meta::new(self.root(), title, saved.to_json()?);
        let Some(path) = &self.run_folder else {
            return Ok(self.places.runs().create(&meta)?);
        };
        let folder = RunFolder::create(path, &meta)?;
        self.register(&folder);
        Ok(folder)
    }

    /// The run goes on if this fails, since in CI the home folder may be read-only.
    fn register(&self, folder: &RunFolder) {
        if let Err(error) = self.places.runs().register(folder) {
            (self.warn)(Warning::NotRegistered(error.to_string()));
        }
    }

    /// Notes that a run goes on here, with these settings.
    fn adopt_run(&self, folder: &RunFolder) -> Result<()> {
        SavedRun::change(folder, |saved| {
            saved.set_config(&self.overrides);
            saved.foreign_address = self.foreign_address.clone();
        })?;
        folder.change_meta(|meta| {
            meta.workspace = self.root().into();
            meta.exit = None;
            meta.reason = None;
            meta.wait = None;
            meta.is_unlisted = false;
        })?;
        if !self.places.runs().knows(folder)? {
            self.register(folder);
        }
        Ok(())
    }

    pub(crate) async fn start_servers(
        &self,
        workspace: &Workspace,
        registry: &Registry,
    ) -> Result<StartedServers> {
        let mut configs = self.config()?.mcp_servers;
        configs.extend(self.servers.clone());
        let logins = self.places.logins();
        Ok(coppice_tools::start_servers(workspace, &configs, &logins, registry).await)
    }

    async fn open(
        &self,
        folder: RunFolder,
        mut workspace: Workspace,
        models: Models,
        attendance: Attendance,
    ) -> Result<(RunDriver, mpsc::UnboundedReceiver<Event>)> {
        // A run whose settings are damaged is refused before anything in it is changed.
        SavedRun::read(&folder)?;
        if folder.meta()?.format < FORMAT_VERSION {
            format1::upgrade(&folder)?;
            (self.warn)(Warning::Upgraded);
        }
        let log = folder.lock()?;
        let last_alive = folder.last_alive()?;
        let log = RunLog::resume(log, folder.path(), workspace.secrets.clone())?;

        let config = self.config()?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let events = EventSink::new(sender, workspace.secrets.clone());
        workspace.buffers = self.buffers.clone();
        if let Some(buffers) = self.buffers.as_ref().filter(|_| log.state.started > 0) {
            let started = folder.meta()?.started.as_duration().unsigned_abs();
            buffers.begin_work(std::time::UNIX_EPOCH + started);
            buffers.end_work(folder.meta_changed()?.max(last_alive));
        }
        let snapshots = self.snapshots(Some(&folder));
        let (workspace, tracker) = ChangeTracker::attach(workspace, snapshots, &folder, &events)?;
        let skills = Skills::find(&workspace);
        let registry = self.registry(&skills);
        let personas = Personas::find(&workspace);
        registry.offer_personas(&personas);

        let servers = self.start_servers(&workspace, &registry).await?;
        self.warn_of_unsupported(&workspace, &Offered::new(&registry, &skills, &personas))?;
        for problem in servers.problems.into_iter().chain(servers.warnings) {
            events.notice(problem);
        }
        if Git(&workspace).signs_outside() {
            events.notice(
                "Your signing key stays outside the sandbox. Commits that the model makes itself are not signed; those of --commit are.",
            );
        }
        let is_chat = attendance == Attendance::Chat;
        let mode = config.mode.unwrap_or_default();
        if !is_chat && mode != WorkMode::Auto {
            events.notice(format!(
                "The {mode} mode is for conversations, and does not hold in this run."
            ));
        }

        let mut dispatcher = Dispatcher::new(workspace.clone(), registry);
        dispatcher.tracker = Some(tracker.clone());
        dispatcher.permissions = Permissions::new(&config, folder.id());
        dispatcher.events = events.clone();
        dispatcher.heartbeat = Some(log.log.heartbeat()?);
        dispatcher.person = is_chat.then(|| Person::new(events.clone(), mode));
        let folder = MaskedFolder::new(folder, workspace.secrets.clone());
        let services = Services {
            workspace,
            skills,
            personas,
            servers: servers.servers,
            server_instructions: servers.instructions,
            user_folder: self.places.config.clone(),
            folder,
            dispatcher,
            tracker,
            events,
            models: Arc::new(models.into()),
            budget: config.budget(),
            meter: Arc::default(),
            steering: Mutex::default(),
            branch: Mutex::default(),
        };
        let run =
            RunDriver::resume(self.clone(), services.into(), log, is_chat, last_alive).await?;
        Ok((run, receiver))
    }
}
