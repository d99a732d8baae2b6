//! The command line.

use std::{
    ffi::OsString,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind};

use coppice_runtime::{ReviewRequest, Selection, Share, config::TimeSpan, read_plan_text};

use crate::flags::Flags;

/// Coppice is a coding agent that keeps long tasks within the model's window by pruning old tool
/// results. Without a command, it starts a conversation.
#[derive(Parser)]
#[command(
    name = "agent",
    version,
    max_term_width = 110,
    args_override_self = true
)]
pub struct Cli {
    /// The first message of the conversation
    pub prompt: Option<String>,
    /// Run one task, unattended, like `agent exec -p`. With -c, follow up on the last run
    #[arg(short = 'p', long = "print", value_name = "TASK", allow_hyphen_values = true, num_args = 0..=1, default_missing_value = "")]
    pub task: Option<String>,
    /// Go on with this workspace's last conversation
    #[arg(short = 'c', long = "continue")]
    pub continues: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub flags: Flags,
}

impl Cli {
    pub fn from_command_line() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        // In `agent -p --json TASK`, the task is not the word after `-p`.
        let is_flag = |word: &str| {
            word.trim_start_matches('-')
                .starts_with(char::is_alphabetic)
                && word.starts_with('-')
                && !word.contains(char::is_whitespace)
        };
        if let [_, first, second, ..] = &mut words[..]
            && (first == "-p" || first == "--print")
            && second.to_str().is_some_and(is_flag)
        {
            *first = "--print=".into();
        }
        let cli = Self::try_parse_from(&words).unwrap_or_else(|error| {
            if error.kind() == ErrorKind::DisplayHelp {
                with_short_help().get_matches_from(&words);
            }
            error.exit()
        });
        cli.with_shorthand_expanded()
    }

    /// Whether standard output is a stream of events, which must end with `finished`.
    pub fn wants_events(&self) -> bool {
        let is_job = matches!(
            self.command,
            Some(Command::Exec { .. } | Command::Resume { .. } | Command::Review(_))
        );
        self.json && is_job
    }

    fn with_shorthand_expanded(mut self) -> Self {
        let Some(task) = self.task.take().filter(|_| self.command.is_none()) else {
            return self;
        };
        let words = [task]
            .into_iter()
            .chain(self.prompt.take())
            .filter(|it| !it.is_empty());
        let prompt = Some(Vec::from_iter(words).join(" "));
        let choice = JobFlags::default();
        self.command = Some(if self.continues {
            Command::Resume {
                run: "last".into(),
                plan: None,
                prompt,
                repl: false,
                choice,
            }
        } else {
            Command::Exec {
                plan: None,
                prompt,
                choice,
            }
        });
        self
    }
}

