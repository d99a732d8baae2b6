//! The REPL's front end. Finished lines go to scrollback; below them, a few rows are drawn and
//! erased as work goes on.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io::stdout,
    time::{Duration, Instant},
};

use anstyle::Style;
use coppice_runtime::{Approval, Event, Operation, Overview, PermissionRequest};
use coppice_sandbox::Grant;

use super::{
    keys::{Key, Keys},
    markdown::{Markdown, Span, wrap},
};
use crate::{
    lines,
    terminal::{self, BOLD, CYAN, DIM, GREEN, RED, YELLOW, clip},
};

const TICK: Duration = Duration::from_millis(25);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// How much of a line that is still arriving is shown.
const PREVIEW_ROWS: usize = 8;
const PREVIEW_BYTES: usize = 4_000;
const LONGEST_LINE: usize = 400;
const DIFF_LINES: usize = 24;
const OUTPUT_LINES: usize = 200;

pub struct Screen {
    /// Whether the cursor can be moved.
    is_live: bool,
    has_colour: bool,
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
    /// The call that the user is being asked about, and what they had been typing before.
    question: Option<(PermissionRequest, String)>,
    shows_output: bool,
    has_failed: bool,
}

impl Screen {
    pub fn new() -> Self {
        let is_live = terminal::is_capable(&stdout());
        let has_colour = terminal::has_colour(&stdout());
        let mut inner = Inner {
            keys: Keys::new(),
            ..Inner::default()
        };
        inner.markdown.highlights = has_colour;
        Self {
            is_live,
            has_colour,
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

    pub fn diff(&self, diff: &str, most: usize) {
        let style = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => BOLD,
            [b'+', ..] => GREEN,
            [b'-', ..] => RED,
            [b'@', ..] => CYAN,
            _ => DIM,
        };
        self.excerpt(diff, most, style);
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

    fn stream(&self, text: &str) {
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
        let inner = &mut *self.inner.borrow_mut();
        (inner.started, inner.question, inner.shows_output) = Default::default();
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

    /// Keeps the bottom rows fresh and reads the keyboard, until that gives the session something
    /// to do.
    pub async fn next_operation(&self) -> Operation {
        loop {
            let key = self.inner.borrow_mut().keys.poll();
            match key {
                Some(Key::Interrupt) => return Operation::Cancel,
                Some(Key::Line(line)) => {
                    if let Some(operation) = self.take_line(line) {
                        return operation;
                    }
                }
                None => {
                    self.redraw();
                    tokio::time::sleep(TICK).await;
                }
            }
        }
    }

    /// A line that was entered during a turn answers the open question, or is for the model.
    fn take_line(&self, line: String) -> Option<Operation> {
        let question = self.inner.borrow_mut().question.take();
        if let Some((PermissionRequest { call, denial, .. }, draft)) = question {
            self.inner.borrow_mut().keys.draft = draft.into();
            let (approval, told) = match line.trim().to_lowercase().as_str() {
                "y" | "yes" | "once" => (Approval::Once, "Allowed once."),
                "a" | "always" => (Approval::Always, "Allowed for this session."),
                "w" if denial.grant.is_for_one_address() => {
                    (Approval::WholeNetwork, "The whole network is allowed once.")
                }
                _ => (Approval::No, "Not allowed."),
            };
            self.line(DIM, told);
            return Some(Operation::Answer { call, approval });
        }
        if line.trim().is_empty() {
            return None;
        }
        // It stays in the queue until the model has it. A command, and what follows one, waits for
        // the prompt.
        let queued = &mut self.inner.borrow_mut().queued;
        queued.push_back(line.clone());
        let has_command = queued.iter().any(|line| line.starts_with(['/', '!']));
        (!has_command).then_some(Operation::Steer(line))
    }

    fn redraw(&self) {
        let rows = if self.is_live {
            self.bottom_rows()
        } else {
            Vec::new()
        };
        if rows != self.inner.borrow().drawn {
            terminal::print_exact(&(self.erased() + &rows.join("\n")));
            self.inner.borrow_mut().drawn = rows;
        }
    }

    fn bottom_rows(&self) -> Vec<String> {
        let inner = self.inner.borrow();
        let columns = self.columns();
        let recent = &inner.arriving[inner
            .arriving
            .ceil_char_boundary(inner.arriving.len().saturating_sub(PREVIEW_BYTES))..];
        let mut rows = if recent.is_empty() {
            Vec::new()
        } else {
            inner.markdown.preview(&terminal::harmless(recent), columns)
        };
        rows.drain(..rows.len().saturating_sub(PREVIEW_ROWS));
        let draft =
            terminal::harmless(&String::from_utf8_lossy(&inner.keys.draft)).replace('\n', "⏎");
        let typing = |prompt: &str| {
            wrap(
                vec![(BOLD, prompt.into()), (Style::new(), draft.clone())],
                0,
                columns,
            )
            .pop()
        };
        if let Some((request, _)) = &inner.question {
            rows.extend(typing(&format!("{}: ", choices(request))));
        } else {
            let elapsed = inner
                .started
                .map(|started| started.elapsed())
                .unwrap_or_default();
            let frame = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
            let activity = clip(&inner.activity, columns / 2);
            let line = format!(
                "{frame} {}s {activity} · {}",
                elapsed.as_secs(),
                if inner.status.is_empty() {
                    "Ctrl-C stops it"
                } else {
                    &inner.status
                }
            );
            rows.push(vec![(DIM, clip(&line, columns))]);
            rows.extend(
                inner
                    .queued
                    .iter()
                    .rev()
                    .take(3)
                    .rev()
                    .map(|line| vec![(DIM, clip(&format!("next: {line}"), columns))]),
            );
            rows.extend((!draft.is_empty()).then(|| typing("> ")).flatten());
        }
        rows.iter().map(|row| self.painted(row)).collect()
    }
}

impl Screen {
    /// Shows an event. A question that nobody can be asked is answered at once.
    pub fn show(&self, event: &Event) -> Option<Operation> {
        match event {
            Event::Permission(request) => return self.ask(request),
            Event::Text(text) => {
                self.stream(text);
                return None;
            }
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
            _ => {}
        }
        let spans = lines::event(event, self.columns()).into_iter();
        let rows: Vec<_> = spans
            .flat_map(|span| wrap(vec![span], 2, self.columns()))
            .collect();
        let shows_output = matches!(event, Event::Result { .. })
            && std::mem::take(&mut self.inner.borrow_mut().shows_output);
        self.rows(&rows[..if shows_output { 1 } else { rows.len() }]);
        match event {
            Event::Result {
                diff: Some(diff), ..
            } => self.diff(diff, DIFF_LINES),
            Event::Result { text, .. } if shows_output => {
                self.excerpt(text, OUTPUT_LINES, |_| Style::new())
            }
            _ => {}
        }
        None
    }

    fn ask(&self, request: &PermissionRequest) -> Option<Operation> {
        let PermissionRequest {
            call,
            subject,
            denial,
        } = request;
        if !self.inner.borrow().keys.is_terminal() {
            return Some(Operation::Answer {
                call: *call,
                approval: Approval::No,
            });
        }
        let question = match denial.grant {
            Grant::Call => format!("{}. Run it?", denial.what),
            _ => format!(
                "The sandbox denied {}. Run it {}?",
                denial.what, denial.grant
            ),
        };
        self.line(YELLOW, &format!("{subject}\n{question}"));
        if !self.is_live {
            self.plain(choices(request));
        }
        // What was being typed for the model must not become the answer.
        let draft = self.take_draft();
        self.inner.borrow_mut().question = Some((request.clone(), draft));
        None
    }
}

fn choices(request: &PermissionRequest) -> &'static str {
    if request.denial.grant.is_for_one_address() {
        "[y] once, [a] always for this address, [w] the whole network once, [n] no"
    } else {
        "[y] once, [a] always for this, [n] no"
    }
}
