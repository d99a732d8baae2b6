//! Runs a command for any of the tools, and says what the sandbox denied it.

use std::{sync::atomic::Ordering, time::Duration};

use coppice_context::Kind;
use coppice_sandbox::{Denial, ExitReason, Grant, Refused, Sandbox, into_lines};
use coppice_shell::Script;
use coppice_workspace::{Guard, Workspace};

use super::Processes;
use crate::{
    Output,
    output::{Attempt, refuse},
};

pub fn not_started(error: std::io::Error) -> String {
    format!("The command could not be run: {error}.")
}

/// A command that has ended.
pub struct Ran {
    /// What it printed. This is masked, so it can be cut.
    pub text: String,
    /// The lines, counted from 0, that a terminal would have drawn over.
    pub redrawn: Vec<usize>,
    pub ending: ExitReason,
    pub refusals: Vec<Refused>,
}

pub async fn run(
    workspace: &Workspace,
    processes: &Processes,
    command: &str,
    limit: Duration,
) -> Attempt<Ran> {
    admit(workspace, command)?;
    super::protected_git::admit(workspace, command).await?;
    processes.foreground.take();
    let by_background = processes.put_back();
    let guard = Guard::start(workspace).map_err(not_started)?;
    guard.refresh_index().await;
    let had_tmp = workspace
        .sandbox()
        .map(Sandbox::own_tmp)
        .unwrap_or_default();
    let (mut capture, ending) = guard
        .launcher()
        .run_into(command, limit, &processes.foreground)
        .await
        .map_err(not_started)?;
    let refusals = std::mem::take(&mut capture.refusals);
    let (text, redrawn) = into_lines(capture.into_drawn_text());
    let mut text = processes.mask_once(workspace, command, text);
    // Only what this call names counts, since subagents that run side by side share the folder.
    let has_added_to_tmp = workspace.sandbox().is_some_and(|sandbox| {
        let is_known = |text: &&str| sandbox.own_tmp_named_in(text).is_subset(&had_tmp);
        ![command, &text].iter().all(is_known)
    });
    let about_tmp = has_added_to_tmp.then(|| crate::files::tmp_notice(workspace));
    let notices = by_background.into_iter().chain(guard.finish());
    for notice in notices.chain(about_tmp) {
        text += &format!(
            "{}{notice}\n",
            if text.is_empty() || text.ends_with('\n') {
                ""
            } else {
                "\n"
            }
        );
    }
    Ok(Ran {
        text,
        redrawn,
        ending,
        refusals,
    })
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
        Some(_) => Err(Denial::new("running a command with no sandbox", Grant::Unconfined).into()),
        None => Ok(()),
    }
}

/// Adds to a command's result what the limits did to it.
pub fn explained(
    workspace: &Workspace,
    processes: &Processes,
    command: &str,
    refusals: &[Refused],
    mut output: Output,
) -> Output {
    let has_failed = output.info.failed;
    let printed = output.whole();
    // Text that is not understood may have a pipe.
    let is_piped = || Script::parse(command).map_or(true, |script| !script.pipes.is_empty());
    let may_have_failed = || has_failed || is_piped();
    let hides_failure = !refusals.is_empty() && is_piped();
    let mut explanation = workspace.explain(refusals, printed, has_failed, hides_failure);
    // A log or source file that is printed can quote any error, and so can a test that passes.
    let is_suspect = has_failed || (output.info.kind == Kind::Command && !output.is_test_run);
    if explanation.notices.is_empty()
        && is_suspect
        && let Some(guess) = workspace.guess_denial(printed, has_failed)
    {
        explanation.notices = guess.notices;
        explanation.denial = guess.denial.filter(|_| may_have_failed());
    }
    let is_refusal = |words| printed.contains(words);
    let masked = workspace.policy.unreadable_globs();
    if !masked.is_empty()
        && ["Permission denied", "resource busy"]
            .into_iter()
            .any(is_refusal)
    {
        explanation.notices.push(format!(
            "[The user's rules keep commands from reading or moving {}. Give git the other paths by name. If a program needs one, the user can pass it with --allow-read.]",
            masked.join(", ")
        ));
    }
    if has_failed && explanation.notices.is_empty() {
        let text = format!("{command}\n{printed}");
        explanation
            .notices
            .extend(withheld_notice(workspace, processes, &text));
    }
    for notice in explanation.notices {
        output.append(&notice);
    }
    output.denial = explanation.denial;
    output
}

/// Names the withheld variables that a failed command mentions. If it mentions none, the first
/// failure of a conversation names them all.
fn withheld_notice(workspace: &Workspace, processes: &Processes, text: &str) -> Option<String> {
    const MOST_NAMES: usize = 12;
    let mut names = workspace.withheld_named_in(text);
    if names.is_empty() && !processes.has_named_withheld.swap(true, Ordering::Relaxed) {
        names = workspace.withheld_from_project();
    }
    if names.len() > MOST_NAMES {
        let more = names.split_off(MOST_NAMES).len();
        names.push(format!("and {more} more"));
    }
    (!names.is_empty()).then(|| {
        format!(
            "[withheld from commands as secret: {}. If one is needed, the user can pass it with --allow-env.]",
            names.join(", ")
        )
    })
}
