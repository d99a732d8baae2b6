//! `cargo bench` times the release binary on generated inputs. `cargo bench -- NAME` runs one
//! group.
// A failed unwrap is a failed benchmark.
#![allow(clippy::unwrap_used)]

mod inputs;
mod large;

use std::{
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use coppice_context::{
    Call, ContextManager, Input, Kind, Message, Mode, Policy, Reply, ResultId, ResultInfo, Role,
    ToolResult,
};
use coppice_testkit::{Answer, Editor, Project, Rules, Server, Terminal, call, finish, say};
use coppice_workspace::{Worktree, snapshot::Snapshots};
use serde_json::json;

fn main() {
    let groups: [(&str, fn()); 12] = [
        ("editor", editor),
        ("policy", policy),
        ("runs", runs),
        ("tasks", tasks),
        ("phases", phases),
        ("commands", commands),
        ("tree", tree),
        ("files", files),
        ("batch", large::batch),
        ("workspace", large::workspace),
        ("transcripts", large::transcripts),
        ("reply", reply),
    ];
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    groups
        .iter()
        .filter(|(name, _)| wanted.as_deref().is_none_or(|wanted| wanted == *name))
        .for_each(|(_, run)| run());
}

fn project() -> Project {
    Project::new(env!("CARGO_BIN_EXE_agent"))
}

fn show(what: &str, time: Duration) {
    println!("{what:<58}{:>10.2} ms", time.as_secs_f64() * 1e3);
}

fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2]
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The median of three runs.
fn time_of(mut command: Command) -> Duration {
    median((0..3).map(|_| {
        timed(|| {
            assert!(
                command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .status()
                    .unwrap()
                    .success(),
                "{command:?}"
            )
        })
    }))
}

/// Plays a task, and returns the time from each request to the next. That includes the scripted
/// server's own work.
fn steps(project: &Project, flags: &[&str], script: Vec<Answer>) -> Vec<Duration> {
    steps_of(script, |server| {
        project
            .run_on(server, &[&["exec", "-p", "go"], flags].concat())
            .exits(0);
    })
}

fn steps_of(script: Vec<Answer>, run: impl FnOnce(&Server)) -> Vec<Duration> {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let mut script = script.into_iter();
    let noted = arrivals.clone();
    let server = Server::start(
        Rules {
            forgets: true,
            ..Rules::default()
        },
        move |request| {
            noted.lock().unwrap().push(Instant::now());
            if request.is_summary() {
                say("In brief.")
            } else {
                script.next().unwrap_or(say("Done."))
            }
        },
    );
    run(&server);
    arrivals
        .lock()
        .unwrap()
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .collect()
}

/// Times one series of reads through `exec` and through the Agent Client Protocol.
fn editor() {
    let project = project();
    let names = Vec::from_iter((0..200).map(|number| format!("f{number}.txt")));
    let text =
        |name: &str| String::from_iter((0..100).map(|line| format!("line {line} of {name}\n")));
    for name in &names {
        project.write(name, text(name));
    }
    let script = || {
        names
            .iter()
            .map(|name| call("read_file", json!({"path": name})))
            .collect()
    };
    show("a step of exec", median(steps(&project, &[], script())));
    for (what, shares) in [
        ("a step over ACP", false),
        ("the same, reading the editor's buffers", true),
    ] {
        let times = steps_of(script(), |server| {
            let capabilities = json!({"fs": {"readTextFile": shares}});
            let mut editor = Editor::start(project.agent_on(server, &["acp"]), capabilities);
            editor.buffers = names
                .iter()
                .map(|name| (project.root.join(name), text(name)))
                .collect();
            let session = editor.open(&project.root);
            assert_eq!(editor.say(&session, "go"), "end_turn");
        });
        show(what, median(times));
    }
}

/// All that the library does for one step, counting the new result's tokens too.
fn policy() {
    let mut context = ContextManager::new(Policy::new(Mode::Cached, 128_000), "");
    let mut times = Vec::new();
    context
        .add(Input::Message(Message::new(Role::User, "the task")))
        .unwrap();
    for step in 1..=2_000 {
        let path = format!("src/{}.rs", step % 300);
        let calls = vec![Call {
            id: step.to_string(),
            name: "read".into(),
            arguments: json!({"path": path}).to_string(),
        }];
        let info = ResultInfo {
            kind: Kind::Read,
            label: format!("read {path}"),
            paths: vec![path],
            ..ResultInfo::default()
        };
        let result = ToolResult {
            id: ResultId(step),
            info,
            text: inputs::source(step.into(), 80),
            ..ToolResult::default()
        };
        times.push(timed(|| {
            let reply = Reply {
                text: "Next.".into(),
                calls,
                reasoning: None,
            };
            context
                .add(Input::Reply {
                    reply,
                    reported: None,
                })
                .unwrap();
            context.add(Input::Result(context.admit(result))).unwrap();
            let summarize =
                |policy: &Policy, entries| policy.summary(entries, "In brief.", ResultId(0));
            context.prepare(summarize, |_, _| {}).unwrap();
        }));
    }
    for end in [200, 2_000] {
        show(
            &format!("policy: one step, of the 100 before step {end}"),
            median(times[end - 100..end].to_vec()),
        );
    }
}

