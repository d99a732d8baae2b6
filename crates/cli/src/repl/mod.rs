//! The REPL: a front end that lives in ordinary scrollback.

mod commands;
mod context;
mod going_back;
mod highlight;
mod input;
mod keys;
mod markdown;
mod pager;
mod screen;

use std::io::IsTerminal;

use coppice_runtime::{
    Agent, Config, Ending, Error, Event, Operation, Response, RunFolder, Selection, Session,
    StoredRun, WorkMode, read_plan,
};
use coppice_workspace::instructions::Commands;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    errors,
    exit::{Exit, refuse},
    lines, piped,
    signals::Termination,
    slash,
    terminal::{BOLD, DIM, RED, YELLOW},
};
use input::{LineEditor, Typed};
use screen::{Request, Screen};

/// Where a line came from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The command line gave it as the first message.
    Argument,
    Terminal,
    Pipe,
}

struct Repl {
    agent: Agent,
    session: Session,
    screen: Screen,
    input: LineEditor,
    /// Set once it is time to leave.
    exit: Option<Exit>,
    /// The exit code of a turn that could not go on without a person.
    stopped: Option<Exit>,
}

/// Holds a conversation: a new one, or that of `folder`. `first` is its first message.
pub async fn converse(
    mut agent: Agent,
    folder: Option<RunFolder>,
    first: Option<String>,
) -> anyhow::Result<Exit> {
    let screen = Screen::new(&agent.config()?);
    let mut input = LineEditor::new(&agent)?;
    ask_what_is_missing(&mut agent, &mut input, &screen).await?;
    let session = agent.chat(folder).await?;
    let commands = Commands::find(session.workspace());
    input.offer(&commands);
    for name in commands.names().filter(|name| !slash::gives_way(name)) {
        screen.line(
            YELLOW,
            &format!(
                "The built-in /{name} hides your command of that name. Rename yours to use it."
            ),
        );
    }
    if let Some(problem) = session.workspace().sandbox_problem() {
        screen.line(
            YELLOW,
            &format!("There is no sandbox on this machine ({problem}), so you are asked before each command."),
        );
    }
    let model = agent.config()?.model.unwrap_or_default();
    screen.line(
        DIM,
        &format!(
            "Coppice {}, {model}. /help lists the commands.",
            env!("CARGO_PKG_VERSION")
        ),
    );
    let mut repl = Repl {
        agent,
        session,
        screen,
        input,
        exit: None,
        stopped: None,
    };
    repl.recap();
    repl.run(first).await
}

/// Asks what only a person can decide: which model, and whether to work in the home folder.
async fn ask_what_is_missing(
    agent: &mut Agent,
    input: &mut LineEditor,
    screen: &Screen,
) -> anyhow::Result<()> {
    let can_ask = std::io::stdin().is_terminal();
    while agent.config()?.model.is_none() && can_ask {
        let providers = agent
            .config()?
            .presets()
            .into_keys()
            .collect::<Vec<_>>()
            .join(", ");
        screen.line(BOLD, lines::MODEL_QUESTION);
        screen.line(DIM, &format!("The providers are {providers}."));
        let Some(model) = input.ask("model> ").await else {
            break;
        };
        let chosen = agent.with_config(Config {
            model: Some(model.clone()),
            ..Config::default()
        })?;
        match chosen.connect().await {
            Err(error) => screen.line(RED, &errors::describe(&error.into())),
            Ok(_) => {
                screen.line(
                    DIM,
                    &format!(
                        "Saved in {}.",
                        agent.setup().remember_model(&model)?.display()
                    ),
                );
                *agent = chosen;
            }
        }
    }
    if agent.needs_consent()? {
        let root = agent.root().display();
        let question = format!(
            "{root} holds your whole home folder. Let the agent write anywhere in it? [y/N] "
        );
        if !can_ask
            || !input
                .ask(&question)
                .await
                .is_some_and(|answer| lines::is_yes(&answer))
        {
            return refuse("start in a project's folder, or with --sandbox read-only");
        }
    }
    Ok(())
}

