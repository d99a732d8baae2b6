//! The REPL's slash commands.

use anyhow::{anyhow, bail};
use coppice_runtime::{Config, Operation, WorkMode, config::parse_keyword, nearest};
use coppice_workspace::instructions::Commands;

use super::Repl;
use crate::{
    exit::Exit,
    lines, outcome,
    slash::{self, COMMANDS, is_built_in},
    terminal::{self, DIM},
};

const KEYS: &str = "@path attaches a file or an image, and !command runs a command.
Alt-Enter or a final \\ starts a new line, and Ctrl-R searches the history.
Esc or Ctrl-C stops a turn. What you type during one joins it at the next step.";

impl Repl {
    /// Whether `/name` is a command, perhaps mistyped. "/health returns 500" is a message.
    pub fn is_meant(&self, name: &str, rest: &str) -> bool {
        let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_near = |other: &str| lines::is_typo_of(name, other);
        is_built_in(name)
            || (is_word && rest.split_whitespace().count() < 2)
            || COMMANDS.iter().any(|command| is_near(command.0))
            || Commands::find(self.session.workspace())
                .names()
                .any(is_near)
    }

    pub async fn command(&mut self, name: &str, argument: &str) -> anyhow::Result<()> {
        match slash::operation(self.session.workspace(), name, argument)? {
            Some(Operation::Undo) => self.undo().await,
            Some(operation @ (Operation::RunPlan { .. } | Operation::Review(_))) => {
                self.run_job(operation).await
            }
            Some(operation) => {
                if matches!(operation, Operation::Recall(_)) {
                    self.screen.show_next_output();
                }
                self.perform(operation).await
            }
            None => self.own_command(name, argument).await,
        }
    }

    async fn own_command(&mut self, name: &str, argument: &str) -> anyhow::Result<()> {
        match name {
            "context" => super::context::draw(self.session.overview(), &self.screen),
            "show" => self.show(argument)?,
            "thinking" => self.screen.toggle_thinking(),
            "mode" if argument.is_empty() => self.set_mode(self.next_mode()),
            "mode" => self.set_mode(parse_keyword(argument).map_err(|problem| anyhow!(problem))?),
            "plan" => {
                self.set_mode(WorkMode::Plan);
                if !argument.is_empty() {
                    self.say(argument.into(), argument).await?;
                }
            }
            "rewind" => self.rewind(argument).await?,
            "mcp" => self
                .screen
                .plain(&lines::servers(&self.session.overview().servers)),
            "model" => self.model(argument).await?,
            "cost" => self
                .screen
                .plain(&lines::spend(&self.session.overview().spend)),
            "clear" | "new" => {
                self.switch(None).await?;
                self.screen
                    .line(DIM, "This is a new conversation. /resume goes back.");
            }
            "resume" => self.resume(argument).await?,
            "fork" => self.fork().await?,
            "help" | "?" => self.help(),
            "quit" | "exit" | "q" => self.exit = Some(Exit::DONE),
            _ => match nearest(name, COMMANDS.iter().map(|command| command.0)) {
                Some(near) => bail!("There is no /{name}. Did you mean /{near}?"),
                None => bail!("There is no /{name}; /help lists the commands."),
            },
        }
        Ok(())
    }

    fn help(&self) {
        let row = |name: &str, argument: &str, about: &str| {
            vec![format!("/{name} {argument}"), about.into()]
        };
        let mut rows: Vec<_> = COMMANDS.iter().map(|it| row(it.0, it.1, it.2)).collect();
        let prompts = Commands::find(self.session.workspace());
        for name in prompts.names().filter(|name| slash::gives_way(name)) {
            let [about, _] = prompts.about(name);
            rows.push(row(name, "", &about.unwrap_or_default()));
        }
        let (own, theirs) = rows.split_at(COMMANDS.len());
        let [own, theirs] = [own, theirs].map(|rows| terminal::table(rows, 2));
        self.screen.plain(&own);
        for line in format!("\n{theirs}\n").lines() {
            self.screen
                .plain(&terminal::clip(line, terminal::columns().saturating_sub(1)));
        }
        self.screen.plain(&format!("\n{KEYS}"));
    }

    pub fn next_mode(&self) -> WorkMode {
        let mut later = WorkMode::ALL
            .into_iter()
            .skip_while(|mode| *mode != self.screen.mode());
        later.nth(1).unwrap_or_default()
    }

    pub fn set_mode(&self, mode: WorkMode) {
        self.session.send(Operation::SetMode(mode));
        self.screen.show_mode(mode);
    }

    /// The whole of a result or a handoff. With no name, it is the last result.
    pub fn stored_text(&self, name: &str) -> anyhow::Result<String> {
        let name = match (name, self.screen.last_result()) {
            ("", Some(last)) => last.to_string(),
            ("", None) => bail!("There is no result yet."),
            (name, _) => name.into(),
        };
        Ok(self.session.stored_text(&name)?)
    }

    fn show(&self, name: &str) -> anyhow::Result<()> {
        let text = self.stored_text(name)?;
        if !super::pager::page(&text) {
            terminal::print(text.trim_end());
        }
        Ok(())
    }

    pub async fn run_job(&mut self, operation: Operation) -> anyhow::Result<()> {
        let is_review = matches!(operation, Operation::Review(_));
        self.perform(operation).await?;
        self.screen
            .plain(&outcome::of_job(self.session.overview(), is_review));
        Ok(())
    }

    async fn model(&mut self, name: &str) -> anyhow::Result<()> {
        if !name.is_empty() {
            self.perform(Operation::ChangeModel(name.into())).await?;
            // Later conversations keep it.
            self.agent = self.agent.with_config(Config {
                model: Some(name.into()),
                ..Config::default()
            })?;
        }
        let name = self.agent.config()?.model.unwrap_or_default();
        let policy = self.session.overview().policy;
        self.screen.plain(&format!(
            "{name}, window {} tokens, policy {}",
            policy.window, policy.mode
        ));
        Ok(())
    }
}
