//! The bot's one comment in a thread. Its first line, which is not shown, holds all that the bot
//! remembers between CI runs.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::MARK;
use crate::ci::forge::{Comment, Forge};

/// GitHub takes 65,536 characters in a comment or a description.
const LONGEST_TEXT: usize = 50_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Grows with each change, which tells the newer of two threads' comments.
    pub serial: u64,
    /// The ids of the comments, reviews and events that have been answered.
    pub answered: Vec<String>,
    pub work: Option<WorkSoFar>,
    /// The CI run that has begun to work, until it has published.
    pub busy: Option<String>,
    /// Whether another run was turned away meanwhile.
    pub has_waiting: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkSoFar {
    pub branch: String,
    /// The last commit before any of the bot's.
    pub start: String,
    /// The last commit that was pushed, or else the one that the run began at.
    pub commit: String,
    /// The CI job that keeps the run's folder.
    pub job: Option<String>,
    /// Whether anything has been pushed.
    pub has_commits: bool,
    /// Whether the bot has made the pull request a draft, so that it may mark it as ready.
    pub has_drafted: bool,
}

/// Some threads, as they stand.
pub struct Threads<'a> {
    forge: &'a dyn Forge,
    login: String,
    /// Each thread's number, with the id of the bot's comment in it.
    own: Vec<(u64, Option<u64>)>,
    pub memory: Memory,
    /// What the bot said last.
    pub last_words: String,
    /// Everybody else's comments.
    pub comments: Vec<Comment>,
}

impl<'a> Threads<'a> {
    pub fn read(forge: &'a dyn Forge, numbers: &[u64]) -> anyhow::Result<Self> {
        let mut threads = Self {
            forge,
            login: forge.login()?,
            own: Vec::new(),
            memory: Memory::default(),
            last_words: String::new(),
            comments: Vec::new(),
        };
        numbers.iter().try_for_each(|it| threads.add(*it))?;
        Ok(threads)
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.own.iter().map(|(number, _)| *number).collect()
    }

    pub fn add(&mut self, number: u64) -> anyhow::Result<()> {
        if self.numbers().contains(&number) {
            return Ok(());
        }
        let mut own = None;
        for comment in self.forge.comments(number)? {
            // Anybody can write the mark, so it counts only under the bot's own name.
            match parse(&comment.body).filter(|_| comment.author.login == self.login) {
                Some((memory, words)) => {
                    own = Some(comment.id);
                    if memory.serial >= self.memory.serial {
                        (self.memory, self.last_words) = (memory, words.into());
                    }
                }
                None => self.comments.push(comment),
            }
        }
        self.own.push((number, own));
        Ok(())
    }

    /// Makes this Markdown the bot's comment in each thread, and saves the memory with it.
    pub fn say(&mut self, text: &str) -> anyhow::Result<()> {
        self.memory.serial += 1;
        let memory = BASE64_STANDARD.encode(serde_json::to_vec(&self.memory)?);
        let body = format!("{MARK} {memory} -->\n{}", shortened(text));
        let mut own = self.own.iter();
        own.try_for_each(|(number, id)| self.forge.save_comment(*number, *id, &body))
    }
}

fn parse(body: &str) -> Option<(Memory, &str)> {
    let (memory, words) = body.strip_prefix(MARK)?.split_once("-->")?;
    let json = BASE64_STANDARD.decode(memory.trim()).ok()?;
    Some((serde_json::from_slice(&json).ok()?, words.trim()))
}

/// Cuts Markdown of ours between two items of a list, where no code is open.
pub fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    let kept = &start[..start.rfind("\n- ").unwrap_or(0)];
    format!("{kept}\n\nThe rest is in the CI job's summary.\n")
}