impl Repl {
    /// Shows what happened as the session opened, and where a resumed conversation left off.
    fn recap(&mut self) {
        while let Some(event) = self.session.try_next_event() {
            self.screen.show(&event);
        }
        let overview = self.session.overview();
        self.screen.show_mode(overview.mode);
        if overview.context.is_none() {
            return;
        }
        let folder = self.session.folder();
        self.screen.line(DIM, &format!("Resumed {}.", folder.id()));
        match StoredRun::open(folder).and_then(|run| run.past()) {
            Ok(past) => self.screen.show_end_of(&past),
            Err(error) => self
                .screen
                .line(YELLOW, &format!("Its end cannot be shown: {error}")),
        }
    }

    async fn run(mut self, mut next: Option<String>) -> anyhow::Result<Exit> {
        let mut termination = Termination::listen()?;
        while self.exit.is_none() {
            self.screen.show_status(self.session.overview());
            let origin = match (&next, std::io::stdin().is_terminal()) {
                (Some(_), _) => Origin::Argument,
                (None, true) => Origin::Terminal,
                (None, false) => Origin::Pipe,
            };
            let prompt = match self.screen.mode() {
                WorkMode::Auto => "> ".into(),
                mode => format!("{mode}> "),
            };
            let typed = match next.take().or_else(|| self.screen.take_queued()) {
                Some(line) => {
                    self.screen.line(BOLD, &format!("> {line}"));
                    Typed::Line(line)
                }
                None => tokio::select! {
                    typed = self.input.read(&prompt, self.screen.take_draft()) => typed,
                    exit = termination.requested() => Typed::Terminated(exit),
                },
            };
            self.input.save(&self.session.workspace().secrets);
            match typed {
                Typed::End => self.exit = Some(Exit::DONE),
                Typed::Terminated(exit) => self.exit = Some(exit),
                Typed::Shortcut { command, draft } => {
                    self.screen.set_draft(draft);
                    if let Err(error) = self.command(command, "").await {
                        self.screen.line(RED, &errors::describe(&error));
                    }
                }
                Typed::Line(line) => tokio::select! {
                    outcome = self.take(line.trim(), origin) => if let Err(error) = outcome {
                        self.screen.line(RED, &errors::describe(&error));
                    },
                    exit = termination.requested() => self.exit = Some(exit),
                },
            }
        }
        let mut exit = self.exit.unwrap_or(Exit::DONE);
        // In a terminal the person has seen what went wrong. Through a pipe, only the exit code
        // tells a script.
        if exit == Exit::DONE && !std::io::stdin().is_terminal() {
            let failed = self.screen.has_failed().then_some(Exit::FAILED);
            exit = self.stopped.or(failed).unwrap_or(exit);
        }
        self.screen.restore();
        let id = self.session.folder().id();
        if leave(&self.agent, self.session, exit).await? {
            self.screen
                .line(DIM, &format!("To go on: agent resume {id}"));
        }
        Ok(exit)
    }

    async fn take(&mut self, line: &str, origin: Origin) -> anyhow::Result<()> {
        // A command is not confined, and piped or pasted text may be anyone's.
        let is_typed = origin == Origin::Terminal && !line.contains('\n');
        let (name, rest) = slash::split(line).unzip();
        let rest = rest.unwrap_or_default();
        if let Some(text) =
            name.and_then(|name| slash::prompt(self.session.workspace(), name, rest))
        {
            self.say(text, rest).await
        } else if let Some(name) = name.filter(|name| self.is_meant(name, rest)) {
            self.command(name, rest).await
        } else if let Some(command) = line.strip_prefix('!').filter(|_| is_typed) {
            self.screen.show_next_output();
            self.perform(Operation::Command(command.trim().into()))
                .await
        } else if let Some(plan) = self.plan_to_run(line) {
            self.run_job(Operation::RunPlan {
                file: Some(plan.into()),
                selection: Selection::default(),
            })
            .await
        } else {
            let mut text = line.to_owned();
            if origin == Origin::Argument {
                text = piped::after(text, None).await?;
            }
            self.say(text, line).await
        }
    }

    /// Sends a message. Only the files that the user has `typed` are attached, with their rights.
    async fn say(&mut self, text: String, typed: &str) -> anyhow::Result<()> {
        let attachments = input::attachments(typed, self.agent.folder());
        self.perform(Operation::Prompt { text, attachments }).await
    }

