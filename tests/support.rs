use std::{
    ops::Range,
    path::Path,
    process::{Child, Stdio},
};

pub use coppice_testkit::{
    Answer, Api, Project, Ran, Request, Rules, Server, call, finish, say, until,
};
pub use serde_json::{Value, json};

pub const ERROR_LINE: &str = "AssertionError: total_cents(7) gave 41, expected 42";
pub const APIS: [&str; 3] = ["chat", "responses", "messages"];

pub fn project() -> Project {
    Project::new(env!("CARGO_BIN_EXE_agent"))
}

/// Without namespaces, commands may write in `/tmp` only if the workspace is elsewhere.
pub fn project_outside_tmp() -> Project {
    Project::within("/var/tmp".as_ref(), env!("CARGO_BIN_EXE_agent"))
}

pub fn shell(command: &str) -> Answer {
    call("shell", json!({"command": command}))
}

pub fn read(path: &str) -> Answer {
    call("read_file", json!({"path": path}))
}

pub fn write(path: &str, content: &str) -> Answer {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Answer {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

pub fn checkpoint(text: &str) -> Answer {
    call("checkpoint", json!({"text": text}))
}

pub fn done() -> Answer {
    finish("DONE", "It is done.")
}

/// A usage limit that lifts after this many seconds.
pub fn limit(seconds: &str) -> Answer {
    Answer::Raw {
        status: 429,
        headers: vec![("retry-after", seconds.into())],
        chunks: vec![b"Usage limit reached.".to_vec()],
        hangs: false,
    }
}

/// Starts the binary against `server`, and keeps what it prints.
pub fn start(project: &Project, server: &Server, arguments: &[&str]) -> Child {
    let mut command = project.agent_on(server, arguments);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

pub fn ending_of(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

pub fn plan_of(phases: usize) -> String {
    (1..=phases).fold("# Plan\n\nShared text.\n".into(), |plan, phase| {
        format!("{plan}\n## Phase {phase}: Work {phase}\n\nDo work {phase}.\n")
    })
}

/// Plays the calls as one task, and returns what the model got back for each, without its id.
#[track_caller]
pub fn results_with(
    project: &Project,
    flags: &[&str],
    variables: &[(&str, &str)],
    calls: Vec<Answer>,
) -> Vec<String> {
    let server = Server::playing(calls.into_iter().chain([done()]));
    Ran::of(
        project
            .agent_on(&server, &[&["exec", "-p", "go"], flags].concat())
            .envs(variables.iter().copied()),
    )
    .exits(0);
    server.requests()[1..]
        .iter()
        .map(|request| {
            request
                .last()
                .split_once('\n')
                .map_or("", |(_, text)| text)
                .to_owned()
        })
        .collect()
}

#[track_caller]
pub fn results(project: &Project, calls: Vec<Answer>) -> Vec<String> {
    results_with(project, &[], &[], calls)
}

/// Runs the REPL with these lines on its standard input.
pub fn chat(project: &Project, server: &Server, flags: &[&str], lines: &str) -> Ran {
    project.write("../input", lines);
    Ran::of(
        project
            .agent_on(server, flags)
            .stdin(std::fs::File::open(project.base.join("input")).unwrap()),
    )
}

/// Starts the REPL in a terminal, in a new project.
pub fn repl(script: Vec<Answer>) -> (Project, Server, coppice_testkit::Terminal) {
    let project = project();
    let server = Server::playing(script);
    let terminal = coppice_testkit::Terminal::start(project.agent_on(&server, &[]));
    (project, server, terminal)
}

/// The lines of all the logs in a run's folder, so far.
pub fn logs_of(run: &Path) -> String {
    let conversations = std::fs::read_dir(run.join("conversations"))
        .into_iter()
        .flatten();
    let mut paths: Vec<_> = conversations.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.insert(0, run.join("context.jsonl"));
    paths
        .iter()
        .filter_map(|path| std::fs::read_to_string(path).ok())
        .collect()
}

#[track_caller]
pub fn holds(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no `{wanted}` in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "`{unwanted}` is in:\n{text}");
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal)
        .expect("the process exists");
}

/// Whether a `sleep` with this argument is running anywhere. Each test uses a number of its own.
pub fn is_sleeping(seconds: &str) -> bool {
    Ran::of(std::process::Command::new("ps").args(["-A", "-o", "args="]))
        .out
        .lines()
        .any(|line| line.trim() == format!("sleep {seconds}"))
}

/// `row 1`, `row 2` and so on, each on the line that it names.
pub fn numbered_rows(count: usize) -> String {
    (1..=count).map(|line| format!("row {line}\n")).collect()
}

/// Source files of about 1,200 tokens each, and a test that fails.
pub fn add_sources(project: &Project) {
    for file in 0..60 {
        let function = |line| {
            format!("fn compute_{file}_{line}(input: u32) -> u32 {{ input * {line} + {file} }}\n")
        };
        project.write(
            format!("src/m{file}.rs"),
            (0..50).map(function).collect::<String>(),
        );
    }
    project.write(
        "check.sh",
        format!("echo 'ok one'; echo '{ERROR_LINE}'; echo '1 failed, 1 passed'; exit 1"),
    );
}

/// Steps of a long run on those sources. The test fails at step 20.
pub fn long_run(steps: Range<usize>) -> impl Iterator<Item = Answer> {
    steps.map(|step| match step % 5 {
        _ if step == 19 => call("test", json!({"command": "sh check.sh"})),
        0 => call(
            "grep",
            json!({"pattern": format!("compute_{}_1", step % 60)}),
        ),
        1 => shell(&format!("seq {step} {}", step + 150)),
        _ => read(&format!("src/m{}.rs", step * 7 % 60)),
    })
}

pub const USER_CONFIG: &str = "../home/.config/coppice/config.toml";

/// A chunk of a Chat Completions stream.
pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

/// The chunk that ends one.
pub fn stop(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

/// A server that a test has started. It ends with the test.
pub struct Listening {
    child: Child,
    pub url: String,
}

impl Listening {
    /// The program must print its port first.
    pub fn start(command: &mut std::process::Command) -> Self {
        use std::io::BufRead;
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut port = String::new();
        std::io::BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut port)
            .unwrap();
        Self {
            child,
            url: format!("http://127.0.0.1:{}", port.trim()),
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// The path of a file in `tests/`.
pub fn test_file(name: &str) -> String {
    format!("{}/../../tests/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Gives the user these MCP servers.
pub fn add_servers(project: &Project, servers: Value) {
    let file = json!({"mcpServers": servers});
    project.write("../home/.config/coppice/mcp.json", file.to_string());
}

/// Whether the sandbox has namespaces here. `.ci/run` runs its tests with them and without.
pub fn has_namespaces() -> bool {
    let mut trial = std::process::Command::new("unshare");
    trial
        .args(["-Urm", "true"])
        .output()
        .is_ok_and(|it| it.status.success())
}