/// Three `task` subagents of three steps each, against a model that takes 300 ms for a reply.
fn tasks() {
    let question = || json!({"prompt": "Look around."});
    let one = || call("task", question());
    let together = vec![one().and("task", question()).and("task", question())];
    for (how, script) in [
        ("in turn", vec![one(), one(), one()]),
        ("in one reply", together),
    ] {
        let mut script = script.into_iter();
        let server = Server::start(Rules::default(), move |request| {
            let is_subagent = !request.has("the main task");
            let answer = match request.results().len() {
                _ if !is_subagent => return script.next().unwrap_or(say("Done.")),
                0 => call("ls", json!({})),
                1 => call("shell", json!({"command": "true"})),
                _ => say("Nothing is here."),
            };
            Answer::Late(Duration::from_millis(300), answer.into())
        });
        let time = timed(|| {
            drop(
                project()
                    .run_on(&server, &["exec", "-p", "the main task"])
                    .exits(0),
            )
        });
        show(&format!("three tasks {how}"), time);
    }
}

/// Eight independent phases of three steps each, against a model that takes 1 s for a reply. Then
/// one worktree of a large project.
fn phases() {
    let phase =
        |number| format!("## Phase {number}\nDepends on: none\n\nVerify: `test -f f{number}`\n\n");
    for side_by_side in ["1", "8"] {
        let server = Server::start(Rules::default(), |request| {
            let own = (1..=8).find(|it| request.has(&format!("Your phase ({it} of")));
            let answer = match request.results().len() {
                0 => call("ls", json!({})),
                1 => call(
                    "shell",
                    json!({"command": format!("touch f{}", own.unwrap())}),
                ),
                _ => finish("DONE", "Done."),
            };
            Answer::Late(Duration::from_secs(1), answer.into())
        });
        let project = project();
        inputs::tree(&project, 300, 200);
        project
            .write("plan.md", (1..=8).map(phase).collect::<String>())
            .commit();
        let arguments = ["exec", "plan.md", "--jobs", side_by_side];
        let time = timed(|| drop(project.run_on(&server, &arguments).exits(0)));
        show(&format!("eight phases, --jobs {side_by_side}"), time);
    }

    let project = project();
    inputs::tree(&project, 5_000, 50);
    project.write(".gitignore", "node_modules/\n").commit();
    for file in 0..50_000 {
        project.write(format!("node_modules/p{}/lib/{file}.js", file / 50), "0");
    }
    let snapshots = Snapshots::new(&project.root, &project.outside.join("stores"), Vec::new());
    snapshots.take().unwrap();
    let create = |number: usize| {
        let worktree = Worktree::new(
            snapshots.store.clone(),
            project.outside.join(number.to_string()),
        );
        timed(|| worktree.create(&[], &[]).unwrap())
    };
    show(
        "a worktree of 5,000 files, and 50,000 installed",
        median((0..3).map(create)),
    );
}

fn runs() {
    for length in [200, 2_000] {
        let project = project();
        inputs::tree(&project, 300, 200);
        let sandboxed = steps(
            project.commit(),
            &["--run-dir", "../run", "--max-tokens", "100m"],
            inputs::script(length),
        );
        show(
            &format!("{length} steps: the run, with sandbox and undo"),
            sandboxed.iter().sum(),
        );
        println!(
            "{:<58}{:>10} MB",
            format!("{length} steps: the run folder"),
            project.sh("du -sm ../run | cut -f1").trim()
        );
        project.sh("cp -r ../run ../copy");
        for command in [
            "log verify ../run",
            "log diff ../run ../copy",
            "log report ../run",
            "replay ../run",
            "stats ../run",
        ] {
            show(
                &format!("{length} steps: {command}"),
                time_of(project.agent(&command.split(' ').collect::<Vec<_>>())),
            );
        }
        // The run is cut off in its last steps.
        project.sh("head -n -1 ../run/context.jsonl > ../copy/context.jsonl");
        project.sh("head -n -6 ../run/conversations/1.jsonl > ../copy/conversations/1.jsonl");
        show(
            &format!("{length} steps: status"),
            time_of(project.agent(&["status", "../copy"])),
        );
        let (sender, arrivals) = std::sync::mpsc::channel();
        let server = Server::start(Rules::default(), move |_| {
            sender.send(Instant::now()).unwrap();
            Answer::error(400, "stop")
        });
        let resume = || {
            let start = Instant::now();
            project.run_on(&server, &["resume", "../copy"]).exits(1);
            arrivals.recv().unwrap() - start
        };
        show(
            &format!("{length} steps: resume, up to its first request"),
            median((0..3).map(|_| resume())),
        );
    }
}

