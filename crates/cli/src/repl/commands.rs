//! The REPL's slash commands.

use anyhow::{anyhow, bail};
use coppice_context::ResultId;
use coppice_journal::Meta;
use coppice_runtime::{Ending, Job, JobKind};
use coppice_tools::schema::nearest;

use super::Repl;
use crate::{
    args::Choice,
    exec,
    exit::Exit,
    launch::{self, Saved},
    lines, log,
    options::Options,
    outcome, plan,
    terminal::{self, DIM},
    undo,
};

/// Each name, what follows it, and what it does.
pub const COMMANDS: [(&str, &str, &str); 17] = [
    ("context", "", "draw the window, and say why each result is in it"),
    ("pin", "ID", "keep a result until you unpin it"),
    ("unpin", "ID", "let it go"),
    ("recall", "ID", "bring back a pruned result or a handoff"),
    ("prune", "[ID]", "prune one result, or all that are stale"),
    ("handoff", "", "write a handoff, and go on in a fresh context"),
    ("exec", "PLAN", "run a plan; takes exec's --phase, --verify and so on"),
    ("diff", "", "show what the last turn or phase changed"),
    ("undo", "", "put that back"),
    ("model", "[NAME]", "show or change the model"),
    ("cost", "", "tokens and cost so far"),
    ("clear", "", "start a new conversation"),
    ("resume", "[RUN]", "go back to an earlier one"),
    ("fork", "", "go on in a copy of this one"),
    ("edit", "", "write a message in $EDITOR (also Ctrl-G)"),
    ("help", "", "this list"),
    ("quit", "", "leave (also Ctrl-D)"),
];

const KEYS: &str = "@path attaches a file or an image, and !command runs a command.
Alt-Enter or a final \\ starts a new line, and Ctrl-R searches the history.
Ctrl-C stops a turn. What you type during one joins it at the next step.";

#[derive(clap::Parser)]
#[command(name = "/exec", no_binary_name = true)]
struct ExecLine {
    plan: String,
    #[command(flatten)]
    choice: Choice,
}

