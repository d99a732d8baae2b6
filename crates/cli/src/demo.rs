//! `agent demo`: the example plan on a scratch copy of its project. Only the replies are scripted.

use std::fs;

use coppice_context::{Call, Mode, Reply};
use coppice_provider::Wire;
use coppice_runtime::{JobKind, Model, Settings};
use coppice_sandbox::Level;
use serde::Deserialize;

use crate::{
    exec,
    exit::Exit,
    launch::{Connection, Context},
    options::Options,
    plan, terminal,
};

/// Small, so that a short run has to prune.
const WINDOW: usize = 9_000;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../plans/ledger/", $name)))),*] };
}

const PROJECT: [(&str, &str); 6] = files!["plan.md", "README.md", "ledger.sh", "sample.sh", "test.sh", "Makefile"];

#[derive(Deserialize)]
struct Script {
    reply: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    #[serde(default)]
    say: String,
    tool: String,
    with: serde_json::Value,
}

pub async fn demo(context: Context) -> anyhow::Result<Exit> {
    let scratch = tempfile::Builder::new().prefix("coppice-demo-").tempdir()?;
    PROJECT.iter().try_for_each(|(name, text)| fs::write(scratch.path().join(name), text))?;
    let flags = Options {
        run_dir: context.flags.run_dir,
        sandbox: context.flags.sandbox,
        policy: context.flags.policy,
        ..Options::default()
    };
    let context = Context::new(flags, Some(scratch.path().into()), context.json)?;
    let mut options = context.flags.clone();
    terminal::report(
        terminal::BOLD,
        "The model's replies in this demo are scripted. The tools, the pruning, the checks and the log are real.",
    );
    if let Some(problem) = context.workspace(&options, None)?.sandbox_problem() {
        terminal::warn(&format!("There is no sandbox here ({problem}), so the demo's fixed commands run without one."));
        options.sandbox = Some(Level::Off);
    }
    let script: Script = toml::from_str(include_str!("demo.toml"))?;
    let replies = script.reply.into_iter().enumerate().map(|(number, line)| Reply {
        text: line.say,
        calls: vec![Call { id: format!("call_{number}"), name: line.tool, arguments: line.with.to_string() }],
        reasoning: None,
    });
    let policy = options.policy(options.policy.unwrap_or(Mode::Cached), WINDOW, None)?;
    let settings = Settings::new(policy, Wire { model: "scripted".into(), ..Wire::default() }, None);
    let connection = Connection { model: Model::Scripted(replies.collect()), settings, resolved: None };
    let file = context.folder.join("plan.md");
    let job = exec::job(JobKind::Plan, plan::read(&file)?, &Default::default())?;
    let outcome = exec::start(&context, &options, connection, job, Some(file)).await?;
    let exit = outcome.print(&context);
    terminal::warn(&format!(
        "Look inside with `agent log show {0}`, `agent log verify {0}` or `agent log report {0}`.",
        outcome.run
    ));
    Ok(exit)
}