fn commands() {
    for sandbox in ["off", "workspace"] {
        let calls = (0..60).map(|step| call("shell", json!({"command": format!("true {step}")})));
        let times = steps(project().commit(), &["--sandbox", sandbox], calls.collect());
        show(
            &format!("a step that runs `true`, sandbox {sandbox}"),
            median(times),
        );
        let write = |step| {
            let command = format!(
                "mkdir -p node_modules/{step}; cd node_modules/{step}; seq 10000 | xargs touch"
            );
            call("shell", json!({"command": command}))
        };
        let times = steps(
            project().commit(),
            &["--sandbox", sandbox],
            (0..5).map(write).collect(),
        );
        show(
            &format!("a step that makes 10,000 files, sandbox {sandbox}"),
            median(times),
        );
    }
}

fn tree() {
    for files in [5_000, 50_000] {
        let project = project();
        inputs::tree(&project, files, 40);
        let snapshots = Snapshots::new(
            &project.root,
            &project.home.join(".local/state/coppice/snapshots"),
            Vec::new(),
        );
        show(
            &format!("{files} files: the first snapshot"),
            timed(|| snapshots.take().unwrap()),
        );
        let again = (0..7).map(|round| {
            project.write("d0/f0.rs", round.to_string());
            timed(|| snapshots.take().unwrap())
        });
        show(
            &format!("{files} files: a snapshot after one has changed"),
            median(again),
        );
        for sandbox in ["workspace", "off"] {
            let flags = ["--sandbox", sandbox];
            let commands = [
                ("changes nothing", "true"),
                ("changes a file", "echo >> d0/f0.rs"),
            ];
            for (what, command) in commands {
                let run = |step| call("shell", json!({"command": format!("{command} # {step}")}));
                show(
                    &format!("{files} files: a command that {what}, sandbox {sandbox}"),
                    median(steps(&project, &flags, (0..15).map(run).collect())),
                );
            }
        }
        let write = |step| {
            call(
                "write_file",
                json!({"path": format!("new{step}"), "content": ""}),
            )
        };
        show(
            &format!("{files} files: write_file"),
            median(steps(&project, &[], (0..15).map(write).collect())),
        );
        for (tool, arguments, rg) in [
            (
                "grep",
                json!({"pattern": r"fn \w+_77\("}),
                &["-n", r"fn \w+_77\("][..],
            ),
            ("ls", json!({"glob": "*.rs"}), &["--files", "-g", "*.rs"]),
        ] {
            show(
                &format!("{files} files: {tool}"),
                median(steps(&project, &[], vec![call(tool, arguments); 5])),
            );
            let mut peer = project.command("rg");
            if peer.args(["--sort", "path"]).args(rg).output().is_ok() {
                show(
                    &format!("{files} files: the same by `rg --sort path`"),
                    time_of(peer),
                );
            }
        }
    }
}

fn files() {
    let project = project();
    for megabytes in [100, 1_000] {
        project.sh(&format!(
            "yes 'a line of a very long log' | head -c {megabytes}000000 > ../outside/log"
        ));
        let tail = call(
            "read_file",
            json!({"path": "../outside/log", "offset": -50}),
        );
        show(
            &format!("the last 50 lines of {megabytes} MB"),
            median(steps(&project, &[], vec![tail; 5])),
        );
    }
    large::one_line();
    for phases in [100, 1_000, 10_000] {
        project.write(
            "plan.md",
            (0..phases)
                .map(|phase| {
                    format!("## Phase {phase}: work\n\n- [ ] Do it.\n\nVerify: `make {phase}`\n\n")
                })
                .collect::<String>(),
        );
        show(
            &format!("plan, {phases} phases"),
            time_of(project.agent(&["plan", "plan.md"])),
        );
    }
}

fn reply() {
    for sections in [100, 1_000] {
        let section = |seed| {
            format!(
                "## Part {seed}\n\n{}\n\n```rust\n{}```\n",
                "Some **bold** words and `code`. ".repeat(20),
                inputs::source(seed, 5)
            )
        };
        let text = (0..sections).map(section).collect::<String>() + "\nThe very end.";
        let project = project();
        let server = Server::playing([say(&text)]);
        let mut terminal = Terminal::start(project.agent_on(&server, &[]));
        terminal.prompt();
        show(
            &format!("rendering a streamed reply of {} kB", text.len() / 1_000),
            timed(|| _ = terminal.enter("go").shows("The very end.")),
        );
    }
}
