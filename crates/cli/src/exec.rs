//! The front end of unattended runs: lines on standard error, or events on standard output. It
//! never reads standard input.

use std::{collections::BTreeMap, time::Duration};

use coppice_runtime::{ConversationId, Ending, Event, Operation, Session};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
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
    drop(progress);
    let (exit, reason) = match ending {
        Ok(Ending::Interrupted) if let Some(exit) = terminated => (exit, "terminated".into()),
        Ok(ending) => (Exit::of(&ending), errors::ending(&ending)),
        Err(error) => (Exit::FAILED, errors::describe(&error.into())),
    };
    let mut result = RunResult {
        exit,
        reason,
        overview: session.overview().clone(),
        run: app.agent.runs().name_of(&folder),
        folder,
    };
    // A hook that is told of the end may read it. It is saved again when it is printed.
    result.save().ok();
    let closed = session.close_observing(exit.0, |event| show(&event, app.json));
    if let Err(error) = closed.await
        && exit == Exit::DONE
    {
        result.exit = Exit::FAILED;
        result.reason = error.to_string();
    }
    Ok(result)
}

/// The phases that are running. Of several, only lines that can name their phase are shown, and a
/// terminal has a live line for each.
#[derive(Default)]
struct Progress {
    titles: BTreeMap<ConversationId, String>,
    live: MultiProgress,
    lines: BTreeMap<ConversationId, ProgressBar>,
}

impl Progress {
    fn show(&mut self, event: &Event, json: bool) {
        if json {
            return show(event, json);
        }
        let are_several = self.titles.len() > 1;
        match event {
            Event::Started {
                title,
                is_phase: true,
                conversation,
                ..
            } => {
                self.titles.insert(conversation.clone(), title.clone());
            }
            Event::Ended { conversation, .. } => {
                self.titles.remove(conversation);
                self.lines.remove(conversation);
            }
            Event::Request { conversation, .. } => self.set_line(conversation, "asking the model"),
            Event::Call {
                conversation,
                label,
                ..
            } => self.set_line(conversation, label),
            _ => {}
        }
        match event {
            Event::Text(_) | Event::Thinking(_) => {}
            Event::Reply {
                text, conversation, ..
            } if are_several => {
                let title = self
                    .titles
                    .get(conversation)
                    .filter(|_| !text.trim().is_empty());
                if let Some(title) = title {
                    let line = terminal::clip(&format!("  [{title}] {}", text.trim()), COLUMNS);
                    self.live.suspend(|| terminal::warn(&line));
                }
            }
            Event::Call { .. } | Event::Result { .. } | Event::Context(_) if are_several => {}
            _ => self.live.suspend(|| show(event, json)),
        }
    }

    fn set_line(&mut self, conversation: &ConversationId, doing: &str) {
        const TICK: Duration = Duration::from_millis(200);
        let is_wanted = self.titles.len() > 1 || self.lines.contains_key(conversation);
        let Some(title) = self.titles.get(conversation) else {
            return;
        };
        if !is_wanted || self.live.is_hidden() {
            return;
        }
        let line = self.lines.entry(conversation.clone()).or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
            let line = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
            let line = self.live.add(line);
            line.enable_steady_tick(TICK);
            line
        });
        line.reset_elapsed();
        line.set_message(terminal::clip(&format!("{title}: {doing}"), COLUMNS));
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
