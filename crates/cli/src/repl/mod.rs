//! The REPL. It lives in ordinary scrollback.

mod commands;
mod context;
mod highlight;
mod input;
mod keys;
mod markdown;
mod screen;

use std::{io::IsTerminal, rc::Rc};

use coppice_journal::RunFolder;
use coppice_runtime::{Ending, Session};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    config, exec,
    exit::{Exit, refuse},
    launch::{self, Context, Saved},
    options::Options,
    terminal::{BOLD, DIM, RED, YELLOW},
};
use input::{Input, Typed};
use screen::Screen;

struct Repl<'a> {
    context: &'a Context,
    options: Options,
    /// What was chosen on the command line or since, which a resume takes up again.
    flags: Options,
    session: Session,
    screen: Rc<Screen>,
    input: Input,
    last_plan: Option<String>,
    exit: Option<Exit>,
    /// Whether some turn stopped because it could not go on without a person.
    has_needed_person: bool,
}

pub async fn start(context: &Context, first: Option<String>) -> anyhow::Result<Exit> {
    Repl::open(context, None).await?.converse(first).await
}

pub async fn resume(context: &Context, folder: RunFolder) -> anyhow::Result<Exit> {
    Repl::open(context, Some(folder)).await?.converse(None).await
}

/// Settles what only a person can: which model, and whether to work in the home folder.
async fn ask_what_is_missing(
    context: &Context,
    options: &mut Options,
    input: &mut Input,
    screen: &Screen,
) -> anyhow::Result<()> {
    let can_ask = std::io::stdin().is_terminal();
    while options.model.is_none() && can_ask {
        let providers = options.presets().into_keys().collect::<Vec<_>>().join(", ");
        screen.line(BOLD, "Which model? Write PROVIDER/NAME, such as anthropic/claude-sonnet-5-5 or ollama/qwen3.");
        screen.line(DIM, &format!("The providers are {providers}."));
        let Some(model) = input.ask("model> ").await else { break };
        let chosen = Options { model: Some(model.clone()), ..options.clone() };
        match launch::connect(&chosen).await {
            Err(error) => screen.line(RED, &format!("{error:#}")),
            Ok(_) => {
                screen.line(DIM, &format!("Saved in {}.", config::remember_model(context, &model)?.display()));
                *options = chosen;
            }
        }
    }
    if context.needs_consent(options) {
        let question = format!(
            "{} holds your whole home folder. Let the agent write anywhere in it? [y/N] ",
            context.root().display()
        );
        if !can_ask || !input.ask(&question).await.is_some_and(|answer| answer.eq_ignore_ascii_case("y")) {
            return refuse("start in a project's folder, or with --sandbox read-only");
        }
    }
    Ok(())
}

impl<'a> Repl<'a> {
    async fn open(context: &'a Context, folder: Option<RunFolder>) -> anyhow::Result<Self> {
        let (mut options, screen, mut input) = (context.options()?, Rc::new(Screen::new()), Input::new(context)?);
        ask_what_is_missing(context, &mut options, &mut input, &screen).await?;
        let session = open_session(context, &options, &context.flags, folder, &screen).await?;
        if let Some(problem) = session.workspace().sandbox_problem() {
            screen.line(
                YELLOW,
                &format!("There is no sandbox on this machine ({problem}), so you are asked before each command."),
            );
        }
        let repl = Self {
            context,
            options,
            flags: context.flags.clone(),
            session,
            screen,
            input,
            last_plan: None,
            exit: None,
            has_needed_person: false,
        };
        let model = repl.options.model.as_deref().unwrap_or_default();
        repl.screen.line(DIM, &format!("Coppice {}, {model}. /help lists the commands.", env!("CARGO_PKG_VERSION")));
        repl.recap();
        Ok(repl)
    }

    /// Shows where a resumed conversation left off.
    fn recap(&self) {
        let Ok(frame) = self.session.state().frame() else { return };
        if frame.conversation.replies() > 0 {
            self.screen.line(DIM, &format!("Resumed {}.", self.session.folder().id()));
            frame.conversation.closing_reply().into_iter().for_each(|reply| self.screen.reply(&reply.text));
        }
    }

    async fn converse(mut self, mut next: Option<String>) -> anyhow::Result<Exit> {
        let mut terminate = signal(SignalKind::terminate())?;
        while self.exit.is_none() {
            self.screen.show_status(self.session.state());
            let typed = match next.take().or_else(|| self.screen.take_queued()) {
                Some(line) => {
                    self.screen.line(BOLD, &format!("> {line}"));
                    Typed::Line(line)
                }
                None => tokio::select! {
                    typed = self.input.read(self.screen.take_draft()) => typed,
                    _ = terminate.recv() => Typed::Terminated,
                },
            };
            self.input.save(&self.session.workspace().secrets);
            match typed {
                Typed::End => self.exit = Some(Exit::Done),
                Typed::Terminated => self.exit = Some(Exit::Terminated),
                Typed::Line(line) => tokio::select! {
                    outcome = self.take(line.trim()) => {
                        outcome.unwrap_or_else(|error| self.screen.line(RED, &format!("{error:#}")));
                    }
                    _ = terminate.recv() => self.exit = Some(Exit::Terminated),
                },
            }
        }
        let exit = self.exit.unwrap_or(Exit::Done);
        self.screen.restore();
        if self.leave(exit).await? {
            self.screen.line(DIM, &format!("To go on: agent resume {}", self.session.folder().id()));
        }
        // In a terminal the person has seen what went wrong. Through a pipe, only the exit code tells a script.
        Ok(match exit {
            _ if std::io::stdin().is_terminal() => exit,
            Exit::Done if self.has_needed_person => Exit::NeedsPerson,
            Exit::Done if self.screen.has_failed() => Exit::Failed,
            _ => exit,
        })
    }

