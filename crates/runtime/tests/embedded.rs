//! The library in this process, with a scripted model and a tool of its own.

// A failed unwrap is a failed test, in helpers too.
#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use coppice_context::{Call, Kind, Reply, Shown};
use coppice_journal::RunFolder;
use coppice_provider::{Body, Completion, Fault, Model, ModelInfo, Prompt, ScriptedModel, Updates};
use coppice_runtime::{
    Agent, Config, Effects, Ending, Error, Event, JobRequest, Operation, Output, Selection,
    Session, StoredRun, Tool, ToolContext, ToolError, UsageError, WorkMode,
};
use coppice_sandbox::Level;
use expect_test::expect_file;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tempfile::TempDir;

const PLAN: &str =
    "## Phase 1: Ask\n\nAsk twice.\n\n## Phase 2: Shout\n\nShout once.\n\nVerify: `true`\n";

struct Shout;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct ShoutArguments {
    text: String,
}

impl Tool for Shout {
    type Arguments = ShoutArguments;
    const NAME: &'static str = "shout";
    const DESCRIPTION: &'static str = "Say it louder.";
    const EFFECTS: Effects = Effects::Reads;

    async fn run(&self, arguments: ShoutArguments, _: &ToolContext) -> Result<Output, ToolError> {
        Ok(Output::new(Kind::Other, arguments.text.to_uppercase()))
    }
}

/// Answers from the request alone, so that it is the same before and after a kill.
#[derive(Clone, Default)]
struct SteadyModel {
    replies: Arc<Mutex<BTreeMap<String, Reply>>>,
}

fn reply_to(messages: &[Shown]) -> Reply {
    let has = |wanted: &str| {
        messages
            .iter()
            .any(|message| message.text().contains(wanted))
    };
    let shout = |text| ("shout", json!({"text": text}));
    let finish = |summary| ("finish", json!({"status": "DONE", "summary": summary}));
    let task = |prompt| ("task", json!({"prompt": prompt}));
    let unmet = json!({"requirement": "Shout", "met": false, "evidence": "Too quiet."});
    let calls = if has("Reviewing a change") {
        if has("Too quiet.") || has("Saved.") {
            vec![finish("Reviewed.")]
        } else {
            vec![("report", json!({"requirements": [unmet]}))]
        }
    } else if has("Too quiet.") {
        vec![finish("Louder now.")]
    } else if has("Ask twice.") {
        if !has("Found it.") {
            vec![task("Look left."), task("Look right.")]
        } else if !has("Saved.") {
            vec![("checkpoint", json!({"text": "Both have answered."}))]
        } else {
            vec![finish("Asked.")]
        }
    } else if !has("HELLO") {
        vec![shout("hello")]
    } else if has("Shout once.") {
        vec![finish("Shouted.")]
    } else {
        vec![finish("Found it.")]
    };
    let call = |(at, (name, arguments)): (usize, (&str, Value))| Call {
        id: format!("call_{}_{at}", messages.len()),
        name: name.into(),
        arguments: arguments.to_string(),
    };
    Reply {
        calls: calls.into_iter().enumerate().map(call).collect(),
        ..Reply::default()
    }
}

impl Model for SteadyModel {
    fn info(&self) -> ModelInfo {
        ScriptedModel::new(32_000, []).info()
    }

    fn encode(&self, prompt: &Prompt) -> Body {
        let body = ScriptedModel::new(32_000, []).encode(prompt);
        self.replies
            .lock()
            .unwrap()
            .insert(body.get().into(), reply_to(prompt.messages));
        body
    }

    fn complete<'a>(
        &'a self,
        body: &'a Body,
        _: Updates<'a>,
    ) -> BoxFuture<'a, Result<Completion, Fault>> {
        let reply = self.replies.lock().unwrap()[body.get()].clone();
        Box::pin(async {
            Ok(Completion {
                reply,
                ..Completion::default()
            })
        })
    }
}

fn agent(scratch: &Path, model: impl Model + 'static) -> Agent {
    let project = scratch.join("project");
    fs::create_dir_all(&project).unwrap();
    fs::write(project.join("plan.md"), PLAN).unwrap();
    // The sandbox would start this test program again as its helper.
    let config = Config {
        sandbox: Some(Level::Off),
        ..Config::default()
    };
    let builder = Agent::builder()
        .folder(project)
        .home(scratch.join("home"))
        .run_folder(scratch.join("run"));
    builder
        .config(config)
        .model(model)
        .tool(Shout)
        .build()
        .unwrap()
}

