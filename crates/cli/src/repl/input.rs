//! The prompt: editing, history and completion.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use coppice_runtime::{Agent, Warning, lock};
use coppice_workspace::{Secrets, Source, instructions::Commands, text};
use rustyline::{
    Cmd, CompletionType, ConditionalEventHandler, Config, Editor, EventContext, EventHandler,
    KeyCode, KeyEvent, Modifiers,
    completion::{Completer, Pair},
    error::ReadlineError,
    history::FileHistory,
};

use crate::{slash::COMMANDS, terminal};

const HISTORY_LINES: usize = 5_000;

/// Keys that do what a command does.
const SHORTCUTS: [(KeyEvent, &str); 4] = [
    (KeyEvent(KeyCode::BackTab, Modifiers::NONE), "mode"),
    (KeyEvent(KeyCode::Char('G'), Modifiers::CTRL), "edit"),
    (KeyEvent(KeyCode::Char('O'), Modifiers::CTRL), "show"),
    (KeyEvent(KeyCode::Char('T'), Modifiers::CTRL), "thinking"),
];

/// The command of the shortcut that ended the last line, if one did.
type Pressed = Arc<Mutex<Option<&'static str>>>;

pub enum Typed {
    Line(String),
    /// A key that stands for a slash command, and what had been typed before it.
    Shortcut {
        command: &'static str,
        draft: String,
    },
    End,
    Terminated(crate::exit::Exit),
}

pub struct LineEditor {
    /// It is lent to a thread while it waits, so that background commands keep running.
    editor: Option<Editor<Helper, FileHistory>>,
    pressed: Pressed,
    history: PathBuf,
    unsaved: Vec<String>,
}

impl LineEditor {
    pub fn new(agent: &Agent) -> anyhow::Result<Self> {
        let config = Config::builder()
            .max_history_size(HISTORY_LINES)?
            .completion_type(CompletionType::List)
            .build();
        let mut editor = Editor::with_config(config)?;
        let pressed = Pressed::default();
        editor.set_helper(Some(Helper {
            folder: agent.folder().into(),
            commands: Vec::new(),
        }));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        for (key, command) in SHORTCUTS {
            let pressed = pressed.clone();
            let handler = Box::new(Shortcut { command, pressed });
            editor.bind_sequence(key, EventHandler::Conditional(handler));
        }
        let history = agent.setup().history_file();
        if history.exists()
            && let Err(error) = editor.load_history(&history)
        {
            let warning = Warning::Unread(format!("{}: {error}", history.display()));
            crate::terminal::warn(&warning.to_string());
        }
        Ok(Self {
            editor: Some(editor),
            pressed,
            history,
            unsaved: Vec::new(),
        })
    }

    /// Lets Tab complete the user's own commands too.
    pub fn offer(&mut self, commands: &Commands) {
        if let Some(helper) = self.editor.as_mut().and_then(Editor::helper_mut) {
            helper.commands = commands.names().map(Into::into).collect();
        }
    }

    async fn line(&mut self, prompt: &str, draft: String) -> Result<String, ReadlineError> {
        let mut editor = self.editor.take().ok_or(ReadlineError::Eof)?;
        let prompt = if std::io::stdin().is_terminal() {
            terminal::harmless(prompt).into_owned()
        } else {
            String::new()
        };
        let reading = tokio::task::spawn_blocking(move || {
            (editor.readline_with_initial(&prompt, (&draft, "")), editor)
        });
        let (line, editor) = reading.await.map_err(|_| ReadlineError::Eof)?;
        self.editor = Some(editor);
        line
    }

    /// Reads on while what is entered ends in a backslash. Those inside a paste stay as they are.
    async fn continued_lines(
        &mut self,
        prompt: &str,
        draft: String,
    ) -> Result<String, ReadlineError> {
        let mut text = self.line(prompt, draft).await?;
        while text.ends_with('\\') && lock(&self.pressed).is_none() {
            let more = match self.line("  ", String::new()).await {
                Err(ReadlineError::Eof) => break,
                more => more?,
            };
            text.pop();
            text += &format!("\n{more}");
        }
        Ok(text)
    }

    pub async fn ask(&mut self, prompt: &str) -> Option<String> {
        let line = self.line(prompt, String::new()).await;
        lock(&self.pressed).take();
        line.ok()
            .map(|answer| answer.trim().to_owned())
            .filter(|answer| !answer.is_empty())
    }

