//! Inputs of ten times the usual size.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use coppice_testkit::{Answer, Server, call, say};
use serde_json::json;

use super::{inputs, median, project, show, steps, timed};

/// Runs a command, and shows its time and, on Linux, its peak memory.
fn show_with_memory(what: &str, mut command: Command) {
    let command = command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut peak_kb = 0;
    let time = timed(|| {
        while child.try_wait().unwrap().is_none() {
            let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
            let status = status.unwrap_or_default();
            let line = status.lines().find_map(|it| it.strip_prefix("VmHWM:"));
            let now = line.and_then(|it| it.split_whitespace().next()?.parse().ok());
            peak_kb = now.unwrap_or(peak_kb);
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    assert!(child.wait().unwrap().success(), "{command:?}");
    show(&format!("{what} (peak {} MB)", peak_kb / 1_024), time);
}

/// Many reads in one reply.
pub fn batch() {
    let project = project();
    inputs::tree(&project, 400, 200);
    for count in [40, 400] {
        let path = |file| json!({"path": format!("d{}/f{file}.rs", file / 50)});
        let add = |reply: Answer, file| reply.and("read_file", path(file));
        let reply = (0..count).fold(say("I will read them all."), add);
        // The first step gives the tokenizer time to load.
        let pause = call("shell", json!({"command": "seq 40000; sleep 0.3"}));
        let time = |_| steps(&project, &[], vec![pause.clone(), reply.clone()])[1];
        show(
            &format!("{count} reads in one reply"),
            median((0..5).map(time)),
        );
    }
}

/// The first change in a committed tree of 100,000 files.
pub fn workspace() {
    let project = project();
    inputs::tree(&project, 100_000, 40);
    // Otherwise git packs so many files by itself, in the background.
    project.sh("git init -qb main; git config gc.auto 0; git config maintenance.auto false");
    project.commit().sh("git gc --quiet");
    let change = call("shell", json!({"command": "echo >> d0/f0.rs"}));
    let time = steps(&project, &[], vec![change])[0];
    // What is only a hard link to one of git's files is counted under `.git`.
    let state = project.sh("du -sm .git ~/.local/state/coppice | tail -n 1 | cut -f1");
    show(
        &format!("the first change ({} MB of state)", state.trim()),
        time,
    );
}

pub fn transcripts() {
    let project = project();
    for megabytes in [20, 200] {
        project.write("one.jsonl", inputs::transcript(0, megabytes));
        let report = project.agent(&["log", "report", "one.jsonl", "-o", "report.html"]);
        show_with_memory(&format!("log report of {megabytes} MB"), report);
        println!(
            "its page has {} MB",
            project.sh("du -m report.html | cut -f1").trim()
        );
        let replay = project.agent(&["replay", "one.jsonl"]);
        show_with_memory(&format!("replay of {megabytes} MB"), replay);
    }
    for files in [10, 100] {
        for file in 0..files {
            project.write(format!("logs/{file}.jsonl"), inputs::transcript(file, 10));
        }
        let stats = project.agent(&["stats", "logs"]);
        show_with_memory(&format!("stats on {files} transcripts of 10 MB"), stats);
    }
}

pub fn one_line() {
    let project = project();
    let line = inputs::source(0, 340_000).replace('\n', " ");
    project.write("bundle.js", format!("{}needle", &line[..20_000_000]));
    let search = call("grep", json!({"pattern": "needle"}));
    let read = call("read_file", json!({"path": "bundle.js"}));
    let server = Server::playing([search, read, say("Done.")]);
    let command = project.agent_on(&server, &["exec", "-p", "go"]);
    show_with_memory("searching and reading one line of 20 MB", command);
    assert!(server.requests()[1].last().contains("needle"));
}
