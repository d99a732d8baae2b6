//! The loop, and the one place where a run is written.

use std::{collections::VecDeque, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use coppice_context::{Edit, Message, Reply, Role};
use coppice_journal::{Log, RunFolder};
use coppice_provider::Client;
use coppice_sandbox::Grant;
use coppice_tools::Kit;
use coppice_tools::Toolbox;
use coppice_workspace::Workspace;
use coppice_workspace::git::Git;
use coppice_workspace::snapshot::Snapshots;

use crate::{
    Audit, Ending, Event, Front, Record, Result, Settings, Spend, State,
    moves::Move,
    record::{Changed, Effect},
    tree::Tree,
};

pub enum Model {
    Live(Box<Client>),
    /// Replies that are played in order, whatever is asked.
    Scripted(VecDeque<Reply>),
}

/// What one call of [`Session::run`] may spend, over all of its subagents.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub steps: usize,
    /// For one subagent, which is then resumed in a fresh context.
    pub phase_steps: usize,
    /// US dollars. It holds only where prices are known.
    pub cost: f64,
}

/// Everything from outside that a session works with.
pub struct Parts {
    pub kit: Rc<Kit>,
    pub model: Model,
    pub settings: Settings,
    pub budget: Budget,
    pub snapshots: Snapshots,
    /// Where the user's own `AGENTS.md` may be.
    pub user_folder: Option<PathBuf>,
    pub front: Rc<dyn Front>,
}

pub struct Session {
    pub(crate) state: State,
    pub(crate) folder: RunFolder,
    log: Log,
    pub(crate) kit: Rc<Kit>,
    pub(crate) model: Model,
    pub(crate) budget: Budget,
    pub(crate) tree: Tree,
    pub(crate) user_folder: Option<PathBuf>,
    pub(crate) front: Rc<dyn Front>,
    /// One for each open conversation that has made a call, by its serial number.
    toolboxes: Vec<(usize, Rc<Toolbox>)>,
    /// What the user has allowed for good, by the call that it is for.
    pub(crate) approved: Vec<(String, Grant)>,
    pub(crate) spent_before: Spend,
    /// The state of git's HEAD when it was last looked at, and the branch then.
    pub(crate) branch: Option<(Vec<u8>, Option<String>)>,
}

impl Session {
    /// Starts a run in a new folder, or takes up the one that is there.
    pub async fn open(folder: RunFolder, parts: Parts) -> Result<Self> {
        let mut log = folder.lock()?;
        let alive = folder.last_alive()?;
        let (state, reader) = Audit::open(&folder)?.finish()?;
        log.continue_from(&reader)?;
        let Parts { kit, model, settings, budget, snapshots, user_folder, front } = parts;
        let tree = Tree::new(snapshots, folder.meta()?.started.to_string(), front.clone());
        let (toolboxes, approved, spent_before) = Default::default();
        let mut session = Self {
            state,
            folder,
            log,
            kit,
            model,
            budget,
            tree,
            user_folder,
            front,
            toolboxes,
            approved,
            spent_before,
            branch: None,
        };
        // A kill may have come between a record and the file that shows it.
        session.state.handoffs.keys().try_for_each(|name| session.write_handoff(name))?;
        session.use_settings(settings)?;
        session.answer_interrupted()?;
        if session.state.requests > 0 {
            let changed = session.tree.end_killed(alive).await;
            session.pause(changed).await?;
        }
        Ok(session)
    }

    /// Logs what the open phase has changed, and so which uncommitted changes are a person's.
    async fn pause(&mut self, changed: Vec<Changed>) -> Result<()> {
        if self.state.phase_title().is_none() {
            return Ok(());
        }
        let commits = self.state.job.as_ref().is_some_and(|job| job.commit);
        let uncommitted =
            if commits { Git(&self.kit.workspace).status().await.unwrap_or_default().changed } else { Vec::new() };
        if changed.is_empty() && uncommitted.is_empty() {
            Ok(())
        } else {
            self.record(Record::Paused { changed, uncommitted })
        }
    }