    /// The plan that a message tells the agent to run, if it names one with several phases.
    fn plan_to_run(&self, line: &str) -> Option<String> {
        // Korean attaches its particles to the name.
        let names = line
            .split_whitespace()
            .filter_map(|word| Some(&word[..word.to_ascii_lowercase().rfind(".md")? + 3]));
        let names: Vec<&str> = names
            .map(|name| name.trim_start_matches(['@', '`', '"', '\'']))
            .collect();
        let [name] = names[..] else { return None };
        let has_phases =
            || read_plan(&self.agent.folder().join(name)).is_ok_and(|plan| plan.phases.len() > 1);
        // Only a command leaves plan mode.
        let may_run = self.screen.mode() != WorkMode::Plan;
        (may_run && coppice_plan::asks_to_run(line, name) && has_phases()).then(|| name.into())
    }

    /// Has the session do something, and shows what came of it.
    async fn perform(&mut self, operation: Operation) -> anyhow::Result<()> {
        let response = self.wait_for(operation).await?;
        self.show_response(response);
        Ok(())
    }

    /// Has the session do something, with the spinner on and the keyboard watched.
    async fn wait_for(&mut self, operation: Operation) -> anyhow::Result<Response> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        self.screen.begin_work();
        self.session.send(operation);
        let response = loop {
            let next = tokio::select! {
                event = self.session.next_event() => match event {
                    None => break Err(Error::Closed),
                    Some(Event::Idle { response, .. }) => break response,
                    Some(event) => Vec::from_iter(self.screen.show(&event).map(Request::Operation)),
                },
                requests = self.screen.next_requests() => requests,
                _ = interrupt.recv() => vec![Request::Operation(Operation::Cancel)],
            };
            next.into_iter()
                .for_each(|request| self.during_turn(request));
        };
        self.screen
            .end_work(matches!(response, Ok(Response::Ended(Ending::Interrupted))));
        Ok(response?)
    }

    fn during_turn(&self, request: Request) {
        match request {
            Request::Operation(operation) => self.session.send(operation),
            Request::Say(text) => {
                let attachments = input::attachments(&text, self.agent.folder());
                self.session.send(Operation::Steer { text, attachments });
            }
            Request::NextMode => self.set_mode(self.next_mode()),
            // A pager would hide the turn, and its questions.
            Request::ShowLastResult => match self.stored_text("") {
                Ok(text) => self.screen.output(&text),
                Err(error) => self.screen.line(DIM, &error.to_string()),
            },
        }
    }

    fn show_response(&mut self, response: Response) {
        let screen = &self.screen;
        let text = lines::response(&response).unwrap_or_default();
        match response {
            Response::Rewound(message) => screen.set_draft(message),
            _ if text.is_empty() => {}
            Response::Ended(Ending::Interrupted) => screen.line(YELLOW, &text),
            Response::Ended(ending) => {
                if matches!(ending, Ending::NeedsPerson(_)) {
                    self.stopped = Some(Exit::of(&ending));
                }
                screen.line(RED, &text);
            }
            Response::Diff(Some(_)) => screen.whole_diff(&text),
            Response::Diff(None) | Response::Undone(_) => screen.plain(&text),
            _ => screen.line(DIM, &text),
        }
    }

    /// Goes on in another run: a new one, or that of `folder`.
    async fn switch(&mut self, folder: Option<RunFolder>) -> anyhow::Result<()> {
        let agent = self.agent.with_config(Config {
            mode: Some(self.screen.mode()),
            ..Config::default()
        })?;
        let session = agent.without_run_folder().chat(folder).await?;
        let earlier = std::mem::replace(&mut self.session, session);
        leave(&self.agent, earlier, Exit::DONE).await?;
        Ok(())
    }
}

/// Closes a run. One in which nothing was said is deleted, and false is returned.
async fn leave(agent: &Agent, session: Session, exit: Exit) -> anyhow::Result<bool> {
    let folder = session.folder().clone();
    // SIGTERM can come in the middle of the first turn, of which no overview tells yet.
    let is_empty = session.overview().context.is_none() && !exit.is_by_signal();
    session.close(exit.0).await?;
    Ok(!(is_empty && agent.runs().delete(&folder)?))
}
