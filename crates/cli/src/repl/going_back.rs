//! The commands that go back: in the files, in the conversation, or to another run.

use std::io::IsTerminal;

use anyhow::{anyhow, bail};
use coppice_runtime::{Operation, Response};

use super::Repl;
use crate::{
    lines,
    terminal::{self, DIM},
};

/// The length of a list to choose from.
const SHOWN: usize = 15;

impl Repl {
    pub async fn undo(&mut self) -> anyhow::Result<()> {
        if let Response::UndoPreview(Some(preview)) = self.wait_for(Operation::PreviewUndo).await? {
            self.screen.plain(&preview);
            if std::io::stdin().is_terminal() {
                let answer = self.input.ask(lines::UNDO_QUESTION).await;
                if !answer.is_some_and(|answer| lines::is_yes(&answer)) {
                    self.screen.line(DIM, "Nothing was undone.");
                    return Ok(());
                }
            }
        }
        self.perform(Operation::Undo).await
    }

    /// `arguments` are a message's number, then `files` or `chat`. What they lack is asked.
    pub async fn rewind(&mut self, arguments: &str) -> anyhow::Result<()> {
        let mut words = arguments.split_whitespace().map(str::to_lowercase);
        let messages = self.session.overview().messages.clone();
        if messages.is_empty() {
            bail!("There is no message to go back to.");
        }
        let mut chosen = words.next();
        if chosen.is_none() {
            let room = terminal::columns().saturating_sub(8);
            for (number, text) in &messages[messages.len().saturating_sub(SHOWN)..] {
                self.screen
                    .plain(&format!("{number:>3}  {}", terminal::clip(text, room)));
            }
            chosen = self.input.ask("Go back to before which? ").await;
        }
        let Some(chosen) = chosen else { return Ok(()) };
        let found = messages
            .iter()
            .find(|(number, _)| number.to_string() == chosen);
        let &(message, _) =
            found.ok_or_else(|| anyhow!("`{chosen}` is not a message that /rewind lists."))?;
        let with_files = match words.next().as_deref() {
            Some("files") => true,
            Some("chat") => false,
            Some(other) => bail!("Expected `files` or `chat`, and not `{other}`."),
            None => match self.input.ask("Put the files back too? [y/n] ").await {
                Some(answer) => lines::is_yes(&answer),
                None => return Ok(()),
            },
        };
        self.perform(Operation::Rewind {
            message,
            with_files,
        })
        .await
    }

    pub async fn resume(&mut self, name: &str) -> anyhow::Result<()> {
        let folder = if name.is_empty() {
            let mut runs = self.agent.runs().of_workspace()?;
            runs.retain(|(folder, _)| folder.path() != self.session.folder().path());
            if runs.is_empty() {
                bail!("There is no earlier run in this workspace.");
            }
            let rows = runs
                .iter()
                .take(SHOWN)
                .zip(1..)
                .map(|((folder, meta), number)| {
                    let row = lines::run_row(folder, meta);
                    vec![
                        number.to_string(),
                        row[1].clone(),
                        terminal::clip(&row[3], terminal::columns().saturating_sub(24)),
                    ]
                });
            self.screen
                .plain(&terminal::table(&rows.collect::<Vec<_>>(), 3));
            let Some(answer) = self.input.ask("which? ").await else {
                return Ok(());
            };
            let chosen = answer
                .parse::<usize>()
                .ok()
                .and_then(|number| runs.into_iter().nth(number.checked_sub(1)?));
            chosen
                .ok_or_else(|| anyhow!("`{answer}` is not one of those numbers."))?
                .0
        } else {
            self.agent.runs().find(name)?
        };
        self.switch(Some(folder)).await?;
        self.recap();
        Ok(())
    }

    pub async fn fork(&mut self) -> anyhow::Result<()> {
        let original = self.session.folder().clone();
        let copy = self.agent.runs().fork(&original)?;
        self.switch(Some(copy)).await?;
        self.screen.line(
            DIM,
            &format!(
                "This is a copy. `/resume {}` goes back; the files are shared.",
                original.id()
            ),
        );
        Ok(())
    }
}