    /// Waits for work that may change files, so that after a kill those can be told from later changes by hand.
    pub(crate) async fn while_alive<T>(&self, work: impl Future<Output = T>) -> T {
        const BEAT: Duration = Duration::from_millis(50);
        let mut work = std::pin::pin!(work);
        loop {
            self.log.stay_alive(6 * BEAT);
            if let Ok(outcome) = tokio::time::timeout(BEAT, &mut work).await {
                return outcome;
            }
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn folder(&self) -> &RunFolder {
        &self.folder
    }

    pub fn workspace(&self) -> &Workspace {
        &self.kit.workspace
    }

    /// Goes on with another model, or other settings.
    pub fn change_model(&mut self, model: Model, settings: Settings) -> Result<()> {
        self.model = model;
        self.use_settings(settings)
    }

    pub(crate) fn use_settings(&mut self, settings: Settings) -> Result<()> {
        if self.state.settings.as_ref() == Some(&settings) { Ok(()) } else { self.record(Record::Settings(settings)) }
    }

    /// Runs until the job ends or the model answers the user. Dropping the future stops it at once, and loses nothing.
    pub async fn run(&mut self) -> Result<Ending> {
        self.spent_before = self.state.spend;
        loop {
            match self.state.next(self.budget.phase_steps) {
                Move::Open(assignment) => self.open_phase(assignment).await?,
                Move::Request => {
                    if let Some(limit) = self.request().await? {
                        return Ok(Ending::Limit(limit));
                    }
                }
                Move::RunCalls => self.run_calls(&[]).await?,
                Move::Constrain(reason) => self.record(Record::Constrained { reason: reason.into() })?,
                Move::Rebrief => self.rebrief().await?,
                Move::Remind(text) => {
                    self.record(Record::Message { message: Message::new(Role::Runtime, text), kept: None })?
                }
                Move::Check(command) => self.check(command).await?,
                Move::Challenge(text) => {
                    self.record(Record::Challenge { message: Message::new(Role::Runtime, text) })?
                }
                Move::Commit => self.commit().await?,
                Move::Close(finish) => self.close(finish).await?,
                Move::Halt(why) => self.halt(why).await?,
                Move::EndJob(ending) => return self.end_job(&ending.to_string()).map(|()| ending),
                Move::Stop(ending) => return Ok(ending),
            }
        }
    }

    /// The log comes first: what the state and the front end know is never ahead of it.
    pub(crate) fn record(&mut self, record: Record) -> Result<()> {
        self.log.append(&record)?;
        if let Some(event) = Event::of(&record, &self.state) {
            self.front.tell(&event);
        }
        let writes_handoff =
            matches!(record, Record::Close { .. } | Record::Result { effect: Some(Effect::Checkpoint(_)), .. });
        let handoff = self.state.frames.last().filter(|_| writes_handoff).map(|frame| frame.purpose.handoff_name());
        if let Record::Edit { edit: Edit::Shorten { id, .. }, .. } = &record {
            let paths = self.state.frame()?.conversation.result(*id).map(|result| result.info.paths.clone());
            self.toolbox()?.forget(&paths.unwrap_or_default());
        }
        if matches!(record, Record::Reply { .. }) {
            self.toolbox()?.replied();
        }
        self.state.apply(record)?;
        self.toolboxes.retain(|(serial, _)| self.state.frames.iter().any(|frame| frame.serial == *serial));
        handoff.map_or(Ok(()), |name| self.write_handoff(&name))
    }

    pub(crate) fn write_handoff(&self, name: &str) -> Result<()> {
        Ok(self.folder.write(name, self.state.handoff(name).unwrap_or_default().as_bytes())?)
    }

    /// Ends what is running, notes how far the files have got, and makes the log survive a loss of power.
    pub async fn stop(&mut self) -> Result<()> {
        self.keep_interrupted_output()?;
        self.toolboxes.clear();
        let changed = self.tree.changes().await;
        self.pause(changed).await?;
        self.tree.end().await;
        Ok(self.log.sync()?)
    }

    pub(crate) fn notice(&self, text: &str) {
        self.front.tell(&Event::Notice { text });
    }

    pub(crate) fn toolbox(&mut self) -> Result<Rc<Toolbox>> {
        let serial = self.state.frame()?.serial;
        if self.toolboxes.last().is_none_or(|(known, _)| *known != serial) {
            let (folder, access) = (self.folder.clone(), self.state.access(&self.state.frame()?.purpose));
            let toolbox = Toolbox::new(self.kit.clone(), Arc::new(move |name| folder.stored(name)), access);
            self.toolboxes.push((serial, toolbox.into()));
        }
        Ok(self.toolboxes[self.toolboxes.len() - 1].1.clone())
    }
}
