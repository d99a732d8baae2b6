//! `shell` and `test`.

use std::time::Duration;

use coppice_context::{Kind, Pin, ResultInfo, command, tokens};
use coppice_sandbox::{Capture, Denial, ExitReason, Grant};
use coppice_workspace::{AccessError, Guard, Workspace};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Jobs, runner,
    script::{self, Lenient},
    verdict::{self, Verdict},
};
use crate::{
    Output, Room,
    output::{Attempt, refuse},
};

const SHELL_LIMIT_S: u64 = 120;
const TEST_LIMIT: Duration = Duration::from_secs(30 * 60);
/// Long enough for a job that cannot start to say so.
const JOB_GLANCE: Duration = Duration::from_millis(300);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    command: Option<String>,
    /// Default 120. For a job: how long to wait for its end
    timeout_s: Option<u64>,
    /// Start it as a job, such as a server
    background: Option<bool>,
    /// Instead of a command: read this job's new output
    job: Option<usize>,
    /// End that job
    stop: Option<bool>,
}

pub async fn shell(workspace: &Workspace, jobs: &Jobs, arguments: Shell) -> Attempt {
    let limit =
        arguments.timeout_s.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.min(86_400)));
    let job = match (arguments.command.filter(|command| !command.trim().is_empty()), arguments.job) {
        (Some(command), _) if arguments.background == Some(true) => {
            admit(workspace, &command)?;
            jobs.start(workspace, &command).map_err(not_started)?
        }
        (Some(command), _) => {
            let script = if script::expects_tests(&command) { script::of_tests(&command) } else { command.clone() };
            let (mut text, ending) =
                text_of(workspace, jobs, &script, limit.unwrap_or(Duration::from_secs(SHELL_LIMIT_S))).await?;
            if ending != ExitReason::Exit(0) || text.is_empty() {
                text += &format!("{}[{ending}]", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
            }
            let failed = ending != ExitReason::Exit(0);
            let info = ResultInfo { failed, ..command::info("shell", &command, &text, failed) };
            return Ok(with_denial(workspace, &command, Output { info, text, ..Output::default() }));
        }
        (None, Some(job)) => job,
        (None, None) => return refuse("Give a `command` to run, or the number of a `job` to read."),
    };
    Ok(Output::new(
        Kind::Command,
        jobs.read(workspace, job, limit.unwrap_or(JOB_GLANCE), arguments.stop == Some(true)).await?,
    ))
}

fn not_started(error: std::io::Error) -> String {
    format!("The command could not be run: {error}.")
}

async fn text_of(workspace: &Workspace, jobs: &Jobs, command: &str, limit: Duration) -> Attempt<(String, ExitReason)> {
    admit(workspace, command)?;
    jobs.foreground.take();
    let by_jobs = jobs.put_back();
    let guard = Guard::start(workspace).map_err(not_started)?;
    let place = guard.as_ref().map_or(workspace, |guard| &guard.workspace);
    let (capture, ending) = place.launcher().run_into(command, limit, &jobs.foreground).await.map_err(not_started)?;
    let mut text = masked(workspace, command, capture);
    for notice in by_jobs.into_iter().chain(guard.and_then(Guard::finish)) {
        text += &format!("{}{notice}\n", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
    }
    Ok((text, ending))
}

/// A command's output without secrets, among them those of the `.env` files that it names.
pub fn masked(workspace: &Workspace, command: &str, capture: Capture) -> String {
    let words = command.split(|c: char| c.is_whitespace() || "'\";|&<>".contains(c));
    workspace.secrets.refresh(words.filter(|word| word.contains(".env")).map(|word| workspace.folder.join(word)));
    workspace.secrets.mask(capture.into_text()).into_owned()
}

fn admit(workspace: &Workspace, command: &str) -> Attempt<()> {
    if let Some(mask) = workspace.secrets.mask_in(command) {
        return refuse(format!("Not run: {mask} stands for a secret, and must not be used in its place."));
    }
    if let Some(objection) = crate::marks::objection(&command.replace(r"\n", "\n"), "") {
        return refuse(format!("Not run: {objection}"));
    }
    match workspace.sandbox_problem() {
        Some(_) => Err(Denial { what: "running a command with no sandbox".into(), grant: Grant::Unconfined }.into()),
        None => Ok(()),
    }
}

fn with_denial(workspace: &Workspace, command: &str, mut output: Output) -> Output {
    // A log or source file that is printed can quote any error, and so can a test that passes.
    let is_suspect = output.info.failed || (output.info.kind == Kind::Command && output.full.is_none());
    if !is_suspect {
        return output;
    }
    match workspace.refusal_in(command, &output.text, output.info.failed) {
        Some(AccessError::Denied(denial)) => {
            output.text += &format!("\n{}", denial.notice());
            output.denial = Some(denial);
        }
        Some(other) => output.append(&format!("[{other}]")),
        None => {}
    }
    output
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Test {
    /// Default: the project's own
    command: Option<String>,
}

pub async fn test(workspace: &Workspace, jobs: &Jobs, Test { command }: Test, room: Room) -> Attempt {
    let command = command.filter(|command| !command.trim().is_empty());
    let command = match command.or_else(|| workspace.test_command.clone()) {
        Some(command) => command,
        None => runner::detect(workspace).await?,
    };
    let (log, ending) = text_of(workspace, jobs, &script::of_tests(&command), TEST_LIMIT).await?;
    Ok(with_denial(workspace, &command, report("test", &command, verdict::judge(&log, ending), log, room)))
}

/// A check is whatever a person wrote, so exit codes decide: each command of a block must pass.
pub async fn check(workspace: &Workspace, jobs: &Jobs, command: &str, room: Room) -> Attempt {
    let mut ran = text_of(workspace, jobs, &script::of_check(command, Lenient::None), TEST_LIMIT).await?;
    let lenient = script::of_check(command, Lenient::EarlyReaders);
    if ran.1 == ExitReason::Exit(script::BROKEN_PIPE) && lenient != script::of_check(command, Lenient::None) {
        ran = text_of(workspace, jobs, &lenient, TEST_LIMIT).await?;
    }
    let (log, ending) = ran;
    let verdict = if script::expects_tests(command) { verdict::judge(&log, ending) } else { Verdict::by_exit(ending) };
    Ok(with_denial(workspace, command, report("check", command, verdict, log, room)))
}

fn report(tool: &str, command: &str, Verdict { passed, headline }: Verdict, log: String, room: Room) -> Output {
    const CLOSING_LINES: usize = 5;
    let mut info = command::info(tool, command, &log, !passed);
    (info.kind, info.failed, info.pin) = (Kind::Command, !passed, (!passed).then_some(Pin::FailedTests));
    let headline = format!("{headline} (`{command}`)");
    let mut digest = verdict::without_noise(&log);
    if passed {
        let lines: Vec<&str> = digest.lines().filter(|line| !line.trim().is_empty()).collect();
        digest = lines[lines.len().saturating_sub(CLOSING_LINES)..].join("\n");
    }
    let left_out = log.trim_matches('\n').lines().count().saturating_sub(digest.lines().count());
    let full = format!("{headline}\n{log}");
    let digest = format!("{headline}\n{digest}\n[{left_out} other lines: recall {}]", room.id);
    // What is still too long goes in whole, to be cut around its errors with line numbers that `recall` understands.
    match left_out > 0 && tokens::fits(&digest, room.otherwise) {
        true => Output { info, text: digest, full: Some(full), ..Output::default() },
        false => Output { info, text: full, ..Output::default() },
    }
}
