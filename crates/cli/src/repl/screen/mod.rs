//! What the REPL draws. Finished lines go to scrollback; below them, a few rows are drawn and
//! erased as work goes on.

mod bottom;
mod events;
mod questions;
mod typing;

use std::{
    cell::RefCell,
    collections::VecDeque,
    io::stdout,
    time::{Duration, Instant},
};

use anstyle::Style;
use coppice_runtime::{Config, Overview, ResultId, WorkMode};

use super::{
    keys::Keys,
    markdown::{Markdown, Span, wrap},
};
use crate::{
    lines,
    terminal::{self, BOLD, CYAN, DIM, GREEN, RED, clip},
};
use questions::OpenQuestion;
pub use typing::Request;

const LONGEST_LINE: usize = 400;
const BELL_AFTER: Duration = Duration::from_secs(15);

pub struct Screen {
    /// Whether the cursor can be moved.
    is_live: bool,
    has_colour: bool,
    bell_after: Duration,
    inner: RefCell<Inner>,
}

#[derive(Default)]
struct Inner {
    keys: Keys,
    markdown: Markdown,
    arriving: String,
    /// What is drawn below the scrollback.
    drawn: Vec<String>,
    started: Option<Instant>,
    activity: String,
    status: String,
    window: usize,
    queued: VecDeque<String>,
    question: Option<OpenQuestion>,
    /// The line of thinking that is still arriving.
    thought: String,
    hides_thinking: bool,
    mode: WorkMode,
    /// The call whose diff the user has seen in a question.
    previewed: Option<ResultId>,
    /// What the running command printed last.
    printed: String,
    last_result: Option<ResultId>,
    shows_output: bool,
    has_failed: bool,
}

impl Screen {
    pub fn new(config: &Config) -> Self {
        let is_live = terminal::is_capable(&stdout());
        let has_colour = terminal::has_colour(&stdout());
        let mut inner = Inner {
            keys: Keys::new(),
            // A script that reads the replies does not want it.
            hides_thinking: config.hide_thinking || !is_live,
            ..Inner::default()
        };
        inner.markdown.highlights = has_colour;
        Self {
            is_live,
            has_colour,
            bell_after: config.bell_after.map_or(BELL_AFTER, |span| span.0),
            inner: inner.into(),
        }
    }

    fn painted(&self, spans: &[Span]) -> String {
        let paint = |(style, text): &Span| match terminal::harmless(text) {
            text if self.has_colour && !text.is_empty() => format!("{style}{text}{style:#}"),
            text => text.into(),
        };
        spans.iter().map(paint).collect()
    }

    fn erased(&self) -> String {
        match std::mem::take(&mut self.inner.borrow_mut().drawn).len() {
            0 => String::new(),
            1 => "\r\x1b[J".into(),
            rows => format!("\r\x1b[{}A\x1b[J", rows - 1),
        }
    }

    fn rows(&self, rows: &[Vec<Span>]) {
        if rows.is_empty() {
            return;
        }
        terminal::print_exact(
            &rows
                .iter()
                .fold(self.erased(), |text, row| text + &self.painted(row) + "\n"),
        );
    }

    fn columns(&self) -> usize {
        if self.is_live {
            terminal::columns().saturating_sub(1).max(10)
        } else {
            usize::MAX / 8
        }
    }

    pub fn spans(&self, spans: &[Span]) {
        self.rows(&[spans.to_vec()]);
    }

    pub fn line(&self, style: Style, text: &str) {
        self.inner.borrow_mut().has_failed |=
            style == RED && text.starts_with(|c: char| !c.is_whitespace());
        let rows = text.split('\n').flat_map(|line| {
            wrap(
                vec![(style, terminal::harmless(line).into())],
                line.len() - line.trim_start().len(),
                self.columns(),
            )
        });
        self.rows(&rows.collect::<Vec<_>>());
    }

    pub fn plain(&self, text: &str) {
        self.line(Style::new(), text);
    }

    /// The start of a diff.
    pub fn diff(&self, diff: &str, most: usize) {
        self.excerpt(diff, most, diff_style);
    }

    pub fn whole_diff(&self, diff: &str) {
        for line in diff.lines() {
            let text = format!("    {}", terminal::harmless(line).replace('\t', "    "));
            self.rows(&wrap(vec![(diff_style(line), text)], 5, self.columns()));
        }
    }

    fn excerpt(&self, text: &str, most: usize, style: impl Fn(&str) -> Style) {
        let shown = text.lines().take(most).flat_map(|line| {
            wrap(
                vec![(
                    style(line),
                    format!("    {}", clip(&line.replace('\t', "    "), LONGEST_LINE)),
                )],
                5,
                self.columns(),
            )
        });
        let more = text
            .lines()
            .count()
            .checked_sub(most)
            .filter(|more| *more > 0);
        self.rows(
            &shown
                .chain(
                    more.map(|more| {
                        vec![(DIM, format!("    … {} more", lines::count(more, "line")))]
                    }),
                )
                .collect::<Vec<_>>(),
        );
    }

    pub fn reply(&self, text: &str) {
        self.stream(text);
        self.end_reply();
    }