impl Repl<'_> {
    pub async fn command(&mut self, name: &str, argument: &str) -> anyhow::Result<()> {
        let id = || {
            if argument.is_empty() {
                Err(format!("/{name} needs a result's id, such as r17"))
            } else {
                argument.parse::<ResultId>()
            }
        };
        let id = || id().map_err(|problem| anyhow!(problem));
        match name {
            "context" => super::context::draw(self.session.state(), &self.screen)?,
            "pin" | "unpin" => drop(self.session.pin(id()?, name == "pin").await?),
            "recall" => {
                self.screen.show_next_output();
                self.session.recall(argument).await?;
            }
            "prune" if self.session.prune((!argument.is_empty()).then(id).transpose()?)? => {}
            "prune" => self.screen.line(DIM, "There is nothing to prune."),
            "handoff" => self.hand_off().await?,
            "exec" => self.exec(argument).await?,
            "diff" => {
                let (snapshots, run) = self.session.snapshots();
                self.screen.diff(&self.session.workspace().secrets.mask(undo::diff(snapshots, run)?), usize::MAX);
            }
            "undo" => {
                let (snapshots, run) = self.session.snapshots();
                let done = undo::undo(snapshots, Some(run))?;
                self.screen.plain(&done);
                self.session.inform(&format!("The user put files back. {done}"))?;
            }
            "model" => self.model(argument).await?,
            "cost" => self.screen.plain(&lines::spend(&self.session.state().spend)),
            "clear" | "new" => {
                self.switch(None).await?;
                self.screen.line(DIM, "This is a new conversation. /resume goes back.");
            }
            "resume" => self.resume(argument).await?,
            "fork" => self.fork().await?,
            "help" | "?" => {
                let rows = COMMANDS.map(|(name, argument, about)| vec![format!("/{name} {argument}"), about.into()]);
                self.screen.plain(&format!("{}\n\n{KEYS}", terminal::table(&rows, 2)));
            }
            "quit" | "exit" | "q" => self.exit = Some(Exit::Done),
            _ => match nearest(name, COMMANDS.iter().map(|command| command.0)) {
                Some(near) => bail!("There is no /{name}. Did you mean /{near}?"),
                None => bail!("There is no /{name}; /help lists the commands."),
            },
        }
        Ok(())
    }

    async fn hand_off(&mut self) -> anyhow::Result<()> {
        let mut written = None;
        self.work(async |session| session.hand_off().await.map(|name| written = Some(name)).map(|()| Ending::Done))
            .await?;
        if let Some(name) = written {
            self.screen.line(
                DIM,
                &format!(
                    "This is a fresh context that starts from {}.",
                    self.session.folder().path().join(name).display()
                ),
            );
        }
        Ok(())
    }

    async fn exec(&mut self, line: &str) -> anyhow::Result<()> {
        let words = shlex::split(line).ok_or(anyhow!("a quote is not closed"))?;
        let ExecLine { plan, choice } = clap::Parser::try_parse_from(words)?;
        self.run_plan_with(plan.trim_start_matches('@'), &choice).await
    }

    pub async fn run_plan(&mut self, name: &str) -> anyhow::Result<()> {
        self.run_plan_with(name, &Choice::default()).await
    }

    async fn run_plan_with(&mut self, name: &str, choice: &Choice) -> anyhow::Result<()> {
        let job = exec::job(JobKind::Plan, plan::read(&self.context.folder.join(name))?, choice)?;
        exec::check_can_commit(&job, self.session.workspace())?;
        // Running a plan again after it has stopped goes on with it.
        let known = self.session.state().phases();
        let is_unfinished = known
            .iter()
            .any(|phase| !matches!(phase.standing, coppice_plan::PhaseState::Done | coppice_plan::PhaseState::Skipped));
        let job = Job { revises: is_unfinished && self.last_plan.as_deref() == Some(name), ..job };
        self.last_plan = Some(name.into());
        self.work(async |session| {
            session.say(&format!("Run the plan {name}."))?;
            session.take_up(job).await?;
            session.run().await
        })
        .await?;
        self.screen.plain(&outcome::phases(&self.session.state().phases()));
        Ok(())
    }

    async fn model(&mut self, name: &str) -> anyhow::Result<()> {
        if !name.is_empty() {
            let chosen = Options { model: Some(name.into()), ..Options::default() };
            let options = chosen.over(&self.options);
            let connection = launch::connect(&options).await?;
            self.session.change_model(connection.model, connection.settings)?;
            (self.options, self.flags) = (options, chosen.over(&self.flags));
            let saved = Saved::of_chat(&self.flags);
            self.session.folder().change_meta(|meta| meta.options = saved.to_json())?;
        }
        let (settings, model) = (self.session.state().settings()?, self.options.model.as_deref().unwrap_or_default());
        self.screen.plain(&format!(
            "{model} on {}, window {} tokens, policy {}",
            settings.wire.api, settings.policy.window, settings.policy.mode
        ));
        Ok(())
    }

    async fn resume(&mut self, name: &str) -> anyhow::Result<()> {
        const SHOWN: usize = 15;
        let folder = if name.is_empty() {
            let mut runs = self.context.places.runs().list(Some(self.context.root()));
            runs.retain(|(folder, meta)| Saved::of(meta).is_chat && folder.path() != self.session.folder().path());
            if runs.is_empty() {
                bail!("There is no earlier conversation in this workspace.");
            }
            let rows = runs.iter().take(SHOWN).zip(1..).map(|((folder, meta), number)| {
                let row = log::row(folder, meta);
                vec![
                    number.to_string(),
                    row[1].clone(),
                    terminal::clip(&row[3], terminal::columns().saturating_sub(24)),
                ]
            });
            self.screen.plain(&terminal::table(&rows.collect::<Vec<_>>(), 3));
            let Some(answer) = self.input.ask("which? ").await else { return Ok(()) };
            let chosen = answer.parse::<usize>().ok().and_then(|number| runs.into_iter().nth(number.checked_sub(1)?));
            chosen.ok_or_else(|| anyhow!("`{answer}` is not one of those numbers."))?.0
        } else {
            self.context.find_run(name)?
        };
        if !Saved::of(&folder.meta()?).is_chat {
            bail!("That is a run of `agent exec`; go on with it by `agent resume {name}`.");
        }
        self.switch(Some(folder)).await?;
        self.recap();
        Ok(())
    }

    async fn fork(&mut self) -> anyhow::Result<()> {
        let (original, meta) = (self.session.folder().clone(), self.session.folder().meta()?);
        let fresh = Meta::new(&meta.workspace, &format!("fork: {}", meta.title), meta.options);
        let copy =
            self.context.places.runs().create(&Meta { commit: meta.commit, subfolder: meta.subfolder, ..fresh })?;
        original.copy_into(&copy)?;
        self.switch(Some(copy)).await?;
        self.screen.line(DIM, &format!("This is a copy. `/resume {}` goes back; the files are shared.", original.id()));
        Ok(())
    }
}
