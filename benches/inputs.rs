//! Generated inputs.

use coppice_testkit::{Answer, Project, call, say};
use serde_json::json;

const WORDS: [&str; 12] = [
    "parse", "token", "buffer", "state", "index", "write", "frame", "cache", "error", "range",
    "value", "queue",
];

pub fn source(seed: u64, lines: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let line = |_| {
        let [a, b, c, d] = [(); 4].map(|()| WORDS[random.usize(..WORDS.len())]);
        format!(
            "fn {a}_{b}_{}({c}: &State) -> usize {{ {c}.{d}() }}\n",
            random.u16(..1_000)
        )
    };
    (0..lines).map(line).collect()
}

/// Fifty files to a folder.
pub fn tree(project: &Project, files: u64, lines: usize) {
    (0..files).for_each(|file| {
        _ = project.write(format!("d{}/f{file}.rs", file / 50), source(file, lines))
    });
}

/// Reads, searches, commands and writes on a tree of 300 files.
pub fn script(steps: usize) -> Vec<Answer> {
    let mut random = fastrand::Rng::with_seed(1);
    let step = |step| {
        let file = random.usize(..300);
        let path = format!("d{}/f{file}.rs", file / 50);
        match random.u8(..10) {
            0..5 => say("I will read the next file.").and("read_file", json!({"path": path})),
            5..7 => call("grep", json!({"pattern": format!(r"_{file}\(")})),
            7..9 => call(
                "shell",
                json!({"command": format!("sort {path} | head -n 30")}),
            ),
            _ => call(
                "write_file",
                json!({"path": format!("new/{step}.rs"), "content": source(step as u64 + 1_000, 10)}),
            ),
        }
    };
    (0..steps).map(step).collect()
}

/// Claude Code transcripts of 10 MB each.
pub fn transcripts(project: &Project, megabytes: u64) {
    for file in 0..megabytes / 10 {
        let mut text = String::new();
        let mut step = file << 20;
        while text.len() < 10_000_000 {
            step += 1;
            let asked = json!({"type": "tool_use", "id": step.to_string(), "name": "Read", "input": {"file_path": "a.rs"}});
            let answered = json!({"type": "tool_result", "tool_use_id": step.to_string(), "content": source(step, 100)});
            for (role, block) in [("assistant", asked), ("user", answered)] {
                text += &format!(
                    "{}\n",
                    json!({"type": role, "message": {"content": [block]}})
                );
            }
        }
        project.write(format!("logs/{file}.jsonl"), text);
    }
}
