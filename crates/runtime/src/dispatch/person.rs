//! The user, where there is one: what they are asked, and what they have decided for the session.

use std::{collections::HashMap, sync::Mutex};

use coppice_context::ResultId;
use coppice_sandbox::Grant;
use tokio::sync::oneshot;

use crate::{Approval, Event, PermissionRequest, Question, WorkMode, lock, protocol::EventSink};

pub(crate) struct Person {
    events: EventSink,
    /// The present mode, and the last that was not for planning.
    modes: Mutex<(WorkMode, WorkMode)>,
    standing: Mutex<Vec<(String, Grant)>>,
    pub approvals: Awaited<Approval>,
    pub replies: Awaited<Option<String>>,
    /// Calls that run side by side ask one after the other.
    asking: tokio::sync::Mutex<()>,
}

/// The answers that calls wait for.
pub(crate) struct Awaited<T>(Mutex<HashMap<ResultId, oneshot::Sender<T>>>);

impl<T> Awaited<T> {
    fn expect(&self, call: ResultId) -> oneshot::Receiver<T> {
        let (sender, answer) = oneshot::channel();
        lock(&self.0).insert(call, sender);
        answer
    }

    /// An answer that nothing waits for, as after a cancellation, is dropped.
    pub fn give(&self, call: ResultId, answer: T) {
        if let Some(sender) = lock(&self.0).remove(&call) {
            sender.send(answer).ok();
        }
    }
}

impl Person {
    pub fn new(events: EventSink, mode: WorkMode) -> Self {
        let person = Self {
            events,
            modes: Mutex::default(),
            standing: Mutex::default(),
            approvals: Awaited(Mutex::default()),
            replies: Awaited(Mutex::default()),
            asking: tokio::sync::Mutex::default(),
        };
        person.set_mode(mode);
        person
    }

    pub fn mode(&self) -> WorkMode {
        lock(&self.modes).0
    }

    /// The mode in which a plan is run.
    pub fn mode_for_work(&self) -> WorkMode {
        lock(&self.modes).1
    }

    pub fn set_mode(&self, mode: WorkMode) {
        let (present, for_work) = &mut *lock(&self.modes);
        *present = mode;
        if mode != WorkMode::Plan {
            *for_work = mode;
        }
    }

    pub(super) fn standing_grants(&self, subject: &str) -> Vec<Grant> {
        let standing = lock(&self.standing);
        standing
            .iter()
            .filter(|(known, grant)| known == subject || grant.is_for_one_address())
            .map(|(_, grant)| grant.clone())
            .collect()
    }

    /// What the user allows, if anything.
    pub(super) async fn permit(&self, request: PermissionRequest) -> Option<Grant> {
        let _asking = self.asking.lock().await;
        let answer = self.approvals.expect(request.call);
        self.events.send(Event::Permission(request.clone()));
        let grant = request.denial.grant;
        match answer.await.unwrap_or(Approval::No) {
            Approval::No => None,
            Approval::WholeNetwork => grant.is_for_one_address().then_some(Grant::Network),
            Approval::Once => Some(grant),
            Approval::Always => {
                lock(&self.standing).push((request.subject, grant.clone()));
                Some(grant)
            }
        }
    }

    /// What the user says to a question of the model, if anything.
    pub(super) async fn reply_to(&self, call: ResultId, question: Question) -> Option<String> {
        let _asking = self.asking.lock().await;
        let answer = self.replies.expect(call);
        self.events.send(Event::Question { call, question });
        answer.await.ok().flatten()
    }
}