    /// The next message that is not empty. `draft` is what was typed ahead.
    pub async fn read(&mut self, prompt: &str, mut draft: String) -> Typed {
        loop {
            let line = match self
                .continued_lines(prompt, std::mem::take(&mut draft))
                .await
            {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(_) => return Typed::End,
            };
            let pressed = lock(&self.pressed).take();
            let begun = match pressed {
                Some("edit") => Some(line.clone()),
                Some(command) => {
                    return Typed::Shortcut {
                        command,
                        draft: line,
                    };
                }
                None => (line.trim() == "/edit").then(String::new),
            };
            if let Some(begun) = begun {
                draft = edit(&begun).unwrap_or_else(|error| {
                    terminal::warn(&format!("The editor failed: {error}"));
                    begun
                });
            } else if !line.trim().is_empty() {
                self.editor
                    .iter_mut()
                    .for_each(|editor| drop(editor.add_history_entry(&line)));
                self.unsaved.push(line.clone());
                return Typed::Line(line);
            }
        }
    }

    /// Adds the new lines to the history file, without their secrets. Losing them is no reason to
    /// stop.
    pub fn save(&mut self, secrets: &Secrets) {
        use rustyline::history::History;
        let Ok(config) = Config::builder().max_history_size(HISTORY_LINES) else {
            return;
        };
        let mut new = FileHistory::with_config(&config.build());
        self.unsaved
            .drain(..)
            .for_each(|line| drop(new.add(&secrets.mask(line.clone(), Source::Words))));
        if std::io::stdin().is_terminal() {
            self.history.parent().map(std::fs::create_dir_all);
            new.append(&self.history).ok();
        }
    }
}

fn edit(begun: &str) -> anyhow::Result<String> {
    let file = tempfile::Builder::new().suffix(".md").tempfile()?;
    std::fs::write(file.path(), begun)?;
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let script = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &script, "sh"])
        .arg(file.path())
        .status()?;
    anyhow::ensure!(status.success(), "{status}");
    Ok(text::read_document(file.path())?.trim_end().into())
}

struct Shortcut {
    command: &'static str,
    pressed: Pressed,
}

impl ConditionalEventHandler for Shortcut {
    fn handle(
        &self,
        _: &rustyline::Event,
        _: rustyline::RepeatCount,
        _: bool,
        _: &EventContext,
    ) -> Option<Cmd> {
        *lock(&self.pressed) = Some(self.command);
        Some(Cmd::AcceptLine)
    }
}

/// The files that a message names with `@`. A word that names none, such as `@media`, is just a
/// word.
pub fn attachments(message: &str, folder: &Path) -> Vec<String> {
    let message = message.replace("\\ ", "\0");
    let named = message
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('@'))
        .map(|path| path.replace('\0', " "));
    // Punctuation, or a Korean particle, may follow the name directly.
    let existing = |path: String| {
        let mut ends = path.char_indices().map(|(at, c)| at + c.len_utf8()).rev();
        let is_suffix = |end: usize| {
            path[end..]
                .chars()
                .all(|c| ".,;:!?)'\"".contains(c) || !c.is_ascii())
        };
        ends.find(|&end| is_suffix(end) && folder.join(&path[..end]).exists())
            .map(|end| path[..end].to_owned())
    };
    named.filter_map(existing).collect()
}

struct Helper {
    folder: PathBuf,
    /// The names of the user's own commands.
    commands: Vec<String>,
}

impl rustyline::Helper for Helper {}
impl rustyline::validate::Validator for Helper {}
impl rustyline::highlight::Highlighter for Helper {}
impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let word = line[..at]
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let pair = |text: &str| Pair {
            display: terminal::harmless(text).into(),
            replacement: terminal::harmless(text).replace(' ', "\\ "),
        };
        if let Some(begun) = word.strip_prefix('/').filter(|_| word.len() == at) {
            let own = self.commands.iter().map(String::as_str);
            let names = COMMANDS.iter().map(|command| command.0).chain(own);
            return Ok((
                1,
                names
                    .filter(|name| name.starts_with(begun))
                    .map(pair)
                    .collect(),
            ));
        }
        let Some(path) = word
            .strip_prefix('@')
            .or(line.starts_with("/exec ").then_some(word))
        else {
            return Ok((at, Vec::new()));
        };
        let (folder, begun) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let entries = self
            .folder
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let names = entries.map(|entry| {
            entry.file_name().to_string_lossy().into_owned()
                + if entry.path().is_dir() { "/" } else { "" }
        });
        let mut names: Vec<String> = names
            .filter(|name| name.starts_with(begun) && (!name.starts_with('.') || !begun.is_empty()))
            .collect();
        names.sort();
        Ok((
            at - begun.len(),
            names.iter().map(|name| pair(name)).collect(),
        ))
    }
}
