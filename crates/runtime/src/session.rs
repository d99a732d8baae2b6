//! The handle that a front end holds, and the task behind it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use coppice_journal::RunFolder;
use coppice_workspace::Workspace;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{
    Ending, Error, Event, JobRequest, Operation, Overview, Response, Result,
    driver::{RunDriver, Services},
    error::IoContext,
    lock,
};

/// A run that is open. It works on a task of its own, so it needs a Tokio runtime.
///
/// Dropping it cancels the work in hand and leaves a run that can be resumed. [`Self::close`] also
/// waits for that.
pub struct Session {
    sender: SessionSender,
    events: mpsc::UnboundedReceiver<Event>,
    task: JoinHandle<Result<()>>,
    overview: Arc<Overview>,
    folder: RunFolder,
    workspace: Arc<Workspace>,
}

/// Sends operations to a [`Session`] from elsewhere, as while its events are awaited.
#[derive(Clone)]
pub struct SessionSender(mpsc::UnboundedSender<Message>);

enum Message {
    Operation(Operation),
    Job(JobRequest),
    /// With the exit code to record.
    Close(Option<u8>),
}

impl SessionSender {
    /// An operation for a session that has ended is dropped.
    pub fn send(&self, operation: Operation) {
        self.0.send(Message::Operation(operation)).ok();
    }
}

impl Session {
    /// A `job` starts at once.
    pub(crate) fn spawn(
        run: RunDriver,
        events: mpsc::UnboundedReceiver<Event>,
        job: Option<JobRequest>,
    ) -> Self {
        let (sender, messages) = mpsc::unbounded_channel();
        let server = Server {
            services: run.services.clone(),
            messages,
            queue: job.map(Message::Job).into_iter().collect(),
            is_awaited: false,
            last_words: None,
        };
        Self {
            sender: SessionSender(sender),
            events,
            overview: run.overview().into(),
            folder: RunFolder::clone(&run.services.folder),
            workspace: run.services.workspace.clone(),
            task: tokio::spawn(server.serve(run)),
        }
    }

    /// Gives the session something to do.
    pub fn send(&self, operation: Operation) {
        self.sender.send(operation);
    }

    /// A handle that can only send.
    pub fn sender(&self) -> SessionSender {
        self.sender.clone()
    }

    /// Waits for the next event. Nothing, once the session has ended. It is safe to drop the
    /// future.
    pub async fn next_event(&mut self) -> Option<Event> {
        let event = self.events.recv().await?;
        Some(self.note(event))
    }

    /// The next event, if one has come already.
    pub fn try_next_event(&mut self) -> Option<Event> {
        let event = self.events.try_recv().ok()?;
        Some(self.note(event))
    }

    fn note(&mut self, event: Event) -> Event {
        if let Event::Idle { overview, .. } = &event {
            self.overview = overview.clone();
        }
        event
    }

    /// Hands each event to `observe` until the operation in hand has ended, and returns what it
    /// came to.
    pub async fn response(&mut self, mut observe: impl FnMut(Event)) -> Result<Response> {
        loop {
            match self.next_event().await.ok_or(Error::Closed)? {
                Event::Idle { response, .. } => return response,
                event => observe(event),
            }
        }
    }

    /// Hands each event to `observe` until the job or turn in hand has ended, and returns its
    /// ending.
    pub async fn wait(&mut self, observe: impl FnMut(Event)) -> Result<Ending> {
        match self.response(observe).await? {
            Response::Ended(ending) => Ok(ending),
            _ => Ok(Ending::Done),
        }
    }

    /// Where the run stood when it was opened, or when its last operation ended.
    pub fn overview(&self) -> &Arc<Overview> {
        &self.overview
    }

    /// Where the run is stored.
    pub fn folder(&self) -> &RunFolder {
        &self.folder
    }

    /// The whole of a result, by its id, or of a handoff, by its name.
    pub fn stored_text(&self, name: &str) -> Result<String> {
        let path = self.folder.stored(name);
        let path = path.ok_or_else(|| Error::UnknownResult(name.into()))?;
        std::fs::read_to_string(&path).about(path.display())
    }

    /// Where it works.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Cancels the work in hand, makes the logs survive a loss of power, and records the exit code.
    pub async fn close(self, exit: u8) -> Result<()> {
        self.close_observing(exit, drop).await
    }

    /// Closes it as [`Self::close`] does, and hands `observe` the events that come of that.
    pub async fn close_observing(mut self, exit: u8, observe: impl FnMut(Event)) -> Result<()> {
        self.sender.0.send(Message::Close(Some(exit))).ok();
        let closed = (&mut self.task).await.unwrap_or(Err(Error::Closed));
        std::iter::from_fn(|| self.try_next_event()).for_each(observe);
        closed
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.sender.0.send(Message::Close(None)).ok();
    }
}

