//! One open session: it takes the client's orders, and passes on the run's events.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::*;
use coppice_runtime::{
    Ending, Event, Limit, Operation, Response, Runs, Session, WorkMode, config::parse_keyword,
};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    Responder, commands, failure, invalid,
    prompt::Prompt,
    questions, refuse, respond,
    updates::{self, Updates},
};
use crate::{errors, exit::Exit, lines, outcome, terminal};

pub enum Order {
    Prompt(Vec<ContentBlock>, Responder),
    SetMode(String, Responder),
    Cancel,
    Close(Responder),
    /// Close, since it is being opened again.
    MakeWay,
}

impl Order {
    pub fn into_responder(self) -> Option<Responder> {
        match self {
            Self::Prompt(_, responder) | Self::SetMode(_, responder) | Self::Close(responder) => {
                Some(responder)
            }
            Self::Cancel | Self::MakeWay => None,
        }
    }
}

/// The prompt that is being worked on.
struct Turn {
    responder: Responder,
    /// Its pictures are files until it ends.
    _prompt: Prompt,
    runs_a_plan: bool,
    is_review: bool,
    is_cancelled: bool,
}

pub struct OpenSession {
    session: Session,
    updates: Updates,
    /// What the user should know. A client shows nothing before the first prompt.
    notices: Vec<String>,
    has_forms: bool,
    is_new: bool,
    turn: Option<Turn>,
    waiting: VecDeque<(Vec<ContentBlock>, Responder)>,
    questions: JoinSet<Operation>,
}

impl OpenSession {
    pub fn new(
        session: Session,
        updates: Updates,
        notices: Vec<String>,
        has_forms: bool,
        is_new: bool,
    ) -> Self {
        Self {
            session,
            updates,
            notices,
            has_forms,
            is_new,
            turn: None,
            waiting: VecDeque::new(),
            questions: JoinSet::new(),
        }
    }

    pub fn id(&self) -> &SessionId {
        &self.updates.session
    }