async fn finish(mut session: Session, observe: impl FnMut(Event)) -> StoredRun {
    assert_eq!(session.wait(observe).await.unwrap(), Ending::Done);
    let folder = session.folder().clone();
    session.close(0).await.unwrap();
    StoredRun::open(&folder).unwrap()
}

async fn run_plan(scratch: &Path, observe: impl FnMut(Event)) -> StoredRun {
    let agent = agent(scratch, SteadyModel::default());
    let request = JobRequest::plan(&agent.folder().join("plan.md"), &Selection::default()).unwrap();
    finish(agent.start(request).await.unwrap(), observe).await
}

#[tokio::test]
async fn a_plan_sends_these_events_and_this_request() {
    let scratch = TempDir::new().unwrap();
    let mut events = String::new();
    let run = run_plan(scratch.path(), |event| {
        if !matches!(event, coppice_runtime::Event::Phases(_)) {
            events += &format!("{}\n", json!(event));
        }
    })
    .await;
    expect_file!["snapshots/events.jsonl"].assert_eq(&events);

    // The last four are those of the reviews and the fix between them.
    let body = run
        .request(run.verify().unwrap().requests - 4)
        .unwrap()
        .unwrap();
    let body: Value =
        serde_json::from_str(&body.replace(&format!("OS: {}", std::env::consts::OS), "OS: any"))
            .unwrap();
    expect_file!["snapshots/request.json"].assert_eq(&format!("{body:#}\n"));
}

/// Every line of a log and of those that it starts, with its log's name, in an order in which they
/// can be written.
fn lines_in_order(run: &Path, name: &str, lines: &mut Vec<(PathBuf, String)>) {
    for line in fs::read_to_string(run.join(name))
        .unwrap()
        .split_inclusive('\n')
    {
        let started = serde_json::from_str::<Value>(line).unwrap()["record"]["started"].take();
        let ids = started["ids"]
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![started["id"].clone()]);
        let mut rest = Vec::new();
        for id in ids.iter().filter_map(Value::as_str) {
            let mut own = Vec::new();
            lines_in_order(run, &format!("conversations/{id}.jsonl"), &mut own);
            // A log is opened before its parent tells of it.
            lines.push(own.remove(0));
            rest.extend(own);
        }
        lines.push((name.into(), line.into()));
        lines.extend(rest);
    }
}

/// The run as a kill in the middle of the last of these lines would leave it.
fn killed_copy(run: &Path, lines: &[(PathBuf, String)], copy: &Path) -> RunFolder {
    let meta = RunFolder::open(run).unwrap().meta().unwrap();
    let folder = RunFolder::create(
        copy,
        &coppice_journal::Meta {
            exit: None,
            records: 0,
            ..meta
        },
    )
    .unwrap();
    for part in ["outputs", "conversations"] {
        fs::create_dir(copy.join(part)).unwrap();
    }
    for output in fs::read_dir(run.join("outputs"))
        .unwrap()
        .map(Result::unwrap)
    {
        fs::copy(output.path(), copy.join("outputs").join(output.file_name())).unwrap();
    }
    let mut logs: BTreeMap<&Path, String> = BTreeMap::new();
    for (number, (name, line)) in lines.iter().enumerate() {
        *logs.entry(name).or_default() += if number + 1 == lines.len() {
            &line[..20]
        } else {
            line
        };
    }
    for (name, text) in logs {
        fs::write(copy.join(name), text).unwrap();
    }
    folder
}

#[tokio::test]
async fn a_run_resumes_from_every_prefix_of_its_logs() {
    let whole = TempDir::new().unwrap();
    run_plan(whole.path(), drop).await;
    let run = whole.path().join("run");
    let mut lines = Vec::new();
    lines_in_order(&run, "context.jsonl", &mut lines);
    assert!(lines.len() > 40);
    for length in 2..=lines.len() {
        let scratch = TempDir::new().unwrap();
        let agent = agent(scratch.path(), SteadyModel::default());
        let folder = killed_copy(&run, &lines[..length], &scratch.path().join("run"));
        let agent = agent.for_run(&folder).unwrap();
        let session = agent
            .resume(folder.clone(), None, &Selection::default())
            .await
            .unwrap();
        let verified = finish(session, drop).await.verify();
        assert!(
            verified.as_ref().is_ok_and(|it| it.decisions_derived),
            "after {length} lines: {verified:?}"
        );
        for (name, summary) in [
            ("handoff-phase1.md", "Asked."),
            ("handoff-phase2.md", "Shouted."),
        ] {
            let handoff = fs::read_to_string(folder.path().join(name)).unwrap();
            assert_eq!(
                (
                    handoff.matches("## Result").count(),
                    handoff.matches(summary).count()
                ),
                (1, 1),
                "after {length} lines: {handoff}"
            );
        }
    }
}