/// Every command takes every flag, but its help lists only the groups that bear on it.
fn with_short_help() -> clap::Command {
    fn shorten(command: clap::Command) -> clap::Command {
        let groups: &[&str] = match command.get_name() {
            "exec" | "resume" | "plan" | "review" | "acp" | "doctor" => return command,
            "replay" | "report" => &["Model", "Context"],
            "login" | "logout" => &["Model"],
            "rerun" => &["Sandbox"],
            _ => &[],
        };
        let command = command.mut_args(|flag| {
            let group = flag.get_help_heading();
            let is_beside_the_point =
                group.is_some_and(|it| !groups.contains(&it)) || flag.get_id() == "run_dir";
            flag.hide(is_beside_the_point)
        });
        command.mut_subcommands(shorten)
    }
    let mut command = Cli::command();
    command.build();
    command.mut_subcommands(shorten)
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a plan or one task, unattended
    Exec {
        /// A Markdown plan. One without phases is a single phase
        #[arg(required_unless_present = "prompt", conflicts_with = "prompt")]
        plan: Option<PathBuf>,
        /// Run this task instead of a plan
        #[arg(short, long, value_name = "TASK", allow_hyphen_values = true)]
        prompt: Option<String>,
        #[command(flatten)]
        choice: JobFlags,
    },
    /// Go on with a run that has stopped, or follow up on one that has finished
    Resume {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
        /// Take the plan from this file
        #[arg(long, value_name = "FILE")]
        plan: Option<PathBuf>,
        /// Tell the subagents this, such as the answer that a blocked phase needs
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        prompt: Option<String>,
        /// Go on with an unattended run as a conversation
        #[arg(long, conflicts_with_all = ["plan", "JobFlags"])]
        repl: bool,
        #[command(flatten)]
        choice: JobFlags,
    },
    /// Show how a run stands: its phases, what it is doing or waiting for, and its cost
    Status {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
        /// Go on showing what changes, until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Send a message to a run that is under way
    #[command(allow_missing_positional = true)]
    Tell {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
        /// What the running conversations, and all later ones, are told
        #[arg(required = true)]
        text: String,
    },
    /// List a plan's phases, or have the model draft one
    Plan {
        /// The plan to read, or with --write the file to create
        #[arg(required_unless_present = "write")]
        plan: Option<PathBuf>,
        /// Explore the project, read-only, and draft a plan for this task
        #[arg(long, value_name = "TASK")]
        write: Option<String>,
        /// Have an advocate and a critic work out which phases are independent
        #[arg(long, conflicts_with = "write")]
        parallelize: bool,
        /// With --parallelize, write the result into the plan as `Depends on:` lines
        #[arg(long, requires = "parallelize")]
        save: bool,
    },
    /// Have a fresh conversation review the uncommitted changes, or a branch
    Review(ReviewFlags),
    /// The steps of a CI job, and of the bot for GitHub and GitLab
    #[command(subcommand)]
    Ci(CiCommand),
    /// Serve an editor through the Agent Client Protocol, on standard input and output
    Acp {
        /// Do what `agent login` does. Editors start this
        #[arg(long)]
        login: bool,
    },
    /// Save a model and its provider's key, for when no variable holds the key
    Login,
    /// Forget the saved key of the model's provider
    Logout,
    /// List, check, report on and delete runs
    #[command(subcommand)]
    Log(LogCommand),
    /// Show what the tokens of runs or transcripts went on, and how much summaries lost
    Stats {
        /// Transcripts, folders of them, or runs
        #[arg(required = true, value_name = "FILE|RUN")]
        sources: Vec<String>,
    },
    /// Compare what each pruning policy would have cost on a run or a transcript; calls no model
    Replay {
        /// A Claude Code or Codex transcript, a Chat Completions history, or a run
        #[arg(value_name = "FILE|RUN")]
        source: String,
        /// Print each request under --policy, as JSON lines, instead of the comparison
        #[arg(long)]
        requests: bool,
    },
    /// Put back what the last turn or phase changed in this workspace
    Undo {
        /// Undo this run's last change, instead of the newest of any run
        run: Option<String>,
    },
    /// Take back the last undo
    Redo {
        /// Take back this run's last undo, instead of the newest of any run
        run: Option<String>,
    },
    /// Show the settings in effect, and try one real tool call
    Doctor,
    /// Fetch the newest list of models' prices and windows
    UpdatePrices {
        /// A copy of genai-prices' data, in place of the published one
        #[arg(value_name = "URL|FILE", default_value = coppice_runtime::provider::PRICE_LIST_URL, hide_default_value = true)]
        source: String,
    },
    /// Sign in to MCP servers
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Allow this project's settings, hooks and MCP servers, until their files change
    Trust,
    /// Run an example plan with scripted replies and real tools; needs no key
    Demo,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// What a review covers.
#[derive(Args)]
pub struct ReviewFlags {
    /// Review all that has changed since the work forked from this branch or commit
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// What the change is meant to do
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// A file that says what the change is meant to do
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
}

impl ReviewFlags {
    /// `locate` finds the plan's file.
    pub fn into_request(
        self,
        locate: impl Fn(&Path) -> PathBuf,
    ) -> coppice_runtime::Result<ReviewRequest> {
        let plan = self.plan.map(|file| read_plan_text(&locate(&file)));
        let asked = plan.transpose()?.into_iter().chain(self.prompt);
        Ok(ReviewRequest {
            base: self.base,
            asked: Vec::from_iter(asked).join("\n\n"),
        })
    }
}

/// What a job covers.
#[derive(Args, Default)]
pub struct JobFlags {
    /// Run only these phases, named by label, number or part of the title
    #[arg(long, value_name = "N", value_delimiter = ',', conflicts_with = "from")]
    pub phase: Vec<String>,
    /// Start at this phase
    #[arg(long, value_name = "N")]
    pub from: Option<String>,
    /// A command that must pass after each phase
    #[arg(long, value_name = "COMMAND")]
    pub verify: Vec<String>,
    /// Give a phase that keeps failing, or is stuck, this many fresh conversations [default: 2]
    #[arg(long, value_name = "N")]
    pub tries: Option<NonZeroUsize>,
    /// Make a git commit for each finished phase
    #[arg(long)]
    pub commit: bool,
    /// Run up to this many phases side by side, where the plan's dependencies allow it
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Have an advocate and a critic work out which phases are independent, and run up to 4 at once
    #[arg(long)]
    pub parallelize: bool,
    /// Stop when phases are ready to run side by side, and leave them to other machines
    #[arg(long)]
    pub spread: bool,
    /// Run one of the phases that --spread has listed, and stop before it is merged
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["spread", "phase", "from"])]
    pub work_on: Option<String>,
    /// When resuming, go on even if the finished phases' changes seem to be missing
    #[arg(long)]
    pub force: bool,
}