    /// Closes the run. One in which nothing was said is deleted, and false is returned.
    async fn leave(&mut self, exit: Exit) -> anyhow::Result<bool> {
        exec::note_end(self.context, &mut self.session, exit).await?;
        let folder = self.session.folder();
        let is_empty = self.session.state().records <= 2 && self.context.places.runs().owns(folder);
        if is_empty {
            std::fs::remove_dir_all(folder.path())?;
        }
        Ok(!is_empty)
    }

    async fn take(&mut self, line: &str) -> anyhow::Result<()> {
        let is_command = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'?');
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if let Some(name) = word.strip_prefix('/').filter(|name| is_command(name)) {
            return self.command(name, rest.trim()).await;
        } else if let Some(command) = line.strip_prefix('!').map(str::trim) {
            self.screen.show_next_output();
            return self.work(async |session| session.run_command(command).await.map(|()| Ending::Done)).await;
        } else if let Some(plan) = self.plan_to_run(line) {
            return self.run_plan(&plan).await;
        }
        if self.session.state().requests == 0 {
            let title = self.session.workspace().secrets.mask(line);
            self.session.folder().change_meta(|meta| meta.title = crate::terminal::clip(&title, 80))?;
        }
        let files = input::attachments(line, &self.context.folder);
        self.work(async |session| {
            session.say(line)?;
            session.attach(&files).await?;
            session.run().await
        })
        .await
    }

    /// The plan that a message tells the agent to run, if it names one with several phases.
    fn plan_to_run(&self, line: &str) -> Option<String> {
        // Korean attaches its particles to the name.
        let names =
            line.split_whitespace().filter_map(|word| Some(&word[..word.to_ascii_lowercase().rfind(".md")? + 3]));
        let [name] = names.map(|name| name.trim_start_matches(['@', '`', '"', '\''])).collect::<Vec<_>>()[..] else {
            return None;
        };
        let has_phases = || crate::plan::parse(&self.context.folder.join(name)).is_ok_and(|plan| plan.phases.len() > 1);
        (coppice_plan::asks_to_run(line, name) && has_phases()).then(|| name.into())
    }

    /// Runs something that takes time, with the spinner on and the keyboard watched. Ctrl-C drops it.
    async fn work(
        &mut self,
        work: impl AsyncFnOnce(&mut Session) -> coppice_runtime::Result<Ending>,
    ) -> anyhow::Result<()> {
        let (mut interrupt, screen) = (signal(SignalKind::interrupt())?, &self.screen);
        screen.begin_work();
        let outcome = tokio::select! {
            outcome = work(&mut self.session) => Some(outcome),
            () = screen.until_interrupted() => None,
            _ = interrupt.recv() => None,
        };
        screen.end_work(outcome.is_none());
        self.session.settle().await?;
        match outcome.transpose()? {
            None => screen.line(YELLOW, "Interrupted. Your next message goes on from here."),
            Some(Ending::Done) => {}
            Some(ending) => {
                self.has_needed_person |= matches!(ending, Ending::NeedsPerson(_));
                screen.line(RED, &format!("Stopped: {ending}"));
            }
        }
        Ok(())
    }

    /// Goes on in another run: a new one, or that of `folder`.
    async fn switch(&mut self, folder: Option<RunFolder>) -> anyhow::Result<()> {
        let options = Options { run_dir: None, ..self.options.clone() };
        let context =
            Context::new(Options { run_dir: None, ..self.flags.clone() }, Some(self.context.folder.clone()), false)?;
        let session = open_session(&context, &options, &self.flags, folder, &self.screen).await?;
        self.leave(Exit::Done).await?;
        self.session = session;
        Ok(())
    }
}

async fn open_session(
    context: &Context,
    options: &Options,
    flags: &Options,
    folder: Option<RunFolder>,
    screen: &Rc<Screen>,
) -> anyhow::Result<Session> {
    let connection = launch::connect(options).await?;
    let workspace = context.workspace(options, folder.as_ref().map(RunFolder::path).or(options.run_dir.as_deref()))?;
    let saved = Saved::of_chat(flags);
    let folder = folder.map_or_else(|| context.create_run("conversation", &saved), Ok)?;
    let mut session = context.session(options, folder, workspace, connection, screen.clone()).await?;
    session.folder().change_meta(|meta| (meta.exit, meta.options) = (None, saved.to_json()))?;
    session.settle().await?;
    Ok(session)
}
