//! `agent demo`: the example plan on a scratch copy of its project. Only the replies are scripted.

use std::fs;

use coppice_context::{Call, Reply};
use coppice_runtime::{Config, JobRequest, Level, ReviewTime, Selection, provider::ScriptedModel};
use serde::Deserialize;

use crate::{
    app::{self, App},
    exec,
    exit::Exit,
    flags::Flags,
    terminal,
};

/// Small, so that a short run has to prune.
const WINDOW: usize = 9_000;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../plans/ledger/", $name)))),*] };
}

const PROJECT: [(&str, &str); 6] = files![
    "plan.md",
    "README.md",
    "ledger.sh",
    "sample.sh",
    "test.sh",
    "Makefile"
];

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

pub async fn demo(flags: Flags, json: bool) -> anyhow::Result<Exit> {
    let scratch = tempfile::Builder::new().prefix("coppice-demo-").tempdir()?;
    for (name, text) in PROJECT {
        fs::write(scratch.path().join(name), text)?;
    }
    let script: Script = toml::from_str(include_str!("demo.toml"))?;
    let replies = script
        .reply
        .into_iter()
        .enumerate()
        .map(|(number, line)| Reply {
            text: line.say,
            calls: vec![Call {
                id: format!("call_{number}"),
                name: line.tool,
                arguments: line.with.to_string(),
            }],
            reasoning: None,
        });
    let flags = Flags {
        run_dir: flags.run_dir,
        sandbox: flags.sandbox,
        policy: flags.policy,
        review: Some(Some(ReviewTime::Off)),
        ..Flags::default()
    };
    let builder = app::builder(flags)
        .folder(scratch.path())
        .without_config_files();
    let mut agent = builder.model(ScriptedModel::new(WINDOW, replies)).build()?;
    terminal::report(
        terminal::BOLD,
        "The model's replies in this demo are scripted. The tools, the pruning, the checks and the log are real.",
    );
    if let Some(problem) = agent.sandbox_problem()? {
        terminal::warn(&format!(
            "There is no sandbox here ({problem}), so the demo's fixed commands run without one."
        ));
        agent = agent.with_config(Config {
            sandbox: Some(Level::Off),
            ..Config::default()
        })?;
    }
    let request = JobRequest::plan(&agent.folder().join("plan.md"), &Selection::default())?;
    let session = agent.start(request).await?;
    let outcome = exec::follow(&App { agent, json }, session).await?;
    let exit = outcome.print(json);
    terminal::warn(&format!(
        "Look inside with `agent log show {0}`, `agent log verify {0}` or `agent log report {0}`.",
        outcome.run
    ));
    Ok(exit)
}
