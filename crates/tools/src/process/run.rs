//! Runs a command for any of the tools, and reads its output for denials.

use std::time::Duration;

use coppice_context::Kind;
use coppice_sandbox::{Capture, Denial, ExitReason, Grant};
use coppice_workspace::{AccessError, Guard, Workspace, is_credential_file};

use super::Jobs;
use crate::{
    Output,
    output::{Attempt, refuse},
};

pub fn not_started(error: std::io::Error) -> String {
    format!("The command could not be run: {error}.")
}

pub async fn text_of(
    workspace: &Workspace,
    jobs: &Jobs,
    command: &str,
    limit: Duration,
) -> Attempt<(String, ExitReason)> {
    admit(workspace, command)?;
    jobs.foreground.take();
    let by_jobs = jobs.put_back();
    let guard = Guard::start(workspace).map_err(not_started)?;
    let place = guard.as_ref().map_or(workspace, |guard| &guard.workspace);
    let (capture, ending) = place
        .launcher()
        .run_into(command, limit, &jobs.foreground)
        .await
        .map_err(not_started)?;
    let mut text = masked(workspace, command, capture);
    for notice in by_jobs.into_iter().chain(guard.and_then(Guard::finish)) {
        text += &format!(
            "{}{notice}\n",
            if text.is_empty() || text.ends_with('\n') {
                ""
            } else {
                "\n"
            }
        );
    }
    Ok((text, ending))
}

/// A command's output without secrets, among them those of the credential files that it names.
pub fn masked(workspace: &Workspace, command: &str, capture: Capture) -> String {
    let words = command.split(|c: char| c.is_whitespace() || "'\";|&<>".contains(c));
    workspace.secrets.refresh(
        words
            .filter(|word| is_credential_file(word.rsplit('/').next().unwrap_or(word)))
            .map(|word| workspace.folder.join(word)),
    );
    workspace.secrets.mask(capture.into_text()).into_owned()
}

pub fn admit(workspace: &Workspace, command: &str) -> Attempt<()> {
    if let Some(mask) = workspace.secrets.mask_in(command) {
        return refuse(format!(
            "Not run: {mask} stands for a secret, and must not be used in its place."
        ));
    }
    if let Some(objection) = crate::marks::objection(&command.replace(r"\n", "\n"), "") {
        return refuse(format!("Not run: {objection}"));
    }
    match workspace.sandbox_problem() {
        Some(_) => Err(Denial {
            what: "running a command with no sandbox".into(),
            grant: Grant::Unconfined,
        }
        .into()),
        None => Ok(()),
    }
}

pub fn with_denial(workspace: &Workspace, command: &str, mut output: Output) -> Output {
    // A log or source file that is printed can quote any error, and so can a test that passes.
    let is_suspect =
        output.info.failed || (output.info.kind == Kind::Command && output.full.is_none());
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
