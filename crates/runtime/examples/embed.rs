// Runs one task with a tool of its own: cargo run --example embed -- PROVIDER/NAME "the task"

use coppice_runtime::{
    Agent, Config, Effects, Event, JobRequest, Kind, Output, Selection, Tool, ToolContext,
    ToolError,
};

struct CountWords;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    text: String,
}

impl Tool for CountWords {
    type Arguments = Arguments;
    const NAME: &'static str = "count_words";
    const DESCRIPTION: &'static str = "Count the words of a text.";
    const EFFECTS: Effects = Effects::Reads;

    async fn run(&self, arguments: Arguments, _: &ToolContext) -> Result<Output, ToolError> {
        let count = arguments.text.split_whitespace().count();
        Ok(Output::new(Kind::Other, count.to_string()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> coppice_runtime::Result<()> {
    // The sandbox starts this program again as its helper.
    coppice_runtime::run_as_helper();
    let config = Config {
        model: std::env::args().nth(1),
        ..Config::default()
    };
    let agent = Agent::builder().config(config).tool(CountWords).build()?;
    let task = std::env::args().nth(2).unwrap_or_default();
    let mut session = agent
        .start(JobRequest::task(&task, &Selection::default())?)
        .await?;
    let ending = session.wait(|event| {
        if let Event::Ended { summary, .. } = event {
            println!("{summary}");
        }
    });
    let exit = ending.await?.exit_code();
    session.close(exit).await
}