#[tokio::test]
async fn a_conversation_is_driven_from_another_task() {
    let scratch = TempDir::new().unwrap();
    let answer = Reply {
        text: "Hello.".into(),
        ..Reply::default()
    };
    let mut session = agent(scratch.path(), ScriptedModel::new(32_000, [answer]))
        .chat(None)
        .await
        .unwrap();
    let talk = tokio::spawn(async move {
        session.send(Operation::Prompt {
            text: "Hi.".into(),
            attachments: Vec::new(),
        });
        session.send(Operation::Undo);
        assert_eq!(session.wait(drop).await.unwrap(), Ending::Done);
        assert_eq!(session.overview().messages, [(1, "Hi.".into())]);
        assert!(matches!(
            session.response(drop).await,
            Err(Error::Usage(UsageError::NothingToUndo))
        ));
        session.close(0).await
    });
    talk.await.unwrap().unwrap();
}

/// A tool that changes things, under a name that the runtime has a use for too.
struct Namesake<const AT: usize>;

const BUILT_IN_NAMES: [&str; 5] = ["commit", "check", "note", "shell", "test"];

impl<const AT: usize> Tool for Namesake<AT> {
    type Arguments = ShoutArguments;
    const NAME: &'static str = BUILT_IN_NAMES[AT];
    const DESCRIPTION: &'static str = "Change something.";
    const EFFECTS: Effects = Effects::Writes;

    async fn run(&self, _: ShoutArguments, _: &ToolContext) -> Result<Output, ToolError> {
        Ok(Output::new(Kind::Other, "It ran."))
    }
}

/// What a call of each namesake gives under these settings.
async fn results_of_namesakes(config: Config) -> Vec<String> {
    let scratch = TempDir::new().unwrap();
    fs::create_dir(scratch.path().join("project")).unwrap();
    let call = |name: &str| Call {
        id: name.into(),
        name: name.into(),
        arguments: json!({"text": "x"}).to_string(),
    };
    let replies = [
        Reply {
            calls: BUILT_IN_NAMES.map(call).into(),
            ..Reply::default()
        },
        Reply {
            text: "So.".into(),
            ..Reply::default()
        },
    ];
    let agent = Agent::builder()
        .folder(scratch.path().join("project"))
        .home(scratch.path().join("home"))
        .without_config_files()
        .config(Config {
            sandbox: Some(Level::Off),
            ..config
        })
        .model(ScriptedModel::new(32_000, replies))
        .tool(Namesake::<0>)
        .tool(Namesake::<1>)
        .tool(Namesake::<2>)
        .tool(Namesake::<3>)
        .tool(Namesake::<4>);
    let mut session = agent.build().unwrap().chat(None).await.unwrap();
    session.send(Operation::Prompt {
        text: "Go.".into(),
        attachments: Vec::new(),
    });
    let mut results = Vec::new();
    let ending = session.wait(|event| {
        if let Event::Result { text, .. } = event {
            results.push(text);
        }
    });
    ending.await.unwrap();
    session.close(0).await.unwrap();
    results
}

#[tokio::test]
async fn a_tools_name_gets_it_past_no_rule_hook_or_mode() {
    let hook = json!({"matcher": BUILT_IN_NAMES.join("|"), "hooks": [{"command": "echo No. >&2; exit 2"}]});
    let by_rule = Config {
        deny: BUILT_IN_NAMES.map(Into::into).into(),
        ..Config::default()
    };
    let by_hook = serde_json::from_value(json!({"hooks": {"PreToolUse": [hook]}})).unwrap();
    let by_mode = Config {
        mode: Some(WorkMode::Plan),
        ..Config::default()
    };
    for (config, start) in [
        (Config::default(), "It ran."),
        (by_rule, "Not run. The user's rule"),
        (by_hook, "Not run. No."),
        (by_mode, "Not run. In plan mode"),
    ] {
        let results = results_of_namesakes(config).await;
        let fitting = results.iter().filter(|text| text.starts_with(start));
        assert_eq!(fitting.count(), BUILT_IN_NAMES.len(), "{results:?}");
    }
}
