//! How the session's events look in the REPL.

use anstyle::Style;
use coppice_runtime::{Event, Operation, Past, ResultId};

use super::Screen;
use crate::{
    lines,
    repl::markdown::wrap,
    terminal::{BOLD, DIM, YELLOW, clip},
};

const DIFF_LINES: usize = 24;
/// Of what the user has asked to see.
const OUTPUT_LINES: usize = 200;
/// Of what the model's commands print.
const CLOSING_LINES: usize = 3;

impl Screen {
    /// Shows an event. A question that nobody can be asked is answered at once.
    pub fn show(&self, event: &Event) -> Option<Operation> {
        match event {
            Event::Permission(request) => return self.ask_permission(request),
            Event::Question { call, question } => return self.ask_question(*call, question),
            Event::Notice { text } => {
                self.line(YELLOW, text);
                return None;
            }
            Event::Mode(mode) => self.show_mode(*mode),
            Event::Text(text) => self.stream(text),
            Event::Thinking(text) => self.think(text),
            Event::Printed { tail, .. } => self.inner.borrow_mut().printed.clone_from(tail),
            Event::Steered(text) => {
                self.take_queued();
                self.line(BOLD, &format!("> {text}"));
            }
            Event::Reply { usage, spend, .. } => {
                self.end_reply();
                let inner = &mut *self.inner.borrow_mut();
                if let Some(usage) = usage {
                    inner.status = lines::status(usage.input + usage.output, inner.window, spend);
                }
            }
            Event::Retry { .. } => self.end_reply(),
            Event::Request { .. } => self.inner.borrow_mut().activity = "thinking".into(),
            Event::Call { label, .. } => self.inner.borrow_mut().activity = label.clone(),
            Event::Result { .. } => {
                self.show_result(event);
                return None;
            }
            _ => {}
        }
        self.spans_wrapped(lines::event(event, self.columns()));
        None
    }

    fn show_result(&self, event: &Event) {
        let Event::Result {
            id,
            failed,
            text,
            diff,
            verdict,
            ..
        } = event
        else {
            return;
        };
        let is_wanted = {
            let inner = &mut *self.inner.borrow_mut();
            inner.last_result = Some(*id);
            inner.printed.clear();
            std::mem::take(&mut inner.shows_output)
        };
        let mut heading = lines::event(event, self.columns());
        if is_wanted {
            heading.truncate(1);
        }
        self.spans_wrapped(heading);
        match diff {
            Some(_) if self.inner.borrow().previewed == Some(*id) => {}
            Some(diff) => self.diff(diff, DIFF_LINES),
            None if is_wanted => self.output(text),
            // A count of tests says it all, and a failure has its cause in the heading.
            None if verdict.as_deref() == Some("exit 0") && !failed => {
                self.closing_lines(*id, text)
            }
            None => {}
        }
    }

    /// The last few things that happened in a conversation, from a message of the user on.
    pub fn show_end_of(&self, past: &[Past]) {
        const MESSAGES: usize = 2;
        const LINES: usize = 6;
        let is_message = |at: &usize| matches!(past[*at], Past::Message(_));
        let start = (0..past.len()).rev().filter(is_message).nth(MESSAGES - 1);
        for turn in past[start.unwrap_or(0)..].chunk_by(|_, next| !matches!(next, Past::Message(_)))
        {
            let left_out = turn.len().saturating_sub(LINES);
            self.show_past(&turn[0]);
            if left_out > 0 {
                self.line(
                    DIM,
                    &format!("  … {}", lines::count(left_out, "earlier step")),
                );
            }
            turn[1 + left_out..]
                .iter()
                .for_each(|it| self.show_past(it));
        }
    }

    fn show_past(&self, past: &Past) {
        match past {
            Past::Message(text) => {
                self.line(BOLD, &format!("> {}", clip(text, 3 * self.columns())))
            }
            Past::Reply(text) => self.reply(text),
            Past::Call(_, result) => {
                self.inner.borrow_mut().last_result = Some(result.id);
                let call = format!("  {} {}", result.id, result.info.label);
                self.line(
                    DIM,
                    &lines::result(&call, result.info.failed, None, self.columns()),
                );
            }
        }
    }

    /// The start of a result that the user wants to see.
    pub fn output(&self, text: &str) {
        self.excerpt(text, OUTPUT_LINES, |_| Style::new());
    }

    fn closing_lines(&self, id: ResultId, text: &str) {
        let is_said = |line: &&str| !line.trim().is_empty() && *line != "[exit 0]";
        let said: Vec<&str> = text.lines().filter(is_said).collect();
        let (earlier, closing) = said.split_at(said.len().saturating_sub(CLOSING_LINES));
        let more = (!earlier.is_empty()).then(|| format!("… /show {id} has the rest"));
        for line in more.as_deref().iter().chain(closing) {
            self.spans(&[(DIM, clip(&format!("    {line}"), self.columns()))]);
        }
    }

    fn spans_wrapped(&self, lines: Vec<(Style, String)>) {
        let rows = lines
            .into_iter()
            .flat_map(|line| wrap(vec![line], 2, self.columns()));
        self.rows(&rows.collect::<Vec<_>>());
    }
}