impl From<JobFlags> for Selection {
    fn from(choice: JobFlags) -> Self {
        Self {
            phases: choice.phase,
            from: choice.from,
            verify: choice.verify,
            commit: choice.commit,
            force: choice.force,
            side_by_side: choice.jobs,
            parallelize: choice.parallelize,
            tries: choice.tries,
            message: None,
            share: match choice.work_on {
                Some(label) => Share::One(label),
                None if choice.spread => Share::None,
                None => Share::All,
            },
        }
    }
}

/// They take their inputs from variables, so that no text is ever read as shell code.
#[derive(Subcommand)]
pub enum CiCommand {
    /// Work out what an event asks of the bot, and whether it may. This needs the token
    Prepare,
    /// Start or resume a run, and leave it with its work in $COPPICE_OUTPUT
    Run,
    /// Push the bot's work, and update its pull request and its comment. This needs the token
    Publish,
}

#[derive(Subcommand)]
pub enum McpCommand {
    /// Sign in to a server with OAuth, in your browser
    Login { server: String },
    /// Forget a server's tokens
    Logout { server: String },
}

#[derive(Subcommand)]
pub enum LogCommand {
    /// List this workspace's runs, newest first
    List {
        /// List the runs of every workspace
        #[arg(long)]
        all: bool,
    },
    /// Explain each request: what was kept or pruned, and why
    Show {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
        /// Print the exact body of this request, counting from 1
        #[arg(long, value_name = "N")]
        request: Option<usize>,
    },
    /// Rebuild every request and check it against the log
    Verify {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
    },
    /// Show the first place where two runs differ
    Diff { first: String, second: String },
    /// Run the recorded tool calls again in a scratch copy, and compare their results
    Rerun {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
    },
    /// Print the workspace's changes since the run began, as a patch without secrets
    Patch {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
    },
    /// Print a run in another program's format
    Export {
        /// A run's id, its folder, or `last`
        #[arg(default_value = "last")]
        run: String,
        /// Print it as an ATIF trajectory, which Harbor reads
        #[arg(long, required = true)]
        atif: bool,
    },
    /// Write an HTML report of a run or a transcript
    Report {
        /// A run's id, its folder, `last`, or another agent's transcript
        #[arg(default_value = "last", value_name = "FILE|RUN")]
        source: String,
        /// The file to write [default: report.html, or standard output if that is not a terminal]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete old runs, with the snapshots and build caches of workspaces that have none left
    Prune {
        /// Delete the runs that are older than this, such as 12h or 7d
        #[arg(long, value_name = "DURATION", default_value = "30d")]
        older_than: TimeSpan,
    },
}
