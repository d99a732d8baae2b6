//! Refuses a git command that would have to change a protected file.
//!
//! Git would switch the other files and the branch, and leave that one behind. The next
//! `git commit -a` would then revert it.

use coppice_shell::{Script, git_operands};
use coppice_workspace::{Access, Git, Workspace, tree::TreePath};

use crate::output::{Attempt, refuse};

pub async fn admit(workspace: &Workspace, command: &str) -> Attempt<()> {
    let rules = Vec::from_iter(workspace.policy.command_rules(Access::Write));
    if rules.is_empty() || !command.contains("git") {
        return Ok(());
    }
    let commands = Script::parse(command)
        .map(|it| it.commands)
        .unwrap_or_default();
    for git in commands.iter().filter(|it| it.program() == "git") {
        let [verb, rest @ ..] = git_operands(git.arguments()) else {
            continue;
        };
        let mut files = files_changed_by(&Git(workspace), verb, rest).await;
        let path = |name: &String| workspace.root.join(TreePath::parse(name));
        files.retain(|name| rules.iter().any(|rule| rule.globs.covers(&path(name))));
        if let Some(first) = files.first() {
            return refuse(format!(
                "Not run: `git {verb}` would change {first}, which is protected by the user, and so would stop halfway."
            ));
        }
    }
    Ok(())
}

/// The files that a subcommand changes along with a branch or the stash. One that is given paths
/// changes only those, and fails by itself.
async fn files_changed_by(git: &Git<'_>, verb: &str, arguments: &[String]) -> Vec<String> {
    let words = Vec::from_iter(arguments.iter().map(String::as_str));
    let has = |options: &[&str]| words.iter().any(|it| options.contains(it));
    let operands = operands(&words);
    let ranges = match (verb, &operands[..]) {
        _ if words.iter().rev().skip(1).any(|it| *it == "--") => Vec::new(),
        ("stash", [] | ["push"] | ["save", ..]) => {
            let status = git.status().await.unwrap_or_default();
            let takes_new = has(&["-u", "--include-untracked", "-a", "--all"]);
            let changed = status
                .changed
                .iter()
                .filter(|it| takes_new || !status.untracked.contains(*it));
            return changed.cloned().collect();
        }
        ("stash", ["pop" | "apply"]) => vec!["stash^..stash".into()],
        ("stash", ["pop" | "apply", stash]) => vec![format!("{stash}^..{stash}")],
        ("checkout" | "switch", ["-"]) => vec!["HEAD..@{-1}".into()],
        // A name that is no branch yet stands for the remote's.
        ("checkout" | "switch", [name]) => {
            vec![format!("HEAD..{name}"), format!("HEAD..origin/{name}")]
        }
        ("reset", [name]) if has(&["--hard", "--merge", "--keep"]) => vec![format!("HEAD..{name}")],
        ("rebase", [.., name]) => vec![format!("HEAD..{name}")],
        ("merge", [.., name]) => vec![format!("HEAD...{name}")],
        ("pull" | "merge" | "rebase", _) => vec!["HEAD...@{upstream}".into()],
        ("cherry-pick" | "revert", [.., name]) => {
            vec![format!("{name}^..{name}"), name.to_string()]
        }
        _ => Vec::new(),
    };
    for range in ranges {
        if let Ok(files) = git.files_in(&range).await {
            return files;
        }
    }
    Vec::new()
}

/// The words that are neither options nor the values of those that name a branch or a message.
fn operands<'a>(words: &[&'a str]) -> Vec<&'a str> {
    const WITH_VALUE: [&str; 7] = ["-b", "-B", "-c", "-C", "-m", "--message", "--orphan"];
    let before = [""].into_iter().chain(words.iter().copied());
    let is_operand = |(before, word): &(&str, &str)| {
        !WITH_VALUE.contains(before) && (*word == "-" || !word.starts_with('-'))
    };
    before
        .zip(words.iter().copied())
        .filter(is_operand)
        .map(|(_, word)| word)
        .collect()
}
