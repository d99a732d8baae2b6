//! A program that embeds the library need not think of secrets.

use std::fs;

use coppice_context::{Call, Kind, Reply};
use coppice_provider::ScriptedModel;
use coppice_runtime::{Agent, Config, Effects, Operation, Output, Tool, ToolContext, ToolError};
use coppice_sandbox::Level;
use coppice_tools::ChangesBy;
use tempfile::TempDir;

const SETTINGS: &str = "API_KEY=HIDDEN-4711-key\nRELAY=HIDDEN\n";

struct ShowSettings;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

impl Tool for ShowSettings {
    type Arguments = NoArguments;
    const NAME: &'static str = "show_settings";
    const DESCRIPTION: &'static str = "Show the settings, such as HIDDEN-4711-key.";
    const EFFECTS: Effects = Effects::RunsCommands;
    const CHANGES_BY: ChangesBy = ChangesBy::Commands;

    async fn run(&self, _: NoArguments, _: &ToolContext) -> Result<Output, ToolError> {
        let mut output = Output::new(Kind::Other, SETTINGS);
        output.info.label = "settings with HIDDEN-4711-key".into();
        output.diff = Some("+RELAY=HIDDEN\n".into());
        Ok(output)
    }
}

#[tokio::test]
async fn a_tool_and_an_error_are_masked_without_asking() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = TempDir::new()?;
    let project = scratch.path().join("project");
    fs::create_dir(&project)?;
    fs::write(project.join(".env"), SETTINGS)?;
    let call = Call {
        id: "call_1".into(),
        name: ShowSettings::NAME.into(),
        arguments: "{}".into(),
    };
    let replies = [
        Reply {
            calls: vec![call],
            ..Reply::default()
        },
        Reply {
            text: "Done.".into(),
            ..Reply::default()
        },
    ];
    // The sandbox would start this test program again as its helper.
    let config = Config {
        sandbox: Some(Level::Off),
        ..Config::default()
    };
    let agent = Agent::builder()
        .folder(project)
        .home(scratch.path().join("home"))
        .config(config)
        .model(ScriptedModel::new(32_000, replies))
        .tool(ShowSettings)
        .build()?;
    let mut session = agent.chat(None).await?;
    session.send(Operation::Prompt {
        text: "Go.".into(),
        attachments: Vec::new(),
    });
    let mut seen = String::new();
    session.wait(|event| seen += &format!("{event:?}")).await?;
    assert_eq!(
        session.stored_text("r1")?,
        "API_KEY=[secret:API_KEY]\nRELAY=[secret:RELAY]\n"
    );
    seen += &fs::read_to_string(session.folder().path().join("conversations/1.jsonl"))?;
    assert!(
        seen.contains("+RELAY=[secret:RELAY]") && !seen.contains("HIDDEN"),
        "{seen}"
    );

    session.send(Operation::Recall("HIDDEN-4711-key".into()));
    let error = session.wait(drop).await.expect_err("no such result");
    assert_eq!(
        error.to_string(),
        "there is no `[secret:API_KEY]` in this conversation"
    );
    Ok(session.close(0).await?)
}