    /// Answers the request that opened it, and works until it is closed.
    pub async fn serve(mut self, opened: Responder, mut orders: mpsc::UnboundedReceiver<Order>) {
        let mode = self.session.overview().mode;
        let (modes, options) = (updates::modes(mode), updates::options(mode));
        if self.is_new {
            respond(
                opened,
                Ok(NewSessionResponse::new(self.id().clone())
                    .modes(modes)
                    .config_options(options)),
            );
        } else {
            respond(
                opened,
                Ok(LoadSessionResponse::new()
                    .modes(modes)
                    .config_options(options)),
            );
            self.updates.usage(self.session.overview());
        }
        let offered = AvailableCommandsUpdate::new(commands::available(&self.session));
        self.updates
            .send(SessionUpdate::AvailableCommandsUpdate(offered));
        let closing = loop {
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    Some(Order::Cancel) => self.cancel(),
                    Some(Order::SetMode(name, responder)) => self.set_mode(&name, responder),
                    Some(Order::Prompt(blocks, responder)) => self.waiting.push_back((blocks, responder)),
                    last => break last,
                },
                Some(Ok(answer)) = self.questions.join_next() => self.session.send(answer),
                event = self.session.next_event() => match event {
                    Some(event) => self.take(event),
                    None => break None,
                },
            }
            while self.turn.is_none()
                && let Some((blocks, responder)) = self.waiting.pop_front()
            {
                self.begin(blocks, responder);
            }
        };
        self.close(closing).await;
        while let Ok(late) = orders.try_recv() {
            if let Some(responder) = late.into_responder() {
                refuse(responder, failure(coppice_runtime::Error::Closed));
            }
        }
    }

    async fn close(mut self, order: Option<Order>) {
        self.cancel();
        while self.turn.is_some()
            && let Some(event) = self.session.next_event().await
        {
            self.take(event);
        }
        if let Some(turn) = self.turn.take() {
            refuse(turn.responder, failure(coppice_runtime::Error::Closed));
        }
        // Clients come back for a session in which nothing was said, so it is not deleted.
        let (folder, is_empty) = (
            self.session.folder().clone(),
            self.session.overview().context.is_none(),
        );
        let mut closed = self.session.close(Exit::DONE.0).await;
        if is_empty {
            closed = closed.and_then(|()| Runs::unlist(&folder));
        }
        if let Err(error) = closed {
            terminal::warn(&error.to_string());
        }
        if let Some(Order::Close(responder)) = order {
            respond(responder, Ok(CloseSessionResponse::new()));
        }
    }

    fn cancel(&mut self) {
        for (_, responder) in self.waiting.drain(..) {
            respond(responder, Ok(PromptResponse::new(StopReason::Cancelled)));
        }
        if let Some(turn) = &mut self.turn {
            turn.is_cancelled = true;
            self.session.send(Operation::Cancel);
        }
    }

    fn set_mode(&mut self, name: &str, responder: Responder) {
        match parse_keyword::<WorkMode>(name) {
            Err(problem) => refuse(responder, invalid(problem)),
            Ok(mode) => {
                self.session.send(Operation::SetMode(mode));
                self.updates.mode(mode);
                if responder.method() == AGENT_METHOD_NAMES.session_set_mode {
                    respond(responder, Ok(SetSessionModeResponse::new()));
                } else {
                    respond(
                        responder,
                        Ok(SetSessionConfigOptionResponse::new(updates::options(mode))),
                    );
                }
            }
        }
    }

    fn begin(&mut self, blocks: Vec<ContentBlock>, responder: Responder) {
        let prompt = match Prompt::read(blocks, self.session.workspace()) {
            Ok(prompt) => prompt,
            Err(error) => return refuse(responder, error),
        };
        while let Some(event) = self.session.try_next_event() {
            self.take(event);
        }
        self.updates.begin_turn();
        for notice in self.notices.drain(..) {
            self.updates.note(&notice);
        }
        let meaning =
            commands::meaning(&prompt, &self.session).unwrap_or_else(|error| commands::Meaning {
                text: Some(errors::describe(&error)),
                ..Default::default()
            });
        if let Some(mode) = meaning.mode {
            self.session.send(Operation::SetMode(mode));
            self.updates.mode(mode);
            self.updates.note(&lines::mode(mode));
        }
        meaning.text.iter().for_each(|text| self.updates.note(text));
        let Some(operation) = meaning.operation else {
            return respond(responder, Ok(PromptResponse::new(StopReason::EndTurn)));
        };
        let runs_a_plan = matches!(operation, Operation::RunPlan { .. });
        let is_review = matches!(operation, Operation::Review(_));
        self.turn = Some(Turn {
            responder,
            _prompt: prompt,
            runs_a_plan,
            is_review,
            is_cancelled: false,
        });
        self.session.send(operation);
    }

    fn take(&mut self, event: Event) {
        let connection = || self.updates.connection.clone();
        match event {
            Event::Notice { text } if self.turn.is_none() => self.notices.push(text),
            Event::Permission(request) => {
                let call = self.updates.in_question(&request);
                self.questions.spawn_local(questions::permission(
                    connection(),
                    self.id().clone(),
                    request,
                    call,
                ));
            }
            Event::Question { call, question } if self.has_forms => {
                self.questions.spawn_local(questions::form(
                    connection(),
                    self.id().clone(),
                    call,
                    question,
                ));
            }
            Event::Question { call, .. } => {
                self.session.send(Operation::Reply { call, text: None })
            }
            Event::Idle { response, .. } => self.end(response),
            event => self.updates.show(event),
        }
    }

    fn end(&mut self, response: coppice_runtime::Result<Response>) {
        // A late answer must not reach the next turn.
        self.questions = JoinSet::new();
        let Some(turn) = self.turn.take() else { return };
        let overview = self.session.overview();
        self.updates.usage(overview);
        if turn.runs_a_plan && response.is_ok() {
            self.updates.phases(&overview.phases, false);
        }
        if (turn.runs_a_plan || turn.is_review) && response.is_ok() {
            self.updates.note(&updates::fenced(
                "",
                &outcome::of_job(overview, turn.is_review),
            ));
        }
        let reason = match &response {
            _ if turn.is_cancelled => StopReason::Cancelled,
            Ok(Response::Ended(Ending::Interrupted)) => StopReason::Cancelled,
            Ok(Response::Ended(Ending::Limit(Limit::Steps(_)))) => StopReason::MaxTurnRequests,
            // Editors take this for a reply that was too long. Other limits are told in words.
            Ok(Response::Ended(Ending::Limit(Limit::Context(_)))) => StopReason::MaxTokens,
            _ => StopReason::EndTurn,
        };
        match response {
            _ if reason == StopReason::Cancelled => {}
            Ok(Response::Diff(Some(diff))) => self.updates.note(&updates::fenced("diff", &diff)),
            Ok(response) => lines::response(&response)
                .iter()
                .for_each(|text| self.updates.note(text)),
            // Such as "there is nothing to undo".
            Err(error) if error.is_refusal() => self.updates.note(&errors::describe(&error.into())),
            Err(error) => return refuse(turn.responder, failure(error)),
        }
        respond(turn.responder, Ok(PromptResponse::new(reason)));
    }
}