    fn think(&self, text: &str) {
        if self.inner.borrow().hides_thinking {
            return;
        }
        for piece in text.split_inclusive('\n') {
            self.inner.borrow_mut().thought += piece;
            if piece.ends_with('\n') {
                self.end_thought();
            }
        }
    }

    fn end_thought(&self) {
        let thought = std::mem::take(&mut self.inner.borrow_mut().thought);
        self.rows(&self.thought_rows(&thought));
    }

    /// A bar marks thinking where there is no colour.
    fn thought_rows(&self, line: &str) -> Vec<Vec<Span>> {
        if line.trim().is_empty() {
            return Vec::new();
        }
        let text = vec![(DIM, terminal::harmless(line.trim()).into())];
        let rows = wrap(text, 0, self.columns() - 2).into_iter();
        rows.map(|row| [vec![(DIM, "┆ ".into())], row].concat())
            .collect()
    }

    fn stream(&self, text: &str) {
        self.end_thought();
        let Some((finished, rest)) = text.rsplit_once('\n') else {
            return self.inner.borrow_mut().arriving += text;
        };
        let finished =
            std::mem::replace(&mut self.inner.borrow_mut().arriving, rest.into()) + finished + "\n";
        let columns = self.columns();
        let rows: Vec<_> = terminal::harmless(&finished)
            .lines()
            .flat_map(|line| self.inner.borrow_mut().markdown.rows(line, columns))
            .collect();
        self.rows(&rows);
    }

    fn end_reply(&self) {
        self.end_thought();
        if !self.inner.borrow().arriving.is_empty() {
            self.stream("\n");
        }
        let table = self.inner.borrow_mut().markdown.finish(self.columns());
        self.rows(&table);
    }

    /// The line above the prompt.
    pub fn show_status(&self, overview: &Overview) {
        self.inner.borrow_mut().window = overview.policy.window;
        if let Some(context) = overview
            .context
            .as_ref()
            .filter(|_| self.is_live && overview.spend.steps > 0)
        {
            let status = lines::status(context.tokens, overview.policy.window, &overview.spend);
            self.rows(&[Vec::new(), vec![(DIM, clip(&status, self.columns()))]]);
            self.inner.borrow_mut().status = status;
        }
    }

    pub fn show_next_output(&self) {
        self.inner.borrow_mut().shows_output = true;
    }

    pub fn has_failed(&self) -> bool {
        self.inner.borrow().has_failed
    }

    pub fn take_queued(&self) -> Option<String> {
        self.inner.borrow_mut().queued.pop_front()
    }

    pub fn take_draft(&self) -> String {
        self.inner.borrow_mut().keys.take_draft()
    }

    /// What the next prompt starts with.
    pub fn set_draft(&self, draft: String) {
        self.inner.borrow_mut().keys.draft = draft.into();
    }

    pub fn begin_work(&self) {
        let inner = &mut *self.inner.borrow_mut();
        (inner.started, inner.activity) = (Some(Instant::now()), "working".into());
        inner.keys.watch();
        if self.is_live {
            terminal::print_exact("\x1b[?2004h");
        }
    }

    /// After an interruption, what was waiting to be sent comes back to the prompt.
    pub fn end_work(&self, was_interrupted: bool) {
        self.end_reply();
        self.restore();
        self.close_question();
        let inner = &mut *self.inner.borrow_mut();
        let took = inner.started.take().map(|started| started.elapsed());
        if !was_interrupted && took.is_some_and(|took| took >= self.bell_after) {
            self.ring();
        }
        inner.shows_output = false;
        inner.printed.clear();
        if was_interrupted && !inner.queued.is_empty() {
            let lines: Vec<String> = inner
                .queued
                .drain(..)
                .chain([inner.keys.take_draft()])
                .collect();
            inner.keys.draft = lines.join("\n").trim_end().into();
        }
    }

    pub fn restore(&self) {
        terminal::print_exact(&(self.erased() + if self.is_live { "\x1b[?2004l" } else { "" }));
        self.inner.borrow().keys.restore();
    }

    pub fn ring(&self) {
        if self.is_live {
            terminal::print_exact("\x07");
        }
    }

    /// Shows thinking from now on if it was hidden, and hides it otherwise.
    pub fn toggle_thinking(&self) {
        self.end_thought();
        let is_hidden = !self.inner.borrow().hides_thinking;
        self.inner.borrow_mut().hides_thinking = is_hidden;
        let state = if is_hidden { "hidden" } else { "shown" };
        self.line(DIM, &format!("Thinking is {state}."));
    }

    pub fn mode(&self) -> WorkMode {
        self.inner.borrow().mode
    }

    /// Shows the mode if it is news.
    pub fn show_mode(&self, mode: WorkMode) {
        if std::mem::replace(&mut self.inner.borrow_mut().mode, mode) != mode {
            self.line(CYAN, &lines::mode(mode));
        }
    }

    /// The result that was shown last.
    pub fn last_result(&self) -> Option<ResultId> {
        self.inner.borrow().last_result
    }
}

fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => BOLD,
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => DIM,
    }
}