/// The session's own end of the protocol.
struct Server {
    services: Arc<Services>,
    messages: mpsc::UnboundedReceiver<Message>,
    /// What came while other work was in hand.
    queue: VecDeque<Message>,
    /// Whether a turn has ended, and the user has not acted since.
    is_awaited: bool,
    /// The type and the text of the notification for an unattended run's end.
    last_words: Option<(&'static str, String)>,
}

impl Server {
    async fn serve(mut self, mut run: RunDriver) -> Result<()> {
        loop {
            let message = match self.queue.pop_front() {
                Some(message) => message,
                None => self.next_message().await,
            };
            let mut response = match message {
                Message::Close(exit) => {
                    if run.is_chat {
                        run.note_net_change().await;
                    }
                    let closed = run.close(exit);
                    self.announce_end().await;
                    return closed;
                }
                Message::Operation(Operation::Steer { .. } | Operation::Cancel) => continue,
                Message::Operation(operation) => match self.act_at_once(operation) {
                    Some(operation) => {
                        self.is_awaited = matches!(
                            operation,
                            Operation::Prompt { .. }
                                | Operation::RunPlan { .. }
                                | Operation::Review(_)
                        );
                        self.attend(run.perform(operation)).await
                    }
                    None => continue,
                },
                Message::Job(job) => {
                    self.attend(async { run.run_request(job).await.map(Response::Ended) })
                        .await
                }
            };
            let finished = run.finish_operation(&response).await;
            // The first thing that went wrong is the one to tell.
            if let (Ok(_), Err(error)) = (&response, finished) {
                response = Err(error);
            }
            self.last_words = notification(&response).filter(|_| !run.is_chat);
            self.services.events.send(Event::Idle {
                response,
                overview: run.overview().into(),
            });
        }
    }

    /// Calls the user back to an unattended run that is closed, so that a hook finds its result. The
    /// process is about to end, so this waits.
    async fn announce_end(&self) {
        const LONGEST_WAIT: Duration = Duration::from_secs(30);
        if let Some((kind, message)) = &self.last_words
            && let Some(hooks) = self.services.dispatcher.notify(kind, message)
        {
            tokio::time::timeout(LONGEST_WAIT, hooks).await.ok();
        }
    }

    /// The user is called back once if they leave the end of a turn unanswered.
    async fn next_message(&mut self) -> Message {
        /// How long the user may be silent before they are called back. Claude Code waits as long.
        const IDLE: Duration = Duration::from_secs(60);
        if std::mem::take(&mut self.is_awaited) {
            match tokio::time::timeout(IDLE, self.messages.recv()).await {
                Ok(message) => return message.unwrap_or(Message::Close(None)),
                Err(_) => {
                    let dispatcher = &self.services.dispatcher;
                    dispatcher.notify("idle_prompt", "Coppice is waiting for your input");
                }
            }
        }
        self.messages.recv().await.unwrap_or(Message::Close(None))
    }

    /// Gives back an operation that has to wait its turn.
    fn act_at_once(&self, operation: Operation) -> Option<Operation> {
        let services = &self.services;
        let person = services.dispatcher.person.as_ref();
        match operation {
            Operation::Steer { text, attachments } => {
                lock(&services.steering).push_back((text, attachments))
            }
            Operation::Answer { call, approval } => person?.approvals.give(call, approval),
            Operation::Reply { call, text } => person?.replies.give(call, text),
            Operation::SetMode(mode) => {
                if let Err(error) = services.set_mode(mode) {
                    services
                        .events
                        .notice(format!("The mode is not saved with the run: {error}"));
                }
            }
            later => return Some(later),
        }
        None
    }

    /// Waits for some work, and meanwhile takes what acts on it.
    async fn attend(&mut self, work: impl Future<Output = Result<Response>>) -> Result<Response> {
        let mut work = std::pin::pin!(work);
        loop {
            let message = tokio::select! {
                // The work goes first, so that what was asked is logged before it can be cancelled.
                biased;
                response = &mut work => return response,
                message = self.messages.recv() => message.unwrap_or(Message::Close(None)),
            };
            match message {
                Message::Operation(Operation::Cancel) => break,
                Message::Operation(operation) => {
                    let later = self.act_at_once(operation).map(Message::Operation);
                    self.queue.extend(later);
                }
                close @ Message::Close(_) => {
                    self.queue.push_front(close);
                    break;
                }
                later => self.queue.push_back(later),
            }
        }
        Ok(Response::Ended(Ending::Interrupted))
    }
}

/// The type and the text of the notification for a job that has ended like this.
fn notification(response: &Result<Response>) -> Option<(&'static str, String)> {
    const ENDED: &str = "agent_completed";
    Some(match response {
        Ok(Response::Ended(Ending::Interrupted)) => return None,
        Ok(Response::Ended(Ending::NeedsPerson(why))) => {
            ("agent_needs_input", format!("The run needs you: {why}"))
        }
        Ok(Response::Ended(ending)) if *ending != Ending::Done => {
            (ENDED, format!("The run has stopped: {ending}"))
        }
        Ok(_) => (ENDED, "The run is done".into()),
        Err(error) => (ENDED, format!("The run has failed: {error}")),
    })
}
