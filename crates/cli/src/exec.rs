//! The front end of unattended runs: lines on standard error, or events on standard output. It
//! never reads standard input.

use std::collections::BTreeMap;

use coppice_runtime::{ConversationId, Ending, Event, Operation, Session};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    app::App,
    errors,
    exit::Exit,
    lines,
    outcome::{RunResult, interim_summary},
    signals::Termination,
    terminal,
};

const COLUMNS: usize = 200;

/// Shows a job until it ends, fails or is interrupted, and closes its session.
pub async fn follow(app: &App, mut session: Session) -> anyhow::Result<RunResult> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut termination = Termination::listen()?;
    let folder = session.folder().clone();
    if app.json {
        let path = folder.path().to_string_lossy();
        terminal::print_json(
            &serde_json::json!({"event": "run", "version": 1, "id": folder.id(), "folder": path}),
        );
    }
    let sender = session.sender();
    let mut progress = Progress::default();
    let mut terminated = None;
    let mut observe = |event: Event| match event {
        // The last write reports what goes wrong.
        Event::Phases(phases) => drop(folder.set_summary(&interim_summary(&phases))),
        event => progress.show(&event, app.json),
    };
    let ending = loop {
        tokio::select! {
            ending = session.wait(&mut observe) => break ending,
            _ = interrupt.recv() => {}
            exit = termination.requested() => terminated = Some(exit),
        }
        sender.send(Operation::Cancel);
    };
    let (mut exit, mut reason) = match ending {
        Ok(Ending::Interrupted) if let Some(exit) = terminated => (exit, "terminated".into()),
        Ok(ending) => (Exit::of(&ending), errors::ending(&ending)),
        Err(error) => (Exit::FAILED, errors::describe(&error.into())),
    };
    let overview = session.overview().clone();
    if let Err(error) = session.close(exit.0).await
        && exit == Exit::DONE
    {
        exit = Exit::FAILED;
        reason = error.to_string();
    }
    Ok(RunResult {
        exit,
        reason,
        overview,
        run: app.agent.runs().name_of(&folder),
        folder,
    })
}

/// The phases that are running. Of several, only lines that can name their phase are shown.
#[derive(Default)]
struct Progress(BTreeMap<ConversationId, String>);

impl Progress {
    fn show(&mut self, event: &Event, json: bool) {
        let are_several = self.0.len() > 1 && !json;
        match event {
            Event::Started {
                title,
                is_phase: true,
                conversation,
                ..
            } => {
                self.0.insert(conversation.clone(), title.clone());
            }
            Event::Ended { conversation, .. } => drop(self.0.remove(conversation)),
            Event::Reply {
                text, conversation, ..
            } if are_several => {
                let title = self.0.get(conversation).filter(|_| !text.trim().is_empty());
                if let Some(title) = title {
                    terminal::warn(&terminal::clip(
                        &format!("  [{title}] {}", text.trim()),
                        COLUMNS,
                    ));
                }
                return;
            }
            Event::Call { .. } | Event::Result { .. } | Event::Context(_) if are_several => return,
            _ => {}
        }
        show(event, json);
    }
}

fn show(event: &Event, json: bool) {
    match event {
        // The reply follows whole.
        Event::Text(_) | Event::Thinking(_) => {}
        Event::Skipped(_) | Event::Call { runs: false, .. } if json => {}
        _ if json => terminal::print_json(event),
        Event::Reply { text, .. } if !text.trim().is_empty() => {
            terminal::warn(&format!("  {}", terminal::clip(text.trim(), COLUMNS)))
        }
        _ => {
            for (style, line) in lines::event(event, COLUMNS) {
                terminal::report(style, &line);
            }
        }
    }
}
